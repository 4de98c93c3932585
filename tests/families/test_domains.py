"""No value is given for a point, or a pair of points, that belongs to no family."""

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, special

import geomattn as ga
from geomattn.families import NoClosedFormError
from geomattn.geometry.float_domain import FloatDomain
from geomattn.geometry.manifold import setting_of
from tests.families.oracle import LINE, POSITIVE, family

CUBIC = "t^2/2 + t^3/300"
CURVED_NORMAL = "-(x - a)^2/(2*a^2) - log(2*pi*a^2)/2"
ZEROS = ["(cosh(c)^2 - sinh(c)^2 - 1)", "(log(6) - log(2) - log(3))"]


def natural(psi, coordinates):
    return ga.fisher_rao(psi, coordinates, log_partition=True)


def test_a_log_partition_function_holds_where_it_is_convex():
    for cubic in (natural(CUBIC, "t"), natural("f(t)", "t").subs({"f": CUBIC})):
        assert list(cubic.domain.values()) == [(-50, sp.oo)]
        # ψ(2) − ψ(1) − ψ′(1)
        assert cubic.kl_divergence([1], [2]) == sp.Rational(77, 150)
        with pytest.raises(ga.GeomattnError, match="outside"):
            cubic.kl_divergence([-100], [-101])


@pytest.mark.parametrize(
    "use",
    [
        lambda family, x: family.at(x).metric,
        lambda family, x: family.lambdify("metric")(x),
        lambda family, x: family.alpha_connection(1).lambdify("christoffel")(x),
        lambda family, x: family.pullback(["u", "v"], "u v").at(x).metric,
        lambda family, x: family.kl_divergence(x, [x[0] + 1, x[1] - 1]),
    ],
)
def test_a_hessian_that_is_indefinite_far_away(use):
    tilted = natural("t^2/2 + s^2/2 + (t + s)^3/3000", "t s")
    use(tilted, [-200, 0])
    # At −300 the diagonal is still positive, and an eigenvalue is −1/5.
    with pytest.raises(ga.GeomattnError, match="outside"):
        use(tilted, [-300, 0])


def test_a_divergence_does_not_cross_a_concave_stretch():
    bump = natural("t^2/2 + 200*exp(-(t - 40)^2)", "t")
    assert float(bump.kl_divergence([0], [2])) == pytest.approx(2)
    with pytest.raises(ga.GeomattnError, match="no one family"):
        bump.kl_divergence([0], [60])


def test_a_semidefinite_hessian_keeps_its_values():
    assert natural("(a + b)^4 + a^2", "a b").at([1, -1]).metric.tolist() == [[2, 0], [0, 0]]
    np.testing.assert_allclose(natural("(a + b)^2", "a b").lambdify("metric")([1, 0]), np.full((2, 2), 2))


def test_convexity_needs_no_formula_for_the_minors():
    psi = " + ".join(f"loggamma({name})" for name in "abcde") + " - loggamma(a + b + c + d + e)"
    point = np.arange(1.0, 6)
    expected = np.diag(special.polygamma(1, point)) - special.polygamma(1, point.sum())
    np.testing.assert_allclose(natural(psi, "a b c d e").lambdify("metric")(point), expected)


def test_a_covariance_that_is_given_a_negative_value():
    plane = ga.output_manifold(["u", "v"], "u v", covariance="a")
    assert plane.subs({"a": 2}).metric.tolist() == (sp.eye(2) / 2).tolist()
    with pytest.raises(ga.GeomattnError, match="positive definite"):
        _ = plane.subs({"a": -1}).metric


def test_a_distance_does_not_cross_a_singular_point():
    curved = ga.fisher_rao(CURVED_NORMAL, "a", support={"x": LINE})
    for side in (1, -1):
        assert curved.closed_form_distance([side], [2 * side]) == sp.sqrt(3) * sp.log(2)
    for p, q in (([-1], [1]), (["p"], ["q"])):
        with pytest.raises(NoClosedFormError, match="across a = 0"):
            curved.closed_form_distance(p, q)


def test_a_distance_does_not_cross_a_fold():
    with pytest.raises(NoClosedFormError, match="across t = 0"):
        ga.fisher_rao(["t^2", "1 - t^2"], "t").closed_form_distance([-0.2], [0.5])


def test_the_distance_of_the_geometric_family():
    geometric = ga.fisher_rao("log(p) + x*log(1 - p)", "p", support={"x": POSITIVE}, discrete=True)
    expected = 2 * abs(np.arctanh(np.sqrt(0.8)) - np.arctanh(np.sqrt(0.5)))
    assert float(geometric.closed_form_distance([0.2], [0.5])) == pytest.approx(expected, rel=1e-14)
    formula = geometric.closed_form_distance(["a"], ["b"])
    assert float(formula.subs({"a": 0.5, "b": 0.2})) == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize(("psi", "p", "q"), [("t^4", 1, 2), ("log(2 + exp(t))", -3, 1), (CUBIC, -40, 7)])
def test_a_line_has_the_length_of_its_metric(psi, p, q):
    speed = sp.lambdify("t", sp.sqrt(sp.sympify(psi).diff("t", 2)))
    distance = natural(psi, "t").closed_form_distance([p], [q])
    assert float(distance) == pytest.approx(integrate.quad(speed, p, q)[0], rel=1e-9)


def test_a_line_without_a_formula_is_still_a_line():
    with pytest.raises(NoClosedFormError, match="no elementary integral"):
        natural("loggamma(t)", "t").closed_form_distance([1], [2])


@pytest.mark.parametrize("zero", ZEROS)
@pytest.mark.parametrize(
    "use",
    [
        lambda zero: family("normal").kl_divergence([0, 1], [0, zero]),
        lambda zero: family("normal").closed_form_distance([0, zero], [0, 1]),
        lambda zero: family("student_t").subs({"nu": zero}),
        lambda zero: natural(f"t^2/{zero}", "t").metric,
        lambda zero: natural(f"{zero}*t^2 + s^2", "t s").inverse_metric,
        lambda zero: family("normal").estimate("sectional_curvature", [0, 1], plane=[[1, 0], [1, zero]]),
    ],
)
def test_a_disguised_zero_is_not_divided_by(use, zero):
    with pytest.raises(ga.GeomattnError):
        use(zero)


@pytest.mark.parametrize("zero", ZEROS)
def test_an_outcome_whose_probability_is_a_disguised_zero(zero):
    assert ga.fisher_rao(["p", "1 - p", zero], "p").metric[0, 0].subs("p", sp.S.Half) == 4


def test_a_decoder_that_never_lands_in_the_family_has_no_metric():
    with pytest.raises(ga.GeomattnError, match="no point"):
        _ = family("normal").pullback(["u", "sin(v) - 2"], "u v").metric


def test_a_saturated_softmax_is_still_inside_the_simplex():
    shares = [f"exp({x})/(1 + exp(u) + exp(v))" for x in "uv"]
    pulled = family("categorical", 3).pullback(shares, "u v")
    # In floats the third probability is 1 − p − q = 0 here.
    assert FloatDomain(setting_of(pulled)).inside(np.array([[40.0, 39], [600, 0]])).all()
    assert pulled.lambdify("gaussian_curvature")([40, 39]) == pytest.approx(0.25)


def test_a_point_on_the_edge_of_a_pulled_back_domain_is_not_inside():
    pulled = family("categorical", 3).pullback(["u^2", "v^2"], "u v")
    inside = FloatDomain(setting_of(pulled)).inside(np.array([[0.5, 0.5], [0.5, 0], [0.9, 0.9]]))
    assert inside.all(axis=1).tolist() == [True, False, False]
