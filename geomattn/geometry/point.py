"""Exact values at one point, without the closed form."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import mpmath
import sympy

from geomattn.errors import GeomattnError, WorkLimitError
from geomattn.geometry.catalogue import Quantity
from geomattn.geometry.closed_form import ClosedForm, closed_form_at
from geomattn.geometry.domain import find_symbol
from geomattn.geometry.lambdify import evaluator
from geomattn.geometry.maps import read_vector
from geomattn.geometry.quantities import Quantities
from geomattn.geometry.rank import (
    DEEP_SEARCH,
    QUICK_SEARCH,
    WIDE_SEARCH,
    Witness,
    best_witness,
    degenerate_error,
)
from geomattn.geometry.setting import Setting
from geomattn.geometry.symmetry import Index
from geomattn.lazy import lazy, without_caches
from geomattn.numeric.balls import to_mpmath
from geomattn.numeric.constant import Constant, object_array
from geomattn.numeric.evaluator import Evaluator

# Past this, a number's formula is of less use than its digits.
_NUMBER_WORK = 5e6
_NUMBER_TERMS = 1000


def read_point(point: Any, setting: Setting) -> tuple[sympy.Expr, ...]:
    """A point from a sequence, or from a mapping of coordinates to values."""
    if hasattr(point, "items"):
        named = {find_symbol(key, setting.coordinates, "the point"): value for key, value in point.items()}
        point = [named[symbol] for symbol in setting.coordinates if symbol in named]
    vector = read_vector(point, "the point", [*setting.coordinates, *setting.symbols])
    if len(vector) != setting.dimension:
        names = ", ".join(map(str, setting.coordinates[:8]))
        raise GeomattnError(f"the point has {len(vector)} entries, but needs {setting.dimension}: {names}.")
    entries = tuple(entry.xreplace(setting.values) for entry in vector.exact)
    setting.domain.check(setting.values | dict(zip(setting.coordinates, entries)))
    return entries


def witness_at_point(setting: Setting, point: Sequence[sympy.Expr], enough: int) -> Witness:
    witness = best_witness(setting, (*QUICK_SEARCH, *WIDE_SEARCH, *DEEP_SEARCH), enough, point=point)
    if witness is None:
        source = setting.source
        condition = f", or {source.broken_condition}" * bool(source.condition_count(setting.shapes))
        raise GeomattnError(
            f"the point {tuple(point)} is singular: the metric is not real, finite and smooth there"
            f"{condition}. Choose another point."
        )
    return witness


class Point(Quantities):
    """A manifold's quantities at one point, exactly. ``Manifold.at`` makes these.

    A number whose formula would be too long, as for a head of real size, is a SymPy number that
    ``float`` and ``evalf`` give to any precision.

    >>> import geomattn as ga
    >>> ga.output_manifold(["u", "v", "u*v"], "u v").at([1, 0]).gaussian_curvature
    -1/4
    """

    def __init__(self, setting: Setting, point: Any) -> None:
        self._setting = setting
        self.point = read_point(point, setting)
        unknown_functions = setting.functions.keys() - setting.values.keys()
        self._is_numeric = not (
            setting.parameters or unknown_functions or any(x.free_symbols for x in self.point)
        )

    @lazy
    def _witness(self) -> Witness:
        return witness_at_point(self._setting, self.point, self.dimension)

    @lazy
    def _closed_by_order(self) -> dict[int, ClosedForm]:
        return {}

    def _closed(self, quantity: Quantity, plane: Constant | None) -> tuple[ClosedForm, list[Any]]:
        limit = min(self._setting.work_limit, _NUMBER_WORK) if self._is_numeric else None
        order = -1 if quantity.name == "output" else quantity.order
        if plane is not None:
            vectors = self._here(plane)
            closed = closed_form_at(
                self._setting, self.point, order, extra=[*vectors[0], *vectors[1]], work_limit=limit
            )
            return closed, [[closed.field.element(x) for x in vector] for vector in vectors]
        if order not in self._closed_by_order:
            self._closed_by_order[order] = closed_form_at(self._setting, self.point, order, work_limit=limit)
        return self._closed_by_order[order], []

    def _here(self, plane: Constant) -> list[list[sympy.Expr]]:
        values = self._setting.values | dict(zip(self.coordinates, self.point))
        return [[entry.xreplace(values) for entry in vector] for vector in plane.exact]

    def _to_sympy(self, scalar: Any) -> sympy.Expr:
        if self._is_numeric and getattr(scalar, "size", 0) > _NUMBER_TERMS:
            raise WorkLimitError
        return super()._to_sympy(scalar)

    def _components(self, quantity: Quantity, plane: Constant | None) -> Callable[[Index], sympy.Expr]:
        if quantity.name != "output" and len(self._witness.kept) < self.dimension and quantity.needs_inverse:
            raise degenerate_error(self._setting, self._witness, where=f" at {self.point}")
        try:
            component = super()._components(quantity, plane)
            return {index: component(index) for index in quantity.independent(self._setting)}.__getitem__
        except WorkLimitError:
            if not self._is_numeric:
                raise
        digits = _Digits(evaluator(self._setting, quantity, plane), self.point)
        return {
            index: ComputedNumber(digits, i) for i, index in enumerate(quantity.independent(self._setting))
        }.__getitem__

    def __repr__(self) -> str:
        return f"<the quantities at {', '.join(f'{c} = {x}' for c, x in zip(self.coordinates, self.point))}>"


class _Digits:
    """All components of one quantity at one point, to the highest precision asked for so far."""

    def __init__(self, evaluator: Evaluator, point: Sequence[sympy.Expr]) -> None:
        self._evaluator = evaluator
        self._point = object_array(point, (len(point),))

    @lazy
    def _known(self) -> dict[int, list[mpmath.mpf]]:
        return {}

    def __call__(self, digits: int) -> list[mpmath.mpf]:
        if max(self._known, default=0) < digits:
            digits = max(digits, 30)
            balls = self._evaluator.balls(lambda balls: balls.expressions_of(self._point), digits)
            if balls is None:
                raise GeomattnError(f"the point {tuple(self._point)} is singular. Choose another point.")
            self._known[digits] = [to_mpmath(value) for value in balls]
        return self._known[max(self._known)]

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)


class ComputedNumber(sympy.AtomicExpr):
    """An exact real number that has no short formula. It prints as its first digits and an ellipsis."""

    is_number = True
    is_commutative = True
    is_real = True

    def __new__(cls, digits: _Digits, column: int) -> ComputedNumber:
        number = super().__new__(cls)
        number._digits, number._column = digits, column
        return number

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self._digits, self._column

    def _hashable_content(self) -> tuple[int, int]:
        return id(self._digits), self._column

    def _eval_evalf(self, bits: int) -> sympy.Float:
        value = self._digits(mpmath.libmp.prec_to_dps(bits) + 3)[self._column]
        return sympy.Float(value, precision=bits)

    def _sympystr(self, printer: Any) -> str:
        return f"{self.evalf(15)}…" if float(self) >= 0 else f"({self.evalf(15)}…)"

    def _latex(self, printer: Any) -> str:
        return rf"\left({sympy.latex(self.evalf(15))}\ldots\right)"
