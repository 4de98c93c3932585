"""Softmax and log-sum-exp of jets, without overflow."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from geomattn.exact.atoms import SoftmaxWeight
from geomattn.numeric.jet import Jet, join
from geomattn.program.constant import object_array
from geomattn.program.moves import places
from geomattn.program.steps import Along


def softmax(logits: Jet, along: Along) -> Jet:
    axis, mask = along
    rows = logits.swapaxes(axis, -1)
    if mask is None:
        return softmax_of_rows(rows).swapaxes(axis, -1)
    if logits.arithmetic.key == "floats" and not logits.order:  # a forward pass, in which exp(−∞) is 0
        hidden = Jet(logits.arithmetic, 0, {(): np.where(mask, logits.value, -np.inf)})
        return softmax(hidden, Along(axis))
    weights, origins = _by_length(softmax_of_rows, rows, mask.swapaxes(axis, -1))
    picks = np.full(rows.shape, -1)
    picks.flat[np.concatenate([each.ravel() for each in origins])] = np.arange(mask.sum())
    flat = join(np.concatenate, [*(each.reshape(-1) for each in weights), logits.like(0).reshape(1)])
    return flat[picks].swapaxes(axis, -1)


def logsumexp(logits: Jet, along: Along) -> Jet:
    axis, mask = along
    rows = logits.rearranged(lambda array: np.moveaxis(array, axis, -1))
    if mask is None:
        return _logsumexp_of_rows(rows)
    totals, origins = _by_length(_logsumexp_of_rows, rows, np.moveaxis(mask, axis, -1))
    order = np.argsort(np.concatenate([each[:, 0] for each in origins]))
    return join(np.concatenate, totals)[order].reshape(rows.shape[:-1])


def _by_length(rule: Callable[[Jet], Jet], rows: Jet, mask: np.ndarray) -> tuple[list[Jet], list[np.ndarray]]:
    """A rule on the unmasked entries of the rows that have equally many, and the places of those entries."""
    counts, flat, numbers = mask.sum(-1), rows.reshape(-1), places(mask.shape)
    origins = [numbers[counts == n][mask[counts == n]].reshape(-1, n) for n in np.unique(counts)]
    return [rule(flat[each]) for each in origins], origins


def softmax_of_rows(logits: Jet) -> Jet:
    """Along the last axis."""
    arithmetic = logits.arithmetic
    arithmetic.note("softmax", logits)
    if arithmetic.is_symbolic:
        rows = logits.value.reshape(-1, logits.shape[-1])
        weights = (SoftmaxWeight(i, *row) for row in rows for i in range(len(row)))
        here = Jet(arithmetic, logits.order, {(): object_array(weights, logits.shape)})
        if not logits.order:
            return here
        # softmax(l + h) = a eʰ / Σ a eʰ with Σ a = 1: the derivatives are polynomials in the weights.
        moved = here * Jet(arithmetic, logits.order, logits.parts | {(): logits.value * 0}).apply("exp")
        total = moved.sum(-1)[..., None]
        return moved / Jet(arithmetic, total.order, total.parts | {(): arithmetic.zeros(total.shape) + 1})
    keys = [key for key in logits.parts if key]
    value, derivatives = arithmetic.centred(logits.value, [logits.parts[key] for key in keys])
    powers = Jet(arithmetic, logits.order, {(): value, **dict(zip(keys, derivatives))}).apply("exp")
    return powers / powers.sum(-1)[..., None]


def _logsumexp_of_rows(logits: Jet) -> Jet:
    arithmetic = logits.arithmetic
    arithmetic.note("softmax", logits)
    if (peak := arithmetic.peak(logits.value)) is None:
        return logits.apply("exp").sum(-1).apply("log")
    shift = Jet(arithmetic, logits.order, {(): peak})
    return (logits - shift).apply("exp").sum(-1).apply("log") + shift[..., 0]
