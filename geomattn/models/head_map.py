"""A trained head as a map over `geomattn.ops`, which every arithmetic of the package can run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from geomattn import ops
from geomattn.program.constant import Constant

if TYPE_CHECKING:
    from torch import Tensor

    from geomattn.models.attention_layer import Norm, Projection
    from geomattn.models.forward_pass import Observation
    from geomattn.program.traced import Traced


@dataclass(frozen=True)
class _Channel:
    """A query, key, value or gate as a function of the point in the plane and of the norm's scale."""

    start: Constant
    slope: Constant
    bias: Constant
    norm: tuple[Constant, float] | None
    rotation: Constant | None

    def __call__(self, point: Traced, scale: Traced | int) -> Traced:
        vector = (point @ self.slope + self.start) * scale + self.bias
        if self.norm is not None:
            vector = ops.rms_norm(vector, self.norm[0], eps=self.norm[1])
        return vector if self.rotation is None else vector @ self.rotation


@dataclass(frozen=True)
class HeadMap:
    """``keys`` and ``values`` are the other tokens'. ``variance`` holds a quadratic's three coefficients."""

    query: _Channel
    own_key: _Channel
    own_value: _Channel
    gate: _Channel | None
    keys: Constant | None
    values: Constant | None
    scale: float
    variance: tuple[float, Constant, Constant] | None
    output: Constant | None

    def __call__(self, point: Traced) -> Traced:
        scale: Traced | int = 1
        if self.variance is not None:
            constant, linear, quadratic = self.variance
            scale = 1 / ops.sqrt((point @ quadratic + linear) @ point + constant)
        mixed = self.own_value(point, scale)
        if self.keys is not None:
            query = self.query(point, scale)
            scores = ops.concatenate([query @ self.keys.T, ops.stack([query @ self.own_key(point, scale)])])
            weights = ops.softmax(scores * self.scale)
            mixed = weights[:-1] @ self.values + weights[-1] * mixed
        if self.gate is not None:
            mixed = mixed * ops.sigmoid(self.gate(point, scale))
        return mixed if self.output is None else mixed @ self.output.T


def head_map(seen: Observation, directions: Tensor, head: int, token: int, projected: bool) -> HeadMap:
    from geomattn.models.moving_layer import MovingLayer

    layer, norm = seen.layer, seen.layer.norm
    start, plane = seen.inputs[token], directions
    gain, shift, variance = start.new_ones(len(start)), start.new_zeros(len(start)), None
    if norm:
        start, plane, gain = norm.centre(start), norm.centre(plane), norm.gain
        shift = shift if norm.bias is None else norm.bias
        variance = (
            float(start.square().mean()) + norm.epsilon,
            Constant(2 * plane @ start / len(start), "variance"),
            Constant(plane @ plane.T / len(start), "variance"),
        )
    rotation = None
    if layer.rotation:
        identity = start.new_ones(layer.query.bias.shape[1]).diag()
        rotation = Constant(layer.rotation(identity, token), "rotation")

    def channel(
        name: str, projection: Projection, own_norm: Norm | None = None, turn: Constant | None = None
    ) -> _Channel:
        group = head * len(projection.weight) // layer.heads
        weight, bias = projection.weight[group].T, projection.bias[group]
        parts = (start * gain) @ weight, (plane * gain) @ weight, shift @ weight + bias
        offset, slope, constant = (Constant(part, name) for part in parts)
        gain_and_epsilon = (Constant(own_norm.gain, name), own_norm.epsilon) if own_norm else None
        return _Channel(offset, slope, constant, gain_and_epsilon, turn)

    still = MovingLayer(layer, seen.inputs, directions)
    others = [
        key
        for key in range(still.length)[layer.visible(slice(token, token + 1), still.length)]
        if key != token
    ]
    return HeadMap(
        query=channel("query", layer.query, layer.query_norm, rotation),
        own_key=channel("key", layer.key, layer.key_norm, rotation),
        own_value=channel("value", layer.value),
        gate=channel("gate", layer.gate) if layer.gate else None,
        keys=Constant(still.keys[head, others], "keys") if others else None,
        values=Constant(still.values[head, others], "values") if others else None,
        scale=layer.scale,
        variance=variance,
        output=Constant(layer.output_factor()[head], "output") if projected else None,
    )
