"""A traced program and its error estimate as one Numba loop, run on several threads."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from geomattn.numeric.graph import ScalarCode
from geomattn.numeric.task import Task

_FORMS = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "neg": "-{}",
    "reciprocal": "1.0 / {}",
    "abs": "abs({})",
    "exp": "exp({})",
    "maximum": "larger({}, {})",
    "minimum": "smaller({}, {})",
}
# Past this the compiler takes longer than the loop would save.
_MAX_STEPS = 8000
_BLOCK = 16384


@intrinsic
def _power_of_two(context: Any, exponent: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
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
def _larger(context: Any, left: Any, right: Any) -> Any:
    return numba.float64(numba.float64, numba.float64), _choice(">")


@intrinsic
def _smaller(context: Any, left: Any, right: Any) -> Any:
    return numba.float64(numba.float64, numba.float64), _choice("<")


def _choice(comparison: str) -> Callable[..., Any]:
    """A select instruction: thousands of Python conditionals would each be a branch to compile."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(comparison, *arguments), *arguments)

    return build


def _source(program: ScalarCode, count: int) -> str:
    """Only slot numbers, floats and the names of operations enter this code: none of a user's text."""
    names = {
        slot: f"points[{value}, i]" if kind == "input" else f"({float(value)!r})"
        for slot, (kind, value) in enumerate(program.leaves)
    }
    lines = []
    for number, (operation, target, sources) in enumerate(program.steps):
        form = _FORMS.get(operation, f"math.{operation}({{}})")
        lines.append(f"v{number} = {form.format(*(names[source] for source in sources))}")
        names[target] = f"v{number}"
    lines += [f"values[{column}, i] = {names[slot]}" for column, slot in enumerate(program.outputs[:count])]
    lines.append("good[i] = " + " & ".join(f"({names[slot]} >= 0.0)" for slot in program.outputs[count:]))
    return "def loop(points, values, good):\n    for i in range(len(good)):\n        " + "\n        ".join(
        lines
    )


def compile_kernel(program: ScalarCode, task: Task) -> Callable[[np.ndarray, np.ndarray], np.ndarray] | None:
    if len(program.steps) > _MAX_STEPS:
        return None
    scope: dict[str, Any] = {"math": math, "exp": _exp, "larger": _larger, "smaller": _smaller}
    exec(_source(program, len(task.floors)), scope)
    loop = numba.njit("void(f8[:, ::1], f8[:, ::1], b1[::1])", nogil=True, error_model="numpy")(scope["loop"])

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
