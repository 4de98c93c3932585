"""Proofs over regions: extrema, signs, integrals and singular points, beside Codac's centred form.

Run: python benchmarks/regions.py
"""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path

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
)

import geomattn as ga
from geomattn.cli.spec import load_spec
from geomattn.geometry.regions.results import Result, shown

SPECS = Path(__file__).resolve().parents[1] / "examples" / "specs"
K = "gaussian_curvature"
EXTREMA, REAL_HEAD = (
    "gated3, both extrema on [−1, 1]², to 1e-6",
    "real head, both extrema on [−0.1, 0.1]², to 1e-3",
)
SIGN = "gated_param, K > 0 over two coordinates and two parameters"


def manifold(name: str) -> ga.Manifold:
    """A new one each time, so that no run profits from the last."""
    return load_spec(SPECS / f"{name}.toml").manifold


def square(radius: float) -> dict[str, tuple[float, float]]:
    return {"u": (-radius, radius), "v": (-radius, radius)}


def gated_plane() -> ga.Manifold:
    return ga.output_manifold(ga.Gated(lambda x: [*x, 1 + x[0] + x[1]], [[1, 0], [0, 1], [1, -1]]), "u v")


WORK: dict[str, Callable[[], Result]] = {
    EXTREMA: lambda: manifold("gated3").bounds(K, over=square(1)),
    REAL_HEAD: lambda: manifold("distilgpt2_head").bounds(K, over=square(0.1), tolerance=1e-3),
    "real head, both extrema on [−1, 1]², to 1e-6": lambda: manifold("distilgpt2_head").bounds(
        K, over=square(1)
    ),
    SIGN: lambda: manifold("gated_param").prove(
        f"{K} > 0", over={"u": (0.1, 0.3), "v": (-0.3, -0.1), "a": (1.5, 2.5), "b": (2.5, 3.5)}
    ),
    "gated3, ∫K dA on [−1, 1]², to 1e-6": lambda: manifold("gated3").integral(K, over=square(1)),
    "gated3, ∫abs(K) dA on [−1, 1]², to 1e-6": lambda: manifold("gated3").integral(
        f"abs({K})", over=square(1)
    ),
    "gated3, the singular point in [−3, 3]²": lambda: manifold("gated3").singular_points(over=square(3)),
    "real head, ∫K dA on [−3, 3]², to the default limit": lambda: manifold("distilgpt2_head").integral(
        K, over=square(3), tolerance=1e-12
    ),
}


def beside_codac() -> float | None:
    """Codac's time for the maximum of gated3. Its enclosures and ours must overlap."""
    if not has_peer("codac"):
        return None
    rows, seconds = [], []
    for name, surface, radius, sign in (
        ("gated3, max K", manifold("gated3"), 1, 1),
        ("gated plane, max −K", gated_plane(), 0.5, -1),
    ):
        progress(f"Codac: {name}")
        ours = surface.bounds(f"{sign} * {K}", over=square(radius)).maximum
        theirs = run_script(
            "peers/codac_maximum.py", sign * surface.gaussian_curvature, radius, 1e-6, peer="codac", cap=90
        )
        if theirs is None:
            rows.append([name, shown(ours), "stopped after 90 s", "", ""])
        elif max(ours[0], theirs["maximum"][0]) > min(ours[1], theirs["maximum"][1]):
            raise SystemExit(f"{name}: {ours} and Codac's {theirs['maximum']} do not overlap.")
        else:
            rows.append(
                [
                    name,
                    shown(ours),
                    shown(theirs["maximum"]),
                    f"{theirs['boxes']:,}",
                    duration(theirs["seconds"]),
                ]
            )
        seconds.append(theirs and theirs["seconds"])
    print_table("Beside Codac, to 1e-6", ["case", "geomattn", "Codac", "its boxes", "its time"], rows)
    return seconds[0]


def main() -> None:
    print_setup("numpy", "python-flint")
    rows, seconds, peaks = [], {}, []
    for name, work in WORK.items():
        progress(name)
        results: list[Result] = []
        peaks.append(peak_memory(lambda: results.append(work())) / 1e6)  # noqa: B023
        seconds[name] = best_of(work, repeats=3, budget=2, clock=time.process_time)
        rows.append(
            [name, results[0].status, f"{results[0].boxes:,}", duration(seconds[name]), f"{peaks[-1]:.0f}"]
        )
    print_table("Processor time, from the spec file on", ["case", "status", "boxes", "time", "peak MB"], rows)
    codac = beside_codac()
    print_targets(
        [
            Target(
                "both extrema of gated3, speed on Codac's maximum alone",
                codac and codac / seconds[EXTREMA],
                at_least=5,
            ),
            Target(REAL_HEAD, seconds[REAL_HEAD], at_most=30, unit=" s"),
            Target(SIGN, seconds[SIGN], at_most=30, unit=" s"),
            Target("proofs over regions, largest peak memory", max(peaks), at_most=500, unit=" MB"),
        ]
    )


if __name__ == "__main__":
    main()
