"""Circles and lines beside their images under a Möbius map."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from geomattn.attention.mobius import Circle, Line, MobiusMap
from geomattn.errors import GeomattnError, import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_GRID = (-2, -1, 0, 1, 2)
_MARGIN = 1.25


def plot_mobius(
    f: MobiusMap,
    curves: Circle | Line | Iterable[Circle | Line] | None = None,
    *,
    extent: float | None = None,
) -> Figure:
    """Draw curves in the plane of $z$, and their exact images in the plane of $f(z)$, colour for colour.

    The fixed points are marked in both planes, the pole in the first and $f(\\infty)$ in the second.

    Parameters
    ----------
    f : MobiusMap
        With no symbols in it.
    curves : Circle, Line or a list of them, optional
        By default the lines of the integer grid from −2 to 2.
    extent : float, optional
        Show real and imaginary parts up to this size. By default each plane fits its curves and marks.

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> figure = plot_mobius(MobiusMap(2, "i", 1, 3), [Circle(0, 1), Line(0, 1)])
    >>> [ax.get_title() for ax in figure.axes]
    ['$z$', '$f(z)$']
    """
    if not isinstance(f, MobiusMap):
        raise GeomattnError(f"f must be a MobiusMap, but is {f!r:.60}. A head's maps are in head.maps.")
    if extent is not None and not (isinstance(extent, int | float) and 0 < extent < np.inf):
        raise GeomattnError(f"extent must be a positive number, but is {extent!r}.")
    if curves is None:
        curves = [Line(x, "i") for x in _GRID] + [Line(y * sympy.I, 1) for y in _GRID]
    curves = list(curves) if isinstance(curves, Iterable) else [curves]
    images = [f.image(curve) for curve in curves]
    parts = [*f.matrix, *(part for curve in curves for part in vars(curve).values())]
    if symbols := sorted({symbol.name for part in parts for symbol in part.free_symbols}):
        raise GeomattnError(f"a plot needs numbers, but the map or a curve holds {', '.join(symbols)}.")

    fixed = () if f.classify() == "identity" else f.fixed_points()
    figure, planes = import_extra("matplotlib.pyplot", "plot").subplots(
        1, 2, figsize=(9, 4.7), layout="constrained"
    )
    _draw_plane(planes[0], curves, {"fixed points": fixed, "pole": [f.pole]}, extent)
    _draw_plane(planes[1], images, {"fixed points": fixed, r"$f(\infty)$": [f(sympy.zoo)]}, extent)
    planes[0].set_title("$z$")
    planes[1].set_title("$f(z)$")
    return figure


def _draw_plane(ax: Axes, curves: list[Circle | Line], marks: dict[str, Any], extent: float | None) -> None:
    to_fit = []
    for index, curve in enumerate(curves):
        style: dict[str, Any] = {"color": f"C{index}", "linewidth": 1.3}
        if isinstance(curve, Circle):
            outline = complex(curve.center) + float(curve.radius) * np.exp(
                2j * np.pi * np.linspace(0, 1, 721)
            )
            ax.plot(outline.real, outline.imag, **style)
            to_fit.extend(outline)
        else:
            start, end = complex(curve.point), complex(curve.point + curve.direction)
            ax.axline((start.real, start.imag), (end.real, end.imag), **style)
            to_fit.append(start)
    for (label, points), marker in zip(marks.items(), "ox"):
        finite = [complex(point) for point in points if point is not sympy.zoo]
        if finite:
            ax.scatter(np.real(finite), np.imag(finite), marker=marker, color="black", label=label, zorder=3)
            ax.legend(fontsize="small", loc="upper right")
        to_fit.extend(finite)
    centre, half = (0j, extent) if extent else _window(np.array(to_fit or [0j]))
    ax.set(xlim=(centre.real - half, centre.real + half), ylim=(centre.imag - half, centre.imag + half))
    ax.set(xlabel="real part", ylabel="imaginary part", aspect="equal")


def _window(points: np.ndarray) -> tuple[complex, float]:
    """The centre and half the side of a square around the points."""
    low, high = (complex(pick(points.real), pick(points.imag)) for pick in (np.min, np.max))
    return (low + high) / 2, _MARGIN * max((high - low).real, (high - low).imag) / 2 or 1.0
