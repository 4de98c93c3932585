"""Exponents and angles as rational combinations of monomials, without SymPy's slow ``expand``."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fractions import Fraction

import sympy
from flint import fmpq

from geomattn.exact.sympy_nodes import bare_exponential, linear_combination

Number = int | Fraction
Monomial = tuple[tuple[int, int], ...]
"""Sorted pairs of an index into ``Forms.atoms`` and its power."""
Form = tuple[tuple[Monomial, Number], ...]
"""Sorted pairs of a monomial and its nonzero coefficient."""

ONE: Form = (((), 1),)
_MAX_TERMS = 400  # A longer product stays whole, as one atom.


def combine(parts: Iterable[tuple[Number, Form]]) -> Form:
    """A linear combination of forms."""
    terms: dict[Monomial, Number] = {}
    for scale, form in parts:
        for monomial, coefficient in form:
            terms[monomial] = terms.get(monomial, 0) + scale * coefficient
    return tuple(sorted(term for term in terms.items() if term[1]))


def scaled(form: Form, scale: Number) -> Form:
    return tuple((monomial, scale * coefficient) for monomial, coefficient in form) if scale else ()


class Forms:
    """Turns expressions into forms over one shared list of atoms, and back."""

    def __init__(self, coordinates: Sequence[sympy.Symbol]) -> None:
        self.atoms: list[sympy.Expr] = []
        self._indices: dict[sympy.Expr, int] = {}
        self._forms: dict[sympy.Expr, Form] = {}
        for coordinate in coordinates:
            self.of(coordinate)

    def of(self, expr: sympy.Expr) -> Form:
        if expr not in self._forms:
            form = self._expand(expr)
            self._forms[expr] = self._atom(expr, 1) if form is None else form
        return self._forms[expr]

    def _atom(self, expr: sympy.Expr, power: int) -> Form:
        if expr not in self._indices:
            self._indices[expr] = len(self.atoms)
            self.atoms.append(expr)
        return ((((self._indices[expr], power),), 1),)

    def _expand(self, expr: sympy.Expr) -> Form | None:
        if expr.is_Rational:
            return scaled(ONE, expr.p if expr.q == 1 else Fraction(expr.p, expr.q))
        if expr.is_Add:
            return combine((1, self.of(term)) for term in expr.args)
        if expr.is_Mul:
            return self.product([self.of(factor) for factor in expr.args])
        if expr.is_Pow and expr.exp.is_Integer:
            if expr.base.is_Add and 0 < expr.exp.p <= 8:
                return self.product([self.of(expr.base)] * expr.exp.p)
            return self._atom(expr.base, expr.exp.p)
        return None

    def product(self, factors: list[Form]) -> Form | None:
        """The expanded product, or None if it is long."""
        result = factors[0]
        for factor in factors[1:]:
            if min(len(result), len(factor)) > 1 and len(result) * len(factor) > _MAX_TERMS:
                return None
            result = combine(
                (a * b, self._multiply(left, right)) for left, a in result for right, b in factor
            )
        return result

    def _multiply(self, left: Monomial, right: Monomial) -> Form:
        if not left or not right:
            return ((left or right, 1),)
        powers, number = dict(left), 1
        for index, power in right:
            powers[index] = powers.get(index, 0) + power
            atom = self.atoms[index]
            if powers[index] == 2 and atom.is_Pow and atom.base.is_Integer and atom.exp is sympy.S.Half:
                powers[index], number = 0, number * atom.base.p
        return ((tuple(sorted(item for item in powers.items() if item[1])), number),)

    def lone_atom(self, monomial: Monomial) -> sympy.Expr | None:
        """The atom, if the monomial is nothing else."""
        return self.atoms[monomial[0][0]] if len(monomial) == 1 and monomial[0][1] == 1 else None

    def _is_symbol(self, monomial: Monomial) -> bool:
        return isinstance(self.lone_atom(monomial), sympy.Symbol)

    def split_logarithms(self, form: Form) -> tuple[Form, list[tuple[sympy.Expr, Number]]]:
        """Take the terms c log(p) out of an exponent: the rest, and each p with its c."""
        rest, powers = [], []
        for monomial, coefficient in form:
            atom = self.lone_atom(monomial)
            if atom is not None and isinstance(atom, sympy.log):
                powers.append((atom.args[0], coefficient))
            else:
                rest.append((monomial, coefficient))
        return tuple(rest), powers

    def split_turns(self, form: Form) -> tuple[Form, sympy.Expr]:
        """Take a multiple of π/4 or π/6, whose sine is a simple root, out of an angle."""
        for term in form:
            if self.lone_atom(term[0]) is sympy.pi and term[1].denominator in (1, 2, 3, 4, 6):
                return tuple(other for other in form if other is not term), self.to_sympy((term,))
        return form, sympy.S.Zero

    def to_sympy(self, form: Form) -> sympy.Expr:
        if all(self._is_symbol(monomial) for monomial, _ in form):
            terms = {(self.atoms[monomial[0][0]],): fmpq(c.numerator, c.denominator) for monomial, c in form}
            return linear_combination(terms)
        return sympy.Add(
            *(
                sympy.Mul(
                    sympy.Rational(c.numerator, c.denominator), *(self.atoms[i] ** e for i, e in monomial)
                )
                for monomial, c in form
            )
        )

    def exponential(self, form: Form) -> sympy.Expr:
        """exp of a form, with exp(a log x) written x**a."""
        if form and all(self._is_symbol(monomial) for monomial, _ in form):
            return bare_exponential(self.to_sympy(form))
        factors, rest = [], []
        for monomial, coefficient in form:
            logs = [item for item in monomial if item[1] == 1 and isinstance(self.atoms[item[0]], sympy.log)]
            if len(logs) == 1:
                exponent = ((tuple(item for item in monomial if item != logs[0]), coefficient),)
                factors.append(self.atoms[logs[0][0]].args[0] ** self.to_sympy(exponent))
            else:
                rest.append((monomial, coefficient))
        return sympy.Mul(*factors, sympy.exp(self.to_sympy(tuple(rest))))
