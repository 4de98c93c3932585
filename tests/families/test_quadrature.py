"""Quadrature finds the mass, and its estimated error covers its true one."""

import mpmath
import numpy as np
import pytest
import sympy as sp
from scipy import stats
from sympy import stats as random

import geomattn as ga
from geomattn.families import NoClosedFormError, QuadratureWarning
from tests.families import oracle
from tests.families.oracle import LINE, POSITIVE, UNIT, family

SKEWED = "-(x - m)^2/2 - log(2*pi)/2 + log(1 + erf(a*(x - m)/sqrt(2)))"


def numerical(formula, coordinates, support, **options):
    return ga.fisher_rao(formula, coordinates, support={"x": support}, method="quadrature", **options)


def assert_covers(estimate, expected, accuracy):
    value, error = estimate
    diagonal = np.abs(np.diag(expected)) ** 0.5 if np.ndim(expected) == 2 else None
    scale = np.abs(expected).max() if diagonal is None else np.outer(diagonal, diagonal)
    assert (np.abs(value - expected) <= error + 1e-14 * scale).all()
    assert (error <= accuracy * scale).all()


@pytest.mark.parametrize(
    "key", [("normal",), ("cauchy",), ("laplace",), ("logistic",), ("student_t", "1/3")], ids=str
)
def test_every_location_and_scale(key):
    manifold, rng = family(*key), np.random.default_rng(0)
    for scale in 10.0 ** rng.uniform(-100, 100, 6):
        point = [scale * rng.choice([-1, 1]) * 10 ** rng.uniform(-3, 4), scale]
        assert_covers(manifold.estimate("metric", point), manifold.lambdify("metric")(point), 1e-7)


@pytest.mark.parametrize(
    ("key", "point"),
    [
        (("gamma",), [0.1, 1e-20]),
        (("gamma",), [1e4, 3]),
        (("weibull",), [0.2, 1e8]),
        (("weibull",), [300, 1]),
        (("beta",), [0.3, 2]),
        (("beta",), [2000, 5]),
        (("poisson",), [1e-6]),
        (("poisson",), [1e6]),
        (("multinomial", 2, 1000), [0.2]),
    ],
    ids=str,
)
def test_extreme_shapes(key, point):
    assert_covers(family(*key).estimate("metric", point), family(*key).lambdify("metric")(point), 1e-6)


def test_a_sharp_edge_is_found():
    flat_top = numerical("-(x - m)^1000 - log(2*gamma(1 + 1/1000))", "m", LINE)
    expected = 999000 * mpmath.gamma(0.999) / mpmath.gamma(0.001)
    assert_covers(flat_top.estimate("metric", [0]), [[float(expected)]], 1e-9)


def test_mixtures_whose_parts_are_far_apart():
    formula = "log(w*exp(-(x - m)^2/(2*s^2))/s + (1 - w)*exp(-x^2/2)) - log(2*pi)/2"
    normals = numerical(formula, "w m s", LINE, domain={"w": UNIT, "s": POSITIVE})
    assert_covers(normals.estimate("metric", [0.25, 1e4, 0.01]), np.diag([16 / 3, 2500, 5000]), 1e-7)
    counts = numerical(
        "log(exp(-a)*a^x + exp(-b)*b^x) - log(2) - loggamma(x + 1)", "a b", POSITIVE, discrete=True
    )
    assert_covers(counts.estimate("metric", [2, 3000]), np.diag([1 / 4, 1 / 6000]), 1e-8)


def test_a_tail_whose_factors_overflow():
    m, s, rate = sp.Symbol("m", real=True), *sp.symbols("s r", positive=True)
    delayed = ga.fisher_rao(random.ExGaussian("X", m, s, rate), [m, s, rate], method="quadrature")
    expected = oracle.score_moments(lambda m, s, r: stats.exponnorm(1 / (s * r), m, s), [1, 2, 0.5])
    np.testing.assert_allclose(delayed.estimate("metric", [1, 2, 0.5]).value, expected, rtol=1e-5)


def test_a_sum_with_a_power_law_tail():
    yule = numerical(
        "log(r) + loggamma(x) + loggamma(r + 1) - loggamma(x + r + 1)", "r", (1, "inf"), discrete=True
    )
    # g = 1/r² − E[ψ′(x + r + 1) − ψ′(r + 1)], which at r = 1 is ζ(2) − 1.
    assert_covers(yule.estimate("metric", [1]), [[np.pi**2 / 6 - 1]], 1e-4)


def test_the_end_of_a_discrete_support_is_whole():
    choose = "loggamma(n + 1) - loggamma(x + 1) - loggamma(n - x + 1)"
    ratio = "loggamma(x + a) + loggamma(n - x + b) - loggamma(n + a + b)"
    beta = "loggamma(a) + loggamma(b) - loggamma(a + b)"
    urn = numerical(f"{choose} + {ratio} - ({beta})", "a b", (0, "n"), discrete=True)
    expected = oracle.score_moments(lambda a, b: stats.betabinom(9, a, b), [1, 2])
    np.testing.assert_allclose(urn.estimate("metric", [1, 2], parameters={"n": 9}).value, expected, rtol=1e-6)


def test_no_closed_form_is_said_aloud():
    with pytest.warns(QuadratureWarning, match="no closed form"):
        skewed = ga.fisher_rao(SKEWED, "a m", support={"x": LINE})
    assert skewed.method == "quadrature" and skewed.flatness().status == "undecided"
    expected = oracle.score_moments(stats.skewnorm, [2, 1])
    np.testing.assert_allclose(skewed.lambdify("metric")([2, 1]), expected, rtol=1e-6)
    np.testing.assert_allclose(np.array(skewed.at([2, 1]).metric, dtype=float), expected, rtol=1e-6)
    for attempt in (
        lambda: skewed.metric,
        lambda: skewed.amari_chentsov,
        lambda: skewed.closed_form_distance([1, 0], [2, 0]),
        lambda: skewed.distance([1, 0], [2, 0]),
    ):
        with pytest.raises(NoClosedFormError, match="estimate"):
            attempt()


def test_a_singular_information_is_named():
    # At a = 0 the scores of skewness and of location are proportional.
    with pytest.raises(ga.DegenerateMetricError, match="may not identify"):
        numerical(SKEWED, "a m", LINE).estimate("gaussian_curvature", [0, 0])


@pytest.mark.parametrize(
    ("distribution", "coordinates", "point", "expected"),
    [
        (stats.norm(50, 1), "loc scale", [50, 1], np.diag([1.0, 2])),
        (stats.norm, "loc scale", [0, 1e-30], np.diag([1e60, 2e60])),
        (stats.norm, "loc scale", [1, 1e30], np.diag([1e-60, 2e-60])),
        (stats.laplace(), "loc scale", [1, 2], np.eye(2) / 4),
        (stats.t(0.5), "loc scale", [1, 1], np.diag([3 / 7, 2 / 7])),
        (stats.triang(0.3), "c", [0.3], [[1 / 0.21]]),
        (stats.poisson(3), "mu", [1e4], [[1e-4]]),
        (stats.binom(10, 0.5), "p", [0.01], [[10 / 0.0099]]),
        (lambda m, v: stats.norm(m, abs(v) ** 0.5), "m v", [3, 2], np.diag([1 / 2, 1 / 8])),
        (
            lambda t: stats.bernoulli(1 / (1 + np.exp(-t))),
            "t",
            [-20],
            [[np.exp(-20) / (1 + np.exp(-20)) ** 2]],
        ),
    ],
)
def test_scipy_stats(distribution, coordinates, point, expected):
    assert_covers(
        ga.fisher_rao(distribution, coordinates).estimate("metric", point), np.array(expected), 1e-6
    )


def test_curvature_of_a_scipy_family():
    value, error = ga.fisher_rao(stats.gamma(1), "a scale").estimate("gaussian_curvature", [1, 2])
    assert abs(value - float(family("gamma").at([1, 2]).gaussian_curvature)) <= error < 1e-6


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
def test_curvature_at_any_scale(scale):
    value, error = family("cauchy").estimate("gaussian_curvature", [0, scale])
    assert abs(value + 2) <= error < 1e-6


def test_a_large_error_comes_with_a_warning():
    narrow = numerical(oracle.NORMAL, "m s", LINE)
    with pytest.warns(QuadratureWarning, match="estimated error"):
        values = narrow.lambdify("metric")([[[0, 1], [1e6, 1e-3]]])
    np.testing.assert_allclose(values[0, :, 1, 1], [2, 2e6], rtol=1e-6)


def test_a_density_that_floats_cannot_resolve_is_refused():
    with pytest.raises(ga.GeomattnError, match="too narrow for float64"):
        family("normal").estimate("metric", [1e12, 1e-3])


def test_a_grid_that_would_take_hours_is_refused():
    with pytest.raises(ga.GeomattnError, match="at most 2500"):
        numerical(oracle.NORMAL, "m s", LINE).lambdify("scalar_curvature")(np.ones((100, 100, 2)))


def test_a_divergence_without_a_closed_form():
    with pytest.warns(QuadratureWarning, match="estimated error"):
        value = family("logistic").kl_divergence([0, 1], [2000, 1])
    # For equal scales and a large gap d, it is d − 2.
    assert float(value) == pytest.approx(1998, rel=1e-12)
    with pytest.raises(NoClosedFormError, match="Give numbers"):
        family("logistic").kl_divergence(["m", 1], [0, 1])


def test_estimates_for_a_connection_agree_with_its_closed_form():
    density = "log(p) - k*log(s) + (k - 1)*log(x) - (x/s)^p - loggamma(k/p)"
    gamma, point = ga.fisher_rao(density, "k p s", support={"x": (0, "inf")}), [3, 2, 1]
    metric, riemann = gamma.lambdify("metric")(point), gamma.alpha_connection(0.3).lambdify("riemann")(point)
    lowered, inverse = np.einsum("ae,ebcd->abcd", metric, riemann), np.linalg.inv(metric)
    expected = {
        "riemann": riemann,
        "riemann_lowered": lowered,
        "kretschmann": np.einsum("abcd,aefg,be,cf,dg", lowered, riemann, inverse, inverse, inverse),
    }
    for name, value in expected.items():
        found = gamma.estimate(name, point, alpha=0.3)
        assert (abs(found.value - value) <= found.error).all()
        assert np.max(found.error) < 1e-2 * np.abs(value).max()


def test_an_inverse_whose_determinant_would_overflow():
    value, _ = family("normal").estimate("inverse_metric", [0, 1e-100])
    np.testing.assert_allclose(np.diag(value), [1e-200, 5e-201], rtol=1e-9)


@pytest.mark.parametrize(
    "use",
    [
        lambda family: family.riemann,
        lambda family: family.rank(),
        lambda family: family.volume_element,
        lambda family: family.exp([0, 1], [1, 0]),
        lambda family: family.gradient("m").at([0, 1]).tolist(),
        lambda family: family.alpha_connection(1),
    ],
)
def test_quadrature_gives_no_formula_proof_or_geodesic(use):
    with pytest.raises(NoClosedFormError, match="only by quadrature"):
        use(numerical(oracle.NORMAL, "m s", LINE))
