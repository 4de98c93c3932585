"""The short form of the stress run, and tests of the run itself."""

import json
import re

import numpy as np
import pytest

import geomattn as ga
from geomattn.parsing.functions import FUNCTIONS
from tests.cases import K3, V3, W3, gated3
from tests.stress import plant, report, run, trial
from tests.stress.case import Case, induced
from tests.stress.elementary import erf, log, sigmoid, softmax, sqrt
from tests.stress.grammar import PYTHON_RULES
from tests.stress.routes import ROUTES
from tests.stress.taylor import numbers
from tests.stress.truth import Truth


def test_each_kind_of_case_under_two_hash_seeds_has_no_wrong_answer():
    seeds = [seed for seed, kind in enumerate(trial.ROUND) if trial.ROUND[:seed].count(kind) < 3]
    # A slow machine must not change what is compared.
    found = list(run.with_repeats(seeds, seeds[:8], 0, limit=600))
    found += run.records([1], 0, routes=["numba", "derivation", "real_size"], limit=600)
    assert [report.describe(record) for record in found if record["faults"]] == []
    assert report.gap_share(found) < 0.01
    for what in (*(f"{route}/compared" for route in ROUTES), "points/kink", "points/outside", "repeated"):
        assert any(record["counts"].get(what) for record in found), what


def test_the_grammar_draws_every_function():
    sources = [source for seed in range(4000) if (source := trial.draw(seed).source)]
    in_text, in_python = (
        set(re.findall(r"([\w.]+)\(", "".join(s for s in sources if ("as_function" in s) == is_python)))
        for is_python in (False, True)
    )
    assert in_text >= set(FUNCTIONS)
    assert in_python >= {*ga.ops.__all__, *PYTHON_RULES, "where"} and "where" in in_text


def by_hand(x):
    return softmax(numbers(K3) @ x) @ numbers(V3) * sigmoid(numbers(W3) @ x)


@pytest.mark.parametrize(("point", "expected"), [((0.3, -0.2), -2.9759104295553593), ((800, -800), -8)])
def test_the_oracle_knows_the_reference_values(point, expected):
    found = Truth(Case(gated3, induced(by_hand, 2), 2), point).value("scalar_curvature")
    assert float(found) == pytest.approx(expected, rel=1e-15)


@pytest.mark.parametrize(
    ("height", "point", "status", "curvature"),
    [
        (lambda u, v: sqrt(u * u) + u * v, (0, 0.5), "kink", None),
        (lambda u, v: sqrt(u * u) * u * u + u * v, (0, 0), "kink", -1),
        (lambda u, v: sqrt(u) + v, (-1, 0), "outside", None),
        (lambda u, v: log(1 + erf(u)), (-30, 0), "smooth", 0),
    ],
)
def test_the_oracle_gives_a_value_only_where_there_is_one(height, point, status, curvature):
    truth = Truth(Case(None, induced(lambda x: np.array([*x, height(*x)]), 2), 2), point)
    assert truth.status == status
    found = truth.value("gaussian_curvature")
    assert (None if found is None else float(found)) == pytest.approx(curvature)


@pytest.mark.parametrize(
    ("manifold", "route", "kind"),
    [
        (lambda: ga.output_manifold(["u", "v", "u^2"], "u v"), "verdict", "wrong verdicts"),
        (lambda: gated3(covariance=np.diag([1, 1, 2])), "verdict", "wrong verdicts"),
        (lambda: ga.output_manifold(["u", "2*u"], "u v"), "rank", "wrong verdicts"),
        (lambda: gated3(covariance=1 + 1e-8), "numpy", "wrong values"),
        (lambda: gated3(covariance=1 + 1e-12), "mpmath", "wrong values"),
        (lambda: ga.output_manifold(["u", "v", "u*v"], "u v"), "closed_form", "wrong values"),
        (lambda: ga.output_manifold(["u", "v", "u*v"], "u v"), "at", "wrong values"),
        (lambda: ga.output_manifold(["u", "v", "sqrt(-u)"], "u v"), "numpy", "numpy/refused"),
    ],
)
def test_a_route_notices_another_manifold(manifold, route, kind):
    case = Case(manifold, induced(by_hand, 2), 2)
    assert trial.compare(case, [Truth(case, (0.3, -0.2))], [], 0, [route]).counts[kind]


def test_each_fault_can_be_planted():
    for name, fault in plant.PLANTS.items():
        assert compile(plant.planted(fault), name, "exec")


def test_a_planted_fault_is_caught():
    assert plant.first_catch(plant.PLANTS["scalar"])


def test_a_case_is_stopped_at_its_limit():
    (record,) = run.records([1], 0, routes=["numba"], limit=0.05)
    assert "stopped after" in record["gaps"][-1] and report.gap_share([record]) > 0


def test_a_run_resumes_from_its_log(tmp_path, capsys):
    path, earlier = tmp_path / "log", vars(trial.Outcome(faults=["old"])) | {"seconds": 1, "hash_seed": 0}
    path.write_text(json.dumps(earlier | {"seed": 1}) + '\n{"seed": 2, "cut')
    assert run.main(["--first", "1", "--cases", "2", "--routes", "rank", "--log", str(path)])
    assert [json.loads(line)["seed"] for line in path.read_text().splitlines()] == [1, 2]
    assert capsys.readouterr().out.startswith("2 cases")
