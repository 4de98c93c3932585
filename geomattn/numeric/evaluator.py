"""Accurate values at many points: floats first, and more precision only where they fail."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from enum import Enum, auto
from functools import partial

import numpy as np
from flint import arb

from geomattn.lazy import lazy, without_caches
from geomattn.numeric.accuracy import TARGET, allowed_error
from geomattn.numeric.balls import PRECISIONS, Balls, BallsAround, ball, precision
from geomattn.numeric.bounded import Bounded, BoundedFloats
from geomattn.numeric.computation import Computation
from geomattn.numeric.dense.rungs import QUICK, Rungs
from geomattn.numeric.graph import Graph, ScalarCode, TooLargeToTrace
from geomattn.numeric.numpy_loop import Kernel, build_kernel
from geomattn.program.constant import object_array
from geomattn.progress import progress

# For fewer points than this, balls cost less than setting up arrays.
_FEW_POINTS = 12
# On shorter arrays a NumPy call costs the same in any precision.
_SHORT_ARRAY = 256
# Points to a batch of scalar code in bounded floats: few enough for the cache.
_BATCH = 2**12
# In longer scalar code a running bound may be far above the error, and balls are slow.
_LONG_CODE = 2000
# In longer scalar code the compiled loops of a large map beat one compiled loop over all steps.
_LONG_LOOP = 800
_WORD = 64
_FLOAT_BITS = 56
_LARGEST_GUESS = 1920


class ConditionFailed(Exception):
    """A scalar that must be positive is not; the argument is the point."""


class _Route(Enum):
    TRACED = auto()
    JETS = auto()
    AROUND = auto()  # jets over a neighbourhood of the point


# The coordinates of one point, at the precision of some balls.
_Point = Callable[[Balls], Sequence[arb]]
# Takes the results that no ball has told from zero, by their places, and gives those that are proved zero.
ZeroProof = Callable[[Sequence[int]], Collection[int]]


class Evaluator:
    """Runs a computation at points. Where no precision up to the cap settles a point, its values are NaN."""

    def __init__(self, computation: Computation, *, compiled: bool = False) -> None:
        self.computation = computation
        self._compiled = compiled

    @lazy
    def code(self) -> ScalarCode | None:
        """The computation as scalar code, unless the map is too large for that."""
        graph = Graph(self.computation.parameters)
        try:
            scalars = self.computation.compute(graph, graph.inputs(self.computation.dimension))
            return ScalarCode([graph.like(x) for x in scalars])
        except (TooLargeToTrace, ZeroDivisionError):
            return None

    @lazy
    def _kernel(self) -> Kernel | None:
        code = self.code
        return None if code is None else build_kernel(code, self.computation, compiled=self._compiled)

    @lazy
    def _rungs(self) -> Rungs:
        return Rungs(self.computation)

    @lazy
    def _starts_on_machine(self) -> bool:
        """Whether a map that has scalar code is still better compiled as a large one."""
        if not (self._compiled and self.code):
            return False
        return (len(self.code.steps) > _LONG_LOOP or not self._kernel) and self._rungs.has_machine

    @lazy
    def _exponents(self) -> Callable[[Sequence[arb]], list[arb]]:
        """The arguments of the code's exponentials at a point, roughly."""
        with precision(_WORD):
            return ScalarCode(self.code.exponents if self.code else []).bind(
                Balls(self.computation.parameters)
            )

    @lazy
    def _ball_routes(self) -> dict[tuple[int, _Route], Callable[[_Point], list[arb]]]:
        return {}

    def floats(self, points: np.ndarray) -> np.ndarray:
        """Values of shape (points, results), for points of shape (points, dimension)."""
        values = np.full((len(points), self.computation.count), np.nan)
        pending = np.arange(len(points))
        with np.errstate(all="ignore"):
            if len(points) > _FEW_POINTS and self._starts_on_machine:
                pending = self._rungs.on_rung(QUICK, points, pending, values)
            if len(pending) > _FEW_POINTS and self._kernel:
                pending = _after(self._kernel, points, pending, values)
            is_wider = np.finfo(np.longdouble).eps < np.finfo(float).eps
            dtypes: list[type[np.floating]] = [np.float64, np.longdouble] if is_wider else [np.float64]
            for dtype in dtypes[-1:] if len(pending) < _SHORT_ARRAY else dtypes:
                if len(pending) > _FEW_POINTS and self.code:
                    pending = self._in_bounded_floats(self.code, dtype, points, pending, values)
            if not self.code or (len(pending) > _FEW_POINTS and len(self.code.steps) > _LONG_CODE):
                pending = self._rungs.settle(points, pending, values)
        for index in progress(pending.tolist(), "points that need more precision"):
            point = points[index].tolist()
            for scalars in self._balls(partial(_decimal_balls, point), first=self._likely_precision(point)):
                if (row := self._as_floats(scalars)) is not None:
                    values[index] = row
                    break
        return values

    def digits(self, point: np.ndarray, digits: int, prove_zero: ZeroProof) -> list[arb] | None:
        """The results at an exact point, each to so many digits, or NaN. None if the point is singular.

        However small a ball around zero is, it gives zero only with a proof.
        """
        bits = math.ceil(digits * math.log2(10))
        results, zeros = None, None
        for attempt, scalars in enumerate(self._balls(lambda balls: balls.expressions_of(point), extra=bits)):
            results = scalars[: self.computation.count]
            vague = [place for place, x in enumerate(results) if x.rel_accuracy_bits() < bits + 4]
            if (
                attempt
                and zeros is None
                and (near := [place for place in vague if results[place].contains(0)])
            ):
                zeros = prove_zero(near)
            for place in vague:
                results[place] = arb(0) if place in (zeros or ()) else arb.nan()
            if all(x.is_finite() for x in results):
                break
        return results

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
        self,
        code: ScalarCode,
        dtype: type[np.floating],
        points: np.ndarray,
        pending: np.ndarray,
        values: np.ndarray,
    ) -> np.ndarray:
        arithmetic = BoundedFloats(self.computation.parameters, dtype)
        run = code.bind(arithmetic)

        def settle(indices: np.ndarray) -> np.ndarray:
            point = arithmetic.decimals(np.ascontiguousarray(points[indices].T))
            try:
                scalars = run(point)  # type: ignore[arg-type]
            except ZeroDivisionError:
                return indices
            scalars = [arithmetic.rational(x) if isinstance(x, int) else x for x in scalars]
            good = self._settled(scalars, len(indices))
            for column, scalar in enumerate(scalars[: values.shape[1]]):
                values[indices[good], column] = np.broadcast_to(scalar.value, good.shape)[good]
            return indices[~good]

        starts = progress(range(0, len(pending), _BATCH), "batches of points")
        return np.concatenate([settle(pending[start : start + _BATCH]) for start in starts])

    def _settled(self, scalars: list[Bounded], count: int) -> np.ndarray:
        results, scales, conditions = self.computation.split(scalars)
        good = np.ones(count, dtype=bool)
        for scale in scales:
            good &= np.isfinite(scale.radius)
        for condition in conditions:
            good &= condition.value > condition.radius
        for result, powers in zip(results, self.computation.floors):
            floor: float | np.ndarray = 1.0
            for k, power in powers:
                floor = floor * np.maximum(scales[k].size - np.sign(power) * scales[k].radius, 0) ** power
            floor = np.minimum(np.nan_to_num(floor, nan=0, posinf=0), self.computation.largest_floor)
            good &= (result.radius <= allowed_error(result.size, floor, TARGET)) & np.isfinite(result.value)
        return good

    def _balls(self, point: _Point, *, first: int = PRECISIONS[0], extra: int = 0) -> Iterator[list[arb]]:
        """The computation's scalars at each precision that shows the point to be regular."""
        # A traced elimination has fixed its pivots, and one of them may vanish at a regular point.
        routes = [_Route.TRACED] if self.code else []
        if not self.code or self.computation.dimension > 4:
            routes.append(_Route.JETS)
        ladder = [first, *(higher for higher in PRECISIONS if higher > first)]
        for route in routes:
            for bits in progress(ladder, "precisions at one point"):
                with precision(bits + extra):
                    try:
                        scalars = self._ball_route(bits + extra, route)(point)
                    except ZeroDivisionError:
                        if _Route.AROUND not in routes:
                            routes.append(_Route.AROUND)
                        break
                conditions = self.computation.split(scalars)[2]
                if all(x.is_finite() for x in scalars) and all(x > 0 for x in conditions):
                    yield scalars

    def _ball_route(self, bits: int, route: _Route) -> Callable[[_Point], list[arb]]:
        if (bits, route) not in self._ball_routes:
            arithmetic = (BallsAround if route is _Route.AROUND else Balls)(self.computation.parameters)
            run = self.code.bind(arithmetic) if route is _Route.TRACED and self.code else None

            def scalars_at(point: _Point) -> list[arb]:
                if run:
                    scalars = run(point(arithmetic))
                else:
                    coordinates = object_array(point(arithmetic), (self.computation.dimension,))
                    scalars = [arb(x) for x in arithmetic.run(self.computation.compute, coordinates)]
                    arithmetic.forget_matrices()
                if any(x <= 0 for x in self.computation.split(scalars)[2]):
                    raise ConditionFailed([float(x) for x in point(arithmetic)])
                return scalars

            self._ball_routes[bits, route] = scalars_at
        return self._ball_routes[bits, route]

    def _as_floats(self, scalars: list[arb]) -> list[float] | None:
        """None unless each result is right to a float's last digit, or negligible beside its floor."""
        results, scales, _ = self.computation.split(scalars)
        largest = arb(self.computation.largest_floor)
        for result, powers in zip(results, self.computation.floors):
            if result.rel_accuracy_bits() < _FLOAT_BITS:
                with precision(_WORD):
                    floor = arb(1)
                    for k, power in powers:
                        floor *= (scales[k].abs_lower() if power > 0 else scales[k].abs_upper()) ** power
                    floor = floor.abs_lower().min(largest) if floor.is_finite() else arb(0)
                    allowed = allowed_error(result.abs_lower(), floor, 2.0**-_FLOAT_BITS, arb.max)
                    if not result.rad() < allowed.max(arb(2) ** -1075):
                        return None
        return [0.0 if result.contains(0) else float(result) for result in results]

    def __getstate__(self) -> dict[str, object]:
        return without_caches(self)


def _after(kernel: Kernel, points: np.ndarray, pending: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The points that are still pending after a kernel. Where all were, nothing is copied."""
    if len(pending) == len(points):
        pending = np.flatnonzero(~kernel(points, values))
    else:
        good = kernel(points[pending], rows := values[pending])
        values[pending], pending = rows, pending[~good]
    values[pending] = np.nan
    return pending


def _decimal_balls(point: list[float], _: Balls) -> list[arb]:
    return [ball(x) for x in point]
