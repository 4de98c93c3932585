"""SymPy expressions put together directly.

SymPy's constructors cost more than all the algebra, mostly in questions about assumptions. What is built
here is in the order that SymPy would give it, and equals the expression built in the normal way.
"""

from __future__ import annotations

from functools import cmp_to_key

import sympy as sp
from flint import fmpq

canonical = cmp_to_key(sp.Basic.compare)
_ONE_ARGUMENT = sp.exp.nargs


def rational(number: fmpq) -> sp.Rational:
    p, q = int(number.p), int(number.q)
    return sp.Integer(p) if q == 1 else sp.Rational.from_coprime_ints(p, q)


def bare_exponential(argument: sp.Expr) -> sp.Expr:
    """exp of an argument that has no special value, and holds no logarithm."""
    value = sp.Expr.__new__(sp.exp, argument)
    value.nargs = _ONE_ARGUMENT
    return value


def _bare_power(base: sp.Expr, exponent: int) -> sp.Expr:
    value = sp.Expr.__new__(sp.Pow, base, sp.Integer(exponent))
    value.is_commutative = True
    return value


def _multiple(expr: sp.Expr, count: int) -> sp.Expr:
    return sp.Mul._from_args((sp.Integer(count), expr), True) if expr.is_Symbol else expr * count


def power(base: sp.Expr, exponent: int) -> sp.Expr:
    """``base ** exponent``, without asking SymPy for assumptions where the answer is plain."""
    if exponent == 1:
        return base
    if base.is_Symbol or isinstance(base, sp.sin | sp.cos) or (base.is_Add and not base.is_number):
        return _bare_power(base, exponent)
    if isinstance(base, sp.exp) and not base.args[0].is_number:
        return bare_exponential(_multiple(base.args[0], exponent))
    if base.is_Mul:
        return sp.Mul(*(power(factor, exponent) for factor in base.args))
    if base.is_Pow and base.exp.is_Integer:
        return power(base.base, base.exp.p * exponent)
    return base**exponent


def product(number: fmpq, factors: list[sp.Expr]) -> sp.Expr:
    """A number times factors. Powers of different sums cannot merge, so SymPy need not look at them."""
    sums: list[sp.Expr] = []
    others: list[sp.Expr] = []
    for factor in factors:
        base = factor.base if factor.is_Pow and factor.exp.is_Integer else factor
        (sums if base.is_Add and not base.is_number else others).append(factor)
    coefficient, rest = sp.Mul(rational(number), *others).as_coeff_Mul()
    args = [*sums, *(() if rest is sp.S.One else sp.Mul.make_args(rest))]
    if len(args) < 2 or len({arg.base if arg.is_Pow else arg for arg in args}) < len(args):
        return sp.Mul(rational(number), *factors)
    args.sort(key=canonical)
    return sp.Mul._from_args(args if coefficient is sp.S.One else [coefficient, *args], True)


def linear_combination(terms: dict[tuple[sp.Expr, ...], fmpq]) -> sp.Expr:
    """The sum of coefficients times products, each given by its factors in SymPy's order."""
    factors = sorted({factor for term in terms for factor in term}, key=canonical)
    ranks = {factor: rank for rank, factor in enumerate(factors)}
    return ranked_sum(
        {tuple(map(ranks.__getitem__, term)): number for term, number in terms.items()}, factors
    )


def ranked_sum(terms: dict[tuple[int, ...], fmpq], factors: list[sp.Expr]) -> sp.Expr:
    """The sum of coefficients times ranked factors, sorted as ``Basic.compare`` sorts."""
    number = terms.pop((), 0)
    products, lone, irregular = [], [], []
    for ranks, coefficient in terms.items():
        p, q = int(coefficient.p), int(coefficient.q)
        args = [factors[rank] for rank in ranks]
        if not p:
            continue
        if len(args) == 1 and args[0].is_Add:
            irregular.append(rational(coefficient) * args[0])
        elif p == q == 1 and len(args) == 1:
            lone.append(args[0])
        elif p == q == 1:
            products.append(((len(args), 4, 0, 0, ranks), args))
        else:
            # Half, NegativeOne, Integer and Rational are classes, in this order, before all others.
            kind = (1 if p == -1 else 2) if q == 1 else (0 if (p, q) == (1, 2) else 3)
            head = sp.Integer(p) if q == 1 else sp.Rational.from_coprime_ints(p, q)
            products.append(((len(args) + 1, kind, p, q, ranks), [head, *args]))
    products.sort()
    summands = [sp.Mul._from_args(args, True) for _, args in products]
    lone.sort(key=canonical)
    before = [term for term in lone if not summands or term.compare(summands[0]) < 0]
    summands = [*([rational(number)] if number else []), *before, *summands, *lone[len(before) :]]
    return sp.Add(*summands, *irregular) if irregular else sp.Add._from_args(summands, True)
