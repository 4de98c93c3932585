import numpy as np
import pytest
import sympy

import geomattn as ga
from geomattn.ops import relu
from tests import cases


def two_sheets(curved):
    """Left of a kink u and v chart the image, and right of it u and w do, far from any sample."""

    def function(x):
        u, v, w = x
        left, right = relu(10**12 - u), relu(u - 10**12)
        return [u, left * v, right * w, right**2 * w * curved]

    return ga.output_manifold(function, "u v w")


def test_a_flat_verdict_covers_both_sides_of_a_kink():
    assert two_sheets(curved=0).flatness().status == "flat"
    assert two_sheets(curved=1).flatness().status != "flat"


def test_the_rank_is_not_taken_from_one_side_of_a_kink():
    def function(x):
        u, v, w = x
        left, right = relu(10**12 - u), relu(u - 10**12)
        return [left * v + right * w, left * v + right * v, u]

    with pytest.raises(ga.GeomattnError, match="at least 2"):
        ga.output_manifold(function, "u v w").rank()


@pytest.mark.parametrize(
    ("height", "ending"),
    [
        ("sqrt(u^2 + v^2)", "not at u**2 + v**2 = 0."),
        ("tanh(u)", "has rank 2."),
        ("relu(u + v)", "not at the kinks."),
        (sympy.Function("f")(sympy.Symbol("u")), "has rank 2."),
    ],
)
def test_a_flat_verdict_names_what_it_leaves_out(height, ending):
    assert ga.output_manifold(["u", "v", height], "u v").flatness().reason.endswith(ending)


def test_many_dimensions():
    x = sympy.symbols("x:70")
    assert ga.Manifold(np.eye(70), x).flatness().status == "flat"
    assert ga.output_manifold(lambda q: q @ np.tri(70, 80, 10), x).flatness().method == "affine"
    assert "Take a slice" in ga.output_manifold([*x, x[0] * x[1]], x).flatness().reason
    assert ga.output_manifold([*x[:12], x[10] * x[11]], x[:12]).flatness().component == (10, 11, 10, 11)


def test_a_manifold_is_immutable():
    with pytest.raises(AttributeError, match="immutable"):
        ga.Manifold([[1]], "x").metric = 2


def test_each_region_between_kinks_is_searched():
    assert ga.output_manifold(["u", "v", "max(u, v)^max(1, u)"], "u v").flatness().status == "curved"


def test_a_name_that_resembles_an_unused_coordinate_gets_no_verdict():
    with pytest.raises(ga.GeomattnError, match="'U', which only resembles the coordinate 'u'"):
        ga.output_manifold(["U", "v", "U*v"], "u v")
    assert ga.output_manifold(["u", "v", "U*u*v"], "u v").flatness().status == "curved"


def test_one_key_has_rank_zero():
    manifold = cases.head([[1, 2]], [[3, 4, 5]])
    assert manifold.rank() == 0 and "rank 0" in manifold.flatness().reason
    with pytest.raises(ga.DegenerateMetricError, match="rank 0"):
        _ = manifold.scalar_curvature


def test_kinks():
    folded = ga.output_manifold(lambda x: [x[0], x[1], relu(x[0] + x[1])], "u v")
    assert folded.flatness().status == "flat" and "kinks" in folded.flatness().reason
    with pytest.warns(ga.SingularPointWarning, match="1 of 2 points"):
        assert np.isnan(folded.lambdify("scalar_curvature")([[1, 2], [1, -1]])).tolist() == [False, True]
    with pytest.raises(ga.GeomattnError, match="singular"):
        _ = folded.at([1, -1]).scalar_curvature
    half = ["u", "v", "relu(u)^2*v"]
    assert ga.output_manifold(half, "u v").flatness().status == "curved"
    assert ga.output_manifold(half, "u v", domain={"u": (None, 0)}).flatness().status == "flat"


def test_curvature_far_from_the_samples_is_never_called_flat():
    assert ga.output_manifold(["u", "v", "relu(u - 1e12)^2*v"], "u v").flatness().status != "flat"


def test_a_cone_is_flat_but_for_its_apex():
    verdict = ga.output_manifold(["r*cos(t)", "r*sin(t)", "r"], "r t").flatness()
    assert verdict.status == "flat" and "not at r = 0" in verdict.reason
    assert ga.output_manifold(["u", "v", "sqrt(u^2 + v^2)"], "u v").flatness().status == "flat"


def test_tiny_curvature_is_curved():
    assert ga.output_manifold(["u", "v", "u + 1e-40*u*v"], "u v").flatness().status == "curved"


def test_a_real_sized_head_gets_a_verdict():
    draw = np.random.default_rng(0)
    head = ga.Head(draw.normal(size=(1024, 128)), draw.normal(size=(1024, 128)))
    manifold = ga.output_manifold(
        head, "u v", origin=draw.normal(size=128), directions=draw.normal(size=(2, 128))
    )
    verdict = manifold.flatness()
    assert verdict.status == "curved"
    assert manifold.lambdify("riemann_lowered")(verdict.point)[0, 1, 0, 1] == pytest.approx(
        float(verdict.enclosure[0])
    )
