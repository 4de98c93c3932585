"""The functions that text may call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import sympy
from sympy.core.function import AppliedUndef

from geomattn.errors import GeomattnError
from geomattn.parsing import limits
from geomattn.parsing.undefined import check_undefined


def _apply(function: Callable[..., sympy.Expr], *arguments: sympy.Expr) -> sympy.Expr:
    # SymPy looks for special values by asking about signs and complex parts. On nested calls such as
    # tanh(1 + tanh(1 + ...)) that takes exponential time, and finds nothing. It also expands powers.
    if any(not x.is_number and (limits.function_depth(x) > 1 or _has_high_power(x)) for x in arguments):
        return function(*arguments, evaluate=False)
    return function(*arguments)


def _has_high_power(x: sympy.Expr) -> bool:
    return any(power.exp.is_Integer and abs(power.exp.p) > 4 for power in x.atoms(sympy.Pow))


def _exp(x: sympy.Expr) -> sympy.Expr:
    limits.check_exponential(x)
    return _apply(sympy.exp, x)


def _log(x: sympy.Expr) -> sympy.Expr:
    return _apply(sympy.log, x)


def _sigmoid(x: sympy.Expr) -> sympy.Expr:
    return 1 / (1 + _exp(-x))


def _plainly_real(x: sympy.Expr) -> bool:
    return all(symbol.is_extended_real for symbol in x.free_symbols) and not x.has(AppliedUndef)


def _abs(x: sympy.Expr) -> sympy.Expr:
    # SymPy takes a plain symbol for complex, and would turn |exp(x)| into exp(re(x)).
    return _apply(sympy.Abs, x) if _plainly_real(x) else sympy.Abs(x, evaluate=False)


def _sign(x: sympy.Expr) -> sympy.Expr:
    return _apply(sympy.sign, x) if _plainly_real(x) else sympy.sign(x, evaluate=False)


def _gamma_like(function: Callable[..., sympy.Expr]) -> Callable[..., sympy.Expr]:
    def guarded(*arguments: sympy.Expr) -> sympy.Expr:
        limits.check_gamma_argument(arguments[-1])
        return function(*arguments)

    return guarded


def _polygamma(order: sympy.Expr, x: sympy.Expr) -> sympy.Expr:
    if not (order.is_Integer and 0 <= order <= limits.MAX_POLYGAMMA_ORDER):
        raise GeomattnError(
            f"the order of polygamma must be a whole number from 0 to {limits.MAX_POLYGAMMA_ORDER}"
        )
    return sympy.polygamma(order, x)


_gamma, _loggamma = _gamma_like(sympy.gamma), _gamma_like(sympy.loggamma)


def _binomial(n: sympy.Expr, k: sympy.Expr) -> sympy.Expr:
    if k.is_Integer:  # A polynomial in n, which has values where the gamma functions have poles.
        return limits.product([1 / _gamma(k + 1), *(n - j for j in range(k))])
    return _gamma(n + 1) / (_gamma(k + 1) * _gamma(n - k + 1))


def _normal_cdf(x: sympy.Expr) -> sympy.Expr:
    return (1 + _apply(sympy.erf, x / sympy.sqrt(2))) / 2


_AS_IN_SYMPY = (
    "log sin cos tan cot sec csc sinh cosh tanh coth sech csch asin acos atan asinh acosh atanh erf"
)
_UNARY: dict[str, Callable[..., sympy.Expr]] = {
    **{name: partial(_apply, getattr(sympy, name)) for name in _AS_IN_SYMPY.split()},
    **{
        f"arc{name}": partial(_apply, getattr(sympy, f"a{name}"))
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    "exp": _exp,
    "expm1": lambda x: _exp(x) - 1,
    "ln": _log,
    "log1p": lambda x: _log(1 + x),
    "log2": lambda x: _log(x) / sympy.log(2),
    "log10": lambda x: _log(x) / sympy.log(10),
    "sqrt": lambda x: limits.power(x, sympy.S.Half),
    "erfc": lambda x: 1 - _apply(sympy.erf, x),
    "abs": _abs,
    "Abs": _abs,
    "sign": _sign,
    "sigmoid": _sigmoid,
    "softplus": lambda x: _log(1 + _exp(x)),
    "silu": lambda x: x * _sigmoid(x),
    "gelu": lambda x: x * (1 + _apply(sympy.erf, x / sympy.sqrt(2))) / 2,
    "relu": lambda x: _apply(sympy.Max, x, sympy.S.Zero),
    "gamma": _gamma,
    "loggamma": _loggamma,
    "digamma": _gamma_like(lambda x: sympy.polygamma(0, x)),
    "trigamma": _gamma_like(lambda x: sympy.polygamma(1, x)),
}
# Name -> the function, and its least and greatest number of arguments.
_BASIC: dict[str, tuple[Callable[..., sympy.Expr], int, int]] = {
    **{name: (function, 1, 1) for name, function in _UNARY.items()},
    **dict.fromkeys(("min", "Min"), (partial(_apply, sympy.Min), 2, limits.MAX_ARGUMENTS)),
    **dict.fromkeys(("max", "Max"), (partial(_apply, sympy.Max), 2, limits.MAX_ARGUMENTS)),
    "polygamma": (_gamma_like(_polygamma), 2, 2),
}
# These names mean a function only where they are called. Elsewhere they are free for symbols.
_DERIVED: dict[str, tuple[Callable[..., sympy.Expr], int, int]] = {
    **dict.fromkeys(("binomial", "binom", "comb"), (_binomial, 2, 2)),
    "beta": (lambda a, b: _gamma(a) * _gamma(b) / _gamma(a + b), 2, 2),
    "betaln": (lambda a, b: _loggamma(a) + _loggamma(b) - _loggamma(a + b), 2, 2),
    "factorial": (lambda n: _gamma(n + 1), 1, 1),
    **dict.fromkeys(("gammaln", "lgamma"), (_loggamma, 1, 1)),
    "expit": (_sigmoid, 1, 1),
    "logit": (lambda p: _log(p) - _log(1 - p), 1, 1),
    **dict.fromkeys(("log_expit", "logsigmoid"), (lambda x: -_log(1 + _exp(-x)), 1, 1)),
    "logaddexp": (lambda x, y: _log(_exp(x) + _exp(y)), 2, 2),
    "ndtr": (_normal_cdf, 1, 1),
    "log_ndtr": (lambda x: _log(_normal_cdf(x)), 1, 1),
    **dict.fromkeys(("pow", "power"), (limits.power, 2, 2)),
    "square": (lambda x: limits.power(x, sympy.Integer(2)), 1, 1),
    "rsqrt": (lambda x: limits.power(x, -sympy.S.Half), 1, 1),
    "maximum": (partial(_apply, sympy.Max), 2, 2),
    "minimum": (partial(_apply, sympy.Min), 2, 2),
}
FUNCTIONS = _BASIC | _DERIVED
RESERVED = frozenset(_BASIC) - {"gamma"}


def is_known(name: str, count: int) -> bool:
    """Whether a call with this many arguments is of a known function. Euler's beta has exactly two."""
    return count == 2 if name == "beta" else name in FUNCTIONS


def call(name: str, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
    """Apply a known function, or an undefined one if the name cannot be meant for a known one."""
    if not is_known(name, len(arguments)):
        check_undefined(name, [other for other in FUNCTIONS if is_known(other, len(arguments))], _BASIC)
        return sympy.Function(name)(*arguments)
    function, least, most = FUNCTIONS[name]
    if not least <= len(arguments) <= most:
        wanted = (
            f"{least} to {most} arguments" if least < most else f"{least} argument{'s' if least > 1 else ''}"
        )
        raise GeomattnError(f"{name} takes {wanted}, but got {len(arguments)}")
    return function(*arguments)
