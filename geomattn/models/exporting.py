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
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map_only

from geomattn.errors import GeomattnError
from geomattn.models.precision import tensors_in, writes_in_place
from geomattn.program.tracing import users_line, users_place

TorchFunction = Callable[[Tensor], Tensor]
_Call = tuple[Callable[..., object], tuple[object, ...], Mapping[str, object]]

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
        f"the function {does} a tensor ({name.strip('_')}) that depends on its input, is random or was "
        f"written into, but a map must hold at all points at once. {remedy}."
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


class _NoNumbersError(Exception):
    """A tensor depends on the input or on chance, or was written into."""


class _Origins:
    """The call that made each tensor, to be repeated on real ones if the function asks for its numbers.

    That lets a function test a mask, or read a scale, that it has computed from its weights.
    """

    def __init__(self) -> None:
        self._calls: dict[int, tuple[Tensor, int, _Call]] = {}

    def note(self, result: object, *call: *_Call) -> None:
        with torch._C.DisableTorchFunction():
            if not isinstance(result, FakeTensor) or result.is_inference():
                return
            given = tensors_in((*call[1], *call[2].values()))
            if all(each is not result and self._is_known(each) for each in given):
                self._calls[id(result)] = result, result._version, call

    def _is_known(self, tensor: Tensor) -> bool:
        """A write, even through a view, changes a tensor's version."""
        if not isinstance(tensor, FakeTensor):
            return True
        return id(tensor) in self._calls and self._calls[id(tensor)][1] == tensor._version

    def call_on_numbers(self, *call: *_Call) -> object:
        real: dict[int, object] = {}

        def run(func: Callable[..., object], *arguments: object) -> object:
            args, kwargs = tree_map_only(FakeTensor, numbers, arguments)
            return func(*args, **kwargs)

        def numbers(tensor: Tensor) -> object:
            if not self._is_known(tensor):
                raise _NoNumbersError
            if id(tensor) not in real:
                real[id(tensor)] = run(*self._calls[id(tensor)][2])
            return real[id(tensor)]

        with torch._C.DisableTorchFunction(), _disable_current_modes(), _WithoutChance():
            return run(*call)


class _WithoutChance(TorchDispatchMode):
    def __torch_dispatch__(
        self, func: torch._ops.OpOverload, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise _NoNumbersError
        return func(*args, **(kwargs or {}))


class _Watch(TorchFunctionMode):
    """Sees each call of PyTorch: it notes the weights and the user's line, and refuses what has no graph.

    An export's own stack traces hold only the methods that are named ``forward``.
    """

    def __init__(self) -> None:
        super().__init__()
        self._weight: Tensor | None = None
        self._example = torch.zeros(())
        self._origins = _Origins()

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
            try:
                return self._origins.call_on_numbers(func, args, kwargs)
            except _NoNumbersError:
                raise GeomattnError(f"{_reads_values(name)}{_current_line()}") from None
        with preserve_node_meta():
            set_stack_trace([_current_line()])
            if name == "__get__" and getattr(func, "__self__", None) is Tensor.data:
                func = Tensor.detach  # An export loses track of a weight's ``data``.
            result = func(*args, **kwargs)
        self._origins.note(result, func, args, kwargs)
        return result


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
