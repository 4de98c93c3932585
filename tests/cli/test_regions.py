import json

import pytest
from click.testing import CliRunner

from geomattn.cli import main
from tests.cases import SPECS

SQUARE = ["--range", "u=-1:1", "--range", "v=-1:1"]


def run(command, spec, *arguments):
    return CliRunner().invoke(main, [command, str(SPECS / spec), *arguments])


def test_bounds_as_json():
    result = run("bounds", "gated3.toml", *SQUARE, "--json")
    found = json.loads(result.stdout)
    assert (result.exit_code, found["version"], found["status"]) == (0, 1, "proved")
    assert found["maximum"][0] <= 0.469289365888 <= found["maximum"][1] and found["argmax"]["v"] == -1
    assert (found["formula"], found["box"]["u"]) == ("gaussian_curvature", ["-1", "1"])


def test_an_infinite_bound_is_null_and_status_1():
    result = run("bounds", "gated3.toml", "--range", "u=-0.1:0,v=-2.5:-2.4", "--json")
    found = json.loads(result.stdout)
    assert (result.exit_code, found["minimum"][0], found["maximum"][1]) == (1, None, None)
    assert found["singular"]["v"][0] == pytest.approx(-2.4406654045)


@pytest.mark.parametrize(
    ("claim", "more", "status", "code"),
    [("< 1/2", [], "proved", 0), ("< 0", [], "refuted", 1), ("< 1/2", ["--max-boxes", "3"], "undecided", 1)],
)
def test_the_exit_status_of_prove(claim, more, status, code):
    result = run("prove", "gated3.toml", f"gaussian_curvature {claim}", *SQUARE, *more)
    assert result.exit_code == code and f"{status}: gaussian_curvature {claim}" in result.stdout


def test_a_claim_may_start_with_a_minus_sign():
    assert run("prove", "gated3.toml", "-14 < output[0] < 9", *SQUARE).exit_code == 0


def test_a_range_overrides_the_specs_value(tmp_path):
    ranges, output = ["--range", "u=0:0.1,v=0:0.1,a=1:2"], tmp_path / "proof.md"
    result = run("prove", "gated_param.toml", "a*b < 6", *ranges, "--json", "-o", str(output))
    found = json.loads(result.stdout)
    assert (found["status"], found["point"]["a"], found["parameters"]) == ("refuted", "2", {"b": "3"})
    assert "refuted" in output.read_text("utf-8")


def test_without_a_range_a_claim_is_about_the_whole_domain():
    result = run("prove", "sphere.toml", "scalar_curvature > 0", "--json")
    assert (result.exit_code, json.loads(result.stdout)["method"]) == (0, "closed form")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--range u=-1:1"),
        (["--range", "u=-1:1"], "Add --range v="),
        (["--range", "u=0:1,w=0:1"], "'w', which is unknown"),
        (["--range", "u=1"], "NAME=LOW:HIGH"),
        (["--range", "u=1:0,v=0:1"], "is empty"),
        ([*SQUARE, "--range", "u=0:1"], "two ranges"),
        ([*SQUARE, "--range", "a=0:1", "--set", "a=1"], "both a --set and a --range"),
        ([*SQUARE, "curvature"], "no quantity"),
        ([*SQUARE, "-o", "proof.txt"], "cannot tell the format"),
    ],
)
def test_bad_input_is_status_2(arguments, message):
    result = run("bounds", "gated_param.toml", *arguments)
    assert result.exit_code == 2 and message in result.stderr
