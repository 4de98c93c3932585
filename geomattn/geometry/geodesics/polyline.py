"""Paths of straight pieces in the chart, pulled tight: where the search for a geodesic starts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from geomattn.geometry.geodesics.connection import LeviCivita

_MAX_ITERATIONS = 60
_CONVERGED = 1e-7
# Two paths whose corners stay within this share of their length lead to the same geodesic.
_SAME_PATH = 0.03
_BEND = 0.4
_BENT_DIRECTIONS = 3
# Simpson's rule samples the corners. Without them a path could save energy by leaping from a costly point.
_SHARES, _WEIGHTS = np.array([0, 0.5, 1]), np.array([1, 4, 1]) / 6
_MOST_HALVINGS, _MOST_PIECES = 60, 2000
# As a share of the path, the shortest piece that is halved for what it might hide.
_LEAST_PIECE = 1e-9


class Polyline:
    """A path of straight pieces in the chart, with its energy.

    ``corners`` are relative to ``origin``, so that a short path keeps its digits.
    The energy is NaN if the path leaves the domain, or the metric is not positive definite on it.
    """

    def __init__(self, connection: LeviCivita, origin: np.ndarray, corners: np.ndarray) -> None:
        self.connection, self.origin, self.corners = connection, origin, corners
        self.steps = np.diff(corners, axis=0)
        self._halved = np.insert(corners, range(1, len(corners)), corners[:-1] + self.steps / 2, axis=0)
        self.samples = origin + self._halved
        self._frames = self._by_piece(connection.frames(self.samples))
        self._speeds = np.einsum("ksia,ka->ksi", self._frames, self.steps)
        self.energies = np.square(self._speeds).sum(axis=2) @ _WEIGHTS
        self.energy = float(self.energies.sum())

    def _by_piece(self, sampled: np.ndarray) -> np.ndarray:
        return np.stack([sampled[:-1:2], sampled[1::2], sampled[2::2]], axis=1)

    def with_corners(self, corners: np.ndarray) -> Polyline:
        return Polyline(self.connection, self.origin, corners)

    def halved(self) -> Polyline:
        return self.with_corners(self._halved)

    def lengths(self) -> np.ndarray:
        return np.linalg.norm(self._speeds, axis=2) @ _WEIGHTS

    def length(self) -> float:
        """With an allowance for the quadrature's error, so that no distance between the ends is larger."""
        resolved = self.refined() if self.leaps().any() else self
        coarse, fine = resolved.lengths(), resolved.halved().lengths()
        fine = fine[::2] + fine[1::2]
        return float(np.sum(fine + np.abs(fine - coarse)))

    def leaps(self) -> np.ndarray:
        """Which pieces may pass a feature of the metric that their samples miss."""
        starts = self.origin + np.concatenate([self.corners[:-1], self.corners[1:]])
        horizons = self.connection.horizon(starts, np.concatenate([self.steps, -self.steps]) / 2)
        is_visible = np.abs(self.steps).max(axis=1) > _LEAST_PIECE * np.abs(self.corners).max()
        return (horizons.reshape(2, -1) < 1).any(axis=0) & is_visible

    def resampled(self, count: int) -> Polyline:
        """Nearly the same path, in so many pieces of nearly equal length."""
        along = np.concatenate([[0], np.cumsum(np.sqrt(self.energies))])
        marks = np.linspace(0, along[-1], count + 1)
        return self.with_corners(np.column_stack([np.interp(marks, along, x) for x in self.corners.T]))

    def refined(self) -> Polyline:
        """The same path, with pieces halved until the metric is about constant on each."""
        path = self
        for _ in range(_MOST_HALVINGS):
            speeds = np.linalg.norm(path._speeds, axis=2)
            keep = np.ones(len(path.samples), dtype=bool)
            keep[1::2] = (speeds.max(axis=1) > 2 * speeds.min(axis=1)) & (path.energies > 1e-8 * path.energy)
            keep[1::2] |= path.leaps()
            if not keep[1::2].any() or keep.sum() > _MOST_PIECES:
                break
            path = path.with_corners(path._halved[keep])
        return path

    def bent(self) -> Iterator[Polyline]:
        """Detours to either side, which may pass a bump that this path climbs."""
        middle = len(self.steps) // 2
        frame, tangent = self._frames[middle, 0], self._speeds[middle, 0]
        normals = np.linalg.svd(tangent[None])[2][1 : 1 + _BENT_DIRECTIONS]
        arch = np.sin(np.pi * np.linspace(0, 1, len(self.corners)))[:, None]
        arch[-1] = 0
        reach = _BEND * min(np.sqrt(self.energies).sum(), np.linalg.norm(frame @ self.corners[-1]))
        for normal in (*normals, *-normals):
            sideways = reach * arch * np.linalg.solve(frame, normal)
            detours = (self.with_corners(self.corners + sideways / 3**k) for k in range(3))
            if found := next((path for path in detours if np.isfinite(path.energy)), None):
                yield found

    def is_near(self, other: Polyline) -> bool:
        gaps = np.einsum("kia,ka->ki", self._frames[:, 0], (other.corners - self.corners)[:-1])
        return bool(np.linalg.norm(gaps, axis=1).max() < _SAME_PATH * np.sqrt(self.energies).sum())

    def tightened(self, known: Sequence[Polyline] = ()) -> Polyline | None:
        """A local minimum of the energy Σ g(Δx, Δx), or None once the path nears a known one.

        Conjugate gradients supply the curvature that the Gauss-Newton move leaves out.
        """
        path, last_gain = self, np.inf
        direction = last_move = np.zeros_like(self.corners)
        for _ in range(_MAX_ITERATIONS):
            if any(other.is_near(path) for other in known):
                return None
            move, gradient = path._descent()
            if not (gain := -np.vdot(gradient, move)) > _CONVERGED * path.energy:
                break
            direction = move + max(0, (gain + np.vdot(gradient, last_move)) / last_gain) * direction
            if np.vdot(gradient, direction) > -gain / 2:
                direction = move
            lower = path._lowered(direction, 2 * float(np.vdot(gradient, direction)))
            if lower is None:
                break
            path, last_move, last_gain = lower, move, gain
        return path

    def _lowered(self, direction: np.ndarray, slope: float) -> Polyline | None:
        """A line search: back off until the energy falls, then try the bottom of the fitted parabola."""
        for share in 3.0 ** -np.arange(9):
            trial = self.with_corners(self.corners + share * direction)
            if trial.energy < self.energy:
                bend = (trial.energy - self.energy - slope * share) / share**2
                best = min(-slope / (2 * bend), 8 * share) if bend > 0 else 8 * share
                if 0.8 < best / share < 1.25:
                    return trial
                other = self.with_corners(self.corners + best * direction)
                return other if other.energy < trial.energy else trial
        return None

    def _descent(self) -> tuple[np.ndarray, np.ndarray]:
        """The Gauss-Newton move, and half the energy's gradient.

        Moving the corners by δ changes a step covariantly by Δδ + Γ(δ, Δx). Leaving out only the
        curvature term of the second variation, this needs no derivative of Γ and no choice of units.
        """
        from scipy.linalg import solveh_banded

        count, n = self.steps.shape
        gamma = self._by_piece(self.connection.christoffel(self.samples))
        turning, share = np.einsum("ksabc,kc->ksab", gamma, self.steps), _SHARES[:, None, None]
        by_ends = np.concatenate([(1 - share) * turning - np.eye(n), share * turning + np.eye(n)], axis=-1)
        jacobian = self._frames @ by_ends
        slopes = np.einsum("s,ksip,ksi->kp", _WEIGHTS, jacobian, self._speeds)
        blocks = np.einsum("s,ksip,ksiq->kpq", _WEIGHTS, jacobian, jacobian)
        gradient = slopes[:-1, n:] + slopes[1:, :n]
        # Each inner corner's columns of the block-tridiagonal Hessian, from the diagonal down.
        columns = np.concatenate([blocks[1:, :, :n], np.zeros((count - 1, n, n))], axis=1)
        columns[:, :n] += blocks[:-1, n:, n:]
        bands = np.stack([columns[:, a : a + 2 * n, a] for a in range(n)], axis=1).reshape(-1, 2 * n).T
        try:
            move = -solveh_banded(bands, gradient.ravel(), lower=True).reshape(-1, n)
        except (ValueError, np.linalg.LinAlgError):  # Γ is NaN, or the metric is degenerate in floats
            move = np.zeros_like(gradient)
        fixed = np.zeros((1, n))
        return np.concatenate([fixed, move, fixed]), np.concatenate([fixed, gradient, fixed])
