"""Plain float64, with no account of error."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy

from geomattn.numeric.expressions import Numeric
from geomattn.numeric.functions import function
from geomattn.program.constant import Constant


class Floats(Numeric):
    """The arithmetic of a forward pass."""

    key = "floats"

    def rationals(self, constant: Constant) -> Any:
        return np.asarray(constant.entries, dtype=float)

    def irrational(self, number: sympy.Expr) -> Any:
        return np.asarray(float(number))

    def array(self, part: Any) -> Any:
        return np.asarray(part)

    def zeros(self, shape: tuple[int, ...]) -> Any:
        return np.zeros(shape)

    def apply(self, name: str, part: Any) -> Any:
        return function(name).floats(part)

    def side(self, part: Any, derivatives: Sequence[Any]) -> Any:
        return np.sign(part)

    def choose(self, holds: Any, chosen: Any, other: Any) -> Any:
        return choose_floats(holds, chosen, other)

    def peak(self, logits: Any) -> Any:
        return logits.max(axis=-1, keepdims=True)


def choose_floats(holds: np.ndarray, chosen: np.ndarray, other: np.ndarray) -> np.ndarray:
    # At a tie of two equal infinities the condition is NaN too.
    return np.where(holds > 0, chosen, np.where((holds == 0) | (chosen == other), other, np.nan))
