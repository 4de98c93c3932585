"""From a hub name, a folder or a loaded model to a checked model."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import torch
import transformers
from torch import nn

from geomattn.errors import GeomattnError
from geomattn.models import prompts
from geomattn.models.adapter.lowering import in_float64
from geomattn.models.checkpoint import NOT_A_WEIGHT, local_folder, safetensors_files, stored_type
from geomattn.models.forward_pass import stand_in, unwrapped
from geomattn.models.layout import Layout, survey

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

GivenTokenizer: TypeAlias = "str | os.PathLike[str] | PreTrainedTokenizerBase | None"
GivenModel: TypeAlias = "str | os.PathLike[str] | nn.Module | tuple[nn.Module, GivenTokenizer] | OpenModel"

_IN_ATTENTION = re.compile(r"^(?!mtp\.).*\.(attn|self_attn|attention|SelfAttention)\.")
# No scan reaches these, and checkpoints often lack them.
_UNUSED = re.compile(r"^(pooler|visual)\.|masked_spec_embed$")
# These say where a model came from, how it is stored or how it is trained.
_NOT_THE_FUNCTION = (
    "name_or_path",
    "architectures",
    "transformers_version",
    "dtype",
    "gradient_checkpointing",
)
# Where a checkpoint with a language-model head is looked for, in this order.
_WITH_A_HEAD = ("Seq2SeqLM", "MaskedLM", "CausalLM")


@dataclass
class OpenModel:
    """``whole`` is the model as it was given or loaded, and ``body`` the part of it that a scan runs.

    That is a transformers model without its task head, vision tower or decoder, or all of any other module.
    ``checkpoint`` is the name and the revision from which a tokenizer is loaded, if none was given.
    """

    name: str
    whole: Any
    body: Any
    device: torch.device
    given_tokenizer: PreTrainedTokenizerBase | None = None
    checkpoint: tuple[str, str | None] | None = None
    _layout: Layout | None = None

    @property
    def is_from_transformers(self) -> bool:
        return isinstance(self.body, transformers.PreTrainedModel)

    @property
    def main_input(self) -> str:
        return next(iter(prompts.parameters_of(self.body)[0]), "input_ids")

    @cached_property
    def tokenizer(self) -> PreTrainedTokenizerBase | None:
        if self.given_tokenizer is None and self.checkpoint:
            return _load_tokenizer(*self.checkpoint)
        return self.given_tokenizer

    def tokenize(self, text: object) -> list[int]:
        return prompts.token_ids(self, text)

    def prompt(self, given: object) -> prompts.Prompt:
        """Check a text, or what the forward method takes. The first may be run to find `layout`."""
        prompt = (
            prompts.from_text(self, given) if isinstance(given, str) else prompts.from_inputs(self, given)
        )
        if not self._layout and not (self.is_from_transformers and prompt.arguments.keys() == {"input_ids"}):
            self._layout = survey(self, prompt.arguments)
        return prompt

    @property
    def layout(self) -> Layout:
        if not self._layout:  # A few tokens show it, at less cost than a whole text.
            ids = torch.tensor([[0, 1, 2]], device=self.device)
            self._layout = survey(self, {self.main_input: ids})
        return self._layout

    def checked_layers(self, layers: object) -> list[int]:
        return self.layout.checked(layers)

    def fingerprint(self) -> str:
        """A digest of evenly spaced entries of every weight. Two checkpoints may well share a name."""
        kind = self.body.config.model_type if self.is_from_transformers else type(self.body).__name__
        digest = hashlib.sha256(kind.encode())
        for name, weight in self.body.named_parameters():
            if not _UNUSED.search(name):  # random wherever the checkpoint has none
                digest.update(_sampled(weight).tobytes())
        return digest.hexdigest()

    def configuration(self) -> dict[str, str]:
        """What the weights do not say: a digest for each name of a setting, an attribute or a buffer."""
        found: dict[str, list[object]] = defaultdict(list)
        for module in stand_in(self.body).modules():
            settings = {"classes": type(module).__name__} | vars(module)
            settings |= {
                name: _sampled(held).tolist()
                for name, held in module._buffers.items()
                if _is_stored(module, name)
            }
            if isinstance(module, transformers.PreTrainedModel):
                settings |= module.config.to_dict()
            for name, value in settings.items():
                if not name.startswith("_") and name not in _NOT_THE_FUNCTION:
                    with suppress(
                        TypeError, ValueError
                    ):  # Functions and other objects have no text that lasts.
                        found[name].append(json.dumps(value, sort_keys=True))
        return {name: hashlib.sha256(repr(found[name]).encode()).hexdigest()[:12] for name in sorted(found)}


def _is_stored(module: nn.Module, buffer: str) -> bool:
    """Any other buffer is computed from the settings, and may round otherwise on another processor."""
    held = module._buffers[buffer]
    return (
        held is not None and held.layout == torch.strided and buffer not in module._non_persistent_buffers_set
    )


def _sampled(tensor: torch.Tensor) -> np.ndarray:
    return in_float64(tensor.flatten()[:: tensor.numel() // 2048 * 2 + 1]).numpy()


def open_model(
    model: GivenModel, tokenizer: GivenTokenizer = None, *, revision: str | None = None, head: bool = False
) -> OpenModel:
    """With ``head``, a model that is given by name is loaded with its language-model head."""
    if isinstance(model, tuple | list) and len(model) == 2:
        if tokenizer is not None and tokenizer is not model[1]:
            raise GeomattnError("there is a tokenizer in the pair and another in tokenizer=. Give one.")
        model, tokenizer = model
    whole, checkpoint = unwrapped(model), None
    is_named = isinstance(whole, str | os.PathLike)
    if revision is not None and not (isinstance(revision, str) and revision):
        raise GeomattnError(
            f"revision must name a branch, a tag or a commit, such as 'step1000', not {revision!r}."
        )
    if revision and (not is_named or os.path.exists(os.path.expanduser(whole))):
        raise GeomattnError(
            "revision picks a checkpoint of a hub name, not of a folder or a loaded model. Omit it."
        )
    if isinstance(whole, OpenModel):
        return whole
    if is_named:
        checkpoint = os.path.expanduser(whole), revision
        name = f"{os.fspath(whole)}@{revision}" if revision else os.fspath(whole)
        whole = _load_weights(*checkpoint, head)
    elif isinstance(whole, nn.Module):
        name = getattr(whole, "name_or_path", None) or type(whole).__name__
    else:
        raise GeomattnError(
            f"model must be a hub name, a folder or a PyTorch module, not {type(whole).__name__}."
        )
    body = whole
    if isinstance(whole, transformers.PreTrainedModel):
        _refuse_quantized(name, getattr(whole.config, "quantization_config", None))
        if whole.main_input_name in prompts.parameters_of(base := unwrapped(whole.base_model))[0]:
            body = base
        if whole.config.is_encoder_decoder and hasattr(body, "decoder"):
            body = unwrapped(body.encoder)
        body = unwrapped(getattr(body, "language_model", body))
    devices = {tensor.device for tensor in chain(body.parameters(), body.buffers())} or {torch.device("cpu")}
    if len(devices) != 1 or (device := next(iter(devices))).type not in ("cpu", "cuda"):
        raise GeomattnError(
            f"the weights of {name} are on {', '.join(sorted(map(str, devices)))}, but a scan needs them "
            "all on one device that has float64. Load the model on the CPU or on one CUDA device."
        )
    if isinstance(tokenizer, str | os.PathLike):
        tokenizer = _load_tokenizer(os.path.expanduser(tokenizer), None)
    if tokenizer is not None and not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise GeomattnError(
            f"a model needs its transformers tokenizer, but tokenizer is {type(tokenizer).__name__}. "
            "Pass that, its hub name or its folder."
        )
    return OpenModel(name, whole, body, device, tokenizer, checkpoint)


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


def _load_weights(name: str, revision: str | None, head: bool) -> PreTrainedModel:
    with _loading("the model", name):
        if os.path.exists(name) and not os.path.isfile(os.path.join(name, "config.json")):
            raise FileNotFoundError("it is not a folder that holds config.json")
        # The configuration alone says whether the weights are worth downloading.
        settings, _ = transformers.PreTrainedConfig.get_config_dict(name, revision=revision)
        if (kind := settings.get("model_type")) not in transformers.CONFIG_MAPPING:
            raise GeomattnError(
                f"the architecture {kind!r} is not supported by transformers itself, and remote code is "
                f"never run. If you trust {name}, load it yourself and pass the model."
            )
        _refuse_quantized(name, settings.get("quantization_config"))
        files = safetensors_files(name, settings.get("transformers_weights"), revision)
        model, report = (_with_a_head(name, settings) if head else transformers.AutoModel).from_pretrained(
            local_folder(name, revision),
            trust_remote_code=False,
            use_safetensors=True,
            dtype=stored_type(files),
            # Named here, because a configuration may ask for kernels from the hub, which are code too.
            attn_implementation="eager",
            experts_implementation="eager",
            output_attentions=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # refused below, by name
        )
        if model._supports_sdpa and not getattr(
            model.config.get_text_config(), "attn_logit_softcapping", None
        ):
            with suppress(ValueError):  # It is the same function in less memory, but some parts lack it.
                model.set_attn_implementation("sdpa")
    faults = {
        "lacks": [key for key in report["missing_keys"] if not _UNUSED.search(key)],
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
                "Check the files, or load the model yourself and pass it."
            )
    return model


def _with_a_head(name: str, settings: dict[str, Any]) -> Any:
    """The automatic class of the language model that the checkpoint was saved from, or else of its kind."""
    config = transformers.CONFIG_MAPPING[settings["model_type"]]
    classes = [getattr(transformers, f"AutoModelFor{task}") for task in _WITH_A_HEAD]
    if not (classes := [auto for auto in classes if config in auto._model_mapping]):
        raise GeomattnError(f"{name} is not a language model, so it has no next token. Choose one that is.")
    saved = settings.get("architectures") or ()
    return next((auto for auto in classes if auto._model_mapping[config].__name__ in saved), classes[0])


def _load_tokenizer(name: str, revision: str | None) -> PreTrainedTokenizerBase:
    with _loading("the tokenizer of", name):
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            name, revision=revision, trust_remote_code=False
        )
        # Without its files, transformers makes a tokenizer that knows only the special tokens.
        if len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise FileNotFoundError("there are no tokenizer files")
    return tokenizer


def _refuse_quantized(name: str, quantization: object) -> None:
    if quantization:
        raise GeomattnError(
            f"{name} is quantized, and a scan needs plain weights. Use the unquantized model."
        )
