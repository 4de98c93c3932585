"""Walking the arguments of a PyTorch call, where tensors may lie in lists, tuples and dictionaries."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor


def mapped(value: Any, kind: type, function: Callable) -> Any:
    """``value``, with ``function`` applied to each ``kind`` in its lists, tuples and dictionaries."""
    if isinstance(value, kind):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)(mapped(part, kind, function) for part in value)
    if type(value) is dict:
        return {key: mapped(part, kind, function) for key, part in value.items()}
    return value


def tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for part in value:
            yield from tensors_in(part)
