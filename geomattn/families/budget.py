"""A limit on the work of a SymPy routine that has none of its own."""

from __future__ import annotations

import inspect
import math
import sys
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

from geomattn.families.region import NoStructure

T = TypeVar("T")

# ``work_limit`` counts FLINT's products of two terms, and a call in SymPy takes about 100 times as long.
CALLS_PER_PRODUCT = 0.01


class Exhausted(NoStructure):
    """The limit was reached."""


class _Stop(BaseException):
    """Not an ``Exception``, because SymPy catches those and tries something else."""


def within_calls(limit: float, task: Callable[[], T]) -> T:
    """Run ``task``, and raise `Exhausted` after ``limit`` Python function calls.

    Counting calls needs no signal, thread or process, so it works in any thread and leaves nothing running.
    """
    if limit == math.inf:
        return task()
    left = limit

    def count(frame: FrameType, event: str, argument: object) -> None:
        nonlocal left
        left -= 1
        # Python discards an exception raised in a finaliser, and the tracer with it. Generators and code
        # outside SymPy may be running as finalisers, or hold the import lock.
        if (
            left < 0
            and not frame.f_code.co_flags & inspect.CO_GENERATOR
            and frame.f_globals.get("__name__", "").startswith(("sympy.core.", "sympy.polys."))
            and not _importing(frame)
        ):
            raise _Stop

    previous = sys.gettrace()
    sys.settrace(count)
    try:
        return task()
    except _Stop:
        raise Exhausted from None
    finally:
        sys.settrace(previous)


def _importing(frame: FrameType | None) -> bool:
    """Whether SymPy is building state that lasts: a module, or its table of Meijer G-functions."""
    while frame is not None and frame.f_code is not within_calls.__code__:
        if frame.f_code.co_name in ("<module>", "_create_lookup_table"):
            return True
        frame = frame.f_back
    return False
