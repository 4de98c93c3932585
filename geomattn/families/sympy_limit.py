"""A limit on the work of a SymPy routine that has none of its own.

SymPy cannot work for long without making an expression, walking one, or doing arithmetic on polynomials.
While a limited task runs, the few functions that all of those pass through are wrapped in a counter. That
needs no clock, signal or thread, and leaves Python's hooks to debuggers, profilers and coverage tools.
"""

from __future__ import annotations

import inspect
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

import sympy
from sympy.polys import densearith, densebasic, galoistools
from sympy.polys.rings import PolyElement

from geomattn.families.region import NoStructure

T = TypeVar("T")

# ``work_limit`` counts FLINT's products of two terms. A step, about one call in SymPy, takes 100 of those.
STEPS_PER_PRODUCT = 0.01


class Exhausted(NoStructure):
    """The limit was reached."""


class _Stop(BaseException):
    """Not an ``Exception``, because SymPy catches those and tries something else."""


@dataclass
class _Allowance:
    steps: float


_ALLOWANCE: ContextVar[_Allowance | None] = ContextVar("allowance", default=None)


def within_steps(limit: float, task: Callable[[], T]) -> T:
    """Run ``task``, and raise `Exhausted` after ``limit`` steps. A limited task inside it has its own."""
    token = _ALLOWANCE.set(_Allowance(limit))
    try:
        with _COUNTERS.in_place() if limit < math.inf else nullcontext():
            return task()
    except _Stop:
        raise Exhausted from None
    finally:
        _ALLOWANCE.reset(token)


def _is_importing() -> bool:
    """Whether the task is running a module, which must not be left half made."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not within_steps.__code__:
        if frame.f_code.co_name == "<module>":
            return True
        frame = frame.f_back
    return False


def _counted(
    function: Callable[..., T], steps: int, size: Callable[..., int] | None = None
) -> Callable[..., T]:
    """The same function, which first spends some steps, and one more for each unit of its arguments' size."""

    def counted(*arguments: object, **options: object) -> T:
        if (allowance := _ALLOWANCE.get()) is not None:
            allowance.steps -= steps if size is None else steps + size(*arguments)
            if allowance.steps < 0 and not _is_importing():
                raise _Stop
        return function(*arguments, **options)

    return counted


def _pairs_of_terms(left: PolyElement, right: object) -> int:
    return len(left) * (len(right) if isinstance(right, PolyElement) else 1)


class _Counters:
    """Counters for SymPy's functions, which take their place while any thread has a limited task."""

    def __init__(self, *counters: tuple[object, str, object]) -> None:
        self._counters = counters
        self._originals = [(owner, name, vars(owner)[name]) for owner, name, _ in counters]
        self._lock, self._tasks = threading.Lock(), 0

    @contextmanager
    def in_place(self) -> Iterator[None]:
        try:
            self._add_tasks(1)
            yield
        finally:
            self._add_tasks(-1)

    def _add_tasks(self, count: int) -> None:
        with self._lock:
            was_idle, self._tasks = not self._tasks, self._tasks + count
            if was_idle or not self._tasks:
                for owner, name, function in self._counters if self._tasks else self._originals:
                    setattr(owner, name, function)


# The steps are about the number of calls that SymPy makes for each call of these.
_COUNTERS = _Counters(
    (sympy.Basic, "__new__", staticmethod(_counted(sympy.Basic.__new__, 40))),
    (sympy.Basic, "args", property(_counted(sympy.Basic.args.fget, 7))),
    (PolyElement, "__init__", _counted(PolyElement.__init__, 10)),
    (PolyElement, "__mul__", _counted(PolyElement.__mul__, 0, _pairs_of_terms)),
    (PolyElement, "leading_expv", _counted(PolyElement.leading_expv, 3, lambda terms: len(terms) // 8)),
    (densebasic, "dmp_zero_p", _counted(densebasic.dmp_zero_p, 3)),
    (densearith, "dup_degree", _counted(densearith.dup_degree, 3)),
    (densearith, "dup_strip", _counted(densearith.dup_strip, 3, len)),
    (galoistools, "gf_strip", _counted(galoistools.gf_strip, 3, len)),
)
