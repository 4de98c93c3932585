"""Every named case, through every route."""

import mpmath
import numpy as np
import pytest
import sympy

import geomattn as ga
from tests import cases
from tests.oracle import in_mpmath

WITHOUT_CLOSED_FORM = {"real head"}


def curved_case(name):
    make, values, *tolerance = cases.CURVED[name]
    return make(), list(values), pytest.approx(list(values.values()), rel=(*tolerance, 1e-9)[0], abs=0)


@pytest.mark.parametrize("name", cases.CURVED)
def test_lambdify_on_a_few_points(name):
    manifold, points, expected = curved_case(name)
    assert list(manifold.lambdify("scalar_curvature")(points)) == expected


@pytest.mark.parametrize("name", cases.CURVED)
def test_lambdify_on_many_points(name):
    manifold, points, expected = curved_case(name)
    values = manifold.lambdify("scalar_curvature")(np.tile(points, (20, 1, 1)))
    assert values.shape == (20, len(points))
    assert list(values[7]) == expected


@pytest.mark.parametrize("name", cases.CURVED)
def test_exact_value_at_a_point(name):
    manifold, points, expected = curved_case(name)
    values = [manifold.at(point).scalar_curvature for point in points]
    assert not any(value.has(sympy.Float) for value in values)
    assert [float(value) for value in values] == expected


@pytest.mark.parametrize("name", [name for name in cases.CURVED if name not in WITHOUT_CLOSED_FORM])
def test_closed_form(name):
    manifold, points, expected = curved_case(name)
    with mpmath.workdps(80):
        at = [dict(zip(manifold.coordinates, map(mpmath.mpf, map(str, point)))) for point in points]
        assert [float(in_mpmath(manifold.scalar_curvature, values)) for values in at] == expected


@pytest.mark.parametrize("name", cases.CURVED)
def test_curved_verdict_encloses_the_component(name):
    manifold = cases.CURVED[name][0]()
    verdict = manifold.flatness()
    assert verdict.status == "curved"
    low, high = verdict.enclosure
    assert low <= high and low * high > 0
    assert all(x.is_Rational for x in verdict.point)
    component = manifold.lambdify("riemann_lowered")(verdict.point)[verdict.component]
    assert component == pytest.approx(float(low), rel=1e-6)


@pytest.mark.parametrize("name", cases.FLAT)
def test_flat_in_every_arithmetic(name):
    manifold = cases.FLAT[name]()
    assert manifold.flatness().status == "flat"
    assert manifold.scalar_curvature == 0
    assert manifold.riemann.nonzero() == {}
    draw = np.random.default_rng(0)
    curvature = manifold.lambdify(
        "scalar_curvature", parameters={p: draw.normal() for p in manifold.parameters}
    )
    assert np.abs(curvature(draw.normal(size=(30, manifold.dimension)))).max() < 1e-9


def test_xor_has_its_closed_form():
    manifold = cases.CURVED["xor"][0]()
    u, v = manifold.coordinates
    expected = -2 / (1 + sympy.tanh(u) ** 2 + sympy.tanh(v) ** 2) ** 2
    assert sympy.cancel(manifold.scalar_curvature - expected.rewrite(sympy.exp)) == 0


def test_rational_values_come_out_rational():
    assert cases.gated_affine().at([0, 0]).scalar_curvature == sympy.Rational(24, 49)
    assert cases.CURVED["gated_3d"][0]().at([0, 0, 0]).scalar_curvature == sympy.Rational(-2504, 9)
    assert cases.depth(64).at([0, 0]).scalar_curvature == 2048


def test_real_head_over_all_queries_is_flat_by_its_hull():
    arrays = cases.real_arrays()
    manifold = ga.output_manifold(ga.Head(arrays["keys"], arrays["values"]), [f"q{i}" for i in range(64)])
    verdict = manifold.flatness()
    assert (verdict.status, verdict.method, verdict.rank) == ("flat", "hull", 21)
    assert "reduced" in verdict.reason
    assert manifold.reduced().dimension == 21


def test_real_head_refuses_a_closed_form_and_goes_on_working():
    manifold = cases.real_head()
    with pytest.raises(ga.WorkLimitError, match="lambdify"):
        _ = manifold.scalar_curvature
    assert manifold.flatness().status == "curved"


def test_rank_drop_is_decided_again_with_values():
    manifold = cases.head([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, "t"]], np.eye(4), "u v w")
    assert manifold.flatness().status == "flat"
    assert "values of t" in manifold.flatness().reason
    assert manifold.flatness(parameters={"t": 2}).status == "flat"
    dropped = manifold.flatness(parameters={"t": 0})
    assert (dropped.status, dropped.rank, dropped.parameters) == ("curved", 2, {"t": 0})
    assert manifold.reduced(parameters={"t": 0}).at([0, 0]).scalar_curvature == -8
    with pytest.raises(ga.DegenerateMetricError, match=r"rank 2.*\(0, 0, 1\)"):
        manifold.lambdify("scalar_curvature", parameters={"t": 0})
