"""The manifold: a metric in a chart, and everything that is reached from it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.geometry import regions
from geomattn.geometry.analysis import Analysis
from geomattn.geometry.geodesics import navigation
from geomattn.geometry.geodesics.connection import LeviCivita
from geomattn.geometry.geodesics.geodesic import Geodesic, geodesic_equations
from geomattn.geometry.lambdify import Lambdified
from geomattn.geometry.maps import ExpressionMap, read_coordinates, read_map_into, symbols_in
from geomattn.geometry.matrices import read_symmetric
from geomattn.geometry.metric_sources import GivenMetric
from geomattn.geometry.parameters import limits
from geomattn.geometry.parameters.pieces import Pieces
from geomattn.geometry.point import PointSite, read_point
from geomattn.geometry.quantities import Point, Quantities
from geomattn.geometry.quantity_table import QUANTITIES, find_quantity, read_plane
from geomattn.geometry.rank import (
    degenerate_error,
    witness_at_point,
)
from geomattn.geometry.setting import Parameters, Setting
from geomattn.geometry.site import Site
from geomattn.geometry.sweep import Sweep, has_arrays
from geomattn.geometry.tensors import fields, operations
from geomattn.geometry.tensors.contraction import carry_out
from geomattn.geometry.tensors.evaluation import volume_element
from geomattn.geometry.tensors.principal_curvatures import PrincipalCurvatures
from geomattn.geometry.tensors.recipes import Recipe
from geomattn.geometry.tensors.tensor import Tensor, as_field, as_vector_field, from_recipe
from geomattn.geometry.verdict import Verdict
from geomattn.lazy import lazy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from geomattn.derive import Derivation
    from geomattn.indexed.formula import Formula


class Manifold(Quantities):
    r"""A metric $g_{ab}(x)$ of any signature. Immutable; each result is computed once, on first use.

    Where a method takes a field, that is a `Tensor`, a formula, or a function of the coordinates. A scalar
    result is a SymPy expression or, with ``lazy=True``, a tensor without indices, whose ``at`` and
    ``lambdify`` need no closed form. Geodesics and transport work in floats.

    Parameters
    ----------
    metric
        A symmetric matrix of numbers, SymPy expressions, or formulas in strings.
    coordinates
        Names such as ``"t p"``, or SymPy symbols. Every other symbol is a parameter.
    domain
        Open ranges by name, for coordinates and parameters, such as ``{"t": (0, "pi")}``.
    work_limit
        The most products of two terms that one closed form may take.

    Examples
    --------
    >>> sphere = Manifold([["1", "0"], ["0", "sin(t)^2"]], "t p", domain={"t": (0, "pi")})
    >>> sphere.riemann[0, 1, 0, 1], sphere.scalar_curvature
    (sin(t)**2, 2)
    >>> sphere.flatness().status
    'curved'
    """

    def __init__(
        self,
        metric: object,
        coordinates: object,
        *,
        domain: Mapping[Any, object] | None = None,
        work_limit: float | None = None,
    ) -> None:
        if not isinstance(metric, Setting):  # which is how `from_setting` and subclasses make one
            symbols = read_coordinates(coordinates, metric)
            known = [*symbols_in(metric), *symbols]
            matrix = read_symmetric(metric, "metric", len(symbols), "coordinate", known)
            metric = Setting(GivenMetric(ExpressionMap(matrix.exact, symbols)), symbols, domain, work_limit)
        super().__init__(Site(metric))

    @property
    def parameters(self) -> tuple[sympy.Symbol, ...]:
        """The symbols $a$ of $g(x; a)$ other than the coordinates, in alphabetical order.

        >>> Manifold([["r^2", 0], [0, "r^2*sin(t)^2"]], "t p").parameters
        (r,)
        """
        return self._setting.parameters

    @property
    def domain(self) -> dict[sympy.Symbol, tuple[sympy.Expr, sympy.Expr]]:
        r"""The range $(\mathrm{low}, \mathrm{high})$ of each symbol that was given one.

        >>> Manifold([[1, 0], [0, "sin(t)^2"]], "t p", domain={"t": (0, "pi")}).domain
        {t: (0, pi)}
        """
        return {s: ends for s, ends in self._setting.domain.ranges.items() if s not in self._setting.values}

    def subs(self, parameters: Parameters) -> Manifold:
        """The manifold on which some parameters have values: $g(x; a)$ at a given $a$.

        >>> Manifold([["r^2", 0], [0, "r^2*sin(t)^2"]], "t p").subs({"r": 2}).gaussian_curvature
        1/4
        """
        setting = self._setting.given(parameters)
        return self if setting is self._setting else from_setting(setting)

    def at(self, point: object, parameters: Parameters = None) -> Point:
        """The same quantities at one point $x$, exact, without the closed form.

        >>> Manifold([[1, 0], [0, "1 + a*u^2"]], "u v").at([0, 0]).gaussian_curvature
        -a
        """
        setting = self._setting.given(parameters)
        return Point(PointSite(setting, read_point(point, setting)))

    def flatness(self, parameters: Parameters = None) -> Verdict:
        """A proof that $R_{abcd} = 0$, or that it is not. A rank-deficient map gets its image's verdict.

        >>> Manifold([[1, 0], [0, "r^2"]], "r t").flatness().status
        'flat'
        """
        return self.subs(parameters)._site.analysis.verdict

    def rank(self, parameters: Parameters = None) -> int:
        r"""$\operatorname{rank} g$ at a generic point, proved from both sides.

        >>> Manifold([[1, 1], [1, "1 + a"]], "u v").rank({"a": 0})
        1
        """
        rank = self.subs(parameters)._site.analysis.rank
        if rank.lower < rank.upper:
            raise GeomattnError(
                f"the rank is at least {rank.lower}, but could not be proved to be less than {rank.upper}. "
                "Drop the redundant coordinates yourself, or raise work_limit."
            )
        return rank.lower

    def reduced(self, *, at: object = None, parameters: Parameters = None) -> Manifold:
        r"""A chart on the image of a rank-deficient map: $\operatorname{rank} g$ of the coordinates.

        The others are frozen at the point ``at``, or else at the origin if the rank is full there.
        With kinks a chart may cover only a part of the image. The default one then holds a curved
        part if there is one, and a flat verdict on any states the restriction.

        >>> import geomattn as ga
        >>> ga.output_manifold(["u + w", "v", "(u + w)*v"], "u v w").reduced().coordinates
        (u, v)
        """
        manifold = self.subs(parameters)
        setting, analysis, rank = manifold._setting, manifold._site.analysis, manifold.rank()
        point = None if at is None else read_point(at, setting)
        if rank == self.dimension:
            return manifold
        if not (rank and setting.source.image):
            raise degenerate_error(setting, analysis.rank.witness)
        if point is None:
            witness = analysis.chart_witness
            return from_setting(analysis.chart_at(witness.kept, witness.values))
        witness = witness_at_point(setting, point, rank)
        if len(witness.kept) < rank:
            raise degenerate_error(setting, witness, where=f" at {point}")
        return from_setting(analysis.chart_at(witness.kept, dict(zip(self.coordinates, point))))

    def pullback(
        self, map: object, coordinates: object, *, domain: Mapping[Any, object] | None = None
    ) -> Manifold:
        r"""The metric $\partial_a \phi^i\, g_{ij}(\phi)\, \partial_b \phi^j$ along a map $\phi$ into $x$.

        ``map`` is a callable or a list of formulas in the new coordinates. A change of chart is one.

        >>> Manifold([[1, 0], [0, 1]], "x y").pullback(["r*cos(t)", "r*sin(t)"], "r t").metric
        g[r, r] = 1
        g[t, t] = r**2
        """
        setting = self._setting
        symbols, chart = read_map_into(self.dimension, map, coordinates, setting.symbols)
        inherited = {
            symbol: ends
            for symbol, ends in setting.domain.ranges.items()
            if symbol in setting.symbols and not any(end.has(*self.coordinates) for end in ends)
        }
        ranges = {symbol.name: ends for symbol, ends in inherited.items()} | dict(domain or {})
        return from_setting(setting.pulled_back(chart, symbols, ranges, inherited))

    def lambdify(
        self,
        quantity: str | Tensor | sympy.Expr,
        *,
        parameters: Parameters = None,
        backend: str = "numpy",
        digits: int | None = None,
        plane: object = None,
    ) -> Callable[[Any], Any]:
        r"""A quantity as a function of points of shape ``(..., n)``; a tensor adds trailing axes.

        A curvature is within $10^{-9} \max(|R|, 1/\ell^2)$, with $\ell^2 = \max(1, \|g\|, \|\mu\|^2)$.
        Singular points give NaN and one ``SingularPointWarning``.

        Parameters
        ----------
        quantity
            The name of an attribute, such as ``"scalar_curvature"``; or a tensor, or a SymPy expression.
        parameters
            A value for each parameter, or an array that broadcasts against the points' leading axes.
        backend
            ``"numpy"``; ``"numba"``, compiled and threaded; or ``"mpmath"``, correct to ``digits``.
        digits
            For mpmath; by default its working precision.
        plane
            For ``"sectional_curvature"``, the two tangent vectors.

        Examples
        --------
        >>> Manifold([[1, 0], [0, "exp(2*u)"]], "u v").lambdify("gaussian_curvature")([[0, 0], [400, 1]])
        array([-1., -1.])
        """
        field: Tensor | PrincipalCurvatures
        if isinstance(quantity, Tensor | sympy.Expr):
            field = self.tensor(quantity)
        elif isinstance(quantity, str) and quantity == "volume_element":
            field = self.quantity(quantity)
        elif isinstance(quantity, str) and quantity == "principal_curvatures":
            field = PrincipalCurvatures.read(self._site, None)
        else:
            build = partial(self._lambdified, quantity, plane, backend, digits)
            if has_arrays(parameters):
                together = None if backend == "mpmath" else (self._setting, build)
                return Sweep(build, parameters, self.coordinates, together)
            return build(parameters)
        if plane is not None:
            raise GeomattnError("plane applies to sectional_curvature alone. Leave it out.")
        return field.lambdify(parameters=parameters, backend=backend, digits=digits)

    def _lambdified(
        self,
        name: str,
        plane: object,
        backend: str,
        digits: int | None,
        parameters: Parameters,
        swept: Sequence[sympy.Symbol] = (),
    ) -> Lambdified:
        site = self.subs(parameters)._site
        found, vectors = find_quantity(name, site.setting), read_plane(name, plane, site.setting)
        function = Lambdified(site.setting, found, vectors, backend, digits, swept)
        if found.needs_inverse:
            site.analysis.require_regular()
        return function

    def formula(self, name: str | Tensor) -> Formula:
        """A quantity in named pieces, such as weights and gates, which needs no closed form.

        >>> Manifold([[1, 0], [0, "exp(2*u)"]], "u v").formula("gaussian_curvature").expression
        -1
        """
        from geomattn.derive.manifolds.named_formula import named_formula

        return named_formula(self, name)

    def series(
        self,
        quantity: str | Tensor,
        parameter: object,
        at: object = 0,
        order: int = 4,
        *,
        side: str | None = None,
        plane: object = None,
    ) -> Formula:
        r"""A quantity's terms $c_k(x) (p - p_0)^k$ for $k$ below ``order``, exact, without the closed form.

        The formula's ``expression`` is the series with its O-term. Long coefficients are in named pieces.
        ``at`` may be ``"inf"``, for a series in $1/p$. ``side`` and ``plane`` are as for ``limit``.

        >>> Manifold([[1, 0], [0, "1 + a*u^2"]], "u v").series("gaussian_curvature", "a", order=3)
        K = -a + 2*a**2*u**2 + O(a**3)
        """
        from geomattn.derive.manifolds.series_formula import series_formula

        question = limits.read_question(self._site, quantity, parameter, at, limits.read_order(order), plane)
        pieces = Pieces()
        return series_formula(question, limits.series(question, side, pieces), pieces.definitions)

    def derivation(
        self,
        *,
        title: str | None = None,
        at: object = None,
        parameters: Parameters = None,
        sections: str | Sequence[str] | None = None,
        notation: str = "matrix",
        letters: str | Sequence[str] | None = None,
    ) -> Derivation:
        r"""The steps from the map or metric to $R$ and the verdict, with numbers ``at`` a point.

        ``geomattn.derive.derive_manifold`` describes the options.

        >>> bool(Manifold([[1, 0], [0, "r^2"]], "r t").derivation().steps)
        True
        """
        from geomattn.derive import derive_manifold

        return derive_manifold(
            self,
            title=title,
            at=at,
            parameters=parameters,
            sections=sections,
            notation=notation,
            letters=letters,
        )

    def plot(self, *arguments: Any, **options: Any) -> Figure:
        """Draw the curvature $R$ over a slice; ``geomattn.plot.curvature`` has the options.

        >>> figure = Manifold([[1, 0], [0, "1 + u^2"]], "u v").plot(resolution=8)
        >>> type(figure).__name__
        'Figure'
        """
        from geomattn.plot import curvature

        return curvature(self, *arguments, **options)

    def tensor(self, components: object, indices: str | None = None, *, name: str | None = None) -> Tensor:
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
        recipe = as_field(components, "" if indices is None else indices, self._site, "components")
        if indices not in (None, recipe.indices):
            raise GeomattnError(
                f"this tensor has indices {recipe.indices!r}, not {indices!r}. Use raised or lowered."
            )
        tensor = self._derived(recipe)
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
            return self._derived(volume_element(self._site), r"\sqrt{|g|}", name)
        if name in ("sectional_curvature", "principal_curvatures"):
            raise GeomattnError(f"{name} is no tensor. Call M.{name}, or pass its name to M.lambdify.")
        return self._derived(fields.quantity(self._site, name), QUANTITIES[name].letter)

    def contract(self, notation: str, /, *, lazy: bool = False, **operands: object) -> Tensor | sympy.Expr:
        r"""``geomattn.contract`` on this manifold, where its own letters need no value.

        They are ``g``, ``delta``, ``Gamma``, ``R`` (Riemann, Ricci or scalar), ``Ric``, ``G`` (Einstein),
        ``P`` (Schouten), ``C`` (Weyl), and a map's ``J``, ``II`` and ``H``: $G_{ab}$ is ``"G_{ab}"``.

        >>> import geomattn as ga
        >>> ga.Manifold([["r^2", 0], [0, "r^2*sin(t)^2"]], "t p").contract("R_{abcd} R^{abcd}")
        4/r**4
        """
        return carry_out(notation, operands, self, lazy)

    def covariant_derivative(
        self, field: object, along: object = None, *, lazy: bool = False
    ) -> Tensor | sympy.Expr:
        r"""$\nabla_c T^a{}_b = \partial_c T^a{}_b + \Gamma^a{}_{ec} T^e{}_b - \Gamma^e{}_{bc} T^a{}_e$.

        The new index $c$ is the last, as in $T^a{}_{b;c}$. With a vector field ``along`` it is
        $X^c \nabla_c T$.

        >>> import geomattn as ga
        >>> polar = ga.Manifold([[1, 0], [0, "r^2"]], "r t")
        >>> polar.covariant_derivative(polar.tensor([0, 1], "u"), along=[0, 1]).nonzero()
        {(0,): -r}
        """
        recipe = fields.covariant_derivative(self._field(field), self._site)
        if along is not None:
            recipe = operations.along(recipe, as_vector_field(along, self._site))
        letter, name = _letters(field)
        return self._derived(recipe, rf"(\nabla {letter})", f"∇{name}")._unless_scalar(lazy)

    def lie_derivative(self, field: object, along: object, *, lazy: bool = False) -> Tensor | sympy.Expr:
        r"""The Lie derivative along a vector field $X$. Of a vector field $Y$ it is the bracket $[X, Y]$.

        $\mathcal{L}_X T^a{}_b = X^e \partial_e T^a{}_b - T^e{}_b \partial_e X^a + T^a{}_e \partial_b X^e$.

        >>> import geomattn as ga
        >>> plane = ga.Manifold([[1, 0], [0, 1]], "x y")
        >>> plane.lie_derivative(plane.metric, along=["x", 0]).nonzero()
        {(0, 0): 2}
        """
        recipe = operations.lie_derivative(self._field(field), as_vector_field(along, self._site))
        letter, name = _letters(field)
        return self._derived(recipe, rf"(\mathcal{{L}} {letter})", f"L{name}")._unless_scalar(lazy)

    def is_killing(self, vector: object) -> bool:
        r"""Whether $\mathcal{L}_X g = 0$, proved or refuted as by ``Tensor.vanishes``.

        >>> import geomattn as ga
        >>> plane = ga.Manifold([[1, 0], [0, 1]], "x y")
        >>> plane.is_killing(["-y", "x"]), plane.is_killing(["y", "x"])
        (True, False)
        """
        return self.lie_derivative(self.quantity("metric"), vector).vanishes()

    def gradient(self, field: object) -> Tensor:
        r"""$\nabla^a f = g^{ab} \partial_b f$. Of a tensor, the new index is the last.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r t").gradient("t")
        grad[t] = r**(-2)
        """
        recipe = fields.covariant_derivative(self._field(field), self._site)
        return self._derived(fields.moved(recipe, [len(recipe.shape) - 1], self._site), r"\mathrm{grad}")

    def divergence(self, field: object, axis: int = -1, *, lazy: bool = False) -> Tensor | sympy.Expr:
        r"""$\nabla_a X^a$; of a tensor, $\nabla_b T^{ab}$ on ``axis``, which is raised if it is lower.

        Plain components are those of a vector field.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r t").divergence(["r", 0])
        2
        """
        recipe = fields.divergence(as_field(field, "u", self._site, "the vector field"), axis, self._site)
        return self._derived(recipe, r"\mathrm{div}")._unless_scalar(lazy)

    def hessian(self, field: object) -> Tensor:
        r"""$\nabla_b \nabla_a f = \partial_a \partial_b f - \Gamma^c{}_{ab} \partial_c f$, on the last axes.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r t").hessian("r")
        Hess[t, t] = r
        """
        recipe = operations.hessian(self._field(field), fields.quantity(self._site, "christoffel"))
        return self._derived(recipe, r"\mathrm{Hess}")

    def laplacian(self, field: object, *, lazy: bool = False) -> Tensor | sympy.Expr:
        r"""The Laplace-Beltrami operator $\Delta f = g^{ab} \nabla_a \nabla_b f$, also of a tensor.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "sin(t)^2"]], "t p").laplacian("cos(t)")
        -2*cos(t)
        """
        recipe = fields.trace(self.hessian(field)._recipe, -2, -1, self._site)
        return self._derived(recipe, r"\Delta")._unless_scalar(lazy)

    def _field(self, field: object) -> Recipe:
        return as_field(field, "", self._site, "the field")

    def _derived(self, recipe: Recipe, letter: str = "T", name: str = "") -> Tensor:
        return from_recipe(recipe, self._site, self, letter, name)

    @lazy
    def geodesic_equations(self) -> tuple[sympy.Eq, ...]:
        r"""$\ddot x^a = -\Gamma^a{}_{bc} \dot x^b \dot x^c$, in functions of $t$, or of $s$ if $t$ is taken.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r p").geodesic_equations[0]
        Eq(Derivative(r(t), (t, 2)), r(t)*Derivative(p(t), t)**2)
        """
        return geodesic_equations(self._setting, self.christoffel.nonzero())

    def geodesic(
        self,
        point: object,
        velocity: object = None,
        *,
        to: object = None,
        via: object = None,
        parameters: Parameters = None,
    ) -> Geodesic:
        r"""The geodesic $x(t)$ from $x(0)$ = ``point``: with a first ``velocity``, or ``to`` a point $x(1)$.

        One between two points is shorter than all nearby paths, and no longer than the straight line in
        the chart or any other path that the search met. It need not be the shortest of all. ``via`` lists
        points of a route to start the search from, in place of that line.

        >>> import geomattn as ga
        >>> half_plane = ga.Manifold([["1/y^2", 0], [0, "1/y^2"]], "x y", domain={"y": (0, None)})
        >>> half_plane.geodesic([0, 4], to=[6, 4])(0.5).round(8)
        array([3., 5.])
        """
        return navigation.geodesic(self.subs(parameters)._connection, point, velocity, to, via)

    def exp(self, point: object, velocity: object, *, parameters: Parameters = None) -> np.ndarray:
        r"""$\exp_x(v)$: where the geodesic from $x$ with velocity $v$ is at time 1. Leading axes broadcast.

        >>> import geomattn as ga
        >>> ga.Manifold([["1/s^2"]], "s").exp([1], [1]).round(8)
        array([2.71828183])
        """
        return navigation.exp(self.subs(parameters)._connection, point, velocity)

    def log(
        self, point: object, to: object, *, via: object = None, parameters: Parameters = None
    ) -> np.ndarray:
        r"""$\log_x(y)$: the first velocity of ``geodesic(x, to=y)``, so that $\exp_x(\log_x y) = y$.

        >>> import geomattn as ga
        >>> ga.Manifold([["1/s^2"]], "s").log([1], ["exp(2)"]).round(8)
        array([2.])
        """
        return navigation.log(self.subs(parameters)._connection, point, to, via)

    def distance(
        self, point: object, to: object, *, via: object = None, parameters: Parameters = None
    ) -> float | np.ndarray:
        r"""The length $\|\log_x y\|$ of ``geodesic(x, to=y)``, which says in what sense it is the shortest.

        >>> import geomattn as ga
        >>> ga.families.poisson().distance([1], [[4], [9]]).round(8)
        array([2., 4.])
        """
        return navigation.distance(self.subs(parameters)._connection, point, to, via)

    def parallel_transport(
        self, vector: object, path: object, *, parameters: Parameters = None
    ) -> np.ndarray:
        r"""A vector, or rows of vectors, carried along a path by $\dot V^a = -\Gamma^a{}_{bc} \dot x^b V^c$.

        ``path`` is a list of corners, joined by straight lines in the chart; a geodesic, or a list of them;
        or formulas in $t$, or a function of $t$, for $0 \le t \le 1$.

        >>> import geomattn as ga
        >>> polar = ga.Manifold([[1, 0], [0, "r^2"]], "r p")
        >>> polar.parallel_transport([1, 0], [2, "t*pi/3"]).round(8)
        array([ 0.5      , -0.4330127])
        """
        return navigation.parallel_transport(self.subs(parameters)._connection, vector, path)

    def holonomy(self, loop: object, *, parameters: Parameters = None) -> np.ndarray:
        r"""The matrix $P^a{}_b$ that takes a vector to its transport around a closed path.

        ``loop`` is a path as for ``parallel_transport``. A list of corners closes itself.

        >>> import geomattn as ga
        >>> polar = ga.Manifold([[1, 0], [0, "r^2"]], "r p")
        >>> np.allclose(polar.holonomy([[1, 0], [2, 0], [2, 1]]), np.eye(2))
        True
        """
        return navigation.holonomy(self.subs(parameters)._connection, loop)

    def holonomy_angle(self, loop: object, *, parameters: Parameters = None) -> float:
        r"""On a surface, the angle in $[-\pi, \pi]$ by which a loop turns vectors.

        For an anticlockwise loop it is $\iint K\, dA$ over the inside, up to whole turns.

        >>> import geomattn as ga
        >>> sphere = ga.Manifold([[1, 0], [0, "sin(t)^2"]], "t p")
        >>> round(sphere.holonomy_angle([["pi/3", 0], ["pi/2", 0], ["pi/2", 1], ["pi/3", 1]]), 8)
        0.5
        """
        return navigation.holonomy_angle(self.subs(parameters)._connection, loop)

    def bounds(
        self,
        quantity: str | Tensor | sympy.Expr,
        *,
        over: regions.Ranges,
        tolerance: float = 1e-6,
        parameters: Parameters = None,
        max_boxes: int | None = None,
    ) -> regions.Bounds:
        r"""Proved enclosures of the least and the greatest value of a scalar on a closed box.

        Parameters
        ----------
        quantity
            A name such as ``"gaussian_curvature"``, a component such as ``"metric[u, v]"``, or a formula
            in those, the coordinates and the parameters.
        over
            A range ``(low, high)`` for each coordinate, and for each parameter that has no value.
        tolerance
            An enclosure's width is at most $\mathrm{tolerance} \cdot \max(1, |\mathrm{value}|)$.
        max_boxes
            The most boxes to examine. At the limit the enclosures still hold, but are wider.

        Examples
        --------
        >>> import geomattn as ga
        >>> saddle = ga.output_manifold(["u", "v", "u*v"], "u v")
        >>> low, high = saddle.bounds("gaussian_curvature", over={"u": (-1, 1), "v": (-1, 1)}).minimum
        >>> low <= -1 <= high, high - low <= 1e-6
        (True, True)
        """
        return regions.bounds(self.subs(parameters), quantity, over, tolerance, max_boxes)

    def prove(
        self,
        claim: str | sympy.Basic,
        *,
        over: regions.Ranges | None = None,
        parameters: Parameters = None,
        max_boxes: int | None = None,
    ) -> regions.Decision:
        """Prove or refute an inequality, such as $K < 0$, on a closed box or else on the whole domain.

        Its sides are formulas as for `bounds`, which describes the other arguments.

        >>> import geomattn as ga
        >>> saddle = ga.output_manifold(["u", "v", "u*v"], "u v")
        >>> saddle.prove("gaussian_curvature < -1/10", over={"u": (-1, 1), "v": (-1, 1)}).status
        'proved'
        """
        return regions.prove(self.subs(parameters), claim, over, max_boxes)

    def integral(
        self,
        quantity: str | float | Tensor | sympy.Expr,
        *,
        over: regions.Ranges,
        tolerance: float = 1e-6,
        parameters: Parameters = None,
        max_boxes: int | None = None,
    ) -> regions.Integral:
        r"""A proved enclosure (low, high) of $\int f \sqrt{|\det g|}\, dx$ over a box of coordinates.

        With $f = 1$ it is the area, and ``"abs(gaussian_curvature)"`` gives the total absolute curvature.
        The arguments are those of `bounds`.

        >>> polar = Manifold([[1, 0], [0, "r^2"]], "r t")
        >>> low, high = polar.integral(1, over={"r": (1, 3), "t": (0, 1)})
        >>> low <= 4 <= high
        True
        """
        return regions.integral(self.subs(parameters), quantity, over, tolerance, max_boxes)

    def singular_points(
        self, *, over: regions.Ranges, parameters: Parameters = None, max_boxes: int | None = None
    ) -> regions.SingularPoints:
        r"""Enclose each point of a box at which $\operatorname{rank} g$ drops, or prove that none does.

        Curves of such points, and kinks, come back as undecided boxes.

        >>> import geomattn as ga
        >>> umbrella = ga.output_manifold(["u", "u*v", "v^2"], "u v")
        >>> len(umbrella.singular_points(over={"u": (-1, 2), "v": (-1, 2)}).points)
        1
        """
        return regions.singular_points(self.subs(parameters), over, max_boxes)

    @lazy
    def _connection(self) -> LeviCivita:
        connection = LeviCivita(self._setting)
        self._site.analysis.require_regular()
        return connection

    def __setattr__(self, name: str, value: object) -> None:
        if isinstance(getattr(type(self), name, None), lazy) and not name.startswith("_"):
            raise AttributeError(f"a manifold is immutable, so {name} cannot be set. Build another one.")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        parameters = f"; parameters {', '.join(map(str, self.parameters))}" if self.parameters else ""
        return f"<{type(self).__name__} in {', '.join(map(str, self.coordinates))}{parameters}>"


def _letters(field: object) -> tuple[str, str]:
    """How a field is displayed, in LaTeX and in plain text."""
    return (field._letter, field._plain_letter) if isinstance(field, Tensor) else ("f", "f")


def from_setting(setting: Setting) -> Manifold:
    return Manifold(setting, setting.coordinates)


def setting_of(manifold: Quantities) -> Setting:
    """What defines a manifold, or the manifold of a point. This is how other packages look inside one."""
    return manifold._setting


def analysis_of(manifold: Manifold) -> Analysis:
    """What has been proved about a manifold: its rank and verdict, and the samples that show them."""
    return manifold._site.analysis
