"""A small pre-norm attention classifier. Every weight has a leading axis of seeds, which train together."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from geomattn.experiments.designs import Variant
from geomattn.experiments.tasks import Stream, generator

WIDTH = 64


@dataclass(frozen=True)
class Network:
    """``weights[name]`` has shape (seeds, inputs, outputs), and ``weights[name + ".bias"]`` one row."""

    variant: Variant
    layers: int
    weights: dict[str, torch.Tensor]

    @classmethod
    def initial(cls, variant: Variant, layers: int, seeds: Sequence[int]) -> Network:
        """Uniform in ±1/√inputs. A seed gives every variant and depth the same weights where they overlap."""
        shapes = {"embed": (2, WIDTH), "hidden": (WIDTH, WIDTH), "logit": (WIDTH, 1)}
        for layer in range(layers):
            shapes |= {f"{part}{layer}": (WIDTH, WIDTH) for part in ("query", "key", "value", "gate", "out")}
        randoms = [generator(seed, Stream.WEIGHTS) for seed in seeds]
        weights = {}
        for name, (inputs, outputs) in shapes.items():
            drawn = np.stack([random.uniform(-1, 1, (inputs + 1, outputs)) for random in randoms])
            drawn /= math.sqrt(inputs)
            weights[name] = torch.from_numpy(drawn[:, 1:]).float()
            weights[f"{name}.bias"] = torch.from_numpy(drawn[:, :1]).float()
        return cls(variant, layers, weights)

    def member(self, index: int) -> Network:
        """One seed, in float64 for measuring. Without the seed axis, `vmap` need not copy the weights."""
        weights = {name: weight[index].detach().double() for name, weight in self.weights.items()}
        return Network(self.variant, self.layers, weights)

    def members(self) -> list[Network]:
        """Each seed without the seed axis, as a view through which gradients flow."""
        columns = zip(*(weight.unbind() for weight in self.weights.values()))
        return [Network(self.variant, self.layers, dict(zip(self.weights, column))) for column in columns]

    def represent(self, sequences: torch.Tensor) -> torch.Tensor:
        """The mean token after the last layer: (seeds, batch, tokens, 2) -> (seeds, batch, WIDTH)."""
        stream = self._linear("embed", sequences)
        for layer in range(self.layers):
            normed = functional.layer_norm(stream, (WIDTH,))
            query, key, value = (self._linear(f"{part}{layer}", normed) for part in ("query", "key", "value"))
            # Keys index the rows: PyTorch's softmax is slow along a last axis this short.
            pattern = torch.softmax(key @ query.mT / math.sqrt(WIDTH), dim=-2)
            output = pattern.mT @ value
            if self.variant.pointwise:
                output = functional.silu(output)
            if strength := self.variant.gate_strength:
                gate = torch.sigmoid(self._linear(f"gate{layer}", normed))
                output = output * (gate if strength == 1 else 1 + strength * (gate - 1))
            stream = stream + self._linear(f"out{layer}", output)
        return stream.mean(dim=-2)

    def read(self, sequences: torch.Tensor) -> torch.Tensor:
        """The representation as the classifier's ReLUs see it, after its first linear map."""
        return self._linear("hidden", self.represent(sequences))

    def logits(self, sequences: torch.Tensor) -> torch.Tensor:
        return self._linear("logit", torch.relu(self.read(sequences))).squeeze(-1)

    def _linear(self, name: str, x: torch.Tensor) -> torch.Tensor:
        rows = x.flatten(1, -2) @ self.weights[name] + self.weights[f"{name}.bias"]
        return rows.reshape(*x.shape[:-1], -1)
