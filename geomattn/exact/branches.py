"""Signs, roots and logarithms of elements: the functions that depend on where their argument is positive.

All values are real. So the argument of a logarithm or of a root is not negative where the
expression is defined, and nothing else is assumed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

import sympy
from flint import fmpq, fmpq_mpoly
from sympy.core.evalf import PrecisionExhausted

from geomattn.errors import GeomattnError
from geomattn.exact.element import Element, constant, from_powers, total
from geomattn.exact.output import gather_radicands, polynomial_to_sympy
from geomattn.exact.ring import Generator, GeneratorMissing, Powers, Ring, is_number

Signs = Callable[[sympy.Expr], int | None]

_MAX_ASKED_TERMS = 2000


class RootTooCoarse(GeneratorMissing):
    """A radicand needs a higher root than its generator is. The new degree has been recorded."""


class Branches:
    """Makes the generators for signs, roots and logarithms, one for each distinct factor."""

    def __init__(self, ring: Ring, signs: Signs | None, root_degrees: dict[int, int]) -> None:
        self.ring = ring
        self._signs = signs
        self._root_degrees = root_degrees  # by order of appearance, from earlier attempts
        self._known_signs: dict[int, int | None] = {}
        self._sign_generators: dict[int, Generator] = {}
        self._roots: list[Generator] = []
        self._logarithms: list[tuple[Element, Element]] = []
        self._steps: list[tuple[Element, Element]] = []

    def _split(self, element: Element) -> tuple[fmpq, Powers]:
        number, powers = self.ring.factorise(element.numerator)
        for factor, exponent in element.denominator.items():
            powers[factor] = powers.get(factor, 0) - exponent
        return gather_radicands(self.ring, number, powers, ("sine",))

    def known_sign(self, factor: int) -> int | None:
        """+1 if a factor is never negative, −1 if never positive, and None if that is not known."""
        if factor not in self._known_signs:
            ring, polynomial = self.ring, self.ring.factors[factor]
            sign = next((s for s in (1, -1) if _is_plainly_positive(ring, s * polynomial)), None)
            if sign is None and len(polynomial) < _MAX_ASKED_TERMS:
                sign = self._ask(polynomial_to_sympy(ring, polynomial, named=False))
            self._known_signs[factor] = sign
        return self._known_signs[factor]

    def _ask(self, expr: sympy.Expr) -> int | None:
        if expr.is_number:
            try:
                value = expr.evalf(15, strict=True)
            except PrecisionExhausted:
                return None
            return (1 if value > 0 else -1) if value.is_Float and value else None
        if expr.is_Symbol and expr.is_negative:
            return -1
        return None if self._signs is None else self._signs(expr)

    def _factor_sign(self, factor: int) -> Element:
        ring = self.ring
        if sign := self.known_sign(factor):
            return constant(ring, sign)
        polynomial = ring.factors[factor]
        if factor in ring.generator_of and ring.generator_of[factor].kind == "sign":
            return Element(ring, polynomial)
        if factor not in self._sign_generators:
            generator = ring.add_generator(
                lambda: sympy.sign(polynomial_to_sympy(ring, polynomial, named=True)), bounded=True
            )
            generator.kind = "sign"
            ring.add_relation(generator, 2, ring.one)
            self._sign_generators[factor] = generator
        return Element(ring, self._sign_generators[factor].polynomial)

    def orientation(self, element: Element) -> Element:
        """±1: the sign of the element where it is not zero, and either value where it is."""
        if element.is_zero:
            return constant(self.ring, 1)
        number, powers = self._split(element)
        odd = [factor for factor, exponent in powers.items() if exponent % 2]
        unknown = sum(self.known_sign(factor) is None for factor in odd)
        if unknown > 1 and element.size < _MAX_ASKED_TERMS and (sign := self._ask(element.to_sympy())):
            return constant(self.ring, sign)
        return math.prod(map(self._factor_sign, odd), start=constant(self.ring, 1 if number > 0 else -1))

    def sign(self, element: Element, *, analytic: bool) -> Element:
        """The sign away from kinks.

        Its square is 1 only for an ``analytic`` element. Another, such as relu(x), may vanish on a region.
        """
        ring = self.ring
        if element.is_zero:
            return element
        if analytic:
            return self.orientation(element)
        # A sign on the domain does not rule out zeros, but the sign of a number does.
        if (
            element.size < _MAX_ASKED_TERMS
            and (expr := element.to_sympy()).is_number
            and (sign := self._ask(expr))
        ):
            return constant(ring, sign)
        for argument, step in self._steps:
            if argument == element:
                return step
        generator = ring.add_generator(lambda: sympy.sign(element.to_sympy(named=True)), bounded=True)
        generator.kind = "step"
        ring.add_relation(generator, 3, generator.polynomial)
        self._steps.append((element, Element(ring, generator.polynomial)))
        return self._steps[-1][1]

    def _positive_parts(self, element: Element, name: str) -> tuple[fmpq, Powers, dict[int, int], int]:
        """Split an element that is positive where it is used.

        Returns a positive number, the powers of the factors, the signs that are known, and the sign
        of the product of the other factors with odd powers.
        """
        number, powers = self._split(element)
        signs = {factor: sign for factor in powers if (sign := self.known_sign(factor))}
        rest = math.prod(sign for factor, sign in signs.items() if powers[factor] % 2)
        rest *= 1 if number > 0 else -1
        unknown = [factor for factor, exponent in powers.items() if exponent % 2 and factor not in signs]
        if len(unknown) == 1:
            signs[unknown[0]], rest = rest, 1
        elif not unknown and rest < 0:
            raise GeomattnError(
                f"the {name} of {element.to_sympy()} is not real, because that is never positive. "
                "Check its sign and the domain."
            )
        return abs(number), powers, signs, rest

    def power(self, element: Element, exponent: Fraction | int) -> Element:
        """A rational power."""
        ring = self.ring
        if exponent.denominator == 1:
            return element**exponent.numerator
        if element.is_zero:
            return element if exponent > 0 else element.inverse()
        number, powers, signs, rest = self._positive_parts(element, "root")
        result = constant(ring, 1)
        for prime, count in _primes(number).items():
            result *= self._root(ring.one * prime, count * exponent)
        # Factors of unknown sign have a root only together. Any even power of one is that of its size.
        together = {factor: 1 for factor, count in powers.items() if count % 2 and factor not in signs}
        if together:
            result *= self._root(ring.expand(together) * rest, exponent)
        for factor, count in powers.items():
            power = (count - (factor in together)) * exponent
            if factor in signs:
                result *= self._root(ring.factors[factor] * signs[factor], power)
            elif power % 2 == 0:
                result *= from_powers(ring, 1, {factor: int(power)})
            else:
                size = self._factor_sign(factor) * Element(ring, ring.factors[factor])
                result *= self._root(size.numerator, power)
        return result

    def _root(self, radicand: fmpq_mpoly, exponent: Fraction | int) -> Element:
        ring, base = self.ring, Element(self.ring, radicand)
        if exponent.denominator == 1:
            return base**exponent.numerator
        place = next((i for i, root in enumerate(self._roots) if root.radicand == radicand), len(self._roots))
        if place == len(self._roots):
            degree = math.lcm(exponent.denominator, self._root_degrees.get(place, 1))
            ring.work.check_degree(degree)
            new = ring.add_generator(
                lambda: polynomial_to_sympy(ring, radicand, named=True) ** sympy.Rational(1, degree),
                positive=True,
            )
            new.kind = "root"
            new.logarithm = lambda: self.logarithm(base) / degree
            if not is_number(radicand):
                new.differentiate = lambda i: (
                    _relative_slope(base, i) * Element(ring, new.polynomial / degree)
                )
            ring.add_relation(new, degree, radicand)
            self._roots.append(new)
        root = self._roots[place]
        if root.degree % exponent.denominator:
            self._root_degrees[place] = math.lcm(root.degree, exponent.denominator)
            raise RootTooCoarse
        whole, part = divmod(int(exponent * root.degree), root.degree)
        return base**whole * Element(ring, root.polynomial**part)

    def logarithm(self, element: Element) -> Element:
        ring = self.ring
        if element.is_zero:
            raise ZeroDivisionError("logarithm of an expression that is identically zero")
        number, powers, signs, rest = self._positive_parts(element, "logarithm")
        terms = [count * self._logarithm(constant(ring, prime)) for prime, count in _primes(number).items()]
        for factor, sign in signs.items():
            generator = ring.generator_of.get(factor)
            if generator is not None and generator.logarithm is not None:
                terms.append(powers[factor] * generator.logarithm())
            else:
                terms.append(powers[factor] * self._logarithm(Element(ring, ring.factors[factor] * sign)))
        if others := {factor: count for factor, count in powers.items() if factor not in signs}:
            terms.append(self._logarithm(from_powers(ring, rest, others)))
        return total(ring, terms)

    def _logarithm(self, argument: Element) -> Element:
        for known, logarithm in self._logarithms:
            if known.denominator == argument.denominator and known.numerator == argument.numerator:
                return logarithm
        ring = self.ring

        def describe() -> sympy.Expr:
            if argument.denominator:
                return sympy.log(argument.to_sympy(named=True))
            return sympy.log(polynomial_to_sympy(ring, argument.numerator, named=True))

        generator = ring.add_generator(describe)
        generator.differentiate = lambda index: _relative_slope(argument, index)
        self._logarithms.append((argument, Element(ring, generator.polynomial)))
        return self._logarithms[-1][1]


def _relative_slope(element: Element, index: int) -> Element:
    slope = element.diff(index)
    return slope / element if slope else slope


def _primes(number: fmpq) -> dict[int, int]:
    """The prime powers of a positive fraction. A large cofactor stands in for a prime."""
    primes = {}
    for integer, sign in ((number.p, 1), (number.q, -1)):
        for prime, count in integer.factor_smooth(15):
            primes[int(prime)] = sign * int(count)
    return primes


def _is_plainly_positive(ring: Ring, polynomial: fmpq_mpoly) -> bool:
    """Whether each term is not negative, or is bounded and outweighed by the constant term."""
    margin = fmpq(0)
    for monomial, coefficient in polynomial.terms():
        powers = [(ring.generators[slot], power) for slot, power in enumerate(monomial) if power]
        if not powers:
            margin += coefficient
        elif coefficient < 0 or not all(generator.positive or power % 2 == 0 for generator, power in powers):
            if not all(generator.bounded for generator, _ in powers):
                return False
            margin -= abs(coefficient)
    return margin >= 0
