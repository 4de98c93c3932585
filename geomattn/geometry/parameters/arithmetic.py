"""The arithmetic in which a parameter is a series, so that a map's jets give every quantity's series."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cache, partial

import numpy as np
import sympy
from flint import fmpq

from geomattn.errors import GeomattnError
from geomattn.exact.elimination import Scalar
from geomattn.geometry.algebra import Algebra
from geomattn.geometry.parameters.coefficients import Coefficient, NewGenerators, NotRealError, UndecidedError
from geomattn.geometry.parameters.series import (
    CONSTANT,
    Power,
    Series,
    SeriesRing,
    TooFewTerms,
    power_of_t,
    raised,
)
from geomattn.numeric.expressions import Numeric, interpret
from geomattn.numeric.functions import function
from geomattn.numeric.jet import Jet
from geomattn.program.constant import object_array

# The logarithm of each of a power's four factors: 1/t², 1/t and log(1/t). The last has none here.
_LOGARITHMS: tuple[Power, ...] = (power_of_t(-2), power_of_t(-1), (0, 0, 0, -1))
_X = sympy.Dummy("x", real=True)
# Its derivatives have as many terms as a number has partitions.
_GAMMA_TERMS = 14
_FARTHEST_POLE = 20

# Functions as exponentials and logarithms, for a large argument or any.
_THROUGH_EXP: dict[str, sympy.Expr] = {
    "expm1": sympy.exp(_X) - 1,
    "log1p": sympy.log(1 + _X),
    "softplus": sympy.log(1 + sympy.exp(_X)),
    "sigmoid": 1 / (1 + sympy.exp(-_X)),
    "asinh": sympy.sign(_X) * sympy.log(abs(_X) + sympy.sqrt(_X**2 + 1)),
    "acosh": sympy.log(_X + sympy.sqrt(_X**2 - 1)),
    "atan": sympy.sign(_X) * sympy.pi / 2 - sympy.atan(1 / _X),
    **{f.__name__: f(_X).rewrite(sympy.exp) for f in (sympy.sinh, sympy.cosh, sympy.tanh)},
}


@cache
def _taylor(name: str, degree: int) -> sympy.Expr:
    """f⁽ᵏ⁾(x) / k!"""
    return (
        sympy.expand_mul(_taylor(name, degree - 1).diff(_X) / degree)
        if degree
        else function(name).symbolic(_X)
    )


def _past_a_pole(name: str) -> sympy.Expr:
    """A function of the gamma family at x, from its value at x + 1."""
    shifted = function(name).symbolic(_X + 1)
    if name == "gamma":
        return shifted / _X
    return shifted - sympy.log(_X).diff(
        _X, 0 if name == "loggamma" else int(name.removeprefix("polygamma")) + 1
    )


class _Logit(Series):
    """A logit less its constant term, whose exponential is ``weight`` times the usual one."""

    __slots__ = ("weight",)
    weight: Coefficient


class Expansions(Numeric):
    """``parameters`` may hold series. Any other symbol without a value stays in the coefficients.

    Attributes
    ----------
    is_one_sided
        Whether the result may not hold for a negative t.
    oscillates
        Whether a sine or a cosine of something large was replaced by O(1).
    denominator
        The least common one of the rates r in exp(−r/t). It is 0 if there was no such exponential.
    """

    def __init__(self, ring: SeriesRing, parameters: Mapping[sympy.Basic, object]) -> None:
        super().__init__(parameters)
        self.ring, self.coefficients = ring, ring.coefficients
        self.is_one_sided = self.oscillates = False
        self.denominator = 0

    def rational(self, number: sympy.Expr) -> Series:
        return self.ring.term(self.coefficients.constant(number))

    def irrational(self, number: sympy.Expr) -> np.ndarray:
        return self.array(self.rational(number))

    def parameter(self, symbol: sympy.Basic) -> object:
        if symbol not in self.parameters and isinstance(symbol, sympy.FunctionClass):
            raise GeomattnError(f"the undefined function {symbol} depends on it. Give {symbol} a formula.")
        return self.parameters[symbol] if symbol in self.parameters else self.rational(symbol)

    def scalar_function(self, name: str) -> Callable[..., Series]:
        own: dict[str, Callable[..., Series]] = {
            "reciprocal": lambda x: 1 / x,
            "exp": self._exp,
            "log": self._log,
            "sqrt": self._sqrt,
            "sign": self.sign,
            "side": self._side,
            "abs": self.absolute,
            "relu": lambda x: (x + self.absolute(x)) / 2,
            "choose": lambda holds, chosen, other: self.ring.dot([(holds, chosen), (1 - holds, other)]),
        }
        return own.get(name) or partial(self._smooth, name)

    def apply(self, name: str, part: np.ndarray) -> np.ndarray:
        """All the entries ask for their generators at once."""
        rule, entries, missing = self.scalar_function(name), [], list[sympy.Expr]()
        for entry in part.flat:
            try:
                entries.append(rule(entry))
            except NewGenerators as new:
                missing += new.args
        if missing:
            raise NewGenerators(*missing)
        return object_array(entries, part.shape)

    def matmul(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if max(left.ndim, right.ndim) > 2:
            return left @ right
        rows, columns = left.reshape(-1, len(right)), right.reshape(len(right), -1).T
        sums = (self.ring.dot(zip(row, column)) for row in rows for column in columns)
        return object_array(sums, left.shape[:-1] + right.shape[1:])

    def centred(
        self, logits: np.ndarray, derivatives: Sequence[np.ndarray]
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Large logits are taken relative to the largest. Finite ones keep their softmax as its weights."""
        parts = [part.copy() for part in (logits, *derivatives)]
        for row in np.ndindex(logits.shape[:-1]):
            if all(logit.size >= CONSTANT for logit in logits[row]):
                constants, rests = zip(*(self._split(logit)[1:] for logit in logits[row]))
                for i, weight in enumerate(self.coefficients.softmax(constants)):
                    parts[0][row][i] = _Logit(self.ring, rests[i].terms, rests[i].error)
                    parts[0][row][i].weight = weight
            else:
                peak = min(range(logits.shape[-1]), key=lambda i: self._split_large(logits[row][i])[0])
                for part in parts:
                    part[row] = part[row] - part[row][peak]
        return parts[0], parts[1:]

    def _split(self, x: Series) -> tuple[Series, Coefficient, Series]:
        """What grows, the constant term, and what goes to zero."""
        if x.error is not None and x.error <= CONSTANT:
            raise TooFewTerms
        large = Series(self.ring, [term for term in x.terms if term[0] < CONSTANT]).trimmed()
        small = Series(self.ring, [term for term in x.terms if term[0] > CONSTANT], x.error)
        return large, dict(x.terms).get(CONSTANT, fmpq(0)), small

    def _split_large(self, x: Series) -> tuple[Power, bool]:
        """The power that is the exponential of what grows, and whether that is all of it."""
        large = dict((-self._split(x)[0]).terms)
        self.is_one_sided |= bool(large)
        rates = [self.coefficients.exponent(large.pop(power, fmpq(0))) for power in _LOGARITHMS]
        if rates[1]:
            self.denominator = math.lcm(self.denominator or 1, getattr(rates[1], "denominator", 1))
        return (*rates, 0), not large

    def _exp(self, x: Series) -> Series:
        ring = self.ring
        power, is_known = self._split_large(x)
        if not is_known:
            size, first, _ = x.leading()
            if size < _LOGARITHMS[2] and self.coefficients.sign(first) == -1:
                is_beyond = size < _LOGARITHMS[0]
                return Series(ring, [], (ring.length, 0, 0, 0) if is_beyond else power_of_t(ring.length))
            raise UndecidedError("an exponential in it grows otherwise than exp(c p) or exp(c p²) does.")
        _, constant, small = self._split(x)
        factor = x.weight if isinstance(x, _Logit) else self.coefficients.apply("exp", constant)
        return ring.term(factor, power) * self._sum(small, lambda k: Fraction(1, math.factorial(k)))

    def _sum(self, small: Series, coefficient: Callable[[int], Fraction], extra: int = 0) -> Series:
        count = 1 if small.is_zero else self.ring.length + extra
        return small.composed([self.rational(sympy.S(coefficient(k))) for k in range(count)])

    def _factored(self, x: Series, name: str) -> tuple[Power, Coefficient, Series]:
        """x as coefficient · power · (1 + small), where it must be positive."""
        power, first, rest = x.leading()
        self.is_one_sided |= power != CONSTANT
        if self.coefficients.sign(first, only_numbers=power == CONSTANT) == -1:
            raise NotRealError(f"{name} has a negative argument")
        return power, first, rest / self.ring.term(first, power)

    def _log(self, x: Series) -> Series:
        power, first, small = self._factored(x, "a logarithm")
        if power[3]:
            raise UndecidedError("it holds the logarithm of a logarithm that grows.")
        total = self._sum(small, lambda k: Fraction(-((-1) ** k), k) if k else Fraction(0), extra=1)
        for rate, logarithm in zip(power, _LOGARITHMS):
            total -= self.ring.term(self.coefficients.constant(sympy.S(rate)), logarithm)
        return total + self.ring.term(self.coefficients.apply("log", first))

    def _sqrt(self, x: Series) -> Series:
        if x.is_zero:
            return x
        power, first, small = self._factored(x, "a root")
        root = self.ring.term(self.coefficients.apply("sqrt", first), raised(power, Fraction(1, 2)))
        return root * self._sum(small, lambda k: Fraction(math.comb(2 * k, k), (1 - 2 * k) * (-4) ** k))

    def sign(self, x: Series) -> Series:
        power, first, _ = x.leading()
        self.is_one_sided |= power != CONSTANT
        sign = self.coefficients.sign(first)
        return self.ring.like(sign) if sign else self.ring.term(self.coefficients.apply("sign", first))

    def absolute(self, x: Series) -> Series:
        x = x.trimmed()
        return x * self.sign(x) if x.terms else x

    def _side(self, x: Series, *derivatives: Series) -> Series:
        """Either slope will do for an entry that stays zero."""
        return self.ring.one if all(each.trimmed().is_zero for each in (x, *derivatives)) else self.sign(x)

    def _smooth(self, name: str, x: Series) -> Series:
        x = x.trimmed()
        is_large = x.size < CONSTANT and bool(x.terms)
        if name in ("sin", "cos") and is_large:
            self.oscillates = True
            return Series(self.ring, [], CONSTANT)
        if name in ("expm1", "log1p") or (is_large and name in _THROUGH_EXP):
            return self._formulas([_THROUGH_EXP[name]], x)[0]
        if is_large and name in ("erf", "erfc"):
            # x √π exp(x²) erfc(x) ~ Σ (2k)! / k! · (−4x²)⁻ᵏ
            tail = self._sum(1 / (x * x), lambda k: Fraction(math.perm(2 * k, k), (-4) ** k))
            tail *= self._formulas([sympy.exp(-(_X**2)) / (_X * sympy.sqrt(sympy.pi))], x)[0]
            return self.sign(x) - tail if name == "erf" else 1 - self.sign(x) + tail
        if is_large and name.startswith("polygamma") and self.coefficients.sign(x.terms[0][1]) == 1:
            return self._large_polygamma(int(name.removeprefix("polygamma")), x)
        if is_large:
            raise UndecidedError(
                f"the argument of {name} grows without bound, and no expansion is known there."
            )
        _, constant, small = self._split(x)
        if (
            "gamma" in name
            and isinstance(constant, fmpq)
            and constant.q == 1
            and -_FARTHEST_POLE < constant <= 0
        ):
            return self._formulas([_past_a_pole(name)], x)[0]
        value = self.ring.term(self.coefficients.apply(name, constant))
        if small.is_zero:
            return value
        count = min(self.ring.length, _GAMMA_TERMS) if name == "gamma" else self.ring.length
        try:
            slopes = self._formulas([_taylor(name, k + 1) for k in range(count)], self.ring.term(constant))
        except ZeroDivisionError:
            raise UndecidedError(
                f"{name} has no Taylor series at the value that its argument nears."
            ) from None
        return small.composed([value, *slopes])

    def _large_polygamma(self, n: int, x: Series) -> Series:
        """The n-th derivative of log x − Σ Bₖ / (k xᵏ), with B₁ = ½."""

        def coefficient(k: int) -> Fraction:
            number = sympy.bernoulli(k, 1) * sympy.factorial(k + n - 1) / sympy.factorial(k) if k + n else 0
            return Fraction(number) * (-1) ** (n + 1)

        total = self._sum(1 / x, coefficient, extra=1)
        return total * self._formulas([_X**-n], x)[0] if n else total + self._log(x)

    def _formulas(self, formulas: Sequence[sympy.Expr], x: Series) -> np.ndarray:
        return interpret(object_array(formulas, (len(formulas),)), {_X: Jet(self, 0, {(): x})}, self).value


class SeriesAlgebra(Algebra):
    """The formulas that are ``is_exact`` divide late, and those for floats cancel less."""

    def __init__(self, ring: SeriesRing, *, is_exact: bool) -> None:
        self._ring, self.is_exact = ring, is_exact

    def dot(self, pairs: Iterable[tuple[Scalar, Scalar]]) -> Scalar:
        pairs, like = list(pairs), self._ring.like
        if any(isinstance(x, Jet) for pair in pairs for x in pair):
            return super().dot(pairs)
        return self._ring.dot((like(x), like(y)) for x, y in pairs)

    def inner(self, left: Scalar, right: Scalar) -> Scalar:
        return left @ right if isinstance(left, Jet) else self.dot(zip(left, right))

    def pivot(self, column: Sequence[Scalar]) -> int | None:
        values = [self._ring.like(x.value[()] if isinstance(x, Jet) else x).trimmed() for x in column]
        if known := [place for place, x in enumerate(values) if x.terms]:
            return min(known, key=lambda place: values[place].size)
        if all(x.is_zero for x in values):
            return None
        raise TooFewTerms
