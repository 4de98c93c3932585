"""Scalar code with its error estimate, written out as a Python function.

The code gives ``count`` results, and then margins that are all positive where the results are good. Only
numbers and the names of operations enter the source: none of a user's text.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping

from geomattn.numeric.graph import ScalarCode

# Any other operation is the function of that name in `math`.
_FORMS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "neg": "-{0}",
    "reciprocal": "1.0 / {0}",
    "abs": "abs({0})",
    "maximum": "{0} if {0} > {1} else {1}",
    "minimum": "{0} if {0} < {1} else {1}",
}

PointFunction = Callable[..., tuple[float, ...] | None]


def point_function(code: ScalarCode, dimension: int, count: int) -> PointFunction:
    """A function of the coordinates that gives the results, or None where they are not good."""
    lines, outputs = _statements(code, "x{}", "s{slot}")
    lines.append(f"if {' and '.join(f'{margin} >= 0.0' for margin in outputs[count:])}:")
    lines.append(f"    return {', '.join(outputs[:count])},")
    return _define(", ".join(f"x{a}" for a in range(dimension)), lines, {})


def loop_function(code: ScalarCode, count: int, functions: Mapping[str, object]) -> Callable[..., object]:
    """``loop(points, values, good)``, for a compiler, with a column of each array to a point.

    The ``functions`` take the place of the operations of the same names.
    """
    # A compiler is quicker where each variable is assigned once, and the interpreter where they are few.
    lines, outputs = _statements(code, "points[{}, i]", "v{step}", functions)
    lines += [f"values[{row}, i] = {result}" for row, result in enumerate(outputs[:count])]
    lines.append("good[i] = " + " & ".join(f"({margin} >= 0.0)" for margin in outputs[count:]))
    body = ["for i in range(len(good)):", *(f"    {line}" for line in lines)]
    return _define("points, values, good", body, functions)


def _statements(
    code: ScalarCode, coordinate: str, variable: str, functions: Collection[str] = ()
) -> tuple[list[str], list[str]]:
    """An assignment for each step, and the names of the outputs."""
    names = {
        slot: coordinate.format(value) if kind == "input" else f"({float(value)!r})"
        for slot, (kind, value) in enumerate(code.leaves)
    }
    lines = []
    for step, (operation, slot, sources) in enumerate(code.steps):
        arguments = [names[source] for source in sources]
        if operation in functions:
            value = f"{operation}({', '.join(arguments)})"
        else:
            value = _FORMS.get(operation, f"math.{operation}({{0}})").format(*arguments)
        names[slot] = variable.format(slot=slot, step=step)
        lines.append(f"{names[slot]} = {value}")
    return lines, [names[slot] for slot in code.outputs]


def _define(parameters: str, body: list[str], functions: Mapping[str, object]) -> PointFunction:
    defined: dict[str, PointFunction] = {}
    exec("\n    ".join([f"def generated({parameters}):", *body]), {"math": math, **functions}, defined)
    return defined["generated"]
