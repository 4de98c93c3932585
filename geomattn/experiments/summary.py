"""Means, paired comparisons and correlations. The seed is the unit that every interval resamples.

A run is a dict with its task, layers, variant, seed and measures; runs come with the seed varying fastest.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from geomattn.experiments.designs import UNGATED

Record = dict[str, Any]

CONFIDENCE = 0.95
RESAMPLES = 2000
SHARES = ("accuracy", "positive_share")
# Positive and skewed, so they are averaged as logarithms and compared as ratios.
SIZES = (
    "proxy", "relative_proxy", "curvature", "total_curvature", "size", "token_proxy",
    "typical_curvature", "read_curvature", "typical_bending", "relative_area",
)  # fmt: skip
PAIRS = (
    ("proxy", "accuracy"),
    ("curvature", "accuracy"),
    ("total_curvature", "accuracy"),
    ("proxy", "curvature"),
    ("proxy", "total_curvature"),
    ("token_proxy", "accuracy"),
    ("token_proxy", "total_curvature"),
)


def mean_interval(samples: np.ndarray) -> dict[str, float]:
    """The mean, with Student's t interval."""
    mean = float(np.mean(samples))
    standard_error = np.std(samples, ddof=1) / np.sqrt(len(samples))
    half = float(stats.t.ppf((1 + CONFIDENCE) / 2, len(samples) - 1) * standard_error)
    return {"estimate": mean, "low": mean - half, "high": mean + half}


def summarize(runs: Sequence[Record]) -> list[Record]:
    """Each cell's means, and its change from the ungated model with the same task, depth and seed.

    A penalised cell also has an ``effect``: its change from its own control.
    """
    cells = _grouped(runs, "task", "layers", "variant")
    summary = []
    for (task, layers, variant), cell in cells.items():
        means = {name: mean_interval(_column(cell, name)) for name in SHARES}
        means |= {name: _geometric_interval(_column(cell, name)) for name in _measured(runs, SIZES)}
        row = {"task": task, "layers": layers, "variant": variant, "mean": means}
        row["change"] = _paired(cell, cells[task, layers, UNGATED.name])
        if control := cell[0].get("control"):
            row["effect"] = _paired(cell, cells[task, layers, control])
        summary.append(row)
    return summary


def _paired(cell: Sequence[Record], baseline: Sequence[Record]) -> Record:
    differences = {name: mean_interval(_column(cell, name) - _column(baseline, name)) for name in SHARES}
    return differences | {
        name: _geometric_interval(_column(cell, name) / _column(baseline, name))
        for name in _measured(cell, SIZES)
    }


def correlations(runs: Sequence[Record]) -> list[Record]:
    """For each task and pair of measures, four correlations with a percentile bootstrap over seeds."""
    found = []
    for (task,), group in _grouped(runs, "task").items():
        seeds = len(_grouped(group, "seed"))
        draws = np.random.default_rng(0).integers(seeds, size=(RESAMPLES, seeds))
        draws = np.vstack([np.arange(seeds), draws])
        for pair in (pair for pair in PAIRS if runs[0].keys() >= set(pair)):
            x, y = (_column(group, name).reshape(-1, seeds)[:, draws].swapaxes(0, 1) for name in pair)
            kinds = {
                "pearson": _pearson(x, y),
                "spearman": _pearson(*(stats.rankdata(z.reshape(len(z), -1), axis=1) for z in (x, y))),
                "between": _pearson(x.mean(2), y.mean(2)),
                "within": _pearson(*(z - z.mean(2, keepdims=True) for z in (x, y))),
            }
            intervals = {kind: _percentile_interval(values) for kind, values in kinds.items()}
            found.append({"task": task, "x": pair[0], "y": pair[1], **intervals})
    return found


def growth(runs: Sequence[Record]) -> list[Record]:
    """The exponent p of a fit measure ∝ layersᵖ, for each variant. Empty if there is one depth."""
    if len(_grouped(runs, "layers")) == 1:
        return []
    found = []
    for (task, variant), group in _grouped(runs, "task", "variant").items():
        by_seed = _grouped(group, "seed").values()
        exponents = {
            name: mean_interval(np.array([_exponent(s, name) for s in by_seed]))
            for name in _measured(runs, SIZES)
        }
        found.append({"task": task, "variant": variant, "exponent": exponents})
    return found


def _measured(runs: Sequence[Record], names: Sequence[str]) -> list[str]:
    return [name for name in names if name in runs[0]]


def _grouped(runs: Sequence[Record], *keys: str) -> dict[tuple, list[Record]]:
    groups: dict[tuple, list[Record]] = {}
    for run in runs:
        groups.setdefault(tuple(run[key] for key in keys), []).append(run)
    return groups


def _column(runs: Sequence[Record], name: str) -> np.ndarray:
    return np.array([run[name] for run in runs], dtype=float)


def _geometric_interval(samples: np.ndarray) -> dict[str, float]:
    return {end: float(np.exp(value)) for end, value in mean_interval(np.log(samples)).items()}


def _exponent(runs: Sequence[Record], name: str) -> float:
    return stats.linregress(np.log(_column(runs, "layers")), np.log(_column(runs, name))).slope


def _pearson(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """One correlation for each entry of the first axis; NaN where a measure does not vary."""
    x, y = (z.reshape(len(z), -1) for z in (x, y))
    x, y = x - x.mean(1, keepdims=True), y - y.mean(1, keepdims=True)
    with np.errstate(invalid="ignore"):
        return (x * y).sum(1) / np.sqrt((x * x).sum(1) * (y * y).sum(1))


def _percentile_interval(values: np.ndarray) -> dict[str, float]:
    """``values`` holds the estimate, then its resamples."""
    resampled = values[1:][np.isfinite(values[1:])]
    tail = (1 - CONFIDENCE) / 2
    low, high = np.quantile(resampled, [tail, 1 - tail]) if len(resampled) else (np.nan, np.nan)
    return {"estimate": float(values[0]), "low": float(low), "high": float(high)}
