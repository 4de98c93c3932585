"""Running PyTorch code in one floating-point type, whatever the type of its weights and its casts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_CASTS = (Tensor.double, Tensor.float, Tensor.half, Tensor.bfloat16)
# These pick rows out of a large table, so it is their result that is converted.
_LOOKUPS = (torch.nn.functional.embedding, Tensor.__getitem__)


class Precision(TorchFunctionMode):
    """A weight is converted as it is used, so a model is neither changed nor held twice.

    ``substitutes`` maps a PyTorch function to one that is called in its place.
    """

    def __init__(self, dtype: torch.dtype, substitutes: Mapping[Any, Callable] | None = None) -> None:
        super().__init__()
        self._dtype, self._substitutes = dtype, substitutes or {}

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in ("__get__", "__set__", "size", "dim"):
            return func(*args, **kwargs)
        if func in _CASTS:
            return args[0].to(self._dtype)
        if func not in _LOOKUPS:
            # The target of an in-place operation stays as it is: a write to a copy would be lost in silence.
            kept = int(name == "__setitem__" or (name.endswith("_") and not name.endswith("__")))
            args = (*args[:kept], *map(self._convert, args[kept:]))
            kwargs = {key: self._convert(value) for key, value in kwargs.items()}
        # A fresh torch.zeros(3) has to be converted now, or assignments to it would land in a copy.
        return self._convert(self._substitutes.get(func, func)(*args, **kwargs))

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.__exit__(None, None, None)
        try:
            yield
        finally:
            self.__enter__()

    def _convert(self, value: Any) -> Any:
        if isinstance(value, torch.nn.Parameter):
            value = value.detach()
        if isinstance(value, Tensor) and value.is_floating_point() and value.dtype != self._dtype:
            return value.to(self._dtype)
        if isinstance(value, torch.dtype) and value.is_floating_point:
            return self._dtype
        if type(value) in (list, tuple):
            return type(value)(map(self._convert, value))
        return value
