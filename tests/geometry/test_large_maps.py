"""The float path of large maps: whole-array steps, and errors measured by shadows."""

import pickle
import warnings

import numpy as np
import pytest

import geomattn as ga
from geomattn.geometry.quantity_table import QUANTITIES
from geomattn.numeric.dense.rungs import CAREFUL, QUICK, Rungs
from geomattn.numeric.evaluator import Evaluator
from tests.stress import real_size


@pytest.fixture
def as_large(monkeypatch):
    monkeypatch.setattr(Evaluator, "code", None)


@pytest.fixture
def without_balls(monkeypatch):
    """A point that floats do not settle is then NaN."""
    monkeypatch.setattr(Evaluator, "_balls", lambda *arguments, **options: [])


def names(n):
    return [f"x{a}" for a in range(n)]


def gated(n, keys=9, outputs=7):
    random = np.random.default_rng(n)
    K, V, W = (random.normal(size=shape) for shape in ((keys, n), (keys, outputs), (outputs, n)))
    return ga.Head(K, V, gate=W)


def model(keys, n, outputs, depth):
    random, inputs = np.random.default_rng(0), outputs if depth > 1 else n
    shapes = ((keys, inputs), (keys, outputs), (outputs, inputs))
    scales = (inputs**-0.5, 1, inputs**-0.5)
    layers = [
        [random.normal(size=shape) * scale for shape, scale in zip(shapes, scales)] for _ in range(depth)
    ]
    return real_size.Model(layers, random.normal(size=inputs), np.eye(n, inputs))


def assert_agrees_with_balls(build, points, monkeypatch):
    """In a batch and alone, which start on different rungs."""
    right = np.array(build(backend="mpmath", digits=15)(points[0]), dtype=float)
    with monkeypatch.context() as patch:
        patch.setattr(Evaluator, "_balls", lambda *arguments, **options: [])
        function = build()
        for found in (function(points)[0], function(points[0])):
            np.testing.assert_allclose(found, right, rtol=1e-9, atol=1e-11 * np.abs(right).max())


@pytest.mark.parametrize("n", [2, 5])
def test_each_quantity_agrees_with_balls(n, as_large, monkeypatch):
    M, points = ga.output_manifold(gated(n), names(n)), np.random.default_rng(1).normal(size=(9, n))
    for name in sorted(set(QUANTITIES) - ({"schouten", "weyl"} if n == 2 else {"gaussian_curvature"})):
        plane = {"plane": ([1, 2, 0, 1, 3][:n], ["x0", 1, 1, 0, 2][:n])} if "sectional" in name else {}
        assert_agrees_with_balls(
            lambda name=name, plane=plane, **options: M.lambdify(name, **plane, **options),
            points,
            monkeypatch,
        )


def test_a_users_tensor_agrees_with_balls(as_large, monkeypatch):
    M, points = (
        ga.output_manifold(gated(5, outputs=12), names(5)),
        np.random.default_rng(1).normal(size=(9, 5)),
    )
    for tensor in (M.quantity("riemann") * 2, M.quantity("scalar_curvature") * M.tensor(names(5), "u")):
        assert_agrees_with_balls(tensor.lambdify, points, monkeypatch)
    assert_agrees_with_balls(lambda **options: M.lambdify("scalar_curvature", **options), points, monkeypatch)


def every_primitive(x):
    grid = x[:, None] * x[None, :] + np.arange(9).reshape(3, 3) / 7
    mixed = ga.ops.softmax(grid, axis=0, mask=np.tri(3, dtype=bool)) @ grid
    chosen = np.where(x > 0.1, np.sin(x), x**2) + np.maximum(x, -np.tanh(x)) / (2 + np.abs(x)) ** 1.5
    fixed = (np.arange(6).reshape(2, 3) @ x - 1).reshape(2, 1) * np.ones(3)
    rest = ga.ops.logsumexp(grid, axis=1) + grid.max(axis=0) + ga.ops.gelu(fixed).sum(axis=0)
    return np.concatenate([mixed.T.ravel(), chosen, rest, (x @ x)[None]])


COVARIANCE = np.eye(7) + np.ones((7, 7))
MANIFOLDS = {
    "every primitive": lambda: ga.output_manifold(every_primitive, names(3)),
    "formulas": lambda: ga.output_manifold(["x0", "x1*x2", "exp(x2)", "sin(x0*x1)/(2 + x2^2)"], names(3)),
    "variances": lambda: ga.output_manifold(gated(3), names(3), covariance=[1, 2, 3, 4, 5, 6, 7]),
    "covariance": lambda: ga.output_manifold(gated(3), names(3), covariance=COVARIANCE),
    "varying": lambda: ga.output_manifold(gated(3), names(3), covariance=lambda x: np.exp(gated(3)(x))),
    "weights": lambda: ga.weight_manifold(gated(3), names(3)),
    "given": lambda: ga.Manifold([["1 + x1^2", "x0", 0], ["x0", "exp(x2) + 9", 0], [0, 0, -1]], names(3)),
}


@pytest.mark.parametrize("kind", MANIFOLDS)
def test_each_kind_of_metric_agrees_with_balls(kind, as_large, monkeypatch):
    M, points = MANIFOLDS[kind](), np.random.default_rng(2).normal(size=(9, 3))
    for name in ("metric", "scalar_curvature", M.quantity("ricci") * 2):
        assert_agrees_with_balls(
            lambda name=name, **options: M.lambdify(name, **options), points, monkeypatch
        )


def test_an_array_of_parameters_agrees_with_each_value(as_large, without_balls):
    head = ga.Head(*np.random.default_rng(3).normal(size=(2, 6, 4)), scale="beta")
    M, betas = ga.output_manifold(lambda x: head(np.concatenate([x, x * x])), "u v"), np.linspace(0.5, 2, 9)
    each = [M.lambdify("scalar_curvature", parameters={"beta": beta})([0.3, 0.2]) for beta in betas]
    np.testing.assert_allclose(
        M.lambdify("scalar_curvature", parameters={"beta": betas})([0.3, 0.2]), each, rtol=1e-9
    )


@pytest.mark.parametrize("size", [(100, 16, 64, 1), (32, 2, 32, 50)])
def test_many_dimensions_and_deep_stacks_need_no_balls(size, without_balls, monkeypatch):
    monkeypatch.setattr(np, "longdouble", np.float64)
    drawn, points = model(*size), np.random.default_rng(4).normal(size=(20, size[1]))
    values = drawn.manifold().lambdify("scalar_curvature")(points)
    assert np.isfinite(values).all()
    assert values[0] == pytest.approx(drawn.truth(points[0], 40)[0], rel=1e-9)


@pytest.mark.parametrize("gap", [1, 1e-2, 1e-4, 1e-6])
def test_the_estimate_stays_near_the_error(gap):
    drawn = model(40, 3, 16, 1)._replace(directions=np.array([[1, 0, 0], [0, 1, 0], [0.7, 0.3, gap]]))
    points = np.random.default_rng(5).normal(size=(12, 3))
    right = np.array([drawn.truth(point, 60)[0] for point in points])
    rungs = Rungs(drawn.manifold().lambdify("scalar_curvature")._evaluator.computation)
    seen = []
    rungs.shares = lambda results, scales: seen.append(results[..., 0]) or np.zeros(len(points))
    rungs.on_rung(CAREFUL, points, np.arange(len(points)), np.empty((len(points), 1)))
    (found,) = seen
    errors, estimates = np.abs(found[0] - right), np.abs(found[1:] - found[0]).max(axis=0) / 2**16
    assert 1 < np.median(estimates / np.maximum(errors, np.spacing(np.abs(right)))) < 100


@pytest.mark.parametrize(
    ("height", "point", "curvature"),
    [
        ("abs(u - 3*v) + u*v", (0.3, 0.1), np.nan),  # on the kink, though not in floats
        ("u*v + (u - 3*v)/(u - 3*v + 0*sin(u))^3", (0.3, 0.1), np.nan),
        ("u*v + relu(relu(u - 1))", (0, 0), -1),
        ("(exp(u*v/10^20) - 1)*10^20", (0, 0.0), -1),
        ("(sqrt(1 + u^2/10^24) - 1)*10^24*v", (1, 0), -0.64),
        ("u*v*(exp(u - 800) + exp(v - 800))*exp(400 - u)*cosh(400)", (0, 0), -1),
    ],
)
@pytest.mark.parametrize("copies", [1, 40])
def test_what_floats_lose_is_noticed(height, point, curvature, copies, as_large):
    function = ga.output_manifold(["u", "v", height], "u v").lambdify("gaussian_curvature")
    with warnings.catch_warnings(action="ignore", category=ga.SingularPointWarning):
        np.testing.assert_allclose(function([point] * copies), curvature, rtol=1e-9)


def test_a_singular_metric_gives_nan(as_large):
    M = ga.output_manifold(lambda x: gated(5)(np.append(x[:4], (x[4] - 3 * x[0]) ** 3)), names(5))
    with pytest.warns(ga.SingularPointWarning, match="1 of 9"):
        values = M.lambdify("scalar_curvature")([[0.1, 0, 0, 0, 0.3]] + [[0.1, 0, 0, 0, 1]] * 8)
    assert np.isnan(values[0]) and np.isfinite(values[1:]).all()


def test_a_hard_region_is_not_left_to_one_shadow():
    drawn = model(40, 3, 16, 1)._replace(directions=np.array([[1, 0, 0], [0, 1, 0], [0.7, 0.3, 1e-4]]))
    rungs = Rungs(drawn.manifold().lambdify("scalar_curvature")._evaluator.computation)
    points = np.random.default_rng(6).normal(size=(2000, 3))
    assert len(rungs.on_rung(QUICK, points, np.arange(2000), np.empty((2000, 1)))) == 2000


def test_values_repeat_and_the_function_pickles():
    function = model(64, 2, 64, 1).manifold().lambdify("scalar_curvature")
    points = np.random.default_rng(7).normal(size=(200, 2)) * 20
    first = function(points)
    assert (function(points) == first).all() and (pickle.loads(pickle.dumps(function))(points) == first).all()


def test_a_size_past_the_limit_is_refused():
    M = ga.output_manifold(np.tanh, names(400))
    with pytest.raises(ga.GeomattnError, match="floats at each point, past the limit"):
        M.lambdify("scalar_curvature")
    with pytest.raises(ga.GeomattnError, match="floats at each point, past the limit"):
        ga.output_manifold(np.tanh, names(400), covariance=np.exp).lambdify("scalar_curvature")


def test_too_many_components_are_refused_before_they_are_listed(monkeypatch):
    monkeypatch.setattr(type(QUANTITIES["riemann"]), "independent", None)
    with pytest.raises(ga.GeomattnError, match="past the limit of 1048576 components"):
        ga.output_manifold(gated(64, outputs=80), names(64)).lambdify("riemann")


def test_one_slow_point_shows_progress(as_large, monkeypatch):
    bars = []
    monkeypatch.setattr("geomattn.progress._PATIENCE_SECONDS", -1)
    monkeypatch.setattr("geomattn.progress._with_bar", lambda items, text, total: bars.append(text) or items)
    with pytest.warns(ga.SingularPointWarning):
        ga.output_manifold(["u", "(v - 3*u)^3", "u*u"], "u v").lambdify("scalar_curvature")([0.1, 0.3])
    assert "precisions at one point" in bars
