"""The exact algebra that expectations need, done in the differential field."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from operator import mul

import numpy as np
import sympy as sp

from geomattn.exact import Element, Field
from geomattn.exact.zero import vanishes
from geomattn.families.region import NoStructure, Point, sign_at, value_at

_ADDITIVE = (sp.log, sp.loggamma, sp.polygamma)


def lowest_terms(expressions: Sequence[sp.Expr]) -> list[sp.Expr]:
    field = Field([], expressions, order=0)
    return [field.element(expr).to_sympy() for expr in expressions]


def collected(expr: sp.Expr) -> sp.Expr:
    """A sum over the logarithms and polygammas in ``expr``, each with its coefficient in lowest terms."""
    (expr,) = lowest_terms([expr])
    markers = {function: sp.Dummy() for function in sp.ordered(expr.atoms(*_ADDITIVE))}
    marked = expr.xreplace(markers)
    slopes = [marked.diff(marker) for marker in markers.values()]
    if any(slope.has(*markers.values()) for slope in slopes):
        return expr
    rest, *slopes = lowest_terms([marked.xreplace(dict.fromkeys(markers.values(), sp.S.Zero)), *slopes])
    return sp.Add(rest, *map(mul, slopes, markers))


def _is_pivot(element: Element) -> bool:
    """A field knows only some of the relations among its generators, such as not log 6 = log 2 + log 3."""
    return not (element.is_zero or vanishes(element.to_sympy(), undecided=True))


def is_indefinite(matrix: sp.Matrix, point: Point) -> bool:
    """Whether a symmetric matrix plainly has a negative eigenvalue at the point, at whatever scale."""
    values = matrix.applyfunc(lambda entry: value_at(entry, point, digits=40))
    if not all(value.is_number and value.is_finite for value in values):
        return False
    signs = [sign_at(entry, point) for entry in matrix.diagonal()]
    if -1 in signs or not all(value.is_real for value in values):
        return True
    axes = [axis for axis, sign in enumerate(signs) if sign]
    unit = [[values[a, b] / sp.sqrt(abs(values[a, a] * values[b, b])) for b in axes] for a in axes]
    array = np.array(unit, dtype=float)
    return bool(axes) and bool(np.isfinite(array).all() and np.linalg.eigvalsh(array)[0] < -1e-10)


def determinant(matrix: list[list[sp.Expr]]) -> sp.Expr:
    """Up to its sign."""
    field = Field([], [entry for row in matrix for entry in row], order=0)
    _, pivots = eliminate(field, [[*map(field.element, row)] for row in matrix], swap=True)
    return reduce(mul, pivots).to_sympy()


def eliminate(
    field: Field, rows: list[list[Element]], *, swap: bool
) -> tuple[list[list[Element]], list[Element]]:
    """Gauss-Jordan on an augmented square matrix: the solved right-hand columns, and the pivots."""
    rows, pivots = list(rows), []
    for k in range(len(rows)):
        found = next((i for i in range(k, len(rows) if swap else k + 1) if _is_pivot(rows[i][k])), None)
        if found is None:
            raise NoStructure
        rows[k], rows[found] = rows[found], rows[k]
        pivots.append(rows[k][k])
        lead = [entry / pivots[-1] for entry in rows[k]]
        rows = [lead if i == k else [a - row[k] * b for a, b in zip(row, lead)] for i, row in enumerate(rows)]
    return [row[len(rows) :] for row in rows], pivots


def inverse_and_minors(matrix: list[list[sp.Expr]]) -> tuple[list[list[sp.Expr]], list[sp.Expr]]:
    """The inverse of a definite matrix, and the leading minors of that inverse."""
    field = Field([], [entry for row in matrix for entry in row], order=0)
    size = range(len(matrix))
    augmented = [[*map(field.element, matrix[i]), *(field.one * int(i == j) for j in size)] for i in size]
    inverse, _ = eliminate(field, augmented, swap=False)
    _, pivots = eliminate(field, inverse, swap=False)
    minors = [minor.to_sympy() for minor in accumulate(pivots, mul)]
    return [[entry.to_sympy() for entry in row] for row in inverse], minors
