"""The value and the sign of an expression at an exact point."""

from __future__ import annotations

from collections.abc import Mapping

import sympy
from sympy.core.function import AppliedUndef

from geomattn.exact.real import as_real
from geomattn.exact.zero import vanishes

ExactPoint = dict[sympy.Symbol, sympy.Expr]


def value_at(expr: sympy.Expr, point: ExactPoint, digits: int = 20) -> sympy.Expr:
    """The value at a point. An undefined function gets a fixed positive stand-in."""
    if expr.has(AppliedUndef):
        expr = expr.replace(
            lambda node: isinstance(node, AppliedUndef),
            lambda node: 1 / (2 + sympy.exp(sympy.Add(*node.args))),
        ).doit()
    if not expr.is_rational_function(*point):
        # An exact power such as (3/7)^(45/101) would have SymPy factor large integers.
        point = {
            symbol: value.evalf(2 * digits) if value.is_number else value for symbol, value in point.items()
        }
    value = expr.xreplace(point)
    return value if value.is_Rational else value.evalf(digits)


def sign_at(expr: sympy.Expr, point: ExactPoint) -> int | None:
    """±1; 0 if the value is zero or not real; None if it holds symbols. Rounding shows by not repeating."""
    before = sympy.S.Zero
    for digits in (20, 40, 200, 400):
        value = value_at(expr, point, digits)
        if not value.is_number:
            return None
        if not value.is_real:
            return 0
        is_exact = value.is_Rational and (value != 0 or expr.is_rational_function())
        if is_exact or abs(value - before) < abs(value) / 10**6:
            return int(sympy.sign(value))
        before = value
    return 0


def is_broken(condition: sympy.Expr, point: ExactPoint, *, strict: bool = True) -> bool:
    """Whether ``condition > 0``, or else ``≥ 0``, fails whatever real numbers the other symbols stand for."""
    if condition.has(AppliedUndef):
        return False
    if (sign := sign_at(condition, point)) is not None:
        return sign < 0 or (strict and not sign)
    value = condition.xreplace(point)
    if not strict:
        return bool(as_real(value).is_negative)
    return vanishes(value, undecided=False) or bool(as_real(value).is_nonpositive)


def describe(point: Mapping[sympy.Symbol, object]) -> str:
    """A point as text for a message."""
    return ", ".join(f"{symbol} = {value}" for symbol, value in point.items())
