"""Identities that hold for every head, on random ones."""

import mpmath
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import geomattn as ga
from geomattn.geometry.quantity_table import QUANTITIES
from tests import cases, oracle

quick = settings(max_examples=8, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 10**6)


def random_head(seed, dimension, outputs, largest=1):
    draw = np.random.default_rng(seed)
    keys, values, gate = (
        draw.integers(-largest, largest + 1, size=shape)
        for shape in ((dimension + 1, dimension), (dimension + 1, outputs), (outputs, dimension))
    )
    head = ga.Head(keys, values, gate=gate, scale=1)
    manifold = ga.output_manifold(head, ["u", "v", "w", "z"][:dimension])
    assume(manifold.rank() == dimension)
    return head, manifold, draw.uniform(-1, 1, dimension).round(1) + 0.05


@quick
@given(seeds, st.integers(3, 4))
def test_exact_ball_and_float_agree_on_every_quantity(seed, outputs):
    _, manifold, point = random_head(seed, 2, outputs)
    with mpmath.workdps(60):
        known = {symbol: mpmath.mpf(repr(float(x))) for symbol, x in zip(manifold.coordinates, point)}
        for name in QUANTITIES.keys() - {"sectional_curvature", "kretschmann", "schouten", "weyl"}:
            formulas = np.array(getattr(manifold, name), dtype=object)
            exact = np.array([oracle.in_mpmath(f, known) for f in formulas.flat]).reshape(formulas.shape)
            balls = manifold.lambdify(name, backend="mpmath", digits=30)(point)
            floats = manifold.lambdify(name)([point] * 20)[0]
            assert np.all(abs(balls - exact) <= 1e-28 * abs(exact) + 1e-45), name
            assert floats == pytest.approx(exact.astype(float), rel=1e-9, abs=1e-9), name


@quick
@given(seeds, st.integers(2, 4), st.integers(1, 2))
def test_gauss_equation_agrees_with_the_christoffel_formula(seed, dimension, codimension):
    _, manifold, point = random_head(seed, dimension, dimension + codimension, largest=2)
    with mpmath.workdps(90):
        metric = manifold.lambdify("metric", backend="mpmath")
        at = [mpmath.mpf(repr(float(x))) for x in point]
        scalar, riemann, _ = oracle.curvature(
            lambda x: mpmath.matrix(metric(x).tolist()), at, mpmath.mpf("1e-25")
        )
    expected = np.array([float(x) for x in riemann.values()]).reshape((dimension,) * 4)
    assert manifold.lambdify("scalar_curvature")([point] * 20)[0] == pytest.approx(float(scalar), 1e-9, 1e-9)
    assert manifold.lambdify("riemann")(point) == pytest.approx(expected, 1e-9, 1e-9)
    # The oracle assumes no symmetry, so these hold for the package only if they hold for it.
    lowered = np.tensordot(manifold.lambdify("metric")(point), expected, 1)
    tolerance = 1e-9 * (1 + np.abs(expected).max())
    assert manifold.lambdify("riemann_lowered")(point) == pytest.approx(lowered, abs=tolerance)
    assert lowered + lowered.transpose(0, 2, 3, 1) + lowered.transpose(0, 3, 1, 2) == pytest.approx(
        0, abs=tolerance
    )


@quick
@given(seeds)
def test_a_map_and_its_metric_have_one_curvature(seed):
    _, manifold, point = random_head(seed, 2, 3)
    given_metric = ga.Manifold(manifold.metric, manifold.coordinates)
    assert given_metric.lambdify("ricci")(point) == pytest.approx(
        manifold.lambdify("ricci")(point), 1e-8, 1e-9
    )
    assert given_metric.flatness().status == manifold.flatness().status


@quick
@given(seeds)
def test_curvature_survives_a_change_of_chart(seed):
    head, manifold, point = random_head(seed, 2, 4, largest=3)

    def chart(x):
        return ga.ops.stack([x[0] + x[1] ** 3, ga.ops.sin(x[1]) + x[1] - x[0] * 0.1])

    expected = pytest.approx(manifold.lambdify("scalar_curvature")(chart(point)), 1e-8, 1e-9)
    assert ga.output_manifold(lambda x: head(chart(x)), "s t").lambdify("scalar_curvature")(point) == expected
    assert manifold.pullback(chart, "s t").lambdify("scalar_curvature")(point) == expected


def test_a_given_metric_pulls_back_exactly():
    half_plane = ga.Manifold([["1/y^2", 0], [0, "1/y^2"]], "x y")
    moved = half_plane.pullback(["s*t", "exp(t)"], "s t").pullback(["a + b", "a*b"], "a b")
    assert moved.gaussian_curvature == moved.at([1, 2]).gaussian_curvature == -1
    assert moved.lambdify("gaussian_curvature")([[1, 2]] * 20) == pytest.approx(-1)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_kernels_keep_the_promise_from_the_origin_to_saturation(backend):
    draw = np.random.default_rng(1)
    points = draw.normal(size=(400, 2)) * 10 ** draw.uniform(-3, 2.8, size=(400, 1))
    points[:3] = [(0, 0), (0, 1), (710, 0)]
    manifold = cases.gated3()
    exact = manifold.lambdify("scalar_curvature", backend="mpmath")(points).astype(float)
    values = manifold.lambdify("scalar_curvature", backend=backend)(points)
    assert values == pytest.approx(exact, rel=1e-9, abs=1e-9 / 9)
