"""Elements back to SymPy."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable
from operator import add, attrgetter

import sympy
from flint import fmpq, fmpq_mpoly

from geomattn.exact.atoms import plain
from geomattn.exact.ring import Generator, Powers, Ring, is_number
from geomattn.exact.sympy_nodes import canonical, power, product, ranked_sum, rational

Spelling = Callable[[Generator], sympy.Expr]

_MAX_FACTORED_TERMS = 500
_MAX_CLEARED_TERMS = 150


def to_sympy(ring: Ring, numerator: fmpq_mpoly, denominator: Powers, named: bool) -> sympy.Expr:
    """A fraction as a product of powers of its factors."""
    if numerator.is_zero():
        return sympy.S.Zero
    if is_number(numerator) and not denominator:
        return rational(numerator.leading_coefficient())
    if len(numerator) > ring.work.max_output_terms:
        ring.work.refuse(f"the result has {len(numerator):,} terms")
    spell: Spelling = attrgetter("named" if named else "plain")
    with ring.temporary_factors():
        number, powers = ring.factorise(numerator, _MAX_FACTORED_TERMS)
        for factor, exponent in denominator.items():
            powers[factor] = powers.get(factor, 0) - exponent
        number, powers = gather_radicands(ring, number, powers, ("sine", "root"))
        aliases = ring.aliases
        if not named and (cleared := _in_odds(ring, number, powers)):
            (number, powers), spell, aliases = cleared, attrgetter("exponential"), {}
        factors = []
        for factor, exponent in powers.items():
            if factor in aliases:
                scale, describe = aliases[factor]
                base = describe() if named else plain(describe())
            else:
                scale, polynomial = _shortest(ring, ring.factors[factor])
                if len(powers) == 1 and exponent == 1:
                    # SymPy would spread the number over the sum.
                    return _spelled(ring, polynomial * (scale * number), spell)
                base = _spelled(ring, polynomial, spell)
            number *= scale**exponent
            factors.append(power(base, exponent))
    return product(number, factors)


def _in_odds(ring: Ring, number: fmpq, powers: Powers) -> tuple[fmpq, Powers] | None:
    """A short product with a_i = e_i / Z for each weight, so that it is one fraction of exponentials.

    In the result the variable of a_i stands for the odds e_i. None if the product is, or would get, long.
    """
    if not ring.softmaxes:
        return None
    cleared: Counter[int] = Counter()
    for factor, exponent in powers.items():
        polynomial = ring.factors[factor]
        parts = []
        for slots, partition in ring.softmaxes:
            if len(polynomial) > _MAX_CLEARED_TERMS:
                return None
            by_degree: dict[int, dict] = {}
            for monomial, coefficient in polynomial.terms():
                by_degree.setdefault(int(sum(monomial[slot] for slot in slots)), {})[monomial] = coefficient
            top = max(by_degree)
            if math.comb(top + len(slots), top) > _MAX_CLEARED_TERMS:
                return None
            polynomial = sum(ring.context.from_dict(t) * partition ** (top - d) for d, t in by_degree.items())
            parts += [(partition, -top * exponent)] if top else []
        for part, count in [*parts, (polynomial, exponent)]:
            scale, found = ring.factorise(part, 0)
            number *= scale**count
            cleared.update({key: times * count for key, times in found.items()})
    return number, {factor: exponent for factor, exponent in cleared.items() if exponent}


def gather_radicands(ring: Ring, number: fmpq, powers: Powers, kinds: tuple[str, ...]) -> tuple[fmpq, Powers]:
    """Write 1 − cos² as sin² again, and p as a power of its root where that is a factor too."""
    powers = dict(powers)
    for generator in ring.algebraic:
        own = ring.factor_of(generator)
        if generator.kind not in kinds or (generator.kind == "root" and not powers.get(own)):
            continue
        scale, parts = ring.radicand_factors(generator)
        counts = [int(powers.get(factor, 0) / exponent) for factor, exponent in parts.items()]
        if counts and (min(counts) > 0 or max(counts) < 0):
            count = min(counts, key=abs)
            for factor, exponent in parts.items():
                powers[factor] -= count * exponent
            powers[own] = powers.get(own, 0) + count * generator.degree
            number /= scale**count
    return number, {factor: exponent for factor, exponent in powers.items() if exponent}


def _shortest(ring: Ring, polynomial: fmpq_mpoly) -> tuple[fmpq, fmpq_mpoly]:
    """A sign and a polynomial, with sin² in place of cos² wherever that reads better."""
    if 1 < len(polynomial) <= _MAX_FACTORED_TERMS:
        for sine in ring.algebraic:
            if sine.kind == "sine" and polynomial.degrees()[sine.slot + 1] >= 2:
                swapped = list(ring.context.gens())
                swapped[sine.slot], swapped[sine.slot + 1] = swapped[sine.slot + 1], swapped[sine.slot]
                other = (polynomial.compose(*swapped) % sine.relation).compose(*swapped)
                polynomial = min(polynomial, other, key=_clutter)
        if all(coefficient < 0 for coefficient in polynomial.coeffs()):
            return fmpq(-1), -polynomial
    return fmpq(1), polynomial


def _clutter(polynomial: fmpq_mpoly) -> tuple[int, int]:
    negative = sum(coefficient < 0 for coefficient in polynomial.coeffs())
    return len(polynomial), min(negative, len(polynomial) - negative)


def _clusters(pieces: Iterable[sympy.Expr]) -> list[list[sympy.Expr]]:
    """Group the pieces whose powers SymPy merges in a product, as x and sqrt(x)."""
    clusters: dict[object, list[sympy.Expr]] = {}
    for piece in pieces:
        base, exponent = (sympy.E, piece.args[0]) if isinstance(piece, sympy.exp) else piece.as_base_exp()
        key = _direction(exponent) if base is sympy.E else "number" if base.is_Rational else base
        clusters.setdefault(key, []).append(piece)
    return list(clusters.values())


def _direction(exponent: sympy.Expr) -> frozenset:
    """The same for two exponents exactly when one is a rational multiple of the other."""
    if exponent.is_Symbol:
        return frozenset([(sympy.S.One, exponent)])
    terms = [term.as_coeff_Mul() for term in sympy.Add.make_args(exponent)]
    scale, _ = min(terms, key=lambda term: canonical(term[1]))
    return frozenset((number / scale, rest) for number, rest in terms)


def _piece_exponents(ring: Ring, polynomial: fmpq_mpoly, spell: Spelling) -> dict[sympy.Expr, list[int]]:
    """The exponent, in each term, of each factor of a generator. The weights of a softmax share one."""
    by_slot = list(zip(*polynomial.monoms()))
    exponents: dict[sympy.Expr, list[int]] = {}
    for generator in ring.generators_in(polynomial):
        column = list(map(int, by_slot[generator.slot]))
        for piece in sympy.Mul.make_args(spell(generator)):
            exponents[piece] = list(map(add, exponents[piece], column)) if piece in exponents else column
    return exponents


def polynomial_to_sympy(ring: Ring, polynomial: fmpq_mpoly, named: bool) -> sympy.Expr:
    """A polynomial as an expanded sum."""
    return _spelled(ring, polynomial, attrgetter("named" if named else "plain"))


def _spelled(ring: Ring, polynomial: fmpq_mpoly, spell: Spelling) -> sympy.Expr:
    if is_number(polynomial):
        return sympy.S.Zero if polynomial.is_zero() else rational(polynomial.leading_coefficient())
    exponents = _piece_exponents(ring, polynomial, spell)
    coefficients = polynomial.coeffs()
    # For each cluster, the powers that it has in each term, and each distinct product of them.
    columns = []
    for cluster in _clusters(exponents):
        column = list(zip(*(exponents[piece] for piece in cluster)))
        products = {powers: _product(ring, tuple(zip(cluster, powers))) for powers in set(column)}
        columns.append((column, products))
    distinct = {factor for _, products in columns for _, factors in products.values() for factor in factors}
    ordered = sorted(distinct, key=canonical)
    ranks = {factor: rank for rank, factor in enumerate(ordered)}
    rows: list[list[int]] = [[] for _ in coefficients]
    for column, products in columns:
        ranked = {powers: [ranks[factor] for factor in factors] for powers, (_, factors) in products.items()}
        for row, powers in zip(rows, column):
            row += ranked[powers]
        if any(number != 1 for number, _ in products.values()):
            coefficients = [c * products[powers][0] for c, powers in zip(coefficients, column)]
    terms: dict[tuple[int, ...], fmpq] = {}
    for row, coefficient in zip(rows, coefficients):
        key = tuple(sorted(row))
        terms[key] = terms[key] + coefficient if key in terms else coefficient
    return ranked_sum(terms, ordered)


def _product(ring: Ring, powers: tuple[tuple[sympy.Expr, int], ...]) -> tuple[fmpq, tuple[sympy.Expr, ...]]:
    """A product of powers: its rational coefficient and its other factors."""
    if powers not in ring.products:
        factors = [power(piece, exponent) for piece, exponent in powers if exponent]
        number, rest = (factors[0] if len(factors) == 1 else sympy.Mul(*factors)).as_coeff_Mul()
        ring.products[powers] = (
            fmpq(number.p, number.q),
            () if rest is sympy.S.One else sympy.Mul.make_args(rest),
        )
    return ring.products[powers]
