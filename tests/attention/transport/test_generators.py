import itertools

import numpy as np
import pytest
import sympy
from scipy.linalg import expm

from geomattn.attention.transport import bracket, rope_generator, rotation, so4_generators
from geomattn.errors import GeomattnError
from tests.attention.transport.reference import gptj_rotation, llama_rotation

LEFT, RIGHT = so4_generators()
t = sympy.Symbol("t")


def components(quaternion):
    return [quaternion.a, quaternion.b, quaternion.c, quaternion.d]


@pytest.mark.parametrize("index", range(3))
def test_generators_multiply_quaternions(index):
    unit, x = sympy.Quaternion(*np.eye(4, dtype=int)[index + 1].tolist()), sympy.Quaternion(2, 3, 5, 7)
    assert list(LEFT[index] @ components(x)) == components(unit * x)
    assert list(RIGHT[index] @ components(x)) == components(x * unit)


def test_brackets_of_a_batch():
    levi_civita = np.array([sympy.LeviCivita(*i) for i in itertools.product(range(3), repeat=3)], dtype=int)
    structure = levi_civita.reshape(3, 3, 3)
    assert (bracket(LEFT[:, None], LEFT) == 2 * np.tensordot(structure, LEFT, 1)).all()
    assert (bracket(RIGHT[:, None], RIGHT) == -2 * np.tensordot(structure, RIGHT, 1)).all()
    assert not bracket(LEFT[:, None], RIGHT).any()
    assert (bracket(t * LEFT[0], LEFT[1]) == 2 * t * LEFT[2]).all()
    with pytest.raises(GeomattnError, match="second has shape"):
        bracket(np.eye(2), np.eye(3))


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_float_rotation_is_the_matrix_exponential(size):
    rng = np.random.default_rng(size)
    matrix, angles = rng.normal(size=(2, 1, size, size)), rng.normal(size=3)
    generator = matrix - matrix.swapaxes(-1, -2)
    np.testing.assert_allclose(
        rotation(generator, angles), expm(angles[:, None, None] * generator), atol=1e-12
    )
    far = rotation(generator[0, 0], 1e6)
    np.testing.assert_allclose(far.T @ far, np.eye(size), atol=1e-13)


@pytest.mark.parametrize(
    "generator",
    [
        [[0]],
        [[0, 0], [0, 0]],
        [[0, 1, 2], [-1, 0, 3], [-2, -3, 0]],
        LEFT[0] + 2 * LEFT[1],
        LEFT[0] + 2 * LEFT[1] + RIGHT[2] + RIGHT[0],
        LEFT[0] + RIGHT[1],
        [[0, 1, 0, 2, 1], [-1, 0, 3, 0, 0], [0, -3, 0, 1, 1], [-2, 0, -1, 0, 2], [-1, 0, -1, -2, 0]],
        rope_generator(6, base=100, exact=True),
    ],
)
def test_closed_form_is_the_matrix_exponential(generator):
    closed = sympy.Matrix(rotation(generator, t))
    assert not closed.has(sympy.Float, sympy.I)
    found = np.array(closed.subs(t, 0.7), dtype=float)
    np.testing.assert_allclose(found, expm(0.7 * np.array(generator, dtype=float)), atol=1e-12)


def test_symbolic_generators_and_exact_batches():
    w = sympy.Symbol("w")
    assert rotation([[0, -w], [w, 0]], t)[:, 0].tolist() == [sympy.cos(t * w), sympy.sin(t * w)]
    batch = rotation(LEFT[:, None], [t, 2 * t])
    assert batch.shape == (3, 2, 4, 4)
    assert (batch[2, 1] == sympy.cos(2 * t) * np.eye(4, dtype=int) + sympy.sin(2 * t) * LEFT[2]).all()
    rodrigues = sympy.Matrix(rotation([[0, "a", "b"], ["-a", 0, 1], ["-b", -1, 0]]))
    found = np.array(rodrigues.subs({"a": -2, "b": 0.5}), dtype=float)
    np.testing.assert_allclose(found, expm(np.array([[0, -2, 0.5], [2, 0, 1], [-0.5, -1, 0]])), atol=1e-12)


def test_a_generator_with_no_closed_form_is_refused():
    generator = np.diag([1, 1, 1, 1, 1], 1) - np.diag([1, 1, 1, 1, 1], -1)
    with pytest.raises(GeomattnError, match=r"no closed form.*Use floats"):
        rotation(generator, t)


@pytest.mark.parametrize("angle", [1.0, t])
@pytest.mark.parametrize(
    ("generator", "message"),
    [
        ([[0, 1], [1, 0]], r"generator is not skew: generator\[0, 1\] is 1.* and generator\[1, 0\] is 1"),
        ([[0, 1], [-1, 2]], r"generator is not skew: generator\[1, 1\] is 2"),
        ([[[0, 1], [-1, 0]], [[0, 1e-20], [0, 0]]], r"generator\[1, 0, 1\]"),
        ([[0, 1, 2], [-1, 0, 3]], "generator has shape"),
        ([[0, np.nan], [np.nan, 0]], r"generator\[0, 1\] is nan"),
    ],
)
def test_bad_generators_are_refused_by_name(generator, message, angle):
    with pytest.raises(GeomattnError, match=message):
        rotation(generator, angle)


@pytest.mark.parametrize(
    ("rotate", "options"), [(llama_rotation, {"base": 500}), (gptj_rotation, {"layout": "interleaved"})]
)
@pytest.mark.models
def test_rope_is_transformers_rotary_embedding(rotate, options):
    import torch

    queries, keys = np.random.default_rng(0).normal(size=(2, 12, 8))
    rotated_queries, rotated_keys = rotate(torch.tensor(queries), torch.tensor(keys))
    offsets = np.arange(12)[:, None] - np.arange(12)
    scores = np.einsum("ma,mnab,nb->mn", queries, rotation(rope_generator(8, **options), offsets), keys)
    np.testing.assert_allclose(scores, (rotated_queries @ rotated_keys.T).numpy(), atol=1e-5)


@pytest.mark.parametrize(
    ("size", "options", "message"),
    [(5, {}, "multiple of 2"), (4, {"base": -1}, "base"), (4, {"layout": "halve"}, "Did you mean 'half'")],
)
def test_bad_rope_options(size, options, message):
    with pytest.raises(GeomattnError, match=message):
        rope_generator(size, **options)
