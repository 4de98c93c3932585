"""What is not a regular family is refused with its reason, and every search ends."""

import pytest
import sympy as sp
from scipy import stats
from sympy import stats as random

import geomattn as ga
from geomattn.families import NoClosedFormError
from tests.families.oracle import LINE, NORMAL, POSITIVE, UNIT, family

t = sp.Symbol("t", positive=True)


@pytest.mark.parametrize(
    ("formula", "coordinates", "support", "reason"),
    [
        ("-(x - m)^2/(2*s^2)", "m s", LINE, "must come to 1"),
        ("-(x - m)^2/2 - 0.9189", "m", LINE, "integrates to 1.00003"),
        ("-(x - m)^2/2 - 0.918938533", "m", LINE, r"integrates to 1 \+ 2e-10"),
        ("-(x - m)^2/2 - log(2*pi)/2 + relu(m - 100)", "m", LINE, "must come to 1"),
        ("-x^4 - a*x^2", "a", LINE, "must come to 1"),
        ("a*exp(-a*x)", "a", POSITIVE, "log p, not p"),
        (NORMAL, "m s", POSITIVE, "must come to 1"),
        ("-log(t)", "t", (0, "t"), "moves with t"),
        ("log(x - m) - (x - m)", "m", LINE, "not real on all of its support"),
        ("log(1 + sign(x - m)/2) - abs(x - m) - log(2)", "m", LINE, "jumps"),
        ("log((1 + a*x)/2)", "a", (-1, 1), "exclude them in domain"),
        (NORMAL, "m sigma", LINE, "does not depend on sigma"),
        (NORMAL, "m x", LINE, "both a coordinate and a variable"),
        (NORMAL, "m s", (1, 0), "is empty"),
        (NORMAL, "m s", "line", "expected"),
    ],
)
def test_a_bad_density(formula, coordinates, support, reason):
    with pytest.raises(ga.GeomattnError, match=reason):
        ga.fisher_rao(formula, coordinates, support={"x": support})


@pytest.mark.parametrize(
    ("distribution", "coordinates", "options", "reason"),
    [
        (["p", "q"], "p q", {}, "sums to"),
        (["p^2 + 2", "-1 - p^2"], "p", {}, "positive"),
        (["p", "1 - p"], "p", {"domain": {"p": (0, 2)}}, r"the range \(0, 1\)"),
        (["p", "1 - p"], "p", {"discrete": True}, "does not apply"),
        ("-a^2", "a", {"log_partition": True}, "not convex"),
        ("exp(a)", "a", {}, "add its support"),
        ("exp(a)", "a", {"method": "exakt"}, "Did you mean 'exact'"),
        ("exp(a)", "a", {"log_partition": True, "work_limit": 0}, "positive number"),
        ("-sqrt(abs(x - m)) - log(4)", "m", {"support": {"x": LINE}, "method": "quadrature"}, "infinite"),
        ("log(a*x^2) - a*x - x*y", "a", {"support": {"x": POSITIVE, "y": POSITIVE}}, "one variable"),
        (random.Uniform("X", 0, t), "t", {}, "moves with t"),
        (random.Exponential("X", t) ** 2, "t", {}, "single sympy.stats variable"),
        (stats.uniform(), "scale", {}, "moves with scale"),
        (stats.gamma(2), "a loc", {}, "moves with loc"),
        (stats.gamma, "scale", {}, "needs one number for each of a"),
        (stats.norm(), "sigma", {}, "no argument 'sigma'"),
        (stats.binom(3, 0.5), "n", {}, "whole number"),
        (stats.norm(), "loc", {"method": "exact"}, "does not apply"),
        (stats.multivariate_normal([0, 0]), "mean", {}, "of one variable"),
        (lambda p: [p, 1 - p], "p", {}, "weight_manifold"),
    ],
)
def test_other_bad_input(distribution, coordinates, options, reason):
    with pytest.raises(ga.GeomattnError, match=reason):
        ga.fisher_rao(distribution, coordinates, **options)


def test_a_density_too_slow_to_integrate_is_refused(monkeypatch):
    monkeypatch.setattr("geomattn.families.scipy_density._SLOWEST_SECONDS", -1)
    with pytest.raises(ga.GeomattnError, match="would take minutes"):
        ga.fisher_rao(stats.norm(), "loc")


def test_the_exact_method_does_not_fall_back():
    formula = "log(w*exp(-(x - 1)^2/2) + (1 - w)*exp(-x^2/2)) - log(2*pi)/2"
    with pytest.raises(NoClosedFormError, match="quadrature"):
        ga.fisher_rao(formula, "w", support={"x": LINE}, domain={"w": UNIT}, method="exact")


@pytest.mark.parametrize(
    "use",
    [
        lambda family, x: family.at(x),
        lambda family, x: family.lambdify("metric")(x),
        lambda family, x: family.lambdify("amari_chentsov")(x),
        lambda family, x: family.alpha_connection(1).lambdify("christoffel")(x),
        lambda family, x: family.kl_divergence([0.3, 0.3], x),
        lambda family, x: family.closed_form_distance([0.3, 0.3], x),
    ],
)
def test_a_point_outside_the_domain(use):
    disc = ga.fisher_rao(["x^2", "y^2", "1 - x^2 - y^2"], "x y")
    for manifold in (disc, family("categorical", 3)):
        with pytest.raises(ga.GeomattnError, match="outside"):
            use(manifold, [0.9, 0.9])


@pytest.mark.parametrize(
    ("quantity", "options", "reason"),
    [
        ("metrik", {}, "Did you mean 'metric'"),
        ("metric", {"alpha": 1}, "only for Christoffel"),
        ("metric", {"to": [0, 1]}, "second point"),
        ("kl_divergence", {}, "second point"),
        ("metric", {"plane": [[1, 0], [0, 1]]}, "Leave it out"),
        ("sectional_curvature", {"plane": [[1, 0], [2, 0]]}, "independent"),
    ],
)
def test_a_bad_estimate(quantity, options, reason):
    with pytest.raises(ga.GeomattnError, match=reason):
        family("normal").estimate(quantity, [0, 1], **options)
