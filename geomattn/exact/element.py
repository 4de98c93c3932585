"""Elements of the field: a polynomial over a product of known factors."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Rational

import sympy
from flint import fmpq, fmpq_mpoly

from geomattn.exact.output import to_sympy
from geomattn.exact.ring import Powers, Product, Ring, is_number


class Element:
    """An exact function of the coordinates, made by a `Field`.

    Elements of one field mix with each other, with integers and with fractions under
    ``+ - * /`` and integer powers. They are immutable.

    Examples
    --------
    >>> from geomattn.exact import Field
    >>> x = sympy.Symbol("x")
    >>> sine = Field([x], [sympy.sin(x)]).element(sympy.sin(x))
    >>> (sine**2 + sine.diff(0) ** 2 - 1).is_zero
    True
    """

    __slots__ = ("_inverse", "denominator", "numerator", "ring")

    def __init__(self, ring: Ring, numerator: fmpq_mpoly, denominator: Powers | None = None) -> None:
        self.ring = ring
        self.numerator = numerator
        self.denominator: Powers = denominator if denominator and not numerator.is_zero() else {}
        self._inverse: Element | None = None

    @property
    def is_zero(self) -> bool:
        """True proves that the function is zero wherever it is defined. False proves nothing."""
        return self.numerator.is_zero()

    @property
    def size(self) -> int:
        """The number of terms in the numerator and in the factors of the denominator."""
        return len(self.numerator) + sum(len(self.ring.factors[factor]) for factor in self.denominator)

    def cancelled(self) -> Element:
        """The same function, also without the common factors that a relation hides."""
        if not (self.ring.algebraic and any(map(self.ring.may_hide, self.denominator))):
            return self
        return Element(self.ring, *_cancel(self.ring, self.numerator, self.denominator, thorough=True))

    def to_sympy(self, named: bool = False) -> sympy.Expr:
        """The function in SymPy. ``named`` keeps generators that are weights or gates as such."""
        element = self.cancelled()
        return to_sympy(self.ring, element.numerator, element.denominator, named)

    def diff(self, index: int) -> Element:
        """The derivative along the coordinate with this index."""
        ring = self.ring
        if self.numerator.is_zero():
            return self
        terms = _chain_rule(ring, self.numerator, index)
        if self.denominator:
            # (N / D)' = (N' - N D' / D) / D
            slope = _logarithmic_derivative(ring, tuple(self.denominator.items()), index)
            if len(slope.numerator):
                terms.append((-self.numerator, slope.numerator, slope.denominator))
        return _add_products(ring, terms, self.denominator)

    def inverse(self) -> Element:
        """One over the element."""
        if self._inverse is None:
            if self.is_zero:
                raise ZeroDivisionError("division by an expression that is identically zero")
            ring = self.ring
            number, powers = ring.factorise(self.numerator)
            for factor, exponent in self.denominator.items():
                powers[factor] = powers.get(factor, 0) - exponent
            self._inverse = from_powers(ring, 1 / number, {factor: -e for factor, e in powers.items()})
        return self._inverse

    def _coerce(self, other: object) -> Element | None:
        if isinstance(other, Element):
            if other.ring is not self.ring:
                raise TypeError("elements of different fields cannot be combined")
            return other
        return constant(self.ring, other) if isinstance(other, int | fmpq | Rational) else None

    def __bool__(self) -> bool:
        return not self.numerator.is_zero()

    def __eq__(self, other: object) -> bool:
        element = self._coerce(other)
        return NotImplemented if element is None else (self - element).is_zero

    def __neg__(self) -> Element:
        return Element(self.ring, -self.numerator, self.denominator)

    def __pos__(self) -> Element:
        return self

    def __add__(self, other: object) -> Element:
        element = self._coerce(other)
        return NotImplemented if element is None else total(self.ring, (self, element))

    __radd__ = __add__

    def __sub__(self, other: object) -> Element:
        element = self._coerce(other)
        return NotImplemented if element is None else total(self.ring, (self, -element))

    def __rsub__(self, other: object) -> Element:
        return (-self).__add__(other)

    def __mul__(self, other: object) -> Element:
        if type(other) is int:
            return self if other == 1 else Element(self.ring, self.numerator * other, self.denominator)
        element = self._coerce(other)
        if element is None:
            return NotImplemented
        ring = self.ring
        if self.is_zero or element.is_zero:
            return Element(ring, ring.zero)
        left, below_right = _cancel(ring, self.numerator, element.denominator)
        right, below_left = _cancel(ring, element.numerator, self.denominator)
        product, below = ring.multiply(left, right), _merge(below_left, below_right)
        reduced = ring.reduce(product)
        if reduced is product:
            return Element(ring, product, below)
        return Element(ring, *_cancel(ring, reduced, below))

    __rmul__ = __mul__

    def __truediv__(self, other: object) -> Element:
        if type(other) is int and other:
            return Element(self.ring, self.numerator / other, self.denominator)
        element = self._coerce(other)
        return NotImplemented if element is None else self * element.inverse()

    def __rtruediv__(self, other: object) -> Element:
        element = self._coerce(other)
        return NotImplemented if element is None else element * self.inverse()

    def __pow__(self, exponent: int) -> Element:
        if exponent != int(exponent):
            raise TypeError(f"an element has integer powers only, not {exponent!r}")
        exponent, ring = int(exponent), self.ring
        if exponent < 0:
            return self.inverse() ** -exponent
        if exponent <= 1 or self.is_zero:
            return self if exponent else constant(ring, 1)
        numerator = ring.power(self.numerator, exponent)
        below = {factor: power * exponent for factor, power in self.denominator.items()}
        if ring.algebraic:
            numerator, below = _cancel(ring, numerator, below)
        return Element(ring, numerator, below)

    def __repr__(self) -> str:
        return f"Element({self.to_sympy(named=True) if self.size < 50 else f'{self.size} terms'})"


def constant(ring: Ring, value: int | fmpq | Rational) -> Element:
    """An integer or a fraction as an element."""
    if not isinstance(value, int | fmpq):
        value = fmpq(int(value.numerator), int(value.denominator))
    return Element(ring, ring.context.constant(value))


def from_powers(ring: Ring, number: fmpq | int, powers: Powers) -> Element:
    """A number times powers, of either sign, of known factors."""
    above, below, radicands = {}, {}, []
    for factor, exponent in powers.items():
        generator = ring.generator_of.get(factor)
        if exponent < 0 and generator is not None and generator.degree and generator.kind != "step":
            # 1 / r = r^(q - 1) / r^q keeps a lone root or sine out of denominators, so that they cancel.
            whole, exponent = divmod(exponent, generator.degree)
            radicands.append(Element(ring, generator.radicand) ** whole)
        if exponent > 0:
            above[factor] = exponent
        elif exponent < 0:
            below[factor] = -exponent
    result = Element(ring, ring.expand(above) * number, below)
    for radicand in radicands:
        result *= radicand
    return result


def total(ring: Ring, elements: Iterable[Element]) -> Element:
    """The sum, brought to a common denominator once."""
    terms = [element for element in elements if len(element.numerator)]
    if len(terms) <= 1:
        return terms[0] if terms else Element(ring, ring.zero)
    return _add_fractions(ring, [(term.numerator, term.denominator) for term in terms], {})


def dot(ring: Ring, pairs: Iterable[tuple[Element, Element]]) -> Element:
    """The sum of products, reduced and cancelled once."""
    terms = [
        (left.numerator, right.numerator, _merge(left.denominator, right.denominator))
        for left, right in pairs
        if len(left.numerator) and len(right.numerator)
    ]
    return _add_products(ring, terms, {})


def _add_products(ring: Ring, terms: list[Product], divisor: Powers) -> Element:
    return _add_fractions(ring, ring.multiply_all(terms), divisor) if terms else Element(ring, ring.zero)


def _add_fractions(ring: Ring, fractions: list[tuple[fmpq_mpoly, Powers]], divisor: Powers) -> Element:
    result, common = fractions[0]
    terms, is_common = len(result), True
    for numerator, below in fractions[1:]:
        terms += len(numerator)
        is_common = is_common and below == common
    if len(fractions) > 1:
        ring.work.before_sum(terms)
    if is_common:  # In weights, nearly everything is a polynomial.
        for numerator, _ in fractions[1:]:
            result = result + numerator
    else:
        result, common = _over_one_denominator(ring, fractions)
    result = ring.reduce(result)
    if not (common or divisor):
        return Element(ring, result)
    return Element(ring, *_cancel(ring, result, _merge(common, divisor)))


def _over_one_denominator(
    ring: Ring, fractions: list[tuple[fmpq_mpoly, Powers]]
) -> tuple[fmpq_mpoly, Powers]:
    groups: dict[frozenset[tuple[int, int]], tuple[fmpq_mpoly, Powers]] = {}
    common: Powers = {}
    for numerator, below in fractions:
        key = frozenset(below.items())
        if key in groups:
            numerator = groups[key][0] + numerator
        else:
            for factor, exponent in key:
                if exponent > common.get(factor, 0):
                    common[factor] = exponent
        groups[key] = numerator, below
    result = ring.zero
    for numerator, below in groups.values():
        if below != common and len(numerator):
            missing = {factor: lack for factor, e in common.items() if (lack := e - below.get(factor, 0))}
            numerator = ring.multiply(ring.reduce(numerator), ring.expand(missing))
        result = result + numerator
    return result, common


def _merge(left: Powers, right: Powers) -> Powers:
    if not left or not right:
        return left or right
    merged = dict(left)
    for factor, exponent in right.items():
        merged[factor] = merged.get(factor, 0) + exponent
    return merged


def _cancel(
    ring: Ring, numerator: fmpq_mpoly, denominator: Powers, *, thorough: bool = False
) -> tuple[fmpq_mpoly, Powers]:
    if not denominator or numerator.is_zero() or (is_number(numerator) and not thorough):
        return numerator, denominator
    left = {}
    for factor, exponent in denominator.items():
        numerator, count = ring.divide_out(numerator, factor, exponent, thorough=thorough)
        if count < exponent:
            left[factor] = exponent - count
    return numerator, left


def _chain_rule(ring: Ring, polynomial: fmpq_mpoly, index: int) -> list[Product]:
    """Products that add up to the derivative of a polynomial."""
    terms = []
    for generator in ring.generators_in(polynomial):
        if generator.differentiate is not None and len((slope := generator.derivative(index)).numerator):
            terms.append((polynomial.derivative(generator.slot), slope.numerator, slope.denominator))
    return terms


def _logarithmic_derivative(ring: Ring, powers: tuple[tuple[int, int], ...], index: int) -> Element:
    """D' / D for a product D of known factors."""
    known = ring.logarithmic_derivatives
    if (powers, index) not in known:
        if len(powers) == 1 and powers[0][1] == 1:
            slope = _add_products(ring, _chain_rule(ring, ring.factors[powers[0][0]], index), dict(powers))
        else:
            slope = total(ring, [_logarithmic_derivative(ring, ((f, 1),), index) * e for f, e in powers])
        known[powers, index] = slope
    return known[powers, index]
