"""A user's own modules, inputs without a tokenizer, and what the adapter must refuse."""

import copy
import shutil
import weakref

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from huggingface_hub import constants
from torch import nn
from torch.nn import functional

from geomattn.cli import main
from geomattn.errors import GeomattnError
from geomattn.models import (
    head_manifold,
    layer_scan,
    load_scan,
    moving_layer,
    residual_geometry,
    scan,
    scan_texts,
)
from geomattn.models.adapter import lowering
from geomattn.models.forward_pass import observe
from geomattn.models.layer_scan import measure_layer
from geomattn.models.loading import open_model
from tests.models.autodiff import gauss_curvature
from tests.models.test_scanning import PLANE, assert_same
from tests.models.zoo import TEXT, WIDTH, save_small, small_inputs, small_model, small_pair, small_tokenizer

HEADS, LENGTH = 3, 6
X = torch.randn(1, LENGTH, WIDTH, dtype=torch.float64, generator=torch.Generator().manual_seed(3))


def split(x):
    return x.unflatten(-1, (HEADS, -1)).transpose(1, 2)


def by_einsum(q, k, v):
    scores = torch.einsum("bhid,bhjd->bhij", q, k)
    scores.masked_fill_(torch.eye(LENGTH, dtype=torch.bool).roll(1, 0), -torch.inf)
    return torch.einsum("bhij,bhjd->bhid", (scores / 3).softmax(-1), v)


def with_unit_vectors(q, k, v):
    q, k = functional.normalize(q, dim=-1), functional.normalize(functional.gelu(k), dim=-1)
    return functional.scaled_dot_product_attention(q, k, functional.silu(v), scale=4.0, is_causal=True)


def writing_into_views(q, k, v):
    q, k = q.clone(), k.clone()
    low = q[..., :4]
    q[..., ::2] = q[..., ::2].tanh()
    k.mT[..., 1, :] *= low[..., 0]
    return functional.scaled_dot_product_attention(q, k, v)


class Block(nn.Module):
    """``adapter`` is a low-rank branch beside the output projection."""

    def __init__(self, attend=functional.scaled_dot_product_attention, before=lambda x: x, adapter=False):
        super().__init__()
        torch.manual_seed(0)
        self.attend, self.before = attend, before
        self.norm, self.qkv = nn.RMSNorm(WIDTH, eps=1e-3), nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)
        self.adapter = nn.Sequential(nn.Linear(WIDTH, 2), nn.Linear(2, WIDTH)) if adapter else None

    def heads(self, x):
        q, k, v = map(split, self.qkv(self.before(self.norm(x))).chunk(3, -1))
        return self.attend(q, k, v).transpose(1, 2).flatten(2)

    def project(self, heads):
        return self.out(heads) if self.adapter is None else self.out(heads) + 2 * self.adapter(heads)

    def forward(self, x):
        x += self.project(self.heads(x))
        return x


def reverse_mode(heads_of, project, head, token, x=X):
    """R from two passes backwards, with one token moved and the other heads' channels zeroed."""
    place, channels = (
        torch.eye(LENGTH)[token, :, None],
        torch.eye(HEADS)[head].repeat_interleave(WIDTH // HEADS),
    )

    def written(point):
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            return project(heads_of(x + place * (point @ torch.from_numpy(PLANE)))[0, token] * channels)

    def jacobian(point):
        return torch.autograd.functional.jacobian(written, point, create_graph=True)

    origin = torch.zeros(2, dtype=torch.float64)
    hessian = torch.autograd.functional.jacobian(jacobian, origin)
    return gauss_curvature(jacobian(origin).detach().numpy(), hessian.numpy())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"attend": by_einsum},
        {"attend": with_unit_vectors},
        {"attend": writing_into_views},
        {"adapter": True},
    ],
    ids=["fused", "einsum", "unit vectors", "writes", "low-rank branch"],
)
def test_a_users_own_block(options, monkeypatch):
    block, given = Block(**options).double(), X.clone()
    result = scan(block, inputs=given, directions=PLANE)
    assert torch.equal(given, X) and result.tokens == tuple("012345") and result.text == ""
    monkeypatch.setattr(moving_layer, "BLOCK_SIZE", 1600)
    assert_same(scan(block, inputs={"x": X.tolist()}, directions=PLANE), result)
    surface = head_manifold(block, inputs=X, layer=0, head=1, token=3, directions=PLANE)
    assert surface.lambdify("scalar_curvature")([0, 0]) == pytest.approx(result.curvature[0, 1, 3], rel=1e-8)
    if block.attend is writing_into_views:  # Autograd needs the same without its writes.

        def block_attend(q, k, v):
            q = torch.where(torch.arange(8) % 2 == 0, q.tanh(), q)
            return functional.scaled_dot_product_attention(q, k * q[..., :1] ** torch.eye(8)[1], v)

        block.attend = block_attend
    assert result.curvature[0, 1, 3] == pytest.approx(
        reverse_mode(block.heads, block.project, 1, 3), rel=1e-8
    )


def test_a_norm_keeps_the_default_epsilon_of_its_weights():
    blocks = Block(), Block()
    blocks[0].norm.eps, blocks[1].norm.eps = None, torch.finfo(torch.float32).eps
    assert_same(*(scan(block, inputs=X / 1000, directions=PLANE) for block in blocks))


def test_a_users_own_language_model_reads_a_text():
    model = nn.Sequential(nn.Embedding(14, WIDTH), Block(by_einsum))  # It takes six tokens, and no fewer.
    result = scan(model, "the cat sat on a mat", tokenizer=small_tokenizer())
    assert result.layers == (1,) and result.tokens[1] == "cat"
    assert_same(result, scan(model[1], inputs=model[0](torch.arange(1, 7)[None])))


def heads_of(attention, norm=lambda x: x, **masks):
    """What goes into the output projection of an `nn.MultiheadAttention`."""
    bare = copy.deepcopy(attention)
    bare.out_proj.load_state_dict({"weight": torch.eye(WIDTH), "bias": torch.zeros(WIDTH)})
    return lambda x: bare(*[norm(x)] * 3, **masks)[0]


@pytest.mark.parametrize("norm_first", [True, False])
def test_pytorchs_encoder_with_padding(norm_first):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 8, batch_first=True, norm_first=norm_first)
    encoder, padding = (
        nn.TransformerEncoder(layer, 2, enable_nested_tensor=not norm_first),
        torch.arange(LENGTH)[None] > 4,
    )
    result = scan(encoder, inputs={"src": X.float(), "src_key_padding_mask": padding}, directions=PLANE)
    assert encoder.training and result.layers == (0, 1)
    first, second = encoder.double().eval().layers
    heads = heads_of(second.self_attn, *[second.norm1] * norm_first, key_padding_mask=padding)
    between = first(X.float().double(), src_key_padding_mask=padding).detach()
    expected = reverse_mode(heads, second.self_attn.out_proj, 2, 4, between)
    assert result.curvature[1, 2, 4] == pytest.approx(expected, rel=1e-8)


def test_multihead_attention_by_itself_and_cross_attention():
    torch.manual_seed(0)
    attention, x = nn.MultiheadAttention(WIDTH, HEADS).double(), X.transpose(0, 1)
    result = scan(attention, inputs={"query": x, "key": x, "value": x}, directions=PLANE)
    with pytest.raises(GeomattnError, match="no self-attention"):
        scan(attention, inputs={"query": x + 1, "key": x, "value": x})
    attention.batch_first = True
    expected = reverse_mode(heads_of(attention), attention.out_proj, 0, 2)
    assert result.curvature[0, 0, 2] == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("implementation", ["eager", "sdpa"])
def test_padding_on_the_left_changes_nothing_and_has_no_curvature(implementation):
    model, ids = small_model("llama"), [1, 2, 3, 4]
    model.set_attn_implementation(implementation)
    padded = {
        "input_ids": [0, 0, *ids],
        "attention_mask": [0, 0, 1, 1, 1, 1],
        "position_ids": [0, 0, 0, 1, 2, 3],
    }
    found, expected = (scan(model, inputs=inputs, directions=PLANE).curvature for inputs in (padded, ids))
    np.testing.assert_allclose(found[..., 2:], expected, rtol=1e-8)
    assert np.isnan(found[..., :2]).all()
    with pytest.raises(GeomattnError, match="hides every key"):
        head_manifold(model, inputs=padded, layer=0, head=0, token=1)


def test_an_encoder_decoder_gives_its_encoder_and_its_decoder_on_request():
    model = small_model("t5", num_decoder_layers=3).double()
    ids = small_inputs("t5")["input_ids"]
    assert scan(model, inputs=ids).layers == (0, 1)
    with pytest.raises(GeomattnError, match="covers its encoder"):
        scan(model, inputs={"input_ids": ids, "decoder_input_ids": ids})
    result = scan(model.get_decoder(), inputs={"input_ids": ids[:, :6], "encoder_hidden_states": X})
    assert result.curvature.shape == (3, 4, 6) and (result.entropy[..., 0] == 0).all()


@pytest.mark.parametrize("name", ["gpt2", "llama", "cohere", "bert"])
def test_the_fast_path_is_recognised_and_agrees_with_the_general_one(name):
    opened, seen = open_model(small_pair(name)), []
    for fast in (True, False):
        observe(opened, opened.prompt(TEXT).arguments, [1], seen.append, fast=fast)

    def kinds(step):
        return {step.kind}.union(*(kinds(part) for part in step.parts if not torch.is_tensor(part)))

    assert [kinds(one.layer.value) & {"line", "project"} for one in seen] == [{"line"}, {"project"}]
    quick, general = (measure_layer(one, torch.from_numpy(PLANE)) for one in seen)
    for field in ("curvature", "frozen_norm", "second_form_squared"):
        np.testing.assert_allclose(general[field], quick[field], rtol=1e-8, atol=1e-12)


@torch.no_grad()
def test_hooks_and_patched_methods_are_part_of_the_model():
    hooked, scaled = small_pair("llama"), small_pair("llama")
    attention = hooked[0].model.layers[0].self_attn
    attention.forward = attention.forward
    for name in ("q_proj", "o_proj"):
        attention.get_submodule(name).register_forward_hook(lambda *call: call[-1] * 2)
        scaled[0].model.layers[0].self_attn.get_submodule(name).weight *= 2
    assert_same(scan(hooked, TEXT), scan(scaled, TEXT))


def outside_pytorch(x):
    return x + 1e-3 * torch.from_numpy(np.sin(x.numpy()))


NORMED = functional.rms_norm(X, (WIDTH,), eps=1e-3).numpy()


def right_but_for_its_second_derivative(x):
    return x + torch.from_numpy((x.numpy() - NORMED) ** 2 / 100)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"before": outside_pytorch}, "mismatch in layer 0.*first derivative"),
        ({"before": right_but_for_its_second_derivative}, "second derivative"),
        ({"before": lambda x: x / x[0, -1, 0].item()}, "moved input"),
        ({"before": lambda x: x + x.roll(1, 1) / 1000}, "one token changes another's"),
        ({"before": lambda x: torch.cat([x.mean(1, keepdim=True), x[:, 1:]], 1)}, "one token changes"),
        ({"before": lambda x: x[:, [1, 0, 2, 3, 4, 5]]}, "one token changes"),
        ({"before": lambda x: torch.cat([x[:, :1] + x[:, 1:2], x[:, 1:]], 1)}, "one token changes"),
        ({"before": lambda x: x.cumsum(-1)}, "applies cumsum"),
        ({"attend": lambda q, k, v: (q @ k.mT).sin().softmax(-1) @ v}, "applies sin to its scores"),
        ({"attend": lambda q, k, v: (q @ k.mT + v @ k.mT).softmax(-1) @ v}, "second term"),
        ({"attend": lambda q, k, v: (q @ k.mT).softmax(-1) * 1.00001 @ v}, r"mismatch.*head 0 at token 0"),
        ({"attend": lambda q, k, v: by_einsum(q, k, v).movedim(1, -1).transpose(1, 2)}, "interleaves"),
        ({"attend": lambda q, k, v: (q @ k.mT).sigmoid() @ v}, "no self-attention"),
    ],
)
def test_something_new_is_refused_and_the_model_is_left_as_it_came(options, message):
    block = Block(**options).double()
    block.register_buffer("calls", torch.zeros(()))
    block.register_forward_pre_hook(lambda module, _: module.calls.add_(1) and None)
    with pytest.raises(GeomattnError, match=message):
        scan(block, inputs=X, directions=PLANE)
    assert block.training and block.calls == 0
    assert [len(m._forward_pre_hooks) + len(m._forward_hooks) for m in block.modules()] == [1, 0, 0, 0]


def test_a_rule_with_the_right_value_and_a_wrong_derivative_is_caught(monkeypatch):
    def silu(_, x):
        return x * x.through("sigmoid") + (x + -seen[0]) * 1e-4

    seen = []
    block = Block(before=lambda x: (seen.append(x), functional.silu(x))[1]).double()
    monkeypatch.setitem(lowering.RULES, "silu", silu)
    with pytest.raises(GeomattnError, match="first derivative"):
        scan(block, inputs=X)


def test_a_pass_that_would_write_into_a_weight_is_refused():
    model = nn.Sequential(nn.Embedding(9, WIDTH, max_norm=1.0), Block()).double()
    before = model[0].weight.clone()
    with pytest.raises(GeomattnError, match="writes into a weight"):
        scan(model, inputs=[[1, 2, 3, 4]])
    assert torch.equal(model[0].weight, before)


class Before(nn.Module):
    """A block, after a step that is given this module and the input."""

    def __init__(self, step):
        super().__init__()
        self.step, self.block, self.norm = step, Block(), nn.BatchNorm1d(LENGTH)
        self.calls = torch.zeros(())

    def forward(self, x):
        return self.block(self.step(self, x))


def by_assignment(model, x):
    model.norm.weight.data = model.norm.weight.data / 2
    return x


def through_out(model, x):
    torch.mul(model.norm.weight, 0.5, out=model.norm.weight)
    return x


@pytest.mark.parametrize("step", [by_assignment, through_out, "closure"])
def test_no_other_kind_of_write_reaches_the_model(step):
    model = Before((lambda _, x: model.norm(x)) if step == "closure" else step)
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(GeomattnError, match="writes into a weight"):
        scan(model, inputs=X)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_a_tensor_that_is_no_buffer_is_left_as_it_came():
    model = Before(lambda model, x: x * model.calls.add_(1))
    assert_same(scan(model, inputs=X), scan(model.block, inputs=X))
    assert model.calls == 0


def test_random_numbers_are_refused_before_a_layer_and_harmless_after_it():
    model = nn.Sequential(Block(), Before(lambda _, x: functional.dropout(x, 0.1)))
    with pytest.raises(GeomattnError, match=r"draws random numbers.*by layer 1"):
        scan(model, inputs=X)
    assert_same(scan(model, inputs=X, layers=0), scan(model[0], inputs=X))


def test_a_cache_is_refused_before_a_pass_adds_to_it():
    model = small_model("llama")
    cache = model(torch.tensor([[1, 2]])).cache
    with pytest.raises(GeomattnError, match="is a cache"):
        scan(model, inputs={"input_ids": [3, 4, 5, 6], "cache": cache})
    assert cache.get_seq_length() == 2


@pytest.mark.parametrize("call", [1, 2, 3], ids=["survey", "pass", "rerun"])
def test_an_interrupt_leaves_pytorch_and_the_model_as_they_were(call):
    calls = []

    def interrupt(x):
        calls.append(x)
        if len(calls) == call:
            raise KeyboardInterrupt
        return x

    block = Block(before=interrupt)
    with pytest.raises(KeyboardInterrupt):
        scan(block, inputs=X)
    assert torch._C._len_torch_function_stack() == torch._C._len_torch_dispatch_stack() == 0
    assert torch.is_grad_enabled() and not torch.is_inference_mode_enabled() and block.training
    assert_same(scan(block, inputs=X), scan(Block(), inputs=X))


def test_padding_is_no_part_of_the_default_plane():
    model, ids = small_model("bert"), [1, 2, 3, 4, 5]
    padded = {"input_ids": [*ids, 0, 0], "attention_mask": [1] * 5 + [0, 0]}
    found, expected = (scan(model, inputs=inputs).curvature for inputs in (padded, ids))
    np.testing.assert_allclose(found[..., :5], expected, rtol=1e-7)
    found, expected = (residual_geometry(model, inputs=given, token=2) for given in (padded, ids))
    torch.testing.assert_close(found.scalar_curvature, expected.scalar_curvature)


@torch.no_grad()
def test_large_scores_that_cancel_in_the_softmax_cost_no_entries(monkeypatch):
    plain, shifted = Block().double(), Block().double()
    shifted.qkv.bias[WIDTH : 2 * WIDTH] += 1e5  # to every key, which changes no weight
    expected = scan(plain, inputs=X, directions=PLANE)
    found = scan(shifted, inputs=X, directions=PLANE)
    assert np.isfinite(found.curvature).all()
    assert_same(found, expected, ("curvature", "frozen_norm", "second_form_squared"), rtol=1e-6)
    monkeypatch.setattr(layer_scan, "LARGE_SCORE", np.inf)
    assert (scan(shifted, inputs=X, directions=PLANE).reason == "unreliable").any()


@torch.no_grad()
def test_scores_so_large_that_they_round_give_digits_or_a_reason():
    block, seen = Block().double(), set()
    expected = scan(block, inputs=X, directions=PLANE).curvature
    for shift in 10.0 ** np.arange(7, 11):
        block.qkv.bias[WIDTH : 2 * WIDTH] += shift
        found = scan(block, inputs=X, directions=PLANE, frozen=False)
        known = found.reason == ""
        np.testing.assert_allclose(found.curvature[known], expected[known], rtol=1e-6, atol=1e-7)
        seen.update(known.flat)
    assert seen == {True, False}


def test_a_users_own_language_model_reads_many_texts_and_keeps_its_settings(tmp_path):
    pair, texts = (nn.Sequential(nn.Embedding(14, WIDTH), Block(by_einsum)), small_tokenizer()), [TEXT[:20]]
    (path,) = scan_texts(pair, texts, tmp_path)
    assert_same(load_scan(path), scan(pair, texts[0]))
    pair[0].eval()
    assert scan_texts(pair, texts, tmp_path) == [path]
    pair[0][1].norm.eps = 0.1
    with pytest.raises(GeomattnError, match=r"another configuration \(eps\)"):
        scan_texts(pair, texts, tmp_path)


def test_token_ids_need_no_tokenizer_and_wrappers_are_unwrapped(tmp_path):
    model, ids = small_model("llama"), small_tokenizer()(TEXT)["input_ids"]
    expected = scan(model, TEXT, tokenizer=small_tokenizer())
    wrapped = nn.DataParallel(torch.compile(model, backend="eager"))
    for inputs in (ids, np.array([ids], np.int32), small_tokenizer()(TEXT, return_tensors="pt")):
        assert_same(result := scan(wrapped, inputs=inputs), expected)
    assert load_scan(result.save(tmp_path / "scan.csv")).tokens == tuple(map(str, ids))
    assert scan(model, inputs=ids, tokenizer=small_tokenizer()).tokens == expected.tokens
    with torch.inference_mode():
        assert_same(scan(small_model("llama"), inputs=torch.tensor(ids)), expected)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("bert", {}, "either a text"),
        ("bert", {"text": TEXT, "inputs": [1, 2]}, "either a text"),
        ("bert", {"inputs": TEXT}, "takes numbers"),
        ("bert", {"inputs": {}}, "empty"),
        ("bert", {"inputs": {"input_id": [1, 2]}}, "Did you mean 'input_ids'"),
        ("bert", {"inputs": [[1, 2], [3, 4]]}, "batch of 2"),
        ("bert", {"inputs": [1.0, 2.0]}, "whole numbers"),
        ("bert", {"inputs": [1, 99]}, "id 99"),
        ("bert", {"inputs": [1, 2], "revision": "main"}, "hub name"),
        ("roberta", {"inputs": [1] * 32}, "at most 31"),
        ("vit", {"text": TEXT}, "takes no text.*pixel_values"),
        ("vit", {"inputs": np.ones((3, 6, 6), np.uint8)}, "whole numbers"),
        ("vit", {"inputs": np.ones((3, 8, 8))}, "forward pass .* failed on pixel_values.*size"),
        ("vit", {"inputs": torch.full((3, 6, 6), torch.nan)}, "NaN"),
    ],
)
def test_bad_inputs(name, arguments, message):
    with pytest.raises(GeomattnError, match=message):
        scan(small_model(name), **arguments)


def test_a_pass_holds_one_block_at_a_time():
    model, outputs, alive = small_model("gpt2", n_layer=6), [], []
    for block in model.transformer.h:
        block.mlp.register_forward_hook(lambda *call: outputs.append(weakref.ref(call[-1])))
        block.register_forward_hook(lambda *_: alive.append(sum(ref() is not None for ref in outputs)))
    scan(model, inputs=[1, 2, 3, 4], layers=[2, 5])
    assert len(alive) >= 11 and max(alive) <= 2


def test_layers_that_differ_are_scanned_apart():
    def one_head(*parts):
        return split(by_einsum(*(part.transpose(1, 2).flatten(2)[:, None] for part in parts))[:, 0])

    model = nn.Sequential(Block(), Block(one_head))
    with pytest.raises(GeomattnError, match=r"differ in their heads.*\[0\], \[1\]"):
        scan(model, inputs=X)
    assert scan(model, inputs=X, layers=-1).curvature.shape == (1, 1, LENGTH)


def test_a_revision_picks_a_checkpoint(tmp_path, monkeypatch):
    repository = tmp_path / "cache" / "models--example--small"
    (repository / "refs").mkdir(parents=True)
    for seed, branch in enumerate(("main", "step1")):
        (repository / "refs" / branch).write_text(commit := str(seed) * 40)
        shutil.move(save_small("gpt2", tmp_path / branch, seed=seed), repository / "snapshots" / commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    expected = scan(small_pair("gpt2", seed=1), TEXT)
    (path,) = scan_texts("example/small", [TEXT], tmp_path / "run", revision="step1")
    command = ["scan", "example/small", "--text", TEXT, "--revision", "step1", "-o", str(tmp_path / "a.npz")]
    assert CliRunner().invoke(main, command).exit_code == 0
    for found in map(load_scan, (path, tmp_path / "a.npz")):
        assert_same(found, expected)
        assert found.model == "example/small@step1"
    with pytest.raises(GeomattnError, match=r"other settings \(model\)"):
        scan_texts("example/small", [TEXT], tmp_path / "run")
    with pytest.raises(GeomattnError, match="cannot load the model"):
        scan("example/small", TEXT, revision="step2")


@pytest.mark.parametrize(
    ("name", "kind"), [("gpt2", "LMHeadModel"), ("bert", "ForMaskedLM"), ("bart", "ForConditionalGeneration")]
)
def test_a_model_loads_with_its_head(name, kind, tmp_path):
    assert type(open_model(save_small(name, tmp_path), head=True).whole).__name__.endswith(kind)
