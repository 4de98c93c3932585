import json
from pathlib import Path

import numpy as np
import pandas
import pytest
from click.testing import CliRunner

from geomattn.cli import main
from geomattn.models import load_profile, profile
from tests.models.zoo import save_small

pytestmark = pytest.mark.models

TEXTS = ["the cat sat", "a dog ran far", "it ran away"]
SMALL = ["--file", "texts.txt", "--dimension", "3", "--slices", "1", "--layers", "-1", "--seed", "5"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(save_small("llama", tmp_path_factory.mktemp("model")))


@pytest.fixture(scope="module")
def expected(model):
    return profile(model, TEXTS, dimension=3, slices=1, layers=1, seed=5)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("texts.txt").write_bytes("\r\n\r\n".join(TEXTS).encode("utf-16"))
    expected.save("saved.json")


def run(*arguments):
    return CliRunner().invoke(main, ["profile", *arguments], catch_exceptions=False)


def test_the_table_and_the_files(model, expected):
    outcome = run(model, *SMALL, "-o", "p.json", "-o", "p.csv", "-o", "p.png")
    assert (
        f"{expected.value[0, 3]:.2f} ({expected.low[0, 3]:.2f}, {expected.high[0, 3]:.2f})" in outcome.stdout
    )
    np.testing.assert_array_equal(load_profile("p.json").low, expected.low)
    pandas.testing.assert_frame_equal(pandas.read_csv("p.csv"), expected.to_frame())
    assert Path("p.png").read_bytes().startswith(b"\x89PNG") and run("p.json").stdout == outcome.stdout


def test_against_a_random_initialisation(model, expected):
    printed = json.loads(run(model, *SMALL, "--against-untrained", "--folder", "run", "--json").stdout)
    untrained = json.loads(run(model, *SMALL, "--untrained", "--json").stdout)
    assert (printed["version"], untrained["comparison"]) == (1, None)
    np.testing.assert_array_equal(printed["comparison"]["difference"], expected.value - untrained["value"])
    again = run("run/profile.json", "--against", "run/untrained/profile.json", "-o", "c.csv")
    assert "(untrained), paired by text" in again.stdout
    np.testing.assert_allclose(pandas.read_csv("c.csv")["low"], printed["comparison"]["low"][0])


def test_a_saved_profile_lends_its_shape_and_a_mismatch_loses_nothing(model):
    assert "Rank correlation" in run(model, "--file", "texts.txt", "--against", "saved.json").stdout
    outcome = run(model, "--file", "texts.txt", "--against", "saved.json", "--layers", "0", "-o", "p.json")
    assert outcome.exit_code == 2 and "differ in their layers" in outcome.stderr
    assert load_profile("p.json").layers == (0,)


def test_one_text_is_strict_json(model):
    Path("texts.txt").write_text(TEXTS[0])
    assert json.loads(run(model, *SMALL, "--json").stdout)["low"] == [[None] * 4]
    assert "takes two texts" in run(model, *SMALL).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give --file"),
        (["--file", "absent.txt"], "no file"),
        ([*SMALL, "-o", "run"], "use --folder"),
        ([*SMALL, "-o", "absent/p.json"], "folder does not exist"),
        ([*SMALL, "--against", "saved.json", "-o", "saved.json"], "overwrite"),
        ([*SMALL, "--against", "texts.txt"], "not a saved profile"),
        ([*SMALL, "--untrained", "--against-untrained"], "Choose one"),
        ([*SMALL, "--revision", "step1"], "revision"),
    ],
)
def test_bad_input(model, arguments, message):
    outcome = run(model, *arguments)
    assert outcome.exit_code == 2 and message in outcome.stderr and not outcome.stdout


def test_a_saved_profile_is_not_measured_again():
    assert "--seed goes with a model" in run("saved.json", "--seed", "0").stderr
