"""Lambdified tensors where the softmax saturates and on a head of real size, and principal curvatures."""

import pickle

import mpmath
import numpy as np
import pytest
import sympy as sp

import geomattn as ga
from tests import cases
from tests.geometry.tensors import spaces
from tests.geometry.tensors.spaces import r, same, u, v, x

SATURATED = [(0.3, -0.2), (20, 5), (40, -40), (400, 1), (-300, -350)]


def test_a_weight_is_an_eigenfunction_of_the_laplacian_however_saturated():
    # The weights' manifold is a sphere of radius 2, and a weight is the square of a coordinate over 4.
    head = ga.Head(cases.K3, cases.V3, scale=1)
    manifold = ga.weight_manifold(head, "u v")
    points = np.array(SATURATED * 4)
    weight = np.array([head.weights(point)[0] for point in points])

    def first(query):
        return head.weights(query)[0]

    assert manifold.laplacian(first, lazy=True).lambdify()(points) == pytest.approx(
        (1 - 3 * weight) / 2, 1e-9
    )
    slope = manifold.contract("∇_a f ∇^a f", f=manifold.tensor(first), lazy=True).lambdify()(points)
    others = np.array([head.weights(point)[1:].sum() for point in points])
    assert slope == pytest.approx(weight * others, rel=1e-9, abs=0)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_small_components_keep_their_relative_accuracy(backend):
    line = ga.Manifold([[1]], "x")
    curvature = line.hessian("1/(1 + exp(-x))").lambdify(backend=backend)([[40], [400], [-400], [0]] * 5)
    assert curvature[:4, 0, 0] == pytest.approx(
        [-np.exp(-40), -np.exp(-400), np.exp(-400), 0], rel=1e-9, abs=0
    )


def test_a_formula_and_the_volume_element_lambdify_without_overflow():
    assert spaces.plane().lambdify(sp.exp(x) / (1 + sp.exp(x)) ** 2)([400, 0]) == pytest.approx(
        1.91517e-174, 1e-5, 0
    )
    manifold = cases.gated3()
    with mpmath.workdps(700):
        known = [
            float(mpmath.sqrt(mpmath.det(manifold.lambdify("metric", backend="mpmath")(point).tolist())))
            for point in SATURATED[:4]
        ]
    assert manifold.lambdify("volume_element")(SATURATED[:4]) == pytest.approx(known, rel=1e-9, abs=0)
    assert float(manifold.volume_element.subs({u: 0.3, v: -0.2})) == pytest.approx(known[0])


@pytest.mark.parametrize(("build", "point"), [(cases.gated3, (40, -40)), (cases.real_head, (0.5, 0.25))])
def test_the_slope_of_the_curvature_needs_no_closed_form(build, point):
    manifold = build()
    slope = pickle.loads(pickle.dumps(manifold.covariant_derivative(manifold.quantity("scalar_curvature"))))
    with mpmath.workdps(60):
        scalar, step = manifold.lambdify("scalar_curvature", backend="mpmath"), mpmath.mpf(10) ** -20
        known = [float((scalar(point + step * e) - scalar(point - step * e)) / (2 * step)) for e in np.eye(2)]
    assert slope.lambdify()([point] * 20)[0] == pytest.approx(known, rel=1e-9, abs=0)
    assert np.array(slope.at(point), dtype=float) == pytest.approx(known, rel=1e-9, abs=0)


def test_a_singular_point_is_nan_with_a_warning():
    with pytest.warns(ga.SingularPointWarning):
        values = ga.Manifold([[1, 0], [0, "r^2"]], "r t").gradient("t").lambdify()([[0, 0], [2, 0]])
    assert np.isnan(values[0]).all() and values[1].tolist() == [0, 0.25]


def test_principal_curvatures_of_a_torus():
    big = sp.Symbol("R")
    ring = big + r * sp.cos(v)
    image = [ring * sp.cos(u), ring * sp.sin(u), r * sp.sin(v)]
    torus = ga.output_manifold(image, [u, v], domain={r: (0, big), big: (0, None)})
    assert torus.principal_curvatures() == (-sp.cos(v) / ring, -1 / r)
    assert torus.volume_element == r * ring
    sizes = {"R": 3, "r": 1}
    assert torus.at([0, "pi"], sizes).principal_curvatures() == (-1, sp.Rational(1, 2))
    angles = np.linspace(0, 6, 20)
    values = torus.lambdify("principal_curvatures", parameters=sizes)(np.stack([angles, angles], -1))
    assert values == pytest.approx(np.stack([-np.ones(20), -np.cos(angles) / (3 + np.cos(angles))], -1))


def test_principal_curvatures_of_graphs():
    assert ga.output_manifold(["u", "u^2"], "u").principal_curvatures() == (
        2 / (4 * u**2 + 1) ** sp.S("3/2"),
    )
    dome = ga.output_manifold(["u", "v", "sqrt(4 - u^2 - v^2)"], "u v")
    assert dome.principal_curvatures() == (sp.Rational(-1, 2),) * 2
    assert dome.lambdify("principal_curvatures")([[0.3, 1]] * 20) == pytest.approx(-0.5)
    saddle = ga.output_manifold(["u", "v", "u*v"], "u v")
    low, high = saddle.principal_curvatures()
    assert same(low * high, saddle.gaussian_curvature)
    assert same(low + high, -2 * u * v / (1 + u**2 + v**2) ** sp.S("3/2"))


def test_principal_curvatures_in_three_dimensions_are_numbers():
    graph = ga.output_manifold(["u", "v", "w", "u^2 + u*v + v*w - 2*w^2"], "u v w")
    known = np.linalg.eigvalsh([[2, 1, 0], [1, 0, 1], [0, 1, -4]])
    assert graph.lambdify("principal_curvatures")([0, 0, 0]) == pytest.approx(known)
    exact = graph.at([0, 0, 0]).principal_curvatures()
    assert list(map(float, exact)) == pytest.approx(known)
    assert abs(sum(value.evalf(50) for value in exact) + 2) < 1e-45
    with pytest.raises(ga.GeomattnError, match="lambdify"):
        graph.principal_curvatures()


@pytest.mark.parametrize("covariance", [None, [1, 4, 9], [[2, 1, 0], [1, 2, 0], [0, 0, 1]]])
def test_principal_curvatures_multiply_to_the_gaussian_curvature(covariance):
    manifold = cases.gated3(covariance=covariance)
    values = manifold.lambdify("principal_curvatures")(SATURATED)
    assert values.prod(-1) == pytest.approx(manifold.lambdify("gaussian_curvature")(SATURATED), 1e-8, 1e-9)
    exact = manifold.at([0, 0]).principal_curvatures()
    sided = manifold.principal_curvatures([0, 0, 1], lazy=True).lambdify()([0, 0])
    assert sorted(abs(float(value)) for value in exact) == pytest.approx(sorted(abs(sided)))


def test_a_small_principal_curvature_survives_beside_a_huge_one():
    graph = ga.output_manifold(["u", "v", "10^20*(u + v)^2 + (u - v)^2"], "u v")
    assert graph.lambdify("principal_curvatures")([0, 0]) == pytest.approx([4, 4e20], rel=1e-9)


def test_higher_codimension_needs_a_normal():
    torus = ga.output_manifold(["cos(u)", "sin(u)", "2*cos(v)", "2*sin(v)"], "u v")
    assert torus.principal_curvatures(["cos(u)", "sin(u)", 0, 0]) == (-1, 0)
    assert torus.principal_curvatures(["-sin(u)", "cos(u)", "-5*cos(v)", "-5*sin(v)"]) == (
        0,
        sp.Rational(1, 2),
    )
    assert sum(torus.principal_curvatures(torus.mean_curvature)) == sp.sqrt(5) / 2
    with pytest.raises(ga.GeomattnError, match="Give one"):
        torus.principal_curvatures()
    with pytest.raises(ga.GeomattnError, match="tangent"):
        torus.principal_curvatures(["-sin(u)", "cos(u)", 0, 0])
