"""Whether exact entries are zero, positive or negative, decided without `sympy.simplify`."""

from __future__ import annotations

import contextlib
import random
from typing import Any

import numpy as np
import sympy
from sympy.core.evalf import PrecisionExhausted
from sympy.core.function import AppliedUndef
from sympy.polys.polyerrors import BasePolynomialError

from geomattn.arrays import Array, elementwise, entry_name, first_index, is_exact, tidy
from geomattn.errors import GeomattnError
from geomattn.exact import Field


def vanishes(expression: Any) -> bool:
    """Whether the expression is zero for all values of its symbols. Raises if that cannot be proved."""
    if expression.is_Rational:
        return expression == 0
    if any(_nonzero_value(value) is not None for value in _values_at_trial_points(expression)):
        return False
    plain = _split_logarithms(expression)
    with contextlib.suppress(GeomattnError):  # past the work limit, or outside what a field can hold
        if Field((), [plain], order=0, generators="exponentials").element(plain).is_zero:
            return True
    if expression.is_number:
        with contextlib.suppress(BasePolynomialError, NotImplementedError):
            return bool(sympy.minimal_polynomial(expression).is_Symbol)
    raise GeomattnError(
        f"cannot decide whether {str(expression)[:200]} is zero; "
        "write it in a simpler form, or pass floats instead."
    )


def sign(expression: Any) -> int | None:
    """The sign, or None if it depends on the symbols' values."""
    if vanishes(expression):
        return 0
    if expression.is_number:
        value = _nonzero_value(expression)
        return None if value is None or not value.is_Float else 1 if value > 0 else -1
    for rewrite in (lambda same: same, tidy, sympy.factor):
        form = rewrite(expression)
        if form.is_positive or form.is_negative:
            return 1 if form.is_positive else -1
    return None


def signs(array: Any, slack: Any = 0.0) -> Array:
    """Signs as floats: NaN where it depends on symbols, 0 for a float within `slack` of zero."""
    array = np.asarray(array)
    if is_exact(array):
        return elementwise(sign, array).astype(float)
    return np.where(np.abs(array) <= slack, 0.0, np.sign(array))


def nonzero(array: Array, slack: Any = 0.0) -> Array:
    """Which entries are not identically zero, or for floats are further than `slack` from it."""
    if is_exact(array):
        return ~elementwise(vanishes, array).astype(bool)
    return np.abs(array) > slack


def require_positive(name: str, array: Array, *, or_zero: bool = False) -> None:
    """Refuse an entry that is known to be out of range. Symbols of unknown sign pass."""
    found = signs(array)
    if (index := first_index(found < 0 if or_zero else found <= 0)) is not None:
        expected = "zero or more" if or_zero else "more than zero"
        raise GeomattnError(f"{entry_name(name, index)} is {array[index]}; expected {expected}.")


def _nonzero_value(number: Any) -> Any:
    """A numerical value that is certainly not zero, or None."""
    try:
        value = number.evalf(15, maxn=500, strict=True)
    except PrecisionExhausted:
        return None
    if not value.is_number or not abs(value).is_Float or value.is_zero:
        return None
    # evalf tracks its error through sums and products only; elsewhere noise shows by not repeating.
    return value if abs(number.evalf(60, maxn=500) - value) < abs(value) / 10**9 else None


def _split_logarithms(expression: Any) -> Any:
    """Write log 6 as log 2 + log 3."""
    return expression.replace(
        lambda part: isinstance(part, sympy.log) and part.args[0].is_Rational,
        lambda part: sum(n * sympy.log(p) for p, n in sympy.factorrat(part.args[0], limit=10**4).items()),
    )


def _values_at_trial_points(expression: Any) -> Any:
    """The expression at a few rational points that the symbols' assumptions allow."""
    unknowns = sorted(expression.free_symbols | expression.atoms(AppliedUndef, sympy.Derivative), key=str)
    draw = random.Random(0)
    for attempt in range(4 if unknowns else 1):
        point = {}
        for unknown in unknowns:
            whole = sympy.Integer(draw.randrange(2, 97))
            trials = [whole / 101, -whole / 101, whole / 7, -whole / 7][attempt:]
            trials += [whole / 11, whole, whole + 1, -whole, -whole - 1, sympy.S.Zero]
            facts = unknown.assumptions0.items()
            allowed = (x for x in trials if all(getattr(x, f"is_{fact}") == truth for fact, truth in facts))
            point[unknown] = next(allowed, unknown)
        yield expression.xreplace(point)
