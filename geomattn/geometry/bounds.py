"""The domain in floats: which of many points lie in it, and a plain point that does."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import sympy

from geomattn.geometry.setting import Setting
from geomattn.numeric.arithmetic import Arithmetic
from geomattn.numeric.constant import object_array
from geomattn.numeric.expressions import ExpressionMap
from geomattn.numeric.functions import function
from geomattn.numeric.graph import Graph, Program
from geomattn.numeric.jet import Jet


class Bounds:
    """The open range of each coordinate. Every parameter must have a value."""

    def __init__(self, setting: Setting) -> None:
        for name in (*setting.symbols, *setting.functions):
            Arithmetic(setting.values).parameter(name)
        self.coordinates = setting.coordinates
        self.ranges = [setting.domain.range(symbol, setting.values) for symbol in setting.coordinates]
        ends = np.array(self.ranges, dtype=object).T
        self._fixed = np.array([[float(end) if end.is_number else np.nan for end in side] for side in ends])
        self._moving = [index for index, end in np.ndenumerate(ends) if not end.is_number]
        if self._moving:
            # Traced, as a solver asks at every step.
            graph, formulas = Graph(), object_array((ends[i] for i in self._moving), (len(self._moving),))
            point = Jet.variables(graph, 0, graph.inputs(setting.dimension))
            nodes = ExpressionMap(formulas, self.coordinates)(point).value
            self._moving_ends = Program([graph.like(node) for node in nodes]).bind(_Columns())

    def ends(self, points: np.ndarray) -> np.ndarray:
        """The lower and the upper ends at points of shape (m, n), to broadcast against (2, m, n)."""
        if not self._moving:
            return self._fixed[:, None]
        ends = np.repeat(self._fixed[:, None], len(points), axis=1)
        with np.errstate(all="ignore"):
            for (side, axis), end in zip(self._moving, self._moving_ends(list(points.T))):
                ends[side, :, axis] = end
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


class _Columns:
    """Plain floats, in the form that ``Program.bind`` asks for."""

    rational = float

    def irrational(self, number: sympy.Expr) -> np.ndarray:
        return np.array(float(number))

    def scalar_function(self, name: str) -> Callable[..., Any]:
        return (lambda *logits: logits[0]) if name == "peak" else function(name).floats


def _plain_value(low: float, high: float) -> float:
    if low < 0 < high:
        return 0.0
    return low + 1 if np.isinf(high) else high - 1 if np.isinf(low) else (low + high) / 2


def format_floats(coordinates: tuple[sympy.Symbol, ...], point: Any) -> str:
    shown = [f"{symbol} = {value:.6g}" for symbol, value in zip(coordinates[:8], point)]
    return ", ".join(shown + ["…"] * (len(coordinates) > 8))
