"""Tensors as sums of outer products: the rank-one test and CP decomposition."""

from __future__ import annotations

import functools
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from geomattn.arrays import (
    Array,
    as_arrays,
    as_floats,
    finish,
    is_exact,
    over_batch,
    require_count,
    require_tolerance,
    rounding_unit,
)
from geomattn.bilinear.signs import nonzero
from geomattn.errors import GeomattnError, import_extra
from geomattn.program.constant import entry_name, first_index


@dataclass(frozen=True, eq=False)
class RankOneReport:
    r"""What `rank_one_test` found. It is true if the tensor has rank one, $T = u \otimes v \otimes \cdots$.

    Attributes
    ----------
    holds : bool
        False for the zero tensor, whose rank is 0.
    factors : tuple of arrays, or None
        One vector for each axis; their outer product is the tensor.
    entry : tuple of int, or None
        An entry that differs from the only outer product that the tensor could be.
    reason : str

    Examples
    --------
    >>> rank_one_test([[1, 0], [0, 1]]).entry
    (1, 1)
    """

    holds: bool
    factors: tuple[Array, ...] | None
    entry: tuple[int, ...] | None
    reason: str

    def __bool__(self) -> bool:
        return self.holds

    def __str__(self) -> str:
        return self.reason


def _batch_shape(tensor: Array, order: int | None) -> tuple[int, ...]:
    if tensor.ndim < 2:
        raise GeomattnError(f"tensor has shape {tensor.shape}; expected two or more axes.")
    order = tensor.ndim if order is None else require_count("order", order, least=2, most=tensor.ndim)
    return tensor.shape[: tensor.ndim - order]


def rank_one_test(tensor: object, *, order: int | None = None, tolerance: float | None = None) -> Any:
    r"""Whether $T = u \otimes v \otimes \cdots$. A table of probabilities is so when it is independent.

    Parameters
    ----------
    tensor : array
    order : int, optional
        How many trailing axes belong to the tensor; the others are a batch. All of them by default.
    tolerance : float, optional
        For floats, the fraction of the largest entry that counts as zero. By default 1e-9, or the
        rounding error of a shorter float.

    Returns
    -------
    RankOneReport, or an object array of them

    Examples
    --------
    >>> [factor.tolist() for factor in rank_one_test([["a", "a*b"], ["2", "2*b"]]).factors]
    [[a, 2], [1, b]]
    """
    (array,) = as_arrays(tensor=tensor)
    slack = require_tolerance(tolerance, max(1e-9, 4 * array.ndim * rounding_unit(tensor)))
    return over_batch(_batch_shape(array, order), lambda index: _rank_one(array[index], slack))


def _rank_one(tensor: Array, tolerance: float) -> RankOneReport:
    largest = 0 if is_exact(tensor) else np.abs(tensor).max()
    pivot = first_index(nonzero(tensor) if is_exact(tensor) or not largest else np.abs(tensor) == largest)
    if pivot is None:
        return RankOneReport(False, None, None, "rank zero: every entry is 0")
    # The lines through a nonzero entry are the factors, up to scale, if any factors exist.
    first, *others = (np.moveaxis(tensor, i, -1)[pivot[:i] + pivot[i + 1 :]] for i in range(tensor.ndim))
    factors = (first.copy(), *(finish(line / tensor[pivot]) for line in others))
    product = functools.reduce(np.multiply.outer, factors)
    entry = first_index(nonzero(tensor - product, tolerance * largest))
    if entry is None:
        return RankOneReport(True, factors, None, "rank one")
    reason = (
        f"rank above one: {entry_name('tensor', entry)} is {tensor[entry]}, "
        f"where the lines through {entry_name('tensor', pivot)} give {product[entry]}"
    )
    return RankOneReport(False, None, entry, reason)


@dataclass(frozen=True, eq=False)
class CPDecomposition:
    r"""The result of `cp_decomposition`: $T \approx \sum_r w_r\, u_r \otimes v_r \otimes \cdots$.

    Attributes
    ----------
    weights : array, shape (rank,)
        Not negative, the largest first.
    factors : tuple of arrays, shapes (size, rank)
        One for each axis, with columns of length 1.
    relative_error : float
        $\|T - \hat T\| / \|T\|$.

    Examples
    --------
    >>> cp_decomposition([[3, 0], [0, 0]], 1).weights.round(6).tolist()
    [3.0]
    """

    weights: Array
    factors: tuple[Array, ...]
    relative_error: float

    def tensor(self) -> Array:
        r"""The sum $\hat T$ of the outer products.

        >>> cp_decomposition([[1, 2], [3, 6]], 1).tensor().round(6).tolist()
        [[1.0, 2.0], [3.0, 6.0]]
        """
        return _compose(self.weights, self.factors)


def _compose(weights: Array, factors: tuple[Array, ...]) -> Array:
    return (
        functools.reduce(lambda left, factor: left[..., None, :] * factor, factors[:-1], weights)
        @ factors[-1].T
    )


def cp_decomposition(
    tensor: object,
    rank: int,
    *,
    order: int | None = None,
    starts: int = 5,
    iterations: int = 500,
    seed: int = 0,
) -> Any:
    r"""Fit a sum of `rank` outer products, in floats, with TensorLy's alternating least squares.

    It minimises $\|T - \sum_r w_r\, u_r \otimes v_r \otimes \cdots\|$, in the Frobenius norm.

    It needs the ``tensorly`` extra. The search is local: a small error bounds the rank from above, and a
    large one proves nothing.

    Parameters
    ----------
    tensor : array of numbers
    rank : int
    order : int, optional
        How many trailing axes belong to the tensor; the others are a batch. All of them by default.
    starts : int
        How many random starts to try; the best fit is kept.
    iterations : int
        The most sweeps from each start.
    seed : int

    Returns
    -------
    CPDecomposition, or an object array of them

    Examples
    --------
    >>> cp_decomposition(np.ones((2, 2, 2)), 1).relative_error < 1e-9
    True
    """
    array = as_floats("tensor", tensor)
    batch = _batch_shape(array, order)
    sizes = array.shape[len(batch) :]
    # Every tensor is the sum of its lines along the longest axis, so no rank is higher than their number.
    rank = require_count("rank", rank, most=int(np.prod(sizes)) // max(sizes))
    starts, iterations = require_count("starts", starts), require_count("iterations", iterations)
    seed = require_count("seed", seed, least=0, most=2**32 - 1)
    return over_batch(batch, lambda index: _best_fit(array[index], rank, starts, iterations, seed))


def _best_fit(tensor: Array, rank: int, starts: int, iterations: int, seed: int) -> CPDecomposition:
    tensorly = import_extra("tensorly", "tensorly")
    size = np.abs(tensor).max()
    if not size:
        return CPDecomposition(np.zeros(rank), tuple(np.eye(n)[:, [0] * rank] for n in tensor.shape), 0.0)
    unit, random = tensor / size, np.random.default_rng(seed)
    fits = []
    for _ in range(starts):
        start = (np.ones(rank), [random.standard_normal((n, rank)) for n in tensor.shape])
        with (
            tensorly.backend_context("numpy", local_threadsafe=True),
            warnings.catch_warnings(action="ignore"),
        ):
            # The ridge keeps each least-squares step solvable when `rank` exceeds the tensor's own.
            fit = tensorly.decomposition.parafac(
                unit, rank, init=start, n_iter_max=iterations, tol=1e-14, l2_reg=1e-12
            )
            weights, factors = tensorly.cp_normalize(fit)
        ranking = np.argsort(-weights)
        weights, factors = weights[ranking], tuple(factor[:, ranking] for factor in factors)
        error = float(np.linalg.norm(unit - _compose(weights, factors)) / np.linalg.norm(unit))
        fits.append(CPDecomposition(size * weights, factors, error))
        if error < 1e-9:
            break
    return min(fits, key=lambda fit: fit.relative_error)
