"""Uncorrelated, pairwise independent, mutually independent: three different things."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from geomattn.arrays import Array, is_exact, over_batch, require_tolerance, rounding_unit
from geomattn.bilinear.signs import nonzero, signs
from geomattn.bilinear.validity import show
from geomattn.errors import GeomattnError
from geomattn.exact.tidying import tidy
from geomattn.exact.zero import vanishes
from geomattn.moments.samples import read_samples
from geomattn.moments.tensors import covariance
from geomattn.program.constant import first_index


@dataclass(frozen=True)
class IndependenceReport:
    """What `independence` found. With symbols, a property holds if it does for all their values.

    Attributes
    ----------
    uncorrelated, pairwise, mutual : bool
        Each implies the one before.
    variables : tuple of int, or None
        Variables that depend on each other: a pair if there is one, or else all of them.
    outcome : tuple or None
        Values of those variables whose probability is not the product of its marginals.
    reason : str

    Examples
    --------
    >>> independence([[0, 0], [1, 1]]).variables
    (0, 1)
    """

    uncorrelated: bool
    pairwise: bool
    mutual: bool
    variables: tuple[int, ...] | None
    outcome: tuple[float | sympy.Expr, ...] | None
    reason: str

    def __bool__(self) -> bool:
        return self.mutual

    def __str__(self) -> str:
        return self.reason


def independence(samples: object, *, weights: object = None, tolerance: float | None = None) -> Any:
    r"""Compare a finite distribution with the product of its marginals, by pairs and as a whole.

    The variables are mutually independent if $P(x_1, \dots, x_d) = \prod_i P(x_i)$.

    The rows are the distribution itself; this is not a statistical test. Two floats are the same outcome
    only if they are equal, so round values that carry noise.

    Parameters
    ----------
    samples : array, shape (..., n, d)
        One outcome of the d ≥ 2 variables to a row. Rows may repeat.
    weights : array, shape (..., n), optional
    tolerance : float, optional
        For floats, the relative difference in probability, and the correlation, that count as zero.
        By default 1e-9, or the rounding error of weights in a shorter float.

    Returns
    -------
    IndependenceReport, or an object array of them with shape (...)

    Examples
    --------
    >>> report = independence([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]])
    >>> report.pairwise, report.mutual
    (True, False)
    """
    slack = require_tolerance(tolerance, max(1e-9, 8 * rounding_unit(weights)))
    data = read_samples({"samples": samples}, weights)
    (values,) = data.variables
    if values.shape[-1] < 2:
        raise GeomattnError("samples has one variable; expected two or more, one to a column.")
    return over_batch(data.batch, lambda index: _report(values[index], data.weights[index], slack))


def _report(values: Array, weights: Array, tolerance: float) -> IndependenceReport:
    possible = signs(weights) != 0
    values, weights = values[possible], weights[possible]
    labels = np.stack([_labels(column) for column in values.T], axis=-1)
    marginals = np.stack([_probabilities(column[:, None], weights) for column in labels.T], axis=-1)
    matrix = covariance(values, weights=weights)
    spread = np.sqrt(np.diagonal(matrix)) if not is_exact(matrix) else np.zeros(len(matrix))
    correlated = nonzero(matrix, tolerance * np.outer(spread, spread))
    uncorrelated = not np.triu(correlated, 1).any()

    everything = tuple(range(values.shape[1]))
    for group in (*itertools.combinations(everything, 2), everything):
        # Agreement on the outcomes that occur is enough: the products then leave no mass for the others.
        joint, product = _probabilities(labels[:, group], weights), marginals[:, group].prod(axis=-1)
        row = first_index(nonzero(joint - product, 0 if is_exact(joint) else tolerance * joint))
        if row is None:
            continue
        pairwise = len(group) > 2
        outcome = values[row][list(group)]
        chances = [tidy(p[row]) if is_exact(p) else f"{p[row]:.12g}" for p in (joint, product)]
        kind = "pairwise independent" if pairwise else "uncorrelated" if uncorrelated else "correlated"
        reason = (
            f"{kind} and dependent: variables {group} take the values {show(outcome)} "
            f"with probability {chances[0]}, where independence would give {chances[1]}"
        )
        return IndependenceReport(
            uncorrelated or pairwise, pairwise, False, group, tuple(outcome.tolist()), reason
        )
    return IndependenceReport(True, True, True, None, None, "mutually independent")


def _labels(column: Array) -> Array:
    """A number for each distinct value, so that exact values which only look different share one."""
    if not is_exact(column):
        return np.unique(column, return_inverse=True)[1]
    rational = all(value.is_Rational for value in column)
    label: dict[sympy.Expr, int] = {}
    for value in dict.fromkeys(column):
        equal = (number for other, number in label.items() if vanishes(value - other))
        label[value] = len(label) if rational else next(equal, len(label))
    return np.array([label[value] for value in column])


def _probabilities(labels: Array, weights: Array) -> Array:
    """For each row, the total weight of the rows with the same labels."""
    groups = np.unique(labels, axis=0, return_inverse=True)[1].ravel()
    totals = np.zeros(groups.max() + 1, dtype=weights.dtype)
    np.add.at(totals, groups, weights)
    return totals[groups]
