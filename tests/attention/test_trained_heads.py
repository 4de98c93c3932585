"""A head of a transformers model, written with SelfAttention, against the scan of that model."""

import numpy as np
import pytest

import geomattn as ga

pytestmark = pytest.mark.models


def array(tensor):
    return tensor.detach().double().numpy()


def gpt2_head(model, layer, head, context):
    block, size = model.transformer.h[layer], model.config.n_embd // model.config.n_head
    columns = slice(head * size, (head + 1) * size)
    W_Q, W_K, W_V = (part[:, columns] for part in np.split(array(block.attn.c_attn.weight), 3, axis=1))
    b_Q, b_K, b_V = (part[columns] for part in np.split(array(block.attn.c_attn.bias), 3))
    norm = ga.LayerNorm(gain=block.ln_1.weight, bias=block.ln_1.bias, eps=block.ln_1.eps)
    attention = ga.SelfAttention(W_Q, W_K, W_V, context, b_Q=b_Q, b_K=b_K, b_V=b_V, norm=norm)
    return ga.MultiHead([attention], block.attn.c_proj.weight[columns])


def llama_head(model, layer, head, context):
    block, config = model.model.layers[layer], model.config
    own, shared = (
        slice(index * config.head_dim, (index + 1) * config.head_dim)
        for index in (head, head // block.self_attn.num_key_value_groups)
    )
    arguments = {}
    for letter, rows in zip("QKV", (own, shared, shared)):
        linear = getattr(block.self_attn, f"{letter.lower()}_proj")
        arguments[f"W_{letter}"] = linear.weight[rows].T
        arguments[f"b_{letter}"] = None if linear.bias is None else linear.bias[rows]
    norm = ga.RMSNorm(gain=block.input_layernorm.weight, eps=config.rms_norm_eps)
    base = config.rope_parameters["rope_theta"]
    attention = ga.SelfAttention(**arguments, context=context, norm=norm, rope=True, base=base)
    return ga.MultiHead([attention], block.self_attn.o_proj.weight[:, own].T)


def both_curvatures(written, model, tokenizer, text, layer, places):
    """At each (head, token): the written head's curvature, and the scan's."""
    result = ga.models.scan((model, tokenizer), text, layers=layer, frozen=False)
    ids = tokenizer(text, return_tensors="pt")["input_ids"]
    stream = array(model(ids, output_hidden_states=True).hidden_states[layer][0])
    for head, token in places:
        function = written(model, layer, head, stream[:token] if token else None)
        manifold = ga.output_manifold(function, "u v", origin=stream[token], directions=result.directions[0])
        yield manifold.lambdify("scalar_curvature")([0, 0]), result.curvature[0, head, token]


# Even in float64, Llama rounds its norms and its frequencies to float32. Neither shows in the first layer
# with a base of 16, whose frequencies are powers of 2.
EXACT_LLAMA = {"attention_bias": True, "rope_parameters": {"rope_type": "default", "rope_theta": 16.0}}


@pytest.mark.parametrize(
    ("name", "changes", "written", "layer", "tolerance"),
    [
        ("gpt2", {}, gpt2_head, 1, 1e-9),
        ("llama", EXACT_LLAMA, llama_head, 0, 1e-9),
        ("llama", {}, llama_head, 1, 1e-4),
    ],
)
def test_a_written_head_has_the_curvature_of_the_scan(name, changes, written, layer, tolerance):
    from tests.models.zoo import TEXT, small_pair

    model, tokenizer = small_pair(name, **changes)
    for ours, scanned in both_curvatures(
        written, model.double(), tokenizer, TEXT, layer, [(0, 0), (1, 3), (2, 7)]
    ):
        assert ours == pytest.approx(scanned, rel=tolerance)
