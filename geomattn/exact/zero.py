"""The zero test for SymPy expressions: trial points refute, and the field proves."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator

import sympy
from sympy.core.evalf import PrecisionExhausted
from sympy.core.function import AppliedUndef
from sympy.polys.polyerrors import BasePolynomialError

from ..errors import GeomattnError
from .field import Field


def vanishes(expression: sympy.Expr) -> bool:
    """Whether the expression is zero wherever it is real and smooth. Raises if that cannot be decided."""
    if expression.is_Rational:
        return expression == 0
    if any(nonzero_value(value) is not None for value in _values_at_trial_points(expression)):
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


def nonzero_value(number: sympy.Expr) -> sympy.Expr | None:
    """A numerical value that is certainly not zero, or None."""
    try:
        value = number.evalf(15, maxn=500, strict=True)
    except PrecisionExhausted:
        return None
    if not value.is_number or not abs(value).is_Float or value.is_zero:
        return None
    # evalf tracks its error through sums and products only; elsewhere noise shows by not repeating.
    return value if abs(number.evalf(60, maxn=500) - value) < abs(value) / 10**9 else None


def _split_logarithms(expression: sympy.Expr) -> sympy.Expr:
    """Write log 6 as log 2 + log 3."""
    return expression.replace(
        lambda part: isinstance(part, sympy.log) and part.args[0].is_Rational,
        lambda part: sum(n * sympy.log(p) for p, n in sympy.factorrat(part.args[0], limit=10**4).items()),
    )


def _values_at_trial_points(expression: sympy.Expr) -> Iterator[sympy.Expr]:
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
