import pickle

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose

import geomattn as ga
from geomattn.errors import GeodesicError
from tests import cases

PI = np.pi
SPHERE = ga.Manifold([[1, 0], [0, "sin(t)^2"]], "t p", domain={"t": (0, "pi")})
POLAR = ga.Manifold([[1, 0], [0, "r^2"]], "r p", domain={"r": (0, None)})
BUMP = ga.output_manifold(["u", "v", "3*exp(-u^2 - v^2)"], "u v")
GATED3 = cases.gated3()


def on_sphere(points):
    t, p = np.moveaxis(np.asarray(points), -1, 0)
    return np.stack([np.sin(t) * np.cos(p), np.sin(t) * np.sin(p), np.cos(t)], axis=-1)


def normal_distance(p, q):
    """The hyperbolic plane's, in a form that keeps its digits for near points."""
    return (
        2
        * np.sqrt(2)
        * np.arcsinh(np.sqrt(((p[0] - q[0]) ** 2 / 2 + (p[1] - q[1]) ** 2) / (4 * p[1] * q[1])))
    )


def test_the_equations_are_those_of_the_textbook_and_great_circles_solve_them():
    s = sympy.Symbol("s")
    t, p = sympy.Function("t")(s), sympy.Function("p")(s)
    first, second = SPHERE.geodesic_equations
    assert first == sympy.Eq(t.diff(s, 2), sympy.sin(t) * sympy.cos(t) * p.diff(s) ** 2)
    circle = {t: sympy.acos(sympy.sin(s) * 3 / 5), p: sympy.atan(sympy.tan(s) * 4 / 5)}
    for equation in (first, second):
        assert abs((equation.lhs - equation.rhs).subs(circle).doit().evalf(subs={s: 0.7})) < 1e-14
    assert SPHERE.geodesic_equations._repr_latex_().count("&=") == 2


def test_the_equations_keep_parameters_and_undefined_functions():
    r, p, t, s = sympy.symbols("r p t s")
    f, curve = sympy.Function("f"), sympy.Function("r")(s)
    radial = ga.Manifold([[1, 0], [0, t * f(r)]], [r, p]).geodesic_equations[0].rhs
    assert (
        radial.replace(f, sympy.exp).doit() == t * sympy.exp(curve) * sympy.Function("p")(s).diff(s) ** 2 / 2
    )


def test_geodesics_of_the_sphere_are_great_circles():
    times = np.linspace(0, 1, 9)[:, None]
    geodesic = SPHERE.geodesic([1, 0], [0.6, 8 / np.sin(1)])
    start, south, east = on_sphere([1, 0]), on_sphere([1 + PI / 2, 0]), np.array([0, 1, 0])
    speed = np.hypot(0.6, 8)
    expected = np.cos(speed * times) * start + np.sin(speed * times) * (0.6 * south + 8 * east) / speed
    assert_allclose(on_sphere(geodesic(times[:, 0])), expected, atol=1e-9)
    assert_allclose(geodesic.length, speed)
    assert_allclose(geodesic.end, geodesic(1))


@pytest.mark.parametrize("ends", [([1, 0], [2, 1]), ([0.3, 0], [0.3, 3]), ([1, 0], [2, 3.1])])
def test_the_geodesic_between_two_points_of_the_sphere_is_the_short_arc(ends):
    geodesic, (p, q) = SPHERE.geodesic(ends[0], to=ends[1]), on_sphere(ends)
    angle, times = np.arccos(p @ q), np.linspace(0, 1, 14)[:, None]
    arc = (np.sin((1 - times) * angle) * p + np.sin(times * angle) * q) / np.sin(angle)
    assert_allclose(geodesic.length, angle, rtol=1e-9)
    assert_allclose(on_sphere(geodesic(times[:, 0])), arc, atol=1e-8)


@pytest.mark.parametrize(
    "ends",
    [
        ([0, 1], [1, 2]),
        ([0, 1], [100, 0.01]),
        ([0, 1], [1e4, 1]),
        ([0, 1], [0, 1e-8]),
        ([1e6, 1], [1e6 + 3, 1.5]),
        ([3, 1], [3 + 1e-12, 1 - 1e-12]),
        ([0, 1e-30], [1e-30, 2e-30]),
        ([2, 3], [2, 3]),
    ],
)
def test_normal_distances(ends):
    assert_allclose(ga.families.normal().distance(*ends), normal_distance(*ends), rtol=1e-8)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_categorical_distances(size):
    p, q = np.random.default_rng(size).dirichlet(np.ones(size), (2, 2))
    distances = ga.families.categorical(size).distance(p[:, :-1], q[:, :-1])
    assert_allclose(distances, 2 * np.arccos(np.sqrt(p * q).sum(axis=1)), rtol=1e-8)


def test_a_flat_head_has_the_distances_of_its_outputs():
    outputs = ga.Head(cases.K3, cases.V3, scale=1)([[0, 0], [2, -1]])
    distance = cases.head(cases.K3, cases.V3).distance([0, 0], [2, -1])
    assert_allclose(distance, np.linalg.norm(outputs[1] - outputs[0]), rtol=1e-9)


def test_a_map_too_large_to_trace_moves_in_a_straight_line_if_it_is_flat():
    random = np.random.default_rng(0)
    head = ga.Head(cases.K3, random.normal(size=(3, 150)))
    geodesic = ga.output_manifold(head, "u v").geodesic([0, 0], [0.2, 0.1])
    first, middle, last = head(geodesic([0, 0.5, 1]))
    assert_allclose(middle, (first + last) / 2, atol=1e-10)


def test_a_metric_with_special_functions_conserves_its_momentum():
    manifold = ga.Manifold([[1, 0], [0, "2 + erf(x)"]], "x y")
    geodesic, times = manifold.geodesic([0, 0], [1, 1]), [0, 0.4, 1]
    momentum = manifold.lambdify("metric")(geodesic(times))[:, 1, 1] * geodesic.velocity(times)[:, 1]
    assert_allclose(momentum, 2, rtol=1e-9)


def test_exp_undoes_log_and_distance_is_symmetric_on_gated3():
    p, q = np.random.default_rng(1).uniform(-1, 1, (2, 3, 2))
    velocities = GATED3.log(p, q)
    assert_allclose(GATED3.exp(p, velocities), q, atol=1e-8)
    lengths = np.einsum("ka,kab,kb->k", velocities, GATED3.lambdify("metric")(p), velocities) ** 0.5
    assert_allclose(GATED3.distance(q, p), lengths, rtol=1e-8)


def test_exp_keeps_its_digits_as_a_coordinate_shrinks():
    assert_allclose(ga.families.normal().exp([0, 1], [0, -40]), [0, np.exp(-40)], rtol=1e-8)


def test_the_search_goes_round_a_bump_although_the_straight_line_is_a_geodesic():
    x = np.linspace(-2, 2, 4001)
    over_the_top = np.hypot(np.diff(x), np.diff(3 * np.exp(-x * x))).sum()
    assert BUMP.distance([-2, 0], [2, 0]) < 0.7 * over_the_top
    near, far = (BUMP.geodesic([-2, 0.3], to=[2, 0.3], via=via) for via in (None, [0, -1.5]))
    assert near(0.5)[1] > 0 > far(0.5)[1] and near.length < far.length


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_geodesic_past_a_conjugate_point_is_never_the_answer(dimension):
    """On the 3-sphere two Jacobi fields vanish at once, which a determinant does not show."""
    metric = sympy.diag(*sympy.sympify(["1", "sin(a)**2", "sin(a)**2*sin(b)**2"][:dimension]))
    sphere, middle = ga.Manifold(metric, "a b c"[: 2 * dimension]), [PI / 2] * (dimension - 1)
    assert_allclose(sphere.distance([*middle, 0], [*middle, 3.1]), 3.1)
    with pytest.raises(GeodesicError, match="conjugate point"):
        sphere.distance([*middle, 0], [*middle, 3.2], via=[*middle, 1.6])


def test_a_longer_geodesic_is_refused_where_the_shortest_path_leaves_the_chart():
    with pytest.raises(GeodesicError, match=r"found no shortest geodesic from t = 1.5708, p = 0"):
        SPHERE.distance([PI / 2, 0], [PI / 2, 3.3])


def test_via_leads_round_a_hole_in_the_domain():
    plane = ga.Manifold(
        [["1/(y - sin(x))^2", 0], [0, "1/(y - sin(x))^2"]], "x y", domain={"y": ("sin(x)", None)}
    )
    with pytest.raises(GeodesicError, match=r"straight path in the chart passes x = .* outside the domain"):
        plane.distance([0, 0.8], [3, 0.8])
    geodesic = plane.geodesic([0, 0.8], to=[3, 0.8], via=[1.5, 3])
    assert_allclose(plane.exp([0, 0.8], geodesic.velocity(0)), [3, 0.8], atol=1e-8)


@pytest.mark.parametrize(
    ("manifold", "point", "velocity", "message"),
    [
        (SPHERE, [1, 0], [-2, 0], r"leaves the domain, where 0 < t < pi, at .* 50% of the way"),
        (ga.families.categorical(3), [0.2, 0.3], [2, 0], r"0 < p_2 < 1 - p_1, at p_1 = 0.89"),
        (ga.Manifold([["x^2"]], "x"), [1], [-2], r"singular point.* 25% of the way"),
        (ga.Manifold([["exp(-2*x)"]], "x"), [0], [2], r"runs off to infinity.* 50% of the way"),
        (ga.Manifold([[1, 0], [0, "x"]], "x y"), [1, 0], [-2.1, 0], "singular"),
        (ga.output_manifold(["u", "relu(u)"], "u"), [-1], [2.1], "between u = -.*kink"),
    ],
)
def test_a_geodesic_that_cannot_go_on_says_where(manifold, point, velocity, message):
    with pytest.raises(GeodesicError, match=message):
        manifold.exp(point, velocity)


def test_a_geodesic_crosses_a_kink_at_which_the_metric_is_continuous():
    curve = ga.output_manifold(["u", "relu(u)^2"], "u")
    arc = 1 + np.sqrt(5) / 2 + np.arcsinh(2) / 4
    assert_allclose(curve.exp([-1], [arc]), [1], rtol=1e-8)


def test_light_orbits_a_black_hole_at_three_halves_of_its_radius():
    metric = [["-(1 - 2/r)", 0, 0], [0, "1/(1 - 2/r)", 0], [0, 0, "r^2"]]
    spacetime = ga.Manifold(metric, "t r p", domain={"r": (2, None)})
    assert_allclose(spacetime.exp([0, 3, 0], [27**0.5, 0, 1]), [27**0.5, 3, 1], rtol=1e-9)
    with pytest.raises(GeodesicError, match="positive definite"):
        spacetime.distance([0, 3, 0], [0, 4, 0])


@pytest.mark.parametrize(
    "path",
    [[[0, 0], [1, -0.5], [0.5, 1]], ["t/2", "t^3"], lambda t: [np.sin(PI * t / 6), t]],
    ids=["corners", "formulas", "function"],
)
def test_transport_keeps_lengths_and_angles(path):
    vectors = np.array([[1, 0], [0.3, -2]])
    moved = GATED3.parallel_transport(vectors, path)
    before, after = GATED3.lambdify("metric")([[0, 0], [0.5, 1]])
    assert_allclose(moved @ after @ moved.T, vectors @ before @ vectors.T, rtol=1e-9)
    assert not np.allclose(moved, vectors, atol=0.1)


def test_a_geodesic_carries_its_own_velocity():
    geodesic = GATED3.geodesic([0, 0], to=[1, 1])
    assert_allclose(
        GATED3.parallel_transport(geodesic.velocity(0), geodesic), geodesic.velocity(1), rtol=1e-8
    )


def test_foucaults_pendulum_turns_by_the_cosine_of_the_colatitude():
    turn = 2 * PI * np.cos(1)
    moved = SPHERE.parallel_transport([1, 0], [1, "2*pi*t"])
    assert_allclose(moved, [np.cos(turn), -np.sin(turn) / np.sin(1)], rtol=1e-9)


def test_the_holonomy_of_a_loop_on_gated3_is_the_integral_of_curvature_inside_it():
    def integral(points, weights):
        density = (
            GATED3.lambdify("gaussian_curvature")(points) * GATED3.lambdify("determinant")(points) ** 0.5
        )
        return (weights * density).sum()

    nodes, weights = np.polynomial.legendre.leggauss(40)
    x, y = np.meshgrid((nodes + 1) / 2, (nodes + 1) / 2)
    cells, square = np.outer(weights, weights) / 4, [[0, 0], [1, 0], [1, 1], [0, 1]]
    over_square = integral(np.stack([x, y], axis=-1), cells)
    over_disc = integral(
        np.stack([x * np.cos(2 * PI * y), x * np.sin(2 * PI * y)], axis=-1) / 2, cells * x * PI / 2
    )
    assert over_square < -0.1
    assert_allclose(GATED3.holonomy_angle(square), over_square, rtol=1e-8)
    assert_allclose(GATED3.holonomy_angle(square[::-1]), -over_square, rtol=1e-8)
    assert_allclose(GATED3.holonomy_angle(["cos(2*pi*t)/2", "sin(2*pi*t)/2"]), over_disc, rtol=1e-8)
    assert_allclose(GATED3.holonomy(square).trace(), 2 * np.cos(over_square), rtol=1e-9)


def test_the_holonomy_of_a_spherical_triangle_is_its_area():
    corners = [[1, 0], [2, 0], [1.5, 1]]
    a, b, c = on_sphere(corners)
    area = 2 * np.arctan2(a @ np.cross(b, c), 1 + a @ b + b @ c + c @ a)
    sides = [SPHERE.geodesic(corners[i], to=corners[(i + 1) % 3]) for i in range(3)]
    assert_allclose(SPHERE.holonomy_angle(sides), area, rtol=1e-8)
    with pytest.raises(ga.GeomattnError, match="has a gap"):
        SPHERE.holonomy(sides[::-1])


def test_a_flat_head_has_no_holonomy_in_three_dimensions():
    loop = [[0, 0, 0], [1, 0, 0], [1, 1, -1], [0, 1, 1]]
    assert_allclose(cases.FLAT["ungated_3d"]().holonomy(loop), np.eye(3), atol=1e-9)


def test_points_may_be_named_or_exact_and_parameters_given():
    sphere = ga.Manifold([["r^2", 0], [0, "r^2*sin(t)^2"]], "t p")
    distance = sphere.distance({"p": 0, "t": "pi/2"}, sympy.Matrix([sympy.pi / 2, 1]), parameters={"r": 3})
    assert distance == pytest.approx(3) and type(distance) is float
    with pytest.raises(ga.GeomattnError, match="parameter r has no value"):
        sphere.exp([1, 0], [0, 1])


def test_batches_broadcast():
    assert_allclose(POLAR.exp([[[1, 0]], [[2, 0]]], [[1, 0], [2, 0], [0, 0]])[..., 0], [[2, 3, 1], [3, 4, 2]])
    assert_allclose(POLAR.distance([1, 0], [[[2, 0], [4, 0]]]), [[1, 3]])
    assert POLAR.geodesic([1, 0], [0, 1])(np.zeros((3, 4))).shape == (3, 4, 2)


def test_a_manifold_that_has_moved_and_its_geodesic_can_be_pickled():
    geodesic = POLAR.geodesic([1, 0], to=[1, PI / 2])
    manifold, copy = pickle.loads(pickle.dumps((POLAR, geodesic)))
    assert_allclose([copy(0.5)[0], manifold.distance([1, 0], [1, PI / 2])], [0.5**0.5, 2**0.5])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: POLAR.geodesic([1, 0]), "either a velocity or a point"),
        (lambda: POLAR.geodesic([1, 0], [1, 0], to=[2, 0]), "either a velocity or a point"),
        (lambda: POLAR.geodesic([1, 0], [1, 0], via=[2, 0]), "via applies"),
        (lambda: POLAR.geodesic([[1, 0]], [1, 0]), r"needs shape \(2,\)"),
        (lambda: POLAR.geodesic([1, 0], [1, 0])(1.5), "from time 0 to 1"),
        (lambda: POLAR.exp([1, 0, 0], [1, 0]), "an entry for each of r, p"),
        (lambda: POLAR.exp([1, 0], [np.nan, 0]), "velocity"),
        (lambda: POLAR.exp([1, 0], [1e300, 1e300]), "geodesic"),
        (lambda: POLAR.exp([0, 0], [1, 0]), "not inside the domain"),
        (lambda: POLAR.exp(np.ones((2, 2)), np.ones((3, 2))), "do not broadcast"),
        (lambda: POLAR.log([1, "a"], [1, 0]), "holds symbols"),
        (lambda: POLAR.holonomy([1, "2*pi*t"]), "not closed in this chart"),
        (lambda: POLAR.holonomy([[1, 0]]), "two corners"),
        (lambda: POLAR.holonomy([1, 0]), "formulas in one symbol"),
        (lambda: POLAR.holonomy(3), "corner"),
        (lambda: POLAR.holonomy([]), "loop"),
        (lambda: POLAR.holonomy(["1 + t"]), "has 1 entries"),
        (lambda: POLAR.parallel_transport([1, 0], ["1 - 8*t*(1 - t)", 0]), "path leaves the domain"),
        (lambda: POLAR.holonomy(SPHERE.geodesic([1, 0], [0, 0])), "own geodesics"),
        (lambda: ga.Manifold([[1, 0], [0, "r^2"]], "r p").exp([0, 0], [1, 0]), "degenerate"),
        (lambda: ga.Manifold(np.eye(3), "x y z").holonomy_angle([]), "on a surface"),
        (lambda: ga.output_manifold(["u + v"], "u v").exp([0, 0], [1, 0]), "reduced"),
        (lambda: ga.Manifold(np.eye(17), sympy.symbols("x:17")).exp(0, 0), "limited to 16"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ga.GeomattnError, match=message):
        call()


def arc_length(curve, start, end):
    points = curve.lambdify("output")(np.r_[start, np.linspace(-25, 25, 100_001), end][:, None])
    return np.linalg.norm(np.diff(points, axis=0), axis=1).sum()


def test_a_distance_does_not_leap_over_a_narrow_rise():
    curve = ga.output_manifold(["u/1000", "sigmoid(u)"], "u")
    path = curve.geodesic([-1000], to=[1300])
    assert path.length == pytest.approx(arc_length(curve, -1000, 1300), rel=1e-7)
    assert arc_length(curve, -1000, path(0.9)[0]) == pytest.approx(0.9 * path.length, rel=1e-7)
    assert path.velocity(0.9)[0] / 1000 == pytest.approx(path.length, rel=1e-7)


def test_a_geodesic_does_not_leap_over_a_narrow_bump():
    curve = ga.output_manifold(["u/100", "exp(-u^2)"], "u")
    (end,) = curve.exp([-1000], [2300])
    assert arc_length(curve, -1000, end) == pytest.approx(23, rel=1e-7)
