"""Finite differences with an error estimate from the next lower order."""

from __future__ import annotations

from functools import cache

import numpy as np
import sympy

from geomattn.families.quadrature import EPSILON, Array, Estimate


@cache
def _weights(order: int, offsets: range) -> Array:
    return np.array(sympy.finite_diff_weights(order, list(offsets), 0)[-1][-1], dtype=float)


def central(samples: Array, order: int, noise: Array | None = None) -> Estimate:
    """The derivative at the middle of samples at unit steps along axis 0. ``noise`` is their own error."""
    reach = len(samples) // 2
    samples = samples - samples[reach]
    weights = _weights(order, range(-reach, reach + 1))
    value = np.tensordot(weights, samples, 1)
    error = np.abs(value - np.tensordot(_weights(order, range(1 - reach, reach)), samples[1:-1], 1))
    return Estimate(value, error if noise is None else error + np.tensordot(np.abs(weights), noise, 1))


def slope_beside_kinks(samples: Array) -> Estimate:
    """The first derivative at the middle of 4m + 1 samples, from one side where the other holds a kink."""
    middle = len(samples) // 2
    value, error = central(samples[middle // 2 : -(middle // 2)], 1)
    # The highest differences are rounding alone, at least on a side without a kink.
    highest = np.fmin.reduce(np.abs(np.diff(samples, middle, axis=0))[:: middle // 2], axis=0)
    noise = np.fmax(highest / 8, 2 * EPSILON * (1 + np.abs(samples[middle])))
    gain, sides = np.ones_like(noise), []
    for direction in (1, -1):
        side = samples[middle::direction] - samples[middle]
        one_sided = direction * _weights(1, range(middle + 1)) @ side
        gap = 4 * np.abs(one_sided - direction * _weights(1, range(middle - 1)) @ side[:-2])
        sides.append((one_sided, gap))
        better = (100 * gap < error) | (np.isnan(error) & np.isfinite(gap))
        value, error = np.where(better, one_sided, value), np.where(better, gap, error)
        gain[better] = np.abs(_weights(1, range(middle + 1))).max()
    # Within rounding of a kink both sides look smooth, and the central difference gives their mean.
    (right, right_gap), (left, left_gap) = sides
    on_kink = np.abs(right - left) > 1e6 * (right_gap + left_gap + noise)
    error = np.where(on_kink & (gain == 1), np.abs(right - left) / 2, error)
    return Estimate(value, 4 * error + gain * noise)
