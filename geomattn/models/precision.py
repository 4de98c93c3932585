"""Running PyTorch code in one floating-point type, whatever the type of its weights and its casts."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from geomattn.errors import GeomattnError
from geomattn.models.nested import tensors_in

CASTS = {
    Tensor.double: torch.float64,
    Tensor.float: torch.float32,
    Tensor.half: torch.float16,
    Tensor.bfloat16: torch.bfloat16,
    Tensor.cdouble: torch.complex128,  # type: ignore[attr-defined]
    Tensor.cfloat: torch.complex64,  # type: ignore[attr-defined]
    Tensor.chalf: torch.complex32,
}
# These pick rows out of a large table, so it is their result that is converted.
_LOOKUPS = (torch.nn.functional.embedding, Tensor.__getitem__)
_VIEW_ATTRIBUTES = ("T", "mT", "H", "mH", "real", "imag", "data")


class Precision(TorchFunctionMode):
    """A weight is converted as it is used, so a model is neither changed nor held twice.

    ``substitutes`` maps a PyTorch function to one that is called in its place.
    """

    def __init__(self, dtype: torch.dtype, substitutes: Mapping[object, Callable] | None = None) -> None:
        super().__init__()
        self._dtype, self._substitutes = dtype, substitutes or {}

    def __torch_function__(
        self, func: Callable, types: object, args: tuple = (), kwargs: dict[str, object] | None = None
    ) -> object:
        name = getattr(func, "__name__", "")
        attribute = getattr(func, "__self__", func).__name__ if name == "__get__" else None
        if attribute == "dtype" and is_inexact(args[0]):
            return self._reported_type(args[0])
        is_setting_data = name == "__set__" and getattr(func, "__self__", None) is Tensor.data
        if is_setting_data and isinstance(args[0], torch.nn.Parameter):
            raise writing_a_weight("an assignment to .data")
        if name in ("__set__", "size", "dim") or (attribute and attribute not in _VIEW_ATTRIBUTES):
            return func(*args, **(kwargs or {}))
        return self._call(func, args, kwargs or {})

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.__exit__(None, None, None)
        try:
            yield
        finally:
            self.__enter__()

    def _reported_type(self, tensor: Tensor) -> torch.dtype:
        """What ``tensor.dtype`` answers. Modules compare that of their input with that of their weights."""
        return self._convert(tensor.dtype)

    def _call(self, func: Callable, args: tuple, kwargs: dict[str, object]) -> object:
        if func in CASTS:
            return _without_graph(args[0]).to(self._convert(CASTS[func]), **kwargs)
        prepare = _without_graph if func in _LOOKUPS else self._convert
        # The target of an in-place operation stays as it is: a write to a copy would be lost in silence.
        kept = int(writes_in_place(func))
        args = (*args[:kept], *map(prepare, args[kept:]))
        kwargs = {key: value if key == "out" else prepare(value) for key, value in kwargs.items()}
        if func in (torch.tensor, torch.full) and any(map(_overflows_float32, args)):
            kwargs = {"dtype": self._dtype} | kwargs  # A mask's finfo(dtype).min overflows the default type.
        result = self._substitutes.get(func, func)(*args, **kwargs)
        if isinstance(result, Tensor) and is_inexact(result):
            return self._converted_result(func, args, kwargs, result)
        return self._convert(result)

    def _converted_result(
        self, func: Callable, args: tuple, kwargs: dict[str, object], result: Tensor
    ) -> Tensor:
        if result.dtype.to_real().itemsize < self._dtype.itemsize:
            result = self._unrounded(func, args, kwargs, result)
        # A fresh torch.zeros(3) has to be converted now, or assignments to it would land in a copy.
        return self._convert(result)

    def _unrounded(self, func: Callable, args: tuple, kwargs: dict[str, object], rounded: Tensor) -> Tensor:
        """Repeat a call that chose a narrow type for itself, such as ``arange(3) / 7``."""
        dtype, tensors = self._convert(rounded.dtype), list(tensors_in((*args, *kwargs.values())))
        if func is Tensor.type:  # with a class such as torch.FloatTensor
            return args[0].to(rounded.device, dtype)
        if any(map(is_inexact, tensors)):
            return rounded
        if not tensors or func in (torch.tensor, torch.linspace, torch.logspace):
            return func(*args, **kwargs | {"dtype": dtype})

        def widened(value: object) -> object:
            if func is torch.where:  # Its condition has to stay boolean.
                return rounded.new_tensor(value, dtype=dtype) if isinstance(value, float | complex) else value
            return value.to(dtype) if isinstance(value, Tensor) else value

        return func(*map(widened, args), **{key: widened(value) for key, value in kwargs.items()})

    def _convert(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            value, dtype = _without_graph(value), self._convert(value.dtype)
            return value if value.dtype == dtype else value.to(dtype)
        if isinstance(value, torch.dtype) and is_inexact(value):
            return self._dtype.to_complex() if value.is_complex else self._dtype
        if type(value) is float and abs(value) == sys.float_info.max:  # a mask's torch.finfo(float64).min
            return math.copysign(torch.finfo(self._dtype).max, value)
        if type(value) in (list, tuple):
            return type(value)(map(self._convert, value))
        return value


def writing_a_weight(how: str) -> GeomattnError:
    return GeomattnError(
        f"the forward pass writes into a weight or a buffer, with {how}, and a measurement never changes a "
        "model. Turn that off: call .eval(), and remove any max_norm of an embedding or a layer."
    )


def is_inexact(value: object) -> bool:
    """Whether this is a floating-point or complex type, or a tensor of one."""
    dtype = value.dtype if isinstance(value, Tensor) else value
    return isinstance(dtype, torch.dtype) and (dtype.is_floating_point or dtype.is_complex)


def writes_in_place(func: Callable) -> bool:
    name = getattr(func, "__name__", "")
    return name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))


def _overflows_float32(value: object) -> bool:
    return type(value) is float and torch.finfo(torch.float32).max < abs(value) < math.inf


def _without_graph(value: Any) -> Any:
    """One weight that requires a gradient makes autograd keep every later activation and its derivatives.

    A tensor that `torch.func` has wrapped is left alone: the function itself may be taking its gradient.
    """
    if isinstance(value, Tensor) and value.requires_grad and torch.func.debug_unwrap(value) is value:
        return value.detach()
    return value
