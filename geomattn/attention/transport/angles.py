"""Closed forms with sines and cosines, in the one form where the addition theorems have been applied."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
import sympy

from geomattn.arrays import elementwise, is_exact

_WAVES = (sympy.sin, sympy.cos)


def tidied(array: np.ndarray | sympy.Matrix) -> Any:
    """The array with its exact entries tidied. An array with no axes becomes its entry."""
    array = np.asarray(array)
    return (elementwise(tidy_fraction, array) if is_exact(array) else array)[()]


def tidy_fraction(expression: sympy.Expr) -> sympy.Expr:
    """A sum of distinct sines and cosines, each with one cancelled fraction as its coefficient."""
    if any(power.exp.is_negative and power.has(*_WAVES) for power in expression.atoms(sympy.Pow)):
        numerator, denominator = sympy.together(expression).as_numer_denom()
        return sympy.cancel(add_angles(numerator) / add_angles(denominator))
    coefficients = defaultdict(list)
    for term in sympy.Add.make_args(add_angles(expression)):
        coefficient, wave = term.as_independent(*_WAVES, as_Add=False)
        coefficients[wave].append(coefficient)
    return sympy.Add(*(_cancelled(sympy.Add(*parts)) * wave for wave, parts in coefficients.items()))


def _cancelled(fraction: sympy.Expr) -> sympy.Expr:
    # SymPy takes each root for a new variable, so cancelling among them is slow and finds little.
    rational = all(power.exp.is_Integer for power in fraction.atoms(sympy.Pow))
    return sympy.cancel(fraction) if rational else fraction


def add_angles(expression: sympy.Expr) -> sympy.Expr:
    """Expand, and write every product of sines and cosines as a sum of single ones."""
    return sympy.Add(*map(_add_angles_in_term, sympy.Add.make_args(sympy.expand(expression))))


def _add_angles_in_term(term: sympy.Expr) -> sympy.Expr:
    rest, waves = [], []
    for factor in sympy.Mul.make_args(term):
        base, power = factor.as_base_exp()
        if isinstance(base, _WAVES) and power.is_Integer and power > 0:
            waves += [base] * power
        else:
            rest.append(factor)
    if len(waves) < 2:
        return term
    first, second = sorted(waves[:2], key=lambda wave: isinstance(wave, sympy.cos))
    total, difference = first.args[0] + second.args[0], first.args[0] - second.args[0]
    if first.func is not second.func:
        halves = sympy.sin(total), sympy.sin(difference)
    else:
        halves = sympy.cos(difference), sympy.cos(total) * (1 if first.func is sympy.cos else -1)
    remainder = sympy.Mul(*rest, *waves[2:]) / 2
    return sympy.Add(*(add_angles(remainder * half) for half in halves))
