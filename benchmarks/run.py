"""Run the benchmarks, one after another, and print one Markdown report.

    python benchmarks/run.py [PART ...] [--skip PART] > report.md

A part is a script of this folder. Peers come from `python benchmarks/peers/install.py`; a target whose peer
is missing is reported as not measured. The exit status is 1 if a part failed, but 0 for a missed target.
After Ctrl-C the report has the parts that were finished.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from timing import BENCHMARKS, IN_REPORT, TARGETS_HEADINGS, TARGETS_TITLE, print_setup, print_table, progress

FIRST = ("closed_forms", "exact_growth", "float_path", "scaling", "start_up")
PACKAGES = ("sympy", "python-flint", "numpy", "scipy", "mpmath", "numba", "torch", "transformers")
INTERRUPTED = "was interrupted, and no later part was run"
_TARGETS_TABLE = re.compile(rf"^### {TARGETS_TITLE}\n\n\|.*\n\|.*\n((?:\|.*\n)*)\n?", re.MULTILINE)


@dataclass(frozen=True)
class Outcome:
    part: str
    text: str
    targets: list[list[str]]
    failure: str | None


def find_parts() -> list[str]:
    scripts = [path for path in BENCHMARKS.glob("*.py") if path.name != Path(__file__).name]
    parts = sorted(path.stem for path in scripts if '__name__ == "__main__"' in path.read_text("utf-8"))
    return sorted(parts, key=lambda part: FIRST.index(part) if part in FIRST else len(FIRST))


def summary(part: str) -> str:
    """The first paragraph of the script's docstring."""
    docstring = ast.get_docstring(ast.parse((BENCHMARKS / f"{part}.py").read_text("utf-8"))) or ""
    return " ".join(docstring.partition("\n\n")[0].split())


def run_part(part: str, cap: float) -> Outcome:
    process = subprocess.Popen(
        [sys.executable, str(BENCHMARKS / f"{part}.py")],
        env=os.environ | {IN_REPORT: "1", "PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        encoding="utf-8",
        start_new_session=True,
    )
    try:
        text, _ = process.communicate(timeout=cap)
        failure = f"failed with status {process.returncode}" if process.returncode else None
    except (subprocess.TimeoutExpired, KeyboardInterrupt) as error:
        stop(process)
        text = process.communicate()[0]
        failure = INTERRUPTED if isinstance(error, KeyboardInterrupt) else f"was stopped after {cap:g} s"
    lines = [line for table in _TARGETS_TABLE.findall(text) for line in table.splitlines()]
    targets = [line[2:-2].split(" | ") for line in lines]
    return Outcome(part, _TARGETS_TABLE.sub("", text).strip(), targets, failure)


def stop(process: subprocess.Popen[str]) -> None:
    """End a part with the peers that it started, which would slow the next part."""
    if process.poll() is None:
        with contextlib.suppress(ProcessLookupError):
            process.kill() if os.name == "nt" else os.killpg(process.pid, signal.SIGKILL)


def print_report(outcomes: list[Outcome], minutes: float) -> None:
    print("## Summary\n")
    installed = {distribution.name for distribution in metadata.distributions()}
    print_setup(*(package for package in PACKAGES if package in installed))
    rows = [[outcome.part, *row] for outcome in outcomes for row in outcome.targets]
    verdicts = Counter(row[-1].strip("*") for row in rows)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()) or "none"
    print(f"The run took {minutes:.1f} minutes. Targets: {counts}.\n")
    for outcome in outcomes:
        if outcome.failure:
            print(f"**The part `{outcome.part}` {outcome.failure}.** Its results are incomplete.\n")
    if rows:
        print_table(TARGETS_TITLE, ["part", *TARGETS_HEADINGS], rows)
    for outcome in outcomes:
        heading = outcome.part.replace("_", " ").capitalize()
        print(f"## {heading}\n\n{summary(outcome.part)}\n\n{outcome.text}\n")


def main() -> int:
    parts = find_parts()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)} (default: all)")
    parser.add_argument(
        "--skip", action="append", default=[], metavar="PART", help="leave out a part; repeatable"
    )
    parser.add_argument(
        "--cap", type=float, default=300, help="stop a part after this many seconds (default: 300)"
    )
    arguments = parser.parse_args()
    if unknown := {*arguments.parts, *arguments.skip} - set(parts):
        parser.error(f"unknown part {min(unknown)!r}; choose from {', '.join(parts)}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    chosen = [part for part in arguments.parts or parts if part not in arguments.skip]
    outcomes, start = [], time.perf_counter()
    for number, part in enumerate(chosen, 1):
        progress(f"[{number}/{len(chosen)}, {time.perf_counter() - start:.0f} s] {part}")
        outcomes.append(run_part(part, arguments.cap))
        if outcomes[-1].failure == INTERRUPTED:
            break
    sys.stdout.reconfigure(encoding="utf-8")  # A redirected stream on Windows has no "≥".
    print_report(outcomes, (time.perf_counter() - start) / 60)
    return int(any(outcome.failure for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
