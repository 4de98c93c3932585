"""Maps for all sizes, each with a function of its arrays, so that it also runs on numbers."""

import functools
import inspect
import re
import types

import numpy as np
from scipy.special import erf, logsumexp, softmax

import geomattn as ga
from tests.test_docs import ROOT, blocks

SHAPES = {
    **{"K": "N d", "K2": "N d", "V": "N m", "W": "m d", "b": "m", "w": "d", "G": "d d", "distances": "N"},
    **{"W_down": "m r", "W_key": "r d", "W_value": "r m", "gain": "d", "shift": "d", "context": "N d"},
    **{
        "W_Q": "d r",
        "W_K": "d r",
        "W_V": "d m",
        "b_Q": "r",
        "W_O": "2*m m",
        "pattern": "N+1",
        "cos": "N d",
        "sin": "N d",
    },
}


@functools.cache
def page():
    """The names of docs/variants.md. Its own test computes the verdicts."""
    scope = {}
    for block in blocks((ROOT / "docs" / "variants.md").read_text(encoding="utf-8")):
        exec(
            "\n".join(x for x in block.split("\n") if not re.match(r"verdicts\(|whole|ga\.output", x)), scope
        )
    return scope


def from_page(name, **outer):
    """The page's own function, with these arrays in place of those that it reads from outside."""

    scopes = {}

    def variant(q, K=None, V=None, **arrays):
        function, scope = page()[name], scopes.setdefault(name, dict(page()))
        scope.update({key: arrays[other] for key, other in outer.items()})
        return types.FunctionType(function.__code__, scope, argdefs=function.__defaults__)(q, K, V)

    variant.__name__, variant.arrays = name, [*"KV"[name == "latent" :], *outer.values()]
    return variant


# The page makes an array from len(K) in these two. Here that array is an argument.
def differential(q, K, K2, V):
    return (softmax(K @ q) - 0.8 * softmax(K2 @ q)) @ V


def alibi(q, K, V, distances):
    return softmax(K @ q - 0.5 * distances) @ V


def rope_by_halves(q, K, K2, V, cos, sin):
    turned = np.concatenate([cos * K - sin * K2, sin * K + cos * K2], axis=1)
    half = K.shape[1]
    query = np.concatenate([q, q**2])
    return softmax(turned[:, :half] @ query[:half] + turned[:, half:] @ query[half:]) @ V


def by_hand(q, K, V):
    scores = np.einsum("jd,d->j", K, q) / np.sqrt(K.shape[-1])
    powers = np.exp(scores - scores.max())
    return powers @ V / powers.sum()


def functions(q, W, K, b):
    u = W @ q + b
    return u * (1 + erf(u / np.sqrt(2))) + np.log1p(u**2) * logsumexp(K @ q) + np.abs(np.sin(u) + 2) ** 1.5


def cross_attention(q, K, V, context):
    return softmax((context * q) @ K.T, axis=-1).mean(0) @ V


def gated(q, K, V, W, b):
    return ga.Head(K, V, gate=W, gate_bias=b, gate_strength=0.5)(q)


def one_gate_and_a_form(q, K, V, w, G):
    return ga.Head(K, V, gate=w, metric=G)(q)


def rms_normed(q, K, V, W, gain):
    return ga.Head(K, V, gate=W, norm=ga.RMSNorm(gain=gain, eps=0.5))(q)


def self_attention(q, W_Q, W_K, W_V, context, b_Q, b, W):
    return ga.SelfAttention(W_Q, W_K, W_V, context, b_Q=b_Q, b_V=b, gate=W)(q)


def normed_self_attention(q, W_Q, W_K, W_V, context, gain, shift, W):
    norm = ga.LayerNorm(gain=gain, bias=shift, eps=0.5)
    return ga.SelfAttention(W_Q, W_K, W_V, context, norm=norm)(q) + W @ q


def all_tokens_move(q, W_Q, W_K, W_V, context):
    return np.mean(ga.SelfAttention(W_Q, W_K, W_V).forward(context * q), axis=0)


def two_heads(q, K, K2, V, W_O):
    return ga.MultiHead([ga.Head(K, V), ga.Head(K2, V)], W_O)(q)


def heads_side_by_side(q, K, K2, V):
    return ga.MultiHead([ga.Head(K, V), ga.Head(K2, V)])(q)


def gated_pattern(q, pattern, W_V, context, W):
    return ga.Gated(ga.FixedPattern(pattern, W_V, context), W)(q)


def stack(q, K, K2, context, G, W):
    layers = [ga.Head(K, context, gate=G), ga.Head(K2, context)]
    return np.tanh(W @ ga.ResidualStack(layers)(q))


MANUAL = [
    *map(from_page, ["standard", "sigmoid", "relu_squared", "sink", "linear", "soft_capped", "qk_normed"])
]
MANUAL += [
    from_page("latent", W_down="W_down", W_key="W_key", W_value="W_value"),
    from_page("swiglu", W_gate="W"),
]
MANUAL += [differential, alibi, rope_by_halves]
OTHERS = [by_hand, functions, cross_attention, gated, one_gate_and_a_form, rms_normed, self_attention]
OTHERS += [normed_self_attention, all_tokens_move, two_heads, heads_side_by_side, gated_pattern, stack]


def symbolic(variant):
    names = getattr(variant, "arrays", None) or list(inspect.signature(variant).parameters)[1:]
    return {name: ga.symbolic_array(name, SHAPES[name]) for name in names}


def general(variant, **options):
    arrays = symbolic(variant)
    return ga.general_manifold(lambda q: variant(q, **arrays), "d", **options)


def drawn(variant, random, **sizes):
    def size(expression):
        return int(expression.xreplace({x: sizes[x.name] for x in expression.free_symbols}))

    arrays = symbolic(variant)
    return {name: random.normal(size=[*map(size, x.shape)]).round(2) for name, x in arrays.items()}
