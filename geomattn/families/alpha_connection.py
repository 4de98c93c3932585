"""Amari's α-connections, Γ⁽ᵅ⁾_abc = Γ_abc − (α/2) T_abc, and their curvature."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import sympy

from geomattn.errors import GeomattnError, suggestion
from geomattn.exact.elimination import Scalar
from geomattn.geometry.algebra import Algebra
from geomattn.geometry.curvature import Geometry
from geomattn.geometry.lambdify import Lambdified
from geomattn.geometry.manifold import Manifold, setting_of
from geomattn.geometry.maps import Map
from geomattn.geometry.metric_sources import Source
from geomattn.geometry.quantities import Quantities
from geomattn.geometry.quantity_table import QUANTITIES, Quantity
from geomattn.geometry.setting import Parameters
from geomattn.geometry.site import site_of
from geomattn.geometry.sweep import Sweep, has_arrays
from geomattn.geometry.symmetry import antisymmetric, components, no_symmetry, riemann_symmetry, symmetric
from geomattn.geometry.tensors.tensor import Tensor
from geomattn.lazy import lazy, without_caches
from geomattn.numeric.jet import Jet

_SHARED = ("christoffel_first_kind", "christoffel", "riemann", "scalar_curvature", "gaussian_curvature")
_NAMES = (*_SHARED, "ricci", "sectional_curvature")
# Unlike a metric connection's, this Ricci tensor need not be symmetric.
_RICCI = replace(QUANTITIES["ricci"], symmetry=no_symmetry)
SHIFT = Quantity("shift", "T", "lll", 0, symmetric(0, 1, 2), curvature_units=1, needs_inverse=False)


class ShiftedGeometry(Geometry):
    """The connection Γ − S for a symmetric tensor S. Its dual is Γ + S."""

    def __init__(self, dimension: int, algebra: Algebra, metric: Scalar, shift: Scalar) -> None:
        super().__init__(dimension, algebra, lambda a, b: metric[a, b])
        self._shift = shift

    @components(symmetric(0, 1, 2))
    def shift(self, a: int, b: int, c: int) -> Scalar:
        return self.algebra.value(self._shift[a, b, c])

    @components(symmetric(1, 2))
    def christoffel_first_kind(self, a: int, b: int, c: int) -> Scalar:
        return self.algebra.tidy(super().christoffel_first_kind(a, b, c) - self.shift(a, b, c))

    @components(symmetric(1, 2))
    def _dual(self, a: int, b: int, c: int) -> Scalar:
        return self.algebra.tidy(super().christoffel_first_kind(a, b, c) + self.shift(a, b, c))

    @components(antisymmetric(2, 3))
    def curvature(self, a: int, b: int, c: int, d: int) -> Scalar:
        """R_abcd = ∂_c Γ_adb − ∂_d Γ_acb + Γ*_ead Γ^e_bc − Γ*_eac Γ^e_bd"""
        value, partial = self.algebra.value, self.algebra.partial
        slopes = value(partial(self._shift[a, b, c], d)) - value(partial(self._shift[a, b, d], c))
        return self.dot(
            [
                (self.second_derivatives(a, b, c, d), 1),
                (slopes, 1),
                *((self._dual(e, a, d), self.christoffel(e, b, c)) for e in self.axes),
                *((-self._dual(e, a, c), self.christoffel(e, b, d)) for e in self.axes),
            ]
        )

    @components(riemann_symmetry)
    def riemann_lowered(self, a: int, b: int, c: int, d: int) -> Scalar:
        """The part of R_abcd that is antisymmetric in ab: all that scalar and sectional curvature see."""
        return self.half(self.curvature(a, b, c, d) - self.curvature(b, a, c, d))

    @components(antisymmetric(2, 3))
    def riemann(self, a: int, b: int, c: int, d: int) -> Scalar:
        return self.raised(a, lambda e: self.curvature(e, b, c, d))

    @components()
    def ricci(self, b: int, d: int) -> Scalar:
        return self.dot((self.riemann(a, b, a, d), 1) for a in self.axes)

    @components()
    def scalar_curvature(self) -> Scalar:
        pairs = itertools.product(self.axes, repeat=2)
        return self.dot((self.inverse_metric(b, d), self.ricci(b, d)) for b, d in pairs)

    @components()
    def kretschmann(self) -> Scalar:
        """R_abcd R^abcd = R^a_bcd R_a^bcd, since here R_abcd is neither R_cdab nor −R_bacd."""
        indices = itertools.product(self.axes, repeat=4)
        return self.dot((self.riemann(*index), self._last_three_raised(*index)) for index in indices)

    def _last_three_raised(self, a: int, b: int, c: int, d: int) -> Scalar:
        return self.raised(b, lambda e: self._last_two_raised(a, e, c, d))

    @components(antisymmetric(2, 3))
    def _last_two_raised(self, a: int, b: int, c: int, d: int) -> Scalar:
        return self.raised(c, lambda e: self.raised(d, lambda f: self.curvature(a, b, e, f)))


class ShiftedMetric(Source):
    """A family's metric, and the tensor S that is taken from its Christoffel symbols."""

    def __init__(self, metric: Source, shift: Map) -> None:
        super().__init__(*metric.maps, shift)
        self._metric, self.broken_condition = metric, metric.broken_condition

    def geometry(self, dimension: int, algebra: Algebra, ingredients: Sequence[Scalar]) -> Geometry:
        return ShiftedGeometry(dimension, algebra, *ingredients)

    def conditions(self, ingredients: Sequence[Jet]) -> list[Scalar]:
        return self._metric.conditions(ingredients[:1])

    def condition_count(self, shapes: Sequence[tuple[int, ...]]) -> int:
        return self._metric.condition_count(shapes[:1])


class AlphaConnection:
    r"""The connection $\Gamma^{(\alpha)}_{abc} = \Gamma_{abc} - \frac{\alpha}{2} T_{abc}$ of a family.

    ``Family.alpha_connection`` makes these. α = 1 is the exponential connection, α = −1 the mixture
    connection, and α = 0 that of the metric. Indices are in the same order as on a ``Manifold``.

    Examples
    --------
    >>> from geomattn.families import normal
    >>> normal().alpha_connection("1/2").gaussian_curvature
    -3/8
    """

    def __init__(self, alpha: sympy.Expr, quantities: Quantities) -> None:
        self.alpha, self._quantities = alpha, quantities

    @property
    def christoffel_first_kind(self) -> Tensor:
        r"""$\Gamma^{(\alpha)}_{abc}$, with the lowered index first.

        >>> from geomattn.families import poisson
        >>> poisson().alpha_connection(1).christoffel_first_kind[0, 0, 0]
        -1/lambda**2
        """
        return self._quantities.christoffel_first_kind

    @property
    def christoffel(self) -> Tensor:
        r"""$\Gamma^{a}{}_{bc} = g^{ae} \Gamma^{(\alpha)}_{ebc}$.

        >>> from geomattn.families import poisson
        >>> poisson().alpha_connection("a").christoffel[0, 0, 0]
        -(a + 1)/(2*lambda)
        """
        return self._quantities.christoffel

    @property
    def riemann(self) -> Tensor:
        """$R^a{}_{bcd}$. The connection is flat if ``riemann.nonzero()`` is empty.

        >>> from geomattn.families import normal
        >>> normal().alpha_connection(1).riemann.nonzero()
        {}
        """
        return self._quantities.riemann

    @lazy
    def ricci(self) -> Tensor:
        r"""$\mathrm{Ric}_{bd} = R^a{}_{bad}$, which need not be symmetric.

        >>> from geomattn.families import normal
        >>> normal().alpha_connection("1/2").ricci["mu", "mu"]
        -3/(8*sigma**2)
        """
        component = site_of(self._quantities).components(_RICCI)
        return Tensor(component, self._quantities.coordinates, _RICCI.indices, letter=_RICCI.letter)

    @property
    def scalar_curvature(self) -> sympy.Expr:
        r"""$R = g^{bd} \mathrm{Ric}_{bd}$, which is the same for α and −α.

        >>> from geomattn.families import normal
        >>> normal().alpha_connection("a").scalar_curvature
        (a - 1)*(a + 1)
        """
        return self._quantities.scalar_curvature

    @property
    def gaussian_curvature(self) -> sympy.Expr:
        """$K = R/2$, on a surface.

        >>> from geomattn.families import categorical
        >>> categorical(3).alpha_connection("1/2").gaussian_curvature
        3/16
        """
        return self._quantities.gaussian_curvature

    def sectional_curvature(self, x: object, y: object) -> sympy.Expr:
        """$K = R(x, y, x, y)/(g(x, x) g(y, y) - g(x, y)^2)$, with R the mean of those for α and −α.

        >>> from geomattn.families import normal
        >>> normal().alpha_connection("1/2").sectional_curvature([1, 0], [0, 1])
        -3/8
        """
        return self._quantities.sectional_curvature(x, y)

    def at(self, point: object, parameters: Parameters = None) -> AlphaConnection:
        """The same quantities at one point $x$, exact, without the closed form.

        >>> from geomattn.families import poisson
        >>> poisson().alpha_connection(1).at([4]).christoffel[0, 0, 0]
        -1/4
        """
        return AlphaConnection(self.alpha, self._manifold("at").at(point, parameters))

    def lambdify(
        self,
        quantity: str,
        *,
        parameters: Parameters = None,
        backend: str = "numpy",
        digits: int | None = None,
        plane: object = None,
    ) -> Callable[[Any], Any]:
        """One of the quantities above as a function of points $x$, as ``Manifold.lambdify`` gives it.

        >>> from geomattn.families import normal
        >>> normal().alpha_connection("1/2").lambdify("gaussian_curvature")([[0, 1], [5, 2]])
        array([-0.375, -0.375])
        """
        if quantity not in _NAMES:
            raise GeomattnError(f"a connection has no quantity {quantity!r}. {suggestion(quantity, _NAMES)}")
        if has_arrays(parameters):
            each = partial(self.lambdify, quantity, backend=backend, digits=digits, plane=plane)
            return Sweep(each, parameters, self._manifold("lambdify").coordinates)
        manifold = self._manifold("lambdify").subs(parameters)
        function = manifold.lambdify(quantity, backend=backend, digits=digits, plane=plane)
        return (
            Lambdified(setting_of(manifold), _RICCI, None, backend, digits)
            if quantity == "ricci"
            else function
        )

    def _manifold(self, method: str) -> Manifold:
        if not isinstance(self._quantities, Manifold):
            raise GeomattnError(
                f"this connection is already at one point. Call {method} before choosing one."
            )
        return self._quantities

    def __getstate__(self) -> dict[str, object]:
        return without_caches(self)

    def __repr__(self) -> str:
        return f"<the α-connection with α = {self.alpha}>"
