"""Whatever a user gives as a map, turned into a function from a jet to a jet."""

from __future__ import annotations

import contextlib
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from geomattn.errors import GeomattnError
from geomattn.numeric.arithmetic import Floats
from geomattn.numeric.expressions import ExpressionMap
from geomattn.numeric.jet import Jet
from geomattn.parsing import parse_names
from geomattn.program.constant import Constant, as_array, object_array

MAX_DIMENSION = 1024


class Identity:
    def __call__(self, x: Jet) -> Jet:
        return x


class Fixed:
    """A map that ignores its input."""

    def __init__(self, value: Constant) -> None:
        self.value = value

    def __call__(self, x: Jet) -> Jet:
        return x.like(self.value)


class Slice:
    """x ↦ origin + x @ directions"""

    def __init__(self, origin: Constant | None, directions: Constant | None) -> None:
        self.origin = origin
        self.directions = directions

    def __call__(self, x: Jet) -> Jet:
        moved = x if self.directions is None else x @ self.directions
        return moved if self.origin is None else moved + self.origin

    def rank_bound(self, parameters: Mapping[Any, Any]) -> int | None:
        return None if self.directions is None else self.directions.rank_bound(parameters)


class Composition:
    """x ↦ outer(inner(x))"""

    def __init__(self, outer: Callable[[Jet], Jet], inner: Callable[[Jet], Jet]) -> None:
        self.outer = outer
        self.inner = inner

    def __call__(self, x: Jet) -> Jet:
        return self.outer(self.inner(x))

    def rank_bound(self, parameters: Mapping[Any, Any]) -> int | None:
        return least(stated_bound(part, "rank_bound", parameters) for part in (self.outer, self.inner))

    def hull_bound(self, parameters: Mapping[Any, Any]) -> int | None:
        return stated_bound(self.outer, "hull_bound", parameters)


class UserMap:
    """A callable whose result may be a list, and which may take its coordinates one by one."""

    def __init__(self, function: Callable[..., Any], *, unpack: bool = False) -> None:
        self.function = function
        self._unpack = unpack
        self.shape: tuple[int, ...] = ()  # of its result, once a dry run has shown it

    def call(self, x: Any) -> Any:
        return self.function(*x) if self._unpack else self.function(x)

    def __call__(self, x: Jet) -> Jet:
        return x.like(self.call(x))

    def rank_bound(self, parameters: Mapping[Any, Any]) -> int | None:
        return stated_bound(self.function, "rank_bound", parameters)

    def hull_bound(self, parameters: Mapping[Any, Any]) -> int | None:
        return stated_bound(self.function, "hull_bound", parameters)


def stated_bound(function: Any, name: str, parameters: Mapping[Any, Any]) -> int | None:
    """A map may bound its own rank, and the dimension of its image's affine hull."""
    return getattr(function, name)(parameters) if states(function, name) else None


def states(instance: object, name: str) -> bool:
    """Whether the object has this attribute, and has overridden nothing of the class that gave it.

    What a class says of its own map need not hold for a subclass, or for a wrapper that forwards attributes.
    """
    layers = [getattr(instance, "__dict__", {}), *map(vars, type(instance).__mro__)]
    place = next((place for place, layer in enumerate(layers) if name in layer), None)
    if place is None:
        return False
    inherited = {key for layer in layers[place:] for key in layer if key == "__call__" or key[:2] != "__"}
    # An object's own dictionary also holds its data, and the values of its lazy attributes.
    own = [
        key
        for key, value in layers[0].items()
        if callable(value) and callable(getattr(type(instance), key, None))
    ]
    return not place or inherited.isdisjoint([*own, *(key for layer in layers[1:place] for key in layer)])


def least(bounds: Iterable[int | None]) -> int | None:
    return min((bound for bound in bounds if bound is not None), default=None)


class Probe(Floats):
    """A dry run, which finds a map's shape and the symbols and undefined functions that it uses."""

    key = None  # type: ignore[assignment]

    def __init__(self) -> None:
        super().__init__()
        self.symbols: set[sympy.Symbol] = set()
        self.calls: set[sympy.Expr] = set()

    def run(self, function: Callable[[Jet], Any], dimension: int) -> Any:
        with np.errstate(all="ignore"):
            return function(Jet(self, 0, {(): np.ones(dimension)}))

    def rationals(self, constant: Constant) -> Any:
        return np.ones(constant.shape)

    def substitute(self, expressions: np.ndarray, bindings: Mapping[sympy.Symbol, Jet], order: int) -> Jet:
        for expression in expressions.flat:
            self.symbols |= expression.free_symbols - set(bindings)
            self.calls |= expression.atoms(AppliedUndef)
        return Jet(self, 0, {(): np.ones(expressions.shape)})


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
) -> Callable[[Jet], Jet]:
    """A callable, or an array of formulas in ``inputs``, as a function on jets."""
    if isinstance(given, sympy.Lambda):
        given = UserMap(given, unpack=True).call(inputs) if len(given.variables) == len(inputs) else given
    if not is_function(given):
        return ExpressionMap(Constant(given, name, symbols=[*symbols, *inputs]).exact, inputs)
    function = UserMap(given, unpack=len(inputs) > 1 and _required_arguments(given) == len(inputs))
    try:
        function.shape = Probe().run(function, len(inputs)).shape
        return function
    except GeomattnError:
        raise
    except (TypeError, ValueError, AttributeError, IndexError, NotImplementedError) as error:
        # A function written with SymPy's own functions takes symbols, but no jets.
        try:
            formulas = function.call(object_array(inputs, (len(inputs),)))
        except Exception:
            raise GeomattnError(
                f"{name} failed on a vector of {len(inputs)} coordinates ({type(error).__name__}: {error}). "
                "It must take one vector, and use only arithmetic, @, indexing and geomattn.ops."
            ) from error
    return ExpressionMap(Constant(formulas, name).exact, inputs)


def _required_arguments(function: Callable[..., Any]) -> int:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return 1
    return sum(
        p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters
    )


def output_shape(function: Callable[[Jet], Jet], dimension: int) -> tuple[int, ...]:
    """``as_map`` has already run a user's function, so that one is not run again."""
    return function.shape if isinstance(function, UserMap) else Probe().run(function, dimension).shape


class _AsVector:
    def __call__(self, x: Jet) -> Jet:
        return x.reshape(-1)


def vector_map(
    given: Any,
    coordinates: Sequence[sympy.Symbol],
    *,
    origin: Any = None,
    directions: Any = None,
    symbols: Sequence[sympy.Symbol] = (),
    name: str = "map",
) -> tuple[Callable[[Jet], Jet], int]:
    """A map on a slice of its input, flattened to a vector, and the size of that vector."""
    if origin is None and directions is None:
        function = as_map(given, coordinates, name, symbols)
    elif not is_function(given):
        raise GeomattnError(
            f"origin and directions slice the input of a callable, but {name} is a list of formulas. "
            "Write the slice into the formulas."
        )
    else:
        plane, size = _slice(origin, directions, len(coordinates), symbols)
        function = Composition(as_map(given, [sympy.Dummy() for _ in range(size)], name), plane)
    shape = output_shape(function, len(coordinates))
    if 0 in shape:
        raise GeomattnError(f"{name} has no outputs. Give at least one.")
    return (function if len(shape) == 1 else Composition(_AsVector(), function)), math.prod(shape)


def read_map_into(
    dimension: int, map: Any, coordinates: Any, parameters: Iterable[sympy.Symbol]
) -> tuple[tuple[sympy.Symbol, ...], Callable[[Jet], Jet]]:
    """New coordinates, and the map from them into a manifold of this dimension."""
    symbols = read_coordinates(coordinates, map)
    function, size = vector_map(map, symbols, symbols=[*parameters, *symbols_in(map)])
    if size != dimension:
        raise GeomattnError(f"map has {size} outputs, but needs one for each of {dimension} coordinates.")
    return symbols, function


def _slice(
    origin: Any, directions: Any, dimension: int, symbols: Sequence[sympy.Symbol]
) -> tuple[Slice, int]:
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
    return Slice(origin, directions), size


def read_vector(entries: Any, name: str, symbols: Iterable[sympy.Symbol] = ()) -> Constant:
    """A vector, which may come as a matrix of one row or one column."""
    array = as_array(entries, name)
    return Constant(
        array.ravel() if array.ndim == 2 and 1 in array.shape else array, name, ndim=1, symbols=symbols
    )
