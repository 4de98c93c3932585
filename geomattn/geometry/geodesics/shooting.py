"""The geodesic between two points: tight polylines to start from, multiple shooting, and then checks."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

import numpy as np

from geomattn.errors import GeodesicError
from geomattn.geometry.geodesics.connection import LeviCivita
from geomattn.geometry.geodesics.flow import TOLERANCE, inner_products, shoot
from geomattn.geometry.geodesics.geodesic import Geodesic
from geomattn.geometry.geodesics.polyline import Polyline

# The pieces of the polyline in each attempt. Shooting takes them two at a time.
_PIECES = (16, 64)
# Pieces are short, so one that takes many steps is near a singularity, and Newton's method will not do.
_MAX_SHOTS, _MAX_STEPS = 24, 60
_MOST_UNEVEN_PIECES = 200
# Gaps between pieces, beside a piece's length: the aim, and the most that is accepted.
_CLOSED, _ACCEPTED = 1e-10, 1e-8
_NUDGE, _ROUGH_TOLERANCE, _NEARLY_CLOSED = 1e-7, 1e-6, 1e-4
# Polylines this near to the shortest in length may still give the shortest geodesic.
_RIVAL = 1.03
_LENGTH_ERROR = 1e-7
_CONJUGATE_ERROR = 1e-6


@np.errstate(all="ignore")
def join(connection: LeviCivita, start: np.ndarray, end: np.ndarray, via: np.ndarray | None) -> Geodesic:
    """The shortest geodesic that is found. With ``via``, the search starts only from that route."""
    waypoints = np.array([start, *(() if via is None else via), end]) - start
    marks = np.linspace(0, len(waypoints) - 1, _PIECES[0] * (len(waypoints) - 1) + 1)
    corners = np.column_stack([np.interp(marks, range(len(waypoints)), x) for x in waypoints.T])
    failed = f"found no shortest geodesic from {connection.place(start)} to {connection.place(end)}"
    try:
        route = Polyline(connection, start, corners).refined()
        paths = _candidates(route, detours=via is None)
        lengths = _lengths(paths)
        # Whatever happens to these paths later, the distance is at most their length.
        ceiling = np.fmin(route.length(), lengths.min())
        if not paths[lengths.argmin()].leaps().any():
            with contextlib.suppress(GeodesicError):
                return _shortest(paths, lengths, end, ceiling)
        paths = _tightened(path.resampled(_PIECES[1]) for path in paths) or paths
        return _shortest(paths, _lengths(paths), end, ceiling)
    except GeodesicError as error:
        raise GeodesicError(
            f"{failed}: {error}. This chart may hold none. If it does, give points along it as via."
        ) from None


def _candidates(route: Polyline, *, detours: bool) -> list[Polyline]:
    first = route.resampled(_PIECES[0]) if route.energy > 0 else route
    if not np.isfinite(first.energy):
        bad = next(
            (x for x in first.samples if np.isnan(route.connection.frames(x[None])).any()), route.origin
        )
        raise GeodesicError(
            f"the straight path in the chart passes {route.connection.place(bad)}, which is outside the "
            "domain, or where the metric is singular or not positive definite"
        )
    return _tightened([first, *(first.bent() if detours else ())])


def _tightened(starts: Iterable[Polyline]) -> list[Polyline]:
    paths: list[Polyline] = []
    for path in starts:
        if np.isfinite(path.energy) and (tight := path.tightened(paths)) is not None:
            paths.append(tight)
    return paths


def _lengths(paths: list[Polyline]) -> np.ndarray:
    return np.fmin([path.length() for path in paths], np.inf)


def _shortest(paths: list[Polyline], lengths: np.ndarray, end: np.ndarray, ceiling: float) -> Geodesic:
    ceiling = min(ceiling, lengths.min())
    found, failure = [], None
    for index in np.argsort(lengths):
        if lengths[index] <= _RIVAL * lengths.min():
            try:
                found.append(_Shooting(paths[index], end).solve())
            except GeodesicError as error:
                failure = failure or error
    best = min(found, key=lambda geodesic: geodesic.length, default=None)
    if best is not None and best.length <= (1 + _LENGTH_ERROR) * ceiling:
        return best
    shortest = paths[int(lengths.argmin())]
    middle = shortest.connection.place(shortest.origin + shortest.corners[len(shortest.steps) // 2])
    raise GeodesicError(
        f"the shortest path found has length {ceiling:.6g} and passes {middle}, but "
        f"{failure or 'the nearest geodesic is longer'}"
    )


class _Shooting:
    """Newton's method on short geodesics that must meet end to end, with equal velocities.

    The unknowns and the gaps are in orthonormal frames at fixed bases, in units of their piece's length.
    """

    def __init__(self, path: Polyline, end: np.ndarray) -> None:
        self.connection, self.n = path.connection, len(end)
        # Equal pieces leave too few on a narrow feature.
        if path.leaps().any() and len((refined := path.refined()).steps) <= _MOST_UNEVEN_PIECES:
            path = refined.halved()
        self.bases = np.array([*(path.origin + path.corners[:-1:2]), end])
        self.count, self.shots = len(self.bases) - 1, 0
        lengths = path.halved().lengths().reshape(-1, 4).sum(axis=1)
        self.shares, lengths = lengths / lengths.sum(), np.append(lengths, lengths[-1])
        self.growth = lengths[1:] / lengths[:-1]
        self.frames = self.connection.frames(self.bases) / lengths[:, None, None]
        if not np.isfinite(self.frames).all():
            raise GeodesicError("the metric is singular on it")
        self.units = np.linalg.inv(self.frames[:-1])
        # Each first step, carried back from its middle to its start, and given a piece's length.
        steps = path.steps[::2]
        gamma = self.connection.christoffel(self.bases[:-1] + steps / 2)
        velocities = steps + np.einsum("kabc,kb,kc->ka", gamma, steps, steps) / 2
        self.guess = np.zeros((self.count, 2, self.n))
        self.guess[:, 1] = np.einsum("kia,ka->ki", self.frames[:-1], velocities)
        self.guess[:, 1] /= np.linalg.norm(self.guess[:, 1], axis=1, keepdims=True)
        if not np.isfinite(self.guess).all():
            raise GeodesicError("the metric is not smooth on it")

    def solve(self) -> Geodesic:
        self.jacobian: np.ndarray | None = None
        states = self._newton(self.guess, _ROUGH_TOLERANCE, _NEARLY_CLOSED, _NEARLY_CLOSED)
        states = self._newton(states, TOLERANCE, _CLOSED, _ACCEPTED)
        self._check_no_conjugate_point(states)
        return self._geodesic(states)

    def _newton(self, states: np.ndarray, tolerance: float, aim: float, accepted: float) -> np.ndarray:
        gaps = self._gaps(states, tolerance)
        while (size := np.linalg.norm(gaps)) > aim and self.shots < _MAX_SHOTS:
            is_fresh = self.jacobian is None
            jacobian = self._jacobian(states) if self.jacobian is None else self.jacobian
            move = np.pad(np.linalg.lstsq(jacobian, -gaps, rcond=1e-12)[0], (self.n, 0)).reshape(states.shape)
            # No move is trusted for more than a piece's length.
            move /= max(1, np.abs(move).max())
            for share in (1, 1 / 3, 1 / 9) if is_fresh and size > accepted else (1,):
                with contextlib.suppress(GeodesicError):
                    if np.linalg.norm(trial := self._gaps(states + share * move, tolerance)) < size:
                        states, gaps = states + share * move, trial
                        break
            # A Jacobian costs 2n + 1 shots, so it is kept while it serves.
            self.jacobian = jacobian if np.linalg.norm(gaps) < size / 30 else None
            if np.linalg.norm(gaps) > 0.9 * size and is_fresh:
                break
        if not np.linalg.norm(gaps) < accepted:
            place = self.connection.place(self.bases[1 + np.abs(gaps).argmax() // (2 * self.n)])
            raise GeodesicError(f"shooting along it did not converge near {place}")
        return states

    def _ends(self, states: np.ndarray, tolerance: float) -> np.ndarray:
        """For states of shape (pieces, copies, 2, n), the final states relative to the next bases."""
        starts = np.einsum("kai,kcji->kcja", self.units, states)
        bases = np.repeat(self.bases[:-1], states.shape[1], axis=0)
        self.shots += 1
        try:
            finals, _ = shoot(
                self.connection,
                bases,
                starts.reshape(-1, 2, self.n),
                tolerance=tolerance,
                most_steps=_MAX_STEPS,
            )
        except GeodesicError as error:
            raise GeodesicError(str(error).rpartition(". ")[0]) from None  # its remedy is for exp
        finals = finals.reshape(states.shape)
        finals[:, :, 0] -= np.diff(self.bases, axis=0)[:, None]
        finals[:, :, 1] *= self.growth[:, None, None]
        return np.einsum("kia,kcja->kcji", self.frames[1:], finals)

    def _gaps(self, states: np.ndarray, tolerance: float) -> np.ndarray:
        gaps = self._ends(states[:, None], tolerance)[:, 0]
        gaps[:-1] -= states[1:]
        return gaps.ravel()[: -self.n]  # the last velocity is free

    def _transitions(self, states: np.ndarray) -> np.ndarray:
        """Each piece's derivative. The copies share their steps, so the solver's error cancels."""
        size = 2 * self.n
        nudges = _NUDGE * np.eye(size + 1, size, -1).reshape(size + 1, 2, self.n)
        ends = self._ends(states[:, None] + nudges, _ROUGH_TOLERANCE).reshape(self.count, size + 1, size)
        return (ends[:, 1:] - ends[:, :1]).swapaxes(1, 2) / _NUDGE

    def _jacobian(self, states: np.ndarray) -> np.ndarray:
        from scipy.linalg import block_diag

        blocks = block_diag(*self._transitions(states))
        return (blocks - np.eye(len(blocks), k=2 * self.n))[: -self.n, self.n :]

    def _check_no_conjugate_point(self, states: np.ndarray) -> None:
        """Jacobi's condition: past a conjugate point, nearby paths are shorter.

        The Jacobi fields X that vanish at the start have none in a short piece if B⁻¹ X(end) X(start)⁻¹ has
        positive eigenvalues, where B is the piece's ∂ position / ∂ velocity. A determinant would miss the
        double ones, as on a 3-sphere.
        """
        n, fields = self.n, np.eye(2 * self.n)[:, self.n :]
        for piece, transition in enumerate(self._transitions(states)):
            spread, fields = transition[:n, n:], transition @ fields
            place = self.connection.place(self.bases[piece + 1])
            if np.linalg.svd(spread, compute_uv=False).min() * self.growth[piece] < 0.3:
                raise GeodesicError(f"the curvature is too large to follow near {place}")
            if np.linalg.eigvals(np.linalg.solve(spread, fields[:n])).real.min() < -_CONJUGATE_ERROR:
                raise GeodesicError(
                    f"the geodesic has a conjugate point before {place}, so some nearby path is shorter"
                )
            fields = fields @ np.linalg.pinv(fields[:n])  # X(start) is the identity for the next piece

    def _geodesic(self, states: np.ndarray) -> Geodesic:
        starts, bases = np.einsum("kai,kji->kja", self.units, states), self.bases[:-1]
        _, solution = shoot(self.connection, bases, starts, dense=True)
        squares, errors = inner_products(self.connection.metric(bases + starts[:, 0]), starts[:, 1:])
        length = (np.sqrt(squares.ravel()) / self.shares)[(errors.ravel() / self.shares**2).argmin()]
        ends = (self.bases[0], self.bases[-1])
        return Geodesic(self.connection.coordinates, bases, solution, ends, length, self.shares)
