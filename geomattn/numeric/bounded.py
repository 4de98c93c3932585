"""Float arrays that carry an estimate of their own error, for many points at once."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy

from geomattn.lazy import lazy
from geomattn.numeric.expressions import Numeric
from geomattn.numeric.floats import Floats
from geomattn.numeric.functions import function
from geomattn.numeric.jet import Jet
from geomattn.program.constant import Constant

# An argument may be off by this share of a function's reach before its slope is not to be trusted.
_TRUSTED = 1e-3
_BLOCKED_PAST = 96


@functools.cache
def _rounding(dtype: Any) -> tuple[Any, Any]:
    """The relative error of one operation, and the absolute error where it underflows.

    The second is far above the smallest float, as arithmetic on subnormal numbers is slow.
    """
    limits = np.finfo(dtype)
    return limits.eps / 2, limits.tiny ** dtype.type(0.45)


class Bounded:
    """``value`` ± ``radius``. Both have one axis more than ``shape``: the last runs over points."""

    __array_ufunc__ = None

    def __init__(self, value: np.ndarray, radius: np.ndarray) -> None:
        self.value = value
        self.radius = radius

    @classmethod
    def rounded(cls, value: np.ndarray, radius: Any = 0, *, underflows: bool = False) -> Bounded:
        relative, absolute = _rounding(value.dtype)
        result = cls(value, radius)
        result.radius = result.size * relative
        result.radius += radius + absolute if underflows else radius
        return result

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape[:-1]

    @lazy
    def size(self) -> np.ndarray:
        return np.abs(self.value)

    def _like(self, other: Any) -> Bounded:
        if isinstance(other, Bounded):
            return other
        return Bounded(np.full(1, other, self.value.dtype), np.zeros(1, self.value.dtype))

    def __add__(self, other: Any) -> Bounded:
        other = self._like(other)
        return Bounded.rounded(self.value + other.value, self.radius + other.radius)

    def __sub__(self, other: Any) -> Bounded:
        other = self._like(other)
        return Bounded.rounded(self.value - other.value, self.radius + other.radius)

    def __mul__(self, other: Any) -> Bounded:
        other = self._like(other)
        radius = (self.size + self.radius) * other.radius + self.radius * other.size
        return Bounded.rounded(self.value * other.value, radius, underflows=True)

    def __matmul__(self, other: Bounded) -> Bounded:
        relative, absolute = _rounding(self.value.dtype)
        # Rounding errors of a long sum add up like a random walk; 1 + √n of the worst term covers that.
        length = self.shape[-1]
        block = length if length <= _BLOCKED_PAST else 2 * math.isqrt(length)
        summing = relative * (1 + math.sqrt(block + (length - 1) // block))
        radius = _matmul(self.size, other.radius + other.size * summing)
        radius += _matmul(self.radius, other.size + other.radius)
        return Bounded(_blocked_matmul(self.value, other.value, block), radius + absolute)

    def __truediv__(self, other: Any) -> Bounded:
        return self * self._like(other).apply("reciprocal")

    def __neg__(self) -> Bounded:
        return Bounded(-self.value, self.radius)

    def __abs__(self) -> Bounded:
        return Bounded(self.size, self.radius)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: Any) -> Bounded:
        return self._like(other) - self

    def __rtruediv__(self, other: Any) -> Bounded:
        return self._like(other) / self

    def __getitem__(self, index: int | tuple[int, ...]) -> Bounded:
        return Bounded(self.value[index], self.radius[index])

    def apply(self, name: str) -> Bounded:
        rule = function(name)
        x = self.value if rule.wide else self.value.astype(np.float64)
        relative, absolute = _rounding(x.dtype)
        moved = self.radius if rule.wide else self.radius + self.size * relative
        y = rule.floats(x)
        if rule.slope is not None or rule.derivative is None:
            slope = rule.slope(x) if rule.slope else 0
        else:
            floats = Floats()
            slope = np.abs(rule.derivative(Jet(floats, 0, {(): x}), Jet(floats, 0, {(): y})).value)
        radius = moved * (slope * 1.01 + absolute) + np.abs(y) * (relative * rule.ulps) + absolute
        radius = np.where(moved < _TRUSTED * rule.reach(x), radius, np.inf)
        return Bounded(y.astype(self.value.dtype, copy=False), radius.astype(self.value.dtype, copy=False))


def _blocked_matmul(left: np.ndarray, right: np.ndarray, block: int) -> np.ndarray:
    """Summed block by block, a term passes through far fewer additions, and their roundings."""
    inner = max(0, right.ndim - 3)
    pieces = (slice(start, start + block) for start in range(0, left.shape[-2], block))
    products = (_matmul(left[..., piece, :], right[(slice(None),) * inner + (piece,)]) for piece in pieces)
    return functools.reduce(np.add, products)


def _matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    if left.ndim == right.ndim == 2:
        return np.einsum("ip,ip->p", *np.broadcast_arrays(left, right))
    if right.ndim == 2 and left.shape[-1] == 1:
        return left[..., 0] @ right
    if right.ndim == 3 and right.shape[-1] == 1:
        return right[..., 0].T @ left
    rows = left[None] if left.ndim == 2 else left
    columns = right[:, None] if right.ndim == 2 else right
    product = np.moveaxis(np.moveaxis(rows, -1, -3) @ np.moveaxis(columns, -1, -3), -3, -1)
    return product[..., 0, :, :] if left.ndim == 2 else product[..., 0, :] if right.ndim == 2 else product


def peak(*logits: Bounded) -> Bounded:
    """A shift for softmax. Any number serves, so this one has no error."""
    largest = np.max(np.broadcast_arrays(*(logit.value for logit in logits)), axis=0)
    return Bounded(largest, np.zeros_like(largest))


def side(x: Bounded, *derivatives: Bounded) -> Bounded:
    """The slope of |x|. Where x may be zero, either sign will do if no derivative of x shows a kink."""
    is_still = functools.reduce(operator.and_, (each.size <= each.radius for each in derivatives), True)
    is_clear = x.radius < _TRUSTED * x.size
    radius = np.where(is_clear, 0, np.where(is_still, 2, np.inf)).astype(x.value.dtype)
    return Bounded(np.broadcast_to(np.sign(x.value), radius.shape), radius)


def choose(holds: Bounded, chosen: Bounded, other: Bounded) -> Bounded:
    """Where the condition is finite but in doubt, the radius covers both."""
    first = holds.value > 0.5
    doubt = np.where(
        holds.radius < np.inf, np.abs(chosen.value - other.value) + chosen.radius + other.radius, np.inf
    )
    radius = np.where(holds.radius < 0.25, np.where(first, chosen.radius, other.radius), doubt)
    value = np.where(np.isnan(holds.value), np.nan, np.where(first, chosen.value, other.value))
    return Bounded(value, radius)


class BoundedFloats(Numeric):
    """Jets of ``Bounded`` arrays, in float64 or the platform's wider long double."""

    def __init__(self, parameters: Any = None, dtype: Any = np.float64) -> None:
        super().__init__(parameters)
        self.dtype = np.dtype(dtype)
        self.key = ("bounded", self.dtype)

    def decimals(self, floats: np.ndarray) -> Bounded:
        """Floats as the shortest decimals that they stand for."""
        if self.dtype == np.float64:
            return Bounded.rounded(floats, np.where(floats == 0, 0, np.finfo(float).smallest_subnormal))
        digits = [repr(number) for number in floats.ravel().tolist()]
        return Bounded.rounded(np.array(digits, dtype=self.dtype).reshape(floats.shape))

    def rational(self, number: Any) -> Bounded:
        return self._number(sympy.Rational(number.numerator, number.denominator))

    def _number(self, number: sympy.Expr) -> Bounded:
        if number.is_Integer and abs(number) < 2**53:
            return Bounded(np.full(1, int(number), self.dtype), np.zeros(1, self.dtype))
        return Bounded.rounded(np.array([str(number.evalf(30))], dtype=self.dtype), underflows=True)

    irrational = _number

    def rationals(self, constant: Constant) -> Bounded:
        if constant.entries.dtype != object:
            return self.decimals(constant.entries[..., None])
        numbers = map(self._number, constant.entries.flat)
        return self.rearrange(lambda *entries: np.reshape(entries, constant.shape), *numbers)

    def scalar_function(self, name: str) -> Callable[..., Any]:
        special: dict[str, Callable[..., Bounded]] = {"peak": peak, "side": side, "choose": choose}
        return special.get(name) or (lambda x: x.apply(name))

    def array(self, part: Any) -> Any:
        return part

    def zeros(self, shape: tuple[int, ...]) -> Bounded:
        zeros = np.zeros((*shape, 1), self.dtype)
        return Bounded(zeros, zeros)

    def apply(self, name: str, part: Any) -> Any:
        return part.apply(name)

    def side(self, part: Any, derivatives: Sequence[Any]) -> Bounded:
        return side(part, *derivatives)

    def choose(self, holds: Any, chosen: Any, other: Any) -> Bounded:
        return choose(holds, chosen, other)

    def peak(self, logits: Any) -> Bounded:
        largest = logits.value.max(axis=-2, keepdims=True)
        return Bounded(largest, np.zeros_like(largest))

    def rearrange(self, move: Callable[..., Any], *parts: Any) -> Bounded:
        """The move is made on the entries' numbers, which then pick rows of points."""
        counts = [math.prod(part.shape) for part in parts]
        starts = np.cumsum([0, *counts])
        picks = move(*(np.arange(s, s + n).reshape(p.shape) for s, n, p in zip(starts, counts, parts)))
        points = max(part.value.shape[-1] for part in parts)

        def picked(arrays: list[np.ndarray]) -> np.ndarray:
            rows = [np.broadcast_to(a.reshape(n, a.shape[-1]), (n, points)) for a, n in zip(arrays, counts)]
            return (np.concatenate(rows) if len(rows) > 1 else rows[0])[picks]

        return Bounded(picked([part.value for part in parts]), picked([part.radius for part in parts]))

    def sum(self, part: Any, axis: int) -> Bounded:
        axis %= len(part.shape)
        summing = _rounding(self.dtype)[0] * math.sqrt(part.shape[axis])
        return Bounded(part.value.sum(axis), part.radius.sum(axis) + part.size.sum(axis) * summing)

    def centred(self, logits: Any, derivatives: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
        """Relative to the largest logit, so that the leading weight's derivative does not cancel."""
        leader = logits.value.argmax(axis=-2, keepdims=True)

        def relative(part: Bounded) -> Bounded:
            moved = part - Bounded(
                *(np.take_along_axis(a, leader, axis=-2) for a in (part.value, part.radius))
            )
            np.put_along_axis(moved.radius, leader, 0, axis=-2)
            return moved

        return relative(logits), [relative(part) for part in derivatives]
