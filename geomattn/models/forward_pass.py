"""The model's own forward pass, in float64, on a stand-in that shares its weights.

Curvature magnifies the rounding of a float32 or bfloat16 pass, and a check against such a pass would have to
be loose. The stand-in leaves the user's model untouched, and lets threads scan one model at once.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import MethodType
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from geomattn.errors import GeomattnError
from geomattn.models.architectures import in_float64
from geomattn.models.attention_layer import AttentionLayer, Rotation
from geomattn.models.loading import OpenModel, uncompiled
from geomattn.models.precision import Precision
from geomattn.models.runtime import reference_kernels

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

Copied = TypeVar("Copied", bound=nn.Module)


class Observation(NamedTuple):
    """A layer with what the model fed it, its ``heads`` (tokens, heads · size) and their projected sum."""

    index: int  # type: ignore[assignment]
    layer: AttentionLayer
    inputs: Tensor
    heads: Tensor
    total: Tensor


def stand_in(module: Copied) -> Copied:
    """A copy of the tree of modules, in evaluation mode, with its own hooks and configuration."""
    return _stand_in(module, {})


def _stand_in(module: Copied, configs: dict[int, PreTrainedConfig]) -> Copied:
    module = uncompiled(module)
    twin = object.__new__(type(module))
    state = vars(twin)
    state.update({k: copy.copy(v) if isinstance(v, dict | set) else v for k, v in vars(module).items()})
    state["training"] = False
    state["_modules"] = {
        name: None if child is None else _stand_in(child, configs) for name, child in module._modules.items()
    }
    state.pop("_compiled_call_impl", None)
    compiled = getattr(state.get("forward"), "_torchdynamo_orig_callable", None)
    # These wrappers of forward, by accelerate and by torch.compile, are bound to the original module.
    if "_hf_hook" in state or compiled == MethodType(type(module).forward, module):
        state.pop("forward", None)
    if "reorder_and_upcast_attn" in state:  # GPT-2's guard against float16, which insists on float32
        state["reorder_and_upcast_attn"] = False
    if hasattr(config := state.get("config"), "_attn_implementation"):
        if id(config) not in configs:
            configs[id(config)] = _float64_config(config)
        state["config"] = configs[id(config)]
    return twin


def _float64_config(config: PreTrainedConfig) -> PreTrainedConfig:
    """Fused kernels have no float64. An attention function of the user's own is kept, and so is checked."""
    config = copy.deepcopy(config)
    if any(kernel in str(config._attn_implementation) for kernel in ("flash", "flex")):
        config._attn_implementation = "sdpa"
    config._experts_implementation = "eager"
    config.output_attentions = config.output_hidden_states = False
    return config


class _FinishedError(Exception):
    """Leaves the forward pass after the last layer that is wanted."""


def observe(
    model: OpenModel, ids: Sequence[int], layers: Sequence[int], visit: Callable[[Observation], None]
) -> None:
    """Run the model on ``ids``, and call ``visit`` as it passes each of ``layers``."""
    architecture = model.architecture
    body = stand_in(model.body)
    mode = Precision(torch.float64)
    waiting = set(layers)

    def watch(index: int, block: nn.Module) -> None:
        seen: dict[str, Tensor] = {}

        def entering(_: nn.Module, args: tuple[Tensor, ...], kwargs: dict[str, Tensor]) -> None:
            seen["inputs"] = args[0] if args else kwargs["hidden_states"]
            seen.update(zip(("cos", "sin"), kwargs.get("position_embeddings") or ()))

        def leaving(_: nn.Module, args: object, result: Tensor | tuple[Tensor, ...]) -> None:
            if "heads" not in seen:
                return
            with mode.paused():
                total = result[0] if isinstance(result, tuple) else result
                inputs, heads, total = (
                    in_float64(part[0]) for part in (seen["inputs"], seen["heads"], total)
                )
                if not (inputs.isfinite().all() and total.isfinite().all()):
                    raise GeomattnError(
                        f"the model gives NaN or infinity by layer {index}. Check its weights."
                    )
                angles = [in_float64(seen[name][0]) for name in ("cos", "sin") if name in seen]
                rotation = Rotation(*angles) if angles else None
                seen.clear()
                visit(Observation(index, _read(model, index, block, rotation), inputs, heads, total))
            waiting.remove(index)
            if not waiting:
                raise _FinishedError

        block.register_forward_pre_hook(entering, with_kwargs=True)
        projection = block.get_submodule(architecture.projection)
        projection.register_forward_pre_hook(lambda _, args: seen.update(heads=args[0]))
        block.get_submodule(architecture.total).register_forward_hook(leaving)

    for index in layers:
        watch(index, body.get_submodule(architecture.blocks)[index])
    device = body.get_input_embeddings().weight.device
    with (
        torch.no_grad(),
        torch.autocast(device.type, enabled=False),
        reference_kernels(),
        suppress(_FinishedError),
        mode,
    ):
        body(input_ids=torch.tensor([list(ids)], device=device), use_cache=False)
    if waiting:
        raise GeomattnError(
            f"the forward pass of {model.name} did not go through the attention of layer {min(waiting)} "
            "in the usual way, so a mismatch with the scan cannot be ruled out. Undo any patch to `forward`."
        )


def _read(model: OpenModel, index: int, block: nn.Module, rotation: Rotation | None) -> AttentionLayer:
    try:
        return model.architecture.read(block, rotation)
    except (AttributeError, RuntimeError) as error:
        raise GeomattnError(
            f"layer {index} of {model.name} does not match the usual layout of its architecture ({error}). "
            "For an altered model, pass a function of it to geomattn.models.function_geometry."
        ) from error
