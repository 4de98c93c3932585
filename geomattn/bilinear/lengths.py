"""Lengths, angles and distances under a metric."""

from __future__ import annotations

from typing import Any

import numpy as np
import sympy

from geomattn.arrays import Array, apply, as_arrays, elementwise, finish, is_exact, require_shapes, vector
from geomattn.bilinear.metrics import metric_inverse
from geomattn.bilinear.pairing import pair
from geomattn.bilinear.signs import signs
from geomattn.bilinear.validity import require_metric
from geomattn.errors import GeomattnError
from geomattn.program.constant import entry_name, first_index


def _length(v: Array, g: Array) -> Array:
    if is_exact(v):
        return apply("sqrt", finish(pair(v, v, g)))
    # Dividing by a power of two first keeps the square in range, at no cost in rounding.
    unit = np.ldexp(0.5, np.frexp(np.abs(v).max(axis=-1))[1])
    v = v / unit[..., None]
    return np.asarray(unit * np.sqrt(np.maximum(pair(v, v, g), 0)))


def length(v: object, g: object) -> Any:
    r"""The length $\|v\| = \sqrt{v^a g_{ab} v^b}$.

    Parameters
    ----------
    v : array, shape (..., d)
    g : array, shape (..., d, d)
        Symmetric and positive semi-definite.

    Examples
    --------
    >>> float(length([3, 2], [[1, 0], [0, 4]]))
    5.0
    """
    v, form = as_arrays(v=vector(v), g=g)
    require_shapes(g=(form, "d d"), v=(v, "d"))
    require_metric("g", g, form, singular=True)
    return _length(v, form)[()]


def angle(u: object, v: object, g: object) -> Any:
    r"""The angle $\theta \in [0, \pi]$ with $\cos\theta = u^a g_{ab} v^b / (\|u\| \|v\|)$.

    Parameters
    ----------
    u, v : arrays, shape (..., d)
        Of nonzero length.
    g : array, shape (..., d, d)
        Symmetric and positive semi-definite.

    Examples
    --------
    >>> angle([1, 0], [0, 1], [["2", "1"], ["1", "2"]])
    pi/3
    """
    u, v, form = as_arrays(u=vector(u), v=vector(v), g=g)
    require_shapes(g=(form, "d d"), u=(u, "d"), v=(v, "d"))
    require_metric("g", g, form, singular=True)
    u_length, v_length = _length(u, form), _length(v, form)
    for name, lengths in (("u", u_length), ("v", v_length)):
        if (index := first_index(signs(lengths) == 0)) is not None:
            raise GeomattnError(
                f"{entry_name(name, index)} has length 0 under g, so it makes no angle; "
                "pass vectors of nonzero length."
            )
    if is_exact(form):
        return elementwise(sympy.acos, finish(pair(u, v, form)) / (u_length * v_length))[()]
    # The arccosine would lose half the digits near 0 and π.
    u, v = u / u_length[..., None], v / v_length[..., None]
    return 2 * np.arctan2(_length(u - v, form), _length(u + v, form))


def mahalanobis_distance(x: object, y: object, covariance: object) -> Any:
    r"""The distance $\sqrt{(x - y)^T \Sigma^{-1} (x - y)}$.

    Parameters
    ----------
    x, y : arrays, shape (..., d)
    covariance : array, shape (..., d, d)
        $\Sigma$ itself, not its inverse. Symmetric and positive definite.

    Examples
    --------
    >>> mahalanobis_distance([2, 3], [0, 0], [["4", "0"], ["0", "9"]])
    sqrt(2)
    """
    x, y, form = as_arrays(x=vector(x), y=vector(y), covariance=covariance)
    require_shapes(covariance=(form, "d d"), x=(x, "d"), y=(y, "d"))
    require_metric("covariance", covariance, form)
    return _length(x - y, metric_inverse(form))[()]
