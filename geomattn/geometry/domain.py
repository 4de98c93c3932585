"""Where coordinates and parameters may lie, and what follows: samples, signs and checks."""

from __future__ import annotations

import copy
import math
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import sympy

from geomattn.errors import GeomattnError, suggestion
from geomattn.exact.real import as_real
from geomattn.geometry.draws import NEAR, Draw, typical
from geomattn.geometry.inequalities import contradict
from geomattn.geometry.substitution import ExactPoint, describe, is_broken, sign_at
from geomattn.numeric.expressions import evaluate
from geomattn.numeric.floats import Floats
from geomattn.numeric.jet import Jet
from geomattn.parsing import parse_bound, parse_names
from geomattn.program.constant import exact

Range = tuple[sympy.Expr, sympy.Expr]
# A user's ``domain``. The keys are names or symbols, and Mapping's key type admits no union of those.
GivenDomain = Mapping[Any, object] | None
Named = TypeVar("Named", bound=sympy.Symbol | sympy.FunctionClass)

_LONGEST_SIGNED = 60


def find_symbol(key: object, known: Iterable[Named], field: str) -> Named:
    """The symbol or undefined function that a name or a symbol refers to."""
    by_name = {str(symbol.name): symbol for symbol in known}
    name = getattr(key, "name", key)
    if isinstance(name, str) and name not in by_name and name.isidentifier():
        name = parse_names(name, field=field)[0].name
    if not isinstance(name, str) or name not in by_name:
        raise GeomattnError(f"{field} names {key!r}, which is unknown here. {suggestion(name, by_name)}")
    return by_name[name]


def read_domain(given: GivenDomain, symbols: Sequence[sympy.Symbol]) -> Domain:
    """From the user's ``domain``, which maps names to pairs of ends."""
    if not isinstance(given or {}, Mapping):
        raise GeomattnError(f"domain must map names to (low, high), but got {given!r:.60}.")
    named = {find_symbol(key, symbols, "domain"): ends for key, ends in (given or {}).items()}
    return Domain(symbols, {x: read_range(f"the domain of {x}", ends, symbols) for x, ends in named.items()})


class Domain:
    """The values that some symbols may take.

    Those are the values that their assumptions allow, that lie in the open ``ranges``, whose ends may depend
    on other symbols, and that make each of the ``conditions`` positive.
    """

    def __init__(
        self,
        symbols: Iterable[sympy.Symbol],
        ranges: Mapping[sympy.Symbol, Range],
        conditions: Iterable[sympy.Expr] = (),
    ) -> None:
        self.ranges, self.conditions = dict(ranges), tuple(conditions)
        self._order = self._dependency_order(list(symbols))

    def where(self, positive: Iterable[sympy.Expr]) -> Domain:
        """The part where some expressions are positive. One that bounds a symbol narrows its range."""
        domain = self
        for expression in positive:
            if domain.sign(expression) != 1:
                narrowed = domain._as_range(expression)
                domain = copy.copy(domain)
                domain.ranges = domain.ranges | narrowed
                domain.conditions += () if narrowed else (expression,)
        return domain

    def _as_range(self, positive: sympy.Expr) -> dict[sympy.Symbol, Range]:
        """The narrower range of one symbol that says as much as a condition, if there is one."""
        if len(positive.free_symbols) != 1:
            return {}
        (symbol,) = positive.free_symbols
        rest, term = positive.as_independent(symbol, as_Add=True)
        slope, factor = term.as_independent(symbol, as_Add=False)
        low, high = self.range(symbol)
        if factor != symbol or not all(x.is_comparable for x in (slope, rest, low, high)):
            return {}
        if not low < (end := -rest / slope) < high:
            return {}
        return {symbol: (end, high) if slope > 0 else (low, end)}

    def _dependency_order(self, symbols: Sequence[sympy.Symbol]) -> list[sympy.Symbol]:
        """Each symbol after those that its ends use, and otherwise in the order given."""
        if not self.ranges:
            return list(dict.fromkeys(symbols))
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

    def range(self, symbol: sympy.Symbol, values: ExactPoint | None = None) -> Range:
        """The symbol's range, narrowed by its assumptions."""
        low, high = (end.xreplace(values or {}) for end in self.ranges.get(symbol, (-sympy.oo, sympy.oo)))
        known = symbol.assumptions0  # Asking for a fact that a symbol lacks starts a slow search.
        if known.get("nonnegative") and low.is_extended_negative:
            low = sympy.S.Zero
        if known.get("nonpositive") and high.is_extended_positive:
            high = sympy.S.Zero
        return low, high

    def gaps(self, symbol: sympy.Symbol) -> list[sympy.Expr]:
        """The distances from a symbol to the finite ends of its range."""
        low, high = self.range(symbol)
        return [side * (symbol - end) for side, end in ((1, low), (-1, high)) if not end.is_infinite]

    def meaning(self, symbol: sympy.Symbol, values: ExactPoint | None = None) -> str:
        """A symbol's range as text for a message."""
        low, high = self.range(symbol, values)
        return f"{low} < {symbol} < {high}"

    def sample(self, draw: Draw, given: ExactPoint | None = None) -> ExactPoint | None:
        """Values from the ranges for the symbols that ``given`` lacks. They need not meet the conditions."""
        values = dict(given or {})
        for symbol in self._order:
            if symbol not in values:
                if (value := draw(symbol, *self.range(symbol, values))) is None:
                    return None
                values[symbol] = value
        return values

    def samples(self, count: int, spreads: Sequence[sympy.Expr] = NEAR) -> list[ExactPoint]:
        """Up to ``count`` typical points that meet the conditions too."""
        points = (point for point in map(self.sample, typical(spreads)) if point is not None)
        return list(islice((point for point in points if self.admits(point)), count))

    def admits(self, point: ExactPoint) -> bool:
        """Whether a point meets the conditions. One that the point leaves symbolic does not count."""
        return not any(sign_at(condition, point) in (0, -1) for condition in self.conditions)

    def check(self, values: ExactPoint) -> None:
        """Refuse exact values that lie outside their ranges, ends allowed, or that should be whole."""
        self._check_ranges(values, "", strict=False)
        check_whole(values)

    def check_inside(self, values: ExactPoint, name: str) -> None:
        """Refuse exact values that lie outside their ranges, on an end, or where a condition fails."""
        self._check_ranges(values, f"{name}: ", strict=True)
        for condition in (condition for condition in self.conditions if is_broken(condition, values)):
            used = {symbol: value for symbol, value in values.items() if condition.has(symbol)}
            raise outside_error(f"{name}: {describe(used or values)}", f"{condition} > 0")

    def _check_ranges(self, values: ExactPoint, prefix: str, *, strict: bool) -> None:
        for symbol in (symbol for symbol in self._order if symbol in values):
            if any(is_broken(gap, values, strict=strict) for gap in self.gaps(symbol)):
                raise outside_error(f"{prefix}{symbol} = {values[symbol]}", self.meaning(symbol, values))

    def check_points(
        self, coordinates: Sequence[sympy.Symbol], points: np.ndarray, values: ExactPoint
    ) -> None:
        """Refuse rows of floats that lie outside the ranges."""
        for column, symbol in enumerate(coordinates):
            for end, outside in zip(self.range(symbol, values), (np.less, np.greater)):
                if end.is_infinite or not end.free_symbols <= set(coordinates):
                    continue
                limit = float(end) if end.is_number else _on_points(end, coordinates, points)
                bad = outside(points[:, column], limit)
                if bad.any():
                    raise outside_error(
                        f"{symbol} = {points[bad.argmax(), column]}", self.meaning(symbol, values)
                    )

    def sign(self, expression: sympy.Expr) -> int | None:
        """+1 or −1 if the expression keeps that sign on the whole domain, apart from its zeros."""
        if self.conditions:
            known = [*self.conditions, *(gap for symbol in self.ranges for gap in self.gaps(symbol))]
            for sign in (1, -1):
                if contradict([*known, -sign * expression]):
                    return sign
        return self.sign_on_ranges(expression, longest=_LONGEST_SIGNED)

    def sign_on_ranges(
        self, expression: sympy.Expr, *, strict: bool = False, longest: int | None = None
    ) -> int | None:
        """The same from the ranges alone. A ``strict`` sign leaves no zeros.

        None is sought for an expression of more than ``longest`` operations.
        """
        if isinstance(expression, sympy.sin | sympy.cos) and not strict:
            turns = expression.args[0] / sympy.pi + sympy.Rational(isinstance(expression, sympy.cos), 2)
            for half_turn, sign in ((0, 1), (-1, -1), (1, -1)):
                if self.sign(turns - half_turn) == 1 == self.sign(half_turn + 1 - turns):
                    return sign
            return None
        # An expression with shared parts can be far too long even to count.
        if longest is not None and _has_more_nodes(expression, 10 * longest):
            return None
        swept = self.swept(expression)
        if longest is not None and sympy.count_ops(swept) > longest:
            return None
        return evident_sign(swept, strict=strict) or evident_sign(sympy.factor(swept), strict=strict)

    def swept(self, expression: sympy.Expr) -> sympy.Expr:
        """In new symbols, whose assumptions stand for the ranges, for SymPy's sign rules to use."""
        used = expression.free_symbols
        for symbol in reversed(self._order):
            if symbol in self.ranges and symbol in used:
                sweep = _sweep(symbol, *self.range(symbol))
                expression, used = expression.xreplace({symbol: sweep}), used | sweep.free_symbols
        return as_real(expression)


def evident_sign(expression: sympy.Expr, *, strict: bool = True) -> int | None:
    """The sign that the assumptions of its symbols prove. Unless it is ``strict``, there may be zeros."""
    if strict:
        return 1 if expression.is_positive else -1 if expression.is_negative else None
    return 1 if expression.is_nonnegative else -1 if expression.is_nonpositive else None


def check_whole(values: ExactPoint) -> None:
    for symbol, value in values.items():
        if value.is_number and symbol.is_integer and not value.is_integer:
            raise GeomattnError(f"{symbol} = {value}, but {symbol} is an integer here. Give a whole number.")


def outside_error(subject: str, meaning: str) -> GeomattnError:
    return GeomattnError(f"{subject} is outside the domain, where {meaning}. Stay inside it.")


def _has_more_nodes(expression: sympy.Expr, count: int) -> bool:
    return next(islice(sympy.preorder_traversal(expression), count, None), None) is not None


def _on_points(end: sympy.Expr, coordinates: Sequence[sympy.Symbol], points: np.ndarray) -> np.ndarray:
    floats = Floats()
    columns = {symbol: Jet(floats, 0, {(): column}) for symbol, column in zip(coordinates, points.T)}
    with np.errstate(all="ignore"):
        return evaluate(end, columns, floats).value


def read_end(end: object, side: int, field: str, symbols: Sequence[sympy.Symbol]) -> sympy.Expr:
    """The lower (−1) or upper (+1) end of a range. None is no end."""
    if isinstance(end, str):
        return parse_bound(end, symbols, field=field)
    if end is None or (isinstance(end, float | sympy.Expr) and end in (math.inf, -math.inf)):
        return sympy.oo if (side if end is None else end) > 0 else -sympy.oo
    return exact(end, field)


def read_range(field: str, ends: object, symbols: Sequence[sympy.Symbol]) -> Range:
    """A pair of ends, which may use these symbols."""
    if isinstance(ends, sympy.Interval):
        ends = (ends.start, ends.end)
    if isinstance(ends, str | Mapping | Set) or not isinstance(ends, Collection) or len(ends) != 2:
        raise GeomattnError(f"{field} must be a pair (low, high), but got {ends!r:.60}.")
    low, high = (read_end(end, side, field, symbols) for end, side in zip(ends, (-1, 1)))
    for other in sorted((low.free_symbols | high.free_symbols) - set(symbols), key=str):
        what = "no coordinate or parameter" if symbols else "no number"
        raise GeomattnError(f"{field} uses {other}, which is {what}. Use a number.")
    if low == high or (high - low).is_extended_nonpositive:
        remedy = "Widen it, or fix that value in the map" if low == high else "Give the lower end first"
        raise GeomattnError(f"{field} is empty: from {low} to {high}. {remedy}.")
    return low, high


@lru_cache(maxsize=1024)  # With the same symbols each time, SymPy remembers what it has worked out.
def _sweep(symbol: sympy.Symbol, low: sympy.Expr, high: sympy.Expr) -> sympy.Expr:
    """An expression that covers the symbol's range as a positive symbol varies."""
    step = sympy.Dummy(positive=True)
    if low.is_infinite:
        return symbol if high.is_infinite else high - step
    return low + step if high.is_infinite else (low * step + high) / (1 + step)
