"""Derivatives and curvature tensors, against closed forms and the classical identities."""

import mpmath
import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import geomattn as ga
from tests import cases, oracle
from tests.geometry.tensors import spaces
from tests.geometry.tensors.spaces import a, m, p, phi, r, same, t, theta, u, x, y, z

SOURCES = {
    "metric": spaces.lumpy,
    "head": lambda: cases.head(cases.K4, np.eye(4)),
    "covariance": lambda: ga.output_manifold(
        ["u", "v", "u*v"], "u v", covariance=[[2, 1, 0], [1, 2, 0], [0, 0, 1]]
    ),
    "varying covariance": lambda: ga.output_manifold(["u", "v", "u*v"], "u v", covariance="exp(2*u)"),
    "weights": lambda: ga.weight_manifold(ga.Head(cases.K4[:3], cases.V3, scale=1), "u v"),
    "pullback": lambda: spaces.lumpy().pullback(["u", "v", "u*v"], "u v"),
    "family": lambda: ga.families.normal(),
}


@pytest.mark.parametrize("source", SOURCES)
def test_the_metric_is_parallel(source):
    manifold = SOURCES[source]()
    assert manifold.covariant_derivative(manifold.metric).vanishes()
    assert manifold.covariant_derivative(manifold.inverse_metric).nonzero() == {}
    assert not manifold.contract("∂_c g_{ab}").vanishes()


@pytest.mark.parametrize("source", SOURCES)
def test_floats_balls_points_and_formulas_agree(source):
    manifold = SOURCES[source]()
    first, second = manifold.coordinates[:2]
    vector = manifold.tensor([second * sp.exp(first), *manifold.coordinates[:-1]], "u")
    tensor = manifold.contract("∇_a ∇^b X_c + R_{ac} X^b", X=vector)
    point = [sp.Rational(k, 10) for k in (3, 7, 2)][: manifold.dimension]
    with mpmath.workdps(40):
        known = {c: mpmath.mpf(value.p) / value.q for c, value in zip(manifold.coordinates, point)}
        formulas = np.vectorize(lambda entry: float(oracle.in_mpmath(entry, known)))(np.array(tensor))
    assert np.abs(formulas).max() > 0.1
    floats = tensor.lambdify()([[float(c) for c in point]] * 20)[0]
    assert floats == pytest.approx(formulas, rel=1e-9, abs=1e-14)
    assert np.array(tensor.at(point), dtype=float) == pytest.approx(formulas, rel=1e-12, abs=1e-14)
    balls = tensor.lambdify(backend="mpmath", digits=25)(point)
    assert balls.astype(float) == pytest.approx(formulas, rel=1e-12, abs=1e-14)


@pytest.mark.parametrize("space", [spaces.lumpy, spaces.schwarzschild])
def test_bianchi_identities(space):
    manifold = space()
    assert manifold.riemann.antisymmetrised(1, 2, 3).vanishes()
    derivative = manifold.covariant_derivative(manifold.riemann)
    assert derivative.antisymmetrised(2, 3, 4).vanishes()
    assert not derivative.antisymmetrised(1, 4).vanishes()
    assert manifold.divergence(manifold.einstein).vanishes()
    assert manifold.contract("∇^a R_{ab} - 1/2 ∇_b R").vanishes()


def test_the_divergence_of_ricci_is_half_the_slope_of_the_scalar():
    manifold = spaces.lumpy()
    slope = [manifold.scalar_curvature.diff(c) / 2 for c in manifold.coordinates]
    assert slope[0] != 0 and same(manifold.divergence(manifold.ricci).tolist(), slope)


def test_covariant_derivatives_commute_up_to_riemann_for_any_field():
    manifold = spaces.lumpy()
    vector = manifold.tensor([sp.Function(name)(x, y, z) for name in "fgh"], "u")
    commutator = "∇_c ∇_d X^a - ∇_d ∇_c X^a"
    assert manifold.contract(commutator + " - R^a_{bcd} X^b", X=vector).vanishes()
    assert not manifold.contract(commutator + " + R^a_{bcd} X^b", X=vector).vanishes()


def test_einstein_tensor_gives_the_friedmann_equations():
    scale = sp.Function("s")(t)
    einstein = ga.Manifold(sp.diag(-1, *[scale**2] * 3), [t, x, y, z]).einstein
    assert einstein["t", "t"] == 3 * scale.diff(t) ** 2 / scale**2
    assert einstein["x", "x"] == -2 * scale * scale.diff(t, 2) - scale.diff(t) ** 2


def test_schouten_tensor_of_a_round_sphere_is_half_its_metric():
    s, c = sp.sin(x) ** 2, sp.sin(y) ** 2
    for size in (3, 4):
        metric = sp.diag(*[1, s, s * c, s * c * sp.sin(z) ** 2][:size])
        manifold = ga.Manifold(metric, [x, y, z, u][:size])
        assert manifold.schouten == metric / 2
        assert manifold.weyl.nonzero() == {}


def test_weyl_tensor_is_conformally_invariant_and_traceless():
    manifold = spaces.lumpy(4)
    scaled = ga.Manifold(sp.Function("w")(x, u) ** 2 * sp.Matrix(manifold.metric), manifold.coordinates)
    assert manifold.weyl.nonzero() and (manifold.weyl - scaled.weyl).vanishes()
    assert not (manifold.riemann - scaled.riemann).vanishes()
    assert manifold.weyl.contract(0, 2).vanishes()
    point = dict(zip(manifold.coordinates, [0.5, 0.25, 0.125, 1]))
    for name in ("einstein", "schouten", "weyl"):
        exact = np.array(getattr(manifold, name).subs(point), dtype=float)
        assert manifold.lambdify(name)([list(point.values())] * 20)[0] == pytest.approx(exact, abs=1e-12)


def test_riemann_is_all_schouten_in_three_dimensions():
    formula = "R_{abcd} - 2 g_{a[c} P_{d]b} + 2 g_{b[c} P_{d]a}"
    assert spaces.lumpy().contract(formula).vanishes()
    assert spaces.lumpy(4).contract(formula + " - C_{abcd}").vanishes()


def test_invariants_of_black_holes():
    c = (a * sp.cos(theta)) ** 2
    known = 48 * m**2 * (r**6 - 15 * r**4 * c + 15 * r**2 * c**2 - c**3) / (r**2 + c) ** 6
    kerr = spaces.kerr()
    assert same(kerr.kretschmann, known) and same(kerr.contract("C_{abcd} C^{abcd}"), known)
    assert same(kerr.volume_element, (r**2 + c) * abs(sp.sin(theta)))
    karlhede = spaces.schwarzschild().contract(r"\nabla_e R_{abcd} \nabla^e R^{abcd}")
    assert same(karlhede, 720 * m**2 * (r - 2 * m) / r**9)


def test_killing_fields_of_the_sphere_and_their_brackets():
    sphere = spaces.sphere()
    rotations = [[-sp.sin(p), -sp.cot(t) * sp.cos(p)], [sp.cos(p), -sp.cot(t) * sp.sin(p)], [0, 1]]
    assert all(map(sphere.is_killing, rotations))
    assert not sphere.is_killing([1, 0]) and not sphere.is_killing(["10^(-200)*t", 1])
    fields = [sphere.tensor(rotation, "u") for rotation in rotations]
    assert (sphere.lie_derivative(fields[1], along=fields[0]) + fields[2]).vanishes()


def test_killing_fields_of_schwarzschild():
    hole = spaces.schwarzschild()
    rotation = [0, 0, sp.sin(phi), sp.cot(theta) * sp.cos(phi)]
    assert all(map(hole.is_killing, [[1, 0, 0, 0], [0, 0, 0, 1], rotation]))
    assert not hole.is_killing([0, 1, 0, 0]) and not hole.is_killing([t, r, 0, 0])
    assert not spaces.kerr().is_killing(rotation) and spaces.kerr().subs({"a": 0}).is_killing(rotation)
    assert hole.lie_derivative(hole.riemann, rotation).vanishes()


def test_a_zero_that_algebra_cannot_see_is_undecided_and_not_false():
    line = ga.Manifold([[1]], "x", domain={"x": (0, None)})
    with pytest.raises(ga.GeomattnError, match="undecided"):
        line.tensor("atan(x) + atan(1/x) - pi/2").vanishes()


@pytest.mark.parametrize(("degree", "order"), [(1, 0), (2, 1), (3, 2), (4, 4)])
def test_spherical_harmonics(degree, order):
    harmonic = (
        sp.sin(t) ** order * sp.legendre(degree, x).diff(x, order).subs(x, sp.cos(t)) * sp.cos(order * p)
    )
    assert same(spaces.sphere().laplacian(harmonic), -degree * (degree + 1) * harmonic)


def test_vector_calculus_in_spherical_coordinates():
    space = ga.Manifold(
        sp.diag(1, r**2, (r * sp.sin(t)) ** 2), [r, t, p], domain={r: (0, None), t: (0, "pi")}
    )
    f, volume = r**3 * sp.cos(t) * sp.sin(p), r**2 * sp.sin(t)
    gradient = [f.diff(r), f.diff(t) / r**2, f.diff(p) / (r * sp.sin(t)) ** 2]
    assert space.volume_element == volume and same(space.gradient(f).tolist(), gradient)
    flux = sum((volume * part).diff(c) for part, c in zip(gradient, space.coordinates)) / volume
    assert same(space.divergence(gradient), flux) and same(space.laplacian(f), flux)
    assert space.laplacian("1/r") == 0 and space.hessian("r^2/2") == space.metric


def test_a_map_has_mean_curvature_as_its_laplacian_and_the_second_form_as_its_hessian():
    saddle = ga.output_manifold(["u", "v", "u*v", "u^2"], "u v")
    assert (saddle.laplacian(saddle.output) - 2 * saddle.mean_curvature).vanishes()
    assert (saddle.hessian(saddle.output).transposed(1, 2, 0) - saddle.second_fundamental_form).vanishes()
    assert saddle.contract("J^i_a E_{ij} J^j_b - g_{ab}", E=np.eye(4)).vanishes()


monomials = st.builds(
    lambda c, i, j: c * x**i * y**j, st.integers(-3, 3), st.integers(0, 2), st.integers(0, 2)
)


@settings(max_examples=10, derandomize=True, deadline=None, database=None)
@given(st.lists(monomials, min_size=7, max_size=7))
def test_leibniz_rule_and_the_lie_derivative_through_any_connection(entries):
    manifold = ga.Manifold([[2 + x**2, entries[6]], [entries[6], 1 + y**2]], [x, y])
    vector = manifold.tensor(entries[:2], "u")
    mixed = manifold.tensor([entries[2:4], entries[4:6]], "ul")
    formula = "L^a_b - X^e ∇_e T^a_b + T^e_b ∇_e X^a - T^a_e ∇_b X^e"
    assert manifold.contract(formula, L=manifold.lie_derivative(mixed, vector), X=vector, T=mixed).vanishes()

    def along(tensor):
        return manifold.covariant_derivative(tensor, along=vector)

    assert (along(mixed * vector) - along(mixed) * vector - mixed * along(vector)).vanishes()
