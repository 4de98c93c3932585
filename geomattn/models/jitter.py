"""Stochastic arithmetic: a small random relative error on the result of every operation that rounds."""

from __future__ import annotations

import random

import torch
from torch import Tensor

from geomattn.models.precision import is_inexact

JITTER = 16  # in machine epsilons; true rounding is at most a half
JITTERED_RUNS = 3

# These select, move or count, and later steps may test their results for equality.
_EXACT = {
    "_to_copy", "_unsafe_view", "abs", "amax", "amin", "cat", "ceil", "clamp", "clamp_max", "clamp_min",
    "clone", "copy", "embedding", "fill", "floor", "full_like", "gather", "histc", "index", "index_select",
    "masked_fill", "max", "maximum", "median", "min", "minimum", "neg", "new_full", "new_ones", "ones_like",
    "relu", "round", "sgn", "sign", "stack", "trunc", "where",
}  # fmt: skip


def rounds(func: torch._ops.OpOverload, args: tuple, result: object) -> bool:
    """Whether this call of a kernel can have rounded its result."""
    name = func.overloadpacket.__name__
    return (
        isinstance(result, Tensor)
        and is_inexact(result)
        and result.layout == torch.strided
        and not result._is_zerotensor()
        and any(isinstance(argument, Tensor) for argument in args)
        and not func.is_view
        and torch.Tag.inplace_view not in func.tags
        and name.rstrip("_") not in _EXACT
        # Forward mode asks this for a tangent with its primal's layout, which a copy would lose.
        and name != "_new_zeros_with_same_feature_meta"
    )


class Jitter:
    """Seeded factors near 1."""

    def __init__(self) -> None:
        self._random = random.Random(0)
        self._factors: dict[tuple, Tensor] = {}

    def factors_like(self, result: Tensor) -> Tensor:
        """A random window on one pool of factors: drawing new ones would cost more than the function."""
        count, kind = result.numel(), (result.dtype, result.device)
        if len(self._factors.get(kind, ())) < 2 * count + 1:
            generator = torch.Generator().manual_seed(self._random.getrandbits(32))
            uniform = torch.rand(3 * count + 4096, generator=generator, device="cpu").to(result)
            self._factors[kind] = 1 + JITTER * torch.finfo(result.dtype).eps * (2 * uniform - 1)
        start = self._random.randrange(len(self._factors[kind]) - count)
        return self._factors[kind][start : start + count].view(result.shape)
