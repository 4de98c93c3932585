"""Densities as floats, for quadrature: from a formula, or from ``scipy.stats``."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import sympy as sp

from geomattn.errors import GeomattnError
from geomattn.families.density import Density, centres, moving_support
from geomattn.families.differences import slope_beside_kinks
from geomattn.families.quadrature import Array, Estimate, Measure, survey
from geomattn.families.series import Side

Scores = Callable[[Array], Estimate]

_QUANTILES = np.array([0.02, 0.2, 0.4, 0.6, 0.8, 0.98])
_SCORE_STEP = 0.004
_SCORE_OFFSETS = range(-8, 9)


class Source(Protocol):
    """A family whose members can be evaluated. ``values`` lists the coordinates, then the parameters."""

    def measure(self, values: Array) -> Measure: ...

    def scores(self, values: Array, room: Array) -> Scores:
        """∂ log p / ∂θ_a as a function of x. ``room`` is how far each coordinate may move."""


class FormulaSource:
    """A symbolic log-density of one variable, with its exact scores."""

    def __init__(self, density: Density, coordinates: Sequence[sp.Symbol], parameters: Sequence[sp.Symbol]):
        if len(density.support) > 1:
            raise GeomattnError(
                f"quadrature works on one variable, and this density has {len(density.support)}: "
                f"{', '.join(map(str, density.support))}. Only Gaussian, Dirichlet and multinomial densities, "
                "finite supports and products of independent variables are integrated in several."
            )
        ((x, self._support),) = density.support.items()
        symbols, log = [*coordinates, *parameters], density.log
        self._log = _compile([x, *symbols], [log])
        self._scores = _compile([x, *symbols], [log.diff(coordinate) for coordinate in coordinates])
        self._ends = _compile(symbols, [self._support.low, self._support.high])
        self._values = _compile(symbols, self._support.values or [])
        self._hints = _compile(symbols, centres(log, x))
        rooted = [power.base for power in log.atoms(sp.Pow) if not power.exp.is_integer]
        arguments = {*rooted, *(node.args[0] for node in log.atoms(sp.log))}
        # A branch that is not taken may be anything, so only a formula without branches is checked.
        self._guards = [] if log.has(sp.Piecewise) else [a for a in arguments if a.has(x)]
        self._guard_values = _compile([x, *symbols], self._guards)

    def measure(self, values: Array) -> Measure:
        low, high = self._ends(*values)
        listed = None if self._support.values is None else self._values(*values)
        measure = Measure(
            lambda x: self._log(x, *values)[0],
            low,
            high,
            self._support.discrete,
            self._hints(*values),
            listed,
        )
        x = survey(measure)
        for guard, row in zip(self._guards, self._guard_values(x, *values)):
            if (row < -1e-9).any():
                raise GeomattnError(
                    f"the log-density is not real on all of its support {self._support}: {guard} is negative "
                    "on part of it. State the true support. If that moves with the coordinates, there is no "
                    "Fisher-Rao metric."
                )
        return measure

    def scores(self, values: Array, room: Array) -> Scores:
        return lambda x: Estimate(self._scores(x, *values), 0.0)


class ScipySource:
    """A function from parameter values to a frozen distribution. Its scores are finite differences."""

    def __init__(self, freeze: Callable[..., Any], coordinates: Sequence[sp.Symbol]) -> None:
        self._freeze, self._coordinates = freeze, coordinates

    def measure(self, values: Array) -> Measure:
        frozen = self._frozen(values)
        low, high = map(float, frozen.support())
        if np.isnan(low):
            raise GeomattnError(
                f"scipy.stats has no such distribution at ({', '.join(map(str, self._coordinates))}) = "
                f"{tuple(values.tolist())}. Give the valid ranges in domain."
            )
        hints = np.array([frozen.ppf(0.5), _location(frozen)], dtype=float)
        return Measure(_log_density(frozen), low, high, not hasattr(frozen.dist, "logpdf"), hints)

    def scores(self, values: Array, room: Array) -> Scores:
        centre, lines = self._frozen(values), []
        for index, unit in enumerate(np.eye(len(values))):
            step = self._step(centre, values, unit, room[index])
            line = [self._frozen(values + k * step * unit) if k else centre for k in _SCORE_OFFSETS]
            ends = np.array([line[0].support(), centre.support(), line[-1].support()], dtype=float)
            if not np.isnan(ends).any() and (ends != ends[1]).any():
                raise moving_support(f"({ends[1, 0]:g}, {ends[1, 1]:g})", str(self._coordinates[index]))
            lines.append((step, [_log_density(frozen) for frozen in line]))

        def scores(x: Array) -> Estimate:
            slopes = [np.array(slope_beside_kinks(np.array([f(x) for f in line]))) / h for h, line in lines]
            return Estimate(*np.swapaxes(slopes, 0, 1))

        return scores

    def _step(self, centre: Any, values: Array, unit: Array, room: float) -> float:
        """A step that changes log p by about ``_SCORE_STEP``: a power of two, so that it adds exactly."""
        x = centre.ppf(_QUANTILES)
        size, base = abs(values @ unit), _log_density(centre)(x)
        largest = min(room, max(size, 1.0)) / 128
        step = min(largest, size / 128 or largest)
        for _ in range(12):
            with np.errstate(all="ignore"):
                change = np.abs(_log_density(self._frozen(values + step * unit))(x) - base).max()
            factor = np.clip(_SCORE_STEP / max(change, 1e-300), 1e-4, 1e4) if np.isfinite(change) else 1 / 16
            step, before = min(step * factor, largest), step
            if 0.5 < step / before < 2:
                break
        return float(2.0 ** np.floor(np.log2(step)))

    def _frozen(self, values: Array) -> Any:
        frozen = self._freeze(*values.tolist())
        if not (hasattr(frozen, "dist") and hasattr(frozen, "ppf")):
            raise GeomattnError(
                f"distribution: the function returned {type(frozen).__name__}, and must return a frozen "
                "scipy.stats distribution of one variable, as in `lambda k, s: scipy.stats.gamma(k, scale=s)`."
            )
        return frozen


class MappedSource:
    """A family whose own coordinates are a function of new ones.

    ``chart`` gives, for the new values, the old values, the Jacobian, and the room of the old coordinates.
    """

    def __init__(self, source: Source, chart: Callable[[Array], tuple[Array, Array, Array]]) -> None:
        self._source, self._chart = source, chart

    def measure(self, values: Array) -> Measure:
        return self._source.measure(self._chart(values)[0])

    def scores(self, values: Array, room: Array) -> Scores:
        image, jacobian, inner_room = self._chart(values)
        inner = self._source.scores(image, inner_room)

        def scores(x: Array) -> Estimate:
            value, error = inner(x)
            return Estimate(jacobian.T @ value, np.abs(jacobian.T) @ error if np.ndim(error) else error)

        return scores


def _log_density(frozen: Any) -> Callable[[Array], Array]:
    return frozen.logpdf if hasattr(frozen.dist, "logpdf") else frozen.logpmf


def shape_names(generator: Any) -> list[str]:
    """The names of a SciPy distribution's arguments, in order."""
    shapes = (generator.shapes or "").replace(",", " ").split()
    return [*shapes, "loc", "scale"] if hasattr(generator, "logpdf") else [*shapes, "loc"]


def _location(frozen: Any) -> float:
    return (dict(zip(shape_names(frozen.dist), frozen.args)) | frozen.kwds).get("loc", 0.0)


def _compile(symbols: Sequence[sp.Symbol], expressions: Sequence[sp.Expr]) -> Callable[..., Array]:
    """Rows of floats, with NaN where a value is not real."""
    from sympy.printing.numpy import SciPyPrinter

    # Fresh names, because the printed source is run.
    names = {symbol: sp.Symbol(f"a{index}", real=True) for index, symbol in enumerate(symbols)}
    rows = [sp.sympify(row, strict=True).xreplace(names).replace(Side, sp.sign) for row in expressions]
    try:
        printer = SciPyPrinter({"fully_qualified_modules": False, "inline": True, "strict": True})
        function = sp.lambdify(list(names.values()), rows, modules="scipy", printer=printer)
    except (NotImplementedError, ValueError) as error:
        raise GeomattnError(
            "quadrature needs the log-density and its derivatives as numbers, and SciPy cannot evaluate "
            f"them ({str(error).splitlines()[0]}). Use functions that scipy.special has."
        ) from None

    def evaluate(*arguments: Any) -> Array:
        shape = np.broadcast_shapes(*map(np.shape, arguments))
        with np.errstate(all="ignore"):
            values = np.array([np.broadcast_to(row, shape) for row in function(*arguments)])
        return np.where(values.imag == 0, values.real, np.nan).reshape(len(rows), *shape)

    return evaluate
