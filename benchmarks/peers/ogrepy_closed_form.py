"""One cold run of OGRePy, with SymPy's `factor` as its simplifier: its fastest setting on these workloads."""

from __future__ import annotations

import json
import sys
from typing import Any

import OGRePy
import sympy
from timing import versions
from workloads import sigmoid, time_closed_form


def head_output(query: sympy.Matrix, keys: Any, values: Any, gate: Any = None) -> sympy.Matrix:
    scores = (sympy.Matrix(keys) * query).applyfunc(sympy.exp)
    output = sympy.Matrix(values).T * scores / sum(scores)
    if gate is None:
        return output
    return output.multiply_elementwise((sympy.Matrix(gate) * query).applyfunc(lambda x: sigmoid(sympy, x)))


def scalar_curvature(coordinates: tuple[sympy.Symbol, ...], head: Any, map: Any, metric: Any) -> sympy.Expr:
    if metric is None:
        output = head_output(sympy.Matrix(coordinates), **head) if head else sympy.Matrix(map)
        jacobian = output.jacobian(coordinates)
        metric = jacobian.T * jacobian
        if "--unfactored" not in sys.argv:
            metric = metric.applyfunc(sympy.factor)
    tensor = OGRePy.Metric(coords=OGRePy.Coordinates(*coordinates), components=metric)
    return tensor.ricci_scalar().components(warn=False)[0]


if __name__ == "__main__":
    OGRePy.options.simplify_func = sympy.factor
    result = time_closed_form(sys.argv[1], scalar_curvature)
    print(json.dumps(result | {"versions": versions("OGRePy", "sympy")}))
