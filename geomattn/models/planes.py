"""The plane in which a token's input moves."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from geomattn.arrays import as_floats
from geomattn.errors import GeomattnError
from geomattn.numeric.balancing import balance_axis, first_dependent


def checked_directions(directions: object, layers: list[int], width: int, head_size: int) -> Tensor | None:
    """A user's directions in float64: (k, width) for all ``layers``, or (layers, k, width) for each."""
    if directions is None:
        return None
    array = as_floats("directions", directions)
    if array.ndim not in (2, 3) or array.shape[-1] != width or array.shape[-2] < 2:
        remedy = " Transpose them." if array.ndim == 2 and len(array) == width != array.shape[1] else ""
        raise GeomattnError(
            f"directions must have shape (k, {width}), one direction to a row with k ≥ 2, or "
            f"(layers, k, {width}); these have shape {array.shape}.{remedy}"
        )
    if array.ndim == 3 and len(array) != len(layers):
        raise GeomattnError(
            f"directions holds {len(array)} planes, but the layers are {layers}. Give a plane for each, in "
            "that order, or one for all, such as directions[0]."
        )
    count = array.shape[-2]
    if count > head_size:
        raise GeomattnError(
            f"there are {count} directions, but a head has {head_size} channels, so its metric would be "
            f"degenerate everywhere. Give at most {head_size}."
        )
    if first_dependent(balance_axis(array, -1), 1e-7) is not None:
        raise GeomattnError(
            f"the {count} directions are linearly dependent, or within 1e-7 of it, so the space "
            "they span is degenerate. Give independent, nonzero rows."
        )
    return torch.from_numpy(np.array(array, order="C"))


def plane_of_each(layers: list[int], directions: Tensor | None) -> dict[int, Tensor]:
    """Each layer's share of `checked_directions`; empty if there are none."""
    return {} if directions is None else dict(zip(layers, directions.expand(len(layers), -1, -1)))


def principal_directions(inputs: Tensor) -> Tensor | None:
    """The two leading principal directions of ``inputs`` (tokens, width), or None if they fix no plane.

    The first token is left out: in many models it is far longer than the rest, and would be the first
    direction all by itself.
    """
    if len(inputs) < 4:
        return None
    cloud = inputs[1:] - inputs[1:].mean(0)
    wide = cloud.shape[0] < cloud.shape[1]
    variances, axes = torch.linalg.eigh(cloud @ cloud.T if wide else cloud.T @ cloud)
    third = variances[-3] if len(variances) > 2 else 0.0
    if variances[-2] - third <= 1e-10 * variances[-1] + 1e-20 * inputs[1:].square().sum():
        return None
    leading = axes[:, [-1, -2]].T @ cloud if wide else axes[:, [-1, -2]].T
    leading = leading * leading.gather(1, leading.abs().argmax(1, keepdim=True)).sign()
    return leading / leading.norm(dim=1, keepdim=True)


def orthonormal(directions: Tensor) -> Tensor:
    """Another basis of the same plane. Curvature does not depend on the basis; rounding error does."""
    return torch.linalg.qr((directions / directions.abs().amax(-1, keepdim=True)).T).Q.T
