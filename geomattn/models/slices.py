"""Every head at every token on several slices, from one forward pass. Profiles are summaries of this."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from geomattn.models.forward_pass import Observation, observe
from geomattn.models.layer_scan import measure_layer
from geomattn.models.loading import OpenModel


class Slices(NamedTuple):
    """The arrays are (layers, slices, heads, tokens), with the meanings that they have in a `Scan`."""

    layers: tuple[int, ...]
    curvature: np.ndarray
    second_form_squared: np.ndarray
    output_dimension: np.ndarray


def random_slice(seed: Sequence[int], layer: int, number: int, dimension: int, width: int) -> np.ndarray:
    """Directions whose span is uniformly distributed, and the same whichever other layers are scanned."""
    return np.random.default_rng([*seed, layer, number]).standard_normal((dimension, width))


def scan_slices(
    model: OpenModel,
    text: str | Mapping[str, object],
    *,
    seed: Sequence[int],
    slices: int,
    dimension: int,
    layers: int | Iterable[int] | None = None,
    projected: bool = True,
) -> Slices:
    """R and ‖II‖² on ``slices`` random slices of each layer's input, which `random_slice` draws."""
    prompt, chosen = model.prompt(text), model.checked_layers(layers)
    found: dict[int, list[dict[str, np.ndarray]]] = {}

    def visit(seen: Observation) -> None:
        drawn = (random_slice(seed, seen.index, n, dimension, seen.inputs.shape[1]) for n in range(slices))
        found[seen.index] = [
            measure_layer(seen, torch.from_numpy(plane), projected=projected, frozen=False, moved=not number)
            for number, plane in enumerate(drawn)
        ]

    observe(model, prompt.arguments, chosen, visit)
    arrays = (np.array([[one[name] for one in found[i]] for i in chosen]) for name in Slices._fields[1:])
    return Slices(tuple(chosen), *arrays)
