"""Krawczyk's interval Newton test, which proves that a box holds exactly one point where the rank drops."""

from __future__ import annotations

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


def applies(setting: Setting) -> bool:
    """Whether the loss of rank takes at least as many equations as there are coordinates.

    A Jacobian with m rows and n columns loses rank where m − n + 1 minors vanish. On a line, g is one number.
    """
    n, source = setting.dimension, setting.source
    if setting.parameters or n > _LARGEST_DIMENSION:
        return False
    if isinstance(source, Gaussian):
        return setting.shapes[0][0] >= 2 * n - 1
    return isinstance(source, GivenMetric) and n == 1


def _independent(rows: Sequence[Sequence[arb]], count: int) -> tuple[int, ...]:
    """So many rows that floats find far from dependent."""
    from scipy.linalg import qr

    matrix = np.nan_to_num([[float(x.mid()) for x in row] for row in rows])
    return tuple(sorted(qr(matrix.T, mode="r", pivoting=True)[1][:count].tolist()))


class RankEquations:
    """The minors that border one of size n − 1, which is not zero on a box. Use it in ``precision``.

    Newton's test takes n of them. Any others then tell whether the rank drops at the zero of those.
    """

    def __init__(self, setting: Setting, box: Sequence[arb]) -> None:
        self._setting, self._box, self._axes = setting, list(box), tuple(range(setting.dimension))
        self._kept: tuple[int, ...] | None = None
        self._taken: tuple[int, ...] = ()

    def _minors(self, point: Sequence[arb]) -> list[Jet]:
        """The first call must be for the whole box, on which it checks the smaller minor."""
        setting, source, axes = self._setting, self._setting.source, self._axes
        balls, x = setting.point_in_balls(setting.values | dict(zip(setting.coordinates, point)))
        ingredients = source.ingredients(Jet.variables(balls, 2, x))
        if not source.admits(ingredients):
            raise _NoEnclosure
        first = ingredients[0]
        rows = [[first[0, 0]]] if first.ndim == 2 else [[y.partial(a) for a in axes] for y in first]
        minor = minors(rows, Algebra())
        if (kept := self._kept) is None:
            kept = self._kept = _independent([[x.value[()] for x in row] for row in rows], len(axes) - 1)
            pivots = (first.like(minor(kept, without(len(axes), a))).value[()] for a in axes)
            if not any(pivot != 0 for pivot in pivots):  # for balls, this is not the same as ==
                raise _NoEnclosure
        return [first.like(minor(tuple(sorted((*kept, i))), axes)) for i in range(len(rows)) if i not in kept]

    def _at(self, point: Sequence[arb]) -> tuple[arb_mat, arb_mat]:
        """The n equations, and their Jacobian."""
        equations = self._minors(point)
        slopes = [[f.derivative(a)[()] for a in self._axes] for f in equations]
        taken = self._taken = self._taken or _independent(slopes, len(self._axes))
        return arb_mat([[equations[k].value[()]] for k in taken]), arb_mat([slopes[k] for k in taken])

    def _step(self, box: list[arb]) -> list[arb]:
        """Krawczyk's box, which holds every zero that this one does."""
        slopes, centre = self._at(box)[1], [x.mid() for x in box]
        inverse, offsets = slopes.mid().inv().mid(), arb_mat([[x - c] for x, c in zip(box, centre)])
        spread = arb_mat(np.eye(len(box), dtype=int).tolist()) - inverse * slopes
        moved = spread * offsets - inverse * self._at(centre)[0]
        return [c + step for c, step in zip(centre, moved.entries())]

    def only_zero(self) -> list[arb] | None:
        """A tight enclosure, if the box is proved to hold exactly one zero of the n equations."""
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

    def rank_drops(self, zero: Sequence[arb]) -> bool | None:
        """At the zero that this encloses; None if balls cannot tell."""
        others = [f.value[()] for k, f in enumerate(self._minors(zero)) if k not in self._taken]
        return False if any(x != 0 for x in others) else all(x.is_zero() for x in others) or None

    def short_point(self, zero: Sequence[arb]) -> list[sympy.Expr] | None:
        """Short fractions in the box that the zero may be."""
        point = [sympy.Rational(Fraction(float(x.mid())).limit_denominator(10**6)) for x in zero]
        balls = [Balls().rational(y) for y in point]
        fits = all(x.overlaps(y) and wide.contains(y) for x, y, wide in zip(zero, balls, self._box))
        return point if fits else None
