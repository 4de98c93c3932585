"""Minors, determinants, inverses and ranks on any scalars: field elements, balls, jets or expressions."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

# Anything with + − * /, which the integers 0 and 1 may stand beside.
Scalar = Any
Rows = Sequence[Sequence[Scalar]]

# Up to this size an inverse comes from minors, which need no pivot.
MINORS_UP_TO = 4


class Scalars:
    """What linear algebra needs to know about one kind of scalar."""

    avoids_pivots = False

    def is_zero(self, scalar: Scalar) -> bool:
        """True only if the scalar is known to be zero. It must be cheap."""
        return not scalar

    def pivot(self, column: Sequence[Scalar]) -> int | None:
        """The place of the entry to divide by, or None if all count as zero."""
        return next((place for place, entry in enumerate(column) if not self.is_zero(entry)), None)

    def dot(self, pairs: Iterable[tuple[Scalar, Scalar]]) -> Scalar:
        """Σ x y."""
        is_zero = self.is_zero
        terms = [x * y for x, y in pairs if not (is_zero(x) or is_zero(y))]
        return reduce(operator.add, terms) if terms else 0

    def reciprocal(self, scalar: Scalar) -> Scalar:
        """1/x. A known zero raises ``ZeroDivisionError``."""
        if self.is_zero(scalar):
            raise ZeroDivisionError
        return 1 / scalar

    def tidy(self, scalar: Scalar) -> Scalar:
        """The same scalar in the form that is cheapest to go on with."""
        return scalar


class Echelon(NamedTuple):
    """A row echelon form, the pivot that each of its pivot columns had, and the sign of the row swaps."""

    rows: list[list[Scalar]]
    pivots: dict[int, Scalar]
    sign: int


def eliminate(
    matrix: Rows, scalars: Scalars, *, reduced: bool = False, columns: int | None = None
) -> Echelon:
    """Gaussian elimination on the first ``columns``. With ``reduced`` it clears above the pivots too."""
    rows, sign = [list(row) for row in matrix], 1
    pivots: dict[int, Scalar] = {}
    for column in range(columns or len(rows[0])):
        top = len(pivots)
        place = scalars.pivot([row[column] for row in rows[top:]])
        if place is None:
            for row in rows[top:]:
                row[column] = 0
            continue
        if place:
            rows[top], rows[top + place], sign = rows[top + place], rows[top], -sign
        lead = rows[top]
        pivots[column], scale = lead[column], 1 / lead[column]
        rest = [c for c in range(column + 1, len(lead)) if not scalars.is_zero(lead[c])]
        for c in rest:
            lead[c] = scalars.tidy(scale * lead[c])
        for row in rows if reduced else rows[top:]:
            if row is not lead and not scalars.is_zero(factor := row[column]):
                for c in rest:
                    row[c] = scalars.tidy(row[c] - factor * lead[c])
            row[column] = int(row is lead)
    return Echelon(rows, pivots, sign)


def solve(augmented: Rows, scalars: Scalars) -> list[list[Scalar]]:
    """The X with A X = B, from the rows of (A | B). A singular A raises ``ZeroDivisionError``."""
    size = len(augmented)
    echelon = eliminate(augmented, scalars, reduced=True, columns=size)
    if len(echelon.pivots) < size:
        raise ZeroDivisionError
    return [row[size:] for row in echelon.rows]


def beside_identity(rows: Rows) -> list[list[Scalar]]:
    """The rows of (A | I)."""
    return [[*row, *(int(a == b) for b in range(len(rows)))] for a, row in enumerate(rows)]


def row_rank(rows: Rows, scalars: Scalars) -> int:
    """The number of pivots that are not known to be zero: in exact arithmetic, at least the rank."""
    return len(eliminate(rows, scalars).pivots)


def minors(rows: Rows, scalars: Scalars) -> Callable[[tuple[int, ...], tuple[int, ...]], Scalar]:
    """The function that gives the minor on some rows and columns, by Laplace's expansion."""

    @cache
    def minor(among: tuple[int, ...], columns: tuple[int, ...]) -> Scalar:
        if len(among) <= 1:
            return rows[among[0]][columns[0]] if among else 1
        return scalars.tidy(
            scalars.dot(
                (-entry if place % 2 else entry, minor(among[1:], columns[:place] + columns[place + 1 :]))
                for place, column in enumerate(columns)
                if not scalars.is_zero(entry := rows[among[0]][column])
            )
        )

    return minor


def without(count: int, index: int) -> tuple[int, ...]:
    return (*range(index), *range(index + 1, count))


def determinant(rows: Rows, scalars: Scalars) -> Scalar:
    everything = tuple(range(len(rows)))
    if len(rows) <= MINORS_UP_TO or scalars.avoids_pivots:
        return minors(rows, scalars)(everything, everything)
    _, pivots, sign = eliminate(rows, scalars)
    return math.prod(pivots.values(), start=sign) if len(pivots) == len(rows) else 0


def symmetric_inverse(rows: Rows, scalars: Scalars) -> list[list[Scalar]]:
    """The inverse of a symmetric matrix, block by block where known zeros split it."""
    inverse: list[list[Scalar]] = [[0] * len(rows) for _ in rows]
    for block in _blocks(rows, scalars):
        part = _upper_inverse([[rows[a][b] for b in block] for a in block], scalars)
        for i, a in enumerate(block):
            for j, b in enumerate(block):
                inverse[a][b] = part[min(i, j)][max(i, j)]
    return inverse


def _blocks(rows: Rows, scalars: Scalars) -> list[list[int]]:
    blocks: list[list[int]] = []
    for a in range(len(rows)):
        linked = [block for block in blocks if not all(scalars.is_zero(rows[a][b]) for b in block)]
        blocks = [block for block in blocks if block not in linked]
        blocks.append([*sorted(b for block in linked for b in block), a])
    return blocks


def _upper_inverse(rows: Rows, scalars: Scalars) -> list[list[Scalar]]:
    """Only the upper triangle of the result is meant to be read."""
    n = len(rows)
    if n > MINORS_UP_TO and not scalars.avoids_pivots:
        return solve(beside_identity(rows), scalars)
    minor = minors(rows, scalars)
    scale = scalars.reciprocal(minor(tuple(range(n)), tuple(range(n))))
    return [
        [
            scalars.tidy(scale * minor(without(n, a), without(n, b)) * (-1) ** (a + b)) if a <= b else 0
            for b in range(n)
        ]
        for a in range(n)
    ]
