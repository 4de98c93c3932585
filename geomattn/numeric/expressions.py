"""SymPy expressions run on jets, so that a formula is a map like any other."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from geomattn.errors import GeomattnError
from geomattn.exact.atoms import Sigmoid, SoftmaxWeight
from geomattn.numeric.arithmetic import Arithmetic
from geomattn.numeric.functions import is_elementary
from geomattn.numeric.jet import Jet, join
from geomattn.numeric.piecewise import cases
from geomattn.numeric.selection import larger, where
from geomattn.numeric.softmax import softmax_of_rows
from geomattn.numeric.symbolic import Symbolic
from geomattn.program.constant import Constant


class UnknownFunctionError(GeomattnError):
    """An expression uses a function that has no numeric form here."""


def _step(x: Jet, at_zero: Jet) -> Jet:
    sign = x.apply("sign")
    return (sign + sign * sign) / 2 + (1 - sign * sign) * at_zero


_COMPOUNDS: dict[Any, Callable[..., Jet]] = {
    sympy.Add: lambda *terms: reduce(operator.add, terms),
    sympy.Mul: lambda *factors: reduce(operator.mul, factors),
    sympy.tan: lambda x: x.apply("sin") / x.apply("cos"),
    sympy.cot: lambda x: x.apply("cos") / x.apply("sin"),
    sympy.sec: lambda x: 1 / x.apply("cos"),
    sympy.csc: lambda x: 1 / x.apply("sin"),
    sympy.coth: lambda x: 1 / x.apply("tanh"),
    sympy.sech: lambda x: 1 / x.apply("cosh"),
    sympy.csch: lambda x: 1 / x.apply("sinh"),
    sympy.Abs: abs,
    sympy.Heaviside: _step,
    sympy.Max: lambda *xs: reduce(larger, xs),
    sympy.Min: lambda *xs: -reduce(larger, (-x for x in xs)),
    sympy.beta: lambda x, y: x.apply("gamma") * y.apply("gamma") / (x + y).apply("gamma"),
    sympy.binomial: lambda n, k: (n + 1).apply("gamma") / (k + 1).apply("gamma") / (n - k + 1).apply("gamma"),
    sympy.factorial: lambda x: (x + 1).apply("gamma"),
    Sigmoid: lambda x: x.apply("sigmoid"),
}


class _Interpreter:
    def __init__(self, bindings: Mapping[sympy.Symbol, Jet], arithmetic: Arithmetic, order: int) -> None:
        self.known: dict[Any, Jet] = dict(bindings)
        self.bound = set(bindings)
        self.arithmetic = arithmetic
        self.order = order

    def __call__(self, expression: sympy.Expr) -> Jet:
        if expression not in self.known:
            self.known[expression] = self._evaluate(expression)
        return self.known[expression]

    def _constant(self, value: Any) -> Jet:
        return Jet(self.arithmetic, self.order, {(): value})

    def _evaluate(self, expression: sympy.Expr) -> Jet:
        head, arguments = expression.func, expression.args
        if expression.is_Rational:
            return self._constant(self.arithmetic.rationals(Constant(expression, "a number")))
        if expression.is_NumberSymbol:
            return self._constant(self.arithmetic.irrational(expression))
        if expression.is_Symbol:
            value = self.arithmetic.parameter(expression)
            if not isinstance(value, sympy.Basic) or value == expression:
                return self._constant(value)
            return _Interpreter({}, self.arithmetic, self.order)(value)
        if isinstance(expression, AppliedUndef | sympy.Derivative | sympy.Subs):
            return self._undefined(expression)
        if expression.is_Pow:
            base, exponent = arguments
            varies = not self.bound.isdisjoint(exponent.free_symbols)
            return self(base) ** (self(exponent) if varies else exponent)
        if head is SoftmaxWeight:
            if arguments[1:] not in self.known:
                self.known[arguments[1:]] = softmax_of_rows(join(np.stack, [self(x) for x in arguments[1:]]))
            return self.known[arguments[1:]][int(arguments[0])]
        if head is sympy.Piecewise:
            earlier, last = cases(expression)
            return reduce(lambda rest, case: where(self(case[0]), self(case[1]), rest), earlier, self(last))
        if head is sympy.polygamma and arguments[0].is_Integer and arguments[0] >= 0:
            return self(arguments[1]).apply(f"polygamma{arguments[0]}")
        if head in _COMPOUNDS:
            return _COMPOUNDS[head](*map(self, arguments))
        if is_elementary(head.__name__) and len(arguments) == 1:
            return self(arguments[0]).apply(head.__name__)
        if expression.is_number and expression.is_real:
            return self._constant(self.arithmetic.irrational(expression))
        raise UnknownFunctionError(
            f"cannot evaluate {str(expression)[:80]}: {head.__name__} is not among the functions that "
            "geomattn knows. Rewrite it with exp, log, powers, abs, or trigonometric functions."
        )

    def _undefined(self, expression: sympy.Expr) -> Jet:
        for undefined in sorted({call.func for call in expression.atoms(AppliedUndef)}, key=str):
            expression = expression.replace(undefined, self.arithmetic.parameter(undefined))
        done = expression.doit()
        if done.has(sympy.Derivative, sympy.Subs):
            raise GeomattnError(f"cannot evaluate the derivative in {str(done)[:80]}. Write it out.")
        return self(done)


def evaluate(expression: sympy.Expr, bindings: Mapping[sympy.Symbol, Jet], arithmetic: Arithmetic) -> Jet:
    """One expression without derivatives, entry by entry over the arrays bound to its symbols."""
    return _Interpreter(bindings, arithmetic, 0)(expression)


def interpret(expressions: np.ndarray, bindings: Mapping[sympy.Symbol, Jet], arithmetic: Arithmetic) -> Jet:
    """An array of expressions as one jet, with some symbols bound to jets that have no axes."""
    order = min((jet.order for jet in bindings.values()), default=0)
    if isinstance(arithmetic, Symbolic):
        return arithmetic.substitute(expressions, bindings, order)
    interpreter = _Interpreter(bindings, arithmetic, order)
    return join(np.stack, [interpreter(entry) for entry in expressions.flat]).reshape(expressions.shape)


class Numeric(Arithmetic):
    """An arithmetic of numbers, in which an expression is evaluated node by node."""

    def expressions_of(self, expressions: np.ndarray) -> Any:
        return interpret(expressions, {}, self).value
