"""Reading a metric or a covariance, and checking that it is one."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.exact.definite import is_positive_definite
from geomattn.exact.linear import inverse
from geomattn.exact.zero import vanishes
from geomattn.program.constant import Constant

# A full covariance is inverted exactly, and the digits of the inverse grow with its size.
MAX_FULL_COVARIANCE = 128


def read_symmetric(
    entries: object, name: str, size: int, unit: str, symbols: Sequence[sympy.Symbol]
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
    floats = covariance.entries.astype(float)
    if not is_positive_definite(entries, floats):
        raise not_definite(f"its smallest eigenvalue is {min(np.linalg.eigvalsh(floats)[0], 0):.3g}")
    return Constant(inverse(entries), "precision")


def not_definite(cause: str) -> GeomattnError:
    return GeomattnError(f"covariance is not positive definite: {cause}. Every variance must be positive.")
