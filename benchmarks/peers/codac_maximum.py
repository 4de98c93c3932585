"""Branch and bound with Codac's centred form, on a closed form in u and v.

Its arguments are the formula, the half-width of the square, and the tolerance.
"""

from __future__ import annotations

import functools
import heapq
import itertools
import json
import operator
import sys
import time

import codac
import sympy
from timing import versions


def as_function(formula: sympy.Expr) -> codac.AnalyticFunction:
    x = codac.VectorVar(2)

    @functools.cache
    def built(node: sympy.Expr) -> object:
        if node.is_Symbol:
            return x["uv".index(node.name)]
        if node.is_Rational:
            return codac.Interval(node.p) / node.q
        if node.is_Pow:
            power = built(node.base) if abs(node.exp) == 1 else built(node.base) ** abs(int(node.exp))
            return power if node.exp > 0 else 1 / power
        if node.func is sympy.exp:
            return codac.exp(built(node.args[0]))
        return functools.reduce(
            {sympy.Add: operator.add, sympy.Mul: operator.mul}[node.func], map(built, node.args)
        )

    return codac.AnalyticFunction([x], built(formula))


def maximum(function: codac.AnalyticFunction, radius: float, tolerance: float) -> tuple[float, float, int]:
    """An enclosure, and the number of boxes. The box with the highest bound is halved first."""
    count, reached = itertools.count(1), -float("inf")
    heap = [(-float("inf"), 0, codac.IntervalVector([[-radius, radius]] * 2))]
    while not -heap[0][0] - reached <= tolerance * max(1, min(abs(reached), 1e300)):
        for half in heapq.heappop(heap)[2].bisect_largest():
            centre = codac.IntervalVector(half.mid())
            reached = max(reached, function.eval(codac.EvalMode.NATURAL, centre).lb())
            heapq.heappush(heap, (-function.eval(half).ub(), next(count), half))
    return reached, -heap[0][0], next(count)


if __name__ == "__main__":
    curvature = as_function(sympy.sympify(sys.argv[1]))
    start = time.process_time()
    low, high, boxes = maximum(curvature, float(sys.argv[2]), float(sys.argv[3]))
    seconds = time.process_time() - start
    print(
        json.dumps(
            {"maximum": [low, high], "boxes": boxes, "seconds": seconds, "versions": versions("codac")}
        )
    )
