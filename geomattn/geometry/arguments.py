"""Reading the point and the parameters that a call is given."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.geometry.domain import find_symbol
from geomattn.geometry.maps import read_vector
from geomattn.geometry.substitution import ExactPoint
from geomattn.program.constant import exact


def by_coordinate(
    pairs: Iterable[tuple[object, object]], coordinates: Sequence[sympy.Symbol], name: str
) -> dict[sympy.Symbol, object]:
    """The values that a mapping's items give to coordinates, in the coordinates' order."""
    found = [(find_symbol(key, coordinates, name), value) for key, value in pairs]
    if len(named := dict(found)) < len(found):
        raise GeomattnError(f"{name} names one coordinate twice. Give each one value.")
    return {symbol: named[symbol] for symbol in coordinates if symbol in named}


def in_coordinate_order(given: object, coordinates: Sequence[sympy.Symbol], name: str) -> object:
    """The values of a mapping, in the order of the coordinates that it names. Anything else as it is."""
    return [*by_coordinate(given.items(), coordinates, name).values()] if hasattr(given, "items") else given


def read_exact_point(
    point: object, name: str, coordinates: Sequence[sympy.Symbol], known: Iterable[sympy.Symbol]
) -> tuple[sympy.Expr, ...]:
    """From a sequence, or a mapping of coordinates to values. Text may use the ``known`` symbols."""
    vector = read_vector(in_coordinate_order(point, coordinates, name), name, known)
    if len(vector) != len(coordinates):
        names = ", ".join(map(str, coordinates[:8]))
        raise GeomattnError(f"{name} has {len(vector)} entries, but needs {len(coordinates)}: {names}.")
    return tuple(vector.exact)


def read_parameters(
    parameters: object,
    known: Sequence[sympy.Symbol | sympy.FunctionClass],
    before: ExactPoint,
    read_function: Callable[[sympy.FunctionClass, object], sympy.Lambda] | None = None,
) -> ExactPoint:
    """The values from ``before``, with those that ``parameters`` adds. If it is empty, ``before`` itself."""
    if parameters is None or (np.iterable(parameters) and not list(parameters)):
        return before
    if not isinstance(parameters, Mapping):
        raise GeomattnError(f"parameters must map names to values, but got {parameters!r:.60}.")
    values = dict(before)
    for key, given in parameters.items():
        name = find_symbol(key, known, "parameters")
        if read_function is not None and isinstance(name, sympy.FunctionClass):
            value = read_function(name, given)
        else:
            value = exact(given, f"parameter {name}")
        if value.free_symbols:
            raise GeomattnError(f"parameter {name} must be a number, but got {value}.")
        if values.setdefault(name, value) != value:
            raise GeomattnError(f"parameter {name} is already {values[name]} on this manifold, not {value}.")
    return values
