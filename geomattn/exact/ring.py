"""Polynomials in the generators, modulo their relations, and the table of known factors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import sympy
from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx
from flint.utils.flint_exceptions import DomainError

from geomattn.exact.atoms import plain
from geomattn.exact.work import SMALL_PRODUCT, Work

if TYPE_CHECKING:
    from geomattn.exact.element import Element

Powers = dict[int, int]
"""A product of known factors: the exponent of each, by its place in ``Ring.factors``. Never changed."""
Product = tuple[fmpq_mpoly, fmpq_mpoly, Powers]
"""Two nonzero polynomials that are yet to be multiplied, and the denominator under them."""

_MAX_FACTORED_TERMS = 4000


class GeneratorMissing(Exception):
    """The ring has no room for a generator that a conversion needs."""


@dataclass(eq=False)
class Generator:
    """One variable of the ring, and the function that it stands for."""

    slot: int
    polynomial: fmpq_mpoly
    describe: Callable[[], sympy.Expr]
    differentiate: Callable[[int], Element] | None = None  # None for a constant
    positive: bool = False
    bounded: bool = False  # at most 1 in size
    kind: str = "free"
    logarithm: Callable[[], Element] | None = None
    # The relation generator ** degree = radicand, if there is one.
    degree: int = 0
    radicand: fmpq_mpoly | None = None
    derivatives: dict[int, Element] = field(default_factory=dict)
    # For a softmax weight a_i: a_i / a_0 as an exponential.
    odds: Callable[[], sympy.Expr] | None = None

    @cached_property
    def named(self) -> sympy.Expr:
        return self.describe()

    @cached_property
    def plain(self) -> sympy.Expr:
        return plain(self.named)

    @cached_property
    def exponential(self) -> sympy.Expr:
        return self.plain if self.odds is None else plain(self.odds())

    @cached_property
    def relation(self) -> fmpq_mpoly:
        return self.polynomial**self.degree - self.radicand

    def derivative(self, index: int) -> Element:
        if index not in self.derivatives:
            assert self.differentiate is not None
            self.derivatives[index] = self.differentiate(index)
        return self.derivatives[index]


class Ring:
    """A polynomial ring whose variables are handed out one by one.

    Each new generator is more significant in the lexicographic order than all before it. So the
    leading term of a relation is the power of its own generator, the relations are a Gröbner basis,
    and a remainder is a normal form.
    """

    def __init__(self, capacity: int, work: Work) -> None:
        self.context = fmpq_mpoly_ctx.get(("g", max(capacity, 1)), "lex")
        self.work = work
        self.free_slots = capacity
        self.generators: dict[int, Generator] = {}
        self.algebraic: list[Generator] = []  # newest first
        self.one = self.context.constant(1)
        self.zero = self.context.constant(0)
        self.factors: list[fmpq_mpoly] = []
        self.generator_of: dict[int, Generator] = {}  # for the factors that are one generator
        self.logarithmic_derivatives: dict[tuple, Element] = {}
        self.aliases: dict[int, tuple[fmpq, Callable[[], sympy.Expr]]] = {}  # factor = number * expression
        self.softmaxes: list[tuple[list[int], fmpq_mpoly]] = []  # slots of a_1 … a_n, and 1 / a_0 in odds
        self.products: dict[tuple, tuple[fmpq, tuple[sympy.Expr, ...]]] = {}  # powers already in SymPy
        self._radicand_factors: dict[int, tuple[fmpq, Powers]] = {}
        self._factor_of_slot: dict[int, int] = {}
        self._powers: dict[tuple[int, int], fmpq_mpoly] = {}
        self._norms: dict[int, tuple[fmpq_mpoly, fmpq_mpoly] | None] = {}

    def add_generator(
        self, describe: Callable[[], sympy.Expr], *, positive: bool = False, bounded: bool = False
    ) -> Generator:
        if not self.free_slots:
            raise GeneratorMissing
        self.free_slots -= 1
        slot = self.free_slots
        generator = Generator(slot, self.context.gen(slot), describe, positive=positive, bounded=bounded)
        self.generators[slot] = generator
        self._factor_of_slot[slot] = len(self.factors)
        self.generator_of[len(self.factors)] = generator
        self.factors.append(generator.polynomial)
        return generator

    def add_relation(self, generator: Generator, degree: int, radicand: fmpq_mpoly) -> None:
        generator.degree, generator.radicand = degree, radicand
        self._radicand_factors[generator.slot] = self.factorise(radicand)
        self.algebraic.insert(0, generator)

    def factor_of(self, generator: Generator) -> int:
        return self._factor_of_slot[generator.slot]

    def generators_in(self, polynomial: fmpq_mpoly) -> list[Generator]:
        degrees = polynomial.degrees() if len(polynomial) else ()
        return [self.generators[slot] for slot, degree in enumerate(degrees) if degree]

    def reduce(self, polynomial: fmpq_mpoly) -> fmpq_mpoly:
        """The normal form under the relations."""
        if self.algebraic:
            degrees = polynomial.degrees()
            for generator in self.algebraic:
                if degrees[generator.slot] >= generator.degree:
                    for _ in range(degrees[generator.slot] // generator.degree):
                        self.work.before_product(polynomial, generator.relation)
                    polynomial = polynomial % generator.relation
                    degrees = polynomial.degrees()
        return polynomial

    def multiply(self, left: fmpq_mpoly, right: fmpq_mpoly) -> fmpq_mpoly:
        """The product, not yet reduced."""
        if (cost := len(left) * len(right)) < SMALL_PRODUCT:
            self.work.charge(cost)
            return left * right
        self.work.before_product(left, right)
        product = left * right
        self.work.after_product(product)
        return product

    def multiply_all(self, terms: list[Product]) -> list[tuple[fmpq_mpoly, Powers]]:
        """Several products. Their work is counted first, so that a refusal comes before any of it."""
        work, products, cost = self.work, [], 0.0
        for left, right, _ in terms:
            pairs = len(left) * len(right)
            cost += pairs if pairs < SMALL_PRODUCT else work.product_cost(left, right)
        work.charge(cost)
        for left, right, below in terms:
            products.append((product := left * right, below))
            if cost >= SMALL_PRODUCT:
                work.after_product(product)
        return products

    def power(self, base: fmpq_mpoly, exponent: int) -> fmpq_mpoly:
        if exponent <= 1:
            return base if exponent else self.one
        self.work.before_power(base, exponent)
        result = base
        for bit in bin(exponent)[3:]:
            result = self.reduce(self.multiply(result, result))
            if bit == "1":
                result = self.reduce(self.multiply(result, base))
        return result

    def expand(self, powers: Powers) -> fmpq_mpoly:
        """A product of known factors as one polynomial."""
        parts = []
        for key in powers.items():
            if key not in self._powers:
                self._powers[key] = self.power(self.factors[key[0]], key[1])
            parts.append(self._powers[key])
        parts.sort(key=len)
        result = parts[0] if parts else self.one
        for part in parts[1:]:
            result = self.reduce(self.multiply(result, part))
        return result

    def divide(self, dividend: fmpq_mpoly, divisor: fmpq_mpoly) -> fmpq_mpoly | None:
        """The exact quotient, or None if there is none or it is too costly to find."""
        terms, below = len(dividend), len(divisor)
        if terms == 1 < below or (
            terms * below >= SMALL_PRODUCT and not self.work.allows_division(dividend, divisor)
        ):
            return None
        if _is_sparse(dividend) and not _divides_on_a_line(dividend, divisor):
            return None
        try:
            quotient = dividend / divisor
        except DomainError:
            return None
        self.work.spent += len(quotient) * below
        return quotient

    def divide_out(
        self, polynomial: fmpq_mpoly, factor: int, most: float, *, thorough: bool = False
    ) -> tuple[fmpq_mpoly, int]:
        """Divide by a known factor up to ``most`` times: the quotient, and how many times it went.

        A multiple of a factor that holds a sine or a square root is no longer a multiple once it is
        reduced. ``thorough`` finds those too: N / F = N F' / (F F'), with F' the conjugates of F.
        """
        divisor = self.factors[factor]
        if factor in self.generator_of:
            content = polynomial.term_content()
            if content.is_one():
                return polynomial, 0
            count = int(min(most, int(content.degrees()[self.generator_of[factor].slot])))
            return (polynomial / divisor**count if count else polynomial), count
        count = 0
        while count < most:
            quotient = self.divide(polynomial, divisor)
            if quotient is None and thorough and (pair := self._norm(factor)):
                conjugate, norm = pair
                if len(polynomial) * len(conjugate) < 200_000:
                    quotient = self.divide(self.reduce(self.multiply(polynomial, conjugate)), norm)
            if quotient is None:
                break
            polynomial, count = quotient, count + 1
        return polynomial, count

    def may_hide(self, factor: int) -> bool:
        """Whether a thorough division by this factor can find more than a plain one."""
        return factor not in self.generator_of and self._norm(factor) is not None

    def _norm(self, factor: int) -> tuple[fmpq_mpoly, fmpq_mpoly] | None:
        """For a small factor F with square roots: F' and F F', which has none and is not zero."""
        if factor not in self._norms:
            conjugate, norm = self.one, self.factors[factor]
            for generator in self.algebraic:
                if generator.degree == 2 and len(norm) < 300 and norm.degrees()[generator.slot] > 0:
                    mirrored = 2 * norm.subs({generator.slot: 0}) - norm
                    conjugate = self.reduce(self.multiply(conjugate, mirrored))
                    norm = self.reduce(self.multiply(norm, mirrored))
            # Such a norm is no zero divisor, so the quotient that it gives is the true one.
            rational = not norm.is_zero() and not any(g.degree for g in self.generators_in(norm))
            self._norms[factor] = (conjugate, norm) if rational and not conjugate.is_one() else None
        return self._norms[factor]

    def factorise(self, polynomial: fmpq_mpoly, max_terms: int = _MAX_FACTORED_TERMS) -> tuple[fmpq, Powers]:
        """A nonzero polynomial as a number times known factors. A costly one is left whole."""
        powers: Powers = {}
        monomial = polynomial.term_content()
        if not is_number(monomial):
            polynomial = polynomial / monomial
            for slot, degree in enumerate(monomial.degrees()):
                if degree:
                    powers[self._factor_of_slot[slot]] = int(degree)
        for factor, divisor in enumerate(self.factors):
            if is_number(polynomial):
                break
            if factor not in self.generator_of:
                # Division by a unit, such as 1 + sqrt(2), would never end.
                norm = self._norm(factor) if self.algebraic else None
                thorough = norm is not None and not is_number(norm[1])
                if len(divisor) <= 4 * len(polynomial):
                    polynomial, count = self.divide_out(polynomial, factor, 1000, thorough=thorough)
                    if count:
                        powers[factor] = count
        if is_number(polynomial):
            return polynomial.leading_coefficient(), powers
        if polynomial.total_degree() > 1 and self.work.allows_factoring(polynomial, max_terms):
            number, parts = polynomial.factor()
        else:
            number, primitive = _primitive(polynomial)
            parts = [(primitive, 1)]
        for part, exponent in parts:
            factor = self._register(part)
            powers[factor] = powers.get(factor, 0) + int(exponent)
        return number, powers

    def radicand_factors(self, generator: Generator) -> tuple[fmpq, Powers]:
        return self._radicand_factors[generator.slot]

    @contextmanager
    def temporary_factors(self) -> Iterator[None]:
        """Forget the factors found meanwhile: every known factor slows each later factorisation."""
        known = len(self.factors)
        try:
            yield
        finally:
            # In this order the tables agree wherever Ctrl-C falls.
            self._norms = {factor: pair for factor, pair in self._norms.items() if factor < known}
            del self.factors[known:]

    def _register(self, polynomial: fmpq_mpoly) -> int:
        if len(polynomial) == 1 and polynomial.total_degree() == 1:
            return self.factor_of(self.generators_in(polynomial)[0])
        if polynomial not in self.factors:
            self.factors.append(polynomial)
        return self.factors.index(polynomial)


def is_number(polynomial: fmpq_mpoly) -> bool:
    """FLINT's own test reads every term."""
    return len(polynomial) <= 1 and polynomial.is_constant()


def _primitive(polynomial: fmpq_mpoly) -> tuple[fmpq, fmpq_mpoly]:
    """A number, and the one multiple of the polynomial that stands for all its multiples.

    Its first coefficient is positive, and all of them, or a sample if they are many, are coprime integers.
    """
    content = fmpq(0)
    for coefficient in map(polynomial.coefficient, range(0, len(polynomial), 1 + len(polynomial) // 2000)):
        content = content.gcd(coefficient)
    if polynomial.leading_coefficient() < 0:
        content = -content
    return content, polynomial / content


def _is_sparse(polynomial: fmpq_mpoly) -> bool:
    """Few terms and a high degree: a division that fails could first build a huge quotient."""
    return len(polynomial) < 2000 and polynomial.total_degree() > 40 + len(polynomial) // 4


def _divides_on_a_line(dividend: fmpq_mpoly, divisor: fmpq_mpoly) -> bool:
    """A necessary condition for divisibility, with all variables but one set to numbers."""
    kept = next((slot for slot, degree in enumerate(divisor.degrees()) if degree > 0), None)
    values = {slot: 2 + slot for slot in range(divisor.context().nvars()) if slot != kept}
    restricted = divisor.subs(values)
    return restricted.is_zero() or (dividend.subs(values) % restricted).is_zero()
