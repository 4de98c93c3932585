"""Each input is read as what it says, and the same way in every run."""

import os
import subprocess
import sys

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import geomattn as ga
from tests.families.oracle import LINE, POSITIVE, UNIT, family

COIN = "c*log(p) + (1 - c)*log(1 - p)"
HIDDEN = np.ma.array([0.0, 1.0], mask=[True, False])


def test_a_binomial_coefficient():
    draws = ga.fisher_rao("log(binomial(5, k)) + k*log(p) + (5 - k)*log(1 - p)", "p", support={"k": range(6)})
    assert draws.at([0.5]).metric[0, 0] == 20


@pytest.mark.parametrize(("a", "b"), [("a", "b"), ("alpha", "beta")])
def test_the_beta_function(a, b):
    formula = f"({a} - 1)*log(x) + ({b} - 1)*log(1 - x) - log(beta({a}, {b}))"
    metric = ga.fisher_rao(formula, [a, b], support={"x": UNIT}).at([1, 1]).metric
    assert metric.tolist() == [[1, 1 - sp.pi**2 / 6], [1 - sp.pi**2 / 6, 1]]


def test_the_logistic_function():
    coin = ga.fisher_rao("c*log(expit(t)) + (1 - c)*log(1 - expit(t))", "t", support={"c": {0, 1}})
    assert coin.at(["log(3)"]).metric[0, 0] == sp.Rational(3, 16)


def test_a_finite_and_a_continuous_variable():
    both = ga.fisher_rao(f"{COIN} + log(r) - r*t", "p r", support={"c": {0, 1}, "t": POSITIVE})
    p, r = both.coordinates
    assert (
        (sp.Matrix(both.metric.tolist()) - sp.diag(1 / (p * (1 - p)), 1 / r**2))
        .applyfunc(sp.cancel)
        .is_zero_matrix
    )
    expected = stats.entropy([0.5, 0.5], [0.25, 0.75]) + 1 - np.log(2)
    assert float(both.kl_divergence([0.5, 1], [0.25, 2])) == pytest.approx(expected)


def test_a_continuous_variable_that_depends_on_a_finite_one():
    formula = f"{COIN} - (x - c*m)^2/2 - log(2*pi)/2"
    labelled = ga.fisher_rao(formula, "p m", support={"c": range(2), "x": LINE})
    np.testing.assert_allclose(labelled.lambdify("metric")([0.2, 3]), np.diag([6.25, 0.2]))


def test_an_open_end_of_a_discrete_support_is_left_out():
    options = {"support": {"x": sp.Interval.open(0, sp.oo)}, "discrete": True}
    assert ga.fisher_rao("log(p) + (x - 1)*log(1 - p)", "p", **options).at([0.5]).metric[0, 0] == 8
    with pytest.raises(ga.GeomattnError, match="must come to 1"):
        ga.fisher_rao("log(p) + x*log(1 - p)", "p", **options)


@pytest.mark.parametrize(
    "use",
    [
        lambda: family("normal").kl_divergence(HIDDEN, [0, 1]),
        lambda: family("normal").closed_form_distance([0, 1], {"mu": np.ma.masked, "sigma": 1}),
        lambda: family("normal").estimate("metric", HIDDEN),
        lambda: ga.fisher_rao(stats.norm(), "loc scale").lambdify("metric")(HIDDEN),
        lambda: ga.fisher_rao(np.ma.array(["p", "1 - p", "0"], mask=[0, 0, 1]), "p"),
        lambda: ga.fisher_rao("log(a) - a*x", "a", support={"x": (np.ma.masked, "inf")}),
        lambda: ga.fisher_rao(stats.gamma(np.ma.array(2.0, mask=True)), "scale"),
        lambda: ga.fisher_rao(lambda s: stats.gamma(np.ma.array(2.0, mask=True), scale=s), "s"),
    ],
)
def test_masked_entries_are_refused(use):
    with pytest.raises(ga.GeomattnError, match="masked"):
        use()


@pytest.mark.parametrize(
    ("use", "reason"),
    [
        (lambda normal: normal.kl_divergence({"mu": 0, sp.Symbol("mu"): 5, "sigma": 1}, [0, 1]), "twice"),
        (lambda normal: normal.lambdify("amari_chentsov", plane=np.eye(2)), "Leave it out"),
        (lambda normal: normal.subs(np.array([1, 2])), "must map names"),
        (lambda normal: normal.estimate("metric", [0, 1], parameters={"z": 1}), "unknown"),
    ],
)
def test_no_argument_is_dropped(use, reason):
    with pytest.raises(ga.GeomattnError, match=reason):
        use(family("normal"))


def test_a_function_given_as_a_parameter_reaches_every_result():
    general, given = ga.fisher_rao("f(t)", "t", log_partition=True), {"f": "exp(t)"}
    assert general.kl_divergence([0], [1], parameters=given) == sp.E - 2
    assert float(general.closed_form_distance([0], [2], parameters=given)) == pytest.approx(2 * np.e - 2)
    assert general.subs(given).amari_chentsov[0, 0, 0] == sp.exp(general.coordinates[0])


_PRINTED = """
import geomattn as ga

for family in (ga.families.gamma(), ga.families.beta()):
    print(family.kl_divergence(["a", "b"], ["c", "d"]))
for coordinates, ends in [("a y x", (0, 1)), ("b", (0, "a + y"))]:
    try:
        ga.fisher_rao("a + b + x + y", coordinates, support={"x": ends, "a": (0, 1), "y": (0, 1)})
    except ga.GeomattnError as error:
        print(error)
"""


def test_results_do_not_depend_on_the_hash_seed():
    def printed(seed):
        environment = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, "-c", _PRINTED], env=environment)

    assert printed("1") == printed("2") != b""
