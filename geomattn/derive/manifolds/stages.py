"""Each quantity in terms of the names of the quantities before it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable

import sympy

from geomattn.derive.document_parts import Label
from geomattn.derive.manifolds.derivation_draft import SHORT, Draft, TooLong
from geomattn.derive.manifolds.metric_steps import MetricSteps
from geomattn.derive.manifolds.named_expressions import is_trivial
from geomattn.geometry.algebra import Algebra
from geomattn.geometry.curvature import Geometry
from geomattn.geometry.metric_sources import Gaussian
from geomattn.geometry.quantity_table import QUANTITIES
from geomattn.geometry.symmetry import Index


class Stages:
    """A method of a quantity's name gives one component. `Geometry` has the formulas of the others."""

    def __init__(self, draft: Draft, metric: MetricSteps) -> None:
        self.draft, self.metric, self.value = draft, metric, draft.value
        self.is_embedded = isinstance(draft.setting.source, Gaussian)
        self.has_one_normal = self.is_embedded and draft.dimension == 2 and draft.setting.shapes == [(3,)]
        # N and L_ab of a surface in three dimensions, once they have names.
        self.normal: list[sympy.Expr] = []
        self.form: dict[Index, Label] = {}
        # A geometry that reads names, so that each of its formulas goes back by one stage only.
        self.in_names = Geometry(draft.dimension, Algebra(), self._metric_derivative)
        vars(self.in_names).update({name: functools.partial(draft.value, name) for name in QUANTITIES})
        vars(self.in_names)["metric_derivative"] = self._metric_derivative
        if self.is_embedded:
            vars(self.in_names)["second_derivatives"] = self._second_derivatives

    def rule(self, name: str) -> Callable[..., sympy.Expr]:
        return getattr(self, name, None) or functools.partial(self._usual, name)

    def _usual(self, name: str, *index: int) -> sympy.Expr:
        return sympy.S(getattr(Geometry, name)(self.in_names, *index))

    def _metric_derivative(self, a: int, b: int, *by: int) -> sympy.Expr:
        return self.draft.glossary.derivative(self.value("metric", a, b), *by)

    def _second_derivatives(self, a: int, b: int, c: int, d: int) -> sympy.Expr:
        inner, mu = self.metric.inner, self.metric.map.derivative
        return inner(mu(a, c), mu(b, d)) - inner(mu(a, d), mu(b, c))

    def _matrix(self) -> sympy.Matrix:
        n = self.draft.dimension
        result = sympy.Matrix(n, n, lambda a, b: self.value("metric", a, b))
        if n > self.draft.largest_inverted and not result.is_diagonal():
            raise TooLong
        return result

    def determinant(self) -> sympy.Expr:
        return self._matrix().det("laplace")

    def inverse_metric(self, a: int, b: int) -> sympy.Expr:
        if (g := self._matrix()).is_diagonal():
            return 1 / g[a, a] if a == b else sympy.S.Zero
        return g.cofactor(a, b, "laplace") / self.value("determinant")

    def christoffel_first_kind(self, a: int, b: int, c: int) -> sympy.Expr:
        if self.is_embedded:
            return self.metric.inner(self.metric.map.derivative(a), self.metric.map.derivative(b, c))
        return self._usual("christoffel_first_kind", a, b, c)

    def name_the_normal(self) -> list[Label]:
        """Define N, the cross product of the tangents, and L_ab = ⟨N, μ_ab⟩."""
        draft, mu, define = self.draft, self.metric.map.derivative, self.draft.glossary.define
        bends = {pair: mu(*pair) for pair in itertools.combinations_with_replacement(draft.axes, 2)}
        cross = sympy.Matrix(mu(0)).cross(sympy.Matrix(mu(1)))
        values = draft.choose(
            [(0,), (1,), (2,)], lambda closed, i: closed.geometry.normal[i], cross.__getitem__, SHORT // 2
        )
        labels = [define(draft.notation.entry("N", i), value) for (i,), value in values.items()]
        normal = [value if is_trivial(value) else label for label, value in zip(labels, values.values())]
        values = draft.choose(
            list(bends),
            lambda closed, a, b: closed.geometry.normal_component(a, b),
            lambda *pair: self.metric.inner(normal, bends[pair]),
        )
        form = {pair: define(draft.notation.component("L", pair), value) for pair, value in values.items()}
        self.normal, self.form = normal, form
        return [*labels, *form.values()]

    def second_fundamental_form(self, a: int, b: int, i: int) -> sympy.Expr:
        if self.form:
            return self.form[a, b] * self.normal[i] / self.value("determinant")
        mu = self.metric.map.derivative
        return mu(a, b)[i] - sympy.Add(
            *(self.value("christoffel", c, a, b) * mu(c)[i] for c in self.draft.axes)
        )

    def mean_curvature(self, i: int) -> sympy.Expr:
        return self._trace("second_fundamental_form", i) / self.draft.dimension

    def riemann_lowered(self, a: int, b: int, c: int, d: int) -> sympy.Expr:
        if self.form:
            return (self.form[0, 0] * self.form[1, 1] - self.form[0, 1] ** 2) / self.value("determinant")
        return self._usual("riemann_lowered", a, b, c, d)

    def gaussian_curvature(self) -> sympy.Expr:
        return self.value("riemann_lowered", 0, 1, 0, 1) / self.value("determinant")

    def scalar_curvature(self) -> sympy.Expr:
        return 2 * self.gaussian_curvature() if self.draft.dimension == 2 else self._trace("ricci")

    def principal_curvatures(self) -> list[sympy.Expr]:
        """The roots of det(L / √Δ − κ g), for a surface with one normal."""
        (e, f, g), (uu, uv, vv) = (self.value("metric", *pair) for pair in self.form), self.form.values()
        area, trace = self.value("determinant"), e * vv - 2 * f * uv + g * uu
        root = sympy.sqrt(trace**2 - 4 * area * (uu * vv - uv**2))
        return [(trace + sign * root) / (2 * area ** sympy.Rational(3, 2)) for sign in (-1, 1)]

    def _trace(self, name: str, *rest: int) -> sympy.Expr:
        pairs = itertools.product(self.draft.axes, repeat=2)
        return sympy.Add(*(self.value("inverse_metric", *p) * self.value(name, *p, *rest) for p in pairs))
