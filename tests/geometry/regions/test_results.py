"""Bounds, signs, integrals and singular points, against closed forms, grids and Gauss-Bonnet."""

import math
import pickle

import numpy as np
import pytest
import sympy

import geomattn as ga
from geomattn import families, ops
from geomattn.geometry.manifold import setting_of
from geomattn.geometry.regions.box import read_box
from geomattn.geometry.regions.scalars import Value
from geomattn.geometry.regions.search import Search
from tests.cases import CURVED, K3, V3, gated3, gated_affine, gated_param, head, real_head, sphere

K = "gaussian_curvature"
pytestmark = pytest.mark.filterwarnings("error")


def square(radius, **more):
    return {"u": (-radius, radius), "v": (-radius, radius), **more}


def graph(height, **options):
    return ga.output_manifold(["u", "v", height], "u v", **options)


def holds(enclosure, value, tolerance=1e-6, slack=1e-10):
    """The references come from a grid and a local search, to about twelve digits."""
    low, high = enclosure
    return low - slack <= value <= high + slack and high - low <= tolerance * max(1, abs(value))


def covers(boxes, point):
    return any(all(low <= x <= high for x, (low, high) in zip(point, box)) for box in boxes)


@pytest.mark.parametrize(
    ("make", "radius", "tolerance", "least", "greatest", "places"),
    [
        (gated3, 1, 1e-6, -13.4409776084, 0.469289365888, [(0.543412, -1), (-0.281158, -1)]),
        (gated_affine, 0.5, 1e-6, 0.0201025513552, 1.45803067301, [(0.5, 0.5), (-0.5, -0.5)]),
        (real_head, 0.1, 1e-3, -1.72305366794, -0.872517461960, None),
    ],
)
def test_reference_extrema(make, radius, tolerance, least, greatest, places):
    surface = make()
    found = surface.bounds(K, over=square(radius), tolerance=tolerance)
    assert found.status == "proved"
    assert holds(found.minimum, least, tolerance) and holds(found.maximum, greatest, tolerance)
    values = surface.lambdify(K)([found.argmin, found.argmax])
    assert holds(found.minimum, values[0], tolerance) and holds(found.maximum, values[1], tolerance)
    assert places is None or np.allclose([found.argmin, found.argmax], places, atol=2e-3)


def test_reference_integrals():
    assert holds(gated3().integral(K, over=square(1)), -0.401259612503)
    assert holds(gated3().integral(1, over=square(1)), 0.367366232341)
    xor = CURVED["xor"][0]()
    assert holds(xor.integral(K, over=square(1)), -1.50355290412)
    assert holds(xor.integral(f"abs({K})", over=square(1), tolerance=1e-8), 1.50355290412, 1e-8)
    assert holds(xor.integral(K, over=square(3), tolerance=1e-2), -2 * math.pi / 3, 1e-2, slack=2e-2)


def test_the_area_of_a_sphere_up_to_its_poles():
    assert holds(sphere().integral(1, over={"t": (0, "pi"), "p": (0, "2*pi")}), 4 * math.pi, slack=0)


def test_an_area_across_a_singular_point():
    cone = ga.output_manifold(
        ["u^2", "u*v", "v^2", "0"], "u v"
    )  # with r² = u² + v², √det g is 2 √(r⁴ + 2u²v²)
    u, v = np.meshgrid(*[(np.arange(1000) + 0.5) / 1000] * 2)
    expected = np.mean(2 * np.sqrt((u**2 + v**2) ** 2 + 2 * u**2 * v**2))
    assert holds(
        cone.integral(1, over={"u": (0, 1), "v": (0, 1)}, tolerance=1e-3), expected, 1e-3, slack=1e-5
    )


def test_total_absolute_curvature_where_the_sign_changes():
    """On the graph of u³/6 + v²/2, the normal's image has the area ∫ |u| / (1 + u⁴/4 + v²)^(3/2)."""
    x, w = np.polynomial.legendre.leggauss(40)
    u, v = (x[:, None] + 1) / 2, x
    expected = w @ (u / (1 + u**4 / 4 + v**2) ** 1.5) @ w
    assert holds(graph("u^3/6 + v^2/2").integral(f"abs({K})", over=square(1)), expected)


@pytest.mark.parametrize(
    "make", [gated3, lambda: ga.Manifold([["2 + u*v", "u/3"], ["u/3", "exp(u)"]], "u v")]
)
def test_gauss_bonnet(make):
    surface = make()
    angle = surface.holonomy_angle([(-0.5, -0.3), (0.6, -0.3), (0.6, 0.8), (-0.5, 0.8), (-0.5, -0.3)])
    assert holds(surface.integral(K, over={"u": (-0.5, 0.6), "v": (-0.3, 0.8)}), angle, slack=1e-8)


def random_surface(seed):
    random = np.random.default_rng(seed)
    keys, values, gate = (
        random.normal(size=shape).round(2) for shape in ((4, 2), (4, 3 + seed % 2), (3 + seed % 2, 2))
    )
    f, g = random.choice(
        ["sin", "cos", "tanh", "exp", "atan", "erf", "softplus", "sigmoid", "cosh", "asinh"], 2
    )
    a, b, c = random.uniform(-1.5, 1.5, 3).round(2)
    makers = [
        lambda: head(keys, values, gate=gate),
        lambda: ga.output_manifold(
            lambda x: ops.stack([*x, (ops.relu(keys @ x + a) ** 2 * values[:, 0]).sum()]), "u v"
        ),
        lambda: graph(f"{f}({a}*u + {b}*v^2) * {g}({c}*u*v + v)"),
        lambda: ga.Manifold(
            [[f"2 + {f}({a}*u*v)^2", f"{c}*u/3"], [f"{c}*u/3", f"exp({g}({b}*u + v))"]], "u v"
        ),
        lambda: ga.weight_manifold(ga.Head(keys, values), "u v"),
        lambda: head(keys, values, covariance=f"2 + sin({a}*u + {b}*v)"),
        lambda: ga.output_manifold(
            lambda x: ops.stack([*x, np.where(x[0] > a * x[1] / 2, x @ x, x[0] * x[1])]), "u v"
        ),
    ]
    return makers[seed % len(makers)](), random.uniform(-0.5, 0.2, 2).round(2)


@pytest.mark.parametrize("seed", range(14))
def test_enclosures_hold_a_fine_grid(seed):
    surface, (u, v) = random_surface(seed)
    over = {"u": (u, round(u + 0.5, 2)), "v": (v, round(v + 0.5, 2))}
    grid = np.stack(np.meshgrid(*(np.linspace(a + 1e-7, b - 3e-7, 41) for a, b in over.values())), axis=-1)
    name, index = [(K, ()), ("christoffel", (0, 0, 1))][seed // 7]
    values = surface.lambdify(name)(grid)[(..., *index)]
    found = surface.bounds(
        name + (str(list(index)) if index else ""), over=over, tolerance=1e-2, max_boxes=20_000
    )
    assert found.status == "proved" and found.minimum[0] <= values.min() and values.max() <= found.maximum[1]
    # The grid also comes close, so the enclosures are not simply wide.
    assert found.maximum[0] - found.minimum[1] <= 1.2 * np.ptp(values) + 1e-9


def test_a_narrow_bump_is_found():
    bump = "exp(-((u - 0.3137)^2 + (v - 0.7219)^2) * 10^8)"
    decision = graph(f"u*v + {bump}/10^6").prove(f"{K} < 0", over=square(1))
    assert decision.status == "refuted" and np.allclose(
        np.array(decision.point, float), [0.3137, 0.7219], atol=3e-4
    )
    plane = graph("0")
    assert holds(plane.bounds(bump, over=square(1)).maximum, 1, slack=0)
    assert holds(plane.integral(f"10^8 * {bump}", over=square(1), tolerance=1e-3), math.pi, 1e-3, slack=0)


def test_ends_are_exact():
    line = ga.Manifold([[1]], "x")
    assert line.prove("x > 1/10", over={"x": (0.1, 1)}).point == (sympy.Rational(1, 10),)
    assert line.prove("x >= 1/10", over={"x": (0.1, 1)}).status == "proved"
    assert line.prove("sin(x) > 0", over={"x": (1, "pi")}).status == "undecided"  # false at π alone
    assert line.prove("sin(x) > 0", over={"x": (1, math.pi - 1e-9)}).status == "proved"
    refuted = line.prove("x < 3.14159", over={"x": (1, "pi")})
    assert refuted.point["x"].is_Rational and 3.14159 < refuted.point["x"] <= sympy.pi


def test_a_counterexample_is_rational_and_true():
    decision = gated3().prove(f"{K} < 0", over=square(1))
    assert not decision and all(x.is_Rational and abs(x) <= 1 for x in decision.point)
    value = gated3().at(decision.point).gaussian_curvature.evalf(30)
    assert value > 0 and decision.enclosure[0] <= -value <= decision.enclosure[1]


def test_a_claim_just_above_and_just_below_the_maximum():
    assert gated3().prove(f"-14 < {K} ≤ 0.4692894", over=square(1)).status == "proved"
    assert gated3().prove(f"-14 < {K} ≤ 0.4692893", over=square(1)).status == "refuted"


def test_parameters_in_the_box():
    """K(0) = −a² is least at the largest a, and K is greatest at a corner."""
    found = graph("a*u*v").bounds(K, over=square(1, a=(1, 2)))
    assert holds(found.minimum, -4, slack=0) and holds(found.maximum, -4 / 81, slack=0)
    assert found.argmin["a"] == 2 and found.argmin.names == ("u", "v", "a")
    over = {"u": (0.1, 0.3), "v": (-0.3, -0.1), "a": (1.5, 2.5), "b": (2.5, 3.5)}
    assert gated_param().prove(f"{K} > 0", over=over).status == "proved"
    assert (
        graph("a*u*v").prove(f"{K} >= -a^2 - 1/100", over=square(1), parameters={"a": 3}).status == "proved"
    )


def test_sympy_claims_tensors_and_components():
    saddle, (u, v) = graph("u*v"), sympy.symbols("u v", real=True)
    assert saddle.prove(
        (sympy.Symbol(K) < u**2 / 2) & (sympy.IndexedBase("metric")[0, 1] <= 2), over=square(1)
    )
    assert saddle.prove(saddle.gaussian_curvature < v - 1, over=square(1)).status == "refuted"
    assert holds(saddle.bounds("metric[u, v] + output[2]", over=square(1)).maximum, 2, slack=0)
    assert holds(saddle.bounds(saddle.laplacian("u^2", lazy=True), over=square(1)).maximum, 2, slack=0)
    space = ga.Manifold(sympy.diag(1, 1, 1) / sympy.Symbol("z") ** 2, "x y z")
    found = space.bounds("sectional_curvature[x, z]", over=dict.fromkeys("xyz", (1, 2)))
    assert holds(found.minimum, -1, slack=0) and holds(found.maximum, -1, slack=0)


def test_families():
    assert families.normal().prove(f"-0.501 < {K} < -0.499", over={"mu": (-1, 1), "sigma": (0.5, 3)})
    gamma = families.gamma()
    found = gamma.bounds(K, over={"k": (1, 3), "theta": (1, 2)}, tolerance=1e-4)
    ends = gamma.lambdify(K)([[3, 1], [1, 1]])
    assert holds(found.minimum, ends[0], 1e-4) and holds(found.maximum, ends[1], 1e-4)


def test_a_family_known_only_by_quadrature_is_refused():
    density = "-(x - m)^2/2 - log(2*pi)/2"
    family = ga.fisher_rao(density, "m", support={"x": ("-inf", "inf")}, method="quadrature")
    for call in (family.bounds, family.integral):
        with pytest.raises(ga.GeomattnError, match="only by quadrature"):
            call("determinant", over={"m": (0, 1)})


def test_a_weight_that_stays_zero():
    weights = ga.weight_manifold(lambda x: ops.stack([*ops.softmax(np.array(K3) @ x), 0]), "u v")
    assert holds(weights.bounds(K, over=square(1)).maximum, 1 / 4, slack=0)


def test_the_whole_plane():
    for name, claim in (("xor", f"{K} < 0"), ("bowl", f"{K} > 0")):
        decision = CURVED[name][0]().prove(claim)
        assert (decision.status, decision.method, decision.left_out) == ("proved", "closed form", ())
    assert CURVED["xor"][0]().prove(f"{K} < -1/2").status == "refuted"
    assert graph("u^3 + v^2").prove(f"{K} >= 0", over={"u": (0, "inf"), "v": (None, None)}).status == "proved"
    assert graph("u^3 + v^2").prove(f"{K} > 0", over={"u": (0, "inf"), "v": (None, None)}).status == "refuted"
    assert graph("a*u*v").prove(f"{K} < 0").status != "proved"  # not at a = 0
    assert sphere().prove(f"{K} > 0").left_out == ("the metric is singular",)
    assert graph("u*v + exp(-10^8*(u - 50)^2 - v^2)").prove(f"{K} < 0").status == "undecided"


def test_signs_beside_poles_and_from_an_end():
    radial = ga.Manifold([["1/r^2"]], "r").prove("determinant > 0")
    assert radial and "finite" in radial.left_out[0]
    assert graph("u^3 + v^2").prove(f"{K} > 0", over={"u": (1, "inf"), "v": (None, None)})


def test_a_symbols_assumptions_are_no_open_range():
    u, v = sympy.symbols("u v", real=True)
    a, b = sympy.Symbol("a", nonnegative=True), sympy.Symbol("b", nonzero=True)
    assert ga.output_manifold([u, v, a * u * v], [u, v]).prove(f"{K} < 0").point["a"] == 0
    assert not ga.output_manifold([u, v, b * u * v], [u, v]).prove(f"{K} < 0", over=square(1, b=(-1, 2)))


def test_a_weight_with_a_pole_is_left_out():
    weighted = head(K3, [[1, 0, 2], [0, "1/a", 1], [2, 1, 0]])
    assert "finite" in weighted.prove("output[0] > 0").left_out[0]


def test_a_closed_form_proves_nothing_outside_the_domain():
    wedge = graph("u*v", domain={"u": (None, "v")})
    with pytest.raises(ga.GeomattnError, match="leaves the domain"):
        wedge.prove("v >= u", over=dict.fromkeys("uv", (0, "inf")))
    decision = wedge.prove("v >= u", over={"u": (0, "1 + 10^-30"), "v": (1, 2)})  # false in a corner
    assert decision.left_out == ("the box leaves the domain",)
    assert wedge.prove("u^2 >= 0", over={"u": (-1, 1), "v": (2, 3)}).left_out == ()


def test_a_claim_without_a_visible_sign_is_undecided_everywhere():
    decision = graph("0").prove("u^2 + sin(v) > -1 - exp(v)*cos(u)^2", over={"u": (1, None), "v": (0, 2)})
    assert decision.undecided == (((1, math.inf), (0, 2)),)


def test_a_chain_has_no_one_closed_form():
    decision = graph("u*v").prove(f"-1 <= {K} < 0", over=square(1))
    assert decision and decision.closed_form is None


def test_equal_sides():
    saddle = graph("u*v")
    assert saddle.prove(f"{K} >= -1", over=square(1)).method == "closed form"
    assert saddle.prove(f"{K} > -1", over=square(1)).point == (0, 0)
    assert [head(K3, V3).prove(f"{K} {sign} 0", over=square(1)).status for sign in ("<=", "<")] == [
        "proved",
        "refuted",
    ]


def test_no_claim_is_proved_across_a_singular_point():
    umbrella = ga.output_manifold(["u", "u*v", "v^2"], "u v")
    decision = umbrella.prove(f"{K} < 1", over={"u": (-1, 2), "v": (-1, 2)})  # true wherever K has a value
    assert (
        decision.status == "undecided"
        and covers(decision.undecided, (0, 0))
        and "rank drops" in decision.reason
    )
    assert ga.Manifold([[1]], "x").prove("1/x^2 > 0", over={"x": (-1, 2)}).status == "undecided"


def test_the_singular_point_of_gated3():
    surface, point = gated3(), (-0.0572588192, -2.4406654045)
    found = surface.singular_points(over=square(3))
    assert (found.status, len(found.points), found.undecided) == ("proved", 1, ())
    assert all(holds(ends, x, 1e-14) for ends, x in zip(found.points[0], point))
    assert surface.singular_points(over=square(1)).points == ()
    bounds = surface.bounds(K, over=square(3))
    assert (bounds.status, bounds.minimum[0], bounds.maximum[1]) == ("undecided", -math.inf, math.inf)
    assert bounds.minimum[1] < -1e6 < 1e6 < bounds.maximum[0] and "-2.4406654" in bounds.reason
    assert np.allclose(bounds.singular, found.points[0])


def test_singular_points_that_are_close_on_the_edge_or_just_outside():
    pair = ga.output_manifold(["u", "(u^2 - 10^-6)*v", "v^2"], "u v")
    found = pair.singular_points(over={"u": (-1, 2), "v": (-1, 2)})
    assert found.status == "proved" and np.allclose(np.mean(found.points, axis=2), [[-1e-3, 0], [1e-3, 0]])
    umbrella = ga.output_manifold(["u", "u*v", "v^2"], "u v")
    for low, count in ((0, 1), (1e-12, 0)):
        found = umbrella.singular_points(over={"u": (low, 1), "v": (0, 1)})
        assert (found.status, len(found.points)) == ("proved", count)
    assert covers(ga.Manifold([["x^2 - 2"]], "x").singular_points(over={"x": (0, 2)}).points, [2**0.5])


@pytest.mark.parametrize(
    ("outputs", "count", "left"),
    [
        (["u - 1/3", "(u - 1/3)*v", "v^2", "exp(v^2)/3 + u"], 1, 0),  # by exact algebra
        (["u", "(u - sqrt(2))*v", "v^2", "0"], 1, 0),
        (["u", "u*v", "v^2", "v/10^12"], 0, 0),  # floats find no gap
        (["u", "(u - sqrt(2))*v", "v^2", "(u^2 - 2)*v"], 0, 1),  # balls do not prove the last equation
    ],
)
def test_singular_points_with_more_equations_than_coordinates(outputs, count, left):
    found = ga.output_manifold(outputs, "u v").singular_points(over={"u": (-1, 2), "v": (-1, 2)})
    assert (len(found.points), len(found.undecided)) == (count, left)
    assert all(np.diff(box).max() < 1e-14 for box in found.points + found.undecided)


def test_the_singular_point_of_a_gated_head_with_five_outputs():
    """Its values and gates do not change along v at the origin."""
    values, gate = (
        [[1, 0, 2, 1, 0], [0, 1, 1, 3, 1], [0, 1, 1, 3, 1]],
        [[1, 0], [2, 0], [-1, 0], [0, 0], [3, 0]],
    )
    keys = [[1, 0], [0, 1], [0, -1]]
    surface = ga.output_manifold(
        lambda x: (
            ga.Head(keys, values, gate=gate, scale=1)(x) + ops.stack([x[0] * x[1], 0, 0, 0, x[0] * x[1]])
        ),
        "u v",
    )
    found = surface.singular_points(over=square(0.5))
    assert (found.status, len(found.points)) == ("proved", 1) and covers(found.points, (0, 0))
    assert "rank drops" in surface.bounds(K, over=square(0.5)).reason


def test_a_kink_in_a_given_metric_is_not_called_smooth():
    found = ga.Manifold([["1 + abs(u - 1/3)", 0], [0, 1]], "u v").singular_points(over=square(1))
    assert found.status == "undecided" and covers(found.undecided, (1 / 3, 0.2))


def test_halves_cover_a_cell_however_thin_it_is():
    search = Search(read_box(setting_of(graph("0")), square(1)), lambda boxes, x: Value(x[1], [], []), None)
    with search.running("Halving"):
        cell = search.cells(np.array([[1 - 2.0**-50, 0]]), np.array([2.0**-50, 1]))
        cell["score"] = 1, 0
        parts = search.halved(cell)
    assert parts["radius"].prod(axis=1).sum() == 2.0**-50 == parts["radius"][:, 0].min()


def test_curves_and_kinks_come_back_as_boxes():
    fold = ga.output_manifold(["u", "(v - u^2)^2", "u + (v - u^2)^3"], "u v").singular_points(over=square(1))
    kink = graph("u^2 + abs(v - u^2)").singular_points(over=square(1))
    for found in (fold, kink):
        assert (found.status, found.points) == ("undecided", ())
        assert all(covers(found.undecided, (u, u * u)) for u in np.linspace(-1, 1, 23))
        assert np.diff(found.undecided).prod(axis=1).sum() < 0.2
    assert graph("u^2 + relu(relu(u))").singular_points(over={"u": (-2, -1), "v": (0, 1)}).status == "proved"


def test_both_sides_of_a_kink_count():
    """K jumps from 4 to 8 at the origin."""
    surface = graph("u^2 + v^2 + relu(u)^2")
    assert holds(surface.bounds(K, over=square(1)).maximum, 8, slack=0)
    decision = surface.prove(f"{K} > 0", over=square(1))
    assert decision and decision.left_out == ("the map has a kink",)
    assert surface.prove(f"{K} < 5", over={"u": (-1, 1e-6), "v": (-1, 1)}).status == "refuted"


def test_at_the_limit_the_enclosure_still_holds():
    surface = gated3()
    found = surface.bounds(K, over=square(1), max_boxes=150)
    assert found.status == "undecided" and found.boxes <= 150 and "max_boxes" in found.reason
    assert holds(found.maximum, 0.469289365888, math.inf) and holds(found.minimum, -13.4409776084, math.inf)
    total = surface.integral(K, over=square(1), max_boxes=100)
    assert total.status == "undecided" and holds(total, -0.401259612503, math.inf)
    decision = surface.prove(f"{K} < 0.4692894", over=square(1), max_boxes=200)
    assert decision.status == "undecided" and covers(decision.undecided, (-0.281158, -1))
    assert covers(surface.singular_points(over=square(3), max_boxes=50).undecided, (-0.05726, -2.44067))


def test_ctrl_c_leaves_the_manifold_usable(monkeypatch):
    surface, errors = gated3(), np.geterr()

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Search, "halved", interrupt)
        surface.bounds(K, over=square(1))
    assert np.geterr() == errors
    found = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(surface)).bounds(K, over=square(1))))
    assert holds(found.maximum, 0.469289365888) and found.argmax["v"] == -1


BAD_CALLS = {
    "range of u is empty: from 1 to -1": lambda M: M.bounds(K, over={"u": (1, -1), "v": (0, 1)}),
    "range of v is empty: from 2 to 2. Widen it": lambda M: M.prove(
        f"{K} < 0", over={"u": (0, 1), "v": (2, 2)}
    ),
    "v has no range": lambda M: M.integral(1, over={"u": (0, 1)}),
    "a has no range": lambda M: graph("a*u*v").singular_points(over=square(1)),
    "a has the value 1, and a range": lambda M: graph("a*u").bounds(
        K, over=square(1, a=(0, 1)), parameters={"a": 1}
    ),
    "over the coordinates alone": lambda M: graph("a*u*v").integral(1, over=square(1, a=(0, 1))),
    "over names 'w'": lambda M: M.bounds(K, over=square(1, w=(0, 1))),
    "over must map": lambda M: M.bounds(K, over=[(0, 1), (0, 1)]),
    "must be a pair": lambda M: M.bounds(K, over={"u": 1, "v": (0, 1)}),
    "ends at oo": lambda M: M.bounds(K, over={"u": (0, math.inf), "v": (0, 1)}),
    "uses v, which is no number": lambda M: M.bounds(K, over={"u": (0, "v"), "v": (1, 2)}),
    "leaves the domain, where 0 < t < pi": lambda M: sphere().bounds(K, over={"t": (1, 3.2), "p": (0, 1)}),
    "leaves the domain, where .*u < v": lambda M: graph("u*v", domain={"u": (None, "v")}).bounds(
        K, over={"u": (0, 1.001), "v": (1, 2)}
    ),
    "leaves the domain, where 0 < t < pi on": lambda M: (
        sphere().pullback(["u^2 + v^2", "v"], "u v").bounds(K, over={"u": (1, 2), "v": (0, 1)})
    ),
    "in which the map is real": lambda M: graph("v*log(u)").bounds(K, over=square(1)),
    "covariance is not positive": lambda M: head(K3, V3, covariance="u").bounds(K, over=square(1)),
    "Did you mean 'gaussian_curvature'": lambda M: M.bounds("gausian_curvature", over=square(1)),
    "uses K, which is no quantity": lambda M: M.prove("K < 0", over=square(1)),
    "metric takes 2 indices": lambda M: M.bounds("metric", over=square(1)),
    "no index 2": lambda M: M.bounds("metric[0, 2]", over=square(1)),
    "tensor of shape": lambda M: M.bounds(M.metric, over=square(1)),
    "is no inequality": lambda M: M.prove(f"{K} == 0", over=square(1)),
    "cannot read": lambda M: M.prove("__import__('os').getpid() > 0", over=square(1)),
    "tolerance must be": lambda M: M.bounds(K, over=square(1), tolerance=0),
    "floats reach no further": lambda M: M.integral(K, over=square(1), tolerance=1e-15),
    "max_boxes must be": lambda M: M.prove(f"{K} < 0", max_boxes=0.5),
    "function f is undefined": lambda M: graph("f(u, v)").bounds(K, over=square(1)),
    "metric is degenerate": lambda M: ga.output_manifold(["u + v"] * 3, "u v").singular_points(
        over=square(1)
    ),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_input_names_its_cause(message):
    with pytest.raises(ga.GeomattnError, match=message):
        BAD_CALLS[message](graph("u*v"))
