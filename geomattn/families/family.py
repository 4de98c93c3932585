"""A manifold that carries its distributions."""

from __future__ import annotations

import copy
import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

import sympy

from geomattn.errors import GeomattnError, NoClosedFormError, QuadratureWarning
from geomattn.families.alpha_connection import SHIFT, AlphaConnection, ShiftedMetric
from geomattn.families.chart import Chart
from geomattn.families.convexity import ConvexHessian, require_convex_between, where_convex
from geomattn.families.density import Density
from geomattn.families.distances import Distance, Space, find_distance
from geomattn.families.divergences import off_centre_divergence
from geomattn.families.exact_moments import Components, Exponential, Model
from geomattn.families.field_algebra import collected
from geomattn.families.float_density import FormulaDensity
from geomattn.families.monomials import Side
from geomattn.families.quadrature import Estimate
from geomattn.families.quadrature_geometry import estimate
from geomattn.families.quadrature_moments import Quadrature
from geomattn.families.region import NoStructure, Region
from geomattn.families.sympy_limit import STEPS_PER_PRODUCT, within_steps
from geomattn.geometry.domain import find_symbol
from geomattn.geometry.lambdify import Lambdified
from geomattn.geometry.manifold import Manifold, from_setting, setting_of
from geomattn.geometry.maps import ExpressionMap
from geomattn.geometry.margins import Margins
from geomattn.geometry.metric_sources import GivenMetric
from geomattn.geometry.quantities import Point
from geomattn.geometry.quantity_table import read_plane
from geomattn.geometry.setting import Parameters, Setting
from geomattn.geometry.sweep import Sweep, has_arrays
from geomattn.geometry.symmetry import symmetric
from geomattn.geometry.tensors.tensor import Tensor
from geomattn.lazy import lazy
from geomattn.program.constant import exact, object_array

T = TypeVar("T")


class Family(Manifold):
    r"""A ``Manifold`` of distributions, with $g_{ab} = E[\partial_a \log p\, \partial_b \log p]$.

    `fisher_rao` and the functions of ``geomattn.families`` make these.

    Attributes
    ----------
    method
        How the expectations are taken: ``"known integrals"``, ``"known sums"``, ``"finite sum"``,
        ``"log-partition function"``, ``"symbolic integration"`` or ``"quadrature"``.

    Examples
    --------
    >>> from geomattn.families import normal
    >>> family = normal()
    >>> family.method, family.kl_divergence([0, 1], [1, 1])
    ('known integrals', 1/2)
    """

    def __init__(
        self,
        model: Model,
        chart: Chart,
        metric: Components,
        work_limit: float,
        density: Density | None = None,
    ) -> None:
        self.method = model.method
        self._model, self._chart, self._density, self._metric = model, chart, density, metric
        self._place(work_limit)

    def _place(self, work_limit: float) -> None:
        """Make the setting: the metric, within the chart's region."""
        chart, entries = self._chart, self._as_map(self._metric)
        kept = set(entries.coordinates).union(*(entry.free_symbols for entry in entries.expressions.flat))
        bare = replace(chart, values={}, functions=())
        ranges, complete = bare.domain(kept)
        conditions = [] if complete else [c for c in chart.region.conditions if c.has(*chart.coordinates)]
        positive = [(c, f"{c} > 0") for c in map(bare.outward, conditions) if c.free_symbols <= kept]
        source = GivenMetric(entries) if chart.hessian is None else ConvexHessian(entries)
        margins = [Margins.of(positive, entries.coordinates)] if positive else []
        setting = Setting(source, entries.coordinates, ranges, work_limit, margins)
        setting.needs_a_point = True
        self._stand_on(setting)

    def _stand_on(self, setting: Setting) -> None:
        super().__init__(setting, setting.coordinates)

    @lazy
    def amari_chentsov(self) -> Tensor:
        r"""$T_{abc} = E[\partial_a \log p\, \partial_b \log p\, \partial_c \log p]$.

        >>> from geomattn.families import normal
        >>> normal().amari_chentsov
        T[mu, mu, sigma] = 2/sigma**3
        T[sigma, sigma, sigma] = 8/sigma**3
        """
        entries = {index: self._chart.outward(entry) for index, entry in self._skewness.items()}
        return Tensor(entries.__getitem__, self.coordinates, "lll", symmetry=symmetric(0, 1, 2), home=self)

    def alpha_connection(self, alpha: object) -> AlphaConnection:
        r"""The connection $\Gamma_{abc} - \frac{\alpha}{2} T_{abc}$, for a number, a name or a symbol α.

        >>> from geomattn.families import categorical
        >>> categorical(3).alpha_connection("a").gaussian_curvature
        -(a - 1)*(a + 1)/4
        """
        value = exact(alpha, "alpha", self._chart.real)
        for symbol in sympy.ordered(value.free_symbols):
            if symbol.name in [coordinate.name for coordinate in self.coordinates]:
                raise GeomattnError(f"alpha uses {symbol}, which is a coordinate here. Choose another name.")
        return AlphaConnection(value, from_setting(self._shifted(value / 2)))

    def kl_divergence(self, p: object, q: object, *, parameters: Parameters = None) -> sympy.Expr:
        r"""$\mathrm{KL}(p \,\|\, q) = E_p[\log p - \log q]$, for two points of numbers or symbols.

        With no closed form it is a float from quadrature, and a `QuadratureWarning` gives its error.

        >>> from geomattn.families import exponential
        >>> exponential().kl_divergence(["a"], ["b"])
        log(a) - log(b) - (a - b)/a
        """
        chart = self.subs(parameters)._chart
        first, second = chart.point(p, "p"), chart.point(q, "q")
        if (psi := self._log_partition) is not None:
            require_convex_between(psi, chart, first, second)
        if self._divergence is not None:
            formula, region = self._divergence
            both = first | {twin: second[symbol] for symbol, twin in self._primed.items()}
            if region.admits(both):
                return chart.defined(formula).xreplace(both)
        if not all(value.is_number for value in (*first.values(), *second.values())):
            raise NoClosedFormError(
                "no closed form was found for this family's KL divergence. Give numbers for p, q and the "
                "parameters, and it is computed by quadrature."
            )
        value, error = self.estimate("kl_divergence", p, to=q, parameters=parameters)
        warnings.warn(
            "no closed form was found for this KL divergence. Quadrature gives it with an estimated error "
            f'of {error:.1g}; estimate("kl_divergence", p, to=q) returns both.',
            QuadratureWarning,
            stacklevel=2,
        )
        return sympy.Float(value)

    def closed_form_distance(self, p: object, q: object, *, parameters: Parameters = None) -> sympy.Expr:
        r"""The geodesic distance as a formula, such as $2 \arccos \sum_i \sqrt{p_i q_i}$.

        One is sought where the metric is exactly that of a line, a flat space, a sphere, a hyperbolic plane,
        the covariance matrices, or a product of those. It is the distance in that whole space, even if the
        shortest path leaves a narrower ``domain``. `NoClosedFormError` is raised if none is found, or if a
        singular point may lie between p and q.

        >>> from geomattn.families import poisson
        >>> poisson().closed_form_distance([1], [9])
        4
        """
        family = self.subs(parameters)
        chart = family._chart
        first, second = chart.point(p, "p"), chart.point(q, "q")
        return (self if chart.functions == self._chart.functions else family)._distance(first, second)

    def estimate(
        self,
        quantity: str,
        point: object,
        *,
        parameters: Parameters = None,
        alpha: float = 0,
        plane: object = None,
        to: object = None,
    ) -> Estimate:
        r"""A quantity at one point by quadrature of $E[\,\cdot\,]$, with an estimate of its error.

        It uses the density alone, so it also serves as a check on a closed form.

        Parameters
        ----------
        quantity
            The name of a ``Manifold`` quantity, ``"amari_chentsov"`` or ``"kl_divergence"``.
        point, parameters
            Numbers.
        alpha
            Take Christoffel symbols and curvature from the α-connection.
        plane
            For ``"sectional_curvature"``, the two tangent vectors.
        to
            For ``"kl_divergence"``, the second point.

        Examples
        --------
        >>> from geomattn.families import normal
        >>> normal().estimate("metric", [50, 1]).value.round(9) + 0
        array([[1., 0.],
               [0., 2.]])
        """
        quadrature, chart = self._quadrature, self._chart.given(parameters)
        return estimate(quadrature, chart, setting_of(self), quantity, point, alpha=alpha, plane=plane, to=to)

    def subs(self, parameters: Parameters) -> Family:
        r"""The family in which some parameters have values: $p(x; \theta, a)$ at a given $a$.

        >>> from geomattn.families import student_t
        >>> student_t().subs({"nu": 3}).gaussian_curvature
        -1
        """
        if not (isinstance(parameters, Mapping) and parameters):
            self._chart.given(parameters)
            return self
        # A parameter of the density may be absent from the metric.
        setting, known = setting_of(self), [*self._chart.parameters, *setting_of(self).functions]
        family = copy.copy(self)
        family._chart = self._chart.given(_only(parameters, known, self._chart.parameters))
        family._stand_on(setting.given(_only(parameters, known, [*setting.symbols, *setting.functions])))
        values = setting_of(family).values
        functions = tuple((name, values[name]) for name in setting.functions if name in values)
        if functions != self._chart.functions:
            family._chart = replace(family._chart, functions=functions)
            if (psi := self._log_partition) is not None:
                family._chart = where_convex(psi, self._metric, family._chart)
                family._place(setting.work_limit)
                family._stand_on(setting_of(family).with_values(values))
        return family

    def at(self, point: object, parameters: Parameters = None) -> Point:
        """The same quantities at one point $x$ of the family's domain, exact, without the closed form.

        >>> from geomattn.families import normal
        >>> normal().at([50, 1]).metric.tolist()
        [[1, 0], [0, 2]]
        """
        family = self.subs(parameters)
        family._chart.point(point, "the point")
        return Manifold.at(family, point)

    def lambdify(
        self,
        quantity: str | Tensor | sympy.Expr,
        *,
        parameters: Parameters = None,
        backend: str = "numpy",
        digits: int | None = None,
        plane: object = None,
    ) -> Callable[[Any], Any]:
        """As ``Manifold.lambdify``, with ``"amari_chentsov"``, $T_{abc}$, as a further quantity.

        >>> from geomattn.families import poisson
        >>> poisson().lambdify("amari_chentsov")([2.0])
        array([[[0.25]]])
        """
        if has_arrays(parameters):  # only subs knows which values the chart allows
            each = partial(self.lambdify, quantity, backend=backend, digits=digits, plane=plane)
            return Sweep(each, parameters, self.coordinates)
        if isinstance(quantity, str) and quantity == "amari_chentsov":
            read_plane("amari_chentsov", plane, setting_of(self))
            return Lambdified(self.subs(parameters)._shifted(sympy.S.One), SHIFT, None, backend, digits)
        return super().lambdify(quantity, parameters=parameters, backend=backend, digits=digits, plane=plane)

    def _as_map(self, components: Components, scale: sympy.Expr = sympy.S.One) -> ExpressionMap:
        """A symmetric tensor in the user's symbols. Parameters stay symbols: a setting holds their values."""
        users = {twin: symbol for symbol, twin in self._chart.real.items()}
        entries = {index: scale * entry.xreplace(users) for index, entry in components.items()}
        shape = (len(self._chart.coordinates),) * len(next(iter(entries)))
        array = object_array(
            (entries[tuple(sorted(i))] for i in itertools.product(*map(range, shape))), shape
        )
        return ExpressionMap(array, [users[twin] for twin in self._chart.coordinates])

    def _shifted(self, scale: sympy.Expr) -> Setting:
        own, shift = setting_of(self), self._as_map(self._skewness, scale)
        source = ShiftedMetric(own.source, shift)
        setting = Setting(source, own.coordinates, own.domain.ranges, own.work_limit, own.margins)
        values = {s: self._chart.values[t] for s, t in self._chart.real.items() if t in self._chart.values}
        return setting.with_values(own.values | values)

    @property
    def _log_partition(self) -> sympy.Expr | None:
        """ψ, for a family that was given by it alone."""
        is_given = self._density is None and self.method == Exponential.method
        return cast(Exponential, self._model).log_partition if is_given else None

    def _bounded(self, task: Callable[[], T]) -> T:
        return within_steps(setting_of(self).work_limit * STEPS_PER_PRODUCT, task)

    @lazy
    def _skewness(self) -> Components:
        region = self._chart.region.copy()
        try:
            moments = self._model.score_moments(3, region, setting_of(self).work_limit)
        except NoStructure:
            raise NoClosedFormError(
                "no closed form was found for the Amari-Chentsov tensor, which may be infinite. "
                'estimate("amari_chentsov", point) and estimate(quantity, point, alpha=...) use quadrature.'
            ) from None
        for condition in region.conditions[len(self._chart.region.conditions) :]:
            if self._chart.outward(condition).is_positive is not True:
                raise NoClosedFormError(
                    f"the Amari-Chentsov tensor has a closed form only where {condition} > 0, and may be "
                    'infinite elsewhere. Narrow the domain to that, or use estimate("amari_chentsov", point).'
                )
        return moments

    @lazy
    def _primed(self) -> dict[sympy.Symbol, sympy.Symbol]:
        # The field orders symbols by name, so twins of one name would give a formula in varying forms.
        return {x: sympy.Dummy(f"{x.name}'", **x.assumptions0) for x in self._chart.coordinates}

    @lazy
    def _divergence(self) -> tuple[sympy.Expr, Region] | None:
        """The formula for KL, and the pairs of points for which it holds."""
        region = self._chart.region.doubled(self._primed)
        try:
            return self._bounded(lambda: collected(self._model.divergence(self._primed, region))), region
        except NoStructure:
            region = self._chart.region.doubled(self._primed)
        try:
            return (
                (off_centre_divergence(self._density, self._primed, region), region)
                if self._density
                else None
            )
        except NoStructure:
            return None

    @lazy
    def _distance(self) -> Distance:
        chart, n = self._chart, self.dimension
        metric = sympy.Matrix(n, n, lambda a, b: chart.defined(self._metric[min(a, b), max(a, b)]))
        masses = [chart.defined(mass) for mass in getattr(self._model, "probabilities", ())]
        space = Space(metric, chart.coordinates, chart.defined_region(), masses)
        try:
            return self._bounded(lambda: find_distance(space))
        except NoStructure:
            reason = (
                "no elementary integral of √g was found"
                if n == 1
                else "in these coordinates its metric was not recognised as that of a flat space, a sphere, "
                "a hyperbolic plane, the covariance matrices, or a product of those and lines"
            )
            raise NoClosedFormError(
                f"no closed form was found for this family's distance: {reason}. `distance` solves for the "
                "geodesic."
            ) from None

    @lazy
    def _quadrature(self) -> Quadrature:
        chart = self._chart
        if self._density is None:
            raise GeomattnError(
                f"this family comes from a {self.method}, so it has no density to integrate. "
                "Use `at`, which is exact."
            )
        return Quadrature(FormulaDensity(self._density, chart.coordinates, chart.parameters), chart)


class LogDensity:
    """A family's log-density in the user's symbols, as a derivation shows it."""

    def __init__(self, density: Density, chart: Chart) -> None:
        self.variables = list(density.support)
        self.symbols = [*density.log.free_symbols, *self.variables]
        self._log, self._chart = density.log, chart

    @property
    def formula(self) -> sympy.Expr:
        return self._chart.outward(self._log.replace(Side, sympy.sign))

    def score(self, a: int) -> sympy.Expr:
        """Its derivative along a coordinate."""
        return self._chart.outward(self._log.diff(self._chart.coordinates[a]).replace(Side, sympy.sign))


def log_density_of(family: Family) -> LogDensity | None:
    return None if family._density is None else LogDensity(family._density, family._chart)


def _only(
    parameters: Mapping[T, object], known: Sequence[sympy.Basic], wanted: Sequence[sympy.Basic]
) -> dict[T, object]:
    """The entries for those of the ``known`` symbols and functions that have the name of a ``wanted`` one."""
    names = [symbol.name for symbol in wanted]
    return {
        key: value for key, value in parameters.items() if find_symbol(key, known, "parameters").name in names
    }
