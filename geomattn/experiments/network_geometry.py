"""What is measured on a trained network. Its *surface* is the map from latent to pooled representation."""

from __future__ import annotations

import math

import numpy as np
import torch

from geomattn.experiments.network import Network
from geomattn.experiments.penalty import densities
from geomattn.experiments.proxy import curvature_proxy
from geomattn.experiments.tasks import HALF_SIDE, NOISE, TOKENS, Stream, generator
from geomattn.models.function import function_geometry

TOKEN_DIRECTIONS = 16


def measure(network: Network, seed: int, grid: int) -> dict[str, float]:
    """The proxy and the intrinsic curvature of a one-seed network, at the same fresh latents.

    The tokens' noise is drawn once and held fixed, so that the latent alone moves the representation.
    """
    random = generator(seed, Stream.SURFACE)
    noise = torch.from_numpy(random.normal(0, NOISE, (TOKENS, 2)))
    latents = _one_in_each_cell(grid, random)

    def surface(latent: torch.Tensor) -> torch.Tensor:
        return network.represent(latent.reshape(1, -1, 1, 2) + noise)[0]

    def on_arrays(latent: np.ndarray) -> np.ndarray:
        return surface(torch.from_numpy(latent)).numpy()

    proxy = float(curvature_proxy(on_arrays, latents, vectorized=True).mean())
    size = math.sqrt(on_arrays(latents).var(axis=0).sum())
    geometry = function_geometry(surface, torch.from_numpy(latents), chunk_size=72, progress=False)
    return {
        "proxy": proxy,
        "relative_proxy": proxy / size,
        "size": size,
        **curvature_measures(geometry.scalar_curvature.numpy(), geometry.metric.numpy()),
    }


def token_proxy(network: Network, seed: int, grid: int) -> dict[str, float]:
    """The proxy when every coordinate of every token moves, along random directions, at fresh sequences."""
    random = generator(seed, Stream.TOKEN_PROXY)
    sequences = _fresh_sequences(grid, random)
    directions = random.normal(size=(TOKEN_DIRECTIONS, 2 * TOKENS))

    def represent(rows: np.ndarray) -> np.ndarray:
        return network.represent(torch.from_numpy(rows).reshape(1, -1, TOKENS, 2))[0].numpy()

    sizes = curvature_proxy(represent, sequences.reshape(grid**2, -1), directions=directions, vectorized=True)
    return {"token_proxy": float(sizes.mean())}


def shape(network: Network, seed: int, grid: int) -> dict[str, float]:
    """What the penalty acts on, at fresh sequences, and what would show that it was met by a trick.

    The classifier can undo a linear map that squashes or stretches the surface, so the curvature is taken
    again behind the classifier's first layer.
    """
    sequences = torch.from_numpy(_fresh_sequences(grid, generator(seed, Stream.SHAPE)))
    curvature, bending, area = densities(network.represent, sequences)
    variance = network.represent(sequences[None])[0].var(0).sum()
    return {
        "typical_curvature": _typical(curvature),
        "read_curvature": _typical(densities(network.read, sequences)[0]),
        "typical_bending": _typical(bending),
        "relative_area": float(area.log().nanmean().exp() / variance),
        "degenerate_points": int(area.isnan().sum()),
    }


def _typical(density: torch.Tensor) -> float:
    return float(density.log1p().nanmean().expm1())


def curvature_measures(scalar_curvature: np.ndarray, metric: np.ndarray) -> dict[str, float]:
    """Median |R|, ∫|K| dA and the share with R > 0, from points spread evenly over the latent square."""
    known = ~np.isnan(scalar_curvature)
    unreliable = {"unreliable_points": int((~known).sum())}
    if not known.any():
        return dict.fromkeys(("curvature", "total_curvature", "positive_share"), math.nan) | unreliable
    curvature, area_element = scalar_curvature[known], np.sqrt(np.linalg.det(metric[known]))
    return {
        "curvature": float(np.median(np.abs(curvature))),
        "total_curvature": float(np.mean(np.abs(curvature) / 2 * area_element)) * (2 * HALF_SIDE) ** 2,
        "positive_share": float(np.mean(curvature > 0)),
        **unreliable,
    }


def _fresh_sequences(grid: int, random: np.random.Generator) -> np.ndarray:
    return _one_in_each_cell(grid, random)[:, None] + random.normal(0, NOISE, (grid**2, TOKENS, 2))


def _one_in_each_cell(grid: int, random: np.random.Generator) -> np.ndarray:
    cells = np.indices((grid, grid)).reshape(2, -1).T
    return HALF_SIDE * (2 * (cells + random.uniform(size=cells.shape)) / grid - 1)


MEASURES = {"surface": measure, "tokens": token_proxy, "shape": shape}
