"""The options that the four heads share, against each head written out in NumPy."""

import json
import pickle

import numpy as np
import pytest
import sympy
from scipy.special import expit, softmax

import geomattn as ga
from geomattn import ops
from tests.attention.differences import scalar_curvature
from tests.attention.variants import reported_curvature

draw = np.random.default_rng(0)
WQ, WK, WV, GATE, TOKENS, KEYS, VALUES = draw.normal(size=(7, 4, 4)).round(1) / 2
BQ, BK, BV, GATE_BIAS, ORIGIN = draw.normal(size=(5, 4)).round(1)
DIRECTIONS = draw.normal(size=(2, 4)).round(1)
PROJECTIONS = {"W_Q": WQ, "W_K": WK, "W_V": WV, "context": TOKENS[:3], "b_Q": BQ, "b_K": BK, "b_V": BV}
MOBIUS = {"a": 2, "b": "i", "c": 1, "d": 3}
POSITIONS = np.array([0, 2, 3, 7])


def as_complex(rows):
    return rows[..., :2] + 1j * rows[..., 2:]


def as_text(rows):
    return [[f"{z.real} + {z.imag}*i" for z in row] for row in as_complex(rows)]


# Each of these takes the normed tokens, the moving one last, and gives its scores and the values.


def fixed_keys(tokens):
    return KEYS @ tokens[-1] / 2, VALUES


def projected(first=(), second=(), base=10000, positions=(0, 1, 2, 3)):
    """RoPE turns each pair (first[j], second[j]) as a complex number."""
    first, second = list(first), list(second)

    def turned(rows):
        rates = float(base) ** (-np.arange(len(first)) / max(len(first), 1))
        pairs = (rows[:, first] + 1j * rows[:, second]) * np.exp(1j * np.outer(positions, rates))
        rows[:, first], rows[:, second] = pairs.real, pairs.imag
        return rows

    return lambda tokens: (turned(tokens @ WK + BK) @ turned(tokens @ WQ + BQ)[-1] / 2, tokens @ WV + BV)


def mobius(rule, is_fixed):
    def scores_and_values(tokens):
        rho = as_complex(tokens[-1])
        scores = as_complex(KEYS if is_fixed else tokens) @ ((2 * rho + 1j) / (rho + 3)) / np.sqrt(2)
        return rule(scores), VALUES if is_fixed else tokens

    return scores_and_values


FIXED = MOBIUS | {"keys": as_text(KEYS), "values": as_text(VALUES)}
MOVING = MOBIUS | {"context": as_text(TOKENS[:3])}
# name: (the table of a spec file, its arguments, the same by hand)
HEADS = {
    "head": ("head", {"keys": KEYS, "values": VALUES}, fixed_keys),
    "biases": ("self_attention", PROJECTIONS, projected()),
    "rope": ("self_attention", PROJECTIONS | {"rope": True}, projected([0, 1], [2, 3])),
    "interleaved": (
        "self_attention",
        PROJECTIONS | {"rope": True, "layout": "interleaved", "base": 7, "positions": POSITIONS},
        projected([0, 2], [1, 3], 7, POSITIONS),
    ),
    "partial rope": ("self_attention", PROJECTIONS | {"rope": True, "rotary_size": 2}, projected([0], [1])),
    "transport": (
        "transport",
        PROJECTIONS | {"transport": "rope", "rotary_size": 2, "positions": POSITIONS},
        projected([0], [1], positions=POSITIONS),
    ),
    "mobius, fixed": ("mobius", FIXED, mobius(np.real, True)),
    "mobius, moving": ("mobius", MOVING | {"score": "modulus"}, mobius(np.abs, False)),
    "mobius, separate": ("mobius", MOVING | {"score": "separate"}, mobius(lambda s: s, False)),
}
CLASSES = {
    "head": ga.Head,
    "self_attention": ga.SelfAttention,
    "mobius": ga.MobiusHead,
    "transport": ga.TransportHead,
}
MASKS = {"a masked key": [True, False, True, True], "blind to itself": [True, True, True, False]}
GATED = {"gate": GATE, "gate_bias": GATE_BIAS, "gate_strength": 0.75}
every_head = pytest.mark.parametrize("name", HEADS)
every_mask = pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)


def build(name, kind=None, **options):
    table, arguments, _ = HEADS[name]
    return (kind or CLASSES[table])(**arguments | options)


def mixed(weights, values):
    output = weights @ as_complex(values)
    return np.concatenate([output.real, output.imag])


def by_hand(name, mask, x):
    """The weights and the output, with RMSNorm and GATED."""
    tokens = np.vstack([TOKENS[:3], x])
    tokens = tokens / np.sqrt((tokens**2).mean(-1, keepdims=True) + 1e-6)
    scores, values = HEADS[name][2](tokens)
    real, imaginary = (softmax(np.where(mask, part, -np.inf)) for part in (scores.real, scores.imag))
    is_complex = np.iscomplexobj(scores)
    output = mixed(real + 1j * imaginary * is_complex, values)
    gate = 1 + 0.75 * (expit(GATE @ tokens[-1] + GATE_BIAS) - 1)
    return np.stack([real, imaginary]) if is_complex else real, output * gate


@every_head
@every_mask
def test_mask_norm_and_gate(name, mask):
    head, batch = build(name, mask=mask, norm=ga.RMSNorm(), **GATED), np.stack([ORIGIN, BQ])
    weights, outputs = map(np.array, zip(*(by_hand(name, mask, x) for x in batch)))
    assert head.weights(batch) == pytest.approx(weights)
    assert head(batch) == pytest.approx(outputs)


@every_head
def test_the_options_in_a_spec_file(name, tmp_path):
    (table, arguments, _), mask = HEADS[name], MASKS["a masked key"]
    options = arguments | GATED | {"mask": mask, "norm": "rms_norm"}
    if "b_V" in options:
        np.savetxt(tmp_path / "bias.csv", BV)
        options["b_V"] = "bias.csv"
    spec = {"coordinates": "u v", "origin": ORIGIN, "directions": DIRECTIONS, table: options}
    (tmp_path / "spec.json").write_text(json.dumps(spec, default=np.ndarray.tolist))
    expected = scalar_curvature(lambda p: by_hand(name, mask, ORIGIN + p @ DIRECTIONS)[1], [0.3, -0.2])
    assert reported_curvature(tmp_path / "spec.json", "0.3,-0.2") == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", ["rope", "transport", "mobius, fixed", "mobius, moving"])
def test_masked_keys_leave_the_weight_manifold(name):
    """Three weights fill an octant of a sphere of radius 2."""
    head = build(name, mask=MASKS["a masked key"])
    manifold = ga.weight_manifold(head, "u v", origin=ORIGIN, directions=DIRECTIONS)
    assert manifold.lambdify("gaussian_curvature")([0.3, -0.2]) == pytest.approx(1 / 4)


def sequence(name):
    return (TOKENS[:, :2], TOKENS[:, 2:]) if "mobius" in name else (TOKENS,)


@pytest.mark.parametrize("name", list(HEADS)[1:])
@every_mask
def test_the_last_row_of_a_sequence_is_the_map(name, mask):
    weights, output = by_hand(name, mask, TOKENS[3])
    options = {"norm": ga.RMSNorm(), **GATED}
    for head, given in ((build(name, mask=mask, **options), None), (build(name, **options), mask)):
        assert head.forward(*sequence(name), mask=given)[-1] == pytest.approx(output)
        assert head.pattern(*sequence(name), mask=given)[..., -1, :] == pytest.approx(weights)


@pytest.mark.parametrize("name", ["rope", "transport", "mobius, moving"])
def test_a_mask_for_each_row_combines_with_causal(name):
    head, window = build(name), ~np.tri(4, k=-2, dtype=bool)
    kept = head.pattern(*sequence(name)) * window * np.tri(4)
    found = head.pattern(*sequence(name), mask=window, causal=True)
    assert found == pytest.approx(kept / kept.sum(-1, keepdims=True))


@pytest.mark.parametrize("name", ["head", "biases", "transport", "mobius, fixed"])
def test_overridden_weights_need_not_obey_the_mask_or_sum_to_one(name):
    class Sigmoids(CLASSES[HEADS[name][0]]):
        def weights(self, x):
            return ops.sigmoid(x)

    head = build(name, Sigmoids, mask=MASKS["a masked key"])
    values = HEADS[name][2](np.vstack([TOKENS[:3], ORIGIN]))[1]
    assert head(ORIGIN) == pytest.approx(expit(ORIGIN) @ values)
    assert ga.output_manifold(head, "a b c d").rank() == 4


@every_head
def test_bounds_hold_at_samples(name):
    head = build(name, mask=[True, False, True, False], gate=0 * GATE, gate_bias=GATE_BIAS)
    outputs = head(np.random.default_rng(1).normal(size=(30, 4)))
    hull = np.linalg.matrix_rank(outputs - outputs[0], tol=1e-9)
    if "context" in HEADS[name][1] and "mobius" in name:
        assert head.hull_bound({}) is head.rank_bound({}) is None
    else:
        assert head.hull_bound({}) == head.rank_bound({}) == hull == 1
        assert ga.MultiHead([head, head]).hull_bound({}) == 2
    assert build(name, gate=GATE).hull_bound({}) is None


def test_bounds_read_the_parameters():
    t = sympy.Symbol("t")
    head = ga.SelfAttention(
        np.eye(2), np.eye(2), [[1, 2], [2, t]], [[1, 0]], gate=np.eye(2), gate_strength=t - 4
    )
    assert (head.hull_bound({}), head.rank_bound({})) == (None, 2)
    assert (head.hull_bound({t: sympy.Integer(4)}), head.rank_bound({t: sympy.Integer(4)})) == (1, 1)


def test_a_subclass_may_state_a_bound_through_its_parent():
    class Doubled(ga.Head):
        def __call__(self, query):
            return 2 * super().__call__(query)

        def hull_bound(self, parameters):
            return super().hull_bound(parameters)

    assert ga.output_manifold(Doubled(KEYS[:3, :2], VALUES[:3]), "u v").flatness().method == "hull"


def test_a_manifold_of_a_mobius_head_keeps_its_bounds_and_not_the_head():
    real, imaginary, values = np.random.default_rng(2).normal(size=(3, 30, 6))
    head = ga.MobiusHead(2, "i", 1, 3, keys=real + 1j * imaginary, values=values + 1j * real, score="modulus")
    stored = pickle.dumps(ga.output_manifold(head, sympy.symbols("x:12")))
    assert b"MobiusHead" not in stored
    assert pickle.loads(stored).rank() == 11


def test_rope_is_exact():
    head = ga.SelfAttention(
        *[np.eye(4)] * 3, [[0, 1, 0, 0]], rope=True, base="B", positions=["n", "m"], scale=1
    )
    B, m, n = sympy.symbols("B m n")
    other, own = head.weights([0, 1, 0, 0])
    assert sympy.simplify(other / own - sympy.exp(sympy.cos((m - n) / sympy.sqrt(B)) - 1)) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: build("biases", b_K=[1, 2]), "b_K has 2 entries, but W_K has 4 columns"),
        (lambda: build("biases", base=100), "base has no effect without RoPE"),
        (lambda: build("biases", positions=POSITIONS), "positions has no effect without RoPE"),
        (lambda: build("biases").forward(TOKENS, POSITIONS), "positions has no effect without RoPE"),
        (lambda: build("biases", rope="half"), "rope must be True or False"),
        (lambda: build("rope", layout="halves"), "layout 'halves'"),
        (lambda: build("rope", rotary_size=3), "rotary_size must be even"),
        (lambda: build("rope", rotary_size=6), "to the head size 4"),
        (lambda: build("rope", positions=[0, 1]), "positions is for 2 tokens, but there are 4"),
        (lambda: build("rope", positions=np.ones((4, 2))), "positions are 2-D"),
        (lambda: build("transport", transport="pateso"), "rotary_size has no effect"),
        (lambda: build("head", norm="rms"), "norm must be a function"),
        (lambda: build("head", norm=lambda x: x[:2])(ORIGIN), "must keep the size"),
        (lambda: build("mobius, fixed", mask=[True]), "an entry for each key"),
        (lambda: build("transport", gate_bias=1), "there is no gate"),
        (lambda: build("rope", mask=[1, 0, 1, 1]).forward(TOKENS[:2]), r"mask has shape \(4,\)"),
        (lambda: build("rope").forward(TOKENS, mask=[0, 1, 1, 1], causal=True), "fully masked row"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ga.GeomattnError, match=message):
        call()
