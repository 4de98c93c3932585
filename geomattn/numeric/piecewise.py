"""A choice between expressions as one expression in step functions, which the exact field can hold."""

from __future__ import annotations

import math

import sympy
from sympy.logic.boolalg import Boolean

from geomattn.errors import GeomattnError
from geomattn.exact.atoms import rebuild
from geomattn.exact.real import as_real
from geomattn.exact.singularities import Kind, singularity


def indicator(condition: Boolean) -> sympy.Expr:
    """1 where the condition holds, and 0 elsewhere."""
    if condition in (sympy.true, sympy.false):
        return sympy.Integer(bool(condition))
    if isinstance(condition, sympy.ITE):  # from a comparison with a Piecewise; one side may have no value
        first, chosen, other = condition.args
        return sympy.Piecewise((indicator(chosen), first), (indicator(other), True))
    if isinstance(condition, sympy.Not):
        return 1 - indicator(condition.args[0])
    if isinstance(condition, sympy.And):
        return math.prod(map(indicator, condition.args))
    if isinstance(condition, sympy.Or):
        return 1 - math.prod(1 - indicator(each) for each in condition.args)
    if isinstance(condition, sympy.Eq | sympy.Ne):
        differs = sympy.sign(condition.lhs - condition.rhs) ** 2
        return differs if isinstance(condition, sympy.Ne) else 1 - differs
    if not condition.is_Relational:
        raise GeomattnError(f"the condition {condition} is no comparison. Write it with <, >, & and |.")
    return sympy.Heaviside(condition.gts - condition.lts, int(isinstance(condition, sympy.Ge | sympy.Le)))


def cases(piecewise: sympy.Piecewise) -> tuple[list[tuple[sympy.Expr, sympy.Expr]], sympy.Expr]:
    """The indicator and the value of each case but the last, from the last back; and the last one's value."""
    *earlier, (last, condition) = piecewise.args
    if condition != sympy.true:
        raise GeomattnError(
            f"{str(piecewise)[:80]} has no value where all its conditions fail. End it with (value, True), "
            "and keep to where it holds with domain."
        )
    return [(indicator(condition), value) for value, condition in reversed(earlier)], last


def without_piecewise(expression: sympy.Expr) -> sympy.Expr:
    def rule(node: sympy.Basic) -> sympy.Basic:
        if not isinstance(node, sympy.Piecewise):
            return node
        earlier, result = cases(node)
        for holds, value in earlier:
            result = blend(without_piecewise(holds), value, result)
        return result

    return rebuild(expression, rule) if expression.has(sympy.Piecewise) else expression


def blend(holds: sympy.Expr, chosen: sympy.Expr, other: sympy.Expr) -> sympy.Expr:
    """``chosen`` where ``holds`` is 1, and ``other`` where it is 0."""
    if holds in (0, 1) or chosen == other:
        return chosen if holds == 1 else other
    return holds * _real_where_unused(chosen, holds) + (1 - holds) * _real_where_unused(other, 1 - holds)


def _real_where_unused(branch: sympy.Expr, used: sympy.Expr) -> sympy.Expr:
    """Where the branch is not used, each root, logarithm and divisor gets a harmless argument.

    The field takes it that an argument of a logarithm is positive, and would assume so in every branch.
    """

    def guarded(x: sympy.Expr, harmless: sympy.Expr) -> sympy.Expr:
        return x if x.is_number else used * x + (1 - used) * harmless

    def rule(node: sympy.Basic) -> sympy.Basic:
        found = singularity(node)
        if found is None or found.kind is Kind.KINK:
            return node
        if isinstance(node, sympy.Pow | sympy.log):
            x, *rest = node.args
            return node if as_real(x).is_positive else node.func(guarded(x, sympy.S.One), *rest)
        harmless = sympy.Integer(2) if isinstance(node, sympy.acosh) else sympy.S.Half
        return node.func(*(guarded(x, harmless) for x in node.args))

    return rebuild(branch, rule)
