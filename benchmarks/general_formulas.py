"""How long the formulas for all sizes take, and how short they are.

    python benchmarks/general_formulas.py

Each map runs in a new process, so that nothing is cached. Imports are not timed, and printing is.
"""

from __future__ import annotations

import json
import sys
import time

from timing import Target, duration, print_setup, print_table, print_targets, run_script

# tensorgrad 0.3 takes 2.5 s for the gated head's second derivative.
SECOND_DERIVATIVE_TARGET, EVERYTHING_TARGET = 0.25, 1.0
MAPS = ("gated head", "weights of a head", "gated head after RMSNorm", "gated self-attention after LayerNorm")
REPEATS = 3


def measure(name: str) -> dict[str, float]:
    import geomattn as ga
    from geomattn.geometry.general.manifold import QUANTITIES, general_manifold

    array, head, attention, rms, layer = (
        ga.symbolic_array,
        ga.Head,
        ga.SelfAttention,
        ga.RMSNorm,
        ga.LayerNorm,
    )
    start = time.process_time()
    K, V, W = array("K", "N d"), array("V", "N m"), array("W", "m d")
    projections = array("W_Q", "d e"), array("W_K", "d e"), array("W_V", "d m")
    makers = (
        lambda: general_manifold(head(K, V, gate=W, scale="beta"), "d"),
        lambda: general_manifold(head(K, V, scale="beta"), "d", of="weights"),
        lambda: general_manifold(head(K, V, gate=W, scale="beta", norm=rms()), "d"),
        lambda: general_manifold(attention(*projections, K, gate=W, scale="beta", norm=layer()), "d"),
    )
    manifold = makers[MAPS.index(name)]()
    length = len(manifold.second_derivative.latex())
    second = time.process_time() - start
    for quantity in QUANTITIES:
        if hasattr(manifold, quantity):
            manifold.formula(quantity).latex()
    return {"second": second, "everything": time.process_time() - start, "length": length}


def main() -> None:
    print_setup("sympy", "python-flint")
    best = {}
    for name in MAPS:
        runs = [run_script("general_formulas.py", name) for _ in range(REPEATS)]
        best[name] = {key: min(run[key] for run in runs) for key in runs[0]}
    print_table(
        "Formulas for all sizes, in processor time",
        ("map", "second derivative", "characters of its LaTeX, with definitions", "every quantity"),
        [(name, duration(x["second"]), x["length"], duration(x["everything"])) for name, x in best.items()],
    )
    gated = best[MAPS[0]]
    print_targets(
        [
            Target(
                "the gated head's second derivative, for all sizes",
                gated["second"],
                at_most=SECOND_DERIVATIVE_TARGET,
                unit=" s",
            ),
            Target(
                "everything up to its scalar curvature",
                gated["everything"],
                at_most=EVERYTHING_TARGET,
                unit=" s",
            ),
        ]
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(sys.argv[1])))
    else:
        main()
