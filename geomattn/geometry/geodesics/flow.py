"""The two equations of motion: a geodesic, and vectors carried along a given curve."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from geomattn.errors import GeodesicError
from geomattn.geometry.geodesics.connection import LeviCivita

# The error of one step, as a length under the metric, beside the length of the vectors that are carried.
TOLERANCE = 1e-11
MAX_STEPS = 5000
# Inner products are constants of both motions. One that drifts this far shows that the result is wrong.
_DRIFT = 1e-7
_ENTRY_ERROR = 2e-9
# A solver has stalled after this many short steps in a row that floats can hardly tell from standing still.
_STALLED_STEPS, _SHORT_STEP, _RESOLVED = 20, 1e-3, 1e-9
_LEAST_RELATIVE_TOLERANCE = 2.3e-14
# A step this short may pass the horizon, or no path would ever cross a kink.
_LEAST_HORIZON = 1e-7

# A curve gives its point and its velocity at a time from 0 to 1.
Curve = Callable[[float], tuple[np.ndarray, np.ndarray]]


def shoot(
    connection: LeviCivita,
    bases: np.ndarray,
    states: np.ndarray,
    *,
    longest_step: float = 1.0,
    tolerance: float = TOLERANCE,
    dense: bool = False,
    most_steps: int = MAX_STEPS,
) -> tuple[np.ndarray, Any]:
    """Follow m geodesics together for unit time: x'' = −Γ(x', x').

    ``states`` has shape (m, 2, n): each position less its base, which keeps the digits of a short
    step, and each velocity. Returns the final states and, if ``dense``, the states as a function of time.
    """

    def rates(time: float, state: np.ndarray) -> np.ndarray:
        velocity, change = state[:, 1], np.empty_like(state)
        gamma = connection.christoffel(bases + state[:, 0])
        change[:, 0] = velocity
        change[:, 1] = -np.einsum("mabc,mb,mc->ma", gamma, velocity, velocity)
        return change

    def split(time: float, state: np.ndarray) -> _Parts:
        return _Parts(bases + state[:, 0], state[:, 1], state[:, 1:])

    flow = _Flow(connection, "geodesic", rates, split)
    return flow.run(states, longest_step, tolerance, most_steps, dense)


def transport(connection: LeviCivita, curve: Curve, longest_step: float, name: str) -> np.ndarray:
    """The matrix that carries a vector along the curve: V' = −Γ(x', V)."""

    def rates(time: float, state: np.ndarray) -> np.ndarray:
        point, velocity = curve(time)
        return -state @ (connection.christoffel(point[None])[0] @ velocity).T

    def split(time: float, state: np.ndarray) -> _Parts:
        point, velocity = curve(time)
        return _Parts(point[None], velocity[None], state)

    scales = _scales(connection.metric(curve(0)[0][None]))[0]
    flow = _Flow(connection, name, rates, split)
    frame, _ = flow.run(np.diag(1 / scales)[None], longest_step, TOLERANCE, MAX_STEPS, dense=False)
    return frame[0].T * scales


def inner_products(metric: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of vectors of shape (m, k, n), and the error that the metric's own may cause in them."""
    sizes = np.abs(vectors)
    products = vectors @ metric @ vectors.swapaxes(1, 2)
    return products, _ENTRY_ERROR * (sizes @ np.abs(metric) @ sizes.swapaxes(1, 2))


def _scales(metric: np.ndarray) -> np.ndarray:
    """The length of a unit step in each coordinate. A null coordinate takes it from its row."""
    diagonal = np.diagonal(metric, axis1=1, axis2=2)
    return np.sqrt(diagonal if (diagonal > 0).all() else np.abs(metric).max(axis=2))


class _Parts(NamedTuple):
    """What a state holds. The inner products of ``vectors`` must stay the same."""

    points: np.ndarray
    velocities: np.ndarray
    vectors: np.ndarray


class _Flow:
    """An equation of motion, solved in steps that stay in the domain. ``name`` is its subject in errors."""

    def __init__(
        self,
        connection: LeviCivita,
        name: str,
        rates: Callable[[float, np.ndarray], np.ndarray],
        split: Callable[[float, np.ndarray], _Parts],
    ) -> None:
        self._connection, self._name, self._rates, self._split = connection, name, rates, split
        self._refused: np.ndarray | None = None

    @np.errstate(all="ignore")
    def run(
        self, start: np.ndarray, longest_step: float, tolerance: float, most_steps: int, dense: bool
    ) -> tuple[np.ndarray, Any]:
        from scipy.integrate import DOP853, OdeSolution

        def rates(time: float, flat: np.ndarray) -> np.ndarray:
            state = flat.reshape(start.shape)
            change = self._rates(time, state).ravel()
            # NaN makes the solver try a shorter step, so it closes in on the edge of the domain.
            if not np.isfinite(change).all() and np.isfinite(flat).all():
                self._refused = self._split(time, state).points
            return change

        solver = DOP853(
            rates, 0, start.ravel(), 1, longest_step, _LEAST_RELATIVE_TOLERANCE, first_step=longest_step
        )
        points, velocities, vectors = self._split(0, start)
        metric = self._connection.metric(points)
        constants, first_error = inner_products(metric, vectors)
        size = np.sqrt(np.abs(constants).max())
        is_definite = np.isfinite(self._connection.frames(points)).all()
        if not is_definite:  # a null vector has no length of its own
            size = np.abs(vectors * _scales(metric)[:, None]).max()
        if not np.isfinite(rates(0, start.ravel())).all():
            raise self._stopped(points, 0 * points, 0)
        signs = np.linalg.slogdet(metric).sign
        times, pieces, unresolved = [0.0], [], 0
        while solver.status == "running":
            scales = _scales(metric)
            allowed = tolerance * size / scales[:, None] + np.finfo(float).tiny
            solver.atol = np.broadcast_to(allowed, start.shape).ravel()
            horizon = self._connection.horizon(points, velocities).min()
            solver.max_step = min(longest_step, max(horizon, _LEAST_HORIZON))
            before, self._refused = points, None
            solver.step()
            points, velocities, vectors = self._split(solver.t, solver.y.reshape(start.shape))
            step = solver.t - times[-1]
            moved, extent = (np.abs(x * scales).max(axis=1) for x in (points - before, points))
            if is_definite:
                moved = np.sqrt(np.abs(inner_products(metric, (points - before)[:, None])[0].ravel()))
            unresolved = unresolved + 1 if step < _SHORT_STEP and (moved <= _RESOLVED * extent).any() else 0
            if solver.status == "failed" or unresolved > _STALLED_STEPS:
                raise self._stopped(points, points - before, solver.t)
            if len(times) > most_steps:
                raise GeodesicError(
                    f"the {self._name} reached the limit of {most_steps} steps "
                    f"{self._where(points, np.abs(vectors).max(axis=(1, 2)).argmax(), solver.t)}. "
                    "Follow it in shorter pieces."
                )
            metric = self._connection.metric(points)
            products, error = inner_products(metric, vectors)
            slack = max(_DRIFT, 1e3 * tolerance) * size**2 + first_error + error
            kept = (np.abs(products - constants) <= slack).all(axis=(1, 2))
            if not (kept := kept & (np.linalg.slogdet(metric).sign == signs)).all():
                if step < _SHORT_STEP**2 and self._near_edge(points, points - before).any():
                    raise self._stopped(points, points - before, solver.t)
                raise self._broken(before[kept.argmin()], points[kept.argmin()])
            times.append(solver.t)
            if dense:
                pieces.append(solver.dense_output())
        return solver.y.reshape(start.shape), OdeSolution(times, pieces) if dense else None

    def _where(self, points: np.ndarray, row: Any, time: float) -> str:
        along = f", {100 * time:.4g}% of the way along" if len(points) == 1 else ""
        return f"at {self._connection.place(points[row])}{along}"

    def _near_edge(self, points: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """The solver stalls just short of an edge, whether or not it ever stepped over it."""
        inside, reach = self._connection.bounds.inside, 1e3 * np.abs(moves) + 1e-12 * np.abs(points)
        return ~(inside(points + reach) & inside(points - reach))

    def _stopped(self, points: np.ndarray, moves: np.ndarray, time: float) -> GeodesicError:
        bounds, outside = self._connection.bounds, self._near_edge(points, moves)
        if self._refused is not None and not outside.any():
            outside = ~bounds.inside(self._refused) & np.isfinite(self._refused).all(axis=1, keepdims=True)
        row, axis = np.unravel_index(outside.argmax(), outside.shape)
        where = self._where(points, row if outside.any() else np.abs(moves).max(axis=1).argmax(), time)
        what = (
            f"leaves the domain, where {bounds.describe(int(axis))},"
            if outside.any()
            else "meets a singular point, or runs off to infinity in the coordinates,"
        )
        return GeodesicError(
            f"the {self._name} {what} {where}. Take a shorter one, or use a chart that reaches further."
        )

    def _broken(self, before: np.ndarray, after: np.ndarray) -> GeodesicError:
        place = self._connection.place
        return GeodesicError(
            f"lengths are not kept along the {self._name} between {place(before)} and {place(after)}: the "
            "metric jumps there, as at a ReLU's kink, or is singular, or floats cannot resolve it. Keep to "
            "one side of that place."
        )
