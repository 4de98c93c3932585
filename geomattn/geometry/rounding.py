"""Whether a curvature might come only from the rounding of a map's numbers."""

from __future__ import annotations

from typing import Any

import numpy as np
from flint import arb

from geomattn.geometry.setting import Setting, Values
from geomattn.geometry.symmetry import Index
from geomattn.numeric.balls import Balls
from geomattn.program.constant import Constant, object_array

# Rounding to float32 leaves a remainder about 24 bits below the terms that cancel.
_LEAST_CANCELLED_BITS = 20


def may_be_rounding(setting: Setting, values: Values, index: Index, component: arb, bits: int) -> bool:
    """Whether the last digits of long decimals decide the component. Call it inside ``precision``."""
    if bits - component.rel_accuracy_bits() < _LEAST_CANCELLED_BITS:
        return False
    balls = _Nudged(values)
    point = balls.expressions_of(object_array(setting.coordinates, (setting.dimension,)))
    try:
        moved = arb(setting.source.at(balls, point, 2)[0].riemann_lowered(*index))
    except ZeroDivisionError:
        return False
    return bool(abs(moved - component) > abs(component) / 10)


class _Nudged(Balls):
    """Each number with as many digits as a float moves by about its last one. Equal numbers stay equal."""

    def __init__(self, values: Values) -> None:
        super().__init__(values)
        self.key = None

    def rationals(self, constant: Constant) -> Any:
        exact = Balls().constant(constant)
        with np.errstate(all="ignore"):
            sizes = np.abs(_decimals(constant.entries.reshape(-1)))
            leading = sizes / 10 ** np.floor(np.log10(sizes))
            is_long = _has_more_digits(leading, 6) & (sizes != np.floor(sizes))
            is_single = ~_has_more_digits(leading, 9) | (sizes.astype(np.float32) == sizes)
        steps = (sizes.view(np.uint64) % 1009 - 504.5) / 252 * np.where(is_single, 2.0**-24, 2.0**-53)
        distinct, which = np.unique(np.where(is_long, steps, 0), return_inverse=True)
        factors = object_array((1 + arb(step) for step in distinct.tolist()), distinct.shape)
        return (exact.reshape(-1) * factors[which]).reshape(constant.shape)


def _decimals(entries: np.ndarray) -> np.ndarray:
    """As floats, with 0 for a fraction such as 1/3, which no rounding made."""
    if entries.dtype != object:
        return entries
    return np.array([float(x) if 10**6 <= abs(x.p) < 10**18 and x.q < 10**50 else 0.0 for x in entries])


def _has_more_digits(leading: np.ndarray, digits: int) -> np.ndarray:
    """Of numbers from 1 up to 10."""
    return np.abs(leading - leading.round(digits - 1)) > 1e-14
