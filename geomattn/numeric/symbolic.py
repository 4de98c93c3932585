"""Jets of SymPy expressions, with a bound on how large they may grow."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import sympy
from flint import fmpq

from geomattn.errors import WorkLimitError
from geomattn.exact.atoms import restructure
from geomattn.exact.substitution import called, check_digits, digits, substituted
from geomattn.exact.sympy_nodes import linear_combinations
from geomattn.numeric.arithmetic import Arithmetic
from geomattn.numeric.functions import function
from geomattn.numeric.jet import Jet
from geomattn.numeric.piecewise import blend, without_piecewise
from geomattn.program.constant import Constant, object_array

Factors = tuple[sympy.Expr, ...]


class Symbolic(Arithmetic):
    """``budget`` bounds the SymPy operations, and ten times it the size of one expression as a tree."""

    is_symbolic = True

    def __init__(self, parameters: Mapping[Any, Any] | None = None, budget: float = math.inf) -> None:
        super().__init__(parameters)
        self._budget = self._left = budget
        self._sizes: dict[sympy.Basic, int] = {}

    def rational(self, number: sympy.Rational) -> Any:
        return number

    def scalar_function(self, name: str) -> Callable[..., Any]:
        if name == "side":
            return lambda x, *derivatives: sympy.sign(x)
        return blend if name == "choose" else partial(called, function(name).symbolic)

    def vanishing(self, part: Any) -> np.ndarray | None:
        """Whoever takes derivatives at a point has shown in balls that the map is smooth there."""
        zeros = np.asarray(part == 0)
        return zeros if zeros.any() else None

    def rationals(self, constant: Constant) -> Any:
        self._spend(constant.entries.size)
        return constant.exact

    def expressions_of(self, expressions: np.ndarray) -> Any:
        return object_array((restructure(self._bound(e)) for e in expressions.flat), expressions.shape)

    def substitute(self, expressions: np.ndarray, bindings: Mapping[sympy.Symbol, Jet], order: int) -> Jet:
        """Expressions composed with jets, by SymPy's own derivatives, which know every function."""
        bound = object_array(map(self._bound, expressions.flat), expressions.shape)
        point = {symbol: jet.value.item() for symbol, jet in bindings.items() if jet.value.item() != symbol}
        # Real stand-ins: SymPy differentiates abs(x) of a complex x into re and im.
        real = {symbol: sympy.Dummy(real=True) for symbol in bindings} if order else {}
        point = {real[symbol]: jet.value.item() for symbol, jet in bindings.items()} if order else point
        entries = (_near(substituted(e, real), point) if order else e for e in bound.flat)
        derivatives = {(): object_array(entries, bound.shape)}
        result = Jet(self, order, {(): _at(derivatives[()], point)})
        steps = {symbol: jet - Jet(self, order, {(): jet.value}) for symbol, jet in bindings.items()}
        for degree in range(1, order + 1):
            for key in itertools.combinations_with_replacement(bindings, degree):
                self._spend(bound.size)
                lower = derivatives[key[:-1]]
                derivatives[key] = object_array((e.diff(real[key[-1]]) for e in lower.flat), bound.shape)
                if any(entry != 0 for entry in derivatives[key].flat):
                    repeats = math.prod(math.factorial(key.count(symbol)) for symbol in set(key))
                    term = Jet(self, order, {(): _at(derivatives[key], point)}) / repeats
                    result = result + math.prod((steps[symbol] for symbol in key), start=term)
        return result

    def _bound(self, expression: sympy.Expr) -> sympy.Expr:
        for name, value in self.parameters.items():
            if isinstance(value, sympy.Lambda) and expression.has(name):
                expression = expression.replace(name, value).doit()
        symbols = {name: value for name, value in self.parameters.items() if isinstance(name, sympy.Symbol)}
        return without_piecewise(substituted(expression, symbols))

    def array(self, part: Any) -> Any:
        array = super().array(part)
        if self._budget < math.inf and any(self._size(entry) > 10 * self._budget for entry in array.flat):
            self._spend(math.inf)
        return array

    def apply(self, name: str, part: Any) -> Any:
        self._spend(part.size)
        return super().apply(name, part)

    def matmul(self, left: Any, right: Any) -> Any:
        rows = left[..., None, :] if right.ndim > 1 and left.ndim > 1 else left
        columns = right.swapaxes(-1, -2) if right.ndim > 1 else right
        columns = columns[..., None, :, :] if right.ndim > 1 and left.ndim > 1 else columns
        pairs = np.broadcast(rows, columns)
        self._spend(pairs.size)
        *shape, inner = pairs.shape
        sums = _dots(itertools.islice(pairs, inner) for _ in range(math.prod(shape)))
        return object_array(sums, tuple(shape))

    def sum(self, part: Any, axis: int) -> Any:
        # One Add for a whole row: adding term by term is quadratic.
        rows = np.moveaxis(part, axis, -1)
        return object_array((sympy.Add(*rows[i]) for i in np.ndindex(rows.shape[:-1])), rows.shape[:-1])

    def _size(self, expression: sympy.Basic) -> int:
        if not expression.args:
            if expression.is_Rational and (abs(expression.p) | expression.q).bit_length() > 64:
                check_digits(digits(expression))
            return 1
        if expression not in self._sizes:
            self._spend(1)
            self._sizes[expression] = 1 + sum(map(self._size, expression.args))
        return self._sizes[expression]

    def _spend(self, operations: float) -> None:
        self._left -= operations
        if self._left < 0:
            raise WorkLimitError(
                "the map is too large to write out as a formula. Use at, lambdify, flatness or derivation, "
                "which need none, or raise work_limit."
            )


def _dots(rows: Iterable[Iterable[Any]]) -> list[sympy.Expr]:
    """Σ x y for each row of pairs, as SymPy would write it. Its own products with numbers are slow."""
    terms_of = cache(_terms)
    sums, rests = [], []
    for pairs in rows:
        coefficients: dict[Factors, fmpq] = {}
        others = []
        for x, y in pairs:
            x, y = (y, x) if y.is_Rational else (x, y)
            if not x.is_Rational or (terms := terms_of(y)) is None:
                others.append(x * y)
            elif x.p:
                scale = fmpq(x.p, x.q)
                for factors, number in terms:
                    coefficients[factors] = coefficients.get(factors, 0) + scale * number
        sums.append(coefficients)
        rests.append(others)
    totals = linear_combinations(sums)
    return [sympy.Add(total, *others) if others else total for total, others in zip(totals, rests)]


def _terms(expression: sympy.Expr) -> list[tuple[Factors, fmpq | int]] | None:
    """The factors and the coefficient of each term. None if one is infinite, as 0 · ∞ is not 0."""
    terms: list[tuple[Factors, fmpq | int]] = []
    for term in expression.args if expression.is_Add else (expression,):
        factors = first, *rest = term.args if term.is_Mul else (term,)
        if any(factor.is_Atom and not (factor.is_Rational or factor.is_Symbol) for factor in factors):
            return None
        terms.append((tuple(rest), fmpq(first.p, first.q)) if first.is_Rational else (factors, 1))
    return terms


def _near(expression: sympy.Expr, point: Mapping[sympy.Symbol, sympy.Expr]) -> sympy.Expr:
    """The same function around a smooth point, in a form that SymPy can differentiate.

    A radicand that is zero stays zero, and a sign stays as it is.
    """
    roots = (p for p in expression.atoms(sympy.Pow) if p.exp.is_positive and not p.exp.is_Integer)
    expression = expression.xreplace(
        {root: sympy.S.Zero for root in roots if substituted(root.base, point) == 0}
    )

    def frozen(kink: sympy.Expr) -> sympy.Expr:
        side = sympy.sign(_put(kink.args[0], point))
        return side * kink.args[0] if isinstance(kink, sympy.Abs) else side

    return expression.replace(
        lambda e: isinstance(e, sympy.Abs | sympy.sign) and not e.args[0].is_real and e.has(*point), frozen
    )


def _put(entry: sympy.Expr, point: Mapping[sympy.Symbol, sympy.Expr]) -> sympy.Expr:
    if not point:
        return entry
    return entry.subs(point, simultaneous=True) if entry.has(sympy.Derivative) else substituted(entry, point)


def _at(expressions: np.ndarray, point: Mapping[sympy.Symbol, sympy.Expr]) -> np.ndarray:
    return object_array((_put(entry, point) for entry in expressions.flat), expressions.shape)
