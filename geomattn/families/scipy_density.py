"""A SciPy family as a density for quadrature. It has no formula, so its scores are finite differences."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import sympy
from numpy.typing import NDArray

from geomattn.errors import GeomattnError
from geomattn.families.finite_differences import slope_beside_kinks
from geomattn.families.float_density import Scores
from geomattn.families.moving_ends import moving_outcomes, require_vanishing
from geomattn.families.quadrature import EPSILON, Array, Estimate, Function, Measure
from geomattn.families.read_scipy import Member
from geomattn.program.constant import as_array

_QUANTILES = np.array([0.02, 0.2, 0.4, 0.6, 0.8, 0.98])
_SCORE_STEP = 0.004
_SCORE_OFFSETS = range(-8, 9)
_SHORTER_STEPS = 4.0 ** -np.arange(24)
# One metric takes about 100,000 values of the density.
_SLOWEST_SECONDS = 3e-4
# Beyond this many widths x² overflows, and some densities come back from zero.
_REACH = 1e150


class ScipyDensity:
    """``member`` takes one float for each coordinate."""

    def __init__(self, member: Callable[..., Member], coordinates: Sequence[sympy.Symbol]) -> None:
        self._function, self._coordinates, self._is_timed = member, coordinates, False

    def _member(self, values: Array) -> Member:
        with np.errstate(all="ignore"):
            return self._function(*values.tolist())

    def measure(self, values: Array) -> Measure:
        member = self._member(values)
        ends = as_array(member.support(), "the support").astype(float)
        if ends.shape != (2,):
            raise GeomattnError(
                "distribution: got an array of distributions. Give one number for each argument."
            )
        if np.isnan(ends).any():
            raise GeomattnError(
                f"scipy.stats has no such distribution at ({', '.join(map(str, self._coordinates))}) = "
                f"{tuple(values.tolist())}. Give the valid ranges in domain."
            )
        low, high = member.location + member.period * np.array([-0.5, 0.5]) if member.period else ends
        median, upper = np.array([member.quantile(0.5), member.quantile(0.6)], dtype=float)
        if not self._is_timed:
            _refuse_slow(member.log_density, upper)
            self._is_timed = True
        reach = _REACH * float(upper - median) if upper > median else np.inf

        def log_density(x: Array) -> Array:
            return np.where(np.abs(x - median) > reach, np.nan, member.log_density(x))

        hints = np.array([median, member.location], dtype=float)
        return Measure(
            log_density,
            low,
            high,
            member.discrete,
            hints,
            is_from_library=True,
            is_circular=bool(member.period),
        )

    def scores(self, values: Array, room: Array) -> Scores:
        centre = self._member(values)
        scores = [self._score(centre, values, axis, room[axis]) for axis in range(len(values))]
        return lambda x: Estimate(*np.stack([score(x) for score in scores], axis=1))

    def _score(self, centre: Member, values: Array, axis: int, room: float) -> Function:
        """One score and its error. Beside an edge that moves, the steps are too short to bring it near."""
        unit, name = np.eye(len(values))[axis], str(self._coordinates[axis])
        longest = self._step(centre, values, unit, room)

        @cache
        def line(step: float) -> list[Member]:
            return [self._member(values + k * step * unit) if k else centre for k in _SCORE_OFFSETS]

        def slope(step: float, x: Array) -> Array:
            return np.array(slope_beside_kinks(np.array([m.log_density(x) for m in line(step)]))) / step

        # Where the density is zero at its location, that is an edge as well as the two ends.
        with np.errstate(all="ignore"):
            has_hole = not centre.discrete and bool(
                np.isneginf(centre.log_density(np.array(centre.location)))
            )

        @cache
        def edges(step: float) -> Array:
            members = (line(step)[0], centre, line(step)[-1])
            return np.array([(*m.support(), m.location if has_hole else np.inf) for m in members], float).T

        if centre.period != line(longest)[0].period:
            raise GeomattnError(
                f"the circle on which this density lives changes its length with {name}, so the family has "
                "no Fisher-Rao metric. Hold that parameter constant."
            )
        if centre.discrete and centre.location != line(longest)[0].location:
            raise moving_outcomes("({:g}, {:g})".format(*centre.support()), name)
        moving = [side for side, at in enumerate(edges(longest)) if np.nanmin(at) < np.nanmax(at)]
        for side in sorted(set(moving) & {0, 1}):
            require_vanishing(self.measure(values), side, name)
        if not moving:
            return partial(slope, longest)
        shortest = min(4 * EPSILON * abs(values[axis]), longest)

        def score(x: Array) -> Array:
            result, left = np.full((2, len(x)), np.nan), np.ones(len(x), dtype=bool)
            for step in longest * _SHORTER_STEPS[longest * _SHORTER_STEPS >= shortest]:
                clear = left & np.all([_is_clear(x, edges(step)[side]) for side in moving], axis=0)
                if clear.any():
                    result[:, clear], left = slope(step, x[clear]), left & ~clear
                if not left.any():
                    break
            return result

        return score

    def _step(self, centre: Member, values: Array, unit: Array, room: float) -> float:
        """A step that changes log p by about ``_SCORE_STEP``: a power of two, so that it adds exactly."""
        x = centre.quantile(_QUANTILES)
        size, base = float(abs(values @ unit)), centre.log_density(x)

        def change(step: float) -> float:
            with np.errstate(all="ignore"):
                return float(np.abs(self._member(values + step * unit).log_density(x) - base).max())

        def search(largest: float) -> float:
            step = min(largest, (size or 1.0) / 128)
            for _ in range(80):
                moved = change(step)
                factor = (
                    np.clip(_SCORE_STEP / max(moved, 1e-300), 1e-4, 1e4) if np.isfinite(moved) else 1 / 16
                )
                step, before = min(step * factor, largest), step
                if 0.5 < step / before < 2:
                    break
            return step

        usual = min(room, max(size, 1.0)) / 128
        step = search(usual)
        if step == usual < room / 128:
            # A location beside a huge scale needs a long step. A saturated logit does not, and is not linear.
            try:
                long = search(min(room / 128, 1e290))
                step = long if 0.8 < change(-8 * long) / max(8 * change(long), 1e-300) < 1.25 else step
            except (ArithmeticError, ValueError):
                pass  # the user's function need not be defined so far away
        return float(2.0 ** np.floor(np.log2(step)))


def _is_clear(x: Array, places: Array) -> NDArray[np.bool_]:
    """Whether each x is far from an edge, compared with how far apart these places of the edge are."""
    finite = places[np.isfinite(places)]
    travel = np.ptp(finite) if len(finite) else 0.0
    return np.abs(x - finite[:, None]).min(axis=0, initial=np.inf) > 4 * travel


def _refuse_slow(log_density: Function, x: float) -> None:
    def seconds() -> float:
        start = time.thread_time()
        log_density(np.full(128, x))
        return (time.thread_time() - start) / 128

    # A first call may import or compile something.
    if all((taken := seconds()) > _SLOWEST_SECONDS for _ in range(2)):
        raise GeomattnError(
            f"one value of this density takes {taken * 1000:.1f} ms, past the limit of "
            f"{_SLOWEST_SECONDS * 1000:g} ms: each metric would take minutes. Give a formula for its "
            "log-density, or a faster approximation."
        )
