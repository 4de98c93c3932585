"""Time to start: importing geomattn and printing its help, beside importing SymPy and NumPy.

python benchmarks/start_up.py
"""

from __future__ import annotations

import functools
import subprocess
import sys

from timing import BENCHMARKS, Target, best_of, duration, print_setup, print_table, print_targets

SPECS = BENCHMARKS.parent / "examples" / "specs"
BASELINE = "import sympy, numpy"
COMMANDS = {
    BASELINE: ["-c", BASELINE],
    "import geomattn": ["-c", "import geomattn"],
    "from geomattn import Head, output_manifold": ["-c", "from geomattn import Head, output_manifold"],
    "geomattn --help": ["-m", "geomattn", "--help"],
    "geomattn curvature gated3.toml --at 0,0": ["-m", "geomattn", "curvature", "gated3.toml", "--at", "0,0"],
    "geomattn curvature distilgpt2_head.toml --at 0,0": [
        *("-m", "geomattn", "curvature", "distilgpt2_head.toml", "--at", "0,0")
    ],
}
# `import geomattn` loads its parts on first use, so the import of two of them is held to its bound too.
LONGEST = {"import geomattn": 1.3, "from geomattn import Head, output_manifold": 1.3, "geomattn --help": 1}


def run(arguments: list[str]) -> None:
    subprocess.run([sys.executable, *arguments], cwd=SPECS, stdout=subprocess.DEVNULL, check=True)


if __name__ == "__main__":
    times = {
        label: best_of(functools.partial(run, command), repeats=10, budget=5)
        for label, command in COMMANDS.items()
    }
    print_table(
        "Start-up, as a new process",
        ["command", "time", f"relative to `{BASELINE}`"],
        [[f"`{label}`", duration(time), f"{time / times[BASELINE]:.2f}×"] for label, time in times.items()],
    )
    print_targets(
        Target(f"`{label}`: time relative to `{BASELINE}`", times[label] / times[BASELINE], at_most=most)
        for label, most in LONGEST.items()
    )
    print_setup("sympy", "numpy", "click")
