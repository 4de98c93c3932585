"""One case from its seed: which kind it is, which routes have their turn, and what comes of it."""

import dataclasses
import time
import traceback

import numpy as np

from tests.stress import attention, formulas, points, written
from tests.stress.comparison import Comparison, Outcome
from tests.stress.routes import ROUTES, engine
from tests.stress.truth import Truth

# How many cases of each kind a round holds.
WEIGHTS = {
    written.surface: 19, written.metric: 12, written.kinks: 8, written.powers: 7, written.covariance: 7,
    written.pullback: 7, written.pieces: 5, written.log_partition: 5, written.small_head: 4,
    written.cylinder: 4, written.rank_deficient: 4, written.solid: 3, written.four_dimensions: 1,
    written.faint: 1, attention.head: 2, attention.gated_head: 1, attention.constant_covariance: 1,
    attention.varying_covariance: 1, attention.weights: 1, attention.stack: 1, attention.mobius: 1,
    attention.transport: 1, formulas.formula_map: 1, formulas.hidden_flat: 1, formulas.nearly_flat: 1,
    formulas.given_metric: 1,
}  # fmt: skip
# The kinds are spread evenly over the round, so that a short run has many.
ROUND = [kind for _, _, kind in sorted(
    ((k + (place * 0.618) % 1) / weight, place, kind)
    for place, (kind, weight) in enumerate(WEIGHTS.items()) for k in range(weight)
)]  # fmt: skip
_CAREFUL = 5


def kind_of(seed):
    return ROUND[seed % len(ROUND)]


def draw(seed):
    return kind_of(seed)(np.random.default_rng([seed, 0]))


def routes_of(seed, case, has_points):
    random = np.random.default_rng([seed, 1])
    if not has_points:  # each route would search long for one
        return [str(random.choice(["verdict", "numpy", "closed_form", "at"]))]
    turns = random.random(len(ROUTES))
    shares = (route.share if case.source else route.share_of_large for route in ROUTES.values())
    return [name for name, share, turn in zip(ROUTES, shares, turns) if turn < share]


def run_case(seed, *, routes=None, before_route=lambda outcome: None):
    case = draw(seed)
    ordinary, special = points.draw(case, np.random.default_rng([seed, 2]))
    routes = routes or routes_of(seed, case, bool(ordinary))
    outcome = compare(case, ordinary, special, seed, routes, before_route)
    if not outcome.faults:
        return outcome
    # Before the package is blamed, the oracle takes more digits. It also reads the formulas as SymPy
    # leaves them: exp(log(u)) is u, for every u, before the package sees it.
    case = dataclasses.replace(
        case, digits=case.digits * _CAREFUL, metric=case.metric_in_sympy or case.metric
    )
    ordinary, special = ([Truth(case, truth.point) for truth in truths] for truths in (ordinary, special))
    outcome = compare(
        case, [t for t in ordinary if t.status == "smooth"], special, seed, routes, before_route
    )
    outcome.counts["second looks"] += 1
    return outcome


def compare(case, ordinary, special, seed, routes, before_route=lambda outcome: None):
    outcome = Outcome()
    comparison = Comparison(case, ordinary, special, np.random.default_rng([seed, 3]), outcome)
    outcome.counts.update(f"points/{truth.status}" for truth in ordinary + special)
    with engine.watching(comparison.handed):
        if _take_turn(comparison, "build", Comparison.build, seed, before_route):
            for route in routes:
                _take_turn(comparison, route, ROUTES[route].check, seed, before_route)
    return outcome


def _take_turn(comparison, route, check, seed, before_route):
    outcome, start = comparison.outcome, time.process_time()
    outcome.route = route
    # Its own stream, so that a route draws the same when it is replayed alone.
    comparison.random = np.random.default_rng([seed, *route.encode()])
    before_route(outcome)
    try:
        return check(comparison)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        if isinstance(error, OverflowError) and frame.filename.endswith("elementary.py"):
            outcome.counts["beyond the oracle"] += 1
        else:
            comparison.fault(f"raised {error!r:.200} at {frame.filename}:{frame.lineno}", "crashes")
    finally:
        outcome.counts[f"{route}/seconds"] += time.process_time() - start
