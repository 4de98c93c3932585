"""A formula in named pieces, read back from its text and compared with the numeric engine."""

import numpy as np
import pytest
import scipy.special
import sympy as sp

import geomattn as ga
from geomattn.errors import DegenerateMetricError, GeomattnError, WorkLimitError
from geomattn.geometry.closed_form import formulas
from geomattn.geometry.manifold import setting_of
from geomattn.geometry.quantity_table import QUANTITIES
from tests.derive.test_appendix import damped

KEYS, VALUES, GATE = [[0, 0], [1, 0], [0, 1]], [[1, 0, 2], [0, 1, 1], [2, 1, 0]], [[1, 0], [0, 1], [1, -1]]
GATED = ga.output_manifold(ga.Head(KEYS, VALUES, gate=GATE, scale=1), "u v")
WAVY = ["u + sin(v*w)", "v + exp(u*w)", "w + atan(u + v^2)", "u*v*w + cos(u)"]
SOLID = ga.output_manifold(WAVY, "u v w")


def read_back(formula, values):
    """The printed text alone, run as Python."""
    scope = {"Sigmoid": scipy.special.expit, "Abs": abs, **vars(np), "atan": np.arctan, **values}
    result, _, definitions = repr(formula).partition("\nwhere\n")
    for line in [*definitions.splitlines(), *result.splitlines()]:
        exec(line.strip(), scope)
    return [scope[str(left)] for left, _ in formula.lines]


def assert_agrees(manifold, name, parameters=None):
    formula = manifold.formula(name)
    points = np.random.default_rng(0).uniform(0.2, 0.9, (2, manifold.dimension))
    expected = manifold.lambdify(name, parameters=parameters)(points)
    np.testing.assert_allclose(formula.lambdify(parameters=parameters)(points), expected, 1e-7, 1e-10)
    values = {**dict(zip(map(str, manifold.coordinates), points[0])), **(parameters or {})}
    entries = sp.flatten(formula.expression) if expected.ndim > 1 else [formula.expression]
    for (_, right), printed in zip(formula.lines, read_back(formula, values)):
        assert printed == pytest.approx(expected[0].flat[entries.index(right)], 1e-7, 1e-10)
    return formula


@pytest.mark.parametrize(
    "name",
    [*(x for x in QUANTITIES if x not in ("schouten", "weyl")), "volume_element", "principal_curvatures"],
)
def test_each_quantity_of_a_gated_head(name):
    assert_agrees(GATED, name)


@pytest.mark.parametrize("name", ["mean_curvature", "schouten", "kretschmann"])
def test_three_dimensions(name):
    assert assert_agrees(SOLID, name).definitions


@pytest.mark.parametrize(
    "manifold",
    [
        lambda: ga.output_manifold(WAVY[:3], "u v", covariance=[[2, 1, 0], [1, 2, 0], [0, 0, 1]]),
        lambda: ga.output_manifold(WAVY[:2], "u v", covariance=[["2 + sin(u)", "v/3"], ["v/3", "exp(u*v)"]]),
        lambda: ga.Manifold([["2 + sin(u*v*w)", "tanh(u)/3"], ["tanh(u)/3", "1 + exp(u^2 + v)"]], "u v"),
        lambda: ga.Manifold([["1 + x^2", 0], [0, "2 + sin(x*y)"]], "x y").pullback(WAVY[:2], "u v"),
    ],
    ids=["covariance", "varying", "given", "pulled back"],
)
def test_each_source_of_a_metric(manifold):
    assert assert_agrees(manifold(), "gaussian_curvature", {"w": 0.5}).definitions


def test_a_symbolic_head_needs_no_closed_form():
    keys, values, gate = (sp.Matrix(sp.symarray(name, (3, n))) for name, n in (("k", 2), ("V", 3), ("W", 2)))
    manifold = ga.output_manifold(ga.Head(keys, values, gate=gate, scale="beta"), "u v")
    rng = np.random.default_rng(1)
    formula = assert_agrees(
        manifold, "gaussian_curvature", {x.name: rng.normal() for x in manifold.parameters}
    )
    assert len(repr(formula)) < 5000
    with pytest.raises(GeomattnError, match="has no value"):
        formula.lambdify()


def test_a_sum_that_is_not_linear_in_the_weights():
    def bent(q):
        a = ga.ops.softmax(np.array(KEYS) @ q)
        return [q[0], q[1], ga.ops.tanh(a[0] * a[1] ** 2 + 2 * a[2]) * q[0]]

    assert_agrees(ga.output_manifold(bent, "u v"), "gaussian_curvature")


def test_a_users_function_is_named_step_by_step():
    formula = assert_agrees(ga.output_manifold(damped, "u v"), "gaussian_curvature")
    assert max(len(str(meaning)) for meaning in formula.definitions.values()) < 250


def test_a_stack_that_is_too_large_as_one_expression():
    layer = ga.Head(KEYS, np.array(VALUES)[:, :2], gate=GATE[:2], scale=1)
    stack = ga.output_manifold(lambda x: np.append(ga.ResidualStack([layer] * 7)(x), x @ x), "u v")
    with pytest.raises(WorkLimitError):
        formulas(setting_of(stack))
    assert_agrees(stack, "metric")


def test_the_long_argument_of_a_tanh_gets_a_name():
    manifold = ga.output_manifold(["u", "v", "tanh(u*tanh(v + tanh(u*v)^2)^3 + exp(tanh(u)^2*v))"], "u v")
    formula = assert_agrees(manifold, "gaussian_curvature")
    calls = sp.Tuple(*formula.definitions.values()).atoms(sp.tanh)
    assert len(calls) == 4 and not any(call.args[0].has(sp.tanh) for call in calls)


def test_a_short_closed_form_stands_alone():
    saddle = ga.output_manifold(["u", "v", "a*u*v"], "u v")
    formula = saddle.formula("gaussian_curvature")
    assert (formula.expression, dict(formula.definitions)) == (saddle.gaussian_curvature, {})
    assert repr(ga.Manifold([[1, 0], [0, "r^2"]], "r t").formula("riemann_lowered")) == "R_abcd = 0"


def test_names_avoid_the_users():
    manifold = ga.output_manifold(ga.Head(KEYS, VALUES, gate=GATE, scale="Z*a1*N*mu"), "u zbar")
    assert_agrees(manifold, "gaussian_curvature", {"Z": 1.5, "a1": 0.5, "N": 1.0, "mu": 2.0})


def test_latex_has_the_names_of_a_paper():
    tex = GATED.formula("gaussian_curvature").latex()
    assert tex.startswith("\\begin{aligned}\nK &= \\frac{L_{u u} L_{v v} - L_{u v}^{2}}{\\Delta^{2}} \\\\")
    assert r"s_{3} &= \sigma\left(u - v\right)" in tex


def test_a_tensor_shows_its_named_form_in_place_of_a_long_one():
    assert repr(GATED.inverse_metric) == repr(GATED.formula("inverse_metric"))
    assert GATED.formula("inverse_metric").latex() in GATED.inverse_metric._repr_latex_()
    assert repr((2 * GATED.inverse_metric).named("h")).startswith("h__uu = 2*g__uu\n")


@pytest.mark.parametrize(
    "build",
    [
        lambda M: M.gradient(M.quantity("determinant")),
        lambda M: M.lie_derivative(M.quantity("metric"), M.tensor(["N*sigmoid(v)", "u^2"], "u")),
        lambda M: M.quantity("jacobian") * M.quantity("output") * M.quantity("determinant"),
    ],
)
def test_a_users_tensor_is_followed_in_names(build):
    tensor = build(GATED)
    formula = GATED.formula(tensor)
    parameters = {"N": 2} if "N*" in repr(formula) else None
    expected = tensor.lambdify(parameters=parameters)([0.3, 0.1])
    np.testing.assert_allclose(formula.lambdify(parameters=parameters)([0.3, 0.1]), expected, atol=1e-12)


def test_refusals():
    with pytest.raises(GeomattnError, match=r"no quantity 'metrik'.*metric"):
        GATED.formula("metrik")
    with pytest.raises(GeomattnError, match="needs a plane"):
        SOLID.formula("sectional_curvature")
    with pytest.raises(DegenerateMetricError):
        ga.output_manifold(["sin(u + v)", "exp(u + v)"], "u v").formula("christoffel")
    with pytest.raises(GeomattnError, match="last axis"):
        GATED.formula("metric").lambdify()([1, 2, 3])
    rng = np.random.default_rng(0)
    large = ga.output_manifold(ga.Head(rng.normal(size=(200, 2)), rng.normal(size=(200, 64))), "u v")
    with pytest.raises(WorkLimitError, match="even in named pieces"):
        large.formula("metric")
