"""Expected tensor products, as matrix products over the distinct monomials."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from sympy.utilities.iterables import multiset_partitions

from geomattn.arrays import Array, is_exact
from geomattn.errors import GeomattnError

MOST_ORDER = 8
_MOST_ENTRIES = 2**27  # a gibibyte of floats
_MOST_EXACT_ENTRIES = 10**6
_CHUNK_ENTRIES = 2**17  # of monomials held at once, to stay in cache
_LEAST_CHUNK = 128  # samples; fewer would make the matrix products inefficient


def require_room(shape: Sequence[int], *, exact: bool) -> None:
    most = _MOST_EXACT_ENTRIES if exact else _MOST_ENTRIES
    if math.prod(shape) > most:
        raise GeomattnError(
            f"the result would have shape {tuple(shape)}, over the limit of {most:,} "
            f"{'exact ' if exact else ''}entries; lower the order, keep fewer variables or split the batch."
        )


def expected_product(variables: Sequence[Array], slots: tuple[int, ...], weights: Array) -> Array:
    """Σ_n w_n x_n ⊗ y_n ⊗ …, of the variables (*batch, n, d) that the two or more `slots` number.

    The slots are split in halves, so the sum over samples is one matrix product. A half that repeats a
    variable keeps each monomial once: 136 rather than 256 for two slots in 16 dimensions.
    """
    left, right = slots[: len(slots) // 2], slots[len(slots) // 2 :]
    (left_terms, left_layout), (right_terms, right_layout) = (_terms(variables, s) for s in (left, right))
    width = math.prod(weights.shape[:-1]) * right_terms.shape[1]
    step = max(_LEAST_CHUNK, _CHUNK_ENTRIES // width)
    total = np.zeros((*weights.shape[:-1], left_terms.shape[1], right_terms.shape[1]), dtype=weights.dtype)
    for start in range(0, weights.shape[-1], step):
        rows = {s: np.ascontiguousarray(variables[s][..., start : start + step, :].mT) for s in set(slots)}
        mass = weights[..., None, start : start + step]
        if left == right and not is_exact(mass):
            # A matrix times its own transpose takes half the work, and is exactly symmetric.
            half = _monomials(rows, left, left_terms, np.sqrt(mass))
            total += half @ half.mT
        else:
            total += _monomials(rows, left, left_terms, mass) @ _monomials(rows, right, right_terms, 1).mT
    return total[..., left_layout.reshape(left_layout.shape + (1,) * len(right)), right_layout]


def _terms(variables: Sequence[Array], slots: tuple[int, ...]) -> tuple[Array, Array]:
    """Component numbers (slots, monomials) of the distinct monomials, and which one each entry is."""
    shape = tuple(variables[slot].shape[-1] for slot in slots)
    components = np.indices(shape).reshape(len(slots), -1)
    for slot in set(slots):
        same = np.equal(slots, slot)
        components[same] = np.sort(components[same], axis=0)
    distinct, layout = np.unique(np.ravel_multi_index(tuple(components), shape), return_inverse=True)
    return np.array(np.unravel_index(distinct, shape)), layout.reshape(shape)


def _monomials(rows: dict[int, Array], slots: tuple[int, ...], terms: Array, factor: Array | int) -> Array:
    product = (rows[slots[0]] * factor).take(terms[0], axis=-2)
    for slot, components in zip(slots[1:], terms[1:]):
        product *= rows[slot].take(components, axis=-2)
    return product


def cumulant_of_centred(variables: Sequence[Array], slots: tuple[int, ...], weights: Array) -> Array:
    """κ = Σ over partitions of (−1)^(b−1) (b−1)! times the product of the b blocks' central moments."""
    moments: dict[tuple[int, ...], Array] = {}

    def moment(block: tuple[int, ...]) -> Array:
        key = tuple(slots[position] for position in block)
        if key not in moments:
            moments[key] = expected_product(variables, key, weights)
        return np.expand_dims(moments[key], [p - len(slots) for p in range(len(slots)) if p not in block])

    return np.asarray(
        sum(
            math.prod(map(moment, blocks), start=(-1) ** (len(blocks) - 1) * math.factorial(len(blocks) - 1))
            for blocks in _partitions(len(slots))
        )
    )


@cache
def _partitions(count: int) -> list[list[tuple[int, ...]]]:
    """Set partitions with no block of one, since a first central moment is zero."""
    return [list(map(tuple, blocks)) for blocks in multiset_partitions(count) if min(map(len, blocks)) > 1]
