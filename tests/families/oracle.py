"""Expectations by scipy.stats' own densities and scipy.integrate, which share no code with the families."""

import functools
import itertools

import numpy as np
from scipy import integrate

from geomattn import families

LINE, POSITIVE, UNIT = ("-inf", "inf"), (0, "inf"), (0, 1)
NORMAL = "-(x - m)^2/(2*s^2) - log(s) - log(2*pi)/2"


@functools.cache
def family(name, *arguments):
    return getattr(families, name)(*arguments)


def _log(frozen, x):
    return frozen.logpdf(x) if hasattr(frozen.dist, "pdf") else frozen.logpmf(x)


def expect(frozen, function):
    """The mean of each row of ``function(x)``."""
    if hasattr(frozen.dist, "pmf"):
        x = np.arange(frozen.support()[0], frozen.isf(1e-15) + 1)
        return function(x) @ frozen.pmf(x)
    # Tanh-sinh in the probability, on each side of the median.
    t = np.linspace(-2.9, 2.9, 401)
    u = 0.5 / (1 + np.exp(np.pi * np.sinh(t)))
    weights = u * (1 - 2 * u) * np.pi * np.cosh(t)
    return sum(integrate.trapezoid(function(x) * weights, t) for x in (frozen.ppf(u), frozen.isf(u)))


def score_moments(freeze, point, order=2):
    point, n = np.array(point, dtype=float), len(point)
    pairs = [(freeze(*(point + step)), freeze(*(point - step))) for step in 1e-6 * np.eye(n)]

    def products(x):
        scores = np.array([(_log(up, x) - _log(down, x)) / 2e-6 for up, down in pairs])
        return np.array([scores[list(i)].prod(axis=0) for i in itertools.product(range(n), repeat=order)])

    return expect(freeze(*point), products).reshape((n,) * order)


def divergence(freeze, p, q):
    first, second = freeze(*p), freeze(*q)
    return expect(first, lambda x: _log(first, x) - _log(second, x))
