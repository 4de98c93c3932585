"""Moment and cumulant tensors of weighted samples, which are also exact finite distributions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from geomattn.arrays import Array, apply, finish, is_exact, require_count
from geomattn.bilinear.signs import signs
from geomattn.errors import GeomattnError
from geomattn.moments.products import MOST_ORDER, cumulant_of_centred, expected_product, require_room
from geomattn.moments.samples import Samples, read_samples
from geomattn.program.constant import entry_name, first_index


def _tensor(
    statistic: Callable[..., Array], samples: Samples, slots: tuple[int, ...], *, standardized: bool = False
) -> Any:
    sizes = [samples.variables[slot].shape[-1] for slot in slots]
    require_room((*samples.batch, *sizes), exact=is_exact(samples.weights))
    with np.errstate(over="ignore", invalid="ignore"):
        means, centred = zip(*map(samples.centre, range(len(samples.variables))))
        if standardized:
            centred = tuple(_standardize(values, samples.weights) for values in centred)
        if len(slots) > 1:
            result = statistic(centred, slots, samples.weights)
        elif statistic is cumulant_of_centred and not standardized:
            result = means[0]
        else:
            result = means[0] - means[0]
    if not is_exact(result) and not np.isfinite(result).all():
        raise GeomattnError(f"a moment of order {len(slots)} overflows a float; rescale the samples.")
    kept = [size for size, slot in zip(sizes, slots) if not samples.scalar[slot]]
    return finish(result.reshape((*samples.batch, *kept)))


def _standardize(centred: Array, weights: Array) -> Array:
    if not is_exact(centred):
        centred = np.ldexp(centred, -np.frexp(np.abs(centred).max(axis=-2, keepdims=True))[1])
    variance = finish(weights[..., None, :] @ centred**2)
    if (index := first_index(signs(variance[..., 0, :]) == 0)) is not None:
        raise GeomattnError(
            f"{entry_name('variable', index)} is constant, so it cannot be standardized; "
            "drop it, or pass standardized=False."
        )
    return centred / apply("sqrt", variance)


def cumulant(samples: object, order: int, *, weights: object = None, standardized: bool = False) -> Any:
    r"""The cumulant tensor $\kappa_r = \nabla^r \log E[e^{t \cdot X}]$ at $t = 0$.

    Order 1 is the mean, 2 the covariance, 3 the co-skewness and 4 the excess co-kurtosis. The samples
    are taken as the distribution itself, with no correction for bias.

    Parameters
    ----------
    samples : array, shape (..., n, d), or (n,) for one variable
        One sample, or one outcome of a finite distribution, to a row.
    order : int
        From 1 to 8.
    weights : array, shape (..., n), optional
        Not negative; they are divided by their sum. Equal by default.
    standardized : bool
        First give each variable mean 0 and variance 1.

    Returns
    -------
    array, shape (..., d, ..., d) with `order` axes of length d; for samples of shape (n,), shape (...)

    Examples
    --------
    >>> cumulant([0, 1], 3, weights=["1 - p", "p"])
    2*p**3 - 3*p**2 + p
    """
    slots = (0,) * require_count("order", order, most=MOST_ORDER)
    data = read_samples({"samples": samples}, weights)
    return _tensor(cumulant_of_centred, data, slots, standardized=standardized)


def central_moment(samples: object, order: int, *, weights: object = None, standardized: bool = False) -> Any:
    r"""The tensor $E[(X - \mu)^{\otimes r}]$. Arguments and shapes are as in `cumulant`.

    Examples
    --------
    >>> central_moment(["-a", "a"], 6)
    a**6
    """
    slots = (0,) * require_count("order", order, most=MOST_ORDER)
    data = read_samples({"samples": samples}, weights)
    return _tensor(expected_product, data, slots, standardized=standardized)


def joint_cumulant(*variables: object, weights: object = None) -> Any:
    r"""The cumulant $\kappa(X, Y, \dots)$ of 1 to 8 variables observed together, with one axis for each.

    Parameters
    ----------
    *variables : arrays, shapes (..., n, d_X), (..., n, d_Y), ...
        One of shape (n,) adds no axis.
    weights : array, shape (..., n), optional

    Examples
    --------
    >>> float(joint_cumulant([1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]))
    1.0
    """
    require_count("the number of variables", len(variables), most=MOST_ORDER)
    first = [next(i for i, other in enumerate(variables) if other is each) for each in variables]
    distinct = sorted(set(first))
    data = read_samples({f"variables[{i}]": variables[i] for i in distinct}, weights)
    return _tensor(cumulant_of_centred, data, tuple(map(distinct.index, first)))


def mean(samples: object, *, weights: object = None) -> Any:
    r"""The mean $\mu = \sum_n w_n x_n$. Arguments are as in `cumulant`.

    Examples
    --------
    >>> mean([[0, 0], [4, 8]], weights=[3, 1]).tolist()
    [1.0, 2.0]
    """
    return cumulant(samples, 1, weights=weights)


def covariance(samples: object, *, weights: object = None, standardized: bool = False) -> Any:
    r"""The matrix $E[(X - \mu)_a (X - \mu)_b]$; standardized, the correlation.

    Arguments are as in `cumulant`. It divides by n, like ``numpy.cov(..., bias=True)``.

    Examples
    --------
    >>> covariance([["0", "0"], ["1", "0"], ["0", "1"]]).tolist()
    [[2/9, -1/9], [-1/9, 2/9]]
    """
    return central_moment(samples, 2, weights=weights, standardized=standardized)


def coskewness(samples: object, *, weights: object = None, standardized: bool = False) -> Any:
    r"""The third central moment $E[(X - \mu)^{\otimes 3}] = \kappa_3$. Arguments are as in `cumulant`.

    Examples
    --------
    >>> coskewness(["0", "0", "3"])
    2
    """
    return central_moment(samples, 3, weights=weights, standardized=standardized)


def cokurtosis(samples: object, *, weights: object = None, standardized: bool = False) -> Any:
    r"""The fourth central moment $E[(X - \mu)^{\otimes 4}]$. Arguments are as in `cumulant`.

    Its excess over a Gaussian's is ``cumulant(samples, 4)``.

    Examples
    --------
    >>> cokurtosis(["-2", "2"], standardized=True)
    1
    """
    return central_moment(samples, 4, weights=weights, standardized=standardized)
