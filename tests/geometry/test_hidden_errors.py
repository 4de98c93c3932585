"""Errors that the plain copy and its shadows could make alike, so that none would show."""

import numpy as np
import pytest

import geomattn as ga
from geomattn import ops
from geomattn.numeric.evaluator import Evaluator

POINTS = np.random.default_rng(0).uniform(1, 2, size=(9, 2)).round(2)


@pytest.fixture(autouse=True)
def _as_large(monkeypatch):
    monkeypatch.setattr(Evaluator, "code", None)


def assert_agrees_with_balls(function, name, backend="numpy"):
    """In a batch and one by one, which start on different rungs."""
    manifold = ga.output_manifold(function, "u v")
    right = manifold.lambdify(name, backend="mpmath", digits=15)(POINTS).astype(float)
    floats = manifold.lambdify(name, backend=backend)
    for found in (floats(POINTS), [floats(point) for point in POINTS]):
        np.testing.assert_allclose(found, right, rtol=1e-9, atol=1e-10 * np.abs(right).max())


def absorbed(x):
    """x₀x₁, which floats lose with all its derivatives."""
    large = 1e25 * (x @ x)
    return (x[0] * x[1] + large) - large


@pytest.mark.parametrize("name", ["output", "metric", "scalar_curvature"])
@pytest.mark.parametrize(
    "kink",
    [ops.relu, abs, lambda z: np.maximum(z, 0), lambda z: np.maximum(0, z), lambda z: np.maximum(z, -z)],
)
def test_a_kink_does_not_hide_the_error_of_its_argument(kink, name):
    assert_agrees_with_balls(lambda x: np.stack([x[0], x[1], kink(absorbed(x))]), name)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_closed_gate_keeps_its_slope_in_long_double(backend):
    gates = np.array([[1, 0], [0, 1], [1, 1]])
    assert_agrees_with_balls(lambda x: ops.sigmoid(-800 - (gates @ x) ** 2), "christoffel", backend)


@pytest.mark.parametrize("name", ["output", "metric", "scalar_curvature"])
def test_a_weight_that_underflows_is_noticed(name):
    def function(x):
        weight = ops.softmax(np.stack([0 * x[0], -760 - x[0] * x[1]]))[1]
        return np.stack([x[0], x[1], weight * 1e165 * 1e165])

    assert_agrees_with_balls(function, name)
