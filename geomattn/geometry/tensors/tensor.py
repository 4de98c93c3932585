"""Tensors, and their algebra."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.geometry.domain import find_symbol
from geomattn.geometry.lambdify import Lambdified
from geomattn.geometry.maps import ExpressionMap, compose, read_coordinates, symbols_in, vector_map
from geomattn.geometry.setting import Parameters
from geomattn.geometry.site import Located, Site, bare_site, site_of
from geomattn.geometry.sweep import Sweep, has_arrays
from geomattn.geometry.symmetry import Index, Swaps, independent, no_symmetry
from geomattn.geometry.tensors import fields, operations
from geomattn.geometry.tensors.components import Components
from geomattn.geometry.tensors.evaluation import Evaluation
from geomattn.geometry.tensors.recipes import Given, Recipe
from geomattn.lazy import lazy, without_caches
from geomattn.parsing import parse_names
from geomattn.program.constant import Constant, exact
from geomattn.typeset import latex

if TYPE_CHECKING:
    from geomattn.derive import Equation
    from geomattn.geometry.manifold import Manifold
    from geomattn.geometry.quantities import Point


class Tensor(Components):
    r"""Components $T^{a}{}_{b \dots}$ in a chart. Manifolds make these; they are immutable.

    ``t[a, b]`` is a SymPy expression, for numbers or coordinate names. ``sympy.Matrix(t)``,
    ``sympy.latex(t)`` and ``numpy.array(t)`` work too. ``+`` and ``-`` take tensors with the same indices,
    and ``*`` is the tensor product, or a multiple. A result is computed when a component is first read.

    Attributes
    ----------
    indices
        One letter for each axis: ``u`` upper, ``l`` lower. An axis that runs over something other than
        the coordinates, such as the map's output, is ``o`` if upper and ``p`` if lower.
    coordinates, shape

    Examples
    --------
    >>> import geomattn as ga
    >>> gamma = ga.Manifold([[1, 0], [0, "r^2"]], "r t").christoffel
    >>> gamma["t", "r", "t"], gamma.indices
    (1/r, 'ull')
    >>> gamma.subs({"r": 2}).nonzero()
    {(0, 1, 1): -2, (1, 0, 1): 1/2}
    """

    __array_priority__ = 100.0  # so that a NumPy number times a tensor is a tensor

    def __init__(
        self,
        component: Callable[[Index], sympy.Expr] | None,
        coordinates: Sequence[sympy.Symbol],
        indices: str,
        *,
        letter: str = "T",
        symmetry: Callable[[Index], tuple[int, Index]] = no_symmetry,
        shape: Sequence[int] | None = None,
        home: Located | None = None,
        recipe: Recipe | None = None,
    ) -> None:
        self.coordinates, self.indices = tuple(coordinates), indices
        self.shape = (len(coordinates),) * len(indices) if shape is None else tuple(shape)
        self._letter, self._symmetry, self._known = letter, Swaps.of(symmetry, len(self.shape)), {}
        # The site and the recipe give every component. The manifold is kept only to be handed back.
        self._site = bare_site(self.coordinates) if home is None else site_of(home)
        self._made_by, self._manifold = recipe, home
        if component is not None:
            self._component = component

    def _derived(self, recipe: Recipe) -> Tensor:
        return from_recipe(recipe, self._site, self._manifold)

    def _called_like(self, other: Tensor) -> Tensor:
        self._letter, self._name = other._letter, other._name
        return self

    @lazy
    def _component(self) -> Callable[[Index], sympy.Expr]:  # type: ignore[override]
        return self._evaluation.components()

    @lazy
    def _as_formulas(self) -> Given:
        """The components as they stand, which need no manifold."""
        function = ExpressionMap(Constant(np.asarray(self), "the tensor").exact, self.coordinates)
        return Given(function, self.indices, self.shape, self._symmetry)

    @property
    def _recipe(self) -> Recipe:
        return self._made_by or self._as_formulas

    @lazy
    def _evaluation(self) -> Evaluation:
        return Evaluation(self._recipe, self._site)

    def _recipe_on(self, site: Site) -> Recipe:
        """Another metric's quantities can only come as formulas."""
        fields.require_chart(self.coordinates, site.setting.coordinates)
        return self._recipe if self._site.is_bare or self._site.same_as(site) else self._as_formulas

    @property
    def manifold(self) -> Manifold | Point | None:
        """The manifold, or its point, whose $g$ raises and lowers the indices. None if there is no one.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r t").christoffel.manifold
        <Manifold in r, t>
        """
        return cast("Manifold | Point | None", self._manifold)

    def named(self, name: str) -> Tensor:
        """The same tensor, displayed as ``name``.

        >>> import geomattn as ga
        >>> (3 * ga.Manifold([["x^2"]], "x").metric).named("h")
        h[x, x] = 3*x**2
        """
        symbol, *others = parse_names(name, field="the tensor's name")
        if others:
            raise GeomattnError(f"a tensor has one name, but got {name!r:.60}.")
        tensor = Tensor(None, self.coordinates, self.indices, home=self._manifold)
        vars(tensor).update(vars(self), _name=symbol.name, _letter=fields.braced(latex(symbol)))
        return tensor

    def _plus(self, other: object, sign: int) -> Tensor:
        if not isinstance(other, Tensor):
            if type(other) is int and not other:  # as in sum(tensors)
                return self
            if self.shape:
                raise GeomattnError(f"cannot add {other!r:.60} to a tensor. Make it one with M.tensor.")
            other = self._scalar(other)
        if (self.indices, self.shape) != (other.indices, other.shape):
            raise GeomattnError(
                f"cannot add tensors with indices {self.indices!r} and {other.indices!r}, of shapes "
                f"{self.shape} and {other.shape}. Raise or lower indices until they agree."
            )
        site, manifold, (left, right) = together([self, other])
        total = operations.combination([(Fraction(1), left), (Fraction(sign), right)])
        return from_recipe(total, site, manifold)

    def _scalar(self, value: object) -> Tensor:
        value = exact(value, "a tensor's factor", fields.known_symbols(self._site))
        return self._derived(operations.constant(value, self.coordinates))

    def __add__(self, other: object) -> Tensor:
        return self._plus(other, 1)

    def __sub__(self, other: object) -> Tensor:
        return self._plus(other, -1)

    def __rsub__(self, other: object) -> Tensor:
        return -self + other

    def __neg__(self) -> Tensor:
        return self * -1

    def __mul__(self, other: object) -> Tensor:
        if not isinstance(other, Tensor):
            value = exact(other, "a tensor's factor", fields.known_symbols(self._site))
            if value.is_Rational:
                return self._derived(operations.combination([(Fraction(value.p, value.q), self._recipe)]))
            other = self._scalar(value)
        site, manifold, (left, right) = together([self, other])
        return from_recipe(operations.outer(left, right), site, manifold)

    def __truediv__(self, other: object) -> Tensor:
        other = other[()] if isinstance(other, Tensor) and not other.shape else other
        value = exact(other, "a tensor's divisor", fields.known_symbols(self._site))
        if value.is_zero:
            raise GeomattnError("cannot divide a tensor by zero.")
        return self * (1 / value)

    __radd__ = __add__
    __rmul__ = __mul__

    def _moved(self, axes: Sequence[int]) -> Recipe:
        return fields.moved(self._recipe, axes, self._site)

    def raised(self, *axes: int) -> Tensor:
        """$T^{a}{}_{b} = g^{ae} T_{eb}$, on some axes, or on all the lower ones.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r t").tensor([0, 1], "l").raised()
        T[t] = r**(-2)
        """
        return self._derived(self._moved(fields.axes_to_move(axes, self.indices, "l")))._called_like(self)

    def lowered(self, *axes: int) -> Tensor:
        """$T_{ab} = g_{ae} T^{e}{}_{b}$, on some axes, or on all the upper ones.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r t").tensor([0, 1], "u").lowered()
        T[t] = r**2
        """
        return self._derived(self._moved(fields.axes_to_move(axes, self.indices, "u")))._called_like(self)

    def contract(self, first: int = 0, second: int = 1, *, lazy: bool = False) -> Tensor | sympy.Expr:
        """The trace $T^{a}{}_{a}$ over two axes, with the metric between them if they are of one kind.

        A scalar comes as a SymPy expression or, if ``lazy``, as a tensor without indices.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "sin(t)^2"]], "t p").ricci.contract()
        2
        """
        return self._derived(fields.trace(self._recipe, first, second, self._site))._unless_scalar(lazy)

    def _unless_scalar(self, lazy: bool) -> Tensor | sympy.Expr:
        return self if self.shape or lazy else self[()]

    def transposed(self, *order: int) -> Tensor:
        """The axes in another order, as in ``numpy.transpose``: $T_{ba}$ by default.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, 1]], "x y").tensor([[0, "x"], [0, 0]], "ul").transposed()
        T[y, x] = x
        """
        axes = fields.read_axes(order or range(len(self.shape))[::-1], self.indices)
        if len(axes) != len(self.shape):
            raise GeomattnError(f"the order {order} must name each of the {len(self.shape)} axes once.")
        return self._derived(operations.transposed(self._recipe, axes))

    def symmetrised(self, *axes: int) -> Tensor:
        r"""$T_{(ab)} = \frac12 (T_{ab} + T_{ba})$, the mean over all orders of some axes, or of all.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, 1]], "x y").tensor([[0, "x"], [0, 0]], "ll").symmetrised()
        T[x, y] = x/2
        """
        return self._permuted(axes, 1)

    def antisymmetrised(self, *axes: int) -> Tensor:
        r"""$T_{[ab]} = \frac12 (T_{ab} - T_{ba})$, the same mean with the sign of each order.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "sin(t)^2"]], "t p").riemann.antisymmetrised(1, 2, 3)
        T = 0
        """
        return self._permuted(axes, -1)

    def _permuted(self, axes: Sequence[int], sign: int) -> Tensor:
        chosen = fields.read_axes(axes or range(len(self.shape)), self.indices)
        return self._derived(operations.symmetrised(self._recipe, chosen, sign))

    def pullback(
        self, map: object, coordinates: object, *, domain: Mapping[Any, object] | None = None
    ) -> Tensor:
        r"""$\partial_a \phi^i\, \partial_b \phi^j\, T_{ij}(\phi)$, on the manifold ``M.pullback`` gives.

        ``coordinates`` may be that manifold itself. An upper index takes the inverse Jacobian, so it needs
        a change of chart.

        >>> import geomattn as ga
        >>> rotation = ga.Manifold([[1, 0], [0, 1]], "x y").tensor(["-y", "x"], "u")
        >>> rotation.pullback(["r*cos(t)", "r*sin(t)"], "r t")
        T[t] = 1
        """
        fields.require_field(self._site, "pullback")
        operations.require_tensor(self._recipe, "pullback")
        manifold = _whole(self._manifold)
        target = _whole(coordinates)
        if domain is not None and (target is not None or manifold is None):
            raise GeomattnError("domain is for a new manifold, and none is made here. Leave it out.")
        if target is None and manifold is not None:
            target = manifold.pullback(map, coordinates, domain=domain)
        symbols = read_coordinates(coordinates, map) if target is None else target.coordinates
        known = [s for s in fields.known_symbols(self._site) if s not in self.coordinates]
        chart, size = vector_map(map, symbols, symbols=[*known, *symbols_in(map)])
        if size != len(self.coordinates):
            raise GeomattnError(
                f"map has {size} outputs, but the tensor has {len(self.coordinates)} coordinates."
            )
        site = bare_site(symbols) if target is None else site_of(target)
        is_alike = site.setting.values == self._site.setting.values
        function = self._evaluation if is_alike else self._as_formulas.function
        there = Given(compose(function, chart), self.indices, self.shape, self._recipe.swaps)
        recipe = operations.pulled_back(there, Given(chart, "o", (size,)), len(symbols))
        return from_recipe(recipe, site, target)._called_like(self)

    def at(self, point: object, parameters: Parameters = None) -> Tensor | sympy.Expr:
        """The components $T(x)$ at one point, exact, without the closed form.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r t").gradient("a*t").at([2, 0], {"a": 3})
        grad[t] = 3/4
        """
        fields.require_field(self._site, "other point")
        site = self._evaluation.site_at(point, parameters)
        tensor = from_recipe(self._recipe, site, self.manifold and self.manifold._point_at(site))
        return tensor._called_like(self) if self.shape else tensor[()]

    def lambdify(
        self,
        *,
        parameters: Parameters = None,
        backend: str = "numpy",
        digits: int | None = None,
    ) -> Lambdified | Sweep:
        r"""A function of points ``(..., n)``, with the options of ``Manifold.lambdify``.

        It follows the steps that made the tensor, not its closed form. Each component is within
        $10^{-9}$ of its own size; a manifold's own quantities keep the promise of ``Manifold.lambdify``.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r t").hessian("r").lambdify()([2, 0])
        array([[0., 0.],
               [0., 2.]])
        """
        fields.require_field(self._site, "function of points")
        build = partial(self._evaluation.lambdify, backend, digits)
        if has_arrays(parameters):
            together = None if backend == "mpmath" else (self._evaluation.setting, build)
            return Sweep(build, parameters, self.coordinates, together)
        return build(parameters)

    def vanishes(self) -> bool:
        """Whether $T = 0$: proved by exact algebra, or refuted by a ball. If neither, it is an error.

        With parameters or undefined functions, True holds for all of them, and False for some.

        >>> import geomattn as ga
        >>> sphere = ga.Manifold([[1, 0], [0, "sin(t)^2"]], "t p")
        >>> (sphere.ricci - sphere.metric).vanishes(), sphere.ricci.vanishes()
        (True, False)
        """
        return self._evaluation.vanishes()

    def equations(self) -> list[Equation]:
        r"""An `Equation` $T_{ab} = \dots$ for each nonzero independent component, for a derivation's `Step`.

        >>> import geomattn as ga
        >>> [(e.left, e.right) for e in ga.Manifold([["x^2"]], "x").metric.equations()]
        [(g_{x\,x}, x**2)]
        """
        from geomattn.derive import Equation, Label

        manifold, setting = _whole(self._manifold), self._evaluation.setting
        # `recheck` can then compare each component with its numerical value.
        checkable = (
            manifold is not None and setting.parameters == manifold.parameters and not setting.functions
        )
        shown = {self._latex_name(index): (entry, index) for index, entry in self.nonzero().items()}
        return [
            Equation(Label(label), entry, quantity=(manifold, self, index) if checkable else None)  # type: ignore[arg-type]
            for label, (entry, index) in (shown or {self._letter: (0, ())}).items()
        ]

    def _mapped(self, change: Callable[[sympy.Expr], sympy.Expr], manifold: Located | None = None) -> Tensor:
        changed = {index: change(self._entry(index)) for index in independent(self.shape, self._symmetry)}
        tensor = Tensor(
            None, self.coordinates, self.indices, symmetry=self._symmetry, shape=self.shape, home=manifold
        )
        tensor._known = changed
        return tensor._called_like(self)

    def subs(self, *arguments: Any, **options: Any) -> Tensor:
        """$T|_{x = a}$: SymPy's ``subs`` on each component. A name stands for the symbol of that name.

        The metric stays as it was, so the result has no manifold if the metric could depend on the change.

        >>> import geomattn as ga
        >>> ga.Manifold([["a*x^2"]], "x").metric.subs({"a": 3})
        g[x, x] = 3*x**2
        """
        if len(arguments) == 2:
            arguments = ([arguments],)
        try:
            (given,) = arguments
            pairs = [(old, new) for old, new in (given.items() if hasattr(given, "items") else given)]
        except (TypeError, ValueError):
            raise GeomattnError("subs takes an old and a new value, a mapping, or a list of pairs.") from None
        known = {*self.coordinates, *self.free_symbols}
        pairs = [
            (
                find_symbol(old, known, "subs") if isinstance(old, str) else old,
                exact(new, "subs", known) if isinstance(new, str) else new,
            )
            for old, new in pairs
        ]
        of_metric = fields.known_symbols(self._site)
        keeps = self._site.point is None and all(
            isinstance(old, sympy.Symbol) and old not in of_metric for old, _ in pairs
        )
        return self._mapped(lambda entry: entry.subs(pairs, **options), self._manifold if keeps else None)

    def __getstate__(self) -> dict[str, object]:
        try:
            pickle.dumps((self._manifold, self._site, self._made_by))
        except (pickle.PicklingError, AttributeError, TypeError):  # a map that is a lambda
            return without_caches(self._mapped(sympy.S))
        if "_component" in vars(self):
            self.nonzero()  # what has been computed travels along
        return without_caches(self if self._made_by else self._mapped(sympy.S, self._manifold))

    def __copy__(self) -> Tensor:
        return self

    def __deepcopy__(self, memo: object) -> Tensor:
        return self


def _whole(candidate: object) -> Manifold | None:
    """A manifold as it is, and None for anything else, such as one of its points."""
    is_whole = isinstance(candidate, Located) and site_of(candidate).point is None
    return cast("Manifold", candidate) if is_whole else None


def from_recipe(
    recipe: Recipe, site: Site, manifold: Located | None = None, letter: str = "T", name: str = ""
) -> Tensor:
    """A tensor that is computed when first read. ``letter`` is its LaTeX, and ``name`` its plain text."""
    tensor = Tensor(
        None,
        site.setting.coordinates,
        recipe.indices,
        letter=letter,
        symmetry=recipe.swaps,
        shape=recipe.shape,
        home=manifold,
        recipe=recipe,
    )
    tensor._site, tensor._name = site, name
    return tensor


def as_field(field: object, indices: str, site: Site, name: str) -> Recipe:
    """The recipe of a tensor as it is, and of anything else as components with these indices."""
    if not isinstance(field, Tensor):
        return fields.read_field(field, indices, site, name)
    fields.require_field(field._site, "place among fields")
    return field._recipe_on(site)


def as_vector_field(field: object, site: Site) -> Recipe:
    recipe = as_field(field, "u", site, "the vector field")
    if recipe.indices != "u":
        remedy = "Use its raised()." if recipe.indices == "l" else "Give one component for each coordinate."
        raise GeomattnError(f"a vector field has one upper index, but this has {recipe.indices!r}. {remedy}")
    return recipe


def together(tensors: Sequence[Tensor]) -> tuple[Site, Located | None, list[Recipe]]:
    """The site and manifold that tensors share, or else a bare site, and their recipes there."""
    for tensor in tensors:
        fields.require_chart(tensor.coordinates, tensors[0].coordinates)
    placed = [tensor for tensor in tensors if not tensor._site.is_bare]
    if len({tensor._site.point for tensor in placed}) > 1:
        raise GeomattnError(
            "tensors can be combined at one point, or as fields, but these are at different points or "
            "of both sorts. Bring each to the same point with at."
        )
    if placed and all(tensor._site.same_as(placed[0]._site) for tensor in placed):
        site, manifold = placed[0]._site, placed[0]._manifold
    else:
        site, manifold = bare_site(tensors[0].coordinates), None
    return site, manifold, [tensor._recipe_on(site) for tensor in tensors]
