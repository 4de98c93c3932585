import numpy as np
import pytest
import sympy

import geomattn as ga
from geomattn.ops import relu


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
