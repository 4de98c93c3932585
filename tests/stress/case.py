"""A random manifold, written twice: for the package, and by hand for the oracle."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

NAMES = ("u", "v", "w", "t")


@dataclass
class Case:
    """``metric(x, **values)`` takes Taylor coordinates to the metric, and the functions it comes from."""

    manifold: Callable
    metric: Callable
    dimension: int
    # Near points are of size ``unit``, and far ones up to ``reach`` times that.
    unit: float = 1.0
    reach: float = 300.0
    digits: int = 60
    is_flat: bool | None = None
    # How many derivatives of those functions the metric holds, and how many of them are the output.
    order: int = 1
    outputs: int | None = None
    covariance_varies: bool = False
    values: dict = field(default_factory=dict)
    largest_exponent: float = 2250
    # Only for a case from the grammar: the call that builds it, and its metric once SymPy has read the text.
    source: str | None = None
    metric_in_sympy: Callable | None = None


def decimals(random, *shape, size=1.0):
    """Two or three digits each, times a power of ten, so that sums of them are short too."""
    digits = np.rint(random.normal(size=shape) * 100)
    exponents = np.broadcast_to(np.rint(np.log10(size)) - 2, shape)
    return np.reshape([float(f"{d:.0f}e{e:.0f}") for d, e in zip(digits.flat, exponents.flat)], shape)


def magnitude(random, *shape):
    """Mostly 1, and otherwise anything from 1e-8 to 1e8."""
    return 10.0 ** (random.integers(-8, 9, size=shape) * (random.random() < 0.3))


def tangents(mean, dimension):
    return np.array([[x.partial(a) for x in mean] for a in range(dimension)])


def induced(function, dimension, precision=None):
    """JᵀΣ⁻¹J"""

    def metric(x):
        mean = function(x) + 0 * x[0]
        moves = tangents(mean, dimension)
        return moves @ (moves.T if precision is None else precision() @ moves.T), mean

    return metric
