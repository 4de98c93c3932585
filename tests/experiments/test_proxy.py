import subprocess
import sys

import numpy as np
import pytest

from geomattn.errors import GeomattnError
from geomattn.experiments import curvature_proxy

POINTS = np.random.default_rng(0).uniform(0.5, 1.5, (3, 4, 2))


def polar_plane(x):
    return np.stack([x[..., 0] * np.cos(x[..., 1]), x[..., 0] * np.sin(x[..., 1])], axis=-1)


def test_zero_for_an_affine_map():
    found = curvature_proxy(lambda x: x @ [[1, 2, 3], [0, 1, -1]] + 5, POINTS)
    assert found.shape == (3, 4)
    assert found.max() < 1e-10


def test_exact_on_a_quadratic_for_any_step():
    # vᵀHv is 0 on the axes and ±1 on the diagonals.
    assert curvature_proxy(lambda x: x[0] * x[1], [2, 3], step=0.5) == pytest.approx(0.5)
    assert curvature_proxy(lambda x: x[0] * x[1], [2, 3], directions=[[3, 4]]) == pytest.approx(24 / 25)


@pytest.mark.parametrize("vectorized", [False, True])
def test_positive_on_a_flat_plane_in_polar_coordinates(vectorized):
    found = curvature_proxy(polar_plane, POINTS, directions=[[0, 1]], vectorized=vectorized)
    np.testing.assert_allclose(found, POINTS[..., 0], rtol=1e-4)


def test_converges_at_second_order():
    coarse, fine = (curvature_proxy(np.exp, [0], step=step) - 1 for step in (0.1, 0.05))
    assert coarse / fine == pytest.approx(4, rel=1e-3)


def test_a_function_that_reuses_its_arrays():
    points, buffer = POINTS.copy(), np.empty(2)

    def squares(x):
        buffer[:] = np.square(x, out=x)
        return buffer

    np.testing.assert_allclose(curvature_proxy(squares, points, directions=[[1, 0]]), 2)
    assert np.array_equal(points, POINTS)


def test_needs_no_torch():
    code = (
        "import sys; from geomattn.experiments import curvature_proxy;"
        "print(round(curvature_proxy(lambda x: x**2, [1.0])), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["2", "False"]


@pytest.mark.parametrize(
    ("function", "points", "options", "message"),
    [
        (POINTS, np.sin, {}, "expected a callable"),
        (np.sin, [], {}, "points is empty"),
        (np.sin, [np.inf], {}, "finite"),
        (np.sin, [1], {"step": 0}, "step is 0"),
        (np.sin, [1e18], {}, "lost in the rounding"),
        (np.sin, [1, 2], {"directions": [1, 0]}, r"expected \(k, 2\)"),
        (np.sin, [1, 2], {"directions": [[1, 0], [0, 0]]}, r"directions\[1\] is zero"),
        (np.sin, np.zeros(100), {}, "Pass directions"),
        (lambda x: x * np.nan, [1], {}, "function's value"),
        (np.sum, POINTS, {"vectorized": True}, "one row for each"),
    ],
)
def test_bad_input(function, points, options, message):
    with pytest.raises(GeomattnError, match=message):
        curvature_proxy(function, points, **options)
