"""The geometry of a map in index notation. In each quantity, index k runs along axis k."""

from __future__ import annotations

from fractions import Fraction

import sympy

from geomattn.errors import DegenerateMetricError
from geomattn.indexed.atoms import (
    Given,
    Named,
    from_sympy,
    inside,
    inverse,
    is_never_negative,
    named,
    power,
    scalar_part,
    with_selections,
)
from geomattn.indexed.explicit_inverse import explicit_form
from geomattn.indexed.terms import Delta, Terms
from geomattn.indexed.weights import with_cumulants
from geomattn.lazy import lazy

_HALF = Fraction(1, 2)
# Indices. Those after d are summed.
a, b, c, d, e, f, i, j = range(8)


class Geometry:
    """What follows from a map μ of a point with ``size`` coordinates, once it has a metric."""

    metric: Terms
    christoffel_first_kind: Terms
    riemann_lowered: Terms

    def __init__(self, output: Terms, outputs: sympy.Expr, point: Given) -> None:
        self.output, self.outputs, self.point, (self.size,) = output, outputs, point, point.sizes

    def derivative(self, terms: Terms, index: int) -> Terms:
        for atom in sorted(inside([terms]), key=lambda atom: atom.height):  # so that no depth recurses far
            atom.whole.derivative(self.point, len(atom.sizes))
        return with_selections(terms.derivative(self.point, index))

    def summed(self, terms: Terms, *indices: int) -> Terms:
        return with_cumulants(terms.summed({k: self.outputs if k in (i, j) else self.size for k in indices}))

    @lazy
    def jacobian(self) -> Terms:
        return self.derivative(self.output, 1)

    @lazy
    def second_derivative(self) -> Terms:
        return self.derivative(self.jacobian, 2)

    @lazy
    def _explicit(self) -> tuple[Terms, Terms] | None:
        return explicit_form(self.metric, self.size)

    @lazy
    def g(self) -> Terms:
        is_plain = self.metric == Delta(self.size).whole or len(self.metric.free) < 2
        return self.metric if is_plain else Named(self.metric, "g").whole

    @lazy
    def inverse_metric(self) -> Terms:
        is_narrow = self.outputs == 1 or is_never_negative(self.size - self.outputs - 1)
        if is_narrow or len(self.metric.free) < 2 or (self._explicit and not self._explicit[1]):
            raise DegenerateMetricError(
                f"the metric is degenerate in {self.size} coordinates, so it has no inverse or curvature. "
                "Drop a redundant coordinate, or give the sizes to subs and call reduced."
            )
        return inverse(self.g, self.size) if self._explicit is None else self._explicit[1]

    @lazy
    def g_inv(self) -> Terms:
        return named(self.inverse_metric, "g_inv")

    @lazy
    def christoffel(self) -> Terms:
        return self.summed(self.g_inv.at(a, e) * _short(self.christoffel_first_kind, "Gamma").at(e, b, c), e)

    @lazy
    def riemann(self) -> Terms:
        return self.summed(self.g_inv.at(a, e) * self.riemann_lowered.at(e, b, c, d), e)

    @lazy
    def ricci(self) -> Terms:
        return self.summed(self.g_inv.at(e, f) * self.riemann_lowered.at(e, a, f, b), e, f)

    @lazy
    def scalar_curvature(self) -> Terms:
        return self.summed(self.g_inv * self.ricci, a, b)


class OutputGeometry(Geometry):
    """μ is the mean of a Gaussian, whose constant precision has the indices 0 and 1."""

    def __init__(self, output: Terms, outputs: sympy.Expr, point: Given, precision: Terms) -> None:
        super().__init__(output, outputs, point)
        self.precision = precision

    def inner(self, x: Terms, y: Terms) -> Terms:
        """Of two outputs, the first with the index i and the second with j."""
        return self.summed(x * self.precision.at(i, j) * y, i, j)

    @lazy
    def J(self) -> Terms:
        return named(self.jacobian, "J")

    @lazy
    def H(self) -> Terms:
        return self.derivative(self.J, 2)

    @lazy
    def II(self) -> Terms:
        return named(self.second_fundamental_form, "II")

    @lazy
    def metric(self) -> Terms:  # type: ignore[override]
        return self.inner(self.J.at(i, a), self.J.at(j, b))

    @lazy
    def christoffel_first_kind(self) -> Terms:  # type: ignore[override]
        return self.inner(self.J.at(i, a), self.H.at(j, b, c))

    @lazy
    def second_fundamental_form(self) -> Terms:
        """Its output is index 2."""
        if not self.H:
            return self.H
        tangent = self.summed(named(self.christoffel, "Gamma_up").at(e, a, b) * self.J.at(c, e), e)
        return self.H.at(c, a, b) - tangent

    @lazy
    def mean_curvature(self) -> Terms:
        return self.summed(self.g_inv.at(e, f) * self.II.at(e, f, 0), e, f) * power(from_sympy(self.size), -1)

    @lazy
    def riemann_lowered(self) -> Terms:  # type: ignore[override]
        """The Gauss equation."""
        product = self.inner(self.II.at(a, c, i), self.II.at(b, d, j))
        return product - product.at(a, b, d, c)


class WeightGeometry(Geometry):
    """μ is a distribution."""

    @lazy
    def _fisher(self) -> Terms:
        return self.summed(self.jacobian.at(i, a) * self.jacobian.at(i, b) * power(self.output, -1).at(i), i)

    @lazy
    def _explicit(self) -> tuple[Terms, Terms] | None:
        return explicit_form(self._fisher, self.size)

    @lazy
    def metric(self) -> Terms:  # type: ignore[override]
        return self._fisher if self._explicit is None else self._explicit[0]

    @lazy
    def _slope(self) -> Terms:
        """∂_c g_ab"""
        return self.derivative(self._fisher, c)

    @lazy
    def christoffel_first_kind(self) -> Terms:  # type: ignore[override]
        S = named(self._slope, "S")
        return (S.at(a, c, b) + S.at(a, b, c) - S.at(b, c, a)) * _HALF

    @lazy
    def riemann_lowered(self) -> Terms:  # type: ignore[override]
        bend, Gamma = self.derivative(self._slope, d), _short(self.christoffel_first_kind, "Gamma")
        second = (bend.at(a, d, b, c) + bend.at(b, c, a, d)) * _HALF
        half = second + self.summed(self.g_inv.at(e, f) * Gamma.at(e, a, d) * Gamma.at(f, b, c), e, f)
        return half - half.at(a, b, d, c)


def _short(terms: Terms, role: str) -> Terms:
    """Named, unless it is a number times one atom."""
    rest = scalar_part(terms)[1]
    return terms if named(rest) == rest else named(terms, role)
