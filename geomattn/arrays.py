"""Symbols or numbers as arrays: the input rule of `geomattn.bilinear` and `geomattn.moments`.

A call is exact if any argument holds a SymPy object, a `Fraction` or a string. Its arguments then all
become object arrays of SymPy expressions. Otherwise they all become float64 arrays.
"""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import numpy.typing as npt
import sympy

from geomattn.errors import GeomattnError
from geomattn.exact.tidying import tidy
from geomattn.exact.zero import vanishes
from geomattn.program.constant import (
    Allow,
    as_array,
    bad_entry,
    entry_name,
    entry_types,
    exact_array,
    float_array,
    has_formulas,
)

Array = np.ndarray
EPSILON = float(np.finfo(float).eps)
_EXACT_TYPES = (sympy.Basic, Fraction, Decimal, str)


def as_arrays(*, exact: bool = False, masked: Collection[str] = (), **named: object) -> list[Array]:
    """Convert the named arguments to one arithmetic. Those in `masked` may hold minus infinity."""
    raw = {name: as_array(value, name, empty=False, column_as_vector=True) for name, value in named.items()}
    allow = {name: Allow.MINUS_INFINITY if name in masked else Allow.NOTHING for name in raw}
    if not (exact or any(issubclass(kind, _EXACT_TYPES) for a in raw.values() for kind in entry_types(a))):
        return [float_array(array, name, allow=allow[name]) for name, array in raw.items()]
    entries = [entry for array in raw.values() if is_exact(array) for entry in array.flat]
    found = {s for entry in entries if isinstance(entry, sympy.Basic) for s in entry.atoms(sympy.Symbol)}
    symbols = sorted(found, key=sympy.srepr)
    return [_real_expressions(array, name, symbols, allow[name]) for name, array in raw.items()]


def as_floats(name: str, value: object) -> Array:
    """Convert to float64, for the work that has no exact form."""
    return float_array(as_arrays(exact=False, masked=(), **{name: value})[0], name)


def vector(value: object) -> object:
    """Mark a vector argument. SymPy writes one as a matrix, which would otherwise pass for a batch."""
    if isinstance(value, (sympy.MatrixBase, sympy.MatrixExpr)) and 1 in value.shape:
        return list(sympy.Matrix(value))
    return value


def is_exact(array: Array) -> bool:
    return array.dtype == object


def rounding_unit(value: object) -> float:
    """The spacing of the floats that `value` came in: float32 data is only that accurate."""
    name = str(getattr(value, "dtype", "")).rpartition(".")[2]
    return {"float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}.get(name, EPSILON)


def _real_expressions(array: Array, name: str, symbols: Sequence[sympy.Symbol], allow: Allow) -> Array:
    """A formula may hold i or ∞, as an integral's limit does, unless its value is known not to be real."""
    lenient = allow | Allow.COMPLEX | Allow.NOT_FINITE if has_formulas(array) else allow
    entries = exact_array(array, name, symbols, allow=lenient)
    for index, entry in np.ndenumerate(entries):
        if entry.is_Rational or (entry is -sympy.oo and Allow.MINUS_INFINITY in allow):
            continue
        is_unreal = entry.has(sympy.nan, sympy.zoo) or entry.is_infinite or entry.is_real is False
        if is_unreal or any(map(_is_pole, entry.atoms(sympy.Pow, sympy.log))):
            raise bad_entry(entry_name(name, index), array[index])
    return entries


@functools.lru_cache(maxsize=4096)
def _is_pole(part: sympy.Expr) -> bool:
    """Whether this power or logarithm is proved to be 1/0 or log 0, with the zero in disguise."""
    may_be = (not part.is_Pow or part.exp.is_negative) and not part.args[0].is_Atom
    return bool(may_be) and vanishes(part.args[0], undecided=False)


def require_count(name: str, value: object, *, least: int = 1, most: int | None = None) -> int:
    whole = int(value) if isinstance(value, numbers.Integral) and not isinstance(value, bool) else None
    if whole is None or whole < least or (most is not None and whole > most):
        bounds = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise GeomattnError(f"{name} is {value!r}; expected a whole number {bounds}.")
    return whole


def require_tolerance(tolerance: object, default: float) -> float:
    if tolerance is None:
        return default
    if not isinstance(tolerance, numbers.Real) or not 0 <= float(tolerance) < 1:
        raise GeomattnError(f"tolerance is {tolerance!r}; expected a number from 0 up to 1.")
    return float(tolerance)


def require_shapes(**named: tuple[Array, str]) -> tuple[int, ...]:
    """Check trailing axes against patterns such as ``"n d"``, and return the broadcast batch shape."""
    sizes: dict[str, tuple[int, str]] = {}
    batches = {}
    for name, (array, pattern) in named.items():
        axes = pattern.split()
        problem = f"{name} has shape {array.shape}; expected ({', '.join(['...', *axes])})"
        if array.ndim < len(axes):
            raise GeomattnError(f"{problem}.")
        batches[name] = array.shape[: array.ndim - len(axes)]
        for axis, size in zip(axes, array.shape[array.ndim - len(axes) :]):
            known, source = sizes.setdefault(axis, (int(axis) if axis.isdigit() else size, name))
            if size != known:
                raise GeomattnError(
                    f"{problem}." if source == name else f"{problem} with {axis} = {known}, as in {source}."
                )
    try:
        return np.broadcast_shapes(*batches.values())
    except ValueError:
        shapes = ", ".join(f"{name} {shape}" for name, shape in batches.items())
        raise GeomattnError(
            f"the batch axes do not broadcast: {shapes}; make them equal, or of length 1."
        ) from None


def over_batch(batch: tuple[int, ...], compute: Callable[[tuple[int, ...]], object]) -> Any:
    """One result, or an object array of results with the batch's shape."""
    results = np.empty(batch, dtype=object)
    for index in np.ndindex(batch):
        results[index] = compute(index)
    return results[()]


def elementwise(function: Callable[[sympy.Expr], object], array: npt.ArrayLike) -> Array:
    return np.asarray(np.frompyfunc(function, 1, 1)(array), dtype=object)


def apply(name: str, array: npt.ArrayLike) -> Array:
    """Apply ``exp``, ``log``, ``sqrt``, ``cos`` or ``sin`` in the arithmetic of `array`."""
    array = np.asarray(array)
    return elementwise(getattr(sympy, name), array) if is_exact(array) else getattr(np, name)(array)


def finish(result: npt.ArrayLike) -> Any:
    """Tidy exact entries, and unwrap a result that has no axes."""
    result = np.asarray(result)
    return (elementwise(tidy, result) if is_exact(result) else result)[()]
