"""Cumulants and moments from a generating function."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np
import sympy

from geomattn.arrays import Array, as_arrays, elementwise, require_count
from geomattn.bilinear.validity import has_negative_witness, report_on, show
from geomattn.errors import GeomattnError, suggestion
from geomattn.exact.tidying import tidy
from geomattn.exact.zero import NOT_FINITE, vanishes
from geomattn.moments.products import MOST_ORDER, require_room
from geomattn.parsing import parse_expression, parse_names
from geomattn.parsing.tokens import plain_name

_KINDS = ("moment", "cumulant", "characteristic")
_KINKED = (sympy.Abs, sympy.sign, sympy.Piecewise, sympy.Max, sympy.Min, sympy.Heaviside, sympy.floor)


def cumulant_from_generating_function(
    function: object, variables: object, order: int, *, kind: str = "moment"
) -> Array:
    r"""The exact cumulant tensor $\partial^r K / \partial t_{a_1} \cdots \partial t_{a_r}$ at $t = 0$.

    Parameters
    ----------
    function : SymPy expression or str
        It may have a removable singularity at 0, as the uniform distribution's does.
    variables : str, or sequence of names or symbols
        The arguments $t$; other symbols are parameters.
    order : int
        From 1 to 8.
    kind : {"moment", "cumulant", "characteristic"}
        Whether `function` is $E[e^{t \cdot X}]$, its logarithm $K$, or $E[e^{i t \cdot X}]$. In the text of
        a characteristic function, ``i`` and ``I`` are the imaginary unit.

    Returns
    -------
    object array with `order` axes of length ``len(variables)``

    Examples
    --------
    >>> cumulant_from_generating_function("exp(rate*(exp(t) - 1))", "t", 3).tolist()
    [[[rate]]]
    >>> cumulant_from_generating_function("(exp(t) - 1)/t", "t", 2).tolist()
    [[1/12]]
    """
    order = require_count("order", order, most=MOST_ORDER)
    log_moments, arguments = _read(function, variables, kind, order)
    return _derivative_tensor(log_moments, arguments, order)


def central_moment_from_generating_function(
    function: object, variables: object, order: int, *, kind: str = "moment"
) -> Array:
    r"""The exact tensor $E[(X - \mu)^{\otimes r}]$. Arguments are as in `cumulant_from_generating_function`.

    Examples
    --------
    >>> central_moment_from_generating_function("s^2*t^2/2", "t", 4, kind="cumulant").item()
    3*s**4
    """
    order = require_count("order", order, most=MOST_ORDER)
    log_moments, arguments = _read(function, variables, kind, order)
    drift = _derivative_tensor(log_moments, arguments, 1) @ np.array(arguments)
    return _derivative_tensor(sympy.exp(log_moments - drift), arguments, order)


def _read(
    function: object, variables: object, kind: str, order: int
) -> tuple[sympy.Expr, list[sympy.Symbol]]:
    """The cumulant generating function, in real arguments of its own."""
    if kind not in _KINDS:
        raise GeomattnError(f"unknown kind {kind!r}. {suggestion(kind, _KINDS)}")
    if isinstance(variables, list | tuple | sympy.MatrixBase | np.ndarray):  # t[0] is a variable too
        given = np.ravel(np.array(variables, dtype=object))
        variables = [sympy.Symbol(x.name) if isinstance(x, sympy.Indexed) else x for x in given]
    names = [plain_name(symbol.name) for symbol in parse_names(variables, "variables")]
    if isinstance(function, str):
        units = {"i", "I"} - set(names) if kind == "characteristic" else set()
        function = parse_expression(function, field="function").xreplace(
            {sympy.Symbol(name): sympy.I for name in units}
        )
    # The unit i is allowed here, so hide it from the check that entries are real.
    unit = sympy.Dummy()
    (read,) = as_arrays(
        function=function.subs(sympy.I, unit) if hasattr(function, "subs") else function, exact=True
    )
    if read.ndim:
        raise GeomattnError(f"function has shape {read.shape}; expected one expression.")
    arguments = {name: sympy.Dummy(name, real=True) for name in names}
    formula = read.item().subs(unit, sympy.I)
    formula = formula.xreplace({s: arguments.get(plain_name(s.name), s) for s in formula.free_symbols})
    own = list(arguments.values())
    if kinks := [type(part).__name__ for part in formula.atoms(*_KINKED) if part.has(*own)]:
        raise _not_smooth(f"it holds {min(kinks)}")
    formula = _with_plain_poles(formula, own)

    at_zero, expected = _derivatives_at_zero(formula, own, 0)(()), int(kind != "cumulant")
    if not vanishes(at_zero - expected):
        raise GeomattnError(
            f"function is {at_zero} at {' = '.join(names)} = 0; expected {expected} for kind {kind!r}: "
            "check `kind`, and that `variables` names every argument."
        )
    if kind == "characteristic":
        formula = formula.xreplace({t: -sympy.I * t for t in own})
    log_moments = formula if kind == "cumulant" else sympy.log(formula)
    if order > 1:
        _require_variances(_derivative_tensor(log_moments, own, 2), kind)
    return log_moments, own


def _with_plain_poles(function: sympy.Expr, arguments: list[sympy.Symbol]) -> sympy.Expr:
    """The same function, in which a denominator that is zero at the origin shows it."""

    def plain(power: sympy.Pow) -> sympy.Expr:
        at_zero = power.base.xreplace(dict.fromkeys(arguments, sympy.S.Zero))
        is_zero = not at_zero.has(*NOT_FINITE) and vanishes(at_zero)
        return (power.base - at_zero) ** power.exp if is_zero else power

    return function.replace(lambda part: part.is_Pow and part.exp.is_negative, plain)


def _require_variances(covariance: Array, kind: str) -> None:
    report = report_on(covariance, 0)
    if report.witness is not None and has_negative_witness(report, covariance):
        raise GeomattnError(
            f"function gives a negative variance along {show(report.witness)}, so no distribution has it "
            f"as a generating function of kind {kind!r}; check `kind`, and the signs."
        )


def _not_smooth(detail: str) -> GeomattnError:
    return GeomattnError(
        f"function is not smooth at 0 ({detail}), so these moments may not exist; "
        "pass a generating function that has a Taylor series there."
    )


def _derivative_tensor(function: sympy.Expr, arguments: list[sympy.Symbol], order: int) -> Array:
    shape = (len(arguments),) * order
    require_room(shape, exact=True)
    at_zero = functools.cache(_derivatives_at_zero(function, arguments, order))
    entries = [at_zero(tuple(sorted(index))) for index in np.ndindex(shape)]
    result = elementwise(tidy, np.array(entries, dtype=object).reshape(shape))
    if any(entry.has(sympy.I) for entry in result.flat):
        raise GeomattnError("function gives complex moments; check `kind`, which says where the unit i is.")
    return result


def _derivatives_at_zero(
    function: sympy.Expr, arguments: list[sympy.Symbol], order: int
) -> Callable[[tuple[int, ...]], sympy.Expr]:
    @functools.cache
    def derivative(index: tuple[int, ...]) -> sympy.Expr:
        return derivative(index[:-1]).diff(arguments[index[-1]]) if index else function

    series = functools.cache(lambda: _taylor_polynomial(function, arguments, order))

    def at_zero(index: tuple[int, ...]) -> sympy.Expr:
        value = derivative(index).xreplace(dict.fromkeys(arguments, sympy.S.Zero))
        if not value.has(*NOT_FINITE):
            return value
        powers = tuple(index.count(i) for i in range(len(arguments)))
        return series().coeff_monomial(powers) * math.prod(map(math.factorial, powers))

    return at_zero


def _taylor_polynomial(function: sympy.Expr, arguments: list[sympy.Symbol], order: int) -> sympy.Expr:
    """Through a removable singularity, by expanding along the ray ε t."""
    step = sympy.Dummy("epsilon", positive=True)
    try:
        series = function.xreplace({t: step * t for t in arguments}).series(step, 0, order + 1).removeO()
        terms = sympy.Poly(series, step).coeffs()
        return sympy.Poly(sum(map(sympy.cancel, terms)), *arguments)
    except (sympy.PolynomialError, sympy.PoleError, NotImplementedError):
        raise _not_smooth(f"no Taylor polynomial of degree {order} was found") from None
