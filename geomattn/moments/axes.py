"""The shape of a covariance matrix: principal axes and the Mahalanobis ellipse."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
import sympy

from geomattn.arrays import Array, apply, as_arrays, finish, is_exact, require_shapes, vector
from geomattn.bilinear.signs import distinct, require_positive, sign, signs
from geomattn.bilinear.validity import require_metric
from geomattn.errors import GeomattnError
from geomattn.exact.linear import characteristic_polynomial, identity, null_space
from geomattn.exact.tidying import tidy
from geomattn.numeric.balancing import unit_rows

_POINTS_ON_ELLIPSE = 129


class PrincipalAxes(NamedTuple):
    r"""The result of `principal_axes`: the $\lambda_i$ and $e_i$ of $\Sigma = \sum_i \lambda_i e_i e_i^T$.

    Attributes
    ----------
    variances : array, shape (..., d)
        The largest first, as far as symbols allow them to be compared.
    directions : array, shape (..., d, d)
        Orthonormal, one to a row.

    Examples
    --------
    >>> principal_axes([[1, 0], [0, 4]]).directions.tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """

    variances: Array
    directions: Array


def principal_axes(covariance: object) -> PrincipalAxes:
    r"""The variances and directions in $\Sigma = \sum_i \lambda_i e_i e_i^T$.

    Parameters
    ----------
    covariance : array, shape (..., d, d)
        Symmetric and positive semi-definite. Exact input needs eigenvalues that square roots can
        express, as every 2 × 2 matrix has.

    Examples
    --------
    >>> principal_axes([["2", "1"], ["1", "2"]]).variances.tolist()
    [3, 1]
    """
    (matrix,) = as_arrays(covariance=covariance)
    batch = require_shapes(covariance=(matrix, "d d"))
    require_metric("covariance", covariance, matrix, singular=True)
    if not is_exact(matrix):
        values, vectors = np.linalg.eigh(matrix)
        return PrincipalAxes(np.maximum(values[..., ::-1], 0), unit_rows(vectors.mT[..., ::-1, :]))
    axes = PrincipalAxes(np.empty(matrix.shape[:-1], dtype=object), np.empty_like(matrix))
    for index in np.ndindex(batch):
        axes.variances[index], axes.directions[index] = _exact_axes(matrix[index])
    return axes


def _exact_axes(matrix: Array) -> tuple[list[sympy.Expr], list[Array]]:
    roots = sympy.roots(characteristic_polynomial(matrix), cubics=False, quartics=False)
    if sum(roots.values()) < len(matrix) or any(root.has(sympy.I) for root in roots):
        raise GeomattnError(
            "covariance has eigenvalues that square roots cannot express; pass floats instead."
        )
    variances, directions = [], []
    for root in sorted(distinct(roots), key=functools.cmp_to_key(_larger_first)):
        found: list[Array] = []
        for axis in null_space(matrix - root * identity(len(matrix))):
            axis = finish(axis - sum(other * (other @ axis) / (other @ other) for other in found))
            found.append(axis)
        variances += [root] * len(found)
        directions += [axis / sympy.sqrt(tidy(axis @ axis)) for axis in found]
    return variances, directions


def _larger_first(first: sympy.Expr, second: sympy.Expr) -> int:
    coefficient, rest = (second - first).expand().as_coeff_Mul()
    if rest.is_Pow and rest.exp == sympy.S.Half:  # real eigenvalues differ by a real root
        return int(sympy.sign(coefficient))
    return sign(second - first) or 0


def mahalanobis_ellipse(
    centre: object, covariance: object, *, radius: object = 1, angles: object = None
) -> Array:
    r"""Points $\mu + r L (\cos\theta, \sin\theta)$ at Mahalanobis distance r, where $L L^T = \Sigma$.

    A Gaussian has the mass $1 - e^{-r^2/2}$ inside. A singular covariance gives a segment.

    Parameters
    ----------
    centre : array, shape (..., 2)
    covariance : array, shape (..., 2, 2)
    radius : scalar or array of shape (...)
    angles : array, shape (m,), optional
        The values of $\theta$. By default 129 go once around, and the last point is the first.

    Returns
    -------
    array, shape (..., m, 2)

    Examples
    --------
    >>> mahalanobis_ellipse([0, 1], [[4, 0], [0, 9]], angles=["t"]).tolist()
    [[2*cos(t), 3*sin(t) + 1]]
    """
    turns = np.linspace(0, 2, _POINTS_ON_ELLIPSE) % 2
    centre, matrix, radius, theta = as_arrays(
        centre=vector(centre),
        covariance=covariance,
        radius=radius,
        angles=turns if angles is None else vector(angles),
    )
    if angles is None:
        theta = theta * (sympy.pi if is_exact(theta) else np.pi)
    require_shapes(centre=(centre, "2"), covariance=(matrix, "2 2"), radius=(radius, ""), angles=(theta, "m"))
    require_metric("covariance", covariance, matrix, singular=True)
    require_positive("radius", radius)
    across, mixed, up = (matrix[..., i, j, None] for i, j in ((0, 0), (0, 1), (1, 1)))
    width = apply("sqrt", across)
    shear = mixed / np.where(signs(width) == 0, 1, width)
    rest = up - shear**2
    height = apply("sqrt", finish(rest) if is_exact(rest) else np.maximum(rest, 0))
    cos, sin = apply("cos", theta), apply("sin", theta)
    offsets = np.stack([width * cos, shear * cos + height * sin], axis=-1)
    return centre[..., None, :] + radius[..., None, None] * offsets
