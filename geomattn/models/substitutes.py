"""PyTorch kernels that go wrong under nested forward mode or in another type, spelled out or refused.

In PyTorch 2.13, ``jacfwd(jacfwd(f))`` gives wrong numbers without complaint for layer, instance and batch
norms, for linear solves and for determinants. Attention is here for speed alone. The arguments below have
PyTorch's names.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional

from geomattn.errors import GeomattnError
from geomattn.models.taylor_pass import Moving, still_tokens


def _layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *_: object,
) -> Tensor:
    axes = tuple(range(-len(normalized_shape), 0))
    centred = input - input.mean(axes, keepdim=True)
    normed = centred * torch.rsqrt(centred.square().mean(axes, keepdim=True) + eps)
    scaled = normed if weight is None else normed * weight
    return scaled if bias is None else scaled + bias


def _gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """The kernel's derivatives are right, but it cancels digits where the error estimate cannot see it."""
    if approximate == "tanh":
        return input / 2 * (1 + torch.tanh(math.sqrt(2 / math.pi) * (input + 0.044715 * input**3)))
    if approximate != "none":
        raise GeomattnError(f"gelu's approximate must be 'none' or 'tanh', not {approximate!r}.")
    if isinstance(input, Moving):  # whose rule does not cancel
        return functional.gelu(input)
    return input / 2 * torch.erfc(-input / math.sqrt(2))


def _glu(input: Tensor, dim: int = -1) -> Tensor:
    value, gate = input.chunk(2, dim)
    return value * gate.sigmoid()


def _solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    inverse = torch.linalg.inv(A)
    if not left:
        return B @ inverse
    return (inverse @ B[..., None])[..., 0] if B.shape == A.shape[:-1] else inverse @ B


def _pivots(matrix: Tensor) -> Tensor:
    """Numbers whose product is the determinant."""
    factors, rows, _ = torch.linalg.lu_factor_ex(matrix)
    diagonal = factors.diagonal(0, -2, -1)
    return diagonal.where(rows == torch.arange(1, rows.shape[-1] + 1, device=rows.device), -diagonal)


def _det(A: Tensor) -> Tensor:
    return cast(Tensor, math.prod(_pivots(A).unbind(-1)))


def _slogdet(A: Tensor) -> tuple[Tensor, Tensor]:
    pivots = _pivots(A)
    pair = pivots.detach().sign().prod(-1), pivots.abs().log().sum(-1)
    return torch.return_types.linalg_slogdet(pair)  # type: ignore[attr-defined]


def _logdet(input: Tensor) -> Tensor:
    sign, logarithm = _slogdet(input)
    return logarithm + sign.log()


def _grouped_mm(
    input: Tensor,
    mat2: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """Each group of rows times its expert's matrix. The kernel has no float64 and no forward derivative."""
    if offs is None or bias is not None or (input.ndim, mat2.ndim) != (2, 3):
        return torch._grouped_mm(input, mat2, offs=offs, bias=bias, out_dtype=out_dtype)
    *groups, unused = input.tensor_split([int(end) for end in offs])
    products = [rows @ matrix for rows, matrix in zip(groups, mat2, strict=True)]
    return torch.cat([*products, input.new_zeros(len(unused), mat2.shape[-1])])


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: object,
) -> Tensor:
    """Tokens that stay, and see no token that moves, attend in a call of their own, without derivatives."""
    kernel: Callable[..., Tensor] = functional.scaled_dot_product_attention
    attend = partial(kernel, dropout_p=dropout_p, **options)
    if (still := still_tokens(query, key, value)) and is_causal == (attn_mask is None):
        shape = query.shape[-2], key.shape[-2]
        seen = query.new_ones(shape, dtype=torch.bool).tril() if attn_mask is None else attn_mask
        if seen.dtype == torch.bool and seen.shape[-2:] == shape and not seen[..., :still, still:].any():
            before = attend(
                *(part[..., :still, :] for part in (query, key, value)), seen[..., :still, :still]
            )
            return torch.cat([before, attend(query[..., still:, :], key, value, seen[..., still:, :])], -2)
    return attend(query, key, value, attn_mask, is_causal=is_causal)


SUBSTITUTES: dict[object, Callable] = {
    functional.scaled_dot_product_attention: _attention,
    torch._grouped_mm: _grouped_mm,
    **dict.fromkeys((functional.layer_norm, torch.layer_norm), _layer_norm),
    functional.gelu: _gelu,
    functional.glu: _glu,
    torch.linalg.solve: _solve,
    **dict.fromkeys((torch.linalg.det, torch.det, Tensor.det), _det),
    **dict.fromkeys((torch.linalg.slogdet, torch.slogdet, Tensor.slogdet), _slogdet),
    **dict.fromkeys((torch.logdet, Tensor.logdet), _logdet),
}


def _rms_norm(
    own: torch.dtype,
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    if eps is None:  # PyTorch computes the half types in float32, and takes ε from that.
        eps = torch.finfo(torch.promote_types(own, torch.float32)).eps
    return torch.rms_norm(input, normalized_shape, weight, eps)


def _cutoff(own: torch.dtype, matrix: Tensor) -> float:
    """By default, a singular value below this share of the largest counts as zero."""
    return torch.finfo(own).eps * max(matrix.shape[-2:])


def _with_cutoff(
    function: Callable, own: torch.dtype, input: Tensor, *args: object, **options: object
) -> object:
    if not args and all(options.get(name) is None for name in ("rtol", "rcond", "tol")):
        options["rtol"] = 0.0 if options.get("atol") else _cutoff(own, input)
    return function(input, *args, **options)


def _lstsq(
    own: torch.dtype, input: Tensor, b: Tensor, rcond: float | None = None, **options: object
) -> object:
    return torch.linalg.lstsq(input, b, _cutoff(own, input) if rcond is None else rcond, **options)


def _nan_to_num(
    own: torch.dtype,
    input: Tensor,
    nan: float | None = None,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Tensor:
    most = min(torch.finfo(own).max, torch.finfo(input.dtype).max)
    return input.nan_to_num(nan, most if posinf is None else posinf, -most if neginf is None else neginf)


_aten = torch.ops.aten  # what the graph of an exported module calls

# These have a default that follows the input's type. Each takes that type first.
WITH_TYPE: dict[object, Callable] = {
    **dict.fromkeys((functional.rms_norm, torch.rms_norm, _aten.rms_norm.default), _rms_norm),
    **dict.fromkeys((torch.nan_to_num, Tensor.nan_to_num, _aten.nan_to_num.default), _nan_to_num),
    **dict.fromkeys((torch.linalg.lstsq, _aten.linalg_lstsq.default), _lstsq),
    **{
        function: partial(_with_cutoff, function)
        for function in (
            torch.linalg.pinv,
            torch.linalg.matrix_rank,
            _aten.linalg_pinv.atol_rtol_float,
            _aten.linalg_pinv.atol_rtol_tensor,
            _aten.linalg_matrix_rank.atol_rtol_float,
            _aten.linalg_matrix_rank.atol_rtol_tensor,
        )
    },
}


_REMEDIES = {
    "native_layer_norm": "Call torch.nn.functional.layer_norm instead",
    "_linalg_solve_ex": "Call torch.linalg.solve instead",
    "_linalg_det": "Call torch.linalg.det instead",
    "_linalg_slogdet": "Call torch.linalg.slogdet instead",
    **dict.fromkeys(
        ("native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm"),
        "Call .eval() on a batch norm; for an instance norm, use a group norm with a group to a channel",
    ),
}


def refuse_if_wrong(kernel: str, args: tuple) -> None:
    """Stop a faulty kernel that was reached by some way round `SUBSTITUTES`."""
    if kernel.endswith("batch_norm") and kernel in _REMEDIES and not args[5]:  # stored statistics: affine
        return
    if kernel in _REMEDIES:
        raise GeomattnError(
            f"function reaches PyTorch's {kernel}, whose second derivatives in forward mode can be wrong. "
            f"{_REMEDIES[kernel]}."
        )
