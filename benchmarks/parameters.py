"""Series, limits and flat parameters of small heads, and arrays of parameter values.

Each run starts from a new manifold and an empty SymPy cache, and is timed in processor seconds.
"""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np
from sympy.core.cache import clear_cache
from timing import Target, best_of, duration, print_setup, print_table, print_targets, speedup

import geomattn as ga

K = "gaussian_curvature"
K3, V3, W3 = [[0, 0], [1, 0], [0, 1]], [[1, 0, 2], [0, 1, 1], [2, 1, 0]], [[1, 0], [0, 1], [1, -1]]
K4 = [[0, 0], [1, 0], [0, 1], [1, 1]]


def head(keys: object, values: object, **options: object) -> ga.Manifold:
    return ga.output_manifold(ga.Head(keys, values, **{"scale": 1, **options}), "u v")


def gated() -> ga.Manifold:
    return head(K3, V3, gate=W3, gate_strength="alpha")


def gated_plane() -> ga.Manifold:
    plane = ga.Gated(lambda x: ga.ops.stack([x[0], x[1], 1 + x[0] + x[1]]), W3, gate_strength="alpha")
    return ga.output_manifold(plane, "u v")


def four_keys() -> ga.Manifold:
    return head(K4, np.eye(4), scale="beta")


def large(**options: object) -> ga.Manifold:
    random = np.random.default_rng(0)
    return head(random.normal(size=(32, 2)), random.normal(size=(32, 64)), **options)


SMALL: dict[str, Callable[[], object]] = {
    "gated head of 3 keys: series of K in α at the origin": lambda: gated().at([0, 0]).series(K, "alpha"),
    "the same at a general point, in named pieces": lambda: gated().series(K, "alpha"),
    "gated plane: series of K in α at the origin": lambda: gated_plane().at([0, 0]).series(K, "alpha"),
    "head of 4 keys: limit of K as β → 0": lambda: four_keys().at([1, 2]).limit(K, "beta", to=0),
    "the same as β → ∞": lambda: four_keys().at([1, 2]).limit(K, "beta", to="inf"),
    "head of 4 keys: flat values": lambda: head(
        K4, [[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, "t"]]
    ).flat_parameters(),
    "quadratic graph: flat values": lambda: ga.output_manifold(
        ["u", "v", "a*u^2 + b*u*v + c*v^2"], "u v"
    ).flat_parameters(),
}
GATE = np.random.default_rng(1).normal(size=(64, 2))
LARGE: dict[str, Callable[[], object]] = {
    "32 keys, 64 outputs: limit of K as β → 0": lambda: large(scale="beta").at([1, 2]).limit(K, "beta", to=0),
    "32 keys, 64 outputs: as β → ∞": lambda: large(scale="beta").at([1, 2]).limit(K, "beta"),
    "32 keys, 64 gated outputs: series of K in α": lambda: (
        large(gate=GATE, gate_strength="alpha").at([1, 2]).series(K, "alpha")
    ),
}


def seconds(work: Callable[[], object]) -> float:
    return best_of(work, repeats=3, budget=3, before=clear_cache, clock=time.process_time)


def main() -> None:
    print_setup("sympy", "python-flint")
    times = {name: seconds(work) for name, work in (SMALL | LARGE).items()}
    print_table(
        "Series, limits and flat parameters", ["case", "time"], [[k, duration(t)] for k, t in times.items()]
    )

    strengths, points = np.linspace(0.01, 1, 100), np.random.default_rng(0).normal(size=(100, 2))
    together = seconds(lambda: gated().lambdify(K, parameters={"alpha": strengths[:, None]})(points))
    singly = seconds(lambda: [gated().lambdify(K, parameters={"alpha": x})(points) for x in strengths])
    print_table(
        "K of the gated head at 100 strengths and 100 points",
        ["an array of values", "a function for each value", "speed-up"],
        [[duration(together), duration(singly), speedup(singly, together)]],
    )
    print_targets(
        [
            Target(
                "slowest series, limit or flat values of a small head",
                max(times[k] for k in SMALL),
                at_most=1,
                unit=" s",
            )
        ]
    )


if __name__ == "__main__":
    main()
