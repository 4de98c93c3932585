"""The equations for flat parameters, against known answers and against a verdict at each value."""

import itertools

import pytest
import sympy
from sympy import Eq

import geomattn as ga
from tests.cases import K3, K4, V3, W3, gated3, head

a, b, c, t = sympy.symbols("a b c t")


def graph(height, **options):
    return ga.output_manifold(["u", "v", height], "u v", **options)


def test_the_reference_families():
    assert head(K4, [[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, "t"]]).flat_parameters() == [Eq(t, 0)]
    found = graph("a*u^2 + b*u*v + c*v^2").flat_parameters()
    assert found == [Eq(4 * a * c - b**2, 0)] and found.left_out == ()
    assert sympy.solve(found, c) == {c: b**2 / (4 * a)}
    assert "4 a c - b^{2} = 0" in found._repr_latex_()
    assert gated3(gate_strength="a").flat_parameters() == [Eq(a, 0)]


def test_a_gated_head_with_unknown_values():
    M = head(K3, [["a", 0, 2], [0, "b", 1], [2, 1, 0]], gate=W3, gate_strength="t")
    assert M.flat_parameters() == [Eq(t, 0)]


def test_always_and_never():
    assert graph("a*u^2").flat_parameters() == graph("u^2").flat_parameters() == []
    for never in (graph("(1 + a^2)*u*v"), graph("u*v"), graph("a*u*v", domain={"a": (0, None)})):
        assert never.flat_parameters() == [sympy.false]


def test_irrational_numbers_stay_in_the_equation():
    assert sympy.solve(graph("(a - pi)*u*v").flat_parameters()) == {a: sympy.pi}


def test_functions_that_are_not_independent():
    assert graph("v*(a*sin(u)^2 + b*cos(u)^2)").flat_parameters() == [Eq(a - b, 0)]
    assert graph("v*(a*sigmoid(u) + b*tanh(u/2))").flat_parameters() == [Eq(a + 2 * b, 0)]
    # The field does not know that Γ(u + 1) = u Γ(u).
    with pytest.raises(ga.GeomattnError, match="not proved independent"):
        graph("v*(a*gamma(u + 1) + b*u*gamma(u))", domain={"u": (0, None)}).flat_parameters()


def test_values_where_the_rank_drops_or_the_map_has_none():
    M = ga.output_manifold(["u", "v", "u*v + t*w"], "u v w")
    found = M.flat_parameters()
    assert (found, found.left_out, M.flatness({"t": 0}).status) == ([], (Eq(t, 0),), "curved")
    assert repr(found) == "[], leaving out Eq(t, 0)"
    sphere = ga.Manifold([["a^2", 0], [0, "a^2*sin(t)^2"]], "t p").flat_parameters()
    assert (sphere, sphere.left_out) == ([sympy.false], (Eq(a, 0),))
    quotient = graph("a*u*v/(b - 1)").flat_parameters()
    assert (quotient, quotient.left_out) == ([Eq(a, 0)], (Eq(b - 1, 0),))


def test_a_point():
    M = graph("a*u*v + b*u^3*v")
    assert M.at([1, 0]).flat_parameters() == [Eq(a + 3 * b, 0)]
    assert set(M.flat_parameters()) == {Eq(a, 0), Eq(b, 0)}


FAMILIES = [
    lambda: ga.output_manifold(["a*u", "b*v", "u*v*(a + b)"], "u v"),
    lambda: ga.output_manifold(["a*u", "a*v", "u^2 + b*v^2"], "u v"),
    lambda: graph("a*relu(u)*v + b*relu(-u)*v*(a - 1)"),
    lambda: ga.output_manifold(["u", "v", "w", "a*u*v + b*w^2 + (a - 1)*u^2"], "u v w"),
    lambda: head(K3, V3, gate=[[1, 0], [0, 0], [0, 0]], gate_strength="a*(b + 1)"),
    lambda: ga.Manifold([["1 + a*v^2", 0], [0, "b + u^2*(a - b)"]], "u v"),
]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_equations_agree_with_each_verdict(family):
    M = family()
    found, outcomes = M.flat_parameters(), set()
    for values in (dict(zip((a, b), pair)) for pair in itertools.product([-1, 0, 1], repeat=2)):
        if not any(condition.subs(values) for condition in found.left_out):
            outcomes.add(is_flat := all(equation.subs(values) for equation in found))
            assert M.flatness(values).status == ("flat" if is_flat else "curved"), values
    assert False in outcomes


@pytest.mark.parametrize(
    ("manifold", "message"),
    [
        (lambda: gated3(scale="b"), "b does not enter polynomially"),
        (lambda: graph("u^a*v"), "a does not enter polynomially"),
        (lambda: graph("a*f(u, v)"), "undefined function"),
        (lambda: ga.output_manifold(["u", "v", "a*u*v + relu(w)"], "u v w"), "between its kinks"),
        (lambda: ga.output_manifold(["a*(u + v)", "u + v"], "u v"), "reduced"),
    ],
)
def test_what_it_cannot_give(manifold, message):
    with pytest.raises(ga.GeomattnError, match=message):
        manifold().flat_parameters()
