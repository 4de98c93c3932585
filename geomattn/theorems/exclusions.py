"""Where a formula has no real value, so that an identity says nothing there."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import sympy

from geomattn.exact.real import as_real
from geomattn.exact.singularities import Kind, singularity
from geomattn.exact.size import is_short
from geomattn.exact.zero import nonzero_value, proves_zero

_MOST_NODES_NAMED = 24
_MOST_NODES_EXAMINED = 400
_HIGHEST_DEGREE = 50


class Exclusion(NamedTuple):
    """The points where ``expression`` is ``"= 0"``, is ``"≤ 0"``, or ``"has no real value"``."""

    expression: sympy.Expr
    condition: str

    def __str__(self) -> str:
        if is_short(self.expression, _MOST_NODES_NAMED):
            return f"{self.expression} {self.condition}"
        subjects = {"= 0": "a denominator", "≤ 0": "the argument of a root or a logarithm"}
        return f"{subjects.get(self.condition, self.expression.func)} {self.condition}"

    def is_avoided_at(self, point: Mapping[sympy.Expr, sympy.Expr]) -> bool:
        value = nonzero_value(self.expression.xreplace(point))
        return value is not None and value.is_Float and (self.condition != "≤ 0" or bool(value > 0))

    def is_everywhere(self) -> bool:
        """True only if that is known. An identity would then be empty."""
        if not is_short(self.expression, _MOST_NODES_NAMED):
            return False
        if self.condition == "≤ 0":
            return bool(as_real(self.expression).is_nonpositive)
        return self.condition == "= 0" and proves_zero(self.expression)

    def may_occur(self) -> bool:
        # An exponential is positive whatever it holds, and its own exclusions are listed apart.
        plain = self.expression.xreplace(
            {x: sympy.Dummy(positive=True) for x in self.expression.atoms(sympy.exp)}
        )
        if self.condition == "has no real value":
            return not (is_short(plain, _MOST_NODES_EXAMINED) and as_real(plain).is_real)
        signs = possible_signs(plain, most_nodes_factored=_MOST_NODES_NAMED)
        return not signs.isdisjoint({0} if self.condition == "= 0" else {-1, 0})


def exclusions(expressions: Iterable[sympy.Expr]) -> list[Exclusion]:
    """What is not known to be empty, inner parts first. Outside it every part is real and finite."""
    found = dict.fromkeys(item for part in parts(expressions) for item in _of(part))
    return [item for item in found if item.may_occur()]


def possible_signs(expression: sympy.Expr, *, most_nodes_factored: int = _MOST_NODES_EXAMINED) -> set[int]:
    """The signs that are not ruled out by the expression as it stands, by its factors, or by its roots."""
    possible = {-1, 0, 1}
    for rewrite, most_nodes in ((sympy.S, _MOST_NODES_EXAMINED), (sympy.factor, most_nodes_factored)):
        if len(possible) > 1 and is_short(expression, most_nodes):
            form = rewrite(as_real(expression))
            facts = {-1: form.is_nonnegative, 0: form.is_nonzero, 1: form.is_nonpositive}
            possible -= {sign for sign, is_ruled_out in facts.items() if is_ruled_out}
    if len(possible) > 1 and (polynomial := _small_polynomial(expression)) and not polynomial.count_roots():
        return {int(sympy.sign(polynomial.LC()))}
    return possible


def _small_polynomial(expression: sympy.Expr) -> sympy.Poly | None:
    """The expression, if it is a polynomial in one symbol whose real roots can be counted."""
    if len(expression.free_symbols) != 1 or not is_short(expression, _MOST_NODES_EXAMINED):
        return None
    (symbol,) = expression.free_symbols
    polynomial = expression.as_poly(symbol) if symbol.is_Symbol else None
    if (
        polynomial is None
        or polynomial.domain not in (sympy.ZZ, sympy.QQ)
        or polynomial.degree() > _HIGHEST_DEGREE
    ):
        return None
    return polynomial


def parts(expressions: Iterable[sympy.Basic]) -> Iterator[sympy.Basic]:
    """Each part once, inner ones first. SymPy's own walks visit a shared part every time that it occurs."""
    return _parts(expressions, set())


def _parts(expressions: Iterable[sympy.Basic], seen: set[sympy.Basic]) -> Iterator[sympy.Basic]:
    for expression in expressions:
        if expression not in seen:
            seen.add(expression)
            yield from _parts(expression.args, seen)
            yield expression


def _of(part: sympy.Basic) -> Iterator[Exclusion]:
    kind, zero = singularity(part) or (Kind.KINK, None)
    if kind is Kind.OTHER:
        yield Exclusion(part, "has no real value")
    elif kind is Kind.POLE and zero is not None:
        yield Exclusion(-zero if part.is_Pow and zero.could_extract_minus_sign() else zero, "= 0")
    elif kind is Kind.BRANCH and not _is_root_of_a_square(part):
        yield Exclusion(zero, "≤ 0")


def _is_root_of_a_square(part: sympy.Basic) -> bool:
    """Or of anything else that is never negative."""
    is_root = part.is_Pow and part.exp.is_positive
    return bool(is_root and is_short(part.base, _MOST_NODES_NAMED) and as_real(part.base).is_nonnegative)
