"""Kerr's Kretschmann scalar and the scalar curvature of the 3-D normal, beside OGRePy; then tensor calculus.

    python benchmarks/tensors.py [--cap SECONDS]

Each run is a new process with SymPy's cache cleared, and starts from the metric's entries. Every result is
checked against a known closed form. The peer's two runs go side by side, on a core each.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from closed_forms import START_UP, best_run
from tensor_workloads import CASES, kerr, time_case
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

POINTS = 100_000


def compute(metric: Any, coordinates: Any, quantity: str) -> Any:
    return getattr(ga.Manifold(metric, coordinates), quantity)


def shown(run: dict[str, Any] | None, cap: float) -> str:
    if run is None:
        return f"stopped at {duration(cap)}"
    return duration(run["seconds"])


def beside_the_peer(cap: float) -> list[Target]:
    ours = {name: best_run("tensors.py", "--one-run", name, peer=None, cap=cap) for name in CASES}
    theirs: dict[str, Any] = {}
    if has_peer("ogrepy"):
        progress(f"OGRePy, for up to {cap:g} s")

        def peer_run(name: str) -> Any:
            return run_script("peers/ogrepy_tensors.py", name, peer="ogrepy", cap=cap + START_UP)

        with ThreadPoolExecutor() as pool:
            theirs = dict(zip(CASES, pool.map(peer_run, CASES)))
    rows, targets = [], []
    for name, (title, *_) in CASES.items():
        own, peer = ours[name], theirs.get(name)
        seconds = peer["seconds"] if peer else cap
        compared = own is not None and name in theirs
        ratio = "> " * (peer is None) + speedup(seconds, own["seconds"]) if compared else "–"
        rows.append([title, shown(own, cap), shown(peer, cap) if name in theirs else "not installed", ratio])
        against = f"{title}, against OGRePy" + " (stopped, so a lower bound)" * (compared and peer is None)
        targets.append(Target(against, seconds / own["seconds"] if compared else None, at_least=30))
    print_table("Large closed forms", ["workload", "geomattn", "OGRePy with `factor`", "speed-up"], rows)
    return targets


def calculus() -> None:
    metric, coordinates, _ = kerr()

    def proof(claim: Callable[[Any], bool]) -> Callable[[], None]:
        def work() -> None:
            if not claim(ga.Manifold(metric, coordinates)):
                raise AssertionError("an identity failed")

        return work

    head = ga.Head(**GATED3, scale=1)
    laplacian = ga.output_manifold(head, "u v").laplacian(lambda q: head.weights(q)[0], lazy=True).lambdify()
    points = np.random.default_rng(0).uniform(-1, 1, (POINTS, 2))
    works = {
        "Kerr: the Weyl tensor, in SymPy": lambda: ga.Manifold(metric, coordinates).weyl.nonzero(),
        "Kerr: a Killing field, proved": proof(lambda M: M.is_killing([0, 0, 0, 1])),
        "Kerr: the second Bianchi identity, proved": proof(lambda M: M.contract("R_{ab[cd;e]}").vanishes()),
        f"gated3: the Laplacian of a weight at {POINTS:,} points": lambda: laplacian(points),
    }
    rows = [[title, duration(best_of(work, repeats=3, budget=2))] for title, work in works.items()]
    print_table("Tensor calculus", ["task", "time"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cap", type=float, default=120, help="stop a run after this many seconds")
    parser.add_argument("--one-run", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one_run:
        print(json.dumps(time_case(arguments.one_run, compute)))
        return
    targets = beside_the_peer(arguments.cap)
    calculus()
    print_targets(targets)
    print_setup("sympy", "python-flint")


if __name__ == "__main__":
    main()
