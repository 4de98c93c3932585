"""SymPy expressions put together directly.

SymPy's constructors cost more than all the algebra, mostly in questions about assumptions. What is built
here is in the order that SymPy would give it, and equals the expression built in the normal way.
"""

from __future__ import annotations

from functools import cmp_to_key

import sympy
from flint import fmpq

canonical = cmp_to_key(sympy.Basic.compare)
_ONE_ARGUMENT = sympy.exp.nargs
_HYPERBOLIC = (sympy.sinh, sympy.cosh, sympy.tanh)


def rational(number: fmpq) -> sympy.Rational:
    p, q = int(number.p), int(number.q)
    return sympy.Integer(p) if q == 1 else sympy.Rational.from_coprime_ints(p, q)


def bare_exponential(argument: sympy.Expr) -> sympy.Expr:
    """exp of an argument that has no special value, and holds no logarithm."""
    value = sympy.Expr.__new__(sympy.exp, argument)
    value.nargs = _ONE_ARGUMENT
    return value


def settled(node: sympy.Expr) -> sympy.Expr:
    """The same node. Of a hyperbolic function, SymPy is told that it is real, or that this is unknown.

    Left alone, SymPy would ask by expanding real and imaginary parts, which on nested calls takes minutes.
    """
    if isinstance(node, _HYPERBOLIC):
        is_cosh, facts = isinstance(node, sympy.cosh), node._assumptions.copy()
        if node.args[0].is_real:
            facts.deduce_all_facts({"positive" if is_cosh else "real": True})
        for fact in ("real", "finite", *(("positive", "nonnegative") if is_cosh else ())):
            facts.setdefault(fact, None)
        node._assumptions = facts
    return node


def _bare_power(base: sympy.Expr, exponent: int) -> sympy.Expr:
    value = sympy.Expr.__new__(sympy.Pow, base, sympy.Integer(exponent))
    value.is_commutative = True
    return value


def _multiple(expr: sympy.Expr, count: int) -> sympy.Expr:
    return sympy.Mul._from_args((sympy.Integer(count), expr), True) if expr.is_Symbol else expr * count


def power(base: sympy.Expr, exponent: int) -> sympy.Expr:
    """``base ** exponent``, without asking SymPy for assumptions where the answer is plain."""
    if exponent == 1:
        return base
    if base.is_Symbol or isinstance(base, sympy.sin | sympy.cos) or (base.is_Add and not base.is_number):
        return _bare_power(base, exponent)
    if isinstance(base, sympy.exp) and not base.args[0].is_number:
        return bare_exponential(_multiple(base.args[0], exponent))
    if base.is_Mul:
        return sympy.Mul(*(power(factor, exponent) for factor in base.args))
    if base.is_Pow and base.exp.is_Integer:
        return power(base.base, base.exp.p * exponent)
    return base**exponent


def product(number: fmpq, factors: list[sympy.Expr]) -> sympy.Expr:
    """A number times factors. Powers of different sums cannot merge, so SymPy need not look at them."""
    sums: list[sympy.Expr] = []
    others: list[sympy.Expr] = []
    for factor in factors:
        base = factor.base if factor.is_Pow and factor.exp.is_Integer else factor
        (sums if base.is_Add and not base.is_number else others).append(factor)
    coefficient, rest = sympy.Mul(rational(number), *others).as_coeff_Mul()
    args = [*sums, *(() if rest is sympy.S.One else sympy.Mul.make_args(rest))]
    if len(args) < 2 or len({arg.base if arg.is_Pow else arg for arg in args}) < len(args):
        return sympy.Mul(rational(number), *factors)
    args.sort(key=canonical)
    return sympy.Mul._from_args(args if coefficient is sympy.S.One else [coefficient, *args], True)


def linear_combination(terms: dict[tuple[sympy.Expr, ...], fmpq]) -> sympy.Expr:
    """The sum of coefficients times products, each given by its factors in SymPy's order."""
    return linear_combinations([terms])[0]


def linear_combinations(sums: list[dict[tuple[sympy.Expr, ...], fmpq]]) -> list[sympy.Expr]:
    """Several of them, whose factors are put in order once."""
    factors = sorted({factor for terms in sums for term in terms for factor in term}, key=canonical)
    ranks = {factor: rank for rank, factor in enumerate(factors)}
    return [
        ranked_sum({tuple(map(ranks.__getitem__, term)): number for term, number in terms.items()}, factors)
        for terms in sums
    ]


def ranked_sum(terms: dict[tuple[int, ...], fmpq], factors: list[sympy.Expr]) -> sympy.Expr:
    """The sum of coefficients times ranked factors, sorted as ``Basic.compare`` sorts."""
    number = terms.pop((), 0)
    if len(terms) == 1 and not number:
        ((ranks, coefficient),) = terms.items()
        if len(ranks) == 1 and coefficient == 1:
            return factors[ranks[0]]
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
            head = sympy.Integer(p) if q == 1 else sympy.Rational.from_coprime_ints(p, q)
            products.append(((len(args) + 1, kind, p, q, ranks), [head, *args]))
    products.sort()
    summands = [sympy.Mul._from_args(args, True) for _, args in products]
    lone.sort(key=canonical)
    before = [term for term in lone if not summands or term.compare(summands[0]) < 0]
    summands = [*([rational(number)] if number else []), *before, *summands, *lone[len(before) :]]
    return sympy.Add(*summands, *irregular) if irregular else sympy.Add._from_args(summands, True)
