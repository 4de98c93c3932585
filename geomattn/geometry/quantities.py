"""The quantities that a manifold has, both as functions of its coordinates and at one point."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import sympy

from geomattn.errors import GeomattnError
from geomattn.geometry.calculus.recipes import Named
from geomattn.geometry.calculus.roots import root_of_size
from geomattn.geometry.catalogue import Quantity, find_quantity, read_plane
from geomattn.geometry.closed_form import ClosedForm
from geomattn.geometry.setting import Setting
from geomattn.geometry.sources import Gaussian, VaryingGaussian, Weights
from geomattn.geometry.symmetry import Index
from geomattn.geometry.tensor import Tensor
from geomattn.lazy import lazy, without_caches
from geomattn.program.constant import Constant


def to_sympy(scalar: Any) -> sympy.Expr:
    return sympy.Integer(scalar) if isinstance(scalar, int) else scalar.to_sympy()


class Quantities:
    """Every quantity as SymPy, computed on first use. Subclasses say in which exact geometry."""

    _setting: Setting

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

    @lazy
    def _lock(self) -> Any:
        """The exact field keeps tables that one thread at a time may change."""
        return threading.RLock()

    def _closed(self, quantity: Quantity, plane: Constant | None) -> tuple[ClosedForm, list[Any]]:
        """The exact geometry for a quantity, and the plane's vectors in its field."""
        raise NotImplementedError

    def _components(self, quantity: Quantity, plane: Constant | None) -> Callable[[Index], sympy.Expr]:
        with self._lock:
            closed, vectors = self._closed(quantity, plane)
            closed.field.stage = quantity.name
            method = getattr(closed.geometry, quantity.name)
            try:
                scalars = {index: method(*index, *vectors) for index in quantity.independent(self._setting)}
            except ZeroDivisionError:
                what = (
                    "the plane is null or its vectors are parallel"
                    if vectors
                    else "the metric has no inverse"
                )
                raise GeomattnError(f"{quantity.name} is undefined: {what}.") from None

        def component(index: Index) -> sympy.Expr:
            with self._lock:
                closed.field.stage = quantity.name
                return self._to_sympy(scalars[index])

        return component

    def _to_sympy(self, scalar: Any) -> sympy.Expr:
        return to_sympy(scalar)

    def _quantity(self, name: str, plane: Constant | None = None) -> Any:
        quantity = find_quantity(name, self._setting)
        component = self._components(quantity, plane)
        if not quantity.indices:
            return component(())
        return Tensor(
            component,
            self.coordinates,
            quantity.indices,
            letter=quantity.letter,
            symmetry=quantity.symmetry,
            shape=quantity.shape(self._setting),
            home=self,
            recipe=self._recipe(name),
        )

    @lazy
    def _recipes(self) -> dict[str, Named]:
        return {}

    def _recipe(self, name: str) -> Named:
        """The quantity as a part of a tensor's recipe. One object for each, so that it is computed once."""
        quantity = find_quantity(name, self._setting)
        return self._recipes.setdefault(name, Named(quantity, quantity.shape(self._setting)))

    @lazy
    def output(self) -> Tensor:
        r"""The map $\mu^i$.

        >>> import geomattn as ga
        >>> ga.output_manifold(["u", "v", "u*v"], "u v").at([2, 3]).output.tolist()
        [2, 3, 6]
        """
        return self._quantity("output")

    @lazy
    def jacobian(self) -> Tensor:
        r"""$J^i{}_a = \partial_a \mu^i$.

        >>> import geomattn as ga
        >>> ga.output_manifold(["u", "v", "u*v"], "u v").jacobian.tolist()
        [[1, 0], [0, 1], [v, u]]
        """
        return self._quantity("jacobian")

    @lazy
    def metric(self) -> Tensor:
        """The metric $g_{ab}$.

        >>> import geomattn as ga
        >>> ga.output_manifold(["r*cos(t)", "r*sin(t)"], "r t").metric.tolist()
        [[1, 0], [0, r**2]]
        """
        return self._quantity("metric")

    @lazy
    def determinant(self) -> sympy.Expr:
        r"""$\det g$.

        >>> import geomattn as ga
        >>> ga.output_manifold(["u", "v", "u*v"], "u v").determinant
        u**2 + v**2 + 1
        """
        return self._quantity("determinant")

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
        return self._quantity("inverse_metric")

    @lazy
    def christoffel_first_kind(self) -> Tensor:
        r"""$\Gamma_{abc} = \frac12 (\partial_b g_{ac} + \partial_c g_{ab} - \partial_a g_{bc})$.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r t").christoffel_first_kind["t", "r", "t"]
        r
        """
        return self._quantity("christoffel_first_kind")

    @lazy
    def christoffel(self) -> Tensor:
        r"""$\Gamma^a{}_{bc} = g^{ae} \Gamma_{ebc}$.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r t").christoffel["t", "r", "t"]
        1/r
        """
        return self._quantity("christoffel")

    @lazy
    def riemann(self) -> Tensor:
        r"""$R^a{}_{bcd} = \partial_c \Gamma^a_{db} + \Gamma^a_{ce} \Gamma^e_{db} - (c \leftrightarrow d)$.

        >>> import geomattn as ga
        >>> ga.Manifold([["r^2", 0], [0, "r^2*sin(t)^2"]], "t p").riemann["t", "p", "t", "p"]
        sin(t)**2
        """
        return self._quantity("riemann")

    @lazy
    def riemann_lowered(self) -> Tensor:
        """$R_{abcd} = g_{ae} R^e{}_{bcd}$.

        >>> import geomattn as ga
        >>> ga.Manifold([["r^2", 0], [0, "r^2*sin(t)^2"]], "t p").riemann_lowered
        R[t, p, t, p] = r**2*sin(t)**2
        """
        return self._quantity("riemann_lowered")

    @lazy
    def ricci(self) -> Tensor:
        r"""$\mathrm{Ric}_{bd} = R^a{}_{bad}$.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "sin(t)^2"]], "t p").ricci.tolist()
        [[1, 0], [0, sin(t)**2]]
        """
        return self._quantity("ricci")

    @lazy
    def scalar_curvature(self) -> sympy.Expr:
        r"""$R = g^{bd} \mathrm{Ric}_{bd}$, which is 2 on the unit sphere.

        >>> import geomattn as ga
        >>> ga.Manifold([["r^2", 0], [0, "r^2*sin(t)^2"]], "t p").scalar_curvature
        2/r**2
        """
        return self._quantity("scalar_curvature")

    @lazy
    def einstein(self) -> Tensor:
        r"""$G_{ab} = \mathrm{Ric}_{ab} - \frac12 R g_{ab}$.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0, 0], [0, "sin(t)^2", 0], [0, 0, 1]], "t p z").einstein
        G[z, z] = -1
        """
        return self._quantity("einstein")

    @lazy
    def schouten(self) -> Tensor:
        r"""$P_{ab} = (\mathrm{Ric}_{ab} - R g_{ab} / (2n - 2)) / (n - 2)$, for $n \geq 3$.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0, 0], [0, "sin(t)^2", 0], [0, 0, 1]], "t p z").schouten["z", "z"]
        -1/2
        """
        return self._quantity("schouten")

    @lazy
    def weyl(self) -> Tensor:
        r"""$C^a{}_{bcd}$, for $n \geq 3$, which a conformal change of the metric leaves alone.

        $C_{abcd} = R_{abcd} - g_{ac} P_{bd} + g_{ad} P_{bc} + g_{bc} P_{ad} - g_{bd} P_{ac}$.

        >>> import geomattn as ga
        >>> ga.Manifold(sympy.eye(4) / sympy.Symbol("w") ** 2, "x y z w").weyl
        C = 0
        """
        return self._quantity("weyl")

    @lazy
    def gaussian_curvature(self) -> sympy.Expr:
        """$K = R/2$, on a surface.

        >>> import geomattn as ga
        >>> ga.output_manifold(["u", "v", "u*v"], "u v").gaussian_curvature
        -1/(u**2 + v**2 + 1)**2
        """
        return self._quantity("gaussian_curvature")

    @lazy
    def kretschmann(self) -> sympy.Expr:
        """$R_{abcd} R^{abcd}$.

        >>> import geomattn as ga
        >>> ga.Manifold([["r^2", 0], [0, "r^2*sin(t)^2"]], "t p").kretschmann
        4/r**4
        """
        return self._quantity("kretschmann")

    @lazy
    def second_fundamental_form(self) -> Tensor:
        r"""$\mathrm{II}_{ab} = \partial_a \partial_b \mu - \Gamma^c{}_{ab} \partial_c \mu$.

        Each is a vector of outputs, on the last axis.

        >>> import geomattn as ga
        >>> ga.output_manifold(["u", "v", "u*v"], "u v").at([0, 0]).second_fundamental_form["u", "v"]
        [0, 0, 1]
        """
        return self._quantity("second_fundamental_form")

    @lazy
    def mean_curvature(self) -> Tensor:
        r"""The vector $H = g^{ab} \mathrm{II}_{ab} / n$.

        >>> import geomattn as ga
        >>> ga.output_manifold(["cos(t)", "sin(t)"], "t").mean_curvature.tolist()
        [-cos(t), -sin(t)]
        """
        return self._quantity("mean_curvature")

    def sectional_curvature(self, x: Any, y: Any) -> sympy.Expr:
        """$K = R(x, y, x, y) / (g(x, x) g(y, y) - g(x, y)^2)$, for the plane of two tangent vectors.

        >>> import geomattn as ga
        >>> ga.Manifold([["1/s^2", 0], [0, "2/s^2"]], "m s").sectional_curvature([1, 0], [3, 2])
        -1/2
        """
        find_quantity("sectional_curvature", self._setting)
        return self._quantity("sectional_curvature", read_plane(x, y, self._setting))

    def principal_curvatures(self, normal: Any = None, *, lazy: bool = False) -> Any:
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
        from geomattn.geometry.calculus.principal import PrincipalCurvatures  # which needs Manifold

        curvatures = PrincipalCurvatures.read(self, normal)
        return curvatures if lazy else curvatures.exact()

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)
