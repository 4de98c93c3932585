"""A map means what its code says: no option is dropped, and no class speaks for its subclass."""

import numpy as np
import pytest
import sympy

import geomattn as ga
from geomattn import ops
from tests import cases
from tests.cases import K3, V3, W3, P

MASK = np.array([[True, False], [True, True], [False, True]])
REDUCTIONS = [
    lambda x: x.sum(axis=-1),
    lambda x: x.sum(axis=(0, 1), keepdims=True),
    lambda x: x.sum(1, where=MASK),
    lambda x: np.sum(x, 0, initial=2.5),
    lambda x: np.mean(x, axis=(1, 0)),
    lambda x: x.mean(0, where=MASK),
]


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_options_of_a_sum_are_honoured(reduce):
    def function(q):
        return reduce((q - np.array(K3)) ** 2).reshape(-1)

    output = ga.output_manifold(function, "u v").lambdify("output")(P)
    assert output == pytest.approx(function(np.array(P)))


@pytest.mark.parametrize(
    ("operation", "cause"),
    [
        (lambda x: x.sum(dim=-1), "Write axis="),
        (lambda x: x.mean(-1, keepdim=True), "Write keepdims="),
        (lambda x: x.sum(-1, dtype=np.float16), "dtype="),
        (lambda x: np.exp(x, where=MASK), "where="),
        (lambda x: (MASK * 1.0).__iadd__(x), "cannot write into a NumPy array"),
    ],
)
def test_other_options_are_refused_by_name(operation, cause):
    with pytest.raises(ga.GeomattnError, match=cause):
        ga.output_manifold(lambda q: operation((q - np.array(K3)) ** 2).reshape(-1), "u v")


def test_hidden_entries_are_not_used():
    with pytest.raises(ga.GeomattnError, match="masked"):
        ga.Head(np.ma.array(K3, mask=MASK), V3)


class GatedByHand(ga.Head):
    def __call__(self, query):
        return super().__call__(query) * ops.sigmoid(np.array(W3) @ query)


class SigmoidWeights(ga.Head):
    def weights(self, query):
        return ops.sigmoid(np.array(W3) @ query)


class Forwarding:
    def __init__(self, head):
        self.head = head

    def __call__(self, query):
        return self.head(query) * ops.sigmoid(np.array(W3) @ query)

    def __getattr__(self, name):
        return getattr(vars(self).get("head"), name)


@pytest.mark.parametrize("layer", [GatedByHand(K3, V3, scale=1), Forwarding(ga.Head(K3, V3, scale=1))])
def test_a_changed_head_is_not_trusted_for_its_parent(layer):
    manifold = ga.output_manifold(layer, "u v")
    assert manifold.flatness().status == "curved"
    assert manifold.lambdify("scalar_curvature")(P) == pytest.approx(cases.CURVED["gated3"][1][P])


def test_overridden_weights_are_the_ones_used():
    manifold = ga.output_manifold(SigmoidWeights(K3, V3), "u v")
    by_hand = ga.output_manifold(lambda q: ops.sigmoid(np.array(W3) @ q) @ np.array(V3), "u v")
    assert manifold.flatness().status == "curved"
    assert manifold.lambdify("scalar_curvature")(P) == pytest.approx(by_hand.lambdify("scalar_curvature")(P))
    with pytest.raises(ga.GeomattnError, match="sum"):
        ga.weight_manifold(SigmoidWeights(K3, V3), "u v")


def test_a_gate_with_a_logarithm_in_its_bias():
    manifold = ga.output_manifold(ga.Head(K3, V3, gate=[[1, -1]], gate_bias="log(3)"), "u v")
    origin = dict.fromkeys(manifold.coordinates, 0)
    assert float(manifold.gaussian_curvature.subs(origin)) == pytest.approx(-0.593610748536, rel=1e-11)
    assert float(manifold.at([1, 0]).gaussian_curvature) == pytest.approx(-0.212413604562, rel=1e-11)


def test_a_logarithm_in_a_logit_is_printed_as_itself():
    manifold = ga.output_manifold(["1/(2+exp(u))", "sigmoid(v)"], "u v")
    assert float(manifold.output[0].subs(manifold.coordinates[0], 1)) == pytest.approx(1 / (2 + np.e))
    family = ga.fisher_rao("log(2+exp(a))+log(1+exp(b))", "a b", log_partition=True)
    entry = family.metric[0, 0].subs(family.coordinates[0], 1)
    assert float(entry) == pytest.approx(float(2 * sympy.E / (2 + sympy.E) ** 2))
