"""Symbols or numbers as arrays: the input rule of `geomattn.bilinear` and `geomattn.moments`.

A call is exact if any argument holds a SymPy object, a `Fraction` or a string. Its arguments then all
become object arrays of SymPy expressions. Otherwise they all become float64 arrays.
"""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Collection
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.exact.zero import vanishes
from geomattn.parsing import parse_bound, parse_expression
from geomattn.program.constant import exact, in_native_type, refuse_masked

Array = np.ndarray
EPSILON = float(np.finfo(float).eps)
_EXACT_TYPES = (sympy.Basic, Fraction, Decimal, str)
_MOST_TERMS_TO_TIDY = 5000


def as_arrays(*, exact: bool = False, masked: Collection[str] = (), **named: Any) -> list[Array]:
    """Convert the named arguments to one arithmetic. Those in `masked` may hold minus infinity."""
    raw = {name: _rectangular(name, value) for name, value in named.items()}
    entries = [entry for array in raw.values() if is_exact(array) for entry in array.flat]
    if exact or any(isinstance(entry, _EXACT_TYPES) for entry in entries):
        found = {s for e in entries if isinstance(e, sympy.Basic) for s in e.atoms(sympy.Symbol)}
        symbols = tuple(sorted(found, key=sympy.srepr))
        return [_exact_array(name, array, symbols, name in masked) for name, array in raw.items()]
    return [_float_array(name, array, name in masked) for name, array in raw.items()]


def as_floats(name: str, value: Any) -> Array:
    """Convert to float64, for the work that has no exact form."""
    (array,) = as_arrays(exact=False, masked=(), **{name: value})
    try:
        return _rounded(name, array) if is_exact(array) else array
    except TypeError:
        raise GeomattnError(
            f"{name} holds symbols, but this works on numbers only; substitute values for them first."
        ) from None


def vector(value: Any) -> Any:
    """Mark a vector argument. SymPy writes one as a matrix, which would otherwise pass for a batch."""
    if isinstance(value, (sympy.MatrixBase, sympy.MatrixExpr)) and 1 in value.shape:
        return list(sympy.Matrix(value))
    return value


def is_exact(array: Array) -> bool:
    return array.dtype == object


def rounding_unit(value: Any) -> float:
    """The spacing of the floats that `value` came in: float32 data is only that accurate."""
    name = str(getattr(value, "dtype", "")).rpartition(".")[2]
    return {"float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}.get(name, EPSILON)


def _rectangular(name: str, value: Any) -> Array:
    if hasattr(value, "detach"):  # a torch tensor, perhaps on a device or in bfloat16
        value = value.detach().cpu()
        value = value.double() if value.is_floating_point() else value
    if isinstance(value, sympy.MatrixExpr):
        value = value.as_explicit()
    if isinstance(value, (sympy.MatrixBase, sympy.NDimArray)):
        value = value.tolist()
    refuse_masked(value, name)
    try:
        array = in_native_type(np.asarray(value))
    except ValueError:
        raise GeomattnError(f"{name} has rows of different lengths; expected a rectangular array.") from None
    if array.size == 0:
        raise GeomattnError(f"{name} is empty, with shape {array.shape}; expected at least one entry.")
    if array.dtype.kind == "U":
        return np.asarray(value, dtype=object)
    if array.dtype.kind not in "biufO":
        raise GeomattnError(f"{name} holds {array.dtype} entries; expected real numbers or expressions.")
    return array


def _bad_entry(name: str, index: tuple[int, ...], entry: object) -> GeomattnError:
    return GeomattnError(
        f"{entry_name(name, index)} is {entry}; expected a finite real number or expression."
    )


def _float_array(name: str, array: Array, masked: bool) -> Array:
    if is_exact(array):
        return _rounded(name, _exact_array(name, array, (), masked))
    array = array.astype(float, copy=False)
    allowed = array < np.inf if masked else np.isfinite(array)
    if (index := first_index(~allowed)) is not None:
        raise _bad_entry(name, index, array[index])
    return array


def _rounded(name: str, array: Array) -> Array:
    floats = array.astype(float)
    if (index := first_index(np.isinf(floats) & (array != -sympy.oo))) is not None:
        raise GeomattnError(f"{entry_name(name, index)} is too large for a float; rescale {name}.")
    return floats


def _exact_array(name: str, array: Array, symbols: tuple, masked: bool) -> Array:
    result = np.empty(array.shape, dtype=object)
    for index in np.ndindex(array.shape):
        entry = array[index]
        if isinstance(entry, str):
            entry = (parse_bound if masked else parse_expression)(
                entry, symbols, field=entry_name(name, index)
            )
        entry = _expression(entry)
        if not (masked and entry is sympy.S.NegativeInfinity) and not _is_finite_and_real(entry):
            raise _bad_entry(name, index, array[index])
        result[index] = entry
    return result


def _is_finite_and_real(entry: Any) -> bool:
    if not isinstance(entry, sympy.Expr):
        return False
    return entry.is_Rational or not (
        entry.has(sympy.nan, sympy.zoo)
        or entry.is_infinite
        or entry.is_real is False
        or any(map(_is_hidden_pole, entry.atoms(sympy.Pow, sympy.log)))
    )


@functools.lru_cache(maxsize=4096)
def _is_hidden_pole(part: sympy.Expr) -> bool:
    """Whether this power or logarithm is 1/0 or log 0, with the zero in disguise."""
    if (part.is_Pow and not part.exp.is_negative) or part.args[0].is_Atom:
        return False
    try:
        return vanishes(part.args[0])
    except GeomattnError:  # only a proof is a reason to refuse
        return False


def _expression(entry: Any) -> Any:
    if isinstance(entry, sympy.Basic):
        return entry.xreplace({x: exact(x, "an entry") for x in entry.atoms(sympy.Float)})
    if isinstance(entry, (numbers.Integral, np.bool_)):
        return sympy.Integer(int(entry))
    if isinstance(entry, (Fraction, Decimal)) and math.isfinite(entry):
        return sympy.Rational(*entry.as_integer_ratio())
    if isinstance(entry, numbers.Real):
        value = float(entry)
        # A float stands for its shortest decimal: 0.1 is 1/10.
        return sympy.Rational(repr(value)) if math.isfinite(value) else sympy.Float(value)
    return None


def entry_name(name: str, index: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def first_index(where: Any) -> tuple[int, ...] | None:
    """The index of the first true entry, or None."""
    where = np.asarray(where)
    if not where.any():
        return None
    return tuple(int(i) for i in np.unravel_index(where.argmax(), where.shape))


def require_count(name: str, value: Any, *, least: int = 1, most: int | None = None) -> int:
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not whole or int(value) < least or (most is not None and int(value) > most):
        bounds = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise GeomattnError(f"{name} is {value!r}; expected a whole number {bounds}.")
    return int(value)


def require_tolerance(tolerance: Any, default: float) -> float:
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


def over_batch(batch: tuple[int, ...], compute: Callable[[tuple[int, ...]], Any]) -> Any:
    """One result, or an object array of results with the batch's shape."""
    results = np.empty(batch, dtype=object)
    for index in np.ndindex(batch):
        results[index] = compute(index)
    return results[()]


def elementwise(function: Callable[[Any], Any], array: Any) -> Array:
    return np.asarray(np.frompyfunc(function, 1, 1)(array), dtype=object)


def apply(name: str, array: Any) -> Array:
    """Apply ``exp``, ``log``, ``sqrt``, ``cos`` or ``sin`` in the arithmetic of `array`."""
    array = np.asarray(array)
    return elementwise(getattr(sympy, name), array) if is_exact(array) else getattr(np, name)(array)


def finish(result: Any) -> Any:
    """Tidy exact entries, and unwrap a result that has no axes."""
    result = np.asarray(result)
    return (elementwise(tidy, result) if is_exact(result) else result)[()]


@functools.lru_cache(maxsize=4096)
def tidy(expression: Any) -> Any:
    """Expand a small polynomial and cancel a small ratio of polynomials; leave the rest as it is."""
    expression = sympy.S.One * expression
    if expression.is_Atom or math.prod(_expanded_size(expression)) > _MOST_TERMS_TO_TIDY:
        return expression
    if not any(power.exp.is_negative for power in expression.atoms(sympy.Pow)):
        return expression.expand(power_exp=False, power_base=False, log=False)
    if expression.has(sympy.Function):
        return expression
    return sympy.cancel(expression)


def lowest_terms(expression: Any) -> Any:
    """As `tidy`, but cancel around functions too, so that an elimination does not nest its fractions."""
    expression = tidy(expression)
    small = math.prod(_expanded_size(expression)) <= _MOST_TERMS_TO_TIDY
    return sympy.cancel(expression) if small and expression.has(sympy.Function) else expression


@functools.lru_cache(maxsize=4096)
def _expanded_size(expression: Any) -> tuple[int, int]:
    """Estimate the terms in the numerator and the denominator, without expanding anything."""
    if expression.is_Pow and expression.exp.is_Rational:
        power = abs(expression.exp.p) // expression.exp.q
        top, bottom = (math.comb(size + power - 1, power) for size in _expanded_size(expression.base))
        return (top, bottom) if expression.exp > 0 else (bottom, top)
    if not (expression.is_Add or expression.is_Mul):
        return 1, 1
    tops, bottoms = zip(*map(_expanded_size, expression.args))
    if expression.is_Mul:
        return math.prod(tops), math.prod(bottoms)
    common = math.prod(set(bottoms))  # denominators of one size are usually the same one
    return sum(top * common // bottom for top, bottom in zip(tops, bottoms)), common
