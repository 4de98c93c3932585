"""Expanding and cancelling a SymPy expression, only where an estimate shows that to be cheap."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import sympy

_MOST_TERMS_TO_TIDY = 5000


@functools.lru_cache(maxsize=4096)
def tidy(expression: sympy.Expr) -> sympy.Expr:
    """Expand a small polynomial and cancel a small ratio of polynomials; leave the rest as it is."""
    expression = sympy.S.One * expression
    if expression.is_Atom or math.prod(_expanded_size(expression)) > _MOST_TERMS_TO_TIDY:
        return expression
    if not any(power.exp.is_negative for power in expression.atoms(sympy.Pow)):
        return expression.expand(power_exp=False, power_base=False, log=False)
    if expression.has(sympy.Function):
        return expression
    return sympy.cancel(expression)


def cancelled(expression: sympy.Expr) -> sympy.Expr:
    """As `tidy`, but cancel around functions too, so that an elimination does not nest its fractions."""
    expression = tidy(expression)
    small = math.prod(_expanded_size(expression)) <= _MOST_TERMS_TO_TIDY
    return sympy.cancel(expression) if small and expression.has(sympy.Function) else expression


def quotients(numerators: Sequence[sympy.Expr], denominator: sympy.Expr) -> list[sympy.Expr]:
    """Each quotient `cancelled`. The denominator becomes a polynomial once, which is most of the work."""
    fractions = [sympy.S(x) / denominator for x in numerators]
    if any(math.prod(_expanded_size(x)) > _MOST_TERMS_TO_TIDY for x in fractions):
        return list(map(cancelled, fractions))
    parts = [part for x in (denominator, *numerators) for part in sympy.S(x).as_numer_denom()]
    ring, (top, bottom, *rest) = sympy.sring(parts)
    if not ring.domain.is_ZZ or not ring.ngens:
        return list(map(cancelled, fractions))
    pairs = ((p * bottom).cancel(q * top) for p, q in zip(rest[::2], rest[1::2]))
    return [p.as_expr() / q.as_expr() for p, q in pairs]


@functools.lru_cache(maxsize=4096)
def _expanded_size(expression: sympy.Expr) -> tuple[int, int]:
    """Estimate the terms in the numerator and the denominator, without expanding anything."""
    if expression.is_Pow and expression.exp.is_Rational:
        power = abs(expression.exp.p) // expression.exp.q
        top, bottom = (math.comb(size + power - 1, power) for size in _expanded_size(expression.base))
        return (top, bottom) if expression.exp > 0 else (bottom, top)
    if not (expression.is_Add or expression.is_Mul):
        return 1, 1
    tops, bottoms = zip(*map(_expanded_size, expression.args))
    if expression.is_Mul:
        return math.prod(tops), math.prod(bottoms)
    common = math.prod(set(bottoms))  # denominators of one size are usually the same one
    return sum(top * common // bottom for top, bottom in zip(tops, bottoms)), common
