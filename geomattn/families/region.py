"""The set of parameter values on which a derivation holds.

Deriving an integral takes signs: σ > 0 to split a logarithm, k > 0 for convergence. A region proves such a
sign from the ranges of the symbols where it can, and otherwise records it as a condition.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

import sympy

from geomattn.errors import GeomattnError
from geomattn.exact.atoms import plain
from geomattn.geometry.domain import Domain, Range
from geomattn.geometry.draws import typical
from geomattn.geometry.substitution import sign_at, value_at

_MOST_CONDITIONS = 64


class NoStructure(Exception):
    """This route finds no closed form. Never reaches the user: the next route is tried."""


class Region(Domain):
    """A domain that a derivation cuts down as it goes. Every symbol has a range, whose ends are numbers."""

    def __init__(self, ranges: Mapping[sympy.Symbol, Range], conditions: Iterable[sympy.Expr] = ()) -> None:
        super().__init__(ranges, ranges, conditions)

    def copy(self) -> Region:
        return copy.copy(self)

    def doubled(self, primed: Mapping[sympy.Symbol, sympy.Symbol]) -> Region:
        """The region of pairs of points, the second in the symbols that ``primed`` names."""
        ranges = self.ranges | {new: self.ranges[old] for old, new in primed.items()}
        return Region(ranges, [*self.conditions, *(c.xreplace(primed) for c in self.conditions)])

    def positive_twins(self) -> dict[sympy.Symbol, sympy.Symbol]:
        """For each symbol whose range is positive, one that SymPy knows to be."""
        return {s: sympy.Dummy(positive=True) for s, (low, _) in self.ranges.items() if low.is_nonnegative}

    def assume_sign(self, expr: sympy.Expr) -> int:
        """The sign of ``expr``: proved, or else taken at a sample and recorded as a condition."""
        sign, unknown = self._split(expr)
        if unknown == 1:
            return sign
        for point in self.samples(3):
            if side := sign_at(unknown, point):
                self.conditions += (side * unknown,)
                return sign * side
        raise NoStructure

    def proves(self, expr: sympy.Expr) -> bool:
        """Whether ``expr > 0`` is known without a further condition."""
        return self._known_sign(expr) > 0

    def is_known_positive(self, expr: sympy.Expr) -> bool:
        """As `proves`, factor by factor, and apart from the zeros of squares."""
        return self._split(expr) == (1, 1)

    def unproved_factors(self, expr: sympy.Expr) -> dict[sympy.Expr, sympy.Expr]:
        """The factors of ``expr`` that the ranges do not keep from zero, with their powers."""
        powers = (factor.as_base_exp() for factor in sympy.Mul.make_args(sympy.factor(plain(expr))))
        return {base: power for base, power in powers if base.free_symbols and not self._has_no_zero(base)}

    def require(self, expr: sympy.Expr) -> None:
        """Cut the region down to ``expr > 0``."""
        sign, unknown = self._split(expr)
        if unknown == 1 and sign > 0:
            return
        self.conditions += (sign * unknown,)
        if not self.samples(1):
            self.conditions = self.conditions[:-1]
            raise NoStructure

    def narrowed(self, declared: Iterable[sympy.Symbol], what: str, advice: str = "") -> Region:
        """The same region with each condition on one symbol moved into that symbol's range.

        A range that the user ``declared`` is never changed silently.
        """
        ranges, rest = dict(self.ranges), []
        for condition in self.conditions:
            symbol, *others = condition.free_symbols
            if others or not (
                condition.is_polynomial(symbol) and sympy.Poly(condition, symbol).domain.is_Numerical
            ):
                rest.append(condition)
                continue
            (low, high), inside = ranges[symbol], self.samples(1)[0][symbol]
            roots = sympy.Poly(condition, symbol).real_roots()
            ranges[symbol] = (
                sympy.Max(low, *(root for root in roots if root < inside)),
                sympy.Min(high, *(root for root in roots if root > inside)),
            )
            if ranges[symbol] != (low, high) and symbol in declared:
                raise GeomattnError(
                    f"domain: {symbol} may lie in ({low}, {high}), but {what} needs {condition} > 0. "
                    f"Give {symbol} the range {ranges[symbol]}{advice}."
                )
        region = Region(ranges)
        for condition in rest:
            region.require(condition)
        return region

    def as_ranges(self, coordinates: Sequence[sympy.Symbol]) -> tuple[dict[sympy.Symbol, Range], bool]:
        """Ranges whose ends may depend on other symbols, as a manifold takes them, and whether they say all.

        A condition that is linear in a coordinate becomes an end of that coordinate's range.
        """
        ranges, pending, complete = dict(self.ranges), list(self.conditions), True
        for condition in pending:
            for symbol in reversed([x for x in coordinates if condition.has(x)]):
                slope, others = condition.diff(symbol), condition.free_symbols - {symbol}
                if slope.has(symbol) or _depends(others, symbol, ranges):
                    continue
                sign, unknown = self._split(slope)
                if unknown != 1:
                    continue
                root, (low, high) = -condition.xreplace({symbol: sympy.S.Zero}) / slope, ranges[symbol]
                near, far = (low, high) if sign > 0 else (high, low)
                if near.is_finite is not False and not self._beyond(root, near, sign):
                    root = (sympy.Max if sign > 0 else sympy.Min)(root, near, evaluate=False)
                ranges[symbol] = (root, far) if sign > 0 else (far, root)
                # The range must not be empty, which bounds the other symbols in turn.
                if far.is_finite is not False and far != root and len(pending) < _MOST_CONDITIONS:
                    room = sign * (far - root)
                    pending += [room] if self._known_sign(room, proved=True) <= 0 else []
                break
            else:
                complete &= not (condition in self.conditions and condition.has(*coordinates))
        return {symbol: ends for symbol, ends in ranges.items() if ends != (-sympy.oo, sympy.oo)}, complete

    def _has_no_zero(self, expr: sympy.Expr) -> bool:
        """a + b√c has none if a² − b²c has none."""
        if self._known_sign(expr, proved=True):
            return True
        if isinstance(expr, sympy.Abs):
            return not self.unproved_factors(expr.args[0])
        roots = [power for power in expr.atoms(sympy.Pow) if power.exp == sympy.S.Half and power.free_symbols]
        if len(roots) != 1:
            return False
        norm = sympy.expand(expr * expr.xreplace({roots[0]: -roots[0]}))
        return norm != 0 and norm.is_rational_function() and not self.unproved_factors(norm)

    def _beyond(self, bound: sympy.Expr, end: sympy.Expr, sign: int) -> bool:
        return bool(self.swept(sign * (bound - end)).is_nonnegative)

    def _split(self, expr: sympy.Expr) -> tuple[int, sympy.Expr]:
        """A sign and an expression whose product has the sign of ``expr``, wherever that is not zero."""
        if expr == 0:
            raise NoStructure
        sign, unknown = 1, sympy.S.One
        for factor in sympy.Mul.make_args(expr if expr.is_number else sympy.factor(plain(expr))):
            base, power = factor.as_base_exp()
            if power.is_even:
                continue
            factor = base if power.is_odd else factor
            known = self._known_sign(factor)
            sign, unknown = sign * (known or 1), unknown * (1 if known else factor)
        known = self._known_sign(unknown)
        return (sign * known, sympy.S.One) if known else (sign, unknown)

    def _known_sign(self, expr: sympy.Expr, *, proved: bool = False) -> int:
        """1, −1, or 0 if unknown. A ``proved`` sign follows from the ranges alone."""
        for sign in () if proved else (1, -1):
            if sign * expr in self.conditions:
                return sign
        return 0 if self._takes_both_signs(expr) else self.sign_on_ranges(expr, strict=True) or 0

    def _takes_both_signs(self, expr: sympy.Expr) -> bool:
        """A quick way to see that no proof is worth seeking."""
        if len(expr.free_symbols) < 3:
            return False
        points = filter(None, map(self.sample, islice(typical(), 8)))
        return len({value_at(expr, point).is_positive for point in points}) > 1


def _depends(symbols: set[sympy.Symbol], on: sympy.Symbol, ranges: Mapping[sympy.Symbol, Range]) -> bool:
    """Whether the range of one of the symbols depends, perhaps through others, on this one."""
    ends = set().union(*(sympy.Tuple(*ranges[symbol]).free_symbols for symbol in symbols))
    return on in ends or (bool(ends) and _depends(ends, on, ranges))
