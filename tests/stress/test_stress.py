import numpy as np
import pytest

import geomattn as ga
from tests.cases import K3, V3, W3, gated3
from tests.stress import run
from tests.stress.case import Case, induced
from tests.stress.taylor import numbers, sigmoid, softmax
from tests.stress.truth import truth

ROUNDS = 8


@pytest.mark.parametrize("kind", run.KINDS)
def test_no_wrong_answer(kind):
    total = run.run(range(run.KINDS.index(kind), ROUNDS * len(run.KINDS), len(run.KINDS)))
    assert total.faults == []
    assert total.counts["flat"] + total.counts["curved"] == ROUNDS
    assert total.counts["values"] >= 4 * ROUNDS and not total.counts["NaN"]


def by_hand(x):
    return softmax(numbers(K3) @ x) @ numbers(V3) * sigmoid(numbers(W3) @ x)


@pytest.mark.parametrize(("point", "expected"), [((0.3, -0.2), -2.9759104295553593), ((800, -800), -8)])
def test_the_oracle_knows_the_reference_values(point, expected):
    found = truth(Case(gated3, induced(by_hand, 2), 2), point, range(2))
    assert float(found.scalar) == pytest.approx(expected, rel=1e-15)


@pytest.mark.parametrize(
    ("manifold", "fault"),
    [
        (lambda: ga.output_manifold(ga.Head(K3, V3), "u v"), "the oracle finds curvature"),
        (lambda: ga.output_manifold(["u", "2*u"], "u v"), "the rank is more than 1"),
        (lambda: gated3(covariance=1 + 1e-8), "scalar_curvature at"),
        (lambda: gated3(covariance=np.diag([1, 1, 2])), "lies in a ball"),
    ],
)
def test_the_run_notices_a_wrong_answer(monkeypatch, manifold, fault):
    monkeypatch.setattr(run, "KINDS", [lambda _: Case(manifold, induced(by_hand, 2), 2)])
    assert any(fault in line for line in run.run_case(0).faults)
