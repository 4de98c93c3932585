"""`residual_geometry` and `next_token_geometry` against nested jacfwd and closed forms."""

import copy
import itertools
import math

import numpy as np
import pytest
import torch
import transformers
from torch import nn
from torch.func import jacfwd
from torch.nn import functional

from geomattn.errors import GeomattnError
from geomattn.models import next_token_geometry, residual_geometry
from tests.models.autodiff import Reference, gauss_curvature, in_float64
from tests.models.zoo import (
    TEXT,
    WIDTH,
    random_directions,
    save_small,
    small_model,
    small_pair,
    small_tokenizer,
)

IDS = [3, 4, 5, 6]
PLANE = random_directions()
PROMPTS = ["the cat sat on", "a dog sat on", "the dog ran on"]
_SIZES = {"vocab_size": 14, "hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 2}
_SIZES |= {"intermediate_size": 16, "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 0}
_GROUPED = _SIZES | {"num_key_value_heads": 1, "head_dim": 8}
_T5 = {"vocab_size": 14, "d_model": WIDTH, "d_kv": 4, "d_ff": 16, "num_layers": 2, "num_heads": 2}

# class: (configuration, where its layers are)
MODELS = {
    "GPT2LMHeadModel": ({key: _SIZES[key] for key in _SIZES.keys() - {"intermediate_size"}}, "transformer.h"),
    "GPTNeoXForCausalLM": (_SIZES, "gpt_neox.layers"),
    "Gemma2ForCausalLM": (_GROUPED, "model.layers"),
    "MixtralForCausalLM": (_GROUPED | {"num_local_experts": 3}, "model.layers"),
    "RobertaModel": (_SIZES, "encoder.layer"),
    "T5ForConditionalGeneration": (_T5 | {"decoder_start_token_id": 0}, "encoder.block"),
}


def built(name, **changes):
    kind = getattr(transformers, name)
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        model = kind(kind.config_class(**MODELS[name][0] | changes)).eval()
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    return model


class SpelledOut(Reference):
    """Nested jacfwd is wrong on layer norm's kernel."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is not functional.layer_norm:
            return super().__torch_function__(function, types, args, kwargs)
        centred = args[0] - args[0].mean(-1, keepdim=True)
        scale = (centred.square().mean(-1, keepdim=True) + kwargs["eps"]).rsqrt()
        return centred * scale * kwargs["weight"] + kwargs["bias"]


def by_autodiff(model, layers, embeddings_at, point, token):
    """The Jacobians and Hessians of each layer's output at ``token``, and then of 2√p, in float64."""
    model, seen = in_float64(model), []
    for layer in model.get_submodule(layers):
        layer.register_forward_hook(lambda _, __, out: seen.append(out[0] if type(out) is tuple else out))
    more = {"decoder_input_ids": torch.tensor([[0]])} if model.config.is_encoder_decoder else {}

    def outputs(point):
        seen.clear()
        with SpelledOut():
            moved = embeddings_at(lambda ids: model.get_input_embeddings()(torch.tensor(ids)), point)
            first = model(inputs_embeds=moved[None], use_cache=False, **more)[0]
        return *(state[0, token] for state in seen), 2 * first[0, -1].softmax(0).sqrt()

    hessians, jacobians = jacfwd(lambda x: (jacfwd(outputs)(x),) * 2, has_aux=True)(torch.tensor(point))
    return [(jacobian.numpy(), hessian.numpy()) for jacobian, hessian in zip(jacobians, hessians)]


def assert_agrees(found, expected):
    metrics = [jacobian.T @ jacobian for jacobian, _ in expected]
    np.testing.assert_allclose(found.metric.view(-1, 2, 2), metrics, rtol=1e-9)
    np.testing.assert_allclose(found.scalar_curvature, [gauss_curvature(*jet) for jet in expected], rtol=1e-8)


@pytest.mark.parametrize("name", MODELS)
def test_a_plane_agrees_with_nested_jacfwd(name):
    model, token = built(name), 2 if name.startswith(("Roberta", "GPTNeoX")) else 3

    def moved(embed, point):
        return embed(IDS) + torch.eye(4).double()[token, :, None] * (point @ torch.from_numpy(PLANE))

    *layers, distribution = by_autodiff(model, MODELS[name][1], moved, np.zeros(2), token)
    assert_agrees(residual_geometry(model, inputs=IDS, token=token, directions=PLANE), layers)
    if name != "RobertaModel":
        assert_agrees(next_token_geometry(model, inputs=IDS, token=token, directions=PLANE), [distribution])


def test_between_prompts_agrees_with_nested_jacfwd_at_their_centre():
    model, tokenizer = small_pair("llama")
    ids = tokenizer(PROMPTS)["input_ids"]

    def mixed(embed, point):
        return torch.einsum("p,ptw->tw", torch.cat([1 - point.sum()[None], point]), embed(ids))

    *layers, distribution = by_autodiff(model, "model.layers", mixed, np.full(2, 1 / 3), -1)
    assert_agrees(residual_geometry((model, tokenizer), PROMPTS), layers)
    assert_agrees(next_token_geometry(model, PROMPTS, tokenizer=tokenizer), [distribution])
    assert_agrees(next_token_geometry(model, inputs=np.array(ids)), [distribution])


def test_a_decoder_goes_on_from_the_tokens_given():
    model = built("T5ForConditionalGeneration")
    first, given, later = (
        next_token_geometry(model, inputs={"input_ids": IDS} | more).scalar_curvature
        for more in ({}, {"decoder_input_ids": [0]}, {"decoder_input_ids": [0, 5]})
    )
    assert first == given != later
    with pytest.raises(GeomattnError, match="has no use"):
        residual_geometry(model, inputs={"input_ids": IDS, "decoder_input_ids": [0]})


@pytest.mark.parametrize("measure", [residual_geometry, next_token_geometry])
def test_a_folder_ids_and_embeddings_give_one_answer(measure, tmp_path):
    model, tokenizer = small_pair("llama")
    expected = measure(save_small("llama", tmp_path), TEXT).scalar_curvature
    encoded = tokenizer(TEXT, return_tensors="pt", return_token_type_ids=False)
    for inputs in (encoded, {"inputs_embeds": model.get_input_embeddings()(encoded["input_ids"])}):
        np.testing.assert_allclose(measure(model, inputs=inputs).scalar_curvature, expected, rtol=1e-10)


def test_the_metric_between_two_prompts_is_the_second_derivative_of_the_divergence():
    model = built("GPT2LMHeadModel").double()
    start, end = model.get_input_embeddings()(torch.tensor([IDS, IDS[::-1]])).detach()
    here, near = (
        model(inputs_embeds=start.lerp(end, step)[None]).logits[0, -1].log_softmax(0)
        for step in (-1e-4, 1e-4)
    )
    both_ways = ((here.exp() - near.exp()) @ (here - near)).item()
    found = next_token_geometry(model, inputs=[IDS, IDS[::-1]], points=[0])
    assert found.metric.item() == pytest.approx(both_ways / 2e-4**2, rel=1e-5)


@pytest.mark.parametrize("words", [3, 4])
def test_a_slice_that_fills_the_simplex_has_sectional_curvature_a_quarter(words):
    model, count = built("GPT2LMHeadModel", vocab_size=words), words - 1
    points = np.random.default_rng(0).normal(size=(3, count)) / 10
    found = next_token_geometry(model, inputs=[0, 1, 2], directions=random_directions(count), points=points)
    np.testing.assert_allclose(found.scalar_curvature, count * (count - 1) / 4, rtol=1e-8)


def with_bias(bias):
    model = built("GPT2LMHeadModel", tie_word_embeddings=False)
    model.lm_head.bias = nn.Parameter(torch.tensor(bias))
    return next_token_geometry(model, inputs=IDS, directions=PLANE)


def test_probabilities_that_underflow_or_are_zero_count_for_nothing():
    found = with_bias([0, 0, 0, -math.inf] + [-2000.0] * 10)
    assert found.scalar_curvature == pytest.approx(1 / 2, rel=1e-8)


def test_a_nearly_certain_token_leaves_the_curvature_known():
    """With the others' probabilities ε qᵢ, the metric tends to ε times a fixed one, and R to 1/ε times."""
    sure, surer = (with_bias([lead] + [0.0] * 13) for lead in (50.0, 200.0))
    assert sure.reason == surer.reason == ""
    assert surer.scalar_curvature / sure.scalar_curvature == pytest.approx(math.exp(150), rel=1e-8)
    np.testing.assert_allclose(surer.metric * math.exp(150), sure.metric, rtol=1e-8)


def test_layers_come_before_the_axes_of_the_points():
    pair, points = small_pair("gpt2"), np.random.default_rng(0).normal(size=(3, 1, 2))
    found = residual_geometry(pair, TEXT, points=points, chunk_size=2)
    assert (found.metric.shape, found.reason.shape) == ((2, 3, 1, 2, 2), (2, 3, 1))
    alone = residual_geometry(pair, TEXT, points=points[2, 0])
    np.testing.assert_allclose(found.scalar_curvature[:, 2, 0], alone.scalar_curvature, rtol=1e-9)


@pytest.mark.parametrize("measure", [residual_geometry, next_token_geometry])
def test_a_model_in_training_and_bfloat16_is_measured_as_stored_and_left_alone(measure):
    model = small_model("gpt2").bfloat16()
    expected = measure(copy.deepcopy(model).double(), inputs=IDS).scalar_curvature

    def state():
        hooks = [(each.training, len(each._forward_hooks)) for each in model.modules()]
        return hooks, model.config.to_dict(), torch.get_rng_state().tolist()

    model.train()
    before, weights = state(), copy.deepcopy(model.state_dict())
    with torch.inference_mode():
        np.testing.assert_allclose(measure(model, inputs=IDS).scalar_curvature, expected, rtol=1e-9)
    assert state() == before
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)


@pytest.mark.parametrize("measure", [residual_geometry, next_token_geometry])
def test_a_model_that_reads_its_ids_a_second_time_is_refused_between_prompts(measure):
    model, ids = small_model("llama"), []
    model.model.register_forward_pre_hook(
        lambda _, __, named: ids.append(named["input_ids"]), with_kwargs=True
    )
    model.model.layers[0].register_forward_hook(lambda _, __, out: out + ids[-1][..., None] / 10)
    with pytest.raises(GeomattnError, match="than its own forward pass"):
        measure(model, inputs=[IDS, IDS[::-1]])


@pytest.mark.parametrize("points", [None, [0.1, 0.2]])
def test_a_model_that_changes_from_call_to_call_is_refused(points):
    model, calls = small_model("llama"), itertools.count()
    model.model.layers[0].register_forward_hook(lambda _, __, out: out + next(calls) / 100)
    with pytest.raises(GeomattnError, match="than its own forward pass"):
        residual_geometry(model, inputs=IDS, points=points)


def test_a_scale_that_inputs_embeds_would_skip_is_kept():
    sizes = {"encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    sizes |= {"vocab_size": 14, "d_model": 16, "pad_token_id": 1, "decoder_start_token_id": 1}
    scaled = transformers.MarianModel(transformers.MarianConfig(scale_embedding=True, **sizes))
    plain = copy.deepcopy(scaled)
    plain.encoder.embed_scale, plain.encoder.embed_tokens.weight.data = 1, 4 * scaled.shared.weight.data
    metrics = [residual_geometry(model, inputs=IDS).metric for model in (scaled, plain)]
    torch.testing.assert_close(metrics[0], 16 * metrics[1], rtol=1e-9, atol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either a text or inputs"),
        ({"text": TEXT, "inputs": IDS}, "not both"),
        ({"text": IDS}, "token ids as inputs="),
        ({"inputs": TEXT}, "as the text"),
        ({"inputs": [1.5, 2]}, "whole numbers"),
        ({"text": []}, "no prompt"),
        ({"text": "the cat"}, "do not fix two principal directions"),
        ({"text": TEXT, "token": 8}, "token"),
        ({"text": TEXT, "points": [0, 0, 0]}, "the slice has 2"),
        ({"text": TEXT, "directions": PLANE[:, :5]}, "directions must have shape"),
        ({"text": TEXT, "tolerance": 1}, "tolerance"),
        ({"text": ["the cat", "a dog sat"]}, r"\[2, 3\] tokens"),
        ({"text": ["the cat", "a dog", "a dog"]}, "fewer than 2 directions"),
        ({"text": PROMPTS, "directions": PLANE}, "no directions"),
        ({"text": PROMPTS, "token": 0}, "no token"),
        ({"inputs": {"input_ids": [*IDS, 0], "attention_mask": [1, 1, 1, 1, 0]}, "token": 0}, "hides token"),
        ({"inputs": [{"input_ids": IDS}, {"input_ids": IDS, "position_ids": IDS}]}, "differ in position_ids"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(GeomattnError, match=message):
        next_token_geometry(small_pair("gpt2"), **options)


@pytest.mark.parametrize("name", ["bert", "gpt2, other scales"])
def test_a_model_that_predicts_no_next_token_is_refused(name):
    with pytest.raises(GeomattnError, match="does not predict a next token"):
        next_token_geometry(small_model(name), TEXT, tokenizer=small_tokenizer())
