import pickle
import tracemalloc

import numpy as np
import pytest
import sympy
from scipy.linalg import expm
from scipy.special import expit, softmax

from geomattn.attention.self_attention import SelfAttention
from geomattn.attention.transport import TransportHead, metric_gating, rope_generator
from geomattn.errors import GeomattnError
from tests.attention.transport.reference import llama_rotation, pateso_matrix, symplectic

RNG = np.random.default_rng(0)
WEIGHTS = [RNG.normal(size=(3, size)) / 2 for size in (8, 8, 2)]
DENSE = np.triu(RNG.normal(size=(8, 8)), 1)
DENSE = DENSE - DENSE.T
BLOCKS = DENSE * np.kron(np.eye(2), np.ones((4, 4)))
PATESO = {"frequencies": [[0.7, -0.2], [0, 1.3]], "coupling": [0.4, -0.9], "right": "k"}

# Options, the dimension of a position, and the rotation from one position to another.
CASES = {
    "dense": ({"generator": DENSE}, 1, lambda n, m: expm((m - n) * DENSE)),
    "blocks": ({"generator": BLOCKS}, 1, lambda n, m: expm((m - n) * BLOCKS)),
    "rope": ({"transport": "rope", "base": 9}, 1, lambda n, m: expm((m - n) * rope_generator(8, base=9))),
    "sandwich": (
        {"transport": "sandwich", "generator": DENSE, "coupling": 0.3},
        2,
        lambda n, m: expm(0.3 * symplectic(n, m) * DENSE),
    ),
    "sandwich on a line": (
        {"transport": "sandwich", "generator": rope_generator(8), "form": "(x_m - x_n)^3"},
        1,
        lambda n, m: expm((m - n) ** 3 * rope_generator(8)),
    ),
    "pateso": ({"transport": "pateso", **PATESO}, 2, lambda n, m: pateso_matrix(n, m, **PATESO)),
    "pateso on a line": (
        {"transport": "pateso", **PATESO},
        1,
        lambda n, m: pateso_matrix([*n, 0], [*m, 0], **PATESO),
    ),
    "pateso with two units": (
        {"transport": "pateso", "left": ["i", "j"], **PATESO},
        2,
        lambda n, m: pateso_matrix(n, m, left=("i", "j"), **PATESO),
    ),
}


def weights_by_definition(tokens, positions, frames, gate, rotate, causal):
    queries, keys, gates = tokens @ WEIGHTS[0], tokens @ WEIGHTS[1], expit(tokens @ gate)
    scores = np.full((len(tokens),) * 2, -np.inf)
    for m, n in np.ndindex(scores.shape):
        if n <= m or not causal:
            metric = np.linalg.inv(frames[m] @ frames[m].T)
            transport = frames[m] @ rotate(positions[n], positions[m]) @ np.linalg.inv(frames[n])
            scores[m, n] = gates[m] * gates[n] * queries[m] @ metric @ transport @ keys[n] / np.sqrt(8)
    return softmax(scores, axis=-1)


@pytest.mark.parametrize("case", CASES)
def test_the_head_is_its_definition_with_a_matrix_for_each_pair(case):
    options, dimension, rotate = CASES[case]
    rng = np.random.default_rng(1)
    tokens, positions = rng.normal(size=(2, 4, 3)), rng.normal(size=(2, 4, dimension))
    positions[0, 1, -1] = positions[0, 2, -1]
    frames, gate = np.eye(8) + rng.normal(size=(2, 4, 8, 8)) / 5, rng.normal(size=3)
    head = TransportHead(
        *WEIGHTS, tokens[0, :-1], positions=positions[0], frames=frames[0], metric_gate=gate, **options
    )
    for causal in (True, False):
        expected = np.array(
            [weights_by_definition(*one, gate, rotate, causal) for one in zip(tokens, positions, frames)]
        )
        np.testing.assert_allclose(head.pattern(tokens, positions, frames=frames, causal=causal), expected)
        outputs = expected @ tokens @ WEIGHTS[2]
        np.testing.assert_allclose(head.forward(tokens, positions, frames=frames, causal=causal), outputs)
    np.testing.assert_allclose(head.forward(tokens[0]), outputs[0])
    np.testing.assert_allclose(head(tokens[:, -1])[0], outputs[0, -1])
    np.testing.assert_allclose(head.weights(tokens[0, -1]), expected[0, -1])
    np.testing.assert_allclose(pickle.loads(pickle.dumps(head))(tokens[0, -1]), outputs[0, -1])


@pytest.mark.models
def test_rope_head_is_attention_after_transformers_rotary_embedding():
    import torch

    tokens = np.random.default_rng(2).normal(size=(9, 3))
    queries, keys, values = (torch.tensor(tokens @ weights) for weights in WEIGHTS)
    expected = torch.nn.functional.scaled_dot_product_attention(
        *llama_rotation(queries, keys), values, is_causal=True
    )
    found = TransportHead(*WEIGHTS, transport="rope", base=500).forward(tokens, causal=True)
    np.testing.assert_allclose(found, expected.numpy(), atol=1e-6)


def test_with_no_transport_it_is_self_attention():
    context, x = np.random.default_rng(3).normal(size=(2, 4, 3))
    np.testing.assert_allclose(TransportHead(*WEIGHTS, context)(x), SelfAttention(*WEIGHTS, context)(x))
    np.testing.assert_allclose(TransportHead(*WEIGHTS, transport="rope")(x), x @ WEIGHTS[2])


def test_a_number_for_a_frame_is_a_multiple_of_the_identity():
    tokens, sizes = np.random.default_rng(4).normal(size=(3, 3)), np.array([1, -2, 0.5])
    head = TransportHead(*WEIGHTS, transport="rope")
    expected = head.forward(tokens, frames=sizes[:, None, None] * np.eye(8))
    np.testing.assert_allclose(head.forward(tokens, frames=sizes), expected)


@pytest.mark.parametrize("left", ["i", ["i", "j"]])
def test_symbols_agree_with_numbers(left):
    def head(coupling, height, stretch):
        positions, frames = [[1, height], [2, 1]], [np.eye(4), np.diag([1, 1, 2, 1]).tolist()]
        frames[1][0][1] = stretch
        eye, options = np.eye(4), {"transport": "pateso", "coupling": coupling, "left": left}
        return TransportHead(eye, eye, eye, [[1, 2, 0, 1]], positions=positions, frames=frames, **options)

    formulas = sympy.Matrix(head("lambda", "h", "t")(["u", 1, 0, 2]))
    assert not formulas.has(sympy.Float)
    found = np.array(formulas.subs(zip(sympy.symbols("lambda h t u"), (0.5, 3, 0.25, -1))), dtype=float)
    np.testing.assert_allclose(found[:, 0], head(0.5, 3, 0.25)([-1, 1, 0, 2]))


def test_metric_gating_has_rank_one():
    tokens, projection = np.random.default_rng(5).normal(size=(2, 6, 3)), [1, -2, 0.5]
    gates = expit(tokens @ projection)
    np.testing.assert_allclose(metric_gating(tokens, projection), gates[:, :, None] * gates[:, None])


def test_a_dense_generator_says_how_to_get_a_formula():
    with pytest.raises(GeomattnError, match=r"no closed form.*frames=rotation"):
        TransportHead(*WEIGHTS, generator=DENSE)(["u", 0, 0])


@pytest.mark.parametrize("options", [{"transport": "rope"}, {"transport": "pateso", "coupling": 0.01}])
def test_a_long_sequence_needs_no_matrix_for_each_pair(options):
    rng = np.random.default_rng(6)
    head = TransportHead(*rng.normal(size=(3, 64, 64)) / 8, **options)
    positions = np.argwhere(np.ones((32, 32))) if "coupling" in options else None
    tracemalloc.start()
    output = head.forward(rng.normal(size=(1024, 64)), positions)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert output.shape == (1024, 64)
    assert peak < 200e6


EYE = np.eye(2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"generator": [[0, 1], [2, 0]]}, r"generator is not skew: generator\[0, 1\]"),
        ({"transport": "sandwich", "generator": [["t", 0], [0, 0]]}, "generator is not skew"),
        ({"generator": np.zeros((3, 3))}, "generator has shape"),
        ({"frames": [EYE, [[1, 2], [2, 4]], EYE]}, r"frames\[1\] is singular"),
        ({"frames": [1, 2, 0]}, r"frames\[2\] is singular"),
        ({"frames": [EYE, EYE]}, "frames is for 2 tokens, but there are 3"),
        ({"frames": EYE}, "frames has shape"),
        ({"transport": "rope", "positions": [0, 1]}, "positions is for 2 tokens, but there are 3"),
        ({"transport": "rope", "positions": np.ones((3, 2))}, "positions are 2-D"),
        ({"transport": "rope", "positions": np.ones((3, 3))}, "1 or 2 coordinates"),
        ({"positions": [0, 1, 2]}, "positions has no effect"),
        ({"transport": "rope", "coupling": 1}, "coupling has no effect.*'sandwich' or 'pateso'"),
        ({"transport": "sandwich"}, "needs a generator"),
        ({"transport": "pateso"}, "multiple of 4, but it is 2"),
        ({"transport": "ropes"}, "Did you mean 'rope'"),
        ({"metric_gate": [1, 2, 3]}, "metric_gate has shape"),
        ({"W_K": np.eye(3)}, "W_Q, W_K and W_V have shapes"),
        ({"context": [[1, 2, 3]]}, "context has shape"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(GeomattnError, match=message):
        TransportHead(**{"W_Q": EYE, "W_K": EYE, "W_V": EYE, "context": EYE, **options})([1, 2])
