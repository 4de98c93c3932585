"""An array together with its partial derivatives, up to some order, in any arithmetic."""

from __future__ import annotations

import itertools
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial, reduce
from typing import Any

import numpy as np
import sympy

from geomattn.numeric.arithmetic import Arithmetic
from geomattn.numeric.functions import function
from geomattn.program.constant import Constant

# The coordinates that a part is differentiated by, sorted: () is the value, (0, 1) is ∂₀∂₁.
Key = tuple[int, ...]


class Jet:
    """An array at a point, with its derivatives up to ``order``.

    ``parts[key]`` is one derivative of the whole array. A part that is missing is zero.
    """

    _op_priority = 100.0  # so that a SymPy symbol times a jet is a jet
    __array_ufunc__ = None

    def __init__(self, arithmetic: Arithmetic, order: int, parts: dict[Key, Any]) -> None:
        self.arithmetic = arithmetic
        self.order = order
        self.parts = {key: arithmetic.array(part) for key, part in parts.items()}
        self.value = self.parts[()]

    @classmethod
    def variables(cls, arithmetic: Arithmetic, order: int, point: Any) -> Jet:
        """The coordinates themselves, at a point given as an array of this arithmetic."""
        axes = _axes(point.shape[0]) if order else []
        return cls(
            arithmetic, order, {(): point} | {(a,): arithmetic.constant(e) for a, e in enumerate(axes)}
        )

    def like(self, other: object) -> Jet:
        """A constant as a jet of this kind."""
        if isinstance(other, Jet):
            return other
        if not isinstance(other, Constant):
            other = _number(other) if isinstance(other, int | float) else Constant(other, "a constant")
        return Jet(self.arithmetic, self.order, {(): self.arithmetic.constant(other)})

    def derivative(self, *coordinates: int) -> Any:
        part = self.parts.get(tuple(sorted(coordinates)))
        return self.arithmetic.zeros(self.shape) if part is None else part

    def partial(self, coordinate: int) -> Jet:
        """The derivative by one coordinate, as a jet of one order less."""
        parts = {_without(key, coordinate): part for key, part in self.parts.items() if coordinate in key}
        return Jet(self.arithmetic, self.order - 1, {(): self.derivative(coordinate)} | parts)

    def truncated(self, order: int) -> Jet:
        return Jet(self.arithmetic, order, {k: part for k, part in self.parts.items() if len(k) <= order})

    # Shape

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Jet:
        return self.rearranged(np.transpose)

    def _linear(self, operation: Callable[[Any], Any]) -> Jet:
        return Jet(self.arithmetic, self.order, {key: operation(part) for key, part in self.parts.items()})

    def rearranged(self, move: Callable[[np.ndarray], Any]) -> Jet:
        return self._linear(lambda part: self.arithmetic.rearrange(move, part))

    def __getitem__(self, index: Any) -> Jet:
        return self.rearranged(lambda array: array[index])

    def reshape(self, *shape: Any) -> Jet:
        return self.rearranged(lambda array: array.reshape(*shape))

    def swapaxes(self, first: int, second: int) -> Jet:
        if first % self.ndim == second % self.ndim:
            return self
        return self.rearranged(lambda array: array.swapaxes(first, second))

    def broadcast_to(self, shape: tuple[int, ...]) -> Jet:
        return self if shape == self.shape else self.rearranged(lambda array: np.broadcast_to(array, shape))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single value has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Jet]:
        return (self[index] for index in range(len(self)))

    def sum(self, axis: int | None = None) -> Jet:
        """Along one axis, or over all entries."""
        if axis is None:
            return reduce(Jet.sum, reversed(range(self.ndim)), self)
        return self._linear(partial(self.arithmetic.sum, axis=axis % self.ndim))

    # Arithmetic

    def __add__(self, other: object) -> Jet:
        other = self.like(other)
        order = min(self.order, other.order)
        shape = self.shape if self.shape == other.shape else np.broadcast_shapes(self.shape, other.shape)
        parts = dict(self.broadcast_to(shape).parts)
        for key, part in other.broadcast_to(shape).parts.items():
            parts[key] = parts[key] + part if key in parts else part
        return Jet(self.arithmetic, order, {key: part for key, part in parts.items() if len(key) <= order})

    def __neg__(self) -> Jet:
        return self._linear(operator.neg)

    def __pos__(self) -> Jet:
        return self

    def _product(self, other: Jet, multiply: Callable[[Any, Any], Any]) -> Jet:
        order = min(self.order, other.order)
        parts = {
            key: _leibniz(key, self.parts, other.parts, multiply)
            for key in _products(self.parts, other.parts, order)
        }
        return Jet(self.arithmetic, order, parts)

    def __mul__(self, other: object) -> Jet:
        return self._product(self.like(other), operator.mul)

    def __matmul__(self, other: object) -> Jet:
        return self._product(self.like(other), self.arithmetic.matmul)

    def __truediv__(self, other: object) -> Jet:
        other = self.like(other)
        self.arithmetic.note("reciprocal", other)
        inverse = self.arithmetic.array(self.arithmetic.apply("reciprocal", other.value))
        order = min(self.order, other.order)
        fits = other.shape in ((), self.shape, (*self.shape[:-1], 1)[: self.ndim])
        top = (self if fits else self.broadcast_to(np.broadcast_shapes(self.shape, other.shape))).parts
        parts: dict[Key, Any] = {}
        for degree in range(order + 1):
            for key in sorted(k for k in {*top, *_products(parts, other.parts, degree)} if len(k) == degree):
                known = _leibniz(key, parts, other.parts, operator.mul)
                rest = top[key] if known is None else top[key] - known if key in top else -known
                parts[key] = self.arithmetic.array(self.arithmetic.array(rest) * inverse)
        return Jet(self.arithmetic, order, parts)

    def __pow__(self, exponent: Jet | sympy.Expr | float) -> Jet:
        if isinstance(exponent, Jet):
            return (self.apply("log") * exponent).apply("exp")
        given = exponent if isinstance(exponent, sympy.Expr) else _number(exponent).exact.item()
        power = self.arithmetic.with_values(given)
        if power.is_Rational and power.q <= 2:
            base = self if power >= 0 else 1 / self
            return (base if power.q == 1 else base.apply("sqrt"))._whole_power(abs(power.p))

        def raised(base: Jet) -> Jet:
            return (base.apply("log") * power).apply("exp")

        return self._keeping_zeros(raised) if power.is_positive else raised(self)

    def _keeping_zeros(self, rule: Callable[[Jet], Jet]) -> Jet:
        """A function that has f(0) = 0 and no derivative there. Of an entry that stays zero it is smooth."""
        zeros = self.arithmetic.vanishing(self.value)
        return rule(self) if zeros is None else rule(self + zeros) * ~zeros

    def _whole_power(self, power: int) -> Jet:
        if power <= 1:
            return self if power else self.like(np.ones(self.shape))
        half = self._whole_power(power // 2)
        return half * half * self if power % 2 else half * half

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: object) -> Jet:
        return self + -self.like(other)

    def __rsub__(self, other: object) -> Jet:
        return -self + other

    def __rtruediv__(self, other: object) -> Jet:
        return self.like(other) / self

    def __rmatmul__(self, other: object) -> Jet:
        return self.like(other) @ self

    def __abs__(self) -> Jet:
        return self.apply("abs")

    def apply(self, name: str) -> Jet:
        """An elementary function of each entry."""
        self.arithmetic.note(name, self)
        if name in ("abs", "relu") and len(self.parts) > 1:
            # The slope multiplies the value too, so that a result cannot miss the kink.
            return self * (self.side() if name == "abs" else (self.side() + 1) / 2)
        if name == "step" and not self.arithmetic.is_symbolic:
            sign = self.apply("sign")  # which knows an entry that stays zero
            return (sign + 1) * sign / 2
        if name in ("sign", "sqrt"):
            return self._keeping_zeros(lambda x: x._chain_rule(name))
        return self._chain_rule(name)

    def side(self) -> Jet:
        """The slope ±1 of |x|, which has no value on a kink."""
        derivatives = [part for key, part in self.parts.items() if key]
        return Jet(self.arithmetic, self.order, {(): self.arithmetic.side(self.value, derivatives)})

    def _chain_rule(self, name: str) -> Jet:
        result = Jet(self.arithmetic, self.order, {(): self.arithmetic.apply(name, self.value)})
        derivative = function(name).derivative
        if derivative is None:
            return result
        partials = {a: self.partial(a).parts for a in sorted({a for key in self.parts for a in key})}
        for degree in range(self.order if partials else 0):
            slope = derivative(self.truncated(degree), result.truncated(degree)).parts
            for a, inner in partials.items():
                for key in _products(slope, inner, degree):
                    if len(key) == degree and key[:1] >= (a,)[:degree]:
                        result.parts[a, *key] = self.arithmetic.array(
                            _leibniz(key, slope, inner, operator.mul)
                        )
        return result

    def __repr__(self) -> str:
        return f"Jet(shape={self.shape}, order={self.order})"


def join(move: Callable[[Sequence[np.ndarray]], Any], jets: Sequence[Jet]) -> Jet:
    """Stack or concatenate jets, with ``move`` the NumPy function that does so for arrays."""
    arithmetic, order = jets[0].arithmetic, min(jet.order for jet in jets)
    parts = {
        key: arithmetic.rearrange(lambda *arrays: move(arrays), *(jet.derivative(*key) for jet in jets))
        for key in sorted({key for jet in jets for key in jet.parts if len(key) <= order})
    }
    return Jet(arithmetic, order, parts)


def _without(key: Key, coordinate: int) -> Key:
    place = key.index(coordinate)
    return key[:place] + key[place + 1 :]


def _products(left: dict[Key, Any], right: dict[Key, Any], order: int) -> list[Key]:
    """The parts of a product that need not be zero."""
    if len(right) == 1 and () in right:
        return sorted([key for key in left if len(key) <= order])
    up_to = [[key for key in right if len(key) <= degree] for degree in range(order + 1)]
    return sorted({tuple(sorted(i + j)) for i in left if len(i) <= order for j in up_to[order - len(i)]})


@cache
def _splits(key: Key) -> list[tuple[Key, Key, int]]:
    """Each way to share the derivatives in ``key`` between two factors, and how often it arises."""
    counts = Counter(
        (tuple(itertools.compress(key, sides)), tuple(a for a, side in zip(key, sides) if not side))
        for sides in itertools.product((True, False), repeat=len(key))
    )
    return [(i, j, count) for (i, j), count in counts.items()]


def _leibniz(
    key: Key, left: dict[Key, Any], right: dict[Key, Any], multiply: Callable[[Any, Any], Any]
) -> Any:
    total = None
    for i, j, count in _splits(key):
        if i in left and j in right:
            term = multiply(left[i], right[j]) if count == 1 else multiply(left[i], right[j]) * count
            total = term if total is None else total + term
    return total


@lru_cache(maxsize=8)
def _axes(dimension: int) -> list[Constant]:
    return [Constant(row, "an axis") for row in np.eye(dimension)]


@lru_cache(maxsize=256, typed=True)
def _number(value: float) -> Constant:
    return Constant(value, "a number in the map")
