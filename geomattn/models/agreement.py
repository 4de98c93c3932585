"""The checks of a scan against the model's own code, at the layer's input and at moved ones."""

from __future__ import annotations

from functools import cache, reduce

import torch
from torch import Tensor

from geomattn.errors import GeomattnError
from geomattn.models.adapter.steps import Part, Step
from geomattn.models.forward_pass import OTHERWISE, Observation
from geomattn.models.moving_layer import Attended
from geomattn.models.torch_jet import TorchJet, pairs

# Both sides are float64, so they agree far better than this unless they compute different things.
AGREEMENT = 1e-8
ROUNDING = 1e-14
# A token is moved this share of the distance over which its derivatives change. Central differences are
# then right to about its square.
STEP = 1e-3


def check_values(seen: Observation, attended: Attended, output: TorchJet, tokens: slice) -> None:
    _, keys, values, heads = seen.computed
    compared = (
        ("", output, heads),
        ("the key of ", attended.own_key, keys),
        ("the value of ", attended.own_value, values),
    )
    for what, ours, theirs in compared:
        theirs = theirs[:, tokens]
        gap, size = (ours.value - theirs).norm(dim=-1), theirs.norm(dim=-1)
        wrong = ~(gap <= AGREEMENT * size + ROUNDING * ours.size.value.norm(dim=-1))
        if wrong.any():
            head, token = wrong.nonzero()[0].tolist()
            relative = gap[head, token] / size[head, token]
            raise _mismatch(
                seen, f"{what}head {head} at token {tokens.start + token} (off by {relative:.1e} of its size)"
            )


def check_total(seen: Observation) -> None:
    """Both sides are affine in the heads, so one uneven mixture of the tokens stands for them all."""
    shares = torch.arange(1, len(seen.total) + 1, dtype=torch.float64, device=seen.total.device).cos()
    shares -= shares.mean()  # which leaves the bias out
    ours = (shares @ seen.computed.heads).flatten() @ seen.layer.output.mT.flatten(0, 1)
    if not (ours - shares @ seen.total).norm() <= AGREEMENT * seen.total.norm():
        raise _mismatch(seen, "the output projection")


def check_tokens_apart(seen: Observation) -> None:
    """The jets move all tokens at once, so no step may take one token's entries to another.

    Moving one token in the model shows this for that token alone. Here each entry is given the latest token
    that it depends on, and minus the earliest; a constant has −∞ for both.
    """
    layer, length = seen.layer, len(seen.inputs)
    own = torch.arange(length, device="cpu").float() * torch.tensor([[1.0], [-1.0]], device="cpu")

    @cache
    def reach(step: Part) -> Tensor:
        if isinstance(step, Tensor):
            return own.new_full((), -torch.inf).expand(2, *step.shape)
        parts = [reach(part) for part in step.parts]
        if step.kind == "attended":
            found = own[:, None, :, None]
        elif step.kind in ("input", "variance", "line"):
            rows = reduce(torch.maximum, (scale.reshape(2, -1) for scale in parts), own)
            found = rows.reshape(2, *step.shape[:-1], 1)
        elif step.kind == "move":
            found = step.detail(*parts)
        elif step.kind == "reshape":
            found = parts[0].reshape(2, *step.shape)
        elif step.kind in ("sum", "project"):
            found = parts[0].amax(step.detail if step.kind == "sum" else -1, keepdim=True)
        else:
            found = reduce(torch.maximum, (reach(part) for part in step.parts if isinstance(part, Step)))
        return found.expand(2, *step.shape)

    steps = layer.query, layer.key, layer.value, layer.heads
    is_mixed = any((reach(step) > own[:, None, :, None]).any() for step in steps)
    reach.cache_clear()  # It refers to itself, and would hold its arrays until the next collection.
    if is_mixed:
        raise _mismatch(seen, "a moved input: one token changes another's query, key, value or gate")


def token_to_move(seen: Observation) -> int:
    """The last token that attends to itself, since padding does not."""
    length = len(seen.inputs)
    tokens = range(length - 1, -1, -1)
    return next((t for t in tokens if not seen.layer.hidden(slice(t, t + 1))[0, t]), length - 1)


def check_moved(seen: Observation, plane: Tensor, output: TorchJet, tokens: slice, token: int) -> None:
    """Move one token both ways in the model itself, and compare its differences with the derivatives."""
    jet = output.linear(lambda part: part[..., token - tokens.start, :])
    size = jet.size.apply(lambda part: part.norm(dim=-1))
    way = torch.arange(1, len(plane) + 1, dtype=torch.float64, device=plane.device).sin()
    way /= way.norm()
    a, b = pairs(len(plane))
    shares = (2 * way[:, None] * way - way.square().diag())[a, b]
    rate = float((size.second / size.first).nan_to_num(0.0, 0.0).max())
    step = STEP / max(rate, 10 / (float(seen.inputs[token].norm()) or 1.0))

    runs = []
    for sign in (1, -1):
        inputs = seen.inputs.clone()
        inputs[token] += sign * step * (way @ plane)
        if (run := seen.rerun(inputs)) is None:
            raise _mismatch(seen, "a moved input, on which the model takes another course")
        for theirs, before in zip(run[:3], seen.computed):
            change = (theirs - before).abs().amax((0, 2))
            change[token] = 0
            if not change.max() <= ROUNDING * before.abs().max():
                raise _mismatch(seen, "a moved input: one token changes another's query, key or value")
        runs.append(run.heads[:, token] - seen.computed.heads[:, token])

    odd, even = (runs[0] - runs[1]) / 2, runs[0] + runs[1]
    for order, theirs, ours, scale in (
        ("first", odd, step * torch.tensordot(way, jet.first, 1), step * size.first),
        ("second", even, step**2 * torch.tensordot(shares, jet.second, 1), step**2 * size.second),
    ):
        gap = (ours - theirs).norm(dim=-1)
        allowed = STEP**2 * scale + ROUNDING * size.value
        if (wrong := ~(gap <= allowed)).any():
            head = int(wrong.nonzero()[0])
            raise _mismatch(seen, f"a moved input: the {order} derivative of head {head} at token {token}")


def _mismatch(seen: Observation, what: str) -> GeomattnError:
    return GeomattnError(
        f"mismatch in layer {seen.index}: the scan does not match the model's own forward pass on {what}. "
        "The layer mixes tokens outside its softmax, draws random numbers, or computes outside PyTorch, and "
        f"the scan's numbers would be wrong. Remove that, or {OTHERWISE}."
    )
