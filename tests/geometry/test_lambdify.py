"""Quantities as functions of points: shapes, digits and singular points."""

import flint
import mpmath
import numpy as np
import pytest

import geomattn as ga
from tests import cases


@pytest.mark.parametrize("copies", [1, 30])
def test_tiny_metric_keeps_its_digits(copies):
    values = ga.Manifold([["exp(x)/(1 + exp(x))^2"]], "x").lambdify("metric")([[40], [400], [-400]] * copies)
    assert list(values[:3, 0, 0]) == pytest.approx([4.24835e-18, 1.91517e-174, 1.91517e-174], rel=1e-5, abs=0)


@pytest.mark.parametrize("batch", [(), (0,), (2,), (5,), (2, 2), (7, 3)])
def test_constants_broadcast_and_batch_axes_come_first(batch):
    points = np.full((*batch, 2), 0.5)
    assert cases.sphere().lambdify("metric")(points).shape == (*batch, 2, 2)
    assert cases.sphere().lambdify("scalar_curvature")(points) == pytest.approx(np.full(batch, 2))
    assert cases.sphere().lambdify("riemann")(points)[..., 1, 0, 0, 1] == pytest.approx(np.full(batch, -1))


def test_digits_on_request():
    value = cases.gated_affine().lambdify("scalar_curvature", backend="mpmath", digits=200)([0, 0])
    assert flint.ctx.prec == 53 and mpmath.mp.dps == 15
    with mpmath.workdps(220):
        assert abs(value - mpmath.mpf(24) / 49) < mpmath.mpf(10) ** -200
    riemann = cases.sphere().lambdify("riemann", backend="mpmath", digits=40)(["pi/4", 0])
    assert abs(riemann[0, 1, 1, 0] + 0.5) < 1e-40


def test_singular_points_give_one_warning():
    points = [[0.0, 1.0], [1.0, 1.0]] * 20
    with pytest.warns(ga.SingularPointWarning, match=r"20 of 40 points, such as \[0.0, 1.0\]") as caught:
        values = cases.sphere().lambdify("scalar_curvature")(points)
    assert len(caught) == 1 and np.isnan(values[::2]).all() and values[1::2] == pytest.approx(2)


@pytest.mark.parametrize("count", [1, 20])
def test_sectional_curvature_in_many_dimensions(count):
    paraboloid = ga.output_manifold(["a", "b", "c", "d", "a^2 + 2*b^2 - c*d + a*d"], "a b c d")
    plane, point = ([1, 0, 2, -1], [0, 3, 1, "a"]), [0.5, -1, 0.25, 2]
    values = paraboloid.lambdify("sectional_curvature", plane=plane)([point] * count)
    assert values == pytest.approx(float(paraboloid.at(point).sectional_curvature(*plane)), rel=1e-12)


def test_long_sums_keep_the_promise():
    random = np.random.default_rng(3)
    keys, values, plane = random.normal(size=(130, 110)), random.normal(size=(130, 101)), np.eye(2, 110)
    manifold = ga.output_manifold(ga.Head(keys, values), "u v", directions=plane)
    points = random.normal(size=(4, 2)) * 20
    precise = manifold.lambdify("scalar_curvature", backend="mpmath")(points).astype(float)
    assert manifold.lambdify("scalar_curvature")(points) == pytest.approx(precise, rel=1e-9)
