"""The curvature that the intervention pushes on, without units, and the measures that would show a cheat."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor

from geomattn.experiments.tasks import HALF_SIDE, TOKENS
from geomattn.models.differentiable import curvature

_SQUARE = (2 * HALF_SIDE) ** 2


def densities(represent: Callable[[Tensor], Tensor], sequences: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """|K| dA, ‖II‖² dA and dA at each sequence, as all its tokens move together. NaN where degenerate.

    Each is scaled so that its mean over sequences estimates its integral over the square of latents.
    """
    together = torch.eye(2, dtype=sequences.dtype).repeat(1, TOKENS)
    scalar, bending, area = curvature(
        lambda sequence: represent(sequence.view(1, 1, TOKENS, 2)),
        sequences.flatten(1),
        ("scalar_curvature", "second_form_squared", "area_element"),
        directions=together,
        degenerate=math.nan,
    )
    area = _SQUARE * area
    return scalar.abs() / 2 * area, bending * area, area


def log_curvature(represent: Callable[[Tensor], Tensor], sequences: Tensor) -> Tensor:
    """The mean of ln(1 + |K| dA). The logarithm keeps one sharp fold from taking over the gradient."""
    return densities(represent, sequences)[0].log1p().nanmean()
