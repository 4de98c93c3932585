"""Whether a symmetric matrix is positive definite, on each kind of entry."""

from __future__ import annotations

import itertools

import numpy as np
import sympy

from geomattn.exact.elimination import Rows, Scalar, Scalars, determinant
from geomattn.exact.linear import identity, in_flint
from geomattn.exact.tidying import cancelled
from geomattn.exact.zero import vanishes

_cancelled = np.frompyfunc(cancelled, 1, 1)


def leading_minors(rows: Rows, scalars: Scalars) -> list[Scalar]:
    """All are positive just if the matrix is positive definite, by Sylvester's criterion."""
    return [determinant([row[:k] for row in rows[:k]], scalars) for k in range(1, len(rows) + 1)]


def lowest_eigenvalue(floats: np.ndarray) -> float:
    """The smallest eigenvalue where rounding cannot have changed its sign, and otherwise 0."""
    eigenvalues = np.linalg.eigvalsh(floats)
    return float(eigenvalues[0]) if abs(eigenvalues[0]) > 1e-10 * np.abs(eigenvalues).max() else 0.0


def is_positive_definite(matrix: np.ndarray, floats: np.ndarray) -> bool:
    """For rational entries, which are also given as floats. Those settle all but a nearly singular matrix."""
    if lowest := lowest_eigenvalue(floats):
        return lowest > 0
    # All roots of the characteristic polynomial are positive just if its coefficients alternate in sign.
    return all(low * high < 0 for low, high in itertools.pairwise(in_flint(matrix).charpoly().coeffs()))


def diagonalize_form(form: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lagrange's reduction of an exact symmetric form: values, and rows B with B g Bᵀ = diag(values)."""
    form, basis = form.copy(), identity(len(form))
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
        values[pivot] = cancelled(form[pivot, pivot])
        ratios = _cancelled(form[rest, pivot] / values[pivot])
        block = np.ix_(rest, rest)
        basis[rest] = _cancelled(basis[rest] - np.outer(ratios, basis[pivot]))
        form[block] = _cancelled(form[block] - np.outer(ratios, form[pivot, rest]))
    return values, basis
