"""The one reader of numbers and arrays, and `Constant`, the frozen array that a map keeps.

`as_array` gives any container a shape and leaves its entries alone. `exact_array` and `float_array` then
convert the entries, and refuse those that are not finite and real unless `Allow` lets them in.
"""

from __future__ import annotations

import contextlib
import enum
import math
import numbers
from collections.abc import Hashable, Iterable, Mapping
from decimal import Decimal
from typing import Any

import flint
import mpmath
import numpy as np
import numpy.typing as npt
import sympy

from geomattn.errors import GeomattnError
from geomattn.exact import linear
from geomattn.exact.substitution import substituted_if_small
from geomattn.exact.zero import NOT_FINITE
from geomattn.lazy import lazy, without_caches
from geomattn.parsing import parse_bound, parse_expression
from geomattn.program.moves import Shape

_LARGEST_EXACT_INTEGER = 2**53
_PLAIN_REALS = (float, int, np.floating, np.integer, np.bool_)
_PLAIN_COMPLEX = (complex, np.complexfloating)
_ROWS = (list, tuple, np.ndarray)
_SCALARS = frozenset({float, int, bool, complex, str, np.float64, np.int64})


class Allow(enum.Flag):
    """What a reader accepts besides finite real numbers and expressions."""

    NOTHING = 0
    MINUS_INFINITY = 1  # a masked score
    NOT_FINITE = 2  # NaN and both infinities
    COMPLEX = 4


def exact(
    entry: object, name: str, symbols: Iterable[sympy.Symbol] = (), *, allow: Allow = Allow.NOTHING
) -> sympy.Expr:
    """One entry as a SymPy expression. A float stands for its shortest decimal: 0.1 is 1/10."""
    if isinstance(entry, str):
        parse = parse_bound if Allow.MINUS_INFINITY in allow else parse_expression
        value = parse(entry, symbols, field=name)
        if value is not sympy.oo:
            return value
    elif isinstance(entry, sympy.Expr) and not entry.is_Matrix:
        if entry.is_Rational or entry.is_Symbol:
            return entry
        if _is_allowed(entry, allow):
            return entry.xreplace({number: _decimal(number) for number in entry.atoms(sympy.Float)})
    elif isinstance(entry, numbers.Integral | np.bool_):
        return sympy.Integer(int(entry))
    elif isinstance(entry, numbers.Rational | flint.fmpq):
        return sympy.Rational(int(entry.numerator), int(entry.denominator))
    elif isinstance(entry, numbers.Real | Decimal):
        if math.isfinite(entry):
            return _decimal(entry)
        if _is_allowed(value := sympy.Float(float(entry)), allow):
            return value
    elif isinstance(entry, numbers.Complex):
        if Allow.COMPLEX not in allow:
            raise GeomattnError(f"{name} is the complex number {entry}; expected real numbers.")
        return exact(entry.real, name, allow=allow) + sympy.I * exact(entry.imag, name, allow=allow)
    elif _is_library_array(entry) and getattr(entry, "shape", None) == ():
        return exact(as_array(entry, name).item(), name, symbols, allow=allow)
    raise bad_entry(name, entry, allow)


def _is_allowed(entry: sympy.Expr, allow: Allow) -> bool:
    if not entry.has(*NOT_FINITE, sympy.I):
        return True
    if Allow.COMPLEX not in allow and entry.has(sympy.I):
        return False
    is_masked = Allow.MINUS_INFINITY in allow and entry is -sympy.oo
    return is_masked or Allow.NOT_FINITE in allow or not entry.has(*NOT_FINITE)


def _decimal(number: float | numbers.Real | Decimal | sympy.Float) -> sympy.Rational:
    """A finite number with all the digits of its own precision."""
    if isinstance(number, float) and number.is_integer() and abs(number) < _LARGEST_EXACT_INTEGER:
        return sympy.Integer(int(number))
    if isinstance(number, mpmath.mpf):
        # An mpf drops its trailing zero bits, and so does not know the precision that it was made in.
        number = sympy.Float(number, precision=53 if number.bc <= 53 else max(number.bc, mpmath.mp.prec))
    if isinstance(number, sympy.Float):
        fits = number._prec <= 53 and (number.is_zero or 1e-307 < abs(float(number)) < math.inf)
        number = Decimal(repr(float(number)) if fits else str(number))
    digits = number if isinstance(number, Decimal) else Decimal(repr(float(number)))
    return sympy.Rational(*digits.as_integer_ratio())


def bad_entry(name: str, entry: object, allow: Allow = Allow.NOTHING) -> GeomattnError:
    """The error for an entry that cannot be read, or is not allowed."""
    kind = "finite number" if Allow.COMPLEX in allow else "finite real number"
    shown = entry if isinstance(entry, numbers.Number | sympy.Basic) else repr(entry)
    return GeomattnError(
        f"{name} is {shown!s:.60}; expected a {kind}, a SymPy expression or a formula in a string."
    )


def entry_name(name: str, index: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def first_index(where: npt.ArrayLike) -> tuple[int, ...] | None:
    """The index of the first true entry, or None."""
    where = np.asarray(where)
    if not where.any():
        return None
    return tuple(int(i) for i in np.unravel_index(where.argmax(), where.shape))


def as_array(entries: object, name: str, *, empty: bool = True, column_as_vector: bool = False) -> np.ndarray:
    """Nested lists, matrices and tensors of any library as a NumPy array, entries untouched.

    The result may share memory with ``entries``. With ``empty=False`` it must have an entry. With
    ``column_as_vector`` an mpmath matrix of one column or row is a vector, with one axis.
    """
    if column_as_vector and isinstance(entries, mpmath.matrix) and 1 in (entries.rows, entries.cols):
        entries = list(entries)
    rows = _unwrapped(entries, name)
    if isinstance(rows, np.ndarray):
        array = rows
    else:
        try:
            array = np.array(rows, dtype=object)
        except ValueError:
            raise _ragged(name) from None
    if array.dtype.kind in "mMSV":
        raise GeomattnError(f"{name} holds {array.dtype} entries; expected real numbers or expressions.")
    nested = array.dtype == object and any(issubclass(kind, _ROWS) for kind in entry_types(array))
    if nested and any(isinstance(entry, _ROWS) and getattr(entry, "ndim", 1) for entry in array.flat):
        raise _ragged(name)
    if not (empty or array.size):
        raise GeomattnError(
            f"{name} is empty, with shape {array.shape}, and so has no entries. Give it some."
        )
    return array


def _ragged(name: str) -> GeomattnError:
    return GeomattnError(f"{name} has rows of different lengths. Give every row the same length.")


def _is_library_array(entries: object) -> bool:
    return hasattr(entries, "dtype") and hasattr(entries, "__array__")


def _unwrapped(entries: Any, name: str) -> object:
    """The same entries in nothing but lists and plain NumPy arrays."""
    if type(entries) is np.ndarray and entries.dtype.kind != "V":
        return entries
    if isinstance(entries, list | tuple):
        if _SCALARS.issuperset(map(type, entries)):
            return entries
        rows = [_unwrapped(row, name) for row in entries]
        arrays = [row for row in rows if isinstance(row, np.ndarray)]
        if len(arrays) == len(rows) and len({(row.shape, row.dtype) for row in arrays}) == 1:
            return np.stack(arrays)  # which makes no Python object of each entry
        return [row[()] if isinstance(row, np.ndarray) else row for row in rows]
    if isinstance(entries, Constant):
        return entries.entries
    if isinstance(entries, sympy.MatrixExpr) and not isinstance(entries, sympy.MatrixBase):
        if not all(sympy.S(size).is_Integer for size in entries.shape):
            raise GeomattnError(f"{name} has the symbolic shape {entries.shape}. Here it needs known sizes.")
        entries = entries.as_explicit()
    if hasattr(entries, "detach"):  # a PyTorch tensor, perhaps on a device or in bfloat16
        tensor = entries.detach().cpu()
        if tensor.is_complex():
            return tensor.cdouble().resolve_conj().numpy()
        return (tensor.double() if tensor.is_floating_point() else tensor).resolve_neg().numpy()
    if not _is_library_array(entries):
        return entries.tolist() if hasattr(entries, "tolist") else entries
    # NumPy drops a mask when it converts an array, and the hidden entries would show.
    if np.ma.isMaskedArray(entries) and np.ma.is_masked(entries):
        raise GeomattnError(f"{name} has masked entries. Drop those, or fill them with `filled`.")
    array = np.asarray(entries)
    is_added_type = array.dtype.kind == "V" and np.can_cast(array.dtype, float)  # such as JAX's bfloat16
    return array.astype(float) if is_added_type else array


def entry_types(array: np.ndarray) -> set[type]:
    """The types that occur among the entries."""
    return set(map(type, array.flat)) if array.dtype == object else {array.dtype.type}


def is_plain(array: np.ndarray) -> bool:
    """Whether every entry is a Python or NumPy integer, float or complex number."""
    return all(issubclass(kind, _PLAIN_REALS + _PLAIN_COMPLEX) for kind in entry_types(array))


def has_formulas(array: np.ndarray) -> bool:
    """Whether an entry is text or a SymPy object."""
    return any(issubclass(kind, str | sympy.Basic) for kind in entry_types(array))


def exact_array(
    array: np.ndarray, name: str, symbols: Iterable[sympy.Symbol] = (), *, allow: Allow = Allow.NOTHING
) -> np.ndarray:
    """`exact` on each entry of an `as_array`, in a new array. Text may use the symbols of other entries."""
    known = list(symbols)
    if any(issubclass(kind, str) for kind in entry_types(array)):
        own = {symbol for entry in array.flat for symbol in getattr(entry, "free_symbols", ())}
        known += sorted(own, key=sympy.srepr)
    with contextlib.suppress(GeomattnError):  # naming each entry is slow, so only a second pass does it
        return object_array((exact(entry, name, known, allow=allow) for entry in array.flat), array.shape)
    named = (exact(entry, entry_name(name, at), known, allow=allow) for at, entry in np.ndenumerate(array))
    return object_array(named, array.shape)


def float_array(array: np.ndarray, name: str, *, allow: Allow = Allow.NOTHING) -> np.ndarray:
    """An `as_array` in float64, or in complex128 if it holds allowed complex numbers. It may be no copy."""
    if array.dtype == np.float64 and (allow is Allow.NOT_FINITE or np.isfinite(array).all()):
        return array
    kinds = entry_types(array)
    is_complex = any(issubclass(kind, _PLAIN_COMPLEX) for kind in kinds)
    dtype = complex if is_complex else float
    are_numbers = all(issubclass(kind, _PLAIN_COMPLEX) or hasattr(kind, "__float__") for kind in kinds)
    if are_numbers and not has_formulas(array) and (not is_complex or Allow.COMPLEX in allow):
        with contextlib.suppress(OverflowError):
            floats = array.astype(dtype, copy=False)
            if Allow.NOT_FINITE not in allow:
                allowed = floats < np.inf if Allow.MINUS_INFINITY in allow else np.isfinite(floats)
                if (index := first_index(~allowed)) is not None:
                    raise bad_entry(entry_name(name, index), floats[index], allow)
            return floats
    entries = exact_array(array, name, allow=allow)
    try:
        floats = entries.astype(dtype)
    except TypeError:
        raise GeomattnError(
            f"{name} holds symbols, but this works on numbers only; substitute values for them first."
        ) from None
    for at in map(tuple, np.argwhere(np.isinf(floats))):
        if not entries[at].has(*NOT_FINITE):
            raise GeomattnError(f"{entry_name(name, at)} is too large for a float; rescale {name}.")
    return floats


class Constant:
    """A frozen copy of an array of numbers or expressions. It takes part in ``+ - * / @`` with jets.

    ``entries`` is float64 where every entry is a float or a small integer, and holds SymPy
    expressions otherwise. ``name`` appears in error messages.
    """

    __array_ufunc__ = None

    def __init__(
        self, entries: object, name: str, *, ndim: int | None = None, symbols: Iterable[sympy.Symbol] = ()
    ) -> None:
        self.name = name
        array = as_array(entries, name)
        if ndim is not None and (array.ndim != ndim or array.size == 0):
            expected = {0: "a single number", 1: "a vector", 2: "a matrix"}.get(ndim, f"{ndim}-dimensional")
            expected += " with entries" if ndim else ""
            came = f"shape {array.shape}" if array.ndim else f"{entries!r:.60}"
            raise GeomattnError(f"{name} must be {expected}, but got {came}.")
        self.entries: np.ndarray = (
            float_array(np.array(array), name) if _fits_floats(array) else exact_array(array, name, symbols)
        )
        self.entries.flags.writeable = False
        self.shape: Shape = array.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Constant:
        return Constant(self.entries[index], self.name)

    @lazy
    def T(self) -> Constant:
        return Constant(self.entries.T, self.name)

    @lazy
    def exact(self) -> np.ndarray:
        """The entries as SymPy expressions."""
        if self.entries.dtype == object:
            return self.entries
        entries = object_array(map(_decimal, self.entries.ravel().tolist()), self.shape)
        entries.flags.writeable = False
        return entries

    @lazy
    def is_rational(self) -> bool:
        return self.entries.dtype != object or linear.is_rational(self.entries)

    @lazy
    def free_symbols(self) -> frozenset[sympy.Symbol]:
        return frozenset(() if self.is_rational else (s for e in self.entries.flat for s in e.free_symbols))

    @lazy
    def conversions(self) -> dict[Hashable, Any]:
        """The array as each arithmetic holds it, filled in by the arithmetics."""
        return {}

    def rank_bound(self, parameters: Mapping[sympy.Basic, sympy.Basic], *, affine: bool = False) -> int:
        """An upper bound on the rank of the rows, or on the dimension of their affine hull.

        It is the rank itself where the entries are rational once ``parameters`` have their values.
        """
        generic = min(self.shape[0] - affine, self.shape[1])
        if self.entries.dtype != object:
            with np.errstate(all="ignore"):
                rows = np.nan_to_num(self.entries - self.entries[0] * affine)
            if np.linalg.matrix_rank(rows) >= generic:
                return generic
        rows = object_array(
            (substituted_if_small(entry, parameters) for entry in self.exact.flat), self.shape
        )
        rows = rows[1:] - rows[0] if affine else rows
        if not linear.is_rational(rows):
            return min(generic, *(len({tuple(r) for r in side if any(r)}) for side in (rows, rows.T)))
        return linear.in_flint(rows).rank()

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.entries, dtype=dtype)

    def __getstate__(self) -> dict[str, object]:
        return without_caches(self)

    def __repr__(self) -> str:
        return f"Constant({self.name}, shape={self.shape})"


def _fits_floats(array: np.ndarray) -> bool:
    """Whether float64 holds every entry, and no integer would lose a digit."""
    kinds = entry_types(array)
    if not all(issubclass(kind, _PLAIN_REALS) for kind in kinds):
        return False
    if all(issubclass(kind, float | np.floating) for kind in kinds):
        return True
    if array.dtype != object:
        return bool(np.all(np.abs(array.astype(float)) < _LARGEST_EXACT_INTEGER))
    return all(isinstance(e, float | np.floating) or abs(int(e)) < _LARGEST_EXACT_INTEGER for e in array.flat)


def object_array(entries: Iterable[object], shape: tuple[int, ...]) -> np.ndarray:
    """An array of Python objects, none of which NumPy takes for a sequence."""
    return np.fromiter(entries, dtype=object, count=math.prod(shape)).reshape(shape)
