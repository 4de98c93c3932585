"""What holds on the straight segment between two points of a family."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import sympy
from flint import arb

from geomattn.errors import GeomattnError
from geomattn.exact.singularities import singularity
from geomattn.families.region import Region
from geomattn.geometry.domain import evident_sign
from geomattn.geometry.maps import ExpressionMap
from geomattn.geometry.substitution import ExactPoint, sign_at
from geomattn.numeric.balls import Balls, precision
from geomattn.numeric.jet import Jet
from geomattn.program.constant import object_array

_SHARE = sympy.Dummy("share", real=True)
_MOST_PIECES = 400
# Off the middle, so that a cut does not fall on a round number such as a removable singularity.
_CUT = 0.4871


def singularities(expr: sympy.Expr) -> list[sympy.Expr]:
    """Expressions whose zeros are the poles, branch points and kinks of ``expr``."""
    found = (
        singularity(node)
        for node in sympy.ordered(expr.atoms(sympy.Function, sympy.Pow, sympy.Max, sympy.Min))
    )
    zeros = (each.zero for each in found if each is not None)
    return [zero for zero in dict.fromkeys(zeros) if zero is not None and zero.free_symbols]


def may_vanish_between(factor: sympy.Expr, p: ExactPoint, q: ExactPoint, region: Region) -> bool:
    """False if the factor is proved to have no zero on the segment, whose ends lie in the region."""
    moving = [symbol for symbol in sympy.ordered(factor.free_symbols) if p[symbol] != q[symbol]]
    if factor in region.conditions or -factor in region.conditions:
        slopes = [factor.diff(symbol) for symbol in moving]
        is_monotone = len(slopes) == 1 and not region.unproved_factors(slopes[0])
        if is_monotone or not sympy.Tuple(*slopes).has(*moving):
            return False
    if not moving:
        return sign_at(factor, p) == 0
    along = _along(factor, p, q)
    if along.free_symbols - {_SHARE}:
        ratio = sympy.Dummy(nonnegative=True)
        inside = sympy.factor(along.xreplace({_SHARE: ratio / (1 + ratio)}))
        return not (evident_sign(inside) and evident_sign(factor.xreplace(q)))
    poly = along.as_poly(_SHARE)
    if poly is not None and all(coefficient.is_Rational for coefficient in poly.coeffs()):
        return poly.is_zero or bool(poly.count_roots(0, 1))
    values = _in_balls([along], 0)

    def judge(low: float, high: float) -> bool | None:
        (over,), (left,), (right,) = (values(*ends).value for ends in _piece_and_ends(low, high))
        return True if over > 0 or over < 0 else False if left * right <= 0 else None

    return not _holds_throughout(judge)


def is_concave_between(
    function: sympy.Expr, conditions: Sequence[sympy.Expr], p: ExactPoint, q: ExactPoint
) -> bool:
    """True if on the segment the function's slope is proved to fall, or a condition to be negative."""
    along = [_along(expr, p, q) for expr in (function, *conditions)]
    if sympy.Tuple(*along).free_symbols != {_SHARE}:
        return False
    values = _in_balls(along, 2)

    def judge(low: float, high: float) -> bool | None:
        over, left, right = (values(*ends) for ends in _piece_and_ends(low, high))
        if left.derivative(0)[0] > right.derivative(0)[0] or any(value < 0 for value in left.value[1:]):
            return False
        is_convex = over.derivative(0)[0].is_finite() and over.derivative(0, 0)[0] >= 0
        return True if is_convex and all(value > 0 for value in over.value[1:]) else None

    return _holds_throughout(judge) is False


def _along(expr: sympy.Expr, p: ExactPoint, q: ExactPoint) -> sympy.Expr:
    return expr.xreplace({x: p[x] + _SHARE * (q[x] - p[x]) for x in expr.free_symbols})


def _piece_and_ends(low: float, high: float) -> Iterable[tuple[float, float]]:
    return (low, high), (low, low), (high, high)


def _in_balls(expressions: Sequence[sympy.Expr], order: int) -> Callable[[float, float], Jet]:
    function = ExpressionMap(object_array(expressions, (len(expressions),)), [_SHARE])
    return lambda low, high: function(Jet.variables(Balls(), order, np.array([arb(low).union(high)])))


def _holds_throughout(judge: Callable[[float, float], bool | None]) -> bool | None:
    """Cut (0, 1) until ``judge`` passes every piece or fails one. None if that is not reached."""
    pieces = deque([(0.0, 1.0)])
    with precision(256):
        for _ in range(_MOST_PIECES):
            low, high = pieces.popleft()
            try:
                verdict = judge(low, high)
            except (GeomattnError, ZeroDivisionError):  # a function that balls lack, or a pole at an end
                return None
            if verdict is None:
                cut = low + _CUT * (high - low)
                pieces += [(low, cut), (cut, high)]
            elif not (verdict and pieces):
                return verdict
    return None
