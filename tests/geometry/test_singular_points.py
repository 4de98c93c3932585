"""A point gets its true value or none, by every route: on a kink, outside the domain, or near zero."""

import inspect

import mpmath
import numpy as np
import pytest
import sympy

import geomattn as ga
from geomattn import ops
from tests.cases import K3, V3

BACKENDS = ["numpy", "numba", "mpmath"]


def surface(height, **options):
    return ga.output_manifold(["u", "v", height], "u v", **options)


def warped(entry, **options):
    return ga.Manifold([[1, 0], [0, entry]], "u v", **options)


def routes(manifold, point, backends=("numpy", "mpmath")):
    """Each gives K at the point. A batch goes through arrays, and a single point through balls."""
    yield lambda: manifold.at(point).gaussian_curvature
    for backend in backends:
        function = manifold.lambdify("gaussian_curvature", backend=backend)
        yield lambda function=function: function(point)
        if backend != "mpmath":
            yield lambda function=function: function(np.tile(point, (300, 1)))[-1]


def assert_no_value(manifold, point, **options):
    exact, *numeric = routes(manifold, point, **options)
    with pytest.raises(ga.GeomattnError):
        exact()
    for route in numeric:
        with pytest.warns(ga.SingularPointWarning):
            assert np.isnan(float(route()))


@pytest.mark.parametrize(
    "entry", ["1 + relu(u)^2 + relu(-u)^2", "exp(2*abs(u))", "2 + sign(u)", "1 + Max(u, v)^2", "1 + relu(u)"]
)
def test_no_value_is_invented_on_a_kink(entry):
    assert_no_value(warped(entry), [0, 0])


@pytest.mark.parametrize("height", ["log(u) + v^2", "sqrt(u) + v^2", "atanh(2*u) + v^2", "acosh(u) + v^2"])
def test_no_value_where_the_map_is_not_real(height):
    assert_no_value(surface(height), [-1, 0.5])


@pytest.mark.parametrize("height", ["sqrt(u) + v^2", "sqrt(u^2) + v^2", "u^(1/3)*v", "sign(u) + v^2"])
def test_no_value_where_the_map_has_no_slope(height):
    assert_no_value(surface(height), [0, 0.5])


@pytest.mark.parametrize("entry", ["2*v^2", "1/v", "2 + sqrt(v^2)", "2 + abs(v)"])
def test_a_flat_metric_has_no_curvature_where_it_is_singular(entry):
    assert_no_value(warped(entry), [1, 0])


@pytest.mark.parametrize("entry", ["1 + sigmoid(log(u^2 + v^2))", "1 + 1/(1 + 1/u^2)", "1 + exp(-1/u^2)"])
def test_an_infinite_step_is_not_lost_in_a_bounded_function(entry):
    with pytest.warns(ga.SingularPointWarning, match="40 of 80"):
        values = warped(entry).lambdify("metric")([[0, 0], [1, 0]] * 40)[:, 1, 1]
    assert np.isnan(values[::2]).all() and np.isfinite(values[1::2]).all()


def test_a_point_has_values_where_sympy_cannot_take_a_root():
    def height(u, v, relu):
        return relu((1 + (v - u) ** 2) ** v) ** 2.5 + v * v

    point = (mpmath.mpf("2.341"), mpmath.mpf("1.515"))
    with mpmath.workdps(30):
        u, v, uu, uv, vv = (
            mpmath.diff(lambda u, v: height(u, v, abs), point, orders)
            for orders in [(1, 0), (0, 1), (2, 0), (1, 1), (0, 2)]
        )
    graph = ga.output_manifold(lambda x: [x[0], x[1], height(x[0], x[1], ops.relu)], "u v")
    right = (uu * vv - uv**2) / (1 + u**2 + v**2) ** 2
    assert float(graph.at([2.341, 1.515]).gaussian_curvature) == pytest.approx(float(right), rel=1e-9, abs=0)
    # The saddle's K is −1/(1 + u² + v²)².
    low, high = (x.evalf(20) for x in surface("u*v").at([10**170, 1]).principal_curvatures())
    assert float(low * high * 10**680) == pytest.approx(-1)


SADDLE_AND_CUBE = ["u", "v", "u*v", "w^3", "t"]
DEGENERATE_WHERE_W_IS_ZERO = {
    "diagonal": lambda: ga.Manifold(np.diag(sympy.sympify([1, "1 + u**2", "w", 1])), "u v w t"),
    "off the diagonal": lambda: ga.Manifold(
        [[1, 0, 0, 0], [0, "1 + u^2", 0, 0], [0, 0, 0, "w"], [0, 0, "w", 0]], "u v w t"
    ),
    "map": lambda: ga.output_manifold(SADDLE_AND_CUBE, "u v w t"),
    "map with a covariance": lambda: ga.output_manifold(
        SADDLE_AND_CUBE, "u v t w", covariance=[1, 1, 1, 4, 5]
    ),
}


@pytest.mark.parametrize("name", DEGENERATE_WHERE_W_IS_ZERO)
@pytest.mark.parametrize("backend", ["numpy", "mpmath"])
def test_a_flat_factor_that_degenerates_leaves_no_curvature(name, backend):
    manifold, points = DEGENERATE_WHERE_W_IS_ZERO[name](), [[0, 0, 0, 0], [0, 0, 1, 1]] * 10
    for quantity, plane, right in [("scalar", None, -2), ("sectional", np.eye(4)[:2], -1)]:
        curvature = manifold.lambdify(f"{quantity}_curvature", plane=plane, backend=backend)
        with pytest.warns(ga.SingularPointWarning, match="10 of 20"):
            np.testing.assert_allclose(np.array(curvature(points), float), [np.nan, right] * 10)


def test_compiled_code_knows_kinks_and_logarithms():
    assert_no_value(warped("exp(2*abs(u))"), [0, 0], backends=["numba"])
    assert_no_value(surface("log(u) + v^2"), [-1, 0.5], backends=["numba"])


PARABOLOIDS = {
    "a parameter": lambda: surface("u^n + v^2").subs({"n": 2}),
    "an array": lambda: ga.output_manifold(lambda x: ops.stack([*x, (x ** np.array([2, 2])).sum()]), "u v"),
    "nested kinks": lambda: surface("u^2 + v^2 + relu(relu(u))"),
    "a root of zero": lambda: surface("u^2 + v^2 + sqrt(relu(u))"),
    "a power of zero": lambda: surface("u^2 + v^2 + relu(u)^(7/3)"),
}


@pytest.mark.parametrize("name", PARABOLOIDS)
def test_a_smooth_point_is_not_called_singular(name):
    for route in routes(PARABOLOIDS[name](), [-1, 0.5]):
        assert float(route()) == pytest.approx(1 / 9, rel=1e-12)


def test_polygamma_has_values_between_its_poles():
    manifold = surface("digamma(u) + v^2")
    slope, bend = (float(mpmath.psi(order, -0.3)) for order in (1, 2))
    for route in routes(manifold, [-0.3, 1]):
        assert float(route()) == pytest.approx(2 * bend / (5 + slope**2) ** 2, rel=1e-9)
    assert_no_value(manifold, [-1, 1])


@pytest.mark.parametrize("inner", ["loggamma(u)", "log(u)", "sqrt(u) - 1"])
def test_the_size_of_a_function_that_sympy_does_not_know_to_be_real(inner):
    u = sympy.Symbol("u")
    radius = sympy.exp(sympy.sympify(inner) * (1 if inner == "loggamma(u)" else -1) / 2)
    for route in routes(warped(f"exp(abs({inner}))"), [0.25, 1]):
        assert float(route()) == pytest.approx(float((-radius.diff(u, 2) / radius).subs(u, 0.25)), rel=1e-9)


def test_the_output_needs_no_covariance():
    assert ga.output_manifold(["u"], "u v", covariance=["v"]).at([2, 1]).output[0] == 2


def test_squared_relu_attention_with_a_zero_key_is_flat():
    manifold = ga.output_manifold(lambda q: ops.relu(np.array(K3) @ q) ** 2 @ np.array(V3), "u v")
    assert manifold.flatness().status == "flat"
    for route in routes(manifold, [1, 2]):
        assert float(route()) == pytest.approx(0, abs=1e-12)


def test_a_tiny_value_keeps_its_digits():
    manifold = warped("u^2*(1 + exp(-u^2))")
    u = sympy.Symbol("u")
    radius = u * sympy.sqrt(1 + sympy.exp(-(u**2)))
    expected = sympy.N((-radius.diff(u, 2) / radius).subs(u, 40), 25, maxn=2000)
    value = manifold.lambdify("gaussian_curvature", backend="mpmath", digits=20)([40, 0])
    assert mpmath.nstr(value, 3) == "-4.3e-692"
    assert abs(sympy.Float(value, 25) / expected - 1) < 1e-19


def test_a_true_zero_is_exactly_zero():
    cone = surface("sqrt(u^2 + v^2)").lambdify("gaussian_curvature", backend="mpmath", digits=20)
    on_a_line = surface("u^3/3 + exp(v)").lambdify("gaussian_curvature", backend="mpmath", digits=20)
    assert cone([1, 2]) == on_a_line([0, 0.3]) == 0


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_null_plane_is_refused(backend):
    space = ga.Manifold([[-1, 0, 0], [0, 1, 0], [0, 0, "exp(t)"]], "t x y")
    with pytest.raises(ga.GeomattnError, match="plane is null"):
        space.lambdify("sectional_curvature", plane=([1, 1, 0], [0, 0, 1]), backend=backend)([0, 0, 0])


def test_a_plane_that_is_null_at_one_point_has_values_elsewhere():
    space = ga.Manifold([[-1, 0, 0], [0, 1, 0], [0, 0, "exp(2*t)"]], "t x y")
    function = space.lambdify("sectional_curvature", plane=([1, "x", 0], [0, 0, 1]))
    with pytest.warns(ga.SingularPointWarning):
        np.testing.assert_allclose(function([[0, 1, 0], [0, 0, 0]]), [np.nan, 1])


def test_a_given_metric_can_be_inspected():
    manifold = warped("exp(u)")
    assert not hasattr(manifold, "jacobian")
    assert "metric" in dict(inspect.getmembers(manifold))
    with pytest.raises(ga.GeomattnError):
        manifold.jacobian  # noqa: B018


def test_a_point_past_the_work_limit_is_not_told_to_use_a_point():
    manifold = ga.output_manifold(
        ga.Head(K3, V3, gate=[["a", "b"], ["c", 1], [1, "d"]]), "u v", work_limit=1e3
    )
    with pytest.raises(ga.WorkLimitError, match="still a formula in a, b, c") as caught:
        manifold.at([1, 2]).scalar_curvature  # noqa: B018
    assert "at(" not in str(caught.value)
