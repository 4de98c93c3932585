"""Weighted samples: checked, normalised and centred."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import sympy

from geomattn.arrays import Array, as_arrays, finish, is_exact, require_shapes
from geomattn.bilinear.signs import require_positive, signs
from geomattn.errors import GeomattnError
from geomattn.program.constant import entry_name, first_index


@dataclass(frozen=True)
class Samples:
    """Variables of shape (*batch, n, d), observed together, and weights (*batch, n) that sum to 1."""

    variables: list[Array]
    weights: Array
    scalar: list[bool]  # given as a plain list of n numbers, so it adds no axis to a result

    @property
    def batch(self) -> tuple[int, ...]:
        return self.weights.shape[:-1]

    def centre(self, position: int) -> tuple[Array, Array]:
        """A variable's mean (*batch, d) and its deviations from the mean (*batch, n, d)."""
        values, row = self.variables[position], self.weights[..., None, :]
        if is_exact(values):
            mean = finish(row @ values)
            return mean[..., 0, :], values - mean
        # Differences from the heaviest sample are exact when the mean is far from zero, and stay
        # accurate when that sample has nearly all the weight.
        anchor = np.take_along_axis(values, self.weights.argmax(axis=-1)[..., None, None], axis=-2)
        deviations = values - anchor
        offset = row @ deviations
        deviations -= offset
        return (anchor + offset)[..., 0, :], deviations


def read_samples(variables: Mapping[str, object], weights: object) -> Samples:
    *arrays, mass = as_arrays(**variables, weights=1 if weights is None else weights, exact=False, masked=())
    scalar = [array.ndim == 1 for array in arrays]
    arrays = [array[:, None] if array.ndim == 1 else array for array in arrays]
    shapes = {name: (x, f"n d{i or ''}") for i, (name, x) in enumerate(zip(variables, arrays))}
    batch = require_shapes(**shapes, weights=(mass, "" if weights is None else "n"))
    count = arrays[0].shape[-2]
    if weights is None:
        mass = np.full(count, sympy.Rational(1, count) if is_exact(mass) else 1 / count)
    else:
        mass = _normalise(mass)
    arrays = [np.broadcast_to(array, batch + array.shape[-2:]) for array in arrays]
    return Samples(arrays, np.broadcast_to(mass, (*batch, count)), scalar)


def _normalise(weights: Array) -> Array:
    require_positive("weights", weights, or_zero=True)
    size = np.asarray(weights.sum(axis=-1) if is_exact(weights) else weights.max(axis=-1))
    if (index := first_index(signs(size) == 0)) is not None:
        raise GeomattnError(f"{entry_name('weights', index)} sums to 0; give some sample a positive weight.")
    if is_exact(weights):
        return finish(weights / size[..., None])
    weights = weights / size[..., None]
    return weights / weights.sum(axis=-1, keepdims=True)
