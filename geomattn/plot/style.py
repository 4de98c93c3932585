"""What the pictures share: a colour scale centred on zero, and text that stays text."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy
from sympy.printing.pretty.pretty_symbology import greek_unicode

from geomattn.arrays import as_floats
from geomattn.errors import GeomattnError, import_extra, suggestion

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
SCALES = ("auto", "linear", "log")
# A linear scale would leave most of a picture blank once its top is this many times the median.
_LINEAR_RANGE = 20
_MOST_DECADES = 4
_TITLE_WIDTH, _NOTE_WIDTH = 44, 56


def new_axes(count: int = 1, *, solid: bool = False) -> list[Any]:
    """A row of panels in a new figure."""
    figure, panels = import_extra("matplotlib.pyplot", "plot").subplots(
        1,
        count,
        figsize=(1.3 + 4.5 * count, 4.7),
        layout="constrained",
        squeeze=False,
        subplot_kw={"projection": "3d"} if solid else None,
    )
    if solid:  # the layout does not see all of a 3-D panel's labels
        figure.get_layout_engine().set(rect=(0.02, 0.04, 0.98, 0.93))
    return list(panels[0])


def check_axes(ax: Any, *, solid: bool = False) -> None:
    """Called first, so that a missing matplotlib is reported before any work."""
    kind = import_extra("matplotlib.axes", "plot").Axes
    if ax is not None and not (isinstance(ax, kind) and (ax.name == "3d") == solid):
        made = 'figure.add_subplot(projection="3d")' if solid else "figure.add_subplot()"
        raise GeomattnError(f"ax must be matplotlib axes from {made}, but got {ax!r:.60}.")


def symbol_text(symbol: sympy.Symbol) -> str:
    return greek_unicode.get(symbol.name, symbol.name)


def set_title(ax: Any, title: object, notes: Sequence[str]) -> None:
    """The title, and under it the notes in small type."""
    lines = textwrap.wrap("; ".join(notes), _NOTE_WIDTH)
    if lines:
        ax.annotate(
            "\n".join(lines),
            (0.5, 1),
            (0, 4),
            xycoords="axes fraction",
            textcoords="offset points",
            ha="center",
            va="bottom",
            size=9,
            color="0.3",
            **PLAIN,
        )
    if title is not None:
        text = "".join(c if c.isprintable() or c == "\n" else " " for c in str(title))
        wrapped = [
            textwrap.fill(line, _TITLE_WIDTH, max_lines=3, placeholder="…") for line in text.split("\n")
        ]
        heading = ax.set_title("\n".join(wrapped), y=1, pad=8 + 11 * len(lines), **PLAIN)
        heading.set_y(1)  # 3-D axes lower it


class Colours:
    """Red above zero, blue below it, and grey where there is no value."""

    def __init__(self, scale: str, limit: object) -> None:
        if not isinstance(scale, str) or scale not in SCALES:
            raise GeomattnError(f"there is no scale {scale!r}. {suggestion(scale, SCALES)}")
        if limit is not None and ((size := as_floats("limit", limit)).shape or size <= 0):
            raise GeomattnError(f"limit must be a positive number, but got {limit!r:.60}.")
        self._scale, self._limit = scale, None if limit is None else float(size)

    def fit(self, values: np.ndarray) -> None:
        """Choose the scale for these values. ``mappable`` then gives their colours."""
        matplotlib = import_extra("matplotlib", "plot")
        self._values = values[~np.isnan(values)]
        sizes = np.abs(self._values[np.isfinite(self._values) & (self._values != 0)])
        typical, top, largest = np.quantile(sizes, [0.5, 0.995, 1]) if sizes.size else (1.0, 1.0, 1.0)
        # A few cells beside a singularity must not set the scale, and a constant must not saturate it.
        top = top if largest > 2 * top else largest
        limit = self._limit or (1.5 * top if sizes.size and np.ptp(sizes) < 1e-6 * top else top)
        linear = 10 ** np.ceil(np.log10(max(typical / 10, limit / 10**_MOST_DECADES)))
        if self._scale == "log" or (self._scale == "auto" and limit > _LINEAR_RANGE * max(typical, linear)):
            norm = matplotlib.colors.SymLogNorm(min(linear, limit / 10), vmin=-limit, vmax=limit)
        else:
            norm = matplotlib.colors.Normalize(-limit, limit)
        palette = matplotlib.colormaps["RdBu_r"].resampled(255).with_extremes(bad="0.65")
        self.mappable = import_extra("matplotlib.cm", "plot").ScalarMappable(norm, palette)

    def add_bar(self, panels: Sequence[Any], label: str, **layout: Any) -> None:
        limit = self.mappable.norm.vmax
        below, above = (self._values < -limit).any(), (self._values > limit).any()
        extend = ("neither", "min", "max", "both")[int(below) + 2 * int(above)]
        bar = panels[0].figure.colorbar(self.mappable, ax=panels, label=label, extend=extend, **layout)
        if not self._values.any() and self._limit is None:
            bar.set_ticks([0])
