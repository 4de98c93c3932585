"""Distributions from ``sympy.stats``, read into this package's terms."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import sympy

from geomattn.errors import GeomattnError
from geomattn.program.constant import exact

if TYPE_CHECKING:
    from sympy.stats.rv import Distribution, RandomSymbol

_Support: TypeAlias = tuple[sympy.Expr | int, sympy.Expr | int] | sympy.Set
# A log-density with its support, or the probability of each value.
_Reading: TypeAlias = tuple[sympy.Expr | dict[sympy.Expr, sympy.Expr], dict[sympy.Symbol, _Support] | None]


def is_random_variable(value: object) -> bool:
    # sympy.stats is slow to import, and whoever holds one of its variables has imported it.
    module = sys.modules.get("sympy.stats.rv")
    return module is not None and isinstance(value, sympy.Basic) and value.has(module.RandomSymbol)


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
    if not isinstance(formula, dict) and formula.has(sympy.Sum, sympy.Integral):
        raise GeomattnError(
            f"distribution: SymPy writes the density of {name} as a sum or an integral, which is not read "
            "here. Give a closed form of its log-density, or a scipy.stats distribution."
        )
    return formula, support


def _read(variable: RandomSymbol, distribution: Distribution) -> _Reading:
    from sympy import stats
    from sympy.stats.frv import SingleFinitePSpace

    x = sympy.Dummy("x", real=True)
    if isinstance(variable.pspace, SingleFinitePSpace):
        if not (distribution.is_symbolic or _is_long_binomial(distribution)):
            table = stats.density(variable)
            table = getattr(table, "dict", table)
            return {exact(value, "a value"): probability for value, probability in table.items()}, None
        mass = distribution.pmf(x)
        mass = mass.args[0][0] if isinstance(mass, sympy.Piecewise) else mass
        return sympy.log(mass), {x: Integers(distribution.low, distribution.high)}
    if isinstance(distribution, stats.joint_rv.JointDistribution) or variable.is_Matrix:
        return _read_joint(variable, distribution)
    return sympy.log(distribution.pdf(x)), {x: _support(distribution)}


def _support(distribution: Distribution) -> _Support:
    """SymPy says (0, ∞) for two distributions whose densities are not real on all of it."""
    from sympy.stats import crv_types

    if isinstance(distribution, crv_types.KumaraswamyDistribution):
        return 0, 1
    if isinstance(distribution, crv_types.DavisDistribution):
        return distribution.mu, sympy.oo
    return distribution.set


def required_positive(variable: RandomSymbol) -> list[sympy.Expr]:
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


class Integers(tuple[sympy.Expr, sympy.Expr]):
    """The integers between two ends that may be any expressions."""

    def __new__(cls, low: sympy.Expr, high: sympy.Expr) -> Integers:
        return super().__new__(cls, (low, high))


def _read_joint(
    variable: RandomSymbol, distribution: Distribution
) -> tuple[sympy.Expr, dict[sympy.Symbol, _Support]]:
    from sympy.stats import joint_rv_types as joint

    count = 0 if variable.is_Matrix else int(variable.pspace.component_count)
    xs = sympy.symbols(f"x_1:{count + 1}", cls=sympy.Dummy, real=True)
    if isinstance(distribution, joint.MultivariateNormalDistribution):
        mean, covariance = sympy.Matrix(distribution.mu).reshape(count, 1), sympy.Matrix(distribution.sigma)
        return gaussian_log_density(xs, mean, covariance), dict.fromkeys(xs, (-sympy.oo, sympy.oo))
    if isinstance(distribution, joint.MultivariateBetaDistribution):
        return sympy.log(distribution.pdf(*xs[:-1], 1 - sympy.Add(*xs[:-1]))), simplex(xs[:-1], sympy.S.One)
    if type(distribution) is joint.MultinomialDistribution:
        mass = distribution.pdf(*xs[:-1], distribution.n - sympy.Add(*xs[:-1]))
        return sympy.log(mass), {x: Integers(*ends) for x, ends in simplex(xs[:-1], distribution.n).items()}
    raise GeomattnError(
        f"distribution: {type(distribution).__name__} is a joint distribution that is not read here. "
        "MultivariateNormal, MultivariateBeta and Multinomial are; for another, give its log-density."
    )


def gaussian_log_density(
    xs: Sequence[sympy.Symbol], mean: sympy.Matrix, covariance: sympy.Matrix
) -> sympy.Expr:
    """log N(x; mean, covariance)."""
    n, offset = len(xs), sympy.Matrix(xs) - mean
    determinant = sympy.expand(covariance.det(method="laplace"))
    adjugate = covariance.adjugate(method="laplace")
    form = sympy.Add(*(adjugate[i, j] * offset[i] * offset[j] for i in range(n) for j in range(n)))
    return -form / (2 * determinant) - sympy.log(determinant) / 2 - n * sympy.log(2 * sympy.pi) / 2


def simplex(xs: Sequence[sympy.Symbol], total: sympy.Expr) -> dict[sympy.Symbol, _Support]:
    """Nested limits for x_i ≥ 0 with Σx ≤ total."""
    return {x: (sympy.S.Zero, total - sympy.Add(*xs[:index])) for index, x in enumerate(xs)}
