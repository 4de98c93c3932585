"""A formula's text, read three ways: by the oracle, as a SymPy expression, and as a Python function."""

import ast
import operator
from fractions import Fraction
from functools import lru_cache

import mpmath
import numpy as np
import sympy

from geomattn import ops
from tests.stress import elementary
from tests.stress.taylor import Undefined, lifted

_SYNONYMS = {
    "ln": "log", "Abs": "abs", "absolute": "abs", "Max": "max", "maximum": "max", "Min": "min",
    "minimum": "min", "expit": "sigmoid", "log_expit": "logsigmoid", "gammaln": "loggamma",
    "lgamma": "loggamma", "binom": "binomial", "comb": "binomial", "pow": "power",
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}  # fmt: skip
_OPERATORS = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.Pow: operator.pow, ast.MatMult: operator.matmul,
}  # fmt: skip


@lru_cache(maxsize=256)
def _tree(text):
    return ast.parse(text.replace("^", "**"), mode="eval").body


class _Reading:
    """A subclass says what numbers, names, operators and calls are."""

    def __init__(self, names):
        self.names = names

    def __call__(self, text):
        return self._read(_tree(text))

    def _read(self, node):
        match node:
            case ast.Constant(value):
                return self.number(Fraction(str(value)))
            case ast.Name(name):
                return self.name(name)
            case ast.UnaryOp(ast.USub(), operand):
                return -self._read(operand)
            case ast.BinOp(left, operation, right):
                return self.operate(_OPERATORS[type(operation)], self._read(left), self._read(right))
            case ast.List(entries):
                return [self._read(entry) for entry in entries]
            case ast.Subscript(vector, ast.Constant(index)):
                return self._read(vector)[index]
            case ast.Call(ast.Name(name), arguments):
                return self.call(name, *map(self._read, arguments))
            case ast.Call(ast.Attribute(_, name), arguments):
                return self.call(f"np.{name}", *map(self._read, arguments))
        raise SyntaxError(ast.unparse(node))

    def operate(self, operation, left, right):
        return operation(left, right)


def _plain_name(name):
    name = "largest" if name == "np.max" else name.removeprefix("np.")
    return _SYNONYMS.get(name, name)


class InOracle(_Reading):
    number = staticmethod(lifted)

    def _read(self, node):
        match node:
            case ast.Call(ast.Name("where"), [gap, chosen, other]):
                return elementary.choose(
                    self._read(gap), lambda: self._read(chosen), lambda: self._read(other)
                )
        return super()._read(node)

    def name(self, name):
        if name in ("I", "zoo", "nan", "oo"):
            raise Undefined
        constants = {"pi": mpmath.pi, "E": mpmath.e, "EulerGamma": mpmath.euler}
        return lifted(+constants[name] if name in constants else self.names[name])

    def operate(self, operation, left, right):
        return (elementary.power if operation is operator.pow else operation)(left, right)

    def call(self, name, *arguments):
        parts = {"re": lambda x: x, "im": lambda x: x * 0}
        return (parts.get(name) or elementary.FUNCTIONS[_plain_name(name)])(*arguments)


class InOracleIfUsed(InOracle):
    """An entry of a stack that is dropped need have no value."""

    def _read(self, node):
        match node:
            case ast.Subscript(ast.Call(ast.Name("stack"), [ast.List(entries)]), ast.Constant(index)):
                return self._read(entries[index])
        return super()._read(node)


_OPERATIONS = ("negative", "positive", "add", "subtract", "multiply", "divide")
_IN_SYMPY = elementary.compounds(vars(sympy)) | {
    "abs": sympy.Abs, "max": sympy.Max, "min": sympy.Min, "relu": lambda x: sympy.Max(x, 0),
    "where": lambda gap, chosen, other: sympy.Piecewise((chosen, gap > 0), (other, True)),
    "erfc": sympy.erfc, "power": sympy.Pow,
    **{name: elementary.FUNCTIONS[name] for name in _OPERATIONS},
}  # fmt: skip


class _InSymPy(_Reading):
    """``names`` holds the assumptions of every symbol."""

    number = staticmethod(sympy.Rational)

    def name(self, name):
        return sympy.pi if name == "pi" else sympy.Symbol(name, **self.names)

    def call(self, name, *arguments):
        return (_IN_SYMPY.get(_plain_name(name)) or getattr(sympy, _plain_name(name)))(*arguments)


class _InPython(_Reading):
    """Constants stay exact in SymPy, and meet the input as ints and floats where that loses nothing."""

    number = staticmethod(sympy.Rational)

    def name(self, name):
        return self.names[name] if name in self.names else _InSymPy({}).name(name)

    def operate(self, operation, left, right):
        if isinstance(left, sympy.Expr) and isinstance(right, sympy.Expr):
            return operation(left, right)
        return operation(_as_written(left), _as_written(right))

    def call(self, name, *arguments):
        if all(isinstance(argument, sympy.Expr) for argument in arguments):
            return _InSymPy({}).call(name, *arguments)
        if name == "where":
            return np.where(arguments[0] > 0, *map(_as_written, arguments[1:]))
        if name == "by_hand":
            powers = np.exp(arguments[0] - arguments[0].max())
            return powers / powers.sum()
        if name.startswith("np."):
            return getattr(np, name.removeprefix("np."))(*map(_as_written, arguments))
        return (abs if name == "abs" else getattr(ops, name))(*arguments)


def _as_written(x):
    if isinstance(x, list):
        return [_as_written(entry) for entry in x]
    if isinstance(x, sympy.Rational) and 1000 % x.q == 0:
        return x.p if x.q == 1 else x.p / x.q
    return x


def in_sympy(text, **assumptions):
    return _InSymPy(assumptions)(text)


def as_function(text, coordinates):
    """The function of one vector that a user would write with ``geomattn.ops`` and NumPy."""
    return lambda x: _InPython(dict(zip(coordinates.split(), x)))(text)
