"""Arrays of exact entries: the weights of a map, kept so that every arithmetic can read them."""

from __future__ import annotations

import decimal
import math
import numbers
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

import flint
import mpmath
import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.exact.zero import NOT_FINITE
from geomattn.lazy import lazy, without_caches
from geomattn.parsing import parse_expression

_LARGEST_EXACT_INTEGER = 2**53


def exact(entry: Any, name: str, symbols: Iterable[sympy.Symbol] = ()) -> sympy.Expr:
    """One entry as a real SymPy expression. A float stands for its shortest decimal: 0.1 is 1/10."""
    if isinstance(entry, np.ndarray) and entry.ndim == 0:
        refuse_masked(entry, name)
        entry = entry.item()
    if isinstance(entry, str):
        return parse_expression(entry, symbols, field=name)
    if isinstance(entry, sympy.Expr) and not entry.is_Matrix:
        if entry.is_Rational or entry.is_Symbol:
            return entry
        if entry.has(*NOT_FINITE, sympy.I):
            raise GeomattnError(f"{name} holds {entry}, but must be real and finite.")
        return entry.xreplace({number: _exact_float(number) for number in entry.atoms(sympy.Float)})
    if isinstance(entry, numbers.Integral | np.bool_):
        return sympy.Integer(int(entry))
    if isinstance(entry, numbers.Rational):
        return sympy.Rational(entry.numerator, entry.denominator)
    if isinstance(entry, numbers.Real | decimal.Decimal):
        if not math.isfinite(entry):
            raise GeomattnError(f"{name} holds {entry}, but must be finite. Replace that entry.")
        if isinstance(entry, mpmath.mpf):
            return _exact_float(sympy.Float(entry, precision=max(53, entry.bc)))
        digits = entry if isinstance(entry, decimal.Decimal) else decimal.Decimal(repr(float(entry)))
        return sympy.Rational(*digits.as_integer_ratio())
    raise GeomattnError(
        f"{name} holds {entry!r:.60}, but must hold real numbers, SymPy expressions or formulas in strings."
    )


def _exact_float(number: sympy.Float) -> sympy.Rational:
    fits = number._prec <= 53 and (number.is_zero or 1e-307 < abs(float(number)) < math.inf)
    return sympy.Rational(*Fraction(repr(float(number)) if fits else str(number)).as_integer_ratio())


def refuse_masked(entries: object, name: str) -> None:
    """NumPy drops a mask when it converts an array or a list of them, and the hidden entries show."""
    if isinstance(entries, list | tuple):
        for entry in entries:
            if isinstance(entry, list | tuple | np.ndarray):
                refuse_masked(entry, name)
    elif np.ma.isMaskedArray(entries) and np.ma.is_masked(entries):
        raise GeomattnError(f"{name} has masked entries. Drop those, or fill them with `filled`.")


def in_native_type(array: np.ndarray) -> np.ndarray:
    """A type that a library has added to NumPy, such as JAX's bfloat16, as the float64 that holds it."""
    return array.astype(float) if array.dtype.kind == "V" and np.can_cast(array.dtype, float) else array


def as_array(entries: Any, name: str) -> np.ndarray:
    """Nested lists, matrices and tensors of any library as a NumPy array, entries untouched."""
    if isinstance(entries, Constant):
        return entries.entries
    refuse_masked(entries, name)
    if hasattr(entries, "detach"):
        tensor = entries.detach().cpu()
        entries = (tensor.cdouble().resolve_conj() if tensor.is_complex() else tensor.double()).numpy()
    if isinstance(entries, np.ndarray) and entries.dtype != object:
        return in_native_type(np.asarray(entries))
    if isinstance(entries, sympy.MatrixExpr) and not isinstance(entries, sympy.MatrixBase):
        entries = entries.as_explicit()
    try:
        array = np.array(entries.tolist() if hasattr(entries, "tolist") else entries, dtype=object)
    except ValueError:
        array = None
    if array is None or any(isinstance(e, list | tuple) or np.ndim(e) for e in _containers(array)):
        raise GeomattnError(f"{name} has rows of different lengths. Give every row the same length.")
    return array


def _containers(array: np.ndarray) -> Iterable[Any]:
    return (entry for entry in array.flat if isinstance(entry, list | tuple | np.ndarray))


class Constant:
    """An immutable array of numbers or expressions, which takes part in ``+ - * / @`` with jets.

    ``entries`` is float64 where every entry is a float or a small integer, and holds SymPy
    expressions otherwise. ``name`` appears in error messages.
    """

    __array_ufunc__ = None

    def __init__(
        self, entries: Any, name: str, *, ndim: int | None = None, symbols: Iterable[sympy.Symbol] = ()
    ) -> None:
        self.name = name
        array = as_array(entries, name)
        if ndim is not None and (array.ndim != ndim or array.size == 0):
            expected = {0: "a single number", 1: "a vector", 2: "a matrix"}.get(ndim, f"{ndim}-dimensional")
            came = f"shape {array.shape}" if array.ndim else f"{entries!r:.60}"
            raise GeomattnError(f"{name} must be {expected}{' with entries' * bool(ndim)}, but got {came}.")
        if _all_floats(array):
            self.entries: np.ndarray = array.astype(np.float64)
            bad = np.argwhere(~np.isfinite(self.entries))
            if len(bad):
                where = f" at index {bad[0].tolist()}" if array.ndim else ""
                raise GeomattnError(
                    f"{name} holds {self.entries[tuple(bad[0])]}{where}, but must be finite. "
                    "Replace that entry."
                )
        else:
            own = {s for e in array.flat for s in getattr(e, "free_symbols", ())}
            known = [*symbols, *sorted(own, key=sympy.srepr)]
            self.entries = object_array((exact(e, name, known) for e in array.flat), array.shape)
        self.entries.flags.writeable = False
        self.shape: tuple[int, ...] = array.shape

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
        return object_array((exact(e, self.name) for e in self.entries.flat), self.shape)

    @lazy
    def is_rational(self) -> bool:
        return self.entries.dtype != object or all(entry.is_Rational for entry in self.entries.flat)

    @lazy
    def free_symbols(self) -> frozenset[sympy.Symbol]:
        return frozenset(() if self.is_rational else (s for e in self.entries.flat for s in e.free_symbols))

    @lazy
    def conversions(self) -> dict[Any, Any]:
        """The array as each arithmetic holds it, filled in by the arithmetics."""
        return {}

    def rank_bound(self, parameters: Mapping[Any, Any], *, affine: bool = False) -> int:
        """An upper bound on the rank of the rows, or on the dimension of their affine hull.

        It is the rank itself where the entries are rational once ``parameters`` have their values.
        """
        generic = min(self.shape[0] - affine, self.shape[1])
        if self.entries.dtype != object:
            with np.errstate(all="ignore"):
                rows = np.nan_to_num(self.entries - self.entries[0] * affine)
            if np.linalg.matrix_rank(rows) >= generic:
                return generic
        rows = object_array((entry.xreplace(parameters) for entry in self.exact.flat), self.shape)
        rows = rows[1:] - rows[0] if affine else rows
        if not all(entry.is_Rational for entry in rows.flat):
            return min(generic, *(len({tuple(r) for r in side if any(r)}) for side in (rows, rows.T)))
        return flint.fmpq_mat(*rows.shape, [flint.fmpq(e.p, e.q) for e in rows.flat]).rank()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.entries, dtype=dtype)

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)

    def __repr__(self) -> str:
        return f"Constant({self.name}, shape={self.shape})"


def _all_floats(array: np.ndarray) -> bool:
    if array.dtype.kind in "iu":
        return bool(np.all(np.abs(array.astype(float)) < _LARGEST_EXACT_INTEGER))
    if array.dtype != object:
        return array.dtype.kind in "fb"
    return all(
        isinstance(e, float | np.floating) or (isinstance(e, int) and abs(e) < _LARGEST_EXACT_INTEGER)
        for e in array.flat
    )


def object_array(entries: Iterable[Any], shape: tuple[int, ...]) -> np.ndarray:
    """An array of Python objects, none of which NumPy takes for a sequence."""
    return np.fromiter(entries, dtype=object, count=math.prod(shape)).reshape(shape)
