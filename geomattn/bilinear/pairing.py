"""What a form does to vectors: scores, and lowering and raising an index."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from geomattn.arrays import Array, as_arrays, finish, require_shapes, vector
from geomattn.bilinear.metrics import metric_inverse


def _v_also_named(alias: str) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """Accept the keyword that `attn_tensors.bilinear` has for `v`."""

    def decorate(function: Callable[..., Array]) -> Callable[..., Array]:
        @functools.wraps(function)
        def call(*args: object, **keywords: object) -> Array:
            first = (keywords.pop(alias),) if alias in keywords else ()
            return function(*first, *args, **keywords)

        return call

    return decorate


def _applied(g: Array, v: Array) -> Array:
    """$g_{ab} v^b$ on converted arrays."""
    # With one form for the whole batch, this is a single matrix product.
    return v @ g.T if g.ndim == 2 else (g @ v[..., None])[..., 0]


def pair(u: Array, v: Array, g: Array) -> Array:
    """$u^a g_{ab} v^b$ on converted arrays."""
    return (u[..., None, :] @ _applied(g, v)[..., None])[..., 0, 0]


@_v_also_named("v_upper")
def lower_index(v: object, g: object) -> Array:
    """The covector $v_a = g_{ab} v^b$.

    Parameters
    ----------
    v : array, shape (..., d)
    g : array, shape (..., d, d)

    Examples
    --------
    >>> lower_index([1, 1], [[2, 0], [0, 3]]).tolist()
    [2.0, 3.0]
    """
    v, g = as_arrays(v=vector(v), g=g)
    require_shapes(g=(g, "d d"), v=(v, "d"))
    return finish(_applied(g, v))


@_v_also_named("v_lower")
def raise_index(v: object, g_inv: object) -> Array:
    """The vector $v^a = g^{ab} v_b$, given the inverse metric. `sharp` takes the metric itself.

    Parameters
    ----------
    v : array, shape (..., d)
    g_inv : array, shape (..., d, d)

    Examples
    --------
    >>> raise_index([2, 4], [[0.5, 0], [0, 0.25]]).tolist()
    [1.0, 1.0]
    """
    v, g_inv = as_arrays(v=vector(v), g_inv=g_inv)
    require_shapes(g_inv=(g_inv, "d d"), v=(v, "d"))
    return finish(_applied(g_inv, v))


def flat(v: object, g: object) -> Array:
    r"""The covector $v^\flat = g v$, which `sharp` undoes. Shapes are as in `lower_index`.

    Examples
    --------
    >>> flat(["x", "y"], [[2, 1], [1, 3]]).tolist()
    [2*x + y, x + 3*y]
    """
    return lower_index(v, g)


def sharp(v: object, g: object) -> Array:
    r"""The vector $v^\sharp = g^{-1} v$, which `flat` undoes. A singular g is refused.

    Examples
    --------
    >>> sharp(["2*x + y", "x + 3*y"], [[2, 1], [1, 3]]).tolist()
    [x, y]
    """
    v, form = as_arrays(v=vector(v), g=g)
    require_shapes(g=(form, "d d"), v=(v, "d"))
    # Floats go as they came, so that their own dtype decides what is singular.
    return finish(_applied(metric_inverse(form if form.dtype == object else g), v))


def bilinear_form(u: object, v: object, g: object) -> Any:
    """The score $u^a g_{ab} v^b$.

    Parameters
    ----------
    u, v : arrays, shape (..., d)
    g : array, shape (..., d, d)
        Any form; it need not be a metric.

    Returns
    -------
    scalar or array, shape (...)

    Examples
    --------
    >>> from geomattn.bilinear import scaled_euclidean_metric
    >>> bilinear_form([1, 2, 1], [2, 1, 0], scaled_euclidean_metric(3, exact=True))
    4*sqrt(3)/3
    """
    u, v, g = as_arrays(u=vector(u), v=vector(v), g=g)
    require_shapes(g=(g, "d d"), u=(u, "d"), v=(v, "d"))
    return finish(pair(u, v, g))


def bilinear_form_batch(Q: object, K: object, g: object) -> Array:
    """The scores $S^{ij} = Q^{ia} g_{ab} K^{jb}$ of every query with every key.

    Parameters
    ----------
    Q : array, shape (..., m, d)
    K : array, shape (..., n, d)
    g : array, shape (..., d, d)

    Returns
    -------
    array, shape (..., m, n)

    Examples
    --------
    >>> bilinear_form_batch([[1, 0]], [[1, 0], [0, 1]], [[1, 2], [3, 4]]).tolist()
    [[1.0, 2.0]]
    """
    Q, K, g = as_arrays(Q=Q, K=K, g=g)
    require_shapes(g=(g, "d d"), Q=(Q, "m d"), K=(K, "n d"))
    return finish(Q @ g @ K.mT)


def quadratic_form(v: object, g: object) -> Any:
    """The squared length $v^a g_{ab} v^b$, for v of shape (..., d) and g of shape (..., d, d).

    Examples
    --------
    >>> quadratic_form(["x", "y"], [[1, 2], [0, 1]])
    x**2 + 2*x*y + y**2
    """
    v, g = as_arrays(v=vector(v), g=g)
    require_shapes(g=(g, "d d"), v=(v, "d"))
    return finish(pair(v, v, g))
