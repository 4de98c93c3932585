"""The coefficients of a series: fractions where they can be, and otherwise field elements or balls."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import TypeAlias

import sympy
from flint import arb, fmpq, fmpq_mpoly

from geomattn.errors import GeomattnError
from geomattn.exact import Element, Field
from geomattn.exact.atoms import Sigmoid, SoftmaxWeight
from geomattn.exact.output import polynomial_to_sympy
from geomattn.exact.ring import Ring, is_number
from geomattn.exact.zero import NOT_FINITE, trial_points, vanishes
from geomattn.geometry.domain import Domain
from geomattn.geometry.substitution import sign_at
from geomattn.numeric.balls import Balls, precision
from geomattn.numeric.functions import function
from geomattn.program.constant import object_array

Coefficient: TypeAlias = fmpq | Element | arb
Pairs = Sequence[tuple[Coefficient, Coefficient]]

_MOST_KINKS = 6


class NotRealError(GeomattnError):
    """On this side of the parameter's value there is no manifold."""


class UndecidedError(GeomattnError):
    """A sign or a zero that the result depends on is not known. The message says which."""


class NewGenerators(Exception):
    """The field lacks these expressions, so the work must start again in a larger one."""


def known_sign(expression: sympy.Expr, domain: Domain) -> int | None:
    """That of an expression which is not zero, wherever it is not."""
    return (sign_at(expression, {}) or None) if expression.is_number else domain.sign(expression)


def depends_on_sign(expression: sympy.Expr) -> UndecidedError:
    remedy = "Choose a point with at, give values to the other parameters, or fix that sign with domain."
    return UndecidedError(f"it depends on the sign of {expression!s:.120}. {remedy}")


@functools.total_ordering
class RealExponent:
    """An exponent that is no fraction, such as √2 or u − v. Comparing two may be refused."""

    def __init__(self, value: sympy.Expr, sign: Callable[[sympy.Expr], int | None]) -> None:
        self.value, self._sign = value, sign

    def _like(self, value: sympy.Expr) -> Exponent:
        return Fraction(value.p, value.q) if value.is_Rational else RealExponent(value, self._sign)

    def _sympy_(self) -> sympy.Expr:
        return self.value

    def __add__(self, other: Exponent) -> Exponent:
        return self._like(self.value + sympy.S(other))

    def __mul__(self, other: int | Fraction) -> Exponent:
        return self._like(self.value * sympy.S(other))

    __radd__ = __add__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RealExponent) and self.value == other.value

    def __hash__(self) -> int:
        return hash(self.value)

    def __lt__(self, other: Exponent | float) -> bool:
        if other in (math.inf, self):
            return other != self
        if (sign := self._sign(gap := self.value - sympy.S(other))) is None:
            raise depends_on_sign(gap)
        return sign < 0


Exponent = int | Fraction | RealExponent


class Coefficients:
    """Fractions and balls. Make and use it inside ``precision``."""

    def is_zero(self, x: Coefficient) -> bool:
        """Whether it is plainly zero."""
        return x.is_zero() if isinstance(x, arb) else not x

    def vanishes(self, x: Coefficient) -> bool:
        """Whether one that is not plainly zero is zero all the same."""
        if isinstance(x, arb) and x.contains(0):
            raise UndecidedError(
                "a coefficient is too large for exact algebra, and no ball tells it from zero. "
                "Raise work_limit, or take fewer terms."
            )
        return False

    def sign(self, x: Coefficient, *, only_numbers: bool = False) -> int | None:
        """Of one that does not vanish. None if it is not known."""
        return 1 if x > 0 else -1 if x < 0 else None  # type: ignore[operator]

    def dot(self, pairs: Pairs) -> Coefficient:
        return sum((x * y for x, y in pairs), fmpq(0))

    def inverse(self, x: Coefficient) -> Coefficient:
        return 1 / x

    def constant(self, expression: sympy.Expr) -> Coefficient:
        return fmpq(expression.p, expression.q) if expression.is_Rational else self._irrational(expression)

    def _irrational(self, expression: sympy.Expr) -> Coefficient:
        return Balls().expressions_of(object_array([expression], ()))[()]

    def apply(self, name: str, x: Coefficient) -> Coefficient:
        """An elementary function's value."""
        if isinstance(x, fmpq) and x in (0, 1) and (value := function(name).symbolic(int(x))).is_Rational:
            return self.constant(value)
        if not (ball := function(name).ball(arb(x))).is_finite():
            raise UndecidedError(f"{name} has no real value there, or none that balls can show.")
        return ball

    def softmax(self, logits: Sequence[Coefficient]) -> list[Coefficient]:
        """Numbers in proportion to the exponentials of the logits."""
        return [self.apply("exp", logit) for logit in logits]

    def exponent(self, x: Coefficient) -> Exponent:
        if not isinstance(x, fmpq):
            raise UndecidedError("its rates of growth are too large for exact algebra. Raise work_limit.")
        return int(x.p) if x.q == 1 else Fraction(int(x.p), int(x.q))


class FieldCoefficients(Coefficients):
    """Fractions, and elements of the field of some ``expressions``.

    With ``recipes``, that table is told how each element was made, by its ``id``.
    """

    def __init__(
        self,
        expressions: Collection[sympy.Expr],
        domain: Domain,
        work_limit: float,
        recipes: dict[int, tuple[Element, Pairs | Element]] | None = None,
    ) -> None:
        self._expressions, self._domain, self.recipes = set(expressions), domain, recipes
        generators = "auto" if recipes is None else "weights"
        self._field = Field(
            (), expressions, order=0, generators=generators, work_limit=work_limit, signs=domain.sign
        )
        self._field.stage = "the series"
        self._sign_of = functools.cache(lambda gap: None if vanishes(gap) else known_sign(gap, domain))
        self._nonzero: dict[int, Element] = {}

    def written(self, x: Coefficient, *, named: bool = False) -> sympy.Expr:
        return x.to_sympy(named) if isinstance(x, Element) else sympy.Rational(int(x.p), int(x.q))

    def vanishes(self, x: Coefficient) -> bool:
        if not isinstance(x, Element) or id(x) in self._nonzero:
            return False
        ring, top = x.ring, x.numerator
        kinks = [g for g in ring.generators_in(top) if g.kind in ("sign", "step")]
        sides = itertools.product(*((1, -1, 0)[: g.degree] for g in kinks))
        pieces = [
            top.subs({g.slot: s for g, s in zip(kinks, side)}) for side in itertools.islice(sides, 3**6)
        ]
        zeros = {_vanishes(ring, piece) for piece in pieces}
        if len(zeros) > 1 or len(kinks) > _MOST_KINKS:
            raise depends_on_sign(kinks[0].plain.args[0])
        if not (is_zero := zeros.pop()):
            self._nonzero[id(x)] = x
        return is_zero

    def sign(self, x: Coefficient, *, only_numbers: bool = False) -> int | None:
        if not isinstance(x, Element):
            return super().sign(x)
        parts = [x.numerator, *(x.ring.factors[factor] for factor in x.denominator)]
        if only_numbers and any(g.named.free_symbols for part in parts for g in x.ring.generators_in(part)):
            return None
        return known_sign(x.to_sympy(), self._domain)

    def dot(self, pairs: Pairs) -> Coefficient:
        if len(pairs) == 1 and isinstance(pairs[0][0], fmpq) and pairs[0][0] == 1:
            return pairs[0][1]
        if all(type(x) is fmpq is type(y) for x, y in pairs):
            return super().dot(pairs)
        lifted = [
            [x if isinstance(x, Element) else self._field.one * x for x in side] for side in zip(*pairs)
        ]
        return self._noted(self._field.dot(*lifted), pairs)

    def inverse(self, x: Coefficient) -> Coefficient:
        return self._noted(x.inverse(), x) if isinstance(x, Element) else 1 / x

    def _noted(self, x: Element, recipe: Pairs | Element | None = None) -> Coefficient:
        if not x.denominator and is_number(x.numerator):
            return x.numerator.leading_coefficient() if x else fmpq(0)
        if self.recipes is not None and recipe is not None:
            self.recipes[id(x)] = x, recipe
        return x

    def _irrational(self, expression: sympy.Expr) -> Coefficient:
        if expression not in self._expressions:
            raise NewGenerators(expression)
        return self._noted(self._field.element(expression))

    def apply(self, name: str, x: Coefficient) -> Coefficient:
        argument = self.written(x, named=True)
        if name == "sigmoid" and argument != 0 and Sigmoid(-argument) in self._expressions:
            return 1 - self.constant(Sigmoid(-argument))
        value = function(name).symbolic(argument)
        if value.has(*NOT_FINITE):
            raise ZeroDivisionError
        if value.has(sympy.I) or (value.is_number and value.is_real is False):
            raise NotRealError(f"{name}({argument}) is not real")
        return self.constant(value)

    def softmax(self, logits: Sequence[Coefficient]) -> list[Coefficient]:
        written = [self.written(logit, named=True) for logit in logits]
        weights = [SoftmaxWeight(i, *written) for i in range(len(logits))]
        if missing := [a for a in weights if not (a.is_Rational or a in self._expressions)]:
            raise NewGenerators(*missing)
        return [*map(self.constant, weights)]

    def exponent(self, x: Coefficient) -> Exponent:
        if isinstance(x, fmpq):
            return super().exponent(x)
        return RealExponent(sympy.expand(self.written(x)), self._sign_of)


def _vanishes(ring: Ring, polynomial: fmpq_mpoly) -> bool:
    """A ball settles nearly every case, at a small part of the cost of SymPy's own numbers."""
    generators = [generator.named for generator in ring.generators_in(polynomial)]
    if all(generator.is_Symbol for generator in generators):
        return polynomial.is_zero()
    point = next(trial_points(sorted(sympy.Tuple(*generators).free_symbols, key=str)))
    with precision(256):
        try:
            values = monomials_in_balls(ring, polynomial.monoms(), point)
            if sum(x * c for x, c in zip(values, polynomial.coeffs())) != 0:
                return False
        except (GeomattnError, ZeroDivisionError, TypeError):
            pass
    return vanishes(polynomial_to_sympy(ring, polynomial, named=False))


def monomials_in_balls(
    ring: Ring, monomials: Sequence[Sequence[int]], point: Mapping[sympy.Symbol, sympy.Expr]
) -> Iterator[arb]:
    """Products of generators at a point. Call it inside ``precision``."""
    slots = [slot for slot, degrees in enumerate(zip(*monomials)) if any(degrees)]
    named = object_array((ring.generators[slot].named for slot in slots), (len(slots),))
    values = Balls(point).expressions_of(named) if slots else []
    return (math.prod((x ** m[slot] for slot, x in zip(slots, values)), start=arb(1)) for m in monomials)
