"""α-connections, divergences, distances and decoders."""

import numpy as np
import pytest
import sympy as sp
from scipy import linalg, stats

import geomattn as ga
from geomattn.families import NoClosedFormError, exponential
from tests.families.oracle import LINE, NORMAL, family

HEAD = ga.Head([[0, 0], [1, 0], [0, 1]], [[1, 0], [0, 1], [2, 1]], gate=[[1, 0], [0, 1]], scale=1)


def decoded(query):
    output = HEAD(query)
    return ga.ops.stack([output[0], ga.ops.softplus(output[1])])


@pytest.mark.parametrize("quantity", ["christoffel", "riemann", "ricci", "scalar_curvature"])
def test_a_connection_agrees_with_quadrature(quantity):
    logistic, point = family("logistic"), [0.5, 2]
    connection, expected = logistic.alpha_connection(0.7), logistic.estimate(quantity, point, alpha=0.7).value
    np.testing.assert_allclose(connection.lambdify(quantity)(point), expected, atol=1e-7)
    np.testing.assert_allclose(np.array(getattr(connection.at(point), quantity), float), expected, atol=1e-7)


def test_a_connection_without_the_symmetries_of_a_metric():
    tilted = ga.fisher_rao(["u", "v", "u^2 + v^2", "1 - u - v - u^2 - v^2"], "u v")
    x, connection = tilted.coordinates, tilted.alpha_connection(1)
    gamma, point = connection.christoffel, dict(zip(x, [sp.Rational(1, 5), sp.Rational(1, 3)]))

    def half(a, b, c, d):
        return gamma[a, d, b].diff(x[c]) + sum(gamma[a, c, e] * gamma[e, d, b] for e in range(2))

    expected = [[(half(a, b, 0, 1) - half(a, b, 1, 0)).subs(point) for b in range(2)] for a in range(2)]
    assert connection.riemann.subs(point)[:, :, 0, 1].tolist() == expected
    assert connection.ricci.subs(point)[0, 1] != connection.ricci.subs(point)[1, 0]


def test_opposite_connections_are_dual():
    weibull = family("weibull")
    up, down = (weibull.alpha_connection(alpha).christoffel_first_kind for alpha in ("a", "-a"))
    for a, b, c in np.ndindex(2, 2, 2):
        assert sp.cancel(weibull.metric[a, b].diff(weibull.coordinates[c]) - up[b, c, a] - down[a, c, b]) == 0


def test_each_flat_connection_vanishes_in_its_own_coordinates():
    assert not family("categorical", 3).alpha_connection(-1).christoffel.nonzero()
    natural = ga.fisher_rao("-a^2/(4*b) - log(-2*b)/2", "a b", log_partition=True)
    assert not natural.alpha_connection(1).christoffel.nonzero()
    assert natural.alpha_connection(-1).christoffel.nonzero()


def test_parameters_reach_every_quantity():
    general, fixed = family("student_t"), family("student_t", 3)
    given, point = general.subs({"nu": 3}), [1, 2]
    assert given.amari_chentsov == fixed.amari_chentsov
    assert given.alpha_connection(1).gaussian_curvature == fixed.alpha_connection(1).gaussian_curvature
    assert general.closed_form_distance(point, [0, 1], parameters={"nu": 3}) == fixed.closed_form_distance(
        point, [0, 1]
    )
    estimate = general.estimate("amari_chentsov", point, parameters={"nu": 3}).value
    np.testing.assert_allclose(given.lambdify("amari_chentsov")(point), estimate, atol=1e-12)


def test_the_amari_chentsov_tensor_takes_part_in_calculus():
    normal = family("normal")
    assert normal.contract("T_{abc} T^{abc}", T=normal.amari_chentsov) == 14


@pytest.mark.parametrize("name", ["normal", "cauchy", "laplace", "weibull", "gamma", "beta"])
def test_a_divergence_agrees_with_quadrature(name):
    for p, q in np.random.default_rng(0).uniform(1, 3, size=(3, 2, 2)).round(2):
        expected = family(name).estimate("kl_divergence", p, to=q).value
        assert float(family(name).kl_divergence(p, q)) == pytest.approx(expected, rel=1e-9)
    assert family(name).kl_divergence([1, 2], [1, 2]) == 0


def test_a_divergence_has_the_same_form_each_time():
    assert len({exponential().kl_divergence(["a"], ["b"]) for _ in range(12)}) == 1


def test_the_divergence_and_distance_of_multivariate_normals():
    first, second = np.array([[2, 1], [1, 3]]), np.array([[1, -0.5], [-0.5, 4]])
    p, q, gap = first[np.triu_indices(2)], second[np.triu_indices(2)], np.array([1, -2])
    ratios = linalg.eigvalsh(first, second)
    expected = (np.sum(ratios - 1 - np.log(ratios)) + gap @ np.linalg.solve(second, gap)) / 2
    assert float(family("multivariate_normal", 2).kl_divergence([0, 0, *p], [*gap, *q])) == pytest.approx(
        expected
    )
    distance = ga.families.multivariate_normal(2, fixed_mean=True).closed_form_distance(p, q)
    assert float(distance) == pytest.approx(np.sqrt(np.sum(np.log(ratios) ** 2) / 2))


@pytest.mark.parametrize(
    ("key", "p", "q"),
    [
        (("normal",), [0, 1], [2, 0.5]),
        (("logistic",), [0, 1], [2, 0.5]),
        (("weibull",), [1, 1], [2, 3]),
        (("exponential",), [1], [5]),
        (("bernoulli",), [0.1], [0.7]),
        (("multinomial", 3, 10), [0.2, 0.3], [0.6, 0.1]),
    ],
    ids=str,
)
def test_a_closed_form_distance_is_the_length_of_the_geodesic(key, p, q):
    assert float(family(*key).closed_form_distance(p, q)) == pytest.approx(
        family(*key).distance(p, q), rel=1e-8
    )


def test_a_distance_without_a_closed_form_names_the_numerical_one():
    with pytest.raises(NoClosedFormError, match="`distance`"):
        family("gamma").closed_form_distance([1, 1], [2, 1])


def test_a_family_decodes_an_attention_output():
    point, manifold = np.array([0.3, -0.2]), family("gamma").pullback(lambda q: ga.ops.exp(HEAD(q)), "u v")
    image = np.exp(np.array(HEAD(point), float))
    jacobian = np.array([np.exp(HEAD(point + h)) - np.exp(HEAD(point - h)) for h in 1e-6 * np.eye(2)]) / 2e-6
    expected = jacobian @ family("gamma").lambdify("metric")(image) @ jacobian.T
    np.testing.assert_allclose(manifold.lambdify("metric")(point), expected, rtol=1e-7)
    # A map between surfaces is an isometry onto its image.
    curvature = family("gamma").lambdify("gaussian_curvature")(image)
    assert manifold.lambdify("gaussian_curvature")(point) == pytest.approx(curvature)
    assert manifold.flatness().status == "curved"


def test_a_scipy_family_decodes_an_attention_output():
    expected = family("normal").pullback(decoded, "u v").lambdify("metric")([0.3, -0.2])
    pulled = ga.fisher_rao(stats.norm, "loc scale").pullback(decoded, "u v")
    np.testing.assert_allclose(pulled.estimate("metric", [0.3, -0.2]).value, expected, rtol=1e-9)


@pytest.mark.parametrize("method", ["exact", "quadrature"])
def test_a_decoder_must_stay_in_the_domain(method):
    pulled = ga.fisher_rao(NORMAL, "m s", support={"x": LINE}, method=method).pullback(["u", "v - 1"], "u v")
    with pytest.raises(ga.GeomattnError, match=r"outside the domain, where .* < [sv] < oo"):
        pulled.lambdify("metric")([0, 0.5])
