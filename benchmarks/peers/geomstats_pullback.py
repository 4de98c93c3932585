"""gated3 as a pullback metric in geomstats, on its autograd back end.

Its exponential map is timed as shipped, with 100 Euler steps, and with SciPy's DOP853 at a tolerance
that gives about the digits of ours. Its logarithm is the default one, by shooting.
"""

from __future__ import annotations

import json
import os
import sys
import time

os.environ["GEOMSTATS_BACKEND"] = "autograd"

import geomstats.backend as gs
import numpy as np
from geomstats.geometry.base import ImmersedSet
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.pullback_metric import PullbackMetric
from geomstats.numerics.geodesic import ExpODESolver
from geomstats.numerics.ivp import ScipySolveIVP
from timing import versions
from workloads import K3, V3, W3

KEYS, VALUES, GATE = (np.array(matrix, dtype=float) for matrix in (K3, V3, W3))


class Gated3(ImmersedSet):
    def __init__(self):
        super().__init__(dim=2)

    @staticmethod
    def default_metric():
        return PullbackMetric

    def _define_embedding_space(self):
        return Euclidean(3)

    def immersion(self, point):
        powers = gs.exp(point @ KEYS.T)
        return (powers / gs.sum(powers, axis=-1, keepdims=True)) @ VALUES / (1 + gs.exp(-point @ GATE.T))


def main(task: str, arguments: list) -> dict:
    space = Gated3()
    metric = space.metric
    if task == "accurate exp":
        metric.exp_solver = ExpODESolver(space, ScipySolveIVP("DOP853", rtol=1e-10, atol=1e-10))
    first, *rest = (np.array(argument, dtype=float) for argument in arguments)
    start = time.perf_counter()
    if task == "curvature":
        values = np.array([metric.scalar_curvature(point) for point in first])
    else:
        values = (metric.log if task == "log" else metric.exp)(rest[0], first)
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "values": values.tolist(), "versions": versions("geomstats", "autograd")}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], json.loads(sys.argv[2]))))
