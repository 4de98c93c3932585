"""A log-density rewritten so that floats can evaluate it where the density itself underflows."""

from __future__ import annotations

import math

import mpmath
import numpy as np
import sympy

from geomattn.exact.atoms import rebuild


class _Largest(sympy.Function):
    """A maximum, taken as constant: log Σ e^l = m + log Σ e^(l − m) holds for every m."""

    is_real = True

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.S.Zero


class _LogErfc(sympy.Function):
    """log erfc(u)"""

    is_real = True

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return -2 * sympy.exp(-(self.args[0] ** 2) - self) / sympy.sqrt(sympy.pi)


class _Zeta(sympy.Function):
    """The n-th derivative of Riemann's ζ at s, from the arguments (s, n)."""

    is_real = True

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return _Zeta(self.args[0], self.args[1] + 1)


def _zeta(s: float, order: int) -> float:
    return math.nan if s == 1 else float(mpmath.zeta(s, derivative=int(order)))


def _log_erfc(u: np.ndarray) -> np.ndarray:
    from scipy.special import log_ndtr

    return log_ndtr(-math.sqrt(2) * u) + math.log(2)


NUMPY_FUNCTIONS = {
    "_LogErfc": _log_erfc,
    "_Zeta": np.vectorize(_zeta),
    "_Largest": lambda *xs: np.max(np.broadcast_arrays(*xs), axis=0),
}


def overflow_free(log_density: sympy.Expr) -> sympy.Expr:
    """The same function, with the exponentials under each logarithm taken out of it."""
    log_density = log_density.replace(
        lambda node: isinstance(node, sympy.zeta) and len(node.args) == 1, lambda node: _Zeta(*node.args, 0)
    )
    return rebuild(
        log_density, lambda node: _logarithm(node.args[0]) if isinstance(node, sympy.log) else node
    )


def _logarithm(argument: sympy.Expr) -> sympy.Expr:
    factor, exponent = _separated(argument)
    return sympy.log(factor) + exponent


def _separated(expr: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
    """f and l with expr = f e^l, where l holds all that may overflow or underflow."""
    if isinstance(expr, sympy.exp):
        return sympy.S.One, expr.args[0]
    if isinstance(expr, sympy.gamma) and expr.free_symbols:
        return sympy.S.One, sympy.loggamma(expr.args[0])
    if len(errors := expr.atoms(sympy.erf, sympy.erfc)) == 1 and (tail := _tail(expr, *errors)):
        return tail
    if expr.is_Pow and expr.exp.is_Integer:
        factor, exponent = _separated(expr.base)
        return factor**expr.exp, exponent * expr.exp
    if expr.is_Pow and expr.exp.free_symbols and not expr.base.is_negative:
        return sympy.S.One, expr.exp * _logarithm(expr.base)
    if not (expr.is_Add or expr.is_Mul):
        return expr, sympy.S.Zero
    factors, exponents = zip(*map(_separated, expr.args))
    if expr.is_Mul:
        return sympy.Mul(*factors), sympy.Add(*exponents)
    largest = exponents[0] if len(set(exponents)) == 1 else _Largest(*exponents)
    return sympy.Add(*(f * sympy.exp(exponent - largest) for f, exponent in zip(factors, exponents))), largest


def _tail(expr: sympy.Expr, error: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr] | None:
    """For a multiple of erfc(u) or of erfc(−u), however it is written."""
    u, marker = error.args[0], sympy.Dummy()
    linear = expr.xreplace({error: marker if isinstance(error, sympy.erf) else 1 - marker})
    slope, constant = linear.diff(marker), linear.xreplace({marker: sympy.S.Zero})
    if constant.is_number and constant != 0 and slope in (constant, -constant):
        return constant, _LogErfc(-u if slope == constant else u)
    return None
