"""From a hub name, a folder or a loaded model to a checked model; from text to its tokens."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import transformers

from geomattn.errors import GeomattnError
from geomattn.models.architectures import Architecture, architecture_of, in_float64
from geomattn.models.checkpoint import NOT_A_WEIGHT, local_folder, safetensors_files, stored_type
from geomattn.models.result import checked_index

if TYPE_CHECKING:
    from torch import nn
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

Wrapped = TypeVar("Wrapped")
GivenTokenizer: TypeAlias = "str | os.PathLike[str] | PreTrainedTokenizerBase | None"
GivenModel: TypeAlias = (
    "str | os.PathLike[str] | PreTrainedModel | tuple[PreTrainedModel, GivenTokenizer] | OpenModel"
)

_IN_ATTENTION = re.compile(r"^(?!mtp\.).*\.(attn|self_attn|attention)\.")


@dataclass(frozen=True)
class OpenModel:
    """``body`` is the stack of blocks, without any task head or vision tower."""

    name: str
    body: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    architecture: Architecture

    @property
    def blocks(self) -> nn.ModuleList:
        return self.body.get_submodule(self.architecture.blocks)

    @property
    def width(self) -> int:
        return self.body.config.hidden_size

    @property
    def heads(self) -> int:
        return self.body.config.num_attention_heads

    @property
    def head_size(self) -> int:
        return getattr(self.body.config, "head_dim", None) or self.width // self.heads

    def fingerprint(self) -> str:
        """A digest of evenly spaced entries of every weight. Two checkpoints may well share a name."""
        digest = hashlib.sha256(self.body.config.model_type.encode())
        for name, weight in self.body.named_parameters():
            if not name.startswith("pooler."):  # random wherever the checkpoint has none
                digest.update(
                    in_float64(weight.flatten()[:: weight.numel() // 2048 * 2 + 1]).numpy().tobytes()
                )
        return digest.hexdigest()

    def tokenize(self, text: object) -> list[int]:
        if not isinstance(text, str):
            raise GeomattnError(
                f"text must be a string, not {type(text).__name__}. For many texts, use scan_texts."
            )
        if not text.strip():
            raise GeomattnError("the text is empty. Give at least one word.")
        if re.search("[\ud800-\udfff]", text):
            raise GeomattnError("the text holds bytes that are not valid Unicode. Decode it as UTF-8.")
        ids = self.tokenizer(text, truncation=False, padding=False, verbose=False)["input_ids"]
        limit = self.body.config.max_position_embeddings
        if len(ids) <= self.tokenizer.num_special_tokens_to_add():
            raise GeomattnError(
                f"the text {text[:40]!r} is empty once it is tokenized. Give at least one word."
            )
        if len(ids) > limit:
            raise GeomattnError(
                f"the text is too long: it has {len(ids)} tokens, and {self.name} takes at most {limit}. "
                "Shorten it, or split it into several texts."
            )
        vocabulary = len(self.body.get_input_embeddings().weight)
        if max(ids) >= vocabulary:
            raise GeomattnError(
                f"the tokenizer gave the id {max(ids)}, but {self.name} has {vocabulary} tokens. "
                "Use the model's own tokenizer."
            )
        return ids

    def checked_layers(self, layers: object) -> list[int]:
        """The numbers of the layers asked for, or of all that have softmax attention."""
        blocks = self.body.get_submodule(self.architecture.blocks)
        usable = [index for index, block in enumerate(blocks) if self.architecture.has_softmax(block)]
        layers = usable if layers is None else layers
        if isinstance(layers, str) or not isinstance(layers, Iterable) or getattr(layers, "ndim", 1) == 0:
            layers = [layers]
        chosen: list[int] = []
        for layer in layers:
            index = checked_index("layer", layer, len(blocks))
            if index not in usable:
                raise GeomattnError(
                    f"layer {index} of {self.name} is linear attention, which has no softmax heads to scan. "
                    f"Choose from the layers {usable}."
                )
            if index in chosen:
                raise GeomattnError(f"layer {index} is in layers twice. Name each layer once.")
            chosen.append(index)
        if not chosen:
            raise GeomattnError(f"there are no layers to scan. Those with softmax attention are {usable}.")
        return chosen


def open_model(model: GivenModel, tokenizer: GivenTokenizer = None) -> OpenModel:
    if isinstance(model, OpenModel):
        return model
    if isinstance(model, tuple | list) and len(model) == 2:
        if tokenizer is not None and tokenizer is not model[1]:
            raise GeomattnError("there is a tokenizer in the pair and another in tokenizer=. Give one.")
        model, tokenizer = model
    model = uncompiled(model)
    if isinstance(model, str | os.PathLike):
        name = os.fspath(model)
        model = _load_weights(os.path.expanduser(name))
        tokenizer = name if tokenizer is None else tokenizer
    elif isinstance(model, transformers.PreTrainedModel):
        name = model.name_or_path or type(model).__name__
    else:
        raise GeomattnError(
            f"model must be a hub name, a folder or a loaded transformers model, not {type(model).__name__}."
        )
    architecture = architecture_of(model.config.model_type)
    _refuse_quantized(name, getattr(model.config, "quantization_config", None))
    body = getattr(model.base_model, "language_model", model.base_model)
    devices = {parameter.device for parameter in body.parameters()}
    if len(devices) != 1 or next(iter(devices)).type not in ("cpu", "cuda"):
        raise GeomattnError(
            f"the weights of {name} are on {', '.join(sorted(map(str, devices)))}, but a scan needs them "
            "all on one device that has float64. Load the model on the CPU or on one CUDA device."
        )
    if isinstance(tokenizer, str | os.PathLike):
        tokenizer = _load_tokenizer(os.path.expanduser(tokenizer))
    if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise GeomattnError(
            f"a loaded model needs its transformers tokenizer, but tokenizer is {type(tokenizer).__name__}. "
            "Pass tokenizer=..., or the pair (model, tokenizer)."
        )
    return OpenModel(name, body, tokenizer, architecture)


def uncompiled(module: Wrapped) -> Wrapped:
    """The module that `torch.compile` wrapped, if it did."""
    return getattr(module, "_orig_mod", module)


@contextmanager
def _loading(what: str, name: str) -> Iterator[None]:
    """Quietly, since the report of unused weights is checked here; and with any failure as one error."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    except GeomattnError:
        raise
    except Exception as error:  # The hub, safetensors and tokenizers each raise kinds of their own.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise GeomattnError(
            f"cannot load {what} {name!r}: {cause}. Give a hub name or a folder with config.json, "
            "safetensors weights and a tokenizer, none of which needs remote code; or load it yourself."
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)


def _load_weights(name: str) -> PreTrainedModel:
    with _loading("the model", name):
        if os.path.exists(name) and not os.path.isfile(os.path.join(name, "config.json")):
            raise FileNotFoundError("it is not a folder that holds config.json")
        # The configuration alone says whether the weights are worth downloading.
        settings, _ = transformers.PreTrainedConfig.get_config_dict(name)
        architecture_of(settings.get("model_type"))
        _refuse_quantized(name, settings.get("quantization_config"))
        files = safetensors_files(name, settings.get("transformers_weights"))
        model, report = transformers.AutoModel.from_pretrained(
            local_folder(name),
            trust_remote_code=False,
            use_safetensors=True,
            dtype=stored_type(files),
            # Named here, because a configuration may ask for kernels from the hub, which are code too.
            attn_implementation="sdpa",
            experts_implementation="eager",
            output_attentions=False,  # which sdpa refuses
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # refused below, by name
        )
    faults = {
        "lacks": [key for key in report["missing_keys"] if not key.startswith(("pooler.", "visual."))],
        "has another shape for": [key for key, *_ in report["mismatched_keys"]],
        "has the unknown attention weight": [
            key
            for key in report["unexpected_keys"]
            if _IN_ATTENTION.search(key) and not NOT_A_WEIGHT.search(key)
        ],
    }
    for fault, keys in faults.items():
        if keys:
            raise GeomattnError(
                f"the checkpoint {name} {fault} {min(keys)} ({len(keys)} in all), so it is not the "
                f"{model.config.model_type} model that transformers builds, and remote code is never run. "
                "Check the files, or load the model yourself and use geomattn.models.function_geometry."
            )
    return model


def _load_tokenizer(name: str) -> PreTrainedTokenizerBase:
    with _loading("the tokenizer of", name):
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        # Without its files, transformers makes a tokenizer that knows only the special tokens.
        if len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise FileNotFoundError("there are no tokenizer files")
    return tokenizer


def _refuse_quantized(name: str, quantization: object) -> None:
    if quantization:
        raise GeomattnError(
            f"{name} is quantized, and a scan needs plain weights. Use the unquantized model."
        )
