"""Which of four kinds a square matrix can be, and the entry that rules out each other one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from geomattn.arrays import (
    Array,
    as_arrays,
    is_exact,
    over_batch,
    require_shapes,
    require_tolerance,
    rounding_unit,
)
from geomattn.bilinear.signs import signs
from geomattn.bilinear.validity import has_negative_witness, report_on, show
from geomattn.program.constant import first_index

# Where a rule is broken (1), kept (0) or left open by symbols (NaN), and how to say so of entry (i, j).
Rule = tuple[Array, Callable[[int, int], str]]


@dataclass(frozen=True)
class KindReport:
    """What `matrix_kinds` found for one kind. It is true if the matrix is shown to be of that kind.

    Attributes
    ----------
    possible : bool or None
        None if it depends on the values of symbols.
    entry : tuple of int, or None
        The entry that rules the kind out.
    reason : str

    Examples
    --------
    >>> print(matrix_kinds([[0, 2], [2, 0]])["adjacency"])
    M[0, 1] = 2.0 is neither 0 nor 1
    """

    possible: bool | None
    entry: tuple[int, ...] | None
    reason: str

    def __bool__(self) -> bool:
        return self.possible is True

    def __str__(self) -> str:
        return self.reason


def matrix_kinds(matrix: object, *, tolerance: float | None = None) -> Any:
    r"""Say whether a matrix can be a covariance, distance, adjacency or attention matrix.

    - A covariance matrix is symmetric, with $v^T M v \ge 0$.
    - A distance matrix is symmetric, with $M_{ii} = 0$ and $0 \le M_{ij} \le M_{ik} + M_{kj}$.
    - An adjacency matrix holds 0 and 1; loops and directed edges are allowed.
    - An attention matrix has $M_{ij} \ge 0$ and $\sum_j M_{ij} = 1$.

    Parameters
    ----------
    matrix : array, shape (..., N, N)
    tolerance : float, optional
        For floats, the relative error to forgive. By default 1e-12, or the rounding of a shorter float.

    Returns
    -------
    dict of str to KindReport, or an object array of them with shape (...)

    Examples
    --------
    >>> kinds = matrix_kinds([[0, 1], [1, 0]])
    >>> [name for name, report in kinds.items() if report]
    ['distance', 'adjacency', 'attention']
    >>> kinds["covariance"].entry
    (0, 1)
    """
    (array,) = as_arrays(matrix=matrix)
    batch = require_shapes(matrix=(array, "N N"))
    slack = require_tolerance(tolerance, max(1e-12, 4 * rounding_unit(matrix)))
    kinds = {
        "covariance": _covariance,
        "distance": _distance,
        "adjacency": _adjacency,
        "attention": _attention,
    }
    return over_batch(
        batch, lambda i: {name: _judge(array[i], rules(array[i], slack)) for name, rules in kinds.items()}
    )


def _judge(matrix: Array, rules: Iterator[Rule]) -> KindReport:
    open_entry = None
    for broken, describe in rules:
        if (entry := first_index(broken == 1)) is not None:
            return KindReport(False, entry, f"{_entry(matrix, *entry)} {describe(*entry)}")
        open_entry = open_entry or first_index(np.isnan(broken))
    if open_entry is not None:
        return KindReport(
            None, None, f"depends on the values of symbols, first at {_entry(matrix, *open_entry)}"
        )
    return KindReport(True, None, "no entry rules it out")


def _entry(matrix: Array, i: int, j: int) -> str:
    return f"M[{i}, {j}] = {matrix[i, j]}"


def _negative(array: Array, slack: Array | float) -> Array:
    broken = np.maximum(-signs(array, slack), 0)
    if is_exact(array):  # a square is never negative, though its sign is open
        broken[np.vectorize(lambda entry: entry.is_nonnegative is True)(array)] = 0
    return broken


def _unequal(difference: Array, slack: Array | float) -> Array:
    return np.abs(signs(difference, slack))


def _symmetry(matrix: Array, slack: Array | float) -> Rule:
    return _unequal(matrix - matrix.T, slack), lambda i, j: f"differs from {_entry(matrix, j, i)}"


def _covariance(matrix: Array, tolerance: float) -> Iterator[Rule]:
    variances = np.diagonal(matrix)
    yield np.diag(_negative(variances, 0)), lambda i, j: "is a negative variance"
    if is_exact(matrix):
        slack, room = np.zeros(1), np.outer(variances, variances) - matrix**2
    else:
        bound = np.outer(np.sqrt(variances), np.sqrt(variances))
        slack, room = tolerance * bound, bound - np.abs(matrix)
    yield _symmetry(matrix, slack)
    yield _negative(room, slack), lambda i, j: f"has a square above M[{i}, {i}] M[{j}, {j}]"

    broken = np.zeros(matrix.shape)
    report = report_on(matrix, tolerance)
    if not has_negative_witness(report, matrix):
        broken[-1, -1] = np.nan if report.definiteness == "undecided" else 0
        yield broken, lambda i, j: ""
        return
    # No one entry is at fault here, so blame the variance that closes the first indefinite leading block.
    good, bad = 1, len(matrix)
    while bad - good > 1:
        size = (good + bad) // 2
        trial = report_on(matrix[:size, :size], tolerance)
        if has_negative_witness(trial, matrix[:size, :size]):
            bad, report = size, trial
        else:
            good = size
    broken[bad - 1, bad - 1] = 1
    mix = show(np.asarray(report.witness))
    yield broken, lambda i, j: f"is too small: the mix {mix} of variables 0 to {i} has a negative variance"


def _distance(matrix: Array, tolerance: float) -> Iterator[Rule]:
    slack = 0 if is_exact(matrix) else tolerance * np.abs(matrix).max()
    yield np.diag(_unequal(np.diagonal(matrix), slack)), lambda i, j: "is on the diagonal and is not 0"
    yield _negative(matrix, slack), lambda i, j: "is negative"
    yield _symmetry(matrix, slack)
    for stop in range(len(matrix)):
        yield _triangle(matrix, stop, tolerance)


def _triangle(matrix: Array, stop: int, tolerance: float) -> Rule:
    detour = matrix[:, stop, None] + matrix[stop]
    broken = _negative(detour - matrix, 0 if is_exact(matrix) else tolerance * np.abs(detour))
    np.fill_diagonal(broken, 0)
    return broken, lambda i, j: f"is longer than the way through {stop}, of length {detour[i, j]}"


def _adjacency(matrix: Array, tolerance: float) -> Iterator[Rule]:
    not_zero, not_one = _unequal(matrix, tolerance), _unequal(matrix - 1, tolerance)
    yield np.where((not_zero == 0) | (not_one == 0), 0, not_zero * not_one), lambda i, j: "is neither 0 nor 1"


def _attention(matrix: Array, tolerance: float) -> Iterator[Rule]:
    yield _negative(matrix, tolerance), lambda i, j: "is negative"
    yield _negative(1 - matrix, tolerance), lambda i, j: "is more than 1"
    totals = matrix.sum(axis=1)
    broken = np.zeros(matrix.shape)
    broken[:, -1] = _unequal(totals - 1, tolerance)
    yield broken, lambda i, j: f"ends a row that sums to {totals[i]}, not 1"
