"""The field on the work it is for, through a textbook Ricci tensor that shares no code with `geometry`."""

import itertools

import pytest
import sympy as sp
from sympy import Rational, cos, log, sin, sqrt

from geomattn.exact import Field
from geomattn.exact.atoms import Sigmoid, SoftmaxWeight

u, v = sp.symbols("u v", real=True)
K3 = [[0, 0], [1, 0], [0, 1]]
V3 = [[1, 0, 2], [0, 1, 1], [2, 1, 0]]
W3 = [[1, 0], [0, 1], [1, -1]]


def invert(field, matrix):
    n = len(matrix)
    rows = [[*row, *(field.one if i == j else field.zero for j in range(n))] for i, row in enumerate(matrix)]
    for i in range(n):
        rows[i] = [entry / rows[i][i] for entry in rows[i]]
        for j in set(range(n)) - {i}:
            rows[j] = [a - rows[j][i] * b for a, b in zip(rows[j], rows[i])]
    return [row[n:] for row in rows]


def ricci_and_scalar(field, g):
    axes = range(len(g))
    pairs = list(itertools.product(axes, repeat=2))
    inverse = invert(field, g)
    gamma = {}
    for b, c in pairs:
        lowered = [(g[e][b].diff(c) + g[e][c].diff(b) - g[b][c].diff(e)) / 2 for e in axes]
        gamma.update({(a, b, c): field.dot(inverse[a], lowered) for a in axes})
    ricci = [
        sum(gamma[a, b, d].diff(a) - gamma[a, a, b].diff(d) for a in axes)
        + sum(gamma[a, a, e] * gamma[e, b, d] - gamma[a, d, e] * gamma[e, a, b] for a, e in pairs)
        for b, d in pairs
    ]
    return ricci, field.dot([inverse[b][d] for b, d in pairs], ricci)


def of_metric(coordinates, metric):
    field = Field(coordinates, metric)
    return ricci_and_scalar(field, [[field.element(entry) for entry in row] for row in metric.tolist()])


def of_map(outputs, **options):
    field = Field([u, v], outputs, order=3, **options)
    tangents = [[field.element(output).diff(a) for output in outputs] for a in range(2)]
    return ricci_and_scalar(field, [[field.dot(s, t) for t in tangents] for s in tangents])[1]


def head(keys, values, gate=None, scale=1):
    def exact(matrix):
        return sp.Matrix(matrix).applyfunc(lambda entry: Rational(str(entry)) if entry.is_Float else entry)

    logits = scale * exact(keys) * sp.Matrix([u, v])
    outputs = exact(values).T * sp.Matrix([SoftmaxWeight(i, *logits) for i in range(len(keys))])
    if gate is None:
        return list(outputs)
    return [output * Sigmoid(logit) for output, logit in zip(outputs, exact(gate) * sp.Matrix([u, v]))]


@pytest.mark.parametrize("generators", ["auto", "exponentials", "weights"])
@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        (head(K3, V3), 0),
        (head([*K3, [1, 1]], sp.eye(4)), -7.510105566615167),
        (head(K3, V3, [[1, -1]] * 3), -1.3616148148959799),
        (head(K3, V3, W3), -2.9759104295553593),
    ],
    ids=["ungated3", "ungated4", "headwise", "gated3"],
)
def test_heads(outputs, expected, generators):
    scalar = of_map(outputs, generators=generators)
    assert scalar.is_zero == (expected == 0)
    value = scalar.to_sympy().xreplace({u: sp.Float("0.3", 50), v: sp.Float("-0.2", 50)})
    assert float(value) == pytest.approx(expected, rel=1e-14)


def test_a_head_with_symbolic_keys_is_flat():
    assert of_map(head(sp.symarray("k", (3, 2)), V3, scale=1 / sqrt(2))).is_zero


@pytest.mark.parametrize(
    "patch", [(u, v, sqrt(1 - u**2 - v**2)), (cos(u) * cos(v), cos(u) * sin(v), sin(u))], ids=str
)
def test_gates_can_trace_the_unit_sphere(patch):
    assert of_map([Sigmoid(log(s / (1 - s))) for s in patch]).to_sympy() == 2


def test_depth_with_symbolic_layers():
    gains = sum(sp.symbols("a:3"))
    bump = u * (Sigmoid(u) - Rational(1, 2)) + v * (Sigmoid(v) - Rational(1, 2))
    at_origin = of_map([u, v, gains * bump]).to_sympy().xreplace({u: 0, v: 0})
    assert sp.expand(at_origin - gains**2 / 2) == 0


def test_kerr_is_a_vacuum():
    t, r, theta, phi, m, a = sp.symbols("t r theta phi m a", real=True)
    sigma, delta = r**2 + a**2 * cos(theta) ** 2, r**2 - 2 * m * r + a**2
    drag = 2 * m * r * a * sin(theta) ** 2 / sigma
    metric = sp.diag(2 * m * r / sigma - 1, sigma / delta, sigma, (r**2 + a**2 + a * drag) * sin(theta) ** 2)
    assert any(of_metric([t, r, theta, phi], metric)[0])
    metric[0, 3] = metric[3, 0] = -drag
    assert not any(of_metric([t, r, theta, phi], metric)[0])


@pytest.mark.parametrize("n", [2, 3])
def test_multivariate_normal(n):
    covariance = sp.Matrix(n, n, lambda i, j: sp.Symbol(f"s{min(i, j)}{max(i, j)}"))
    entries = sorted(covariance.free_symbols, key=str)
    precision = covariance.adjugate() / covariance.det()
    slopes = [precision * covariance.diff(entry) for entry in entries]
    metric = sp.diag(precision, sp.Matrix([[(s * t).trace() / 2 for s in slopes] for t in slopes]))
    scalar = of_metric([*sp.symbols(f"m:{n}"), *entries], metric)[1]
    assert scalar.to_sympy() == Rational(-n * (n + 1) ** 2, 4)
