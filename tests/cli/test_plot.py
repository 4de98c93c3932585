import sys

import matplotlib.figure
import numpy as np
import pytest
from click.testing import CliRunner

from geomattn.cli import main
from tests.cases import SPECS


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the command on a line of words, and keeps the figure that it saved."""
    figures, save = [], matplotlib.figure.Figure.savefig

    def keep(figure, *arguments, **options):
        figures.append(figure)
        save(figure, *arguments, **options)

    monkeypatch.setattr(matplotlib.figure.Figure, "savefig", keep)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "free.toml").write_text('coordinates = "u v"\nmap = ["u", "v", "a*u*v"]\ntitle = "5% of $a_"')

    def run(line):
        words = [str(SPECS / word) if (SPECS / word).is_file() else word for word in line.split()]
        result = CliRunner().invoke(main, ["plot", "--resolution", "3", *words], catch_exceptions=False)
        return result, figures[-1].axes if figures else None

    return run


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.PDF", b"%PDF"), ("a.svg", b"<?xml")])
def test_each_format_is_written(run, tmp_path, name, start):
    result, axes = run(f"gated_param.toml --range v=-0.4:0 --range u=0:3/5 -o {name}")
    assert (result.exit_code, result.stdout) == (0, f"Wrote {name}\n")
    assert (tmp_path / name).read_bytes().startswith(start)
    assert axes[0].images[0].get_array()[1, 1] == pytest.approx(12.288225784344939)


def test_the_slice_and_the_parameters_come_from_the_options(run):
    _, axes = run("rank_drop.toml --set t=1 --at 0,0,2 -o a.png")
    assert axes[0].texts[0].get_text() == "w = 2; t = 1; proved flat"


def test_several_specs_stand_side_by_side(run):
    _, axes = run("free.toml gated3.toml gated3.toml --set a=2 --surface --title $_ -o a.png")
    assert [ax.get_title() for ax in axes[:3]] == ["1: 5% of $a_", "2: gated3", "3: gated3"]
    assert axes[0].name == "3d" and axes[0].figure.get_suptitle() == "$_"


def test_against_a_parameter(run):
    _, axes = run("free.toml --against a=0:2 --at 0,0 --at 1,0 --quantity gaussian_curvature -o a.png")
    np.testing.assert_allclose(
        [line.get_ydata() for line in axes[0].lines[:2]], [[0, -1, -4], [0, -1 / 4, -4 / 25]]
    )


def test_a_geodesic_is_drawn(run):
    _, axes = run("sphere.toml --geodesic pi/2,-1:pi/2,1 -o a.png")
    np.testing.assert_allclose(axes[0].lines[1].get_xdata(), np.pi / 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gated3.toml -o a.txt", "End its name in .png"),
        ("gated3.toml -o nowhere/a.png", "folder does not exist"),
        ("missing.toml -o a.png", "missing.toml"),
        ("free.toml -o a.png", "--set a=VALUE"),
        ("gated3.toml --set a=1 -o a.png", "no parameter is called"),
        ("gated3.toml --against a=0:1 -o a.png", "--against: no parameter is called"),
        ("gated3.toml --range u=1 -o a.png", "NAME=LOW:HIGH"),
        ("gated3.toml --range u=1:0 -o a.png", "low < high"),
        ("gated3.toml --range u=0:1 --range u=0:2 -o a.png", "twice"),
        ("gated3.toml --at 0,0 --at 1,1 -o a.png", "--at is given twice"),
        ("gated3.toml --geodesic 0,0 -o a.png", "POINT:POINT"),
        ("gated3.toml --geodesic 0:1,1 -o a.png", "--geodesic: got 1"),
        ("gated3.toml --surface --geodesic 0,0:1,1 -o a.png", "no meaning with --surface"),
        ("free.toml --against a=0:1 --limit 0 -o a.png", "no meaning with --against"),
        ("free.toml --against a=0:1 --set a=2 -o a.png", "Leave one of them out"),
        ("sphere.toml --surface -o a.png", "only a metric"),
    ],
)
def test_bad_input_exits_2_and_keeps_the_old_picture(run, tmp_path, line, message):
    (tmp_path / "a.png").write_text("old")
    result, _ = run(line)
    assert result.exit_code == 2 and message in result.stderr
    assert (tmp_path / "a.png").read_text() == "old"


def test_without_matplotlib_it_names_the_extra(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result, _ = run("gated3.toml -o a.png")
    assert result.exit_code == 2 and "'plot' extra" in result.stderr
