"""One layer of self-attention in float64, in the form that every model is read into."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from geomattn.models.adapter.steps import Step

# A score below this is a mask's, and gives a weight of exactly 0.
MASKED = -1e30
_ROWS = 64  # of a mask that are read at once


class Adjustment(NamedTuple):
    """A change to q · k: "times" or "plus" ``amount``, "fill" with it where ``mask`` is set, or "tanh".

    A tensor is one number, or (heads, tokens, keys).
    """

    kind: str
    amount: Tensor
    mask: Tensor | None = None

    def at(self, *index: slice | int | list[int]) -> Adjustment:
        amount = self.amount[index] if self.amount.ndim else self.amount
        return Adjustment(self.kind, amount, None if self.mask is None else self.mask[index])


@dataclass(frozen=True)
class AttentionLayer:
    """Steps and tensors are (heads, tokens, channels), and ``output`` is (heads, width, channels).

    ``query``, ``key`` and ``value`` are functions of the layer's input. ``heads`` is a function of that and
    of the attention's output: what goes into the output projection. ``keys`` and ``values`` are the model's
    own, and ``sinks`` are scores that take a share of the softmax but have no value.
    """

    query: Step
    key: Step
    value: Step
    heads: Step
    keys: Tensor
    values: Tensor
    scale: float
    adjustments: list[Adjustment]
    sinks: Tensor | None
    output: Tensor

    def hidden(self, tokens: slice) -> Tensor:
        """Which keys a mask hides from each of ``tokens``, in every head."""
        length = self.keys.shape[1]
        hidden = self.keys.new_zeros(tokens.stop - tokens.start, length, dtype=torch.bool)
        for kind, amount, mask in (change.at(slice(None), tokens) for change in self.adjustments):
            if kind == "tanh":
                hidden.zero_()
            elif kind != "times":
                low = amount < MASKED if mask is None else mask & (amount < MASKED)
                hidden |= low.all(0)
        return hidden

    def padding(self) -> Tensor:
        """Which tokens a mask hides from every token."""
        length = self.keys.shape[1]
        blocks = (slice(start, min(start + _ROWS, length)) for start in range(0, length, _ROWS))
        return torch.stack([self.hidden(tokens).all(0) for tokens in blocks]).all(0)

    @cached_property
    def output_factor(self) -> Tensor:
        """F with FᵀF = W_OᵀW_O for each head: the lengths of the residual stream, in few channels.

        It has as many nonzero rows as W_O has rank.
        """
        gram = self.output.mT @ self.output
        factor, failed = torch.linalg.cholesky_ex(gram, upper=True)
        # Cholesky is much faster than the SVD, but loses digits if a column is nearly in the others' span.
        if not failed.any() and (factor.diagonal(0, 1, 2) ** 2 > 1e-3 * gram.diagonal(0, 1, 2)).all():
            return factor
        lengths = self.output.norm(dim=1, keepdim=True)
        _, stretches, axes = torch.linalg.svd(self.output / lengths.where(lengths > 0, 1.0), False)
        rounding = 16 * torch.finfo(stretches.dtype).eps * stretches[:, :1]
        return stretches.masked_fill(stretches <= rounding, 0.0)[..., None] * axes * lengths
