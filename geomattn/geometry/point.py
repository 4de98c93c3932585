"""Exact values at one point, without the closed form."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import mpmath
import sympy

from geomattn.errors import GeomattnError, WorkLimitError
from geomattn.exact import Element
from geomattn.exact.work import NUMBER_WORK
from geomattn.geometry.arguments import read_exact_point
from geomattn.geometry.closed_form import ClosedForm, closed_form_at, to_sympy
from geomattn.geometry.lambdify import evaluator
from geomattn.geometry.quantity_table import Quantity, plane_at
from geomattn.geometry.rank import (
    Witness,
    degenerate_error,
    witness_at_point,
)
from geomattn.geometry.setting import Setting
from geomattn.geometry.site import Component, Site, exact_components
from geomattn.geometry.verdict_wording import abridged
from geomattn.geometry.zero_components import Zeros
from geomattn.lazy import lazy, without_caches
from geomattn.numeric.balls import PRECISIONS, to_mpmath
from geomattn.program.constant import Constant, object_array

NUMBER_TERMS = 1000


def read_point(point: object, setting: Setting) -> tuple[sympy.Expr, ...]:
    """A point from a sequence, or from a mapping of coordinates to values."""
    given = read_exact_point(
        point, "the point", setting.coordinates, [*setting.coordinates, *setting.symbols]
    )
    entries = tuple(entry.xreplace(setting.values) for entry in given)
    setting.check_point(entries)
    return entries


class PointSite(Site):
    """One exact point of a setting, where quantities come from the jets there."""

    point: tuple[sympy.Expr, ...]

    def __init__(self, setting: Setting, point: Sequence[sympy.Expr]) -> None:
        super().__init__(setting)
        self.point = tuple(point)
        symbols = {*setting.parameters, *(symbol for x in self.point for symbol in x.free_symbols)}
        functions = [name for name in setting.functions if name not in setting.values]
        # With none of these, every quantity is a number.
        self.unknowns = [*sorted(symbols, key=str), *functions]

    def components(self, quantity: Quantity, plane: Constant | None = None) -> Component:
        self.require_regular_for(quantity)
        setting, indices = self.setting, quantity.independent(self.setting)
        try:
            vectors = plane_at(plane, setting, self.point)
            closed = self._closed(_metric_order(quantity), [entry for row in vectors for entry in row])
            component = exact_components(closed, setting, quantity, vectors, self._written)
            return {index: component(index) for index in indices}.__getitem__
        except (WorkLimitError, OverflowError):  # SymPy overflows on some roots of numbers past 1e308.
            if self.unknowns:
                raise WorkLimitError(
                    f"{quantity.name} at this point is still a formula in {abridged(self.unknowns)}, and "
                    f"too large a one (work_limit={setting.work_limit:.3g}). Give those values, which "
                    "leaves a number, or pass a larger `work_limit=`."
                ) from None
        digits = Digits(_InBalls(setting, quantity, plane, self.point))
        return {index: ComputedNumber(digits, column) for column, index in enumerate(indices)}.__getitem__

    @lazy
    def _witnesses(self) -> dict[int, Witness]:
        return {}

    def require_regular_for(self, quantity: Quantity) -> None:
        order, n = _metric_order(quantity), self.setting.dimension
        if order not in self._witnesses:
            self._witnesses[order] = witness_at_point(self.setting, self.point, n if order >= 0 else 0, order)
        if quantity.needs_inverse and len(self._witnesses[order].kept) < n:
            raise degenerate_error(self.setting, self._witnesses[order], where=f" at {self.point}")

    @lazy
    def _closed_by_order(self) -> dict[int, ClosedForm]:
        return {}

    def _closed(self, order: int, extra: Sequence[sympy.Expr]) -> ClosedForm:
        limit = None if self.unknowns else min(self.setting.work_limit, NUMBER_WORK)
        if extra:
            return closed_form_at(self.setting, self.point, order, extra=extra, work_limit=limit)
        if order not in self._closed_by_order:
            self._closed_by_order[order] = closed_form_at(self.setting, self.point, order, work_limit=limit)
        return self._closed_by_order[order]

    def _written(self, scalar: Element | int) -> sympy.Expr:
        if not self.unknowns and not isinstance(scalar, int) and scalar.size > NUMBER_TERMS:
            raise WorkLimitError
        return to_sympy(scalar)


def _metric_order(quantity: Quantity) -> int:
    return -1 if quantity.name == "output" else quantity.order


class _InBalls:
    """All components of one quantity at one point, to a given number of digits."""

    def __init__(
        self, setting: Setting, quantity: Quantity, plane: Constant | None, point: Sequence[sympy.Expr]
    ) -> None:
        self._evaluator, self._zeros = evaluator(setting, quantity, plane), Zeros(setting, quantity, plane)
        self._point = object_array(point, (len(point),))

    def __call__(self, digits: int) -> list[mpmath.mpf]:
        balls = self._evaluator.digits(self._point, digits, partial(self._zeros.among, [*self._point]))
        if balls is None:
            raise GeomattnError(f"the point {tuple(self._point)} is singular. Choose another point.")
        return [to_mpmath(value) for value in balls]


class Digits:
    """Some numbers, kept to the highest precision asked for so far. ``compute`` takes a count of digits."""

    def __init__(self, compute: Callable[[int], list[mpmath.mpf]]) -> None:
        self._compute = compute

    @lazy
    def _known(self) -> dict[int, list[mpmath.mpf]]:
        return {}

    def __call__(self, digits: int) -> list[mpmath.mpf]:
        if max(self._known, default=0) < digits:
            self._known[max(digits, 30)] = self._compute(max(digits, 30))
        return self._known[max(self._known)]

    def __getstate__(self) -> dict[str, object]:
        return without_caches(self)


class ComputedNumber(sympy.AtomicExpr):
    """An exact real number that has no short formula. It prints as its first digits and an ellipsis."""

    is_number = True
    is_commutative = True
    is_real = True

    def __new__(cls, digits: Digits, column: int) -> ComputedNumber:
        number = super().__new__(cls)
        number._digits, number._column = digits, column
        return number

    def __getnewargs__(self) -> tuple[Digits, int]:
        return self._digits, self._column

    def _hashable_content(self) -> tuple[int, int]:
        return id(self._digits), self._column

    def _eval_evalf(self, bits: int) -> sympy.Float:
        value = self._digits(mpmath.libmp.prec_to_dps(bits) + 3)[self._column]
        if mpmath.isnan(value):
            raise GeomattnError(
                f"this number cannot be told from zero in {PRECISIONS[-1]} bits, and was not proved to be "
                "zero. Use lambdify, whose floats need no such proof, or raise work_limit."
            )
        return sympy.Float(value, precision=bits)

    def _sympystr(self, printer: object) -> str:
        return f"{self.evalf(15)}…" if float(self) >= 0 else f"({self.evalf(15)}…)"

    def _latex(self, printer: object) -> str:
        return rf"\left({sympy.latex(self.evalf(15))}\ldots\right)"
