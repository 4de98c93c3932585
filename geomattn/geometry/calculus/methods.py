"""The methods of tensor calculus that a manifold has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import sympy

from geomattn.errors import GeomattnError
from geomattn.geometry.calculus import fields, operations
from geomattn.geometry.calculus.notation import carry_out
from geomattn.geometry.calculus.recipes import Given, Recipe
from geomattn.geometry.catalogue import QUANTITIES, find_quantity
from geomattn.geometry.maps import Composition
from geomattn.geometry.quantities import Quantities
from geomattn.geometry.tensor import Tensor
from geomattn.numeric.jet import Jet


class Calculus(Quantities):
    """Where a method takes a field, that is a `Tensor`, a formula, or a function of the coordinates.

    A scalar result is a SymPy expression. With ``lazy=True`` it is a tensor without indices, whose ``at``
    and ``lambdify`` need no closed form.
    """

    def _tensor(self, recipe: Recipe, letter: str = "T", name: str = "") -> Tensor:
        tensor = Tensor._of(recipe, self, self.coordinates, letter)
        tensor._name = name
        return tensor

    def _result(self, tensor: Tensor, lazy: bool) -> Any:
        return tensor if tensor.shape or lazy else tensor[()]

    def _adopted(self, tensor: Tensor) -> Recipe:
        fields.require_chart(tensor, self.coordinates)
        fields.require_field(tensor, "place among fields")
        return fields.adopted(tensor, self)

    def _field(self, field: Any, indices: str, name: str) -> Recipe:
        """A tensor as it is, and anything else as components with these indices."""
        return (
            self._adopted(field)
            if isinstance(field, Tensor)
            else fields.read_field(field, indices, self, name)
        )

    def _vector(self, vector: Any) -> Recipe:
        recipe = self._field(vector, "u", "the vector field")
        if recipe.indices != "u":
            remedy = (
                "Use its raised()." if recipe.indices == "l" else "Give one component for each coordinate."
            )
            raise GeomattnError(
                f"a vector field has one upper index, but this has {recipe.indices!r}. {remedy}"
            )
        return recipe

    def tensor(self, components: Any, indices: str | None = None, *, name: str | None = None) -> Tensor:
        """A tensor field $T^{a}{}_{b}(x)$ on this manifold.

        Parameters
        ----------
        components
            Nested lists or an array of numbers and formulas; a function of the coordinates, written with
            ``geomattn.ops``; or a tensor of another manifold in the same coordinates.
        indices
            ``u`` or ``l`` for each axis: ``"u"`` is a vector field. A scalar field has none.
        name
            The letter to display.

        Examples
        --------
        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, 1]], "x y").tensor(["-y", "x"], "u", name="X")
        X[x] = -y
        X[y] = x
        """
        recipe = self._field(components, "" if indices is None else indices, "components")
        if indices not in (None, recipe.indices):
            raise GeomattnError(
                f"this tensor has indices {recipe.indices!r}, not {indices!r}. Use raised or lowered."
            )
        tensor = self._tensor(recipe)
        if isinstance(components, Tensor):
            tensor._called_like(components)
        tensor._evaluation.setting  # noqa: B018, which refuses symbols that only look like the manifold's
        return tensor if name is None else tensor.named(name)

    def quantity(self, name: str) -> Tensor:
        """One of the manifold's quantities, such as $R$, as a tensor whose closed form is not computed yet.

        Start from this where the closed form is too large, and finish with ``at`` or ``lambdify``.

        >>> import geomattn as ga
        >>> saddle = ga.output_manifold(["u", "v", "u*v"], "u v")
        >>> saddle.gradient(saddle.quantity("gaussian_curvature")).at([1, 0])
        grad[u] = 1/2
        """
        if name == "volume_element":
            determinant = self.quantity("determinant")._evaluation
            return self._tensor(Given(Composition(_root_of_size, determinant), "", ()), r"\sqrt{|g|}", name)
        if name in ("sectional_curvature", "principal_curvatures"):
            raise GeomattnError(f"{name} is no tensor. Call M.{name}, or pass its name to M.lambdify.")
        find_quantity(name, self._setting)
        return self._tensor(self._recipe(name), QUANTITIES[name].letter)

    def contract(self, notation: str, /, *, lazy: bool = False, **operands: Any) -> Any:
        r"""``geomattn.contract`` on this manifold, where its own letters need no value.

        They are ``g``, ``delta``, ``Gamma``, ``R`` (Riemann, Ricci or scalar), ``Ric``, ``G`` (Einstein),
        ``P`` (Schouten), ``C`` (Weyl), and a map's ``J``, ``II`` and ``H``: $G_{ab}$ is ``"G_{ab}"``.

        >>> import geomattn as ga
        >>> ga.Manifold([["r^2", 0], [0, "r^2*sin(t)^2"]], "t p").contract("R_{abcd} R^{abcd}")
        4/r**4
        """
        return carry_out(notation, operands, self, lazy)

    def covariant_derivative(self, field: Any, along: Any = None, *, lazy: bool = False) -> Any:
        r"""$\nabla_c T^a{}_b = \partial_c T^a{}_b + \Gamma^a{}_{ec} T^e{}_b - \Gamma^e{}_{bc} T^a{}_e$.

        The new index $c$ is the last, as in $T^a{}_{b;c}$. With a vector field ``along`` it is
        $X^c \nabla_c T$.

        >>> import geomattn as ga
        >>> polar = ga.Manifold([[1, 0], [0, "r^2"]], "r t")
        >>> polar.covariant_derivative(polar.tensor([0, 1], "u"), along=[0, 1]).nonzero()
        {(0,): -r}
        """
        recipe = self._nabla(self._field(field, "", "the field"))
        if along is not None:
            recipe = operations.along(recipe, self._vector(along))
        letter, name = (field._letter, field._plain_letter) if isinstance(field, Tensor) else ("f", "f")
        return self._result(self._tensor(recipe, rf"(\nabla {letter})", f"∇{name}"), lazy)

    def _nabla(self, recipe: Recipe) -> Recipe:
        return operations.covariant_derivative(recipe, self._recipe("christoffel"))

    def lie_derivative(self, field: Any, along: Any, *, lazy: bool = False) -> Any:
        r"""The Lie derivative along a vector field $X$. Of a vector field $Y$ it is the bracket $[X, Y]$.

        $\mathcal{L}_X T^a{}_b = X^e \partial_e T^a{}_b - T^e{}_b \partial_e X^a + T^a{}_e \partial_b X^e$.

        >>> import geomattn as ga
        >>> plane = ga.Manifold([[1, 0], [0, 1]], "x y")
        >>> plane.lie_derivative(plane.metric, along=["x", 0]).nonzero()
        {(0, 0): 2}
        """
        recipe = operations.lie_derivative(self._field(field, "", "the field"), self._vector(along))
        letter, name = (field._letter, field._plain_letter) if isinstance(field, Tensor) else ("f", "f")
        return self._result(self._tensor(recipe, rf"(\mathcal{{L}} {letter})", f"L{name}"), lazy)

    def is_killing(self, vector: Any) -> bool:
        r"""Whether $\mathcal{L}_X g = 0$, proved or refuted as by ``Tensor.vanishes``.

        >>> import geomattn as ga
        >>> plane = ga.Manifold([[1, 0], [0, 1]], "x y")
        >>> plane.is_killing(["-y", "x"]), plane.is_killing(["y", "x"])
        (True, False)
        """
        return self.lie_derivative(self.quantity("metric"), vector).vanishes()

    def gradient(self, field: Any) -> Tensor:
        r"""$\nabla^a f = g^{ab} \partial_b f$. Of a tensor, the new index is the last.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r t").gradient("t")
        grad[t] = r**(-2)
        """
        recipe = self._nabla(self._field(field, "", "the field"))
        return self._tensor(fields.moved(recipe, [len(recipe.shape) - 1], self), r"\mathrm{grad}")

    def divergence(self, field: Any, axis: int = -1, *, lazy: bool = False) -> Any:
        r"""$\nabla_a X^a$; of a tensor, $\nabla_b T^{ab}$ on ``axis``, which is raised if it is lower.

        Plain components are those of a vector field.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r t").divergence(["r", 0])
        2
        """
        recipe = self._field(field, "u", "the vector field")
        (axis,) = fields.read_axes([axis], recipe.indices)
        if recipe.indices[axis] not in "ul":
            raise GeomattnError(f"axis {axis} does not run over the coordinates. Name another with axis=.")
        total = self._tensor(self._nabla(recipe)).contract(axis, -1, lazy=True)
        return self._result(self._tensor(total._recipe, r"\mathrm{div}"), lazy)

    def hessian(self, field: Any) -> Tensor:
        r"""$\nabla_b \nabla_a f = \partial_a \partial_b f - \Gamma^c{}_{ab} \partial_c f$, on the last axes.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r t").hessian("r")
        Hess[t, t] = r
        """
        recipe = operations.hessian(self._field(field, "", "the field"), self._recipe("christoffel"))
        return self._tensor(recipe, r"\mathrm{Hess}")

    def laplacian(self, field: Any, *, lazy: bool = False) -> Any:
        r"""The Laplace-Beltrami operator $\Delta f = g^{ab} \nabla_a \nabla_b f$, also of a tensor.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "sin(t)^2"]], "t p").laplacian("cos(t)")
        -2*cos(t)
        """
        total = self.hessian(field).contract(-2, -1, lazy=True)
        return self._result(self._tensor(total._recipe, r"\Delta"), lazy)

    def _lambdify_field(self, field: Any, plane: Any, **options: Any) -> Callable[[Any], Any] | None:
        """The function for what is not in the table of quantities, or None for what is."""
        if not isinstance(field, str):
            if not isinstance(field, Tensor | sympy.Expr):
                return None
            field = self.tensor(field)
        elif field == "volume_element":
            field = self.quantity(field)
        elif field == "principal_curvatures":
            field = self.principal_curvatures(lazy=True)
        else:
            return None
        if plane is not None:
            raise GeomattnError("plane applies to sectional_curvature alone. Leave it out.")
        return field.lambdify(**options)


def _root_of_size(x: Jet) -> Jet:
    return abs(x).apply("sqrt")
