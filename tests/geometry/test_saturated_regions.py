"""Small maps multiplied out in their exponentials, against the Christoffel formula in mpmath."""

import mpmath
import numpy as np
import pytest
import sympy

import geomattn as ga
from geomattn.errors import GeomattnError, SingularPointWarning
from geomattn.numeric.evaluator import Evaluator
from geomattn.numeric.expansion import Expansion, NoExpansion
from tests import cases, oracle

u, v = sympy.symbols("u v", real=True)


def _head(keys, values, gate=None, scale=1):
    powers = [sympy.exp(scale * (a * u + b * v)) for a, b in keys]
    outputs = [sum(p * x for p, x in zip(powers, column)) / sum(powers) for column in zip(*values)]
    return [y / (1 + sympy.exp(-a * u - b * v)) for y, (a, b) in zip(outputs, gate)] if gate else outputs


def _scalar_curvature(outputs, point):
    jacobian = sympy.Matrix(outputs).jacobian([u, v]).tolist()

    def metric(x):
        known = dict(zip((u, v), x))
        rows = mpmath.matrix([[oracle.in_mpmath(entry, known) for entry in row] for row in jacobian])
        return rows.T * rows

    with mpmath.workdps(500):
        return float(
            oracle.curvature(metric, [mpmath.mpf(repr(x)) for x in point], mpmath.mpf(10) ** -120)[0]
        )


def _expansion(manifold, quantity="scalar_curvature", budget=2**24):
    evaluator = manifold.lambdify(quantity)._evaluator
    return Expansion(evaluator.code, evaluator.computation, budget)


def _mapped(outputs):
    return lambda: (ga.output_manifold(outputs, [u, v]), outputs)


def _of_head(keys, values, gate=None, scale=1):
    head = ga.Head(keys, values, gate=gate, scale=scale)
    return lambda: (ga.output_manifold(head, "u v"), _head(keys, values, gate, scale))


_DECIMAL_KEYS = [[sympy.Rational(x, 100) for x in row] for row in ((37, -81), (113, 29), (-55, 64), (7, 99))]
MAPS = {
    "gated3": _of_head(cases.K3, cases.V3, cases.W3),
    "an irrational scale": _of_head(cases.K4, [*cases.V3, [1, -1, 3]], scale=1 / sympy.sqrt(2)),
    "unrelated exponents": _of_head(_DECIMAL_KEYS, [*cases.V3, [1, -1, 3]]),
    "coordinates as factors": _mapped(
        [u * sympy.tanh(v), sympy.exp(u * v / 40 - 1), v - sympy.pi * sympy.exp(-u)]
    ),
    "hyperbolic functions": _mapped([sympy.sinh(u - v), sympy.cosh(v / 3) - u**3, 1 / sympy.cosh(u)]),
}


@pytest.mark.parametrize("name", MAPS)
def test_an_expansion_settles_saturated_points(name):
    manifold, outputs = MAPS[name]()
    points = np.random.default_rng(0).uniform(-50, 50, (500, 2))
    values = np.empty((500, 1))
    good = _expansion(manifold)(points, values)
    assert good.mean() > 0.95
    known = [_scalar_curvature(outputs, point) for point in points[good][:3].tolist()]
    assert values[good][:3, 0] == pytest.approx(known, rel=1e-9, abs=0)


@pytest.mark.parametrize("quantity", ["scalar_curvature", "christoffel"])
def test_what_an_expansion_settles_is_right_at_any_distance(quantity):
    draw = np.random.default_rng(1)
    points = draw.normal(size=(120, 2)) * 10 ** draw.uniform(-3, 2.6, size=(120, 1))
    points[:4] = [(0, 0), (0, 30), (30, 30), (5e-324, -40)]
    function = cases.gated3().lambdify(quantity)
    values = np.empty((120, function._evaluator.computation.count))
    good = _expansion(cases.gated3(), quantity)(points, values)
    in_balls = np.concatenate([function._evaluator.floats(point[None]) for point in points[good]])
    assert good.mean() > 0.8
    assert values[good] == pytest.approx(in_balls, rel=1e-9, abs=1e-17)


def test_an_expansion_refuses_a_point_at_which_it_cancels():
    points = np.array([[1, 1 + 1e-9], [1, 2]])
    manifold = ga.Manifold([["1", "0"], ["0", "exp(u) - exp(v)"]], "u v")
    assert _expansion(manifold, "determinant")(points, np.empty((2, 1))).tolist() == [False, True]


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_saturated_region_needs_no_balls(backend, monkeypatch):
    monkeypatch.setattr(np, "longdouble", np.float64)
    monkeypatch.setattr(Evaluator, "_balls", None)
    points = np.random.default_rng(2).uniform(-50, 50, (1000, 2))
    points[:3] = [(20, 5), (40, -40), (400, 1)]
    values = cases.gated3().lambdify("scalar_curvature", backend=backend)(points)
    assert values[:3] == pytest.approx([-0.51359900961899771, -8.0, -1.6377960612400133], rel=1e-9)


def test_a_singular_point_stays_singular_although_its_divisor_cancels():
    sphere = ga.Manifold([["exp(2*v)*sinh(u)^2", 0], [0, "1"]], "u v")
    points = np.column_stack([np.zeros(100), np.linspace(1, 2, 100)])
    with pytest.warns(SingularPointWarning):
        assert np.isnan(sphere.lambdify("scalar_curvature")(points)).all()
    assert _expansion(sphere)(points + 1, values := np.empty((100, 1))).all()
    assert values == pytest.approx(-2)


def test_an_expansion_checks_that_a_variance_is_positive():
    manifold = ga.output_manifold(["u", "v"], "u v", covariance=[["exp(u) - 2", 0], [0, 1]])
    points = np.array([[0.0, 1.0], [3.0, 1.0]])
    assert _expansion(manifold, "metric")(points, np.empty((2, 3))).tolist() == [False, True]
    with pytest.raises(GeomattnError, match="positive"):
        manifold.lambdify("metric")(np.repeat(points, 100, axis=0))


@pytest.mark.parametrize("height", ["sin(u)*exp(v)", "exp(exp(u) + v)", "exp(u/v)", "u*v", "exp(u)*v^999"])
def test_other_maps_have_no_expansion(height):
    with pytest.raises(NoExpansion):
        _expansion(ga.output_manifold(["u", "v", height], "u v"))


def test_an_expansion_keeps_to_its_budget():
    work = _expansion(cases.gated3()).work
    assert _expansion(cases.gated3(), budget=work).work == work
    with pytest.raises(NoExpansion):
        _expansion(cases.gated3(), budget=work - 1)
