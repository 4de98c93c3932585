"""An array together with its partial derivatives, up to some order, in any arithmetic."""

from __future__ import annotations

import itertools
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial, reduce
from typing import Any, NoReturn

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.numeric.arithmetic import Arithmetic
from geomattn.numeric.functions import function
from geomattn.program.constant import Constant, as_array

# The coordinates that a part is differentiated by, sorted: () is the value, (0, 1) is ∂₀∂₁.
Key = tuple[int, ...]
Axes = int | tuple[int, ...] | None

_UFUNCS = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv,
    "matmul": operator.matmul, "power": operator.pow, "negative": operator.neg, "positive": operator.pos,
    "absolute": abs, "square": lambda x: x * x,
}  # fmt: skip
_NUMPY_NAMES = {"exp", "log", "sqrt", "sin", "cos", "sinh", "cosh", "tanh"}


class Jet:
    """``parts[key]`` is one derivative of the whole array. A part that is missing is zero."""

    _op_priority = 100.0  # so that a SymPy symbol times a jet is a jet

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

    def like(self, other: Any) -> Jet:
        """Anything that a map may combine with this jet, as a jet."""
        if isinstance(other, Jet):
            return other
        if type(other) in (int, float):
            other = _number(other)
        elif not isinstance(other, Constant):
            if isinstance(other, list | tuple | np.ndarray) and find_jet(other) is not None:
                return join(np.stack, [self.like(entry) for entry in _rows(other)])
            other = _constant(other)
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
        return self.rearranged(lambda array: array.swapaxes(first, second))

    def broadcast_to(self, shape: tuple[int, ...]) -> Jet:
        return self if shape == self.shape else self.rearranged(lambda array: np.broadcast_to(array, shape))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single value has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Jet]:
        return (self[index] for index in range(len(self)))

    def sum(self, axis: Axes = None, keepdims: bool = False, **options: Any) -> Jet:
        initial, where = options.pop("initial", None), options.pop("where", None)
        _refuse_options("sum", options)
        total = self if where is None else (self * _selection(where, self.shape))
        axes = np.lib.array_utils.normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        for each in sorted(axes, reverse=True):
            total = total._linear(partial(self.arithmetic.sum, axis=each))
        total = total.rearranged(lambda array: np.expand_dims(array, axes)) if keepdims else total
        return total if initial is None else total + initial

    def mean(self, axis: Axes = None, keepdims: bool = False, *, where: Any = None, **options: Any) -> Jet:
        _refuse_options("mean", options)
        total = self.sum(axis, keepdims, where=where)
        if where is None:
            return total / (self.size // max(1, total.size))
        return total / _selection(where, self.shape).sum(axis, keepdims=keepdims)

    # Arithmetic

    def __add__(self, other: Any) -> Jet:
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

    def __mul__(self, other: Any) -> Jet:
        return self._product(self.like(other), operator.mul)

    def __matmul__(self, other: Any) -> Jet:
        other = self.like(other)
        if not (self.ndim and other.ndim) or self.shape[-1] != other.shape[-min(2, other.ndim)]:
            raise GeomattnError(
                f"cannot multiply shapes {self.shape} @ {other.shape}: the inner sizes differ."
            )
        return self._product(other, self.arithmetic.matmul)

    def __truediv__(self, other: Any) -> Jet:
        other = self.like(other)
        self.arithmetic.note("reciprocal", other)
        inverse = self.arithmetic.array(self.arithmetic.apply("reciprocal", other.value))
        order = min(self.order, other.order)
        top = self.broadcast_to(np.broadcast_shapes(self.shape, other.shape)).parts
        parts: dict[Key, Any] = {}
        for degree in range(order + 1):
            for key in sorted(k for k in {*top, *_products(parts, other.parts, degree)} if len(k) == degree):
                known = _leibniz(key, parts, other.parts, operator.mul)
                rest = top[key] if known is None else top[key] - known if key in top else -known
                parts[key] = self.arithmetic.array(self.arithmetic.array(rest) * inverse)
        return Jet(self.arithmetic, order, parts)

    def __pow__(self, exponent: Any) -> Jet:
        if find_jet(exponent) is not None:
            return (self.apply("log") * exponent).apply("exp")
        powers = Constant(exponent, "an exponent")
        if not powers.ndim:
            return self._power(powers.exact.item())
        # Entries with one exponent go together, so that a whole power of a negative number exists.
        shape = np.broadcast_shapes(self.shape, powers.shape)
        bases = self.broadcast_to(shape).reshape(-1)
        places: dict[sympy.Expr, list[int]] = {}
        for place, power in enumerate(np.broadcast_to(powers.exact, shape).flat):
            places.setdefault(power, []).append(place)
        raised = join(np.concatenate, [bases[those]._power(power) for power, those in places.items()])
        return raised[np.argsort(np.concatenate(list(places.values())))].reshape(shape)

    def _power(self, exponent: sympy.Expr) -> Jet:
        power = self.arithmetic.with_values(exponent)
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

    def __sub__(self, other: Any) -> Jet:
        return self + -self.like(other)

    def __rsub__(self, other: Any) -> Jet:
        return -self + other

    def __rtruediv__(self, other: Any) -> Jet:
        return self.like(other) / self

    def __rmatmul__(self, other: Any) -> Jet:
        return self.like(other) @ self

    def __rpow__(self, base: Any) -> Jet:
        return self.like(base) ** self

    def __abs__(self) -> Jet:
        return self.apply("abs")

    def apply(self, name: str) -> Jet:
        """An elementary function of each entry."""
        self.arithmetic.note(name, self)
        if name in ("abs", "relu") and len(self.parts) > 1:
            # The slope multiplies the value too, so that a result cannot miss the kink.
            derivatives = [part for key, part in self.parts.items() if key]
            side = Jet(self.arithmetic, self.order, {(): self.arithmetic.side(self.value, derivatives)})
            return self * (side if name == "abs" else (side + 1) / 2)
        if name in ("sign", "sqrt"):
            return self._keeping_zeros(lambda x: x._chain_rule(name))
        return self._chain_rule(name)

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

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if "out" in options:
            raise GeomattnError(
                f"a map cannot write into a NumPy array, as `a += x` and numpy.{name}(..., out=a) do. "
                "Make a new array instead: a = a + x."
            )
        if method != "__call__":
            name = f"{name}.{method}"
        elif name in _UFUNCS or name in _NUMPY_NAMES:
            _refuse_options(f"numpy.{name}", options)
            if name in _NUMPY_NAMES:
                return self.apply(name)
            return _UFUNCS[name](self.like(inputs[0]), *inputs[1:])  # type: ignore[operator]
        raise GeomattnError(f"a map cannot use numpy.{name}. Write it with arithmetic and geomattn.ops.")

    def _refuse_branch(self, *_: Any) -> NoReturn:
        raise GeomattnError(
            "a map cannot compare or branch on its input, as it must hold at all points at once. "
            "Write the cases with ops.relu or abs."
        )

    __bool__ = __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _refuse_branch
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"Jet(shape={self.shape}, order={self.order})"


def find_jet(nested: Any) -> Jet | None:
    """The first jet in nested lists and arrays."""
    if isinstance(nested, np.ndarray):
        nested = list(nested.flat) if nested.dtype == object else ()
    if isinstance(nested, list | tuple):
        return next((jet for jet in map(find_jet, nested) if jet is not None), None)
    return nested if isinstance(nested, Jet) else None


def join(move: Callable[[Sequence[np.ndarray]], Any], jets: Sequence[Jet]) -> Jet:
    """Stack or concatenate jets, with ``move`` the NumPy function that does so for arrays."""
    arithmetic, order = jets[0].arithmetic, min(jet.order for jet in jets)
    parts = {
        key: arithmetic.rearrange(lambda *arrays: move(arrays), *(jet.derivative(*key) for jet in jets))
        for key in sorted({key for jet in jets for key in jet.parts if len(key) <= order})
    }
    return Jet(arithmetic, order, parts)


def _refuse_options(operation: str, options: dict[str, Any]) -> None:
    """NumPy's functions pass ``dtype=None`` and ``out=None`` on, and float64 asks for nothing new."""
    for name, value in options.items():
        is_default = value is None or value is float or value is np.float64
        if name not in ("dtype", "out") or not is_default:
            spelling = {"dim": "axis", "keepdim": "keepdims"}.get(name)
            remedy = f"Write {spelling}=, as in NumPy" if spelling else "Leave it out"
            raise GeomattnError(f"in a map, {operation} does not take {name}={value!r:.40}. {remedy}.")


def _selection(where: Any, shape: tuple[int, ...]) -> np.ndarray:
    return np.broadcast_to(as_array(where, "where").astype(bool), shape)


def _rows(nested: Any) -> Sequence[Any]:
    return nested.tolist() if isinstance(nested, np.ndarray) else nested


def _without(key: Key, coordinate: int) -> Key:
    place = key.index(coordinate)
    return key[:place] + key[place + 1 :]


def _products(left: dict[Key, Any], right: dict[Key, Any], order: int) -> list[Key]:
    """The parts of a product that need not be zero."""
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
    terms = [
        multiply(left[i], right[j]) if count == 1 else multiply(left[i], right[j]) * count
        for i, j, count in _splits(key)
        if i in left and j in right
    ]
    return reduce(operator.add, terms) if terms else None


@lru_cache(maxsize=8)
def _axes(dimension: int) -> list[Constant]:
    return [Constant(row, "an axis") for row in np.eye(dimension)]


@lru_cache(maxsize=256, typed=True)
def _number(value: float) -> Constant:
    return Constant(value, "a number in the map")


@lru_cache(maxsize=16)
def _floats(data: bytes, shape: tuple[int, ...]) -> Constant:
    return Constant(np.frombuffer(data).reshape(shape), "an array in the map")


def _constant(entries: Any) -> Constant:
    """Plain float arrays are remembered by content: turning a large one into balls takes a while."""
    array = as_array(entries, "an array in the map")
    if array.dtype.kind == "f" and array.size:
        return _floats(array.astype(np.float64).tobytes(), array.shape)
    return Constant(array, "an array in the map")
