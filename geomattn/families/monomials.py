"""Integrands as sums of the monomials whose integrals are known.

A monomial is a product of powers of positive *bases*, of their logarithms, and of *plain* variables. The
bases are variables u_1 … u_n and, where there is one, the complement w = 1 ± Σ u_i.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce

import sympy

from geomattn.families.region import NoStructure, Region

Monomial = tuple[sympy.Expr, ...]
Series = dict[Monomial, sympy.Expr]

_MOST_TERMS = 2000


class Side(sympy.Function):
    """The sign of a real argument, taken as constant: its jump has no mass."""

    is_real = True

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.S.Zero


class UnknownSum(NoStructure):
    """A sum under a power or a logarithm that is not a product of the bases."""

    def __init__(self, terms: Series) -> None:
        self.terms = terms


class Expansion:
    """Writes expressions in the variables as series. Coefficients are left unexpanded.

    A monomial lists the exponents of the bases, then those of their logarithms, then those of the plain
    variables. ``complement`` is the sign in w = 1 ± Σ u_i, or 0 if there is no w.
    """

    def __init__(
        self,
        region: Region,
        *,
        bases: Sequence[sympy.Symbol] = (),
        complement: int = 0,
        plain: Sequence[sympy.Symbol] = (),
    ) -> None:
        self.region, self.bases, self.complement = region, tuple(bases), complement
        self.count = len(bases) + bool(complement)
        self.one: Monomial = (sympy.S.Zero,) * (2 * self.count + len(plain))
        self._slots = {base: slot for slot, base in enumerate(bases)}
        self._slots |= {variable: 2 * self.count + slot for slot, variable in enumerate(plain)}
        self._done: dict[sympy.Expr, Series] = {}

    def unit(self, slot: int) -> Monomial:
        return (*self.one[:slot], sympy.S.One, *self.one[slot + 1 :])

    def __call__(self, expr: sympy.Expr) -> Series:
        if expr not in self._done:
            self._done[expr] = self._expand(expr)
        return self._done[expr]

    def _varies(self, expr: sympy.Expr) -> bool:
        return expr.has_xfree(set(self._slots))

    def _expand(self, expr: sympy.Expr) -> Series:
        if isinstance(expr, Side):
            return {self.one: sympy.Integer(self.logarithm(expr.args[0])[0])}
        if not self._varies(expr):
            return {self.one: expr}
        if expr in self._slots:
            return {self.unit(self._slots[expr]): sympy.S.One}
        if expr.is_Add:
            return add(map(self, expr.args))
        if expr.is_Mul:
            return reduce(multiply, map(self, expr.args))
        if expr.is_Pow and expr.exp.is_Integer and 0 < expr.exp <= 16:
            return reduce(multiply, [self(expr.base)] * int(expr.exp))
        if expr.is_Pow or isinstance(expr, sympy.exp):
            sign, logarithm = self.logarithm(expr)
            return multiply({self.one: sympy.Integer(sign)}, self._exponential(logarithm))
        if isinstance(expr, sympy.log):
            sign, logarithm = self.logarithm(expr.args[0])
            if sign > 0:
                return logarithm
        if isinstance(expr, sympy.Piecewise):
            return self(self._branch(expr))
        raise NoStructure

    def logarithm(self, expr: sympy.Expr) -> tuple[int, Series]:
        """The sign of ``expr``, which must not change, and the series of log |expr|."""
        if isinstance(expr, sympy.exp):
            return 1, self(expr.args[0])
        if isinstance(expr, Side):
            return self.logarithm(expr.args[0])[0], {}
        if isinstance(expr, sympy.Piecewise) and self._varies(expr):
            return self.logarithm(self._branch(expr))
        if expr.is_Mul:
            parts = [self.logarithm(factor) for factor in expr.args]
            return (-1) ** sum(sign < 0 for sign, _ in parts), add(series for _, series in parts)
        if expr.is_Pow:
            sign, series = self.logarithm(expr.base)
            if sign < 0 and not expr.exp.is_Integer:
                raise NoStructure
            return (sign if expr.exp.is_odd else 1), multiply(self(expr.exp), series)
        if self._varies(expr):
            return self._logarithm_of_sum(pruned(self(expr)))
        factored = sympy.factor(expr) if expr.is_Add else expr
        if factored.is_Mul or factored.is_Pow:
            return self.logarithm(factored)
        sign = self.region.assume_sign(expr)
        if expr.is_Rational:
            primes = sympy.factorrat(abs(expr), limit=1000).items()
            return sign, {self.one: sympy.Add(*(power * sympy.log(prime) for prime, power in primes))}
        return sign, {self.one: sympy.log(sign * expr)}

    def _logarithm_of_sum(self, terms: Series) -> tuple[int, Series]:
        """Recognise c · Π u_i^p_i · w^q, however it has been multiplied out."""
        if not terms or any(any(monomial[self.count :]) for monomial in terms):
            raise NoStructure
        if len(terms) == 1:
            ((powers, scale),) = terms.items()
        else:
            powers, scale = self._power_of_complement(terms)
        sign, constant = self.logarithm(scale)
        logs = {self.unit(self.count + slot): p for slot, p in enumerate(powers[: self.count]) if p != 0}
        return sign, add([constant, logs])

    def _power_of_complement(self, terms: Series) -> tuple[Monomial, sympy.Expr]:
        first = next(iter(terms))[: self.count]
        offsets = [[sympy.cancel(p - q) for p, q in zip(monomial, first)] for monomial in terms]
        if not self.complement or not all(p.is_Integer and abs(p) <= 16 for row in offsets for p in row):
            raise UnknownSum(terms)
        lowest = [min(column) for column in zip(*offsets)]
        bases = (*self.bases, 1 + self.complement * sympy.Add(*self.bases))
        total = sympy.Add(
            *(
                scale * sympy.Mul(*(base ** (p - low) for base, p, low in zip(bases, row, lowest)))
                for row, scale in zip(offsets, terms.values())
            )
        )
        found, scale = dict.fromkeys(bases, sympy.S.Zero), sympy.S.One
        for factor in sympy.Mul.make_args(sympy.factor(total)):
            base, power = factor.as_base_exp()
            if not self._varies(factor):
                scale *= factor
            elif base in found:
                found[base] += power
            elif -base in found:
                found[-base] += power
                scale *= (-1) ** power
            else:
                raise UnknownSum(terms)
        return tuple(p + low + more for p, low, more in zip(first, lowest, found.values())), scale

    def _exponential(self, series: Series) -> Series:
        series = pruned(series)
        scale = exponentiate(series.pop(self.one, sympy.S.Zero))
        powers = [series.pop(self.unit(self.count + slot), sympy.S.Zero) for slot in range(self.count)]
        if series:
            raise NoStructure
        return {(*powers, *self.one[self.count :]): scale}

    def _branch(self, expr: sympy.Piecewise) -> sympy.Expr:
        for value, condition in expr.args:
            if condition is sympy.true:
                return value
            if not hasattr(condition, "gts"):
                break
            if self.logarithm(condition.gts - condition.lts)[0] > 0:
                return value
        raise NoStructure


def add(parts: Iterable[Series]) -> Series:
    return _collect(term for part in parts for term in part.items())


def multiply(left: Series, right: Series) -> Series:
    if len(left) * len(right) > _MOST_TERMS:
        raise NoStructure
    return _collect((multiplied(m, n), a * b) for m, a in left.items() for n, b in right.items())


def multiplied(left: Monomial, right: Monomial) -> Monomial:
    sums = (p + q for p, q in zip(left, right))
    return tuple(p if p.is_Atom else sympy.cancel(p) for p in sums)


def pruned(series: Series) -> Series:
    """The series with coefficients in lowest terms, and without those that are zero."""
    reduced = {monomial: c if c.is_Atom else sympy.cancel(c) for monomial, c in series.items()}
    return {monomial: c for monomial, c in reduced.items() if c != 0}


def exponentiate(expr: sympy.Expr) -> sympy.Expr:
    """exp(expr), with each term c · log(b) turned into the power b^c."""
    powers: dict[sympy.Expr, sympy.Expr] = {}
    for term in sympy.Add.make_args(sympy.expand_mul(expr)):
        logs = [factor for factor in sympy.Mul.make_args(term) if isinstance(factor, sympy.log)]
        base, power = (logs[0].args[0], term / logs[0]) if len(logs) == 1 else (sympy.E, term)
        powers[base] = powers.get(base, sympy.S.Zero) + power
    return sympy.Mul(*(base ** sympy.cancel(power) for base, power in powers.items()))


def _collect(terms: Iterable[tuple[Monomial, sympy.Expr]]) -> Series:
    groups: dict[Monomial, list[sympy.Expr]] = {}
    for monomial, coefficient in terms:
        groups.setdefault(monomial, []).append(coefficient)
    sums = {monomial: sympy.Add(*group) for monomial, group in groups.items()}
    return {monomial: total for monomial, total in sums.items() if total != 0}
