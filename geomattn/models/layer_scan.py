"""One layer's share of a scan, checked against what the model itself computed."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from geomattn.errors import GeomattnError
from geomattn.models.forward_pass import Observation
from geomattn.models.moving_layer import MovingLayer
from geomattn.models.planes import orthonormal, principal_directions
from geomattn.models.scan_schema import (
    CURVATURES,
    DEGENERATE,
    NO_PLANE,
    NOT_COMPUTED,
    SIZES,
    UNRELIABLE,
    blank_arrays,
)
from geomattn.models.torch_curvature import scalar_curvature
from geomattn.models.torch_jet import TorchJet

# Both sides are float64, so they agree far better than this unless they compute different things.
AGREEMENT = 1e-8


@torch.inference_mode()
def measure_layer(
    seen: Observation, directions: Tensor | None, *, projected: bool = True, frozen: bool = True
) -> dict[str, np.ndarray]:
    """The arrays of a `Scan` for one layer, and its ``directions``."""
    layer = seen.layer
    length, width = seen.inputs.shape
    arrays = blank_arrays((layer.heads, length))
    if directions is None:
        directions = principal_directions(seen.inputs)
    # Without a plane the entropy and the check still stand, and any plane will do for them.
    axes = torch.eye(2, width, dtype=torch.float64, device=seen.inputs.device)
    plane = axes if directions is None else orthonormal(directions)
    moving = MovingLayer(layer, seen.inputs, plane)
    factor = layer.output_factor() if projected else None

    def record(name: str, output: TorchJet, tokens: slice) -> None:
        found = scalar_curvature(output, factor)
        scalar, rank = found.scalar.numpy(), found.rank.numpy()
        arrays[name][:, tokens] = scalar
        reason = np.where(rank < len(plane), DEGENERATE, UNRELIABLE)
        arrays[CURVATURES[name]][:, tokens] = np.where(np.isnan(scalar), reason, "")
        if name == "curvature":
            for field in ("rank", "condition", *SIZES):
                arrays[field][:, tokens] = getattr(found, field).numpy()

    for tokens in moving.blocks():
        attended = moving.attend(tokens)
        output = attended.output()
        check_heads(seen, output, tokens)
        arrays["entropy"][:, tokens] = attended.entropy.numpy()
        if directions is None:
            continue
        record("curvature", output, tokens)
        if frozen:
            record("frozen_pattern", attended.output(frozen_pattern=True), tokens)
            if layer.gate:
                record("frozen_gate", attended.output(frozen_gate=True), tokens)
            if layer.norm:
                record("frozen_norm", moving.attend(tokens, frozen_norm=True).output(), tokens)
    check_total(seen)

    for name, part in (("frozen_gate", layer.gate), ("frozen_norm", layer.norm)):
        if frozen and part is None:  # Freezing what is not there changes nothing.
            arrays[name], arrays[CURVATURES[name]] = arrays["curvature"], arrays["reason"]
    for name, reason in CURVATURES.items():
        if directions is None:
            arrays[reason][:] = NO_PLANE
        elif name != "curvature" and not frozen:
            arrays[reason][:] = NOT_COMPUTED
    arrays["directions"] = np.full((2, width), np.nan) if directions is None else directions.numpy()
    return arrays


def check_heads(seen: Observation, output: TorchJet, tokens: slice) -> None:
    if seen.heads.shape[1] != output.value[:, 0].numel():
        raise _mismatch(seen, "the number of channels in the heads")
    theirs = seen.heads[tokens].unflatten(1, (seen.layer.heads, -1)).transpose(0, 1)
    gap = (output.value - theirs).norm(dim=-1)
    allowed = AGREEMENT * theirs.norm(dim=-1) + 1e-14 * output.size.value.norm(dim=-1)
    if not (gap <= allowed).all():
        head, token = (~(gap <= allowed)).nonzero()[0].tolist()
        relative = gap[head, token] / theirs[head, token].norm()
        raise _mismatch(
            seen, f"head {head} at token {tokens.start + token} (off by {relative:.1e} of its size)"
        )


def check_total(seen: Observation) -> None:
    """Both sides are affine in the heads, so one uneven mixture of the tokens stands for them all."""
    shares = torch.arange(1, len(seen.heads) + 1, dtype=torch.float64, device=seen.heads.device).cos()
    weight, bias = seen.layer.output.transpose(0, 1).flatten(1), seen.layer.output_bias
    ours = weight @ (shares @ seen.heads) + shares.sum() * bias
    if not (ours - shares @ seen.total).norm() <= AGREEMENT * seen.total.norm():
        raise _mismatch(seen, "the output projection")


def _mismatch(seen: Observation, what: str) -> GeomattnError:
    return GeomattnError(
        f"mismatch in layer {seen.index}: the scan does not match the model's own forward pass on {what}. "
        "The model has an option, adapter or hook unknown to the scan, whose numbers would be wrong. "
        "Merge or remove it, or pass a function of the model to geomattn.models.function_geometry."
    )
