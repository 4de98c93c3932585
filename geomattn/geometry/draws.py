"""Rules that draw a rational value from a range, for `Domain.sample`. Their draws are repeatable."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import sympy

# From a symbol and the ends of its range to a value, or to None if none was found.
Draw = Callable[[sympy.Symbol, sympy.Expr, sympy.Expr], sympy.Expr | None]

# How far from zero successive samples lie. The first is the origin, where the domain allows it.
_SCALES = (0, 1, 1, "1/10", 10, 1, "1/1000", 100, "1e-6", 1, "1e-9", 10_000, 3, "1e-12", 3, "1e8")
SAMPLES = len(_SCALES)
# Later samples give each symbol a scale of its own, to hit a region that is small or oddly shaped.
_SCATTERED = ("1/100", "1/10", 1, 3, 10, 100)

NEAR = (sympy.S.One, sympy.Rational(1, 4), sympy.Rational(1, 32), sympy.Integer(16))
FAR = (sympy.Integer(10**3), sympy.Integer(10**9))
_TYPICAL_DRAWS = 240


def searching(number: int, generic: Iterable[sympy.Symbol]) -> Draw:
    """For one of a series of samples that look everywhere. The ``generic`` symbols are never zero."""
    generator, generic = random.Random(number), set(generic)
    # Roots, logarithms and variances are mostly of positive numbers.
    signs = (1,) if number >= SAMPLES and number % 2 else (-1, 1)

    def draw(symbol: sympy.Symbol, low: sympy.Expr, high: sympy.Expr) -> sympy.Expr | None:
        scale = sympy.Rational(_SCALES[number] if number < SAMPLES else generator.choice(_SCATTERED))
        if symbol in generic and number < SAMPLES and (number < 4 or number % 2):
            scale = sympy.S.One
        return _at_scale(symbol, low, high, scale, generator, signs)

    return draw


def typical(spreads: Sequence[sympy.Expr] = NEAR) -> Iterator[Draw]:
    """For samples that keep clear of zero and of the ends, where a formula is likely to be regular."""
    generator = random.Random(0)

    def draw(number: int, symbol: sympy.Symbol, low: sympy.Expr, high: sympy.Expr) -> sympy.Expr:
        spread, share = spreads[number % len(spreads)], sympy.Rational(generator.randrange(13, 90), 101)
        # Positive values come first, so that an undeclared scale is taken to be positive.
        side = 1 if number < len(spreads) else generator.choice((1, -1))
        if low.is_finite and high.is_finite:
            value = low + (high - low) * (share * spread if spread <= 1 else 1 - share / spread)
        elif low.is_finite or high.is_finite:
            step = (1 + 2 * share) * (spread if spread > 1 or side < 0 else 1)
            value = low + step if low.is_finite else high - step
        else:
            value = side * 2 * share * spread
        return sympy.ceiling(value) if symbol.is_integer else value

    return (partial(draw, number) for number in range(_TYPICAL_DRAWS))


def _at_scale(
    symbol: sympy.Symbol,
    low: sympy.Expr,
    high: sympy.Expr,
    scale: sympy.Rational,
    generator: random.Random,
    signs: Sequence[int],
) -> sympy.Expr | None:
    for attempt in range(50):
        step = sympy.Rational((scale.p or 1) * generator.randint(11, 97), 100 * scale.q)
        if not scale and not attempt and low.is_extended_negative and high.is_extended_positive:
            value = sympy.S.Zero
        elif low.is_infinite and high.is_infinite:
            value = step * generator.choice(signs)
        elif low.is_infinite or high.is_infinite:
            value = _rounded(high - step if low.is_infinite else low + step, step)
        else:
            value = _rounded(low + (high - low) * sympy.Rational(generator.randint(3, 97), 100), high - low)
        if symbol.assumptions0.get("integer"):
            value = sympy.ceiling(value) + generator.randint(0, 3)
        inside = (low.is_infinite or (value - low).is_positive) and (
            high.is_infinite or (high - value).is_positive
        )
        if inside and all(getattr(value, f"is_{fact}") == holds for fact, holds in symbol.assumptions0.items()
                          if fact in ("zero", "even", "odd", "integer")):  # fmt: skip
            return value
    return None


def _rounded(value: sympy.Expr, width: sympy.Expr) -> sympy.Expr:
    """A short decimal within a small share of ``width``."""
    if value.is_Rational or not (value.is_real and width.is_positive):
        return value
    unit = sympy.Integer(10) ** (math.floor(math.log10(width)) - 2)
    return sympy.floor(value / unit) * unit
