"""A quantity as a function of arrays of points, under the accuracy promise."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import mpmath
import numpy as np
import sympy

from geomattn.errors import GeomattnError, SingularPointWarning, import_extra, suggestion
from geomattn.exact.elimination import Scalar
from geomattn.geometry.dense_gauss import WholeQuantity
from geomattn.geometry.dense_tensors import FEW_DIMENSIONS, DenseEmbedding
from geomattn.geometry.gauss import Embedding
from geomattn.geometry.maps import ExpressionMap, TracedMap
from geomattn.geometry.metric_sources import Gaussian
from geomattn.geometry.quantity_table import QUANTITIES, Quantity
from geomattn.geometry.setting import Setting
from geomattn.geometry.symmetry import Index
from geomattn.geometry.zero_components import Zeros
from geomattn.numeric.arithmetic import Arithmetic
from geomattn.numeric.balls import PRECISIONS, to_mpmath
from geomattn.numeric.computation import Computation
from geomattn.numeric.dense.plan import Plan, derivatives
from geomattn.numeric.dense.shadows import Shadows
from geomattn.numeric.evaluator import ConditionFailed, Evaluator
from geomattn.numeric.jet import Jet
from geomattn.program.constant import Constant, as_array, float_array, has_formulas, object_array
from geomattn.progress import progress

BACKENDS = ("numpy", "numba", "mpmath")
MAX_DIGITS = 100_000
MAX_COMPONENTS = 2**20
# In the largest array of one point. Several such are held, each with its shadows.
MAX_FLOATS = 2**24


class _Formula:
    """A quantity's `Computation`: its independent components, then the scales, then the conditions.

    The scales are ℓ², g_00, g_11, ..., and then some
    that only show the point to be regular, which the components alone may not. The values of the
    ``swept`` parameters follow the coordinates in each point.
    """

    def __init__(
        self, setting: Setting, quantity: Quantity, plane: Constant | None, swept: Sequence[sympy.Symbol]
    ) -> None:
        self.source, self.swept = setting.source, swept
        self.quantity = quantity
        self.indices = quantity.independent(setting)
        self.is_analytic = setting.regularity.is_analytic
        self.plane = plane and ExpressionMap(plane.exact, setting.coordinates)

    def __call__(self, arithmetic: Arithmetic, point: Any) -> list[Scalar]:
        n = point.shape[0] - len(self.swept)
        if self.swept:
            arithmetic.vary({symbol: point[n + i] for i, symbol in enumerate(self.swept)})
            point = point[:n]
        if self.quantity.name == "output":
            output = self.source.maps[0](Jet.variables(arithmetic, 0, point)).value
            return [*(output[index] for index in self.indices), output @ output]
        geometry, ingredients = self.source.at(arithmetic, point, self.quantity.order)
        is_plain_image = isinstance(self.source.of_metric, Gaussian) and len(self.source.of_metric.maps) == 1
        if isinstance(arithmetic, Shadows) and is_plain_image and FEW_DIMENSIONS < n <= len(ingredients[0]):
            geometry = DenseEmbedding(n, arithmetic, ingredients[0])
        vectors = []
        if self.plane:
            rows = self.plane(Jet.variables(arithmetic, 0, point)).value
            vectors = [[rows[k, a] for a in range(n)] for k in (0, 1)]
        component = self.quantity.in_geometry(geometry, ingredients)
        results = [component(*index, *vectors) for index in self.indices]
        diagonal = [geometry.metric(a, a) for a in range(n)]
        # A bound on ℓ², the largest of 1, ‖g‖ and ‖μ‖². The trace bounds the norm of a definite metric.
        if isinstance(geometry, Embedding) and len(ingredients) == 1:
            size = sum(diagonal, geometry.squared_length() + 1)
        else:
            size = sum((abs(entry) for row in geometry.metric_rows for entry in row), 1)
            size = size + ingredients[0].value @ ingredients[0].value if self.source.image else size
        regular = [jet.truncated(0).sum().value[()] for jet in ingredients[1:]]
        if not self.is_analytic:  # a derivative that no component uses may be the one that fails
            own = ingredients[: len(self.source.of_metric.maps)]
            regular += [part[()] for jet in own for key, part in jet.sum().parts.items() if key]
        if self.quantity.needs_inverse:
            regular.append(geometry.degeneracy())
        return [*results, size, *diagonal, *regular, *self.source.conditions(ingredients)]


def _floor(quantity: Quantity, index: Index, dimension: int) -> list[tuple[int, float]]:
    """Powers of the scales with the component's own units: what its error is compared with near zero."""
    if quantity.name == "output":
        return [(0, 0.5)]
    if quantity.name == "determinant":
        return [(0, -20.0), *((1 + a, 1.0) for a in range(dimension))]
    powers = [
        (1 + a, 0.5 if kind == "l" else -0.5) for a, kind in zip(index, quantity.indices) if kind != "o"
    ]
    return [*powers, (0, -quantity.curvature_units / 2)] if quantity.curvature_units else powers


def _width(setting: Setting, quantity: Quantity) -> int:
    """The floats in the largest array of a point. Formulas keep only the derivatives that are not zero."""
    maps = (each for each in setting.source.maps if not isinstance(each, ExpressionMap))
    widest = max((Plan(each.program).widest for each in maps if isinstance(each, TracedMap)), default=0)
    return widest * derivatives(setting.dimension, setting.source.order(quantity.order))


def _check_components(setting: Setting, quantity: Quantity) -> None:
    if math.prod(quantity.shape(setting)) > MAX_COMPONENTS:
        raise GeomattnError(
            f"{quantity.name} has shape {quantity.shape(setting)}, past the limit of {MAX_COMPONENTS} "
            "components. Ask for scalar_curvature or sectional_curvature, or take a slice."
        )


def evaluator(
    setting: Setting,
    quantity: Quantity,
    plane: Constant | None,
    *,
    compiled: bool = False,
    swept: Sequence[sympy.Symbol] = (),
) -> Evaluator:
    for name in (*setting.symbols, *setting.functions):
        if name not in swept:
            Arithmetic(setting.values).parameter(name)
    _check_components(setting, quantity)
    formula = _Formula(setting, quantity, plane, swept)
    whole = None
    if formula.indices and WholeQuantity.applies(setting, quantity, swept):
        kind = WholeQuantity
        if compiled:
            from geomattn.geometry.compiled_gauss import CompiledQuantity

            kind = CompiledQuantity
        whole = kind(setting, quantity, formula.indices, plane, swept)
    if (width := whole.width if whole else _width(setting, quantity)) > MAX_FLOATS:
        raise GeomattnError(
            f"{quantity.name} needs an array of {width:,} floats at each point, past the limit of "
            f"{MAX_FLOATS:,}. Take a slice with origin and directions, or ask for sectional_curvature."
        )
    computation = Computation(
        formula,
        setting.dimension + len(swept),
        setting.values,
        floors=[_floor(quantity, index, setting.dimension) for index in formula.indices],
        largest_floor=quantity.largest_floor,
        conditions=0 if quantity.name == "output" else setting.source.condition_count(setting.shapes),
        whole=whole,
    )
    return Evaluator(computation, compiled=compiled)


class Lambdified:
    """A quantity as a function of points of shape ``(..., n)``. A tensor's axes come after the batch axes."""

    def __init__(
        self,
        setting: Setting,
        quantity: Quantity,
        plane: Constant | None,
        backend: str,
        digits: int | None,
        swept: Sequence[sympy.Symbol] = (),
    ) -> None:
        if backend not in BACKENDS:
            raise GeomattnError(f"there is no backend {backend!r}. {suggestion(backend, BACKENDS)}")
        if digits is not None and backend != "mpmath":
            raise GeomattnError(f'digits needs backend="mpmath": the {backend} backend gives float64.')
        if digits is not None and not (isinstance(digits, int | np.integer) and 1 <= digits <= MAX_DIGITS):
            raise GeomattnError(f"digits must be a whole number from 1 to {MAX_DIGITS}, but got {digits!r}.")
        if backend == "numba":
            import_extra("numba", "numba")
        self._setting, self._name, self._backend, self._digits = setting, quantity.name, backend, digits
        self._shape = quantity.shape(setting)
        _check_components(setting, quantity)  # before any are listed
        columns = {index: column for column, index in enumerate(quantity.independent(setting))}
        # A tensor that is zero by its symmetries still has no value at a singular point.
        computed = (
            quantity
            if columns
            else QUANTITIES["scalar_curvature" if quantity.needs_inverse else "determinant"]
        )
        self._evaluator = evaluator(setting, computed, plane, compiled=backend == "numba", swept=swept)
        self._zeros = Zeros(setting, computed, plane)
        related = [quantity.symmetry(index) for index in itertools.product(*map(range, self._shape))]
        self._signs = np.array([sign for sign, _ in related])
        self._columns = np.array([columns[index] if sign else 0 for sign, index in related])

    def __call__(self, points: object, *more: object) -> Any:
        array = read_points(points, more, self._setting.coordinates)
        rows = array.reshape(-1, array.shape[-1])
        values, missing = self.on_rows(rows)
        if missing.any():
            warn_of_nan(self._name, missing, rows[missing.argmax()].tolist())
        return values.reshape(array.shape[:-1] + self._shape)[()]

    def on_rows(self, rows: np.ndarray, swept: Sequence[np.ndarray] = ()) -> tuple[np.ndarray, np.ndarray]:
        """The value at each row, and which are NaN. ``swept`` has a column for each swept parameter."""
        try:
            values = self._in_mpmath(rows) if self._backend == "mpmath" else self._in_floats(rows, swept)
        except ConditionFailed as failure:
            raise GeomattnError(
                f"{self._setting.source.broken_condition} at {failure.args[0]}. Keep to points and "
                "parameters where this does not happen."
            ) from None
        # Floats settle a whole point or none of it.
        checked = values if self._backend == "mpmath" else values[:, :1]
        missing = (checked != checked).any(axis=1)
        if len(rows) and missing.all() and self._zeros.plane_is_null:
            raise GeomattnError(
                f"{self._name} is undefined: the plane is null, or its vectors are parallel, at every "
                "point. Choose vectors with g(x, x) g(y, y) ≠ g(x, y)²."
            )
        if self._shape:
            values = values[:, self._columns]
            if self._backend == "mpmath":
                with mpmath.workdps((self._digits or mpmath.mp.dps) + 20):
                    values = values * self._signs.astype(object)
            else:
                values *= self._signs
                values += 0.0  # no negative zeros
        return values.reshape(len(rows), *self._shape), missing

    def _in_floats(self, rows: np.ndarray, swept: Sequence[np.ndarray]) -> np.ndarray:
        rows = float_array(_numbers(rows).entries if has_formulas(rows) else rows, "points")
        self._setting.check_points(rows)
        return self._evaluator.floats(np.column_stack([rows, *swept]) if swept else rows)

    def _in_mpmath(self, rows: np.ndarray) -> np.ndarray:
        digits, count = self._digits or mpmath.mp.dps, self._evaluator.computation.count
        values = np.full((len(rows), count), mpmath.nan, dtype=object)
        for row, point in enumerate(progress(list(_numbers(rows).exact), "points")):
            self._setting.check_point(point)
            balls = self._evaluator.digits(point, digits, partial(self._zeros.among, point))
            if balls is not None:
                with mpmath.workdps(digits + 3):
                    values[row] = object_array((+to_mpmath(value) for value in balls), (count,))
        return values

    def __repr__(self) -> str:
        return f"<{self._name} of points (..., {self._setting.dimension}), on {self._backend}>"


def read_points(points: object, more: Sequence[object], coordinates: Sequence[sympy.Symbol]) -> np.ndarray:
    """``more`` holds a call's further arguments, of which there must be none."""
    if more:
        raise GeomattnError(
            "the coordinates go in one array, along its last axis: call f([u, v]), or "
            "f(np.stack([U, V], axis=-1)) for a grid."
        )
    array, n = as_array(points, "points", column_as_vector=True), len(coordinates)
    if array.shape[-1:] != (n,):
        raise GeomattnError(
            f"points has shape {array.shape}, but its last axis must hold the {n} coordinates "
            f"{', '.join(map(str, coordinates[:8]))}: shape (..., {n})."
        )
    return array


def warn_of_nan(name: str, missing: np.ndarray, example: object) -> None:
    warnings.warn(
        f"{name} is NaN at {missing.sum()} of {len(missing)} points, such as {example}. They are singular "
        "(the metric is degenerate, infinite or not smooth there, or the map has no real value), or need "
        f"more than {PRECISIONS[-1]} bits.",
        SingularPointWarning,
        stacklevel=3,
    )


def _numbers(rows: np.ndarray) -> Constant:
    points = Constant(rows, "points")
    if points.free_symbols:
        names = ", ".join(sorted(map(sympy.sstr, points.free_symbols)))
        raise GeomattnError(f"points must be numbers, but use {names}. For a symbolic point use M.at.")
    return points
