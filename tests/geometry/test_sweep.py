"""Arrays of parameter values, against closed forms and against one function for each value."""

import pickle

import mpmath
import numpy as np
import pytest

import geomattn as ga
from geomattn.geometry import lambdify
from tests.cases import K4, gated3, head

K = "gaussian_curvature"
POINTS = np.random.default_rng(0).normal(size=(15, 2))


def saddle(**options):
    return ga.output_manifold(["u", "v", "a*u*v"], "u v", **options)


def curvature(a, points):
    return -(a**2) / (1 + a**2 * (np.asarray(points) ** 2).sum(-1)) ** 2


def test_values_broadcast_against_the_leading_axes_with_one_build(monkeypatch):
    builds, original = [], lambdify.evaluator
    monkeypatch.setattr(lambdify, "evaluator", lambda *xs, **more: builds.append(1) or original(*xs, **more))
    a = np.linspace(-2, 2, 15)
    for values, points in ((a, POINTS), (a[:, None], POINTS), (a, POINTS[0]), (a[:2].tolist(), POINTS[0])):
        found = saddle().lambdify(K, parameters={"a": values})(points)
        np.testing.assert_allclose(found, curvature(np.asarray(values), points), rtol=1e-12, strict=True)
    assert len(builds) == 4


def test_the_promise_holds_where_the_softmax_saturates():
    M, scales = gated3(scale="b", gate_strength="a"), np.array([1e-6, 0.1, 1, 30, 300])
    found = M.lambdify(K, parameters={"b": scales[:, None, None], "a": [[0.5], [1]]})(POINTS[:3])
    assert found.shape == (5, 2, 3)
    for i, j in np.ndindex(5, 2):
        exact = M.lambdify(K, parameters={"b": scales[i], "a": (0.5, 1)[j]}, backend="mpmath", digits=20)
        np.testing.assert_allclose(found[i, j], exact(POINTS[:3]).astype(float), rtol=1e-9, atol=1e-11)


def test_a_large_map():
    keys, values = (np.random.default_rng(1).normal(size=shape) for shape in ((24, 2), (24, 24)))
    M = head(keys, values, scale="b")
    found = M.lambdify(K, parameters={"b": [0.5, 2, 200]})(POINTS[0])
    np.testing.assert_allclose(found, [M.lambdify(K, parameters={"b": b})(POINTS[0]) for b in (0.5, 2, 200)])


def test_tensors_families_and_the_other_routes():
    M, family = saddle(), ga.families.student_t()
    builders = [
        (lambda **p: M.lambdify("christoffel", **p), "a"),
        (M.gradient(M.quantity(K)).lambdify, "a"),
        (M.tensor(["c*u", "v"], "u").lambdify, "c"),
        (lambda **p: M.lambdify("principal_curvatures", **p), "a"),
        (lambda **p: family.lambdify("metric", **p), "nu"),
        (lambda **p: family.alpha_connection(1).lambdify("christoffel", **p), "nu"),
    ]
    for build, name in builders:
        fixed = {"a": 1} if name == "c" else {}
        expected = [build(parameters=fixed | {name: value})([1, 2]) for value in (3, 4.5)]
        np.testing.assert_allclose(build(parameters=fixed | {name: (3, 4.5)})([1, 2]), expected, atol=1e-14)


def test_exact_values_and_exponents():
    found = saddle().lambdify(K, parameters={"a": ["1/3", "sqrt(2)"]}, backend="mpmath", digits=40)([0, 0])
    with mpmath.workdps(50):
        assert abs(found[0] + mpmath.mpf(1) / 9) < 1e-39 and abs(found[1] + 2) < 1e-39
    power = ga.output_manifold(["u^n"], "u").lambdify("output", parameters={"n": range(1, 4)})
    np.testing.assert_array_equal(power([-2]), [[-2], [4], [-8]])


@pytest.mark.parametrize("backend", ["numpy", "mpmath"])
def test_a_degenerate_value_gives_nan_and_one_warning(backend):
    function = head(K4, np.eye(4), scale="b").lambdify(K, parameters={"b": [[1], [0]]}, backend=backend)
    with pytest.warns(ga.SingularPointWarning, match="2 of 4 points.*b = 0") as warnings:
        values = function(POINTS[:2])
    found = np.array([[float(x) for x in row] for row in values])
    assert len(warnings) == 1 and np.isnan(found).tolist() == [[False, False], [True, True]]


def test_a_value_that_removes_a_kink_has_no_nan():
    function = ga.output_manifold(["u", "sqrt(a*u)"], "u").lambdify("metric", parameters={"a": [0, 4]})
    np.testing.assert_allclose(function([1]).ravel(), [1, 2])


def test_it_pickles():
    function = pickle.loads(pickle.dumps(saddle().lambdify(K, parameters={"a": [1, 2]})))
    np.testing.assert_allclose(function([0, 0]), [-1, -4])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: saddle().lambdify(K, parameters={"a": [1, 2]})(POINTS), "do not broadcast"),
        (lambda: saddle().lambdify(K, parameters={"a": [1, 2]})([1, 2, 3]), "last axis"),
        (lambda: saddle().lambdify(K, parameters={"a": []}), "empty"),
        (lambda: saddle().lambdify(K, parameters={"a": [1, np.nan]}), "finite"),
        (lambda: saddle().lambdify(K, parameters={"a": [1, "b"]}), "must hold numbers"),
        (lambda: saddle().lambdify(K, parameters={"b": [1, 2]}), "unknown here"),
        (lambda: saddle().subs({"a": 1}).lambdify(K, parameters={"a": [1, 2]}), "already 1"),
        (lambda: saddle(domain={"a": (0, 3)}).lambdify(K, parameters={"a": [1, 4]}), "outside the domain"),
        (lambda: saddle(domain={"u": (0, "a")}).lambdify(K, parameters={"a": [3, 1]})([2, 0]), "outside"),
        (
            lambda: gated3(scale="b", gate_strength="a").lambdify(K, parameters={"a": [1, 2]}),
            "b has no value",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ga.GeomattnError, match=message):
        call()
