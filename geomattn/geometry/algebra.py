"""What the formulas of geometry need of their scalars, and linear algebra on such scalars."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
from flint import arb

from geomattn.exact import Element, Field
from geomattn.numeric.bounded import Bounded
from geomattn.numeric.graph import Node
from geomattn.numeric.jet import Jet, join
from geomattn.program.constant import object_array

Rows = Sequence[Sequence[Any]]

# Up to this size an inverse comes from minors, which need no pivot.
_MINORS_UP_TO = 4


class Algebra:
    """Numeric scalars, whose derivatives come from jets. The integer 0 stands for a known zero."""

    is_exact = False
    avoids_pivots = False

    def partial(self, function: Any, coordinate: int) -> Any:
        """The derivative of an array-valued function of the coordinates."""
        return 0 if isinstance(function, int) else function.partial(coordinate)

    def value(self, function: Any) -> Any:
        """The scalar, or array of scalars, that such a function is at the point."""
        return function if isinstance(function, int) else function.value[()]

    def stack(self, functions: Sequence[Any]) -> Any:
        some = next(function for function in functions if isinstance(function, Jet))
        return join(np.stack, [some.like(function) for function in functions])

    def dot(self, pairs: Iterable[tuple[Any, Any]]) -> Any:
        """Σ x y."""
        terms = [x * y for x, y in pairs if not (is_zero(x) or is_zero(y))]
        return reduce(operator.add, terms) if terms else 0

    def inner(self, left: Any, right: Any) -> Any:
        """Σ x y over two arrays."""
        return left @ right

    def tidy(self, scalar: Any) -> Any:
        """The same scalar in the form that is cheapest to go on with."""
        return scalar


class ExactAlgebra(Algebra):
    """Elements of a differential field, and NumPy arrays of them."""

    is_exact = True

    def __init__(self, field: Field, *, has_kinks: bool = False) -> None:
        self.field = field
        # With kinks a pivot may vanish on a whole region, and dividing by it would forget that region.
        self.avoids_pivots = has_kinks

    def partial(self, function: Any, coordinate: int) -> Any:
        if isinstance(function, np.ndarray):
            return object_array((self.partial(entry, coordinate) for entry in function.flat), function.shape)
        return 0 if isinstance(function, int) else function.diff(coordinate)

    def value(self, function: Any) -> Any:
        return function

    def stack(self, functions: Sequence[Any]) -> Any:
        return np.stack([f if isinstance(f, np.ndarray) else object_array([f], ()) for f in functions])

    def dot(self, pairs: Iterable[tuple[Any, Any]]) -> Any:
        kept = [(x, y) for x, y in pairs if not (is_zero(x) or is_zero(y))]
        if kept and isinstance(kept[0][0], Jet):
            return super().dot(kept)
        lifted = [[self.field.one * x if isinstance(x, int) else x for x in side] for side in zip(*kept)]
        return self.field.dot(*lifted) if kept else self.field.zero

    def inner(self, left: Any, right: Any) -> Any:
        return left @ right if isinstance(left, Jet) else self.dot(zip(left, right))

    def tidy(self, scalar: Any) -> Any:
        return scalar if isinstance(scalar, int | Jet) else scalar.cancelled()


def is_zero(scalar: Any) -> bool:
    """True only if the scalar is known to be zero."""
    if isinstance(scalar, int):
        return not scalar
    if isinstance(scalar, Element):
        return scalar.is_zero
    if isinstance(scalar, Node):
        return scalar.rational == 0
    if isinstance(scalar, arb):
        return scalar.is_zero()
    if isinstance(scalar, Bounded):
        return not (scalar.value.any() or scalar.radius.any())
    if isinstance(scalar, Jet):
        return not scalar.ndim and all(is_zero(part[()]) for part in scalar.parts.values())
    return getattr(scalar, "is_zero", False) is True


def divide(top: Any, bottom: Any) -> Any:
    if is_zero(bottom) and not isinstance(bottom, Node | Bounded):
        raise ZeroDivisionError
    return top / bottom


def minors(rows: Rows, algebra: Algebra) -> Any:
    """The function that gives the minor on some rows and columns, by Laplace's expansion."""

    @cache
    def minor(among: tuple[int, ...], columns: tuple[int, ...]) -> Any:
        if len(among) <= 1:
            return rows[among[0]][columns[0]] if among else 1
        return algebra.tidy(
            algebra.dot(
                (-entry if place % 2 else entry, minor(among[1:], columns[:place] + columns[place + 1 :]))
                for place, column in enumerate(columns)
                if not is_zero(entry := rows[among[0]][column])
            )
        )

    return minor


def without(count: int, index: int) -> tuple[int, ...]:
    return (*range(index), *range(index + 1, count))


def determinant(rows: Rows, algebra: Algebra) -> Any:
    everything = tuple(range(len(rows)))
    if len(rows) <= _MINORS_UP_TO or algebra.avoids_pivots:
        return minors(rows, algebra)(everything, everything)
    pivots, sign, _ = _eliminate([list(row) for row in rows], algebra, clear_above=False)
    return math.prod(pivots, start=sign) if len(pivots) == len(rows) else 0


def symmetric_inverse(rows: Rows, algebra: Algebra) -> list[list[Any]]:
    """The inverse of a symmetric matrix, block by block where known zeros split it."""
    inverse: list[list[Any]] = [[0] * len(rows) for _ in rows]
    for block in _blocks(rows):
        part = _dense_inverse([[rows[a][b] for b in block] for a in block], algebra)
        for i, a in enumerate(block):
            for j, b in enumerate(block):
                inverse[a][b] = part[min(i, j)][max(i, j)]
    return inverse


def row_rank(rows: Rows, algebra: Algebra) -> int:
    """The number of pivots that are not known to be zero: in exact arithmetic, at least the rank."""
    return len(_eliminate([list(row) for row in rows], algebra, clear_above=False)[0])


def _blocks(rows: Rows) -> list[list[int]]:
    blocks: list[list[int]] = []
    for a in range(len(rows)):
        linked = [block for block in blocks if not all(is_zero(rows[a][b]) for b in block)]
        blocks = [block for block in blocks if block not in linked]
        blocks.append([*sorted(b for block in linked for b in block), a])
    return blocks


def _dense_inverse(rows: Rows, algebra: Algebra) -> list[list[Any]]:
    """Only the upper triangle of the result is meant to be read."""
    n = len(rows)
    if n <= _MINORS_UP_TO or algebra.avoids_pivots:
        minor = minors(rows, algebra)
        scale = divide(1, minor(tuple(range(n)), tuple(range(n))))
        return [
            [
                algebra.tidy(scale * minor(without(n, a), without(n, b)) * (-1) ** (a + b)) if a <= b else 0
                for b in range(n)
            ]
            for a in range(n)
        ]
    augmented = [[*row, *(int(a == b) for b in range(n))] for a, row in enumerate(rows)]
    pivots, _, reduced = _eliminate(augmented, algebra, clear_above=True, columns=n)
    if len(pivots) < n:
        raise ZeroDivisionError
    return [row[n:] for row in reduced]


def _eliminate(
    rows: list[list[Any]], algebra: Algebra, *, clear_above: bool, columns: int | None = None
) -> tuple[list[Any], int, list[list[Any]]]:
    """Gaussian elimination in place: the pivots, the sign of the row swaps, and the rows."""
    pivots: list[Any] = []
    sign = 1
    for column in range(columns or len(rows[0])):
        top = len(pivots)
        candidates = [r for r in range(top, len(rows)) if not is_zero(rows[r][column])]
        if not candidates:
            continue
        if isinstance(rows[candidates[0]][column], arb):
            candidates.sort(key=lambda r: -arb(rows[r][column]).abs_lower())
        if candidates[0] != top:
            rows[top], rows[candidates[0]], sign = rows[candidates[0]], rows[top], -sign
        pivots.append(rows[top][column])
        scale = 1 / pivots[-1]
        rest = [c for c in range(column + 1, len(rows[top])) if not is_zero(rows[top][c])]
        for c in rest:
            rows[top][c] = algebra.tidy(scale * rows[top][c])
        for r in range(0 if clear_above else top + 1, len(rows)):
            if r != top and not is_zero(factor := rows[r][column]):
                for c in rest:
                    rows[r][c] = algebra.tidy(rows[r][c] - factor * rows[top][c])
    return pivots, sign, rows
