"""Numerical expectations over one variable, with an estimate of their error.

No window is assumed. The support is cut at its ends, at the peaks of the density and at any hints, and each
stretch is integrated in the logarithm of the distance from its cut. That sees every scale that a float can,
so narrow peaks, singular ends and heavy tails are all the same case. All rows of an integrand are evaluated
at all nodes in one call, which SciPy's ``quad`` and ``quad_vec`` cannot do.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Function = Callable[[Array], Array]
Weighted = Callable[[Array, Array | float], Array]

EPSILON = float(np.finfo(float).eps)
_LOG_REACH = 690.0
_NEGLIGIBLE = 1e-19
_TOLERANCE = 1e-14
_MOST_PANELS = 4000
_MOST_PEAKS = 16
_MOST_TERMS = 2**21
_FIRST_EXTRAPOLATED = 2**16


def _lobatto(count: int) -> tuple[Array, Array]:
    legendre = np.polynomial.Legendre.basis(count - 1)
    nodes = np.concatenate([[-1.0], legendre.deriv().roots().real, [1.0]])
    nodes[1:-1] -= legendre.deriv()(nodes[1:-1]) / legendre.deriv(2)(nodes[1:-1])
    return nodes, 2 / (count * (count - 1) * legendre(nodes) ** 2)


# The coarse rule has nodes at the ends of a panel, so that an edge there cannot hide from both.
_COARSE, _FINE = _lobatto(13), np.polynomial.legendre.leggauss(19)


class Estimate(NamedTuple):
    r"""A numerical result $v \pm e$, with an estimate $e$ of its absolute error, entry by entry.

    The error is an estimate, not a bound, so nothing is proved by it.

    Examples
    --------
    >>> from geomattn.families import normal
    >>> value, error = normal().estimate("gaussian_curvature", [50, 1])
    >>> bool(abs(value + 0.5) <= error < 1e-6)
    True
    """

    value: Any
    error: Any


@dataclass(frozen=True)
class Measure:
    """A density on an interval, on the integers in it, or on the listed ``values``.

    One that ``is_from_library`` was normalised by SciPy or SymPy, and not by the user. One that
    ``is_circular`` repeats itself beyond its ends.
    """

    log_density: Function
    low: float
    high: float
    discrete: bool
    hints: Array
    values: Array | None = None
    is_from_library: bool = False
    is_circular: bool = False


def expectations(measure: Measure, integrand: Function, *, steering: int) -> tuple[Estimate, Estimate]:
    """The total mass, and the integral against it of each row of ``integrand(x)``.

    The first ``steering`` rows decide where nodes go. The rest may be rough, and are only summed.
    """

    def weighted(x: Array, log_step: Array | float) -> Array:
        weight = np.exp(measure.log_density(x) + log_step)
        rows = np.vstack([np.ones_like(x), integrand(x)])
        return np.where(weight == 0, 0.0, rows * weight)

    with np.errstate(all="ignore"):
        if measure.values is not None:
            terms = weighted(measure.values, 0.0)
            value, error, size = terms.sum(axis=1), 0.0 * terms[:, 0], np.abs(terms).sum(axis=1)
        else:
            value, error, size = (_sum if measure.discrete else _integrate)(measure, weighted, steering + 1)
        # Mass that is missing, or rounding in the density, shows in the total: charge it to every row.
        error = error + size * (4 * abs(value[0] - 1) + 16 * EPSILON) * (np.arange(len(size)) > 0)
    error = np.where(np.isfinite(value + error), error, np.inf)
    return Estimate(value[0], error[0]), Estimate(value[1:], error[1:])


def survey(measure: Measure) -> Array:
    """Points of the support at every scale around its ends, its hints and zero, in order."""
    if measure.values is not None:
        return measure.values
    anchors = np.array([0.0, measure.low, measure.high, *measure.hints])
    distances = np.exp(np.arange(-_LOG_REACH, _LOG_REACH, 2.0))
    offsets = np.concatenate([-distances, [0.0], distances])
    return _inside(measure, (anchors[np.isfinite(anchors), None] + offsets).ravel())


def _inside(measure: Measure, x: Array) -> Array:
    if measure.discrete:
        x = np.round(x[np.abs(x) < 2.0**52])
        return np.unique(x[(x >= measure.low) & (x <= measure.high)])
    return np.unique(x[(x > measure.low) & (x < measure.high)])


def _peaks(measure: Measure) -> list[float]:
    """The highest point of the survey, and each local peak too narrow for it, found by zooming in."""

    def heights(x: Array) -> Array:
        return np.nan_to_num(measure.log_density(x), nan=-1e308, neginf=-1e308, posinf=-1e308)

    x = survey(measure)
    if len(x) < 3:
        return list(x)
    height = heights(x)
    left, middle, right = height[:-2], height[1:-1], height[2:]
    sharp = (middle >= left) & (middle >= right) & (middle > np.minimum(left, right) + 1)
    peaks = [float(x[np.argmax(height)])] if measure.discrete else []
    for index in sorted(np.flatnonzero(sharp), key=lambda i: -middle[i])[:_MOST_PEAKS]:
        grid, best = x[index : index + 3], 1
        for _ in range(12):
            bracket = np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], 129)
            grid = _inside(measure, np.append(bracket, grid[best]))
            values = heights(grid)
            best = int(np.argmax(values))
            if len(grid) <= 3 or np.ptp(values[max(best - 1, 0) : best + 2]) < 0.1:
                break
        # Rounding makes false peaks far out in a tail, where the density is zero as a float.
        if values[best] > -2 * _LOG_REACH:
            peaks.append(float(grid[best]))
    return peaks


def _integrate(measure: Measure, weighted: Weighted, steering: int) -> tuple[Array, Array, Array]:
    # Rounding makes a false peak beside an end where the density is infinite.
    ends = (measure.low, measure.high)
    peaks = [x for x in _peaks(measure) if all(abs(x - end) > 64 * EPSILON * abs(x) for end in ends)]
    inner = _inside(measure, np.array([0.0, *measure.hints, *peaks]))
    cuts = [measure.low, *inner, measure.high]
    rays = [
        (anchor, direction, min(np.log((b - a) / 2), _LOG_REACH))
        for a, b in pairwise(cuts)
        for anchor, direction in ((a, 1.0), (b, -1.0))
        if np.isfinite(anchor)
    ]
    panels, (value, error) = _first_panels(rays, weighted, steering)
    size, spent = np.abs(value), 0
    while len(panels):
        anchor, direction, start, stop = panels.T[:, :, None]
        s = (start + stop) / 2 + (stop - start) / 2 * np.concatenate([_COARSE[0], _FINE[0]])
        rows = weighted((anchor + direction * np.exp(s)).ravel(), s.ravel()).reshape(-1, *s.shape)
        rows = rows * (stop - start) / 2
        coarse, fine = np.split(rows, [len(_COARSE[0])], axis=2)
        parts, sizes = fine @ _FINE[1], np.abs(fine) @ _FINE[1]
        gaps = np.abs(parts - coarse @ _COARSE[1])
        scale = (size + sizes.sum(axis=1))[:, None]
        spent += len(panels)
        # Halving does not help against rounding: small gaps on many short panels. A kink is on just one.
        rough = gaps > _TOLERANCE * scale
        noise = (gaps < 1e-9 * scale) & ((stop - start).T < 0.3) & (rough[:steering].any(axis=0).sum() > 8)
        split = (rough & ~noise)[:steering].any(axis=0) & (spent < _MOST_PANELS)
        split &= (stop - start)[:, 0] > 1e-12
        value, error, size = (
            total + new[:, ~split].sum(axis=1)
            for total, new in ((value, parts), (error, gaps), (size, sizes))
        )
        lower, upper = panels[split].copy(), panels[split].copy()
        lower[:, 3] = upper[:, 2] = panels[split, 2:].mean(axis=1)
        panels = np.vstack([lower, upper])
    return value, error, size


def _first_panels(
    rays: list[tuple[float, float, float]], weighted: Weighted, steering: int
) -> tuple[Array, Estimate]:
    """The panels (anchor, direction, start, stop) that hold anything, and what lies beyond their ends."""
    grids = [
        np.arange(top, min(np.log(max(4 * EPSILON * abs(anchor), 1e-300)), top - 1.6), -1.5)[::-1]
        for anchor, _, top in rays
    ]
    x = np.concatenate([anchor + direction * np.exp(s) for (anchor, direction, _), s in zip(rays, grids)])
    everything = weighted(x, np.concatenate(grids))
    largest = np.where(np.isfinite(everything), np.abs(everything), 0.0).max(axis=1, keepdims=True)
    panels, beyond = [], np.zeros((2, len(everything)))
    blocks = np.split(everything, np.cumsum([len(s) for s in grids])[:-1], axis=1)
    for (anchor, direction, top), s, rows in zip(rays, grids, blocks):
        # Far out, a formula overflows: stop where it does, and extrapolate what is left.
        valid = np.asarray(np.isfinite(rows).all(axis=0))
        matters = valid & (np.abs(rows) > _NEGLIGIBLE * largest)[:steering].any(axis=0)
        for i in np.flatnonzero((matters[:-1] | matters[1:]) & valid[:-1] & valid[1:]):
            panels.append((anchor, direction, s[i], s[i + 1]))
        for inward, open_end in ((1, True), (-1, top >= _LOG_REACH)):
            past = np.roll(~valid, inward)
            past[0 if inward > 0 else -1] = open_end
            for i in np.flatnonzero(matters & past):
                j = int(np.clip(i + 3 * inward, 0, len(s) - 1))
                beyond += _tail(rows[:, i], rows[:, j], abs(s[j] - s[i]), largest[:, 0])
    return np.array(panels).reshape(-1, 4), Estimate(*beyond)


def _tail(last: Array, inner: Array, gap: float, largest: Array) -> Estimate:
    """The integral past the last node, of a power law through that node and one further in."""
    rate = np.log(np.abs(inner / last)) / gap
    decays = rate > 1e-3
    value = np.where(decays, last / rate, 0.0)
    # Beside a cut where the integrand is smooth the rate is 1, and the extrapolation is good.
    error = np.abs(value) * np.minimum(2.0, 8 * np.abs(rate - 1) + 1e-3)
    stalled = np.where(np.abs(last) <= 64 * EPSILON * largest, np.abs(last), np.inf)
    return Estimate(value, np.where(decays, error, stalled))


def _sum(measure: Measure, weighted: Weighted, steering: int) -> tuple[Array, Array, Array]:
    """Sum over windows around the peaks, doubled until the rest is nothing or can be extrapolated."""
    centres = np.unique(np.round([*_peaks(measure), *measure.hints[np.isfinite(measure.hints)]]))
    seen, reach = np.zeros(0), 32
    sums, size = [np.zeros(1)], np.zeros(1)
    while True:
        window = _inside(measure, (centres[:, None] + np.arange(-reach, reach + 1)).ravel())
        terms = weighted(np.setdiff1d(window, seen, assume_unique=True), 0.0)
        newest = np.abs(terms).sum(axis=1)
        sums, size = [*sums, sums[-1] + terms.sum(axis=1)], size + newest
        if (newest <= _NEGLIGIBLE * size)[:steering].all() or not np.isfinite(size).all():
            return sums[-1], newest, size
        if reach >= _FIRST_EXTRAPOLATED or len(window) > _MOST_TERMS:
            value, error = _limit(np.array(sums[1:]), newest)
            settled = (error <= 1e-4 * size)[:steering].all() and abs(value[0] - 1) < 1e-9
            # A tail that shrinks faster than a power is soon summed outright, which is better.
            steps = np.diff([total[0] for total in sums[-4:]])
            is_power_law = abs(np.log(steps[0] * steps[2] / steps[1] ** 2)) < 0.02
            if (settled and is_power_law) or len(window) > _MOST_TERMS:
                return value, error, size
            if reach == _FIRST_EXTRAPOLATED:
                wide = _strided_sum(measure, weighted, centres)
                if (wide[1] <= 1e-7 * wide[2])[:steering].all() and abs(wide[0][0] - 1) < 1e-9:
                    return wide
        seen, reach = window, 2 * reach


def _strided_sum(measure: Measure, weighted: Weighted, centres: Array) -> tuple[Array, Array, Array]:
    """A sum of too many terms to take each, which vary slowly except beside the centres and the ends.

    Smooth windows part the terms by their distance from those points. Within a window every h-th term, times
    h, gives the sum to rounding. A second stride checks that; both are odd, to see a term's parity.
    """
    from scipy.special import erfc

    anchors = _inside(measure, np.append(centres, [measure.low, measure.high]))

    def beyond(x: Array, width: float) -> Array:
        """0 within the width of an anchor, and 1 past 14 times that."""
        return (erfc(7 - np.abs(x - anchors[:, None]) / width) / 2).prod(axis=0)

    def ring(width: float, x: Array) -> Array:
        return beyond(x, width / 2) - beyond(x, width)

    def window(width: float, stride: float, share: Function) -> Array:
        count = 14 * width // stride
        x = _inside(measure, stride * (anchors[:, None] // stride + np.arange(-count, count + 1)).ravel())
        terms = weighted(x, 0.0) * share(x) * stride
        return np.array([terms.sum(axis=1), np.abs(terms).sum(axis=1)])

    (value, size), error = window(256, 1, lambda x: 1 - beyond(x, 256)), 0.0
    for width in 2.0 ** np.arange(9, 48):
        (part, newest), (other, _) = (window(width, width / 64 + k, partial(ring, width)) for k in (-1, 1))
        value, error, size = value + part, error + np.abs(part - other), size + newest
        if abs(value[0] - 1) < 1e-9 and (newest <= _NEGLIGIBLE * size).all():
            break
    return value, error + newest, size


def _limit(sums: Array, newest: Array) -> Estimate:
    """The limit of each column of partial sums, by Wynn's ε-algorithm where that settles them.

    Over doubling windows, a tail k^(−a) log^m k leaves the geometric errors that the algorithm removes.
    """
    ratio = np.abs((sums[-1] - sums[-2]) / (sums[-2] - sums[-3]))
    shrinks = np.nan_to_num(ratio) < 1
    value, error = sums[-1], np.where(shrinks, 2 * newest / (1 - np.nan_to_num(ratio)), np.inf)
    before, column = np.zeros((len(sums) + 1, sums.shape[1])), sums
    while len(column) >= 5:
        for _ in range(2):
            before, column = column, before[1:-1] + 1 / np.diff(column, axis=0)
        gap = 2 * np.abs(column[-3:-1] - column[-1]).max(axis=0)
        better = shrinks & (gap < error)
        value, error = np.where(better, column[-1], value), np.where(better, gap, error)
    return Estimate(value, error)
