"""The synthetic data: noisy sequences around a 2-D latent, labelled by a curved or a straight boundary."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

HALF_SIDE = 2.0  # latents are uniform on [-HALF_SIDE, HALF_SIDE]²
TOKENS = 8
NOISE = 0.2


class Stream(IntEnum):
    """What a seed's random numbers are for. Each use has its own stream, so none leaks into another."""

    WEIGHTS = 0
    TRAINING = 1
    BATCHES = 2
    HELD_OUT = 3
    SURFACE = 4
    TOKEN_PROXY = 5
    SHAPE = 6


def generator(seed: int, stream: Stream) -> np.random.Generator:
    return np.random.default_rng([seed, int(stream)])


@dataclass(frozen=True)
class Task:
    """Two classes of equal area: the arms of a spiral, or the sides of a line if ``winding`` is None."""

    name: str
    winding: float | None = None

    def label(self, latents: np.ndarray) -> np.ndarray:
        u, v = latents[..., 0], latents[..., 1]
        if self.winding is None:
            return u + v > 0
        return np.sin(2 * np.arctan2(v, u) + self.winding * np.hypot(u, v)) > 0

    def sample(self, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Sequences of shape (count, TOKENS, 2), and the labels of their latents."""
        latents = random.uniform(-HALF_SIDE, HALF_SIDE, (count, 2))
        return latents[:, None] + random.normal(0, NOISE, (count, TOKENS, 2)), self.label(latents)

    def ceiling(self) -> float:
        """Accuracy of the true rule applied to the mean token: close to the best that the noise allows."""
        sequences, labels = self.sample(200_000, generator(0, Stream.HELD_OUT))
        return float(np.mean(self.label(sequences.mean(axis=1)) == labels))
