"""Taylor polynomials of degree three with mpmath coefficients: the oracle's own derivatives."""

import itertools
from fractions import Fraction
from functools import cache

import mpmath
import numpy as np

DEGREE = 3
MAX_EXPONENT = 2500


def number(x):
    """A float stands for its shortest decimal."""
    if isinstance(x, Fraction):
        return mpmath.mpf(x.numerator) / x.denominator
    return x if isinstance(x, mpmath.mpf) else mpmath.mpf(repr(float(x)))


numbers = np.frompyfunc(number, 1, 1)


@cache
def _product_key(left, right):
    return tuple(sorted(left + right))


class Taylor:
    """``terms[0, 0, 1]`` is the coefficient of x₀² x₁."""

    # The largest exponent so far, which tells how many digits a sum may have lost.
    largest_exponent = 0

    def __init__(self, terms):
        self.terms = terms
        self.value = terms[()]

    def __add__(self, other):
        if isinstance(other, np.ndarray):
            return NotImplemented
        terms = dict(self.terms)
        for key, term in lifted(other).terms.items():
            terms[key] = terms[key] + term if key in terms else term
        return Taylor(terms)

    def __mul__(self, other):
        if isinstance(other, np.ndarray):
            return NotImplemented
        terms = {}
        for (i, x), (j, y) in itertools.product(self.terms.items(), lifted(other).terms.items()):
            if len(i) + len(j) <= DEGREE and (not (i or j) or (x and y)):
                terms.setdefault(_product_key(i, j), []).append((x, y))
        return Taylor({key: mpmath.fdot(pairs) for key, pairs in terms.items()})

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self):
        return Taylor({key: -term for key, term in self.terms.items()})

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    def __truediv__(self, other):
        return self * lifted(other).power(-1)

    def __rtruediv__(self, other):
        return self.power(-1) * other

    def __pow__(self, exponent):
        return self if exponent == 1 else self * self ** (exponent - 1)

    def composed(self, value, first, second, third):
        """A function of this polynomial, from that function's derivatives at its value."""
        step = self - self.value
        return ((step * (third / 6) + second / 2) * step + first) * step + value

    def power(self, p):
        x, y = self.value, self.value ** mpmath.mpf(p)
        return self.composed(y, p * y / x, p * (p - 1) * y / x**2, p * (p - 1) * (p - 2) * y / x**3)

    def partial(self, a):
        moved = {key: term * key.count(a) for key, term in self.terms.items() if a in key}
        return Taylor(
            {(): mpmath.mpf(0)} | {k[: k.index(a)] + k[k.index(a) + 1 :]: t for k, t in moved.items()}
        )


def lifted(x):
    return x if isinstance(x, Taylor) else Taylor({(): number(x)})


def variables(point):
    return np.array([Taylor({(): number(x), (a,): mpmath.mpf(1)}) for a, x in enumerate(point)])


def _entrywise(function):
    return np.frompyfunc(lambda x: function(lifted(x)), 1, 1)


@_entrywise
def exp(x):
    Taylor.largest_exponent = max(Taylor.largest_exponent, abs(x.value))
    if abs(x.value) > MAX_EXPONENT:
        raise OverflowError("the oracle would need too many digits")
    return x.composed(*[mpmath.exp(x.value)] * 4)


@_entrywise
def log(x):
    return x.composed(mpmath.log(x.value), 1 / x.value, -1 / x.value**2, 2 / x.value**3)


@_entrywise
def sin(x):
    c, s = mpmath.cos_sin(x.value)
    return x.composed(s, c, -s, -c)


@_entrywise
def cos(x):
    c, s = mpmath.cos_sin(x.value)
    return x.composed(c, -s, -c, s)


@_entrywise
def sqrt(x):
    return x.power(0.5)


def sigmoid(x):
    return 1 / (1 + exp(-x))


def tanh(x):
    return 2 * sigmoid(2 * x) - 1


def softplus(x):
    return log(1 + exp(x))


def softmax(logits):
    powers = exp(np.array(logits) - max(lifted(x).value for x in logits))
    return powers * (1 / powers.sum())
