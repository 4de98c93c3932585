"""The plane in which a token's input moves."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from geomattn.errors import GeomattnError


def checked_directions(directions: Any, width: int, head_size: int) -> Tensor | None:
    """A user's directions as a float64 tensor (k, width)."""
    if directions is None:
        return None
    expected = f"an array of real numbers of shape (k, {width}), one direction to a row, with k ≥ 2"
    try:
        array = np.asarray(_untracked(directions))
    except (TypeError, ValueError) as error:
        raise GeomattnError(f"directions must be {expected}; these are not an array ({error}).") from error
    if array.dtype.kind not in "biuf":
        raise GeomattnError(f"directions must be {expected}; these have the type {array.dtype}.")
    if array.ndim != 2 or array.shape[1] != width or len(array) < 2:
        remedy = " Transpose them." if array.ndim == 2 and len(array) == width != array.shape[1] else ""
        raise GeomattnError(f"directions must be {expected}; these have shape {array.shape}.{remedy}")
    if len(array) > head_size:
        raise GeomattnError(
            f"there are {len(array)} directions, but a head has {head_size} channels, so its metric would be "
            f"degenerate everywhere. Give at most {head_size}."
        )
    checked = torch.from_numpy(np.array(array, dtype=np.float64, order="C"))
    if not checked.isfinite().all():
        raise GeomattnError("directions contain NaN or infinity. Give finite numbers.")
    if not checked.any(-1).all() or torch.linalg.matrix_rank(_balanced(checked), rtol=1e-7) < len(checked):
        raise GeomattnError(
            f"the {len(checked)} directions are linearly dependent, or within 1e-7 of it, so the space "
            "they span is degenerate. Give independent, nonzero rows."
        )
    return checked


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
    return torch.linalg.qr(_balanced(directions).T).Q.T


def _balanced(directions: Tensor) -> Tensor:
    return directions / directions.abs().amax(-1, keepdim=True)


def _untracked(directions: Any) -> Any:
    if isinstance(directions, Tensor):
        directions = directions.detach().cpu()
        return (directions.double() if directions.is_floating_point() else directions).numpy()
    if isinstance(directions, list | tuple):
        return [_untracked(row) for row in directions]
    return directions
