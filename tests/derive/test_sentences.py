"""What a derivation says of a map is true of that map."""

import numpy as np
import pytest

import geomattn as ga
from geomattn import ops
from geomattn.attention.mobius import MobiusHead
from geomattn.derive import recheck
from tests import cases

EYE = np.eye(2, dtype=int)
MANY_KEYS = np.arange(14).reshape(7, 2) % 5


def formulas(manifold):
    return " ".join(formula for step in manifold.derivation().steps for formula in step.formula)


def test_a_map_with_kinks_is_affine_only_between_them():
    text = (
        ga.output_manifold(lambda q: abs(np.array([[1, 2], [1, 0], [0, 1]]) @ q), "u v")
        .derivation()
        .markdown()
    )
    assert text.count("map is affine") == text.count("map is affine between its kinks") == 2
    assert "kink" not in ga.output_manifold(["u", "v", "u + v"], "u v").derivation().markdown()


def test_a_subclass_is_not_given_its_parents_formulas_or_weights():
    class Squares(ga.Head):
        def __call__(self, q):
            return ops.stack([q[0], q[1], *(q[0] * q[1] * k for k in range(12))])

        hull_bound = rank_bound = lambda self, parameters: None

    manifold = ga.output_manifold(Squares(MANY_KEYS, MANY_KEYS), "u v")
    assert "softmax" not in formulas(manifold) and "weights" not in manifold.derivation().markdown()


@pytest.mark.parametrize("build", [ga.output_manifold, ga.weight_manifold])
def test_an_instance_with_a_replaced_method_is_not_described(build):
    layer = ga.SelfAttention(EYE, EYE, EYE, [[1, 0], [0, 1]])
    assert r"\mathbf{W}_{\mathrm{Q}}" in formulas(build(layer, "u v"))
    layer._weights = lambda token, context: ops.softmax(ops.stack([token[0], token[1], token[0] * token[1]]))
    assert r"\mathbf{W}" not in formulas(build(layer, "u v"))


def test_only_a_heads_weights_are_described_as_its_weights():
    head = ga.Head(cases.K3, [["1/2", "1/2", 0], [0, 1, 0], [0, "1/4", "3/4"]])

    class Sharpened:
        _head = head

        def __call__(self, q):
            return head.weights(2 * q)

    assert r"\mathbf{K}" in formulas(ga.weight_manifold(head, "u v"))
    assert r"\mathbf{K}" in formulas(ga.weight_manifold(head.weights, "u v"))
    assert r"\mathbf{K}" not in formulas(ga.weight_manifold(Sharpened(), "u v"))
    assert r"\mathbf{K}" not in formulas(ga.weight_manifold(head.__call__, "u v"))


def test_a_mobius_heads_scale_stands_outside_the_modulus():
    head = MobiusHead(
        2, "i", 1, 3, keys=[[1], [2], ["3i"]], values=[[1], [2], [3]], score="modulus", scale=-1
    )
    assert r"\mathsf{c} \, \vert z \vert" in formulas(ga.output_manifold(head, "u v"))


def test_a_covariance_function_is_not_said_to_vary():
    manifold = ga.output_manifold(["u", "v", "u*v"], "u v", covariance=lambda x: 2)
    assert "may vary" in manifold.derivation().markdown()


def test_a_flat_chart_does_not_speak_for_a_curved_image():
    outputs = ["sigmoid(u) + w", "v", "relu(sigmoid(u) + w - 2)^2 * v^2"]
    manifold = ga.output_manifold(outputs, "u v w")
    derivation = manifold.derivation()
    assert "The metric is curved" in derivation.markdown()
    assert all(reading.holds for reading in recheck(derivation))
    text = manifold.derivation(at=[0, 1, 0]).markdown()
    assert "The metric is curved" in text or "on the whole image differs: it is curved" in text
