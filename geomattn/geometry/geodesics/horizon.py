"""How far a step may go without leaping over a narrow feature of the metric, such as a sigmoid's rise."""

from __future__ import annotations

from typing import Any

import numpy as np

from geomattn.geometry.setting import Setting
from geomattn.numeric.arithmetic import Arithmetic
from geomattn.numeric.columns import OnPoints
from geomattn.numeric.functions import Pace, function
from geomattn.numeric.jet import Jet


class Horizon:
    """A limit on a solver's step, from how fast the arguments of the map's functions change.

    Samples cannot see a feature that lies between them, but the argument of some function heads for it.
    """

    def __init__(self, setting: Setting) -> None:
        self._source, self._dimension = setting.source, setting.dimension
        self._names: list[str] = []
        self._arguments = OnPoints(self._along, 2 * setting.dimension, setting.values)

    def _along(self, arithmetic: Arithmetic, state: Any) -> list[Any]:
        """The value and the rate of change of each function's argument."""
        point = Jet(arithmetic, 0, {(): state})
        parts = {(): point[: self._dimension].value, (0,): point[self._dimension :].value}
        arithmetic.arguments = []
        self._source.ingredients(Jet(arithmetic, 1, parts))
        moving = [(name, jet) for name, jet in arithmetic.arguments if (0,) in jet.parts]
        self._names = [name for name, _ in moving]
        return [part for _, jet in moving for part in (jet.value, jet.parts[0,])] or [parts[()]]

    @np.errstate(all="ignore")
    def __call__(self, points: np.ndarray, velocities: np.ndarray) -> np.ndarray:
        """For each point, the time for which it may follow its velocity."""
        arrays = self._arguments(np.hstack([points, velocities]))
        times = np.full(len(points), np.inf)
        for name, value, rate in zip(self._names, arrays[::2], arrays[1::2]):
            each = _time_allowed(name, value, rate).reshape(-1, len(points))
            times = np.fmin(times, np.fmin.reduce(each, axis=0))
        return times


def _time_allowed(name: str, value: np.ndarray, rate: np.ndarray) -> np.ndarray:
    pace = Pace.NEAR_ZERO if name == "softmax" else function(name).pace
    if pace is Pace.PERIODIC:
        return 2 / np.abs(rate)
    if name == "softmax":
        peak = np.expand_dims(value.argmax(axis=-2), -2)
        value, rate = (x - np.take_along_axis(x, peak, axis=-2) for x in (value, rate))
    change = np.abs(value) * (1 + 1e-6) if pace is Pace.AT_EVERY_SCALE else 8 + np.abs(value) / 2
    return np.where(value * rate < 0, change / np.abs(rate), np.inf)
