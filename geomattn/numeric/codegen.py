"""Scalar code with its error estimate, written out as a Python function.

The code gives ``count`` results, and then margins that are all positive where the results are good. Only
numbers and the names of operations enter the source: none of a user's text.
"""

from __future__ import annotations

import math
from collections.abc import Callable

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
    lines, outputs = _statements(code)
    lines.append(f"if {' and '.join(f'{margin} >= 0.0' for margin in outputs[count:])}:")
    lines.append(f"    return {', '.join(outputs[:count])},")
    return _define(", ".join(f"x{a}" for a in range(dimension)), lines)


def _statements(code: ScalarCode) -> tuple[list[str], list[str]]:
    """An assignment for each step, and the names of the outputs."""
    names = {
        slot: f"x{value}" if kind == "input" else f"({float(value)!r})"
        for slot, (kind, value) in enumerate(code.leaves)
    }
    lines = []
    for operation, slot, sources in code.steps:
        value = _FORMS.get(operation, f"math.{operation}({{0}})").format(*(names[s] for s in sources))
        names[slot] = f"s{slot}"
        lines.append(f"{names[slot]} = {value}")
    return lines, [names[slot] for slot in code.outputs]


def _define(parameters: str, body: list[str]) -> PointFunction:
    defined: dict[str, PointFunction] = {}
    exec("\n    ".join([f"def generated({parameters}):", *body]), {"math": math}, defined)
    return defined["generated"]
