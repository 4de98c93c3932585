"""Exact complex numbers: reading them, comparing them with zero, and splitting them into real parts."""

from __future__ import annotations

import contextlib
import math
import numbers
import re
from collections.abc import Iterable
from typing import Any

import sympy
from sympy.core.evalf import pure_complex

from geomattn.errors import GeomattnError
from geomattn.exact.zero import vanishes
from geomattn.parsing import parse_expression
from geomattn.program.constant import exact

# A numeral followed by the unit, as in "3i" or Python's "1e-2j". A digit inside a name is not a numeral.
_IMAGINARY_NUMERAL = re.compile(r"(?<![\w.])((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*[ij](?!\w)")
_UNIT = sympy.Symbol("i")


def complex_entry(value: Any, name: str, symbols: Iterable[sympy.Symbol] = ()) -> sympy.Expr:
    """A finite complex number or expression, exactly. In text, ``i`` is the imaginary unit."""
    if isinstance(value, str):
        text, others = _IMAGINARY_NUMERAL.sub(r"\1*i", value), [s for s in symbols if s.name != _UNIT.name]
        entry = parse_expression(text, others, field=name).subs(_UNIT, sympy.I)
    elif isinstance(value, sympy.Expr) and not value.is_Matrix:
        entry = value.xreplace({x: exact(x, name) for x in value.atoms(sympy.Float)})
    elif isinstance(value, numbers.Rational) and not isinstance(value, bool):
        entry = sympy.Rational(int(value.numerator), int(value.denominator))
    elif isinstance(value, numbers.Complex) and not isinstance(value, bool):
        entry = exact(value.real, name) + sympy.I * exact(value.imag, name)
    else:
        raise GeomattnError(
            f'{name} must be a number, a SymPy expression or text such as "2+3i", but is {value!r}.'
        )
    if entry.has(sympy.nan, sympy.oo, -sympy.oo, sympy.zoo):
        raise GeomattnError(f"{name} must be finite, but is {value!r}.")
    return entry


def rounded(number: sympy.Expr) -> complex:
    """An exact number as a float, which is 0 or infinite only if the number is."""
    if is_zero(number):
        return 0j
    if not 0 < abs(value := complex(number)) < math.inf:
        raise GeomattnError(
            f"the map needs the number {number.evalf(3)}, which is beyond the range of a float. "
            'Scale its coefficients, or give the points exactly, as text such as "1".'
        )
    return value


def is_zero(expression: sympy.Expr) -> bool:
    """`vanishes` over the complex numbers: a symbol is complex unless it was declared real."""
    if (parts := pure_complex(expression, or_real=True)) is not None:  # A head of floats has only these.
        return not any(parts)
    numerator = sympy.expand(sympy.together(expression).as_numer_denom()[0])
    unknowns = [symbol for symbol in numerator.free_symbols if not symbol.is_real]
    numerator = numerator.xreplace(
        {z: sympy.Dummy(f"{z}_re", real=True) + sympy.I * sympy.Dummy(f"{z}_im", real=True) for z in unknowns}
    )
    with contextlib.suppress(GeomattnError):  # the exact field has no i, and splitting is slow
        return vanishes(numerator)
    return all(map(vanishes, numerator.as_real_imag()))


def tidy(expression: sympy.Expr) -> sympy.Expr:
    """A number as x + iy with a real denominator; an expression in symbols as one cancelled fraction."""
    if not expression.is_number:
        return sympy.cancel(expression)
    numerator, denominator = sympy.together(expression).as_numer_denom()
    conjugate = sympy.conjugate(denominator) if denominator.has(sympy.I) else 1
    return sympy.expand(sympy.expand(numerator * conjugate) / sympy.expand(denominator * conjugate))


def squared_modulus(expression: sympy.Expr) -> sympy.Expr:
    """|z|², with no absolute value in it."""
    return sympy.expand(expression * sympy.conjugate(expression))
