"""One layer's share of a scan, checked against what the model itself computed."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from geomattn.models.adapter.steps import Step
from geomattn.models.agreement import (
    check_moved,
    check_tokens_apart,
    check_total,
    check_values,
    token_to_move,
)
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

# From here on, the cheap estimate of the error rejects many good values. Measuring the error takes five times
# as long, which smaller scores do not repay.
LARGE_SCORE = 1e3


def default_plane(seen: Observation) -> Tensor | None:
    return principal_directions(seen.inputs[~seen.layer.padding()])


@torch.inference_mode()
def measure_layer(
    seen: Observation,
    directions: Tensor | None,
    *,
    projected: bool = True,
    frozen: bool = True,
    moved: bool = True,
) -> dict[str, np.ndarray]:
    """The arrays of a `Scan` for one layer, and its ``directions``.

    ``moved`` checks the derivatives against two more runs of the model's layer. Once for a layer will do.
    """
    layer = seen.layer
    length, width = seen.inputs.shape
    arrays = blank_arrays((len(layer.keys), length))
    if directions is None:
        directions = default_plane(seen)
    # Without a plane the entropy and the check still stand, and any plane will do for them.
    axes = torch.eye(2, width, dtype=torch.float64, device=seen.inputs.device)
    plane = axes if directions is None else orthonormal(directions)
    moving = MovingLayer(layer, seen.inputs, plane)
    factor = layer.output_factor if projected else None
    steps = _steps_of(layer.query, layer.key, layer.value, layer.heads)
    has_gate = any(not step.is_attended for step in _steps_of(layer.heads))
    has_norm = any(step.is_norm_scale for step in steps)
    query, key = (part.norm(dim=-1).amax(1) for part in seen.computed[:2])
    has_large_scores = (query * key).max() * abs(layer.scale) > LARGE_SCORE
    checked = token_to_move(seen) if moved else -1

    def record(name: str, output: TorchJet, tokens: slice) -> None:
        def again() -> TorchJet:
            attended = moving.afresh().attend(tokens, frozen_norm=name == "frozen_norm")
            return attended.output(frozen_pattern=name == "frozen_pattern", frozen_gate=name == "frozen_gate")

        found = scalar_curvature(output, factor, again if has_large_scores else None)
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
        check_values(seen, attended, output, tokens)
        if tokens.start <= checked < tokens.stop:
            check_moved(seen, plane, output, tokens, checked)
        arrays["entropy"][:, tokens] = attended.entropy.numpy()
        if directions is None:
            continue
        record("curvature", output, tokens)
        if frozen:
            record("frozen_pattern", attended.output(frozen_pattern=True), tokens)
            if has_gate:
                record("frozen_gate", attended.output(frozen_gate=True), tokens)
            if has_norm:
                record("frozen_norm", moving.attend(tokens, frozen_norm=True).output(), tokens)
    check_total(seen)
    if moved:
        check_tokens_apart(seen)

    for name, is_there in (("frozen_gate", has_gate), ("frozen_norm", has_norm)):
        if frozen and not is_there:  # Freezing what is not there changes nothing.
            arrays[name], arrays[CURVATURES[name]] = arrays["curvature"], arrays["reason"]
    for name, reason in CURVATURES.items():
        if directions is None:
            arrays[reason][:] = NO_PLANE
        elif name != "curvature" and not frozen:
            arrays[reason][:] = NOT_COMPUTED
    arrays["directions"] = np.full((2, width), np.nan) if directions is None else directions.numpy()
    return arrays


def _steps_of(*last: Step) -> set[Step]:
    found, waiting = set(), list(last)
    while waiting:
        if (step := waiting.pop()) not in found:
            found.add(step)
            waiting += (part for part in step.parts if isinstance(part, Step))
    return found
