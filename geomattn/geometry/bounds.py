"""The domain in floats: which of many points lie in it, and a plain point that does."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy

from geomattn.geometry.domain import _on_points
from geomattn.geometry.setting import Setting
from geomattn.numeric.arithmetic import Arithmetic


class Bounds:
    """The open range of each coordinate. Every parameter must have a value."""

    def __init__(self, setting: Setting) -> None:
        for name in (*setting.symbols, *setting.functions):
            Arithmetic(setting.values).parameter(name)
        self.coordinates = setting.coordinates
        self.ranges = [setting.domain.range(symbol, setting.values) for symbol in setting.coordinates]
        ends = np.array(self.ranges, dtype=object).T
        self._fixed = np.array([[float(end) if end.is_number else np.nan for end in side] for side in ends])
        self._moving = [(index, end) for index, end in np.ndenumerate(ends) if not end.is_number]

    def ends(self, points: np.ndarray) -> np.ndarray:
        """The lower and the upper ends at points of shape (m, n), to broadcast against (2, m, n)."""
        if not self._moving:
            return self._fixed[:, None]
        ends = np.repeat(self._fixed[:, None], len(points), axis=1)
        for (side, axis), end in self._moving:
            ends[side, :, axis] = _on_points(end, self.coordinates, points)
        return ends

    def inside(self, points: np.ndarray) -> np.ndarray:
        """For each point and coordinate, whether it is strictly between its ends."""
        low, high = self.ends(points)
        return (low < points) & (points < high)

    def describe(self, axis: int) -> str:
        low, high = self.ranges[axis]
        return f"{low} < {self.coordinates[axis]} < {high}"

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


def format_floats(coordinates: tuple[sympy.Symbol, ...], point: Any) -> str:
    shown = [f"{symbol} = {value:.6g}" for symbol, value in zip(coordinates[:8], point)]
    return ", ".join(shown + ["…"] * (len(coordinates) > 8))
