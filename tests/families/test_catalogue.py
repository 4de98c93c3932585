"""The standard families against their textbook values, and against scipy.stats."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import geomattn as ga
from tests.families import oracle
from tests.families.oracle import family

half, nu, n, a = sp.S.Half, *sp.symbols("nu n a")

SCIPY = {
    ("normal",): (stats.norm, [0.3, 1.7], [-1, 0.8]),
    ("cauchy",): (stats.cauchy, [0.3, 1.7], [-1, 0.8]),
    ("student_t", 5): (lambda m, s: stats.t(5, m, s), [0.3, 1.7], None),
    ("logistic",): (stats.logistic, [0.3, 1.7], None),
    ("weibull",): (lambda k, s: stats.weibull_min(k, scale=s), [1.5, 2], [2, 1.2]),
    ("gamma",): (lambda k, s: stats.gamma(k, scale=s), [2.5, 0.7], [1.2, 2]),
    ("exponential",): (lambda rate: stats.expon(scale=1 / rate), [1.5], [0.4]),
    ("beta",): (stats.beta, [2, 3], [1.5, 1.2]),
    ("poisson",): (stats.poisson, [3.5], [1.2]),
    ("bernoulli",): (stats.bernoulli, [0.3], [0.8]),
    ("multinomial", 2, 7): (lambda p: stats.binom(7, p), [0.3], [0.8]),
}


def same(left, right):
    return sp.simplify(left - right) == 0


@pytest.mark.parametrize(
    ("name", "location", "scale"),
    [
        ("normal", 1, 2),
        ("cauchy", half, half),
        ("student_t", (nu + 1) / (nu + 3), 2 * nu / (nu + 3)),
        ("laplace", 1, 1),
        ("logistic", sp.Rational(1, 3), (sp.pi**2 + 3) / 9),
    ],
)
def test_location_and_scale(name, location, scale):
    manifold = family(name)
    g, sigma = manifold.metric, manifold.coordinates[1]
    assert isinstance(manifold, ga.Manifold) and g[0, 1] == 0
    assert same(g[0, 0] * sigma**2, location) and same(g[1, 1] * sigma**2, scale)
    assert same(manifold.gaussian_curvature, -1 / sp.S(scale))


def test_weibull():
    assert family("weibull").gaussian_curvature == -6 / sp.pi**2


@pytest.mark.parametrize("size", [1, 2, 3])
def test_multivariate_normal(size):
    assert family("multivariate_normal", size).scalar_curvature == -sp.Rational(size * (size + 1) ** 2, 4)
    fixed = ga.families.multivariate_normal(size, fixed_mean=True)
    assert fixed.scalar_curvature == -sp.Rational(size * (size - 1) * (size + 2), 4)


def test_categorical_and_multinomial():
    assert family("categorical", 3).gaussian_curvature == sp.Rational(1, 4)
    assert family("categorical", 5).sectional_curvature([1, 0, 2, 0], [0, 1, 1, 3]) == sp.Rational(1, 4)
    assert family("multinomial", 3).gaussian_curvature == 1 / (4 * n)
    assert family("multinomial", 3, 10).gaussian_curvature == sp.Rational(1, 40)


def test_alpha_connections():
    assert same(family("normal").alpha_connection("a").gaussian_curvature, -(1 - a**2) / 2)
    assert same(family("categorical", 3).alpha_connection("a").gaussian_curvature, (1 - a**2) / 4)


def test_gamma():
    gamma = family("gamma")
    k = gamma.coordinates[0]
    first, second = sp.polygamma(1, k), sp.polygamma(2, k)
    assert same(gamma.gaussian_curvature, (first + k * second) / (4 * (k * first - 1) ** 2))
    assert float(gamma.at([1, 5]).gaussian_curvature) == pytest.approx(-0.45630369, abs=1e-8)


def test_beta():
    values = family("beta").lambdify("gaussian_curvature")([[1, 1], [2, 3]])
    assert values == pytest.approx([-0.38940305, -0.47571048], abs=1e-8)


def test_dirichlet():
    dirichlet = family("dirichlet", 4)
    alphas = dirichlet.coordinates
    expected = sp.diag(*(sp.polygamma(1, x) for x in alphas)) - sp.ones(4) * sp.polygamma(1, sum(alphas))
    assert dirichlet.metric == expected


def test_poisson():
    poisson, (p, q) = family("poisson"), sp.symbols("p q", positive=True)
    assert poisson.metric[0, 0] == 1 / poisson.coordinates[0]
    assert same(poisson.closed_form_distance([p], [q]), 2 * abs(sp.sqrt(p) - sp.sqrt(q)))


def test_categorical_distance():
    p, q = np.random.default_rng(0).dirichlet(np.ones(4), 2)
    distance = family("categorical", 4).closed_form_distance(p[:3], q[:3])
    assert float(distance) == pytest.approx(2 * np.arccos(np.sqrt(p * q).sum()), rel=1e-12)


def test_the_basis_of_a_plane_does_not_change_its_curvature():
    assert family("normal").sectional_curvature([1, 0], [3, 2]) == -half


def test_mass_far_from_the_origin_is_found():
    assert family("normal").at([50, 1]).metric.tolist() == [[1, 0], [0, 2]]
    np.testing.assert_allclose(
        family("normal").estimate("metric", [50, 1]).value, np.diag([1, 2]), atol=1e-11
    )


@pytest.mark.parametrize("key", SCIPY, ids=str)
def test_metric_skewness_and_divergence_agree_with_scipy(key):
    (freeze, p, q), manifold = SCIPY[key], family(*key)
    for name, order in (("metric", 2), ("amari_chentsov", 3)):
        expected = oracle.score_moments(freeze, p, order)
        np.testing.assert_allclose(manifold.lambdify(name)(p), expected, rtol=1e-6, atol=1e-6)
    if q is not None:
        divergence = manifold.kl_divergence(p, q)
        assert not divergence.has(sp.Float)
        assert float(divergence) == pytest.approx(oracle.divergence(freeze, p, q), rel=1e-7)


@pytest.mark.parametrize(
    ("name", "argument"),
    [
        ("categorical", 1),
        ("categorical", 2.0),
        ("dirichlet", 500),
        ("multivariate_normal", True),
        ("student_t", -1),
        ("student_t", "mu"),
    ],
)
def test_bad_arguments_are_refused(name, argument):
    with pytest.raises(ga.GeomattnError, match="expected"):
        getattr(ga.families, name)(argument)


def test_the_number_of_draws_is_whole():
    with pytest.raises(ga.GeomattnError, match="whole number"):
        family("multinomial", 2).estimate("metric", [0.5], parameters={"n": 2.5})
