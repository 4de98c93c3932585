"""The model's own forward pass, in float64, on a stand-in that shares its weights.

Curvature magnifies the rounding of a float32 or bfloat16 pass, and a check against such a pass would have to
be loose. The stand-in leaves the user's model untouched, and lets threads scan one model at once.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from types import MethodType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import _disable_current_modes

from geomattn.errors import GeomattnError
from geomattn.models.adapter.attention_layer import AttentionLayer
from geomattn.models.adapter.lowering import UnreadableError, in_float64
from geomattn.models.adapter.reading import Reading, by_head
from geomattn.models.adapter.sites import Core, Site, SiteFinder, core_at
from geomattn.models.adapter.tape import Call, Node, Tape
from geomattn.models.nested import mapped
from geomattn.models.precision import Precision
from geomattn.models.runtime import reference_kernels
from geomattn.models.substitutes import WITH_TYPE

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

    from geomattn.models.loading import OpenModel

Copied = TypeVar("Copied", bound=nn.Module)
OTHERWISE = "pass a function of the model to geomattn.models.function_geometry"


class Computed(NamedTuple):
    """What the model's own code gave, each as (heads, tokens, channels)."""

    query: Tensor
    key: Tensor
    value: Tensor
    heads: Tensor


class Observation(NamedTuple):
    """A layer, with the ``inputs`` (tokens, width) that the model fed it and the ``total`` that came out.

    ``rerun`` runs the layer's module again on other inputs, and gives None if it then takes another course.
    """

    index: int  # type: ignore[assignment]
    layer: AttentionLayer
    inputs: Tensor
    computed: Computed
    total: Tensor
    rerun: Callable[[Tensor], Computed | None]


def unwrapped(module: Any) -> Any:
    """The module inside any wrappers of `torch.compile` and of data parallelism."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(module.module)
    children = vars(module).get("_modules", {}) if isinstance(module, nn.Module) else {}
    return unwrapped(children["_orig_mod"]) if "_orig_mod" in children else module


def stand_in(module: Copied) -> Copied:
    """A copy of the tree of modules, in evaluation mode, with its own hooks and configuration."""
    return _stand_in(module, {})


def _stand_in(module: Copied, configs: dict[int, PreTrainedConfig]) -> Copied:
    module = unwrapped(module)
    if isinstance(module, torch.jit.ScriptModule):
        raise GeomattnError("the model holds TorchScript. Give the module from which it was made.")
    twin = object.__new__(type(module))
    state = vars(twin)
    state.update(
        {k: copy.copy(v) if isinstance(v, dict | set | list) else v for k, v in vars(module).items()}
    )
    # A forward pass may count or cache in its buffers, and in any other tensor that it holds.
    state.update(mapped(dict(state, _buffers=dict(module._buffers)), Tensor, _unless_a_weight))
    state["training"] = False
    state["_modules"] = {
        name: None if child is None else _stand_in(child, configs) for name, child in module._modules.items()
    }
    state.pop("_compiled_call_impl", None)
    compiled = getattr(state.get("forward"), "_torchdynamo_orig_callable", None)
    # These wrappers of forward, by accelerate and by torch.compile, are bound to the original module.
    if "_hf_hook" in state or compiled == MethodType(type(module).forward, module):
        state.pop("forward", None)
    for name, method in list(state.items()):
        if isinstance(method, MethodType) and method.__self__ is module:
            state[name] = MethodType(method.__func__, twin)
    if "reorder_and_upcast_attn" in state:  # GPT-2's guard against float16, which insists on float32
        state["reorder_and_upcast_attn"] = False
    if hasattr(config := state.get("config"), "_attn_implementation"):
        if id(config) not in configs:
            configs[id(config)] = _float64_config(config)
        state["config"] = configs[id(config)]
    return twin


def _unless_a_weight(tensor: Tensor) -> Tensor:
    return tensor if isinstance(tensor, nn.Parameter) else tensor.detach().clone()


def _float64_config(config: PreTrainedConfig) -> PreTrainedConfig:
    """Fused kernels have no float64. An attention function of the user's own is kept, and so is checked."""
    config = copy.deepcopy(config)
    if any(kernel in str(config._attn_implementation) for kernel in ("flash", "flex")):
        config._attn_implementation = "eager"
    config._experts_implementation = "eager"
    config.use_cache = False
    config.output_attentions = config.output_hidden_states = False
    return config


class _FinishedError(BaseException):
    """Leaves a forward pass that has given what was wanted. No ``except Exception`` of a model catches it."""


@contextmanager
def _running(model: OpenModel, tape: Tape, dtype: torch.dtype) -> Iterator[Precision]:
    # A default that follows the type, such as the ε of an RMS norm, stays that of the weights.
    own = next((weight.dtype for weight in model.body.parameters()), torch.get_default_dtype())
    defaults: dict[object, Callable] = {function: partial(rule, own) for function, rule in WITH_TYPE.items()}
    with (
        torch.inference_mode(False),
        torch.no_grad(),
        torch.autocast(model.device.type, enabled=False),
        reference_kernels(),
        suppress(_FinishedError),
        tape,
        Precision(dtype, defaults) as precision,
    ):
        yield precision


def follow(
    model: OpenModel, arguments: Mapping[str, object], dtype: torch.dtype, take: Callable[[Site], bool]
) -> None:
    """Run the model, and call ``take`` with each self-attention until it answers False."""
    body = stand_in(model.body)
    # A closure or a patched method may reach past the stand-in, to a module that is still in training.
    finder, is_taking = SiteFinder(body, model.body.buffers()), False

    def hand_over() -> None:
        # Between two modules, and not inside an operation, so that `take` can run modules too.
        nonlocal is_taking
        with precision.paused(), _disable_current_modes():
            is_taking = True
            while finder.found:
                if not take(finder.found.pop(0)):
                    raise _FinishedError
            is_taking = False

    def entering(path: str, module: nn.Module, args: tuple, kwargs: dict[str, object]) -> None:
        if not is_taking:
            if finder.found:
                hand_over()
            with torch._C.DisableTorchFunction():
                finder.calls += (Call(path, module, *mapped((args, kwargs), Tensor, finder.snapshot)),)

    def leaving(*_: object) -> None:
        if not is_taking:
            finder.calls = finder.calls[:-1]

    for path, module in body.named_modules():
        module.register_forward_pre_hook(partial(entering, path), with_kwargs=True, prepend=True)
        module.register_forward_hook(leaving)
    # A tensor that is given twice, as query and as key, stays one tensor.
    given = mapped(dict(arguments), Tensor, cache(partial(_own_copy, dtype)))
    try:
        with _running(model, finder, dtype) as precision:
            body(**given)
            finder.finish()
            hand_over()
    except (RuntimeError, ValueError, TypeError, IndexError, AttributeError, AssertionError) as error:
        if is_taking or isinstance(error, GeomattnError):
            raise
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise GeomattnError(
            f"the forward pass of {model.name} failed on {', '.join(arguments)}: {cause}. "
            "Give inputs={...} with what its forward method takes."
        ) from error


def _own_copy(dtype: torch.dtype, tensor: Tensor) -> Tensor:
    return tensor.detach().to(dtype if tensor.is_floating_point() else tensor.dtype, copy=True)


def observe(
    model: OpenModel,
    arguments: Mapping[str, object],
    layers: Sequence[int],
    visit: Callable[[Observation], None],
    *,
    fast: bool = True,
) -> None:
    """Run the model on ``arguments``, and call ``visit`` as it passes each of ``layers``."""
    expected, waiting = iter(model.layout.layers.items()), set(layers)

    def take(site: Site) -> bool:
        index, layer = next(expected)
        if site.path != layer.path:
            return False
        if index in waiting:
            visit(read(model, index, site, fast=fast))
            waiting.remove(index)
        return bool(waiting)

    follow(model, arguments, torch.float64, take)
    if waiting:
        raise GeomattnError(
            f"the forward pass of {model.name} did not reach the attention of layer {min(waiting)} on this "
            f"input, though it did on another. Scan the layers before it, or {OTHERWISE}."
        )


def read(model: OpenModel, index: int, site: Site, *, fast: bool = True) -> Observation:
    if site.drawn_by:
        raise GeomattnError(
            f"{model.name} draws random numbers, with {site.drawn_by}, by layer {index}, so each scan would "
            "give other values. Call .eval(), and turn off any dropout or noise that stays on."
        )
    try:
        reading = Reading(site, fast=fast)
    except UnreadableError as error:
        raise GeomattnError(
            f"a scan cannot read layer {index} of {model.name} ({site.path or 'its own forward'}): it "
            f"{error}. For a new kind of attention, {OTHERWISE}."
        ) from error
    inputs, total = (in_float64(node.value()) for node in (site.source, reading.total))
    if not (inputs.isfinite().all() and total.isfinite().all()):
        raise GeomattnError(
            f"the model gives NaN or infinity by layer {index}. Check its weights and inputs."
        )
    computed = _computed(reading, site.core, reading.heads)
    if reading.total is reading.heads:
        total = computed.heads.transpose(0, 1)
    inputs, total = (part.reshape(site.core.tokens, -1) for part in (inputs, total))
    return Observation(index, reading.layer, inputs, computed, total, partial(_rerun, model, reading))


def _computed(reading: Reading, core: Core, heads: Node) -> Computed:
    *parts, output = (in_float64(node.value()) for node in (*core[:3], heads))
    return Computed(*by_head(core, *parts), reading.split(output))


class _Rerun(Tape):
    """Puts ``moved`` in the place of the layer's input wherever that is used, and stops at the heads."""

    def __init__(self, module: nn.Module, source: Tensor, moved: Tensor, to_heads: int) -> None:
        super().__init__(module)
        self._source, self._moved, self._to_heads = source, moved, to_heads
        self._moving = {self.node(moved)}
        self.core: Core | None = None
        self.after: dict[Node, None] = {}

    def __torch_dispatch__(
        self, func: Any, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        if len(self.after) > self._to_heads:
            raise _FinishedError
        with torch._C.DisableTorchFunction():
            args = mapped(args, Tensor, self._replaced)
        return super().__torch_dispatch__(func, types, args, kwargs)

    def noticed(self, node: Node) -> None:
        if self.core:
            if not self.after.keys().isdisjoint(node.parents):
                self.after[node] = None
        elif not self._moving.isdisjoint(node.parents):
            self._moving.add(node)
            self.core = core_at(node)
            self.after = {node: None} if self.core else {}

    def _replaced(self, tensor: Tensor) -> Tensor:
        alike = (tensor.shape, tensor.dtype, tensor.device) == (
            self._source.shape,
            self._source.dtype,
            self._source.device,
        )
        return self._moved if alike and torch.equal(tensor, self._source) else tensor


def _rerun(model: OpenModel, reading: Reading, inputs: Tensor) -> Computed | None:
    site, source = reading.site, reading.site.source.value()
    used = [node for node in site.nodes if site.source in node.parents and node in site.before]
    calls = [node.calls for node in (*used, site.core.output, reading.heads)]
    # The innermost call that holds everything from the input's first use to the heads.
    call = [first for first, *rest in zip(*calls) if all(other is first for other in rest)][-1]
    to_heads = list(site.after).index(reading.heads)
    with torch.inference_mode(False):
        args, kwargs = mapped((call.args, call.kwargs), Node, lambda node: node.value().clone())
        tape = _Rerun(
            call.module, source, torch.empty_like(source).copy_(inputs.view(source.shape)), to_heads
        )
    with _running(model, tape, torch.float64):
        call.module(*args, **kwargs)
    heads = list(tape.after)[to_heads : to_heads + 1]
    if tape.core is None or [(node.name, node.shape) for node in heads] != [
        (reading.heads.name, reading.heads.shape)
    ]:
        return None
    return _computed(reading, tape.core, heads[0])
