"""The printed lines of a map, and their derivatives, evaluate to what the plain NumPy function gives."""

import re

import numpy as np
import pytest
import sympy as sp
from scipy.special import expit, logsumexp, softmax

import geomattn as ga
from geomattn import ops
from geomattn.derive.matrices import terms
from geomattn.derive.matrices.description import Description
from geomattn.program.tracing import trace
from tests.derive.matrix_reader import follow

DRAW = np.random.default_rng(0).normal
A, B, C = DRAW(size=(3, 4, 4))
KEYS, VALUES, SHIFT = DRAW(size=(7, 4)), DRAW(size=(7, 4)), DRAW(size=4)
CAUSAL = np.tri(2, dtype=bool)


def sequence(x):
    tokens = x.reshape(2, 2)
    scores = tokens @ A[:2, :2] @ tokens.T / 2
    return (softmax(np.where(CAUSAL, scores, -np.inf), axis=-1) @ tokens @ B[:2, :2]).ravel()


# Each with the highest order of derivatives that must be given.
MAPS = {
    "head": (ga.Head(KEYS, VALUES, metric=A), 2),
    "gated head": (ga.Head(KEYS, VALUES, gate=A, gate_bias=SHIFT, gate_strength=0.3), 2),
    "one gate": (ga.Head(KEYS, VALUES, gate=A[:1], mask=[1, 0, 1, 1, 0, 1, 1]), 2),
    "self-attention": (ga.SelfAttention(A, B, C, KEYS), 1),
    "normed": (ga.SelfAttention(A, B, C, KEYS, norm=ga.RMSNorm(gain=SHIFT), gate=A), 1),
    "layer norm": (ga.LayerNorm(gain=SHIFT, bias=SHIFT), 1),
    "two heads": (ga.MultiHead([ga.Head(KEYS, VALUES), ga.Head(VALUES, KEYS)], np.vstack([A, B])), 2),
    "frozen": (ga.FixedPattern(np.arange(8) / 28, A, KEYS), 2),
    "mixture": (ga.Mixture(VALUES[:5]), 2),
    "two layers": (ga.ResidualStack([ga.Head(KEYS, VALUES)] * 2), 1),
    "sequence": (sequence, 1),
    "by columns": (lambda x: softmax(np.outer(x, A[0, :3]) + x[:3], axis=0).sum(1) * x, 1),
    "perceptron": (lambda x: B @ np.tanh(A @ x + SHIFT) - x**3, 2),
    "gelu": (lambda x: ops.gelu(A @ x) @ B, 1),
    "clip": (lambda x: np.clip(A @ x, -0.5, 1) * x, 2),
    "where": (lambda x: np.where(A @ x > 0, x * x, np.sin(x)), 1),
    "largest": (lambda x: x / np.max(A @ x) + np.outer(x, SHIFT).min(0), 0),
    "log-softmax": (lambda x: A @ x - logsumexp(A @ x), 1),
    "mask": (lambda x: softmax(KEYS @ x + np.where(np.arange(7) % 3, 0, -np.inf)) @ VALUES, 2),
    "elu": (lambda x: ops.elu(A @ x), 2),
    "blocks": (lambda x: np.hstack([np.outer(x, x)[1:3, [3, 0]], (A @ x)[:2, None]]).T @ x[2:], 1),
}


def faults(function, description, order, point):
    """The orders at which the printed formulas differ from the function's difference quotients."""
    values = {name.tex(): array.astype(float) for name, array in description.lines.constants.items()}
    directions = dict(zip("ab", np.eye(len(point))[[0, -1]]))
    values |= {"x": point[:, None], **{f"x_{{,{by}}}": way[:, None] for by, way in directions.items()}}

    def quotient(x, by):
        if not by:
            return np.ravel(function(x))
        step = 1e-4 * directions[by[0]]
        return (quotient(x + step, by[1:]) - quotient(x - step, by[1:])) / 2e-4

    first = description.derivatives(1)
    lines = {
        "": description.formulas,
        "a": first,
        "b": [line.replace(",a}", ",b}") for line in first],
        "ab": description.derivatives(2),
    }
    assert all(lines[by] for by in lines if len(by) <= order)
    printed = {
        by: follow(formulas, values).ravel()
        for by, formulas in lines.items()
        if formulas and (first or not by)
    }
    expected = {by: quotient(point, by) for by in printed}
    scale = max(1, *(abs(x).max() for x in expected.values()))
    assert all(printed[by].shape == expected[by].shape for by in printed)
    return [by for by in printed if not abs(printed[by] - expected[by]).max() < 2e-5 * scale]


def described(function):
    return Description(trace(function, (4,)), r"\mu")


@pytest.mark.parametrize("name", MAPS)
def test_the_lines_and_their_derivatives_are_true(name):
    function, order = MAPS[name]
    assert faults(function, described(function), order, np.array([0.3, -0.7, 0.9, 0.2])) == []


OPERATIONS = [
    lambda x, y, m: m @ x,
    lambda x, y, m: x @ m,
    lambda x, y, m: m[0] - x,
    lambda x, y, m: -(x + y) / 3,
    lambda x, y, m: x * y * m[1],
    lambda x, y, m: x / (2 + np.cos(y)),
    lambda x, y, m: (x @ y) * m[0] + x.sum(),
    lambda x, y, m: (1 + x * x) ** -1.5 * m[0, 0],
    lambda x, y, m: softmax(x * 0.37),
    lambda x, y, m: expit(x) * y,
    lambda x, y, m: np.tanh(x) - logsumexp(y),
    lambda x, y, m: np.minimum(x, y + m[2]),
    lambda x, y, m: abs(x - m[3]),
    lambda x, y, m: np.where(m[0] > 0, x, y[0]),
    lambda x, y, m: x / np.linalg.norm(y + m[0]),
    lambda x, y, m: x[::-1] + y[2],
    lambda x, y, m: np.concatenate([x[1:3], m[0, :1], y[:1]]),
    lambda x, y, m: (m * x).sum(0) + (m + y[:, None]).mean(1),
    lambda x, y, m: softmax(np.outer(x, y) - m, axis=1).T @ y,
    lambda x, y, m: logsumexp(m * x[:, None], axis=0),
    lambda x, y, m: (x.reshape(2, 2).T @ m[:2, :2] @ y.reshape(2, 2)).ravel(),
    lambda x, y, m: np.stack([x, m[0], y], axis=1) @ m[1, :3],
    lambda x, y, m: np.broadcast_to(x[0], (4,)) + np.broadcast_to(y, (3, 4)).T @ m[0, :3],
    lambda x, y, m: np.einsum("ij,j,i->i", m, x, y),
]


def random_map(generator):
    plan = [
        (
            OPERATIONS[generator.integers(len(OPERATIONS))],
            generator.integers(place + 1),
            generator.normal(size=(4, 4)),
        )
        for place in range(generator.integers(1, 5))
    ]

    def function(x):
        results = [x]
        for operation, other, matrix in plan:
            results.append(operation(results[-1], results[other], matrix))
        return results[-1]

    return function


def random_faults(count):
    found, generator = [], np.random.default_rng(1)
    for _ in range(count):
        function = random_map(generator)
        description, point = described(function), generator.normal(size=4) / 2
        if description.lines and not description.lines.unexplained and not description.depth:
            found.append(faults(function, description, 0, point))
    return found


def test_random_maps_are_written_truly():
    found = random_faults(300)
    assert len(found) > 250 and not any(found)


@pytest.mark.parametrize("fault", ["brackets", "transpose", "chain rule"])
def test_a_planted_fault_is_caught(fault, monkeypatch):
    if fault == "brackets":
        monkeypatch.setattr(terms.Sum, "binding", terms.Binding.SCRIPTED)
    elif fault == "transpose":
        true = terms.Transpose.tex
        monkeypatch.setattr(terms.Transpose, "tex", lambda x: x.matrix.tex() if x.size == (4, 4) else true(x))
    else:
        monkeypatch.setitem(terms._DERIVATIVES, "sigmoid", lambda x, y, dx: terms.entrywise(y, dx))
    function = lambda x: expit(x @ A) * (x @ A + x) + B @ x + x @ B  # noqa: E731
    assert faults(function, described(function), 1, SHIFT)


@pytest.mark.parametrize("coordinates", ["u v", "a w", "x s"])
def test_a_documents_lines_and_constants_give_the_map(coordinates):
    keys, values, gate = (np.round(x * 2).astype(int) for x in (KEYS, VALUES, A))
    head = ga.Head(keys, values, gate=gate, gate_strength="k")
    manifold = ga.output_manifold(head, coordinates, origin=[1, 0, 2, 0], directions=gate[:2])
    step = manifold.derivation().steps[0]
    known = {
        equation.left.name: np.array(sp.Matrix([equation.right]).subs("k", 0.3), dtype=float)
        for equation in step.equations
    }
    point = np.array([0.2, -0.1])
    known[re.search(r"\\xi|x", step.formula[0])[0]] = point[:, None]
    expected = ga.Head(keys, values, gate=gate, gate_strength=0.3)([1, 0, 2, 0] + point @ gate[:2])
    assert follow(step.formula, known).ravel() == pytest.approx(expected)
