"""Whether a curvature might come only from the rounding of a map's numbers."""

from __future__ import annotations

from typing import Any

import numpy as np
import sympy
from flint import arb

from geomattn.geometry.setting import Setting, Values
from geomattn.geometry.symmetry import Index
from geomattn.numeric.arithmetic import Arithmetic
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
        return Arithmetic.rationals(self, constant)

    def rational(self, number: sympy.Rational) -> arb:
        exact = super().rational(number)
        if number.q == 1 or not 10**6 <= abs(number.p) < 10**18 or number.q > 10**50:
            return exact
        is_single = abs(number.p) < 10**9 or float(np.float32(float(number))) == float(number)
        share = (abs(number.p) * 2654435761 % 1009 - 504.5) / 252
        return exact * (1 + arb(share) * arb(2) ** (-24 if is_single else -53))
