"""gated3's scalar curvature in floats: many points beside JAX, saturated points beside mpmath, and memory.

    python benchmarks/float_path.py

geomattn always runs with its accuracy promise on. Times are processor time, and imports are not timed.
"""

from __future__ import annotations

import functools
import importlib.util
import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from peers import mpmath_gauss
from timing import (
    Target,
    best_of,
    duration,
    has_peer,
    peak_memory,
    print_setup,
    print_table,
    print_targets,
    progress,
    run_script,
    speedup,
)
from workloads import GATED3, SATURATED, clock

import geomattn as ga

POINTS = 100_000
HALF_WIDTH, FAR = 3, 50
TOLERANCE = 1e-9


def random_points(count: int, half_width: float = HALF_WIDTH) -> np.ndarray:
    return np.random.default_rng(0).uniform(-half_width, half_width, (count, 2))


def curvature_function(backend: str = "numpy") -> Callable[[np.ndarray], np.ndarray]:
    return ga.output_manifold(ga.Head(**GATED3, scale=1), "u v").lambdify("scalar_curvature", backend=backend)


def is_right(value: Any, expected: Any) -> Any:
    return abs(value - expected) <= TOLERANCE * np.maximum(abs(expected), 1)


def one_run(backend: str, points_file: str, values_file: str) -> dict[str, Any]:
    """What peers/jax_curvature.py measures, for one of our back ends. Runs in a process of its own."""
    points = np.load(points_file)
    importlib.import_module(backend)
    for name in ("Head", "output_manifold"):  # The package imports its parts on first use.
        getattr(ga, name)
    start = clock()
    curvature = curvature_function(backend)
    np.save(values_file, curvature(points))
    first = clock() - start
    later = best_of(lambda: curvature(points), repeats=10, clock=clock)
    return {"first": first, "later": later, "saturated": curvature(np.array(list(SATURATED), float)).tolist()}


def many_points() -> list[Target]:
    contenders = {"geomattn, NumPy": ("float_path.py", "numpy", None)}
    if importlib.util.find_spec("numba"):
        contenders["geomattn, Numba"] = contenders["geomattn, Numba, cached"] = (
            "float_path.py",
            "numba",
            None,
        )
    if has_peer("jax"):
        contenders["JAX, Christoffel formula"] = ("peers/jax_curvature.py", "christoffel", "jax")
        contenders["JAX, Gauss equation"] = ("peers/jax_curvature.py", "gauss", "jax")

    points = random_points(POINTS)
    sample = slice(None, None, POINTS // 200)
    expected = np.array([mpmath_gauss.scalar_curvature(point, 50) for point in points[sample]])
    runs = {}
    # The cache of compiled code starts empty, and the second process with Numba finds it filled.
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, GEOMATTN_CACHE=folder):
        points_file, values_file = Path(folder, "points.npy"), Path(folder, "values.npy")
        np.save(points_file, points)
        for label, (script, variant, peer) in contenders.items():
            progress(label)
            runs[label] = run_script(script, variant, points_file, values_file, peer=peer)
            if runs[label] is None:
                raise SystemExit(f"{label} was stopped at the time cap")
            if not is_right(np.load(values_file)[sample], expected).all():
                raise AssertionError(f"{label} disagrees with mpmath")

    peers = {label: run for label, run in runs.items() if "versions" in run}
    rows = []
    for label, run in runs.items():
        right = is_right(np.array(run["saturated"]), np.array(list(SATURATED.values()))).sum()
        ratios = [
            ""
            if label in peers
            else f"{speedup(peer['later'], run['later'])}, {speedup(peer['first'], run['first'])}"
            for peer in peers.values()
        ]
        rows.append(
            [label, duration(run["later"]), duration(run["first"]), f"{right} of {len(SATURATED)}", *ratios]
        )
    print_table(
        f"gated3 at {POINTS:,} points in [−{HALF_WIDTH}, {HALF_WIDTH}]²",
        [
            "method",
            "later calls",
            "first result",
            "saturated points right",
            *(f"speed-ups on {p}" for p in peers),
        ],
        rows,
    )
    for peer_versions in {run["versions"] for run in peers.values()}:
        print(f"Speed-ups are for later calls, then for the first result. Peer: {peer_versions}.\n")

    def ratio(backend: str, call: str, formula: str) -> float | None:
        ours, theirs = runs.get(f"geomattn, {backend}"), runs.get(f"JAX, {formula}")
        return theirs[call] / ours[call] if ours and theirs else None

    return [
        Target(
            f"{POINTS:,} points, {backend}, {words}: speed-up on JAX's {formula}",
            ratio(backend, call, formula),
            least,
        )
        for formula in ("Christoffel formula", "Gauss equation")
        for backend, call, words, least in (
            ("NumPy", "later", "later calls", 5),
            ("NumPy", "first", "first result", 10),
            ("Numba", "later", "later calls", 15),
            ("Numba, cached", "first", "first result", 1),
        )
    ]


def saturated_region() -> list[Target]:
    progress("a saturated region")
    near, far = random_points(POINTS), random_points(POINTS, FAR)
    expected = np.array([mpmath_gauss.scalar_curvature(point, 200) for point in far[:200]])
    rows, targets = [], []
    for name in ("NumPy", "Numba") if importlib.util.find_spec("numba") else ("NumPy",):
        curvature = curvature_function(name.lower())
        if not is_right(curvature(far)[:200], expected).all():
            raise AssertionError(f"{name} disagrees with mpmath")
        ordinary, saturated = (best_of(functools.partial(curvature, x), clock=clock) for x in (near, far))
        rows.append([name, duration(ordinary), duration(saturated), speedup(saturated, ordinary)])
        what = f"[−{FAR}, {FAR}]², {name}: cost beside ordinary points"
        targets.append(Target(what, saturated / ordinary, at_most=30))
    squares = [f"[−{width}, {width}]²" for width in (HALF_WIDTH, FAR)]
    print_table(f"gated3 at {POINTS:,} points, by region", ["back end", *squares, "ratio"], rows)
    return targets


def saturated_points() -> list[Target]:
    progress("saturated points")
    curvature = curvature_function()
    digits = {
        point: mpmath_gauss.least_digits(point, functools.partial(is_right, expected=value))
        for point, value in SATURATED.items()
    }
    rows = []
    for points in [*([point] for point in SATURATED), list(SATURATED)]:
        array = np.array(points, dtype=float)
        if not is_right(curvature(array), np.array([SATURATED[point] for point in points])).all():
            raise AssertionError(f"geomattn is wrong at {points}")
        ours = best_of(functools.partial(curvature, array), repeats=50, clock=clock)
        theirs = best_of(
            lambda ps=points: [mpmath_gauss.scalar_curvature(p, digits[p]) for p in ps],
            repeats=50,
            clock=clock,
        )
        label, needed = (
            (points[0], digits[points[0]]) if len(points) == 1 else ("all, in one call", "each its own")
        )
        rows.append([label, duration(ours), duration(theirs), needed, speedup(theirs, ours)])
    print_table(
        "gated3 at saturated points",
        ["point", "geomattn", "Gauss equation in mpmath", "least digits that mpmath needs", "speed-up"],
        rows,
    )
    return [Target("four saturated points in one call: speed-up on mpmath", theirs / ours, at_least=5)]


def memory() -> list[Target]:
    progress("memory")
    curvature = curvature_function()
    points = random_points(1_000_000)
    megabytes = (peak_memory(functools.partial(curvature, points)) - points[:, 0].nbytes) / 1e6
    return [
        Target("a million points: memory beyond the input and output", megabytes, at_most=500, unit=" MB")
    ]


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(one_run(*sys.argv[1:])))
    else:
        print_targets([*many_points(), *saturated_region(), *saturated_points(), *memory()])
        print_setup("numpy", "mpmath", "python-flint")
