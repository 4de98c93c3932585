import dataclasses
import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from geomattn.errors import GeomattnError, SingularPointWarning
from geomattn.models import moving_layer, scan
from geomattn.models.loading import open_model
from geomattn.models.scan_schema import ARRAYS, CURVATURES
from geomattn.models.slices import random_slice, scan_slices
from tests.models.autodiff import LayerReference, in_float64
from tests.models.zoo import (
    TEXT,
    WIDTH,
    random_directions,
    save_small,
    small_model,
    small_pair,
    small_tokenizer,
)

PLANE = random_directions()


def assert_same(first, second, names=CURVATURES, rtol=1e-7):
    for name in names:
        np.testing.assert_allclose(getattr(first, name), getattr(second, name), rtol=rtol, atol=1e-12)


@pytest.mark.parametrize("name", ["llama", "qwen3_next", "afmoe"])
@torch.no_grad()
def test_rescaling_values_against_the_projection_changes_nothing(name):
    pair = small_pair(name)
    attention = pair[0].double().model.layers[0].self_attn
    before, before_unprojected = scan(pair, TEXT), scan(pair, TEXT, projected=False)
    scales = torch.logspace(-3, 3, 16, dtype=torch.float64)
    attention.v_proj.weight *= scales[:, None]
    if attention.v_proj.bias is not None:
        attention.v_proj.bias *= scales
    attention.o_proj.weight /= scales.reshape(2, 8).repeat_interleave(2, 0).flatten()
    assert_same(scan(pair, TEXT), before, (*CURVATURES, "condition", "rank"))
    assert not np.allclose(
        scan(pair, TEXT, projected=False).curvature[0], before_unprojected.curvature[0], 0.1
    )


@torch.no_grad()
def test_curvature_has_units_of_inverse_length_squared():
    pair = small_pair("llama")
    before = scan(pair, TEXT, layers=0)
    pair[0].model.layers[0].self_attn.o_proj.weight *= 4
    np.testing.assert_allclose(scan(pair, TEXT, layers=0).curvature, before.curvature / 16, rtol=1e-9)


def test_only_the_span_of_the_directions_matters():
    pair = small_pair("afmoe")
    skewed = torch.tensor(np.array([[1e8, 3e8], [0, -1e-9]]) @ PLANE, requires_grad=True)
    result = scan(pair, TEXT, directions=skewed)
    assert_same(result, scan(pair, TEXT, directions=PLANE.tolist()), (*CURVATURES, "condition"))
    np.testing.assert_array_equal(result.directions[1], skewed.detach())


@pytest.mark.parametrize("name", ["bert", "mistral", "afmoe", "gpt_oss", "deepseek_v3", "bloom"])
def test_blocks_of_tokens_do_not_change_the_result(name, monkeypatch):
    pair = small_pair(name)
    whole = scan(pair, TEXT)
    for size in (1, 1100):
        monkeypatch.setattr(moving_layer, "BLOCK_SIZE", size)
        assert_same(scan(pair, TEXT), whole, (*CURVATURES, "entropy"))


def test_entropy_and_condition_are_the_models_own():
    model, tokenizer = small_pair("llama")
    result = scan(model, TEXT, tokenizer=tokenizer, layers=[1])
    model, ids = in_float64(model), tokenizer(TEXT)["input_ids"]
    weights = model(torch.tensor([ids]), output_attentions=True).attentions[1][0]
    np.testing.assert_allclose(result.entropy[0], torch.special.entr(weights).sum(-1), atol=1e-5)
    jacobian, _ = LayerReference(model, ids, 1).jets(result.directions[0])
    np.testing.assert_allclose(result.condition[0], np.linalg.cond(jacobian) ** 2, rtol=1e-8)
    assert (result.rank == 2).all()


@pytest.mark.parametrize("text", [TEXT, TEXT + " dog ran far away from it" * 3 + " the cat"])
@torch.no_grad()
def test_an_outlying_first_token_does_not_decide_the_plane(text):
    model, tokenizer = small_pair("gpt2")
    model.transformer.wpe.weight[0] *= 1000
    inputs = LayerReference(in_float64(model), tokenizer(text)["input_ids"], 0).inputs.numpy()[1:]
    axes = np.linalg.svd(inputs - inputs.mean(0))[2][:2]
    found = scan((model, tokenizer), text, layers=0).directions[0]
    np.testing.assert_allclose(np.abs(found @ axes.T), np.eye(2), atol=1e-9)


@pytest.mark.parametrize("text", ["cat", "the cat sat", "a a a a a a"])
def test_a_text_that_fixes_no_plane(text):
    pair = small_pair("llama")
    with pytest.warns(SingularPointWarning, match="give directions"):
        result = scan(pair, text, layers=0)
    assert np.isnan(result.curvature).all() and (result.reason == "no plane").all()
    assert np.isfinite(result.entropy).all()
    assert np.isfinite(scan(pair, text, layers=0, directions=PLANE).curvature).all()


def test_flat_is_exactly_zero():
    assert (scan(small_pair("bert"), TEXT).frozen_pattern == 0).all()
    assert (scan(small_pair("gpt2"), TEXT).frozen_norm[..., 0] == 0).all()


def test_a_slice_that_fills_the_output_space_is_marked():
    pair = small_pair("llama")
    with pytest.warns(RuntimeWarning, match="32 of 32 entries.*trivially zero"):
        result = scan(pair, TEXT, layers=0, directions=random_directions(8))
    assert result.fills_output.all() and not result.curvature.any() and not result.second_form_squared.any()
    assert not scan(pair, TEXT, layers=0, directions=random_directions(7)).fills_output.any()


@pytest.mark.parametrize("projected", [True, False])
def test_sizes_match_autodiff(projected):
    model, tokenizer = small_pair("afmoe")
    directions = np.linalg.qr(random_directions(3).T)[0].T
    result = scan((model, tokenizer), TEXT, layers=1, directions=5 * directions, projected=projected)
    reference = LayerReference(in_float64(model), tokenizer(TEXT)["input_ids"], 1)
    jacobian, hessian = reference.jets(directions, projected=projected)
    metric, normal = jacobian.mT @ jacobian, np.eye(jacobian.shape[2]) - jacobian @ np.linalg.pinv(jacobian)
    inverse, form = np.linalg.inv(metric), np.einsum("htij,htjab->htiab", normal, hessian)
    squared = np.einsum("htiab,htac,htbd,hticd->ht", form, inverse, inverse, form)
    np.testing.assert_allclose(result.second_form_squared[0], squared, rtol=1e-7)
    np.testing.assert_allclose(result.area_element[0], np.linalg.det(metric) ** 0.5, rtol=1e-9)
    place, still = torch.eye(8, dtype=torch.float64)[5], torch.zeros(3, dtype=torch.float64)
    written = reference.writes(still, place, torch.from_numpy(directions), projected=projected)
    np.testing.assert_allclose(result.output_size[0, :, 5], written.norm(dim=-1), rtol=1e-9)
    assert (result.output_dimension == 8).all()


def test_random_slices_are_scans_on_their_directions():
    opened = open_model(small_pair("gpt2"))
    found = scan_slices(opened, TEXT, seed=[7, 1], slices=2, dimension=4, layers=[1, 0])
    expected = scan(opened, TEXT, layers=0, directions=random_slice([7, 1], 0, 1, 4, WIDTH))
    np.testing.assert_allclose(found.curvature[1, 1], expected.curvature[0], rtol=1e-9)
    np.testing.assert_allclose(found.second_form_squared[1, 1], expected.second_form_squared[0], rtol=1e-9)
    assert found.curvature.shape == (2, 2, 3, 8) and not np.allclose(*found.curvature[0])


@torch.no_grad()
def test_a_head_that_writes_into_a_plane_is_flat_and_not_noise():
    pair = small_pair("qwen3")
    weight = pair[0].double().model.layers[0].self_attn.o_proj.weight
    weight.copy_(weight[:, :2] @ weight[:2])
    with pytest.warns(RuntimeWarning, match="trivially zero"):
        result = scan(pair, TEXT, layers=0)
    assert (result.curvature == 0).all() and (result.output_dimension == 2).all()


@torch.no_grad()
def test_a_pruned_head_is_degenerate():
    pair = small_pair("llama")
    pair[0].model.layers[0].self_attn.o_proj.weight[:, 8:16] = 0
    result = scan(pair, TEXT, layers=0)
    assert (result.rank[0, 1] == 0).all() and (result.reason[0, 1] == "degenerate").all()
    assert np.isnan(result.condition[0, 1]).all() and np.isfinite(result.curvature[0, [0, 2, 3]]).all()


def test_a_direction_that_the_norm_removes_lowers_the_rank():
    result = scan(small_pair("gpt2"), TEXT, directions=[PLANE[0], PLANE[0] + 0.3])
    assert (result.rank == 1).all() and np.isnan(result.curvature).all()
    assert (result.reason == "degenerate").all() and (result.frozen_norm_reason == "degenerate").all()


def test_a_plane_that_a_head_cannot_see_has_rank_zero():
    pair = small_pair("bert")
    attention = pair[0].bert.encoder.layer[0].attention.self
    seen = torch.cat([part.weight[:6] for part in (attention.query, attention.key, attention.value)])
    blind = torch.linalg.svd(seen.detach().double()).Vh[-2:]
    result = scan(pair, TEXT, layers=0, directions=blind)
    assert (result.rank[0, 0] == 0).all() and (result.rank[0, 1:] == 2).all()


def test_a_nearly_degenerate_plane_gives_digits_or_a_reason():
    pair = small_pair("gpt2")
    # Layer normalisation removes the constant vector, so each of these spans the same surface as PLANE.
    expected = scan(pair, TEXT, directions=PLANE, layers=0).curvature
    reasons = set()
    for size in 10.0 ** -np.arange(0, 16, 0.5):
        result = scan(pair, TEXT, directions=[PLANE[0], 1 + size * PLANE[1]], layers=0, frozen=False)
        known = result.reason == ""
        assert (np.isnan(result.curvature) == ~known).all()
        np.testing.assert_allclose(result.curvature[known], expected[known], rtol=1e-6, atol=1e-7)
        reasons.update(result.reason.flat)
    assert reasons == {"", "unreliable", "degenerate"}


def test_layers_keep_their_order_and_frozen_can_be_skipped():
    pair = small_pair("llama")
    every, some = scan(pair, TEXT), scan(pair, TEXT, layers=np.array([-1, 0]), frozen=False)
    assert some.layers == (1, 0) and some.tokens == tuple(TEXT.split())
    np.testing.assert_array_equal(some.curvature, every.curvature[::-1])
    assert np.isnan(some.frozen_gate).all() and (some.frozen_gate_reason == "not computed").all()
    assert set(ARRAYS) < {field.name for field in dataclasses.fields(some)}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("name", ["gpt2", "qwen3_next"])
def test_the_model_is_left_as_it_came_and_its_precision_does_not_matter(name, dtype):
    model, tokenizer = small_pair(name)
    model.to(dtype).train()
    next(model.children()).training = False

    def state():
        modules = [(m.training, dict(m._forward_hooks), dict(m._forward_pre_hooks)) for m in model.modules()]
        tensors = [(t.dtype, t.requires_grad, t.tolist()) for t in (*model.parameters(), *model.buffers())]
        config = model.config
        kernels = config._attn_implementation, config._experts_implementation
        return modules, tensors, config.to_dict(), kernels, torch.get_rng_state().tolist()

    before = state()
    with torch.autocast("cpu"):
        result = scan(model, TEXT, tokenizer=tokenizer)
    assert state() == before
    assert_same(result, scan(in_float64(model), TEXT, tokenizer=tokenizer))


@pytest.mark.parametrize("implementation", ["eager", "flex_attention"])
def test_the_attention_implementation_does_not_matter(implementation):
    pair = small_pair("gpt2", reorder_and_upcast_attn=True)
    expected = scan(pair, TEXT)
    pair[0].config._attn_implementation = implementation
    assert_same(scan(pair, TEXT), expected)
    assert pair[0].config._attn_implementation == implementation


@torch.no_grad()
def test_broken_weights_are_named():
    pair = small_pair("llama")
    pair[0].model.layers[0].mlp.up_proj.weight[0, 0] = torch.nan
    with pytest.raises(GeomattnError, match="NaN or infinity by layer 1"):
        scan(pair, TEXT)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"text": ""}, "empty"),
        ({"text": " \n"}, "empty"),
        ({"text": ["the cat"]}, "scan_texts"),
        ({"text": "the \udcff"}, "Unicode"),
        ({"text": "cat " * 33}, "33 tokens.*at most 32"),
        ({"layers": [3]}, "layer 3 is out of range.*0 to 2"),
        ({"layers": -4}, "out of range"),
        ({"layers": [1]}, r"linear attention.*\[0, 2\]"),
        ({"layers": []}, "no layers"),
        ({"layers": [2, -1]}, "twice"),
        ({"layers": "0"}, "whole number"),
        ({"layers": [0.5]}, "whole number"),
        ({"layers": True}, "whole number"),
        ({"directions": PLANE[:1]}, "k ≥ 2"),
        ({"directions": PLANE.T}, "Transpose"),
        ({"directions": PLANE[:, 1:]}, rf"\(k, {WIDTH}\).*\(2, {WIDTH - 1}\)"),
        ({"directions": PLANE * np.nan}, "finite"),
        ({"directions": PLANE * 1j}, "complex"),
        ({"directions": [PLANE[0], 2 * PLANE[0]]}, "dependent"),
        ({"directions": [PLANE[0], 0 * PLANE[0]]}, "dependent"),
        ({"directions": [[1], [1, 2]]}, "different lengths"),
        ({"directions": random_directions(9)}, "at most 8"),
        ({"tokenizer": None}, "needs its transformers tokenizer"),
        ({"model": (None, None)}, "tokenizer in the pair and another"),
        ({"model": np.eye(2)}, "not ndarray"),
    ],
)
def test_bad_input(arguments, message):
    model, tokenizer = small_pair("qwen3_5_text")
    with pytest.raises(GeomattnError, match=message):
        scan(**{"model": model, "text": TEXT, "tokenizer": tokenizer} | arguments)


def test_a_foreign_tokenizer_and_absent_weights_are_refused():
    with pytest.raises(GeomattnError, match="own tokenizer"):
        scan(small_pair("llama", vocab_size=3), TEXT)
    with pytest.raises(GeomattnError, match="meta"):
        scan(small_model("llama").to("meta"), TEXT, tokenizer=small_tokenizer())


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_remote_code_is_never_run(tmp_path):
    save_small("llama", tmp_path)
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit_config(tmp_path, auto_map={"AutoConfig": "custom.Config", "AutoModel": "custom.Model"})
    assert_same(scan(tmp_path, TEXT), scan(small_pair("llama"), TEXT))
    edit_config(tmp_path, model_type="custom")
    with pytest.raises(GeomattnError, match="'custom' is not supported"):
        scan(tmp_path, TEXT)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "weight", "message"),
    [
        ("q_proj", None, "lacks .*q_proj"),
        ("q_proj", torch.ones(64, WIDTH), "another shape for .*q_proj"),
        ("gate_proj", torch.ones(32, WIDTH), "unknown attention weight .*gate_proj"),
    ],
)
def test_a_checkpoint_that_is_not_its_architecture_is_refused(name, weight, message, tmp_path):
    path = save_small("qwen3", tmp_path) / "model.safetensors"
    weights = load_file(path) | {f"model.layers.0.self_attn.{name}.weight": weight}
    save_file({key: value.clone() for key, value in weights.items() if value is not None}, path)
    with pytest.raises(GeomattnError, match=message):
        scan(tmp_path, TEXT)


def test_incomplete_folders(tmp_path):
    with pytest.raises(GeomattnError, match="cannot load the model"):
        scan(tmp_path / "absent", TEXT)
    with pytest.raises(GeomattnError, match=r"config\.json"):
        scan(tmp_path, TEXT)
    small_model("gpt2").save_pretrained(tmp_path)
    with pytest.raises(GeomattnError, match="cannot load the tokenizer"):
        scan(tmp_path, TEXT)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(GeomattnError, match="cannot load the model"):
        scan(tmp_path, TEXT)
    edit_config(tmp_path, quantization_config={"quant_method": "gptq"})
    with pytest.raises(GeomattnError, match="quantized"):
        scan(tmp_path, TEXT)
