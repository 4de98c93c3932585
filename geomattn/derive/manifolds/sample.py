"""Numbers at one point of a manifold, from balls, so that they are the same on every platform."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import sympy as sp
from flint import arb

from geomattn.derive.manifolds.notation import Notation
from geomattn.derive.steps import Label, Prose, as_prose, prose
from geomattn.errors import GeomattnError
from geomattn.geometry.closed_form import ClosedForm, closed_form_at
from geomattn.geometry.manifold import Manifold
from geomattn.geometry.quantities import to_sympy
from geomattn.geometry.rank import format_point
from geomattn.geometry.setting import Values
from geomattn.geometry.symmetry import Index
from geomattn.lazy import lazy
from geomattn.numeric.balls import precision, to_mpmath

_PRECISIONS = (256, 2048, 32768)
_GOOD_BITS = 60
_MOST_LISTED = 30
_LONGEST_FRACTION = 10**7
# Enough for every closed form that is short enough to show.
ENGINE_WORK = 1e6


class FailedCheckError(GeomattnError):
    """Two routes to one number disagree, so the derivation is not written."""


class Sample:
    """A point with values for every parameter and undefined function. ``manifold`` has those values."""

    def __init__(self, manifold: Manifold, values: Values) -> None:
        self.values = values
        self.point = {x: values[x] for x in manifold.coordinates}
        setting = manifold._setting
        self.given = {
            name: values[name]
            for name in (*setting.symbols, *setting.functions)
            if name not in setting.values
        }
        self.manifold = manifold.subs(self.given)
        self._balls: dict[int, Any] = {}

    def numbers(self, compute: Callable[[Any, Sequence[Any]], Sequence[Any]]) -> list[sp.Expr]:
        """``compute(geometry, ingredients)`` to 18 digits. A tiny ball around zero gives zero."""
        for bits in _PRECISIONS:
            with precision(bits):
                try:
                    if bits not in self._balls:
                        self._balls[bits] = self.manifold._setting.in_balls(self.values, 2)
                    balls = [arb(ball) for ball in compute(*self._balls[bits])]
                except ZeroDivisionError:
                    continue
                vague = [ball for ball in balls if ball.rel_accuracy_bits() < _GOOD_BITS]
                if not vague or (bits > _PRECISIONS[0] and self._are_negligible(vague, bits)):
                    return [
                        sp.S.Zero if ball.contains(0) else sp.Float(to_mpmath(ball.mid()), 20)
                        for ball in balls
                    ]
        raise GeomattnError(
            f"the point {tuple(self.point.values())} is singular, or needs more than {_PRECISIONS[-1]} bits. "
            "Choose another with at."
        )

    def _are_negligible(self, balls: Sequence[arb], bits: int) -> bool:
        """Tiny even beside the determinant: where a head saturates, everything is tiny."""
        scale = abs(arb(self._balls[bits][0].determinant())).min(arb(1))
        return all(abs(ball) < scale * arb(2) ** (-bits // 2) for ball in balls)

    def in_balls(self, name: str, indices: Sequence[Index]) -> list[sp.Expr]:
        return self.numbers(lambda geometry, _: [getattr(geometry, name)(*index) for index in indices])

    def normal_products(self, pairs: Sequence[tuple[Index, Index]]) -> list[sp.Expr]:
        """⟨II_p, II_q⟩ for each pair (p, q)."""
        return self.numbers(
            lambda geometry, _: [
                geometry._inner(geometry._normal_part(*p), geometry._normal_part(*q)) for p, q in pairs
            ]
        )

    def components(self, name: str, indices: Sequence[Index]) -> list[sp.Expr]:
        """Components of a quantity: fractions if all of them are short ones, or else floats."""
        values = self.in_balls(name, indices)
        return self._fractions(name, indices, values) or [sp.Float(value, 20) for value in values]

    def _fractions(self, name: str, indices: Sequence[Index], values: list[sp.Expr]) -> list[sp.Expr]:
        # The digits tell whether exact arithmetic is worth trying.
        guesses = [sp.Rational(value).limit_denominator(_LONGEST_FRACTION) for value in values]
        if any(abs(x.p) > _LONGEST_FRACTION or abs(x - y) > 1e-17 * abs(y) for x, y in zip(guesses, values)):
            return []
        try:
            exact = [to_sympy(getattr(self._exact.geometry, name)(*index)) for index in indices]
        except (GeomattnError, ZeroDivisionError):
            return []
        if not all(value.is_Rational for value in exact):
            return []
        for fraction, value in zip(exact, values):
            if abs(fraction - value) > (1e-15 * abs(value) or 1e-50):
                raise self.failure(f"exact arithmetic gives {fraction} in {name}, but balls give {value}")
        return exact

    def failure(self, finding: str) -> FailedCheckError:
        return FailedCheckError(
            "the derivation fails its numerical check, so it was not written. At "
            f"{format_point(self.manifold._setting, self.values)} {finding}. Unless the map gives different "
            "values from call to call, this is a fault in geomattn: do not use its results for this "
            "manifold, and please report it."
        )

    @lazy
    def _exact(self) -> ClosedForm:
        return closed_form_at(self.manifold._setting, list(self.point.values()), 2, work_limit=ENGINE_WORK)

    def description(self, notation: Notation) -> Prose:
        """The point, and the values that parameters have there."""
        place = notation.say("$x_0 =${point}", point=shown_point(list(self.point.values())))
        return (*place, *with_values(self.given, self.manifold))


def decimal(value: sp.Expr) -> sp.Expr:
    """A fraction as the short decimal that it is, if it is one."""
    is_short = value.is_Rational and 10**9 % value.q == 0 and abs(value) < 10**6
    return sp.Float(value, 15) if is_short and not value.is_Integer else value


def shown_point(point: Sequence[sp.Expr]) -> Any:
    if len(set(point)) == 1 and len(point) > 4:
        return sp.Tuple(decimal(point[0]), Label(r"\dots"), decimal(point[0]))
    return decimal(point[0]) if len(point) == 1 else sp.Tuple(*map(decimal, point))


def listed(items: Sequence[Any]) -> Prose:
    """Items with commas, and "and" before the last."""
    joins = [*[", "] * (len(items) - 2), " and ", ""][-len(items) :]
    return as_prose([[item, join] for item, join in zip(items, joins)])


def assignments(values: Values, manifold: Manifold) -> Prose:
    """Equations for the values of symbols and undefined functions."""
    items: list[Any] = []
    for name, value in list(values.items())[:_MOST_LISTED]:
        if isinstance(value, sp.Lambda):
            arguments = manifold._setting.functions[name][0]
            arguments = arguments if all(x.is_Symbol for x in arguments) else value.variables
            name, value = name(*arguments), value(*arguments)
        items.append(sp.Eq(name, decimal(value), evaluate=False))
    return listed(items + [f"values for {len(values) - len(items)} more"] * (len(values) > len(items)))


def with_values(values: Values, manifold: Manifold) -> Prose:
    return prose(" with {values}", values=assignments(values, manifold)) if values else ()
