"""The quantities that a manifold has, both as functions of its coordinates and at one point."""

from __future__ import annotations

import sympy

from geomattn.geometry.display import describe
from geomattn.geometry.metric_sources import Gaussian, VaryingGaussian, Weights
from geomattn.geometry.parameters import flat, limits
from geomattn.geometry.point import PointSite
from geomattn.geometry.quantity_table import find_quantity, read_plane
from geomattn.geometry.setting import Setting
from geomattn.geometry.site import Located
from geomattn.geometry.tensors import fields
from geomattn.geometry.tensors.principal_curvatures import PrincipalCurvatures
from geomattn.geometry.tensors.roots import root_of_size
from geomattn.geometry.tensors.tensor import Tensor, from_recipe
from geomattn.lazy import lazy, without_caches


class Quantities(Located):
    """What a `Manifold` and a `Point` share: every quantity as SymPy, computed on first use."""

    @property
    def _setting(self) -> Setting:
        return self._site.setting

    @property
    def coordinates(self) -> tuple[sympy.Symbol, ...]:
        """The coordinates $x^a$, as SymPy symbols.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r t").coordinates
        (r, t)
        """
        return self._setting.coordinates

    @property
    def dimension(self) -> int:
        """The number $n$ of coordinates.

        >>> import geomattn as ga
        >>> ga.output_manifold(["u", "v", "u*v"], "u v").dimension
        2
        """
        return self._setting.dimension

    def _scalar(self, name: str, plane: object = None) -> sympy.Expr:
        quantity = find_quantity(name, self._setting)
        return self._site.components(quantity, read_plane(name, plane, self._setting))(())

    def _tensor(self, name: str) -> Tensor:
        quantity = find_quantity(name, self._setting)
        tensor = from_recipe(fields.quantity(self._site, name), self._site, self, quantity.letter)
        tensor._component = self._site.components(quantity)
        return tensor

    def _point_at(self, site: PointSite) -> Point:
        return Point(site)

    @lazy
    def output(self) -> Tensor:
        r"""The map $\mu^i$.

        >>> import geomattn as ga
        >>> ga.output_manifold(["u", "v", "u*v"], "u v").at([2, 3]).output.tolist()
        [2, 3, 6]
        """
        return self._tensor("output")

    @lazy
    def jacobian(self) -> Tensor:
        r"""$J^i{}_a = \partial_a \mu^i$.

        >>> import geomattn as ga
        >>> ga.output_manifold(["u", "v", "u*v"], "u v").jacobian.tolist()
        [[1, 0], [0, 1], [v, u]]
        """
        return self._tensor("jacobian")

    @lazy
    def metric(self) -> Tensor:
        """The metric $g_{ab}$.

        >>> import geomattn as ga
        >>> ga.output_manifold(["r*cos(t)", "r*sin(t)"], "r t").metric.tolist()
        [[1, 0], [0, r**2]]
        """
        return self._tensor("metric")

    @lazy
    def determinant(self) -> sympy.Expr:
        r"""$\det g$.

        >>> import geomattn as ga
        >>> ga.output_manifold(["u", "v", "u*v"], "u v").determinant
        u**2 + v**2 + 1
        """
        return self._scalar("determinant")

    @lazy
    def volume_element(self) -> sympy.Expr:
        r"""$\sqrt{|\det g|}$. It holds an absolute value where ``domain`` leaves a sign open.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r t", domain={"r": (0, "oo")}).volume_element
        r
        """
        is_definite = isinstance(self._setting.source, Gaussian | VaryingGaussian | Weights)
        return root_of_size(self.determinant, self._setting.domain.sign, is_positive=is_definite)

    @lazy
    def inverse_metric(self) -> Tensor:
        r"""$g^{ab}$, with $g^{ac} g_{cb} = \delta^a_b$.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r t").inverse_metric["t", "t"]
        r**(-2)
        """
        return self._tensor("inverse_metric")

    @lazy
    def christoffel_first_kind(self) -> Tensor:
        r"""$\Gamma_{abc} = \frac12 (\partial_b g_{ac} + \partial_c g_{ab} - \partial_a g_{bc})$.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r t").christoffel_first_kind["t", "r", "t"]
        r
        """
        return self._tensor("christoffel_first_kind")

    @lazy
    def christoffel(self) -> Tensor:
        r"""$\Gamma^a{}_{bc} = g^{ae} \Gamma_{ebc}$.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r t").christoffel["t", "r", "t"]
        1/r
        """
        return self._tensor("christoffel")

    @lazy
    def riemann(self) -> Tensor:
        r"""$R^a{}_{bcd} = \partial_c \Gamma^a_{db} + \Gamma^a_{ce} \Gamma^e_{db} - (c \leftrightarrow d)$.

        >>> import geomattn as ga
        >>> ga.Manifold([["r^2", 0], [0, "r^2*sin(t)^2"]], "t p").riemann["t", "p", "t", "p"]
        sin(t)**2
        """
        return self._tensor("riemann")

    @lazy
    def riemann_lowered(self) -> Tensor:
        """$R_{abcd} = g_{ae} R^e{}_{bcd}$.

        >>> import geomattn as ga
        >>> ga.Manifold([["r^2", 0], [0, "r^2*sin(t)^2"]], "t p").riemann_lowered
        R[t, p, t, p] = r**2*sin(t)**2
        """
        return self._tensor("riemann_lowered")

    @lazy
    def ricci(self) -> Tensor:
        r"""$\mathrm{Ric}_{bd} = R^a{}_{bad}$.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "sin(t)^2"]], "t p").ricci.tolist()
        [[1, 0], [0, sin(t)**2]]
        """
        return self._tensor("ricci")

    @lazy
    def scalar_curvature(self) -> sympy.Expr:
        r"""$R = g^{bd} \mathrm{Ric}_{bd}$, which is 2 on the unit sphere.

        >>> import geomattn as ga
        >>> ga.Manifold([["r^2", 0], [0, "r^2*sin(t)^2"]], "t p").scalar_curvature
        2/r**2
        """
        return self._scalar("scalar_curvature")

    @lazy
    def einstein(self) -> Tensor:
        r"""$G_{ab} = \mathrm{Ric}_{ab} - \frac12 R g_{ab}$.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0, 0], [0, "sin(t)^2", 0], [0, 0, 1]], "t p z").einstein
        G[z, z] = -1
        """
        return self._tensor("einstein")

    @lazy
    def schouten(self) -> Tensor:
        r"""$P_{ab} = (\mathrm{Ric}_{ab} - R g_{ab} / (2n - 2)) / (n - 2)$, for $n \geq 3$.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0, 0], [0, "sin(t)^2", 0], [0, 0, 1]], "t p z").schouten["z", "z"]
        -1/2
        """
        return self._tensor("schouten")

    @lazy
    def weyl(self) -> Tensor:
        r"""$C^a{}_{bcd}$, for $n \geq 3$, which a conformal change of the metric leaves alone.

        $C_{abcd} = R_{abcd} - g_{ac} P_{bd} + g_{ad} P_{bc} + g_{bc} P_{ad} - g_{bd} P_{ac}$.

        >>> import geomattn as ga
        >>> ga.Manifold(sympy.eye(4) / sympy.Symbol("w") ** 2, "x y z w").weyl
        C = 0
        """
        return self._tensor("weyl")

    @lazy
    def gaussian_curvature(self) -> sympy.Expr:
        """$K = R/2$, on a surface.

        >>> import geomattn as ga
        >>> ga.output_manifold(["u", "v", "u*v"], "u v").gaussian_curvature
        -1/(u**2 + v**2 + 1)**2
        """
        return self._scalar("gaussian_curvature")

    @lazy
    def kretschmann(self) -> sympy.Expr:
        """$R_{abcd} R^{abcd}$.

        >>> import geomattn as ga
        >>> ga.Manifold([["r^2", 0], [0, "r^2*sin(t)^2"]], "t p").kretschmann
        4/r**4
        """
        return self._scalar("kretschmann")

    @lazy
    def second_fundamental_form(self) -> Tensor:
        r"""$\mathrm{II}_{ab} = \partial_a \partial_b \mu - \Gamma^c{}_{ab} \partial_c \mu$.

        Each is a vector of outputs, on the last axis.

        >>> import geomattn as ga
        >>> ga.output_manifold(["u", "v", "u*v"], "u v").at([0, 0]).second_fundamental_form["u", "v"]
        [0, 0, 1]
        """
        return self._tensor("second_fundamental_form")

    @lazy
    def mean_curvature(self) -> Tensor:
        r"""The vector $H = g^{ab} \mathrm{II}_{ab} / n$.

        >>> import geomattn as ga
        >>> ga.output_manifold(["cos(t)", "sin(t)"], "t").mean_curvature.tolist()
        [-cos(t), -sin(t)]
        """
        return self._tensor("mean_curvature")

    def sectional_curvature(self, x: object, y: object) -> sympy.Expr:
        """$K = R(x, y, x, y) / (g(x, x) g(y, y) - g(x, y)^2)$, for the plane of two tangent vectors.

        >>> import geomattn as ga
        >>> ga.Manifold([["1/s^2", 0], [0, "2/s^2"]], "m s").sectional_curvature([1, 0], [3, 2])
        -1/2
        """
        return self._scalar("sectional_curvature", (x, y))

    def principal_curvatures(
        self, normal: object = None, *, lazy: bool = False
    ) -> PrincipalCurvatures | sympy.Tuple:
        r"""The eigenvalues of $g^{ac} \langle \mathrm{II}_{cb}, N \rangle$, for a unit normal $N$.

        Numbers come in ascending order, and formulas in no fixed one.

        Parameters
        ----------
        normal
            A vector of outputs, whose part normal to the image gives $N$. A hypersurface needs none:
            $(\partial_1 \mu, \dots, \partial_n \mu, N)$ is positively oriented, so a graph's $N$ points up.
        lazy
            Give an object with ``at`` and ``lambdify``, which need no closed form.

        Examples
        --------
        >>> import geomattn as ga
        >>> ga.output_manifold(["u", "v", "u*v"], "u v").at([0, 0]).principal_curvatures()
        (-1, 1)
        """
        curvatures = PrincipalCurvatures.read(self._site, normal)
        return curvatures if lazy else curvatures.exact()

    def limit(
        self,
        quantity: str | Tensor,
        parameter: object,
        to: object = "inf",
        *,
        side: str | None = None,
        plane: object = None,
    ) -> sympy.Expr | sympy.Array:
        r"""$\lim_{p \to p_0}$ of a quantity: exact, perhaps infinite, and without the closed form.

        ``side`` is ``"+"`` from above or ``"-"`` from below. By default the two must agree, where the
        manifold exists on both. ``plane`` is that of a sectional curvature. A tensor gives an array.

        >>> import geomattn as ga
        >>> head = ga.Head([[0, 0], [1, 0], [0, 1], [1, 1]], sympy.eye(4), scale="beta")
        >>> point = ga.output_manifold(head, "u v").at([1, 2])
        >>> point.limit("gaussian_curvature", "beta", to=0), point.limit("gaussian_curvature", "beta")
        (-4, -4/9)
        """
        return limits.limit(limits.read_question(self._site, quantity, parameter, to, None, plane), side)

    def flat_parameters(self) -> flat.FlatParameters:
        """The equations in the parameters under which $R_{abcd} = 0$, as a list.

        The parameters must enter as polynomials or their quotients. The list's ``left_out`` has the
        conditions under which it says nothing, as the rank drops or the map has no value.

        >>> import geomattn as ga
        >>> ga.output_manifold(["u", "v", "a*u^2 + b*u*v + c*v^2"], "u v").flat_parameters()
        [Eq(4*a*c - b**2, 0)]
        """
        return flat.flat_parameters(self._site)

    def _repr_latex_(self) -> str:
        return describe(self._site)

    def __getstate__(self) -> dict[str, object]:
        return without_caches(self)


class Point(Quantities):
    """A manifold's quantities at one point, exactly. ``Manifold.at`` makes these.

    A number whose formula would be too long, as for a head of real size, is a SymPy number that
    ``float`` and ``evalf`` give to any precision.

    >>> import geomattn as ga
    >>> ga.output_manifold(["u", "v", "u*v"], "u v").at([1, 0]).gaussian_curvature
    -1/4
    """

    def __init__(self, site: PointSite) -> None:
        super().__init__(site)
        self.point = site.point

    def series(
        self,
        quantity: str | Tensor,
        parameter: object,
        at: object = 0,
        order: int = 4,
        *,
        side: str | None = None,
        plane: object = None,
    ) -> sympy.Expr | sympy.Array:
        r"""As ``Manifold.series``, but a SymPy expression $\sum_k c_k (p - p_0)^k$ with its O-term.

        >>> import geomattn as ga
        >>> saddle = ga.output_manifold(["u", "v", "a*u*v"], "u v")
        >>> saddle.at([1, 0]).series("gaussian_curvature", "a", order=6)
        -a**2 + 2*a**4 + O(a**6)
        """
        question = limits.read_question(self._site, quantity, parameter, at, limits.read_order(order), plane)
        return limits.series(question, side)

    def __repr__(self) -> str:
        return f"<the quantities at {', '.join(f'{c} = {x}' for c, x in zip(self.coordinates, self.point))}>"
