"""Metrics and forms: how to build, split and invert them."""

from __future__ import annotations

import numpy as np
import sympy

from geomattn.arrays import Array, apply, as_arrays, finish, is_exact, require_count, require_shapes, vector
from geomattn.bilinear.validity import default_tolerance, null_directions, show
from geomattn.errors import DegenerateMetricError
from geomattn.exact import linear
from geomattn.numeric.balancing import balance_form, first_dependent
from geomattn.program.constant import entry_name


def euclidean_metric(d: int, *, exact: bool = False) -> Array:
    r"""The metric $g_{ab} = \delta_{ab}$.

    Parameters
    ----------
    d : int
    exact : bool
        Give SymPy entries. A SymPy integer for `d` does the same.

    Examples
    --------
    >>> euclidean_metric(2).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    return scaled_euclidean_metric(d, 1, exact=exact)


def scaled_euclidean_metric(d: int, scale: object = None, *, exact: bool = False) -> Array:
    r"""The metric $g_{ab} = s\,\delta_{ab}$ of standard attention.

    Parameters
    ----------
    d : int
    scale : scalar or array of shape (...), optional
        The factor $s$, by default $1/\sqrt d$.
    exact : bool
        Give SymPy entries. An exact `d` or `scale` does the same.

    Examples
    --------
    >>> scaled_euclidean_metric(3, exact=True)[0, 0]
    sqrt(3)/3
    """
    size = require_count("d", d)
    dimension, factor = as_arrays(d=d, scale=1 if scale is None else scale, exact=exact)
    if scale is None:
        factor = np.asarray(1 / apply("sqrt", dimension))
    return diagonal_metric(np.repeat(factor[..., None], size, axis=-1))


def diagonal_metric(diag: object) -> Array:
    r"""The form $g_{ab} = w_a \delta_{ab}$, a metric if every $w_a > 0$.

    Parameters
    ----------
    diag : array, shape (..., d)

    Examples
    --------
    >>> diagonal_metric([1, 4]).tolist()
    [[1.0, 0.0], [0.0, 4.0]]
    """
    (diag,) = as_arrays(diag=vector(diag))
    require_shapes(diag=(diag, "d"))
    return np.where(
        np.eye(diag.shape[-1], dtype=bool), diag[..., None], sympy.S.Zero if is_exact(diag) else 0
    )


def learned_metric(W: object) -> Array:
    """The form $g = W^T W$: semi-definite always, a metric only if W has independent columns.

    Parameters
    ----------
    W : array, shape (..., r, d)

    Examples
    --------
    >>> learned_metric([[1, 2]]).tolist()
    [[1.0, 2.0], [2.0, 4.0]]
    """
    (W,) = as_arrays(W=W)
    require_shapes(W=(W, "r d"))
    return finish(W.mT @ W)


def head_form(W_Q: object, W_K: object, *, scale: object = 1) -> Array:
    r"""The form $s\,W_Q W_K^T$ with which a head scores two tokens. It is rarely symmetric or invertible.

    Parameters
    ----------
    W_Q, W_K : arrays, shape (..., model, head)
        Projections with $q = x W_Q$ and $k = x W_K$. Transpose the weight of a ``torch.nn.Linear``.
    scale : scalar or array of shape (...)

    Examples
    --------
    >>> head_form([[1], [0]], [[0], [1]]).tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    W_Q, W_K, scale = as_arrays(W_Q=W_Q, W_K=W_K, scale=scale)
    require_shapes(W_Q=(W_Q, "model head"), W_K=(W_K, "model head"), scale=(scale, ""))
    return finish(scale[..., None, None] * (W_Q @ W_K.mT))


def symmetric_part(g: object) -> Array:
    """The part $(g + g^T)/2$ of a form of shape (..., d, d), which alone decides $v^T g v$.

    Examples
    --------
    >>> symmetric_part([[1, 2], [0, 1]]).tolist()
    [[1.0, 1.0], [1.0, 1.0]]
    """
    g = _square(g)
    return finish((g + g.mT) / 2)


def antisymmetric_part(g: object) -> Array:
    """The part $(g - g^T)/2$ of a form of shape (..., d, d), which tells the query from the key.

    Examples
    --------
    >>> antisymmetric_part([[1, 2], [0, 1]]).tolist()
    [[0.0, 1.0], [-1.0, 0.0]]
    """
    g = _square(g)
    return finish((g - g.mT) / 2)


def metric_inverse(g: object) -> Array:
    r"""The inverse $g^{ab}$, with $g^{ac} g_{cb} = \delta^a_b$.

    Parameters
    ----------
    g : array, shape (..., d, d)
        Any invertible form.

    Raises
    ------
    DegenerateMetricError
        If g is singular, to within rounding for floats. The message names a null direction.

    Examples
    --------
    >>> metric_inverse([["2/9", "-1/9"], ["-1/9", "2/9"]]).tolist()
    [[6, 3], [3, 6]]
    """
    form = _square(g)
    tolerance = default_tolerance(g, form)
    if is_exact(form):
        inverse = np.empty_like(form)
        for each in np.ndindex(form.shape[:-2]):
            if (found := linear.inverse(form[each])) is None:
                raise _singular(form, each, tolerance)
            inverse[each] = found
        return inverse
    balanced, scale = balance_form(form)
    if (index := first_dependent(balanced, tolerance)) is not None:
        raise _singular(form, index, tolerance)
    inverse = np.linalg.inv(balanced) / scale[..., :, None] / scale[..., None, :]
    symmetric = (form == form.mT).all(axis=(-2, -1), keepdims=True)
    return np.where(symmetric, (inverse + inverse.mT) / 2, inverse)


def _singular(form: Array, index: tuple[int, ...], tolerance: float) -> DegenerateMetricError:
    null = null_directions(form[index], tolerance)
    size = form.shape[-1]
    return DegenerateMetricError(
        f"{entry_name('g', index)} has no inverse: its rank is {size - len(null)} of {size}, and it sends "
        f"{show(null[-1])} to zero. Drop that direction, or add a multiple of the identity."
    )


def _square(g: object) -> Array:
    (g,) = as_arrays(g=g)
    require_shapes(g=(g, "d d"))
    return g
