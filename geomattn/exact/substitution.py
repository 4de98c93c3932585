"""Calling SymPy's functions on exact numbers, unless the result would be a huge one.

SymPy forms (1 + 1/a)^a or Γ(a) in full as soon as a is a number, and Ctrl-C cannot stop it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import sympy

from geomattn.errors import WorkLimitError
from geomattn.exact.sympy_nodes import settled

MAX_DIGITS = 30_000
# Their values at n have at most as many digits as nⁿ, and SymPy finds them term by term.
_FACTORIALS = (sympy.gamma, sympy.loggamma, sympy.polygamma, sympy.factorial, sympy.binomial, sympy.beta)


def substituted(expression: sympy.Expr, values: Mapping[sympy.Symbol, sympy.Expr]) -> sympy.Expr:
    """As ``xreplace``, but it raises a `WorkLimitError` before it makes a huge number."""
    done: dict[sympy.Basic, sympy.Basic] = {}

    def visit(node: sympy.Basic) -> sympy.Basic:
        if node in values:
            return sympy.sympify(values[node])
        if node not in done:
            args = [visit(arg) for arg in node.args]
            same = all(new is old for new, old in zip(args, node.args))
            done[node] = node if same else called(node.func, *args)
        return done[node]

    return visit(expression) if values else expression


def substituted_if_small(expression: sympy.Expr, values: Mapping[sympy.Symbol, sympy.Expr]) -> sympy.Expr:
    """For a caller whose answer also holds if the symbols stay."""
    try:
        return substituted(expression, values)
    except WorkLimitError:
        return expression


def called(function: Callable[..., sympy.Expr], *args: sympy.Expr) -> sympy.Expr:
    """``function(*args)``, or a `WorkLimitError` if that would hold a huge number."""
    if function is sympy.Pow:
        check_digits(_digits_of_power(*args))
    elif function is sympy.exp:
        terms = (term.as_coeff_Mul() for term in sympy.Add.make_args(args[0]))
        check_digits(sum(_digits_of_power(x.args[0], n) for n, x in terms if isinstance(x, sympy.log)))
    elif function in _FACTORIALS:
        counted = args[-1:] if function is sympy.binomial else args
        check_digits(max((_digits_of_power(x, x) for x in counted if x.is_Rational and x.q < 7), default=0))
    return settled(function(*args))


def digits(number: sympy.Rational) -> float:
    return math.log10(max(abs(number.p), number.q))


def check_digits(count: float) -> None:
    if count > MAX_DIGITS:
        raise WorkLimitError(
            f"the exact formula would hold a number of more than {MAX_DIGITS:,} digits. Use at, lambdify or "
            "flatness, which need no formula, or leave the large value a symbol."
        )


def _digits_of_power(base: sympy.Expr, exponent: sympy.Expr) -> float:
    """Those of the rational numbers that SymPy would multiply out."""
    if base.is_Mul:
        return sum(_digits_of_power(factor, exponent) for factor in base.args)
    if not exponent.is_Rational:
        return 0
    if base.is_Pow:
        return _digits_of_power(base.base, base.exp * exponent)
    return digits(base) * min(abs(exponent.p) // exponent.q, 10**18) if base.is_Rational else 0
