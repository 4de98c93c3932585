"""The true geometry of a case at a point: the Christoffel formula, at a precision that has proved enough."""

import contextlib
import itertools
from dataclasses import dataclass

import mpmath
import numpy as np

from tests.oracle import christoffel_formula
from tests.stress.taylor import MAX_EXPONENT, Taylor, lifted, variables


@dataclass
class Truth:
    """Rounding noise has been set to zero. Where the metric is singular there is no curvature."""

    metric: np.ndarray
    squared_length: mpmath.mpf
    scalar: mpmath.mpf | None
    riemann: dict


def largest_exponent(case, point):
    Taylor.largest_exponent = 0
    with mpmath.workdps(30), contextlib.suppress(OverflowError):
        case.metric(np.array([lifted(x) for x in point]))
    return Taylor.largest_exponent


def truth(case, point, axes):
    """On the slice through the point along some axes."""
    # A determinant holds up to n squared weights, each as small as e^−x, beside terms near 1.
    digits = case.digits + int(min(largest_exponent(case, point), MAX_EXPONENT) * (len(axes) + 1))
    with mpmath.workdps(digits):
        rough = _once(case, point, axes)
    with mpmath.workdps(digits + 40):
        fine = _once(case, point, axes)
        known = {key: _settled(rough[key], fine[key]) for key in fine.keys() & rough.keys()}
    n = len(axes)
    metric = np.array([[known[a, b] for b in range(n)] for a in range(n)])
    if not known["determinant"] or "scalar" not in known:
        return Truth(metric, known["length"], None, {})
    riemann = {index: known[index] for index in itertools.product(range(n), repeat=4)}
    return Truth(metric, known["length"], known["scalar"], riemann)


def _settled(rough, fine):
    """A true value keeps its digits as the precision rises, and noise does not."""
    return fine if abs(rough - fine) <= abs(fine) * mpmath.mpf("1e-15") else mpmath.mpf(0)


def _once(case, point, axes):
    full, mean = case.metric(variables(point))
    span = range(len(axes))

    def matrix(*by):
        rows = [[lifted(full[a][b]) for b in axes] for a in axes]
        for c in by:
            rows = [[entry.partial(axes[c]) for entry in row] for row in rows]
        return mpmath.matrix([[entry.value for entry in row] for row in rows])

    g = matrix()
    values = {(a, b): g[a, b] for a in span for b in span}
    values["length"] = mpmath.fsum(lifted(x).value ** 2 for x in mean)
    values["determinant"] = _determinant(g.tolist())
    second = {pair: matrix(*pair) for pair in itertools.combinations_with_replacement(span, 2)}
    try:
        values["scalar"], mixed, _ = christoffel_formula(g, [matrix(a) for a in span], second)
    except (ZeroDivisionError, TypeError):  # how mpmath says that a matrix is singular
        return values
    return values | {(a, *rest): mpmath.fsum(g[a, e] * mixed[e, *rest] for e in span) for a, *rest in mixed}


def _determinant(rows):
    if len(rows) == 1:
        return rows[0][0]
    minors = (_determinant([row[:c] + row[c + 1 :] for row in rows[1:]]) for c in range(len(rows)))
    return mpmath.fsum((-1) ** c * rows[0][c] * minor for c, minor in enumerate(minors))
