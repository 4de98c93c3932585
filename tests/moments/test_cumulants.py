import numpy as np
import pytest
import scipy.stats
import sympy
from numpy.testing import assert_allclose

from geomattn import moments as mo
from geomattn.errors import GeomattnError

POINTS, WEIGHTS = [[0, 1], [2, -1], [1, 3]], [1, 2, 4]


@pytest.mark.parametrize("order", range(1, 7))
def test_floats_exact_samples_and_the_generating_function_agree(order):
    s, t = sympy.symbols("s t")
    function = sum(w * sympy.exp(x * s + y * t) for (x, y), w in zip(POINTS, WEIGHTS)) / 7
    for of_samples, of_function in (
        (mo.cumulant, mo.cumulant_from_generating_function),
        (mo.central_moment, mo.central_moment_from_generating_function),
    ):
        exact = of_function(function, [s, t], order)
        assert of_samples(sympy.Matrix(POINTS), order, weights=WEIGHTS).tolist() == exact.tolist()
        assert_allclose(of_samples(POINTS, order, weights=WEIGHTS), exact.astype(float), atol=1e-11)


def test_against_numpy_and_scipy():
    rng = np.random.default_rng(0)
    x, w = rng.exponential(size=(50_000, 3)), rng.random(50_000)  # more than one chunk
    assert_allclose(mo.covariance(x, weights=w), np.cov(x.T, aweights=w, bias=True))
    assert_allclose(mo.covariance(x, standardized=True), np.corrcoef(x.T))
    assert_allclose(np.einsum("aaa->a", mo.coskewness(x, standardized=True)), scipy.stats.skew(x))
    assert_allclose(np.einsum("aaaa->a", mo.cumulant(x, 4, standardized=True)), scipy.stats.kurtosis(x))
    c = x - x.mean(axis=0)
    assert_allclose(mo.cokurtosis(x), np.einsum("na,nb,nc,nd->abcd", c, c, c, c) / len(x))


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_batch_axes_are_not_tensor_axes(order):
    rng = np.random.default_rng(order)
    x, w = rng.standard_normal((3, 3, 3)), rng.random((2, 1, 3))
    expected = [[mo.cumulant(each, order, weights=row[0]) for each in x] for row in w]
    assert_allclose(mo.cumulant(x, order, weights=w), expected, atol=1e-13)


def test_a_joint_cumulant_is_a_block_of_the_whole():
    z = np.random.default_rng(0).exponential(size=(40, 6))
    x, y, scalar = z[:, :2], z[:, 2:5], z[:, 5]
    whole = mo.cumulant(z, 5)
    assert_allclose(mo.joint_cumulant(x, y, x, scalar, x), whole[:2, 2:5, :2, 5, :2])
    assert_allclose(mo.joint_cumulant(y, x, y, x), mo.cumulant(z, 4)[2:5, :2, 2:5, :2])


@pytest.mark.parametrize("order", [2, 3, 4])
def test_stable_when_the_mean_is_far_from_zero(order):
    rng = np.random.default_rng(0)
    x, w = rng.integers(0, 9, (101, 2)) ** 2, rng.integers(1, 9, 101)
    exact = mo.cumulant(sympy.Matrix(x), order, weights=w).astype(float)
    assert_allclose(mo.cumulant(x + 1e15, order, weights=w), exact, rtol=1e-12)


def test_a_gaussian_has_no_cumulants_past_the_second():
    t, mu = sympy.Matrix(sympy.symbols("s t")), sympy.Matrix(sympy.symbols("m n"))
    a, b, c = sympy.symbols("a b c")
    sigma = sympy.Matrix([[a, b], [b, c]])
    function = sympy.exp(mu.dot(t) + t.dot(sigma * t) / 2)
    assert mo.cumulant_from_generating_function(function, t, 2).tolist() == sigma.tolist()
    for order in range(3, 6):
        assert set(mo.cumulant_from_generating_function(function, t, order).flat) == {0}
    assert mo.central_moment_from_generating_function(function, t, 4)[0, 0, 1, 1] == a * c + 2 * b**2


@pytest.mark.parametrize(
    ("function", "kind", "expected"),
    [
        ("(1 - t/2)^(-3)", "moment", ["3/2", "3/4", "3/4", "9/8"]),
        ("(exp(t) - 1)/t", "moment", ["1/2", "1/12", "0", "-1/120"]),
        ("sin(t)/t", "characteristic", ["0", "1/3", "0", "-2/15"]),
        ("exp(5*(exp(i*t) - 1))", "characteristic", ["5"] * 4),
        ("-log(1 - t)", "cumulant", ["1", "1", "2", "6"]),
    ],
)
def test_known_distributions(function, kind, expected):
    found = [mo.cumulant_from_generating_function(function, "t", r, kind=kind).item() for r in (1, 2, 3, 4)]
    assert found == list(map(sympy.Rational, expected))


def test_a_removable_singularity_in_two_variables():
    found = mo.cumulant_from_generating_function("sinh(s + t)/(s + t) * exp(t^2/2)", "s t", 2)
    assert (3 * found).tolist() == [[1, 1], [1, 4]]


def test_anscombes_sets_share_second_moments_and_differ_in_third():
    quartet = mo.anscombe_quartet()
    assert_allclose(mo.mean(quartet), [[9, 7.5]] * 4, rtol=2e-4)
    assert_allclose(mo.covariance(quartet), [[[10, 5], [5, 3.75]]] * 4, rtol=1e-3)
    third = mo.coskewness(quartet).reshape(4, -1)
    assert all(np.abs(third[i] - third[j]).max() > 5 for i in range(4) for j in range(i))
    assert_allclose(
        mo.coskewness(mo.anscombe_quartet(exact=True)).astype(float).reshape(4, -1), third, atol=1e-12
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mo.cumulant(POINTS, 9), "order is 9"),
        (lambda: mo.cumulant(np.ones((2, 200)), 4), "over the limit"),
        (lambda: mo.mean(3), "samples has shape"),
        (lambda: mo.mean(POINTS, weights=[1, 2]), "weights has shape"),
        (lambda: mo.mean(POINTS, weights=[1, -2, 3]), r"weights\[1\] is -2"),
        (lambda: mo.mean(POINTS, weights=[0, 0, 0]), "sums to 0"),
        (
            lambda: mo.covariance([[0.1, 1], [0.1, 2], [0.1, 4]], standardized=True),
            r"variable\[0\] is constant",
        ),
        (lambda: mo.cokurtosis([0, 1e100]), "overflows"),
        (lambda: mo.joint_cumulant([1, 2], [1, 2, 3]), r"variables\[1\] has shape"),
        (lambda: mo.cumulant_from_generating_function("t^2/2", "t", 2), "check `kind`"),
        (lambda: mo.cumulant_from_generating_function("exp(s)", "t", 2), "names every argument"),
        (lambda: mo.cumulant_from_generating_function("exp(t)", "t t", 2), "appears twice"),
        (lambda: mo.cumulant_from_generating_function("exp(t)", "t", 1, kind="characteristic"), "complex"),
        (lambda: mo.cumulant_from_generating_function("exp(t)", "t", 1, kind="moments"), "Did you mean"),
        (
            lambda: mo.cumulant_from_generating_function("exp(-abs(t))", "t", 2, kind="characteristic"),
            "smooth",
        ),
        (lambda: mo.cumulant_from_generating_function("exp(-sqrt(-2*t))", "t", 1), "smooth"),
        (lambda: mo.cumulant_from_generating_function("1/t", "t", 1), "smooth"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(GeomattnError, match=message):
        call()
