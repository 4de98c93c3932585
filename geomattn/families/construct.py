"""From each kind of input to a family, by the first route that works."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import sympy

from geomattn.errors import GeomattnError, NoClosedFormError, QuadratureWarning, WorkLimitError, suggestion
from geomattn.exact import DEFAULT_WORK_LIMIT
from geomattn.exact.work import read_work_limit
from geomattn.families.chart import Chart, real_symbols
from geomattn.families.convexity import where_convex
from geomattn.families.density import Density, check_mass, prepare, restrict_to_real
from geomattn.families.exact_moments import Components, Exponential, Finite, Known, Model
from geomattn.families.family import Family
from geomattn.families.float_density import FormulaDensity
from geomattn.families.moving_ends import moving_outcomes
from geomattn.families.quadrature_family import QuadratureFamily
from geomattn.families.quadrature_moments import Quadrature, UnconfirmedMassError
from geomattn.families.read_log_density import read_density
from geomattn.families.read_scipy import is_scipy, read_scipy
from geomattn.families.read_sympy_stats import is_random_variable, read_random_variable, required_positive
from geomattn.families.region import NoStructure, Region
from geomattn.families.scipy_density import ScipyDensity
from geomattn.families.segments import singularities
from geomattn.families.sympy_integrals import Integrated
from geomattn.families.sympy_limit import STEPS_PER_PRODUCT, Exhausted, within_steps
from geomattn.geometry.domain import GivenDomain
from geomattn.geometry.draws import FAR
from geomattn.geometry.maps import is_function, read_coordinates, read_vector, symbols_in
from geomattn.geometry.substitution import sign_at
from geomattn.program.constant import exact

_METHODS = ("auto", "exact", "quadrature")
_CHECKED_POINTS = 6


def fisher_rao(
    distribution: object,
    coordinates: object,
    *,
    support: Mapping[Any, object] | None = None,
    discrete: bool = False,
    log_partition: bool = False,
    domain: GivenDomain = None,
    method: str = "auto",
    work_limit: float | None = None,
) -> Family:
    r"""The manifold of a family of distributions: $g_{ab} = E[\partial_a \log p\, \partial_b \log p]$.

    Parameters
    ----------
    distribution
        One of: a log-density, with ``support``; a list of probabilities; a ``sympy.stats`` variable; a
        log-partition function, with ``log_partition=True``; a ``scipy.stats`` distribution, frozen or not,
        or one of its classes such as ``Normal``; or a function from the coordinates to a frozen one.
    coordinates
        Names such as ``"mu sigma"``, or symbols. Every other symbol is a parameter. For a SciPy
        distribution, the names of the arguments that vary.
    support
        For each variable of a log-density, ``(low, high)``, a ``range``, a set of values or a SymPy set.
        An end may use the variables before it.
    discrete
        Each ``(low, high)`` stands for the integers from low to high, both included.
    log_partition
        ``distribution`` is ψ(θ) of an exponential family, and the coordinates its natural parameters.
    domain
        Open ranges by name. A symbol without one gets the range on which the derivation holds.
    method
        ``"auto"`` seeks a closed form, and warns and uses quadrature if it finds none. ``"exact"`` raises
        `NoClosedFormError` instead. ``"quadrature"`` does not seek one.
    work_limit
        As for ``Manifold``. It also bounds the search for a closed form.

    Raises
    ------
    GeomattnError
        If the density does not come to 1, or does not vanish fast enough at an end that moves.

    Examples
    --------
    >>> fisher_rao("log(a) - a*x", "a", support={"x": (0, "inf")}).metric
    g[a, a] = a**(-2)
    >>> fisher_rao(["p", "q", "1 - p - q"], "p q").gaussian_curvature
    1/4
    >>> fisher_rao("exp(t)", "t", log_partition=True).metric
    g[t, t] = exp(t)
    """
    if method not in _METHODS:
        raise GeomattnError(f"there is no method {method!r}. {suggestion(method, _METHODS)}")
    limit = read_work_limit(work_limit)
    options = {"support": support is not None, "discrete": discrete, "log_partition": log_partition}
    options |= {'method="exact"': method == "exact", 'method="quadrature"': method == "quadrature"}

    def accept(kind: str, *names: str) -> None:
        for name, given in options.items():
            if given and name not in names:
                raise GeomattnError(f"{name} does not apply to {kind}. Leave it out.")

    if is_scipy(distribution) or is_function(distribution):
        accept("a scipy.stats family", 'method="quadrature"')
        return _from_scipy(distribution, coordinates, domain)

    def build(distribution: object, support: object) -> Family:
        is_from_library, positive = is_random_variable(distribution), []
        if is_from_library:
            accept("a sympy.stats variable", 'method="exact"', 'method="quadrature"')
            variable = distribution
            distribution, support = read_random_variable(variable)
            positive = required_positive(variable)
            if support is None:
                accept("a variable with few values", 'method="exact"')
                return _from_table(distribution, coordinates, domain, limit)
        elif not isinstance(distribution, str) and (
            np.iterable(distribution) or hasattr(distribution, "shape")
        ):
            accept("a list of probabilities", 'method="exact"')
            return _from_probabilities(distribution, coordinates, domain, limit)
        elif log_partition:
            accept("a log-partition function", "log_partition", 'method="exact"')
            return _from_log_partition(distribution, coordinates, domain, limit)
        elif support is None:
            raise GeomattnError(
                'distribution is a single formula. For a log-density add its support, as in support={"x": '
                '("-inf", "inf")}; for a log-partition function add log_partition=True.'
            )
        return from_log_density(
            distribution,
            coordinates,
            support,
            domain,
            discrete=discrete,
            method=method,
            limit=limit,
            steps=steps,
            is_from_library=is_from_library,
            positive=positive,
        )

    steps = limit * STEPS_PER_PRODUCT
    try:
        family = within_steps(steps, lambda: build(distribution, support))
    except Exhausted:
        raise WorkLimitError(
            f"the distribution is too large to analyse (work_limit={limit:.3g}). Pass a larger "
            "`work_limit=`, or build the family in simpler coordinates and use `pullback`."
        ) from None
    if family.method == "quadrature" and method == "auto":
        warnings.warn(
            "no closed form was found for the Fisher information of this density, so it is computed by "
            'quadrature; `estimate` gives each result with its error. method="quadrature" skips the search.',
            QuadratureWarning,
            stacklevel=2,
        )
    return family


def _chart(
    coordinates: Sequence[sympy.Symbol],
    used: set[sympy.Symbol],
    domain: GivenDomain,
    whole: Container[sympy.Symbol] = (),
) -> Chart:
    chart = Chart.read(coordinates, used, domain, whole)
    for symbol in coordinates:
        if symbol not in used:
            names = sorted(map(str, used))
            raise GeomattnError(
                f"coordinates: the distribution does not depend on {symbol}. {suggestion(symbol, names)}"
            )
    return chart


def _from_table(
    table: dict[sympy.Expr, sympy.Expr], coordinates: object, domain: GivenDomain, limit: float
) -> Family:
    for symbol in read_coordinates(coordinates, list(table)):
        if sympy.Tuple(*table).has(symbol):
            raise moving_outcomes("{" + ", ".join(map(str, table)) + "}", str(symbol))
    return _from_probabilities(list(table.values()), coordinates, domain, limit)


def _from_probabilities(entries: object, coordinates: object, domain: GivenDomain, limit: float) -> Family:
    symbols = read_coordinates(coordinates, entries)
    vector = read_vector(entries, "distribution", [*symbols, *symbols_in(entries)])
    chart = _chart(symbols, set(vector.free_symbols), domain)
    region = chart.region.copy()
    model = _finite([entry.xreplace(chart.real) for entry in vector.exact], chart, region)
    return Family(
        model, chart.restricted(region, "a probability"), model.score_moments(2, region, limit), limit
    )


def _finite(probabilities: list[sympy.Expr], chart: Chart, region: Region) -> Finite:
    model = Finite(probabilities, chart.coordinates)
    for probability in model.probabilities:
        restrict_to_real(probability, region)
        try:
            region.require(probability)
        except NoStructure:
            raise GeomattnError(
                f"distribution: no point of the domain was found where the probability {probability} is "
                "positive along with the others. Check its sign and the ranges in domain."
            ) from None
    check_mass(sympy.Add(*probabilities), region, "sums")
    return model


def _from_log_partition(formula: object, coordinates: object, domain: GivenDomain, limit: float) -> Family:
    given = [formula] if isinstance(formula, sympy.Expr) else None
    symbols = read_coordinates(coordinates, given)
    psi = exact(formula, "distribution", symbols)
    chart = _chart(symbols, psi.free_symbols, domain)
    psi, region = psi.xreplace(chart.real), chart.region.copy()
    restrict_to_real(psi, region)
    model = Exponential(chart.coordinates, psi, chart.coordinates)
    metric, chart = (
        model.score_moments(2, region, limit),
        chart.restricted(region, "the log-partition function"),
    )
    return Family(model, where_convex(psi, metric, chart), metric, limit)


def _from_scipy(distribution: object, coordinates: object, domain: GivenDomain) -> Family:
    symbols = read_coordinates(coordinates)
    freeze, ranges, member = read_scipy(distribution, symbols)
    chart = Chart.read(symbols, (), domain)
    region = chart.region.copy()
    for symbol, (low, high) in ranges.items():
        for gap in (chart.real[symbol] - low, high - chart.real[symbol]):
            restrict_to_real(sympy.S.Zero if gap.has(sympy.oo) else sympy.log(gap), region)
    chart = chart.restricted(region, "scipy.stats")
    quadrature = Quadrature(ScipyDensity(freeze, chart.coordinates), chart)
    ends = chart.region.ranges.values()
    inside = member is not None and all(low < x < high for x, (low, high) in zip(member, ends))
    _try_somewhere(quadrature, chart.region, [np.array(member)] if inside else [])
    return QuadratureFamily(quadrature, chart)


def from_log_density(
    formula: object,
    names: object,
    support: object,
    domain: GivenDomain,
    *,
    discrete: bool = False,
    method: str = "exact",
    limit: float = DEFAULT_WORK_LIMIT,
    steps: float = math.inf,
    is_from_library: bool = False,
    positive: Sequence[sympy.Expr] = (),
) -> Family:
    """``steps`` bounds SymPy's work in each exact route. The standard families need no such bound."""
    expressions = [formula] if isinstance(formula, sympy.Expr) else None
    coordinates = read_coordinates(names, expressions)
    given = read_density(formula, support, discrete, [*coordinates, *symbols_in(expressions)])
    for variable in (x for x in coordinates if x in given.support):
        raise GeomattnError(f"{variable} is both a coordinate and a variable in support. Rename one.")
    used = given.log.free_symbols.union(*(support.free_symbols for support in given.support.values()))
    ends = [end for s in given.support.values() if s.discrete for end in (s.low, s.high)]
    whole = {end for end in sympy.flatten(map(sympy.Add.make_args, ends)) if end.is_Symbol} - set(coordinates)
    chart = _chart(coordinates, used - set(given.support), domain, whole)
    real = chart.real | real_symbols(given.support)
    region = chart.region.copy()
    for gap in (gap for gap in positive if gap.free_symbols):
        restrict_to_real(sympy.log(gap.xreplace(real)), region)
    supports = {real[x]: support.xreplace(real) for x, support in given.support.items()}
    density = Density(given.log.xreplace(real), supports, is_from_library)
    density = prepare(density, chart.coordinates, region)
    chart = chart.restricted(region, "the log-density")
    for route in () if method == "quadrature" else _routes(density, chart):
        region = chart.region.copy()
        try:
            model, metric = within_steps(steps, partial(_attempt, route, region, limit))
        except (NoStructure, WorkLimitError):
            continue
        chart = chart.restricted(region, "the closed form", ', or use method="quadrature"')
        return Family(model, chart, metric, limit, density)
    quadrature = Quadrature(FormulaDensity(density, chart.coordinates, chart.parameters), chart)
    _try_somewhere(quadrature, chart.region, [])
    if method == "exact":
        raise NoClosedFormError(
            'no closed form was found for the Fisher information of this density. Use method="quadrature".'
        )
    return QuadratureFamily(quadrature, chart, density)


def _attempt(route: Callable[[Region], Model], region: Region, limit: float) -> tuple[Model, Components]:
    model = route(region)
    # Quadrature is at hand, and of more use than a sum of many outcomes over one huge denominator.
    try:
        return model, model.score_moments(2, region, limit / 20 if isinstance(model, Finite) else limit)
    except GeomattnError:  # Past the work limit, or a function that has no exact derivative here.
        raise NoStructure from None


def _routes(density: Density, chart: Chart) -> Iterator[Callable[[Region], Model]]:
    if density.moves_with(chart.coordinates):
        return
    yield lambda region: Known(density, chart.coordinates, region)
    yield lambda region: _finite(density.probabilities(), chart, region)
    if len(density.support) > 1:
        return
    # These two routes take the density to be normalised, so quadrature checks that first.
    quadrature = Quadrature(FormulaDensity(density, chart.coordinates, chart.parameters), chart)
    try:
        for point in chart.region.samples(_CHECKED_POINTS):
            quadrature.check(quadrature.values(point))
    except UnconfirmedMassError:
        return
    yield partial(_exponential, density, chart, quadrature)
    if all(support.values is None for support in density.support.values()):
        yield lambda region: Integrated(density, chart)


def _exponential(density: Density, chart: Chart, quadrature: Quadrature, region: Region) -> Exponential:
    """The integral of a density stops converging at a singularity of its ψ, past which ψ may well be real."""
    model, samples = Exponential.from_density(density, chart.coordinates), region.samples(_CHECKED_POINTS)
    for zero in singularities(model.log_partition):
        for factor in region.unproved_factors(zero):
            side, *others = {sign_at(factor, point) for point in samples}
            if others or not side:
                continue
            beyond = Region(region.ranges, [*region.conditions, -side * factor])
            try:
                for point in beyond.samples(1) or beyond.samples(1, FAR):
                    quadrature.check(quadrature.values(point))
            except GeomattnError:
                region.require(side * factor)
    return model


def _try_somewhere(quadrature: Quadrature, region: Region, members: list[np.ndarray]) -> None:
    """Refuse now a family that fails wherever it is tried. Each later evaluation repeats the checks."""
    errors = []
    for values in members or map(quadrature.values, region.samples(_CHECKED_POINTS)):
        try:
            quadrature.score_moments(values, 2)
            return
        except GeomattnError as error:
            errors.append(error)
    raise errors[0]
