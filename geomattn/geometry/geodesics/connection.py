"""The metric and its Christoffel symbols at a few points at a time, as an ODE solver asks for them."""

from __future__ import annotations

import itertools
import math

import numpy as np

from geomattn.errors import GeomattnError
from geomattn.geometry.float_domain import FloatDomain, format_floats
from geomattn.geometry.geodesics.horizon import Horizon
from geomattn.geometry.lambdify import evaluator
from geomattn.geometry.quantity_table import QUANTITIES
from geomattn.geometry.setting import Setting
from geomattn.lazy import lazy
from geomattn.numeric.codegen import PointFunction, point_function
from geomattn.numeric.error_estimate import NoEstimate, with_estimate
from geomattn.numeric.evaluator import ConditionFailed, Evaluator

MAX_DIMENSION = 16
# From about this many points on, one NumPy call for each step beats one Python step for each point.
_MANY_POINTS = 120


class LeviCivita:
    """The metric of a manifold and its Christoffel symbols, as functions of points in floats.

    Both keep the accuracy promise, and are NaN outside the domain and at singular points.
    """

    def __init__(self, setting: Setting) -> None:
        if setting.dimension > MAX_DIMENSION:
            raise GeomattnError(
                f"geodesics and transport are limited to {MAX_DIMENSION} coordinates, but there are "
                f"{setting.dimension}. Take a slice with origin and directions."
            )
        self.coordinates, self.dimension = setting.coordinates, setting.dimension
        self.bounds = FloatDomain(setting)
        self.horizon = Horizon(setting)
        self.metric = _Pointwise(setting, "metric", self.bounds)
        self.christoffel = _Pointwise(setting, "christoffel", self.bounds)

    def frames(self, points: np.ndarray) -> np.ndarray:
        """Matrices F with g = FᵀF, which take vectors to an orthonormal frame. All NaN if one has none."""
        try:
            return np.linalg.cholesky(self.metric(points)).swapaxes(-1, -2)
        except np.linalg.LinAlgError:
            return np.full((*points.shape, self.dimension), np.nan)

    def place(self, point: np.ndarray) -> str:
        return format_floats(self.coordinates, point)


class _Pointwise(Evaluator):
    """A symmetric tensor at points of shape (m, n)."""

    def __init__(self, setting: Setting, name: str, bounds: FloatDomain) -> None:
        quantity = QUANTITIES[name]
        super().__init__(evaluator(setting, quantity, None).computation)
        self._bounds, self._shape = bounds, quantity.shape(setting)
        columns = {index: column for column, index in enumerate(quantity.independent(setting))}
        indices = itertools.product(*map(range, self._shape))
        self._columns = np.array([columns[quantity.symmetry(index)[1]] for index in indices])
        self._missing = (math.nan,) * len(columns)

    @lazy
    def _at_one_point(self) -> PointFunction | None:
        if self.code is None:
            return None
        try:
            code = with_estimate(self.code, self.computation, checks_range=True)
            return point_function(code, self.computation.dimension, len(self._missing))
        except (NoEstimate, OverflowError):
            return None

    def __call__(self, points: np.ndarray) -> np.ndarray:
        if self._bounds.holds_all(points):
            values = self._independent(points)
        else:
            inside = self._bounds.inside(points).all(axis=1)
            values = np.full((len(points), len(self._missing)), np.nan)
            if inside.any():
                values[inside] = self._independent(points[inside])
        return values.take(self._columns, axis=1).reshape(len(points), *self._shape)

    def _independent(self, points: np.ndarray) -> np.ndarray:
        try:
            if len(points) > _MANY_POINTS or not self._at_one_point:
                return self.floats(points)
            rows = [self._row(self._at_one_point, point) for point in points.tolist()]
            values = np.array([row or self._missing for row in rows])
            if rejected := [place for place, row in enumerate(rows) if not row]:
                values[rejected] = self.floats(points[rejected])
            return values
        except ConditionFailed:
            return np.full((len(points), len(self._missing)), np.nan)

    def _row(self, quick: PointFunction, point: list[float]) -> tuple[float, ...] | None:
        try:
            return quick(*point)
        except ValueError:  # the root or logarithm of a negative number, which no precision mends
            return self._missing
        except ArithmeticError:
            return None
