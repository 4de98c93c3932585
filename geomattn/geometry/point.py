"""Exact values at one point, without the closed form."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import mpmath
import sympy

from geomattn.errors import GeomattnError, WorkLimitError
from geomattn.exact.work import NUMBER_WORK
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
from geomattn.geometry.scope import abridged
from geomattn.geometry.setting import Setting
from geomattn.geometry.symmetry import Index
from geomattn.geometry.zeros import Zeros
from geomattn.lazy import lazy, without_caches
from geomattn.numeric.balls import PRECISIONS, to_mpmath
from geomattn.program.constant import Constant, object_array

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
    setting.check_point(entries)
    return entries


def witness_at_point(setting: Setting, point: Sequence[sympy.Expr], enough: int, order: int = 0) -> Witness:
    """The point is refused unless the metric has ``order`` derivatives there. For −1 a value will do."""
    plan = (*QUICK_SEARCH, *WIDE_SEARCH, *DEEP_SEARCH)
    witness = best_witness(setting, plan, enough, point=point, order=order)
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
        symbols = {*setting.parameters, *(symbol for x in self.point for symbol in x.free_symbols)}
        functions = [name for name in setting.functions if name not in setting.values]
        self._unknowns = [*sorted(symbols, key=str), *functions]

    @lazy
    def _witnesses(self) -> dict[int, Witness]:
        return {}

    def _require_regular_for(self, quantity: Quantity) -> None:
        order = _metric_order(quantity)
        if order not in self._witnesses:
            self._witnesses[order] = witness_at_point(
                self._setting, self.point, self.dimension * (order >= 0), order
            )
        if quantity.needs_inverse and len(self._witnesses[order].kept) < self.dimension:
            raise degenerate_error(self._setting, self._witnesses[order], where=f" at {self.point}")

    @lazy
    def _closed_by_order(self) -> dict[int, ClosedForm]:
        return {}

    def _closed(self, quantity: Quantity, plane: Constant | None) -> tuple[ClosedForm, list[Any]]:
        limit = None if self._unknowns else min(self._setting.work_limit, NUMBER_WORK)
        order = _metric_order(quantity)
        if plane is not None:
            vectors = self._here(plane)
            closed = closed_form_at(
                self._setting, self.point, order, extra=[*vectors[0], *vectors[1]], work_limit=limit
            )
            return closed, closed.vectors(vectors)
        if order not in self._closed_by_order:
            self._closed_by_order[order] = closed_form_at(self._setting, self.point, order, work_limit=limit)
        return self._closed_by_order[order], []

    def _here(self, plane: Constant) -> list[list[sympy.Expr]]:
        values = self._setting.values | dict(zip(self.coordinates, self.point))
        return [[entry.xreplace(values) for entry in vector] for vector in plane.exact]

    def _to_sympy(self, scalar: Any) -> sympy.Expr:
        if not self._unknowns and getattr(scalar, "size", 0) > _NUMBER_TERMS:
            raise WorkLimitError
        return super()._to_sympy(scalar)

    def _components(self, quantity: Quantity, plane: Constant | None) -> Callable[[Index], sympy.Expr]:
        self._require_regular_for(quantity)
        try:
            component = super()._components(quantity, plane)
            return {index: component(index) for index in quantity.independent(self._setting)}.__getitem__
        except (WorkLimitError, OverflowError):  # SymPy overflows on some roots of numbers past 1e308.
            if self._unknowns:
                raise WorkLimitError(
                    f"{quantity.name} at this point is still a formula in {abridged(self._unknowns)}, and "
                    f"too large a one (work_limit={self._setting.work_limit:.3g}). Give those values, which "
                    "leaves a number, or pass a larger `work_limit=`."
                ) from None
        digits = _Digits(self._setting, quantity, plane, self.point)
        return {
            index: ComputedNumber(digits, i) for i, index in enumerate(quantity.independent(self._setting))
        }.__getitem__

    def __repr__(self) -> str:
        return f"<the quantities at {', '.join(f'{c} = {x}' for c, x in zip(self.coordinates, self.point))}>"


def _metric_order(quantity: Quantity) -> int:
    return -1 if quantity.name == "output" else quantity.order


class _Digits:
    """All components of one quantity at one point, to the highest precision asked for so far."""

    def __init__(
        self, setting: Setting, quantity: Quantity, plane: Constant | None, point: Sequence[sympy.Expr]
    ) -> None:
        self._evaluator, self._zeros = evaluator(setting, quantity, plane), Zeros(setting, quantity, plane)
        self._point = object_array(point, (len(point),))

    @lazy
    def _known(self) -> dict[int, list[mpmath.mpf]]:
        return {}

    def __call__(self, digits: int) -> list[mpmath.mpf]:
        if max(self._known, default=0) < digits:
            digits = max(digits, 30)
            balls = self._evaluator.digits(self._point, digits, partial(self._zeros.among, [*self._point]))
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
        if mpmath.isnan(value):
            raise GeomattnError(
                f"this number cannot be told from zero in {PRECISIONS[-1]} bits, and was not proved to be "
                "zero. Use lambdify, whose floats need no such proof, or raise work_limit."
            )
        return sympy.Float(value, precision=bits)

    def _sympystr(self, printer: Any) -> str:
        return f"{self.evalf(15)}…" if float(self) >= 0 else f"({self.evalf(15)}…)"

    def _latex(self, printer: Any) -> str:
        return rf"\left({sympy.latex(self.evalf(15))}\ldots\right)"
