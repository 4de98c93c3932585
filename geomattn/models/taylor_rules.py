"""PyTorch's kernels in Taylor arithmetic.

A rule takes the arithmetic and then the kernel's arguments, under PyTorch's names, with an `Array` for each
floating-point tensor. It raises an error for a case that it does not cover.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate

import torch
from torch import Tensor

from geomattn.models.elementary import FUNCTIONS, Three, power, softplus
from geomattn.models.taylor import LEADING, Arithmetic, Array, Rows, by_rows

Operand = Array | Tensor | float


def _arrays(*operands: Operand) -> list[Array]:
    """Numbers, integers and single entries take the type and the device of the arrays."""
    given = [operand for operand in operands if isinstance(operand, Array)]
    like = max(given, key=lambda array: (bool(array.shape), not array.constant)).series

    def converted(operand: Operand) -> Array:
        if isinstance(operand, Array):
            return operand if operand.shape else Array(operand.series.to(like))
        return Array(torch.as_tensor(operand, dtype=like.dtype, device=like.device)[None, None, None])

    return list(map(converted, operands))


def _from_end(array: Array, dim: int) -> int:
    return range(-len(array.shape), 0)[dim]


# Entry by entry.


def _composed(function: Callable[[Tensor], Three], rules: Arithmetic, x: Array) -> Array:
    return x.map(partial(rules.compose, function))


def _pow(rules: Arithmetic, x: Array, exponent: float) -> Array:
    if not isinstance(exponent, int | float):
        raise NotImplementedError
    return _composed(partial(power, exponent), rules, x)


def _mul(rules: Arithmetic, x: Operand, other: Operand) -> Array:
    return by_rows(rules.multiply, _arrays(x, other))


def _div(rules: Arithmetic, x: Operand, other: Operand) -> Array:
    x, other = _arrays(x, other)
    if other.constant:
        return by_rows(partial(rules.multiply, times=torch.div), [x, other])
    return _mul(rules, x, _pow(rules, other, -1))


def _add(rules: Arithmetic, x: Operand, other: Operand, alpha: float = 1) -> Array:
    x, other = _arrays(x, other)
    return by_rows(rules.add, [x, other if alpha == 1 else other.map(lambda series: alpha * series)])


def _where(rules: Arithmetic, condition: Tensor, x: Operand, other: Operand) -> Array:
    def choose(mask: Tensor, *both: Tensor) -> Tensor:
        chosen, otherwise = rules.aligned(*both)
        return torch.where(mask, chosen, otherwise)

    return by_rows(choose, [Array(condition[None, None, None]), *_arrays(x, other)])


def _to_copy(_: Arithmetic, x: Array, dtype: torch.dtype | None = None, **options: object) -> Array:
    if not (dtype or x.series.dtype).is_floating_point or options.get("layout") not in (None, torch.strided):
        raise NotImplementedError
    return x.map(partial(Tensor.to, dtype=dtype, device=options.get("device")))


# Along axes.


def _largest(series: Tensor, axes: Sequence[int], keepdim: bool = True) -> Tensor:
    """All the terms of the entry whose value is largest."""
    for axis in axes:
        places = series[:, :1].argmax(axis, keepdim)
        series = series.gather(axis, places.expand(-1, series.shape[1], *places.shape[2:]))
    return series


def _reduced(
    reduction: Callable[..., Tensor],
    rules: Arithmetic,
    x: Array,
    dim: Sequence[int] | None = None,
    keepdim: bool = False,
    **options: object,
) -> Array:
    axes = [_from_end(x, axis) for axis in dim or range(len(x.shape))]
    if not axes:
        return x
    total = by_rows(lambda series: reduction(series, axes, True, **options), [x], axes)
    total = total if reduction is _largest else total.map(rules.rounded)
    kept = [size for axis, size in enumerate(x.shape, -len(x.shape)) if axis not in axes]
    return total if keepdim else _reshaped(total, kept)


def _softmax(
    rules: Arithmetic, x: Array, dim: int, widen: object = None, *, log: bool = False, safe: bool = False
) -> Array:
    """If ``safe``, a row that is masked throughout gives zeros."""
    if widen:
        raise NotImplementedError
    axis = _from_end(x, dim)

    def rule(series: Tensor) -> Tensor:
        # With the largest logit at rest, the derivatives do not cancel as its weight nears 1.
        top = _largest(series, [axis])
        masked = top[:, :1].isneginf() & safe
        shifted = rules.add(series, -top.masked_fill(masked, 0))
        powers = rules.compose(FUNCTIONS["exp"], shifted)
        total = rules.add(powers.sum(axis, keepdim=True), masked.to(series))
        if log:
            return rules.add(shifted, -rules.compose(FUNCTIONS["log"], total))
        return rules.multiply(powers, rules.compose(FUNCTIONS["reciprocal"], total))

    return by_rows(rule, [x], [axis])


def _matmul(rules: Arithmetic, x: Array, other: Array) -> Array:
    if (rows := other.rows) and rows.axis >= -2:  # keys or values, of which those that stay are a constant
        sizes = [size for size in (rows.start, rows.length, rows.size - rows.stop) if size]
        parts = _split(rules, other, sizes, rows.axis)
        x = Array(x.whole())
        if rows.axis == -1:
            return _cat(rules, [_matmul(rules, x, part) for part in parts], -1)
        return reduce(partial(_add, rules), map(partial(_matmul, rules), _split(rules, x, sizes, -1), parts))
    # einsum, unlike matmul, does not copy an operand that it broadcasts.
    return Array(rules.multiply(x.whole(), other.whole(), partial(torch.einsum, "...ij,...jk->...ik")))


def _mm(rules: Arithmetic, x: Array, other: Array) -> Array:
    """Every term of every run goes through a weight in one product, so the weight is read once."""
    if other.series.shape[:LEADING] != (1, 1, 1):
        return _matmul(rules, x, other)
    weight = other.series.view(other.shape)
    if rules.jitter:  # A derivative of zero may still have a gradient, so autograd needs every row.
        x = x.thinned(-2)
    if x.still is None:
        return Array(rules.rounded((x.series.flatten(0, -2) @ weight).unflatten(0, x.series.shape[:-1])))
    rows = [x.series.flatten(0, -2), x.still.flatten(0, -2)]
    moving, still = (torch.cat(rows) @ weight).split(list(map(len, rows)))
    moving, still = moving.unflatten(0, x.series.shape[:-1]), still.unflatten(0, x.still.shape[:-1])
    return Array(rules.rounded(moving), rules.rounded(still), x.rows)


def _mv(rules: Arithmetic, matrix: Array, vector: Array) -> Array:
    product = _mm(rules, vector.with_axes(2), _transpose(rules, matrix.with_axes(2)))
    return _reshaped(product, matrix.shape[:-1])


def _plus_product(
    product: Callable[..., Array],
    rules: Arithmetic,
    bias: Array,
    *factors: Array,
    beta: float = 1,
    alpha: float = 1,
) -> Array:
    found = product(rules, *factors)
    found = found if alpha == 1 else _mul(rules, found, alpha)
    return _add(rules, found, bias, beta) if beta else found


# Moves.


def _reshaped(x: Array, shape: Sequence[int]) -> Array:
    if x.still is not None and (rows := x.rows):
        behind = math.prod(x.shape[rows.axis :])
        for axis in range(-len(shape), 0):
            if shape[axis] == rows.size and math.prod(shape[axis:]) == behind:
                moving = [*x.series.shape[:LEADING], *shape]
                moving[axis] = rows.length
                still = x.still.reshape(*x.still.shape[:LEADING], *shape)
                return Array(x.series.reshape(moving), still, rows._replace(axis=axis))
    return Array(x.whole().reshape(*x.series.shape[:LEADING], *shape))


def _view(kernel: Callable[..., Tensor], _: Arithmetic, x: Array, *args: object) -> Array:
    if any(isinstance(argument, torch.dtype) for argument in args):
        raise NotImplementedError
    return _reshaped(x, kernel(x.series.new_empty(()).expand(x.shape), *args).shape)


def _expand(_: Arithmetic, x: Array, size: Sequence[int], implicit: bool = False) -> Array:
    x = x.with_axes(len(size))
    grown = [new if old == 1 and new != 1 else -1 for old, new in zip(x.shape, size)]
    return x.map(lambda series: series.expand(*[-1] * LEADING, *grown))


def _permute(_: Arithmetic, x: Array, dims: Sequence[int]) -> Array:
    axes = [_from_end(x, dim) for dim in dims]
    moved = axes.index(x.rows.axis) - len(axes) if x.rows else None
    return x.map(lambda series: series.permute(*range(LEADING), *axes), moved)


def _transpose(rules: Arithmetic, x: Array, dim0: int = 0, dim1: int = -1) -> Array:
    dims = list(range(len(x.shape)))
    dims[dim0], dims[dim1] = dims[dim1], dims[dim0]
    return _permute(rules, x, dims)


def _slice(
    _: Arithmetic, x: Array, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Array:
    axis = _from_end(x, dim)
    index = (..., slice(start, end, step), *[slice(None)] * (-1 - axis))
    if x.rows and x.rows.axis == axis:
        wanted = range(x.rows.size)[start:end:step]
        if len(wanted) == x.rows.size:
            return x
        if wanted == range(x.rows.start, x.rows.stop):
            return Array(x.series)
        if x.still is not None and (wanted.stop <= x.rows.start or wanted.start >= x.rows.stop):
            return Array(x.still[index])
    return by_rows(lambda series: series[index], [x], [axis])


def _select(rules: Arithmetic, x: Array, dim: int, index: int) -> Array:
    shape = list(x.shape)
    place = range(shape.pop(dim))[index]
    return _reshaped(_slice(rules, x, dim, place, place + 1), shape)


def _split(rules: Arithmetic, x: Array, sizes: int | Sequence[int], dim: int = 0) -> list[Array]:
    if isinstance(sizes, int):
        sizes = [sizes] * -(-x.shape[dim] // sizes)
    return [_slice(rules, x, dim, end - size, end) for size, end in zip(sizes, accumulate(sizes))]


def _cat(rules: Arithmetic, tensors: Sequence[Operand], dim: int = 0) -> Array:
    arrays = [array for array in _arrays(*tensors) if array.shape != (0,)]
    axis = _from_end(arrays[0], dim)

    def joined(*parts: Tensor) -> Tensor:
        return torch.cat(rules.aligned(*parts), axis)

    *earlier, last = arrays
    start = sum(array.shape[axis] for array in earlier)
    if rules.jitter and axis == -2 and start and all(each.constant for each in earlier) and not last.constant:
        series, length = last.whole(), last.shape[axis]
        still = joined(*(array.series for array in earlier), series[:, :1, :1])
        return Array(series, still, Rows(axis, start, length, start + length))
    return by_rows(joined, arrays, [axis])


def _stack(rules: Arithmetic, tensors: Sequence[Operand], dim: int = 0) -> Array:
    return _cat(rules, [_view(torch.unsqueeze, rules, array, dim) for array in _arrays(*tensors)], dim)


def _picked(kernel: Callable[..., Tensor], _: Arithmetic, x: Array, *args: object) -> Array:
    """A kernel that only picks entries and fills in zeros shows which, if it is run on their numbers."""
    places = torch.arange(1, x.shape.numel() + 1, device=x.series.device).view(x.shape)
    entries = x.whole().reshape(*x.series.shape[:LEADING], -1)
    return Array(torch.constant_pad_nd(entries, (1, 0))[..., kernel(places, *args)])


def _pad(rules: Arithmetic, x: Array, pad: Sequence[int], value: float = 0) -> Array:
    if value:
        raise NotImplementedError
    return _picked(torch.constant_pad_nd, rules, x, pad)


_aten = torch.ops.aten
_RESHAPES = ("view", "_unsafe_view", "squeeze", "unsqueeze")
_PICKS = ("diagonal", "flip", "gather", "index", "index_select", "repeat", "roll", "tril", "triu")

RULES: dict[str, Callable[..., Array | list[Array]]] = {
    **{name: partial(_composed, function) for name, function in FUNCTIONS.items()},
    "softplus": lambda rules, x, beta=1, threshold=20: _composed(
        partial(softplus, beta, threshold), rules, x
    ),
    "silu": lambda rules, x: _mul(rules, x, _composed(FUNCTIONS["sigmoid"], rules, x)),
    "pow": _pow,
    "neg": lambda _, x: x.map(torch.neg),
    "add": _add,
    "sub": lambda rules, x, other, alpha=1: _add(rules, x, other, -alpha),
    "rsub": lambda rules, x, other, alpha=1: _add(rules, other, x, -alpha),
    "mul": _mul,
    "div": _div,
    "where": _where,
    "masked_fill": lambda rules, x, mask, value: _where(rules, mask, value, x),
    "_to_copy": _to_copy,
    "sum": partial(_reduced, torch.sum),
    "amax": partial(_reduced, _largest),
    "mean": partial(_reduced, torch.mean),
    "_softmax": _softmax,
    "_safe_softmax": partial(_softmax, safe=True),
    "_log_softmax": partial(_softmax, log=True),
    "mm": _mm,
    "bmm": _matmul,
    "mv": _mv,
    "dot": _mv,
    "addmm": partial(_plus_product, _mm),
    "addmv": partial(_plus_product, _mv),
    "baddbmm": partial(_plus_product, _matmul),
    **dict.fromkeys(("alias", "clone"), lambda _, x, memory_format=None: x),
    **{name: partial(_view, getattr(_aten, name)) for name in _RESHAPES},
    "expand": _expand,
    "permute": _permute,
    **dict.fromkeys(("t", "transpose"), _transpose),
    "slice": _slice,
    "select": _select,
    **dict.fromkeys(("split", "split_with_sizes"), _split),
    "unbind": lambda rules, x, dim=0: [_select(rules, x, dim, index) for index in range(x.shape[dim])],
    "cat": _cat,
    "stack": _stack,
    **{name: partial(_picked, getattr(_aten, name)) for name in _PICKS},
    "constant_pad_nd": _pad,
}
