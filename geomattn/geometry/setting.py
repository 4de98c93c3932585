"""A metric's source with its coordinates, parameters and domain: all that defines a manifold."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sympy

from geomattn.errors import GeomattnError
from geomattn.exact import DEFAULT_WORK_LIMIT
from geomattn.geometry.curvature import Geometry
from geomattn.geometry.domain import SAMPLES, Domain, find_symbol
from geomattn.geometry.maps import Probe
from geomattn.geometry.sources import Source
from geomattn.numeric.balls import Balls
from geomattn.numeric.constant import exact, object_array
from geomattn.numeric.jet import Jet

Values = dict[Any, Any]


class Setting:
    """``values`` holds the parameters, and undefined functions, that have been given values."""

    def __init__(
        self,
        source: Source,
        coordinates: Sequence[sympy.Symbol],
        domain: Mapping[Any, Any] | None = None,
        work_limit: float | None = None,
    ) -> None:
        if work_limit is not None and not (isinstance(work_limit, int | float) and work_limit > 0):
            raise GeomattnError(f"work_limit must be a positive number, but got {work_limit!r}.")
        self.source = source
        self.coordinates = tuple(coordinates)
        self.work_limit = DEFAULT_WORK_LIMIT if work_limit is None else work_limit
        probe = Probe()
        self.shapes = [jet.shape for jet in probe.run(source.ingredients, len(coordinates))]
        self.symbols = tuple(sorted(probe.symbols, key=sympy.default_sort_key))
        self.functions = dict(sorted(probe.functions.items(), key=lambda item: item[0].name))
        _refuse_look_alikes(self.coordinates, self.symbols)
        self.domain = Domain(domain, [*self.symbols, *self.coordinates])
        self.values: Values = {}

    @property
    def dimension(self) -> int:
        return len(self.coordinates)

    @property
    def parameters(self) -> tuple[sympy.Symbol, ...]:
        """The symbols that have no value yet."""
        return tuple(symbol for symbol in self.symbols if symbol not in self.values)

    def given(self, parameters: Mapping[Any, Any] | None) -> Setting:
        """The same, with values for some parameters."""
        if parameters is None or (isinstance(parameters, Mapping) and not parameters):
            return self
        if not isinstance(parameters, Mapping):
            raise GeomattnError(f"parameters must map names to values, but got {parameters!r:.60}.")
        values = dict(self.values)
        for key, given in parameters.items():
            name = find_symbol(key, [*self.symbols, *self.functions], "parameters")
            value = (
                self._function(name, given) if name in self.functions else exact(given, f"parameter {name}")
            )
            if value.free_symbols:
                raise GeomattnError(f"parameter {name} must be a number, but got {value}.")
            if values.setdefault(name, value) != value:
                raise GeomattnError(
                    f"parameter {name} is already {values[name]} on this manifold, not {value}."
                )
        self.domain.check(values)
        return self.with_values(values)

    def with_values(self, values: Values) -> Setting:
        setting = copy.copy(self)
        setting.values = values
        return setting

    def _function(self, name: Any, given: Any) -> sympy.Lambda:
        arguments = self.functions[name]
        if isinstance(given, sympy.Lambda) and len(given.variables) == len(arguments):
            return sympy.Lambda(given.variables, exact(given.expr, f"function {name}"))
        if isinstance(given, sympy.Lambda) or not all(argument.is_Symbol for argument in arguments):
            raise GeomattnError(f"give the function {name} as a sympy.Lambda of {len(arguments)} variables.")
        return sympy.Lambda(arguments, exact(given, f"function {name}", arguments))

    def samples(self, count: int = SAMPLES, point: Sequence[sympy.Expr] | None = None) -> Iterator[Values]:
        """Values for every coordinate, parameter and undefined function; the same ones on each call."""
        for number in range(count):
            values = self.domain.sample(number, self.values, self.symbols)
            if values is None:
                continue
            if point is not None:
                others = sorted({s for x in point for s in x.free_symbols} - set(values), key=str)
                values |= Domain(None, others).sample(number, {}, others) or {}
                values |= {symbol: x.xreplace(values) for symbol, x in zip(self.coordinates, point)}
            for place, (name, arguments) in enumerate(self.functions.items()):
                values.setdefault(name, _stand_in(len(arguments), number + place))
            yield values

    def in_balls(self, values: Values, metric_order: int) -> tuple[Geometry, list[Jet]]:
        """The geometry at a sample, and its ingredients. Call it inside ``precision``."""
        return self.source.at(*self.point_in_balls(values), metric_order)

    def point_in_balls(self, values: Values) -> tuple[Balls, Any]:
        """The arithmetic of a sample, and its coordinates there. Call it inside ``precision``."""
        balls = Balls(values)
        return balls, balls.expressions_of(object_array(self.coordinates, (self.dimension,)))


def _stand_in(arity: int, seed: int) -> sympy.Lambda:
    """A positive function with no special structure."""
    xs = sympy.symbols("x:%d" % arity) if arity > 1 else (sympy.Symbol("x"),)  # noqa: UP031
    rising = sum(x / (2 + seed + i) for i, x in enumerate(xs))
    return sympy.Lambda(xs, sympy.exp(rising) + sum((i + 1) * x**2 for i, x in enumerate(xs)) + seed % 3 + 1)


def _refuse_look_alikes(coordinates: Sequence[sympy.Symbol], parameters: Sequence[sympy.Symbol]) -> None:
    seen: dict[str, sympy.Symbol] = {}
    for symbol in (*coordinates, *parameters):
        if seen.get(symbol.name) == symbol:
            raise GeomattnError(
                f"{symbol} is a coordinate, and also one of the map's fixed weights. Rename one, or "
                "write the map as a function of its input."
            )
        if symbol.name in seen:
            raise GeomattnError(
                f"two different symbols are named {symbol.name}: {sympy.srepr(seen[symbol.name])} and "
                f"{sympy.srepr(symbol)}. They only look alike; use one symbol throughout."
            )
        seen[symbol.name] = symbol
