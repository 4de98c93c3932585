"""The scalar curvature of gated heads and stacks of real size, beside JAX.

    python benchmarks/real_size.py [--backends numpy numba] [--models TEXT]

Each model runs in a new process for each library, in processor time on one thread. A first result starts
from the weights and ends with one point's curvature. For geomattn it includes the proof of regularity.
"""

from __future__ import annotations

import argparse
import json
import os
from importlib.util import find_spec
from typing import Any

import numpy as np
from real_workloads import HEADS, LARGEST, MODELS, STACK, Model
from timing import (
    Target,
    best_of,
    duration,
    figure,
    has_peer,
    peak_memory,
    print_setup,
    print_table,
    print_targets,
    progress,
    run_script,
    speedup,
)
from workloads import clock

# For each back end, the least speed beside JAX's on each model.
BACKENDS = {
    "numpy": dict.fromkeys(HEADS, 2.0) | dict.fromkeys(STACK, 1.0) | dict.fromkeys(LARGEST, 1 / 3),
    "numba": dict.fromkeys(HEADS, 4.0) | dict.fromkeys(STACK, 2.0),
}
FIRST_SOONER, MOST_MEGABYTES = 10, 1000
THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def measure(model: Model, backend: str) -> dict[str, Any]:
    import geomattn as ga

    def curvature(model: Model, backend: str) -> Any:
        function = model.function(ga.ops.softmax, ga.ops.sigmoid)
        start = clock()
        manifold = ga.output_manifold(function, [f"x{a}" for a in range(model.dimension)])
        result = manifold.lambdify("scalar_curvature", backend=backend)
        result(model.sample()[0])
        return result, clock() - start

    curvature(Model(30, 2, 30, 1), "numpy")  # What is imported on first use counts as importing.
    (function, first), points = curvature(model, backend), model.sample()
    values = function(points)
    later = best_of(lambda: function(points), repeats=5, budget=1, clock=clock)
    memory = peak_memory(lambda: function(points))
    return {"first": first, "later": later, "memory": memory, "values": values.tolist()}


def _ratio(theirs: Any, ours: Any, key: str) -> float | None:
    return theirs[key] / ours[key] if theirs and ours else None


def main(backends: list[str], names: list[str]) -> None:
    os.environ.update(dict.fromkeys(THREADS, "1"))
    has_jax, speeds, starts, targets = has_peer("jax"), [], [], []
    for name in names:
        progress(name)
        jax = run_script("peers/jax_real_size.py", name, peer="jax") if has_jax else None
        runs = {backend: run_script("real_size.py", "--measure", name, backend) for backend in backends}
        speed, start = [name], [name]
        for library, run in {"jax": jax, **runs}.items():
            is_compared = run and jax and library != "jax"
            if is_compared and not np.allclose(run["values"], jax["values"], rtol=1e-6, atol=1e-10):
                raise AssertionError(f"{name}: {library} and JAX disagree")
            speed.append(f"{figure(run['later'] / MODELS[name].points * 1e6)} µs" if run else "–")
            start.append(duration(run["first"]) if run else "–")
            if is_compared:
                speed[-1] += f" ({speedup(jax['later'], run['later'])})"
                start[-1] += f" ({speedup(jax['first'], run['first'])})"
            if least := BACKENDS.get(library, {}).get(name):
                what = f"{name}, {library}: speed beside JAX"
                targets.append(Target(what, _ratio(jax, run, "later"), at_least=round(least, 2)))
        if ours := runs.get("numpy"):
            megabytes = Target(
                f"{name}, numpy: memory", ours["memory"] / 1e6, at_most=MOST_MEGABYTES, unit=" MB"
            )
            first = Target(f"{name}, numpy: first result", _ratio(jax, ours, "first"), at_least=FIRST_SOONER)
            targets.append(megabytes if name in LARGEST else first)
        speeds.append(speed)
        starts.append(start)
    print_table("Real size: time for a point", ["model", "JAX", *backends], speeds)
    print_table("Real size: time to the first result", ["model", "JAX", *backends], starts)
    print_targets(targets)
    print_setup("numpy", "python-flint")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    installed = [backend for backend in BACKENDS if find_spec(backend)]
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=installed)
    parser.add_argument("--models", default="", metavar="TEXT", help="only those whose name has this text")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(MODELS[options.measure[0]], options.measure[1])))
    else:
        main(options.backends, [name for name in MODELS if options.models in name])
