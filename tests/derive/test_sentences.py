"""What a derivation says of a map is true of that map."""

import re

import numpy as np
import pytest
import sympy as sp

import geomattn as ga
from geomattn import ops
from geomattn.attention.mobius import MobiusHead
from geomattn.derive import recheck
from geomattn.derive.matrices.description import Description
from geomattn.program.tracing import trace
from tests import cases

EYE = np.eye(2, dtype=int)
MANY_KEYS = np.arange(14).reshape(7, 2) % 5


def test_a_map_with_kinks_is_affine_only_between_them():
    text = (
        ga.output_manifold(lambda q: abs(np.array([[1, 2], [1, 0], [0, 1]]) @ q), "u v")
        .derivation()
        .markdown()
    )
    assert text.count("map is affine") == text.count("map is affine between its kinks") == 2
    assert "kink" not in ga.output_manifold(["u", "v", "u + v"], "u v").derivation().markdown()


def the_map(manifold):
    """The text up to the metric."""
    return manifold.derivation().markdown().partition("The Fisher-Rao metric")[0]


def written(manifold):
    """The lines of the map, in plain letters."""
    step = next(step for step in manifold.derivation().steps if step.heading == "The map")
    return re.sub(r"\\(left|right|math..|,)|[{} ]", "", ",".join(step.formula))


def test_a_head_is_written_as_a_person_would():
    head = ga.Head(MANY_KEYS, MANY_KEYS[::-1], gate=[[1, 2], [0, 1]], gate_bias=[1, 0])
    manifold = ga.output_manifold(head, "u v", origin=[1, 0], directions=[[1, 1], [0, 2]])
    assert written(manifold) == (r"q=q_0+B^\topx,z=cKq,a=softmax(z),y=V^\topa,s=\sigma(Wq+b),\mu=s\odoty")
    assert "to 7 keys" in the_map(manifold) and "A sigmoid gate scales the result" in the_map(manifold)


def test_one_gate_for_all_outputs_is_a_row():
    manifold = ga.output_manifold(ga.Head(cases.K3, cases.V3, gate=[[1, 2]], scale=1), "u v")
    assert written(manifold).endswith(r"s=\sigma(Wx),\mu=sy")
    assert manifold.derivation().steps[0].equations[-1].right == sp.ImmutableMatrix([[1, 2]])


@pytest.mark.parametrize("gated", [False, True])
def test_a_hand_written_head_gets_the_same_text(gated):
    keys, values, gate = MANY_KEYS, MANY_KEYS[::-1] ** 2, np.array([[1, 2], [0, 1]])

    def by_hand(q):
        scores = keys @ q / 2
        weights = np.exp(scores - scores.max())
        mixed = values.T @ (weights / weights.sum())
        return 1 / (1 + np.exp(-(gate @ q))) * mixed if gated else mixed

    head = ga.Head(keys, values, scale=0.5, gate=gate if gated else None)
    ours, theirs = (the_map(ga.output_manifold(x, "u v", origin=[1, 0])) for x in (head, by_hand))
    assert ours == theirs and "the largest of the 7 weights" in ours


def test_a_subclass_is_described_by_what_it_does():
    class Squares(ga.Head):
        def __call__(self, q):
            return (MANY_KEYS @ q) ** 2

    class Squashed(ga.Head):
        def __call__(self, q):
            return ops.tanh(super().__call__(q))

    squares, squashed = (ga.output_manifold(x(MANY_KEYS, MANY_KEYS), "u v") for x in (Squares, Squashed))
    assert written(squares) == r"\mu=(Ax)^\odot2" and "weights" not in the_map(squares)
    assert written(squashed) == r"z=cKx,a=softmax(z),\mu=\tanh(V^\topa)"


@pytest.mark.parametrize("build", [ga.output_manifold, ga.weight_manifold])
def test_an_instance_with_a_replaced_method_is_described_by_what_it_does(build):
    layer = ga.SelfAttention(EYE, EYE, EYE, [[1, 0], [0, 1]])
    assert "q=cW_KW_Q^\\topx" in written(build(layer, "u v")) and "to itself" in the_map(build(layer, "u v"))
    layer._weights = lambda token, context: ops.softmax(ops.stack([token[0], token[1], token[0] * token[1]]))
    assert "z=([x]_1;[x]_2;[x]_1[x]_2)" in written(build(layer, "u v"))
    assert "W_Q" not in written(build(layer, "u v")) and "to itself" not in the_map(build(layer, "u v"))


def test_weights_are_described_by_what_they_are():
    head = ga.Head(cases.K3, [["1/2", "1/2", 0], [0, 1, 0], [0, "1/4", "3/4"]], scale=1)
    assert written(ga.weight_manifold(head, "u v")) == "z=Kx,a=softmax(z)"
    assert written(ga.weight_manifold(head.weights, "u v")) == "z=Kx,a=softmax(z)"
    assert written(ga.weight_manifold(lambda q: head.weights(2 * q), "u v")) == "z=cKx,a=softmax(z)"
    assert written(ga.weight_manifold(head.__call__, "u v")) == r"z=Kx,a=softmax(z),p=V^\topa"


def test_a_mobius_head_is_written_from_its_first_step():
    keys, values = [[1], [2], ["3i"]], [[1, 0], ["2i", 1], [3, "i"]]
    manifold = ga.output_manifold(MobiusHead(2, "i", 1, 3, keys=keys, values=values, score="modulus"), "u v")
    assert written(manifold).endswith(r"z=\sqrtt,a=softmax(z),y_1=V_1^\topa,y_2=V_2^\topa,\mu=(y_1;y_2)")
    assert "t_1=2[e]_1," in written(manifold)


def test_logits_that_are_long_are_only_summed_up():
    def deep(x):
        for shift in range(80):
            x = np.sin(x + shift + 1)
        return ops.softmax(x) @ MANY_KEYS.T

    description = Description(trace(deep, (2,)), "m")
    assert description.formulas == [r"w = \mathrm{softmax}\left(z\right)", r"m = \mathbf{V}^{\top} w"]
    assert "steps of arithmetic and 80 calls of" in description.sentences


def test_only_layers_that_read_the_stream_alone_are_called_residual():
    layer = ga.Head(MANY_KEYS, MANY_KEYS, gate=EYE)

    def with_a_shortcut(x):
        stream = x
        for _ in range(9):
            stream = stream + layer(stream + x)
        return stream

    stack, other = (
        Description(trace(x, (2,)), "m") for x in (ga.ResidualStack([layer] * 9), with_a_shortcut)
    )
    assert "9 residual layers" in stack.sentences and "9 softmaxes" in stack.sentences
    assert r"\mathbf{r}_{1} = x + s \odot y" in stack.formulas and stack.formulas[-1] == r"m = \mathbf{r}_{9}"
    assert "residual" not in other.sentences and "9 softmaxes" in other.sentences and not other.formulas


def test_sizes_that_are_symbols_get_a_summary():
    description = Description(trace(lambda x: ops.softmax(x) * x, (sp.Symbol("n"),)), "m")
    assert description.sentences == "It takes 1 softmax and 1 step of arithmetic."
    assert not description.formulas and not description.derivatives(1)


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


def test_a_query_that_is_a_list_of_formulas_is_named_and_not_differentiated():
    manifold = ga.output_manifold(ga.Head(MANY_KEYS, MANY_KEYS**2), "p q").pullback(["u*v", "sin(u)"], "u v")
    assert written(manifold) == r"z=cKq,a=softmax(z),\mu=V^\topa"
    assert "takes 1 list of formulas" in the_map(manifold) and "matrix notation" not in the_map(manifold)


def test_a_users_symbols_stay_out_of_the_lines():
    name = sp.Symbol(r"w\input{x}")
    manifold = ga.output_manifold(lambda x: (MANY_KEYS @ x) ** 2 * name, "u v")
    assert written(manifold) == r"\mu=k(Ax)^\odot2"
    assert manifold.derivation().steps[0].equations[0].right == name
    assert r"\input" not in manifold.derivation().latex()


@pytest.mark.parametrize("notation", ["matrix", "index"])
def test_a_greek_parameter_stands_as_itself_in_the_steps(notation):
    def steps(name, **parameters):
        M = ga.output_manifold(ga.Head(cases.K3, cases.V3, scale=name), "u v")
        return M.subs(parameters).derivation(notation=notation, sections="map").markdown()

    assert re.search(r"z(_j)? = \\beta ", steps("beta")) and r"\mathsf" not in steps("beta")
    assert r"\mathsf{c} &= 2" in steps("beta", beta=2)
    assert r"\mathsf{c} &= \mu" in steps("mu")  # the steps would rename this letter
