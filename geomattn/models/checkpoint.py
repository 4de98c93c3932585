"""What the files of a checkpoint hold, found before transformers loads them."""

from __future__ import annotations

import os
import re
from functools import partial, reduce

import torch
from transformers.modeling_utils import load_state_dict
from transformers.utils import CONFIG_NAME, SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME
from transformers.utils.hub import cached_file, get_checkpoint_shard_files

from geomattn.errors import GeomattnError

# Old checkpoints store these buffers; they are not weights.
NOT_A_WEIGHT = re.compile(r"\.(attn\.bias|attention\.bias|masked_bias|inv_freq)$")


def local_folder(name: str, revision: str | None = None) -> str:
    """Where the checkpoint's files are, or go when they are downloaded.

    ``from_pretrained`` must get this, never a hub name. If it finds no safetensors under that name, or under
    an adapter's base model, it asks a public service to convert the weights and to open a pull request.
    """
    return os.path.dirname(cached_file(name, CONFIG_NAME, revision=revision))


def safetensors_files(name: str, named_in_config: str | None, revision: str | None = None) -> list[str]:
    """The local paths of the weights, downloaded if need be."""
    find = partial(cached_file, name, revision=revision, _raise_exceptions_for_missing_entries=False)
    for file in [named_in_config] if named_in_config else [SAFE_WEIGHTS_NAME, SAFE_WEIGHTS_INDEX_NAME]:
        if file.endswith((".safetensors", ".safetensors.index.json")) and (path := find(file)):
            return (
                get_checkpoint_shard_files(name, path, revision=revision)[0]
                if file.endswith(".json")
                else [path]
            )
    at = f" at revision {revision!r}" if revision else ""
    raise GeomattnError(
        f"{name} has no safetensors weights{at}, and other formats can hold code. If you trust it, load it "
        "yourself and pass the model with its tokenizer. Set DISABLE_SAFETENSORS_CONVERSION=1 first, or "
        "transformers will ask a public service to open a pull request on the model."
    )


def stored_type(files: list[str]) -> torch.dtype:
    """The narrowest type that holds every weight exactly. A configuration may name a narrower one."""
    types = [
        weight.dtype
        for file in files
        for key, weight in load_state_dict(file, map_location="meta").items()
        if weight.is_floating_point() and not NOT_A_WEIGHT.search(key)
    ]
    return reduce(torch.promote_types, types) if types else torch.float32
