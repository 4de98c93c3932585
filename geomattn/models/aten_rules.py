"""The table of what can be traced of PyTorch: for each ATen operation, the same on traced arrays.

A rule takes the first argument by position, and the others under ATen's names. It need not name an option
that it cannot honour, which is then refused. `torch.export` takes apart most operations that have no rule.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import sympy
import torch

from geomattn import ops
from geomattn.errors import GeomattnError
from geomattn.program import contractions, operations
from geomattn.program.moves import Shape, broadcast, places
from geomattn.program.numpy_rules import RULES as NUMPY
from geomattn.program.traced import Traced

Dims = int | Sequence[int] | None
Operand = Traced | float

# From this threshold on, PyTorch's switch from softplus to its asymptote only guards against overflow.
_SOFTPLUS_GUARD = 20


def _times(x: Operand, factor: Operand | None) -> Operand:
    return x if factor is None or (not isinstance(factor, Traced) and factor == 1) else x * factor


def _affine(x: Traced, weight: Operand | None, bias: Operand | None = None) -> Traced:
    return x.like(_times(x, weight)) if bias is None else x.like(_times(x, weight)) + bias


def _same(x: Traced) -> Traced:
    return x


def _of_one(function: Callable[..., Traced]) -> Callable[..., Traced]:
    return lambda x: function(x)


def _of_two(function: Callable[..., Traced]) -> Callable[..., Traced]:
    return lambda x, other: function(x, other)


def _truths(x: Traced) -> Traced:
    if not x.is_boolean:
        raise GeomattnError("a map can apply &, | and ~ to comparisons, but not to integers. Use .bool().")
    return x


def _added_product(x: Traced, product: Traced, beta: float, alpha: float) -> Traced:
    return _affine(product, alpha, _times(x, beta) if beta else None)


# Moves


def _on_axis(x: Traced, dim: int, index: object) -> tuple[object, ...]:
    return (*[slice(None)] * (dim % x.ndim), index)


def _squeeze(x: Traced, dim: Dims = None) -> Traced:
    axes = range(x.ndim) if dim is None or not x.ndim else np.atleast_1d(dim) % x.ndim
    return x.reshape([size for axis, size in enumerate(x.shape) if size != 1 or axis not in axes])


def _expand(x: Traced, size: Sequence[int]) -> Traced:
    own = (1,) * (len(size) - x.ndim) + x.shape
    return x.broadcast_to([old if new == -1 else new for old, new in zip(own, size)])


def _positions(index: Traced) -> np.ndarray:
    if index.constant is None:
        raise GeomattnError(
            "a map cannot index by its input, as the entries would change from point to point. "
            "Use torch.where."
        )
    return index.constant.entries.astype(bool if index.is_boolean else int)


def _index(indices: Sequence[Traced | None]) -> tuple[object, ...]:
    return tuple(slice(None) if each is None else _positions(each) for each in indices)


def _along(dim: int, index: Traced) -> tuple[object, ...]:
    """The entries that ``gather`` reads and ``scatter`` writes."""
    grids: list[np.ndarray] = list(np.indices(index.shape, sparse=True))
    grids[dim] = _positions(index)
    return tuple(grids)


def _written(x: Traced, index: object, new: object) -> Traced:
    result = x.copy()
    result[index] = new
    return result


def _scatter(x: Traced, dim: int, index: Traced, src: Traced | None = None, value: float = 0) -> Traced:
    return _written(x, _along(dim, index), value if src is None else src[tuple(map(slice, index.shape))])


def _diagonal_scatter(x: Traced, src: Traced, offset: int, dim1: int, dim2: int) -> Traced:
    return _written(x, np.unravel_index(places(x.shape).diagonal(offset, dim1, dim2), x.shape), src)


def _index_put(x: Traced, indices: Sequence[Traced | None], values: Traced) -> Traced:
    condition, *others = indices
    if condition is not None and condition.is_boolean and not others and values.size == 1:
        lined_up = condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim))
        return lined_up.where(values.reshape(()), x)
    return _written(x, _index(indices), values)


def _pad(x: Traced, pad: Sequence[int], value: float) -> Traced:
    """``pad`` has a pair for each of the last axes, from the last back. A negative number crops."""
    numbers = torch.nn.functional.pad(torch.tensor(places(x.shape)), list(pad), value=x.size).numpy()
    return x.joined("concatenate", [x.reshape(-1), [value]], 0)[numbers]


def _picking(x: Traced, operation: Callable[..., torch.Tensor], *options: object) -> Traced:
    """An operation that only picks entries. PyTorch itself shows which, on the entries' numbers."""
    return x.reshape(-1)[operation(torch.tensor(places(x.shape)), *options).numpy()]


# Along axes


def _axes(x: Traced, dim: Dims) -> Dims:
    """An empty list means all axes, and a single value has an axis 0."""
    return None if dim == [] or not x.ndim else dim


def _reducing(reduction: Callable[..., Traced]) -> Callable[..., Traced]:
    return lambda x, dim=None, keepdim=False: reduction(x, _axes(x, dim), keepdims=keepdim)


def _extreme(reduction: Callable[..., Traced], of_two: Callable[..., Traced]) -> Callable[..., Traced]:
    def rule(x: Traced, dim: Dims = None, keepdim: bool = False, other: Traced | None = None) -> Traced:
        return _reducing(reduction)(x, dim, keepdim) if other is None else of_two(x, other)

    return rule


def _variance(
    x: Traced, dim: Dims = None, correction: float | None = None, keepdim: bool = False, unbiased: bool = True
) -> Traced:
    ddof = int(unbiased) if correction is None else correction
    return operations.variance(x, _axes(x, dim), ddof=ddof, keepdims=keepdim)


def _vector_norm(x: Traced, ord: float, dim: Dims, keepdim: bool) -> Traced:
    def norm(array: Traced, axis: int) -> Traced:
        return operations.norm(array, ord, axis)

    if ord == 2:
        return operations.norm(x, None, _axes(x, dim), keepdim)
    return operations.reduced(x if x.ndim else abs(x), norm, _axes(x, dim), keepdim)


def _sort(x: Traced, dim: int, descending: bool) -> Traced:
    ordered = operations.sort(x, dim)
    return ordered[_on_axis(x, dim, slice(None, None, -1))] if descending else ordered


def _softmax_or_zeros(x: Traced, dim: int) -> Traced:
    """As PyTorch's attention has it, a fully masked row has no weights."""
    if x.masked is None or not (is_empty := x.masked.all(dim, keepdims=True)).any():
        return x.softmax(dim)
    return x.like(is_empty).where(0, x.like(is_empty).where(0, x).softmax(dim))


# Layers


def _matmul(x: Traced, other: Traced) -> Traced:
    """A batch of one constant matrix is that matrix, whose rank then bounds the map's."""
    left, right = (
        each.reshape(each.shape[-2:]) if each.constant is not None and set(each.shape[:-2]) == {1} else each
        for each in (x, other)
    )
    product = left @ right
    missing = max(x.ndim, other.ndim) - max(left.ndim, right.ndim)
    return product.reshape((1,) * missing + product.shape)


def _attention(
    query: Traced,
    key: Traced,
    value: Traced,
    attn_mask: Traced | None,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Traced:
    if enable_gqa:
        key, value = (NUMPY["repeat"](x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = _matmul(query, key.mT)
    scores = _affine(scores, 1 / sympy.sqrt(query.shape[-1]) if scale is None else scale)
    if attn_mask is not None:
        scores = attn_mask.where(scores, -math.inf) if attn_mask.is_boolean else scores + attn_mask
    if is_causal:
        scores = operations.with_mask(scores, np.tri(*scores.shape[-2:]))
    return _matmul(_softmax_or_zeros(scores, -1), value)


def _norm(normalise: Callable[..., Traced]) -> Callable[..., Traced]:
    def rule(
        x: Traced,
        normalized_shape: Sequence[int],
        weight: Traced | None,
        eps: float,
        bias: Traced | None = None,
    ) -> Traced:
        rows = x.reshape(*x.shape[: -len(normalized_shape)], -1)
        return _affine(normalise(rows, eps=eps).reshape(x.shape), weight, bias)

    return rule


def _by_channel(x: Traced, *vectors: Traced | None) -> list[Traced | None]:
    return [None if each is None else each.reshape(-1, *[1] * (x.ndim - 2)) for each in vectors]


def _group_norm(x: Traced, num_groups: int, weight: Traced | None, bias: Traced | None, eps: float) -> Traced:
    normalised = ops.layer_norm(x.reshape(x.shape[0], num_groups, -1), eps=eps)
    return _affine(normalised.reshape(x.shape), *_by_channel(x, weight, bias))


def _batch_norm(
    x: Traced,
    weight: Traced | None,
    bias: Traced | None,
    running_mean: Traced,
    running_var: Traced,
    eps: float,
) -> Traced:
    """The spread is a constant, so its root is taken in float64 like any other."""
    known = running_var.constant
    spread = (running_var + eps).apply("sqrt") if known is None else x.like(np.sqrt(known.entries + eps))
    centre, divisor, *gain_and_bias = _by_channel(x, running_mean, spread, weight, bias)
    return _affine((x - centre) / divisor, *gain_and_bias)


def _batch_norm_by_batch(
    x: Traced, weight: Traced | None, bias: Traced | None, training: bool, eps: float
) -> Traced:
    """With no running statistics, as in an instance norm, ``training`` is always on."""
    channels = x.swapaxes(0, 1)
    normalised = ops.layer_norm(channels.reshape(len(channels), -1), eps=eps).reshape(channels.shape)
    return _affine(normalised.swapaxes(0, 1), *_by_channel(x, weight, bias))


def _gelu(x: Traced, approximate: str) -> Traced:
    if approximate == "none":
        return ops.gelu(x)
    # x (1 + tanh z) / 2, in a form that does not cancel
    return x * ((x + x**3 * 0.044715) * sympy.sqrt(8 / sympy.pi)).apply("sigmoid")


def _softplus(x: Traced, beta: float, threshold: float) -> Traced:
    scaled = _affine(x, beta)
    smooth = scaled.apply("softplus") if beta == 1 else scaled.apply("softplus") / beta
    return smooth if threshold >= _SOFTPLUS_GUARD else (scaled > threshold).where(x, smooth)


def _elu(x: Traced, alpha: float, scale: float, input_scale: float) -> Traced:
    if input_scale <= 0:
        return _affine((x > 0).where(x, (x * input_scale).apply("expm1") * alpha), scale)
    if input_scale == 1:
        return _affine(operations.elu(x, alpha), scale)
    return _affine(operations.elu(x * input_scale, x.like(alpha) * input_scale) / input_scale, scale)


# NumPy's name for each of these functions of one entry
_AS_IN_NUMPY = (
    {name: name for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "reciprocal")}
    | {name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "erfc", "sign")}
    | {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
    | {"abs": "absolute", "neg": "negative", "sigmoid": "expit", "log_sigmoid": "log_expit", "digamma": "psi"}
)

RULES: dict[str, Callable[..., Result]] = {
    **{name: _of_one(NUMPY[ours]) for name, ours in _AS_IN_NUMPY.items()},
    **{name: _of_two(getattr(operator, name)) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    # Copies
    **dict.fromkeys(("clone", "alias", "detach"), _same),
    "_to_copy": lambda x, dtype: x.like(True) & x if dtype is torch.bool else x,
    "copy": lambda x, src: (x.like(True) & src if x.is_boolean else src).broadcast_to(x.shape),
    # Arithmetic
    "add": lambda x, other, alpha: x + _times(other, alpha),
    "sub": lambda x, other, alpha: x - _times(other, alpha),
    "mul": lambda x, other: _affine(x, other),
    "div": _of_two(operator.truediv),
    "pow": lambda x, exponent: x**exponent,
    "rsqrt": lambda x: 1 / x.apply("sqrt"),
    "logaddexp": _of_two(NUMPY["logaddexp"]),
    # Selections
    "logical_and": _of_two(operator.and_),
    "logical_or": _of_two(operator.or_),
    "logical_xor": lambda x, other: (x | other) & ~(x & other),
    "logical_not": _of_one(operator.invert),
    "bitwise_and": lambda x, other: _truths(x) & _truths(x.like(other)),
    "bitwise_or": lambda x, other: _truths(x) | _truths(x.like(other)),
    "bitwise_not": lambda x: ~_truths(x),
    "where": lambda condition, self, other: condition.where(self, other),
    "maximum": _of_two(Traced.maximum),
    "minimum": _of_two(operations.minimum),
    "clamp": lambda x, min, max: operations.clip(x, min, max),
    "max": _extreme(operations.largest, Traced.maximum),
    "min": _extreme(operations.smallest, operations.minimum),
    "amax": _reducing(operations.largest),
    "amin": _reducing(operations.smallest),
    "any": _reducing(NUMPY["any"]),
    "sort": _sort,
    "topk": lambda x, k, dim, largest: _sort(x, dim, largest)[_on_axis(x, dim, slice(k))],
    # Activations
    "relu": ops.relu,
    "silu": ops.silu,
    "gelu": _gelu,
    "elu": _elu,
    "softplus": _softplus,
    "mish": lambda x: x * x.apply("softplus").apply("tanh"),
    "leaky_relu": lambda x, negative_slope: x.apply("relu") - (-x).apply("relu") * negative_slope,
    "hardtanh": lambda x, min_val, max_val: operations.clip(x, min_val, max_val),
    # Along axes
    "sum": _reducing(operations.total),
    "mean": _reducing(operations.mean),
    "prod": _reducing(operations.product),
    "logsumexp": _reducing(operations.logsumexp),
    "cumsum": lambda x, dim: operations.cumsum(x, dim),
    "var": _variance,
    "linalg_vector_norm": _vector_norm,
    "_softmax": lambda x, dim: x.softmax(dim),
    "_safe_softmax": _softmax_or_zeros,
    "_log_softmax": lambda x, dim: NUMPY["log_softmax"](x, dim),
    # Products and layers
    "matmul": _matmul,
    **dict.fromkeys(("mm", "bmm"), lambda x, mat2: _matmul(x, mat2)),
    "addmm": lambda x, mat1, mat2, beta, alpha: _added_product(x, mat1 @ mat2, beta, alpha),
    "addmv": lambda x, mat, vec, beta, alpha: _added_product(x, mat @ vec, beta, alpha),
    "mv": lambda x, vec: x @ vec,
    "einsum": lambda equation, tensors: contractions.einsum(equation, tensors),
    "linalg_inv": contractions.inverse,
    "linalg_det": _of_one(NUMPY["linalg.det"]),
    "linear": lambda x, weight, bias: _affine(x @ weight.T, None, bias),
    "scaled_dot_product_attention": _attention,
    "layer_norm": _norm(ops.layer_norm),
    "rms_norm": _norm(ops.rms_norm),
    "group_norm": _group_norm,
    "_native_batch_norm_legit_no_training": _batch_norm,
    "_native_batch_norm_legit": _batch_norm_by_batch,
    # Moves
    "view": lambda x, size: x.reshape(size),
    "permute": lambda x, dims: x.transpose(dims),
    "expand": _expand,
    "squeeze": _squeeze,
    "unsqueeze": lambda x, dim: NUMPY["expand_dims"](x, dim),
    "select": lambda x, dim, index: x[_on_axis(x, dim, index)],
    "slice": lambda x, dim, start, end, step: x[_on_axis(x, dim, slice(start, end, step))],
    "cat": lambda arrays, dim: NUMPY["concatenate"]([x for x in arrays if x.shape != (0,)], dim),
    "stack": lambda arrays, dim: NUMPY["stack"](arrays, dim),
    "split_with_sizes": lambda x, split_sizes, dim: NUMPY["split"](x, np.cumsum(split_sizes)[:-1], dim),
    "index": lambda x, indices: x[_index(indices)],
    "index_select": lambda x, dim, index: x[_on_axis(x, dim, _positions(index).reshape(-1))],
    "embedding": lambda x, indices: x[_positions(indices)],
    "gather": lambda x, dim, index: x[_along(dim, index)],
    "flip": lambda x, dims: _picking(x, torch.flip, dims),
    "repeat": lambda x, repeats: _picking(x, torch.Tensor.repeat, repeats),
    "diagonal": lambda x, offset, dim1, dim2: _picking(x, torch.diagonal, offset, dim1, dim2),
    "constant_pad_nd": _pad,
    # Writes, each into a copy
    "select_scatter": lambda x, src, dim, index: _written(x, _on_axis(x, dim, index), src),
    "slice_scatter": lambda x, src, dim, start, end, step: _written(
        x, _on_axis(x, dim, slice(start, end, step)), src
    ),
    "diagonal_scatter": _diagonal_scatter,
    "index_put": _index_put,
    "scatter": _scatter,
}


@dataclass(frozen=True)
class Complex:
    """An array of complex numbers, which some write RoPE with."""

    real: Traced
    imag: Traced

    @property
    def shape(self) -> Shape:
        return self.real.shape


Result = Traced | Complex | list[Traced]


def _complex_product(x: Complex | Traced, other: Complex | Operand) -> Complex:
    if not isinstance(x, Complex) and isinstance(other, Complex):
        return _complex_product(other, x)
    assert isinstance(x, Complex)
    if isinstance(other, Complex | complex):
        return Complex(x.real * other.real - x.imag * other.imag, x.real * other.imag + x.imag * other.real)
    return Complex(x.real * other, x.imag * other)


COMPLEX_RULES: dict[str, Callable[..., Result]] = {
    "view_as_complex": lambda x: Complex(x[..., 0], x[..., 1]),
    "view_as_real": lambda x: ops.stack([x.real, x.imag], -1),
    "complex": lambda x, imag: Complex(*(y.broadcast_to(broadcast(x.shape, imag.shape)) for y in (x, imag))),
    "view": lambda x, size: Complex(x.real.reshape(size), x.imag.reshape(size)),
    "permute": lambda x, dims: Complex(x.real.transpose(dims), x.imag.transpose(dims)),
    "mul": _complex_product,
}
