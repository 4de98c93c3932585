"""The statistics against SciPy's own routines, and the published results against the docs."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from geomattn.experiments import summary
from geomattn.experiments.designs import DESIGNS
from geomattn.experiments.markdown_tables import tables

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


@pytest.mark.parametrize("name", DESIGNS)
def test_the_docs_show_what_the_published_runs_give(name):
    results = json.loads((DOCS / "figures" / f"experiment_{name}.json").read_text(encoding="utf-8"))
    design, runs = DESIGNS[name], results["runs"]
    cells = itertools.product(design.tasks, design.depths, design.variants, range(design.budget.seeds))
    expected = [(task.name, layers, variant.name, seed) for task, layers, variant, seed in cells]
    assert [(run["task"], run["layers"], run["variant"], run["seed"]) for run in runs] == expected
    assert results["setup"]["steps"] == design.budget.steps
    results |= {
        "summary": summary.summarize(runs),
        "correlations": summary.correlations(runs),
        "growth": summary.growth(runs),
    }
    page = (DOCS / "experiments.md").read_text(encoding="utf-8")
    for table in tables(results).values():
        assert table in page
