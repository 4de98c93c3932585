"""Whether a curvature might come only from the rounding of a map's numbers."""

from __future__ import annotations

from typing import Any

import numpy as np
import sympy
from flint import arb

from geomattn.geometry.maps import TracedMap
from geomattn.geometry.setting import Setting, Values
from geomattn.geometry.symmetry import Index
from geomattn.numeric.balls import Balls
from geomattn.program.constant import Constant, object_array
from geomattn.program.steps import Primitive

# Rounding to float32 leaves a remainder about 24 bits below the terms that cancel.
_LEAST_CANCELLED_BITS = 20
# Rounding to float64 leaves one 53 bits below. This leaves the same room, and 8 bits more.
_LEAST_FOR_DOUBLES = 41


def may_be_rounding(setting: Setting, values: Values, index: Index, component: arb, bits: int) -> bool:
    """Whether the last digits of long decimals decide the component. Call it inside ``precision``."""
    cancelled = bits - component.rel_accuracy_bits()
    if cancelled < _LEAST_CANCELLED_BITS:
        return False
    if cancelled < _LEAST_FOR_DOUBLES and not _may_have_singles(setting, values):
        return False
    balls = _Nudged(values)
    point = balls.expressions_of(object_array(setting.coordinates, (setting.dimension,)))
    try:
        moved = arb(setting.source.at(balls, point, 2)[0].riemann_lowered(*index))
    except ZeroDivisionError:
        return False
    return bool(abs(moved - component) > abs(component) / 10)


def _may_have_singles(setting: Setting, values: Values) -> bool:
    """Whether some number of the map looks like a float32. Looking is far cheaper than running the map."""
    formulas, floats = list(values.values()), []
    for function in setting.source.maps:
        if not isinstance(function, TracedMap):
            return True
        for step in function.program.steps:
            if step.primitive is Primitive.FORMULAS:
                return True
            if step.primitive is Primitive.POWER:
                formulas.append(step.option)
            elif step.primitive is Primitive.CONSTANT and step.option.entries.dtype == object:
                formulas.extend(step.option.entries.flat)
            elif step.primitive is Primitive.CONSTANT:
                floats.append(step.option.entries.reshape(-1))
    exact = list(sympy.Tuple(*formulas).atoms(sympy.Rational))
    arrays = [object_array(exact, (len(exact),)), *floats]
    return any((is_long & is_single).any() for _, is_long, is_single in map(_digits, arrays))


class _Nudged(Balls):
    """Each number with as many digits as a float moves by about its last one. Equal numbers stay equal."""

    def __init__(self, values: Values) -> None:
        super().__init__(values)
        self.key = None

    def rationals(self, constant: Constant) -> Any:
        exact = Balls().constant(constant)
        sizes, is_long, is_single = _digits(constant.entries.reshape(-1))
        steps = (sizes.view(np.uint64) % 1009 - 504.5) / 252 * np.where(is_single, 2.0**-24, 2.0**-53)
        distinct, which = np.unique(np.where(is_long, steps, 0), return_inverse=True)
        factors = object_array((1 + arb(step) for step in distinct.tolist()), distinct.shape)
        return (exact.reshape(-1) * factors[which]).reshape(constant.shape)


def _digits(entries: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sizes of some numbers, which have as many digits as a float, and which no more than a float32."""
    with np.errstate(all="ignore"):
        sizes = np.abs(_decimals(entries))
        leading = sizes / 10 ** np.floor(np.log10(sizes))
        is_long = _has_more_digits(leading, 6) & (sizes != np.floor(sizes))
        return sizes, is_long, ~_has_more_digits(leading, 9) | (sizes.astype(np.float32) == sizes)


def _decimals(entries: np.ndarray) -> np.ndarray:
    """As floats, with 0 for a fraction such as 1/3, which no rounding made."""
    if entries.dtype != object:
        return entries
    return np.array([float(x) if 10**6 <= abs(x.p) < 10**18 and x.q < 10**50 else 0.0 for x in entries])


def _has_more_digits(leading: np.ndarray, digits: int) -> np.ndarray:
    """Of numbers from 1 up to 10."""
    return np.abs(leading - leading.round(digits - 1)) > 1e-14
