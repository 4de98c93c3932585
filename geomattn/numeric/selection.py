"""Choosing between jets, entry by entry. What is not chosen has no effect, even where it has no value."""

from __future__ import annotations

import numpy as np

from geomattn.numeric.jet import Jet, join


def where(condition: Jet, chosen: Jet, other: Jet) -> Jet:
    """The condition holds ones and zeros."""
    arithmetic, order = condition.arithmetic, min(chosen.order, other.order)
    shape = np.broadcast_shapes(condition.shape, chosen.shape, other.shape)
    holds, chosen, other = (jet.broadcast_to(shape) for jet in (condition.truncated(0), chosen, other))
    keys = sorted(key for key in {*chosen.parts, *other.parts} if len(key) <= order)
    parts = {
        key: arithmetic.choose(holds.value, chosen.derivative(*key), other.derivative(*key)) for key in keys
    }
    return Jet(arithmetic, order, parts)


def larger(left: Jet, right: Jet) -> Jet:
    arithmetic, gap = left.arithmetic, left - right
    if arithmetic.is_symbolic:
        return right + gap.apply("relu")  # short, but in floats it would cancel
    arithmetic.note("relu", gap)
    return where((gap.side() + 1) / 2, left, right)


def largest(x: Jet, axis: int) -> Jet:
    """By halves, so that a formula nests only log n deep."""
    rows = x.rearranged(lambda array: np.moveaxis(array, axis, 0))
    while (half := len(rows) // 2) > 0:
        rows = join(np.concatenate, [larger(rows[:half], rows[half : 2 * half]), rows[2 * half :]])
    return rows[0]
