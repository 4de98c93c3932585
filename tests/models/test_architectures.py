"""Every architecture against forward-mode autodiff of the model's own attention module."""

import numpy as np
import pytest
import transformers

from geomattn.models import scan
from tests.models.autodiff import LayerReference, in_float64
from tests.models.zoo import (
    SMALL,
    TEXT,
    random_directions,
    small_inputs,
    small_model,
    small_pair,
)

FROZEN = {"curvature": None, "frozen_pattern": "pattern", "frozen_gate": "gate", "frozen_norm": "norm"}
PROSE = "The quick brown fox jumps over the lazy dog, and then it runs away."


def assert_agrees(found, expected):
    known = ~np.isnan(found)
    assert known.mean() > 0.9
    np.testing.assert_allclose(found[known], expected[known], rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("name", SMALL)
def test_a_saved_folder_matches_autodiff(name, tmp_path):
    (model := small_model(name)).save_pretrained(tmp_path)
    result, model = scan(tmp_path, inputs=small_inputs(name)), in_float64(model)
    assert result.layers == ((0, 2) if name.startswith(("qwen3_next", "qwen3_5")) else (0, 1))
    for row, layer in enumerate(result.layers):
        reference = LayerReference(model, small_inputs(name), layer)
        assert_agrees(result.curvature[row], reference.curvature(result.directions[row]))


@pytest.mark.parametrize("name", ["gpt2", "bert", "llama", "qwen3_next", "qwen3_5", "afmoe"])
def test_frozen_parts_on_three_directions_match_autodiff(name):
    model, tokenizer = small_pair(name)
    directions = random_directions(3)
    result = scan(model, TEXT, tokenizer=tokenizer, directions=directions, layers=0)
    reference = LayerReference(in_float64(model), tokenizer(TEXT)["input_ids"], 0)
    for field, frozen in FROZEN.items():
        assert_agrees(getattr(result, field)[0], reference.curvature(directions, frozen=frozen))
    assert np.allclose(result.frozen_gate, result.curvature, equal_nan=True) == (
        name in ("gpt2", "bert", "llama")
    )


def test_before_the_projection_matches_autodiff():
    model, tokenizer = small_pair("afmoe")
    result = scan((model, tokenizer), TEXT, layers=1, projected=False)
    reference = LayerReference(in_float64(model), tokenizer(TEXT)["input_ids"], 1)
    assert_agrees(result.curvature[0], reference.curvature(result.directions[0], projected=False))


@pytest.mark.parametrize(
    ("name", "layer", "heads"),
    [
        ("distilbert/distilgpt2", 3, 12),
        ("google-bert/bert-base-uncased", 2, 12),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", 12, 9),
    ],
)
def test_trained_models_match_autodiff(name, layer, heads):
    result = scan(name, PROSE, layers=[layer])
    ids = transformers.AutoTokenizer.from_pretrained(name)(PROSE)["input_ids"]
    assert result.curvature.shape == (1, heads, len(ids))
    model = transformers.AutoModel.from_pretrained(name, num_hidden_layers=layer + 1)
    reference, tokens = LayerReference(in_float64(model), ids, layer), [0, 1, 7, len(ids) - 1]
    for field in ("curvature", "frozen_norm"):
        expected = reference.curvature(result.directions[0], tokens, frozen=FROZEN[field])
        assert_agrees(getattr(result, field)[0][:, tokens], expected)
