"""Sums of products, and linear systems, written with the primitives."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence

import numpy as np

from geomattn.errors import GeomattnError
from geomattn.exact import linear
from geomattn.program.moves import read_axes, require_known
from geomattn.program.operations import total
from geomattn.program.traced import Traced

# The most rows of a matrix that is inverted. If it depends on the input, each row costs about a digit.
MAX_VARYING_SYSTEM = 32
MAX_CONSTANT_SYSTEM = 128

Labels = list[Hashable]


def einsum(subscripts: str, operands: Sequence[Traced]) -> Traced:
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(operands):
        raise GeomattnError(f"einsum has {len(terms)} terms in {subscripts!r}, but {len(operands)} arrays.")
    factors = [(x, _labels(term, x.ndim)) for x, term in zip(operands, terms)]
    every = [label for _, labels in factors for label in labels]
    batch = len({label for label in every if isinstance(label, int)})
    if not arrow:
        output = "..." + "".join(sorted(c for c in every if isinstance(c, str) and every.count(c) == 1))
    kept = _labels(output, len(output.replace("...", "")) + batch)
    if len(set(kept)) < len(kept) or not set(kept) <= set(every):
        raise GeomattnError(f"the output of einsum's {subscripts!r} repeats a letter, or has one of its own.")
    result = contracted(factors, kept)
    if len(operands) == 1 and set(kept) == set(every):  # nothing is summed
        return result.taken_from(operands[0], lambda array: np.einsum(subscripts, array))
    return result


def _labels(term: str, ndim: int) -> Labels:
    """Letters, and for the axes under an ellipsis their places from its end."""
    before, dots, after = term.partition("...")
    count = ndim - len(before + after)
    if not re.fullmatch("[A-Za-z]*", before + after) or count < 0 or (count and not dots):
        raise GeomattnError(f"einsum's term {term!r} does not fit an array with {ndim} axes.")
    return [*before, *range(-count, 0), *after]


def tensordot(left: Traced, right: Traced, axes: object = 2) -> Traced:
    pair = (range(left.ndim - axes, left.ndim), range(axes)) if isinstance(axes, int) else axes
    ours, theirs = (read_axes(each, x.ndim) for each, x in zip(pair, (left, right), strict=True))  # type: ignore[call-overload]
    shared = dict(zip(theirs, ours, strict=True))
    first: Labels = list(range(left.ndim))
    second: Labels = [shared.get(axis, left.ndim + axis) for axis in range(right.ndim)]
    if any(left.shape[a] != right.shape[b] for b, a in shared.items()):
        raise GeomattnError(f"cannot contract shapes {left.shape} and {right.shape}: the inner sizes differ.")
    return contracted([(left, first), (right, second)], [a for a in first + second if a not in ours])


def dot(left: Traced, right: Traced) -> Traced:
    if not (left.ndim and right.ndim):
        return left * right
    return left @ right if right.ndim <= 2 else tensordot(left, right, (-1, -2))


def contracted(factors: Sequence[tuple[Traced, Labels]], kept: Labels) -> Traced:
    """The product of arrays with labelled axes, from the left, summed over the labels that are not kept."""
    (x, labels), *others = (_on_diagonals(*factor) for factor in factors)
    for place, (y, its) in enumerate(others):
        needed = [*kept, *(label for _, later in others[place + 1 :] for label in later)]
        x, labels = _pair(*_summed(x, labels, needed + its), *_summed(y, its, needed + labels), needed)
    result = _aligned(*_summed(x, labels, kept), kept)
    return result > 0.5 if all(x.is_boolean for x, _ in factors) and not result.is_boolean else result


def _on_diagonals(x: Traced, labels: Labels) -> tuple[Traced, Labels]:
    distinct = list(dict.fromkeys(labels))
    if distinct == labels:
        return x, labels
    sizes = dict(zip(labels, x.shape))
    if tuple(sizes[label] for label in labels) != x.shape:
        raise GeomattnError(f"a diagonal of shape {x.shape} runs over axes of different sizes.")
    require_known(x.shape, "to take a diagonal")
    grids = dict(zip(distinct, np.indices([sizes[label] for label in distinct], sparse=True)))
    return x[tuple(grids[label] for label in labels)], distinct


def _summed(x: Traced, labels: Labels, needed: Labels) -> tuple[Traced, Labels]:
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    return total(x, axes), [label for label in labels if label in needed]


def _aligned(x: Traced, labels: Labels, order: Labels) -> Traced:
    """With its axes in this order, and one of size 1 for each label that it lacks."""
    sizes = dict(zip(labels, x.shape))
    turned = x.transpose([labels.index(label) for label in order if label in labels])
    return turned.reshape([sizes.get(label, 1) for label in order])


def _pair(x: Traced, ours: Labels, y: Traced, theirs: Labels, needed: Labels) -> tuple[Traced, Labels]:
    """One summed label goes to a matrix product, which is where an arithmetic is fastest."""
    every = list(dict.fromkeys(ours + theirs))
    inner = [label for label in every if label not in needed][-1:]
    if not inner:
        return _aligned(x, ours, every) * _aligned(y, theirs, every), every
    row, column = ([a for a in own if a not in other][-1:] for own, other in ((ours, theirs), (theirs, ours)))
    batch = [label for label in every if label not in row + inner + column]
    if batch:
        row, column = row or [object()], column or [object()]
    result = _aligned(x, ours, batch + row + inner) @ _aligned(y, theirs, batch + inner + column)
    sizes = {label: size for label, size in zip(batch + row + column, result.shape) if label in every}
    return _summed(result.reshape(list(sizes.values())), list(sizes), needed)


def adjugate_and_determinant(matrix: Traced) -> tuple[Traced, Traced]:
    """By Faddeev and LeVerrier's recurrence, which has no pivot that could vanish at a regular point."""
    size = _side(matrix)
    if size > MAX_VARYING_SYSTEM:
        raise GeomattnError(
            f"a matrix of {size} rows is past the limit for an inverse: {MAX_VARYING_SYSTEM} if it varies, "
            f"and else {MAX_CONSTANT_SYSTEM}. Invert a constant one beforehand, and multiply by that."
        )
    adjugate, diagonal = matrix.like(np.eye(size)).broadcast_to(matrix.shape), np.arange(size)
    for count in range(1, size + 1):
        product = matrix @ adjugate if count > 1 else matrix
        coefficient = total(product[..., diagonal, diagonal], -1) / count
        if count < size:
            adjugate = coefficient[..., None, None] * np.eye(size) - product
    return adjugate, coefficient


def inverse(matrix: Traced) -> Traced:
    if matrix.constant is not None and matrix.ndim == 2 and _side(matrix) <= MAX_CONSTANT_SYSTEM:
        if (entries := linear.inverse(matrix.constant.exact)) is None:
            raise GeomattnError("the matrix is singular, so it has no inverse. Check its entries.")
        return matrix.like(entries)
    adjugate, determinant = adjugate_and_determinant(matrix)
    return adjugate / determinant[..., None, None]


def solve(matrix: Traced, right: Traced) -> Traced:
    return inverse(matrix) @ right


def _side(matrix: Traced) -> int:
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2] or not matrix.size:
        raise GeomattnError(
            f"only a square matrix has an inverse or a determinant, not shape {matrix.shape}."
        )
    require_known(matrix.shape[-1:], "an inverse or a determinant")
    return matrix.shape[-1]
