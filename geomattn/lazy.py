"""A cached property without a lock."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class lazy(Generic[Value]):
    """Computed on first use, then kept. A failed or interrupted computation keeps nothing.

    In Python 3.11 ``functools.cached_property`` holds one lock for all instances of a class,
    so one slow manifold would stall every other thread.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__, self.__module__ = compute.__doc__, compute.__module__  # so that doctest finds it

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return instance.__dict__.setdefault(self._name, self._compute(instance))


def without_caches(instance: object) -> dict[str, Any]:
    """The state to pickle: all but the lazy values, which may hold FLINT objects."""
    owner = type(instance)
    return {k: v for k, v in vars(instance).items() if not isinstance(getattr(owner, k, None), lazy)}
