"""Series of exp, 1/x and √x with proved remainders, from the operations that IEEE 754 rounds correctly.

Each takes arrays c and R ≥ 0 of shape (..., 1, boxes), and gives coefficients a_k along the second last axis
and an error e, so that |f(c + R s) − Σ a_k sᵏ| ≤ e for all s in [−1, 1]. Where that fails, e is not finite.
"""

from __future__ import annotations

import math

import numpy as np

Floats = np.ndarray
Series = tuple[Floats, Floats]

# The relative error of one operation.
UNIT = 2.0**-53
# More than all that underflow can lose in one operation on arrays. Its square times UNIT does not underflow.
TINY = 2.0**-450
# A bound that took fewer than 2²⁶ roundings of positive numbers is, times this, above its exact value.
MARGIN = 1 + 2.0**-26

# The first has 32 bits, so its product with an exponent is exact. Their sum is within 2⁻⁸⁶ of log 2.
_LOG2_HIGH, _LOG2_LOW = float.fromhex("0x1.62e42feep-1"), float.fromhex("0x1.a39ef35793c76p-33")
_EXP_COEFFICIENTS = [1 / math.factorial(k) for k in range(13, -1, -1)]
_EXP_ROUNDINGS = 64
# Nearer to a pole, 1 − R/|c| would lose its accuracy.
_NEAREST_POLE = 0.99


def upward(bound: Floats) -> Floats:
    """A bound above the exact value of one that was computed in floats. An exact zero stays zero."""
    return bound * MARGIN + TINY * (bound > 0)


def exponential(x: Floats) -> Floats:
    """eˣ to a relative error of 64 UNIT, or for x < −700 to an absolute one far below TINY.

    With x = k log 2 + r and |r| < 0.35, r is off by at most UNIT. The series of eʳ is cut off at a relative
    error below UNIT, and Horner's rule errs by at most 27 UNIT · e^|r|, which is below 55 UNIT · eʳ.
    """
    x = np.clip(x, -700, 711)
    power = np.rint(x * 1.4426950408889634)
    rest = (x - power * _LOG2_HIGH) - power * _LOG2_LOW
    total = np.full_like(rest, _EXP_COEFFICIENTS[0])
    for coefficient in _EXP_COEFFICIENTS[1:]:
        total *= rest
        total += coefficient
    return np.ldexp(total, np.where(np.isnan(power), 0, power).astype(np.intc))


def _terms(first: Floats, ratio: Floats, factors: list[float], roundings: int) -> Series:
    """Each term is the last times the ratio and a factor. The first took so many roundings."""
    terms = [first]
    for factor in factors:
        terms.append(terms[-1] * (ratio * factor))
    coefficients = np.concatenate(terms, axis=-2)
    size = np.abs(coefficients).sum(axis=-2, keepdims=True)
    return coefficients, size * (UNIT * (roundings + 4 * len(factors))) + TINY


def exp(centre: Floats, spread: Floats, order: int) -> Series:
    """Lagrange's remainder or, where that is worse, the range from 0 to the greatest value."""
    value, greatest = exponential(np.stack([centre, np.nextafter(centre + spread, np.inf)]))
    coefficients, rounding = _terms(value, spread, [1 / (k + 1) for k in range(order)], _EXP_ROUNDINGS)
    share = np.prod([spread / (k + 1) for k in range(order + 1)], axis=0)
    error = greatest * share + rounding
    if (wide := share > 0.5).any():
        half = upward(greatest) / 2
        coefficients = np.where(wide, half * (np.arange(order + 1) == 0)[:, None], coefficients)
        error = np.where(wide, half, error)
    return coefficients, np.where(np.isfinite(centre + spread), upward(error), np.inf)


def _binomial(power: float, value: Floats, centre: Floats, spread: Floats, order: int) -> Series:
    """value · (1 + q s)^power, whose binomial coefficients never grow: its tail is below a geometric one."""
    ratio = spread / centre
    coefficients, rounding = _terms(value, ratio, [(power - k) / (k + 1) for k in range(order + 1)], 1)
    tail = np.abs(coefficients[..., -1:, :]) / (1 - np.abs(ratio))
    is_clear = (np.abs(ratio) < _NEAREST_POLE) & np.isfinite(centre)
    return coefficients[..., :-1, :], np.where(is_clear, upward(tail + rounding), np.inf)


def reciprocal(centre: Floats, spread: Floats, order: int) -> Series:
    return _binomial(-1, 1 / centre, centre, spread, order)


def sqrt(centre: Floats, spread: Floats, order: int) -> Series:
    return _binomial(0.5, np.sqrt(centre), centre, spread, order)
