"""The elementary functions: each in floats, balls, boxes and symbols, with its first derivative."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Any

import numpy as np
import sympy
from flint import acb, arb

from geomattn.exact.atoms import Sigmoid
from geomattn.numeric import series
from geomattn.numeric.series import Floats, Series


class Smooth(Enum):
    """For which real arguments a function surely stays one analytic function."""

    ALWAYS = auto()
    OFF_POLES = auto()
    IF_FINITE = auto()  # atan(1/u) jumps at 0
    IF_POSITIVE = auto()
    IN_A_RANGE = auto()
    BETWEEN_KINKS = auto()


class Pace(Enum):
    """Where a function changes quickly."""

    NEAR_ZERO = auto()  # within a few units of it
    EXPONENTIAL = auto()  # the same, and further out it needs more bits
    AT_EVERY_SCALE = auto()  # as its argument nears zero
    PERIODIC = auto()


@dataclass(frozen=True)
class Function:
    """All that is known of one elementary function.

    ``derivative(x, y)`` is f'(x) as a jet, given the jets x and y = f(x). A kink has None.

    ``reach(x)`` is a distance over which the slope keeps its size, and ``slope(x)`` a bound on it
    for a function whose derivative has zeros. ``ulps`` bounds the rounding error of ``floats``,
    which works in float64 alone unless ``wide``.

    On boxes, where errors are proved, a function has its own ``series``; or is ``composed(x, sign)`` of
    others, with ±1 for the side of zero that x is mostly on; or has its k-th ``derivatives(k, x)`` in balls;
    or else is ``ball`` at the centre plus the integral of ``derivative``, which must then do without y.
    """

    floats: Callable[[Any], Any]
    ball: Callable[[arb], arb]
    symbolic: Callable[[sympy.Expr], sympy.Expr]
    derivative: Callable[[Any, Any], Any] | None
    reach: Callable[[Any], Any] = lambda x: 1.0
    slope: Callable[[Any], Any] | None = None
    ulps: float = 4.0
    wide: bool = True
    smooth: Smooth = Smooth.ALWAYS
    pace: Pace = Pace.NEAR_ZERO
    is_positive: bool = False
    keeps_positive: bool = False
    series: Callable[[Floats, Floats, int], Series] | None = None
    composed: Callable[[Any, Any], Any] | None = None
    derivatives: Callable[[int, arb], arb] | None = None


def _special(name: str, *leading: int) -> Callable[[Any], Any]:
    def call(x: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*leading, x)

    return call


def _sigmoid(x: Any) -> Any:
    small = np.exp(-np.abs(x))
    return np.where(x >= 0, 1, small) / (1 + small)


def _composed_sigmoid(x: Any, sign: Any) -> Any:
    small = (-x * sign).apply("exp")
    return (1 + sign + (1 - sign) * small) / (2 + 2 * small)


def _composed_tanh(x: Any, sign: Any) -> Any:
    return sign * (2 / (1 + (-2 * x * sign).apply("exp")) - 1)


def _ball_reciprocal(x: arb) -> arb:
    if x.is_zero():
        raise ZeroDivisionError  # no precision can mend this one
    return 1 / x


def _ball_log(x: arb) -> arb:
    if x.is_zero():
        raise ZeroDivisionError
    return x.log()


def _ball_log1p(x: arb) -> arb:
    return x.log1p() if x > -0.5 else _ball_log(1 + x)


def _off_poles(x: arb) -> arb:
    """The argument of a function of the gamma family."""
    if x <= 0 and x.is_integer():
        raise ZeroDivisionError
    return x if x > 0 or not x.contains_integer() else arb.nan()


def _ball_sign(x: arb) -> arb:
    if x.is_zero():
        raise ZeroDivisionError  # exactly on a kink
    return arb(1) if x > 0 else arb(-1) if x < 0 else arb.nan()


def ball_side(x: arb, *derivatives: arb) -> arb:
    """The slope of |x|. Where x may be zero, either sign will do if no derivative of x shows a kink."""
    if x.contains(0) and all(derivative.contains(0) for derivative in derivatives):
        return arb(0, 1)
    return _ball_sign(x)


def _ball_relu(x: arb) -> arb:
    return x if x > 0 else arb(0) if x <= 0 else x.nonnegative_part()


def _ball_softplus(x: arb) -> arb:
    return x + (-x).exp().log1p() if x > 0 else x.exp().log1p()


def _sine_derivative(count: int, x: arb) -> arb:
    return (x.cos() if count % 2 else x.sin()) * (-1) ** (count // 2)


def _loggamma_derivative(count: int, x: arb) -> arb:
    return _polygamma(count - 1).ball(x) if count else _off_poles(x).lgamma()


def _gaussian(x: Any) -> Any:
    return (-(x * x)).apply("exp") * (2 / sympy.sqrt(sympy.pi))


def _to_unit(x: Any) -> Any:
    return np.abs(1 - np.abs(x))


def _on_positives(x: Any) -> Any:
    return np.maximum(x, 0)


_FUNCTIONS = {
    "reciprocal": Function(
        lambda x: 1 / x,
        _ball_reciprocal,
        lambda x: 1 / x,
        lambda x, y: -(y * y),
        np.abs,
        ulps=1,
        smooth=Smooth.OFF_POLES,
        pace=Pace.AT_EVERY_SCALE,
        keeps_positive=True,
        series=series.reciprocal,
    ),
    "exp": Function(
        np.exp, arb.exp, sympy.exp, lambda x, y: y, pace=Pace.EXPONENTIAL, is_positive=True, series=series.exp
    ),
    "log": Function(
        np.log,
        _ball_log,
        sympy.log,
        lambda x, y: 1 / x,
        np.abs,
        smooth=Smooth.IF_POSITIVE,
        pace=Pace.AT_EVERY_SCALE,
    ),
    "expm1": Function(
        np.expm1, arb.expm1, lambda x: sympy.exp(x) - 1, lambda x, y: x.apply("exp"), pace=Pace.EXPONENTIAL
    ),
    "log1p": Function(
        np.log1p,
        _ball_log1p,
        lambda x: sympy.log(1 + x),
        lambda x, y: 1 / (1 + x),
        lambda x: np.abs(1 + x),
        smooth=Smooth.IF_POSITIVE,
        keeps_positive=True,
    ),
    "sqrt": Function(
        np.sqrt,
        arb.sqrt,
        sympy.sqrt,
        lambda x, y: 0.5 / y,
        np.abs,
        ulps=1,
        smooth=Smooth.IF_POSITIVE,
        pace=Pace.AT_EVERY_SCALE,
        keeps_positive=True,
        series=series.sqrt,
    ),
    "sin": Function(
        np.sin,
        arb.sin,
        sympy.sin,
        lambda x, y: x.apply("cos"),
        slope=lambda x: 1.0,
        pace=Pace.PERIODIC,
        derivatives=_sine_derivative,
    ),
    "cos": Function(
        np.cos,
        arb.cos,
        sympy.cos,
        lambda x, y: -x.apply("sin"),
        slope=lambda x: 1.0,
        pace=Pace.PERIODIC,
        derivatives=lambda k, x: _sine_derivative(k + 1, x),
    ),
    "sinh": Function(
        np.sinh,
        arb.sinh,
        sympy.sinh,
        lambda x, y: x.apply("cosh"),
        pace=Pace.EXPONENTIAL,
        composed=lambda x, sign: (x.apply("exp") - (-x).apply("exp")) / 2,
    ),
    "cosh": Function(
        np.cosh,
        arb.cosh,
        sympy.cosh,
        lambda x, y: x.apply("sinh"),
        slope=np.cosh,
        pace=Pace.EXPONENTIAL,
        is_positive=True,
        composed=lambda x, sign: (x.apply("exp") + (-x).apply("exp")) / 2,
    ),
    # Not 1 - y² and y (1 - y), which lose every digit once y saturates.
    "tanh": Function(
        np.tanh,
        arb.tanh,
        sympy.tanh,
        lambda x, y: (1 / x.apply("cosh")) ** 2,
        pace=Pace.EXPONENTIAL,
        composed=_composed_tanh,
    ),
    "sigmoid": Function(
        _sigmoid,
        lambda x: 1 / (1 + (-x).exp()),
        Sigmoid,
        lambda x, y: y * (-x).apply("sigmoid"),
        ulps=6,
        pace=Pace.EXPONENTIAL,
        is_positive=True,
        composed=_composed_sigmoid,
    ),
    "softplus": Function(
        lambda x: np.logaddexp(0, x),
        _ball_softplus,
        lambda x: sympy.log(1 + sympy.exp(x)),
        lambda x, y: x.apply("sigmoid"),
        ulps=8,
        smooth=Smooth.IF_FINITE,
        pace=Pace.EXPONENTIAL,
        is_positive=True,
    ),
    "sign": Function(
        np.sign,
        _ball_sign,
        sympy.sign,
        None,
        np.abs,
        ulps=0,
        smooth=Smooth.BETWEEN_KINKS,
        pace=Pace.AT_EVERY_SCALE,
    ),
    "step": Function(
        lambda x: np.heaviside(x, 0),
        lambda x: _ball_relu(_ball_sign(x)),
        lambda x: sympy.Heaviside(x, 0),
        None,
        np.abs,
        ulps=0,
        smooth=Smooth.BETWEEN_KINKS,
        pace=Pace.AT_EVERY_SCALE,
    ),
    "abs": Function(
        np.abs,
        abs,
        sympy.Abs,
        None,
        lambda x: np.inf,
        lambda x: 1.0,
        ulps=0,
        smooth=Smooth.BETWEEN_KINKS,
        pace=Pace.AT_EVERY_SCALE,
    ),
    "relu": Function(
        _on_positives,
        _ball_relu,
        lambda x: sympy.Max(x, 0),
        None,
        lambda x: np.inf,
        lambda x: 1.0,
        ulps=0,
        smooth=Smooth.BETWEEN_KINKS,
        pace=Pace.AT_EVERY_SCALE,
    ),
    "atan": Function(np.arctan, arb.atan, sympy.atan, lambda x, y: 1 / (1 + x * x), smooth=Smooth.IF_FINITE),
    "asin": Function(
        np.arcsin, arb.asin, sympy.asin, lambda x, y: (1 - x * x) ** -0.5, _to_unit, smooth=Smooth.IN_A_RANGE
    ),
    "acos": Function(
        np.arccos,
        arb.acos,
        sympy.acos,
        lambda x, y: -((1 - x * x) ** -0.5),
        _to_unit,
        smooth=Smooth.IN_A_RANGE,
    ),
    "asinh": Function(
        np.arcsinh, arb.asinh, sympy.asinh, lambda x, y: (1 + x * x) ** -0.5, smooth=Smooth.IF_FINITE
    ),
    "acosh": Function(
        np.arccosh,
        arb.acosh,
        sympy.acosh,
        lambda x, y: (x * x - 1) ** -0.5,
        _to_unit,
        smooth=Smooth.IN_A_RANGE,
    ),
    "atanh": Function(
        np.arctanh, arb.atanh, sympy.atanh, lambda x, y: 1 / (1 - x * x), _to_unit, smooth=Smooth.IN_A_RANGE
    ),
    "erf": Function(
        _special("erf"),
        arb.erf,
        sympy.erf,
        lambda x, y: _gaussian(x),
        lambda x: 1 / (1 + np.abs(x)),
        ulps=32,
        wide=False,
    ),
    "erfc": Function(
        _special("erfc"),
        arb.erfc,
        lambda x: 1 - sympy.erf(x),
        lambda x, y: -_gaussian(x),
        lambda x: 1 / (1 + np.abs(x)),
        ulps=64,
        wide=False,
        is_positive=True,
    ),
    "gamma": Function(
        _special("gamma"),
        lambda x: _off_poles(x).gamma(),
        sympy.gamma,
        lambda x, y: y * x.apply("polygamma0"),
        lambda x: np.clip(x, 0, 1),
        lambda x: _special("gamma")(x) * (np.abs(np.log(x)) + 1 / x),
        ulps=64,
        wide=False,
        smooth=Smooth.OFF_POLES,
        keeps_positive=True,
        composed=lambda x, sign: x.apply("loggamma").apply("exp"),
    ),
    "loggamma": Function(
        _special("gammaln"),
        lambda x: _off_poles(x).lgamma(),
        sympy.loggamma,
        lambda x, y: x.apply("polygamma0"),
        _on_positives,
        lambda x: np.abs(np.log(x)) + 1 / x,
        ulps=64,
        wide=False,
        smooth=Smooth.IF_POSITIVE,
        derivatives=_loggamma_derivative,
    ),
}


@cache
def _polygamma(order: int) -> Function:
    def ball(x: arb) -> arb:
        if not ((x := _off_poles(x)).is_finite() and order):
            return x.digamma()
        hurwitz = arb(order + 1).zeta(x) if x > 0 else acb(order + 1).zeta(acb(x)).real
        return hurwitz * arb.fac_ui(order) * (-1) ** (order + 1)

    return Function(
        _special("polygamma", order),
        ball,
        lambda x: sympy.polygamma(order, x),
        lambda x, y: x.apply(f"polygamma{order + 1}"),
        _on_positives,
        ulps=64,
        wide=False,
        smooth=Smooth.OFF_POLES,
        derivatives=lambda k, x: _polygamma(order + k).ball(x),
    )


def function(name: str) -> Function:
    """The function of this name; ``polygamma0``, ``polygamma1`` and so on are made on demand."""
    return _FUNCTIONS.get(name) or _polygamma(int(name.removeprefix("polygamma")))


def is_elementary(name: str) -> bool:
    return name in _FUNCTIONS
