"""Limits that keep short text from costing unbounded time or memory.

SymPy evaluates as it builds, and cannot be interrupted inside one big-integer operation, so
whatever may explode is measured before it is built.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import sympy

from geomattn.errors import GeomattnError

MAX_LENGTH = 20_000
MAX_NESTING = 40
MAX_CONSTANT_NESTING = 6
MAX_NODES = 50_000
MAX_DIGITS = 1_000
MAX_EXPONENT = 1_000
MAX_ARGUMENTS = 16
MAX_GAMMA_ARGUMENT = 200
MAX_POLYGAMMA_ORDER = 20
MAX_NAMES = 4_096

_LARGEST = 10**MAX_DIGITS
_MAX_RADICAND_DIGITS = 350
_MAX_ROOT_DIGITS = 4 * MAX_DIGITS
_TOO_LARGE = f"a number in it would pass the limit of {MAX_DIGITS:,} digits"
_EXPONENT_TOO_LARGE = f"an exponent is beyond the limit of ±{MAX_EXPONENT:,}"


def number(text: str) -> sympy.Rational:
    """The exact value of a decimal such as ``1.5e-3``."""
    mantissa, _, exponent = text.lower().partition("e")
    whole, _, fraction = mantissa.partition(".")
    if len(mantissa) > MAX_DIGITS + 1 or len(exponent) > 8 or abs(int(exponent or 0)) > MAX_DIGITS:
        raise GeomattnError(_TOO_LARGE)
    digits, shift = int(whole + fraction), int(exponent or 0) - len(fraction)
    return sympy.Rational(digits * 10 ** max(shift, 0), 10 ** max(-shift, 0))


def power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    """``base ** exponent``, if that stays within the limits."""
    check_exponential(exponent)
    if exponent.is_number and abs(exponent if exponent.is_Rational else exponent.evalf()) > MAX_EXPONENT:
        raise GeomattnError(_EXPONENT_TOO_LARGE)
    for factor in sympy.Mul.make_args(base):
        inner_base, inner_exponent = factor.as_base_exp()
        if inner_base is sympy.E:
            check_exponential(inner_exponent * exponent)
        else:
            _check_rational_power(inner_base, inner_exponent * exponent)
    return sympy.Pow(base, exponent)


def product(factors: Sequence[sympy.Expr]) -> sympy.Expr:
    """The product, if its numbers and their roots stay within the limits once SymPy merges them."""
    digits, root_digits, root_order = 0.0, 0.0, 1
    for factor in factors:
        for part in sympy.Mul.make_args(factor):
            base, exponent = part.as_base_exp()
            if base.is_Rational:
                digits += _digits(base)
                order = exponent.as_coeff_Add()[0].q
                if order > 1:
                    root_digits += _digits(base)
                    root_order = math.lcm(root_order, order)
    if digits > 4 * MAX_DIGITS:
        raise GeomattnError(_TOO_LARGE)
    _check_root(root_digits, root_order)
    return sympy.Mul(*factors)


def total(terms: Sequence[sympy.Expr]) -> sympy.Expr:
    """The sum, if the common denominator of its coefficients stays within the limits."""
    denominator = 1
    for term in terms:
        denominator = math.lcm(denominator, term.as_coeff_Mul()[0].q)
        if denominator > _LARGEST**4:
            raise GeomattnError(_TOO_LARGE)
    return sympy.Add(*terms)


def check_exponential(argument: sympy.Expr) -> None:
    """SymPy rewrites exp(c log(b)) as b^c, so c is an exponent too."""
    if argument.is_Atom or not argument.has(sympy.log):
        return
    for term in argument.atoms(sympy.Mul):
        coefficient = term.as_coeff_Mul()[0]
        for logarithm in (factor for factor in term.args if isinstance(factor, sympy.log)):
            if abs(coefficient) > MAX_EXPONENT:
                raise GeomattnError(_EXPONENT_TOO_LARGE)
            for factor in sympy.Mul.make_args(logarithm.args[0]):
                base, exponent = factor.as_base_exp()
                _check_rational_power(base, exponent * coefficient)


def check_gamma_argument(argument: sympy.Expr) -> None:
    """SymPy expands the gamma functions of a rational number into factorials and harmonic sums."""
    if argument.is_Rational and abs(argument) > MAX_GAMMA_ARGUMENT:
        raise GeomattnError(
            f"a gamma function's numeric argument is beyond ±{MAX_GAMMA_ARGUMENT}. Write a name for the "
            "number, and give its value as a parameter"
        )


def function_depth(node: sympy.Basic) -> int:
    """How many function calls deep the expression goes."""
    return int(node.is_Function) + max(map(function_depth, node.args), default=0)


def _digits(value: sympy.Rational) -> float:
    return math.log10(max(abs(value.p), value.q))


def _check_rational_power(base: sympy.Expr, exponent: sympy.Expr) -> None:
    constant = exponent.as_coeff_Add()[0]
    if not base.is_Rational:
        return
    if _digits(base) * min(abs(constant.p) // constant.q, 10**9) > MAX_DIGITS:
        raise GeomattnError(_TOO_LARGE)
    _check_root(_digits(base), constant.q)


def _check_root(digits: float, order: int) -> None:
    # To take a q-th root SymPy may raise the base's prime factors to powers up to q, and factor the result.
    if order > 1 and (digits > _MAX_RADICAND_DIGITS or digits * min(order, 10**9) > _MAX_ROOT_DIGITS):
        raise GeomattnError(
            "a root of a number in it is too costly to keep exact. Use fewer digits, or its decimal value"
        )


class Inspector:
    """Checks each new part of a growing expression once: real, finite and of bounded size."""

    def __init__(self) -> None:
        self._sizes: dict[sympy.Basic, int] = {}

    def checked(self, expression: sympy.Expr) -> sympy.Expr:
        self._size(expression)
        return expression

    def _size(self, node: sympy.Basic) -> int:
        if node not in self._sizes:
            # silu(x) holds x twice, so the tree can double with each level of nesting.
            size = 1 + sum(self._size(argument) for argument in node.args)
            if size > MAX_NODES:
                raise GeomattnError(f"written out, it has more than the limit of {MAX_NODES:,} parts")
            _check_node(node)
            self._sizes[node] = size
        return self._sizes[node]


def _check_node(node: sympy.Basic) -> None:
    if node.is_Rational:
        if max(abs(node.p), node.q) > _LARGEST:
            raise GeomattnError(_TOO_LARGE)
    elif node.is_Pow and node.exp.is_Rational and abs(node.exp) > MAX_EXPONENT:
        raise GeomattnError(_EXPONENT_TOO_LARGE)
    elif node.is_number:
        if function_depth(node) > MAX_CONSTANT_NESTING:  # evalf's cost doubles with each level.
            raise GeomattnError(
                f"a constant in it nests more than the limit of {MAX_CONSTANT_NESTING} functions"
            )
        value = node.evalf()
        if not value.is_finite:
            raise GeomattnError("it divides by zero or meets a pole, so it has no finite value")
        if not value.is_extended_real:
            raise GeomattnError("part of it is not a real number, such as the root or log of a negative one")
        if abs(value) > _LARGEST:
            raise GeomattnError(_TOO_LARGE)
