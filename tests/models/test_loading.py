"""A checkpoint is read as it is stored, and reading it changes nothing anywhere else."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from huggingface_hub import constants

from geomattn.errors import GeomattnError
from geomattn.models import scan
from geomattn.models.loading import open_model
from tests.models.test_scanning import assert_same, edit_config
from tests.models.zoo import TEXT, save_small, small_model, small_pair, small_tokenizer


@pytest.mark.parametrize(
    ("stored", "last", "loaded"),
    [
        (torch.float32, torch.float32, torch.float32),
        (torch.float64, torch.float64, torch.float64),
        (torch.float16, torch.float16, torch.float16),
        (torch.bfloat16, torch.bfloat16, torch.bfloat16),
        (torch.bfloat16, torch.float32, torch.float32),
        (torch.bfloat16, torch.float16, torch.float32),
    ],
)
@pytest.mark.parametrize("shard_size", ["1GB", "10KB"])
def test_weights_are_the_stored_ones_whatever_the_configuration_says(
    stored, last, loaded, shard_size, tmp_path
):
    model = small_model("llama")
    for name, weight in model.named_parameters():
        weight.data = (weight.data.double() / 3).to(last if "layers.1." in name else stored)
    model.save_pretrained(tmp_path, max_shard_size=shard_size)
    edit_config(tmp_path, dtype="bfloat16")
    found = open_model(tmp_path, small_tokenizer()).body
    assert found.dtype == loaded
    for name, weight in model.model.named_parameters():
        assert torch.equal(found.get_parameter(name).double(), weight.double())


def test_weights_under_the_name_that_the_configuration_gives(tmp_path):
    (save_small("llama", tmp_path) / "model.safetensors").rename(tmp_path / "other.safetensors")
    edit_config(tmp_path, transformers_weights="other.safetensors", dtype="bfloat16")
    assert_same(scan(tmp_path, TEXT), scan(small_pair("llama"), TEXT))


@pytest.fixture
def only_pickled(tmp_path):
    (save_small("llama", tmp_path) / "model.safetensors").unlink()
    torch.save(small_model("llama").state_dict(), tmp_path / "pytorch_model.bin")
    return tmp_path


def test_a_folder_of_pickled_weights_is_refused(only_pickled):
    with pytest.raises(GeomattnError, match="no safetensors weights"):
        scan(only_pickled, TEXT)


def put_in_cache(name, files):
    repository, commit = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}"), "0" * 40
    for folder in (f"snapshots/{commit}", "refs"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs" / "main").write_text(commit)
    for file in files:
        shutil.copy(file, repository / "snapshots" / commit)


@pytest.fixture
def requests(only_pickled, monkeypatch):
    """The models whose conversion was asked of a mock. The hub's cache holds only ``example/pickled``."""
    requests = []

    def convert(name, **_):
        requests.append(name)
        return None, None, False

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(only_pickled / "cache"))
    put_in_cache("example/pickled", [only_pickled / "config.json", only_pickled / "pytorch_model.bin"])
    # The client is offline, so nothing can leave. Transformers is told otherwise, so it would convert.
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr("transformers.modeling_utils.is_offline_mode", lambda: False)
    monkeypatch.setattr("transformers.modeling_utils.auto_conversion", convert)
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    return requests


def test_a_hub_model_with_pickled_weights_is_refused_and_no_conversion_is_requested(requests):
    with pytest.raises(GeomattnError, match="no safetensors weights"):
        scan("example/pickled", TEXT)
    assert requests == []
    with pytest.raises(OSError, match="safetensors"):
        transformers.AutoModel.from_pretrained("example/pickled", use_safetensors=True)
    assert requests == ["example/pickled"]


@pytest.mark.parametrize("shard_size", ["1GB", "10KB"])
def test_an_adapter_beside_the_weights_does_not_lead_to_its_base_model(
    shard_size, requests, tmp_path, monkeypatch
):
    folder = tmp_path / "merged"
    small_model("llama").save_pretrained(folder, max_shard_size=shard_size)
    (folder / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": "example/pickled"}))
    put_in_cache("example/merged", folder.iterdir())
    monkeypatch.setattr("transformers.models.auto.auto_factory.is_peft_available", lambda: True)
    found = scan("example/merged", TEXT, tokenizer=small_tokenizer())
    assert requests == [] and found.model == "example/merged"
    assert_same(found, scan(small_pair("llama"), TEXT))


@pytest.mark.parametrize("name", ["gpt2", "bert", "qwen3_5"])
@pytest.mark.parametrize(
    "option", [{"output_attentions": True}, {"output_hidden_states": True}, {"return_dict": False}]
)
def test_options_for_what_the_model_returns_do_not_matter(name, option, tmp_path):
    expected = scan(small_pair(name), TEXT)
    text_config = json.loads((save_small(name, tmp_path) / "config.json").read_text()).get("text_config")
    edit_config(tmp_path, **option, **({"text_config": text_config | option} if text_config else {}))
    assert_same(scan(tmp_path, TEXT, tokenizer=small_tokenizer()), expected)
    loaded = transformers.AutoModel.from_pretrained(tmp_path, attn_implementation="eager")
    assert_same(scan(loaded, TEXT, tokenizer=small_tokenizer()), expected)
