"""The exact algebra that expectations need, done in the differential field."""

from __future__ import annotations

from collections.abc import Sequence
from operator import mul

import numpy as np
import sympy

from geomattn.exact import Element, Field, elimination
from geomattn.exact.definite import leading_minors, lowest_eigenvalue
from geomattn.exact.zero import vanishes
from geomattn.families.region import NoStructure
from geomattn.geometry.substitution import ExactPoint, sign_at, value_at

_ADDITIVE = (sympy.log, sympy.loggamma, sympy.polygamma)


def lowest_terms(expressions: Sequence[sympy.Expr]) -> list[sympy.Expr]:
    field = Field([], expressions, order=0)
    return [field.element(expr).to_sympy() for expr in expressions]


def collected(expr: sympy.Expr) -> sympy.Expr:
    """A sum over the logarithms and polygammas in ``expr``, each with its coefficient in lowest terms."""
    (expr,) = lowest_terms([expr])
    markers = {function: sympy.Dummy() for function in sympy.ordered(expr.atoms(*_ADDITIVE))}
    marked = expr.xreplace(markers)
    slopes = [marked.diff(marker) for marker in markers.values()]
    if any(slope.has(*markers.values()) for slope in slopes):
        return expr
    rest, *slopes = lowest_terms([marked.xreplace(dict.fromkeys(markers.values(), sympy.S.Zero)), *slopes])
    return sympy.Add(rest, *map(mul, slopes, markers))


def is_indefinite(matrix: sympy.Matrix, point: ExactPoint) -> bool:
    """Whether a symmetric matrix plainly has a negative eigenvalue at the point, at whatever scale."""
    values = matrix.applyfunc(lambda entry: value_at(entry, point, digits=40))
    if not all(value.is_number and value.is_finite for value in values):
        return False
    signs = [sign_at(entry, point) for entry in matrix.diagonal()]
    if -1 in signs or not all(value.is_real for value in values):
        return True
    axes = [axis for axis, sign in enumerate(signs) if sign]
    unit = [[values[a, b] / sympy.sqrt(abs(values[a, a] * values[b, b])) for b in axes] for a in axes]
    array = np.array(unit, dtype=float)
    return bool(axes) and bool(np.isfinite(array).all() and lowest_eigenvalue(array) < 0)


class _Elements(elimination.Scalars):
    """A field knows only some of the relations among its generators, such as not log 6 = log 2 + log 3."""

    def pivot(self, column: Sequence[Element]) -> int | None:
        for place, entry in enumerate(column):
            if entry and not vanishes(entry.to_sympy(), undecided=True):
                return place
        return None


def _in_field(matrix: list[list[sympy.Expr]]) -> tuple[Field, list[list[Element]]]:
    field = Field([], [entry for row in matrix for entry in row], order=0)
    return field, [[*map(field.element, row)] for row in matrix]


def _divisor(field: Field, minor: Element | int) -> sympy.Expr:
    if vanishes(expression := field.element(minor).to_sympy(), undecided=True):
        raise NoStructure
    return expression


def determinant(matrix: list[list[sympy.Expr]]) -> sympy.Expr:
    """The determinant of an invertible matrix."""
    field, rows = _in_field(matrix)
    return _divisor(field, elimination.determinant(rows, _Elements()))


def solve(augmented: list[list[Element]]) -> list[list[Element]]:
    """The X with A X = B, from the rows of (A | B)."""
    try:
        return elimination.solve(augmented, _Elements())
    except ZeroDivisionError:
        raise NoStructure from None


def inverse_and_minors(matrix: list[list[sympy.Expr]]) -> tuple[list[list[sympy.Expr]], list[sympy.Expr]]:
    """The inverse of a definite matrix, and the leading minors of that inverse."""
    field, rows = _in_field(matrix)
    inverse = [[*map(field.element, row)] for row in solve(elimination.beside_identity(rows))]
    minors = [_divisor(field, minor) for minor in leading_minors(inverse, _Elements())]
    return [[entry.to_sympy() for entry in row] for row in inverse], minors
