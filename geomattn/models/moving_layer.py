"""The 2-jet of every head's output as one token's input moves in a plane and the others stay.

Tensors are (heads, tokens, channels) or (heads, tokens, keys), after any axis of derivatives. Each token
is its own experiment, so a block of tokens is computed at once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from geomattn.models.attention_layer import AttentionLayer, Norm, Projection
from geomattn.models.torch_jet import Size, TorchJet, pairs

# Numbers in the largest array of a block of tokens. It bounds memory, and larger blocks are no faster.
BLOCK_SIZE = 2**20


class Attended(NamedTuple):
    """What the heads hold at a block of tokens, before the gate and the output projection."""

    mixed: TorchJet
    own_weight: TorchJet
    own_value: TorchJet
    gate: TorchJet | None
    entropy: Tensor

    def output(self, *, frozen_pattern: bool = False, frozen_gate: bool = False) -> TorchJet:
        mixed = self.mixed
        if frozen_pattern:
            moving = self.own_value.times(self.own_weight.frozen())
            mixed = moving._replace(value=mixed.value, size=moving.size._replace(value=mixed.size.value))
        if self.gate is None:
            return mixed
        return mixed.times(self.gate.frozen() if frozen_gate else self.gate)


class _Projected(NamedTuple):
    """A projection of the inputs and of the plane, before the norm's scale and the bias."""

    line: TorchJet
    bias: Tensor

    def at(self, tokens: slice, scale: TorchJet | None) -> TorchJet:
        size = self.line.size._replace(value=self.line.size.value[:, tokens])
        line = self.line._replace(value=self.line.value[:, tokens], size=size)
        return (line if scale is None else line.times(scale)).shifted(self.bias)


class MovingLayer:
    """A layer, its ``inputs`` (tokens, width), and an orthonormal ``plane`` (k, width) to move them in."""

    def __init__(self, layer: AttentionLayer, inputs: Tensor, plane: Tensor) -> None:
        self.layer = layer
        self.length = len(inputs)
        self._inputs, self._plane = inputs, plane
        if layer.norm:
            self._inputs, self._plane = layer.norm.centre(inputs), layer.norm.centre(plane)
        project = self._projector()
        self._query, self._key, self._value = map(project, (layer.query, layer.key, layer.value))
        self._gate = project(layer.gate) if layer.gate else None

        # The tokens that stay: the same code, with a plane of no directions.
        every = slice(0, self.length)
        scale = self._norm_scale(every)
        scale = None if scale is None else _without_directions(scale)
        key, value = (
            part._replace(line=_without_directions(part.line)).at(every, scale)
            for part in (self._key, self._value)
        )
        key = self._position(key, layer.key_norm, every)
        self.keys, self.values = key.value, value.value
        self._key_sizes, self._value_sizes = key.size.value, value.size.value

    def blocks(self) -> Iterator[slice]:
        heads, _, channels = self.values.shape
        parts = len(self._plane) ** 2
        keys = min(self.length, 2 * (self.layer.window or self.length))
        step = max(1, BLOCK_SIZE // (parts * heads * max(keys, 4 * channels)))
        step = min(step, self.layer.window or step)
        return (slice(start, min(start + step, self.length)) for start in range(0, self.length, step))

    def attend(self, tokens: slice, *, frozen_norm: bool = False) -> Attended:
        layer = self.layer
        scale = self._norm_scale(tokens)
        if scale is not None and frozen_norm:
            scale = scale.frozen()
        query = self._position(self._query.at(tokens, scale), layer.query_norm, tokens)
        query = query.linear(lambda part: part * layer.scale, lambda part: part * abs(layer.scale))
        own_key = self._position(self._key.at(tokens, scale), layer.key_norm, tokens)
        own_value = self._value.at(tokens, scale)
        gate = self._gate.at(tokens, scale).sigmoid() if self._gate else None

        seen = layer.visible(tokens, self.length)
        own = tokens.start - seen.start  # the diagonal on which a token meets its own key
        weights, minor = _softmax(self._scores(query, own_key, tokens, seen))

        def mix(part: Tensor, values: Tensor = self.values) -> Tensor:
            return torch.einsum("...hts,hsd->...htd", part, values[:, seen])

        def own_entry(part: Tensor) -> Tensor:
            return part.diagonal(own, -2, -1).unsqueeze(-1)

        # y = Σ a_j v_j over values that stay, plus a_own times the change in the token's own value.
        own_size = weights.size.apply(lambda part: part * own_entry(minor))
        own_size = own_size._replace(value=own_size.value + own_entry(weights.value))
        own_weight = TorchJet(
            own_entry(weights.value), own_entry(weights.first), own_entry(weights.second), own_size
        )
        zero = torch.zeros_like(own_value.value)
        change = own_weight.times(own_value._replace(value=zero, size=own_value.size._replace(value=zero)))
        value, reach = mix(weights.value), mix(minor, self._value_sizes)
        size = weights.size.apply(lambda part: part * reach).plus(change.size)
        mixed = TorchJet(
            value,
            change.first.add_(mix(weights.first)),
            change.second.add_(mix(weights.second)),
            size._replace(value=size.value + value.abs()),
        )
        entropy = torch.special.entr(weights.value).sum(-1).abs()
        return Attended(mixed, own_weight, own_value, gate, entropy)

    def _scores(self, query: TorchJet, own_key: TorchJet, tokens: slice, seen: slice) -> TorchJet:
        """q · k for every key, with one size for each row."""
        keys, key_size = self.keys[:, seen], self._key_sizes[:, seen].amax(1, keepdim=True)
        shape = query.value.shape
        scores = query.linear(
            lambda part: torch.einsum("...htd,hsd->...hts", part.expand(*part.shape[:-3], *shape), keys),
            lambda part: (part * key_size).sum(-1, keepdim=True),
        )
        own_score = query.dot(own_key)
        for part, own_part in ((scores.first, own_score.first), (scores.second, own_score.second)):
            part.diagonal(tokens.start - seen.start, -2, -1).copy_(own_part[..., 0])
        if self.layer.causal:
            positions = torch.arange(self.length, device=keys.device)
            lag = positions[tokens, None] - positions[seen]
            scores.value.masked_fill_((lag < 0) | (lag >= (self.layer.window or self.length)), -torch.inf)
        return scores._replace(size=Size(*map(torch.maximum, scores.size, own_score.size)))

    def _projector(self) -> Callable[[Projection], _Projected]:
        """Every projection takes the same rows: the inputs, the plane, the norm's bias, and a few probes."""
        norm, width = self.layer.norm, self._inputs.shape[-1]
        gain = norm.gain if norm else self._inputs.new_ones(width)
        shift = norm.bias if norm and norm.bias is not None else torch.zeros_like(gain)
        groups = [self._inputs * gain, self._plane * gain, shift[None], _probes(width).to(gain) * gain]
        rows, lengths = torch.cat(groups), self._inputs.norm(dim=-1, keepdim=True)

        def project(projection: Projection) -> _Projected:
            product = (rows @ projection.weight.flatten(0, 1).T).unflatten(1, projection.bias.shape)
            product[-len(groups[-1]) - 1] += projection.bias
            product = product.transpose(0, 1).repeat_interleave(self.layer.heads // len(projection.bias), 0)
            value, first, bias, probed = product.split([len(group) for group in groups], 1)
            first = first.transpose(0, 1).unsqueeze(2)
            # A product that cancels is as uncertain as a typical one, so a direction that a head cannot
            # see comes out as a drop in rank.
            typical = probed.abs().mean(1, keepdim=True)
            sizes = value.abs() + typical * lengths, first.abs().amax(0) + typical
            return _Projected(TorchJet.affine(value, first, *sizes), bias)

        return project

    def _norm_scale(self, tokens: slice) -> TorchJet | None:
        """1/√(mean c² + ε), the only part of the layer's norm that is not affine."""
        if self.layer.norm is None:
            return None
        inputs, plane = self._inputs[tokens], self._plane
        width = inputs.shape[-1]
        a, b = pairs(len(plane))
        variance = (inputs.square().mean(-1) + self.layer.norm.epsilon)[None, :, None]
        first = (2 / width * plane @ inputs.T)[:, None, :, None]
        second = (2 / width * plane @ plane.T)[a, b][:, None, None, None]
        size = Size(variance, first.abs().amax(0) + 2 * variance.sqrt() / width, inputs.new_tensor(2 / width))
        return TorchJet(variance, first, second, size).inverse_root()

    def _position(self, vectors: TorchJet, norm: Norm | None, tokens: slice) -> TorchJet:
        """A query's or key's own norm, then RoPE."""
        if norm:
            variance = vectors.dot(vectors).linear(lambda part: part / len(norm.gain))
            scale = variance.shifted(norm.gain.new_tensor(norm.epsilon)).inverse_root()
            vectors = vectors.times(scale).linear(
                lambda part: part * norm.gain, lambda part: part * norm.gain.abs()
            )
        if rotate := self.layer.rotation:
            vectors = vectors.linear(
                lambda part: rotate(part, tokens), lambda part: rotate(part, tokens, bound=True)
            )
        return vectors


@cache
def _probes(width: int) -> Tensor:
    """Unit vectors in general position, which gauge a matrix far faster than the norms of its rows do."""
    generator = torch.Generator().manual_seed(0)
    probes = torch.randn(3, width, dtype=torch.float64, device=generator.device, generator=generator)
    return probes / probes.norm(dim=-1, keepdim=True)


def _without_directions(jet: TorchJet) -> TorchJet:
    return jet._replace(first=jet.first[:0], second=jet.second[:0])


def _softmax(scores: TorchJet) -> tuple[TorchJet, Tensor]:
    """The weights, and ``minor``: the weights with the largest replaced by the sum of the others.

    A weight's sizes are those of its row times its entry of ``minor``. The scores' derivatives are used up.
    """
    weights = scores.value.softmax(-1)
    top = weights.argmax(-1, keepdim=True)

    def centre(part: Tensor) -> Tensor:
        # Measured from the top key, a saturated head's derivatives keep their digits however small they are.
        part -= part.gather(-1, top.expand(len(part), *top.shape))
        return part.sub_((part * weights).sum(-1, keepdim=True))

    # ∂a = a c with c = ∂s − E ∂s, and ∂∂a = a (t − E t) with t = c c + ∂∂s.
    first, second = centre(scores.first), scores.second
    second -= second.gather(-1, top.expand(len(second), *top.shape))
    for pair, (a, b) in enumerate(zip(*pairs(len(first)))):
        second[pair].addcmul_(first[a], first[b])
    first, second = first.mul_(weights), centre(second).mul_(weights)

    minor = weights.scatter(-1, top, 0.0)
    rest = minor.sum(-1, keepdim=True)
    minor.scatter_(-1, top, rest)
    slope, bend = (
        part.abs().sum(-1, keepdim=True).amax(0) / (2 * rest).clamp_min(torch.finfo(rest.dtype).tiny)
        for part in (first, second)
    )
    # An absolute error in a score is a relative error in its weight.
    drift = 1 + scores.size.value
    size = Size(
        drift,
        scores.size.first + drift * slope,
        scores.size.second + 2 * scores.size.first * slope + drift * (bend + slope**2),
    )
    return TorchJet(weights, first, second, size), minor
