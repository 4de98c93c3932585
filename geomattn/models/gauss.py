"""Scalar curvature from a batch of 2-jets by the Gauss equation, and whether to believe it."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from geomattn.models.jets import Jet, pairs

ROUNDING = 2 * torch.finfo(torch.float64).eps
TOLERANCE = 1e-6
# A singular value counts towards the rank when it is this many times its own rounding error.
RANK_MARGIN = 16


class Curvature(NamedTuple):
    """Each field is (heads, tokens). ``scalar`` is NaN where the rank is short or ``error`` too large."""

    scalar: Tensor
    error: Tensor
    rank: Tensor
    condition: Tensor


def scalar_curvature(output: Jet, factor: Tensor | None) -> Curvature:
    """The curvature of φ ↦ F y(φ), for the jet of y and each head's ``factor`` F (the identity if None).

    In an orthonormal frame, R = Σ_{i≠j} ⟨II_ii, II_jj⟩ − ‖II_ij‖².
    """
    dimension = len(output.first)
    parts = torch.cat([part.expand(-1, *output.value.shape) for part in (output.value[None], *output[1:3])])
    sizes = output.size
    if factor is not None:
        parts = torch.einsum("phtd,hed->phte", parts, factor)
        lengths = factor.norm(dim=1, keepdim=True)
        sizes = sizes.apply(lambda part: part * lengths)
    parts = parts.permute(1, 2, 0, 3)
    first_error, second_error = (ROUNDING * part.norm(dim=-1) for part in sizes[1:])

    # QR and not the metric JᵀJ, which would square the condition.
    tangents, triangle = torch.linalg.qr(parts[..., 1 : 1 + dimension, :].mT)
    stretches = torch.linalg.svdvals(triangle.nan_to_num(0.0, 0.0, 0.0))
    rank = (stretches > RANK_MARGIN * first_error[..., None]).sum(-1)
    identity = torch.eye(dimension, dtype=parts.dtype)
    frame = torch.linalg.solve_triangular(triangle, identity, upper=True).mT

    a, b = pairs(dimension)
    place = torch.empty(dimension, dimension, dtype=torch.long)
    place[a, b] = place[b, a] = 1 + dimension + torch.arange(len(a))
    hessian = torch.einsum("htia,htabe->htibe", frame, parts[:, :, place])
    hessian = torch.einsum("htjb,htibe->htije", frame, hessian).flatten(2, 3)
    form = (hessian - (hessian @ tangents) @ tangents.mT).unflatten(2, (dimension, dimension))

    def over_planes(matrix: Tensor) -> Tensor:
        return matrix.masked_fill(identity.bool(), 0.0).sum((-2, -1))

    diagonal = form.diagonal(0, 2, 3)
    bends = form.norm(dim=-1)
    scalar = over_planes(diagonal.mT @ diagonal - bends**2)

    # II is uncertain through the second derivatives, and through the tilt of the tangent plane.
    steps = frame.norm(dim=-1)
    tilt = (first_error * steps.sum(-1))[..., None, None]
    doubt = second_error[..., None, None] * steps[..., :, None] * steps[..., None, :]
    doubt = doubt + 2 * tilt * hessian.norm(dim=-1).unflatten(2, (dimension, dimension))
    bend, wobble = bends.diagonal(0, 2, 3), doubt.diagonal(0, 2, 3)
    error = over_planes(
        wobble[..., :, None] * (2 * bend + wobble)[..., None, :] + doubt * (2 * bends + doubt)
    )
    if parts.shape[-1] == dimension:  # The image is open, so flat.
        scalar, error = torch.zeros_like(scalar), torch.zeros_like(error)

    length = torch.maximum(stretches[..., 0], parts[..., 0, :].norm(dim=-1)).clamp_min(1.0)
    regular = rank == dimension
    reliable = regular & scalar.isfinite() & (error <= TOLERANCE * torch.maximum(scalar.abs(), length**-2))
    scalar = scalar.masked_fill(scalar.abs() <= error, 0.0).masked_fill(~reliable, torch.nan)
    condition = (stretches[..., 0] / stretches[..., -1]).square().masked_fill(~regular, torch.nan)
    return Curvature(scalar, error, rank, condition)
