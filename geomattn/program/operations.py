"""Array operations that are no primitives, written with the primitives."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.program.constant import as_array
from geomattn.program.moves import places, read_axes, require_known
from geomattn.program.steps import StatedBounds
from geomattn.program.traced import Axes, Picking, Traced, find_traced


def lifted(*arrays: object) -> list[Traced]:
    """All of them as traced arrays. One must be one already, or hold one."""
    some = find_traced(arrays)
    if some is None:
        raise GeomattnError(
            "in a map, only the arrays of an operation may depend on the input, not its options."
        )
    return [some.like(array) for array in arrays]


def reduced(x: Traced, along: Callable[[Traced, int], Traced], axis: Axes, keepdims: bool) -> Traced:
    """A reduction along one axis, over any number of axes."""
    if keepdims not in (True, False):
        raise GeomattnError(f"keepdims must be True or False, but is {keepdims!r:.40}. Give options by name.")
    axes = read_axes(axis, x.ndim)
    result = functools.reduce(along, sorted(axes, reverse=True), x).copy()
    return (
        result.reshape([1 if a in axes else size for a, size in enumerate(x.shape)]) if keepdims else result
    )


def total(
    x: Traced, axis: Axes = None, keepdims: bool = False, *, initial: object = None, where: object = None
) -> Traced:
    terms = x if where is None else x.like(where).broadcast_to(x.shape).where(x, 0)
    result = reduced(terms, Traced.sum_along, axis, keepdims)
    return result if initial is None else result + initial


def _count(x: Traced, axis: Axes, keepdims: bool, where: object) -> Traced | int:
    if where is None:
        return math.prod(x.shape[a] for a in read_axes(axis, x.ndim))
    return total(x.like(where).broadcast_to(x.shape).where(1, 0), axis, keepdims=keepdims)


def mean(x: Traced, axis: Axes = None, keepdims: bool = False, *, where: object = None) -> Traced:
    return total(x, axis, keepdims=keepdims, where=where) / _count(x, axis, keepdims, where)


def variance(
    x: Traced, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False, where: object = None
) -> Traced:
    centred = x - mean(x, axis, keepdims=True, where=where)
    squares = total(centred * centred, axis, keepdims=keepdims, where=where)
    return squares / (_count(x, axis, keepdims, where) - ddof)


def largest(x: Traced, axis: Axes = None, *, keepdims: bool = False, initial: object = None) -> Traced:
    result = reduced(x, Traced.largest, axis, keepdims)
    return result if initial is None else result.maximum(initial)


def smallest(x: Traced, axis: Axes = None, *, keepdims: bool = False) -> Traced:
    return (-largest(-x, axis, keepdims=keepdims)).typed_as(x)


def minimum(x: Traced, y: object) -> Traced:
    smaller = -(-x).maximum(x.negative_of(y))
    return smaller.typed_as(x.like(y)) if x.is_boolean else smaller


def clip(x: Traced, low: object = None, high: object = None) -> Traced:
    x = x.copy() if low is None else x.maximum(low)
    return x if high is None else minimum(x, high)


def product(x: Traced, axis: Axes = None, *, keepdims: bool = False) -> Traced:
    def along(array: Traced, a: int) -> Traced:
        return functools.reduce(Traced.__mul__, moveaxis(array, a, 0))

    return reduced(x, along, axis, keepdims)


def cumsum(x: Traced, axis: int | None = None) -> Traced:
    rows, axis = (x.reshape(-1), 0) if axis is None else (x, axis)
    require_known((rows.shape[axis],), "a running sum")
    return (rows.swapaxes(axis, -1) @ np.tri(rows.shape[axis]).T).swapaxes(axis, -1)


def norm(x: Traced, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False) -> Traced:
    is_vector = len(read_axes(axis, x.ndim)) == 1
    if ord is None or ord == (2 if is_vector else "fro"):
        return total(x * x, axis, keepdims=keepdims).apply("sqrt")
    if not is_vector or isinstance(ord, str) or ord <= 0:
        raise GeomattnError(
            f"a map can take a p-norm of a vector, or the Frobenius norm, but not ord={ord!r}."
        )
    if ord == math.inf:
        return largest(abs(x), axis, keepdims=keepdims)
    powers = x**ord if ord % 2 == 0 else abs(x) ** ord
    return total(powers, axis, keepdims=keepdims) ** (1 / sympy.Rational(str(ord)))


def moveaxis(x: Traced, source: Axes, destination: Axes) -> Traced:
    return x.transpose(np.moveaxis(np.empty((0, *range(1, x.ndim))), source, destination).shape)  # type: ignore[arg-type]


def sort(x: Traced, axis: int | None = -1) -> Traced:
    """Batcher's network: about log² n rounds, in each of which pairs of entries trade places if need be."""
    rows, axis = (x.reshape(-1), 0) if axis is None else (x.swapaxes(axis, -1), axis)
    require_known(rows.shape[-1:], "to sort")
    count = rows.shape[-1]
    own = np.arange(count)
    for level in range((count - 1).bit_length()):
        for partner in [own ^ ((2 << level) - 1), *(own ^ (1 << lower) for lower in reversed(range(level)))]:
            low = np.flatnonzero((own < partner) & (partner < count))
            left, right, rest = rows[..., low], rows[..., partner[low]], np.flatnonzero(partner >= count)
            parts = x.joined("concatenate", [minimum(left, right), left.maximum(right), rows[..., rest]], -1)
            rows = parts[..., np.argsort(np.concatenate([low, partner[low], rest]))]
    return rows.swapaxes(axis, -1).copy()


def with_mask(x: Traced, mask: object) -> Traced:
    """−∞ wherever the mask is False."""
    if mask is None:
        return x
    if find_traced(mask) is not None:
        return x.like(mask).where(x, -math.inf)
    array = read_mask(mask)
    return x.like(array).broadcast_to(x.shape).where(x, -math.inf) if array.size else x


def read_mask(mask: object) -> np.ndarray:
    array = as_array(mask, "mask")
    if array.dtype != bool and (array.dtype.kind == "U" or not ((array == 0) | (array == 1)).all()):
        raise GeomattnError(
            "mask must hold only True (may attend) and False, or 1 and 0; it is not added to scores."
        )
    return array.astype(bool)


def softmax(x: Traced, axis: Axes) -> Traced:
    axes = (axis,) if isinstance(axis, int) else read_axes(axis, x.ndim)
    if len(axes) == 1:
        return x.softmax(axes[0])
    last = range(-len(axes), 0)
    rows = moveaxis(x, axes, last)
    return moveaxis(rows.reshape(*rows.shape[: -len(axes)], -1).softmax(-1).reshape(rows.shape), last, axes)


def logsumexp(x: Traced, axis: Axes = None, *, keepdims: bool = False) -> Traced:
    return reduced(x, Traced.logsumexp, axis, keepdims)


def sparsemax(x: Traced, axis: int) -> Traced:
    """max(x − τ, 0), where τ is the largest of (the sum of the k largest entries − 1) / k."""
    rows = x.swapaxes(axis, -1)
    rows = rows - largest(rows, -1, keepdims=True) if x.known_value is not None else rows
    sums = cumsum(sort(rows)[..., ::-1], -1)
    threshold = largest((sums - 1) / np.arange(1, rows.shape[-1] + 1), -1, keepdims=True)
    weights = (rows - threshold).apply("relu").swapaxes(axis, -1)
    return weights.bounded(StatedBounds(hull=Fixed(x.size - threshold.size)))


class Fixed:
    """A bound that holds for all values of the parameters."""

    def __init__(self, bound: int | None) -> None:
        self.bound = bound

    def __call__(self, parameters: object) -> int | None:
        return self.bound


def elu(x: Traced, alpha: object) -> Traced:
    return x.apply("relu") + (-(-x).apply("relu")).apply("expm1") * alpha


def normal_cdf(x: Traced) -> Traced:
    return (-x / sympy.sqrt(2)).apply("erfc") / 2


def rearranged(x: Traced, picking: Picking) -> Traced:
    """Any NumPy function that only picks entries or puts zeros among them, shown on the entries' numbers."""
    picks, flat = picking(places(x.shape, 1)), x.reshape(-1)
    picked = flat[picks - 1] if picks.all() else x.joined("concatenate", [np.zeros(1), flat], 0)[picks]
    return picked.typed_as(x).taken_from(x, picking)
