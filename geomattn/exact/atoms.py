"""Sigmoid and softmax as SymPy functions, and the way to and from plain exponentials.

Kept whole, they have overflow-free numerics, polynomial derivatives and readable formulas.
"""

from __future__ import annotations

from collections.abc import Callable

import mpmath
import sympy
from sympy.core.function import ArgumentIndexError
from sympy.printing.latex import LatexPrinter

from geomattn.exact.sympy_nodes import settled

__all__ = ["Sigmoid", "SoftmaxWeight", "plain", "restructure"]


class _Atom(sympy.Function):
    """A function with values in (0, 1) at real arguments."""

    def __new__(cls, *args: object, **options: object) -> sympy.Expr:
        # Function.__new__ inspects a signature and builds a FiniteSet at every call.
        arguments = [x if isinstance(x, sympy.Expr) else sympy.sympify(x, strict=True) for x in args]
        value = cls.eval(*arguments) if options.get("evaluate", True) else None
        if value is None:
            value = sympy.Expr.__new__(cls, *arguments)
            value.nargs = sympy.S.Naturals0
        return value

    def _eval_is_positive(self) -> bool | None:
        return True if all(argument.is_real for argument in self.args) else None

    _eval_is_real = _eval_is_positive

    def _eval_evalf(self, prec: int) -> sympy.Expr | None:
        return _evaluate(self, prec) if self.is_number else None


@sympy.cacheit
def _evaluate(atom: _Atom, prec: int) -> sympy.Expr:
    # SymPy evaluates a constant again and again whenever it asks for a sign.
    return atom._eval_rewrite_as_exp(*atom.args).evalf(mpmath.libmp.prec_to_dps(prec) + 1)


class Sigmoid(_Atom):
    """The logistic function, σ(x) = 1 / (1 + exp(−x)).

    Examples
    --------
    >>> x = sympy.Symbol("x")
    >>> Sigmoid(x).diff(x)
    (1 - Sigmoid(x))*Sigmoid(x)
    """

    @classmethod
    def eval(cls, x: sympy.Expr) -> sympy.Expr | None:
        return sympy.S.Half if x is sympy.S.Zero else None

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        if argindex != 1:
            raise ArgumentIndexError(self, argindex)
        return self * (1 - self)

    def _eval_rewrite_as_exp(self, x: sympy.Expr, **hints: object) -> sympy.Expr:
        return 1 / (1 + sympy.exp(-x))

    def _latex(self, printer: LatexPrinter, exp: str | None = None) -> str:
        power = "" if exp is None else f"^{{{exp}}}"
        return rf"\sigma{power}\left({printer._print(self.args[0])}\right)"


class SoftmaxWeight(_Atom):
    """Weight ``i`` of a softmax, exp(l_i) / Σ_j exp(l_j), written ``SoftmaxWeight(i, *logits)``.

    Examples
    --------
    >>> x, y = sympy.symbols("x y")
    >>> SoftmaxWeight(1, 0, x, y).diff(y)
    -SoftmaxWeight(1, 0, x, y)*SoftmaxWeight(2, 0, x, y)
    """

    @classmethod
    def eval(cls, index: sympy.Expr, *logits: sympy.Expr) -> sympy.Expr | None:
        if all(logit == logits[0] for logit in logits[1:]):
            return sympy.Rational(1, len(logits))
        return None

    @property
    def index(self) -> int:
        """Which weight this is."""
        return int(self.args[0])

    @property
    def logits(self) -> tuple[sympy.Expr, ...]:
        """The arguments of the softmax."""
        return self.args[1:]

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        if argindex == 1:
            return sympy.S.Zero
        if argindex - 2 == self.index:
            return self * (1 - self)
        return -self * SoftmaxWeight(argindex - 2, *self.logits)

    def _eval_rewrite_as_exp(self, index: sympy.Expr, *logits: sympy.Expr, **hints: object) -> sympy.Expr:
        return sympy.exp(logits[int(index)]) / sympy.Add(*map(sympy.exp, logits))

    def _latex(self, printer: LatexPrinter, exp: str | None = None) -> str:
        power = "" if exp is None else f"^{{{exp}}}"
        logits = ", ".join(printer._print(logit) for logit in self.logits)
        return rf"\operatorname{{softmax}}_{{{self.index}}}{power}\left({logits}\right)"


def rebuild(expr: sympy.Basic, rule: Callable[[sympy.Basic], sympy.Basic]) -> sympy.Basic:
    """Apply ``rule`` to every inner node, children first, and to a shared node only once."""
    done: dict[sympy.Basic, sympy.Basic] = {}
    pending = [expr]
    while pending:
        node = pending[-1]
        waiting = [] if node in done else [arg for arg in node.args if arg.args and arg not in done]
        if waiting:
            pending.extend(waiting)
            continue
        pending.pop()
        if node not in done:
            args = [done[arg] if arg.args else arg for arg in node.args]
            same = all(new is old for new, old in zip(args, node.args))
            result = rule(node if same else settled(node.func(*args)))
            done[node] = result
    return done[expr]


def plain(expr: sympy.Basic) -> sympy.Basic:
    """The same function with ``Sigmoid`` and ``SoftmaxWeight`` written through ``exp``.

    Examples
    --------
    >>> plain(Sigmoid(sympy.Symbol("x")))
    1/(1 + exp(-x))
    """
    return rebuild(
        expr, lambda node: node._eval_rewrite_as_exp(*node.args) if isinstance(node, _Atom) else node
    )


def restructure(expr: sympy.Basic) -> sympy.Basic:
    """The same function with quotients of exponentials written as sigmoids and softmax weights.

    Examples
    --------
    >>> x = sympy.Symbol("x")
    >>> restructure(3 * sympy.exp(x) / (1 + sympy.exp(x)))
    3*Sigmoid(x)
    """
    # A reciprocal is rewritten before the product that holds it, so the product looks up what it was.
    reciprocals: dict[sympy.Expr, sympy.Expr] = {}

    def rule(node: sympy.Basic) -> sympy.Basic:
        if node.is_Pow and node.exp.is_Integer and node.exp.p < 0 and _exponential_sum(node.base):
            marker = sympy.Dummy()
            reciprocals[marker] = node
            return marker
        if node.is_Mul and any(arg in reciprocals for arg in node.args):
            others = [arg for arg in node.args if arg not in reciprocals]
            return _absorb(others, [reciprocals[arg] for arg in node.args if arg in reciprocals])
        if any(arg in reciprocals for arg in node.args):
            return node.func(*map(alone, node.args))
        return node

    def alone(node: sympy.Basic) -> sympy.Basic:
        return _absorb([], [reciprocals[node]]) if node in reciprocals else node

    return alone(rebuild(expr, rule))


def _split_exponential(term: sympy.Expr) -> tuple[list[sympy.Expr], sympy.Expr]:
    """The other factors of a product, and the sum of the exponents of its exponentials."""
    others, exponents = [], []
    for factor in sympy.Mul.make_args(term):
        if isinstance(factor, sympy.exp):
            exponents.append(factor.args[0])
        elif factor is sympy.E:
            exponents.append(sympy.S.One)
        else:
            others.append(factor)
    return others, exponents[0] if len(exponents) == 1 else sympy.Add(*exponents)


def _exponential_sum(expr: sympy.Expr) -> dict[sympy.Expr, sympy.Expr]:
    """``{l: c}`` if ``expr`` is Σ c exp(l) with numbers c of one sign, and otherwise empty."""
    if not expr.is_Add:
        return {}
    terms = {}
    for term in expr.args:
        others, logit = _split_exponential(term)
        if logit in terms or len(others) > 1 or not all(other.is_Rational for other in others):
            return {}
        terms[logit] = others[0] if others else sympy.S.One
    return terms if len({scale.p > 0 for scale in terms.values()}) == 1 else {}


def _share(logit: sympy.Expr, terms: dict[sympy.Expr, sympy.Expr]) -> sympy.Expr:
    """exp(logit) / Σ c exp(l), for a logit among the l."""
    first = next(iter(terms.values()))
    logits = [key if scale == first else key + sympy.log(scale / first) for key, scale in terms.items()]
    index = list(terms).index(logit)
    if len(logits) == 2:
        return Sigmoid(logits[index] - logits[1 - index]) / terms[logit]
    return SoftmaxWeight(index, *logits) / terms[logit]


def _absorb(factors: list[sympy.Expr], reciprocals: list[sympy.Expr]) -> sympy.Expr:
    """The product of the factors and of reciprocal sums of exponentials, each paired with a numerator."""
    shares = []
    for reciprocal in sorted(reciprocals, key=lambda power: -len(power.base.args)):
        terms, power = _exponential_sum(reciprocal.base), -reciprocal.exp.p
        while power:
            found = _numerator(factors, terms, power)
            if found is None:
                shares.append(_share(sympy.S.Zero, terms) ** power if 0 in terms else reciprocal.base**-power)
                break
            share, used, factors = found
            shares.append(share)
            power -= used
    return sympy.Mul(*factors, *shares)


def _numerator(
    factors: list[sympy.Expr], terms: dict[sympy.Expr, sympy.Expr], power: int
) -> tuple[sympy.Expr, int, list[sympy.Expr]] | None:
    """Find factors that make weights with the sum: the weights, the powers of the sum used, the rest."""
    others, total = _split_exponential(sympy.Mul._from_args(factors))
    others = [other for other in others if other is not sympy.S.One]
    if total != 0:
        if total in terms:
            return _share(total, terms), 1, others
        if power > 1 and total / power in terms:
            return _share(total / power, terms) ** power, power, others
        for logit in terms if power > 1 else ():
            if logit != 0 and total - logit in terms:
                return _share(logit, terms) * _share(total - logit, terms), 2, others
    for position, factor in enumerate(factors):
        parts = [_split_exponential(term) for term in sympy.Add.make_args(factor)]
        if all(logit in terms for _, logit in parts) and any(logit != 0 for _, logit in parts):
            share = sympy.Add(*(sympy.Mul(*rest, _share(logit, terms)) for rest, logit in parts))
            return share, 1, factors[:position] + factors[position + 1 :]
    return None
