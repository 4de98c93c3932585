"""Rank, null space and diagonal form of one matrix, exact or in floats."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import sympy
from sympy.polys.matrices import DomainMatrix

from geomattn.arrays import Array, elementwise, is_exact, lowest_terms, tidy
from geomattn.exact.zero import vanishes


def exact_identity(size: int) -> Array:
    return np.array(sympy.eye(size).tolist(), dtype=object)


def row_reduce(matrix: Array) -> tuple[Array, list[int]]:
    """The reduced row echelon form of an exact matrix, and its pivot columns."""
    if all(_is_rational_function(entry) for entry in matrix.flat):
        reduced, columns = DomainMatrix.from_Matrix(sympy.Matrix(matrix)).rref()
        return np.array(reduced.to_Matrix().tolist(), dtype=object), list(columns)
    # A polynomial domain would take sin and cos as unrelated, and so pivot on a hidden zero.
    rows = matrix.copy()
    pivots: list[int] = []
    for column in range(rows.shape[1]):
        top = len(pivots)
        found = next((i for i in range(top, len(rows)) if not vanishes(rows[i, column])), None)
        if found is None:
            rows[top:, column] = sympy.S.Zero
            continue
        rows[[top, found]] = rows[[found, top]]
        pivot_row = elementwise(lowest_terms, rows[top] / rows[top, column])
        rows = elementwise(lowest_terms, rows - np.outer(rows[:, column], pivot_row))
        rows[top] = pivot_row
        pivots.append(column)
    return rows, pivots


def _is_rational_function(entry: Any) -> bool:
    return all(
        part.is_Rational
        or part.is_Symbol
        or part.is_Add
        or part.is_Mul
        or (part.is_Pow and part.exp.is_Integer)
        for part in sympy.preorder_traversal(entry)
    )


def characteristic_polynomial(matrix: Array) -> sympy.Poly:
    """det(x I − M) of an exact matrix. `Matrix.charpoly` sorts its factors, and fails on some functions."""
    entries = DomainMatrix.from_Matrix(sympy.Matrix(matrix), composite=True)
    return sympy.Poly([tidy(entries.domain.to_sympy(c)) for c in entries.charpoly()], sympy.Dummy())


def null_space(matrix: Array, tolerance: float = 0.0) -> Array:
    """Rows that span the null space of one square matrix."""
    if is_exact(matrix):
        reduced, pivots = row_reduce(matrix)
        free = [column for column in range(len(matrix)) if column not in pivots]
        basis = exact_identity(len(matrix))[free]
        basis[:, pivots] = -reduced[: len(pivots), free].T
        return basis
    balanced, scale = balance(matrix)
    _, singular_values, right = np.linalg.svd(balanced)
    return unit_rows(right[singular_values <= tolerance * singular_values[0]] / scale)


def balance(matrix: Array) -> tuple[Array, Array]:
    """Scale rows and columns alike towards a unit diagonal, so that no test depends on units."""
    size = np.abs(matrix)
    diagonal = np.diagonal(size, axis1=-2, axis2=-1)
    largest = np.maximum(size.max(axis=-1), size.max(axis=-2))
    scale = np.sqrt(np.where(diagonal > 0, diagonal, np.where(largest > 0, largest, 1.0)))
    balanced = matrix / scale[..., :, None] / scale[..., None, :]
    # A tiny diagonal under large off-diagonal entries says nothing about units: go by the rows there.
    misled = np.abs(balanced).max(axis=(-2, -1))[..., None] > 2
    scale = np.where(misled, np.sqrt(np.where(largest > 0, largest, 1.0)), scale)
    return matrix / scale[..., :, None] / scale[..., None, :], scale


def unit_rows(rows: Array) -> Array:
    """Float rows of length 1, each with its largest entry positive."""
    rows = rows / np.take_along_axis(rows, np.abs(rows).argmax(axis=-1)[..., None], axis=-1)
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True) + 0.0


def diagonalize_form(form: Array) -> tuple[Array, Array]:
    """Lagrange's reduction of an exact symmetric form: values, and rows B with B g Bᵀ = diag(values)."""
    form, basis = form.copy(), exact_identity(len(form))
    values = np.full(len(form), sympy.S.Zero, dtype=object)
    rest = list(range(len(form)))
    while rest:
        pivot = next((i for i in rest if not vanishes(form[i, i])), None)
        if pivot is None:
            pair = next((p for p in itertools.combinations(rest, 2) if not vanishes(form[p])), None)
            if pair is None:
                break
            pivot, other = pair
            basis[pivot] += basis[other]
            form[pivot] += form[other]
            form[:, pivot] += form[:, other]
        rest.remove(pivot)
        values[pivot] = lowest_terms(form[pivot, pivot])
        ratios = elementwise(lowest_terms, form[rest, pivot] / values[pivot])
        block = np.ix_(rest, rest)
        basis[rest] = elementwise(lowest_terms, basis[rest] - np.outer(ratios, basis[pivot]))
        form[block] = elementwise(lowest_terms, form[block] - np.outer(ratios, form[pivot, rest]))
    return values, basis
