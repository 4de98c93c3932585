"""From scores to weights: temperature, entropy, free energy and the softmax Jacobian."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.special
import sympy

from geomattn.arrays import (
    Array,
    apply,
    as_arrays,
    elementwise,
    is_exact,
    require_shapes,
    rounding_unit,
    vector,
)
from geomattn.bilinear.signs import require_positive, signs, with_plain_zeros
from geomattn.errors import GeomattnError
from geomattn.program.constant import entry_name, first_index


def _boltzmann_factors(scores: object, temperature: object) -> tuple[Array, Array, Array]:
    """exp((scores − shift) / T), the shift and T; the last two with an axis of length 1 for the keys."""
    scores, temperature = as_arrays(scores=vector(scores), temperature=temperature, masked=["scores"])
    require_shapes(scores=(scores, "n"), temperature=(temperature, ""))
    require_positive("temperature", temperature)
    hidden = np.asarray(scores == (-sympy.oo if is_exact(scores) else -np.inf), dtype=bool)
    if (index := first_index(hidden.all(axis=-1))) is not None:
        raise GeomattnError(f"{entry_name('scores', index)} is all -inf; leave at least one key unmasked.")
    temperature = temperature[..., None]
    if is_exact(scores):
        factors = np.where(hidden, sympy.S.Zero, apply("exp", scores / temperature))
        return factors, np.zeros(1, dtype=int), temperature
    shift = scores.max(axis=-1, keepdims=True)
    with np.errstate(over="ignore"):
        return np.exp((scores - shift) / temperature), shift, temperature


def attention_weights(scores: object, *, temperature: object = 1) -> Array:
    r"""The weights $a_i = e^{s_i/T} / \sum_j e^{s_j/T}$, without overflow.

    Parameters
    ----------
    scores : array, shape (..., n)
        A score of ``-inf`` masks its key.
    temperature : scalar or array of shape (...)
        $T > 0$. A low one concentrates the weights; a high one evens them out.

    Examples
    --------
    >>> attention_weights(["0", "log(9)"], temperature=2).tolist()
    [1/4, 3/4]
    """
    factors, _, _ = _boltzmann_factors(scores, temperature)
    return factors / factors.sum(axis=-1, keepdims=True)


def free_energy(scores: object, *, temperature: object = 1) -> Any:
    r"""The free energy $F = -T \log \sum_i e^{s_i/T} = -\sum_i a_i s_i - T H(a)$.

    The arguments are those of `attention_weights`. The result has shape (...).

    Examples
    --------
    >>> free_energy(["0", "0"], temperature="T")
    -T*log(2)
    """
    factors, shift, temperature = _boltzmann_factors(scores, temperature)
    if is_exact(factors):
        log_sum = apply("log", factors.sum(axis=-1, keepdims=True))
    else:
        log_sum = np.log1p(_all_but_largest(factors))
    return (-shift - temperature * log_sum)[..., 0][()]


def _all_but_largest(terms: Array) -> Array:
    """The sum of the other terms, which the largest would round away."""
    return np.partition(terms, -1, axis=-1)[..., :-1].sum(axis=-1, keepdims=True)


def entropy(weights: object) -> Any:
    r"""The entropy $H = -\sum_i a_i \log a_i$ in nats, with $0 \log 0 = 0$.

    Parameters
    ----------
    weights : array, shape (..., n)
        Not negative, and summing to 1.

    Examples
    --------
    >>> entropy(["1/2", "1/2", "0"])
    log(2)
    """
    slack = max(4 * rounding_unit(weights), 1e-6)
    (weights,) = as_arrays(weights=vector(weights))
    require_shapes(weights=(weights, "n"))
    require_positive("weights", weights, or_zero=True)
    total = np.asarray(weights.sum(axis=-1))
    if (index := first_index(np.abs(signs(total - 1, slack)) == 1)) is not None:
        raise GeomattnError(
            f"{entry_name('weights', index)} sums to {total[index]}; expected 1. "
            "Turn scores into weights with attention_weights."
        )
    if is_exact(weights):
        terms = elementwise(lambda a: a if a == 0 else -a * sympy.log(a), with_plain_zeros(weights))
        return terms.sum(axis=-1)
    near_one = -weights * np.log1p(-np.minimum(_all_but_largest(weights), 0.25))
    return np.where(weights > 0.75, near_one, scipy.special.entr(weights)).sum(axis=-1)


def softmax_jacobian(scores: object, *, temperature: object = 1) -> Array:
    r"""The Jacobian $\partial a_i / \partial s_j = a_i (\delta_{ij} - a_j) / T$, with shape (..., n, n).

    The arguments are those of `attention_weights`.

    Examples
    --------
    >>> softmax_jacobian([0, 0]).tolist()
    [[0.25, -0.25], [-0.25, 0.25]]
    """
    factors, _, temperature = _boltzmann_factors(scores, temperature)
    weights = factors / factors.sum(axis=-1, keepdims=True)
    jacobian = -weights[..., :, None] * weights[..., None, :] / temperature[..., None]
    # Rows sum to zero. Taking the diagonal from that avoids 1 − a, which cancels in a saturated softmax.
    keys = np.arange(weights.shape[-1])
    jacobian[..., keys, keys] *= 0
    jacobian[..., keys, keys] = -jacobian.sum(axis=-1)
    return jacobian
