"""Exact complex numbers: reading them, rounding them, and writing them in a standard form."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Iterable

import sympy

from geomattn.errors import GeomattnError
from geomattn.exact.zero import complex_vanishes
from geomattn.program.constant import Allow, exact

# A numeral followed by the unit, as in "3i" or Python's "1e-2j". A digit inside a name is not a numeral.
_IMAGINARY_NUMERAL = re.compile(r"(?<![\w.])((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*[ij](?!\w)")
_UNIT = sympy.Symbol("i")


def complex_entry(value: object, name: str, symbols: Iterable[sympy.Symbol] = ()) -> sympy.Expr:
    """A finite complex number or expression, exactly. In text, ``i`` is the imaginary unit."""
    if isinstance(value, str):
        text, others = _IMAGINARY_NUMERAL.sub(r"\1*i", value), [s for s in symbols if s.name != _UNIT.name]
        value = exact(text, name, others).subs(_UNIT, sympy.I)
    elif isinstance(value, bool) or not isinstance(value, numbers.Number | sympy.Expr):
        raise GeomattnError(
            f'{name} must be a number, a SymPy expression or text such as "2+3i", but is {value!r}.'
        )
    return exact(value, name, allow=Allow.COMPLEX)


def rounded(number: sympy.Expr) -> complex:
    """An exact number as a float, which is 0 or infinite only if the number is."""
    if complex_vanishes(number):
        return 0j
    if not 0 < abs(value := complex(number)) < math.inf:
        raise GeomattnError(
            f"the map needs the number {number.evalf(3)}, which is beyond the range of a float. "
            'Scale its coefficients, or give the points exactly, as text such as "1".'
        )
    return value


def standard_form(expression: sympy.Expr) -> sympy.Expr:
    """A number as x + iy with a real denominator; an expression in symbols as one cancelled fraction."""
    if not expression.is_number:
        return sympy.cancel(expression)
    numerator, denominator = sympy.together(expression).as_numer_denom()
    conjugate = sympy.conjugate(denominator) if denominator.has(sympy.I) else 1
    return sympy.expand(sympy.expand(numerator * conjugate) / sympy.expand(denominator * conjugate))


def squared_modulus(expression: sympy.Expr) -> sympy.Expr:
    """|z|², with no absolute value in it."""
    return sympy.expand(expression * sympy.conjugate(expression))
