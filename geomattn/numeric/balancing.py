"""The rank and null space of float matrices, which are first scaled so that no answer depends on units."""

from __future__ import annotations

import numpy as np

from geomattn.program.constant import first_index


def balance_form(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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


def balance_axis(matrix: np.ndarray, axis: int) -> np.ndarray:
    """Scale each row (axis −1) or each column (axis −2) by itself, to a largest entry of size 1."""
    largest = np.abs(matrix).max(axis=axis, keepdims=True)
    return matrix / np.where(largest > 0, largest, 1)


def first_dependent(balanced: np.ndarray, tolerance: float | None = None) -> tuple[int, ...] | None:
    """The index in the batch of the first matrix whose rows are dependent, or None.

    A singular value counts as zero up to ``tolerance`` times the largest; by default, up to rounding.
    """
    return first_index(np.linalg.matrix_rank(balanced, rtol=tolerance) < balanced.shape[-2])


def float_null_space(form: np.ndarray, tolerance: float) -> np.ndarray:
    """Unit rows that span the null space of one form."""
    balanced, scale = balance_form(form)
    rank = np.linalg.matrix_rank(balanced, rtol=tolerance)
    return unit_rows(np.linalg.svd(balanced)[2][rank:] / scale)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Float rows of length 1, each with its largest entry positive."""
    rows = rows / np.take_along_axis(rows, np.abs(rows).argmax(axis=-1)[..., None], axis=-1)
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True) + 0.0
