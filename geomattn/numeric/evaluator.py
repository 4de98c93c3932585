"""Accurate values at many points: floats first, and more precision only where they fail."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from flint import arb

from geomattn.lazy import lazy, without_caches
from geomattn.numeric.balls import PRECISIONS, Balls, ball, precision
from geomattn.numeric.bounded import Bounded, BoundedFloats
from geomattn.numeric.constant import object_array
from geomattn.numeric.graph import Graph, Program, TooLargeToTrace
from geomattn.numeric.kernel import build_kernel
from geomattn.numeric.task import TOLERANCE, Task
from geomattn.progress import progress

# For fewer points than this, balls cost less than setting up arrays.
_FEW_POINTS = 12
# On shorter arrays a NumPy call costs the same in any precision.
_SHORT_ARRAY = 256
# Floats to a working array of the array route: small enough for the cache.
_CHUNK_FLOATS = 2**16
_WORD = 64
_LARGEST_GUESS = 1920
_WIDE_FLOATS = [np.longdouble] if np.finfo(np.longdouble).eps < np.finfo(float).eps else []


class ConditionFailed(Exception):
    """A scalar that must be positive is not; the argument is the point."""


class Evaluator:
    """Runs a task. Where no precision up to the cap settles a point, its values are NaN."""

    def __init__(self, task: Task, *, compiled: bool = False) -> None:
        self.task = task
        self._compiled = compiled

    @lazy
    def _program(self) -> Program | None:
        graph = Graph(self.task.parameters)
        try:
            return Program(
                [graph.like(x) for x in self.task.compute(graph, graph.inputs(self.task.dimension))]
            )
        except TooLargeToTrace:
            return None

    @lazy
    def _kernel(self) -> Any:
        return self._program and build_kernel(self._program, self.task, compiled=self._compiled)

    @lazy
    def _exponents(self) -> Callable[[Any], list[arb]]:
        """The arguments of the program's exponentials at a point, roughly."""
        with precision(_WORD):
            return Program(self._program.exponents if self._program else []).bind(Balls(self.task.parameters))

    @lazy
    def _ball_routes(self) -> dict[tuple[int, bool], Callable[[Any], list[Any]]]:
        return {}

    def floats(self, points: np.ndarray) -> np.ndarray:
        """Values of shape (points, results), for points of shape (points, dimension)."""
        values = np.full((len(points), len(self.task.floors)), np.nan)
        pending = np.arange(len(points))
        with np.errstate(all="ignore"):
            if len(points) > _FEW_POINTS and self._kernel:
                pending = np.flatnonzero(~self._kernel(points, values))
                values[pending] = np.nan
            dtypes = [np.float64, *_WIDE_FLOATS]
            for dtype in dtypes[-1:] if len(pending) < _SHORT_ARRAY and self._program else dtypes:
                if len(pending) > (_FEW_POINTS if self._program else 0):
                    pending = self._in_bounded_floats(dtype, points, pending, values)
        for index in progress(pending.tolist(), "points that need more precision"):
            point = points[index].tolist()
            balls = self.balls(partial(_decimal_balls, point), first=self._likely_precision(point))
            if balls is not None:
                values[index] = [float(value) for value in balls]
        return values

    def _likely_precision(self, point: list[float]) -> int:
        """Enough bits to tell 1 + e^−x from 1. A guess that saves the attempts below it."""
        try:
            with precision(_WORD):
                sizes = [abs(float(x)) for x in self._exponents([arb(x) for x in point])]
        except ZeroDivisionError:
            sizes = []
        bits = max((size for size in sizes if size == size), default=0) / math.log(2)
        return PRECISIONS[0] + _WORD * int(min(bits, _LARGEST_GUESS) // _WORD)

    def _in_bounded_floats(
        self, dtype: Any, points: np.ndarray, pending: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        arithmetic = BoundedFloats(self.task.parameters, dtype)
        run = self._program.bind(arithmetic) if self._program else None

        def settle(indices: np.ndarray) -> np.ndarray:
            point = arithmetic.decimals(np.ascontiguousarray(points[indices].T))
            scalars = run(point) if run else self.task.compute(arithmetic, point)  # type: ignore[arg-type]
            scalars = [arithmetic.rational(x) if isinstance(x, int) else x for x in scalars]
            good = self._settled(scalars, len(indices))
            for column, scalar in enumerate(scalars[: values.shape[1]]):
                values[indices[good], column] = np.broadcast_to(scalar.value, good.shape)[good]
            return indices[~good]

        # The first few points show how large the map's arrays are.
        head = 0 if run else 2
        failed = [settle(pending[:head])] if head else []
        size = max(16, _CHUNK_FLOATS // max(16, arithmetic.largest_array))
        starts = range(head, len(pending), size)
        failed += [settle(pending[start : start + size]) for start in progress(starts, "batches of points")]
        return np.concatenate(failed)

    def _settled(self, scalars: list[Bounded], count: int) -> np.ndarray:
        task = self.task
        gauges = scalars[len(task.floors) :]
        good = np.ones(count, dtype=bool)
        for condition in gauges[len(gauges) - task.conditions :]:
            good &= condition.value > condition.radius
        for result, powers in zip(scalars, task.floors):
            floor: Any = 1.0
            for k, power in powers:
                floor = floor * np.maximum(gauges[k].size - np.sign(power) * gauges[k].radius, 0) ** power
            floor = np.minimum(np.nan_to_num(floor, nan=0, posinf=0), task.largest_floor)
            good &= (result.radius <= TOLERANCE * np.maximum(result.size, floor)) & np.isfinite(result.value)
        return good

    def balls(
        self, point: Callable[[Balls], Any], digits: int | None = None, *, first: int = PRECISIONS[0]
    ) -> list[arb] | None:
        """The results at one point, good to the float promise, or to so many digits. None if singular.

        A result that cannot be told from zero, and is negligible, is exactly zero.
        """
        extra = 0 if digits is None else math.ceil(digits * math.log2(10))
        # A traced elimination has fixed its pivots, and one of them may vanish at a regular point.
        routes = (True, False) if self._program and self.task.dimension > 4 else (bool(self._program),)
        for traced in routes:
            for bits in (first, *(higher for higher in PRECISIONS if higher > first)):
                with precision(bits + extra):
                    try:
                        scalars = self._ball_route(bits + extra, traced)(point)
                    except ZeroDivisionError:
                        break
                    results = self._accepted(scalars, digits)
                if results is not None:
                    return results
        return None

    def _ball_route(self, bits: int, traced: bool) -> Callable[[Any], list[Any]]:
        if (bits, traced) not in self._ball_routes:
            arithmetic = Balls(self.task.parameters)
            run = self._program.bind(arithmetic) if traced and self._program else None

            def route(point: Callable[[Balls], Any]) -> list[Any]:
                if run:
                    scalars = run(point(arithmetic))
                else:
                    coordinates = object_array(point(arithmetic), (self.task.dimension,))
                    scalars = [arb(x) for x in self.task.compute(arithmetic, coordinates)]
                    arithmetic.forget_matrices()
                if any(x <= 0 for x in scalars[len(scalars) - self.task.conditions :]):
                    raise ConditionFailed([float(x) for x in point(arithmetic)])
                return scalars

            self._ball_routes[bits, traced] = route
        return self._ball_routes[bits, traced]

    def _accepted(self, scalars: list[arb], digits: int | None) -> list[arb] | None:
        task = self.task
        gauges = scalars[len(task.floors) :]
        if not all(condition > 0 for condition in gauges[len(gauges) - task.conditions :]):
            return None
        bits = 56 if digits is None else math.ceil(digits * math.log2(10)) + 4
        results = []
        for result, powers in zip(scalars, task.floors):
            if not result.is_finite():
                return None
            if result.rel_accuracy_bits() < bits:
                floor = arb(1)
                for k, power in powers:
                    floor *= (gauges[k].abs_lower() if power > 0 else gauges[k].abs_upper()) ** power
                floor = floor.abs_lower().min(arb(task.largest_floor)) if floor.is_finite() else arb(0)
                if digits is None:
                    negligible = (floor * arb(2) ** -bits).max(arb(2) ** -1075)
                else:
                    negligible = (floor if floor > 0 else arb(1)) * arb(10) ** -(digits + 300)
                if not (result.rad() < negligible and (digits is None or result.contains(0))):
                    return None
            results.append(arb(0) if result.contains(0) else result.mid())
        return results

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)


def _decimal_balls(point: list[float], _: Balls) -> list[arb]:
    return [ball(x) for x in point]
