"""What a layer does to each token around its attention, in a few kinds of step.

| kind | meaning of ``detail`` |
|---|---|
| input, attended | None: the layer's input, and the attention's output |
| reshape, expand, add, multiply | None |
| move | a function that picks entries of the parts, and lets leading axes be |
| function | a name, and its parameters |
| sum | the axes, which are kept |
| project | the matrix that multiplies from the right, in the type in which it is stored |
| line | a `Normed` and a matrix: a projection on the fast path, whose only part is the norm's scale |
| variance | whether the input is centred: the sum of its squares, on the fast path |
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

Part: TypeAlias = "Step | Tensor"


class Normed(NamedTuple):
    """gain · c · scale + bias, where c is the layer's input, less its mean if ``centred``.

    The scale is one number for each token, so it commutes with a projection. That is the fast path: the
    matrix meets each token once and each direction once, and no derivative of any token.
    """

    centred: bool = False
    scale: Step | None = None
    gain: Tensor | None = None
    bias: Tensor | None = None

    @property
    def is_plain(self) -> bool:
        return self.scale is None and self.gain is None and self.bias is None


@dataclass(eq=False, repr=False)
class Step:
    """``axis`` is the tokens', counted from the end; None if they have no axis of their own."""

    kind: str
    parts: tuple[Part, ...]
    shape: tuple[int, ...]
    axis: int | None
    detail: Any = None
    normed: Normed | None = None

    def __post_init__(self) -> None:
        steps = [part for part in self.parts if isinstance(part, Step)]
        self.is_projected: bool = self.kind in ("project", "line") or any(s.is_projected for s in steps)
        self.is_attended: bool = self.kind == "attended" or any(s.is_attended for s in steps)
        self.has_axis: bool = self.axis is not None and all(step.has_axis for step in steps)

    @property
    def is_norm_scale(self) -> bool:
        """Whether this is the root in the norm that comes before the projections."""
        is_root = self.kind == "function" and self.detail in (("power", 0.5), ("power", -0.5))
        return is_root and self.shape[-1] == 1 and not (self.is_projected or self.is_attended)

    def __add__(self, other: Part | float) -> Step:
        step = self._entrywise("add", other)
        if self.normed and (bias := self._for_each_channel(step)) is not None:
            step.normed = self.normed._replace(bias=_plus(self.normed.bias, bias))
        return step

    def __mul__(self, other: Part | float) -> Step:
        if isinstance(other, Step) and other.normed and not self.normed:
            return other * self
        step, normed = self._entrywise("multiply", other), self.normed
        if normed and (gain := self._for_each_channel(step)) is not None:
            bias = None if normed.bias is None else normed.bias * gain
            step.normed = normed._replace(gain=gain if normed.gain is None else normed.gain * gain, bias=bias)
        elif normed and normed.scale is None and normed.bias is None and isinstance(other, Step):
            step.normed = normed._replace(scale=other) if other.shape == (*self.shape[:-1], 1) else None
        return step

    def through(self, name: str, *parameters: float | None) -> Step:
        return Step("function", (self,), self.shape, self.axis, (name, *parameters))

    def sum(self, axes: Sequence[int]) -> Step:
        axes = tuple(from_the_end(axis, self.shape) for axis in axes)
        shape = tuple(1 if place in axes else size for place, size in enumerate(self.shape, -len(self.shape)))
        axis = None if self.axis in axes else self.axis
        match self.detail, self.parts, axes:
            case ("power", 2), (Step(normed=Normed(is_plain=True, centred=centred)),), (-1,):
                return Step("variance", (), shape, axis, centred)
        return Step("sum", (self,), shape, axis, axes)

    def mean(self, axes: Sequence[int]) -> Step:
        return self.sum(axes) * (1 / prod(self.shape[axis] for axis in axes))

    def centred(self, axes: Sequence[int]) -> Step:
        step = self + self.mean(axes) * -1.0
        if self.normed and self.normed.is_plain and [from_the_end(a, self.shape) for a in axes] == [-1]:
            step.normed = Normed(centred=True)
        return step

    def project(self, matrix: Tensor) -> Step:
        shape, axis = (*self.shape[:-1], matrix.shape[1]), None if self.axis == -1 else self.axis
        if normed := self.normed:
            return Step("line", (normed.scale,) if normed.scale else (), shape, axis, (normed, matrix))
        return Step("project", (self,), shape, axis, matrix)

    def reshape(self, shape: Sequence[int]) -> Step:
        if (shape := tuple(shape)) == self.shape:
            return self
        normed = self.normed if shape[-1:] == self.shape[-1:] else None
        return Step("reshape", (self,), shape, self._axis_in(shape), normed=normed)

    def expand(self, shape: Sequence[int]) -> Step:
        if prod(shape) == prod(self.shape):
            return self.reshape(shape)
        return Step("expand", (self.padded(len(shape)),), tuple(shape), self.axis)

    def permute(self, order: Sequence[int]) -> Step:
        shape, moved = tuple(self.shape[axis] for axis in order), [a for a in order if self.shape[a] > 1]
        if moved == sorted(moved):
            return self.reshape(shape)
        was, now = [axis - len(shape) for axis in order], list(range(-len(shape), 0))
        axis = now[was.index(self.axis)] if self.axis else None
        return Step("move", (self,), shape, axis, lambda part: part.movedim(was, now))

    def padded(self, rank: int) -> Step:
        return self.reshape((1,) * (rank - len(self.shape)) + self.shape)

    def _entrywise(self, kind: str, other: Part | float) -> Step:
        if not isinstance(other, Step | Tensor):
            other = torch.tensor(other, dtype=torch.float64, device="cpu")
        shape = np.broadcast_shapes(self.shape, other.shape)
        if isinstance(other, Tensor):
            return Step(kind, (self.padded(len(shape)), other), shape, self.axis)
        parts = self.padded(len(shape)), other.padded(len(shape))
        return Step(kind, parts, shape, self.axis if self.axis == other.axis else None)

    def _for_each_channel(self, step: Step) -> Tensor | None:
        """The second part of ``step``, if it is a constant that is the same at every token."""
        other = step.parts[1]
        if isinstance(other, Tensor) and prod(other.shape[:-1]) == 1:
            return other.reshape(-1)
        return None

    def _axis_in(self, shape: tuple[int, ...]) -> int | None:
        """Where the tokens are after an operation that leaves what is on one side of them as it was."""
        if self.axis is None:
            return None
        if shape[self.axis :] == self.shape[self.axis :]:
            return self.axis
        size, earlier = self.shape[self.axis], prod(self.shape[: self.axis])
        places = (a for a in range(-len(shape), 0) if shape[a] == size and prod(shape[:a]) == earlier)
        return next(places, None)


def move(function: Callable[..., Tensor], parts: Sequence[Part], shape: Sequence[int]) -> Step:
    axes = {part._axis_in(tuple(shape)) for part in parts if isinstance(part, Step)}
    return Step("move", tuple(parts), tuple(shape), axes.pop() if len(axes) == 1 else None, function)


def from_the_end(axis: int, shape: Sequence[int]) -> int:
    return axis % len(shape) - len(shape)


def _plus(first: Tensor | None, second: Tensor) -> Tensor:
    return second if first is None else first + second
