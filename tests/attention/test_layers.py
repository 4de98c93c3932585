"""Each layer against the same layer written out in NumPy, on numbers, symbols and jets."""

import numpy as np
import pytest
import sympy
from scipy.special import erf, expit, softmax

import geomattn as ga
from geomattn import ops

draw = np.random.default_rng(0)
K, V, W, G, WQ, WK, WV, CONTEXT, WO = (
    draw.normal(size=shape).round(1)
    for shape in ((4, 3), (4, 3), (3, 3), (3, 3), (3, 2), (3, 2), (3, 3), (3, 3), (6, 3))
)
BIAS, GAIN = np.array([0.5, -1, 2]), np.array([1, 2, 0.5])
MASK = np.array([True, False, True, True])


def head(q, scale=3**-0.5, g=None, mask=True):
    return softmax(np.where(mask, scale * K @ (q if g is None else g @ q), -np.inf)) @ V


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * GAIN + BIAS


def self_attention(x, norm=lambda x: x, mask=True):
    tokens = norm(np.vstack([CONTEXT, x]))
    return softmax(np.where(mask, (tokens @ WK) @ (tokens[-1] @ WQ) / 2**0.5, -np.inf)) @ (tokens @ WV)


def stack(x):
    x = x + self_attention(x)
    return x + head(x)


LAYERS = {
    "head": (ga.Head(K, V), head),
    "scale, metric and mask": (
        ga.Head(K, V, scale=0.3, metric=G, mask=MASK),
        lambda q: head(q, 0.3, G, MASK),
    ),
    "gate": (
        ga.Head(K, V, gate=W, gate_bias=BIAS, gate_strength=0.25),
        lambda q: head(q) * (1 + 0.25 * (expit(W @ q + BIAS) - 1)),
    ),
    "headwise gate": (ga.Head(K, V, gate=W[:1], gate_bias=2), lambda q: head(q) * expit(W[0] @ q + 2)),
    "masked weights": (
        ga.Head(K, V, mask=MASK).weights,
        lambda q: softmax(np.where(MASK, K @ q / 3**0.5, -np.inf)),
    ),
    "self-attention": (ga.SelfAttention(WQ, WK, WV, CONTEXT), self_attention),
    "normed, masked and gated": (
        ga.SelfAttention(WQ, WK, WV, CONTEXT, norm=ga.LayerNorm(gain=GAIN, bias=BIAS), mask=MASK, gate=W),
        lambda x: self_attention(x, layer_norm, MASK) * expit(W @ layer_norm(x)),
    ),
    "blind to itself": (
        ga.SelfAttention(WQ, WK, WV, CONTEXT, mask=[1, 1, 1, 0]),
        lambda x: self_attention(x, mask=[1, 1, 1, 0]),
    ),
    "several heads": (
        ga.MultiHead([ga.Head(K, V), ga.SelfAttention(WQ, WK, WV, CONTEXT)], WO),
        lambda x: np.concatenate([head(x), self_attention(x)]) @ WO,
    ),
    "stack": (ga.ResidualStack([ga.SelfAttention(WQ, WK, WV, CONTEXT), ga.Head(K, V)]), stack),
    "fixed pattern": (
        ga.FixedPattern([0.1, 0.2, 0.3, 0.4], WV, CONTEXT),
        lambda x: np.array([0.1, 0.2, 0.3, 0.4]) @ np.vstack([CONTEXT, x]) @ WV,
    ),
    "mixture": (ga.Mixture(V), lambda a: np.append(1 - a.sum(), a) @ V),
    "rms norm": (ga.RMSNorm(gain=GAIN), lambda x: x / np.sqrt((x * x).mean() + 1e-6) * GAIN),
    "gelu": (ops.gelu, lambda x: x * (1 + erf(x / 2**0.5)) / 2),
    "silu": (ops.silu, lambda x: x * expit(x)),
    "softplus": (ops.softplus, lambda x: np.log1p(np.exp(x))),
    "relu": (ops.relu, lambda x: np.maximum(x, 0)),
    "elementary": (
        lambda x: ops.tanh(x) * ops.sin(x) + ops.cos(x) / ops.sqrt(ops.log(2 + ops.exp(x))),
        lambda x: np.tanh(x) * np.sin(x) + np.cos(x) / np.sqrt(np.log(2 + np.exp(x))),
    ),
}
POINT = np.array([0.3, -0.2, 0.5])
every_layer = pytest.mark.parametrize(("layer", "by_hand"), LAYERS.values(), ids=LAYERS)


@every_layer
def test_on_a_batch_of_numbers(layer, by_hand):
    batch = np.random.default_rng(1).normal(size=(2, 3, 3))
    assert layer(batch) == pytest.approx(np.apply_along_axis(by_hand, -1, batch))


@every_layer
def test_on_symbols(layer, by_hand):
    symbols = sympy.symbols("x y z")
    formulas = list(layer(np.array(symbols)))
    assert not any(formula.has(sympy.Float) for formula in formulas)
    assert [
        float(f.xreplace(dict(zip(symbols, map(sympy.Float, POINT))))) for f in formulas
    ] == pytest.approx(by_hand(POINT))


@every_layer
@pytest.mark.parametrize("backend", ["numpy", "mpmath"])
def test_first_and_second_derivatives(layer, by_hand, backend):
    steps = 1e-4 * np.eye(3)

    def slopes(function, x):
        return np.stack([(function(x + step) - function(x - step)) / 2e-4 for step in steps], axis=-1)

    jacobian, hessian = slopes(by_hand, POINT), slopes(lambda x: slopes(by_hand, x), POINT)
    manifold, points = ga.output_manifold(layer, "x y z"), [POINT] * (20 if backend == "numpy" else 1)
    assert manifold.lambdify("jacobian", backend=backend)(points)[0].astype(float) == pytest.approx(
        jacobian, abs=1e-5
    )
    first_kind = manifold.lambdify("christoffel_first_kind", backend=backend)(points)[0].astype(float)
    assert first_kind == pytest.approx(np.einsum("ia,ibc->abc", jacobian, hessian), rel=1e-4, abs=1e-5)


@every_layer
def test_array_jets_agree_with_the_traced_route(layer, by_hand, monkeypatch):
    points = np.random.default_rng(2).normal(size=(20, 3))
    traced = ga.output_manifold(layer, "x y z").lambdify("christoffel_first_kind")(points)
    monkeypatch.setattr("geomattn.numeric.graph._MAX_WEIGHTS", 0)
    arrays = ga.output_manifold(layer, "x y z").lambdify("christoffel_first_kind")(points)
    assert arrays == pytest.approx(traced, rel=1e-8, abs=1e-9)


def test_symbolic_weights_give_formulas_for_numbers():
    t = sympy.Symbol("t")
    assert list(ga.Head([[0], ["t"]], [[0], [1]], scale=1)([1])) == [sympy.exp(t) / (sympy.exp(t) + 1)]


def test_affine_layers_are_flat_by_theorem():
    for layer in (ga.Mixture(V[:3]), ga.FixedPattern([0.2, 0.3, 0.5], WQ.T, CONTEXT[:2, :2])):
        assert ga.output_manifold(layer, "u v").flatness().method == "affine"


def test_masked_keys_leave_the_weight_manifold():
    masked = ga.Head([[0, 0], [5, 5], [1, 0], [0, 1]], V, mask=MASK)
    assert ga.weight_manifold(masked, "u v").lambdify("gaussian_curvature")([1, 2]) == pytest.approx(0.25)
