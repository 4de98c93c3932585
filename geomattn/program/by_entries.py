"""A NumPy function without a rule, run by NumPy itself on arrays whose entries are single traced values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from geomattn.errors import GeomattnError
from geomattn.program.constant import object_array
from geomattn.program.traced import Traced, find_traced


def by_entries(
    function: Callable[..., Any], arguments: Sequence[object], options: Mapping[str, object]
) -> Traced | None:
    """None if the function needs numbers, writes into an argument, or gives anything but a traced array."""
    if options.get("order") in ("A", "K"):  # these ask how the floats would lie in memory
        return None
    try:
        given = [_entries(x) for x in arguments]
        named = {key: _entries(x) for key, x in options.items()}
        result = function(*given, **named)
    # NumPy's loops in C may go on after an entry has refused, which ends in a SystemError.
    except (GeomattnError, TypeError, ValueError, AttributeError, SystemError, RecursionError):
        return None
    if any(result is x for x in (*given[1:], *named.values())):  # NumPy 2.0 may fill a read-only `out`
        return None
    if not isinstance(result, Traced | np.ndarray) or (some := find_traced(result)) is None:
        return None
    traced = some.like(result).copy()
    if (
        arguments
        and isinstance(arguments[0], Traced)
        and isinstance(result, np.ndarray)
        and np.may_share_memory(result, given[0])
    ):
        return traced.taken_from(arguments[0], lambda array: function(array, *given[1:], **options))
    return traced


def _entries(argument: object) -> Any:
    if isinstance(argument, list | tuple) and find_traced(argument) is not None:
        return (list if isinstance(argument, list) else tuple)(map(_entries, argument))
    if not isinstance(argument, Traced):
        return argument
    if argument.is_boolean:
        raise TypeError("NumPy does not treat an array of objects as truth values")
    entries = object_array(argument.reshape(-1), argument.shape)
    entries.flags.writeable = False  # a write would not reach the traced array
    return entries
