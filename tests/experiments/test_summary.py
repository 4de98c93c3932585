"""The statistics against SciPy's own routines, and the published results against the docs."""

import itertools
import json
import re
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from geomattn.experiments import summary
from geomattn.experiments.designs import DESIGNS

DOCS = Path(__file__).parents[2] / "docs"


def invented_runs(random):
    """Eight seeds. The proxy grows as layers², and accuracy follows it."""
    runs = []
    for layers, variant, seed in itertools.product((1, 2, 4), ("ungated", "gate 1"), range(8)):
        run = {"task": "curved", "layers": layers, "variant": variant, "seed": seed}
        run |= {name: random.lognormal() for name in summary.SIZES + summary.SHARES}
        run["proxy"] = layers**2 * random.lognormal(sigma=0.05)
        runs.append(run | {"accuracy": 0.01 * run["proxy"] + random.normal(0.7, 0.05)})
    return runs


RUNS = invented_runs(np.random.default_rng(0))


def column(name):
    return np.array([run[name] for run in RUNS]).reshape(6, 8)


def test_changes_are_paired_by_seed():
    change = summary.summarize(RUNS)[3]["change"]
    interval = stats.ttest_rel(column("accuracy")[3], column("accuracy")[2]).confidence_interval()
    assert (change["accuracy"]["low"], change["accuracy"]["high"]) == pytest.approx(interval)
    interval = stats.ttest_rel(*np.log(column("curvature")[[3, 2]])).confidence_interval()
    assert (change["curvature"]["low"], change["curvature"]["high"]) == pytest.approx(np.exp(interval))


def test_sizes_have_geometric_means():
    mean = summary.summarize(RUNS)[0]["mean"]["curvature"]["estimate"]
    assert mean == pytest.approx(stats.gmean(column("curvature")[0]))


def test_correlations():
    found, x, y = summary.correlations(RUNS)[0], column("proxy"), column("accuracy")
    expected = {
        "pearson": stats.pearsonr(x.ravel(), y.ravel()),
        "spearman": stats.spearmanr(x.ravel(), y.ravel()),
        "between": stats.pearsonr(x.mean(1), y.mean(1)),
        "within": stats.pearsonr((x.T - x.mean(1)).ravel(), (y.T - y.mean(1)).ravel()),
    }
    for kind, result in expected.items():
        assert found[kind]["estimate"] == pytest.approx(result.statistic)
    interval = stats.bootstrap(
        (np.arange(8),),
        lambda seeds: np.corrcoef(x[:, seeds].ravel(), y[:, seeds].ravel())[0, 1],
        method="percentile",
        n_resamples=2000,
        random_state=1,
    ).confidence_interval
    assert (found["pearson"]["low"], found["pearson"]["high"]) == pytest.approx(interval, abs=0.015)


def test_a_constant_measure_has_no_correlation():
    found = summary.correlations([run | {"accuracy": 1.0} for run in RUNS])[0]
    assert np.isnan(list(found["pearson"].values())).all()


def test_growth_recovers_a_power_law():
    for row in summary.growth(RUNS):
        assert 1.9 < row["exponent"]["proxy"]["low"] < row["exponent"]["proxy"]["high"] < 2.1
    assert summary.growth(RUNS[:16]) == []


def test_an_effect_is_paired_with_the_models_own_control():
    penalised = [
        run | {"variant": "gate 1, down 1", "control": "gate 1", "accuracy": run["accuracy"] - 0.1}
        for run in RUNS[8:16]
    ]
    *controls, cell = summary.summarize(RUNS[:16] + penalised)
    assert list(cell["effect"]["accuracy"].values()) == pytest.approx([-0.1] * 3)
    assert list(cell["effect"]["typical_curvature"].values()) == [1] * 3
    assert cell["change"]["size"] == controls[1]["change"]["size"]
    assert not any("effect" in control for control in controls)


def published(name):
    return json.loads((DOCS / "figures" / f"experiment_{name}.json").read_text(encoding="utf-8"))


def intervals(value):
    if isinstance(value, dict) and "estimate" in value:
        yield [value["estimate"], value["low"], value["high"]]
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from intervals(part)


@pytest.mark.parametrize("name", DESIGNS)
def test_the_published_results_follow_from_the_design_and_the_runs(name):
    results, design = published(name), DESIGNS[name]
    runs = results["runs"]
    cells = itertools.product(design.tasks, design.depths, design.variants, range(design.budget.seeds))
    expected = [(task.name, layers, variant.name, seed) for task, layers, variant, seed in cells]
    assert [(run["task"], run["layers"], run["variant"], run["seed"]) for run in runs] == expected
    assert results["setup"]["steps"] == design.budget.steps
    assert results["setup"]["variants"] == list(map(asdict, design.variants))
    computed = [summary.summarize(runs), summary.correlations(runs), summary.growth(runs)]
    stored = [results[part] for part in ("summary", "correlations", "growth")]
    np.testing.assert_allclose(list(intervals(stored)), list(intervals(computed)), atol=1e-12)


def test_every_interval_in_the_docs_was_measured():
    measured = np.array(list(intervals([published(name) for name in DESIGNS])))
    measured = np.vstack([measured, 100 * measured])  # Accuracy is in per cent.
    page = " ".join((DOCS / "experiments.md").read_text(encoding="utf-8").replace("−", "-").split())
    number = r"([-+]?\d+(?:\.\d+)?)"
    quoted = re.findall(rf"{number}(?:%| points)? \({number}, {number}\)", page)
    assert len(quoted) > 20
    for interval in quoted:
        last_digits = np.array([10.0 ** -len(end.partition(".")[2]) for end in interval])
        assert (abs(measured - np.array(interval, float)) <= last_digits / 2).all(1).any(), interval
