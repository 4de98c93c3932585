"""Gated heads and stacks of real size, as plain arrays that any environment can import."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np


class Model(NamedTuple):
    """One gated head on all its inputs or, with ``layers``, a residual stack of them on a plane."""

    keys: int
    dimension: int
    outputs: int
    points: int
    layers: int = 0

    def weights(self) -> tuple[list[tuple[np.ndarray, ...]], np.ndarray]:
        """Each layer's keys, values and gate; and a stack's origin and two directions."""
        random, inputs = np.random.default_rng(0), self.outputs if self.layers else self.dimension
        layers = [
            (
                random.normal(size=(self.keys, inputs)) / np.sqrt(inputs),
                random.normal(size=(self.keys, self.outputs)),
                random.normal(size=(self.outputs, inputs)) / np.sqrt(inputs),
            )
            for _ in range(max(1, self.layers))
        ]
        return layers, random.normal(size=(3, inputs))

    def sample(self) -> np.ndarray:
        return np.random.default_rng(1).normal(size=(self.points, self.dimension))

    def function(self, softmax: Any, sigmoid: Any, scan: Any = None) -> Any:
        """The map, from a library's own functions. ``scan`` is a loop that JAX does not unroll."""
        layers, plane = self.weights()

        def head(x: Any, keys: np.ndarray, values: np.ndarray, gate: np.ndarray) -> Any:
            return (softmax(keys @ x) @ values) * sigmoid(gate @ x)

        def stack(point: Any) -> Any:
            x = plane[0] + point @ plane[1:]
            if scan:
                stacked = tuple(map(np.stack, zip(*layers)))
                return scan(lambda x, layer: (x + head(x, *layer), None), x, stacked)[0]
            for layer in layers:
                x = x + head(x, *layer)
            return x

        return stack if self.layers else lambda x: head(x, *layers[0])


HEADS = {
    "64 keys, n = 2": Model(64, 2, 64, 4096),
    "1,024 keys, n = 2": Model(1024, 2, 64, 1024),
    "100 keys, n = 8": Model(100, 8, 64, 1024),
    "100 keys, n = 16": Model(100, 16, 64, 256),
    "100 keys, n = 32": Model(100, 32, 64, 64),
}
STACK = {"12 layers": Model(32, 2, 32, 2048, layers=12)}
LARGEST = {
    "100 keys, n = 64, 128 outputs": Model(100, 64, 128, 16),
    "50 layers": Model(32, 2, 32, 512, layers=50),
}
MODELS = HEADS | STACK | LARGEST
