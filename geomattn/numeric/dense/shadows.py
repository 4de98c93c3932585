"""The arithmetic of floats with shadows, at many points and for many derivatives at once.

An array's data has the axes (copies, derivatives, points, *shape). The second and third have size 1 where
nothing depends on them. Its *degree* says what the second holds: one value; the n first derivatives; or the
second derivatives ∂_a∂_b with a ≤ b, row by row. Two arrays of degree 1 multiply to their symmetric product.
So a `Jet` in one variable, whose parts have degrees 0, 1 and 2, is a *dense jet* in all n variables.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy

from geomattn.numeric.bounded import Bounded, BoundedFloats
from geomattn.numeric.dense.noise import CLEARANCE, GAIN, Noise, stray, summing, trusted
from geomattn.numeric.expressions import Numeric
from geomattn.numeric.functions import function
from geomattn.program.constant import Constant

LEADING = 3
# With an entry below this, any product may underflow in one of BLAS's threads, which NumPy does not report.
_SMALL = 1e-30
# The shadows' slope of |x| where x may be zero. Either of ±1 would drop a branch, and its error with it.
_UNSURE = 3

Product = Callable[[np.ndarray, np.ndarray], np.ndarray]


def widened(data: np.ndarray, ndim: int) -> np.ndarray:
    """With axes of size 1 before its shape, as broadcasting would add."""
    extra = ndim - data.ndim
    return data.reshape(data.shape[:LEADING] + (1,) * extra + data.shape[LEADING:]) if extra > 0 else data


def aligned(*arrays: np.ndarray) -> list[np.ndarray]:
    ndim = max(data.ndim for data in arrays)
    return [widened(data, ndim) for data in arrays]


def pairs(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left_a right_b for a ≤ b, from two aligned arrays of degree 1."""
    copies, n, *rest = np.broadcast_shapes(left.shape, right.shape)
    result = np.empty((copies, n * (n + 1) // 2, *rest), left.dtype)
    start = 0
    for a in range(n):
        np.multiply(left[:, a : a + 1], right[:, a:], out=result[:, start : start + n - a])
        start += n - a
    return result


def _times(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return operator.mul(*aligned(left, right))


def _matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """With a fixed matrix it is one call of BLAS for each copy, over all derivatives and points."""
    copies, length = len(left), left.shape[-1]
    is_row, is_column = left.ndim == LEADING + 1, right.ndim == LEADING + 1
    if right.shape[1:LEADING] == (1, 1) and right.ndim <= LEADING + 2:
        product = left.reshape(copies, -1, length) @ right.reshape(copies, length, -1)
        return product.reshape(left.shape[:-1] + right.shape[LEADING + 1 :])
    if is_row and is_column:
        return np.vecdot(left, right)
    if left.shape[1:LEADING] == (1, 1) and left.ndim == LEADING + 2 and is_column:
        return _matmul(right, left.swapaxes(-1, -2))
    rows, columns = left[..., None, :] if is_row else left, right[..., None] if is_column else right
    product = operator.matmul(*aligned(rows, columns))
    return product[..., 0, :] if is_row else product[..., 0] if is_column else product


class Shadowed:
    """One array of `Shadows`."""

    __slots__ = ("arithmetic", "data", "degree")
    __array_ufunc__ = None

    def __init__(self, arithmetic: Shadows, data: np.ndarray, degree: int = 0) -> None:
        self.arithmetic, self.data, self.degree = arithmetic, data, degree

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape[LEADING:]

    def holding(self, data: np.ndarray) -> Shadowed:
        return Shadowed(self.arithmetic, data, self.degree)

    def _like(self, other: Shadowed | float) -> Shadowed:
        return other if isinstance(other, Shadowed) else self.arithmetic.full((), other)

    def _sum(self, other: Shadowed | float, operation: Product) -> Shadowed:
        other = self._like(other)
        data = self.arithmetic.noise(operation(*aligned(self.data, other.data)))
        return Shadowed(self.arithmetic, data, max(self.degree, other.degree))

    def _product(self, other: Shadowed, product: Product) -> np.ndarray:
        left, right = self.data, other.data
        if not (self.degree and other.degree):
            return product(left, right)
        rows = (
            product(left[:, a : a + 1], right[:, a:]) + product(left[:, a:], right[:, a : a + 1])
            for a in range(left.shape[1])
        )
        return np.concatenate(list(rows), axis=1) / 2

    def __add__(self, other: Shadowed | float) -> Shadowed:
        return self._sum(other, operator.add)

    def __sub__(self, other: Shadowed | float) -> Shadowed:
        return self._sum(other, operator.sub)

    def __mul__(self, other: Shadowed | float) -> Shadowed:
        other = self._like(other)
        data = self.arithmetic.noise(self._product(other, _times))
        return Shadowed(self.arithmetic, data, self.degree + other.degree)

    def __matmul__(self, other: Shadowed) -> Shadowed:
        data = self._product(other, _matmul)
        data = self.arithmetic.noise(data, summing(self.shape[-1]), may_underflow=self.arithmetic.has_small)
        return Shadowed(self.arithmetic, data, self.degree + other.degree)

    def __truediv__(self, other: Shadowed | float) -> Shadowed:
        return self * self._like(other).apply("reciprocal")

    def __neg__(self) -> Shadowed:
        return self.holding(-self.data)

    def __abs__(self) -> Shadowed:
        return self.holding(np.abs(self.data))

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Shadowed:
        return self._like(other) - self

    def __rtruediv__(self, other: float) -> Shadowed:
        return self._like(other) / self

    def __getitem__(self, index: int | tuple[int, ...]) -> Shadowed:
        return self.holding(self.data[(slice(None),) * LEADING + np.index_exp[index]])

    def apply(self, name: str) -> Shadowed:
        rule, noise, x = function(name), self.arithmetic.noise, self.data
        if rule.wide or x.dtype == np.float64:
            y = rule.floats(x)
            y = noise(y, rule.ulps / 2, may_underflow=not rule.wide) if rule.ulps else y
        else:
            y = noise(rule.floats(noise(x.astype(np.float64))), rule.ulps / 2, may_underflow=True)
        return self.holding(trusted(y.astype(x.dtype, copy=False), x, rule.reach(x[0])))


class Shadows(Numeric):
    """Create it for one run, and use it inside ``noise.watching()``.

    A ``careful`` run takes slower steps that cancel less. ``kept`` holds what later runs of the same kind
    and with the same parameters can use again.
    """

    def __init__(
        self,
        parameters: Mapping[Any, Any],
        dtype: type[np.floating],
        shadows: int,
        *,
        careful: bool,
        kept: dict[object, Any],
    ) -> None:
        super().__init__(parameters)
        self.dtype, self.copies, self.careful, self.kept = np.dtype(dtype), 1 + shadows, careful, kept
        self.noise, self.joins_steps = Noise(), not careful
        self.largest_array = 1
        self._reader = BoundedFloats(parameters, dtype)

    @property
    def varies(self) -> bool:
        """Whether parameters change from point to point, so that no constant can be kept."""
        return bool(self._varying)

    @property
    def has_small(self) -> bool:
        return _SMALL in self.kept

    def full(self, shape: tuple[int, ...], number: float) -> Shadowed:
        return Shadowed(self, np.full((self.copies, 1, 1, *shape), number, self.dtype))

    def zeros(self, shape: tuple[int, ...]) -> Shadowed:
        return self.full(shape, 0)

    def _rounded(self, entries: np.ndarray, roundings: float = 1) -> Shadowed:
        """From numbers with points along the first axis."""
        sizes = np.abs(entries)
        if ((sizes < _SMALL) & (sizes > 0)).any():
            self.kept[_SMALL] = True
        data = np.repeat(entries[None, None], self.copies, axis=0)
        return Shadowed(self, self.noise(data, roundings, may_underflow=self.has_small))

    def decimals(self, points: np.ndarray) -> Shadowed:
        """Rows of floats, as the shortest decimals that they stand for."""
        return self._rounded(points if self.dtype == np.float64 else self._reader.decimals(points).value)

    def _read(self, number: Bounded, roundings: float = 1) -> Shadowed:
        if ((number.value == 0) & (number.radius > 0)).any():
            self.kept[_SMALL] = True
        return self._rounded(np.moveaxis(number.value, -1, 0), roundings)

    def rational(self, number: sympy.Rational) -> Shadowed:
        return self._read(self._reader.rational(number))

    def irrational(self, number: sympy.Expr) -> Shadowed:
        return self._read(self._reader.irrational(number))

    def rationals(self, constant: Constant) -> Shadowed:
        # A matrix's errors also stand for the roundings of the sums that it will enter.
        roundings = summing(max(constant.shape)) if len(constant.shape) > 1 else 1
        if self.dtype == np.float64 and constant.entries.dtype != object:
            return self._rounded(constant.entries[None], roundings)
        return self._read(self._reader.constant(constant), roundings)

    def array(self, part: Shadowed) -> Shadowed:
        copies, _, points = part.data.shape[:LEADING]
        if points > 1:
            self.largest_array = max(self.largest_array, part.data.size // (copies * points))
        return part

    def apply(self, name: str, part: Shadowed) -> Shadowed:
        return part * ((self.side(part, []) + 1) * 0.5) if name == "relu" else part.apply(name)

    def side(self, part: Shadowed, derivatives: Sequence[Shadowed]) -> Shadowed:
        """Where x may be zero and no derivative of x shows a kink, the shadows take `_UNSURE`."""
        x = part.data
        is_clear = stray(x) * CLEARANCE < np.abs(x[0])
        if is_clear.all():
            return part.holding(np.sign(x))
        still = ((np.abs(d.data[0]) * GAIN <= stray(d.data)).all(axis=0) for d in derivatives)
        is_still = functools.reduce(operator.and_, still, np.isfinite(x).all(axis=0))
        either = np.full_like(x, _UNSURE)
        either[0] = np.where(x[0] < 0, -1, 1)
        return part.holding(np.where(is_clear, np.sign(x), np.where(is_still, either, np.nan)))

    def choose(self, holds: Shadowed, chosen: Shadowed, other: Shadowed) -> Shadowed:
        data = np.where(holds.data > 0.5, chosen.data, other.data)
        if (is_unsure := holds.data > 1.5).any():  # from `side`: the shadows show the errors of both
            plain = data[:1]
            data = np.where(is_unsure, plain + abs(chosen.data - plain) + abs(other.data - plain), data)
        if (is_unknown := np.isnan(holds.data)).any():
            data = np.where(is_unknown, np.nan, data)
        return Shadowed(self, data, max(chosen.degree, other.degree))

    def rearrange(self, move: Callable[..., Any], *parts: Shadowed) -> Shadowed:
        """The move is made on the entries' numbers, which then pick from the data."""
        counts = [math.prod(part.shape) for part in parts]
        starts = np.cumsum([0, *counts])
        picks = np.asarray(
            move(*(np.arange(s, s + n).reshape(p.shape) for s, n, p in zip(starts, counts, parts)))
        )
        flat = [part.data.reshape(*part.data.shape[:LEADING], n) for part, n in zip(parts, counts)]
        data = side_by_side(flat) if len(flat) > 1 else flat[0]
        keeps_order = picks.size == starts[-1] and (picks.ravel() == np.arange(picks.size)).all()
        data = data.reshape(data.shape[:LEADING] + picks.shape) if keeps_order else data.take(picks, axis=-1)
        return Shadowed(self, data, max(part.degree for part in parts))

    def sum(self, part: Shadowed, axis: int) -> Shadowed:
        axis %= len(part.shape)
        return part.holding(self.noise(part.data.sum(axis=LEADING + axis), summing(part.shape[axis])))

    def peak(self, logits: Shadowed) -> Shadowed:
        return logits.holding(np.repeat(logits.data[:1].max(axis=-1, keepdims=True), self.copies, axis=0))

    def centred(self, logits: Shadowed, derivatives: Sequence[Shadowed]) -> tuple[Shadowed, list[Shadowed]]:
        leader = logits.data[:1].argmax(axis=-1, keepdims=True)
        value, *others = (part.holding(self.relative(part.data, leader)) for part in (logits, *derivatives))
        return value, others

    def relative(self, data: np.ndarray, leader: np.ndarray) -> np.ndarray:
        """Less the entry of the largest logit, so that the leading weight's derivative does not cancel."""
        return self.noise(data - np.take_along_axis(data, leader, axis=-1))


def side_by_side(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenated along the last axis, and broadcast along the others."""
    leading = np.broadcast_shapes(*{data.shape[:-1] for data in arrays})
    wide = [x if x.shape[:-1] == leading else np.broadcast_to(x, leading + x.shape[-1:]) for x in arrays]
    return np.concatenate(wide, axis=-1)
