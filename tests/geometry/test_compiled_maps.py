"""Large maps on the compiled machine, against balls and against the Gauss equation in decimals."""

import pickle

import numpy as np
import pytest

import geomattn as ga
from geomattn import ops
from geomattn.errors import SingularPointWarning
from geomattn.numeric.dense.rungs import QUICK
from geomattn.numeric.evaluator import Evaluator
from geomattn.numeric.machine import assembly
from geomattn.numeric.machine.assembly import Machine
from tests import cases
from tests.stress import real_size

_RANDOM = np.random.default_rng(0)
A, B, C = (_RANDOM.normal(size=shape) for shape in ((5, 3), (3, 3), (3, 7)))
POINTS = _RANDOM.normal(size=(9, 3)) / 2
CAUSAL = np.tri(3, dtype=bool)


@pytest.fixture(autouse=True)
def _as_large(monkeypatch):
    monkeypatch.setattr(Evaluator, "code", None)


def _on_the_machine(function, points):
    """The values that the compiled run settles by itself, and NaN for the others."""
    evaluator = function._evaluator
    values = np.full((len(points), evaluator.computation.count), np.nan)
    with np.errstate(all="ignore"):
        evaluator._rungs.on_rung(QUICK, np.array(points), np.arange(len(points)), values)
    assert any(isinstance(each, Machine) for each in evaluator._rungs._kept[QUICK].values())
    return values


def _grid(x):
    return x[:, None] * x[None, ::-1] + B


def _graph(function):
    return ga.output_manifold(lambda x: np.concatenate([x, np.ravel(function(x))]), "x y z")


MAPS = {
    "arithmetic": lambda x: -(x * x[::-1] - 2) / (3 + x[0] ** 2) + x / np.array([2, 3, 7]),
    "powers": lambda x: (2 + x * x) ** 1.5 + (3 + x) ** -2 + (2 + x) ** 0.3,
    "constant matrices": lambda x: np.concatenate(
        [A @ (x * x), (_grid(x) @ C).ravel(), (A @ _grid(x)).ravel()]
    ),
    "varying matrices": lambda x: _grid(x) @ _grid(x).T + x @ _grid(x) + _grid(x) @ x + x @ x,
    "sums": lambda x: _grid(x).sum(axis=0) * _grid(x).sum(axis=1) + np.mean(x**3),
    "softmax": lambda x: ops.softmax(_grid(x), axis=0, mask=CAUSAL) + ops.softmax(_grid(x)),
    "logsumexp": lambda x: ops.logsumexp(_grid(x) * 9, axis=0) + ops.logsumexp(np.stack([x[0], x[0], x[1]])),
    "choices": lambda x: np.where(x > 0.1, np.log(x), x**2) + np.where(CAUSAL, _grid(x), x) + ops.elu(x),
    "maxima": lambda x: np.maximum(x**2, B[0]) + _grid(x).max(axis=0) ** 2 + ops.relu(x) ** 3 + abs(x) * x,
    "a network": lambda x: ops.layer_norm(ops.gelu(A @ x + 1) + ops.softplus(A @ x) * np.tanh(A @ x)),
    "circles": lambda x: np.sin(x) * np.cosh(x) + np.arctan(x) * np.arcsin(x / 3) + np.log1p(x * x),
}


@pytest.mark.parametrize("name", MAPS)
def test_each_primitive_agrees_with_balls(name):
    manifold = _graph(MAPS[name])
    found = _on_the_machine(manifold.lambdify("scalar_curvature", backend="numba"), POINTS)[:, 0]
    right = manifold.lambdify("scalar_curvature", backend="mpmath")(POINTS[::4]).astype(float)
    assert np.isfinite(found).sum() >= 7
    assert np.where(np.isnan(found[::4]), right, found[::4]) == pytest.approx(right, rel=1e-9)


@pytest.mark.parametrize("quantity", ["christoffel", "ricci", "sectional_curvature", "scalar_curvature"])
def test_other_quantities_run_the_map_on_the_machine(quantity):
    manifold = ga.output_manifold(ga.Head(A, A @ C, gate=C.T), "x y z", covariance=np.diag(np.arange(1, 8)))
    plane = {"plane": ([1, 2, 0], ["x", 1, 1])} if "sectional" in quantity else {}
    function = manifold.lambdify(quantity, backend="numba", **plane)
    assert np.isfinite(_on_the_machine(function, POINTS)).mean() > 0.7
    right = manifold.lambdify(quantity, backend="mpmath", **plane)(POINTS[-1]) + np.zeros(())
    assert function(POINTS)[-1] == pytest.approx(np.array(right, float), rel=1e-9)
    assert (pickle.loads(pickle.dumps(function))(POINTS) == function(POINTS)).all()


@pytest.mark.parametrize("size", [(64, 2, 64, 1), (40, 3, 16, 1), (40, 5, 16, 1), (32, 2, 32, 12)])
def test_what_the_machine_settles_keeps_the_promise(size, monkeypatch):
    """On ordinary, saturated and nearly singular models."""
    monkeypatch.setattr(real_size, "SIZES", {size: 1.0})
    random, settled = np.random.default_rng(size), []
    for _ in range(6 if size[3] == 1 else 2):
        model, point = real_size.draw(random)
        point = point.clip(-40, 40)  # farther out the oracle takes minutes
        right, _, squared_length = model.truth(point, 80 + int(8 * np.abs(point).max()))
        found = _on_the_machine(model.manifold().lambdify("scalar_curvature", backend="numba"), [point] * 9)
        settled += found[np.isfinite(found)].tolist()
        assert not (abs(found - right) > 1e-9 * max(abs(right), 1 / squared_length)).any()
    assert settled


def test_digits_that_cancel_are_noticed():
    manifold = _graph(lambda x: (np.exp(x) + 1e9) * x[::-1] - 1e9 * x[::-1])
    function = manifold.lambdify("scalar_curvature", backend="numba")
    assert np.isnan(_on_the_machine(function, POINTS)).all()


@pytest.mark.parametrize(
    "function", [ops.relu, lambda x: np.maximum(x, x[::-1] ** 3), np.sqrt, lambda x: 1 / x]
)
def test_a_kink_or_a_pole_has_no_value(function):
    points = np.abs(POINTS)
    points[4] = 0
    curvature = _graph(lambda x: function(x) + x * x[::-1]).lambdify("scalar_curvature", backend="numba")
    with pytest.warns(SingularPointWarning):
        assert np.isnan(curvature(points)).tolist() == [k == 4 for k in range(9)]


def test_a_small_map_without_a_cheap_estimate_runs_on_the_machine(monkeypatch):
    monkeypatch.undo()
    manifold = _graph(lambda x: ops.gelu(x[0] * x[1]))
    function, points = manifold.lambdify("scalar_curvature", backend="numba"), np.tile(POINTS, (2, 1))
    right = manifold.lambdify("scalar_curvature", backend="mpmath")(points).astype(float)
    assert function(points) == pytest.approx(right, rel=1e-9)
    assert function._evaluator.code and function._evaluator._starts_on_machine


def test_points_that_the_machine_fails_go_on_to_scalar_code(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr("geomattn.numeric.evaluator._LONG_LOOP", 0)
    points = np.random.default_rng(0).uniform(-1, 1, (512, 2)) * np.repeat([1, 50], 256)[:, None]
    found, right = (
        cases.gated3().lambdify("scalar_curvature", backend=b)(points) for b in ("numba", "numpy")
    )
    assert found == pytest.approx(right, rel=1e-9, abs=1e-10)


def test_threads_do_not_change_the_values(monkeypatch):
    function = _graph(MAPS["softmax"]).lambdify("scalar_curvature", backend="numba")
    values = []
    for threads in (1, 3):
        monkeypatch.setattr(assembly, "thread_count", lambda threads=threads: threads)
        values.append(function(POINTS))
    assert (values[0] == values[1]).all()


@pytest.mark.parametrize("outputs", [["x", "y", "z", "gamma(3 + x*y*z)"], lambda x: C.T @ x])
def test_numpy_runs_what_the_machine_does_not(outputs):
    manifold = ga.output_manifold(outputs, "x y z")
    found, right = (manifold.lambdify("scalar_curvature", backend=b)(POINTS) for b in ("numba", "numpy"))
    assert found == pytest.approx(right, rel=1e-9, abs=1e-12)
