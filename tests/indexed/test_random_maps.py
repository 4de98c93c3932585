"""Random array code: its printed formulas, and their normal forms, against a run in NumPy."""

import contextlib
import random

import numpy as np
import pytest
from scipy.special import expit, logsumexp, softmax

import geomattn as ga
from geomattn.indexed.normal_form import NormalForm
from geomattn.indexed.notation import reading_of
from geomattn.indexed.terms import at_most

SHAPES = {"A": "N d", "B": "d d", "C": "m N d", "x": "N", "w": "1 d"}
SIZES = {"N": 4, "d": 2, "m": 3}


def joined(x, draw):
    return np.concatenate([x, np.sin(x.sum(-1, keepdims=True))][:: draw.choice([1, -1])], axis=-1)


ON_ONE = [
    lambda x, draw: draw.choice([np.tanh, expit, np.cos, np.arctan, np.abs, np.square, np.arcsinh])(x),
    lambda x, draw: (1 + x * x) ** draw.choice([-1, 0.5, -1.5]),
    lambda x, draw: softmax(x, axis=draw.randrange(x.ndim)),
    lambda x, draw: x - logsumexp(x, axis=draw.randrange(x.ndim), keepdims=True),
    lambda x, draw: x * x.mean(draw.randrange(x.ndim), keepdims=True),
    lambda x, draw: x.transpose(draw.sample(range(x.ndim), x.ndim)),
    lambda x, draw: softmax(joined(x, draw), axis=-1)[..., draw.choice([slice(1, None), slice(-1)])],
    lambda x, draw: np.stack([x, x * x], axis=0).sum(0) - np.where(x > 0.1, x, np.exp(x)),
]
ON_TWO = [
    np.add,
    np.multiply,
    np.matmul,
    np.maximum,
    lambda x, y: softmax(x, axis=-1) @ y,
    lambda x, y: y.T @ x,
]


def random_map(seed):
    """The same steps on numbers and on symbolic arrays. The sizes differ, so both allow the same ones."""

    def function(q, arrays):
        draw, x = random.Random(seed), q
        pool = [arrays[name] for name in "ABCxw"]
        for _ in range(7):
            pool.append(x)
            if draw.random() < 0.4:
                x = draw.choice(ON_ONE)(x, draw)
                continue
            for operation, other in [(draw.choice(ON_TWO), draw.choice(pool)) for _ in range(6)]:
                try:
                    x = operation(x, other) * np.ones_like(q[None].sum(-1))
                    break
                except ValueError as error:
                    if "shape" not in str(error) and "mismatch" not in str(error):
                        raise
        while x.ndim > 1:
            x = x.sum(0)
        return x

    return function


@pytest.mark.parametrize("seed", range(10))
def test_a_random_map(seed):
    function, generator = random_map(seed), np.random.default_rng(seed)
    arrays = {name: ga.symbolic_array(name, shape) for name, shape in SHAPES.items()}
    values = {
        name: generator.normal(size=[SIZES.get(size, 1) for size in shape.split()]) / 2
        for name, shape in SHAPES.items()
    }
    G = ga.general_manifold(lambda q: function(q, arrays), "d")
    names = reading_of(G.output).notation.unknowns.names
    parameters = {name: value for name, value in (values | SIZES).items() if name in names}
    point, steps = generator.normal(size=2) / 2, np.eye(2) * 1e-6

    def close(formula, expected):
        np.testing.assert_allclose(
            formula.lambdify(parameters=parameters)(point), expected, rtol=1e-5, atol=1e-6, equal_nan=False
        )

    def differences(f):
        return np.stack([(f(point + step) - f(point - step)) / 2e-6 for step in steps], axis=-1)

    close(G.output, function(point, values))
    close(G.jacobian, differences(lambda q: function(q, values)))
    close(G.second_derivative, differences(G.jacobian.lambdify(parameters=parameters)))
    reading = reading_of(G.output)
    for to_exponentials in (False, True):
        with contextlib.suppress(ga.WorkLimitError), at_most(3000):
            normal = NormalForm([reading.terms], to_exponentials=to_exponentials)(reading.terms)
            close(reading.notation.formula("normal", normal, reading.sizes), function(point, values))
