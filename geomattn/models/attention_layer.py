"""One layer of softmax attention in float64, in a form that every supported architecture fits."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Norm:
    """x ↦ gain · c / √(mean c² + epsilon) + bias, where c is x, less its mean if ``centred``."""

    gain: Tensor
    epsilon: float
    bias: Tensor | None = None
    centred: bool = False

    def centre(self, vectors: Tensor) -> Tensor:
        return vectors - vectors.mean(-1, keepdim=True) if self.centred else vectors


@dataclass(frozen=True)
class Projection:
    """An affine map into each head: ``weight`` is (heads, head size, width), ``bias`` (heads, head size)."""

    weight: Tensor
    bias: Tensor


@dataclass(frozen=True)
class Rotation:
    """RoPE on the leading channels of a head. ``cos`` and ``sin`` are (tokens, rotated channels)."""

    cos: Tensor
    sin: Tensor

    def __call__(self, vectors: Tensor, tokens: slice | int, *, bound: bool = False) -> Tensor:
        """Rotate ``vectors``; with ``bound``, add up the sizes of the terms instead."""
        cos, sin = self.cos[tokens], self.sin[tokens]
        half = cos.shape[-1] // 2
        low, high, kept = vectors[..., :half], vectors[..., half : 2 * half], vectors[..., 2 * half :]
        if bound:
            cos, sin = cos.abs(), sin.abs()
        turned = torch.cat([low, high], -1) * cos + torch.cat([high if bound else -high, low], -1) * sin
        return torch.cat([turned, kept.expand(*turned.shape[:-1], -1)], -1)


@dataclass(frozen=True)
class AttentionLayer:
    """Keys and values may have fewer heads than queries; ``output`` is (heads, width, head size)."""

    query: Projection
    key: Projection
    value: Projection
    output: Tensor
    output_bias: Tensor
    scale: float
    causal: bool = True
    window: int | None = None
    norm: Norm | None = None
    query_norm: Norm | None = None
    key_norm: Norm | None = None
    rotation: Rotation | None = None
    gate: Projection | None = None

    @property
    def heads(self) -> int:
        return len(self.output)

    def visible(self, tokens: slice, length: int) -> slice:
        """The keys that at least one of ``tokens`` attends to."""
        start = max(0, tokens.start - self.window + 1) if self.window else 0
        return slice(start, tokens.stop if self.causal else length)

    def output_factor(self) -> Tensor:
        """F with FᵀF = W_OᵀW_O for each head: the lengths of the residual stream, in few channels.

        It has as many nonzero rows as W_O has rank.
        """
        gram = self.output.mT @ self.output
        factor, failed = torch.linalg.cholesky_ex(gram, upper=True)
        # Cholesky is much faster than QR, but loses digits if a column is nearly in the others' span.
        if not failed.any() and (factor.diagonal(0, 1, 2) ** 2 > 1e-3 * gram.diagonal(0, 1, 2)).all():
            return factor
        lengths = self.output.norm(dim=1, keepdim=True)
        _, stretches, axes = torch.linalg.svd(self.output / lengths.where(lengths > 0, 1.0), False)
        rounding = 16 * torch.finfo(stretches.dtype).eps * stretches[:, :1]
        return stretches.masked_fill(stretches <= rounding, 0.0)[..., None] * axes * lengths
