"""Scalar curvature from a batch of 2-jets by the Gauss equation, and whether to believe it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from geomattn.models.jitter import JITTERED_RUNS, Jitter, Jittering
from geomattn.models.torch_jet import TorchJet, pairs
from geomattn.numeric.accuracy import allowed_error

ROUNDING = 2 * torch.finfo(torch.float64).eps
TOLERANCE = 1e-6
# A singular value counts towards the rank when it is this many times its own rounding error.
RANK_MARGIN = 16
# A few jittered runs may agree by chance, so their spread counts this many times.
SPREAD_MARGIN = 16


class Curvature(NamedTuple):
    """Each field is (heads, tokens). ``scalar`` is NaN where the rank is short or ``error`` too large.

    ``second_form_squared`` is NaN by the same rule, on an error of its own.
    """

    scalar: Tensor
    error: Tensor
    rank: Tensor
    condition: Tensor
    output_size: Tensor
    output_dimension: Tensor
    area_element: Tensor
    second_form_squared: Tensor


class Bending(NamedTuple):
    """``frame`` (..., k, k) has orthonormal tangents as rows, in the coordinates; J = Q ``triangle``.

    ``second`` (..., k, k, outputs) is the Hessian in that frame, and ``form`` its normal part, II.
    """

    triangle: Tensor
    frame: Tensor
    second: Tensor
    form: Tensor
    scalar: Tensor

    @property
    def second_form_squared(self) -> Tensor:
        """‖II‖² = Σ_ij ‖II_ij‖², which is zero only if the surface does not bend at all."""
        return self.form.square().sum((-3, -2, -1))

    @property
    def area_element(self) -> Tensor:
        """√det g, in the coordinates of the derivatives."""
        return self.triangle.diagonal(0, -2, -1).prod(-1).abs()


def bending(first: Tensor, second: Tensor) -> Bending:
    """From derivatives (..., k, outputs) and (..., k, k, outputs): R = Σ_{i≠j} ⟨II_ii, II_jj⟩ − ‖II_ij‖²."""
    # QR and not the metric JᵀJ, which would square the condition.
    tangents, triangle = torch.linalg.qr(first.mT)
    identity = torch.eye(first.shape[-2], dtype=first.dtype, device=first.device)
    frame = torch.linalg.solve_triangular(triangle, identity, upper=True).mT
    for _ in range(2):  # once for each index
        second = (frame @ second.flatten(-2)).view(second.shape).transpose(-3, -2).contiguous()
    rows = second.flatten(-3, -2)
    form = (rows - (rows @ tangents) @ tangents.mT).view(second.shape)
    diagonal = form.diagonal(0, -3, -2)
    return Bending(triangle, frame, second, form, over_planes(diagonal.mT @ diagonal - form.square().sum(-1)))


def over_planes(terms: Tensor) -> Tensor:
    """The sum over i ≠ j. The terms with i = j cancel, and adding them would cost a thin surface's digits."""
    same = torch.eye(terms.shape[-1], dtype=torch.bool, device=terms.device)
    return terms.masked_fill(same, 0.0).sum((-2, -1))


def _written(output: TorchJet, factor: Tensor | None) -> tuple[Tensor, Bending]:
    """The value of F y, and how it bends."""
    dimension = len(output.first)
    parts = torch.cat([part.expand(-1, *output.value.shape) for part in (output.value[None], *output[1:3])])
    if factor is not None:
        parts = torch.einsum("phtd,hed->phte", parts, factor)
    parts = parts.permute(1, 2, 0, 3)
    a, b = pairs(dimension)
    place = torch.empty(dimension, dimension, dtype=torch.long, device=parts.device)
    place[a, b] = place[b, a] = 1 + dimension + torch.arange(len(a), device=parts.device)
    return parts[..., 0, :], bending(parts[..., 1 : 1 + dimension, :], parts[:, :, place])


def scalar_curvature(
    output: TorchJet, factor: Tensor | None, again: Callable[[], TorchJet] | None = None
) -> Curvature:
    """The curvature of φ ↦ F y(φ), for the jet of y and each head's ``factor`` F (the identity if None).

    The nonzero rows of F must be independent. The jet's sizes give an error that is cheap but gloomy: it
    takes every error to point the worst way. Where that is too large, the spread of jittered runs of
    ``again``, which computes ``output`` afresh, decides.
    """
    dimension, sizes = len(output.first), output.size
    if factor is not None:
        lengths = factor.norm(dim=1, keepdim=True)
        sizes = sizes.apply(lambda part: part * lengths)
    first_error, second_error = (ROUNDING * part.norm(dim=-1) for part in sizes[1:])
    written, bent = _written(output, factor)
    triangle, frame, hessian, form, scalar = bent
    stretches = torch.linalg.svdvals(triangle.nan_to_num(0.0, 0.0, 0.0))
    rank = (stretches > RANK_MARGIN * first_error[..., None]).sum(-1)

    # II is uncertain through the second derivatives, and through the tilt of the tangent plane.
    steps = frame.norm(dim=-1)
    tilt = (first_error * steps.sum(-1))[..., None, None]
    doubt = second_error[..., None, None] * steps[..., :, None] * steps[..., None, :]
    doubt = doubt + 2 * tilt * hessian.norm(dim=-1)
    bends = form.norm(dim=-1)
    bend, wobble = bends.diagonal(0, 2, 3), doubt.diagonal(0, 2, 3)
    of_squares = doubt * (2 * bends + doubt)
    error = over_planes(wobble[..., :, None] * (2 * bend + wobble)[..., None, :] + of_squares)

    reach = torch.full_like(rank, written.shape[-1])
    if factor is not None:
        reach = factor.any(-1).sum(-1, keepdim=True).expand_as(rank)
    regular, fills = rank == dimension, reach == dimension  # An image that fills its space is open, so flat.
    size = written.norm(dim=-1)
    floor = torch.maximum(stretches[..., 0], size).clamp_min(1.0) ** -2

    values, errors = (
        torch.stack(both).masked_fill(fills, 0.0)
        for both in ((scalar, bent.second_form_squared), (error, of_squares.sum((-2, -1))))
    )
    usable = regular & values.isfinite()
    allowed = allowed_error(values.abs(), floor, TOLERANCE, torch.maximum)
    if again and (doubtful := usable & ~(errors <= allowed)).any():
        with Jittering(Jitter()):
            runs = [_written(again(), factor)[1] for _ in range(JITTERED_RUNS)]
        others = torch.stack([torch.stack([run.scalar, run.second_form_squared]) for run in runs])
        errors = torch.where(doubtful, SPREAD_MARGIN * (others - values).abs().amax(0), errors)
    believed = values.masked_fill(values.abs() <= errors, 0.0).where(usable & (errors <= allowed), torch.nan)

    return Curvature(
        scalar=believed[0],
        error=errors[0],
        rank=rank,
        condition=(stretches[..., 0] / stretches[..., -1]).square().masked_fill(~regular, torch.nan),
        output_size=size,
        output_dimension=reach,
        area_element=bent.area_element.masked_fill(~regular, 0.0),
        second_form_squared=believed[1],
    )
