"""The domain in floats: which of many points lie in it, and a plain point that does."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
import sympy

from geomattn.geometry.maps import ExpressionMap
from geomattn.geometry.setting import Setting
from geomattn.numeric.arithmetic import Arithmetic
from geomattn.numeric.columns import OnPoints
from geomattn.numeric.jet import Jet
from geomattn.program.constant import exact, object_array

_ROUNDING = 1e-12


class FloatDomain:
    """The open range of each coordinate, and the further conditions. Every parameter must have a value."""

    def __init__(self, setting: Setting) -> None:
        for name in (*setting.symbols, *setting.functions):
            Arithmetic(setting.values).parameter(name)
        self._setting, self.coordinates = setting, setting.coordinates
        self.ranges = [setting.domain.range(symbol, setting.values) for symbol in setting.coordinates]
        ends = np.array(self.ranges, dtype=object).T
        self._fixed = np.array([[float(end) if end.is_number else np.nan for end in side] for side in ends])
        self._moving = [index for index, end in np.ndenumerate(ends) if not end.is_number]
        moving = ExpressionMap(
            object_array((ends[i] for i in self._moving), (len(self._moving),)), self.coordinates
        )
        self._moving_ends = OnPoints(
            lambda floats, x: [moving(Jet.variables(floats, 0, x)).value], setting.dimension, {}
        )
        self._margins = setting.margins_in_floats() if setting.margins else None
        self._is_everywhere = self._margins is None and bool(np.isinf(self._fixed).all())
        self._meanings = [setting.domain.meaning(symbol, setting.values) for symbol in self.coordinates]
        self._meanings += [meaning for each in setting.margins for meaning in each.meanings]

    def ends(self, points: np.ndarray) -> np.ndarray:
        """The lower and the upper ends at points of shape (m, n), to broadcast against (2, m, n)."""
        if not self._moving:
            return self._fixed[:, None]
        ends = np.repeat(self._fixed[:, None], len(points), axis=1)
        for (side, axis), end in zip(self._moving, self._moving_ends(points)[0]):
            ends[side, :, axis] = end
        return ends

    def holds_all(self, points: np.ndarray) -> bool:
        """Whether every point is inside. A solver asks at each step, mostly of a domain without an edge."""
        if self._is_everywhere:
            return all(map(math.isfinite, points.ravel().tolist()))
        return bool(self.inside(points).all())

    def inside(self, points: np.ndarray) -> np.ndarray:
        """For each point, whether each coordinate is strictly between its ends, and then each condition."""
        low, high = self.ends(points)
        between = (low < points) & (points < high)
        if self._margins is None:
            return between
        margins = np.concatenate(self._margins(points)).T
        positive = margins > 0
        # Floats round 1 − p to zero where a softmax saturates.
        in_doubt = (~positive & (margins > -_ROUNDING)).any(axis=1) & np.isfinite(points).all(axis=1)
        for row in np.flatnonzero(in_doubt):
            point = dict(zip(self.coordinates, (exact(x, "a point") for x in points[row])))
            balls = self._setting.margins_at(self._setting.values | point)
            positive[row] = [ball.is_finite() and not ball <= 0 for ball, _ in balls]
        return np.hstack([between, positive])

    def describe(self, column: int) -> str:
        return self._meanings[column]

    def centre(self, given: Mapping[int, float]) -> np.ndarray:
        """A point with the given coordinates. The others are 0, or else mid-range, or 1 from the only end."""
        point = np.array([given.get(axis, np.nan) for axis in range(len(self.coordinates))])
        # An end may depend on other coordinates, but never in a circle.
        for _ in range(1 + len(self._moving)):
            for axis, (low, high) in enumerate(self.ends(point[None])[:, 0].T):
                if np.isnan(point[axis]) and not np.isnan([low, high]).any():
                    point[axis] = _plain_value(low, high)
        return point


def _plain_value(low: float, high: float) -> float:
    if low < 0 < high:
        return 0.0
    return low + 1 if np.isinf(high) else high - 1 if np.isinf(low) else (low + high) / 2


def format_floats(coordinates: tuple[sympy.Symbol, ...], point: np.ndarray) -> str:
    shown = [f"{symbol} = {value:.6g}" for symbol, value in zip(coordinates[:8], point)]
    return ", ".join(shown + (["…"] if len(coordinates) > 8 else []))
