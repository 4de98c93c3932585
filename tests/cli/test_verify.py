import json

import pytest
from click.testing import CliRunner

from geomattn import theorems
from geomattn.cli import main
from geomattn.theorems import registry
from tests.theorems.breaking import broken


def verify(*arguments):
    return CliRunner().invoke(main, ["verify", *arguments], env={"COLUMNS": "200"})


def register(monkeypatch, *chosen):
    monkeypatch.setattr(registry, "_registered", lambda: {theorem.name: theorem for theorem in chosen})


def rows(result):
    return [line.split() for line in result.stdout.splitlines()]


def test_without_names_it_prints_one_row_for_each_theorem(monkeypatch):
    register(monkeypatch, theorems.get("sphere"), theorems.get("proxy"))
    result = verify()
    assert result.exit_code == 0
    assert [row[:2] for row in rows(result)[1:3]] == [["sphere", "holds"], ["proxy", "holds"]]
    assert float(rows(result)[1][-1]) < 1e-9
    assert "2 of 2 hold" in result.stdout and "Hypothesis" not in result.stdout
    assert "Hypothesis" in verify("--details").stdout


def test_a_named_theorem_is_shown_once_with_its_checks():
    result = verify("sphere", "sphere")
    assert result.stdout.count(theorems.get("sphere").statement) == 1
    assert "the gated output is the patch" in result.stdout and "1 of 1 holds" in result.stdout


def test_json_has_what_the_library_gives_for_that_seed():
    (found,) = json.loads(verify("sphere", "--json", "--seed", "7").stdout)
    expected = theorems.get("sphere").verify(seed=7)
    for key in ("name", "statement", "source", "holds", "status", "evidence", "residual", "seed"):
        assert found[key] == getattr(expected, key)
    assert found["version"] == 1 and found["hypotheses"] == list(expected.hypotheses)
    assert [theorems.Check(**check) for check in found["checks"]] == list(expected.checks)


def test_a_failure_is_explained_and_gives_status_1(monkeypatch):
    register(monkeypatch, broken("sphere", output=(1, 2, 1)), theorems.get("proxy"))
    result, as_json = verify(), verify("--json")
    assert result.exit_code == as_json.exit_code == 1
    assert "REFUTED: K = 1: the residual is" in result.stdout and "1 of 2 holds" in result.stdout
    assert [found["holds"] for found in json.loads(as_json.stdout)] == [False, True]


def test_text_and_json_tell_the_outcomes_apart(monkeypatch):
    arguments = {
        "proved": lambda proof: proof.equal("cancel", "(x^2 - 1)/(x - 1)", "x + 1"),
        "sampled": lambda proof: proof.require("small", proof.random.integers(5, 6) < 9),
        "refuted": lambda proof: proof.equal("square", "sign(x)^2", 1),
        "undecided": lambda proof: proof.require("open", None),
    }
    register(monkeypatch, *(theorems.Theorem(name, "A claim.", one) for name, one in arguments.items()))
    result, found = verify("--details"), json.loads(verify("--json").stdout)
    assert [row[1] for row in rows(result)[-6:-2]] == ["holds", "holds", "REFUTED", "UNDECIDED"]
    for line in (
        "Left out: where x - 1 = 0",
        "Sampled: small: draw 1 = 5",
        "REFUTED: square: at x = 0, got 0, expected 1",
        "2 of 4 hold, with seed 0. Refuted: 1. Sampled: 1. Undecided: 1.",
    ):
        assert line in result.stdout
    assert (
        [one["status"] for one in found] == [one["checks"][0]["status"] for one in found] == list(arguments)
    )
    assert (found[2]["checks"][0]["point"], found[2]["checks"][0]["values"]) == ({"x": "0"}, ["0", "1"])
    assert verify("undecided").exit_code == 1


def test_json_stays_strict_when_a_residual_is_not_finite(monkeypatch):
    register(monkeypatch, theorems.Theorem("nan", "No.", lambda proof: proof.close("", float("nan"), 0)))
    (found,) = json.loads(verify("--json").stdout, parse_constant=pytest.fail)
    assert (found["holds"], found["residual"]) == (False, None)


def test_list_verifies_nothing(monkeypatch):
    monkeypatch.setattr(theorems.Theorem, "verify", pytest.fail)
    assert [row[0] for row in rows(verify("--list"))[1:]] == list(theorems.names())
    assert [found["name"] for found in json.loads(verify("--list", "--json").stdout)] == list(
        theorems.names()
    )
    assert "Hypothesis: The covariance" in verify("--list", "hull").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sphere", "hul"], "Did you mean 'hull'?"),
        (["--seed", "-1"], "--seed"),
        (["--list", "--seed", "1"], "no use for --seed"),
    ],
)
def test_bad_input_gives_status_2_before_any_work(arguments, message):
    result = verify(*arguments)
    assert (result.exit_code, result.stdout) == (2, "") and message in result.stderr
