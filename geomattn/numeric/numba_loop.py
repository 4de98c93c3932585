"""Scalar code with its error estimate as one compiled loop, run on several threads."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from geomattn.numeric.graph import ScalarCode
from geomattn.numeric.native import LANES, Routine, Value

# Past this the compiler takes longer than the loop would save.
_MAX_STEPS = 8000
_BLOCK = 15360
# Adding this rounds a float to a whole number k, and leaves the exponent field of 2ᵏ in its last bits.
_ROUNDER = 1.5 * 2**52 + 1023


def exp(x: Value) -> Value:
    """e^x within two ulps, and NaN past ±700. C's exp would take one lane at a time."""
    rounded = x * 1.4426950408889634 + _ROUNDER
    k = rounded - _ROUNDER
    # ln 2 in two parts, the first so short that k times it is exact.
    r = (x - k * 0.693145751953125) - k * 1.4286068203094173e-06
    # In three pieces, which the processor works on side by side.
    square = r * r
    fourth = square * square
    head = 1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120)))
    middle = 1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880)))
    tail = 1 / 3628800 + r * (1 / 39916800 + r * (1 / 479001600 + r * (1 / 6227020800)))
    series = head + fourth * (middle + fourth * tail)
    return abs(x).if_below(700.0, (1.0 + (r + square * series)) * rounded.as_exponent(), math.nan)


# Any other operation is the function of that name in C.
OPERATIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": abs,
    "reciprocal": lambda x: 1.0 / x,
    "maximum": Value.larger,
    "minimum": Value.smaller,
    "exp": exp,
}


def _loop(code: ScalarCode, dimension: int, count: int) -> Routine:
    """Each lane takes a point. Its flag is 1 if all its margins are positive."""
    routine = Routine(3, 1)
    (points, values, flags), (size,) = routine.arrays, routine.integers
    for start in routine.range(0, size, LANES):
        # Lanes past the end repeat the last point.
        rows = [(start + lane).smaller(size - 1) for lane in range(LANES)]
        starts = [row * dimension for row in rows]
        slots = {
            slot: (points + value).gathered(starts)
            if kind == "input"
            else routine.number(float(value), LANES)
            for slot, (kind, value) in enumerate(code.leaves)
        }
        for name, target, sources in code.steps:
            arguments = [slots[source] for source in sources]
            slots[target] = OPERATIONS[name](*arguments) if name in OPERATIONS else arguments[0].apply(name)
        flag = routine.number(1, LANES)
        for slot in code.outputs[count:]:
            flag = flag.like(-math.ulp(0)).if_below(slots[slot], flag, 0)
        for lane, row in enumerate(rows):
            flags[row] = flag.picked(lane)
            own = values + row * count
            for column, slot in enumerate(code.outputs[:count]):
                own[column] = slots[slot].picked(lane)
    return routine


def thread_count() -> int:
    return int(min(numba.config.NUMBA_NUM_THREADS, os.cpu_count() or 1))


def in_threads(work: Callable[[int], None], starts: range) -> None:
    threads = max(1, min(thread_count(), len(starts)))
    with ThreadPoolExecutor(threads) as pool:
        list((pool.map if threads > 1 else map)(work, starts))


def compile_kernel(
    code: ScalarCode, dimension: int, count: int
) -> Callable[[np.ndarray, np.ndarray], np.ndarray] | None:
    if len(code.steps) > _MAX_STEPS:
        return None
    loop = _loop(code, dimension, count).compile()

    def kernel(points: np.ndarray, values: np.ndarray) -> np.ndarray:
        good = np.empty(len(points), dtype=bool)

        def block(start: int) -> None:
            rows = slice(start, start + _BLOCK)
            flags = np.empty(len(good[rows]))
            loop([np.ascontiguousarray(points[rows], float), values[rows], flags], len(flags))
            good[rows] = flags > 0

        in_threads(block, range(0, len(points), _BLOCK))
        return good

    return kernel
