"""The options that every head's scores share: a scale and a mask."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy

from geomattn import ops
from geomattn.errors import GeomattnError
from geomattn.program.constant import Constant, as_array
from geomattn.program.traced import Traced


def read_scale(scale: Any, size: int, symbols: Sequence[sympy.Symbol]) -> Constant:
    return Constant(1 / sympy.sqrt(size) if scale is None else scale, "scale", ndim=0, symbols=symbols)


def read_mask(mask: Any, count: int, unit: str) -> np.ndarray:
    """Which of ``count`` tokens may be attended, as booleans."""
    if mask is None:
        return np.ones(count, dtype=bool)
    array = as_array(mask, "mask")
    if not all(entry in (0, 1) for entry in array.flat):
        raise GeomattnError(
            "mask must hold only True (may attend) and False, or 1 and 0; it is not added to scores."
        )
    if array.ndim and array.size and not array.astype(bool).any(axis=-1).all():
        raise GeomattnError(f"mask has a fully masked row: no {unit} may be attended. Set an entry to True.")
    if array.shape not in ((count,), (1, count)):
        raise GeomattnError(
            f"mask has shape {array.shape}, but must be ({count},): one row, with an entry for each {unit}."
        )
    return array.reshape(count).astype(bool)


def with_masked_zeros(weights: Traced, mask: np.ndarray) -> Traced:
    """The weights of the attended tokens, spread over all tokens."""
    if mask.all():
        return weights
    padded = ops.concatenate([weights, np.zeros((*weights.shape[:-1], 1))], axis=-1)
    return padded[..., np.where(mask, np.cumsum(mask) - 1, -1)]


def is_method(bound: object, function: object) -> bool:
    return getattr(bound, "__func__", None) is function
