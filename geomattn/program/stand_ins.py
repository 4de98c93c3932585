"""Library functions that cannot be told of a traced array, and what stands in for them while a map runs.

NumPy hands most of its functions over to a traced array. `numpy.asarray`, SciPy's `softmax` and `math.exp`
do not, and an array from `numpy.zeros` cannot hold a traced entry. A map that trips on one of these is run
again with the names replaced. A stand-in calls the original for every other thread and library.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import CellType, FrameType
from typing import Any

import numpy as np

from geomattn.program.numpy_rules import RULES
from geomattn.program.operations import lifted
from geomattn.program.traced import Traced, find_traced

Function = Callable[..., Any]

_LIBRARIES = ("geomattn", "numpy", "scipy", "sympy", "mpmath", "torch")
_LOCK = threading.RLock()


def _as_traced(entries: object, dtype: object = None, *, copy: bool | None = None) -> Traced:
    (x,) = lifted(entries)
    if dtype is not None and dtype is not object:
        RULES["astype"](x, dtype)
    return x.copy() if copy else x


_ON_TRACED: dict[str, dict[str, Function]] = {
    "numpy": {
        "array": functools.partial(_as_traced, copy=True),
        **{name: functools.partial(_as_traced) for name in ("asarray", "asanyarray", "ascontiguousarray")},
    },
    "scipy.special": {name: RULES[name] for name in ("softmax", "log_softmax", "logsumexp", "softplus")},
    "math": {name: RULES[name] for name in ("exp", "log1p", "sqrt", "sin", "cos", "tan", "tanh", "erf")}
    | {"log": lambda x, base=None: x.apply("log") / (1 if base is None else x.like(base).apply("log"))},
}
_ALLOCATORS = ("zeros", "ones", "full", "empty", "eye", "zeros_like", "ones_like", "full_like", "empty_like")


def is_users(frame: FrameType) -> bool:
    """Whether the code is neither geomattn's, nor of a library that it knows, nor Python's own."""
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    is_standard = Path(frame.f_code.co_filename).parent == Path(sysconfig.get_path("stdlib"))
    return package not in _LIBRARIES and not is_standard


@contextlib.contextmanager
def standing_in(
    some: Traced, namespaces: Iterable[dict[str, Any]], cells: Iterable[CellType], *, allocators: bool
) -> Iterator[None]:
    """Replace the functions in their own modules, and wherever else they are held among these."""
    with _LOCK, contextlib.ExitStack() as undo:
        modules = {name: vars(sys.modules[name]) for name in _ON_TRACED if name in sys.modules}
        found = [(own.get(f), rule) for name, own in modules.items() for f, rule in _ON_TRACED[name].items()]
        stand_ins = {id(function): _on_traced(function, rule) for function, rule in found if function}
        for name in _ALLOCATORS if allocators else ():
            stand_ins[id(getattr(np, name))] = _allocating(getattr(np, name.replace("empty", "zeros")), some)
        for namespace in (*modules.values(), *namespaces):
            for name, value in [item for item in namespace.copy().items() if id(item[1]) in stand_ins]:
                undo.callback(namespace.__setitem__, name, value)
                namespace[name] = stand_ins[id(value)]
        for cell in cells:
            with contextlib.suppress(ValueError, KeyError):  # it is empty, or holds something else
                value = cell.cell_contents
                cell.cell_contents = stand_ins[id(value)]
                undo.callback(setattr, cell, "cell_contents", value)
        yield


def _on_traced(original: Function, rule: Function) -> Function:
    @functools.wraps(original)
    def stand_in(*arguments: object, **options: object) -> object:
        if is_users(sys._getframe(1)) and find_traced(arguments[:1]) is not None:
            return rule(*lifted(arguments[0]), *arguments[1:], **options)
        return original(*arguments, **options)

    return stand_in


def _allocating(original: Function, some: Traced) -> Function:
    thread = threading.get_ident()

    @functools.wraps(original)
    def stand_in(*arguments: object, **options: object) -> object:
        array = original(*arguments, **options)
        is_ours = threading.get_ident() == thread and is_users(sys._getframe(1))
        return some.like(array) if is_ours and array.dtype == float else array

    return stand_in
