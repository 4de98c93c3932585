"""Distributions from ``sympy.stats``, read into this package's terms."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import sympy as sp

from geomattn.errors import GeomattnError
from geomattn.program.constant import exact

if TYPE_CHECKING:
    from sympy.stats.rv import Distribution, RandomSymbol

_Support: TypeAlias = tuple[sp.Expr | int, sp.Expr | int] | sp.Set
# A log-density with its support, or the probability of each value.
_Reading: TypeAlias = tuple[sp.Expr | dict[sp.Expr, sp.Expr], dict[sp.Symbol, _Support] | None]


def is_random_variable(value: object) -> bool:
    # sympy.stats is slow to import, and whoever holds one of its variables has imported it.
    module = sys.modules.get("sympy.stats.rv")
    return module is not None and isinstance(value, sp.Basic) and value.has(module.RandomSymbol)


def read_random_variable(variable: RandomSymbol) -> _Reading:
    """The log-density and support of a ``sympy.stats`` variable, or its probabilities and no support."""
    from sympy.stats.rv import RandomSymbol

    distribution = getattr(getattr(variable, "pspace", None), "distribution", None)
    if not isinstance(variable, RandomSymbol) or distribution is None:
        raise GeomattnError(
            f"distribution: got the random expression {variable}; expected a single sympy.stats variable. "
            "A one-to-one function of a variable has that variable's metric; else give its log-density."
        )
    name = type(distribution).__name__.removesuffix("Distribution")
    try:
        formula, support = _read(variable, distribution)
    except GeomattnError:
        raise
    except (TypeError, ValueError, AttributeError, NotImplementedError) as error:
        raise GeomattnError(
            f"distribution: SymPy gives no density for {name} with these arguments ({error!s:.80}). Give "
            "its log-density or its probabilities."
        ) from None
    if not isinstance(formula, dict) and formula.has(sp.Sum, sp.Integral):
        raise GeomattnError(
            f"distribution: SymPy writes the density of {name} as a sum or an integral, which is not read "
            "here. Give a closed form of its log-density, or a scipy.stats distribution."
        )
    return formula, support


def _read(variable: RandomSymbol, distribution: Distribution) -> _Reading:
    from sympy import stats
    from sympy.stats.frv import SingleFinitePSpace

    x = sp.Dummy("x", real=True)
    if isinstance(variable.pspace, SingleFinitePSpace):
        if not (distribution.is_symbolic or _is_long_binomial(distribution)):
            table = stats.density(variable)
            table = getattr(table, "dict", table)
            return {exact(value, "a value"): probability for value, probability in table.items()}, None
        mass = distribution.pmf(x)
        mass = mass.args[0][0] if isinstance(mass, sp.Piecewise) else mass
        return sp.log(mass), {x: Integers(distribution.low, distribution.high)}
    if isinstance(distribution, stats.joint_rv.JointDistribution) or variable.is_Matrix:
        return _read_joint(variable, distribution)
    return sp.log(distribution.pdf(x)), {x: _support(distribution)}


def _support(distribution: Distribution) -> _Support:
    """SymPy says (0, ∞) for two distributions whose densities are not real on all of it."""
    from sympy.stats import crv_types

    if isinstance(distribution, crv_types.KumaraswamyDistribution):
        return 0, 1
    if isinstance(distribution, crv_types.DavisDistribution):
        return distribution.mu, sp.oo
    return distribution.set


def required_positive(variable: RandomSymbol) -> list[sp.Expr]:
    """The gaps between the corners of a density, which SymPy takes to be in order."""
    from sympy.stats import crv_types

    given = variable.pspace.distribution
    if isinstance(given, crv_types.TriangularDistribution):
        return [given.c - given.a, given.b - given.c]
    if isinstance(given, crv_types.TrapezoidalDistribution):
        return [given.b - given.a, given.c - given.b, given.d - given.c]
    return []


def _is_long_binomial(distribution: Distribution) -> bool:
    """Its formula has a known sum, while its table would be summed term by term."""
    from sympy.stats.frv_types import BinomialDistribution

    return isinstance(distribution, BinomialDistribution) and bool(distribution.n > 1)


class Integers(tuple[sp.Expr, sp.Expr]):
    """The integers between two ends that may be any expressions."""

    def __new__(cls, low: sp.Expr, high: sp.Expr) -> Integers:
        return super().__new__(cls, (low, high))


def _read_joint(
    variable: RandomSymbol, distribution: Distribution
) -> tuple[sp.Expr, dict[sp.Symbol, _Support]]:
    from sympy.stats import joint_rv_types as joint

    count = 0 if variable.is_Matrix else int(variable.pspace.component_count)
    xs = sp.symbols(f"x_1:{count + 1}", cls=sp.Dummy, real=True)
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


def simplex(xs: Sequence[sp.Symbol], total: sp.Expr) -> dict[sp.Symbol, _Support]:
    """Nested limits for x_i ≥ 0 with Σx ≤ total."""
    return {x: (sp.S.Zero, total - sp.Add(*xs[:index])) for index, x in enumerate(xs)}
