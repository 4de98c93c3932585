"""What the benchmark scripts share: timing, running a script in another environment, and tables."""

from __future__ import annotations

import json
import os
import platform
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from peers.install import interpreter

BENCHMARKS = Path(__file__).resolve().parent
TARGETS_TITLE, TARGETS_HEADINGS = "Targets", ("measure", "target", "result", "verdict")
IN_REPORT = "GEOMATTN_BENCHMARK_REPORT"


def best_of(
    work: Callable[[], object],
    *,
    repeats: int = 5,
    budget: float = 10,
    before: Callable[[], object] | None = None,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """The least time of several runs, in seconds. No new run starts once ``budget`` seconds are spent.

    ``before`` is called ahead of each run, and is not timed.
    """
    times: list[float] = []
    while not times or (len(times) < repeats and sum(times) < budget):
        if before is not None:
            before()
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def peak_memory(work: Callable[[], object]) -> int:
    """The most bytes that Python and NumPy held at once during a run, beyond what they held before."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def has_peer(peer: str) -> bool:
    """Whether the peer is installed. If not, say how to install it."""
    if not interpreter(peer).exists():
        progress(
            f"{peer} is not installed, so it is left out. Run: python benchmarks/peers/install.py {peer}"
        )
    return interpreter(peer).exists()


def run_script(script: str, *arguments: object, peer: str | None = None, cap: float = 300) -> Any:
    """Run a script of this folder in a new process, in a peer's environment or in this one.

    Returns the JSON on the last line of its output, or None if it was stopped after ``cap`` seconds.
    """
    command = [
        str(interpreter(peer) if peer else sys.executable),
        str(BENCHMARKS / script),
        *map(str, arguments),
    ]
    environment = os.environ | {"PYTHONPATH": str(BENCHMARKS), "OGREPY_DISABLE_UPDATE_CHECK": "True"}
    try:
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, timeout=cap, check=True)
    except subprocess.TimeoutExpired:
        return None
    return json.loads(done.stdout.splitlines()[-1])


def progress(message: str) -> None:
    """A note on standard error, which keeps standard output pure Markdown."""
    print(message, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    """A time with its unit, to three digits."""
    return f"{figure(seconds * 1000)} ms" if seconds < 0.9995 else f"{figure(seconds)} s"


def figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 99.95 else f"{number:.3g}"


def speedup(theirs: float, ours: float) -> str:
    return figure(theirs / ours) + "×"


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a titled Markdown table."""
    print(f"### {title}\n")
    for row in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


@dataclass(frozen=True)
class Target:
    """A result beside its bound. The result is None if it could not be measured, as without the peer."""

    what: str
    result: float | None
    at_least: float | None = None
    at_most: float | None = None
    unit: str = "×"

    def row(self) -> list[str]:
        bounds = {"≥": self.at_least, "≤": self.at_most}
        wanted = ", ".join(
            f"{sign} {bound:g}{self.unit}" for sign, bound in bounds.items() if bound is not None
        )
        if self.result is None:
            return [self.what, wanted, "–", "not measured"]
        low = self.at_least is not None and self.result < self.at_least
        high = self.at_most is not None and self.result > self.at_most
        return [self.what, wanted, figure(self.result) + self.unit, "**missed**" if low or high else "met"]


def print_targets(targets: Iterable[Target]) -> None:
    """Print a script's targets. run.py gathers these tables into one."""
    print_table(TARGETS_TITLE, TARGETS_HEADINGS, [target.row() for target in targets])


def versions(*packages: str) -> str:
    """The versions of Python and of these packages in the running environment."""
    listed = [f"{package} {metadata.version(package)}" for package in packages]
    return ", ".join([f"Python {platform.python_version()}", *listed])


def print_setup(*packages: str) -> None:
    """Print the hardware and the versions behind the tables, unless run.py has."""
    if os.environ.get(IN_REPORT):
        return
    processor = platform.processor() or platform.machine()
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        models = (line for line in cpuinfo.read_text().splitlines() if line.startswith("model name"))
        processor = next(models, processor).rpartition(":")[2].strip()
    limits = [
        f", {name}={value}" for name, value in sorted(os.environ.items()) if name.endswith("_NUM_THREADS")
    ]
    print(
        f"{processor}, {os.cpu_count()} cores{''.join(limits)}. {versions('geomattn', *packages)}.\n",
        flush=True,
    )
