"""Time from a map or metric to its scalar curvature as a SymPy expression, beside OGRePy.

    python benchmarks/closed_forms.py [--cap SECONDS] [WORKLOAD ...]

Each run is a new process with SymPy's cache cleared. Imports are not timed. Every result is checked
against a known value.
"""

from __future__ import annotations

import argparse
import json
from typing import Any

from timing import duration, has_peer, print_setup, print_table, progress, run_script, speedup
from workloads import WORKLOADS, Workload, time_closed_form

REPEATS = 5
# No further run starts once this many seconds have been timed.
BUDGET = 5
# A process is given this long beyond the cap for its imports and warm-up.
START_UP = 10


def scalar_curvature(workload: Workload, coordinates: tuple[Any, ...]) -> Any:
    import sympy

    import geomattn as ga

    if workload.metric:
        return ga.Manifold(workload.metric(sympy, *coordinates), coordinates).scalar_curvature
    output = ga.Head(**workload.head, scale=1) if workload.head else workload.map(sympy, *coordinates)
    return ga.output_manifold(output, coordinates).scalar_curvature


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
    parser.add_argument("--cap", type=float, default=40, help="stop a run after this many seconds")
    parser.add_argument("--one-run", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one_run:
        print(json.dumps(time_closed_form(arguments.one_run, scalar_curvature)))
        return
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {min(unknown)!r}; choose from {', '.join(WORKLOADS)}")

    cap, with_peer = arguments.cap, has_peer("ogrepy")
    rows, peer_versions = [], None
    for name in arguments.workloads or WORKLOADS:
        progress(name)
        ours = best_run("closed_forms.py", "--one-run", name, peer=None, cap=cap)
        if not with_peer:
            rows.append([name, shown(ours, cap), "not installed", "–"])
            continue
        theirs = best_run("peers/ogrepy_closed_form.py", name, peer="ogrepy", cap=cap)
        peer_versions = theirs["versions"] if theirs else peer_versions
        if ours is None:
            ratio = "–"
        elif theirs is None:
            ratio = f"> {speedup(cap, ours['seconds'])}"
        else:
            ratio = speedup(theirs["seconds"], ours["seconds"])
        rows.append([name, shown(ours, cap), shown(theirs, cap), ratio])
    print_table("Closed forms", ["workload", "geomattn", "OGRePy with `factor`", "speed-up"], rows)
    print_setup("sympy", "python-flint")
    if peer_versions:
        print(f"Peer: {peer_versions}.")


if __name__ == "__main__":
    main()
