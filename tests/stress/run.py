"""Random cases against the oracle: ``python -m tests.stress.run --cases 10000``. Exits 1 on a fault."""

import argparse
import itertools
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from fractions import Fraction

import mpmath
import numpy as np

import geomattn as ga
from geomattn.progress import progress
from tests.stress import attention, formulas
from tests.stress.taylor import MAX_EXPONENT
from tests.stress.truth import largest_exponent, truth

KINDS = (
    attention.head, attention.gated_head, attention.constant_covariance, attention.varying_covariance,
    attention.weights, attention.stack, attention.mobius, attention.transport,
    formulas.formula_map, formulas.hidden_flat, formulas.nearly_flat, formulas.given_metric,
)  # fmt: skip
# Single points go to balls, and batches to the float kernels.
_BATCH = 16
# Compiling takes seconds. A prime, so that every kind has its turn.
_NUMBA_EVERY = 197


@dataclass
class Outcome:
    counts: Counter = field(default_factory=Counter)
    faults: list = field(default_factory=list)
    gaps: list = field(default_factory=list)
    worst_share: float = 0.0


def run_case(seed):
    kind, random = KINDS[seed % len(KINDS)], np.random.default_rng(seed)
    case, outcome = kind(random), Outcome()
    sizes = (case.unit, case.unit * case.reach ** random.uniform(0.3, 1))
    points = np.array([_within_reach(case, random.normal(size=case.dimension) * size) for size in sizes])
    truths = [truth(case, point, range(case.dimension)) for point in points]
    try:
        manifold = case.manifold()
        _check_verdict(case, manifold, points[0], truths, outcome)
        backend = "numba" if seed % _NUMBA_EVERY == _NUMBA_EVERY - 1 else "numpy"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ga.SingularPointWarning)
            _check_values(manifold, points, truths, backend, outcome)
    except Exception as error:
        outcome.faults.append(f"raised {error!r:.200}")
    for found in (outcome.faults, outcome.gaps):
        found[:] = [f"seed {seed} ({kind.__name__}): {line}" for line in found]
    return outcome


def _within_reach(case, point):
    short = np.array([float(f"{x:.4g}") for x in point])
    return short if largest_exponent(case, short) < 0.9 * MAX_EXPONENT else _within_reach(case, point / 2)


def _check_verdict(case, manifold, point, truths, outcome):
    verdict = manifold.flatness()
    outcome.counts[verdict.status] += 1
    if verdict.status == "undecided":
        outcome.gaps.append(verdict.reason)
        return
    if case.is_flat not in (None, verdict.status == "flat"):
        outcome.faults.append(f"against its construction, {verdict}")
    axes = list(range(case.dimension))
    if verdict.rank < case.dimension:
        outcome.counts["reduced"] += 1
        for larger in itertools.combinations(axes, verdict.rank + 1):
            if truth(case, point, larger).scalar is not None:
                outcome.faults.append(f"the rank is more than {verdict.rank}")
        if verdict.rank < 2:
            return
        axes = [manifold.coordinates.index(kept) for kept in manifold.reduced().coordinates]
        truths = [truth(case, point, axes)]
    if verdict.status == "flat":
        if any(value for found in truths for value in found.riemann.values()):
            outcome.faults.append(f"the oracle finds curvature, but {verdict}")
        return
    riemann = truth(case, [Fraction(x.p, x.q) for x in verdict.point], axes).riemann
    low, high = verdict.enclosure
    value = riemann.get(tuple(map(axes.index, verdict.component)), mpmath.nan)
    if not (low * high > 0 and low - abs(low) * 1e-14 <= value <= high + abs(high) * 1e-14):
        outcome.faults.append(f"the oracle finds {mpmath.nstr(value, 10)}, but {verdict}")


def _check_values(manifold, points, truths, backend, outcome):
    for name, allowed in (("metric", _metric_promise), ("scalar_curvature", _curvature_promise)):
        try:
            function = manifold.lambdify(name, backend=backend)
        except ga.DegenerateMetricError:
            if any(found.scalar is not None for found in truths):
                raise
            continue
        for point, found, in_batch in zip(points, truths, function(np.tile(points, (_BATCH, 1)))):
            for computed in (in_batch, function(point)):
                _compare(f"{name} at {point.tolist()}", computed, *allowed(found), outcome)


def _metric_promise(found):
    lengths = np.array([mpmath.sqrt(abs(entry)) for entry in found.metric.diagonal()])
    return found.metric, np.maximum(np.outer(lengths, lengths), abs(found.metric)) * 1e-9


def _curvature_promise(found):
    if found.scalar is None:
        return None, None
    largest = abs(found.metric).max()
    norm = largest * np.linalg.norm((found.metric / largest).astype(float), 2)
    return found.scalar, max(abs(found.scalar), 1 / max(1, norm, found.squared_length)) * 1e-9


def _compare(what, computed, expected, allowed, outcome):
    if expected is None:
        if not np.isnan(computed):
            outcome.faults.append(f"{what} is {computed}, where the metric is singular")
        return
    outcome.counts["values"] += 1
    if np.isnan(computed).any():
        outcome.counts["NaN"] += 1
        outcome.gaps.append(f"{what} is NaN")
        return
    for value, right, bound in zip(*map(np.ravel, (computed, expected, allowed))):
        # Past the range of floats, the nearest float is all that can be asked for.
        share = 0 if value == float(right) else abs(mpmath.mpf(value) - right) / max(bound, 5e-324)
        outcome.worst_share = max(outcome.worst_share, float(share))
        if share > 1:
            outcome.faults.append(f"{what} is {value!r}, not {mpmath.nstr(right, 17)}")


def run(seeds, mapper=map):
    total = Outcome()
    for _, outcome in zip(progress(seeds, "Cases"), mapper(run_case, seeds)):
        for line in outcome.faults + outcome.gaps:
            print(line, flush=True)
        total.counts += outcome.counts
        total.faults += outcome.faults
        total.worst_share = max(total.worst_share, outcome.worst_share)
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first case")
    parser.add_argument("--workers", type=int, default=None)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.workers) as pool:
        total = run(range(options.first, options.first + options.cases), pool.map)
    names = ("flat", "curved", "undecided", "reduced", "values", "NaN")
    print(f"{options.cases} cases:", ", ".join(f"{total.counts[name]} {name}" for name in names))
    print(f"{len(total.faults)} faults; the largest error is {total.worst_share:.2g} of the promise")
    return bool(total.faults)


if __name__ == "__main__":
    sys.exit(main())
