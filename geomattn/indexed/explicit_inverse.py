"""The inverse of a metric that is a diagonal plus a matrix of rank one, as that of categorical weights is."""

from __future__ import annotations

import contextlib

import sympy

from geomattn.errors import GeomattnError
from geomattn.indexed.atoms import inside, power
from geomattn.indexed.normal_form import NormalForm
from geomattn.indexed.terms import Delta, Terms, at_most, components, index_sizes

_MOST_TERMS = 12
_MOST_PRODUCTS = 2_000


def explicit_form(metric: Terms, size: sympy.Expr) -> tuple[Terms, Terms] | None:
    """The metric as D_a δ_ab + c u_a u_b, and its inverse by Sherman and Morrison, or 0 if it has none."""
    with contextlib.suppress(GeomattnError), at_most(_MOST_PRODUCTS):
        for form in _forms(metric, size):
            if (inverse := _inverse(form, size)) is not None:
                return form, inverse
    return None


def _forms(metric: Terms, size: sympy.Expr) -> list[Terms]:
    """A diagonal can come only from a δ, so without one nothing is multiplied out."""
    found = inside([metric])
    if Delta(size) not in found or len(found) > 2 * _MOST_TERMS:
        return []
    return [metric, NormalForm([metric])(metric)]


def _inverse(metric: Terms, size: sympy.Expr) -> Terms | None:
    delta = Delta(size)
    diagonal = Terms((x, c) for x, c in metric if delta in (factor.atom for factor in x))
    if (
        not diagonal
        or len(metric) > _MOST_TERMS
        or any(min(f.indices) < 0 for x, _ in diagonal for f in x if f.atom == delta)
    ):
        return None
    reciprocal = power(diagonal.at(0, 0), -1)
    if not (rest := metric - diagonal):
        return reciprocal * delta.whole
    if len(rest) > 1:
        return None
    ((factors, number),) = rest
    groups = components(factors, lambda index: True)
    u, v = (Terms.times(f for group in groups if k in index_sizes(group) for f in group) for k in (0, 1))
    if u.at(1) != v or 1 in u.free:
        return None
    scale = Terms.times((f for group in groups if not {0, 1} & {*index_sizes(group)} for f in group), number)
    w = reciprocal * u
    denominator = 1 + scale * (u * w).summed({0: size})
    if not (denominator := NormalForm([denominator])(denominator)):
        return Terms()
    return reciprocal * delta.whole - scale * w * w.at(1) * power(denominator, -1)
