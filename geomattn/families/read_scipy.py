"""The distributions of ``scipy.stats``, in each of its interfaces, read as functions of the coordinates."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import sympy

from geomattn.errors import GeomattnError, suggestion
from geomattn.families.quadrature import Array, Function
from geomattn.geometry.domain import Range
from geomattn.program.constant import as_array, exact

# SciPy's three interfaces to a distribution have no common type, and no annotations.
Distribution: TypeAlias = Any

_EXAMPLE = "as in `lambda k, s: scipy.stats.gamma(k, scale=s)`"


class Member(NamedTuple):
    """What quadrature needs of one distribution. With a ``period``, the support is one turn of a circle."""

    log_density: Function
    quantile: Callable[[Array | float], Array]
    support: Callable[[], tuple[float, float]]
    discrete: bool
    location: float
    period: float | None = None


class _Argument(NamedTuple):
    """The ends of an argument's range, which may be the names of other arguments."""

    ends: Sequence[float | str] = (-np.inf, np.inf)
    is_whole: bool = False


def is_scipy(value: object) -> bool:
    quantiles = (getattr(value, name, None) for name in ("ppf", "icdf"))
    return any(map(callable, quantiles)) or str(getattr(value, "__module__", "")).startswith("scipy.stats")


def read_scipy(
    distribution: Distribution, coordinates: Sequence[sympy.Symbol]
) -> tuple[Callable[..., Member], dict[sympy.Symbol, Range], list[float] | None]:
    """A function from coordinates to members, the ranges SciPy states, and a known member."""
    generator: Distribution = getattr(distribution, "dist", distribution)
    free = [symbol.name for symbol in coordinates]
    if hasattr(generator, "shapes"):
        title, arguments = generator.name, _arguments_of_generator(generator)
        fixed = _frozen_values(distribution) if generator is not distribution else {}
        known = {"loc": 0.0, "scale": 1.0} | fixed
        member = partial(_from_generator, generator, fixed, free)
    elif (kind := _class_with_parameters(distribution)) is not None:
        title, fixed = kind.__name__, getattr(distribution, "_original_parameters", {})
        arguments = _arguments_of_class(kind, {*free, *fixed})
        known = {name: getattr(distribution, name) for name in arguments if kind is not distribution}
        member = partial(_from_class, kind, known, free)
    else:
        _check_function(distribution, coordinates)
        return partial(_from_function, distribution), {}, None
    _check_arguments(f"scipy.stats.{title}", arguments, known, free)
    ranges = {
        symbol: tuple(_end(end, side) for end, side in zip(arguments[symbol.name].ends, (-1, 1)))
        for symbol in coordinates
    }
    return member, ranges, [float(known[name]) for name in free] if set(free) <= set(known) else None


def _end(end: float | str, side: int) -> sympy.Expr:
    return (
        side * sympy.oo if isinstance(end, str) or np.isinf(end) else exact(round(float(end), 12), "a range")
    )


def _check_function(function: Callable[..., object], coordinates: Sequence[sympy.Symbol]) -> None:
    try:
        inspect.signature(function).bind(*coordinates)
    except (TypeError, ValueError):
        pass
    else:
        if not is_scipy(function):
            return
    raise GeomattnError(
        "distribution: expected a scipy.stats distribution of one variable with named parameters, or a "
        f"function from the {len(coordinates)} coordinates to a distribution of one variable, {_EXAMPLE}. "
        "For several variables give the log-density, and for a function to probabilities use weight_manifold."
    )


def _check_arguments(
    title: str, arguments: Mapping[str, _Argument], known: Mapping[str, float], free: Sequence[str]
) -> None:
    for name in free:
        if name not in arguments:
            raise GeomattnError(
                f"coordinates: {title} has no argument {name!r}. {suggestion(name, arguments)}"
            )
        if arguments[name].is_whole:
            raise GeomattnError(
                f"coordinates: SciPy declares {name} of {title} a whole number, so it cannot be a "
                "coordinate. Freeze it instead, or pass a function that returns the frozen distribution."
            )
    missing = [name for name in arguments if name not in (*known, *free)]
    missing += [name for name, value in known.items() if as_array(value, f"{name} of {title}").ndim]
    if missing:
        raise GeomattnError(
            f"distribution: {title} needs one number for each of {', '.join(missing)}. Freeze it with "
            f"those, list them in coordinates, or pass a function of the coordinates, {_EXAMPLE}."
        )


def _argument_names(generator: Distribution) -> list[str]:
    shapes = (generator.shapes or "").replace(",", " ").split()
    return [*shapes, "loc", "scale"] if hasattr(generator, "logpdf") else [*shapes, "loc"]


def _arguments_of_generator(generator: Distribution) -> dict[str, _Argument]:
    shapes = generator._shape_info() if hasattr(generator, "_shape_info") else ()
    stated = {shape.name: _Argument(shape.domain, shape.integrality) for shape in shapes}
    stated["scale"] = _Argument((0, np.inf))
    return {name: stated.get(name, _Argument()) for name in _argument_names(generator)}


def _frozen_values(frozen: Distribution) -> dict[str, float]:
    return dict(zip(_argument_names(frozen.dist), frozen.args)) | frozen.kwds


def _class_with_parameters(distribution: Distribution) -> type | None:
    """The class, such as ``scipy.stats.Normal``, that makes this distribution from its parameters alone."""
    kinds = (distribution if isinstance(distribution, type) else type(distribution)).__mro__
    if any(kind.__name__ == "TransformedDistribution" for kind in kinds):
        return None
    return next((kind for kind in kinds if getattr(kind, "_parameterizations", None)), None)


def _arguments_of_class(kind: Distribution, names: set[str]) -> dict[str, _Argument]:
    """Those of the parameterisation that has most of these names."""
    options = (option.parameters for option in kind._parameterizations)
    domains = {name: one.domain for name, one in max(options, key=lambda o: len(names & set(o))).items()}
    return {name: _Argument(d.endpoints, "Integer" in type(d).__name__) for name, d in domains.items()}


def _from_generator(
    generator: Distribution, fixed: dict[str, float], free: Sequence[str], *values: float
) -> Member:
    """It does not freeze, because SciPy then spends a millisecond on a docstring."""
    arguments, discrete = fixed | dict(zip(free, values)), not hasattr(generator, "logpdf")
    location = arguments.get("loc", 0.0)
    if discrete and "loc" in arguments:
        # Sums run over the integers, and a shift of the outcomes changes no expectation.
        arguments["loc"] = np.floor(location)
    methods = (generator.logpmf if discrete else generator.logpdf, generator.ppf, generator.support)
    log_density, quantile, support = (partial(method, **arguments) for method in methods)
    if generator.name == "pearson3":
        support = partial(_pearson_support, **arguments)
    # SciPy repeats this one density along the whole line, and reports the line as its support.
    period = 2 * np.pi * arguments.get("scale", 1.0) if generator.name == "vonmises" else None
    return Member(log_density, quantile, support, discrete, location, period)


def _pearson_support(skew: float, loc: float = 0.0, scale: float = 1.0) -> tuple[float, float]:
    """It is a shifted gamma distribution, though SciPy reports the whole line."""
    end = loc - 2 * scale / skew if skew else np.inf
    return (end, np.inf) if skew > 0 else (-np.inf, end)


def _from_class(kind: type, fixed: dict[str, float], free: Sequence[str], *values: float) -> Member:
    return _from_instance(kind(**fixed | dict(zip(free, values))))


def _from_instance(instance: Distribution) -> Member:
    discrete = any(kind.__name__ == "DiscreteDistribution" for kind in type(instance).__mro__)
    log_density = instance.logpmf if discrete else instance.logpdf
    return Member(log_density, instance.icdf, instance.support, discrete, 0.0)


def _from_function(function: Callable[..., Distribution], *values: float) -> Member:
    frozen = function(*values)
    if hasattr(frozen, "dist") and hasattr(frozen, "ppf"):
        arguments = _frozen_values(frozen)
        for argument in arguments.values():
            as_array(argument, "distribution")  # refuses a masked one
        return _from_generator(frozen.dist, arguments, ())
    if hasattr(frozen, "icdf") and hasattr(frozen, "logpdf"):
        return _from_instance(frozen)
    raise GeomattnError(
        f"distribution: the function returned {type(frozen).__name__}, and must return a frozen scipy.stats "
        f"distribution of one variable, {_EXAMPLE}. For a function to probabilities, use weight_manifold."
    )
