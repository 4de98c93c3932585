"""Square roots and eigenvalues of closed forms, taken so that no long polynomial is factored again."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import sympy

from geomattn.errors import WorkLimitError
from geomattn.exact import Field
from geomattn.exact.elimination import determinant
from geomattn.exact.size import is_short
from geomattn.exact.work import QUICK_WORK
from geomattn.geometry.algebra import ExactAlgebra

Sign = Callable[[sympy.Expr], int | None]


def known_sign(expression: sympy.Expr, sign: Sign) -> int | None:
    """The sign on the domain, also where it is the same for all values of sines and cosines."""
    if not is_short(expression):
        return None
    steps = {wave: sympy.Dummy(positive=True) for wave in expression.atoms(sympy.sin, sympy.cos)}
    swept = {wave: (1 - step) / (1 + step) for wave, step in steps.items()}
    return sign(expression) or (sign(expression.xreplace(swept)) if swept else None)


def root_of_size(
    product: sympy.Expr,
    sign: Sign,
    *,
    is_positive: bool = False,
    any_sign: bool = False,
) -> sympy.Expr:
    """√|p|, where ``sign`` knows the sign of some factors of p. With ``any_sign``, −√|p| will do too."""
    outside = []
    inside: list[tuple[sympy.Expr, int]] = []
    unknown: list[tuple[sympy.Expr, int]] = []
    for factor in sympy.Mul.make_args(product):
        base, power = factor.as_base_exp()
        if base is sympy.E:
            outside.append(sympy.exp(power / 2))
            continue
        if not power.is_Integer:  # so the base is positive
            outside.append(base ** (power / 2))
            continue
        side = known_sign(base, sign)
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


def eigenvalues(
    rows: Sequence[Sequence[sympy.Expr]], divisor: sympy.Expr, sign: Sign
) -> list[sympy.Expr] | None:
    """The real eigenvalues of a matrix over a divisor, if they are roots of quadratics found cheaply."""
    n, entries, x = len(rows), [entry for row in rows for entry in row], sympy.Dummy()

    def tidied(expression: sympy.Expr) -> sympy.Expr:
        if not is_short(expression):
            return expression
        field = Field((), [expression], order=0, signs=lambda factor: known_sign(factor, sign))
        return field.element(expression).to_sympy()

    if all(rows[a][b] == 0 for a in range(n) for b in range(a)):
        return [tidied(rows[a][a] / divisor) for a in range(n)]
    if not all(map(is_short, entries)):
        if n > 2:
            return None
        p, q, r, s = entries
        return [(p + s + side * sympy.sqrt((p - s) ** 2 + 4 * q * r)) / (2 * divisor) for side in (-1, 1)]
    try:
        field = Field((), [*entries, x], order=0, signs=sign, work_limit=QUICK_WORK)
        shifted = [[field.element(rows[a][b] - x * int(a == b)) for b in range(n)] for a in range(n)]
        characteristic = determinant(shifted, ExactAlgebra(field)).to_sympy()
    except WorkLimitError:
        return None
    roots = []
    for base, count in (factor.as_base_exp() for factor in sympy.Mul.make_args(characteristic)):
        if any(power.base == x and power.exp > 2 for power in base.atoms(sympy.Pow)):
            return None
        c, b, a = (base.coeff(x, k) for k in range(3))
        if a != 0:
            square = tidied((b * b - 4 * a * c) / (2 * a) ** 2)
            middle, gap = (
                tidied(-b / (2 * a * divisor)),
                root_of_size(square, sign, is_positive=True, any_sign=True),
            )
            found = [middle + side * gap / divisor for side in (-1, 1)]
            has_root = any(not power.exp.is_Integer for power in gap.atoms(sympy.Pow))
            roots += (found if has_root else list(map(tidied, found))) * int(count)
        elif b != 0:
            roots += [tidied(-c / (b * divisor))] * int(count)
    return roots
