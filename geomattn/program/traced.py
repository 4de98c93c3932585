"""The array that a map is given in place of numbers. It behaves as NumPy's does, and records each step."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, NoReturn

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.program import moves
from geomattn.program.constant import Constant, as_array, entry_types, object_array
from geomattn.program.moves import Move, Shape, broadcast, places, read_axes
from geomattn.program.steps import Along, Primitive, Program, Recorder, StatedBounds, Step

Axes = int | Sequence[int] | None
Picking = Callable[[np.ndarray], np.ndarray]

# These are 0 at −∞.
_VANISHING = ("exp", "sigmoid", "softplus", "relu")


class Tracer(Recorder):
    """Records one run of a function, and keeps a frozen copy of each array that the function reads."""

    # Whether its arrays are symbolic ones, which belong to no run. See symbolic.py.
    is_unbound = False

    def __init__(self, *, takes_symbolic_arrays: bool = False) -> None:
        super().__init__()
        self.takes_symbolic_arrays = takes_symbolic_arrays
        self._constants: dict[tuple[bytes, np.dtype, Shape], Constant] = {}
        # Whether a library asked for plain numbers. See stand_ins.py.
        self.was_converted = self.has_stand_ins = False
        # How often an array was written into. A view looks at its parent only when this has changed.
        self.writes = 0

    def constant(self, array: np.ndarray) -> Constant:
        if array.dtype.kind not in "fib":
            return Constant(array, "an array in the map")
        key = array.tobytes(), array.dtype, array.shape
        if key not in self._constants:
            self._constants[key] = Constant(array, "an array in the map")
        return self._constants[key]


class ConversionError(GeomattnError):
    """A library asked a traced array for plain numbers, or for a length that is a symbol."""


class _Entries(NamedTuple):
    """``masked`` marks the entries that are −∞, whatever the step holds there. None marks none."""

    step: Step
    masked: np.ndarray | None = None


class Traced:
    """An array that depends on a map's input. Like NumPy's it can be changed, and a slice is a view."""

    # numpy_rules.py fills these in: what a call of NumPy gives, and the methods that share its rules.
    in_numpy: ClassVar[Callable[[str, Any, Sequence[object], dict[str, Any]], Any]]
    from_matrix: ClassVar[Callable[[Any], Traced]]  # from symbolic.py
    sum: ClassVar[Callable[..., Traced]]
    mean: ClassVar[Callable[..., Traced]]
    dtype = np.dtype(float)
    _op_priority = 100.0  # so that a SymPy symbol times this is traced too

    def __init__(self, tracer: Tracer, step: Step, masked: np.ndarray | None = None) -> None:
        self.tracer = tracer
        self.shape: Shape = step.shape
        self._own = _Entries(step, masked if masked is not None and masked.any() else None)
        # Whether it is the result of a comparison, held as ones and zeros.
        self.is_boolean = False
        # For what may be a view: the array that it came from, what that held then, and how NumPy takes it.
        self._source: tuple[Traced, _Entries, Picking] | None = None
        self._writes_seen = tracer.writes

    # What it holds

    @property
    def _entries(self) -> _Entries:
        if self._source is not None and self._writes_seen != self.tracer.writes:
            (parent, seen, move), self._writes_seen = self._source, self.tracer.writes
            if parent._entries is not seen and self._view_of_root()[0] is not self:
                now = (
                    parent.moved(move)
                    if isinstance(move, Move)
                    else parent.reshape(-1)[move(places(parent.shape))]
                )
                self._own, self._source = now._entries, (parent, parent._entries, move)
        return self._own

    @property
    def step(self) -> Step:
        if self._entries.masked is not None:
            raise GeomattnError(
                "an entry of −inf is a mask, so it may only be shifted, scaled by a positive number or "
                "moved, until softmax, logsumexp, exp or max takes it. Apply the mask last."
            )
        return self._entries.step

    @property
    def masked(self) -> np.ndarray | None:
        return self._entries.masked

    @property
    def unmasked(self) -> Traced:
        """The same with some finite value in place of each −∞."""
        return Traced(self.tracer, self._entries.step)

    @property
    def constant(self) -> Constant | None:
        step, masked = self._entries
        return step.option if step.primitive is Primitive.CONSTANT and masked is None else None

    @property
    def known_value(self) -> np.ndarray | None:
        """The floats or expressions, in a plain call. None while the map is recorded for a manifold."""
        return self.tracer.known_value(self.step)

    @property
    def holds_floats(self) -> bool:
        """Whether this is a plain call on floats, which may use a rounded form of an exact constant."""
        return self.known_value is not None and self.known_value.dtype != object

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def like(self, other: object) -> Traced:
        """Anything that a map may combine with this array, as a traced array."""
        if isinstance(other, Traced):
            if other.tracer is self.tracer or self.tracer.is_unbound:
                return other
            if not other.tracer.is_unbound:
                raise GeomattnError("the map uses an array that it kept from an earlier call. Keep none.")
            if not self.tracer.takes_symbolic_arrays:
                raise GeomattnError(
                    "the map uses a symbolic array, which holds no numbers. "
                    "Give the map to general_manifold, and then the array's value to subs."
                )
            return Traced(self.tracer, *other._entries).typed_as(other)
        if is_symbolic_matrix(other):
            return self.like(Traced.from_matrix(other))
        if type(other) in (int, float) and other != -math.inf:
            other = _number(other)
        if isinstance(other, Constant):
            return self._next(Primitive.CONSTANT, [], other.shape, other)
        if find_traced(other) is not None:
            rows: Any = other.tolist() if isinstance(other, np.ndarray) else other
            return self.like(rows) if isinstance(rows, Traced) else self.joined("stack", rows, 0)
        array = as_array(other, "an array in the map")
        masked = np.asarray(array == -math.inf) if array.dtype.kind in "fO" else np.asarray(False)
        finite = np.where(masked, 0, array) if masked.any() else array
        result = Traced(self.tracer, self.like(self.tracer.constant(finite)).step, masked)
        result.is_boolean = array.size > 0 and entry_types(array) <= {bool, np.bool_}
        return result

    def copy(self) -> Traced:
        return Traced(self.tracer, *self._entries).typed_as(self)

    def typed_as(self, *operands: Traced) -> Traced:
        """This new array, as truth values if all the operands are. NumPy adds two such by `or`."""
        self.is_boolean = all(x.is_boolean for x in operands)
        return self

    def taken_from(self, parent: Traced, picking: Picking) -> Traced:
        """The same entries, as a view of ``parent`` if NumPy's ``picking`` gives a view."""
        taken = self.copy()
        taken._source = parent, parent._entries, picking
        return taken

    def _next(
        self, primitive: Primitive, operands: Sequence[Traced], shape: Shape, option: object = None
    ) -> Traced:
        if self.tracer.is_unbound and (live := [x for x in operands if not x.tracer.is_unbound]):
            return live[0]._next(primitive, [live[0].like(x) for x in operands], shape, option)
        return Traced(self.tracer, self.tracer.step(primitive, [x.step for x in operands], shape, option))

    def _entrywise(self, primitive: Primitive, *others: object, option: object = None) -> Traced:
        operands = [self, *map(self.like, others)]
        return self._next(primitive, operands, broadcast(*(x.shape for x in operands)), option)

    def _masking(self, masked: np.ndarray) -> Traced:
        moves.require_known(self.shape, "a mask")
        return Traced(self.tracer, self.step, np.broadcast_to(masked, self.shape))

    @property
    def _mask(self) -> np.ndarray:
        moves.require_known(self.shape, "a mask")
        return np.broadcast_to(False, self.shape) if self.masked is None else self.masked

    # Moves

    def moved(self, move: Move, *others: Traced) -> Traced:
        arrays = [self, *others]
        shape = move.shape([x.shape for x in arrays])
        constants = [constant for x in arrays if (constant := x.unmasked.constant) is not None]
        if len(constants) < len(arrays) or moves.is_symbolic(shape):
            result = self._next(Primitive.MOVE, [x.unmasked for x in arrays], shape, move)
        else:
            result = self.like(Constant(move(*(each.entries for each in constants)), constants[0].name))
        if any(x.masked is not None for x in arrays):
            result = result._masking(move(*(x._mask for x in arrays)))
        if move.kind not in ("stack", "concatenate"):
            result._source = self, self._entries, move
        return result.typed_as(*arrays)

    def joined(self, kind: Any, arrays: Sequence[object], axis: int) -> Traced:
        """``kind`` is "stack" or "concatenate"."""
        first, *others = map(self.like, arrays)
        return first.moved(Move(kind, *read_axes(axis, first.ndim + (kind == "stack"))), *others)

    def __getitem__(self, index: object) -> Traced:
        if find_traced(index) is not None:
            raise GeomattnError(
                "a map cannot index by its input, as the shape would change from point to point. "
                "Use numpy.where."
            )
        return self.moved(Move("index", moves.read_index(index)))

    def reshape(self, *shape: object) -> Traced:
        new = moves.reshaped(self.shape, shape[0] if len(shape) == 1 else shape)
        return self if new == self.shape else self.moved(Move("reshape", new))

    def transpose(self, *axes: object) -> Traced:
        given = axes[0] if len(axes) == 1 else axes or None
        order = read_axes(range(self.ndim)[::-1] if given is None else given, self.ndim)
        if len(order) != self.ndim:
            raise GeomattnError(f"the order {given} must name each axis of shape {self.shape} once.")
        return self if order == tuple(range(self.ndim)) else self.moved(Move("transpose", order))

    def swapaxes(self, first: int, second: int) -> Traced:
        order, (a,), (b,) = list(range(self.ndim)), read_axes(first, self.ndim), read_axes(second, self.ndim)
        order[a], order[b] = b, a
        return self.transpose(order)

    def broadcast_to(self, shape: object) -> Traced:
        new = moves.read_shape(shape)
        if broadcast(self.shape, new) != new:
            raise GeomattnError(f"cannot broadcast shape {self.shape} to {new}, which is smaller.")
        return self if new == self.shape else self.moved(Move("broadcast", new))

    @property
    def T(self) -> Traced:
        return self.transpose()

    @property
    def mT(self) -> Traced:
        return self.swapaxes(-1, -2)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single value has no length")
        if moves.is_symbolic(self.shape[:1]):
            raise ConversionError(
                f"a loop or len needs a known size, but this is {self.shape[0]}. Use shape."
            )
        return self.shape[0]

    def __iter__(self) -> Iterator[Traced]:
        return (self[index] for index in range(len(self)))

    # Writing

    def _view_of_root(self) -> tuple[Traced, np.ndarray]:
        """The array that owns these entries, and their places in it. NumPy decides what is a view."""
        if self._source is not None:
            root, above = self._source[0]._view_of_root()
            if isinstance(own := self._source[2](above), np.ndarray) and np.may_share_memory(own, above):
                return root, own
        return self, places(self.shape)

    def __setitem__(self, index: object, value: object) -> None:
        new = self.like(value).truth() if self.is_boolean else self.like(value)
        if isinstance(index, Traced) and index.is_boolean and index.shape == self.shape and not new.ndim:
            new, index = index.where(new, self), ...
        shape = self[index].shape
        new = new.reshape(new.shape[-len(shape) :] if shape else ()) if new.ndim > len(shape) else new
        root, own = self._view_of_root()
        picks = places(root.shape)
        picks.flat[own[moves.read_index(index)]] = np.broadcast_to(places(new.shape, root.size), shape)  # type: ignore[index]
        if root.constant is not None and new.constant is not None:
            result = self.like(np.append(root.constant.entries, new.constant.entries)[picks])
        elif new._mask.all():
            result = root.unmasked._masking(root._mask | (picks >= root.size))
        elif np.array_equal(picks, places(new.shape, root.size)):
            result = new
        else:
            result = self.joined("concatenate", [root.reshape(-1), new.reshape(-1)], 0)[picks]
        root._become(result)

    def _become(self, new: Traced) -> None:
        self._own, self._source = new._entries, None
        self.tracer.writes += 1

    def _updated(self, result: Traced) -> Traced:
        """A single value is replaced, as NumPy's is, and an array is written into."""
        is_single = not self.ndim and self._view_of_root()[0] is self
        if is_single or result.shape != self.shape or (self.is_boolean and not result.is_boolean):
            return result
        if self._source is None:
            self._become(result)
        else:
            self[...] = result
        return self

    def __iadd__(self, other: object) -> Traced:
        return self._updated(self + other)

    def __isub__(self, other: object) -> Traced:
        return self._updated(self - other)

    def __imul__(self, other: object) -> Traced:
        return self._updated(self * other)

    def __itruediv__(self, other: object) -> Traced:
        return self._updated(self / other)

    def __ipow__(self, other: object) -> Traced:
        return self._updated(self**other)

    def __imatmul__(self, other: object) -> Traced:
        return self._updated(self @ other)

    def __iand__(self, other: object) -> Traced:
        return self._updated(self & other)

    def __ior__(self, other: object) -> Traced:
        return self._updated(self | other)

    # Arithmetic

    def __add__(self, other: object) -> Traced:
        term = self.like(other)
        if self.is_boolean and term.is_boolean:
            return self | term
        if self.masked is None and term.masked is None:
            return self._entrywise(Primitive.ADD, term)
        terms = [x.unmasked for x in (self, term) if not x.unmasked._is_zero()] or [self.unmasked]
        total = functools.reduce(operator.add, terms).broadcast_to(broadcast(self.shape, term.shape))
        return total._masking(self._mask | term._mask)

    def _is_zero(self) -> bool:
        return self.constant is not None and not self.constant.entries.any()

    def __sub__(self, other: object) -> Traced:
        return self + self.negative_of(other)

    def negative_of(self, other: object) -> Traced:
        """−other, which is a mask where a plain array holds +∞."""
        if (
            isinstance(other, float | np.ndarray)
            and np.asarray(other).dtype == float
            and np.any(other == np.inf)
        ):
            return self.like(-other)
        return -self.like(other)

    def __neg__(self) -> Traced:
        return self._entrywise(Primitive.NEGATE)

    def _scaled(self, primitive: Primitive, factor: Traced) -> Traced:
        if (
            self.masked is not None
            and factor.constant is not None
            and all(x.is_positive for x in factor.constant.exact.flat)
        ):
            return self.unmasked._entrywise(primitive, factor)._masking(self.masked)
        return self._entrywise(primitive, factor)

    def __mul__(self, other: object) -> Traced:
        factor = self.like(other)
        if factor.masked is not None:
            return factor._scaled(Primitive.MULTIPLY, self)
        return self._scaled(Primitive.MULTIPLY, factor).typed_as(self, factor)

    def __truediv__(self, other: object) -> Traced:
        return self._scaled(Primitive.DIVIDE, self.like(other))

    def __matmul__(self, other: object) -> Traced:
        right = self.like(other)
        if not (self.ndim and right.ndim) or self.shape[-1] != right.shape[-min(2, right.ndim)]:
            raise GeomattnError(
                f"cannot multiply shapes {self.shape} @ {right.shape}: the inner sizes differ."
            )
        shape = (*broadcast(self.shape[:-2], right.shape[:-2]), *self.shape[-2:-1], *right.shape[1:][-1:])
        product = self._next(Primitive.MATMUL, [self, right], shape)
        return product > 0.5 if self.is_boolean and right.is_boolean else product

    def __pow__(self, exponent: object) -> Traced:
        power = self.like(exponent)
        if power.constant is None:
            # Through the logarithm, a whole power of a negative number would have no value.
            if self.tracer.has_stand_ins and all(
                x.primitive is not Primitive.INPUT for x in Program(power.step).steps
            ):
                raise GeomattnError(
                    "a map that fills an array cannot compute its exponents from one. Compute them outside."
                )
            return (self.apply("log") * power).apply("exp")
        if not power.ndim:
            return self._entrywise(Primitive.POWER, option=power.constant.exact.item())
        # Entries with one exponent go together, so that a whole power of a negative number exists.
        shape = broadcast(self.shape, power.shape)
        bases = self.broadcast_to(shape).reshape(-1)
        groups: dict[sympy.Expr, list[int]] = {}
        for place, each in enumerate(np.broadcast_to(power.constant.exact, shape).flat):
            groups.setdefault(each, []).append(place)
        raised = self.joined("concatenate", [bases[those] ** each for each, those in groups.items()], 0)
        return raised[np.argsort(np.concatenate(list(groups.values())))].reshape(shape)

    __radd__ = __add__
    __rmul__ = __mul__
    __pos__ = __copy__ = copy

    def __deepcopy__(self, memo: object) -> Traced:
        return self.copy()

    def __rsub__(self, other: object) -> Traced:
        return -self + other

    def __rtruediv__(self, other: object) -> Traced:
        return self.like(other) / self

    def __rmatmul__(self, other: object) -> Traced:
        return self.like(other) @ self

    def __rpow__(self, base: object) -> Traced:
        return self.like(base) ** self

    def __abs__(self) -> Traced:
        return self.copy() if self.is_boolean else self.apply("abs")

    def apply(self, name: str) -> Traced:
        """A function from the table of numeric/functions.py, of each entry."""
        if self.masked is not None and name in _VANISHING:
            return self.like(~self.masked).where(self.unmasked.apply(name), 0)
        return self._entrywise(Primitive.FUNCTION, option=name)

    def bounded(self, bounds: StatedBounds) -> Traced:
        """The same array, with bounds that its steps do not show."""
        return self._entrywise(Primitive.BOUNDED, option=bounds)

    # Along an axis

    def _without(self, axis: int) -> Shape:
        return self.shape[:axis] + self.shape[axis + 1 :]

    def _along(self, axis: int, name: str) -> Along:
        if not -self.ndim <= axis < self.ndim or self.shape[axis] == 0:
            raise GeomattnError(
                f"{name} needs entries along axis {axis}, but its input has shape {self.shape}."
            )
        if self.masked is not None and self.masked.all(axis).any():
            raise GeomattnError(
                f"{name} has a fully masked row, which has no value. Leave an entry unmasked."
            )
        return Along(axis % self.ndim, None if self.masked is None else ~self.masked)

    def sum_along(self, axis: int) -> Traced:
        return self._next(Primitive.SUM, [self], self._without(axis % self.ndim), axis % self.ndim)

    def softmax(self, axis: int) -> Traced:
        return self._next(Primitive.SOFTMAX, [self.unmasked], self.shape, self._along(axis, "softmax"))

    def logsumexp(self, axis: int) -> Traced:
        along = self._along(axis, "logsumexp")
        return self._next(Primitive.LOGSUMEXP, [self.unmasked], self._without(along.axis), along)

    def largest(self, axis: int) -> Traced:
        (axis, mask), x = self._along(axis, "max"), self.unmasked
        if mask is not None:  # a masked entry gives way to a copy of its row's first
            own = places(self.shape)
            x = x.reshape(-1)[
                np.where(mask, own, np.take_along_axis(own, mask.argmax(axis, keepdims=True), axis))
            ]
        return self._next(Primitive.LARGEST, [x], self._without(axis), axis).typed_as(self)

    # Selections

    def maximum(self, other: object) -> Traced:
        rival = self.like(other)
        if self.masked is None and rival.masked is None:
            return self._entrywise(Primitive.MAXIMUM, rival).typed_as(self, rival)
        left, right = (self.like(a._mask).where(b, a) for a, b in ((self, rival), (rival, self)))
        return left.unmasked.maximum(right.unmasked)._masking(self._mask & rival._mask)

    def where(self, chosen: object, other: object) -> Traced:
        """``chosen`` where this holds, and ``other`` elsewhere."""
        holds, first, second = self.truth(), self.like(chosen), self.like(other)
        if holds.constant is None or (first.masked is None and second.masked is None):
            if first.masked is not None or second.masked is not None:
                raise GeomattnError(
                    "a mask of −inf must be the same at every point, but this one depends on the input. "
                    "Multiply the exponentials by the condition instead."
                )
            return holds._entrywise(Primitive.WHERE, first, second).typed_as(first, second)
        masked = np.where(holds.constant.entries != 0, first._mask, second._mask)
        finite = [x.unmasked for x in (first, second) if not x._mask.all()] or [first.unmasked]
        return (holds.where(*finite) if finite[1:] else finite[0].broadcast_to(masked.shape))._masking(masked)

    def _boolean(self) -> Traced:
        self.is_boolean = True
        return self

    def truth(self) -> Traced:
        if self.constant is not None and self.constant.is_rational:
            return self.like(np.asarray(self.constant.entries != 0))
        return self if self.is_boolean else self != 0

    def _compared(self, other: object, relation: np.ufunc) -> Traced | None:
        """A comparison of floats that are constant, which may then place a mask."""
        if (left := self.constant) is None or (right := self.like(other).constant) is None:
            return None
        if object in (left.entries.dtype, right.entries.dtype):
            return None
        return self.like(np.asarray(relation(left.entries, right.entries)))

    def __gt__(self, other: object) -> Traced:
        known = self._compared(other, np.greater)
        return (self - other).apply("step")._boolean() if known is None else known

    def __lt__(self, other: object) -> Traced:
        return self.like(other) > self

    def __ge__(self, other: object) -> Traced:
        return ~(self < other)

    def __le__(self, other: object) -> Traced:
        return ~(self > other)

    def __ne__(self, other: object) -> Traced:  # type: ignore[override]
        known = self._compared(other, np.not_equal)
        return ((self - other).apply("sign") ** 2)._boolean() if known is None else known

    def __eq__(self, other: object) -> Traced:  # type: ignore[override]
        return ~(self != other)

    def __invert__(self) -> Traced:
        known = self._compared(0, np.equal)
        return (1 - self.truth())._boolean() if known is None else known

    def __and__(self, other: object) -> Traced:
        return self.truth() * self.like(other).truth()

    def __or__(self, other: object) -> Traced:
        return ~(~self & ~self.like(other))

    __rand__ = __and__
    __ror__ = __or__
    __hash__ = object.__hash__

    # What other libraries see

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **options: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        return Traced.in_numpy(name, None, [self.like(inputs[0]), *inputs[1:]], options)

    def __array_function__(self, function: Any, types: object, arguments: Sequence[Any], options: Any) -> Any:
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        return Traced.in_numpy(name, function, arguments, options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self.constant is not None:
            return np.array(self.constant.entries, dtype=dtype)
        if (
            not self.tracer.has_stand_ins
            or np.dtype(dtype or object) != object
            or moves.is_symbolic(self.shape)
        ):
            self.refuse_conversion()
        self.tracer.was_converted = True
        return object_array(self.reshape(-1), self.shape)

    def __float__(self) -> float:
        return float(self.constant.entries) if self.constant is not None else self.refuse_conversion()

    def refuse_conversion(self) -> NoReturn:
        self.tracer.was_converted = True
        if self.tracer.is_unbound:
            raise ConversionError(
                f"a symbolic array of shape {self.shape} holds no numbers, and here numbers are needed. "
                "Give an array of known size."
            )
        raise ConversionError(
            "a map cannot turn its input into plain numbers, and so cannot write into a NumPy array that "
            "it neither made nor copied. Start from a copy, write a = a + x for a += x, or drop float()."
        )

    def __bool__(self) -> NoReturn:
        raise GeomattnError(
            "a map cannot branch on its input, as `if`, `max` and `sorted` do: it must hold at all points at "
            "once. Write the cases with numpy.where, numpy.maximum or numpy.sort."
        )

    def _sympy_(self) -> NoReturn:
        raise sympy.SympifyError(self)

    @classmethod
    def __torch_function__(cls, function: Any, *_: object, **options: object) -> NoReturn:
        raise GeomattnError(
            f"the map calls PyTorch's {function.__name__}. Give it as models.from_torch(map)."
        )

    def __repr__(self) -> str:
        return f"<a {'symbolic' if self.tracer.is_unbound else 'traced'} array of shape {self.shape}>"


def is_symbolic_matrix(value: Any) -> bool:
    """Whether it is a SymPy matrix whose shape holds a symbol."""
    return isinstance(value, sympy.MatrixExpr) and not all(sympy.S(size).is_Integer for size in value.shape)


def find_traced(nested: object) -> Traced | None:
    """The first traced array in nested lists and arrays."""
    if isinstance(nested, np.ndarray):
        nested = list(nested.flat) if nested.dtype == object else ()
    if isinstance(nested, list | tuple):
        return next((found for found in map(find_traced, nested) if found is not None), None)
    return nested if isinstance(nested, Traced) else None


@functools.lru_cache(maxsize=256, typed=True)
def _number(value: float) -> Constant:
    return Constant(value, "a number in the map")
