"""Reading a metric or a covariance, and checking that it is one."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import flint
import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.exact.zero import vanishes
from geomattn.program.constant import Constant, object_array

# A full covariance is inverted exactly, and the digits of the inverse grow with its size.
MAX_FULL_COVARIANCE = 128


def read_symmetric(
    entries: Any, name: str, size: int, unit: str, symbols: Sequence[sympy.Symbol]
) -> Constant:
    matrix = Constant(entries, name, ndim=2, symbols=symbols)
    if matrix.shape != (size, size):
        raise GeomattnError(
            f"{name} has shape {matrix.shape}, but must be ({size}, {size}): "
            f"a row and a column for each {unit}."
        )
    rows = matrix.entries
    for a, b in itertools.combinations(range(size), 2):
        if rows[a, b] != rows[b, a] and not vanishes(matrix.exact[a, b] - matrix.exact[b, a]):
            raise GeomattnError(
                f"{name} is not symmetric: entry [{a}, {b}] is {rows[a, b]}, but entry [{b}, {a}] is "
                f"{rows[b, a]}. Make them equal, for instance with (A + A.T)/2."
            )
    return matrix


def exact_precision(covariance: Constant) -> Constant:
    """The inverse of a rational covariance, a matrix or a diagonal, which must be positive definite."""
    entries, size = covariance.exact, len(covariance)
    if covariance.ndim == 1:
        if min(entries) <= 0:
            raise not_definite(f"it holds the variance {min(covariance.entries)}")
        return Constant(1 / entries, "precision")
    if size > MAX_FULL_COVARIANCE:
        raise GeomattnError(
            f"covariance is a full matrix of size {size}, past the limit of {MAX_FULL_COVARIANCE}. "
            "Give its diagonal, or whiten the outputs inside the map."
        )
    matrix = flint.fmpq_mat(size, size, [flint.fmpq(entry.p, entry.q) for entry in entries.flat])
    eigenvalues = np.linalg.eigvalsh(covariance.entries.astype(float))
    margin = 1e-10 * np.abs(eigenvalues).max()
    if eigenvalues[0] < -margin or (eigenvalues[0] <= margin and not _has_positive_roots(matrix)):
        raise not_definite(f"its smallest eigenvalue is {min(eigenvalues[0], 0):.3g}")
    inverse = (sympy.Rational(int(entry.p), int(entry.q)) for entry in matrix.inv().entries())
    return Constant(object_array(inverse, (size, size)), "precision")


def _has_positive_roots(matrix: flint.fmpq_mat) -> bool:
    """A symmetric matrix is positive definite just if its characteristic polynomial alternates in sign."""
    return all(low * high < 0 for low, high in itertools.pairwise(matrix.charpoly().coeffs()))


def not_definite(cause: str) -> GeomattnError:
    return GeomattnError(f"covariance is not positive definite: {cause}. Every variance must be positive.")
