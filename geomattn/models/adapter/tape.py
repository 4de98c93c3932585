"""A record of the ATen operations of a forward pass, as a graph in which nothing is written in place."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count
from typing import Any, NamedTuple
from weakref import WeakSet

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakTensorKeyDictionary

from geomattn.errors import GeomattnError
from geomattn.models.nested import mapped, tensors_in
from geomattn.models.precision import writing_a_weight

_RESHAPES = ("view", "_unsafe_view", "_reshape_alias", "squeeze", "unsqueeze", "alias", "detach")
# These are marked as random, for a dropout or a noise that evaluation turns off.
_ONLY_IN_TRAINING = ("_scaled_dot_product", "_cudnn_rnn", "rrelu")
_NUMBERS = count()


class Call(NamedTuple):
    """A module's call, with a `Tape.snapshot` of each tensor among its arguments."""

    path: str
    module: nn.Module
    args: tuple
    kwargs: dict[str, object]


@dataclass(eq=False, repr=False)
class Node:
    """A tensor, and the operation that made it. A leaf has no ``name``; a weight has the name "weight".

    A value that is cheap to compute again, or large, is not ``held``. ``newer`` is what a write left.
    """

    name: str
    shape: torch.Size
    compute: Callable[..., Tensor] = torch.clone
    args: tuple = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    calls: tuple[Call, ...] = ()
    held: Tensor | None = None
    is_view: bool = False
    newer: Node | None = None
    number: int = field(default_factory=lambda: next(_NUMBERS))

    def __post_init__(self) -> None:
        self.parents: list[Node] = []
        mapped((self.args, self.kwargs), Node, self.parents.append)
        of_a_weight = (self.is_view or self.name == "_to_copy") and self.parents[0].is_weight
        self.is_weight: bool = self.name == "weight" or of_a_weight

    def value(self) -> Tensor:
        if self.held is not None:
            return self.held
        args, kwargs = mapped((self.args, self.kwargs), Node, Node.value)
        return self.compute(*args, **kwargs)


def ancestors(last: Node, follow: Callable[[Node], bool] = lambda _: True) -> set[Node]:
    """``last`` and all but the weights that it was computed from, through the nodes that ``follow`` takes."""
    found, waiting = set(), [last]
    while waiting:
        if (node := waiting.pop()) not in found and not node.is_weight and follow(node):
            found.add(node)
            waiting += node.parents
    return found


class Tape(TorchDispatchMode):
    """Calls `noticed` with each node. A view is a reshape, a permute, a slice or a select, if it can be.

    A write into a weight of ``model``, or into one of ``guarded``, is refused.
    """

    def __init__(self, model: nn.Module, guarded: Iterable[Tensor] = ()) -> None:
        super().__init__()
        self.nodes: list[Node] = []
        self.calls: tuple[Call, ...] = ()
        self._weights = {_memory(weight) for weight in model.parameters() if weight.numel()}
        self._guarded = self._weights | {_memory(tensor) for tensor in guarded if tensor.numel()}
        self._node_of = WeakTensorKeyDictionary()
        self._snapshots: WeakSet[Node] = WeakSet()
        self._is_forgetting = False
        self.drawn_by: str | None = None  # the first operation that drew an array of random numbers

    def noticed(self, node: Node) -> None:
        raise NotImplementedError

    def forget(self) -> None:
        """Start again after this operation, so that a long pass holds one block at a time."""
        self._is_forgetting = True

    def snapshot(self, tensor: Tensor) -> Node:
        """A leaf that keeps the value that ``tensor`` has now, and none of its history."""
        self._snapshots.add(node := Node("", tensor.shape, held=tensor))
        return node

    def node(self, tensor: Tensor) -> Node:
        """What ``tensor`` holds now."""
        if (node := self._node_of.get(tensor)) is None:
            name = "weight" if _memory(tensor) in self._weights else ""
            node = self._node_of[tensor] = Node(name, tensor.shape, held=tensor)
        return self._current(node)

    def __torch_dispatch__(
        self, func: torch._ops.OpOverload, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        with torch._C.DisableTorchFunction():
            result = self._record(func, args, kwargs or {})
            if not self.drawn_by and _draws(func, result):
                self.drawn_by = func.overloadpacket.__name__
        if self._is_forgetting:
            self.nodes, self._node_of, self._is_forgetting = [], WeakTensorKeyDictionary(), False
        return result

    def _record(self, func: torch._ops.OpOverload, args: tuple, kwargs: dict[str, Any]) -> object:
        name = func.overloadpacket.__name__
        parts, options = mapped((args, kwargs), Tensor, self.node)
        in_place = name.endswith("_") and isinstance(args[0], Tensor)
        if any(
            _memory(target) in self._guarded
            for target in tensors_in(args[0] if in_place else kwargs.get("out"))
        ):
            raise writing_a_weight(name)
        if in_place:
            return self._record_write(func, args, kwargs, parts, options)
        result = func(*args, **kwargs)
        is_view, start = (func.is_view or name in _RESHAPES) and name != "lift_fresh", 0
        for place, tensor in enumerate(result if isinstance(result, list | tuple) else [result]):
            if not isinstance(tensor, Tensor):
                continue
            if name in ("split", "split_with_sizes", "unsafe_split"):
                axis = args[2] if len(args) > 2 else 0
                stop = start + tensor.shape[axis]
                node = self._view("slice", tensor.shape, parts[0], axis, start, stop, 1)
                start = stop
            elif name == "unbind":
                node = self._view("select", tensor.shape, parts[0], args[1] if len(args) > 1 else 0, place)
            elif is_view and (plain := _plain_view(name, tensor.shape, *parts)):
                node = self._view(plain[0], tensor.shape, parts[0], *plain[1:])
            else:
                # Only the first result of an operation has its name, since rules know no other.
                label = f"{name}[{place}]" if place else name
                node = Node(label, tensor.shape, func, parts, options, self.calls, is_view=is_view)
                if not (node.is_weight or (is_view and tensor is result)):
                    node.held = tensor
                self._add(node)
            self._node_of[tensor] = node
        return result

    def _record_write(
        self, func: torch._ops.OpOverload, args: tuple, kwargs: dict, parts: tuple, options: dict
    ) -> object:
        name, root = func.overloadpacket.__name__[:-1], parts[0]
        while root.is_view:
            root = root.args[0]
        for node in (root, *self._snapshots):
            if node.held is not None and _memory(node.held) == _memory(args[0]):
                node.held = node.held.clone()
        result = func(*args, **kwargs)
        name = "reshape" if name in _RESHAPES else name
        node = self._add(Node(name, args[0].shape, partial(_on_a_copy, func), parts, options, self.calls))
        if torch.Tag.inplace_view in func.tags:  # It changes this tensor's shape, and no entry.
            self._node_of[args[0]] = node
        else:
            self._write(parts[0], node)
        return result

    def _write(self, target: Node, written: Node) -> None:
        if not target.is_view:
            target.newer = written
            return
        whole, *where = target.args
        args: tuple
        if target.name == "reshape":
            name, args = "reshape", (written, whole.shape)
        elif target.name == "permute":
            name, args = "permute", (written, [where[0].index(axis) for axis in range(len(whole.shape))])
        else:
            name, args = f"{target.name}_scatter", (whole, written, *where)
        compute = getattr(torch, name, partial(_unknown_write, target.name))
        self._write(whole, self._add(Node(name, whole.shape, compute, args, calls=self.calls)))

    def _current(self, node: Node) -> Node:
        if node.is_view and (whole := self._current(node.args[0])) is not node.args[0]:
            args = (whole, *node.args[1:])
            return self._add(
                Node(node.name, node.shape, node.compute, args, node.kwargs, self.calls, None, True)
            )
        while node.newer:
            node = node.newer
        return node

    def _view(self, name: str, shape: torch.Size, *args: object) -> Node:
        return self._add(Node(name, shape, getattr(torch.ops.aten, name), args, {}, self.calls, None, True))

    def _add(self, node: Node) -> Node:
        self.nodes.append(node)
        self.noticed(node)
        return node


def _draws(func: torch._ops.OpOverload, result: object) -> bool:
    """One number is let pass: models draw it to skip a layer in training, and then ignore it."""
    name = func.overloadpacket.__name__
    may_draw = torch.Tag.nondeterministic_seeded in func.tags and not name.startswith(_ONLY_IN_TRAINING)
    return may_draw and any(tensor.numel() > 1 for tensor in tensors_in(result))


def _plain_view(name: str, shape: torch.Size, whole: Node, *args: Any) -> tuple | None:
    rank = len(shape)
    if name in _RESHAPES and shape.numel() == whole.shape.numel():
        return None if args and isinstance(args[0], torch.dtype) else ("reshape", shape)
    if name == "permute":
        return "permute", [axis % rank for axis in args[0]]
    if name in ("t", "transpose") and rank:
        order, (first, second) = list(range(rank)), args or (0, -1)
        order[first], order[second] = order[second], order[first]
        return "permute", order
    if name == "slice":
        return "slice", *chain(args, (0, None, None, 1)[len(args) :])
    return None


def _memory(tensor: Tensor) -> int | None:
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else None


def _on_a_copy(func: Callable[..., Tensor], target: Tensor, *args: object, **kwargs: object) -> Tensor:
    return func(target.clone(), *args, **kwargs)


def _unknown_write(view: str, *_: object) -> Tensor:
    raise GeomattnError(
        f"the model writes in place through {view}, which a scan cannot follow. Write it out of place."
    )
