"""A layer-by-head picture of a scan."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from geomattn.errors import import_extra
from geomattn.models.scan_schema import CURVATURES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure

_OVER_DECADES = ("condition", "output_size", "area_element", "second_form_squared")


def heat_map(
    model: str,
    numbers: Sequence[int],
    quantity: str,
    values: np.ndarray,
    subtitle: str,
    ax: Axes | None,
    *,
    signed: bool,
) -> Figure | SubFigure:
    """``values`` has a row for each layer, and ``numbers`` holds the model's number for each."""
    matplotlib = import_extra("matplotlib", "plot")
    pyplot = import_extra("matplotlib.pyplot", "plot")
    layers, heads = values.shape
    if ax is None:
        size = (min(14, max(5.5, 2.5 + 0.35 * heads)), min(14, max(3, 1.6 + 0.28 * layers)))
        ax = pyplot.subplots(figsize=size, layout="constrained")[1]

    colours, scale, extend = "viridis", None, "neither"
    label = quantity.replace("_", " ")
    label = f"curvature, {label}" if quantity.startswith("frozen") else label
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if quantity in CURVATURES and signed:
        # Curvature spans many decades in either sign, and one saturated head must not set the scale.
        linear, limit = np.quantile(sizes, [0.2, 0.95]) if sizes.size else (1.0, 1.0)
        linear = 10 ** np.floor(np.log10(linear))
        colours, scale = "RdBu_r", matplotlib.colors.SymLogNorm(linear, vmin=-limit, vmax=limit)
        extend = "both"
    elif quantity in CURVATURES:
        least, most = np.quantile(sizes, [0, 0.95], method="higher") if sizes.size else (1.0, 1.0)
        extend = "max" if (sizes > most).any() else "neither"
        # Linear below the smallest size, since a logarithm would paint a flat head as NaN.
        lowest = 0.0 if least == most or (values == 0).any() else least
        scale = matplotlib.colors.SymLogNorm(10 ** np.floor(np.log10(least)), vmin=lowest, vmax=most)
        label = f"|{label}|"
    elif quantity in _OVER_DECADES and sizes.size:
        least = sizes.min()  # Linear below it, if a logarithm would paint a zero as NaN.
        scale = matplotlib.colors.SymLogNorm(least) if (values == 0).any() else matplotlib.colors.LogNorm()
    palette = matplotlib.colormaps[colours].with_extremes(bad="0.6")
    image = ax.imshow(values, cmap=palette, norm=scale, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, extend=extend, label=label)
    ax.set_xticks(range(0, heads, 1 + heads // 33))
    ax.set_yticks(range(layers), map(str, numbers))
    ax.set(xlabel="head", ylabel="layer")
    note = "; grey is NaN" if np.isnan(values).any() else ""
    name = model if len(model) <= 40 else f"…{model[-39:]}"
    ax.set_title(f"{name}\n{subtitle}{note}", parse_math=False, usetex=False)
    return ax.figure
