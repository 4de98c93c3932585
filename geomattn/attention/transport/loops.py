"""What a transport does to a vector that it carries around a closed loop."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy

from geomattn.arrays import as_arrays, elementwise, finish, is_exact, require_shapes
from geomattn.attention.transport.angles import tidied
from geomattn.errors import GeomattnError, WorkLimitError
from geomattn.program.constant import as_array

# Rotations that do not commute double the number of terms at every edge.
_MOST_TERMS_TO_TIDY = 16
_MOST_TERMS = 5000


def holonomy(transport: Callable[[Any, Any], object], loop: object) -> np.ndarray:
    r"""The product $P_{(N-1) \to 0} \cdots P_{1 \to 2} P_{0 \to 1}$ of the transports around a loop.

    Parameters
    ----------
    transport : callable
        ``transport(source, target)`` gives the matrix of one edge: a `PaTESO`, or your own function.
    loop : array
        The vertices in order; the last is joined to the first. Positions in the plane have shape
        ``(..., N, 2)``. Shape ``(N,)`` holds 1-D positions, or token numbers for your own function.

    Returns
    -------
    array of shape (..., d, d), exact if the edges are

    Raises
    ------
    WorkLimitError
        If an exact entry would pass 5,000 terms, as on a long loop of rotations that do not commute.

    Examples
    --------
    >>> from geomattn.attention.transport import PaTESO
    >>> rectangle = [[0, 0], ["w", 0], ["w", "h"], [0, "h"]]
    >>> holonomy(PaTESO(4, coupling="lambda"), rectangle)[:, 0].tolist()
    [cos(2*h*lambda*w), sin(2*h*lambda*w), 0, 0]
    """
    if not callable(transport):
        raise GeomattnError(
            f"transport must be a PaTESO or a function of (source, target), but is {transport!r}."
        )
    (points,) = as_arrays(loop=loop)
    if points.ndim == 0:
        raise GeomattnError(f"loop must be a list of vertices, but is {loop!r}.")
    if not is_exact(points):
        points = np.array(as_array(loop, "loop").tolist())  # Token numbers stay integers, to index with.
    vertices = list(points if points.ndim == 1 else np.moveaxis(points, -2, 0))
    edges = {
        f"the transport along edge {number}": transport(source, target)
        for number, (source, target) in enumerate(zip(vertices, [*vertices[1:], vertices[0]]))
    }
    matrices = as_arrays(exact=False, masked=(), **edges)
    require_shapes(**{name: (matrix, "d d") for name, matrix in zip(edges, matrices)})
    if is_exact(matrices[0]):
        return _exact_product(matrices)
    return functools.reduce(lambda product, edge: edge @ product, matrices)


def _exact_product(edges: list[np.ndarray]) -> np.ndarray:
    """Angles are added up as long as the entries stay short; after that the product is left as it is."""
    product, terms = edges[0], _terms(edges[0])
    # Lengths such as √(Δx² + Δy²) do not combine, and multiplying them out only makes the entries longer.
    powers = {power for edge in edges for entry in edge.flat for power in entry.atoms(sympy.Pow)}
    lengths = any(power.base.is_Add and power.free_symbols and not power.exp.is_Integer for power in powers)
    for count, edge in enumerate(edges[1:], 2):
        terms = _terms(edge) @ terms
        if terms.max() > _MOST_TERMS:
            raise WorkLimitError(
                f"after {count} edges an entry of the exact holonomy has {terms.max():,} terms, and the "
                f"limit is {_MOST_TERMS:,}. Give the loop and the transport as floats, or use fewer vertices."
            )
        product = edge @ product
        if terms.max() <= _MOST_TERMS_TO_TIDY and not lengths:
            product = tidied(product)
            terms = _terms(product)
    return product


def _terms(matrices: np.ndarray) -> np.ndarray:
    """How many terms with distinct sines and cosines each entry has."""

    def count(entry: sympy.Expr) -> int:
        return 0 if entry == 0 else max(1, len(entry.atoms(sympy.sin, sympy.cos)))

    return elementwise(count, matrices).astype(np.int64)


def signed_area(loop: object, /) -> Any:
    r"""The area $A = \frac12 \sum_n (x_n y_{n+1} - y_n x_{n+1})$ inside a loop, positive counterclockwise.

    Parameters
    ----------
    loop : array of shape (..., N, 2)

    Examples
    --------
    >>> signed_area([[0, 0], [0, "h"], ["w", 0]])
    -h*w/2
    """
    (points,) = as_arrays(loop=loop)
    require_shapes(loop=(points, "N 2"))
    # Measured from the first vertex, so that a small loop far from 0 keeps its digits.
    x, y = np.moveaxis(points - points[..., :1, :], -1, 0)
    area = (x * np.roll(y, -1, axis=-1) - y * np.roll(x, -1, axis=-1)).sum(axis=-1) / 2
    return finish(area)
