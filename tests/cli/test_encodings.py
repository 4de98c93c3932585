"""Every command finishes its work on a standard output that cannot encode what it prints."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from geomattn.cli import main
from geomattn.cli.commands import curvature, experiment
from tests.release.stored import RELEASES

SIGMA = "\\u03c3"
NEED_TORCH = ("scan", "profile", "experiment")
# The arguments, what standard output shows, and the file that is written.
RUNS = [
    (["curvature", "σ.toml", "--at", "1,0"], f"{SIGMA}\nCoordinates", None),
    (["prove", "σ.toml", "gaussian_curvature < 0", "-o", "σ.md"], f"{SIGMA}.md", "σ.md"),
    (["bounds", "σ.toml", "--range", "s=0:1,t=0:1", "-o", "σ.md"], f"{SIGMA}.md", "σ.md"),
    (["derive", "σ.toml", "-o", "σ.tex"], f"Wrote {SIGMA}.tex", "σ.tex"),
    (["plot", "σ.toml", "--resolution", "2", "-o", "σ.svg"], f"Wrote {SIGMA}.svg", "σ.svg"),
    (["verify", "sphere"], "The covariance \\u03a3 is", None),
    (["scan", "σ", "--text", "the cat", "-o", "σ.csv"], f"{SIGMA}: 2 layers", "σ.csv"),
    (["scan", "σ", "--file", "texts.txt", "-o", "σσ"], f"{SIGMA}{SIGMA} holds", "σσ/000000.npz"),
    (["profile", "σ", "--file", "texts.txt", "--dimension", "2", "-o", "σ.csv"], SIGMA, "σ.csv"),
    (["experiment", "depth", "-o", "σ.json"], f"{SIGMA} task", "σ.json"),
]


@pytest.fixture(autouse=True)
def _files_named_in_greek(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spec = 'coordinates = "s t"\nmetric = [[1, 0], [0, "exp(s)"]]'
    Path("σ.toml").write_text(spec, encoding="utf-8")
    Path("texts.txt").write_text("the cat")
    shutil.copytree(RELEASES[0] / "model", "σ")


def run_in_cp1252(arguments):
    return CliRunner(charset="cp1252").invoke(main, arguments, catch_exceptions=False)


@pytest.mark.parametrize(
    ("arguments", "shown", "written"),
    [
        pytest.param(*run, id=run[0][0], marks=[pytest.mark.models] * (run[0][0] in NEED_TORCH))
        for run in RUNS
    ],
)
def test_what_cannot_be_encoded_is_escaped(arguments, shown, written, monkeypatch):
    stored = (RELEASES[0] / "printed" / "experiment-depth.json").read_text()
    monkeypatch.setattr(experiment, "run_experiment", lambda *_, **__: json.loads(stored))
    monkeypatch.setattr(experiment, "_report", lambda _: "σ task")
    outcome = run_in_cp1252(arguments)
    assert outcome.exit_code == 0 and shown in outcome.stdout
    assert written is None or Path(written).stat().st_size


def test_every_command_is_tried():
    assert {arguments[0] for arguments, _, _ in RUNS} == set(main.list_commands(click.Context(main)))


def test_help_is_escaped(monkeypatch):
    monkeypatch.setattr(curvature.command, "help", "The curvature at σ.")
    assert f"at {SIGMA}." in run_in_cp1252(["curvature", "--help"]).stdout


def test_json_keeps_its_text():
    assert json.loads(run_in_cp1252(["curvature", "σ.toml", "--json"]).stdout)["title"] == "σ"


def test_a_process_with_such_an_output_succeeds():
    command = [sys.executable, "-m", "geomattn", "derive", "σ.toml", "-o", "σ.tex"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, done.stdout.strip(), done.stderr) == (0, rb"Wrote \u03c3.tex", b"")
    assert Path("σ.tex").is_file()
