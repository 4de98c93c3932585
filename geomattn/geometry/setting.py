"""A metric's source with its coordinates, parameters and domain: all that defines a manifold."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import sympy
from flint import arb

from geomattn.errors import GeomattnError
from geomattn.exact.work import read_work_limit
from geomattn.geometry.arguments import read_parameters
from geomattn.geometry.curvature import Geometry
from geomattn.geometry.domain import Domain, outside_error, read_domain
from geomattn.geometry.draws import SAMPLES, searching
from geomattn.geometry.maps import ExpressionMap, Map
from geomattn.geometry.margins import Margins
from geomattn.geometry.metric_sources import Source
from geomattn.lazy import lazy, without_caches
from geomattn.numeric.arithmetic import Arithmetic, MissingParameterError
from geomattn.numeric.balls import Balls, BallsAround, Result, precision
from geomattn.numeric.columns import OnPoints
from geomattn.numeric.jet import Jet
from geomattn.numeric.regularity import Regularity
from geomattn.program.constant import exact, object_array
from geomattn.program.structure import Structure

_MARGIN_BITS = 512

Values = dict[Any, Any]
# Values as a user gives them: by name, symbol or undefined function.
Parameters = Mapping[Any, object] | None


class Setting:
    """All that defines a manifold.

    Attributes
    ----------
    source
        The maps of the coordinates that the metric is made from.
    domain, margins
        The ranges of the symbols, and any further conditions on the coordinates.
    values
        The parameters, and undefined functions, that have been given values.
    functions
        Each undefined function, with the arguments of each of its calls.
    restriction
        A sentence that a flat verdict must add, if this chart covers only part of what the user asked about.
    needs_a_point
        Whether the metric has no formula unless a sample meets the margins, as for a family's decoder.
    """

    restriction = ""
    needs_a_point = False

    def __init__(
        self,
        source: Source,
        coordinates: Sequence[sympy.Symbol],
        domain: Mapping[Any, Any] | None = None,
        work_limit: float | None = None,
        margins: Sequence[Margins] = (),
    ) -> None:
        self.source = source
        self.coordinates = tuple(coordinates)
        self.work_limit = read_work_limit(work_limit)
        self.shapes = source.shapes
        unknowns = source.unknowns
        self.symbols = tuple(sorted((x for x in unknowns if x.is_Symbol), key=sympy.default_sort_key))
        self.functions = _calls_by_function(x for x in unknowns if not x.is_Symbol)
        _refuse_look_alikes(self.coordinates, self.symbols)
        self.domain = read_domain(domain, [*self.symbols, *self.coordinates])
        self.margins: tuple[Margins, ...] = ()
        self.values: Values = {}
        for each in margins:
            self._add_margins(each)

    def _add_margins(self, margins: Margins) -> None:
        formulas = margins.formulas(self.coordinates) if margins.meanings else []
        for formula, meaning in zip(formulas or (), margins.meanings):
            if self.domain.sign(formula) == -1:
                raise GeomattnError(f"no point has {meaning}. Change the map, or one of the domains.")
        before, self.domain = self.domain, self.domain.where(formulas or ())
        if formulas is None or self.domain.conditions != before.conditions:
            self.margins += (margins,)

    def pulled_back(
        self,
        chart: Map,
        coordinates: Sequence[sympy.Symbol],
        domain: Mapping[Any, Any],
        carried: Collection[sympy.Symbol],
    ) -> Setting:
        """In new coordinates, where they land in this domain. ``domain`` has the ``carried`` ranges."""
        left = [s for s in dict.fromkeys([*self.coordinates, *self.domain.ranges]) if s not in carried]
        own = [Margins.of_ranges(self.domain, left, self.coordinates)]
        margins = [each.after(chart) for each in (*self.margins, *own)]
        setting = Setting(self.source.after(chart), coordinates, domain, self.work_limit, margins)
        setting.restriction, setting.needs_a_point = self.restriction, self.needs_a_point
        return setting.with_values(self.values)

    def where(self, positive: sympy.Expr) -> Setting:
        """The part on which an expression is positive."""
        setting = copy.copy(self)
        setting._add_margins(Margins.of([(positive, f"{positive} > 0")], self.coordinates))
        return setting

    def with_formulas(self, arrays: Sequence[np.ndarray]) -> Setting:
        """The same, with these expressions for the ingredients."""
        setting = copy.copy(self)
        setting.source = copy.copy(self.source)
        setting.source.maps = tuple(ExpressionMap(array, self.coordinates) for array in arrays)
        return setting

    @property
    def dimension(self) -> int:
        return len(self.coordinates)

    @property
    def parameters(self) -> tuple[sympy.Symbol, ...]:
        """The symbols that have no value yet."""
        return tuple(symbol for symbol in self.symbols if symbol not in self.values)

    def given(self, parameters: Mapping[Any, Any] | None) -> Setting:
        """The same, with values for some parameters."""
        values = read_parameters(parameters, [*self.symbols, *self.functions], self.values, self._function)
        if values is self.values:
            return self
        self.domain.check(values)
        return self.with_values(values)

    def with_values(self, values: Values) -> Setting:
        setting = copy.copy(self)
        setting.values = values
        return setting

    def _function(self, name: Any, given: Any) -> sympy.Lambda:
        calls = self.functions[name]
        if isinstance(given, sympy.Lambda) and len(given.variables) == len(calls[0]):
            return sympy.Lambda(given.variables, exact(given.expr, f"function {name}"))
        remedy = f"Give the function {name} as a sympy.Lambda of {len(calls[0])} variables."
        named = [call for call in calls if len({x for x in call if x.is_Symbol}) == len(call)]
        if isinstance(given, sympy.Lambda) or not named:
            raise GeomattnError(f"{given!r:.60} does not say what the arguments of {name} are. {remedy}")
        formula = exact(given, f"function {name}", [x for call in named for x in call])
        fitting = [call for call in named if formula.free_symbols <= set(call)] or named[:1]
        for call in fitting[1:]:
            if formula.xreplace(dict(zip(call, fitting[0]))) != formula:
                raise GeomattnError(
                    f"{name} = {formula} could mean {name(*fitting[0])} or {name(*call)}, as both occur. "
                    + remedy
                )
        return sympy.Lambda(fitting[0], formula)

    def check_point(self, point: Sequence[sympy.Expr]) -> None:
        """Refuse an exact point that lies outside the domain. Its edge is allowed."""
        values = self.values | dict(zip(self.coordinates, point))
        self.domain.check(values)
        if self.margins and all(x.is_number for x in point):
            with contextlib.suppress(MissingParameterError):
                for margin, meaning in self.margins_at(values):
                    if margin < 0:
                        raise outside_error(f"the point {tuple(point)}", meaning)

    def check_points(self, points: np.ndarray) -> None:
        """The same for rows of floats."""
        self.domain.check_points(self.coordinates, points, self.values)
        if self.margins and len(points):
            # Floats only raise the suspicion: they may round a point of the edge across it.
            for row in np.flatnonzero((np.concatenate(self.margins_in_floats()(points)) < 0).any(axis=0)):
                self.check_point([exact(x, "a point") for x in points[row]])

    def margins_in_floats(self) -> OnPoints:
        return OnPoints(partial(_all_margins, self.margins), self.dimension, self.values)

    def margins_at(self, values: Values) -> list[tuple[arb, str]]:
        """Each margin at an exact point, as a ball, with its meaning."""
        with precision(_MARGIN_BITS):
            try:
                arrays = self._around_zeros(values, partial(_all_margins, self.margins))
            except ZeroDivisionError:
                arrays = [[arb.nan()] * len(each.meanings) for each in self.margins]
        return [pair for each, array in zip(self.margins, arrays) for pair in zip(array, each.meanings)]

    def samples(self, count: int = SAMPLES, point: Sequence[sympy.Expr] | None = None) -> Iterator[Values]:
        """Values for every coordinate, parameter and undefined function; the same ones on each call."""
        for number in range(count):
            values = self.domain.sample(searching(number, self.symbols), self.values)
            if values is None:
                continue
            if point is not None:
                others = sorted({s for x in point for s in x.free_symbols} - set(values), key=str)
                values |= Domain(others, {}).sample(searching(number, others)) or {}
                values |= {symbol: x.xreplace(values) for symbol, x in zip(self.coordinates, point)}
            for place, (name, calls) in enumerate(self.functions.items()):
                values.setdefault(name, stand_in_function(len(calls[0]), number + place))
            margins = [margin for margin, _ in self.margins_at(values)] if self.margins else []
            if all(margin > 0 if point is None else not margin < 0 for margin in margins):
                yield values

    def in_balls(self, values: Values, metric_order: int) -> tuple[Geometry, list[Jet]]:
        """The geometry at a sample, and its ingredients. Call it inside ``precision``."""
        return self._around_zeros(values, partial(self.source.at, metric_order=metric_order))

    def map_in_balls(self, values: Values) -> Jet:
        """The first ingredient alone, without derivatives. Call it inside ``precision``."""
        return self._around_zeros(values, lambda balls, x: self.source.maps[0](Jet.variables(balls, 0, x)))

    def _around_zeros(self, values: Values, compute: Callable[[Arithmetic, Any], Result]) -> Result:
        balls, point = self.point_in_balls(values)
        try:
            return compute(balls, point)
        except ZeroDivisionError:
            return BallsAround(values).run(compute, point)

    def point_in_balls(self, values: Values) -> tuple[Balls, Any]:
        """The arithmetic of a sample, and its coordinates there. Call it inside ``precision``."""
        balls, point = Balls(values), [values.get(symbol) for symbol in self.coordinates]
        if all(isinstance(x, sympy.Rational) for x in point):
            return balls, object_array(map(balls.rational, point), (self.dimension,))
        return balls, balls.expressions_of(object_array(self.coordinates, (self.dimension,)))

    @lazy
    def structure(self) -> Structure | None:
        return self.source.structure(self.values)

    def __getstate__(self) -> dict[str, Any]:
        """A copy, which is about to be changed, must not keep these either."""
        return without_caches(self)

    @lazy
    def regularity(self) -> Regularity:
        """Whether the metric's ingredients have kinks, and whether they are surely analytic."""
        return self.regularity_of(self.source.of_metric)

    def regularity_of(self, source: Source) -> Regularity:
        stand_ins = {name: stand_in_function(len(calls[0]), 0) for name, calls in self.functions.items()}
        signs = Regularity(stand_ins | self.values)
        source.ingredients(Jet.variables(signs, 0, signs.point(self.dimension)))
        return signs


def _all_margins(margins: Sequence[Margins], arithmetic: Arithmetic, point: Any) -> list[Any]:
    return [each.at(arithmetic, point) for each in margins]


def _calls_by_function(calls: Iterable[sympy.Expr]) -> dict[Any, list[tuple[sympy.Expr, ...]]]:
    functions: dict[Any, list[tuple[sympy.Expr, ...]]] = {}
    for call in sorted(calls, key=lambda call: (call.func.name, sympy.default_sort_key(call))):
        functions.setdefault(call.func, []).append(call.args)
        if len(first := functions[call.func][0]) != len(call.args):
            raise GeomattnError(
                f"{call.func(*first)} and {call} have different numbers of arguments. Rename one function."
            )
    return functions


def stand_in_function(arity: int, seed: int) -> sympy.Lambda:
    """A positive function with no special structure."""
    xs = sympy.symbols("x:%d" % arity) if arity > 1 else (sympy.Symbol("x"),)  # noqa: UP031
    rising = sum(x / (2 + seed + i) for i, x in enumerate(xs))
    # With one exponential alone, its Hessian would be a flat metric.
    growth = sympy.exp(rising) + sum(sympy.exp(x / 3) for x in xs[1:])
    return sympy.Lambda(xs, growth + sum((i + 1) * x**2 for i, x in enumerate(xs)) + seed % 3 + 1)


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
