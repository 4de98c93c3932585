import json
import sys

import pytest
from click.testing import CliRunner

from geomattn.cli import main
from geomattn.cli.commands import experiment
from geomattn.experiments.figure import draw


def run(*arguments):
    return CliRunner().invoke(main, ["experiment", *map(str, arguments)])


@pytest.fixture(scope="module")
def depth(tmp_path_factory):
    folder = tmp_path_factory.mktemp("depth") / "new folder"
    outcome = run("depth", "--quick", "--json", "--seed", 5, "-o", folder)
    assert outcome.exit_code == 0, outcome.output
    return outcome, folder


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(experiment, "run_experiment", lambda *_, **__: pytest.fail("refused too late"))


def test_json_alone_on_standard_output_and_the_same_in_the_folder(depth):
    outcome, folder = depth
    results = json.loads(outcome.stdout)
    assert results == json.loads((folder / "experiment_depth.json").read_text())
    assert (folder / "experiment_depth.png").read_bytes().startswith(b"\x89PNG")
    assert (results["format_version"], results["quick"], results["setup"]["seeds"]) == (1, True, [5, 6])
    assert [row["variant"] for row in results["growth"]] == ["ungated", "gate 1"]
    assert "4/4: curved task, depth 2, gate 1" in outcome.stderr


def test_a_seed_gives_the_same_model_in_either_experiment(depth, tmp_path):
    outcome = run("gating", "--quick", "--seed", 6, "-o", tmp_path / "r.json", "-o", tmp_path / "r.PDF")
    assert outcome.exit_code == 0, outcome.output
    assert "barely trained" in outcome.stdout
    assert "| linear | SiLU control |" in outcome.stdout
    assert (tmp_path / "r.PDF").read_bytes().startswith(b"%PDF")
    runs = json.loads((tmp_path / "r.json").read_text())["runs"]
    assert len({run["curvature"] for run in runs}) == 2 * 6 * 2
    assert "| token proxy, accuracy " in outcome.stdout
    twin = json.loads(depth[0].stdout)["runs"][1]
    assert (twin["seed"], twin["layers"], twin["variant"]) == (6, 1, "ungated")
    assert runs[0]["curvature"] == pytest.approx(twin["curvature"], rel=1e-2)


def test_the_intervention_compares_each_model_with_its_control(tmp_path):
    outcome = run("intervention", "--quick", "-o", tmp_path)
    assert outcome.exit_code == 0, outcome.output
    results = json.loads((tmp_path / "experiment_intervention.json").read_text())
    effects = {cell["variant"]: cell["effect"] for cell in results["summary"] if "effect" in cell}
    assert effects["gate 1, down 0.5"]["typical_curvature"]["estimate"] < 1
    assert effects["ungated, up 0.03"]["typical_curvature"]["estimate"] > 1
    table = outcome.stdout.split("without the penalty\n\n")[1].split("\n\n")[0]
    assert [line.split("|")[1].strip() for line in table.splitlines()[2:]] == list(effects)
    drawn = {tuple(point) for line in draw(results).axes[0].lines for point in line.get_xydata()}
    assert drawn >= {(run["typical_curvature"], run["accuracy"]) for run in results["runs"]}


def test_the_figure_shows_the_runs(depth):
    results = json.loads(depth[0].stdout)
    drawn = [tuple(point) for line in draw(results).axes[5].lines for point in line.get_xydata()]
    assert sorted(drawn) == sorted((run["total_curvature"], run["accuracy"]) for run in results["runs"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gatin"], "Did you mean 'gating'?"),
        (["gating", "--seed", "-1"], "--seed"),
        (["gating", "-o", "results.csv"], "expected a folder, or a name ending in .json"),
        (["gating", "-o", "taken"], "cannot make the folder"),
    ],
)
def test_bad_input_is_refused_before_training(arguments, message, no_training, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").write_text("kept")
    outcome = run(*arguments)
    assert (outcome.exit_code, (tmp_path / "taken").read_text()) == (2, "kept")
    assert message in outcome.stderr


@pytest.mark.parametrize(("module", "extra"), [("torch", "models"), ("matplotlib", "plot")])
def test_a_missing_extra_is_named_before_training(module, extra, no_training, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    outcome = run("gating", "-o", tmp_path)
    assert outcome.exit_code == 2
    assert f"'{extra}' extra" in outcome.stderr
