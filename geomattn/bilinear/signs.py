"""Whether exact entries are zero, positive or negative, decided without `sympy.simplify`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import sympy

from geomattn.arrays import Array, elementwise, is_exact
from geomattn.errors import GeomattnError
from geomattn.exact.real import as_real
from geomattn.exact.tidying import tidy
from geomattn.exact.zero import nonzero_value, vanishes
from geomattn.program.constant import entry_name, first_index


def sign(expression: sympy.Expr) -> int | None:
    """The sign, or None if it depends on the symbols' values."""
    if vanishes(expression):
        return 0
    if expression.is_number:
        value = nonzero_value(expression)
        return None if value is None or not value.is_Float else 1 if value > 0 else -1
    for form in _real_forms(expression):
        if form.is_positive or form.is_negative:
            return 1 if form.is_positive else -1
    return None


def _real_forms(expression: sympy.Expr) -> Iterator[sympy.Expr]:
    """Ways to write the expression, with SymPy told that its symbols are real."""
    real = as_real(expression)
    return (rewrite(real) for rewrite in (lambda same: same, tidy, sympy.factor))


def generic_signs(array: Array, slack: Array | float = 0.0) -> Array:
    """As `signs`, but an entry such as −a², which no values make positive, counts as negative."""
    found = signs(array, slack)
    for index in map(tuple, np.argwhere(np.isnan(found)) if is_exact(array) else ()):
        if any(form.is_nonpositive for form in _real_forms(array[index])):
            found[index] = -1
    return found


def signs(array: Array, slack: Array | float = 0.0) -> Array:
    """Signs as floats: NaN where it depends on symbols, 0 for a float within `slack` of zero."""
    array = np.asarray(array)
    if is_exact(array):
        return elementwise(sign, array).astype(float)
    return np.where(np.abs(array) <= slack, 0.0, np.sign(array))


def nonzero(array: Array, slack: Array | float = 0.0) -> Array:
    """Which entries are not identically zero, or for floats are further than `slack` from it."""
    if is_exact(array):
        return ~elementwise(vanishes, array).astype(bool)
    return np.abs(array) > slack


def with_plain_zeros(array: Array) -> Array:
    """The array with 0 for each entry that is zero in disguise."""
    return np.where(nonzero(array), array, sympy.S.Zero) if is_exact(array) else array


def distinct(values: Iterable[sympy.Expr]) -> list[sympy.Expr]:
    """The values, less those that equal an earlier one, however differently they are written."""
    found: list[sympy.Expr] = []
    for value in values:
        if not any(vanishes(value - other) for other in found):
            found.append(value)
    return found


def require_positive(name: str, array: Array, *, or_zero: bool = False) -> None:
    """Refuse an entry that is known to be out of range. Symbols of unknown sign pass."""
    found = generic_signs(array)
    if (index := first_index(found < 0 if or_zero else found <= 0)) is not None:
        expected = "zero or more" if or_zero else "more than zero"
        raise GeomattnError(f"{entry_name(name, index)} is {array[index]}; expected {expected}.")
