"""Three small distributions that a covariance matrix does not describe."""

from __future__ import annotations

import numpy as np
import sympy

from geomattn.arrays import Array, as_arrays, require_count

_ANSCOMBE_X = [10, 8, 13, 9, 11, 14, 6, 4, 12, 7, 5]
_ANSCOMBE = [
    (_ANSCOMBE_X, [8.04, 6.95, 7.58, 8.81, 8.33, 9.96, 7.24, 4.26, 10.84, 4.82, 5.68]),
    (_ANSCOMBE_X, [9.14, 8.14, 8.74, 8.77, 9.26, 8.10, 6.13, 3.10, 9.13, 7.26, 4.74]),
    (_ANSCOMBE_X, [7.46, 6.77, 12.74, 7.11, 7.81, 8.84, 6.08, 5.39, 8.15, 6.42, 5.73]),
    ([8, 8, 8, 8, 8, 8, 8, 19, 8, 8, 8], [6.58, 5.76, 7.71, 8.84, 8.47, 7.04, 5.25, 12.50, 5.56, 7.91, 6.89]),
]


def circle_points(count: int = 12, *, exact: bool = False) -> Array:
    r"""The points $(\cos 2\pi k/n, \sin 2\pi k/n)$, with shape (count, 2): uncorrelated, and dependent.

    Parameters
    ----------
    count : int
        From 3 to a million.
    exact : bool
        Give SymPy entries.

    Examples
    --------
    >>> circle_points(4).tolist()
    [[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0], [0.0, -1.0]]
    """
    count = require_count("count", count, least=3, most=10**6)
    if exact:
        angles = [2 * sympy.pi * k / count for k in range(count)]
        return np.array([[sympy.cos(angle), sympy.sin(angle)] for angle in angles], dtype=object)
    # Folding whole numbers into one quadrant makes coordinates that are equal come out as equal floats.
    phase = (4 * np.arange(count)[:, None] + [2 * count, count]) % (4 * count)
    return np.sin(np.pi / 2 * (count - np.abs(phase - 2 * count)) / count)


def anscombe_quartet(*, exact: bool = False) -> Array:
    """Four sets of 11 points, with shape (4, 11, 2), that share their second moments but not their third.

    The data are F. J. Anscombe's, from "Graphs in Statistical Analysis", The American Statistician 27 (1973).

    Parameters
    ----------
    exact : bool
        Give SymPy entries.

    Examples
    --------
    >>> anscombe_quartet()[0, 0].tolist()
    [10.0, 8.04]
    """
    return as_arrays(points=_ANSCOMBE, exact=exact)[0].mT


def xor_points(*, exact: bool = False) -> Array:
    """Bernstein's example: the rows $(x, y, xy)$ for signs x and y, pairwise but not mutually independent.

    Parameters
    ----------
    exact : bool
        Give SymPy entries.

    Examples
    --------
    >>> xor_points(exact=True).tolist()
    [[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]
    """
    return as_arrays(points=[(x, y, x * y) for x in (1, -1) for y in (1, -1)], exact=exact)[0]
