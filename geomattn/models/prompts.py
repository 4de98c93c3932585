"""From a text, or from what a model's forward method takes, to checked arguments for that method."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers import Cache

from geomattn.arrays import as_floats
from geomattn.errors import GeomattnError, suggestion
from geomattn.program.constant import as_array

if TYPE_CHECKING:
    from geomattn.models.loading import OpenModel

# How many axes these have in transformers, the batch's included.
_AXES = {
    **dict.fromkeys(("input_ids", "attention_mask", "token_type_ids", "position_ids", "input_values"), 2),
    **dict.fromkeys(("inputs_embeds", "input_features"), 3),
    "pixel_values": 4,
}


class Prompt(NamedTuple):
    """``text`` is empty if there was none, and ``tokens`` if the input is not token ids."""

    arguments: dict[str, object]
    text: str = ""
    tokens: tuple[str, ...] = ()


def parameters_of(module: nn.Module) -> tuple[list[str], bool]:
    """The names that the forward method takes, the main one first, and whether it takes any other too."""
    parameters = inspect.signature(module.forward).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    main = getattr(module, "main_input_name", "input_ids")
    return sorted(names, key=lambda name: name != main), any(p.kind is p.VAR_KEYWORD for p in parameters)


def token_ids(model: OpenModel, text: object) -> list[int]:
    if not isinstance(text, str):
        raise GeomattnError(
            f"text must be a string, not {type(text).__name__}. For many texts, use scan_texts; for token "
            "ids, pixels or audio features, use inputs=."
        )
    if not text.strip():
        raise GeomattnError("the text is empty. Give at least one word.")
    if re.search("[\ud800-\udfff]", text):
        raise GeomattnError("the text holds bytes that are not valid Unicode. Decode it as UTF-8.")
    if model.is_from_transformers and (main := model.main_input) != "input_ids":
        raise GeomattnError(f"{model.name} takes no text. Give inputs={{{main!r}: ...}} in Python.")
    if (tokenizer := model.tokenizer) is None:
        raise GeomattnError(
            "a loaded model needs its transformers tokenizer to read a text. Pass tokenizer=..., or the pair "
            "(model, tokenizer); or give inputs= in place of the text."
        )
    ids = tokenizer(text, truncation=False, padding=False, verbose=False)["input_ids"]
    if len(ids) <= tokenizer.num_special_tokens_to_add():
        raise GeomattnError(f"the text {text[:40]!r} is empty once it is tokenized. Give at least one word.")
    _check_ids(model, ids)
    return ids


def _check_ids(model: OpenModel, ids: list[int]) -> None:
    if not model.is_from_transformers:
        return
    limit = getattr(model.body.config, "max_position_embeddings", None) or -1
    positions = getattr(getattr(model.body, "embeddings", None), "position_embeddings", None)
    if (padding := getattr(positions, "padding_idx", None)) is not None:  # RoBERTa counts on from there.
        limit -= padding + 1
    if 0 < limit < len(ids):
        raise GeomattnError(
            f"the text is too long: it has {len(ids)} tokens, and {model.name} takes at most {limit}. "
            "Shorten it, or split it into several texts."
        )
    try:
        vocabulary = len(model.body.get_input_embeddings().weight)
    except (NotImplementedError, AttributeError):  # It has several towers, and will object for itself.
        return
    if outside := [number for number in ids if not 0 <= number < vocabulary]:
        raise GeomattnError(
            f"there is a token with the id {outside[0]}, but {model.name} has {vocabulary} tokens. "
            "Use the model's own tokenizer."
        )


def from_text(model: OpenModel, text: str) -> Prompt:
    ids = token_ids(model, text)
    tokens = model.tokenizer.convert_ids_to_tokens(ids)  # type: ignore[union-attr]
    return Prompt({model.main_input: torch.tensor([ids], device=model.device)}, text, tuple(tokens))


def from_inputs(model: OpenModel, inputs: object) -> Prompt:
    given = dict(inputs) if isinstance(inputs, Mapping) else {model.main_input: inputs}
    names, takes_more = parameters_of(model.body)
    if not given:
        raise GeomattnError(f"inputs is empty. Give what the forward method takes: {', '.join(names)}.")
    # The forward methods of transformers take any name, and ignore most.
    for name in given if model.is_from_transformers or not takes_more else ():
        if name not in names:
            covers = " A scan of an encoder-decoder covers its encoder." * str(name).startswith("decoder_")
            raise GeomattnError(f"{model.name} takes no input {name!r}.{covers} {suggestion(name, names)}")
    read = {id(value): _argument(model, name, value) for name, value in given.items()}
    arguments = {name: read[id(value)] for name, value in given.items()}
    if not isinstance(ids := arguments.get("input_ids"), Tensor):
        return Prompt(arguments)
    if ids.is_floating_point() or ids.dtype == torch.bool:
        raise GeomattnError("input_ids must be whole numbers. For vectors, use inputs_embeds.")
    _check_ids(model, numbers := ids.flatten().tolist())
    tokenizer = model.given_tokenizer
    spelled = numbers if tokenizer is None else tokenizer.convert_ids_to_tokens(numbers)
    return Prompt(arguments, tokens=tuple(map(str, spelled)))


def _argument(model: OpenModel, name: str, value: object) -> object:
    if isinstance(value, Cache):
        raise GeomattnError(f"{name} is a cache, which each pass would add to. Give all the tokens instead.")
    if not isinstance(value, Tensor | np.ndarray | list):
        return value
    if not isinstance(value, Tensor):
        floats, kind = as_floats(name, value), as_array(value, name).dtype.kind
        is_whole = kind in "iu" or (kind == "O" and np.asarray(value).dtype.kind in "iu")
        value = torch.from_numpy(floats.astype(bool if kind == "b" else np.int64 if is_whole else float))
    if model.is_from_transformers and name in _AXES:
        value = value[None] if value.ndim == _AXES[name] - 1 else value
        if value.ndim == _AXES[name] and len(value) != 1:
            raise GeomattnError(f"{name} is a batch of {len(value)}, and a scan takes one input. Scan each.")
        if name in ("pixel_values", "input_features", "input_values") and not value.is_floating_point():
            raise GeomattnError(f"{name} holds whole numbers. Give the floats of the model's processor.")
    if not value.numel() or value.isnan().any():
        raise GeomattnError(f"{name} is empty or holds NaN. Give at least one token, in finite numbers.")
    return value.detach().to(model.device)
