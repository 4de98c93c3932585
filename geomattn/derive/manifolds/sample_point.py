"""Numbers at one point of a manifold, from balls, so that they are the same on every platform."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Sequence

import sympy
from flint import arb

from geomattn.derive.document_parts import Label, Prose, as_prose, prose
from geomattn.derive.manifolds.letters import Notation
from geomattn.errors import GeomattnError
from geomattn.exact.element import Element
from geomattn.exact.work import READABLE_WORK
from geomattn.geometry.algebra import is_zero
from geomattn.geometry.closed_form import ClosedForm, closed_form_at, to_sympy
from geomattn.geometry.curvature import Geometry
from geomattn.geometry.gauss import Embedding
from geomattn.geometry.manifold import Manifold, setting_of
from geomattn.geometry.rank import format_point
from geomattn.geometry.setting import Values
from geomattn.geometry.symmetry import Index
from geomattn.lazy import lazy
from geomattn.numeric.balls import Balls, precision, to_mpmath

_PRECISIONS = (256, 2048, 32768)
_GOOD_BITS = 60
_MOST_LISTED = 30
_LONGEST_FRACTION = 10**7

# One number of a geometry, which may be in balls or exact.
Scalar = Callable[[Geometry], arb | Element | int]


class FailedCheckError(GeomattnError):
    """Two routes to one number disagree, so the derivation is not written."""


class Sample:
    """A point with values for every parameter and undefined function. ``manifold`` has those values."""

    def __init__(self, manifold: Manifold, values: Values) -> None:
        self.values = values
        self.point = {x: values[x] for x in manifold.coordinates}
        setting = setting_of(manifold)
        self.given = {
            name: values[name]
            for name in (*setting.symbols, *setting.functions)
            if name not in setting.values
        }
        self.manifold = manifold.subs(self.given)
        # Numbers that could not be told from zero are given as 0, and are smaller than this.
        self.doubt: sympy.Expr = sympy.S.Zero
        self._balls: dict[int, Geometry] = {}

    def numbers(self, scalars: Sequence[Scalar]) -> list[sympy.Expr]:
        """Each to 18 digits. Zero needs a proof, or is recorded in ``doubt``."""
        found: dict[int, sympy.Expr] = {}
        for attempt, bits in enumerate(_PRECISIONS):
            with precision(bits), contextlib.suppress(ZeroDivisionError):
                if bits not in self._balls:
                    self._balls[bits] = setting_of(self.manifold).in_balls(self.values, 2)[0]
                for place, scalar in enumerate(scalars):
                    if place not in found and (value := self._number(scalar, bits, attempt)) is not None:
                        found[place] = value
            if len(found) == len(scalars):
                return [found[place] for place in range(len(scalars))]
        raise self._out_of_reach()

    def positive_numbers(self, compute: Callable[[Balls], Sequence[arb]]) -> list[sympy.Expr]:
        """Numbers that cannot be zero, such as attention weights, to 18 digits."""
        for bits in _PRECISIONS:
            with precision(bits):
                balls = [arb(ball) for ball in compute(Balls(self.values))]
                if all(ball.rel_accuracy_bits() >= _GOOD_BITS for ball in balls):
                    return [sympy.Float(to_mpmath(ball.mid()), 20) for ball in balls]
        raise self._out_of_reach()

    def _out_of_reach(self) -> GeomattnError:
        return GeomattnError(
            f"the point {tuple(self.point.values())} is singular, or needs more than {_PRECISIONS[-1]} bits. "
            "Choose another with at."
        )

    def _number(self, scalar: Scalar, bits: int, attempt: int) -> sympy.Expr | None:
        geometry = self._balls[bits]
        ball = arb(scalar(geometry))
        if ball.rel_accuracy_bits() >= _GOOD_BITS:
            return sympy.S.Zero if ball.is_zero() else sympy.Float(to_mpmath(ball.mid()), 20)
        if attempt and ball.is_finite() and ball.contains(0) and self._is_proved_zero(scalar):
            return sympy.S.Zero
        # Tiny even beside the determinant: where a head saturates, everything is tiny.
        scale = abs(arb(geometry.determinant())).min(arb(1))
        if bits == _PRECISIONS[-1] and abs(ball) < scale * arb(2) ** (-bits // 2):
            self.doubt = max(self.doubt, sympy.Float(to_mpmath(ball.abs_upper())))
            return sympy.S.Zero
        return None

    def _is_proved_zero(self, scalar: Scalar) -> bool:
        try:
            return self._exact is not None and is_zero(scalar(self._exact.geometry))
        except (GeomattnError, ZeroDivisionError):
            return False

    def in_balls(self, name: str, indices: Sequence[Index]) -> list[sympy.Expr]:
        return self.numbers([operator.methodcaller(name, *index) for index in indices])

    def normal_products(self, pairs: Sequence[tuple[Index, Index]]) -> list[sympy.Expr]:
        """⟨II_p, II_q⟩ for each pair (p, q)."""

        def product(p: Index, q: Index, geometry: Embedding) -> arb | Element | int:
            return geometry.inner(geometry.normal_part(*p), geometry.normal_part(*q))

        return self.numbers([functools.partial(product, p, q) for p, q in pairs])

    def components(self, name: str, indices: Sequence[Index]) -> list[sympy.Expr]:
        """Components of a quantity: fractions if all of them are short ones, or else floats."""
        values = self.in_balls(name, indices)
        return self._fractions(name, indices, values) or [sympy.Float(value, 20) for value in values]

    def _fractions(self, name: str, indices: Sequence[Index], values: list[sympy.Expr]) -> list[sympy.Expr]:
        # The digits tell whether exact arithmetic is worth trying.
        guesses = [sympy.Rational(value).limit_denominator(_LONGEST_FRACTION) for value in values]
        if any(abs(x.p) > _LONGEST_FRACTION or abs(x - y) > 1e-17 * abs(y) for x, y in zip(guesses, values)):
            return []
        if self._exact is None:
            return []
        try:
            exact = [to_sympy(getattr(self._exact.geometry, name)(*index)) for index in indices]
        except (GeomattnError, ZeroDivisionError):
            return []
        if not all(x.is_Rational and (x == 0 or abs(x) > self.doubt) for x in exact):
            return []
        for fraction, value in zip(exact, values):
            if abs(fraction - value) > (1e-15 * abs(value) or 1e-50):
                raise self.failure(f"exact arithmetic gives {fraction} in {name}, but balls give {value}")
        return exact

    def failure(self, finding: str) -> FailedCheckError:
        return FailedCheckError(
            "the derivation fails its numerical check, so it was not written. At "
            f"{format_point(setting_of(self.manifold), self.values)} {finding}. Unless the map gives "
            "different values from call to call, this is a fault in geomattn: do not use its results for "
            "this manifold, and please report it."
        )

    @lazy
    def _exact(self) -> ClosedForm | None:
        try:
            return closed_form_at(
                setting_of(self.manifold), list(self.point.values()), 2, work_limit=READABLE_WORK
            )
        except (GeomattnError, ZeroDivisionError):
            return None

    def caveat(self) -> Prose:
        """What to say of the numbers that were not told from zero, if there were any."""
        if not self.doubt:
            return ()
        # Rounded up so far that the text does not depend on how tight Arb's bounds are.
        exponent = 100 * int(sympy.ceiling(sympy.log(self.doubt, 10).evalf() / 100))
        return prose(
            "a number that is given as 0, or left out, need not be zero: all that is proved is that "
            "it is smaller in size than {bound}.",
            bound=Label(f"10^{{{exponent}}}"),
        )

    def description(self, notation: Notation) -> Prose:
        """The point, and the values that parameters have there."""
        place = notation.say("$x_0 =${point}", point=shown_point(list(self.point.values())))
        return (*place, *with_values(self.given, self.manifold))


def decimal(value: sympy.Expr) -> sympy.Expr:
    """A fraction as the short decimal that it is, if it is one."""
    is_short = value.is_Rational and 10**9 % value.q == 0 and abs(value) < 10**6
    return sympy.Float(value, 15) if is_short and not value.is_Integer else value


def shown_point(point: Sequence[sympy.Expr]) -> sympy.Basic:
    if len(set(point)) == 1 and len(point) > 4:
        return sympy.Tuple(decimal(point[0]), Label(r"\dots"), decimal(point[0]))
    return decimal(point[0]) if len(point) == 1 else sympy.Tuple(*map(decimal, point))


def listed(items: Sequence[object]) -> Prose:
    """Items with commas, and "and" before the last."""
    joins = [*[", "] * (len(items) - 2), " and ", ""][-len(items) :]
    return as_prose([[item, join] for item, join in zip(items, joins)])


def assignments(values: Values, manifold: Manifold) -> Prose:
    """Equations for the values of symbols and undefined functions."""
    items: list[sympy.Basic] = []
    for name, value in list(values.items())[:_MOST_LISTED]:
        if isinstance(value, sympy.Lambda):
            arguments = setting_of(manifold).functions[name][0]
            arguments = arguments if all(x.is_Symbol for x in arguments) else value.variables
            name, value = name(*arguments), value(*arguments)
        items.append(sympy.Eq(name, decimal(value), evaluate=False))
    rest = len(values) - len(items)
    return listed([*items, f"values for {rest} more"] if rest else items)


def with_values(values: Values, manifold: Manifold) -> Prose:
    return prose(" with {values}", values=assignments(values, manifold)) if values else ()
