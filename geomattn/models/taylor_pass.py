"""One call of a PyTorch function on tensors that carry Taylor series.

At a kernel without a rule the pass *gives up*: the function goes on to its end with plain numbers, so that it
can undo whatever it has set up, and the caller takes another route.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any

import torch
from torch import Tensor
from torch.overrides import enable_reentrant_dispatch
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakTensorKeyDictionary

from geomattn.models.jitter import Jitter, rounds
from geomattn.models.nested import mapped, tensors_in
from geomattn.models.taylor import LEADING, Arithmetic, Array
from geomattn.models.taylor_rules import RULES

# These read nothing but a shape and a type.
_FACTORIES = {
    "empty_like", "full_like", "ones_like", "zeros_like", "new_empty", "new_full", "new_ones", "new_zeros",
}  # fmt: skip


class Moving(Tensor):
    """A tensor that depends on the point. It has no memory of its own, so no kernel can read it unseen.

    Views share ``latest``, which names the one that was last written to. The others are then out of date.
    """

    array: Array
    owner: TaylorPass
    latest: list[object]
    stamp: object

    def __new__(cls, array: Array, owner: TaylorPass, base: Moving | None = None) -> Moving:
        self = Tensor._make_wrapper_subclass(
            cls, array.shape, dtype=array.series.dtype, device=array.series.device
        )
        self.array, self.owner, self.latest = array, owner, [None] if base is None else base.latest
        self.stamp = self.latest[0]
        return self

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: torch._ops.OpOverload, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        given = tensors_in((*args, *(kwargs or {}).values()))
        return next(each for each in given if isinstance(each, Moving)).owner.call(func, args, kwargs or {})

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]


class TaylorPass(TorchDispatchMode):
    """With a ``jitter``, each constant that the function computes gets a jittered twin.

    Without one, the derivatives keep their autograd graph.
    """

    def __init__(self, points: Tensor, directions: Tensor, jitter: Jitter | None = None) -> None:
        super().__init__()
        self._rules = Arithmetic(directions.shape[1], jitter)
        self._start = self._rules.start(points, directions)
        self._twins = WeakTensorKeyDictionary()
        self.gave_up = False

    def through(self, function: Callable[[Tensor], Tensor]) -> list[Tensor] | None:
        """The `Arithmetic.derivatives` of a function that gives a vector, or None if the pass gave up."""
        value = None
        # The other route meets the same failure, and explains it.
        with suppress(Exception), self:
            value = function(Moving(Array(self._start), self))
        usable = isinstance(value, Moving) and self._current(value) and not self.gave_up
        self.gave_up = True  # for any tensor that the function has kept
        if not usable:
            return None
        return self._rules.derivatives(self._rules.aligned(self._array(value).whole(), self._start)[0])

    def __torch_dispatch__(
        self, func: torch._ops.OpOverload, types: tuple, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise RuntimeError("the function draws random numbers")
        if Moving in types:
            return self.call(func, args, kwargs)
        with torch._C.DisableTorchFunction():
            result = func(*args, **kwargs)
            if self._rules.jitter and not self.gave_up and not func._schema.is_mutable:
                self._give_twin(self._rules.jitter, result, func, args, kwargs)
        return result

    def call(self, func: torch._ops.OpOverload, args: tuple, kwargs: dict) -> object:
        """Run a kernel of which some argument is `Moving`."""
        name = func.overloadpacket.__name__
        with torch._C.DisableTorchFunction():
            if not self.gave_up and name not in _FACTORIES:
                try:
                    return self._by_rule(name, func, args, kwargs)
                except Exception:  # whether there is no rule, or it does not cover these arguments
                    self.gave_up = True
            result = func(*mapped(args, Tensor, _plain), **mapped(kwargs, Tensor, _plain))
            if torch.Tag.inplace_view in func.tags:
                return _rewritten(args[0], Array(result[None, None, None]), func, args)
            return args[0] if name.endswith("_") else result

    def _by_rule(self, name: str, func: torch._ops.OpOverload, args: tuple, kwargs: dict) -> object:
        graph = not self._rules.jitter
        # Autograd detaches each result that it saves. A user's own detach is for the caller to catch.
        rule = RULES["alias" if graph and name == "detach" else name.removesuffix("_")]
        with enable_reentrant_dispatch() if graph else nullcontext(), no_dispatch():
            found = rule(self._rules, *mapped(args, Tensor, self._array), **kwargs)
        if name.endswith("_"):
            return _rewritten(args[0], found, func, args)
        base = args[0] if func.is_view else None
        if isinstance(found, Array):
            return Moving(found, self, base)
        return [Moving(array, self, base) for array in found]

    def _current(self, tensor: Moving) -> bool:
        return tensor.owner is self and tensor.stamp is tensor.latest[0]

    def _array(self, tensor: Any) -> Any:
        if isinstance(tensor, Moving) and self._current(tensor):
            return tensor.array
        if isinstance(tensor, Moving) or tensor.is_complex():
            raise NotImplementedError
        if not tensor.is_floating_point():
            return tensor
        twin = self._twin(tensor)
        return Array((tensor[None] if twin is tensor else torch.stack([tensor, twin]))[:, None, None])

    def _twin(self, tensor: Tensor) -> Tensor:
        """A write, through any view, leaves a tensor without its twin."""
        twin = self._twins.get(tensor)
        return tensor if twin is None or tensor.is_inference() or tensor._version else twin

    def _give_twin(
        self, jitter: Jitter, result: object, func: torch._ops.OpOverload, args: tuple, kwargs: dict
    ) -> None:
        if not isinstance(result, Tensor) or not (result.is_floating_point() or result.is_complex()):
            return
        twin = result
        if any(self._twin(tensor) is not tensor for tensor in tensors_in(args)):
            twin = func(*mapped(args, Tensor, self._twin), **kwargs)
        if rounds(func, args, result):
            twin = torch.mul(twin, jitter.factors_like(twin), out=torch.empty_like(twin))
        if twin is not result and twin.shape == result.shape:
            self._twins[result] = twin


def still_tokens(*tensors: Tensor) -> int:
    """How many places at the start of the last axis but one are known to stay, in all the tensors."""
    rows = [tensor.array.rows if isinstance(tensor, Moving) else None for tensor in tensors]
    return min(each.start if each and each.axis == -2 else 0 for each in rows)


def _rewritten(target: object, array: object, func: torch._ops.OpOverload, args: tuple) -> Moving:
    """The target of an operation in place, with its new contents."""
    if not (isinstance(target, Moving) and isinstance(array, Array)):
        raise NotImplementedError
    if torch.Tag.inplace_view in func.tags:
        with no_dispatch():
            func(*args)
    elif (array.shape, array.series.dtype) == (target.shape, target.dtype):
        target.stamp = target.latest[0] = object()
    else:
        raise NotImplementedError
    target.array = array
    return target


def _plain(tensor: Tensor) -> Tensor:
    """The value at the first point."""
    if not isinstance(tensor, Moving):
        return tensor
    first = tensor.array.map(lambda series: series[:1, :1, :1]).whole()
    return first[(0,) * LEADING].detach().clone(memory_format=torch.contiguous_format)
