"""The formulas of Riemannian geometry, from a metric's 2-jet, in any arithmetic."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence

from geomattn.exact.elimination import Scalar, determinant, symmetric_inverse
from geomattn.geometry.algebra import Algebra, divide, is_zero
from geomattn.geometry.symmetry import (
    ComponentTables,
    Index,
    antisymmetric,
    components,
    riemann_symmetry,
    symmetric,
)
from geomattn.lazy import lazy

# In more dimensions a determinant is dear, and easily leaves the range of floats.
DETERMINANT_UP_TO = 3


class Geometry(ComponentTables):
    """The tensors of one metric, a component at a time, as scalars of one `Algebra`.

    ``entry(a, b)`` is g_ab as a function that can be differentiated.
    """

    def __init__(self, dimension: int, algebra: Algebra, entry: Callable[[int, int], Scalar]) -> None:
        super().__init__()
        self.dimension = dimension
        self.algebra = algebra
        self.axes = range(dimension)
        self.planes = list(itertools.combinations(self.axes, 2))
        self._entry = entry

    @components(symmetric(0, 1) | symmetric(2, 3))
    def _metric_function(self, a: int, b: int, *by: int) -> Scalar:
        if by:
            return self.algebra.partial(self._metric_function(a, b, *by[:-1]), by[-1])
        return self.algebra.tidy(self._entry(a, b))

    @components(symmetric(0, 1) | symmetric(2, 3))
    def metric_derivative(self, a: int, b: int, *by: int) -> Scalar:
        return self.algebra.value(self._metric_function(a, b, *by))

    @components(symmetric(0, 1))
    def metric(self, a: int, b: int) -> Scalar:
        return self.metric_derivative(a, b)

    @lazy
    def metric_rows(self) -> list[list[Scalar]]:
        return [[self.metric(a, b) for b in self.axes] for a in self.axes]

    @lazy
    def _inverse_rows(self) -> list[list[Scalar]]:
        return symmetric_inverse(self.metric_rows, self.algebra)

    def inverse_metric(self, a: int, b: int) -> Scalar:
        return self._inverse_rows[a][b]

    @components()
    def determinant(self) -> Scalar:
        return determinant(self.metric_rows, self.algebra)

    def degeneracy(self) -> Scalar:
        """A scalar that is finite only where the metric has an inverse."""
        if self.dimension <= DETERMINANT_UP_TO:
            return divide(1, self.determinant())
        entries = (self.inverse_metric(a, b) for a in self.axes for b in self.axes[a:])
        return sum(abs(entry) for entry in entries if not is_zero(entry))

    def dot(self, pairs: Iterable[tuple[Scalar, Scalar]]) -> Scalar:
        """Σ x y"""
        return self.algebra.tidy(self.algebra.dot(pairs))

    def raised(self, a: int, lowered: Callable[[int], Scalar]) -> Scalar:
        """g^ae T_e, which asks only for the components of T that it needs."""
        return self.dot((g, lowered(e)) for e in self.axes if not is_zero(g := self.inverse_metric(a, e)))

    @components(symmetric(1, 2))
    def christoffel_first_kind(self, a: int, b: int, c: int) -> Scalar:
        """Γ_abc = ½ (∂_b g_ac + ∂_c g_ab − ∂_a g_bc)"""
        g = self.metric_derivative
        return self.half(g(a, c, b) + g(a, b, c) - g(b, c, a))

    @components(symmetric(1, 2))
    def christoffel(self, a: int, b: int, c: int) -> Scalar:
        """Γ^a_bc = g^ae Γ_ebc"""
        return self.raised(a, lambda e: self.christoffel_first_kind(e, b, c))

    @components(riemann_symmetry)
    def riemann_lowered(self, a: int, b: int, c: int, d: int) -> Scalar:
        """R_abcd = (second derivatives) + Γ_ead Γ^e_bc − Γ_eac Γ^e_bd"""
        first, second = self.christoffel_first_kind, self.christoffel
        return self.dot(
            [
                (self.second_derivatives(a, b, c, d), 1),
                *((first(e, a, d), second(e, b, c)) for e in self.axes),
                *((-first(e, a, c), second(e, b, d)) for e in self.axes),
            ]
        )

    def second_derivatives(self, a: int, b: int, c: int, d: int) -> Scalar:
        """½ (∂_b∂_c g_ad + ∂_a∂_d g_bc − ∂_b∂_d g_ac − ∂_a∂_c g_bd)"""
        g = self.metric_derivative
        return self.half(g(a, d, b, c) + g(b, c, a, d) - g(a, c, b, d) - g(b, d, a, c))

    @components(antisymmetric(2, 3))
    def riemann(self, a: int, b: int, c: int, d: int) -> Scalar:
        """R^a_bcd = g^ae R_ebcd"""
        return self.raised(a, lambda e: self.riemann_lowered(e, b, c, d))

    @components(symmetric(0, 1))
    def ricci(self, b: int, d: int) -> Scalar:
        """Ric_bd = g^ac R_cbad"""
        return self.dot(
            (g, self.riemann_lowered(c, b, a, d))
            for a, c in itertools.product(self.axes, repeat=2)
            if not is_zero(g := self.inverse_metric(a, c))
        )

    @components()
    def scalar_curvature(self) -> Scalar:
        """R = g^bd Ric_bd, which up to three dimensions needs no inverse but 1/det g."""
        if self.dimension > 3:
            return self.dot(
                (g * (1 + (b < d)), self.ricci(b, d))
                for b, d in itertools.combinations_with_replacement(self.axes, 2)
                if not is_zero(g := self.inverse_metric(b, d))
            )
        total = self.dot(
            (self._plane_cofactor(p, q) * (2 + 2 * (p < q)), self.riemann_lowered(*p, *q))
            for p, q in itertools.combinations_with_replacement(self.planes, 2)
        )
        return self.algebra.tidy(divide(total, self.determinant()))

    def _plane_cofactor(self, p: Index, q: Index) -> Scalar:
        """det g · (g^ac g^bd − g^ad g^bc) for p = ab and q = cd, by Jacobi's theorem on minors."""
        return self.metric(3 - sum(p), 3 - sum(q)) * (-1) ** sum(p + q) if self.dimension == 3 else 1

    @components(symmetric(0, 1))
    def einstein(self, a: int, b: int) -> Scalar:
        """G_ab = Ric_ab − ½ R g_ab"""
        if self.dimension <= 2:
            return 0
        return self.dot([(self.ricci(a, b), 1), (-self.metric(a, b), self.half(self.scalar_curvature()))])

    @components(symmetric(0, 1))
    def schouten(self, a: int, b: int) -> Scalar:
        """P_ab = (Ric_ab − R g_ab / (2n − 2)) / (n − 2)"""
        n = self.dimension
        total = self.dot([(self.ricci(a, b), 2 * n - 2), (-self.metric(a, b), self.scalar_curvature())])
        return 0 if is_zero(total) else total / ((2 * n - 2) * (n - 2))

    @components(riemann_symmetry)
    def _weyl_lowered(self, a: int, b: int, c: int, d: int) -> Scalar:
        """C_abcd = R_abcd − g_ac P_bd + g_ad P_bc + g_bc P_ad − g_bd P_ac"""
        g, p = self.metric, self.schouten
        pairs = [(-g(a, c), p(b, d)), (g(a, d), p(b, c)), (g(b, c), p(a, d)), (-g(b, d), p(a, c))]
        return self.dot([(self.riemann_lowered(a, b, c, d), 1), *pairs])

    @components(antisymmetric(2, 3))
    def weyl(self, a: int, b: int, c: int, d: int) -> Scalar:
        """C^a_bcd = g^ae C_ebcd, which up to three dimensions is zero."""
        return self.raised(a, lambda e: self._weyl_lowered(e, b, c, d)) if self.dimension > 3 else 0

    def gaussian_curvature(self) -> Scalar:
        return self.half(self.scalar_curvature())

    def sectional_curvature(self, x: Sequence[Scalar], y: Sequence[Scalar]) -> Scalar:
        """K = R(x, y, x, y) / (g(x, x) g(y, y) − g(x, y)²)"""
        bending = self._on_plane(x, y, self.riemann_lowered)
        return self.algebra.tidy(divide(bending, self.squared_area(x, y)))

    def squared_area(self, x: Sequence[Scalar], y: Sequence[Scalar]) -> Scalar:
        g = self.metric
        return self._on_plane(x, y, lambda a, b, c, d: g(a, c) * g(b, d) - g(a, d) * g(b, c))

    def _on_plane(
        self, x: Sequence[Scalar], y: Sequence[Scalar], tensor: Callable[[int, int, int, int], Scalar]
    ) -> Scalar:
        """T(x, y, x, y), for a tensor with Riemann's symmetries."""
        spans = {(a, b): x[a] * y[b] - x[b] * y[a] for a, b in self.planes}
        used = [plane for plane in self.planes if not is_zero(spans[plane])]
        return self.dot((spans[p] * spans[q], tensor(*p, *q)) for p in used for q in used)

    @components()
    def _curvature_operator(self, a: int, b: int, c: int, d: int) -> Scalar:
        """R^ab_cd"""
        return self.raised(b, lambda e: self.riemann(a, e, c, d))

    @components()
    def kretschmann(self) -> Scalar:
        """R_abcd R^abcd = R^ab_cd R^cd_ab"""
        if self.dimension <= 2:
            return self.scalar_curvature() * self.scalar_curvature()
        operator = self._curvature_operator
        return self.dot(
            (operator(*p, *q) * (4 + 4 * (p < q)), operator(*q, *p))
            for p, q in itertools.combinations_with_replacement(self.planes, 2)
        )

    def half(self, scalar: Scalar) -> Scalar:
        return 0 if is_zero(scalar) else self.algebra.tidy(scalar / 2)
