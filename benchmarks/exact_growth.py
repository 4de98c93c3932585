"""How a closed form's cost grows with keys, gates and dimension, and where the work limit stops it.

    python benchmarks/exact_growth.py

Each head has random weights with two decimals, and runs once in a process of its own, at the default limit.
"""

from __future__ import annotations

import json
import sys
from typing import Any

import numpy as np
from timing import duration, figure, print_setup, print_table, progress, run_script
from workloads import clock

CAP = 60
# Keys, gates, dimension. A series ends at its first refusal.
SERIES = {
    "keys": [(keys, 0, 2) for keys in (4, 5, 6, 7, 8, 10, 12, 16, 22, 32)],
    "gates": [(3, gates, 2) for gates in range(1, 13)],
    "dimension": [(n + 2, 0, n) for n in range(2, 9)],
}


def one_run(keys: int, gates: int, dimension: int) -> dict[str, Any]:
    import sympy

    import geomattn as ga
    from geomattn.errors import WorkLimitError

    def weights(*shape: int) -> np.ndarray:
        return random.normal(size=shape).round(2)

    random, outputs = np.random.default_rng(0), max(gates, dimension + 1)
    # A row of zeros gates its output by a constant.
    gate = np.vstack([weights(gates, dimension), np.zeros((outputs - gates, dimension))]) if gates else None
    head = ga.Head(weights(keys, dimension), weights(keys, outputs), gate=gate, scale=1)
    manifold = ga.output_manifold(head, sympy.symbols(f"q:{dimension}"))
    # SymPy imports some of its parts on first use.
    assert ga.output_manifold(["p", "r", "exp(p)*r"], "p r").scalar_curvature != 0
    start = clock()
    try:
        curvature = manifold.scalar_curvature
    except WorkLimitError:
        curvature = None
    seconds = clock() - start
    if manifold.flatness().status != "curved":
        raise AssertionError("a random head was not proved curved")
    verdict_seconds = clock() - start - seconds
    terms = None
    if curvature is not None:
        terms = sum(len(sympy.Add.make_args(f.as_base_exp()[0])) for f in sympy.Mul.make_args(curvature))
    return {"seconds": seconds, "terms": terms, "verdict": verdict_seconds, "bytes": resident_peak()}


def resident_peak() -> int | None:
    """The whole process, since FLINT's memory is not Python's."""
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> None:
    rows = []
    for grows, sizes in SERIES.items():
        for size in sizes:
            progress(f"keys, gates, dimension: {size}")
            run = run_script("exact_growth.py", *size, cap=CAP)
            row = [grows if size is sizes[0] else "", *size]
            if run is None:
                rows.append([*row, f"> {CAP} s", "stopped", "–", "–"])
                break
            terms = "refused" if run["terms"] is None else f"{run['terms']:,}"
            memory = f"{figure(run['bytes'] / 1e6)} MB" if run["bytes"] else "–"
            rows.append([*row, duration(run["seconds"]), terms, memory, duration(run["verdict"])])
            if run["terms"] is None:
                break
    headings = ["grows", "keys", "gates", "dimension", "time", "terms in R", "peak of the process", "verdict"]
    print_table("Growth of the closed form", headings, rows)
    print("Processor time to the scalar curvature in SymPy, or to its refusal at the default work limit.")
    print("The verdict needs no closed form.\n")
    print_setup("sympy", "python-flint")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(one_run(*map(int, sys.argv[1:]))))
    else:
        main()
