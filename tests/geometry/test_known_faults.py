"""Kinds of fault that users of other geometry tools have met."""

import pickle

import numpy as np
import pytest
import sympy
from sympy import Rational, Symbol

import geomattn as ga
from geomattn import ops
from tests import cases


def categorical(names):
    return ga.weight_manifold(lambda x: ops.softmax(ops.concatenate([x, [0]])), names)


def test_components_that_contraction_would_hide():
    riemann, t = cases.sphere().riemann, Symbol("t")
    assert (riemann[0, 1, 0, 1], riemann[1, 0, 0, 1]) == (sympy.sin(t) ** 2, -1)
    assert riemann["t", "p", "p", t] == -(sympy.sin(t) ** 2)


def test_riemann_matches_its_definition_on_a_non_diagonal_metric():
    manifold = ga.Manifold([["1+x^2", "y", 0], ["y", "3+z^2", "x*z"], [0, "x*z", "2+y"]], "x y z")
    x, G = manifold.coordinates, manifold.christoffel
    at = dict(zip(x, (Rational(1, 3), Rational(1, 2), Rational(-1, 5))))
    g, gamma, R = np.array(manifold.metric.subs(at)), np.array(G.subs(at)), np.empty((3,) * 4, dtype=object)
    slopes = {(c, *i): G[i].diff(x[c]).subs(at) for c in range(3) for i in np.ndindex(3, 3, 3)}
    for a, b, c, d in np.ndindex(R.shape):
        R[a, b, c, d] = slopes[c, a, d, b] - slopes[d, a, c, b] + gamma[a, c] @ gamma[:, d, b]
        R[a, b, c, d] -= gamma[a, d] @ gamma[:, c, b]
    assert (np.array(manifold.riemann.subs(at)) == R).all()
    lowered = np.tensordot(g, R, 1)
    assert (lowered == np.array(manifold.at(at).riemann_lowered)).all()
    assert (lowered == -lowered.transpose(1, 0, 2, 3)).all() and (
        lowered == lowered.transpose(2, 3, 0, 1)
    ).all()
    assert not (lowered + lowered.transpose(0, 2, 3, 1) + lowered.transpose(0, 3, 1, 2)).any()
    assert (np.trace(R, axis1=0, axis2=2) == np.array(manifold.ricci.subs(at))).all()


def test_intermediates_of_a_saddle():
    manifold = ga.output_manifold(["u", "v", "u*v"], "u v")
    u, v = manifold.coordinates
    size = 1 + u**2 + v**2
    assert manifold.christoffel[0, 0, 1] == v / size
    assert manifold.christoffel_first_kind[0, 0, 1] == v
    assert manifold.determinant == size
    assert list(manifold.second_fundamental_form[0, 1]) == [-v / size, -u / size, 1 / size]


@pytest.mark.parametrize("padding", [[], ["0"]])
def test_mean_curvature_of_a_sphere_points_inward(padding):
    manifold = ga.output_manifold(["2*sin(t)*cos(p)", "2*sin(t)*sin(p)", "2*cos(t)", *padding], "t p")
    assert manifold.mean_curvature.tolist() == [-x / 4 for x in manifold.output]
    point = [0.7, 0.2]
    assert manifold.lambdify("mean_curvature")(point) == pytest.approx(
        -manifold.lambdify("output")(point) / 4
    )


def test_sectional_curvature_belongs_to_the_plane():
    normal = ga.Manifold([["1/s^2", 0], [0, "2/s^2"]], "m s")
    assert normal.sectional_curvature([1, 0], [3, 2]) == Rational(-1, 2)
    assert normal.sectional_curvature(["exp(m)", 0], ["c", "s"]) == Rational(-1, 2)
    assert normal.at([0, 2]).sectional_curvature([1, 0], [3, 2]) == Rational(-1, 2)
    assert normal.lambdify("sectional_curvature", plane=([1, 0], [3, 2]))([0, 2]) == pytest.approx(-0.5)
    product = ga.Manifold([[1, 0, 0], [0, "sin(t)^2", 0], [0, 0, 1]], "t p z")
    assert product.sectional_curvature([1, 0, 0], [0, 1, 0]) == 1
    assert product.sectional_curvature([1, 0, 0], [0, 0, 1]) == 0


def test_metric_is_not_taken_for_diagonal():
    here = ga.weight_manifold(ga.Head(cases.K3, cases.V3, scale=1), "u v").at([0, 0])
    assert sympy.Matrix(here.metric) == sympy.Matrix([[2, -1], [-1, 2]]) / 9
    assert here.inverse_metric.tolist() == [[6, 3], [3, 6]]


def test_one_coordinate():
    curve = ga.output_manifold(["t", "t^2"], "t")
    assert curve.riemann[0, 0, 0, 0] == 0 and curve.scalar_curvature == 0
    assert curve.flatness().method == "dimension"
    assert curve.lambdify("riemann")([[1.0], [2.0]]).tolist() == [[[[[0]]]]] * 2
    assert curve.lambdify("scalar_curvature")(np.ones((20, 1))).tolist() == [0] * 20
    with pytest.raises(ga.GeomattnError, match="one coordinate"):
        curve.sectional_curvature([1], [1])


def test_hidden_singularity_is_named():
    manifold = ga.weight_manifold(ops.softmax, "x y z")
    for ask in (
        lambda: manifold.inverse_metric,
        lambda: manifold.at([0, 0, 0]).ricci,
        lambda: manifold.lambdify("riemann"),
    ):
        with pytest.raises(ga.DegenerateMetricError, match=r"rank 2.*\(1, 1, 1\)"):
            ask()
    assert manifold.reduced().scalar_curvature == Rational(1, 2)
    assert (manifold.flatness().status, manifold.flatness().rank) == ("curved", 2)


def test_related_functions_are_not_independent():
    manifold = ga.Manifold([[1, 0], [0, "1 + sigmoid(x)*(1 - sigmoid(x)) - 1/(4*cosh(x/2)^2)"]], "x y")
    assert manifold.metric[1, 1] == 1 and manifold.flatness().status == "flat"


def test_inversion_does_not_swell():
    manifold = categorical("a b c d e")
    expected = (6 + 6 * np.eye(5)).tolist()
    assert np.array(manifold.at([0] * 5).inverse_metric, dtype=float).tolist() == expected
    assert np.array(manifold.inverse_metric.subs(dict.fromkeys("abcde", 0)), dtype=float).tolist() == expected
    assert manifold.lambdify("inverse_metric")([0] * 5) == pytest.approx(np.array(expected))
    assert manifold.lambdify("scalar_curvature")(np.zeros((20, 5))) == pytest.approx(5)


def test_the_simplex_simplifies():
    manifold = categorical("x y z")
    assert (manifold.scalar_curvature, manifold.kretschmann) == (Rational(3, 2), Rational(3, 4))


def test_everyday_names_are_free():
    manifold = ga.weight_manifold(lambda x: ops.softmax(ops.stack([Symbol("beta") * x[0], 0])), "lambda")
    assert manifold.at([0]).metric[0, 0] == Symbol("beta") ** 2 / 4
    assert r"g_{\lambda\,\lambda} &= \frac{\beta^{2}" in manifold.metric._repr_latex_()
    named = ga.Manifold([["E", 0], [0, "I*S^2"]], "S N")
    assert named.lambdify("metric", parameters={"E": 2, "I": 3})([5, 0]).tolist() == [[2, 0], [0, 75]]


def test_names_adopt_symbols_and_look_alikes_are_refused():
    positive = Symbol("r", positive=True)
    assert ga.Manifold([[1, 0], [0, positive**2]], "r t").coordinates[0] is positive
    with pytest.raises(ga.GeomattnError, match="only look alike"):
        ga.Manifold([[1, 0], [0, positive**2]], [Symbol("r"), Symbol("t")])


def test_undefined_functions():
    manifold = ga.Manifold([[1, 0], [0, "f(r)^2"]], "r t")
    r, f = Symbol("r"), sympy.Function("f")
    assert manifold.gaussian_curvature == -f(r).diff(r, 2) / f(r)
    assert manifold.at([1, 0]).gaussian_curvature.replace(f, sympy.sin).doit() == 1
    verdict = manifold.flatness()
    assert verdict.status == "curved" and "f(x) = " in verdict.reason and "f" in verdict.parameters
    assert manifold.flatness(parameters={"f": "2*r"}).status == "flat"
    assert manifold.lambdify("gaussian_curvature", parameters={"f": "sinh(r)"})([1, 0]) == pytest.approx(-1)
    assert ga.Manifold([["f(x)", 0], [0, "h(y)"]], "x y").flatness().status == "flat"


def test_floats_do_not_leak():
    u, v = sympy.symbols("u v")
    manifold = ga.output_manifold([u, v, 0.1 * u * v], [u, v], covariance=0.5)
    assert manifold.at([0.0, 0.0]).gaussian_curvature == Rational(-1, 200)
    assert not manifold.scalar_curvature.has(sympy.Float)


def test_black_holes_are_vacuum():
    f = "(1 - 2*M/r)"
    schwarzschild = ga.Manifold(
        [[f"-{f}", 0, 0, 0], [0, f"1/{f}", 0, 0], [0, 0, "r^2", 0], [0, 0, 0, "r^2*sin(h)^2"]],
        "t r h p",
        domain={"M": (0, "oo"), "r": ("2*M", "oo")},
    )
    M, r = sympy.symbols("M r")
    assert schwarzschild.ricci.nonzero() == {} and schwarzschild.kretschmann == 48 * M**2 / r**6
    verdict = schwarzschild.flatness()
    assert verdict.status == "curved" and verdict.point[1] > 2 * verdict.parameters["M"] > 0
    with pytest.raises(ga.GeomattnError, match="outside the domain"):
        schwarzschild.lambdify("metric", parameters={"M": 1})([0, 1, 1, 0])


@pytest.mark.parametrize("extra", [0, 3])
def test_null_coordinates(extra):
    metric = np.eye(2 + extra, dtype=object)
    metric[:2, :2] = [[0, "1/(1 + x0*x1)^2"], ["1/(1 + x0*x1)^2", 0]]
    manifold = ga.Manifold(metric, [f"x{i}" for i in range(2 + extra)])
    assert manifold.scalar_curvature == 4 and manifold.flatness().status == "curved"
    assert manifold.lambdify("scalar_curvature")(np.full((20, 2 + extra), 0.3)) == pytest.approx(4)


def test_a_varying_covariance_gives_the_normal_family():
    for covariance in ("s^2", [["s^2"]], lambda x: x[1] ** 2):
        manifold = ga.output_manifold(["m"], "m s", covariance=covariance)
        assert manifold.gaussian_curvature == manifold.at([0, 3]).gaussian_curvature == Rational(-1, 2)
    full = ga.output_manifold(["0", "0"], "a b c", covariance=[["a", "b"], ["b", "c"]])
    assert full.scalar_curvature == -2 and full.at([2, 1, 3]).scalar_curvature == -2
    assert full.lambdify("scalar_curvature")([[2, 1, 3]] * 20) == pytest.approx(-2)
    with pytest.raises(ga.GeomattnError, match="not positive definite"):
        full.lambdify("scalar_curvature")([[1, 2, 1]] * 20)


@pytest.mark.parametrize("off_diagonal", [1, "c"])
def test_a_full_covariance_is_a_linear_map_of_the_output(off_diagonal):
    parameters = {"c": 1} if off_diagonal == "c" else None
    covariance = [[1, off_diagonal, 0], [off_diagonal, 2, 0], [0, 0, 1]]
    manifold = ga.output_manifold(["u", "v", "u*v"], "u v", covariance=covariance).subs(parameters)
    whitened = ga.output_manifold(["u", "v - u", "u*v"], "u v")
    assert manifold.scalar_curvature == whitened.scalar_curvature
    assert manifold.lambdify("ricci")([cases.P] * 20)[0] == pytest.approx(whitened.lambdify("ricci")(cases.P))


def test_functions_may_be_written_in_several_ways():
    ways = [
        lambda u, v: (u, v, ops.exp(u) * v),
        lambda x: np.array([x[0], x[1], np.exp(x[0]) * x[1]]),
        lambda x: sympy.Matrix([x[0], x[1], sympy.exp(x[0]) * x[1]]),
        sympy.Matrix(sympy.sympify(["u", "v", "exp(u)*v"])),
    ]
    assert [ga.output_manifold(way, "u v").at([0, 0]).gaussian_curvature for way in ways] == [
        Rational(-1, 4)
    ] * 4


def test_a_number_without_a_short_formula_gives_any_digits():
    manifold = cases.real_head()
    number = pickle.loads(pickle.dumps(manifold.at([0, 0]).scalar_curvature))
    reference = manifold.lambdify("scalar_curvature", backend="mpmath", digits=60)([0, 0])
    assert abs((2 * number).evalf(50) - 2 * sympy.Float(reference, 60)) < 1e-48
    assert number < 0 and "2.658095212" in str(number)


def test_a_tensor_shows_its_independent_components():
    christoffel = cases.sphere().christoffel
    assert str(christoffel) == "Gamma[t, p, p] = -sin(t)*cos(t)\nGamma[p, t, p] = cos(t)/sin(t)"
    assert christoffel._repr_latex_().count(r"\Gamma^") == 2
    assert r"\Gamma^{t}{}_{p\,p}" in sympy.latex(christoffel)
    assert christoffel.subs("t", sympy.pi / 4).nonzero() == {(0, 1, 1): Rational(-1, 2), (1, 0, 1): 1}
