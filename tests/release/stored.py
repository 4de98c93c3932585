"""Where the record of each release is kept, and the commands whose JSON is part of it."""

import contextlib
from pathlib import Path

from click.testing import CliRunner

from geomattn.cli import main

FOLDER = Path(__file__).parent
INTERFACE = FOLDER.parent / "released.txt"
RELEASES = sorted(FOLDER.glob("[0-9]*.[0-9]*"))

TEXT = "the cat sat on σ,"
# Each is run with --json in a release's folder, and what it prints is kept in printed/NAME.json.
COMMANDS = {
    "verify": ["verify", "sphere", "hull", "--seed", "3"],
    "verify-list": ["verify", "--list"],
    "scan": ["scan", "model", "--text", TEXT],
    "experiment-depth": ["experiment", "depth", "--quick"],
    "experiment-gating": ["experiment", "gating", "--quick"],
}
SCAN_FOLDER = ["scan", "model", "--file", "texts.txt", "--layers", "1", "-o", "scans/folder"]


def spec_commands(release):
    """Like `COMMANDS`, for each of the release's spec files. A spec's name ends in its dimension."""
    specs = sorted(path for path in (release / "specs").iterdir() if path.suffix in (".toml", ".json"))
    return {
        f"curvature-{spec.stem}": ["curvature", f"specs/{spec.name}", "--at", _point(int(spec.stem[-1]))]
        for spec in specs
    }


def _point(dimension):
    return ",".join(["0.3", "0.7", "-0.2"][:dimension])


def run(folder, *arguments):
    with contextlib.chdir(folder):
        outcome = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout
