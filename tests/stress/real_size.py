"""Heads and stacks of real size, with an oracle of their own: the Gauss equation on arrays of decimals."""

import decimal
from decimal import Decimal
from typing import NamedTuple

import numpy as np

import geomattn as ga

# Keys, coordinates, outputs and layers, with the share of the draws that each has. The oracle sets those.
SIZES = {
    (64, 2, 64, 1): 0.25, (1024, 2, 64, 1): 0.04, (40, 3, 16, 1): 0.2, (40, 5, 16, 1): 0.2,
    (100, 8, 64, 1): 0.1, (100, 16, 64, 1): 0.03, (100, 32, 64, 1): 0.005, (100, 64, 128, 1): 0.001,
    (32, 2, 32, 12): 0.1, (32, 2, 32, 50): 0.024, (24, 5, 20, 6): 0.05,
}  # fmt: skip
_decimals = np.frompyfunc(lambda x: Decimal(repr(float(x))), 1, 1)


class Model(NamedTuple):
    """Gated heads, each of keys, values and gate, on ``origin + x @ directions``. Several are residual."""

    layers: list
    origin: np.ndarray
    directions: np.ndarray

    def manifold(self):
        heads = [ga.Head(keys, values, gate=gate, scale=1) for keys, values, gate in self.layers]
        names = [f"x{a}" for a in range(len(self.directions))]
        function = ga.ResidualStack(heads) if heads[1:] else heads[0]
        return ga.output_manifold(function, names, origin=self.origin, directions=self.directions)

    def truth(self, point, digits):
        """The scalar curvature, the metric, and ℓ²."""
        with decimal.localcontext(prec=digits):
            a, b = np.triu_indices(len(point))
            first = _decimals(self.directions)
            x = [_decimals(self.origin) + _decimals(point) @ first, first, first[a] * 0]
            for layer in self.layers:
                y = _head(x, *map(_decimals, layer), a, b)
                x = [old + new for old, new in zip(x, y)] if self.layers[1:] else y
            metric = (x[1] @ x[1].T).astype(float)
            size = max(1, np.linalg.norm(metric, 2), float(x[0] @ x[0]))
            return float(_scalar_curvature(x[1], x[2], a, b)), metric, size


def draw(random, size=None):
    """A model and a point: ordinary, saturated, or with a metric that is nearly singular."""
    shares = np.array(list(SIZES.values()))
    keys, n, outputs, depth = size or list(SIZES)[random.choice(len(SIZES), p=shares / shares.sum())]
    inputs = outputs if depth > 1 else n
    gain = random.choice([1, 1, 3, 6]) if depth > 1 else 1
    layers = [
        (
            random.normal(size=(keys, inputs)) * gain / np.sqrt(inputs),
            random.normal(size=(keys, outputs)),
            random.normal(size=(outputs, inputs)) / np.sqrt(inputs),
        )
        for _ in range(depth)
    ]
    directions, point = random.normal(size=(n, inputs)) if depth > 1 else np.eye(n), random.normal(size=n)
    trouble = random.choice(["none", "saturated", "directions", "values"])
    if trouble == "saturated":
        point *= 10 ** random.uniform(0.5, 2.3)
    elif trouble == "directions":
        directions[-1] = directions[0] * 0.7 + directions[-1] * 10 ** random.uniform(-9, -1)
    elif trouble == "values":  # they nearly agree, so that their differences are lost
        layers[0][1][:] = layers[0][1][0] + layers[0][1] * 10 ** random.uniform(-9, -1)
        layers[0][2][:] *= 10 ** random.uniform(-9, 0)
    return Model(layers, random.normal(size=inputs), directions), point


def _times(u, v, a, b):
    return [
        u[0] * v[0],
        u[1] * v[0] + u[0] * v[1],
        u[2] * v[0] + u[1][a] * v[1][b] + u[1][b] * v[1][a] + u[0] * v[2],
    ]


def _exp(x, a, b):
    y = np.exp(x[0])
    return [y, y * x[1], y * (x[1][a] * x[1][b] + x[2])]


def _reciprocal(x, a, b):
    y = 1 / x[0]
    return [y, -y * y * x[1], y * y * (2 * y * x[1][a] * x[1][b] - x[2])]


def _linear(x, matrix):
    return [
        part @ matrix if part.any() else np.zeros((*part.shape[:-1], matrix.shape[1]), object) for part in x
    ]


def _head(x, keys, values, gate, a, b):
    powers, odds = _exp(_linear(x, keys.T), a, b), _exp(_linear(x, -gate.T), a, b)
    total = [part.sum(axis=-1, keepdims=True) for part in powers]
    mixed = _times(_linear(powers, values), _reciprocal(total, a, b), a, b)
    return _times(mixed, _reciprocal([1 + odds[0], *odds[1:]], a, b), a, b)


def _scalar_curvature(tangents, seconds, a, b):
    """Row operations make the tangents orthonormal, and the same on both indices take ∂∂μ to that frame."""
    n, frame = len(tangents), tangents.copy()
    form = np.empty((n, n, tangents.shape[1]), object)
    form[a, b] = form[b, a] = seconds
    change = np.eye(n, dtype=int).astype(object)
    for k in range(n):
        if k:
            shares = frame[:k] @ frame[k]
            frame[k], change[k] = frame[k] - shares @ frame[:k], change[k] - shares @ change[:k]
        length = (frame[k] @ frame[k]).sqrt()
        frame[k], change[k] = frame[k] / length, change[k] / length
    half = np.array([np.tensordot(change[k, : k + 1], form[: k + 1], 1) for k in range(n)])
    turned = np.array([change[i, : i + 1] @ half[j, : i + 1] for i, j in zip(a, b)])
    normal = turned - (turned @ frame.T) @ frame
    trace = normal[a == b].sum(axis=0)
    return trace @ trace - ((normal * normal).sum(axis=1) * np.where(a == b, 1, 2).astype(object)).sum()
