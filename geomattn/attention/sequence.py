"""Sums over runs of tokens, and checks on their shapes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence

import numpy as np

from geomattn.errors import GeomattnError
from geomattn.program.moves import Shape
from geomattn.program.traced import Traced


def key_tokens(token: Traced, context: Traced | None, attended: np.ndarray) -> list[Traced]:
    """The runs of rows that offer keys and values: the context, and the moving token unless it is masked."""
    runs = [] if context is None else [context]
    return [*runs, token[..., None, :]] if attended[-1] else runs


def mix(weights: Traced, values: Sequence[Traced]) -> Traced:
    """``weights @ values`` with the rows of values in pieces, so that a batch shares one fixed context."""
    ends = np.cumsum([piece.shape[-2] for piece in values])
    products = (weights[..., end - piece.shape[-2] : end] @ piece for end, piece in zip(ends, values))
    return total(products)


def total(terms: Iterable[Traced]) -> Traced:
    """The sum of one or more traced arrays."""
    return functools.reduce(operator.add, terms)


def require_tokens(shape: Shape, name: str, size: int) -> None:
    """Check for the shape (..., n, size), with at least one token."""
    if len(shape) < 2 or shape[-1] != size or not shape[-2]:
        raise GeomattnError(
            f"{name} has shape {shape}, but must have shape (..., n, {size}), a row to a token."
        )


def check_input(x: Traced, size: int, name: str, owner: str) -> None:
    if x.shape[-1:] != (size,):
        raise GeomattnError(
            f"{name} has shape {x.shape}, but to match {owner} its last axis must have size {size}. "
            f"A manifold needs {size} coordinates, or directions with {size} columns."
        )
