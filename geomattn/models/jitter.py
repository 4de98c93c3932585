"""Stochastic arithmetic: a small random relative error on the result of every operation that rounds."""

from __future__ import annotations

import random

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from geomattn.models.precision import is_inexact

JITTER = 16  # in machine epsilons; true rounding is at most a half
JITTERED_RUNS = 3
_PERIOD = 32749  # of the factors; a prime, so that no axis of a tensor falls in step with it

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
        self._pools: dict[tuple, Tensor] = {}

    def factors_like(self, result: Tensor) -> Tensor:
        """A random window on one pool of factors: drawing new ones would cost more than the function."""
        count, kind = result.numel(), (result.dtype, result.device)
        if (pool := self._pools.get(kind)) is None:
            uniform = torch.rand(_PERIOD, generator=torch.Generator().manual_seed(0), device="cpu").to(result)
            pool = 1 + JITTER * torch.finfo(result.dtype).eps * (2 * uniform - 1)
        if pool.numel() < count + _PERIOD:
            pool = self._pools[kind] = pool[:_PERIOD].repeat(count // _PERIOD + 2)
        start = self._random.randrange(_PERIOD)
        return pool[start : start + count].view(result.shape)


class Jittering(TorchDispatchMode):
    """Applies a ``jitter``, if there is one, to the result of every kernel that rounds.

    It acts below autodiff, so it reaches the 1 − s of a saturated sigmoid's derivative. Moving the input
    would not: there s rounds to the same number every time.
    """

    def __init__(self, jitter: Jitter | None) -> None:
        super().__init__()
        self._jitter = jitter

    def __torch_dispatch__(
        self, func: torch._ops.OpOverload, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        # TorchScript gets here with `Precision` still active, which must not touch autograd's own tensors.
        with torch._C.DisableTorchFunction():
            result = func(*args, **kwargs or {})
            if not self._jitter or not rounds(func, args, result):
                return result
            target = result if func.overloadpacket.__name__.endswith("_") else torch.empty_like(result)
            return torch.mul(result, self._jitter.factors_like(result), out=target)
