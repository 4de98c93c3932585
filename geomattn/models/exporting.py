"""A PyTorch function as a graph of ATen operations, by `torch.export`, with the user's modules untouched."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import logging
import threading
import traceback
import warnings
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor, fx, nn
from torch._subclasses import FakeTensor
from torch.export.graph_signature import InputKind
from torch.fx.traceback import preserve_node_meta, set_stack_trace
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from geomattn.errors import GeomattnError
from geomattn.models.precision import tensors_in, writes_in_place
from geomattn.program.tracing import users_line, users_place

TorchFunction = Callable[[Tensor], Tensor]

# An export switches settings of the whole process.
_EXPORTING = threading.RLock()
_BRANCHES = ("__bool__", "is_nonzero", "equal", "allclose")
_CONVERSIONS = ("__float__", "__int__", "__index__", "__array__", "numpy", "item", "tolist")


class Exported(NamedTuple):
    """A graph that writes into no tensor. ``weights`` has the value of each placeholder but the input."""

    graph: fx.Graph
    weights: dict[str, Tensor]
    input_type: torch.dtype


def export(function: TorchFunction, shape: tuple[int, ...], whole: Container[str]) -> Exported:
    """The graph for an input of this shape. Operations not named in ``whole`` are taken apart if they can be.

    The input has the type of the weights, which for a plain function are known only once it has run.
    """
    watch = _Watch()
    with _EXPORTING, _quiet(), torch.inference_mode(False):
        watch.note(function.parameters() if isinstance(function, nn.Module) else ())
        while True:
            example = watch.new_example(shape)
            try:
                with _modules_restored():
                    program = torch.export.export(_Root(function, watch), (example,), strict=False)
                return _flattened(program, whole, example.dtype)
            except _OtherType:
                continue
            except GeomattnError:
                raise
            except Exception as error:
                raise _failure(error, shape) from error


def line_of(node: fx.Node) -> str:
    """The user's line that made a node, to end a message with."""
    return line if (line := node.stack_trace or "").startswith("\n") else ""


def _flattened(program: torch.export.ExportedProgram, whole: Container[str], dtype: torch.dtype) -> Exported:
    table = torch.export.default_decompositions()
    for operation in [each for each in table if each.overloadpacket.__name__ in whole]:
        del table[operation]
    program = program.run_decompositions(table)
    weights = {
        spec.arg.name: program.constants[spec.target]
        for spec in program.graph_signature.input_specs
        if spec.kind is not InputKind.USER_INPUT and spec.target
    }
    return Exported(program.graph, weights, dtype)


def _failure(error: Exception, shape: tuple[int, ...]) -> GeomattnError:
    summary = str(error).strip().partition("\n")[0]
    if "is mutated in the forward" in summary:  # through a view, or by a kernel
        return _keeps_state()
    return GeomattnError(
        f"PyTorch could not export the function for one tensor of shape {shape} ({type(error).__name__}: "
        f"{summary:.300}). If it wants another shape or more arguments, supply them in a function, as in "
        f"from_torch(lambda x: module(x.view(1, tokens, width))).{users_line(error)}"
    )


def _reads_values(name: str) -> GeomattnError:
    does, remedy = "takes plain numbers from", "Keep it a tensor, and join tensors with torch.stack"
    if name in _BRANCHES:
        does, remedy = "branches on", "Write the cases with torch.where"
    return GeomattnError(
        f"the function {does} a tensor that it computes ({name.strip('_')}), but a map must hold at all "
        f"points at once. {remedy}, or compute it outside the function if it does not depend on the input."
    )


def _keeps_state() -> GeomattnError:
    return GeomattnError(
        "the function writes into a tensor that exists outside it, as a batch norm does in training, so it "
        "may be another map at each call. Call .eval() on the module, or write into a clone."
    )


class _Root(nn.Module):
    """The function is no submodule, as an export would swap a submodule's weights while it runs."""

    def __init__(self, function: TorchFunction, watch: _Watch) -> None:
        super().__init__()
        self._run = lambda x: watch.run(function, x)

    def forward(self, x: Tensor) -> Tensor:
        output = self._run(x.clone())
        if not isinstance(output, Tensor):
            raise GeomattnError(
                f"the function must return one tensor, but returned a {type(output).__name__}. Pick one, as "
                "in from_torch(lambda x: attention(x, x, x)[0]), or join them with torch.stack."
            )
        return output


class _OtherType(BaseException):
    """The input's type or device was guessed wrong. No user's ``except Exception`` should catch this."""


class _Watch(TorchFunctionMode):
    """Sees each call of PyTorch: it notes the weights and the user's line, and refuses what has no graph.

    An export's own stack traces hold only the methods that are named ``forward``.
    """

    def __init__(self) -> None:
        super().__init__()
        self._weight: Tensor | None = None
        self._example = torch.zeros(())

    def note(self, tensors: Iterable[Tensor]) -> None:
        """The weight that counts is the first parameter, or else the first floating-point tensor."""
        for tensor in tensors:
            if not isinstance(tensor, FakeTensor) and tensor.is_floating_point():
                outranks = isinstance(tensor, nn.Parameter) and not isinstance(self._weight, nn.Parameter)
                self._weight = tensor if self._weight is None or outranks else self._weight

    def new_example(self, shape: tuple[int, ...]) -> Tensor:
        like = self._example if self._weight is None else self._weight
        self._example = torch.zeros(shape, dtype=like.dtype, device=like.device)
        return self._example

    def run(self, function: TorchFunction, x: Tensor) -> object:
        with self:
            return function(x)

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: object,
        args: tuple[object, ...] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        with torch._C.DisableTorchFunction():
            self.note(tensors_in((*args, *kwargs.values())))
            like = self._example if self._weight is None else self._weight
            if (like.dtype, like.device) != (self._example.dtype, self._example.device):
                raise _OtherType
        written = args[0] if args and (writes_in_place(func) or kwargs.get("inplace")) else kwargs.get("out")
        if any(not isinstance(tensor, FakeTensor) for tensor in tensors_in(written)):
            raise GeomattnError(f"{_keeps_state()}{_current_line()}")
        if name in _BRANCHES + _CONVERSIONS or (name == "tensor" and args and type(args[0]) is list):
            computed = [each for each in tensors_in(args) if isinstance(each, FakeTensor)]
            if any(each.constant is None for each in computed):
                raise GeomattnError(f"{_reads_values(name)}{_current_line()}")
            if name != "tensor" and not computed:  # The numbers of a tensor from outside are at hand.
                with torch._C.DisableTorchFunction(), _disable_current_modes():
                    return func(*args, **kwargs)
        with preserve_node_meta():
            set_stack_trace([_current_line()])
            if name == "__get__" and getattr(func, "__self__", None) is Tensor.data:
                func = Tensor.detach  # An export loses track of a weight's ``data``.
            return func(*args, **kwargs)


def _current_line() -> str:
    frames = traceback.walk_stack(inspect.currentframe())
    return users_place(itertools.takewhile(lambda place: place[0].f_code is not _Watch.run.__code__, frames))


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """An export warns of its own workings, and logs each error before it raises it."""
    logger = logging.getLogger("torch._subclasses.fake_tensor")
    with warnings.catch_warnings(), patch.object(logger, "disabled", True):
        warnings.filterwarnings("ignore", module="torch|copyreg")
        warnings.filterwarnings("ignore", ".*when there are global hooks")
        yield


@contextlib.contextmanager
def _modules_restored() -> Iterator[None]:
    """Undo what modules store as they run: a cache that is filled in an export holds no numbers."""
    thread = threading.get_ident()
    undo: dict[int, Callable[[], None]] = {}

    def save(called: nn.Module, _: object) -> None:
        if threading.get_ident() == thread and id(vars(called)) not in undo:
            for attributes in map(vars, called.modules()):
                for held in (attributes, *attributes.values()):
                    if isinstance(held, dict | list):
                        undo.setdefault(id(held), _restorer(held))

    try:
        with nn.modules.module.register_module_forward_pre_hook(save):
            yield
    finally:
        for restore in undo.values():
            restore()


def _restorer(held: dict[str, object] | list[object]) -> Callable[[], None]:
    if isinstance(held, list):
        return functools.partial(held.__setitem__, slice(None), list(held))
    before = dict(held)

    def restore() -> None:
        for key in held.keys() - before:
            del held[key]
        held.update(before)

    return restore
