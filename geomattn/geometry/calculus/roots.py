"""Square roots of closed forms, factor by factor, so that no long polynomial is factored again."""

from __future__ import annotations

from collections.abc import Callable

import sympy

from geomattn.geometry.components import is_short


def root_of_size(
    product: sympy.Expr,
    sign: Callable[[sympy.Expr], int | None],
    *,
    is_positive: bool = False,
    any_sign: bool = False,
) -> sympy.Expr:
    """√|p|, where ``sign`` knows the sign of some factors of p. With ``any_sign``, −√|p| will do too."""
    outside, inside, unknown = [], [], []
    for factor in sympy.Mul.make_args(product):
        base, power = factor.as_base_exp()
        if base is sympy.E:
            outside.append(sympy.exp(power / 2))
            continue
        if not power.is_Integer:  # so the base is positive
            outside.append(base ** (power / 2))
            continue
        side = sign(base) if is_short(base) else None
        half = int(power / 2)
        if side or any_sign or half % 2 == 0:
            outside.append((-base if side == -1 else base) ** half)
        else:
            outside.append(sympy.Abs(base, evaluate=False) ** half)
        if power % 2:
            (inside if side else unknown).append((base ** (power - 2 * half), side or 1))
    flips = sympy.Mul(*(side for _, side in inside))
    known = [sympy.sqrt(side * part) if part.is_number else _root(part, side) for part, side in inside]
    rest = sympy.Mul(*(part for part, _ in unknown))
    if unknown:
        known.append(sympy.sqrt(flips * rest if is_positive else sympy.Abs(rest, evaluate=False)))
    return sympy.Mul(*outside, *known)


def _root(part: sympy.Expr, side: int) -> sympy.Expr:
    base, power = part.as_base_exp()
    return (side * base) ** (power / 2)
