"""Random heads, gates, stacks and variants."""

import mpmath
import numpy as np

import geomattn as ga
from geomattn.attention.mobius import MobiusHead
from geomattn.attention.transport import TransportHead
from tests.stress import elementary
from tests.stress.case import NAMES, Case, decimals, induced, magnitude, tangents
from tests.stress.elementary import softmax
from tests.stress.taylor import numbers


def _gate(random, outputs, inputs, size=1.0):
    options = {"gate": decimals(random, random.choice([1, outputs, outputs]), inputs, size=size)}
    if random.random() < 0.4:
        options["gate_bias"] = decimals(random, len(options["gate"]))
    if random.random() < 0.4:
        options["gate_strength"] = random.choice([0, 1e-8, 0.25, 0.5, 1.5])
    return options


def _gated(y, x, options):
    if "gate" not in options:
        return y
    opening = elementary.sigmoid(numbers(options["gate"]) @ x + numbers(options.get("gate_bias", 0)))
    return y * (1 + (opening - 1) * numbers(options.get("gate_strength", 1)))


def _mask(random, count):
    return {"mask": np.arange(count) != random.integers(count)} if random.random() < 0.3 else {}


_NORMS = {None: None, "rms": ga.RMSNorm(), "layer": ga.LayerNorm()}


def _normed(x, norm):
    if norm is None:
        return x
    x, eps = (x, 1e-6) if norm == "rms" else (x - x.sum() / len(x), 1e-5)
    return x * (1 / elementary.sqrt(x @ x / len(x) + numbers(eps)))


def _biases(random, *sizes):
    return {f"b_{x}": decimals(random, size) for x, size in zip("QKV", sizes) if random.random() < 0.5}


def _projected(tokens, matrices, options):
    return [tokens @ numbers(W) + numbers(options.get(f"b_{x}", 0)) for x, W in zip("QKV", matrices)]


def _times(z, w):
    return z[0] * w[0] - z[1] * w[1], z[0] * w[1] + z[1] * w[0]


def _slice(random, dimension, size):
    return {"origin": decimals(random, size), "directions": decimals(random, dimension, size)}


def _moved(x, plane):
    return numbers(plane["origin"]) + x @ numbers(plane["directions"]) if plane else x


class _RandomHead:
    def __init__(self, random, *, gated):
        self.dimension = n = int(random.choice([2, 2, 2, 3]))
        self.unit = 1 / magnitude(random)
        self.plane = _slice(random, n, n + 2) if self.unit == 1 and random.random() < 0.3 else {}
        size, count = n + 2 * bool(self.plane), random.integers(n + 1, n + 4)
        self.outputs = random.integers(n, n + 3) + gated
        self.keys = decimals(random, count, size, size=1 / self.unit)
        if random.random() < 0.15:
            self.keys[-1] = self.keys[0]
        elif random.random() < 0.15:
            self.keys[-1] = self.keys[0] + decimals(random, size, size=1e-8 / self.unit)
        spread = magnitude(random, self.outputs) if random.random() < 0.5 else magnitude(random)
        self.values = decimals(random, count, self.outputs, size=spread)
        self.options = _gate(random, self.outputs, size, 1 / self.unit) if gated else {}
        if random.random() < 0.5:
            self.options["scale"] = random.choice([1, 0.5, 2])
        if random.random() < 0.15:
            self.options["metric"] = decimals(random, size, size)
        if random.random() < 0.15:
            self.options["mask"] = np.arange(count) != random.integers(count)
        self.norm = random.choice([None, "rms", "layer"]) if self.plane else None

    def head(self):
        return ga.Head(self.keys, self.values, norm=_NORMS[self.norm], **self.options)

    def query(self, x):
        return _normed(_moved(x, self.plane), self.norm)

    def weights(self, x):
        query = self.query(x)
        scale = numbers(self.options["scale"]) if "scale" in self.options else 1 / mpmath.sqrt(len(query))
        form = numbers(self.options.get("metric", np.eye(len(query))))
        return softmax(numbers(self.keys)[self.options.get("mask", ...)] @ (form @ query) * scale)

    def output(self, x):
        mixed = self.weights(x) @ numbers(self.values)[self.options.get("mask", ...)]
        return _gated(mixed, self.query(x), self.options)

    def case(self, manifold, metric, **facts):
        return Case(manifold, metric, self.dimension, self.unit, digits=200, **facts)

    def outputs_case(self, covariance, metric, **facts):
        names = NAMES[: self.dimension]
        return self.case(
            lambda: ga.output_manifold(self.head(), names, covariance=covariance, **self.plane),
            metric,
            **facts,
        )


def head(random):
    drawn = _RandomHead(random, gated=False)
    return drawn.outputs_case(None, induced(drawn.output, drawn.dimension))


def gated_head(random):
    drawn = _RandomHead(random, gated=True)
    return drawn.outputs_case(None, induced(drawn.output, drawn.dimension))


def constant_covariance(random):
    """The last variance alone keeps it from being singular, and may be tiny."""
    drawn = _RandomHead(random, gated=random.random() < 0.5)
    factor = random.integers(-3, 4, size=(drawn.outputs, drawn.outputs - 1))
    covariance = factor @ factor.T + np.eye(drawn.outputs) * random.choice([1, 1e-4, 1e-12])

    def precision():
        return np.array((mpmath.matrix(numbers(covariance).tolist()) ** -1).tolist())

    return drawn.outputs_case(covariance, induced(drawn.output, drawn.dimension, precision))


def varying_covariance(random):
    drawn = _RandomHead(random, gated=random.random() < 0.5)
    rates = decimals(random, drawn.outputs, drawn.dimension, size=0.1 / drawn.unit)

    def metric(x):
        mean, logs = drawn.output(x), numbers(rates) @ x
        moves, spreads = tangents(mean, len(x)), tangents(logs, len(x))
        return (moves * elementary.exp(-logs)) @ moves.T + spreads @ spreads.T / 2, mean

    return drawn.outputs_case(lambda x: ga.ops.exp(rates @ x), metric, covariance_varies=True)


def weights(random):
    drawn = _RandomHead(random, gated=False)

    def metric(x):
        shares = drawn.weights(x)
        moves = tangents(shares, len(x))
        return (moves / shares) @ moves.T, []

    names = NAMES[: drawn.dimension]
    return drawn.case(lambda: ga.weight_manifold(drawn.head(), names, **drawn.plane), metric, outputs=0)


def _rope(random, size, count):
    options = {
        "rope": True,
        "base": random.choice([3, 10000]),
        "layout": random.choice(["half", "interleaved"]),
    }
    if random.random() < 0.5:
        options["positions"] = np.cumsum(random.integers(1, 50, size=count))
    return options | ({"rotary_size": 2} if size > 2 and random.random() < 0.3 else {})


def _turned(rows, options):
    rows, pairs = rows.copy(), options.get("rotary_size", rows.shape[1]) // 2
    for row, position in zip(rows, options.get("positions", range(len(rows)))):
        for j in range(pairs):
            pair = [j, j + pairs] if options["layout"] == "half" else [2 * j, 2 * j + 1]
            angle = int(position) * mpmath.power(int(options["base"]), mpmath.mpf(-j) / pairs)
            row[pair] = _times(row[pair], mpmath.cos_sin(angle))
    return rows


class _RandomLayer:
    """Self-attention on a stream of width four, with an output projection."""

    def __init__(self, random):
        size, count = random.choice([2, 2, 4]), random.integers(2, 5)
        self.matrices = [decimals(random, 4, size) for _ in "QK"] + [decimals(random, 4, 3)]
        self.context, self.back = decimals(random, count - 1, 4), decimals(random, 3, 4)
        self.norm = random.choice([None, "rms", "layer"])
        self.options = _biases(random, size, size, 3) | _mask(random, count)
        self.options |= _gate(random, 3, 4) if random.random() < 0.5 else {}
        self.options |= _rope(random, size, count) if random.random() < 0.5 else {}

    def layer(self):
        attention = ga.SelfAttention(*self.matrices, self.context, norm=_NORMS[self.norm], **self.options)
        return ga.MultiHead([attention], self.back)

    def __call__(self, x):
        tokens = np.array([_normed(token, self.norm) for token in [*numbers(self.context), x]])
        queries, keys, values = _projected(tokens, self.matrices, self.options)
        if "rope" in self.options:
            queries, keys = _turned(queries, self.options), _turned(keys, self.options)
        seen = self.options.get("mask", ...)
        mixed = softmax(keys[seen] @ queries[-1] / mpmath.sqrt(keys.shape[1])) @ values[seen]
        return _gated(mixed, tokens[-1], self.options) @ numbers(self.back)


def stack(random):
    layers, plane = [_RandomLayer(random) for _ in range(random.integers(1, 4))], _slice(random, 2, 4)

    def output(x):
        x = _moved(x, plane)
        for layer in layers:
            x = x + layer(x)
        return x

    def manifold():
        return ga.output_manifold(ga.ResidualStack([layer.layer() for layer in layers]), "u v", **plane)

    # Without a norm the logits are quadratic in the token, and grow from layer to layer.
    return Case(manifold, induced(output, 2), 2, reach=10 / 3 ** (len(layers) - 1))


def mobius(random):
    coefficients, keys, values = decimals(random, 4, 2), decimals(random, 2, 4, 1), decimals(random, 2, 4, 2)
    values = values * 10.0 ** random.choice([0, 0, 8])
    score = random.choice(["real", "modulus"])
    options = _mask(random, 4) | (_gate(random, 4, 2) if random.random() < 0.4 else {})
    norm, seen = random.choice([None, None, None, "rms"]), options.get("mask", ...)

    def output(x):
        x = _normed(x, norm)
        a, b, c, d = numbers(coefficients)
        top, bottom = np.array(_times(x, a)) + b, np.array(_times(x, c)) + d
        query = np.array(_times(top, bottom * [1, -1])) / (bottom @ bottom)
        real, imaginary = _times(query[:, None], numbers(keys)[:, seen, 0])
        shares = softmax(real if score == "real" else elementary.sqrt(real * real + imaginary * imaginary))
        return _gated(shares @ np.hstack(numbers(values))[seen], x, options)

    def manifold():
        fixed = {"keys": keys[0] + 1j * keys[1], "values": values[0] + 1j * values[1]}
        layer = MobiusHead(*(coefficients @ [1, 1j]), **fixed, score=score, norm=_NORMS[norm], **options)
        return ga.output_manifold(layer, "u v")

    return Case(manifold, induced(output, 2), 2)


def transport(random):
    matrices, context = [decimals(random, 3, size) for size in (2, 2, 3)], decimals(random, 3, 3)
    rate, plane, gate = decimals(random), _slice(random, 2, 3), decimals(random, 3)
    options = (
        _biases(random, 2, 2, 3) | _mask(random, 4) | (_gate(random, 3, 3) if random.random() < 0.4 else {})
    )
    norm, seen = random.choice([None, None, "rms"]), options.get("mask", ...)

    def output(x):
        tokens = np.array([_normed(token, norm) for token in [*numbers(context), _moved(x, plane)]])
        queries, keys, values = _projected(tokens, matrices, options)
        opening, scores = elementary.sigmoid(tokens @ numbers(gate)), []
        for place, key in enumerate(keys):
            turned = _times(key, mpmath.cos_sin(numbers(rate) * (3 - place)))
            scores.append(queries[-1] @ np.array(turned) * opening[place] * opening[-1] / mpmath.sqrt(2))
        return _gated(softmax(np.array(scores)[seen]) @ values[seen], tokens[-1], options)

    def manifold():
        generator = [[0, -float(rate)], [float(rate), 0]]
        layer = TransportHead(
            *matrices, context, generator=generator, metric_gate=gate, norm=_NORMS[norm], **options
        )
        return ga.output_manifold(layer, "u v", **plane)

    return Case(manifold, induced(output, 2), 2, reach=10)
