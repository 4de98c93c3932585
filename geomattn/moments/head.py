"""A head's derivatives in the query, as cumulants under its own weights."""

from __future__ import annotations

import numpy as np

from geomattn.arrays import Array, apply, as_arrays, finish, is_exact, require_shapes, vector
from geomattn.bilinear.weights import attention_weights
from geomattn.moments.products import expected_product, require_room
from geomattn.moments.samples import Samples


def head_jacobian(
    keys: object, values: object, query: object, *, scale: object = None, metric: object = None
) -> Array:
    r"""The Jacobian $\partial y / \partial q = s \operatorname{Cov}_a(V, K g)$ of an ungated head.

    The head is $a = \operatorname{softmax}(s K g q)$, $y = V^T a$.

    Parameters
    ----------
    keys : array, shape (..., n, d)
    values : array, shape (..., n, m)
    query : array, shape (..., d)
    scale : scalar or array of shape (...), optional
        $s$, by default $1/\sqrt d$.
    metric : array, shape (..., d, d), optional
        $g$, by default the identity. It need not be symmetric.

    Returns
    -------
    array, shape (..., m, d)

    Examples
    --------
    >>> head_jacobian([[-1], [1]], [[0], [1]], [0], scale="s").tolist()
    [[s/2]]
    """
    return _derivative(keys, values, query, scale, metric, slots=(0, 1))


def head_hessian(
    keys: object, values: object, query: object, *, scale: object = None, metric: object = None
) -> Array:
    r"""The Hessian $\partial^2 y / \partial q^2 = s^2 \kappa_3(V, K g, K g)$, with shape (..., m, d, d).

    Arguments are as in `head_jacobian`.

    Examples
    --------
    >>> keys = [[1, 1], [1, -1], [-1, 1], [-1, -1]]
    >>> head_hessian(keys, [[1], [-1], [-1], [1]], [0, 0], scale="1").tolist()
    [[[0, 1], [1, 0]]]
    """
    return _derivative(keys, values, query, scale, metric, slots=(0, 1, 1))


def _derivative(
    keys: object, values: object, query: object, scale: object, metric: object, slots: tuple[int, ...]
) -> Array:
    keys, values, query, factor, form = as_arrays(
        keys=keys,
        values=values,
        query=vector(query),
        scale=1 if scale is None else scale,
        metric=1 if metric is None else metric,
    )
    batch = require_shapes(
        keys=(keys, "n d"),
        values=(values, "n m"),
        query=(query, "d"),
        scale=(factor, ""),
        metric=(form, "" if metric is None else "d d"),
    )
    size = keys.shape[-1]
    require_room((*batch, values.shape[-1], *[size] * (len(slots) - 1)), exact=is_exact(keys))
    if scale is None:
        factor = np.asarray(1 / apply("sqrt", factor * size))
    if not is_exact(keys):
        keys = keys - keys[..., :1, :]  # changes no weight, and keeps the digits of keys far from zero
    slopes = factor[..., None, None] * (keys if metric is None else keys @ form)
    weights = attention_weights(finish(slopes @ query[..., None])[..., 0])
    samples = Samples(
        [np.broadcast_to(x, batch + x.shape[-2:]) for x in (values, slopes)],
        np.broadcast_to(weights, batch + weights.shape[-1:]),
        scalar=[False, False],
    )
    # Up to the third order, a cumulant is the central moment.
    return finish(expected_product([samples.centre(0)[1], samples.centre(1)[1]], slots, samples.weights))
