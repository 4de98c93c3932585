"""Families from ``scipy.stats``. They have no formula, so their scores are finite differences."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from geomattn.errors import GeomattnError, suggestion
from geomattn.families.density import moving_support
from geomattn.families.differences import slope_beside_kinks
from geomattn.families.quadrature import Array, Estimate, Function, Measure
from geomattn.families.region import Range
from geomattn.families.sources import Scores
from geomattn.numeric.constant import exact

_QUANTILES = np.array([0.02, 0.2, 0.4, 0.6, 0.8, 0.98])
_SCORE_STEP = 0.004
_SCORE_OFFSETS = range(-8, 9)
# One metric takes about 100,000 values of the density.
_SLOWEST_SECONDS = 3e-4


class Member(NamedTuple):
    """What quadrature needs of one distribution, from any of SciPy's interfaces."""

    log_density: Function
    quantile: Callable[[Any], Any]
    support: Callable[[], tuple[float, float]]
    discrete: bool
    location: float


def read_scipy(
    distribution: Any, coordinates: Sequence[sp.Symbol]
) -> tuple[Callable[..., Member], dict[sp.Symbol, Range], list[float] | None]:
    """A function from coordinates to members, the ranges SciPy states, and a known member."""
    generator = getattr(distribution, "dist", distribution)
    if not hasattr(generator, "shapes"):
        try:
            inspect.signature(distribution).bind(*coordinates)
        except (TypeError, ValueError):
            raise GeomattnError(
                "distribution: expected a scipy.stats distribution of one variable with a ppf method, or a "
                f"function from the {len(coordinates)} coordinates to a distribution, as in `lambda m, s: "
                "scipy.stats.Normal(mu=m, sigma=s)`. For a function to probabilities, use weight_manifold."
            ) from None
        return partial(_from_function, distribution), {}, None
    names, free = _argument_names(generator), [symbol.name for symbol in coordinates]
    fixed = _arguments(distribution) if generator is not distribution else {}
    for name in free:
        if name not in names:
            raise GeomattnError(
                f"coordinates: scipy.stats.{generator.name} has no argument {name!r}. "
                f"{suggestion(name, names)}"
            )
    missing = [name for name in names if name not in (*fixed, *free, "loc", "scale")]
    if missing or any(np.ndim(value) for value in fixed.values()):
        raise GeomattnError(
            f"distribution: scipy.stats.{generator.name} needs one number for each of "
            f"{', '.join(missing or fixed)}. Freeze it with those, or list them in coordinates."
        )
    limits = {"scale": (0.0, np.inf)}
    for shape in generator._shape_info() if hasattr(generator, "_shape_info") else ():
        if shape.integrality and shape.name in free:
            raise GeomattnError(
                f"coordinates: {shape.name} of scipy.stats.{generator.name} is a whole number, so it cannot "
                "be a coordinate. Freeze it instead, or pass a function that returns the frozen distribution."
            )
        limits[shape.name] = tuple(np.round(shape.domain, 12))
    ranges = {
        symbol: tuple(sp.sign(end) * sp.oo if np.isinf(end) else exact(end, "a range") for end in ends)
        for symbol in coordinates
        if (ends := limits.get(symbol.name))
    }
    defaults = {"loc": 0.0, "scale": 1.0} | fixed
    member = [float(defaults[name]) for name in free] if set(free) <= set(defaults) else None
    return partial(_from_generator, generator, fixed, free), ranges, member


def _argument_names(generator: Any) -> list[str]:
    shapes = (generator.shapes or "").replace(",", " ").split()
    return [*shapes, "loc", "scale"] if hasattr(generator, "logpdf") else [*shapes, "loc"]


def _arguments(frozen: Any) -> dict[str, Any]:
    return dict(zip(_argument_names(frozen.dist), frozen.args)) | frozen.kwds


def _from_generator(generator: Any, fixed: dict[str, Any], free: Sequence[str], *values: float) -> Member:
    """It does not freeze, because SciPy then spends a millisecond on a docstring."""
    arguments, discrete = fixed | dict(zip(free, values)), not hasattr(generator, "logpdf")
    methods = (generator.logpmf if discrete else generator.logpdf, generator.ppf, generator.support)
    log_density, quantile, support = (partial(method, **arguments) for method in methods)
    return Member(log_density, quantile, support, discrete, arguments.get("loc", 0.0))


def _from_function(function: Callable[..., Any], *values: float) -> Member:
    frozen = function(*values)
    if hasattr(frozen, "dist") and hasattr(frozen, "ppf"):
        return _from_generator(frozen.dist, _arguments(frozen), ())
    if hasattr(frozen, "icdf") and hasattr(frozen, "logpdf"):
        discrete = any(kind.__name__ == "DiscreteDistribution" for kind in type(frozen).__mro__)
        return Member(
            frozen.logpmf if discrete else frozen.logpdf, frozen.icdf, frozen.support, discrete, 0.0
        )
    raise GeomattnError(
        f"distribution: the function returned {type(frozen).__name__}, and must return a frozen scipy.stats "
        "distribution of one variable, as in `lambda k, s: scipy.stats.gamma(k, scale=s)`. For a function to "
        "probabilities, use weight_manifold."
    )


class ScipySource:
    """``member`` takes one float for each coordinate."""

    def __init__(self, member: Callable[..., Member], coordinates: Sequence[sp.Symbol]) -> None:
        self._function, self._coordinates, self._is_timed = member, coordinates, False

    def _member(self, values: Array) -> Member:
        with np.errstate(all="ignore"):
            return self._function(*values.tolist())

    def measure(self, values: Array) -> Measure:
        member = self._member(values)
        low, high = map(float, member.support())
        if np.isnan(low):
            raise GeomattnError(
                f"scipy.stats has no such distribution at ({', '.join(map(str, self._coordinates))}) = "
                f"{tuple(values.tolist())}. Give the valid ranges in domain."
            )
        hints = np.array([member.quantile(0.5), member.location], dtype=float)
        if not self._is_timed:
            _refuse_slow(member.log_density, float(member.quantile(0.6)))
            self._is_timed = True
        return Measure(member.log_density, low, high, member.discrete, hints)

    def scores(self, values: Array, room: Array) -> Scores:
        centre, lines = self._member(values), []
        for index, unit in enumerate(np.eye(len(values))):
            step = self._step(centre, values, unit, room[index])
            line = [self._member(values + k * step * unit) if k else centre for k in _SCORE_OFFSETS]
            ends = np.array([line[0].support(), centre.support(), line[-1].support()], dtype=float)
            if not np.isnan(ends).any() and (ends != ends[1]).any():
                raise moving_support(f"({ends[1, 0]:g}, {ends[1, 1]:g})", str(self._coordinates[index]))
            lines.append((step, line))

        def scores(x: Array) -> Estimate:
            samples = ((step, np.array([member.log_density(x) for member in line])) for step, line in lines)
            slopes = [np.array(slope_beside_kinks(rows)) / step for step, rows in samples]
            return Estimate(*np.swapaxes(slopes, 0, 1))

        return scores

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
