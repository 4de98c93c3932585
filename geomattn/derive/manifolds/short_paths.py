"""Curvature measured from the lengths of short paths, with nothing but plain values of a manifold's maps.

This is the second opinion on `geometry/curvature.py`, `gauss.py` and `sources.py`. It must not use their
formulas, and takes no derivative from a jet.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from flint import arb, arb_mat

from geomattn.geometry.metric_sources import Gaussian, PulledBackMetric, VaryingGaussian, Weights
from geomattn.geometry.setting import Setting, Values
from geomattn.lazy import lazy
from geomattn.numeric.jet import Jet
from geomattn.program.constant import object_array

# A matrix, its diagonal, or None for the identity.
Form: TypeAlias = arb_mat | np.ndarray | None


class _Place(NamedTuple):
    """What the maps give at one point: a position with the form that measures it, and a dual pair."""

    position: np.ndarray | None = None
    form: Form = None
    dual: tuple[np.ndarray, np.ndarray] | None = None


def _separation(p: _Place, q: _Place) -> arb:
    """The squared distance of two near points, to leading order.

    For distributions it is KL(p ‖ q) + KL(q ‖ p). For a metric it is the mean of ds² at the two ends.
    """
    total = arb(0)
    if p.position is not None:
        step = q.position - p.position
        near = _squared(step, p.form)
        total += near if p.form is q.form else (near + _squared(step, q.form)) / 2
    if p.dual and q.dual:
        total += (q.dual[0] - p.dual[0]) @ (q.dual[1] - p.dual[1])
    return total


def _squared(vector: np.ndarray, form: Form) -> arb:
    if isinstance(form, arb_mat):
        return vector @ apply(form, vector)
    return vector @ (vector if form is None else form * vector)


def apply(matrix: arb_mat, vector: np.ndarray) -> np.ndarray:
    return _entries(matrix * arb_mat(len(vector), 1, list(vector)))


def _entries(form: arb_mat | np.ndarray) -> np.ndarray:
    return np.array(form.entries(), dtype=object) if isinstance(form, arb_mat) else form


def _form(array: np.ndarray, *, invert: bool = False) -> arb_mat | np.ndarray:
    if array.ndim == 1:
        return 1 / array if invert else array
    return arb_mat(array.tolist()).inv() if invert else arb_mat(array.tolist())


def _midpoints(vector: np.ndarray) -> np.ndarray:
    return object_array((arb(entry).mid() for entry in vector), vector.shape)


class _Diagonal(NamedTuple):
    """A shortest path with the centre as its midpoint. It leaves the straight line by ``sag``."""

    offsets: list[np.ndarray]
    ends: list[_Place]
    sag: np.ndarray
    squared_length: arb


class ShortPaths:
    """The geometry around one point. Make it and use it inside ``precision(bits)``.

    Paths have the length h = 2^(−bits/8) in coordinates, and each result has an error of order h².
    ``basis`` holds independent tangent vectors; results are about the first two, X and Y.
    """

    def __init__(self, setting: Setting, values: Values, bits: int, basis: Sequence[Sequence[int]]) -> None:
        self._source, self._basis = setting.source, np.array(basis, dtype=object)
        self._balls, self._point = setting.point_in_balls(values)
        self.step = arb(2) ** (-bits // 8)
        self._nudge = self.step**4
        self._axes = np.eye(setting.dimension, dtype=int).astype(object)
        self._constant_form: Form = None
        self._diagonals: dict[int, _Diagonal] = {}
        self._rhombuses: dict[tuple[int, int], arb] = {}

    def _place(self, offset: np.ndarray) -> _Place:
        source, point = self._source, self._point + offset
        first, *rest = (jet.value for jet in source.ingredients(Jet(self._balls, 0, {(): point})))
        self._balls.forget_matrices()
        if isinstance(source, Weights):
            return _Place(dual=(first, object_array((p.log() for p in first), first.shape)))
        if isinstance(source, VaryingGaussian):
            precision = _form(rest[0], invert=True)
            return _Place(first, precision, (rest[0].ravel(), -_entries(precision) / 2))
        if isinstance(source, Gaussian):
            if rest and self._constant_form is None:
                self._constant_form = _form(rest[0], invert=not source.inverted)
            return _Place(first, self._constant_form)
        if isinstance(source, PulledBackMetric):
            return _Place(first, _form(rest[0]))
        return _Place(offset, _form(first))

    @lazy
    def _centre(self) -> _Place:
        return self._place(self._axes[0] * arb(0))

    @lazy
    def _nudged(self) -> list[_Place]:
        return [self._place(axis * self._nudge) for axis in self._axes]

    @lazy
    def metric(self) -> arb_mat:
        """By the law of cosines, in the triangles at the centre."""
        sides = [_separation(self._centre, place) for place in self._nudged]
        matrix = arb_mat(len(sides), len(sides))
        for (a, p), (b, q) in itertools.combinations_with_replacement(enumerate(self._nudged), 2):
            opposite = _separation(p, q) if a != b else 0
            matrix[a, b] = matrix[b, a] = (sides[a] + sides[b] - opposite) / (2 * self._nudge**2)
        return matrix

    @lazy
    def inverse(self) -> arb_mat:
        return self.metric.inv()

    @lazy
    def _frame(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The basis made orthogonal, each vector with its covector."""
        frame: list[tuple[np.ndarray, np.ndarray]] = []
        for vector in self._basis:
            for earlier, covector in frame:
                vector = vector - earlier * ((covector @ vector) / (covector @ earlier)).mid()
            vector = _midpoints(vector)
            frame.append((vector, apply(self.metric, vector)))
        return frame

    @lazy
    def squared_lengths(self) -> list[arb]:
        """Those of the orthogonal frame."""
        return [covector @ vector for vector, covector in self._frame]

    def _sag(self, half: np.ndarray) -> np.ndarray:
        """Where the shortest path from −half to half has its midpoint: one step of Newton's method."""
        ends = self._place(-half), self._place(half)
        here, *nudged = (sum(_separation(end, m) for end in ends) for m in (self._centre, *self._nudged))
        slopes = (np.array(nudged, dtype=object) - here) / self._nudge
        return -apply(self.inverse, slopes) / 4

    @staticmethod
    def _squared_distance(start: _Place, middle: _Place, end: _Place) -> arb:
        """A path in two pieces has a quarter of the error of one in a single piece, so extrapolate."""
        in_two = 2 * (_separation(start, middle) + _separation(middle, end))
        return (4 * in_two - _separation(start, end)) / 3

    def _diagonal(self, i: int) -> _Diagonal:
        if i not in self._diagonals:
            half = self._frame[i][0] * self.step
            sag = self._sag(half)
            offsets = [_midpoints(sign * half - sag) for sign in (1, -1)]
            start, end = map(self._place, offsets)
            length = self._squared_distance(start, self._centre, end)
            self._diagonals[i] = _Diagonal(offsets, [start, end], sag, length)
        return self._diagonals[i]

    def acceleration(self) -> np.ndarray:
        """Γ(X, X): a shortest path along X is x + t X − ½ t² Γ(X, X)."""
        return 2 * self._diagonal(0).sag / self.step**2

    def bending(self) -> arb:
        """|II(X, X)|², for a map into a flat space: an arc's square exceeds its chord's by κ² s⁴ / 12."""
        diagonal = self._diagonal(0)
        return 12 * (diagonal.squared_length - _separation(*diagonal.ends)) / (2 * self.step) ** 4

    def rhombus(self, i: int = 0, j: int = 1) -> arb:
        """R(U, V, U, V) for two vectors of the frame, from the failure of the parallelogram law.

        If the diagonals are the shortest paths along ±hU and ±hV, their squares exceed those of the four
        sides by 4/3 h⁴ R(U, V, U, V).
        """
        if (i, j) not in self._rhombuses:
            u, v = self._diagonal(i), self._diagonal(j)
            along_sum = self._sag((self._frame[i][0] + self._frame[j][0]) * self.step / 2)
            along_difference = (u.sag + v.sag) / 2 - along_sum  # a sag is quadratic in its path
            excess = u.squared_length + v.squared_length
            for s, t in itertools.product(range(2), repeat=2):
                middle = (u.offsets[s] + v.offsets[t]) / 2 + (along_difference if s == t else along_sum)
                excess -= self._squared_distance(u.ends[s], self._place(_midpoints(middle)), v.ends[t])
            self._rhombuses[i, j] = 3 * excess / (4 * self.step**4)
        return self._rhombuses[i, j]

    def sectional_sum(self, planes: Sequence[tuple[int, int]]) -> arb:
        """The sum of the sectional curvatures of some planes of the frame."""
        lengths = self.squared_lengths
        return sum((self.rhombus(i, j) / (lengths[i] * lengths[j]) for i, j in planes), arb(0))

    def is_smooth(self) -> bool:
        """Whether the maps' derivatives barely change along the paths, so that no kink lies among them."""
        reach = self.step * max(abs(entry) for vector, _ in self._frame for entry in vector) * 4
        around = self._point + reach * arb(0, 1)
        jets = self._source.ingredients(Jet.variables(self._balls, 2, around))
        entries = (entry for jet in jets for part in jet.parts.values() for entry in part.flat)
        return all(entry.rad() < (1 + abs(entry.mid())) * 1e-12 for entry in entries)
