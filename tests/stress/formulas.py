"""Random maps and metrics given by formulas, flat ones in disguise among them."""

from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import sympy

import geomattn as ga
from tests.stress import elementary
from tests.stress.case import NAMES, Case, induced

IN_SYMPY = SimpleNamespace(
    sin=sympy.sin,
    cos=sympy.cos,
    tanh=sympy.tanh,
    sqrt=sympy.sqrt,
    exp=sympy.exp,
    log=sympy.log,
    sigmoid=lambda x: 1 / (1 + sympy.exp(-x)),
    softplus=lambda x: sympy.log(1 + sympy.exp(x)),
)
# Each takes a library of functions: geomattn.ops, SymPy's, or the oracle's.
_BENDS = (
    lambda f, x: x * x,
    lambda f, x: f.sin(x),
    lambda f, x: f.cos(x),
    lambda f, x: f.tanh(x),
    lambda f, x: f.sigmoid(x),
    lambda f, x: x * f.sigmoid(x),
    lambda f, x: f.softplus(x),
    lambda f, x: f.exp(x / 8),
    lambda f, x: f.sqrt(1 + x * x),
    lambda f, x: f.log(1 + x * x),
    lambda f, x: 1 / (2 + x * x),
)


def _fraction(random):
    return Fraction(int(random.choice([-3, -2, -1, 1, 2, 3])), int(random.choice([1, 2, 10])))


def _ridge(random, dimension):
    """A nonlinear function of one direction."""
    bend, size = _BENDS[random.integers(len(_BENDS))], _fraction(random)
    direction = [_fraction(random) for _ in range(dimension)]
    return lambda f, x: bend(f, sum(x[a] * direction[a] for a in range(dimension))) * size


def _chart(random, dimension):
    ridges = [_ridge(random, dimension) for _ in range(dimension)]
    return lambda f, x: [x[a] + ridge(f, x) for a, ridge in enumerate(ridges)]


def _map_case(random, function, dimension, **facts):
    """The package gets it as a Python function, as SymPy formulas, or as the metric that it induces."""
    form, symbols = random.choice(["function", "formulas", "metric"]), sympy.symbols(NAMES[:dimension])

    def manifold():
        if form == "function":
            return ga.output_manifold(lambda x: function(ga.ops, x), symbols)
        formulas = function(IN_SYMPY, symbols)
        if form == "formulas":
            return ga.output_manifold(formulas, symbols)
        jacobian = sympy.Matrix(formulas).jacobian(symbols)
        return ga.Manifold(jacobian.T * jacobian, symbols)

    of_map = induced(lambda x: np.array(function(elementary, x)), dimension)
    metric = (lambda x: (of_map(x)[0], [])) if form == "metric" else of_map
    return Case(
        manifold, metric, dimension, reach=100, digits=120, outputs=0 if form == "metric" else None, **facts
    )


def formula_map(random):
    n = int(random.choice([2, 2, 3]))
    chart, ridges = (
        _chart(random, n),
        [[_ridge(random, n) for _ in "ab"] for _ in range(random.integers(1, 3))],
    )
    return _map_case(random, lambda f, x: [*chart(f, x), *(a(f, x) * b(f, x) for a, b in ridges)], n)


def _developable(random):
    """A flat surface in three or four dimensions."""
    profile = _ridge(random, 1)
    shapes = (
        lambda f, y: [f.cos(y[0]), f.sin(y[0]), y[1]],
        lambda f, y: [y[0], profile(f, y), y[1]],
        lambda f, y: [y[1] * f.cos(y[0]), y[1] * f.sin(y[0]), y[1] * 2],
        lambda f, y: [f.cos(y[0]), f.sin(y[0]), y[1], profile(f, y[1:])],
        lambda f, y: [y[0] + y[1], y[0] - y[1], y[0] * 3],
    )
    return shapes[random.integers(len(shapes))]


def hidden_flat(random):
    shape, chart = _developable(random), _chart(random, 2)
    return _map_case(random, lambda f, x: shape(f, chart(f, x)), 2, is_flat=True)


def nearly_flat(random):
    """A saddle of height 1e-15 in a new direction, which gives a curvature near 1e-30."""
    shape, chart = _developable(random), _chart(random, 2)
    saddle = Fraction(1, 10**15)
    return _map_case(random, lambda f, x: [*shape(f, chart(f, x)), x[0] * x[1] * saddle], 2, is_flat=False)


def given_metric(random):
    """A sum of n squares with any signs, of which one may be tiny: then the metric is nearly singular."""
    n = int(random.choice([2, 2, 2, 3, 3, 4]))
    signs = [Fraction(int(sign)) for sign in random.choice([1, 1, 1, -1], size=n)]
    signs[-1] *= Fraction(10) ** -int(random.choice([0, 0, 6, 12, 16]))
    size = Fraction(10) ** int(random.choice([0, 0, 0, -8, 8]))
    frame = np.triu(random.integers(-2, 3, size=(n, n)), 1) + np.eye(n, dtype=int)
    frame = frame[:, random.permutation(n)].tolist()
    ridges = [_ridge(random, n) for _ in range(n)]

    def metric(f, x):
        lengths = [(1 + ridge(f, x) ** 2) * sign * size for ridge, sign in zip(ridges, signs)]
        return [
            [sum(length * (row[a] * row[b]) for length, row in zip(lengths, frame)) for b in range(n)]
            for a in range(n)
        ]

    symbols = sympy.symbols(NAMES[:n])
    return Case(
        lambda: ga.Manifold(metric(IN_SYMPY, symbols), symbols),
        lambda x: (metric(elementary, x), []),
        n,
        reach=30,
        digits=150,
        order=0,
        outputs=0,
    )
