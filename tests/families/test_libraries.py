"""The distributions of scipy.stats and sympy.stats. `sweep.py` runs all of them, and this a sample."""

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats
from sympy import stats as random

import geomattn as ga
from tests.families import sweep


@pytest.mark.parametrize(
    ("make", "name", "held"),
    [
        (sweep.scipy_case, "lognorm", []),
        (sweep.scipy_case, "pareto", ["loc", "scale"]),
        (sweep.scipy_case, "nbinom", ["loc"]),
        (sweep.scipy_case, "vonmises", ["scale"]),
        (sweep.sympy_case, "Kumaraswamy", []),
        (sweep.sympy_case, "Davis", []),
        (sweep.sympy_case, "Logarithmic", []),
        (sweep.sympy_case, "Pareto", ["xm"]),
    ],
)
def test_a_sample_of_the_sweep(make, name, held):
    outcome = sweep.examine(make(name))
    assert (outcome.refusal, outcome.held) == ("", held)
    assert outcome.gap < 1e-5


def von_mises(kappa):
    ratio = special.i1(kappa) / special.i0(kappa)
    return [1 - ratio / kappa - ratio**2, kappa * ratio]


@pytest.mark.parametrize(
    ("distribution", "coordinates", "point", "diagonal"),
    [
        (stats.vonmises(2), "kappa loc", [2, 0], von_mises(2)),
        (stats.geom(1e-5), "p", [1e-5], [1e10 / (1 - 1e-5)]),
        (stats.Normal, "mu sigma", [1, 2], [1 / 4, 1 / 2]),
        (stats.Normal(mu=0, sigma=3), "mu", [1], [1 / 9]),
        (stats.genextreme(-0.2), "c loc scale", [-0.2, 0.5, 1.5], [1.738019, 0.567849, 0.822832]),
        (stats.poisson(3, loc=0.3), "mu", [4], [1 / 4]),
        # A beta distribution with both shapes c/2, infinite at its ends.
        (stats.rdist(1.6, 0.5, 1.5), "c", [1.6], [special.polygamma(1, 0.8) / 2 - special.polygamma(1, 1.6)]),
        (stats.gamma(5), "loc", [1], [1 / 3]),
        (stats.dgamma(4), "loc", [0.5], [1 / 2]),
        # A gamma distribution with shape 4 and scale 1/2.
        (stats.pearson3(1), "loc", [0], [2]),
    ],
)
def test_known_values(distribution, coordinates, point, diagonal):
    metric = ga.fisher_rao(distribution, coordinates).estimate("metric", point).value
    np.testing.assert_allclose(np.diag(metric), diagonal, rtol=1e-6)


def test_the_extreme_value_family_has_a_metric_below_one_half():
    extreme = ga.fisher_rao(stats.genextreme(-0.2), "loc")
    # (1 − c)² Γ(1 − 2c)
    assert extreme.estimate("metric", [0]).value[0, 0] == pytest.approx(1.44 * special.gamma(1.4))
    with pytest.raises(ga.GeomattnError, match=r"to the power 0\.67"):
        ga.fisher_rao(stats.genextreme(0.6), "loc")


@pytest.mark.parametrize(
    ("distribution", "name", "reason"),
    [
        (stats.pearson3(2), "loc", "moves with loc"),
        (stats.dlaplace(1), "loc", "moves with loc"),
        (stats.vonmises(2), "scale", "changes its length"),
        (lambda m: stats.rv_histogram(([1, 2], [-1, m, 3]), density=False)(), "m", "a step in the density"),
    ],
)
def test_an_edge_that_scipy_does_not_report(distribution, name, reason):
    with pytest.raises(ga.GeomattnError, match=reason):
        ga.fisher_rao(distribution, name, domain={name: (0, 2)})


def test_the_corners_of_a_trapezoid_are_taken_in_order():
    b, c = sp.symbols("b c", positive=True)
    trapezoid = ga.fisher_rao(random.Trapezoidal("X", 0, b, c, 10), [b, c], method="quadrature")
    expected = sweep.expected_metric(
        sweep.Case(
            {"b": 2, "c": 7},
            None,
            lambda x, at: stats.trapezoid.pdf(x, at["b"] / 10, at["c"] / 10, scale=10),
            lambda _: [0, 2, 7, 10],
            discrete=False,
        ),
        ["b", "c"],
    )
    np.testing.assert_allclose(trapezoid.estimate("metric", [2, 7]).value, expected, rtol=1e-5)
    with pytest.raises(ga.GeomattnError, match="outside"):
        trapezoid.estimate("metric", [7, 2])


def test_a_divergence_to_a_smaller_support_is_infinite():
    shifted = ga.fisher_rao(
        "2*log(x - m) - (x - m) - log(2)", "m", support={"x": ("m", "inf")}, method="quadrature"
    )
    assert shifted.estimate("metric", [1]).value[0, 0] == pytest.approx(1)
    with pytest.raises(ga.GeomattnError, match="is infinite"):
        shifted.estimate("kl_divergence", [0], to=[1])


def test_the_zeta_distribution():
    s, k = sp.symbols("s k", positive=True)
    zipf = ga.fisher_rao(
        -s * sp.log(k) - sp.log(sp.zeta(s)), [s], support={k: (1, "inf")}, discrete=True,
        domain={s: (1, "inf")}, method="quadrature",
    )  # fmt: skip
    expected = np.diff(np.log(special.zeta([3.999, 4, 4.001])), 2)[0] / 1e-6
    assert zipf.estimate("metric", [4]).value[0, 0] == pytest.approx(expected, rel=1e-5)
