"""Time from a map or metric to its scalar curvature as a SymPy expression, beside OGRePy.

    python benchmarks/closed_forms.py [--cap SECONDS] [WORKLOAD ...]

Each run is a new process with SymPy's cache cleared. Imports are not timed. Every result is checked
against a known value.
"""

from __future__ import annotations

import argparse
import json
from typing import Any

from timing import (
    Target,
    duration,
    figure,
    has_peer,
    print_setup,
    print_table,
    print_targets,
    progress,
    run_script,
    speedup,
)
from workloads import WORKLOADS, time_closed_form

SPEEDUPS = {"ungated3": 150, "ungated4": 150, "kerr": 300, "schwarzschild": 3}
UNFACTORED = ("ungated3", "ungated4")
NOTE = (
    "Processor time from a head's weights, or from a SymPy map or metric, to the scalar curvature in SymPy: "
    "the best of up to five new processes, with SymPy's cache cleared. OGRePy gets a map's metric with its "
    "entries factored, which makes it faster; that step is timed. The targets are against that faster use."
)
REPEATS = 5
# No further run starts once this many seconds have been timed.
BUDGET = 5
# A process is given this long beyond the cap for its imports and warm-up.
START_UP = 4


def scalar_curvature(coordinates: tuple[Any, ...], head: Any, map: Any, metric: Any) -> Any:
    import geomattn as ga

    if metric is not None:
        return ga.Manifold(metric, coordinates).scalar_curvature
    return ga.output_manifold(ga.Head(**head, scale=1) if head else map, coordinates).scalar_curvature


def best_run(*command: str, peer: str | None, cap: float) -> dict[str, Any] | None:
    """The fastest of several runs, or None if the first one passed the cap."""
    runs: list[dict[str, Any]] = []
    while len(runs) < REPEATS and sum(run["seconds"] for run in runs) < BUDGET:
        run = run_script(*command, peer=peer, cap=cap + START_UP)
        if run is None:
            break
        runs.append(run)
    return min(runs, key=lambda run: run["seconds"], default=None)


def shown(run: dict[str, Any] | None, cap: float) -> str:
    if run is None:
        return f"> {duration(cap)}"
    return duration(run["seconds"]) + (" (not reduced to 0)" if run["unreduced_zero"] else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--cap", type=float, default=15, help="stop a run after this many seconds")
    parser.add_argument("--one-run", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one_run:
        print(json.dumps(time_closed_form(arguments.one_run, scalar_curvature)))
        return
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {min(unknown)!r}; choose from {', '.join(WORKLOADS)}")

    cap, with_peer = arguments.cap, has_peer("ogrepy")
    ours, theirs = {}, {}
    for name in arguments.workloads or WORKLOADS:
        progress(name)
        ours[name] = best_run("closed_forms.py", "--one-run", name, peer=None, cap=cap)
        if with_peer:
            theirs[name] = best_run("peers/ogrepy_closed_form.py", name, peer="ogrepy", cap=cap)

    def ratio(name: str, peer_name: str) -> float | None:
        """A peer that was stopped counts with the cap, which understates the ratio."""
        if name not in ours or peer_name not in theirs:
            return None
        return (theirs[peer_name] or {"seconds": cap})["seconds"] / ours[name]["seconds"] if ours[name] else 0

    rows = [
        [name, shown(run, cap), "not installed", "–"]
        if name not in theirs
        else [
            name,
            shown(run, cap),
            shown(theirs[name], cap),
            f"{'' if theirs[name] else '> '}{figure(ratio(name, name))}×",
        ]
        for name, run in ours.items()
    ]
    for name in UNFACTORED:
        if name in theirs and ours[name]:
            run = best_run("peers/ogrepy_closed_form.py", name, "--unfactored", peer="ogrepy", cap=cap)
            gain = ("" if run else "> ") + speedup(run["seconds"] if run else cap, ours[name]["seconds"])
            rows.append(
                [f"{name}, OGRePy on the unfactored metric", shown(ours[name], cap), shown(run, cap), gain]
            )
    print_table("Closed forms", ["workload", "geomattn", "OGRePy with `factor`", "speed-up"], rows)
    peer_versions = next((f" Peer: {run['versions']}." for run in theirs.values() if run), "")
    print(f"{NOTE}{peer_versions}\n")
    targets = [
        Target(f"closed form of {name}: speed-up on OGRePy", ratio(name, name), at_least=least)
        for name, least in SPEEDUPS.items()
        if name in ours
    ]
    if others := [name for name in ours if name not in SPEEDUPS]:
        ratios = [ratio(name, "ungated3") for name in others]
        worst = None if None in ratios else min(ratios)
        what = f"slowest of {len(others)} other closed forms: speed-up on OGRePy's ungated3"
        targets.append(Target(what, worst, at_least=1))
    print_targets(targets)
    print_setup("sympy", "python-flint")


if __name__ == "__main__":
    main()
