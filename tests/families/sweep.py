"""Every distribution of one variable in scipy.stats and sympy.stats: its metric, or the reason for none.

    python -m tests.families.sweep scipy|sympy [name ...]

All real arguments are coordinates. One that is refused for moving the support is then held constant. Each
metric is compared with 4 ∫ ∂√p ∂√p, from the library's own density and `scipy.integrate.tanhsinh`.
"""

import inspect
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import sympy as sp
from scipy import integrate, stats
from scipy.stats._distr_params import distcont, distdiscrete
from sympy import stats as random
from sympy.stats import crv_types, drv_types

import geomattn as ga

TOLERANCE = 1e-3
_STEP = 1e-7
_SHARES = np.linspace(0, 1, 21)[1:-1]


@dataclass
class Case:
    """``build`` takes the names that vary. The other two functions take values for all the names."""

    values: dict[str, float]
    build: Callable
    density: Callable
    cuts: Callable
    discrete: bool


@dataclass
class Outcome:
    held: list[str] = field(default_factory=list)
    refusal: str = ""
    method: str = ""
    gap: float = np.nan

    @property
    def kind(self):
        return "refused" if self.refusal else "agrees" if self.gap < TOLERANCE else "DIFFERS"


SCIPY = {name: shapes for name, shapes in reversed([*distcont, *distdiscrete]) if isinstance(name, str)}


# At SciPy's own example, 29, the density is too steep for the reference's differences.
SCIPY["fatiguelife"] = (1.5,)


def scipy_case(name):
    if name == "poisson_binom":
        return _poisson_binomial()
    generator = getattr(stats, name)
    discrete, shapes = hasattr(generator, "pmf"), generator._shape_info()
    given = {shape.name: value for shape, value in zip(shapes, SCIPY[name])}
    whole = {shape.name: given.pop(shape.name) for shape in shapes if shape.integrality}
    given |= {"loc": 0} if discrete else {"loc": 0.5, "scale": 1.5}

    def density(x, values):
        return (generator.pmf if discrete else generator.pdf)(x, **values, **whole)

    def cuts(values):
        frozen = generator(**values, **whole)
        if discrete:
            return frozen.support()
        loc, scale = values["loc"], values["scale"]
        ends = loc + scale * np.pi * np.array([-1, 1]) if name == "vonmises" else frozen.ppf([0, 1])
        corners = [
            loc + scale * values[key] for key in "cd" if name in ("triang", "trapezoid") and key in values
        ]
        return [*ends, *corners, *np.clip([loc, *frozen.ppf(_SHARES)], *ends)]

    return Case(given, lambda free: ga.fisher_rao(generator(**given, **whole), free), density, cuts, discrete)


def _poisson_binomial():
    """Its one argument is an array, so it is given as a function."""

    def member(a, b):
        return stats.poisson_binom([a, b])

    return Case(
        {"a": 0.2, "b": 0.7},
        lambda free: ga.fisher_rao(member, free, domain=dict.fromkeys(free, (0, 1))),
        lambda x, values: member(**values).pmf(x),
        lambda _: (0, 2),
        discrete=True,
    )


# Other arguments are 5/2, 7/2 and so on. A whole number is held constant.
_SYMPY_ARGUMENTS = {
    "Arcsin": (0.5, 2.5),
    "Bernoulli": (0.3,),
    "BetaBinomial": (5, 2.5, 3.5),
    "Binomial": (5, 0.3),
    "Coin": (0.3,),
    "Davis": (2.5, 3.5, 0.5),
    "Erlang": (3, 2.5),
    "FlorySchulz": (0.3,),
    "Geometric": (0.3,),
    "LogCauchy": (0.5, 0.125),  # A wider one has mass past the largest float, where the reference ends.
    "Logarithmic": (0.3,),
    "NegativeBinomial": (2.5, 0.3),
    "QuadraticU": (0.5, 2.5),
    "Triangular": (0.5, 3.5, 1.5),
    "UniformSum": (3,),
}
SYMPY = sorted({*crv_types.__all__, *drv_types.__all__, *_SYMPY_ARGUMENTS} - {"ContinuousRV", "DiscreteRV"})


def sympy_case(name):
    make, x = getattr(random, name), sp.Symbol("x", real=True)
    signature = list(inspect.signature(make).parameters.values())[1:]
    count = sum(parameter.default is parameter.empty for parameter in signature)
    arguments = dict(zip((p.name for p in signature), _SYMPY_ARGUMENTS.get(name, 2.5 + np.arange(count))))
    # Without the suffix, an argument named beta would hide that function from lambdify.
    symbols = {
        key: sp.Symbol(f"{key}_", positive=True) for key, v in arguments.items() if not isinstance(v, int)
    }

    def variable(free):
        return make("X", *(symbols[k] if k in free else sp.nsimplify(v) for k, v in arguments.items()))

    distribution = variable(symbols).pspace.distribution
    discrete = not isinstance(distribution, crv_types.SingleContinuousDistribution)

    def density(points, values):
        if hasattr(distribution, "pmf"):
            return np.array(
                [
                    float(p.subs({symbols[k]: v for k, v in values.items()}))
                    for p in distribution.dict.values()
                ]
            )
        function = sp.lambdify([x, *symbols.values()], distribution.pdf(x), "scipy", dummify=True)
        result = function(points, *(values[key] for key in symbols)) + 0 * points
        return np.where(result.imag == 0, result.real, 0)

    def cuts(values):
        if hasattr(distribution, "pmf"):
            return 1, len(distribution.dict)
        support = distribution.set.subs({symbols[key]: value for key, value in values.items()})
        ends = (0, 1) if name == "Kumaraswamy" else (float(support.inf), float(support.sup))
        return ends if discrete else [*ends, *np.clip(np.arange(-2, 8, 0.5), *ends)]

    values = {key: float(arguments[key]) for key in symbols}
    return Case(
        values,
        lambda free: ga.fisher_rao(variable(free), [symbols[k] for k in free]),
        density,
        cuts,
        discrete,
    )


def expected_metric(case, free):
    def root(x, name, step):
        return np.sqrt(np.nan_to_num(case.density(x, case.values | {name: case.values[name] + step})))

    def entry(a, b):
        def product(x):
            first, second = ((root(x, name, _STEP) - root(x, name, -_STEP)) / _STEP for name in (a, b))
            return first * second

        if case.discrete:
            return product(np.arange(max(cuts[0], -1e5), min(cuts[-1], 1e5) + 1)).sum()
        return integrate.tanhsinh(product, cuts[:-1], cuts[1:], minlevel=4, maxlevel=5).integral.sum()

    cuts = np.unique(case.cuts(case.values))
    upper = {(a, b): entry(a, b) for i, a in enumerate(free) for b in free[i:]}
    return np.array([[upper.get((a, b), upper.get((b, a))) for b in free] for a in free])


def examine(case):
    outcome = Outcome()
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        while free := [name for name in case.values if name not in outcome.held]:
            try:
                family = case.build(free)
                metric = family.lambdify("metric")([case.values[name] for name in free])
            except ga.GeomattnError as error:
                outcome.refusal = str(error)
                if moving := re.search(r"(?:moves|its length) with (\w+)", outcome.refusal):
                    outcome.held.append(moving[1].rstrip("_"))
                    continue
                return outcome
            expected = expected_metric(case, free)
            scale = np.sqrt(np.outer(np.diag(metric), np.diag(metric)))
            return Outcome(outcome.held, "", family.method, float((np.abs(metric - expected) / scale).max()))
    outcome.refusal = outcome.refusal or "it has no real argument"
    return outcome


def main(library, *names):
    known, make = {"scipy": (sorted(SCIPY), scipy_case), "sympy": (SYMPY, sympy_case)}[library]
    counts = Counter()
    for name in names or known:
        outcome = examine(make(name))
        counts[outcome.kind] += 1
        detail = outcome.refusal or f"{outcome.method}, to {outcome.gap:.0e}"
        print(f"{name}: {outcome.kind}; held {outcome.held}; {detail}", flush=True)
    print(dict(counts))
    return counts["DIFFERS"] > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
