"""A quantity as a function of points, for whole arrays of parameter values."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Hashable, Mapping, Sequence

import mpmath
import numpy as np
import sympy

from geomattn.errors import DegenerateMetricError, GeomattnError
from geomattn.geometry.domain import find_symbol
from geomattn.geometry.lambdify import Lambdified, read_points, warn_of_nan
from geomattn.geometry.rank import NoPointError
from geomattn.geometry.setting import Parameters, Setting
from geomattn.lazy import lazy, without_caches
from geomattn.numeric.arithmetic import NeedsOneValue
from geomattn.program.constant import Constant, as_array
from geomattn.progress import progress

MAX_BUILDS = 10_000

Function = Callable[[object], np.ndarray]
# From the parameters that have one value, and the symbols of the others.
Together = Callable[[Parameters, Sequence[sympy.Symbol]], Lambdified]


def _is_array(value: object) -> bool:
    return isinstance(value, list | tuple | range) or bool(getattr(value, "shape", ()))


def has_arrays(parameters: object) -> bool:
    return isinstance(parameters, Mapping) and any(map(_is_array, parameters.values()))


class Sweep:
    """The arrays of values broadcast against each other, and against the leading axes of the points.

    ``each(parameters=...)`` builds the function for one value of each. ``together`` builds one function that
    takes the values as further inputs, which is used where the ``setting`` allows it.
    """

    def __init__(
        self,
        each: Callable[..., Function],
        parameters: Parameters,
        coordinates: Sequence[sympy.Symbol],
        together: tuple[Setting, Together] | None = None,
    ) -> None:
        given = dict(parameters or {})
        self._each, self._coordinates, self._together = each, coordinates, None
        self._fixed = {key: value for key, value in given.items() if not _is_array(value)}
        arrays = {key: _read(value, f"parameter {key}") for key, value in given.items() if _is_array(value)}
        self._keys, self._shape = (
            [*arrays],
            _broadcast({f"parameter {k}": x.shape for k, x in arrays.items()}),
        )
        self._columns = [np.broadcast_to(array, self._shape).ravel() for array in arrays.values()]
        if together is not None and (symbols := self._as_inputs(together[0])):
            self._together = together[1](self._fixed, symbols)
            self._is_analytic = together[0].regularity.is_analytic
        else:
            self._groups(np.arange(math.prod(self._shape)))  # bad values are refused now, and not at the call

    def _as_inputs(self, setting: Setting) -> list[sympy.Symbol]:
        """The symbols, if floats hold their values and the domain allows all between the extremes."""
        symbols = [
            find_symbol(key, [*setting.symbols, *setting.functions], "parameters") for key in self._keys
        ]
        if any(column.dtype == object for column in self._columns) or len(set(symbols)) < len(symbols):
            return []
        ranges = setting.domain.ranges
        ends = sympy.Tuple(*(end for x in symbols for end in ranges.get(x, ())))
        if setting.margins or ends.free_symbols or sympy.Tuple(*ranges.values()).has(*symbols):
            return []
        if not all(x in setting.given(self._fixed).parameters and not x.is_integer for x in symbols):
            return []
        for extreme in (np.min, np.max):
            setting.given(dict(zip(symbols, map(extreme, self._columns))))
        return symbols

    @lazy
    def _built(self) -> dict[tuple[Hashable, ...], Function | GeomattnError]:
        return {}

    def _groups(self, places: np.ndarray) -> list[tuple[Function | GeomattnError, np.ndarray]]:
        """For each distinct choice of values at these places, its function and where it occurs among them."""
        order = np.argsort(places, kind="stable")
        distinct, starts = np.unique(places[order], return_index=True)
        groups: dict[tuple[Hashable, ...], list[np.ndarray]] = {}
        for place, rows in zip(distinct, np.split(order, starts[1:])):
            groups.setdefault(tuple(column[place] for column in self._columns), []).append(rows)
        if len(groups) > MAX_BUILDS:
            raise GeomattnError(
                f"each of these {len(groups)} values of the parameters needs a function of its own, and the "
                f"limit is {MAX_BUILDS}. Give fewer."
            )
        for values in progress(
            [values for values in groups if values not in self._built], "parameter values"
        ):
            try:
                self._built[values] = self._each(parameters=self._fixed | dict(zip(self._keys, values)))
            except (DegenerateMetricError, NoPointError) as error:
                self._built[values] = error
        found = [(self._built[values], np.concatenate(rows)) for values, rows in groups.items()]
        if (
            self._together is None
            and found
            and all(isinstance(x, GeomattnError) for x in self._built.values())
        ):
            raise next(x for x, _ in found if isinstance(x, GeomattnError))
        return found

    def __call__(self, points: object, *more: object) -> np.ndarray:
        array = read_points(points, more, self._coordinates)
        shape = _broadcast({"the leading axes of points": array.shape[:-1], "the parameters": self._shape})
        rows = np.broadcast_to(array, (*shape, array.shape[-1])).reshape(-1, array.shape[-1])
        places = np.broadcast_to(np.arange(math.prod(self._shape)).reshape(self._shape), shape).ravel()
        values, missing = None, np.ones(len(rows), dtype=bool)
        if self._together is not None:
            with contextlib.suppress(NeedsOneValue):
                values, missing = self._together.on_rows(rows, [column[places] for column in self._columns])
        # A value may make an entry zero all around a point, as in sqrt(a u). Its own function knows that.
        if values is None or (missing.any() and not self._is_analytic):
            values = self._one_by_one(rows, places, values, missing)
        if missing.any():
            first = missing.argmax()
            given = ", ".join(f"{key} = {x[places[first]]}" for key, x in zip(self._keys, self._columns))
            warn_of_nan("the result", missing, f"{rows[first].tolist()} with {given}")
        return values.reshape(shape + values.shape[1:])

    def _one_by_one(
        self, rows: np.ndarray, places: np.ndarray, values: np.ndarray | None, missing: np.ndarray
    ) -> np.ndarray:
        """Fills in the ``missing`` rows, and clears their marks."""
        pending = np.flatnonzero(missing)
        if values is not None and len(np.unique(places[pending])) > MAX_BUILDS:
            return values
        for function, among in self._groups(places[pending]):
            if isinstance(function, GeomattnError):
                continue
            chosen = pending[among]
            if isinstance(function, Lambdified):
                part, missing[chosen] = function.on_rows(rows[chosen])
            else:  # which gives its own warnings
                part, missing[chosen] = function(rows[chosen]), False
            if values is None:
                nan = mpmath.nan if part.dtype == object else np.nan
                values = np.full((len(rows), *part.shape[1:]), nan, dtype=part.dtype)
            values[chosen] = part
        if values is None:
            raise GeomattnError(
                "there is no point at which the metric is regular. Give other points or values."
            )
        return values

    def __getstate__(self) -> dict[str, object]:
        return without_caches(self)

    def __repr__(self) -> str:
        return (
            f"<a function of points (..., {len(self._coordinates)}), for parameters of shape {self._shape}>"
        )


def _read(values: object, name: str) -> np.ndarray:
    """As floats where those hold the values, and otherwise exactly."""
    constant = Constant(as_array([*values] if isinstance(values, range) else values, name, empty=False), name)
    if constant.free_symbols:
        raise GeomattnError(f"{name} must hold numbers, but uses {min(constant.free_symbols, key=str)}.")
    return constant.entries


def _broadcast(shapes: Mapping[str, tuple[int, ...]]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = " and ".join(f"{shape} of {name}" for name, shape in shapes.items())
        raise GeomattnError(
            f"the shapes {listed} do not broadcast. For every combination add an axis, as in values[:, None]."
        ) from None
