"""Batched 2-jets of float64 tensors, with a running estimate of their rounding error."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor


@cache
def pairs(dimension: int) -> tuple[list[int], list[int]]:
    """The indices a ≤ b, in the order in which second derivatives are stored."""
    rows, columns = torch.triu_indices(dimension, dimension, device="cpu").tolist()
    return rows, columns


class Size(NamedTuple):
    """How large the terms were that added up to a value and to its derivatives along a unit direction.

    Rounding error is a small multiple of ε times this, however much of the sum cancelled.
    """

    value: Tensor
    first: Tensor
    second: Tensor

    def times(self, other: Size) -> Size:
        return Size(
            self.value * other.value,
            self.first * other.value + self.value * other.first,
            self.second * other.value + 2 * self.first * other.first + self.value * other.second,
        )

    def plus(self, other: Size) -> Size:
        return Size(*(mine + theirs for mine, theirs in zip(self, other)))

    def apply(self, function: Callable[[Tensor], Tensor]) -> Size:
        return Size(*map(function, self))


class TorchJet(NamedTuple):
    """A value ``(...)``, its k first derivatives ``(k, ...)`` and its second, one for each of `pairs`."""

    value: Tensor
    first: Tensor
    second: Tensor
    size: Size

    @classmethod
    def affine(cls, value: Tensor, first: Tensor, value_size: Tensor, first_size: Tensor) -> TorchJet:
        zero = torch.zeros_like(first[0])
        second = zero.expand(len(pairs(len(first))[0]), *zero.shape)
        return cls(value, first, second, Size(value_size, first_size, zero))

    def frozen(self) -> TorchJet:
        """The same value, held still."""
        still = self.value.new_zeros(len(self.first), *[1] * self.value.ndim)
        return TorchJet.affine(self.value, still, self.size.value, still[0])

    def times(self, other: TorchJet) -> TorchJet:
        a, b = pairs(len(self.first))
        first = torch.addcmul(self.first * other.value, self.value, other.first)
        second = torch.addcmul(self.second * other.value, self.value, other.second)
        for pair in range(len(a)):
            second[pair].addcmul_(self.first[a[pair]], other.first[b[pair]])
            second[pair].addcmul_(self.first[b[pair]], other.first[a[pair]])
        return TorchJet(self.value * other.value, first, second, self.size.times(other.size))

    def shifted(self, constant: Tensor) -> TorchJet:
        size = self.size._replace(value=self.size.value + constant.abs())
        return self._replace(value=self.value + constant, size=size)

    def linear(
        self, function: Callable[[Tensor], Tensor], bound: Callable[[Tensor], Tensor] | None = None
    ) -> TorchJet:
        """Apply a linear map. ``bound`` is the map with its coefficients made positive, if they are not."""
        value, first, second = map(function, self[:3])
        return TorchJet(value, first, second, self.size.apply(bound or function))

    def dot(self, other: TorchJet) -> TorchJet:
        return self.times(other).linear(lambda part: part.sum(-1, keepdim=True))

    def inverse_root(self) -> TorchJet:
        root = self.value.rsqrt()
        return self._through(root, -0.5 * root**3, 0.75 * root**5)

    def sigmoid(self) -> TorchJet:
        # σ(−x) keeps its digits where 1 − σ(x) has none.
        opened, closed = self.value.sigmoid(), (-self.value).sigmoid()
        gate = self._through(opened, opened * closed, opened * closed * (closed - opened))
        # An absolute error in the logit is a relative error in the gate.
        return gate._replace(size=gate.size.apply(lambda part: part * (1 + self.size.value)))

    def _through(self, value: Tensor, slope: Tensor, bend: Tensor) -> TorchJet:
        """The chain rule, given a function's value and its two derivatives."""
        a, b = pairs(len(self.first))
        size = Size(
            value.abs(),
            slope.abs() * self.size.first,
            slope.abs() * self.size.second + bend.abs() * self.size.first**2,
        )
        return TorchJet(
            value, slope * self.first, slope * self.second + bend * self.first[a] * self.first[b], size
        )
