"""Truncated Taylor polynomials with mpmath coefficients: the oracle's own derivatives."""

import math
from fractions import Fraction
from functools import cache

import mpmath
import numpy as np

ZERO = mpmath.mpf(0)
# A sum that keeps fewer bits than this is rounding noise.
_NOISE_BITS = 30


class Undefined(ArithmeticError):
    """The function has no real value here."""


def number(x):
    """A float stands for its shortest decimal."""
    if isinstance(x, Fraction):
        return mpmath.mpf(x.numerator) / x.denominator
    return x if isinstance(x, mpmath.mpf) else mpmath.mpf(x if isinstance(x, int) else repr(float(x)))


numbers = np.frompyfunc(number, 1, 1)


@cache
def _products(left, right, degree):
    """For each monomial of a product, the pairs of monomials that give it."""
    pairs = {}
    for i in left:
        for j in right:
            if len(i) + len(j) <= max(degree, 0):
                pairs.setdefault(tuple(sorted(i + j)), []).append((i, j))
    return pairs


class Taylor:
    """``terms[0, 0, 1]`` is the coefficient of x₀² x₁, known up to ``degree``. A constant's is infinite."""

    __slots__ = ("degree", "terms", "value")

    def __init__(self, terms, degree=math.inf):
        self.terms, self.degree, self.value = terms, degree, terms[()]

    def __add__(self, other):
        if isinstance(other, np.ndarray):
            return NotImplemented
        other, terms = lifted(other), dict(self.terms)
        for key, term in other.terms.items():
            terms[key] = terms[key] + term if key in terms else term
        # So that a kink's argument is exactly zero on the kink.
        if mpmath.mag(terms[()]) < mpmath.mag(self.value) - mpmath.mp.prec + _NOISE_BITS:
            terms[()] = ZERO
        return Taylor(terms, min(self.degree, other.degree))

    def __mul__(self, other):
        if isinstance(other, np.ndarray):
            return NotImplemented
        other = lifted(other)
        left, right, degree = self.terms, other.terms, min(self.degree, other.degree)
        if len(left) == 1 or len(right) == 1:
            terms, factor = (left, other.value) if len(right) == 1 else (right, self.value)
            return Taylor({key: x * factor for key, x in terms.items()} if factor else {(): ZERO}, degree)
        products = _products(*(tuple(k for k, x in side.items() if x) for side in (left, right)), degree)
        terms = {key: mpmath.fdot([(left[i], right[j]) for i, j in ij]) for key, ij in products.items()}
        return Taylor({(): ZERO} | terms, degree)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self):
        return Taylor({key: -term for key, term in self.terms.items()}, self.degree)

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    def __truediv__(self, other):
        return NotImplemented if isinstance(other, np.ndarray) else self * lifted(other) ** -1

    def __rtruediv__(self, other):
        return self**-1 * other

    def __pow__(self, exponent):
        """A whole power, or any power of a positive number."""
        if exponent < 0 and not self.value:
            raise Undefined
        if exponent in (0, 1, 2, 3):
            return math.prod([self] * int(exponent), start=lifted(1))

        def coefficient(k):
            falling = math.prod(exponent - j for j in range(k))
            return self.value ** (exponent - k) * falling / math.factorial(k) if falling else ZERO

        return self.composed(coefficient)

    def composed(self, coefficient):
        """A function of this polynomial. ``coefficient(k)`` is its Taylor coefficient at this value."""
        step = Taylor(self.terms | {(): ZERO}, self.degree)
        top = max(self.degree, 0) if len(self.terms) > 1 else 0
        result = Taylor({(): coefficient(top)}, self.degree)
        for k in reversed(range(top)):
            result = Taylor((result * step).terms | {(): coefficient(k)}, self.degree)
        return result

    def partial(self, a):
        terms = {(): ZERO}
        for key, term in self.terms.items():
            if a in key and len(key) <= self.degree:
                place, count = key.index(a), key.count(a)
                terms[key[:place] + key[place + 1 :]] = term * count if count > 1 else term
        return Taylor(terms, self.degree - 1)

    def derivative(self, *by):
        key = tuple(sorted(by))
        return self.terms.get(key, ZERO) * math.prod(math.factorial(key.count(a)) for a in set(key))


def lifted(x):
    return x if isinstance(x, Taylor) else Taylor({(): number(x)})


def variables(point, degree):
    slope = [{(a,): mpmath.mpf(1)} if degree else {} for a in range(len(point))]
    return np.array([Taylor({(): number(x)} | terms, degree) for x, terms in zip(point, slope)])
