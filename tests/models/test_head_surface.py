"""A head as a Manifold: other code and other arithmetic than the scan's, so each checks the other."""

import pickle

import numpy as np
import pytest
import torch

import geomattn as ga
from geomattn.models import head_manifold, scan
from tests.models.zoo import TEXT, random_directions, small_pair


def exactly(surface):
    return float(surface.lambdify("scalar_curvature", backend="mpmath", digits=20)([0] * surface.dimension))


@pytest.mark.parametrize(
    "name",
    [
        "gpt2",
        "bert",
        "llama, biases and yarn",
        "mistral",
        "qwen3_next",
        "afmoe",
        "gemma2",
        "gpt_oss",
        "deepseek_v3",
        "t5",
        "olmo",
    ],
)
def test_it_agrees_with_the_scan(name):
    pair = small_pair(name)
    result = scan(pair, TEXT, layers=0)
    for head, token in ((0, 0), (2, 6)):
        surface = head_manifold(pair, TEXT, layer=0, head=head, token=token)
        assert isinstance(surface, ga.Manifold)
        assert exactly(surface) == pytest.approx(result.curvature[0, head, token], rel=1e-8)


def test_three_directions_before_the_projection():
    pair, options = small_pair("afmoe"), {"directions": random_directions(3), "projected": False}
    surface = head_manifold(pair, TEXT, layer=-1, head=-1, token=-1, **options)
    assert [str(name) for name in surface.coordinates] == ["u1", "u2", "u3"]
    assert exactly(surface) == pytest.approx(scan(pair, TEXT, **options).curvature[-1, -1, -1], rel=1e-8)


@torch.no_grad()
def test_coordinates_move_the_input_along_the_directions():
    pair, directions, point = small_pair("qwen3_next"), 3 * random_directions(), np.array([0.02, -0.03])
    surface = head_manifold(pair, TEXT, layer=0, head=1, token=4, directions=directions)
    word = pair[1](TEXT)["input_ids"][4]
    pair[0].double().model.embed_tokens.weight[word] += torch.from_numpy(point @ directions)
    moved = scan(pair, TEXT, layers=0, directions=directions).curvature[0, 1, 4]
    assert surface.lambdify("scalar_curvature")(point) == pytest.approx(moved, rel=1e-8)


@pytest.mark.parametrize("name", ["llama", "bert"])
@torch.no_grad()
def test_saturated_heads_have_correct_digits_or_a_reason(name):
    pair = small_pair(name)
    for path, weight in pair[0].named_parameters():
        if "q_proj" in path or "query" in path:
            weight *= 32
    result = scan(pair, TEXT, layers=0)
    curvature = result.curvature[0]
    assert np.nanmax(np.abs(curvature)) > 1e30 and np.isnan(curvature).any()
    condition = np.where(np.isnan(curvature), 0, result.condition[0])
    hardest = {*np.argsort(-condition, None)[:4], *np.argsort(-np.abs(curvature), None)[:4]}
    for head, token in (divmod(index, curvature.shape[1]) for index in hardest):
        surface = head_manifold(pair, TEXT, layer=0, head=head, token=token)
        assert curvature[head, token] == pytest.approx(exactly(surface), rel=1e-6, abs=1e-8)


def test_verdicts_and_a_derivation(tmp_path):
    surface = head_manifold(small_pair("afmoe"), TEXT, layer=0, head=1, token=2)
    assert b"torch" not in pickle.dumps(surface)
    assert surface.flatness().status == "curved"
    surface.derivation().save(tmp_path / "head.md")
    assert "curvature" in (tmp_path / "head.md").read_text(encoding="utf-8")
    alone = head_manifold(small_pair("bert decoder"), TEXT, layer=0, head=0, token=0)
    assert alone.flatness().status == "flat"


def test_a_trained_head():
    name, text = "distilbert/distilgpt2", "The cat sat on the mat."
    surface = head_manifold(name, text, layer=1, head=5, token=3)
    expected = scan(name, text, layers=1).curvature[0, 5, 3]
    assert float(surface.at([0, 0]).scalar_curvature) == pytest.approx(expected, rel=1e-8)
    assert surface.flatness().status == "curved"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"head": 4}, "head 4 is out of range"),
        ({"token": 8}, "token 8 is out of range"),
        ({"layer": None}, "whole number"),
        ({"text": "the cat"}, "give directions"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(ga.GeomattnError, match=message):
        head_manifold(small_pair("llama"), **{"text": TEXT, "layer": 0, "head": 0, "token": 0} | changes)


def test_a_mismatch_is_refused():
    pair = small_pair("llama")
    pair[0].model.layers[0].self_attn.v_proj.register_forward_hook(lambda *call: call[-1] + call[-1].mean(1))
    with pytest.raises(ga.GeomattnError, match="mismatch"):
        head_manifold(pair, TEXT, layer=0, head=0, token=3)
