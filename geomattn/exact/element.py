"""Elements of the field: a polynomial over a product of known factors."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Rational

import sympy
from flint import fmpq, fmpq_mpoly

from geomattn.exact.output import to_sympy
from geomattn.exact.ring import Powers, Ring, is_number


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
        pairs = _chain_rule(ring, self.numerator, index)
        if self.denominator:
            # (N / D)' = (N' - N D' / D) / D
            slope = _logarithmic_derivative(ring, tuple(self.denominator.items()), index)
            pairs.append((Element(ring, -self.numerator), slope))
        return dot(ring, pairs, self.denominator)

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
            return Element(self.ring, self.numerator * other, self.denominator)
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
    terms = [element for element in elements if element]
    if len(terms) <= 1:
        return terms[0] if terms else Element(ring, ring.zero)
    return _add_fractions(ring, [(term.numerator, term.denominator) for term in terms], {})


def dot(ring: Ring, pairs: Iterable[tuple[Element, Element]], divisor: Powers | None = None) -> Element:
    """The sum of products, over ``divisor``, reduced and cancelled once."""
    kept = [(left, right) for left, right in pairs if len(left.numerator) and len(right.numerator)]
    if not kept:
        return Element(ring, ring.zero)
    products = ring.multiply_all([(left.numerator, right.numerator) for left, right in kept])
    if not (divisor or any(left.denominator or right.denominator for left, right in kept)):
        ring.work.before_sum(sum(map(len, products)))  # In weights, nearly everything is a polynomial.
        return Element(ring, ring.reduce(sum(products[1:], products[0])))
    fractions = [(p, _merge(left.denominator, right.denominator)) for p, (left, right) in zip(products, kept)]
    return _add_fractions(ring, fractions, divisor or {})


def _add_fractions(ring: Ring, fractions: list[tuple[fmpq_mpoly, Powers]], divisor: Powers) -> Element:
    if len(fractions) == 1:
        numerator, below = fractions[0]
        return Element(ring, *_cancel(ring, ring.reduce(numerator), _merge(below, divisor)))
    groups: dict[frozenset[tuple[int, int]], tuple[fmpq_mpoly, Powers]] = {}
    common: Powers = {}
    terms = 0
    for numerator, below in fractions:
        key = frozenset(below.items())
        terms += len(numerator)
        if key in groups:
            numerator = groups[key][0] + numerator
        else:
            for factor, exponent in key:
                if exponent > common.get(factor, 0):
                    common[factor] = exponent
        groups[key] = numerator, below
    ring.work.before_sum(terms)
    result = ring.zero
    for numerator, below in groups.values():
        if below != common and not numerator.is_zero():
            missing = {factor: e - below.get(factor, 0) for factor, e in common.items()}
            cofactor = ring.expand({factor: e for factor, e in missing.items() if e})
            numerator = ring.multiply(ring.reduce(numerator), cofactor)
        result = result + numerator
    return Element(ring, *_cancel(ring, ring.reduce(result), _merge(common, divisor)))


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


def _chain_rule(ring: Ring, polynomial: fmpq_mpoly, index: int) -> list[tuple[Element, Element]]:
    """Pairs whose products add up to the derivative of a polynomial."""
    pairs = []
    for generator in ring.generators_in(polynomial):
        if generator.differentiate is not None and (slope := generator.derivative(index)):
            pairs.append((Element(ring, polynomial.derivative(generator.slot)), slope))
    return pairs


def _logarithmic_derivative(ring: Ring, powers: tuple[tuple[int, int], ...], index: int) -> Element:
    """D' / D for a product D of known factors."""
    known = ring.logarithmic_derivatives
    if (powers, index) not in known:
        if len(powers) == 1 and powers[0][1] == 1:
            slope = dot(ring, _chain_rule(ring, ring.factors[powers[0][0]], index), dict(powers))
        else:
            slope = total(ring, [_logarithmic_derivative(ring, ((f, 1),), index) * e for f, e in powers])
        known[powers, index] = slope
    return known[powers, index]
