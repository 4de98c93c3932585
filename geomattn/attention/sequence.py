"""Attention over a whole sequence, or over a context and one moving token, on traced arrays."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from geomattn import ops
from geomattn.errors import GeomattnError
from geomattn.program.traced import Traced


def softmax_rows(scores: Traced, *, causal: bool) -> Traced:
    """Weights from scores of shape (..., n, n). With ``causal``, token m sees only tokens up to m."""
    if not isinstance(causal, bool | np.bool_):
        raise GeomattnError(f"causal must be True or False, but is {causal!r}.")
    return ops.softmax(scores, mask=np.tri(scores.shape[-1], dtype=bool) if causal else None)


def mix(weights: Traced, values: Sequence[Traced]) -> Traced:
    """``weights @ values`` with the rows of values in pieces, so that a batch shares one fixed context."""
    ends = np.cumsum([piece.shape[-2] for piece in values])
    products = (weights[..., end - piece.shape[-2] : end] @ piece for end, piece in zip(ends, values))
    return total(products)


def total(terms: Iterable[Traced]) -> Traced:
    """The sum of one or more traced arrays."""
    return functools.reduce(operator.add, terms)


def require_tokens(array: Any, name: str, size: int) -> None:
    """Check for the shape (..., n, size), with at least one token."""
    if array.ndim < 2 or array.shape[-1] != size or not array.shape[-2]:
        raise GeomattnError(
            f"{name} has shape {array.shape}, but must have shape (..., n, {size}), a row to a token."
        )
