"""The finite-difference proxy that is often reported as curvature."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from geomattn.arrays import as_floats, require_shapes
from geomattn.errors import GeomattnError

_MOST_COORDINATES_BY_DEFAULT = 32


def curvature_proxy(
    function: Callable[[np.ndarray], ArrayLike],
    points: ArrayLike,
    *,
    step: float = 0.01,
    directions: ArrayLike | None = None,
    vectorized: bool = False,
) -> np.ndarray:
    r"""The size of a function's second differences. This is a proxy, and not the intrinsic curvature.

    It is the mean over unit directions $v$ of $\|\mu(x + hv) - 2\mu(x) + \mu(x - hv)\| / h^2$. It is zero
    for an affine map, but positive on a cylinder and on a plane in curved coordinates, which are both flat.

    Parameters
    ----------
    function : callable
        From a float64 array of shape (n,) to an array of any shape, which is read as a vector μ.
    points : array_like, shape (..., n)
    step : float
        h. Rounding adds about ε‖μ‖/h² to the result, so a float32 function needs a large step.
    directions : array_like, shape (k, n), optional
        They are scaled to unit length. The default, for n up to 32, is the axes and the diagonals
        between each pair of them.
    vectorized : bool
        Whether ``function`` takes shape (points, n) and returns one row for each point.

    Returns
    -------
    ndarray, shape (...)

    Examples
    --------
    >>> import numpy as np
    >>> cylinder = lambda x: [np.cos(x[0]), np.sin(x[0]), x[1]]
    >>> print(curvature_proxy(cylinder, [0.3, 0.0]).round(4))
    0.5
    """
    if not callable(function):
        raise GeomattnError(f"function is a {type(function).__name__}; expected a callable, before points.")
    if not isinstance(step, Real) or not 0 < float(step) < math.inf:
        raise GeomattnError(f"step is {step!r}; expected a finite number above 0.")
    located = as_floats("points", points)
    batch = require_shapes(points=(located, "n"))
    rows = located.reshape(-1, located.shape[-1])
    units = _unit_directions(directions, rows.shape[1])
    if (np.spacing(np.abs(rows)) > 1e-3 * step).any():
        raise GeomattnError(f"step is {step!r}, which is lost in the rounding of the points; raise it.")

    def values(at: np.ndarray) -> np.ndarray:
        outputs = function(at) if vectorized else [_numbers(function(x)) for x in at]
        array = _numbers(outputs)
        if array.shape[:1] != at.shape[:1]:
            raise GeomattnError(
                f"function returned shape {array.shape} for {len(at)} points; expected one row for each. "
                "Drop vectorized=True if it takes one point."
            )
        return array.reshape(len(at), -1)

    centre = values(rows.copy())
    differences = (values(rows + step * v) - 2 * centre + values(rows - step * v) for v in units)
    sizes = np.mean([np.linalg.norm(difference, axis=1) for difference in differences], axis=0)
    return (sizes / step**2).reshape(batch)[()]


def _numbers(value: object) -> np.ndarray:
    """A copy, since a function may write its next value into the same array."""
    return as_floats("the function's value", value).copy()


def _unit_directions(directions: ArrayLike | None, dimension: int) -> np.ndarray:
    if directions is None:
        if dimension > _MOST_COORDINATES_BY_DEFAULT:
            raise GeomattnError(
                f"points have {dimension} coordinates, and the default directions stop at "
                f"{_MOST_COORDINATES_BY_DEFAULT}. Pass directions, of shape (k, {dimension})."
            )
        axes = np.eye(dimension)
        directions = [*axes, *(a + sign * b for a, b in itertools.combinations(axes, 2) for sign in (1, -1))]
    vectors = as_floats("directions", directions)
    if vectors.shape[1:] != (dimension,):
        raise GeomattnError(f"directions has shape {vectors.shape}; expected (k, {dimension}).")
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not lengths.all():
        raise GeomattnError(f"directions[{lengths.argmin()}] is zero; expected a direction.")
    return vectors / lengths
