"""Known integrals for divergences in which the second density has a kink or a pole of its own."""

from __future__ import annotations

import sympy as sp

from geomattn.families.density import Density, kinks
from geomattn.families.exact_moments import Primed
from geomattn.families.monomials import Side
from geomattn.families.region import NoStructure, Region


def off_centre_divergence(density: Density, primed: Primed, region: Region) -> sp.Expr:
    """KL(p ‖ q) for a normalised density on the line that is a Cauchy or a Laplace one, in any chart."""
    (x, support), *others = density.support.items()
    if others or support.discrete or (support.low, support.high) != (-sp.oo, sp.oo):
        raise NoStructure
    slope = density.log.diff(x)
    if sides := slope.atoms(Side):
        divergence = _laplace(slope, sides, kinks(density.log, x), x, primed)
    else:
        divergence = _cauchy(slope, x, primed)
    return divergence.replace(
        lambda e: isinstance(e, sp.Abs) and region.proves(e.args[0]), lambda e: e.args[0]
    )


def _laplace(
    slope: sp.Expr, sides: set[Side], centres: list[sp.Expr], x: sp.Symbol, primed: Primed
) -> sp.Expr:
    """From E|x − m′| = |m − m′| + exp(−r|m − m′|)/r, where r is the rate."""
    side, *others = sides
    up, down = (sp.cancel(slope.xreplace({side: sign})) for sign in (sp.S.One, sp.S.NegativeOne))
    if others or not centres or up.has(x) or sp.cancel(up + down) != 0:
        raise NoStructure
    rate, gap = sp.Abs(up), sp.Abs(centres[0] - centres[0].xreplace(primed))
    other_rate = rate.xreplace(primed)
    return sp.log(rate / other_rate) + other_rate * (gap + sp.exp(-rate * gap) / rate) - 1


def _cauchy(slope: sp.Expr, x: sp.Symbol, primed: Primed) -> sp.Expr:
    """From E log((x − m′)² + s′²) = log((m − m′)² + (s + s′)²): the density is a Poisson kernel."""
    if not slope.is_rational_function(x):
        raise NoStructure
    quadratic = sp.Poly(sp.denom(sp.cancel(slope)), x)
    if quadratic.degree() != 2 or sp.cancel(slope + quadratic.diff().as_expr() / quadratic.as_expr()) != 0:
        raise NoStructure
    _, linear, constant = quadratic.monic().all_coeffs()
    centre, scale = -linear / 2, sp.sqrt(sp.factor(constant - linear**2 / 4))
    other_centre, other_scale = centre.xreplace(primed), scale.xreplace(primed)
    return sp.log(((centre - other_centre) ** 2 + (scale + other_scale) ** 2) / (4 * scale * other_scale))
