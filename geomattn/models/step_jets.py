"""The 2-jets of a layer's steps, as the input of every token of a block moves in one plane.

Each token is its own experiment, and a step treats each by itself, so they can all move at once.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from geomattn.models.adapter.steps import Normed, Step
from geomattn.models.torch_jet import Size, TorchJet, pairs

_STRIP = 64


class Movement:
    """A layer's ``inputs`` (tokens, width), and an orthonormal ``plane`` (k, width) to move them in."""

    def __init__(self, inputs: Tensor, plane: Tensor) -> None:
        self.inputs, self.plane = inputs, plane
        self._lines: dict[Step, tuple[TorchJet, Tensor]] = {}
        self._matrices: dict[Step, tuple[Tensor, Tensor]] = {}

    def parts(self, centred: bool, tokens: slice = slice(None)) -> tuple[Tensor, Tensor]:
        inputs, plane = self.inputs[tokens], self.plane
        if centred:
            return inputs - inputs.mean(-1, keepdim=True), plane - plane.mean(-1, keepdim=True)
        return inputs, plane

    def line(self, step: Step) -> tuple[TorchJet, Tensor]:
        """A projection of all the inputs and of the plane, before the norm's scale; and what comes after."""
        if step not in self._lines:
            normed: Normed = step.detail[0]
            inputs, plane = self.parts(normed.centred)
            rows = torch.cat([inputs, plane, _probes(inputs.shape[1])])
            bias = inputs.new_zeros(1) if normed.bias is None else normed.bias
            rows = torch.cat(
                [rows if normed.gain is None else rows * normed.gain, bias.expand(1, rows.shape[1])]
            )
            value, first, probed, shift = _product(rows, step.detail[1]).split(
                [len(inputs), len(plane), 3, 1]
            )
            # A product that cancels is as uncertain as a typical one, so a direction that a head cannot
            # see comes out as a drop in rank.
            typical = probed.abs().mean(0, keepdim=True)
            sizes = value.abs() + typical * inputs.norm(dim=-1, keepdim=True), first.abs().amax(0) + typical
            self._lines[step] = TorchJet.affine(value, first[:, None], *sizes), shift
        return self._lines[step]

    def matrix(self, step: Step) -> tuple[Tensor, Tensor]:
        """A projection's matrix, and the size of each channel that it makes of a unit vector."""
        if step not in self._matrices:
            matrix = step.detail.double()
            self._matrices[step] = matrix, (_probes(len(matrix)) @ matrix).abs().mean(0)
        return self._matrices[step]


class StepJets:
    """The jet of any step at ``tokens``, which are all of them unless the step `has_axis`."""

    def __init__(self, movement: Movement, tokens: slice, *, frozen_norm: bool = False) -> None:
        self._movement, self._tokens, self._frozen_norm = movement, tokens, frozen_norm
        self._is_whole = tokens.stop - tokens.start == len(movement.inputs)
        self._known: dict[Step, TorchJet] = {}

    def __call__(self, step: Step) -> TorchJet:
        if step not in self._known:
            jet = self._apply(step, self)
            self._known[step] = jet.frozen() if self._frozen_norm and step.is_norm_scale else jet
        return self._known[step]

    def after(self, last: Step, attended: TorchJet, *, frozen_gate: bool = False) -> TorchJet:
        """The jet of a step that comes after the attention. The gate is all else that enters on the way."""

        @cache
        def jet_of(step: Step) -> TorchJet:
            if not step.is_attended:
                return self(step).frozen() if frozen_gate else self(step)
            return attended if step.kind == "attended" else self._apply(step, jet_of)

        try:
            return jet_of(last)
        finally:
            jet_of.cache_clear()  # It refers to itself, and would hold its arrays until the next collection.

    def _apply(self, step: Step, jet_of: Callable[[Step], TorchJet]) -> TorchJet:
        parts = [jet_of(part) if isinstance(part, Step) else self._sliced(part, step) for part in step.parts]
        match step.kind, *parts:
            case ("input",):
                inputs, plane = self._movement.parts(False, self._tokens)
                return TorchJet.affine(inputs, plane[:, None], inputs.abs(), plane.abs().amax(0)[None])
            case ("variance",):
                return self._variance(step.detail).reshape(self._shape(step))
            case "line", *scale:
                return self._line(step, *scale).reshape(self._shape(step))  # type: ignore[arg-type]
            case "project", TorchJet() as jet:
                return _project(jet, *self._movement.matrix(step))
            case "reshape", TorchJet() as jet:
                return jet.reshape(self._shape(step))
            case "expand", TorchJet() as jet:
                return jet._replace(value=jet.value.expand(self._shape(step)))
            case "sum", TorchJet() as jet:
                return jet.full().linear(lambda part: part.sum(step.detail, keepdim=True))
            case "function", TorchJet() as jet:
                return jet.through(*step.detail)
            case "add", TorchJet() as jet, TorchJet() | Tensor() as other:
                return jet.shifted(other) if isinstance(other, Tensor) else jet.plus(other)
            case "multiply", TorchJet() as jet, TorchJet() | Tensor() as other:
                return jet.scaled(other) if isinstance(other, Tensor) else jet.times(other)
        jets = [
            TorchJet.still(part, len(self._movement.plane)) if isinstance(part, Tensor) else part
            for part in parts
        ]
        value, first, second, *size = map(
            step.detail, *((*jet[:3], *jet.size) for jet in map(TorchJet.full, jets))
        )
        return TorchJet(value, first, second, Size(*size))

    def _shape(self, step: Step) -> list[int]:
        shape = list(step.shape)
        if not self._is_whole and step.axis:
            shape[step.axis] = self._tokens.stop - self._tokens.start
        return shape

    def _sliced(self, constant: Tensor, step: Step) -> Tensor:
        # A constant has the layout of the result, unless it is stacked beside a step.
        alike = (part for part in step.parts if isinstance(part, Step) and part.shape == constant.shape)
        axis = next(alike, step).axis
        if self._is_whole or not axis or constant.ndim < -axis or constant.shape[axis] == 1:
            return constant
        return constant.narrow(axis, self._tokens.start, self._tokens.stop - self._tokens.start)

    def _line(self, step: Step, scale: TorchJet | None = None) -> TorchJet:
        line, shift = self._movement.line(step)
        size = line.size._replace(value=line.size.value[self._tokens])
        line = line._replace(value=line.value[self._tokens], size=size)
        line = line if scale is None else line.times(scale.reshape((-1, 1)))
        return line if step.detail[0].bias is None else line.shifted(shift)

    def _variance(self, centred: bool) -> TorchJet:
        inputs, plane = self._movement.parts(centred, self._tokens)
        a, b = pairs(len(plane))
        squares, first = inputs.square().sum(-1), 2 * plane @ inputs.T
        size = Size(
            squares, first.abs().amax(0) + 2 * (squares / plane.shape[1]).sqrt(), squares.new_full((1,), 2.0)
        )
        return TorchJet(squares, first, (2 * plane @ plane.T)[a, b][:, None], size)


def _product(rows: Tensor, matrix: Tensor) -> Tensor:
    """``rows @ matrix`` in float64. The matrix is converted in strips, each small enough for the cache."""
    if matrix.stride(0) < matrix.stride(1):
        return torch.cat([rows @ strip.double() for strip in matrix.split(_STRIP, 1)], 1)
    product = rows.new_zeros(len(rows), matrix.shape[1])
    for part, strip in zip(rows.split(_STRIP, 1), matrix.split(_STRIP)):
        product.addmm_(part, strip.double())
    return product


def _project(jet: TorchJet, matrix: Tensor, typical: Tensor) -> TorchJet:
    width = jet.value.shape[-1]
    value, first, second = (part.expand(*part.shape[:-1], width) @ matrix for part in jet[:3])
    largest = value.abs(), first.abs().amax(0), second.abs().amax(0)
    lengths = jet.size.apply(lambda part: part.norm(dim=-1, keepdim=True) * math.sqrt(width / part.shape[-1]))
    return TorchJet(value, first, second, Size(*(a + typical * b for a, b in zip(largest, lengths))))


@cache
def _probes(width: int) -> Tensor:
    """Unit vectors in general position, which gauge a matrix far faster than the norms of its rows do."""
    generator = torch.Generator().manual_seed(0)
    probes = torch.randn(3, width, dtype=torch.float64, device=generator.device, generator=generator)
    return probes / probes.norm(dim=-1, keepdim=True)
