"""What ten times the keys, head size, depth or points cost in time and memory, in floats and for a verdict.

    python benchmarks/scaling.py

Heads are random, on a random plane of queries. Each run starts from the weights.
"""

from __future__ import annotations

import functools
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from real_workloads import Model
from timing import (
    Target,
    best_of,
    duration,
    figure,
    peak_memory,
    print_setup,
    print_table,
    print_targets,
    progress,
)
from workloads import GATED3, clock

import geomattn as ga

MOST_GROWTH = 12


def random_head(keys: int, size: int) -> Callable[[], ga.Manifold]:
    random = np.random.default_rng(0)
    weights, query = random.normal(size=(2, keys, size)), random.normal(size=(3, size))
    return lambda: ga.output_manifold(ga.Head(*weights), "u v", origin=query[0], directions=query[1:])


def stack(layers: int) -> Callable[[], ga.Manifold]:
    function = Model(32, 2, 32, 0, layers).function(ga.ops.softmax, ga.ops.sigmoid)
    return lambda: ga.output_manifold(function, "u v")


def gated3() -> ga.Manifold:
    return ga.output_manifold(ga.Head(**GATED3, scale=1), "u v")


def curvatures(build: Callable[[], ga.Manifold], points: np.ndarray) -> None:
    if not np.isfinite(build().lambdify("scalar_curvature")(points)).all():
        raise AssertionError("a curvature is not finite")


def verdict(build: Callable[[], ga.Manifold]) -> None:
    if build().flatness().status != "curved":
        raise AssertionError("a random head was not proved curved")


def at_points(build: Callable[[], ga.Manifold], count: int) -> Callable[[], None]:
    return functools.partial(curvatures, build, np.random.default_rng(1).uniform(-1, 1, (count, 2)))


# What grows, the sizes, and the work at one size.
SERIES: list[tuple[str, str, tuple[int, ...], Callable[[int], Any]]] = [
    (
        "keys",
        "curvature at 200 points, size 64",
        (10, 100, 1000),
        lambda n: at_points(random_head(n, 64), 200),
    ),
    ("keys", "verdict, size 128", (10, 100, 1000), lambda n: functools.partial(verdict, random_head(n, 128))),
    (
        "head size",
        "curvature at 200 points, 64 keys",
        (10, 100, 1000),
        lambda n: at_points(random_head(64, n), 200),
    ),
    (
        "head size",
        "verdict, 64 keys",
        (10, 100, 1000),
        lambda n: functools.partial(verdict, random_head(64, n)),
    ),
    ("depth", "curvature at 1,000 points, width 32", (5, 50), lambda n: at_points(stack(n), 1000)),
    ("points", "curvature of gated3", (10_000, 100_000, 1_000_000), lambda n: at_points(gated3, n)),
    (
        "points",
        "curvature, 64 keys of size 64",
        (100, 1000, 10_000),
        lambda n: at_points(random_head(64, 64), n),
    ),
]


def main() -> None:
    rows, worst = [], {}
    for grows, task, sizes, work_at in SERIES:
        progress(f"{grows}: {task}")
        before = None
        for size in sizes:
            work = work_at(size)
            cost = np.array([best_of(work, repeats=5, budget=2, clock=clock), peak_memory(work)])
            growth = ["", ""]
            if before is not None:
                worst[grows] = np.maximum(worst.get(grows, 0), cost / before)
                growth = [f"{figure(ratio)}×" for ratio in cost / before]
            shown = [duration(cost[0]), growth[0], f"{figure(cost[1] / 1e6)} MB", growth[1]]
            rows.append([task if before is None else "", f"{grows} {size:,}", *shown])
            before = cost
    print_table("Ten times the size", ["task", "size", "time", "growth", "peak memory", "growth"], rows)
    print("Processor time on one thread, from the weights to the result.")
    print("Memory is what Python and NumPy allocate, results included. It leaves out Arb's own buffers.\n")
    print_targets(
        Target(f"ten times the {grows}: largest growth of {what}", ratio, at_most=MOST_GROWTH)
        for grows, ratios in worst.items()
        for what, ratio in zip(("time", "memory"), ratios)
    )
    print_setup("numpy", "python-flint")


if __name__ == "__main__":
    if os.environ.get("OPENBLAS_NUM_THREADS") == "1":
        main()
    else:  # Threads would hide growth, and only a new process can have fewer.
        one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        sys.exit(subprocess.run([sys.executable, __file__], env=one_thread).returncode)
