"""Taylor models: polynomials with a proved remainder, for many boxes at once.

A box is the cube of points t with all |tᵢ| ≤ 1. A model (P, r) *holds* a function f if |f(t) − P(t)| ≤ r at
each t where f has a value. Every operation keeps that true, and adds its own rounding errors to r. The bounds
on those hold for sums in any order, with or without fused multiply-adds, and so for BLAS. Where a number is
not finite, the model says nothing.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable
from functools import cache

import numpy as np

from geomattn.lazy import lazy
from geomattn.numeric import series
from geomattn.numeric.series import TINY, UNIT, Floats, Series, upward

Bilinear = Callable[[Floats, Floats], Floats]


class Monomials:
    """The monomials of some variables up to a degree, and the tables that their products need.

    They are sorted by their number of divisors, so 1 comes first and then each variable. Those with more
    than k divisors then make up a slice, which the k-th of the ``layers`` of a product adds to.
    """

    def __init__(self, variables: int, order: int) -> None:
        self.variables, self.order = variables, order
        choices = itertools.combinations_with_replacement
        words = [word for degree in range(order + 1) for word in choices(range(variables), degree)]
        pairs = defaultdict(list)
        for left in words:
            for right in words[: math.comb(variables + order - len(left), variables)]:
                pairs[tuple(sorted(left + right))].append((left, right))
        words.sort(key=lambda word: len(pairs[word]))
        place = {word: number for number, word in enumerate(words)}
        self.count, self.products = len(words), sum(map(len, pairs.values()))
        # The pairs that have a factor 1 need no table.
        inner = [[(place[x], place[y]) for x, y in pairs[word] if x and y] for word in words]
        layers = ([each[k] for each in inner if len(each) > k] for k in range(len(inner[-1])))
        self.layers = [np.array(layer).T.copy() for layer in layers]
        self.powers = np.array([[word.count(i) for word in words] for i in range(variables)], dtype=float)
        self.degrees = self.powers.sum(axis=0)
        self.is_even = (self.powers % 2 == 0).all(axis=0)
        self.squares = [place[i, i] for i in range(variables if order > 1 else 0)]
        # Times the sizes of the coefficients, these give the parts of degree k, and above order − k.
        steps = np.arange(1, order + 1)[:, None]
        self.grades = np.concatenate([self.degrees == steps, self.degrees > order - steps]).astype(float)


monomials = cache(Monomials)


class Batch:
    """What the models of one run over some boxes share. Only ``monomials`` enters a proof.

    ``strain[i]`` tells for each box how far variable i has moved the argument of a function, beside the
    distance over which its series converges; and ``crossing[i]`` how far it has moved one across a kink.
    ``stored`` counts coefficients, and ``in_arb`` estimates the microseconds spent in Arb.
    """

    def __init__(self, variables: int, order: int, boxes: int) -> None:
        self.monomials, self.stored, self.in_arb = monomials(variables, order), 0, 0
        self.strain = self.crossing = np.zeros((variables, boxes))

    def moves(self, model: Model) -> Floats:
        """For each variable, the size of the terms that hold it."""
        return (self.monomials.powers > 0) @ np.abs(model.coefficients)


def worst(before: Floats, moves: Floats) -> Floats:
    """For each variable and box, the most among the entries of an array too."""
    return np.fmax(before, np.minimum(np.fmax.reduce(moves.reshape(-1, *before.shape), axis=0), 2.0**40))


class Model:
    """An array of Taylor models. Two axes follow those of ``shape``: the monomials, and then the boxes.

    ``radius`` has one monomial. A constant has one too, and no ``batch``; it may have one box for all.
    A radius is zero only for an exact whole number, and otherwise at least TINY.
    """

    __array_ufunc__ = None

    def __init__(self, coefficients: Floats, radius: Floats, batch: Batch | None = None) -> None:
        self.coefficients, self.radius, self.batch = coefficients, radius, batch
        if batch is not None:
            batch.stored += coefficients.size

    @classmethod
    def whole(cls, numbers: int | np.ndarray) -> Model:
        """Whole numbers below 2⁵³: one, or an array that has the two further axes."""
        values = np.array(numbers, dtype=float, ndmin=2)
        return cls(values, np.zeros_like(values))

    @classmethod
    def around(cls, centre: Floats, radius: Floats | float = 0.0) -> Model:
        """Constants with a radius, which may both have been rounded once."""
        return cls(centre, upward(np.abs(centre) * UNIT + radius + TINY))

    @classmethod
    def lines(cls, centre: Floats, slopes: Floats, batch: Batch) -> Model:
        """centre + Σ slopes[i] tᵢ, exactly. At order 0 it is an interval."""
        terms = batch.monomials
        if not terms.order:
            return cls.around(centre, np.abs(slopes).sum(axis=-2, keepdims=True))
        rest = np.zeros((*centre.shape[:-2], terms.count - 1 - terms.variables, centre.shape[-1]))
        return cls(np.concatenate([centre, slopes, rest], axis=-2), np.full_like(centre, TINY), batch)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.coefficients.shape[:-2]

    @property
    def order(self) -> int:
        return self.batch.monomials.order if self.batch else 0

    @property
    def centre(self) -> Floats:
        return self.coefficients[..., :1, :]

    @property
    def is_zero(self) -> bool:
        return not (self.radius.any() or self.coefficients.any())

    @lazy
    def size(self) -> Floats:
        """About the sum of the coefficients' sizes, which bounds |P|."""
        return _total(np.abs(self.coefficients))

    @lazy
    def spread(self) -> Floats:
        """A bound on the distance of the function from ``centre``."""
        return upward(_total(np.abs(self.coefficients[..., 1:, :])) + self.radius)

    @lazy
    def _grades(self) -> Floats:
        assert self.batch is not None
        return self.batch.monomials.grades @ np.abs(self.coefficients)

    def __getitem__(self, index: int | tuple[int, ...]) -> Model:
        return Model(self.coefficients[index], self.radius[index], self.batch)

    # Arithmetic

    def __add__(self, other: Model | int) -> Model:
        other = _as_model(other)
        if self.batch is None and other.batch is not None:
            return other + self
        if self.batch is None or other.batch is not None:
            coefficients = self.coefficients + other.coefficients
        else:
            shape = np.broadcast_shapes(self.coefficients.shape, other.coefficients.shape)
            coefficients = np.broadcast_to(self.coefficients, shape).copy()
            coefficients[..., :1, :] += other.coefficients
        total = Model(coefficients, self.radius, self.batch)
        total.radius = upward(self.radius + other.radius + total.size * UNIT)
        return total

    @lazy
    def _negative(self) -> Model:
        return Model(-self.coefficients, self.radius, self.batch)

    def __neg__(self) -> Model:
        return self._negative

    def __sub__(self, other: Model | int) -> Model:
        return self + -other

    def __rsub__(self, other: int) -> Model:
        return -self + other

    def _product(self, other: Model, multiply: Bilinear, length: int) -> Model:
        """For a product each of whose entries sums ``length`` terms."""
        left, right, batch = self.coefficients, other.coefficients, self.batch or other.batch
        if self.batch is None or other.batch is None:
            coefficients, dropped = multiply(left, right), np.zeros(1)
        else:
            terms, order = self.batch.monomials, self.order
            coefficients = multiply(self.centre, right)
            coefficients[..., 1:, :] += multiply(left[..., 1:, :], other.centre)
            for first, second in terms.layers:
                coefficients[..., -len(first) :, :] += multiply(left.take(first, -2), right.take(second, -2))
            length *= len(terms.layers) + 2
            dropped = _total(multiply(self._grades[..., :order, :], other._grades[..., order:, :]))
        radius = multiply(self.size, other.radius + other.size * (UNIT * length))
        radius = radius + multiply(self.radius, other.size + other.radius) + dropped
        return Model(coefficients, upward(radius), batch)

    def __mul__(self, other: Model | int) -> Model:
        if isinstance(other, int) and abs(other) == 1:
            return self if other == 1 else -self
        return self._product(_as_model(other), np.multiply, 1)

    def __matmul__(self, other: Model) -> Model:
        return self._product(other, _matmul, self.shape[-1])

    def __truediv__(self, other: Model | int) -> Model:
        return self * _as_model(other).reciprocal

    def __rtruediv__(self, other: int) -> Model:
        return self.reciprocal * other

    __radd__ = __add__
    __rmul__ = __mul__

    def sum(self, axis: int) -> Model:
        axis %= len(self.shape)
        radius = (self.radius + self.size * (UNIT * self.shape[axis])).sum(axis)
        return Model(self.coefficients.sum(axis), upward(radius), self.batch)

    def widened(self, error: Floats) -> Model:
        return Model(self.coefficients, upward(self.radius + error), self.batch)

    def padded(self, batch: Batch | None) -> Floats:
        """The coefficients, with zeros for the monomials that a constant lacks."""
        if self.batch is not None or batch is None:
            return self.coefficients
        zeros = np.zeros((*self.shape, batch.monomials.count - 1, self.coefficients.shape[-1]))
        return np.concatenate([self.coefficients, zeros], axis=-2)

    def unless(self, condition: np.ndarray, other: Model) -> Model:
        """The other model in the entries and boxes where the condition holds."""
        batch = self.batch or other.batch
        coefficients = np.where(condition, other.padded(batch), self.padded(batch))
        return Model(coefficients, np.where(condition, other.radius, self.radius), batch)

    def union(self, other: Model) -> Model:
        """It holds any function that is, at each point, held by one of the two."""
        gap = self - other
        return ((self + other) / 2).widened((gap.size + gap.radius) / 2)

    # Functions

    def through(self, expand: Callable[[Floats, Floats, int], Series], *, has_pole: bool = False) -> Model:
        """A function of each entry, from its series in the sense of `numeric.series`."""
        coefficients, error = expand(self.centre, self.spread, self.order)
        terms = [Model(term, np.full_like(term, TINY)) for term in _rows(coefficients)]
        result = terms.pop()
        if self.batch is not None:
            reach = np.maximum(np.abs(self.centre), self.spread) if has_pole else 1.0
            self.batch.strain = worst(self.batch.strain, self.batch.moves(self) / reach)
            scale = np.maximum(self.spread, TINY)
            scaled = self.coefficients / scale
            scaled[..., 0, :] = 0
            step = Model(scaled, upward(self.radius / scale + UNIT), self.batch)
            for term in reversed(terms):
                result = result * step + term
        return result.widened(error)

    @lazy
    def reciprocal(self) -> Model:
        return self.through(series.reciprocal, has_pole=True)

    def hinge(self, left_slope: int) -> Model:
        """max(x, left_slope · x). Across zero it lies between the chord, and its parallel through zero."""
        low, high = self.interval()
        slope = np.clip((high - left_slope * low) / (high - low), left_slope, 1)
        slope = np.where(low >= 0, 1.0, np.where(high <= 0, left_slope, slope))
        gap = upward(np.maximum(high * (1 - slope), -low * (slope - left_slope)).clip(min=0)) / 2
        return self * Model(slope, TINY * (gap > 0)) + Model(gap, upward(gap))

    def __abs__(self) -> Model:
        return self.hinge(-1)

    # Ranges

    def interval(self) -> tuple[Floats, Floats]:
        """A quick enclosure of the values."""
        return outward(self.centre, self.spread)

    def greatest(self) -> tuple[Floats, Floats, Floats]:
        """Of a model without axes: a bound above its values, a point t, and a bound below its value there.

        The terms a t + b t² of each variable are bounded together, and t is where those are greatest.
        """
        assert self.batch is not None
        terms, coefficients = self.batch.monomials, self.coefficients
        slopes = coefficients[1 : 1 + terms.variables]
        bends = coefficients[terms.squares] if terms.squares else np.zeros_like(slopes)
        is_inside = np.abs(slopes) < -2 * bends
        point = np.where(is_inside, slopes / (-2 * bends), np.sign(slopes) + (slopes == 0) * (bends > 0))
        peaks = np.where(is_inside, slopes * point / 2, np.abs(slopes) + bends)
        rest = np.where(terms.is_even[:, None], np.maximum(coefficients, 0), np.abs(coefficients))
        rest[: 1 + terms.variables] = rest[terms.squares] = 0
        error = upward(self.radius + self.size * (UNIT * (terms.count + terms.order + 2)))[0]
        at_point = coefficients.copy()
        for powers, t in zip(terms.powers, point):
            for degree in range(terms.order):
                at_point[powers > degree] *= t
        above = outward(coefficients[0] + peaks.sum(axis=0) + rest.sum(axis=0), error)[1]
        return above, point, outward(at_point.sum(axis=0), error)[0]

    def mean(self) -> tuple[Floats, Floats]:
        """The function's mean over each box, and a bound on the error of that."""
        assert self.batch is not None
        terms = self.batch.monomials
        weights = terms.is_even / (terms.powers + 1).prod(axis=0)
        return weights @ self.coefficients, upward(self.radius + self.size * (UNIT * (terms.count + 1)))[0]


def outward(centre: Floats, radius: Floats) -> tuple[Floats, Floats]:
    """centre ± radius, rounded outward. Where either is not finite it is the whole line."""
    is_known, is_exact = np.isfinite(centre + radius) & np.isfinite(centre - radius), radius == 0
    low, high = (np.where(is_exact, centre, np.nextafter(centre + s * radius, s * np.inf)) for s in (-1, 1))
    return np.where(is_known, low, -np.inf), np.where(is_known, high, np.inf)


def _as_model(number: Model | int) -> Model:
    return number if isinstance(number, Model) else Model.whole(number)


def _total(array: Floats) -> Floats:
    return np.add.reduce(array, axis=-2, keepdims=True)


def _rows(array: Floats) -> list[Floats]:
    return [array[..., k : k + 1, :] for k in range(array.shape[-2])]


def _matmul(left: Floats, right: Floats) -> Floats:
    """NumPy's matrix product on all axes but the last two."""
    if left.ndim == right.ndim == 3:
        return np.einsum("i...,i...->...", left, right)
    rows = left[None] if left.ndim == 3 else left
    columns = right[:, None] if right.ndim == 3 else right
    if right.shape[-2:] == (1, 1):
        weights = columns[..., None, :, :, 0, 0].swapaxes(-1, -2)
        product = weights @ rows.reshape(*rows.shape[:-2], -1)
        product = product.reshape(*product.shape[:-1], *left.shape[-2:])
    elif left.shape[-2:] == (1, 1):
        product = rows[..., 0, 0] @ columns.reshape(*columns.shape[:-3], -1)
        product = product.reshape(*product.shape[:-1], *columns.shape[-3:])
    else:
        product = np.einsum("...ikmb,...kjmb->...ijmb", rows, columns)
    return (
        product[..., 0, :, :, :] if left.ndim == 3 else product[..., 0, :, :] if right.ndim == 3 else product
    )
