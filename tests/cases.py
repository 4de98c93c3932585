"""Named maps whose curvature is known, from the Christoffel formula in mpmath at 100 digits or more."""

import itertools
from pathlib import Path

import numpy as np

import geomattn as ga
from geomattn import ops

SPECS = Path(__file__).parents[1] / "examples" / "specs"

K3 = [[0, 0], [1, 0], [0, 1]]
V3 = [[1, 0, 2], [0, 1, 1], [2, 1, 0]]
W3 = [[1, 0], [0, 1], [1, -1]]
K4 = [[0, 0], [1, 0], [0, 1], [1, 1]]
K43 = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]
V44 = [[1, 0, 2, 1], [0, 1, 1, -1], [2, 1, 0, 0], [1, -1, 1, 2]]
W43 = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, -1, 1]]
CORNERS = list(itertools.product([-1, 1], repeat=2))
GRID = list(itertools.product([-1, 0, 1], repeat=2))
GRID_VALUES = np.array([[a + b, a - b, a * a + b * b, a * a - b * b] for a, b in GRID])
P = (0.3, -0.2)


def head(keys, values, coordinates="u v", covariance=None, **options):
    return ga.output_manifold(
        ga.Head(keys, values, **{"scale": 1, **options}), coordinates, covariance=covariance
    )


def sphere():
    return ga.Manifold([["1", "0"], ["0", "sin(t)^2"]], "t p", domain={"t": (0, "pi")})


def plane(x):
    return ops.stack([x[0], x[1], 1 + x[0] + x[1]])


def gated_affine(strength=1):
    return ga.output_manifold(ga.Gated(plane, W3, gate_strength=strength), "u v")


def gated3(**options):
    return head(K3, V3, gate=W3, **options)


def depth(layers):
    def layer(x):
        return ops.stack([0, 0, (x[:2] * (ops.sigmoid(x[:2]) - 0.5)).sum()])

    return ga.output_manifold(ga.ResidualStack([layer] * layers), "u v", directions=np.eye(2, 3))


def real_arrays():
    with np.load(SPECS / "distilgpt2_head.npz") as arrays:
        return dict(arrays)


def real_head():
    arrays = real_arrays()
    layer = ga.Head(arrays["keys"], arrays["values"])
    return ga.output_manifold(layer, "u v", origin=arrays["query"], directions=arrays["directions"])


def decimal():
    return head(
        [[0.37, -1.21], [0.84, 0.15], [-0.56, 0.93]],
        [[0.5, -0.25, 1.1], [1.3, 0.7, -0.4], [-0.8, 0.6, 0.9]],
        gate=[[0.9, -0.3], [0.2, 1.4], [-1.1, 0.45]],
        scale=None,
    )


def gated_param():
    return ga.output_manifold(["u*sigmoid(a*u)", "v*sigmoid(b*v)", "(1 + u + v)*sigmoid(a*u - b*v)"], "u v")


def after_mobius(x):
    """(2z + i)/(z + 3), by hand."""
    u, v = x
    size = (u + 3) ** 2 + v**2
    moved = ops.stack([2 * u * (u + 3) + (2 * v + 1) * v, (2 * v + 1) * (u + 3) - 2 * u * v]) / size
    return ga.Head(K4, np.eye(4), scale=1)(moved)


FLAT = {
    "ungated3": lambda: head(K3, V3),
    "ungated3, all symbols": lambda: head(
        [[f"k{i}{j}" for j in range(2)] for i in range(3)], [[f"w{i}{j}" for j in range(3)] for i in range(3)]
    ),
    "ungated_3d": lambda: head(K43, V44, "u v w"),
    "gated_affine, strength 0": lambda: gated_affine(0),
    "no gate on the grid": lambda: head(GRID, GRID_VALUES),
    "weights of K4": lambda: ga.weight_manifold(ga.Head(K4, np.eye(4), scale=1), "u v"),
}

# Each has its scalar curvature at some points, and the relative accuracy to which that is recorded.
CURVED = {
    "ungated4": (lambda: head(K4, np.eye(4)), {(0, 0): -8, P: -7.510105566615167}),
    "xor": (
        lambda: head(CORNERS, [[a, b, a * b] for a, b in CORNERS]),
        {(0, 0): -2, P: -2 / (1 + np.tanh(0.3) ** 2 + np.tanh(0.2) ** 2) ** 2},
    ),
    "bowl": (lambda: head(GRID, [[a, b, a * a + b * b] for a, b in GRID]), {(0, 0): 1 / 2}),
    "gated_affine": (gated_affine, {(0, 0): 24 / 49}),
    "gated_affine, strength 1/2": (lambda: gated_affine(0.5), {(0, 0): 0.012929292929292929}),
    "gated3": (gated3, {(0, 0): -0.17492543701528192, P: -2.9759104295553593}),
    "gated3, saturated": (
        gated3,
        {(20, 5): -0.51359900961899771, (40, -40): -8, (400, 1): -1.6377960612400133, (800, -800): -8},
    ),
    "gated3, covariance": (lambda: gated3(covariance=np.diag([1, 4, 9])), {(0, 0): -1.0063239098207659}),
    "gated3, default scale": (lambda: gated3(scale=None), {P: 0.16371863438771932}),
    "headwise": (lambda: head(K3, V3, gate=[[1, -1]]), {P: -1.3616148148959799}),
    "decimal": (decimal, {P: 1.8151241543452462}),
    "gated_param": (lambda: gated_param().subs({"a": 2, "b": 3}), {P: 12.288225784344939}),
    "gated_3d": (
        lambda: head(K43, V44, "u v w", gate=W43),
        {(0, 0, 0): -2504 / 9, (0.3, -0.2, 0.5): -46.714116382797921},
    ),
    "real head": (real_head, {(0, 0): -2.6580952122022942, (0.5, 0.25): 0.12884023694248725}),
    "varying covariance": (lambda: head(K3, V3, covariance="exp(2*u)"), {(0, 0): -0.33723}, 2e-5),
    "constant gate": (lambda: head(GRID, GRID_VALUES * [0.5, 0.25, 0.75, 0.5]), {P: 2.23797}, 3e-6),
    "large values": (
        lambda: head(K3, np.array(V3) * 1e5, gate=W3),
        {P: -2.9759104295553593e-10, (40, -40): -8e-10},
    ),
    "weights of K3": (lambda: ga.weight_manifold(ga.Head(K3, V3, scale=1), "u v"), {P: 0.5, (50, -90): 0.5}),
    "depth 1": (lambda: depth(1), {(0, 0): 1 / 2, (1, 0.5): 0.17339846789131414}),
    "depth 64": (lambda: depth(64), {(0, 0): 64**2 / 2, (1, 0.5): 0.001124127450281843}),
    "mobius": (lambda: ga.output_manifold(after_mobius, "u v"), {P: -7.7442648929570559}),
}
