"""Bounds read from a program are never below the truth, and prove what they should."""

import functools

import numpy as np
import pytest
import scipy.special
import sympy

import geomattn as ga
from geomattn import ops
from geomattn.numeric.floats import Floats
from geomattn.numeric.jet import Jet
from geomattn.numeric.run import run
from geomattn.program.structure import Structure
from geomattn.program.tracing import trace


def names(count):
    return [f"x{i}" for i in range(count)]


def by_hand(keys, values):
    def head(q):
        scores = keys @ q / np.sqrt(len(q))
        weights = np.exp(scores - scores.max())
        return weights / weights.sum() @ values

    return head


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def linear_attention(q):
    weights = np.exp(normal(4, 5)) @ (ops.elu(q) + 1)
    return weights @ normal(4, 6) / weights.sum()


@pytest.mark.parametrize(
    ("function", "size", "rank"),
    [
        (ops.softmax, 16, 15),
        (functools.partial(scipy.special.softmax, axis=0), 16, 15),
        (ga.LayerNorm(), 8, 7),
        (lambda x: (x - x.mean()) / np.sqrt(x.var() + 1e-5) * normal(8) @ normal(8, 12), 8, 7),
        (lambda q: ga.Head(normal(5, 2), normal(5, 2))(q) @ normal(2, 4), 2, 2),
        (by_hand(normal(16, 64), normal(16, 64)), 64, 15),
        (by_hand(normal(128, 64), normal(128, 32) @ np.eye(32, 64)), 64, 32),
        (lambda x: np.tanh(normal(3, 9) @ x) @ normal(3, 7) + 1, 9, 3),
        (lambda q: (w := np.exp(normal(9, 3)) @ np.exp(q)) @ normal(9, 6) / w.sum(), 3, 2),
        (lambda q: (ops.softmax(q[:5]) - 0.8 * ops.softmax(q[5:])) @ normal(5, 8), 10, 4),
        (lambda x: ops.softmax(x.reshape(3, 3), mask=np.tri(3)), 9, 3),
    ],
)
def test_a_map_that_fills_its_hull_is_flat_without_algebra(function, size, rank):
    verdict = ga.output_manifold(function, names(size), work_limit=1).flatness()
    assert (verdict.status, verdict.method, verdict.rank) == ("flat", "hull", rank)


def test_weights_that_are_divided_by_their_sum_fill_a_simplex():
    assert Structure(trace(linear_attention, (5,)), {}).hull == 3


def test_the_rank_is_that_of_the_narrowest_place():
    def branching(x):
        narrow = np.tanh(normal(4, 9) @ x)
        return np.concatenate([np.sin(narrow[:3]), np.exp(narrow[1:])]) @ normal(6, 8) * narrow.sum()

    assert ga.output_manifold(branching, names(9), work_limit=1).rank() == 4


def test_a_bound_follows_the_parameters():
    alpha = sympy.Symbol("alpha")
    head = ga.Head(normal(4, 6), normal(4, 9), gate=normal(9, 6), gate_strength=alpha)
    manifold = ga.output_manifold(head, names(6), work_limit=1)
    assert (manifold.flatness({"alpha": 0}).method, manifold.flatness({"alpha": 1}).status) == (
        "hull",
        "curved",
    )


def test_a_users_own_bounds_are_trusted_inside_other_maps():
    class Circle:
        def __call__(self, x):
            return [np.sin(x[0]), x[1], np.exp(2 * np.log(1 + x[1] ** 2)) - (1 + x[1] ** 2) ** 2]

        def hull_bound(self, parameters):
            return 2

    for function in (Circle(), ga.MultiHead([Circle()])):
        assert ga.output_manifold(function, "u v", work_limit=1).flatness().method == "hull"


def random_map(seed):
    """Steps on vectors and matrices, with constants of low rank, so that each bound comes into play."""
    random = np.random.default_rng(seed)

    def pick(options):
        return options[random.integers(len(options))]

    def constant(rows, columns):
        inner = pick([1, 2, 6])
        matrix = random.integers(-2, 3, (rows, inner)) @ random.integers(-2, 3, (inner, columns)) / 4
        return matrix + pick([0, 0, 1]) * random.integers(-2, 3, columns) / 2

    def next_array(x, y, axis):
        rules = [
            lambda: x @ constant(x.shape[-1], pick([2, 3, 6])),
            lambda: x @ constant(pick([2, 3, 6]), x.shape[-1]).T * 2,
            lambda: constant(pick([2, 3, 6]), len(x)) @ x,
            lambda: ops.softmax(x, axis),
            lambda: ops.softmax(x @ constant(x.shape[-1], 3) + 1, mask=pick([None, [1, 0, 1]])),
            lambda: x - x.mean(axis, keepdims=True),
            lambda: x - np.atleast_1d(x.mean(-1))[:1],
            lambda: (x * x + 1) / (x * x + 1).sum(axis, keepdims=True),
            lambda: x / np.sqrt((x * x).sum(axis, keepdims=True) + 1),
            lambda: x * pick([x[..., :1], y, 2, 0, constant(1, x.shape[-1])[0]]),
            lambda: x + pick([y, -y, 1, y[..., :1]]),
            lambda: np.tanh(x),
            lambda: np.where(pick([y > 0, np.arange(x.shape[-1]) % 2]), x, y),
            lambda: pick([x.T, x[::-1], x[..., ::-1], x[:2], x.reshape(-1), x.reshape(x.shape[::-1])]),
            lambda: np.concatenate([x, pick([x, -x, np.sin(x), x * 0 + 1])], axis)[:8, ...],
            lambda: np.atleast_1d(x.sum(axis)),
            lambda: np.atleast_2d(x) @ np.atleast_2d(y).T @ np.atleast_2d(y),
        ]
        return pick(rules)()

    def function(q):
        arrays = [q, q.reshape(2, 3)]
        for _ in range(random.integers(2, 8)):
            x, axis = pick(arrays[-2:] + arrays), pick([0, -1])
            y = pick(
                [a for a in arrays if a.shape[-1] == x.shape[-1] and a.shape[:-1] in ((), (1,), x.shape[:-1])]
            )
            arrays.append(next_array(x, y, axis))
        return arrays[-1].reshape(-1)

    return function


@pytest.mark.parametrize("first", range(0, 600, 300))
def test_no_bound_is_below_what_samples_show(first):
    points, tight = np.random.default_rng(0).normal(size=(70, 6)), 0
    for seed in range(first, first + 300):
        program = trace(random_map(seed), (6,))
        outputs = np.array([run(program, Jet.variables(Floats(), 0, point)).value for point in points])
        jet = run(program, Jet.variables(Floats(), 1, points[0]))
        jacobian = np.array([jet.derivative(a) for a in range(6)])
        hull, rank = (
            np.linalg.matrix_rank(matrix, tol=1e-9 * (1 + np.abs(outputs).max()))
            for matrix in (outputs - outputs[0], jacobian)
        )
        structure = Structure(program, {})
        assert structure.hull >= hull and structure.rank() >= rank, seed
        tight += structure.rank() == rank
    assert tight > 150


@pytest.mark.parametrize(
    "function",
    [
        ops.elu,
        lambda x: np.maximum(abs(normal(8, 8)) @ x, 0) ** 2 @ normal(8, 11),
        [f"relu(x{i})^2" for i in range(8)],
    ],
)
def test_an_activation_is_flat_however_many_pieces_it_has(function):
    assert ga.output_manifold(function, names(8)).flatness().status == "flat"


def test_an_activation_of_a_map_with_kinks_may_be_curved():
    def inner(x):
        return ops.stack([x[0], x[1], x[0] * x[1] + np.maximum(x[2], 0)])

    assert ga.output_manifold(lambda x: ops.elu(inner(x)), names(3)).flatness().status == "curved"
