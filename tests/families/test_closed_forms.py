"""Densities that are in no catalogue, by each exact route."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats
from sympy import stats as random

import geomattn as ga
from tests.families import oracle
from tests.families.oracle import LINE, NORMAL, POSITIVE, UNIT

a, b, p = sp.symbols("a b p", positive=True)
m, x = sp.symbols("m x", real=True)

DENSITIES = {
    "lognormal": (
        "-(log(x) - a)^2/(2*b^2) - log(b*x*sqrt(2*pi))", POSITIVE, lambda a, b: stats.lognorm(b, 0, np.e**a),
    ),
    "variance": ("log(exp(-(x - a)^2/(2*b))/sqrt(2*pi*b))", LINE, lambda a, b: stats.norm(a, b**0.5)),
    "gumbel": ("-(x - a)/b - exp(-(x - a)/b) - log(b)", LINE, stats.gumbel_r),
    "lomax": ("log(a/b) - (a + 1)*log(1 + x/b)", POSITIVE, lambda a, b: stats.lomax(a, scale=b)),
    "burr": ("log(a*b) + (a - 1)*log(x) - (b + 1)*log(1 + x^a)", POSITIVE, stats.burr12),
    "frechet": ("log(a/b) - (1 + a)*log(x/b) - (x/b)^(-a)", POSITIVE, lambda a, b: stats.invweibull(a, 0, b)),
    "sech": ("-log(pi*b*cosh((x - a)/b))", LINE, stats.hypsecant),
    "power": ("log(b/(2*gamma(1/b))) - abs(x - a)^b", LINE, lambda a, b: stats.gennorm(b, a)),
    "freedom": (
        "loggamma((a + 1)/2) - loggamma(a/2) - log(a*pi)/2 - (a + 1)/2*log(1 + (x - b)^2/a)", LINE, stats.t,
    ),
    "inverse gaussian": (
        "log(b/(2*pi*x^3))/2 - b*(x - a)^2/(2*a^2*x)", POSITIVE, lambda a, b: stats.invgauss(a / b, scale=b),
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", DENSITIES)
def test_a_log_density_agrees_with_scipy(name):
    formula, support, freeze = DENSITIES[name]
    family = ga.fisher_rao(formula, "a b", support={"x": support}, domain={"a": POSITIVE}, method="exact")
    expected = oracle.score_moments(freeze, [1.5, 2.5])
    np.testing.assert_allclose(family.lambdify("metric")([1.5, 2.5]), expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("formula", "support", "freeze", "method"),
    [
        ("log(p) + (x - 1)*log(1 - p)", (1, "inf"), stats.geom, "known sums"),
        ("x*log(p) - log(x) - log(-log(1 - p))", (1, "inf"), stats.logser, "log-partition function"),
        ("x*log(p) + (1 - x)*log(1 - p)", {0, 1}, stats.bernoulli, "finite sum"),
    ],
)
def test_a_log_mass_agrees_with_scipy(formula, support, freeze, method):
    family = ga.fisher_rao(formula, "p", support={"x": support}, discrete=True)
    assert family.method == method and list(family.domain.values()) == [(0, 1)]
    for name, order in (("metric", 2), ("amari_chentsov", 3)):
        expected = oracle.score_moments(freeze, [0.3], order)
        np.testing.assert_allclose(family.lambdify(name)([0.3]), expected, rtol=1e-6)


def test_general_integration_comes_last():
    family = ga.fisher_rao("log((1 + a*x)/2)", "a", support={"x": (-1, 1)}, domain={"a": (-1, 1)})
    assert family.method == "symbolic integration"
    assert family.lambdify("metric")([0.5])[0, 0] == pytest.approx(8 * np.arctanh(0.5) - 4)


def test_whole_steps_of_polygamma_cancel():
    pareto = ga.fisher_rao("log(a) + a*log(m) - (a + 1)*log(x)", "a", support={"x": ("m", "inf")})
    assert pareto.metric[0, 0] == pareto.coordinates[0] ** -2


def test_no_pole_is_put_inside_the_domain():
    family = ga.fisher_rao("a*log(x) - x - loggamma(a + 1)", "a", support={"x": POSITIVE})
    assert family.at([0]).metric[0, 0] == sp.pi**2 / 6


def test_the_domain_is_where_the_information_is_finite():
    formula = "log(b/(2*gamma(1/b))) - abs(x - m)^b"
    family = ga.fisher_rao(formula, "m b", support={"x": LINE})
    assert list(family.domain.values()) == [(sp.S.Half, sp.oo)]
    assert family.at([0, 1]).metric[0, 0] == 1
    with pytest.raises(ga.GeomattnError, match=r"Give b the range \(1/2, oo\)"):
        ga.fisher_rao(formula, "m b", support={"x": LINE}, domain={"b": POSITIVE})


def test_several_variables():
    formula = "-(x^2 - 2*r*x*y + y^2)/(2*(1 - r^2)) - log(2*pi) - log(1 - r^2)/2"
    correlation = ga.fisher_rao(formula, "r", support={"x": LINE, "y": LINE})
    assert correlation.at(["1/2"]).metric[0, 0] == sp.Rational(5, 4) / sp.Rational(3, 4) ** 2
    independent = ga.fisher_rao("log(a*b) - a*x + (b - 1)*log(y)", "a b", support={"x": POSITIVE, "y": UNIT})
    assert independent.flatness().status == "flat"


def test_a_constant_rounded_to_a_float_leaves_the_metric_exact():
    family = ga.fisher_rao(-0.5 * (x - m) ** 2 - 0.5 * np.log(2 * np.pi), [m], support={x: (-np.inf, np.inf)})
    assert family.metric[0, 0] is sp.S.One


def test_a_change_of_parameters_is_a_pullback():
    rng, normal = np.random.default_rng(0), oracle.family("normal")
    for i, j, k in rng.integers(1, 5, size=(3, 3)):
        mean, scale = f"({i}*u + v^{j})", f"exp({k}*v - u)"
        formula = NORMAL.replace("m)", f"{mean})").replace("s^", f"{scale}^").replace("(s)", f"({scale})")
        points = rng.normal(size=(5, 2))
        np.testing.assert_allclose(
            ga.fisher_rao(formula, "u v", support={"x": LINE}).lambdify("metric")(points),
            normal.pullback([mean, scale], "u v").lambdify("metric")(points),
            rtol=1e-8,
        )


def test_probabilities_and_their_log_partition_function_agree():
    total = "(1 + exp(u) + exp(v))"
    listed = ga.fisher_rao([f"exp(u)/{total}", f"exp(v)/{total}", f"1/{total}"], "u v")
    natural = ga.fisher_rao(f"log{total}", "u v", log_partition=True)
    assert listed.metric == natural.metric and listed.amari_chentsov == natural.amari_chentsov
    assert listed.at([0, 0]).metric == sp.Matrix([[2, -1], [-1, 2]]) / 9
    gap = listed.kl_divergence([0, 1], [2, -1]) - natural.kl_divergence([0, 1], [2, -1])
    assert abs(float(gap)) < 1e-14


def test_everyday_names_are_not_reserved():
    family = ga.fisher_rao(["sigmoid(beta*lambda)", "sigmoid(-beta*lambda)"], "lambda")
    assert family.at([0]).metric[0, 0] == sp.Symbol("beta") ** 2 / 4
    assert r"\beta" in sp.latex(family.metric) and r"\lambda" in sp.latex(family.metric)


def test_the_metric_is_stable_in_floats():
    function = ga.fisher_rao("log(1 + exp(x))", "x", log_partition=True).lambdify("metric")
    np.testing.assert_allclose(function([[40], [400]]).ravel(), [4.24835e-18, 1.91517e-174], rtol=1e-5)


@pytest.mark.parametrize(
    ("variable", "coordinates", "expected"),
    [
        (random.Normal("X", m, a), [m, a], sp.diag(a**-2, 2 / a**2)),
        (random.Laplace("X", m, a), [m, a], sp.eye(2) / a**2),
        (random.GaussianInverse("X", a, b), [a, b], sp.diag(b / a**3, 1 / (2 * b**2))),
        (random.Pareto("X", a, b), [b], [b**-2]),
        (random.Poisson("X", a), [a], [1 / a]),
        (random.Bernoulli("X", p), [p], [1 / (p * (1 - p))]),
        (random.Binomial("X", 1000, p), [p], [1000 / (p * (1 - p))]),
        (random.MultivariateNormal("X", [m, 0], [[a, 0], [0, b]]), [m, b], sp.diag(1 / a, 1 / (2 * b**2))),
    ],
)
def test_sympy_stats(variable, coordinates, expected):
    gap = sp.Matrix(ga.fisher_rao(variable, coordinates).metric) - sp.Matrix(expected)
    assert gap.applyfunc(sp.cancel).is_zero_matrix
