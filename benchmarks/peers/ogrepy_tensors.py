"""One cold run of OGRePy on a case of benchmarks/tensors.py, with SymPy's `factor` as its simplifier."""

from __future__ import annotations

import json
import sys
from typing import Any

import OGRePy
import sympy
from tensor_workloads import time_case
from timing import versions


def compute(metric: sympy.Matrix, coordinates: Any, quantity: str) -> sympy.Expr:
    tensor = OGRePy.Metric(coords=OGRePy.Coordinates(*coordinates), components=metric)
    scalar = tensor.kretschmann() if quantity == "kretschmann" else tensor.ricci_scalar()
    return scalar.components(warn=False)[0]


if __name__ == "__main__":
    OGRePy.options.simplify_func = sympy.factor
    print(json.dumps(time_case(sys.argv[1], compute) | {"versions": versions("OGRePy", "sympy")}))
