"""gated3's scalar curvature from the Gauss equation in mpmath, with derivatives written out by hand."""

from __future__ import annotations

import mpmath
from workloads import K3, V3, W3

PAIRS = ((0, 0), (0, 1), (1, 1))


def two_jet(query):
    """First derivatives [a][i] and second derivatives [pair][i] of the gated output."""
    scores = [mpmath.exp(mpmath.fdot(key, query)) for key in K3]
    total = mpmath.fsum(scores)
    weights = [score / total for score in scores]
    centred = []
    for column in zip(*K3):
        mean = mpmath.fdot(weights, column)
        centred.append([entry - mean for entry in column])
    d_weights = [[w * k for w, k in zip(weights, centred[a])] for a in range(2)]
    dd_weights = []
    for a, b in PAIRS:
        covariance = mpmath.fdot(d_weights[a], centred[b])
        dd_weights.append([d * k - w * covariance for d, k, w in zip(d_weights[a], centred[b], weights)])

    first, second = [[], []], [[], [], []]
    for column, row in zip(zip(*V3), W3):
        y, dy = mpmath.fdot(weights, column), [mpmath.fdot(d, column) for d in d_weights]
        s = 1 / (1 + mpmath.exp(-mpmath.fdot(row, query)))
        ds = s * (1 - s)
        dds = ds * (1 - 2 * s)
        for a in range(2):
            first[a].append(dy[a] * s + y * ds * row[a])
        for pair, (a, b) in enumerate(PAIRS):
            ddy = mpmath.fdot(dd_weights[pair], column)
            second[pair].append(
                ddy * s + (dy[a] * row[b] + dy[b] * row[a]) * ds + y * dds * (row[a] * row[b])
            )
    return first, second


def scalar_curvature(point, digits):
    with mpmath.workdps(digits):
        (du, dv), second = two_jet([mpmath.mpf(x) for x in point])
        e, f, g = mpmath.fdot(du, du), mpmath.fdot(du, dv), mpmath.fdot(dv, dv)
        determinant = e * g - f * f
        if not determinant:
            return float("nan")
        normal_parts = []
        for h in second:
            along_u, along_v = mpmath.fdot(h, du), mpmath.fdot(h, dv)
            x, y = (g * along_u - f * along_v) / determinant, (e * along_v - f * along_u) / determinant
            normal_parts.append([h[i] - x * du[i] - y * dv[i] for i in range(3)])
        uu, uv, vv = normal_parts
        return float(2 * (mpmath.fdot(uu, vv) - mpmath.fdot(uv, uv)) / determinant)


def least_digits(point, is_right):
    """The least precision that is right, and stays right for the next few digits: one hit may be luck."""
    run = 0
    for digits in range(15, 5000):
        run = run + 1 if is_right(scalar_curvature(point, digits)) else 0
        if run == 5:
            return digits - 4
    raise AssertionError(f"no precision gets {point} right")
