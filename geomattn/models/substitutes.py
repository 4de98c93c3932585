"""PyTorch kernels that cannot be differentiated twice in forward mode, spelled out or refused.

In PyTorch 2.13, ``jacfwd(jacfwd(f))`` gives wrong numbers without complaint for layer, instance and batch
norms, for linear solves and for determinants. The arguments below have PyTorch's names.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from geomattn.errors import GeomattnError


def _layer_norm(
    input: Tensor, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Tensor:
    axes = tuple(range(-len(normalized_shape), 0))
    centred = input - input.mean(axes, keepdim=True)
    normed = centred * torch.rsqrt((centred * centred).mean(axes, keepdim=True) + eps)
    scaled = normed if weight is None else normed * weight
    return scaled if bias is None else scaled + bias


def _gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """The kernel's derivatives are right, but it cancels digits where the error estimate cannot see it."""
    if approximate == "tanh":
        return input / 2 * (1 + torch.tanh(math.sqrt(2 / math.pi) * (input + 0.044715 * input**3)))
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
    return math.prod(_pivots(A).unbind(-1))


def _slogdet(A: Tensor) -> tuple[Tensor, Tensor]:
    pivots = _pivots(A)
    return torch.return_types.linalg_slogdet((pivots.detach().sign().prod(-1), pivots.abs().log().sum(-1)))


def _logdet(input: Tensor) -> Tensor:
    sign, logarithm = _slogdet(input)
    return logarithm + sign.log()


SUBSTITUTES: dict[Any, Callable] = {
    **dict.fromkeys((functional.layer_norm, torch.layer_norm), _layer_norm),
    functional.gelu: _gelu,
    functional.glu: _glu,
    torch.linalg.solve: _solve,
    **dict.fromkeys((torch.linalg.det, torch.det, Tensor.det), _det),
    **dict.fromkeys((torch.linalg.slogdet, torch.slogdet, Tensor.slogdet), _slogdet),
    **dict.fromkeys((torch.logdet, Tensor.logdet), _logdet),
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
