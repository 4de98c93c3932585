"""Distributions from ``sympy.stats`` and ``scipy.stats``, read into this package's terms."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy as sp

from geomattn.errors import GeomattnError, suggestion
from geomattn.families.region import Range
from geomattn.families.sources import shape_names
from geomattn.numeric.constant import exact


def is_random_variable(value: object) -> bool:
    # sympy.stats is slow to import, and whoever holds one of its variables has imported it.
    module = sys.modules.get("sympy.stats.rv")
    return module is not None and isinstance(value, sp.Basic) and value.has(module.RandomSymbol)


def read_random_variable(variable: Any) -> tuple[Any, dict[sp.Symbol, Any] | None]:
    """The log-density and support of a ``sympy.stats`` variable, or its probabilities and no support."""
    from sympy import stats
    from sympy.stats.frv import SingleFinitePSpace
    from sympy.stats.rv import RandomSymbol

    distribution = getattr(getattr(variable, "pspace", None), "distribution", None)
    if not isinstance(variable, RandomSymbol) or distribution is None:
        raise GeomattnError(
            f"distribution: got the random expression {variable}; expected a single sympy.stats variable. "
            "A one-to-one function of a variable has that variable's metric. For another, give its log-density."
        )
    x = sp.Dummy("x", real=True)
    if isinstance(variable.pspace, SingleFinitePSpace):
        if not distribution.is_symbolic:
            table = stats.density(variable)
            table = getattr(table, "dict", table)
            return {exact(value, "a value"): probability for value, probability in table.items()}, None
        mass = distribution.pmf(x)
        mass = mass.args[0][0] if isinstance(mass, sp.Piecewise) else mass
        return sp.log(mass), {x: Integers(distribution.low, distribution.high)}
    if isinstance(distribution, stats.joint_rv.JointDistribution):
        return _read_joint(variable, distribution)
    return sp.log(distribution.pdf(x)), {x: distribution.set}


class Integers(tuple):
    """The integers between two ends that may be any expressions."""

    def __new__(cls, low: sp.Expr, high: sp.Expr) -> Integers:
        return super().__new__(cls, (low, high))


def _read_joint(variable: Any, distribution: Any) -> tuple[sp.Expr, dict[sp.Symbol, Any]]:
    from sympy.stats import joint_rv_types as joint

    count = int(variable.pspace.component_count)
    xs = sp.symbols(f"x:{count}", cls=sp.Dummy, real=True)
    if isinstance(distribution, joint.MultivariateNormalDistribution):
        mean, covariance = sp.Matrix(distribution.mu).reshape(count, 1), sp.Matrix(distribution.sigma)
        return gaussian_log_density(xs, mean, covariance), dict.fromkeys(xs, (-sp.oo, sp.oo))
    if isinstance(distribution, joint.MultivariateBetaDistribution):
        return sp.log(distribution.pdf(*xs[:-1], 1 - sp.Add(*xs[:-1]))), simplex(xs[:-1], sp.S.One)
    if type(distribution) is joint.MultinomialDistribution:
        mass = distribution.pdf(*xs[:-1], distribution.n - sp.Add(*xs[:-1]))
        return sp.log(mass), {x: Integers(*ends) for x, ends in simplex(xs[:-1], distribution.n).items()}
    raise GeomattnError(
        f"distribution: {type(distribution).__name__} is a joint distribution that is not read here. "
        "MultivariateNormal, MultivariateBeta and Multinomial are; for another, give its log-density."
    )


def gaussian_log_density(xs: Sequence[sp.Symbol], mean: sp.Matrix, covariance: sp.Matrix) -> sp.Expr:
    """log N(x; mean, covariance)."""
    n, offset = len(xs), sp.Matrix(xs) - mean
    determinant = sp.expand(covariance.det(method="laplace"))
    adjugate = covariance.adjugate(method="laplace")
    form = sp.Add(*(adjugate[i, j] * offset[i] * offset[j] for i in range(n) for j in range(n)))
    return -form / (2 * determinant) - sp.log(determinant) / 2 - n * sp.log(2 * sp.pi) / 2


def simplex(xs: Sequence[sp.Symbol], total: sp.Expr) -> dict[sp.Symbol, Any]:
    """Nested limits for x_i ≥ 0 with Σx ≤ total."""
    return {x: (sp.S.Zero, total - sp.Add(*xs[:index])) for index, x in enumerate(xs)}


def is_scipy(value: object) -> bool:
    return callable(getattr(value, "ppf", None))


class _Member:
    """What a frozen distribution offers, without the millisecond that SciPy spends on its docstring."""

    args = ()

    def __init__(self, dist: Any, kwds: dict[str, float]) -> None:
        self.dist, self.kwds = dist, kwds

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return lambda *x: getattr(self.dist, name)(*x, **self.kwds)


def read_scipy(
    distribution: Any, coordinates: Sequence[sp.Symbol]
) -> tuple[Callable[..., Any], dict[sp.Symbol, Range], list[float] | None]:
    """A function from coordinates to frozen distributions, the ranges SciPy states, and a known member."""
    if not is_scipy(distribution):
        try:
            inspect.signature(distribution).bind(*coordinates)
        except (TypeError, ValueError):
            raise GeomattnError(
                f"distribution: the function must take one number for each of the {len(coordinates)} "
                "coordinates, and return a frozen scipy.stats distribution."
            ) from None
        return distribution, {}, None
    generator = getattr(distribution, "dist", distribution)
    names = shape_names(generator)
    fixed = dict(zip(names, getattr(distribution, "args", ()))) | getattr(distribution, "kwds", {})
    free = [symbol.name for symbol in coordinates]
    for name in free:
        if name not in names:
            raise GeomattnError(
                f"coordinates: scipy.stats.{generator.name} has no argument {name!r}. {suggestion(name, names)}"
            )
    missing = [name for name in names if name not in (*fixed, *free, "loc", "scale")]
    if missing or any(np.ndim(value) for value in fixed.values()):
        raise GeomattnError(
            f"distribution: scipy.stats.{generator.name} needs one number for each of "
            f"{', '.join(missing or fixed)}. Freeze it with those, or list them in coordinates."
        )
    limits = {"scale": (0.0, np.inf)}
    for shape in generator._shape_info() if hasattr(generator, "_shape_info") else ():
        if shape.integrality and shape.name in free:
            raise GeomattnError(
                f"coordinates: {shape.name} of scipy.stats.{generator.name} is a whole number, so it cannot "
                "be a coordinate. Freeze it instead."
            )
        limits[shape.name] = tuple(np.round(shape.domain, 12))
    ranges = {
        symbol: tuple(sp.sign(end) * sp.oo if np.isinf(end) else exact(end, "a range") for end in ends)
        for symbol in coordinates
        if (ends := limits.get(symbol.name))
    }
    defaults = {"loc": 0.0, "scale": 1.0} | fixed
    member = [float(defaults[name]) for name in free] if set(free) <= set(defaults) else None
    return lambda *values: _Member(generator, fixed | dict(zip(free, values))), ranges, member
