"""Short formulas that SymPy, left alone, would take minutes over; and work that a verdict does once."""

import mpmath
import numpy as np
import pytest
import sympy

import geomattn as ga
from geomattn.errors import WorkLimitError
from geomattn.exact.substitution import substituted
from geomattn.exact.tidying import cancelled, quotients
from geomattn.geometry.closed_form import formulas
from geomattn.numeric.jet import Jet

a, x, y = sympy.symbols("a x y", real=True)
HUGE = 10**12


@pytest.mark.parametrize("route", ["mpmath", "numpy", "at"])
def test_a_huge_power_of_a_rational_has_a_value(route):
    manifold = ga.output_manifold(["u", "v", "(1 + 1/a)^a*u*v"], "u v").subs({"a": HUGE})
    with mpmath.workdps(40):
        c = (1 + mpmath.mpf(1) / HUGE) ** HUGE
        expected = float(-(c**2) / (1 + 5 * c**2) ** 2)
    if route == "at":
        found = manifold.at([1, 2]).gaussian_curvature
    else:
        found = manifold.lambdify("gaussian_curvature", backend=route)([1, 2])
    assert float(found) == pytest.approx(expected, rel=1e-13)


def test_a_huge_power_of_a_coordinate_has_a_value():
    point = ga.output_manifold(["a", "v", "(1 + 1/a)^a"], "a v").at([HUGE, 2])
    assert float(point.output[2]) == pytest.approx(np.e * (1 - 0.5 / HUGE), rel=1e-14)


@pytest.mark.parametrize(
    "formula",
    [(1 + 1 / a) ** a, (3 * x) ** a, sympy.exp(a * sympy.log(1 + 1 / a) + x), sympy.gamma(a), 2 ** (a / 7)],
)
def test_a_closed_form_refuses_a_huge_number(formula):
    assert substituted(formula, {a: sympy.Integer(9)}) == formula.xreplace({a: 9})
    with pytest.raises(WorkLimitError, match="30,000 digits"):
        ga.output_manifold([x, y, formula * x * y], [x, y]).subs({a: HUGE}).output.tolist()


def test_a_huge_power_in_a_traced_map_has_a_value():
    manifold = ga.output_manifold(lambda q: q**HUGE / HUGE, "u v")
    assert manifold.at([1, 1]).metric.tolist() == [[1, 0], [0, 1]]
    near = sympy.Rational(HUGE + 1, HUGE)
    assert float(manifold.at([near, 1]).metric[0, 0]) == pytest.approx(np.e**2, rel=1e-11)


@pytest.mark.parametrize("function", [np.tanh, np.sinh, np.cosh])
def test_nested_hyperbolic_functions_are_not_split_into_real_and_imaginary_parts(function, monkeypatch):
    def network(q):
        for _ in range(4):
            q = function(q @ np.array([[1, -2], [3, 1]]) / 7 + 0.25)
        return np.exp(q)

    def refuse(*arguments, **options):
        raise AssertionError("SymPy expanded a hyperbolic function")

    manifold = ga.output_manifold(network, "u v")
    monkeypatch.setattr(getattr(sympy, function.__name__), "as_real_imag", refuse)
    (outputs,) = formulas(manifold._setting)
    monkeypatch.undo()
    at = dict(zip(manifold.coordinates, (sympy.Float(0.3), sympy.Float(-0.2))))
    assert [float(entry.xreplace(at)) for entry in outputs] == pytest.approx(network(np.array([0.3, -0.2])))


def test_quotients_are_those_that_sympy_cancels():
    e = sympy.exp
    denominator = e(-y) - e(2 * x - y)
    numerators = [1 + e(x), e(y) / 3, sympy.S.Zero, denominator, sympy.sin(x) - e(-x)]
    assert quotients(numerators, denominator) == [cancelled(top / denominator) for top in numerators]


def test_a_curved_verdict_runs_the_map_for_its_witness_and_for_its_proof_only(monkeypatch):
    random, runs = np.random.default_rng(0), []
    manifold = ga.output_manifold(
        ga.Head(random.normal(size=(200, 3)), random.normal(size=(200, 8))), "u v w"
    )
    source = manifold._setting.source
    (function,) = source.maps
    run = type(function).__call__

    def counted(self, jet: Jet):
        runs.append(jet.order)
        return run(self, jet)

    monkeypatch.setattr(type(function), "__call__", counted)
    assert manifold.flatness().status == "curved"
    assert runs == [1, 2]


def test_a_huge_power_among_the_weights_leaves_a_verdict():
    head = ga.Head([[0, 0], [1, 0], [0, 1], [1, 1]], np.diag([1, 1, 1, (1 + 1 / a) ** a]), scale=1)
    assert ga.output_manifold(head, "u v").flatness(parameters={a: HUGE}).status == "curved"


def test_a_huge_power_among_the_weights_leaves_a_flat_verdict():
    head = ga.Head([[0, 0], [1, 0], [0, 1]], np.diag([1, 1, (1 + 1 / a) ** a]), scale=1)
    assert ga.output_manifold(head, "u v").flatness(parameters={a: HUGE}).status == "flat"
