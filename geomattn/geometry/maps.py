"""Whatever a user gives as a map, traced once into a program that runs on jets."""

from __future__ import annotations

import contextlib
import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.numeric.jet import Jet
from geomattn.numeric.run import run
from geomattn.parsing import parse_names
from geomattn.program.constant import Constant, as_array, object_array
from geomattn.program.steps import Formulas, Primitive, Program, Step
from geomattn.program.traced import Traced
from geomattn.program.tracing import trace, users_line

MAX_DIMENSION = 1024


class Map(Protocol):
    """An array that depends on the coordinates, as a function of a jet of them."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def unknowns(self) -> frozenset[sympy.Expr]:
        """Its parameters, and its calls of undefined functions."""

    def __call__(self, x: Jet) -> Jet: ...


class TracedMap:
    """A map that is a program. Only a tensor that is computed from a metric is none."""

    def __init__(self, program: Program) -> None:
        self.program, self.shape = program, program.output.shape

    @classmethod
    def of(cls, function: Callable[[Traced], object], *shape: int) -> TracedMap:
        return cls(trace(function, shape))

    @property
    def unknowns(self) -> frozenset[sympy.Expr]:
        return self.program.unknowns

    def __call__(self, x: Jet) -> Jet:
        return run(self.program, x)


class ExpressionMap(TracedMap):
    """An array of expressions in some coordinates."""

    def __init__(self, expressions: np.ndarray, coordinates: Sequence[sympy.Symbol]) -> None:
        self.expressions, self.coordinates = expressions, tuple(coordinates)
        point = Step(Primitive.INPUT, (), (len(coordinates),), 0)
        formulas = Formulas(expressions, coordinates)
        super().__init__(Program(Step(Primitive.FORMULAS, (point,), expressions.shape, formulas)))


class _Composition:
    def __init__(self, outer: Map, inner: Map) -> None:
        self._outer, self._inner = outer, inner
        self.shape, self.unknowns = outer.shape, outer.unknowns | inner.unknowns

    def __call__(self, x: Jet) -> Jet:
        return self._outer(self._inner(x))


def compose(outer: Map, inner: Map) -> Map:
    """x ↦ outer(inner(x))"""
    if isinstance(outer, TracedMap) and isinstance(inner, TracedMap):
        return TracedMap(outer.program.after(inner.program))
    return _Composition(outer, inner)


def followed_by(inner: Map, function: Callable[[Traced], object]) -> Map:
    return compose(TracedMap.of(function, *inner.shape), inner)


def fixed(value: Constant) -> TracedMap:
    """A map that ignores its input."""
    return TracedMap(Program(Step(Primitive.CONSTANT, (), value.shape, value)))


def affine(origin: Constant | None, directions: Constant | None, dimension: int) -> TracedMap:
    """x ↦ origin + x @ directions"""

    def point(x: Traced) -> Traced:
        moved = x if directions is None else x @ directions
        return moved if origin is None else moved + origin

    return TracedMap.of(point, dimension)


def read_coordinates(coordinates: Any, *formulas: Any) -> tuple[sympy.Symbol, ...]:
    """The coordinates as symbols. A bare name adopts the symbol of that name in the formulas."""
    if isinstance(coordinates, sympy.Symbol):
        coordinates = [coordinates]
    if isinstance(coordinates, set | frozenset):
        raise GeomattnError("coordinates is a set, which has no order. Give a list, or names such as 'u v'.")
    given = coordinates if isinstance(coordinates, str) or not np.iterable(coordinates) else list(coordinates)
    symbols = parse_names(given)
    if not 1 <= len(symbols) <= MAX_DIMENSION:
        raise GeomattnError(f"coordinates must have from 1 to {MAX_DIMENSION} names, but has {len(symbols)}.")
    explicit = {c for c in given if isinstance(c, sympy.Symbol)}
    used = {symbol.name: symbol for symbol in symbols_in(*formulas)}
    return tuple(symbol if symbol in explicit else used.get(symbol.name, symbol) for symbol in symbols)


def symbols_in(*formulas: Any) -> list[sympy.Symbol]:
    """The SymPy symbols in nested lists of entries, in a fixed order."""
    arrays = []
    for formula in formulas:
        if formula is not None and not is_function(formula):
            with contextlib.suppress(GeomattnError):  # whoever reads it next can name it in the error
                arrays.append(as_array(formula, "a formula"))
    entries = [entry for array in arrays if array.dtype == object for entry in array.flat]
    return sorted({s for e in entries for s in getattr(e, "free_symbols", ())}, key=sympy.default_sort_key)


def is_function(candidate: Any) -> bool:
    return callable(candidate) and not isinstance(candidate, sympy.Expr)


def as_map(
    given: Any, inputs: Sequence[sympy.Symbol], name: str, symbols: Sequence[sympy.Symbol] = ()
) -> TracedMap:
    """A callable, or an array of formulas in ``inputs``."""
    if isinstance(given, sympy.Lambda) and len(given.variables) == len(inputs):
        given = given(*inputs)
    if not is_function(given):
        return ExpressionMap(Constant(given, name, symbols=[*symbols, *inputs]).exact, inputs)
    function = given
    if len(inputs) > 1 and _required_arguments(given) == len(inputs):
        function = lambda x: given(*x)  # noqa: E731
    try:
        return TracedMap.of(function, len(inputs))
    except GeomattnError:
        raise
    except (TypeError, ValueError, AttributeError, IndexError, NotImplementedError) as error:
        # A function written with SymPy's own functions takes symbols, but no traced arrays.
        try:
            formulas = function(object_array(inputs, (len(inputs),)))
        except Exception:
            raise GeomattnError(
                f"{name} failed on a vector of {len(inputs)} coordinates ({type(error).__name__}: {error}). "
                f"It must take one vector, and use only operations that can be traced.{users_line(error)}"
            ) from error
    return ExpressionMap(Constant(formulas, name).exact, inputs)


def _required_arguments(function: Callable[..., Any]) -> int:
    method = function.__call__  # type: ignore[operator]
    if inspect.ismethod(method) and not any(hasattr(function, x) for x in ("__signature__", "__wrapped__")):
        code = getattr(inspect.unwrap(method), "__code__", None)
        if code and code.co_argcount <= 2:  # as for a head; a whole signature is slow to build
            return 1
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return 1
    return sum(
        p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters
    )


def vector_map(
    given: Any,
    coordinates: Sequence[sympy.Symbol],
    *,
    origin: Any = None,
    directions: Any = None,
    symbols: Sequence[sympy.Symbol] = (),
    name: str = "map",
) -> tuple[Map, int]:
    """A map on a slice of its input, flattened to a vector, and the size of that vector."""
    if origin is None and directions is None:
        function: Map = as_map(given, coordinates, name, symbols)
    elif not is_function(given):
        raise GeomattnError(
            f"origin and directions slice the input of a callable, but {name} is a list of formulas. "
            "Write the slice into the formulas."
        )
    else:
        plane = _slice(origin, directions, len(coordinates), symbols)
        function = compose(as_map(given, [sympy.Dummy() for _ in range(*plane.shape)], name), plane)
    if 0 in function.shape:
        raise GeomattnError(f"{name} has no outputs. Give at least one.")
    return flattened(function), math.prod(function.shape)


def flattened(function: Map) -> Map:
    return function if len(function.shape) == 1 else followed_by(function, lambda y: y.reshape(-1))


def read_map_into(
    dimension: int, map: Any, coordinates: Any, parameters: Iterable[sympy.Symbol]
) -> tuple[tuple[sympy.Symbol, ...], Map]:
    """New coordinates, and the map from them into a manifold of this dimension."""
    symbols = read_coordinates(coordinates, map)
    function, size = vector_map(map, symbols, symbols=[*parameters, *symbols_in(map)])
    if size != dimension:
        raise GeomattnError(f"map has {size} outputs, but needs one for each of {dimension} coordinates.")
    return symbols, function


def _slice(origin: Any, directions: Any, dimension: int, symbols: Sequence[sympy.Symbol]) -> TracedMap:
    if directions is not None:
        directions = Constant(directions, "directions", ndim=2, symbols=symbols)
        if len(directions) != dimension:
            raise GeomattnError(
                f"directions has shape {directions.shape}, but needs one row for each of the {dimension} "
                "coordinates, each row as long as the map's input."
            )
    size = dimension if directions is None else directions.shape[1]
    if origin is not None:
        origin = read_vector(origin, "origin", symbols)
        if len(origin) != size:
            source = "coordinates; give directions too" if directions is None else "columns in directions"
            raise GeomattnError(f"origin has {len(origin)} entries, but there are {size} {source}.")
    return affine(origin, directions, dimension)


def read_vector(entries: Any, name: str, symbols: Iterable[sympy.Symbol] = ()) -> Constant:
    """A vector, which may come as a matrix of one row or one column."""
    array = as_array(entries, name)
    return Constant(
        array.ravel() if array.ndim == 2 and 1 in array.shape else array, name, ndim=1, symbols=symbols
    )
