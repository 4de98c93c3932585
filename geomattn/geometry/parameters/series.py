"""Truncated series in a small positive t, which round as floats do: to a number of leading terms."""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction

from flint import fmpq

from geomattn.errors import WorkLimitError
from geomattn.geometry.parameters.coefficients import Coefficient, Coefficients, Exponent

# (q, r, k, j) stands for exp(−q/t² − r/t) tᵏ / log(1/t)ʲ, so a later tuple is a smaller function.
Power = tuple[Exponent, ...]
Term = tuple[Power, Coefficient]

CONSTANT: Power = (0, 0, 0, 0)


def power_of_t(k: Exponent) -> Power:
    return (0, 0, k, 0)


def times(left: Power, right: Power) -> Power:
    if left is CONSTANT or right is CONSTANT:
        return right if left is CONSTANT else left
    return tuple(map(operator.add, left, right))


def _larger(error: Power | None, power: Power) -> Power:
    return power if error is None or power < error else error


def raised(power: Power, exponent: int | Fraction) -> Power:
    return tuple(part * exponent if part else 0 for part in power)


class TooFewTerms(Exception):
    """All the terms that were kept have cancelled."""


class SeriesRing:
    """The series that keep ``length`` terms. ``budget`` bounds the products of their coefficients."""

    def __init__(self, coefficients: Coefficients, length: int, budget: float) -> None:
        self.coefficients, self.length, self.budget = coefficients, length, budget
        self.zero, self.one, self.minus_one = (self.term(fmpq(n)) for n in (0, 1, -1))

    def term(self, coefficient: Coefficient, power: Power = CONSTANT) -> Series:
        return Series(self, [] if self.coefficients.is_zero(coefficient) else [(power, coefficient)])

    def like(self, value: Series | int) -> Series:
        return value if isinstance(value, Series) else self.term(fmpq(value))

    def dot(self, pairs: Iterable[tuple[Series, Series]]) -> Series:
        """Σ x y, which is every sum and every product."""
        groups: dict[Power, list[tuple[Coefficient, Coefficient]]] = defaultdict(list)
        error, length = None, self.length
        for x, y in pairs:
            if x.is_zero or y.is_zero:
                continue
            for a, b in ((x, y), (y, x)):
                if a.error is not None:
                    error = _larger(error, times(a.error, b.size))
            for i, (first, c) in enumerate(x.terms):
                for j, (second, d) in enumerate(y.terms):
                    power = times(first, second)
                    # The product of terms i and j comes after i + j larger ones.
                    if i + j >= length or (error is not None and power >= error):
                        error = _larger(error, power)
                        break
                    groups[power].append((c, d))
        self.budget -= 1 + sum(map(len, groups.values()))
        if self.budget < 0:
            raise WorkLimitError("the series needs too many terms.")
        terms: list[Term] = []
        for power in sorted(power for power in groups if error is None or power < error):
            if len(terms) == length:
                return Series(self, terms, power)
            if not self.coefficients.is_zero(coefficient := self.coefficients.dot(groups[power])):
                terms.append((power, coefficient))
        return Series(self, terms, error)


class Series:
    """Σ coefficient · power + O(error), largest term first. Without an error it is exact."""

    __slots__ = ("error", "ring", "terms")

    def __init__(self, ring: SeriesRing, terms: Sequence[Term], error: Power | None = None) -> None:
        self.ring, self.terms, self.error = ring, terms, error

    @property
    def is_zero(self) -> bool:
        return not self.terms and self.error is None

    @property
    def size(self) -> Power:
        """A power that bounds the series."""
        return self.terms[0][0] if self.terms else self.error or (math.inf, 0, 0, 0)  # type: ignore[return-value]

    def trimmed(self) -> Series:
        """Without first terms that are zeros in disguise."""
        terms = self.terms
        while terms and self.ring.coefficients.vanishes(terms[0][1]):
            terms = terms[1:]
        return Series(self.ring, terms, self.error)

    def leading(self) -> tuple[Power, Coefficient, Series]:
        """The first term, which is proved not to be zero, and the rest."""
        series = self.trimmed()
        if not series.terms:
            raise ZeroDivisionError if series.is_zero else TooFewTerms
        return *series.terms[0], Series(self.ring, series.terms[1:], self.error)

    def composed(self, taylor: Sequence[Series]) -> Series:
        """Σ taylor[k] xᵏ, for a small x and a function whose series goes on."""
        ring = self.ring
        powers = [ring.one, self][: len(taylor)]
        while len(powers) < len(taylor):
            powers.append(powers[-1] * self)
        rest = ring.zero if self.is_zero else Series(ring, [], raised(self.size, len(taylor)))
        return ring.dot([*zip(taylor, powers), (rest, ring.one)])

    def _combined(self, other: object, sign: Series) -> Series:
        if not isinstance(other, Series | int):
            return NotImplemented
        return self.ring.dot([(self.ring.one, self), (sign, self.ring.like(other))])

    def __add__(self, other: object) -> Series:
        return self._combined(other, self.ring.one)

    def __sub__(self, other: object) -> Series:
        return self._combined(other, self.ring.minus_one)

    def __rsub__(self, other: object) -> Series:
        return (-self).__add__(other)

    def __neg__(self) -> Series:
        return self.ring.minus_one * self

    def __mul__(self, other: object) -> Series:
        if not isinstance(other, Series | int):
            return NotImplemented
        return self.ring.dot([(self, self.ring.like(other))])

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: object) -> Series:
        """Long division, which ends where the quotient is exact."""
        if not isinstance(other, Series | int):
            return NotImplemented
        ring = self.ring
        power, coefficient, rest = ring.like(other).leading()
        inverse = ring.term(ring.coefficients.inverse(coefficient), raised(power, -1))
        if rest.is_zero:
            return self * inverse
        left, rest, terms = self, -rest, list[Term]()
        while left.terms:
            step = Series(ring, left.terms[:1]) * inverse
            terms += step.terms
            left = Series(ring, left.terms[1:], left.error)
            if len(terms) == ring.length:  # only the size of the remainder matters now
                return Series(ring, terms, times(inverse.size, min(left.size, times(step.size, rest.size))))
            left = ring.dot([(ring.one, left), (step, rest)])
        return Series(ring, terms, left.error and times(inverse.size, left.error))

    def __rtruediv__(self, other: int) -> Series:
        return self.ring.like(other) / self
