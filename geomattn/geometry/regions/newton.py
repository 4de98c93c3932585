"""Krawczyk's interval Newton test, which proves that a box holds exactly one point where the rank drops."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import sympy
from flint import arb, arb_mat

from geomattn.exact.elimination import minors, without
from geomattn.geometry.algebra import Algebra
from geomattn.geometry.metric_sources import Gaussian, GivenMetric
from geomattn.geometry.setting import Setting
from geomattn.numeric.balls import Balls
from geomattn.numeric.jet import Jet

BITS = 192
_MOST_STEPS = 8
_LARGEST_DIMENSION = 4


class _NoEnclosure(Exception):
    """The ball is too wide, or the map is not smooth on it."""


def has_square_system(setting: Setting) -> bool:
    """Whether the loss of rank is as many equations as there are coordinates.

    A Jacobian with m rows and n columns loses rank where m − n + 1 minors vanish. On a line, g is one number.
    """
    n, source = setting.dimension, setting.source
    if setting.parameters or n > _LARGEST_DIMENSION:
        return False
    if isinstance(source, Gaussian):
        return setting.shapes[0] == (2 * n - 1,)
    return isinstance(source, GivenMetric) and n == 1


class RankEquations:
    """The minors that border one of size n − 1, which is not zero on a box. Use it in ``precision``."""

    def __init__(self, setting: Setting, box: Sequence[arb]) -> None:
        self._setting, self._box, n = setting, list(box), setting.dimension
        self._pivot: tuple[tuple[int, ...], tuple[int, ...]] | None = None
        self._choices = list(
            itertools.product(
                itertools.combinations(range(2 * n - 1), n - 1), (without(n, a) for a in range(n))
            )
        )

    def _at(self, point: Sequence[arb | sympy.Expr]) -> tuple[arb_mat, arb_mat]:
        """The equations, and their Jacobian."""
        setting, source, axes = self._setting, self._setting.source, tuple(range(self._setting.dimension))
        balls, x = setting.point_in_balls(setting.values | dict(zip(setting.coordinates, point)))
        ingredients = source.ingredients(Jet.variables(balls, 2, x))
        if not source.admits(ingredients):
            raise _NoEnclosure
        first = ingredients[0]
        rows = [[first[0, 0]]] if first.ndim == 2 else [[y.partial(a) for a in axes] for y in first]
        minor = minors(rows, Algebra())

        def jet(*choice: tuple[int, ...]) -> Jet:
            return first.like(minor(*choice))

        if self._pivot is None:
            self._pivot = max(self._choices, key=lambda choice: jet(*choice).value[()].abs_lower())
            if not jet(*self._pivot).value[()] != 0:  # for balls, this is not the same as ==
                raise _NoEnclosure
        kept = self._pivot[0]
        equations = [jet(tuple(sorted((*kept, i))), axes) for i in range(len(rows)) if i not in kept]
        values = arb_mat([[f.value[()]] for f in equations])
        return values, arb_mat([[f.derivative(a)[()] for a in axes] for f in equations])

    def _step(self, box: list[arb]) -> list[arb]:
        """Krawczyk's box, which holds every zero that this one does."""
        slopes, centre = self._at(box)[1], [x.mid() for x in box]
        inverse, offsets = slopes.mid().inv().mid(), arb_mat([[x - c] for x, c in zip(box, centre)])
        spread = arb_mat(np.eye(len(box), dtype=int).tolist()) - inverse * slopes
        moved = spread * offsets - inverse * self._at(centre)[0]
        return [c + step for c, step in zip(centre, moved.entries())]

    def only_zero(self) -> list[arb] | None:
        """A tight enclosure, if the box is proved to hold exactly one zero."""
        try:
            box = self._step(self._box)
            if not all(outer.contains_interior(inner) for outer, inner in zip(self._box, box)):
                return None
            for _ in range(_MOST_STEPS):
                if all(
                    x.rad() <= 2.0**-60 * x.abs_upper() + 2.0**-60 * y.rad() for x, y in zip(box, self._box)
                ):
                    break
                box = [x.intersection(y) for x, y in zip(box, self._step(box))]
        except (_NoEnclosure, ZeroDivisionError, ValueError):
            return None
        return box

    def exact_zero(self, enclosure: Sequence[arb]) -> list[sympy.Expr] | None:
        """The zero itself, if it is a short fraction at which the balls are exactly 0."""
        point = [sympy.Rational(Fraction(float(x.mid())).limit_denominator(10**6)) for x in enclosure]
        if all(x.contains(Balls().rational(y)) for x, y in zip(self._box, point)):
            return point if all(f.is_zero() for f in self._at(point)[0].entries()) else None
        return None
