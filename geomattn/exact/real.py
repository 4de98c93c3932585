"""Telling SymPy that unknowns are real, as this package takes them to be.

SymPy takes a plain symbol for complex, and then finds no signs, splits no logarithms and cannot
differentiate |x|.
"""

from __future__ import annotations

import sympy
from sympy.core.function import AppliedUndef


def real_twin(unknown: sympy.Expr, kind: type[sympy.Symbol] = sympy.Dummy, **facts: bool) -> sympy.Expr:
    """A real symbol of this ``kind``, with the unknown's name, its assumptions and any further ``facts``.

    An unknown that has them all already, or that is declared not real, stands for itself.
    """
    facts["real"] = True
    if unknown.is_real is False or all(getattr(unknown, f"is_{fact}") is it for fact, it in facts.items()):
        return unknown
    return kind(getattr(unknown, "name", None), **(unknown.assumptions0 | facts))


def as_real(expression: sympy.Expr) -> sympy.Expr:
    """With a real twin for each symbol, and for each value of an undefined function or its derivative."""
    unknowns = expression.free_symbols | expression.atoms(AppliedUndef, sympy.Derivative)
    return expression.xreplace({x: real_twin(x) for x in sorted(unknowns, key=sympy.default_sort_key)})
