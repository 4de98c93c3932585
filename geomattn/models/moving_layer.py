"""The 2-jet of every head's output as one token's input moves in a plane and the others stay.

Tensors are (heads, tokens, channels) or (heads, tokens, keys), after any axis of derivatives. Each token
is its own experiment, so a block of tokens is computed at once.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from geomattn.errors import WorkLimitError
from geomattn.models.adapter.attention_layer import MASKED, Adjustment, AttentionLayer
from geomattn.models.adapter.steps import Step
from geomattn.models.step_jets import Movement, StepJets
from geomattn.models.torch_jet import Size, TorchJet, pairs

# Numbers in the largest array of a block of tokens. It bounds memory, and larger blocks are no faster.
BLOCK_SIZE = 2**20
# The same, for a layer whose tokens cannot be taken apart.
MOST_AT_ONCE = 2**27


class Attended(NamedTuple):
    """The attention at a block of tokens. ``mixed`` is its output, before any gate."""

    mixed: TorchJet
    own_weight: TorchJet
    own_key: TorchJet
    own_value: TorchJet
    entropy: Tensor
    jets: StepJets
    heads: Step

    def output(self, *, frozen_pattern: bool = False, frozen_gate: bool = False) -> TorchJet:
        mixed = self.mixed
        if frozen_pattern:
            moving = self.own_value.times(self.own_weight.frozen())
            mixed = moving._replace(value=mixed.value, size=moving.size._replace(value=mixed.size.value))
        return self.jets.after(self.heads, mixed, frozen_gate=frozen_gate).full()


class MovingLayer:
    """A layer, its ``inputs`` (tokens, width), and an orthonormal ``plane`` (k, width) to move them in."""

    def __init__(self, layer: AttentionLayer, inputs: Tensor, plane: Tensor) -> None:
        self.layer, self.length = layer, len(inputs)
        self._movement = Movement(inputs, plane)
        self._key_sizes, self._value_sizes = (
            (size := part.abs()) + size.mean(1, keepdim=True) for part in (layer.keys, layer.values)
        )

    def afresh(self) -> MovingLayer:
        """The same layer with nothing remembered. Each product with 1 gives a jitter something to act on."""
        layer, movement = self.layer, self._movement
        layer = replace(layer, keys=layer.keys * 1, values=layer.values * 1)
        return MovingLayer(layer, movement.inputs * 1, movement.plane * 1)

    def blocks(self) -> Iterator[slice]:
        layer = self.layer
        heads, _, channels = layer.values.shape
        for_each = len(self._movement.plane) ** 2 * heads * max(self.length, 4 * channels)
        parts = layer.query, layer.key, layer.value, layer.heads
        is_divisible = all(part.has_axis and part.axis == -2 for part in parts)
        step = max(1, BLOCK_SIZE // for_each) if is_divisible else self.length
        if step > 1 and step * for_each > MOST_AT_ONCE:
            raise WorkLimitError(
                f"this layer rearranges its tokens, so all {step} must be taken at once, and that needs too "
                "much memory. Give a shorter input or fewer directions."
            )
        return (slice(start, min(start + step, self.length)) for start in range(0, self.length, step))

    def attend(self, tokens: slice, *, frozen_norm: bool = False) -> Attended:
        layer, jets = self.layer, StepJets(self._movement, tokens, frozen_norm=frozen_norm)
        query, own_key, own_value = jets(layer.query), jets(layer.key), jets(layer.value)
        seen = self._visible(tokens)
        own = tokens.start - seen.start  # the diagonal on which a token meets its own key
        weights, minor = _softmax(self._scores(query, own_key, tokens, seen))

        def mix(part: Tensor, values: Tensor = layer.values) -> Tensor:
            return torch.einsum("...hts,hsd->...htd", part[..., : seen.stop - seen.start], values[:, seen])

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
        return Attended(mixed, own_weight, own_key, own_value, entropy, jets, layer.heads)

    def _visible(self, tokens: slice) -> slice:
        """The keys that at least one of ``tokens`` attends to, and their own."""
        if tokens.stop - tokens.start == self.length or (hidden := self.layer.hidden(tokens)).all(1).any():
            return slice(0, self.length)  # A row that is all masked may weigh every key alike.
        keys = (~hidden).any(0).nonzero()
        return slice(min(int(keys[0]), tokens.start), max(int(keys[-1]) + 1, tokens.stop))

    def _scores(self, query: TorchJet, own_key: TorchJet, tokens: slice, seen: slice) -> TorchJet:
        """The softmax's input for every key, with one size for each row."""
        layer = self.layer
        query = query.scaled(layer.keys.new_tensor(layer.scale))
        keys, key_size = layer.keys[:, seen], self._key_sizes[:, seen].amax(1, keepdim=True)
        shape = query.value.shape
        scores = query.linear(
            lambda part: torch.einsum("...htd,hsd->...hts", part.expand(*part.shape[:-3], *shape), keys),
            lambda part: (part * key_size).sum(-1, keepdim=True),
        )
        own_score = query.dot(own_key)
        for part, own_part in ((scores.first, own_score.first), (scores.second, own_score.second)):
            part.diagonal(tokens.start - seen.start, -2, -1).copy_(own_part[..., 0])
        scores = scores._replace(size=Size(*map(torch.maximum, scores.size, own_score.size)))
        for change in layer.adjustments:
            scores = _adjusted(scores, change.at(slice(None), tokens, seen))
        if layer.sinks is not None:
            sinks = TorchJet.still(layer.sinks[:, tokens], len(scores.first)).full()
            value, first, second = (torch.cat(parts, -1) for parts in zip(scores[:3], sinks[:3]))
            scores = TorchJet(value, first, second, scores.size)
        # Only the scores near the largest have any weight, so it stands for the size of every bias.
        top = scores.value.amax(-1, keepdim=True).abs().clamp_max(-MASKED)
        return scores._replace(size=scores.size._replace(value=torch.maximum(scores.size.value, top)))


def _adjusted(scores: TorchJet, change: Adjustment) -> TorchJet:
    kind, amount, mask = change
    if kind == "plus":
        return scores._replace(value=scores.value + amount)
    if mask is not None:
        if (amount > MASKED).any():
            scores.first.masked_fill_(mask, 0.0)
            scores.second.masked_fill_(mask, 0.0)
        return scores._replace(value=torch.where(mask, amount, scores.value))
    scores = scores.through("tanh") if kind == "tanh" else scores.scaled(amount)
    return scores._replace(size=scores.size.apply(lambda part: part.amax(-1, keepdim=True)))


def _softmax(scores: TorchJet) -> tuple[TorchJet, Tensor]:
    """The weights, and ``minor``: the weights with the largest replaced by the sum of the others.

    A weight's sizes are those of its row times its entry of ``minor``. The scores' derivatives are used up.
    """
    weights = scores.value.softmax(-1).nan_to_num_(0.0)  # as PyTorch has it for a row that is all masked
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
