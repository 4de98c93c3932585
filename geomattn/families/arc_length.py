"""The arc length ∫ √g of a metric in one coordinate, where it is elementary."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import sympy

from geomattn.exact.atoms import plain
from geomattn.families.region import NoStructure, Region
from geomattn.families.sympy_limit import within_steps
from geomattn.geometry.substitution import ExactPoint, value_at

_MOST_STEPS = 500_000
# Antiderivatives with these in them can jump, or are no formula.
_UNUSABLE = (sympy.Integral, sympy.Piecewise, sympy.tan, sympy.cot, sympy.sign, sympy.RootSum)


def arc_length(metric: sympy.Expr, x: sympy.Symbol, region: Region) -> sympy.Expr | None:
    """A function whose slope is ±√g at samples of the region."""
    for length in _antiderivatives(metric, x, region):
        # A logarithm of a negative number only adds a constant.
        length = length.replace(sympy.log, lambda argument: sympy.log(sympy.Abs(argument, evaluate=False)))
        if not length.has(*_UNUSABLE) and all(measures(length, metric, x, at) for at in region.samples(12)):
            return length
    return None


def measures(length: sympy.Expr, metric: sympy.Expr, x: sympy.Symbol, point: ExactPoint) -> bool:
    """Whether ``length`` is real at the point, and its slope there is ±√g."""
    slope = length.replace(sympy.Abs, lambda argument: sympy.sqrt(argument**2, evaluate=False)).diff(x)
    square, expected = (value_at(expr, point, digits=30) for expr in (slope**2, metric))
    if not (value_at(length, point).is_real and square.is_real and expected.is_real):
        return False
    return bool(abs(square - expected) <= 1e-20 * expected)


def _antiderivatives(metric: sympy.Expr, x: sympy.Symbol, region: Region) -> Iterator[sympy.Expr]:
    from sympy.integrals.manualintegrate import manualintegrate

    positive = region.positive_twins()
    integrand = sympy.sqrt(metric.xreplace(positive))
    with suppress(NoStructure):
        length = within_steps(_MOST_STEPS, lambda: manualintegrate(integrand, positive.get(x, x)))
        yield length.xreplace({new: old for old, new in positive.items()})
    with suppress(NoStructure):
        yield within_steps(_MOST_STEPS, lambda: _rationalised(plain(metric), x, region))


def _rationalised(metric: sympy.Expr, x: sympy.Symbol, region: Region) -> sympy.Expr:
    """For g = r² a/b with r rational and a, b linear, in x or in eˣ: √g dx is rational in u = √(a/b)."""
    from sympy.integrals.rationaltools import ratint

    y, u = sympy.Dummy("y", positive=True), sympy.Dummy("u", positive=True)
    chart = x if metric.is_rational_function(x) else sympy.exp(x)
    metric = sympy.factor((metric / chart.diff(x) ** 2).subs(chart, y))
    if metric.has(x) or not metric.is_rational_function(y):
        raise NoStructure
    scale, varying = metric.as_independent(y, as_Add=False)
    powers = [factor.as_base_exp() for factor in sympy.Mul.make_args(varying)]
    odd = [base for base, power in powers if power.is_odd and base.has(y)]
    if len(odd) > 2 or any(sympy.degree(base, y) != 1 for base in odd):
        raise NoStructure
    sign = region.copy().assume_sign(scale)
    a, b = [*odd, sympy.S.One, sympy.S.One][:2]
    root = sympy.Mul(*(base ** (power // 2) for base, power in powers)) * b
    if not odd:
        return sympy.sqrt(sign * scale) * ratint(root, y).xreplace({y: chart})
    slope, constant = sympy.Poly(sign * a - u**2 * b, y).all_coeffs()
    inverse = -constant / slope
    length = ratint(sympy.cancel(root.xreplace({y: inverse}) * u * inverse.diff(u)), u)
    return sympy.sqrt(sign * scale) * length.xreplace({u: sympy.sqrt(sign * a / b)}).xreplace({y: chart})
