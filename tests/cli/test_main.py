import importlib.metadata
import json
import os
import subprocess
import sys
import warnings

import click
import pytest
from click.testing import CliRunner

from geomattn.cli import main, terminal
from geomattn.cli.commands import curvature
from geomattn.errors import GeomattnError


def run_as_command(monkeypatch, body):
    monkeypatch.setattr(curvature, "command", click.command("curvature")(body))
    return CliRunner().invoke(main, ["curvature"])


@pytest.mark.parametrize(
    "arguments", [["--help"], *([name, "--help"] for name in ("curvature", "prove", "bounds"))]
)
def test_help_imports_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "geomattn", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "curvature" in done.stdout and "click" in imported
    assert not imported & {"sympy", "numpy", "rich", "flint"}


def test_version():
    assert importlib.metadata.version("geomattn") in CliRunner().invoke(main, ["--version"]).stdout


def test_a_mistyped_command_gets_a_suggestion():
    result = CliRunner().invoke(main, ["curvatrue"])
    assert result.exit_code == 2 and "Did you mean 'curvature'?" in result.stderr


def test_bad_input_is_one_message_and_status_2(monkeypatch):
    def body():
        raise GeomattnError("keys: [bold]\x1b[2J")

    result = run_as_command(monkeypatch, body)
    assert (result.exit_code, result.stdout, result.stderr) == (2, "", "Error: keys: [bold]\\x1b[2J\n")


def test_a_warning_is_one_line(monkeypatch):
    result = run_as_command(monkeypatch, lambda: warnings.warn("one point is singular", stacklevel=1))
    assert (result.exit_code, result.stderr) == (0, "Warning: one point is singular\n")


def test_ctrl_c_is_quiet(monkeypatch):
    def body():
        raise KeyboardInterrupt

    result = run_as_command(monkeypatch, body)
    assert (result.exit_code, result.output) == (130, "")


@pytest.mark.parametrize("printing", ["terminal.console().print('x')", "terminal.print_json([1])"])
def test_a_closed_pipe_is_quiet(printing):
    script = (
        "from geomattn.cli import main, terminal\n"
        "from geomattn.cli.commands import curvature\n"
        f"curvature.command.callback = lambda **_: {printing}\n"
        "main(['curvature', 'spec'])"
    )
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-c", script], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_the_console_prints_text_as_text(capsys):
    terminal.console().print("g[u, v] [/bold] :smile: λ")
    assert capsys.readouterr().out == "g[u, v] [/bold] :smile: λ\n"


def test_json_is_strict(capsys):
    terminal.print_json({"values": [1.5, float("nan"), (float("-inf"),)]})
    assert json.loads(capsys.readouterr().out) == {"values": [1.5, None, [None]]}
