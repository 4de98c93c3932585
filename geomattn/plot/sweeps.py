"""Curvature at a few points, against a parameter such as gate strength, or against depth."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from geomattn.arrays import as_floats, require_count
from geomattn.errors import DegenerateMetricError, GeomattnError
from geomattn.geometry.domain import find_symbol
from geomattn.geometry.manifold import Manifold
from geomattn.geometry.setting import Parameters
from geomattn.plot.style import PLAIN, check_axes, new_axes, set_title, symbol_text
from geomattn.plot.values import LABELS, Sampler
from geomattn.plot.window import parameter_text, read_place
from geomattn.progress import progress

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STRENGTHS = np.arange(41) / 40


def against_parameter(
    manifold: Manifold,
    parameter: object,
    values: object = None,
    *,
    at: object = None,
    parameters: Parameters = None,
    quantity: str = "scalar_curvature",
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    r"""Draw the curvature $R(x; \alpha)$ against a parameter $\alpha$, such as a gate's strength.

    Parameters
    ----------
    manifold
    parameter
        The name of one of its parameters.
    values
        Where to evaluate; by default 41 values from 0 to 1.
    at
        One point $x$, or a list of points with a line for each; the origin if the domain allows.
    parameters
        Values for the other parameters.
    quantity, title, ax
        As for `curvature`. A sectional curvature is that of the first two coordinates.

    Examples
    --------
    >>> import geomattn as ga
    >>> M = ga.output_manifold(["u", "v", "alpha*u*v"], "u v")
    >>> against_parameter(M, "alpha", [0, 1, 2]).axes[0].lines[0].get_ydata()
    array([ 0., -2., -8.])
    """
    check_axes(ax)
    if not isinstance(manifold, Manifold):
        raise GeomattnError(f"expected a Manifold with a parameter, but got {manifold!r:.60}.")
    manifold = manifold.subs(parameters)
    symbol = find_symbol(parameter, manifold.parameters, "parameter")
    steps = _STRENGTHS if values is None else as_floats("values", values)
    if steps.ndim != 1 or not steps.size:
        raise GeomattnError(f"values must be a list of numbers, but got {values!r:.60}.")
    lines, notes = _sweep(lambda x: manifold.subs({symbol: x}), steps.tolist(), at, quantity, symbol)
    ax = ax or new_axes()[0]
    for label, curvatures in lines:
        ax.plot(steps, curvatures, marker="o", ms=2.5, label=label)
    ax.axhline(0, color="0.6", linewidth=0.8, zorder=0)
    return _finish(ax, symbol_text(symbol), LABELS[quantity], title, notes)


def against_depth(
    build: Callable[[int], Manifold],
    depths: Iterable[int] = (1, 2, 4, 8, 16, 32),
    *,
    at: object = None,
    quantity: str = "scalar_curvature",
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    r"""Draw $|R|$ against the number of layers $L$, on logarithmic axes.

    The legend gives the exponent $p$ of $|R| \propto L^p$ between the last two depths. A hollow marker is
    a negative value. If any value is zero, $R$ is drawn with its sign on a linear axis.

    Parameters
    ----------
    build
        ``build(L)`` gives the manifold of a stack of L layers.
    depths
        The values of L.
    at, quantity, title, ax
        As for `against_parameter`.

    Examples
    --------
    >>> import geomattn as ga
    >>> figure = against_depth(lambda L: ga.output_manifold(["u", "v", f"{L}*u*v"], "u v"), [1, 2, 4])
    >>> figure.axes[0].lines[0].get_label()
    'at (0, 0): final slope 2.00'
    """
    check_axes(ax)
    counts = sorted({require_count("a depth", depth) for depth in depths}) if np.iterable(depths) else []
    if not (callable(build) and counts):
        raise GeomattnError(
            "against_depth needs a function from a depth to a Manifold, and a list of depths, but got "
            f"{build!r:.60} and {depths!r:.60}."
        )
    lines, notes = _sweep(build, counts, at, quantity)
    ax = ax or new_axes()[0]
    logarithmic = all(curvatures.all() for _, curvatures in lines)
    for label, curvatures in lines:
        heights = np.abs(curvatures) if logarithmic else curvatures
        if len(counts) > 1 and curvatures[-1] * curvatures[-2] > 0:
            slope = np.log(curvatures[-1] / curvatures[-2]) / np.log(counts[-1] / counts[-2])
            label += f": final slope {slope:.2f}"
        (line,) = ax.plot(counts, heights, marker="o", label=label)
        hollow = heights > curvatures
        ax.scatter(np.array(counts)[hollow], heights[hollow], s=14, color="white", zorder=line.zorder + 1)
    if logarithmic and any((curvatures < 0).any() for _, curvatures in lines):
        notes.append("hollow: negative")
    ax.set(xscale="log", yscale="log" if logarithmic else "linear")
    ticks = counts if len(counts) <= 10 else np.unique(np.geomspace(counts[0], counts[-1], 7).round())
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set_xticks([], minor=True)
    return _finish(ax, "layers L", f"|{LABELS[quantity]}|" if logarithmic else LABELS[quantity], title, notes)


def _sweep(
    build: Callable[[Any], Manifold], steps: Sequence[Any], at: object, quantity: str, swept: object = None
) -> tuple[list[tuple[str, np.ndarray]], list[str]]:
    """A label and the curvatures for each point, and notes for the title."""
    first = next(iter(at), None) if np.iterable(at) and not isinstance(at, Mapping) else None
    places: Any = at if np.iterable(first) and not isinstance(first, str) else [at]
    table = np.full((len(places), len(steps)), np.nan)
    reduced = False
    for column, step in enumerate(progress(steps, "manifolds")):
        try:
            sampler = Sampler(build(step), quantity, None)
        except DegenerateMetricError:
            continue
        points = np.array([read_place(sampler, place) for place in places])
        table[:, column] = sampler(points)
        reduced |= sampler.is_reduced
    if np.isnan(table).all():
        raise GeomattnError("the metric is singular there at every step. Choose another point for at.")
    labels = [
        ", ".join([f"{x:.4g}" for x in point[:4]] + (["…"] if len(point) > 4 else [])) for point in points
    ]
    notes = [
        parameter_text(sampler, but=swept),
        "of the image, where the rank drops" if reduced else "",
        "gaps: singular" if np.isnan(table).any() else "",
    ]
    return [(f"at ({label})", row) for label, row in zip(labels, table)], [note for note in notes if note]


def _finish(ax: Any, across: str, up: str, title: str | None, notes: list[str]) -> Figure:
    ax.set_xlabel(across, **PLAIN)
    ax.set_ylabel(up)
    ax.legend(fontsize="small")
    set_title(ax, title, notes)
    return ax.figure
