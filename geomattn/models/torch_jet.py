"""Batched 2-jets of float64 tensors, with a running estimate of their rounding error."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from geomattn.models.elementary import FUNCTIONS, Three, clamp, power

_DERIVATIVES: dict[str, Callable[..., Three]] = {**FUNCTIONS, "power": power, "clamp": clamp}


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
    """A value ``(...)``, its k first derivatives ``(k, ...)`` and its second, one for each of `pairs`.

    Derivatives and sizes may have a 1 in their shape where they do not vary.
    """

    value: Tensor
    first: Tensor
    second: Tensor
    size: Size

    @classmethod
    def affine(cls, value: Tensor, first: Tensor, value_size: Tensor, first_size: Tensor) -> TorchJet:
        zero = torch.zeros_like(first[0])
        second = zero.expand(len(pairs(len(first))[0]), *zero.shape)
        return cls(value, first, second, Size(value_size, first_size, zero))

    @classmethod
    def still(cls, value: Tensor, dimension: int, size: Tensor | None = None) -> TorchJet:
        zero = value.new_zeros(dimension, *[1] * value.ndim)
        return cls.affine(value, zero, value.abs() if size is None else size, zero[0])

    def frozen(self) -> TorchJet:
        """The same value, held still."""
        return TorchJet.still(self.value, len(self.first), self.size.value)

    def full(self) -> TorchJet:
        """The same jet, with every part expanded to the value's shape."""
        shape = self.value.shape
        size = self.size.apply(lambda part: part.expand(shape))
        return TorchJet(self.value, self.first.expand(-1, *shape), self.second.expand(-1, *shape), size)

    def reshape(self, shape: Sequence[int]) -> TorchJet:
        _, first, second, size = self.full()
        first, second = first.reshape(len(first), *shape), second.reshape(len(second), *shape)
        return TorchJet(
            self.value.reshape(shape), first, second, size.apply(lambda part: part.reshape(shape))
        )

    def plus(self, other: TorchJet) -> TorchJet:
        value, first, second = map(torch.add, self[:3], other[:3])
        return TorchJet(value, first, second, self.size.plus(other.size))

    def scaled(self, constant: Tensor) -> TorchJet:
        size = constant.abs()
        return self.linear(lambda part: part * constant, lambda part: part * size)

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
        return self.times(other).full().linear(lambda part: part.sum(-1, keepdim=True))

    def through(self, name: str, *parameters: float) -> TorchJet:
        """Apply a function of one number to each entry."""
        value, slope, bend = _DERIVATIVES[name](*parameters, self.value)
        a, b = pairs(len(self.first))
        size = Size(
            value.abs(),
            slope.abs() * self.size.first,
            slope.abs() * self.size.second + bend.abs() * self.size.first**2,
        )
        # An absolute error in an exponent is a relative error in its power.
        if name not in ("power", "clamp"):
            size = size.apply(lambda part: part * (1 + self.size.value))
        second = slope * self.second + bend * self.first[a] * self.first[b]
        return TorchJet(value, slope * self.first, second, size)
