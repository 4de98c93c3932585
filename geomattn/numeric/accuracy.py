"""The accuracy promise, and the one rule by which an error is judged."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

PROMISE = 1e-9
# What an estimate in floats must meet. The other half is room for the estimate's own rounding.
TARGET = PROMISE / 2

# Arrays, tensors, balls or traced scalars.
Size = TypeVar("Size", bound=Any)


def allowed_error(
    size: Size, floor: Size, tolerance: float, larger: Callable[[Size, Size], Size] = np.maximum
) -> Size:
    """tolerance · max(size, floor), where ``size`` is |value| and ``larger`` is max for such numbers.

    The floor has the value's own units. Without it no error would be small enough for a value of zero.
    """
    return larger(size, floor) * tolerance
