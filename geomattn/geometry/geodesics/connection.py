"""The metric and its Christoffel symbols at a few points at a time, as an ODE solver asks for them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from geomattn.errors import GeomattnError
from geomattn.geometry.float_domain import FloatDomain, format_floats
from geomattn.geometry.geodesics.horizon import Horizon
from geomattn.geometry.lambdify import evaluator
from geomattn.geometry.quantity_table import QUANTITIES
from geomattn.geometry.setting import Setting
from geomattn.lazy import lazy
from geomattn.numeric.estimate import NoEstimate, with_estimate
from geomattn.numeric.evaluator import ConditionFailed, Evaluator
from geomattn.numeric.graph import ScalarCode

MAX_DIMENSION = 16
# From about this many points on, one NumPy call for each step beats one Python step for each point.
_MANY_POINTS = 120
_FORMS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "neg": "-{0}",
    "reciprocal": "1.0 / {0}",
    "abs": "abs({0})",
    "maximum": "{0} if {0} > {1} else {1}",
    "minimum": "{0} if {0} < {1} else {1}",
}


class Connection:
    """Both tensors keep the float path's promise. They are NaN outside the domain and at singular points."""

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

    def place(self, point: Any) -> str:
        return format_floats(self.coordinates, point)


class _Pointwise(Evaluator):
    """A symmetric tensor at points of shape (m, n)."""

    def __init__(self, setting: Setting, name: str, bounds: FloatDomain) -> None:
        quantity = QUANTITIES[name]
        super().__init__(evaluator(setting, quantity, None).task)
        self._bounds, self._shape = bounds, quantity.shape(setting)
        columns = {index: column for column, index in enumerate(quantity.independent(setting))}
        indices = itertools.product(*map(range, self._shape))
        self._columns = np.array([columns[quantity.symmetry(index)[1]] for index in indices])
        self._missing = (math.nan,) * len(columns)

    @lazy
    def _at_one_point(self) -> Callable[..., Any] | None:
        if self._program is None:
            return None
        try:
            program = with_estimate(self._program, self.task, checks_range=True)
            return _as_python(program, self.task.dimension, len(self._missing))
        except (NoEstimate, OverflowError):
            return None

    def __call__(self, points: np.ndarray) -> np.ndarray:
        inside = self._bounds.inside(points).all(axis=1)
        if inside.all():
            values = self._independent(points)
        else:
            values = np.full((len(points), len(self._missing)), np.nan)
            if inside.any():
                values[inside] = self._independent(points[inside])
        return values[:, self._columns].reshape(len(points), *self._shape)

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

    def _row(self, quick: Callable[..., Any], point: list[float]) -> Any:
        try:
            return quick(*point)
        except ValueError:  # the root or logarithm of a negative number, which no precision mends
            return self._missing
        except ArithmeticError:
            return None


def _as_python(program: ScalarCode, dimension: int, count: int) -> Callable[..., Any]:
    """A function of floats that gives the results, or None where the error estimate rejects them.

    Only slot numbers, floats and the names of operations enter the code: none of a user's text.
    """
    names = [f"s{slot}" for slot in range(program.slots)]
    for slot, (kind, value) in enumerate(program.leaves):
        names[slot] = f"x{value}" if kind == "input" else f"({float(value)!r})"
    lines = [f"def at({', '.join(f'x{a}' for a in range(dimension))}):"]
    for operation, target, sources in program.steps:
        form = _FORMS.get(operation, f"math.{operation}({{0}})")
        lines.append(f"{names[target]} = {form.format(*(names[source] for source in sources))}")
    outputs = [names[slot] for slot in program.outputs]
    lines.append(f"if {' and '.join(f'{margin} >= 0.0' for margin in outputs[count:])}:")
    lines.append(f"    return {', '.join(outputs[:count])},")
    scope: dict[str, Any] = {"math": math}
    exec("\n    ".join(lines), scope)
    return scope["at"]
