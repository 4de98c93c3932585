"""Samples in a plane, with their Mahalanobis ellipses and principal axes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from geomattn.arrays import as_floats
from geomattn.errors import GeomattnError, import_extra
from geomattn.moments import covariance, mahalanobis_ellipse, mean, principal_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKER_AREA = 24


def plot_ellipse(
    samples: object, *, weights: object = None, radii: object = (1, 2), ax: Axes | None = None
) -> Axes:
    r"""Draw samples, the ellipses $(x - \mu)^T \Sigma^{-1} (x - \mu) = r^2$ and the principal axes.

    Each axis runs one standard deviation from the mean.

    Parameters
    ----------
    samples : array of numbers, shape (n, 2)
    weights : array, shape (n,), optional
        They also set the markers' areas.
    radii : number or sequence of numbers
        The Mahalanobis distances r to draw.
    ax : matplotlib Axes, optional
        Where to draw; a new figure by default.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> ax = plot_ellipse([[0, 0], [2, 1], [1, 2], [3, 3]], radii=1)
    >>> [line.get_label() for line in ax.lines][:2]
    ['distance 1', 'principal axes']
    """
    points = as_floats("samples", samples)
    mass = np.ones(points.shape[:1]) if weights is None else as_floats("weights", weights)
    if points.shape[1:] != (2,) or mass.shape != points.shape[:1]:
        raise GeomattnError(
            f"samples has shape {points.shape} and weights {mass.shape}; expected (n, 2) and (n,). "
            "Pick two columns, and draw a batch one member at a time."
        )
    radii = as_floats("radii", radii).ravel()
    centre, spread = mean(points, weights=mass), covariance(points, weights=mass)
    outlines = mahalanobis_ellipse(centre, spread, radius=radii)
    variances, directions = principal_axes(spread)
    tips = centre + np.sqrt(variances)[:, None] * directions

    if ax is None:
        ax = import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    ax.scatter(points[:, 0], points[:, 1], s=_MARKER_AREA * mass / mass.max(), color="0.45", linewidths=0)
    for radius, outline in zip(radii, outlines):
        ax.plot(*outline.T, label=f"distance {radius:g}")
    ax.plot(*np.array([tips[0], centre, tips[1]]).T, color="black", label="principal axes")
    ax.set_aspect("equal")  # or the axes would not look perpendicular
    ax.legend(fontsize="small")
    return ax
