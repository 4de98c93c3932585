"""Known integrals for divergences in which the second density has a kink or a pole of its own."""

from __future__ import annotations

import sympy

from geomattn.families.density import Density, kinks
from geomattn.families.exact_moments import Primed
from geomattn.families.monomials import Side
from geomattn.families.region import NoStructure, Region


def off_centre_divergence(density: Density, primed: Primed, region: Region) -> sympy.Expr:
    """KL(p ‖ q) for a normalised density on the line that is a Cauchy or a Laplace one, in any chart."""
    (x, support), *others = density.support.items()
    if others or support.discrete or (support.low, support.high) != (-sympy.oo, sympy.oo):
        raise NoStructure
    slope = density.log.diff(x)
    if sides := slope.atoms(Side):
        divergence = _laplace(slope, sides, kinks(density.log, x), x, primed)
    else:
        divergence = _cauchy(slope, x, primed)
    return divergence.replace(
        lambda e: isinstance(e, sympy.Abs) and region.proves(e.args[0]), lambda e: e.args[0]
    )


def _laplace(
    slope: sympy.Expr, sides: set[Side], centres: list[sympy.Expr], x: sympy.Symbol, primed: Primed
) -> sympy.Expr:
    """From E|x − m′| = |m − m′| + exp(−r|m − m′|)/r, where r is the rate."""
    side, *others = sides
    up, down = (sympy.cancel(slope.xreplace({side: sign})) for sign in (sympy.S.One, sympy.S.NegativeOne))
    if others or not centres or up.has(x) or sympy.cancel(up + down) != 0:
        raise NoStructure
    rate, gap = sympy.Abs(up), sympy.Abs(centres[0] - centres[0].xreplace(primed))
    other_rate = rate.xreplace(primed)
    return sympy.log(rate / other_rate) + other_rate * (gap + sympy.exp(-rate * gap) / rate) - 1


def _cauchy(slope: sympy.Expr, x: sympy.Symbol, primed: Primed) -> sympy.Expr:
    """From E log((x − m′)² + s′²) = log((m − m′)² + (s + s′)²): the density is a Poisson kernel."""
    if not slope.is_rational_function(x):
        raise NoStructure
    quadratic = sympy.Poly(sympy.denom(sympy.cancel(slope)), x)
    if quadratic.degree() != 2 or sympy.cancel(slope + quadratic.diff().as_expr() / quadratic.as_expr()) != 0:
        raise NoStructure
    _, linear, constant = quadratic.monic().all_coeffs()
    centre, scale = -linear / 2, sympy.sqrt(sympy.factor(constant - linear**2 / 4))
    other_centre, other_scale = centre.xreplace(primed), scale.xreplace(primed)
    return sympy.log(((centre - other_centre) ** 2 + (scale + other_scale) ** 2) / (4 * scale * other_scale))
