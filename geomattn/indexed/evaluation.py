"""The lines of a formula for all sizes, as they are printed, evaluated in floats or balls."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import string
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import sympy
from flint import arb_mat
from sympy.matrices.expressions.matexpr import MatrixElement

from geomattn.errors import GeomattnError
from geomattn.indexed.atoms import Given, function_name
from geomattn.indexed.formula import Line
from geomattn.indexed.terms import Sizes
from geomattn.indexed.unknowns import Unknowns
from geomattn.numeric.arithmetic import Arithmetic
from geomattn.numeric.balancing import balance_form
from geomattn.numeric.floats import Floats
from geomattn.program.constant import Allow, Constant, as_array, float_array, object_array

Lines = Sequence[tuple[Line, Sizes]]
Ranges = Mapping[sympy.Symbol, range]

# The most entries that einsum may hold for one partial product.
_LARGEST_PARTIAL_PRODUCT = 10**8


class _Value(NamedTuple):
    """The first axis runs over points, and has size 1 where they do not matter."""

    array: np.ndarray
    indices: tuple[sympy.Symbol, ...] = ()

    def along(self, indices: Sequence[sympy.Symbol]) -> np.ndarray:
        """With these axes, of size 1 where it lacks the index."""
        turned = self.array.transpose(0, *(1 + self.indices.index(x) for x in indices if x in self.indices))
        return turned[:, *(slice(None) if x in self.indices else None for x in indices)]


def in_floats(lines: Lines, unknowns: Unknowns, point: Given | None) -> Callable[[object], np.ndarray]:
    sides = [part for (_, right), sizes in lines for part in (right, *sizes, *(point.sizes if point else ()))]
    needed = {
        x.name
        for side in sides
        for x in side.atoms(sympy.Symbol)
        if x.name not in _indices(lines) or not x.is_integer
    }
    unknowns.require(needed)

    def function(points: object) -> np.ndarray:
        array = float_array(as_array(points, "points"), "points", allow=Allow.NOT_FINITE)
        size = int(unknowns.value(point.sizes[0])) if point else 0
        if point is None or array.shape[-1:] != (size,):
            raise GeomattnError(f"points has shape {array.shape}, but must have shape (..., {size}).")
        rows = array.reshape(-1, size)
        with np.errstate(all="ignore"):
            values = evaluate(lines, unknowns, Floats(), {point.name: rows})
        values = np.broadcast_to(values, (len(rows), *values.shape[1:]))
        return values.reshape(array.shape[:-1] + values.shape[1:]).copy()[()]

    return function


def _indices(lines: Lines) -> set[str]:
    arrays = (x for (left, right), _ in lines for side in (left, right) for x in side.atoms(sympy.Indexed))
    return {index.name for array in arrays for index in array.indices if index.is_Symbol}


def evaluate(
    lines: Lines, unknowns: Unknowns, arithmetic: Arithmetic, points: Mapping[str, np.ndarray]
) -> np.ndarray:
    """The last line, with an axis of points first."""
    evaluator = _Evaluator(unknowns, arithmetic, dict(points))
    for (left, right), sizes in lines:
        if isinstance(right, sympy.NDimArray):
            array = arithmetic.constant(Constant(right.tolist(), left.name))[None]
        else:
            ranges = {x: range(evaluator.whole(size)) for x, size in zip(getattr(left, "indices", ()), sizes)}
            array = evaluator.filled(right, ranges)
        evaluator.arrays[getattr(left, "base", left).name] = array
    return array


class _Evaluator:
    def __init__(self, unknowns: Unknowns, arithmetic: Arithmetic, arrays: dict[str, np.ndarray]) -> None:
        self.unknowns, self.arithmetic, self.arrays = unknowns, arithmetic, arrays

    def whole(self, size: sympy.Expr) -> int:
        return int(self.unknowns.value(size))

    def number(self, value: object) -> np.ndarray:
        return self.arithmetic.constant(Constant([value], "a number"))

    def array(self, name: str) -> np.ndarray:
        if name not in self.arrays:
            if name in self.unknowns.numbers:
                return self.number(self.unknowns.numbers[name])
            self.arrays[name] = self.arithmetic.constant(self.unknowns.entries[name])[None]
        return self.arrays[name]

    def filled(self, expression: sympy.Expr, ranges: Ranges) -> np.ndarray:
        """With a whole axis for each index."""
        array = self.value(expression, ranges).along(list(ranges))
        return np.broadcast_to(array, (len(array), *map(len, ranges.values())))

    def value(self, expression: sympy.Expr, ranges: Ranges) -> _Value:
        if isinstance(expression, sympy.Indexed):
            return self.picked(self.array(expression.base.name), expression.indices, ranges)
        if isinstance(expression, MatrixElement):
            return self.picked(_inverse(self.array(expression.parent.arg.name)), expression.args[1:], ranges)
        if isinstance(expression, sympy.KroneckerDelta):
            own = tuple(x for x in ranges if x in expression.free_symbols)
            left, right = (self.places(index, own, ranges) for index in expression.args)
            return _Value(
                np.where(left == right, self.number(1), self.number(0))[None].reshape(
                    1, *(len(ranges[x]) for x in own)
                ),
                own,
            )
        if isinstance(expression, sympy.Sum):
            return self.summed(expression, ranges)
        if isinstance(self.arithmetic, Floats) and (found := self.normalised(expression, ranges)):
            return found
        if isinstance(expression, sympy.Piecewise):
            return self.joined(expression, ranges)
        if expression.is_Symbol:
            return _Value(self.array(expression.name))
        if expression.is_number:
            return _Value(self.number(expression))
        if expression.is_Add or expression.is_Mul:
            parts = [self.value(x, ranges) for x in expression.args]
            indices = tuple(dict.fromkeys(x for part in parts for x in part.indices))
            operation = operator.add if expression.is_Add else operator.mul
            return _Value(functools.reduce(operation, (part.along(indices) for part in parts)), indices)
        if expression.is_Pow:
            base, exponent = self.value(expression.base, ranges), expression.exp
            return base._replace(
                array=base.array ** (int(exponent) if exponent.is_Integer else self.number(exponent)[0])
            )
        name = function_name(expression) or ""
        inner = self.value(expression.args[name.startswith("polygamma")], ranges)
        return inner._replace(array=self.arithmetic.apply(name, inner.array))

    def normalised(self, expression: sympy.Expr, ranges: Ranges) -> _Value | None:
        """exp(z)/Σ exp(z) or log Σ exp(z), with the largest z taken out so that floats do not overflow."""
        if isinstance(expression, sympy.log):
            top, total = None, expression.args[0]
        elif expression.is_Mul and len(expression.args) == 2:
            top, below = sorted(expression.args, key=lambda x: not isinstance(x, sympy.exp))
            total = below.base if isinstance(top, sympy.exp) and below.is_Pow and below.exp == -1 else None
        else:
            return None
        if not (isinstance(total, sympy.Sum) and isinstance(total.function, sympy.exp)):
            return None
        sums = self.ranges_of(total)
        logits = self.value(total.function.exp, {**ranges, **sums})
        if not sums.keys() <= {*logits.indices}:
            return None
        kept = tuple(x for x in logits.indices if x not in sums)
        array, axes = logits.along([*kept, *sums]), tuple(range(-len(sums), 0))
        peak = array.max(axes, keepdims=True)
        rest, largest = _Value(np.exp(array - peak).sum(axes), kept), _Value(peak.squeeze(axes), kept)
        if top is None:
            return _Value(largest.array + np.log(rest.array), kept)
        own = self.value(top.exp, ranges)
        indices = tuple(dict.fromkeys((*own.indices, *kept)))
        return _Value(np.exp(own.along(indices) - largest.along(indices)) / rest.along(indices), indices)

    def ranges_of(self, total: sympy.Sum) -> dict[sympy.Symbol, range]:
        return {index: range(self.whole(last) + 1) for index, _, last in total.limits}

    def places(self, index: sympy.Expr, own: Sequence[sympy.Symbol], ranges: Ranges) -> np.ndarray:
        """The values of an index plus an offset, along the axes of ``own``."""
        for axis, symbol in enumerate(own):
            if symbol in index.free_symbols:
                shape = [-1 if a == axis else 1 for a in range(len(own))]
                return np.reshape(ranges[symbol], shape) + self.whole(index - symbol)
        return np.full([1] * len(own), self.whole(index))

    def picked(self, array: np.ndarray, indices: Sequence[sympy.Expr], ranges: Ranges) -> _Value:
        if len(set(indices)) == len(indices) and all(
            ranges.get(x) == range(n) for x, n in zip(indices, array.shape[1:])
        ):
            return _Value(array, tuple(indices))
        own = tuple(x for x in ranges if any(x in index.free_symbols for index in indices))
        places: list[slice | np.ndarray] = [slice(None), *(self.places(x, own, ranges) for x in indices)]
        return _Value(array[tuple(places)], own)

    def summed(self, expression: sympy.Sum, ranges: Ranges) -> _Value:
        sums = self.ranges_of(expression)
        parts = [self.value(x, {**ranges, **sums}) for x in sympy.Mul.make_args(expression.function)]
        letters = dict(zip(dict.fromkeys(x for part in parts for x in part.indices), string.ascii_letters))
        kept = tuple(x for x in letters if x not in sums)
        *inputs, output = (
            "..." + "".join(letters[x] for x in each) for each in (*(p.indices for p in parts), kept)
        )
        plan = ("greedy", _LARGEST_PARTIAL_PRODUCT)
        array = np.einsum(f"{','.join(inputs)}->{output}", *(part.array for part in parts), optimize=plan)
        return _Value(array * math.prod(len(run) for x, run in sums.items() if x not in letters), kept)

    def joined(self, expression: sympy.Piecewise, ranges: Ranges) -> _Value:
        """Cases that follow each other along the line's first index."""
        index = next(iter(ranges))
        ends = [0, *(self.whole(where.rhs) for _, where in expression.args[:-1]), len(ranges[index])]
        runs = [
            self.filled(x, {**ranges, index: range(*run)})
            for (x, _), run in zip(expression.args, itertools.pairwise(ends))
        ]
        count = max(map(len, runs))
        return _Value(
            np.concatenate([np.broadcast_to(x, (count, *x.shape[1:])) for x in runs], 1), tuple(ranges)
        )


def _inverse(matrices: np.ndarray) -> np.ndarray:
    """Floats give NaN for a matrix that is singular up to rounding, and balls raise ZeroDivisionError."""
    if matrices.dtype == object:
        return object_array(
            (x for m in matrices for x in arb_mat(m.tolist()).inv().entries()), matrices.shape
        )
    finite = np.where(np.isfinite(matrices).all((1, 2), keepdims=True), matrices, 0)
    size = matrices.shape[1]
    is_regular = (np.linalg.matrix_rank(balance_form(finite)[0]) == size)[:, None, None]
    return np.where(is_regular, np.linalg.inv(np.where(is_regular, matrices, np.eye(size))), np.nan)
