"""Curvature and geodesics of gated3's pullback metric, beside geomstats.

    python benchmarks/geodesics.py

geomattn's first call includes building the manifold and tracing its map. Imports are not timed.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import numpy as np
from peers import mpmath_gauss
from scipy.integrate import solve_ivp
from scipy.optimize import root
from timing import (
    Target,
    best_of,
    duration,
    has_peer,
    print_setup,
    print_table,
    print_targets,
    progress,
    run_script,
    speedup,
)
from workloads import GATED3

import geomattn as ga

POINTS = np.random.default_rng(0).uniform(-1, 1, (16, 2))
START, VELOCITY, END = [0, 0], [1, 0.5], [1, 1]
CAP = 40


def gated3() -> ga.Manifold:
    return ga.output_manifold(ga.Head(**GATED3, scale=1), "u v")


def reference_exp() -> Callable[[Any], np.ndarray]:
    """Through the closed-form Christoffel symbols, which share no code with the float path."""
    import sympy

    manifold = gated3()
    gamma = sympy.lambdify([manifold.coordinates], manifold.christoffel.tolist(), "math", cse=True)

    def rates(_: float, state: np.ndarray) -> np.ndarray:
        return np.concatenate([state[2:], -np.array(gamma(state[:2])) @ state[2:] @ state[2:]])

    return lambda v: solve_ivp(rates, (0, 1), [*START, *v], "DOP853", rtol=1e-13, atol=1e-13).y[:2, -1]


def main() -> None:
    print_setup("numpy", "scipy")
    exp = reference_exp()
    curvatures = [mpmath_gauss.scalar_curvature(point, 50) for point in POINTS]
    logarithm = root(lambda v: exp(v) - END, END, tol=1e-13).x

    def curvature(manifold: ga.Manifold) -> Callable[[], Any]:
        function = manifold.lambdify("scalar_curvature")
        return lambda: function(POINTS)

    def shoot(manifold: ga.Manifold) -> Callable[[], Any]:
        return lambda: manifold.exp(START, VELOCITY)

    def join(manifold: ga.Manifold) -> Callable[[], Any]:
        return lambda: manifold.log(START, END)

    # Each has our call, the peer's task and arguments, the right answer, and the speed-up aimed at.
    jobs = {
        f"scalar curvature at {len(POINTS)} points": (
            curvature,
            "curvature",
            [POINTS.tolist()],
            curvatures,
            100,
        ),
        "exp, against 100 Euler steps": (shoot, "exp", [START, VELOCITY], exp(VELOCITY), 10),
        "exp, against DOP853": (shoot, "accurate exp", [START, VELOCITY], exp(VELOCITY), 10),
        "log": (join, "log", [START, END], logarithm, 10),
    }
    rows, targets, peer_versions = [], [], ""
    is_installed = has_peer("geomstats")
    for label, (prepare, task, arguments, expected, aim) in jobs.items():
        progress(label)
        call = prepare(gated3())
        if (error := np.abs(call() - np.array(expected, dtype=float)).max()) > 1e-8:
            raise AssertionError(f"{label}: geomattn is off by {error}")
        first, later = best_of(lambda prepare=prepare: prepare(gated3())()), best_of(call)
        row, ratio = [label, duration(first), duration(later), f"{error:.0e}"], None
        if is_installed:
            script = "peers/geomstats_pullback.py"
            peer = run_script(script, task, json.dumps(arguments), peer="geomstats", cap=CAP)
            seconds, over = (peer["seconds"], "") if peer else (CAP, "> ")
            off = peer and f"{np.abs(np.subtract(peer['values'], np.array(expected, dtype=float))).max():.0e}"
            row += [over + duration(seconds), off or "–", over + speedup(seconds, first)]
            label += "" if peer else f" (geomstats was stopped at {CAP} s)"
            ratio, peer_versions = seconds / first, peer["versions"] if peer else peer_versions
        rows.append(row + ["–"] * (7 - len(row)))
        targets.append(Target(f"gated3, {label}: first call beside geomstats", ratio, at_least=aim))
    print_table(
        "Curvature and geodesics of gated3",
        [
            "task",
            "geomattn, first call",
            "later calls",
            "error",
            "geomstats",
            "error",
            "speed-up, first call",
        ],
        rows,
    )
    if peer_versions:
        print(f"Peer: {peer_versions}.\n")
    print_targets(targets)


if __name__ == "__main__":
    main()
