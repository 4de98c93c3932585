import pickle
import tracemalloc

import numpy as np
import pytest
import sympy
from scipy.special import softmax

from geomattn.attention.mobius import MobiusHead, MobiusMap, attention_cost
from geomattn.errors import GeomattnError, SingularPointWarning

RULES = ["real", "modulus", "separate"]


def normal(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def as_reals(z):
    return np.concatenate([z.real, z.imag], axis=-1)


def complex_weights(queries, keys, score, causal=False):
    scores = queries @ keys.mT / np.sqrt(queries.shape[-1])
    hidden = np.triu(np.full(scores.shape[-2:], -np.inf), 1) if causal else 0
    real, imag, modulus = (
        softmax(part + hidden, axis=-1) for part in (scores.real, scores.imag, abs(scores))
    )
    return {"real": real, "modulus": modulus, "separate": real + 1j * imag}[score]


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("score", RULES)
def test_forward_is_the_definition_in_complex_numbers(score, causal):
    rng = np.random.default_rng(0)
    a, b, c, d, w, w_value = normal(rng, 6, 3)
    tokens, positions = rng.normal(size=(2, 5, 3)), rng.normal(size=(5, 3))
    rho = tokens + 1j * positions
    head = MobiusHead(a, b, c, d, key_weights=w, value_weights=w_value, score=score)
    weights = complex_weights((a * rho + b) / (c * rho + d), w * rho, score, causal)
    np.testing.assert_allclose(
        head.forward(tokens, positions, causal=causal), as_reals(weights @ (w_value * rho))
    )
    expected = np.stack([weights.real, weights.imag], axis=-3) if score == "separate" else weights
    np.testing.assert_allclose(head.pattern(tokens, positions, causal=causal), expected)


@pytest.mark.parametrize("score", RULES)
def test_the_map_is_the_last_row_of_forward(score):
    rng = np.random.default_rng(1)
    context, moving = normal(rng, 4, 2), normal(rng, 3, 2)
    context[1] = 0
    head = MobiusHead(*normal(rng, 4, 2), context=context, key_weights=normal(rng, 2), score=score)
    rho = np.concatenate([np.broadcast_to(context, (3, 4, 2)), moving[:, None]], axis=1)
    np.testing.assert_allclose(head(as_reals(moving)), head.forward(rho.real, rho.imag)[:, -1])
    np.testing.assert_allclose(head.weights(as_reals(moving)), head.pattern(rho.real, rho.imag)[..., -1, :])
    np.testing.assert_allclose(pickle.loads(pickle.dumps(head))(as_reals(moving)), head(as_reals(moving)))


@pytest.mark.parametrize("score", RULES)
def test_fixed_keys_and_values(score):
    rng = np.random.default_rng(2)
    keys, values, rho = normal(rng, 4, 2), normal(rng, 4, 3), normal(rng, 5, 2)
    head = MobiusHead(2, "i", 1, 3, keys=keys, values=values, score=score)
    expected = as_reals(complex_weights(MobiusMap(2, "i", 1, 3)(rho), keys, score) @ values)
    np.testing.assert_allclose(head(as_reals(rho)), expected)
    np.testing.assert_allclose(head.forward(rho.real, rho.imag), expected)
    assert head.maps == (MobiusMap(2, "i", 1, 3),) * 2


@pytest.mark.parametrize("score", RULES)
def test_symbols_agree_with_numbers(score):
    p, u = sympy.Symbol("p", positive=True), sympy.Symbol("u")
    options = {"context": [["1+i"], [0]], "score": score}
    formulas = sympy.Matrix(MobiusHead("p + q*i", "exp(i*p)", p, 3, **options)([u, "1/2"]))
    assert not formulas.has(sympy.I, sympy.Float, sympy.re)
    found = np.array(formulas.subs({p: 2, sympy.Symbol("q"): -1, u: 0.3}), dtype=float)[:, 0]
    np.testing.assert_allclose(found, MobiusHead(2 - 1j, np.exp(2j), 2, 3, **options)([0.3, 0.5]))


@pytest.mark.models
def test_complex_tensors_keep_their_imaginary_parts():
    import torch

    head = MobiusHead(torch.tensor([2 + 1j], requires_grad=True), 0, 0, 1)
    assert head.maps[0].a == 2 + sympy.I


def test_a_query_on_the_pole_is_singular():
    head = MobiusHead(1, 0, [1, 0.1], [5, 0.3])
    tokens = np.array([[1, 2], [0, -3], [1, -3 + 1e-9]])
    with pytest.warns(SingularPointWarning, match=r"1 of 3 queries.*pole.*ρ = \(-3\+0j\) in dimension 1"):
        output = head.forward(tokens, np.zeros((3, 2)))
    assert (
        np.isnan(output).all(axis=1).tolist() == np.isnan(output).any(axis=1).tolist() == [False, True, False]
    )
    with pytest.raises(GeomattnError, match=r"singular: in dimension 1 it lies on the pole"):
        head(["u", -3, "v", 0])


def test_a_long_sequence_needs_no_matrix_for_each_pair():
    rng = np.random.default_rng(3)
    head, rho = MobiusHead(*normal(rng, 4, 64), score="separate"), normal(rng, 1024, 64)
    tracemalloc.start()
    output = head.forward(rho.real, rho.imag)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert output.shape == (1024, 128)
    assert peak < 200e6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MobiusHead([1, 1], 2, [0, 2], 4), "in dimension 1, ad − bc is 0"),
        (lambda: MobiusHead([1, 1], 0, 0, 1, context=[[1, 2, 3]]), "a has 2, context has 3"),
        (lambda: MobiusHead([[1]], 0, 0, 1), "a must be one number"),
        (lambda: MobiusHead(None, 0, 0, 1), "a must be a number"),
        (lambda: MobiusHead(1, complex(0, np.nan), 0, 1), "b is nan"),
        (lambda: MobiusHead(1, sympy.Symbol("z", imaginary=True), 0, 1), "not real"),
        (lambda: MobiusHead(1, 0, 0, 1, context=[1, 2]), "context must be a matrix"),
        (lambda: MobiusHead(1, 0, 0, 1, context=[]), "context is empty"),
        (lambda: MobiusHead(1, 0, 0, 1, keys=[[1]]), "values is missing"),
        (lambda: MobiusHead(1, 0, 0, 1, keys=[[1]], values=[[1], [2]]), "keys has 1 rows"),
        (
            lambda: MobiusHead(1, 0, 0, 1, keys=[[1]], values=[[1]], key_weights=2),
            "key_weights has no effect",
        ),
        (lambda: MobiusHead(1, 0, 0, 1, score="modulo"), "Did you mean 'modulus'"),
        (lambda: MobiusHead(1, 0, 0, 1)([1, 2, 3]), "must have size 2"),
        (lambda: MobiusHead(1, 0, 0, 1).forward([[1], [2]], [[1]]), "positions has shape"),
        (lambda: MobiusHead(1, 0, 0, 1).forward([[1]], [[1]], causal="no"), "True or False"),
        (
            lambda: MobiusHead(1, 0, 0, 1, keys=[[1]], values=[[1]]).forward([[1]], [[1]], causal=True),
            "causal",
        ),
        (lambda: attention_cost(0, 4), "tokens is 0"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(GeomattnError, match=message):
        call()
