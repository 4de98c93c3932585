"""Polynomial equations in the parameters: from an identity in the coordinates, and made short."""

from __future__ import annotations

import contextlib
import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import sympy
from flint import arb, ctx, fmpq, fmpq_mat, fmpq_mpoly

from geomattn.errors import WorkLimitError
from geomattn.exact.elimination import Scalars, row_rank
from geomattn.exact.output import polynomial_to_sympy
from geomattn.exact.ring import Ring, is_number
from geomattn.exact.zero import vanishes
from geomattn.geometry.parameters.coefficients import UndecidedError, monomials_in_balls
from geomattn.geometry.rank import witness_at
from geomattn.geometry.setting import Setting
from geomattn.numeric.balls import precision

# Polynomials that are all zero.
System = list[fmpq_mpoly]
Monomial = tuple[int, ...]

_MOST_ENTRIES = 4_000_000
_MOST_FUNCTIONS = 150
_SIGNED_TERMS = 20
_ROUNDS = 8


class _ProvedPivots(Scalars):
    """Elimination on balls, whose rank is then a lower bound. It takes the first row that is accurate."""

    def is_zero(self, scalar: arb) -> bool:
        return False

    def pivot(self, column: Sequence[arb]) -> int | None:
        bits = {place: x.rel_accuracy_bits() for place, x in enumerate(column) if x != 0 and x.is_finite()}
        best = min(max(bits.values(), default=0), ctx.prec)
        return next((place for place in bits if bits[place] >= min(best, best // 2)), None)


def _proved_rank(rows: Sequence[Sequence[arb]]) -> int:
    """The entries of a far sample differ hugely in size, and would swamp the others. Those come last."""

    def spread(row: Sequence[arb]) -> float:
        sizes = [float(abs(x).log()) for x in row if x != 0]
        return max(sizes, default=0) - min(sizes, default=0)

    return row_rank(sorted(rows, key=spread), _ProvedPivots()) if rows else 0


class Equations:
    """Works on the polynomials of one ring. Those of its generators that hold a coordinate vary."""

    def __init__(self, ring: Ring, setting: Setting, coordinates: Sequence[sympy.Symbol]) -> None:
        self.ring, self.setting = ring, setting
        self._varying = {slot for slot, x in ring.generators.items() if x.named.free_symbols & {*coordinates}}

    def has_unknowns(self, polynomial: fmpq_mpoly) -> bool:
        return any(
            g.slot not in self._varying and g.named.is_Symbol for g in self.ring.generators_in(polynomial)
        )

    def of_identity(self, polynomial: fmpq_mpoly) -> System:
        """The qⱼ of Σ qⱼ(parameters) fⱼ(coordinates), with the fⱼ proved linearly independent.

        So the polynomial is zero at all points just where every qⱼ is.
        """
        rows: dict[Monomial, dict[Monomial, fmpq]] = defaultdict(dict)
        for monomial, coefficient in polynomial.terms():
            varying = tuple(int(k) if slot in self._varying else 0 for slot, k in enumerate(monomial))
            rows[varying][tuple(int(k) - own for k, own in zip(monomial, varying))] = coefficient
        # With the highest degrees eliminated first, the last equations are as low as they can be.
        columns = sorted({m for row in rows.values() for m in row}, key=lambda m: (sum(m), m), reverse=True)
        if len(rows) * len(columns) > _MOST_ENTRIES:
            raise WorkLimitError
        if not rows:
            return []
        table = fmpq_mat([[row.get(column, 0) for column in columns] for row in rows.values()])
        echelon, rank = table.rref()
        basis = [[echelon[j, column] for column in range(len(columns))] for j in range(rank)]
        if not all(x.named.is_Symbol for x in self.ring.generators_in(polynomial) if x.slot in self._varying):
            pivots = [next(column for column, x in zip(columns, row) if x) for row in basis]
            self._require_independent([*rows], [[row.get(p, 0) for row in rows.values()] for p in pivots])
        return [self.ring.context.from_dict({m: x for m, x in zip(columns, row) if x}) for row in basis]

    def _require_independent(
        self, monomials: Sequence[Monomial], functions: Sequence[Sequence[fmpq]]
    ) -> None:
        """The generators may obey a relation that the ring does not know, so values must show it."""
        setting, count, rows = self.setting, len(functions), []
        if count > _MOST_FUNCTIONS:
            raise WorkLimitError
        enough = count + 1
        with precision(512 + 32 * count):
            for values in setting.samples(2 * count + 200):
                if witness_at(setting, values, 128) is not None:
                    with contextlib.suppress(ZeroDivisionError):
                        balls = [*monomials_in_balls(self.ring, monomials, values)]
                        row = [sum((x * c for x, c in zip(balls, f) if c), arb(0)) for f in functions]
                        rows += [row] if all(x.is_finite() for x in row) else []
                if len(rows) >= enough:
                    if _proved_rank(rows) == count:
                        return
                    enough *= 2
            if _proved_rank(rows) < count:
                raise UndecidedError

    def shortened(self, system: Iterable[fmpq_mpoly], excluded: Sequence[System] = ()) -> System | None:
        """One with the same real solutions in the domain, but for the ``excluded``; or None for none."""
        current = list(system)
        common = functools.reduce(fmpq_mpoly.gcd, current, self.ring.zero)
        if len(current) > 1 and not is_number(common):
            rest = self.shortened([x / common for x in current], excluded)
            current = [common] if rest is None else [common * x for x in rest]
        for _ in range(_ROUNDS):
            kept: System = []
            for polynomial in sorted(current, key=_length):
                for part in _summands(self._essential(_reduced(polynomial, kept), excluded), self.ring):
                    if is_number(part) and not part.is_zero():
                        return None
                    kept += [] if part.is_zero() else [part]
            if kept == current:
                break
            current = kept
        is_excluded = any(all(_reduced(x, current).is_zero() for x in other) for other in excluded)
        return None if is_excluded else current

    def _essential(self, polynomial: fmpq_mpoly, excluded: Sequence[System]) -> fmpq_mpoly:
        """The product of the distinct factors that can vanish."""
        if polynomial.is_zero():
            return polynomial
        product = self.ring.one
        for factor in self._factors(polynomial):
            if not self.has_unknowns(factor):
                if vanishes(polynomial_to_sympy(self.ring, factor, named=False)):
                    return self.ring.zero
            elif not (
                any(all((x % factor).is_zero() for x in other) for other in excluded)
                or self._has_a_sign(factor)
            ):
                product *= factor
        return product

    def _has_a_sign(self, factor: fmpq_mpoly) -> bool:
        if len(factor) > _SIGNED_TERMS:
            return False
        expression = polynomial_to_sympy(self.ring, factor, False)
        if len(self.ring.generators_in(factor)) == 1 and not sympy.Poly(expression).count_roots():
            return True
        return bool(self.setting.domain.sign_on_ranges(expression, strict=True))

    def _factors(self, polynomial: fmpq_mpoly) -> list[fmpq_mpoly]:
        with self.ring.temporary_factors():
            return [self.ring.factors[factor] for factor in self.ring.factorise(polynomial)[1]]

    def written(self, system: System) -> list[sympy.Eq]:
        products = (
            [polynomial_to_sympy(self.ring, x, False) for x in self._factors(each)] for each in system
        )
        return [sympy.Eq(math.prod(factors), 0, evaluate=False) for factors in products]


def _length(polynomial: fmpq_mpoly) -> tuple[int, int]:
    return int(polynomial.total_degree()), len(polynomial)


def _reduced(polynomial: fmpq_mpoly, others: System) -> fmpq_mpoly:
    """Less those multiples of the others that shorten it."""
    for other in others:
        polynomial = min(polynomial, polynomial % other, key=_length)
    return polynomial


def _summands(polynomial: fmpq_mpoly, ring: Ring) -> Iterator[fmpq_mpoly]:
    """A sum of squares of real monomials is zero only if each is."""
    monomials = polynomial.monoms()
    if len({x > 0 for x in polynomial.coeffs()}) == 1 and not any(k % 2 for m in monomials for k in m):
        yield from (ring.context.from_dict({tuple(int(k > 0) for k in m): 1}) for m in monomials)
    else:
        yield polynomial
