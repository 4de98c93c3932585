"""Shapes, whose sizes may be symbols, and the rearrangements that only move entries about."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import sympy

from geomattn.errors import GeomattnError

# Each size is an int or a SymPy expression.
Shape = tuple[Any, ...]

_IN_NUMPY: dict[str, Callable[..., np.ndarray]] = {
    "index": lambda index, array: array[index],
    "reshape": lambda shape, array: array.reshape(shape),
    "transpose": lambda axes, array: array.transpose(axes),
    "broadcast": lambda shape, array: np.broadcast_to(array, shape),
    "concatenate": lambda axis, *arrays: np.concatenate(arrays, axis),
    "stack": lambda axis, *arrays: np.stack(arrays, axis),
}


@dataclass(frozen=True, eq=False)
class Move:
    """A NumPy operation as data. ``argument`` is its index, shape, order of axes or axis."""

    kind: Literal["index", "reshape", "transpose", "broadcast", "concatenate", "stack"]
    argument: Any

    def __call__(self, *arrays: np.ndarray) -> np.ndarray:
        return _IN_NUMPY[self.kind](self.argument, *arrays)

    @property
    def keeps_order(self) -> bool:
        """Whether the flattened array stays as it is."""
        return self.kind == "reshape" or (self.kind == "index" and all(map(_takes_all, self.argument)))

    def shape(self, shapes: Sequence[Shape]) -> Shape:
        if self.kind in ("reshape", "broadcast"):
            return self.argument
        if self.kind == "transpose":
            return tuple(shapes[0][axis] for axis in self.argument)
        return _indexed(shapes[0], self.argument) if self.kind == "index" else self._joined(shapes)

    def _joined(self, shapes: Sequence[Shape]) -> Shape:
        axis, is_new = self.argument, self.kind == "stack"
        rests = {(len(shape), shape[:axis], shape[axis + (not is_new) :]) for shape in shapes}
        if len(rests) > 1:
            which = "be equal" if is_new else f"agree on all axes but {axis}"
            listed = ", ".join(map(str, shapes))
            raise GeomattnError(f"cannot {self.kind} shapes [{listed}]: they must {which}.")
        _, before, after = rests.pop()
        return (*before, len(shapes) if is_new else sum(shape[axis] for shape in shapes), *after)


def is_symbolic(shape: Shape) -> bool:
    return not all(isinstance(size, int) for size in shape)


def require_known(shape: Shape, what: str) -> None:
    if is_symbolic(shape):
        raise GeomattnError(f"{what} needs known sizes, and not {shape}: it has no formula for all sizes.")


def broadcast(*shapes: Shape) -> Shape:
    """NumPy's rule. A symbolic size matches only itself, and 1."""
    if all(shape in (shapes[0], ()) for shape in shapes):
        return shapes[0]
    columns = [set(sizes) - {1} for sizes in itertools.zip_longest(*(s[::-1] for s in shapes), fillvalue=1)]
    if any(len(sizes) > 1 for sizes in columns):
        raise GeomattnError(
            f"cannot combine shapes {' and '.join(map(str, shapes))} entry by entry. "
            "From the last axis back, their sizes must be equal or 1."
        )
    return tuple(sizes.pop() if sizes else 1 for sizes in reversed(columns))


def read_axes(axes: object, ndim: int) -> tuple[int, ...]:
    """One axis or several, counted from 0. None stands for all."""
    try:
        return np.lib.array_utils.normalize_axis_tuple(range(ndim) if axes is None else axes, ndim)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise GeomattnError(
            f"an array with {ndim} axes has no axis {axes!r:.40}, or it is repeated."
        ) from None


def read_shape(shape: Any) -> Shape:
    sizes = shape if isinstance(shape, Sequence | np.ndarray) else [shape]
    return tuple(x if isinstance(x, sympy.Expr) and not x.is_number else operator.index(x) for x in sizes)


def reshaped(old: Shape, given: object) -> Shape:
    """The new shape, with a size of −1 filled in."""
    new, size = read_shape(given), math.prod(old)
    if new.count(-1) == 1 and (known := -math.prod(new)) != 0:
        rest = sympy.S(size) / known if is_symbolic((size, known)) else size // known
        new = read_shape([rest if each == -1 else each for each in new])
    if math.prod(new) != size or any(isinstance(each, int) and each < 0 for each in new):
        raise GeomattnError(f"cannot reshape an array of shape {old} into {given}: the sizes differ.")
    return new


def read_index(index: object) -> tuple[object, ...]:
    """A tuple, with copies of its arrays."""
    items = index if isinstance(index, tuple) else (index,)
    return tuple(_index_array(x) if isinstance(x, list | tuple | range | np.ndarray) else x for x in items)


def _index_array(item: object) -> np.ndarray:
    array = np.array(item)
    return array if array.size else array.astype(int)


def places(shape: Shape, start: int = 0) -> np.ndarray:
    """The entries' numbers, in which a move shows where each entry goes."""
    require_known(shape, "to pick, mask or assign single entries")
    return np.arange(start, start + math.prod(shape)).reshape(shape)


def _takes_all(item: object) -> bool:
    return item is None or item is Ellipsis or (isinstance(item, slice) and item == slice(None))


def index_items(shape: Shape, index: tuple[Any, ...]) -> list[Any]:
    """An item for each axis, and None for each new one."""
    used = sum(item is not None and item is not Ellipsis for item in index)
    if used > len(shape):
        raise GeomattnError(f"an array of shape {shape} takes no more than {len(shape)} indices.")
    whole = index if any(item is Ellipsis for item in index) else (*index, Ellipsis)
    return [
        x for item in whole for x in ([slice(None)] * (len(shape) - used) if item is Ellipsis else [item])
    ]


def window(item: object, size: Any) -> Shape | None:
    """The offset and length of the run that an index takes, if it takes one at every value of the size.

    So of N + 1 entries it may take the first or last, or the others, but of N entries only all.
    """
    if isinstance(item, slice) and item.step in (None, 1):
        ends = item.indices(size)[:2] if isinstance(size, int) else (item.start or 0, item.stop)
        start, stop = (size if end is None else _from_start(end, size) for end in ends)
    elif isinstance(item, int | np.integer | sympy.Expr) and not isinstance(item, bool):
        start = _from_start(item, size)
        stop = start + 1
    else:
        return None
    counts = [sympy.expand(run).as_coefficients_dict().values() for run in (start, stop - start, size - stop)]
    is_run = stop != start and all(count.is_Integer and count >= 0 for each in counts for count in each)
    return read_shape([start, stop - start]) if is_run else None


def _from_start(place: Any, size: Any) -> Any:
    return place + size if sympy.S(place).could_extract_minus_sign() else place


def _indexed(shape: Shape, index: tuple[Any, ...]) -> Shape:
    if not is_symbolic(shape):
        return np.shape(np.broadcast_to(False, shape)[index])
    sizes = iter(shape)
    result: list[object] = []
    for item in index_items(shape, index):
        size = 1 if item is None else next(sizes)
        if _takes_all(item):
            result.append(size)
        elif isinstance(size, int) and isinstance(item, int | slice):
            result += np.empty(size, bool)[item].shape
        elif (run := window(item, size)) is not None:
            result += run[1:] if isinstance(item, slice) else []
        else:
            raise GeomattnError(f"the index {item} picks entries, so it needs known sizes, and not {shape}.")
    return tuple(result)
