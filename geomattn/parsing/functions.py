"""The functions that text may call."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Sequence
from functools import partial

import sympy
from sympy.core.function import AppliedUndef

from geomattn.errors import GeomattnError
from geomattn.parsing import limits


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
    "gamma": _gamma_like(sympy.gamma),
    "loggamma": _gamma_like(sympy.loggamma),
    "digamma": _gamma_like(lambda x: sympy.polygamma(0, x)),
    "trigamma": _gamma_like(lambda x: sympy.polygamma(1, x)),
}
# Name -> the function, and its least and greatest number of arguments.
FUNCTIONS: dict[str, tuple[Callable[..., sympy.Expr], int, int]] = {
    **{name: (function, 1, 1) for name, function in _UNARY.items()},
    **dict.fromkeys(("min", "Min"), (partial(_apply, sympy.Min), 2, limits.MAX_ARGUMENTS)),
    **dict.fromkeys(("max", "Max"), (partial(_apply, sympy.Max), 2, limits.MAX_ARGUMENTS)),
    "polygamma": (_gamma_like(_polygamma), 2, 2),
}

# Whoever writes one of these means the well-known function, so it must not pass for an arbitrary one.
_NOT_OFFERED = (
    "acot acoth atan2 arctan2 besseli besselj cbrt ceil ceiling derivative diff elu erfinv factorial floor "
    "heaviside integrate layer_norm leaky_relu logit logsumexp mish mod norm piecewise pow rms_norm round "
    "selu sgn sinc softmax softsign square sum swish"
)


def call(name: str, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
    """Apply a known function, or an undefined one if the name cannot be a slip for a known one."""
    if name not in FUNCTIONS:
        _check_undefined(name)
        return sympy.Function(name)(*arguments)
    function, least, most = FUNCTIONS[name]
    if not least <= len(arguments) <= most:
        wanted = f"{least} to {most} arguments" if least < most else f"{least} argument{'s' * (least > 1)}"
        raise GeomattnError(f"{name} takes {wanted}, but got {len(arguments)}")
    return function(*arguments)


def _check_undefined(name: str) -> None:
    if name.lower() in _NOT_OFFERED.split():
        raise GeomattnError(
            f"{name} is not available in text. Write it out with exp, log, sqrt, abs, max, ^ and the like"
        )
    nearest: list[str]
    if name == "Gamma" or len(name) < 3:
        nearest = [known for known in ("gamma", "ln") if known == name.lower()]
    else:
        # Swapped letters score low in difflib, so they are looked for separately.
        nearest = [known for known in FUNCTIONS if sorted(known) == sorted(name.lower())]
        nearest += difflib.get_close_matches(name.lower(), FUNCTIONS, n=1, cutoff=0.76)
    if name == "sigma":
        nearest = ["sigmoid"]
    if nearest:
        raise GeomattnError(
            f"unknown function {name!r}. Did you mean {nearest[0]!r}? "
            "An undefined function needs a name that is unlike the known ones, such as f"
        )
