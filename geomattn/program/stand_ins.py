"""Library functions that cannot be told of a traced array, and what stands in for them while a map runs.

NumPy hands most of its functions over to a traced array. `numpy.asarray`, SciPy's `softmax` and `math.exp`
do not, and an array from `numpy.zeros` cannot hold a traced entry. A map that trips on one of these is run
again with the names replaced. A stand-in calls the original for every other thread and library.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import CellType, FrameType
from typing import Any

import numpy as np

from geomattn.program.numpy_rules import RULES
from geomattn.program.operations import lifted
from geomattn.program.symbolic import Size
from geomattn.program.traced import Traced, find_traced

Function = Callable[..., Any]

_LIBRARIES = ("geomattn", "numpy", "scipy", "sympy", "mpmath", "torch")
_LOCK = threading.RLock()


def _as_traced(entries: object, dtype: object = None, *, copy: bool | None = None) -> Traced:
    (x,) = lifted(entries)
    if dtype is not None:
        converted = RULES["astype"](x, dtype)
        x = x if converted.is_boolean == x.is_boolean else converted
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
_ALLOCATORS = [name + like for name in ("zeros", "ones", "full", "empty") for like in ("", "_like")]
_ALLOCATORS += ["eye", "array", "copy", "tile"]


def is_users(frame: FrameType) -> bool:
    return is_users_module(frame.f_globals)


def is_users_module(namespace: dict[str, Any]) -> bool:
    """Whether it is neither geomattn's, nor of a library that it knows, nor Python's own."""
    package = str(namespace.get("__name__")).partition(".")[0]
    return package not in _LIBRARIES and package not in sys.stdlib_module_names


def traceable(function: Function) -> Function:
    """The rule for a function of SciPy that is itself given as a map. Any other function as it is."""
    if isinstance(function, functools.partial):
        return functools.partial(traceable(function.func), *function.args, **function.keywords)
    special = sys.modules.get("scipy.special")
    rules = (
        rule for name, rule in _ON_TRACED["scipy.special"].items() if getattr(special, name, None) is function
    )
    return next(rules, function)


@contextlib.contextmanager
def standing_in(
    some: Traced, namespaces: Iterable[dict[str, Any]], cells: Iterable[CellType], *, allocators: bool
) -> Iterator[None]:
    """Replace the functions in their own modules, and wherever else they are held among these.

    With ``allocators``, the arrays of floats that the map makes or copies are traced too.
    """
    threads = {threading.get_ident()}

    def writable(array: Any) -> object:
        is_ours = threading.get_ident() in threads and is_users(sys._getframe(2))
        return (
            some.like(array) if is_ours and isinstance(array, np.ndarray) and array.dtype == float else array
        )

    class Copyable(np.ndarray):
        def copy(self, order: Any = "C") -> Any:
            return writable(np.asarray(self).copy(order))

    def replacement(value: object) -> object:
        if allocators and type(value) is np.ndarray and value.dtype == float:
            return value.view(Copyable)
        return stand_ins.get(id(value), value)

    def make_plain(namespace: dict[str, Any]) -> None:
        """The map may have stored an array that it made, as a mask that is built on first use."""
        for name, value in namespace.copy().items():
            if type(value) is Copyable:
                namespace[name] = np.asarray(value)
            elif isinstance(value, Traced) and (constant := value.unmasked.constant) is not None:
                entries = np.array(constant.entries, dtype=bool if value.is_boolean else None)
                namespace[name] = (
                    entries if value.masked is None else np.where(value.masked, -np.inf, entries)
                )

    with _LOCK, contextlib.ExitStack() as undo:
        modules = {name: vars(sys.modules[name]) for name in _ON_TRACED if name in sys.modules}
        rules = {
            own[f]: rule for name, own in modules.items() for f, rule in _ON_TRACED[name].items() if f in own
        }
        makers = {getattr(np, f): getattr(np, f.replace("empty", "zeros")) for f in _ALLOCATORS if allocators}
        stand_ins = {
            id(f): _stand_in(makers.get(f, f), rules.get(f), writable if f in makers else None)
            for f in (*rules, *makers)
        }
        for namespace in (*modules.values(), *namespaces):
            if allocators:
                undo.callback(make_plain, namespace)
            for name, value in namespace.copy().items():
                if (new := replacement(value)) is not value:
                    undo.callback(_put_back, namespace, name, new, value)
                    namespace[name] = new
        for cell in cells:
            with contextlib.suppress(ValueError):  # it is empty
                if (new := replacement(value := cell.cell_contents)) is not value:
                    undo.callback(_put_back_in_cell, cell, new, value)
                    cell.cell_contents = new
        undo.callback(threads.clear)  # the map may have kept a stand-in
        yield


def _put_back(namespace: dict[str, Any], name: str, stand_in: object, original: object) -> None:
    if namespace.get(name) is stand_in:
        namespace[name] = original


def _put_back_in_cell(cell: CellType, stand_in: object, original: object) -> None:
    if cell.cell_contents is stand_in:
        cell.cell_contents = original


def _stand_in(
    original: Function, rule: Function | None, after: Callable[[object], object] | None
) -> Function:
    @functools.wraps(original)
    def stand_in(*arguments: object, **options: object) -> object:
        if rule is not None and is_users(sys._getframe(1)) and find_traced(arguments[:1]) is not None:
            return rule(*lifted(arguments[0]), *arguments[1:], **options)
        if len(arguments) == 1 and isinstance(arguments[0], Size) and original.__name__ in ("sqrt", "log"):
            return getattr(arguments[0], original.__name__)()
        result = original(*arguments, **options)
        return result if after is None else after(result)

    return stand_in
