"""Scalar code with its error estimate as one Numba loop, run on several threads."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from geomattn.numeric.codegen import loop_function
from geomattn.numeric.graph import ScalarCode

# Past this the compiler takes longer than the loop would save.
_MAX_STEPS = 8000
_BLOCK = 16384

_Builder = Callable[..., ir.Value]


@intrinsic
def _power_of_two(context: object, exponent: object) -> tuple[object, _Builder]:
    def build(context: object, builder: ir.IRBuilder, types: object, arguments: list[ir.Value]) -> ir.Value:
        whole = builder.sext(builder.fptosi(arguments[0], ir.IntType(32)), ir.IntType(64))
        biased = builder.add(whole, ir.Constant(ir.IntType(64), 1023))
        return builder.bitcast(builder.shl(biased, ir.Constant(ir.IntType(64), 52)), ir.DoubleType())

    return numba.float64(numba.float64), build


@numba.njit(inline="always", error_model="numpy")
def _exp(x: float) -> float:
    """e^x within two ulps, and NaN past ±700. Calling C's exp would stop the loop vectorising."""
    inside = abs(x) < 700.0
    x = x if inside else 0.0
    k = np.floor(x * 1.4426950408889634 + 0.5)
    # ln 2 in two parts, the first so short that k times it is exact.
    r = (x - k * 0.693145751953125) - k * 1.4286068203094173e-06
    tail = 1 / 40320 + r * (
        1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800 + r * (1 / 479001600 + r / 6227020800)))
    )
    series = 1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * tail)))))
    return (1.0 + (r + r * r * series)) * _power_of_two(k) if inside else math.nan


@intrinsic
def _larger(context: object, left: object, right: object) -> tuple[object, _Builder]:
    return numba.float64(numba.float64, numba.float64), _choice(">")


@intrinsic
def _smaller(context: object, left: object, right: object) -> tuple[object, _Builder]:
    return numba.float64(numba.float64, numba.float64), _choice("<")


def _choice(comparison: str) -> _Builder:
    """A select instruction: thousands of Python conditionals would each be a branch to compile."""

    def build(context: object, builder: ir.IRBuilder, types: object, arguments: list[ir.Value]) -> ir.Value:
        return builder.select(builder.fcmp_ordered(comparison, *arguments), *arguments)

    return build


def compile_kernel(code: ScalarCode, count: int) -> Callable[[np.ndarray, np.ndarray], np.ndarray] | None:
    if len(code.steps) > _MAX_STEPS:
        return None
    function = loop_function(code, count, {"exp": _exp, "maximum": _larger, "minimum": _smaller})
    loop = numba.njit("void(f8[:, ::1], f8[:, ::1], b1[::1])", nogil=True, error_model="numpy")(function)

    def kernel(points: np.ndarray, values: np.ndarray) -> np.ndarray:
        good = np.empty(len(points), dtype=bool)

        def block(start: int) -> None:
            rows = slice(start, start + _BLOCK)
            columns = np.empty(values[rows].shape[::-1])
            loop(np.array(points[rows].T, order="C"), columns, good[rows])
            values[rows] = columns.T

        with ThreadPoolExecutor(min(numba.config.NUMBA_NUM_THREADS, os.cpu_count() or 1)) as pool:
            list(pool.map(block, range(0, len(points), _BLOCK)))
        return good

    return kernel
