"""Where coordinates and parameters may lie, and rational points there."""

from __future__ import annotations

import copy
import math
import random
from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import sympy

from geomattn.errors import GeomattnError, suggestion
from geomattn.exact.real import as_real
from geomattn.geometry.inequalities import contradict
from geomattn.numeric.expressions import evaluate
from geomattn.numeric.floats import Floats
from geomattn.numeric.jet import Jet
from geomattn.parsing import parse_bound, parse_names
from geomattn.program.constant import exact

Range = tuple[sympy.Expr, sympy.Expr]

# How far from zero successive samples lie. The first is the origin, where the domain allows it.
_SCALES = (0, 1, 1, "1/10", 10, 1, "1/1000", 100, "1e-6", 1, "1e-9", 10_000, 3, "1e-12", 3, "1e8")
SAMPLES = len(_SCALES)
# Later samples give each symbol a scale of its own, to hit a region that is small or oddly shaped.
_SCATTERED = ("1/100", "1/10", 1, 3, 10, 100)


def find_symbol(key: Any, known: Iterable[Any], field: str) -> Any:
    """The symbol or undefined function that a name or a symbol refers to."""
    by_name = {str(symbol.name): symbol for symbol in known}
    name = getattr(key, "name", key)
    if isinstance(name, str) and name not in by_name and name.isidentifier():
        name = parse_names(name, field=field)[0].name
    if not isinstance(name, str) or name not in by_name:
        raise GeomattnError(f"{field} names {key!r}, which is unknown here. {suggestion(name, by_name)}")
    return by_name[name]


class Domain:
    """Open ranges, whose ends may depend on other symbols, together with the symbols' assumptions.

    ``positive`` holds other expressions that are known to be positive there.
    """

    def __init__(self, ranges: Mapping[Any, Any] | None, symbols: Sequence[sympy.Symbol]) -> None:
        if not isinstance(ranges or {}, Mapping):
            raise GeomattnError(f"domain must map names to (low, high), but got {ranges!r:.60}.")
        self.ranges: dict[sympy.Symbol, Range] = {}
        for key, ends in (ranges or {}).items():
            symbol = find_symbol(key, symbols, "domain")
            self.ranges[symbol] = _read_range(symbol, ends, symbols)
        self._order = self._dependency_order(symbols)
        self.positive: tuple[sympy.Expr, ...] = ()

    def where(self, positive: Iterable[sympy.Expr]) -> Domain:
        """The part where some expressions are positive. One that bounds a symbol narrows its range."""
        domain = copy.copy(self)
        domain.ranges = dict(self.ranges)
        for expression in positive:
            if domain.sign(expression) != 1 and not domain._narrow(expression):
                domain.positive += (expression,)
        return domain

    def _narrow(self, expression: sympy.Expr) -> bool:
        if len(expression.free_symbols) != 1:
            return False
        (symbol,) = expression.free_symbols
        rest, term = expression.as_independent(symbol, as_Add=True)
        slope, factor = term.as_independent(symbol, as_Add=False)
        low, high = self.range(symbol)
        if factor != symbol or not all(x.is_comparable for x in (slope, rest, low, high)):
            return False
        if not low < (end := -rest / slope) < high:
            return False
        self.ranges[symbol] = (end, high) if slope > 0 else (low, end)
        return True

    def _dependency_order(self, symbols: Sequence[sympy.Symbol]) -> list[sympy.Symbol]:
        """Each symbol after those that its ends use, and otherwise in the order given."""
        sorter = TopologicalSorter({s: sympy.Tuple(*self.ranges.get(s, ())).free_symbols for s in symbols})
        try:
            sorter.prepare()
        except CycleError as error:
            names = ", ".join(str(symbol) for symbol in symbols if symbol in error.args[1])
            raise GeomattnError(
                f"the ranges of {names} depend on each other. Bound one without the rest."
            ) from None
        order: list[sympy.Symbol] = []
        while ready := set(sorter.get_ready()):
            order += [symbol for symbol in dict.fromkeys(symbols) if symbol in ready]
            sorter.done(*ready)
        return order

    def range(self, symbol: sympy.Symbol, values: Mapping[Any, Any] | None = None) -> Range:
        """The symbol's range, narrowed by its assumptions."""
        low, high = (end.xreplace(values or {}) for end in self.ranges.get(symbol, (-sympy.oo, sympy.oo)))
        known = symbol.assumptions0  # Asking for a fact that a symbol lacks starts a slow search.
        if known.get("nonnegative") and low.is_extended_negative:
            low = sympy.S.Zero
        if known.get("nonpositive") and high.is_extended_positive:
            high = sympy.S.Zero
        return low, high

    def sample(
        self, number: int, given: Mapping[Any, Any], generic: Iterable[sympy.Symbol]
    ) -> dict[Any, Any] | None:
        """Rational values for the symbols that ``given`` lacks. The ``generic`` ones are never zero."""
        draw = random.Random(number)
        values = dict(given)
        generic = set(generic)
        for symbol in self._order:
            if symbol not in values:
                scale = sympy.Rational(_SCALES[number] if number < SAMPLES else draw.choice(_SCATTERED))
                if symbol in generic and number < SAMPLES and (number < 4 or number % 2):
                    scale = sympy.S.One
                # Roots, logarithms and variances are mostly of positive numbers.
                signs = (1,) if number >= SAMPLES and number % 2 else (-1, 1)
                values[symbol] = _draw(symbol, *self.range(symbol, values), scale, draw, signs)
                if values[symbol] is None:
                    return None
        return values

    def check(self, values: Mapping[Any, Any]) -> None:
        """Refuse exact values that lie outside their ranges. The ends are allowed."""
        for symbol, value in values.items():
            if isinstance(symbol, sympy.Symbol) and value.is_number:
                low, high = self.range(symbol, values)
                if (value - low).is_extended_negative or (value - high).is_extended_positive:
                    raise GeomattnError(_outside(symbol, value, (low, high)))
                if symbol.is_integer and not value.is_integer:
                    raise GeomattnError(f"{symbol} = {value}, but {symbol} is declared an integer.")

    def check_points(
        self, coordinates: Sequence[sympy.Symbol], points: np.ndarray, values: Mapping[Any, Any]
    ) -> None:
        for column, symbol in enumerate(coordinates):
            ends = self.range(symbol, values)
            for end, outside in zip(ends, (np.less, np.greater)):
                if end.is_infinite or not end.free_symbols <= set(coordinates):
                    continue
                limit = float(end) if end.is_number else _on_points(end, coordinates, points)
                bad = outside(points[:, column], limit)
                if bad.any():
                    raise GeomattnError(_outside(symbol, points[bad.argmax(), column], ends))

    def sign(self, expression: sympy.Expr) -> int | None:
        """+1 or −1 if the expression keeps that sign on the whole domain, apart from its zeros."""
        if self.positive:
            gaps = (gap for s, (low, high) in self.ranges.items() for gap in (s - low, high - s))
            known = [*self.positive, *(gap for gap in gaps if not gap.has(sympy.oo))]
            for sign in (1, -1):
                if contradict([*known, -sign * expression]):
                    return sign
        return self._sign_on_ranges(expression)

    def _sign_on_ranges(self, expression: sympy.Expr) -> int | None:
        if isinstance(expression, sympy.sin | sympy.cos):
            turns = expression.args[0] / sympy.pi + sympy.Rational(isinstance(expression, sympy.cos), 2)
            for half_turn, sign in ((0, 1), (-1, -1), (1, -1)):
                if self.sign(turns - half_turn) == 1 == self.sign(half_turn + 1 - turns):
                    return sign
            return None
        for symbol in reversed(self._order):
            if symbol in self.ranges and expression.has(symbol):
                expression = expression.xreplace({symbol: _sweep(*self.range(symbol))})
        real = as_real(expression)
        if sympy.count_ops(real) > 60:
            return None
        for form in (real, sympy.factor(real)):
            if form.is_nonnegative or form.is_nonpositive:
                return 1 if form.is_nonnegative else -1
        return None


def _on_points(end: sympy.Expr, coordinates: Sequence[sympy.Symbol], points: np.ndarray) -> np.ndarray:
    floats = Floats()
    columns = {symbol: Jet(floats, 0, {(): column}) for symbol, column in zip(coordinates, points.T)}
    with np.errstate(all="ignore"):
        return evaluate(end, columns, floats).value


def _outside(symbol: sympy.Symbol, value: Any, ends: Range) -> str:
    return (
        f"{symbol} = {value} is outside the domain, where {ends[0]} < {symbol} < {ends[1]}. Stay inside it."
    )


def _read_range(symbol: sympy.Symbol, ends: Any, symbols: Sequence[sympy.Symbol]) -> Range:
    field = f"the domain of {symbol}"
    if isinstance(ends, sympy.Interval):
        ends = (ends.start, ends.end)
    if isinstance(ends, str | Mapping) or not hasattr(ends, "__len__") or len(ends) != 2:
        raise GeomattnError(f"{field} must be a pair (low, high), but got {ends!r:.60}.")

    def read(end: Any, missing: sympy.Expr) -> sympy.Expr:
        if isinstance(end, str):
            return parse_bound(end, symbols, field=field)
        if end is None or (isinstance(end, float | sympy.Expr) and end in (math.inf, -math.inf)):
            return missing if end is None else sympy.oo if end > 0 else -sympy.oo
        return exact(end, field)

    low, high = read(ends[0], -sympy.oo), read(ends[1], sympy.oo)
    for other in sorted((low.free_symbols | high.free_symbols) - set(symbols), key=str):
        raise GeomattnError(f"{field} uses {other}, which is no coordinate or parameter. Use a number.")
    if low == high or (high - low).is_extended_nonpositive:
        raise GeomattnError(f"{field} is empty: from {low} to {high}. Give the lower end first.")
    return low, high


def _sweep(low: sympy.Expr, high: sympy.Expr) -> sympy.Expr:
    """An expression that covers the range as a positive symbol varies."""
    step = sympy.Dummy(positive=True)
    if low.is_infinite:
        return sympy.Dummy(real=True) if high.is_infinite else high - step
    return low + step if high.is_infinite else (low * step + high) / (1 + step)


def _draw(
    symbol: sympy.Symbol,
    low: sympy.Expr,
    high: sympy.Expr,
    scale: sympy.Rational,
    draw: random.Random,
    signs: Sequence[int],
) -> Any:
    for attempt in range(50):
        step = sympy.Rational((scale.p or 1) * draw.randint(11, 97), 100 * scale.q)
        if not scale and not attempt and low.is_extended_negative and high.is_extended_positive:
            value = sympy.S.Zero
        elif low.is_infinite and high.is_infinite:
            value = step * draw.choice(signs)
        elif low.is_infinite or high.is_infinite:
            value = _rounded(high - step if low.is_infinite else low + step, step)
        else:
            value = _rounded(low + (high - low) * sympy.Rational(draw.randint(3, 97), 100), high - low)
        if symbol.assumptions0.get("integer"):
            value = sympy.ceiling(value) + draw.randint(0, 3)
        inside = (low.is_infinite or (value - low).is_positive) and (
            high.is_infinite or (high - value).is_positive
        )
        if inside and all(getattr(value, f"is_{fact}") == holds for fact, holds in symbol.assumptions0.items()
                          if fact in ("zero", "even", "odd", "integer")):  # fmt: skip
            return value
    return None


def _rounded(value: sympy.Expr, width: sympy.Expr) -> sympy.Expr:
    """A short decimal within a small share of ``width``."""
    if value.is_Rational or not (value.is_real and width.is_positive):
        return value
    unit = sympy.Integer(10) ** (math.floor(math.log10(width)) - 2)
    return sympy.floor(value / unit) * unit
