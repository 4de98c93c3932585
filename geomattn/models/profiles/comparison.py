"""Two profiles side by side, and their figure."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from geomattn.errors import import_extra
from geomattn.models.heatmap import heat_map
from geomattn.models.profiles.tables import as_frame, comparison_columns
from geomattn.models.profiles.tally import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from geomattn.models.profiles.summary import Profile

LABEL = "mean R / ‖II‖²"


class Comparison:
    """The result of `Profile.compare`. Arrays have shape (layers, heads).

    Attributes
    ----------
    first, second : Profile
    difference, low, high : ndarray
        The first value minus the second, and its 95% interval.
    differs : ndarray of bool
        Where that interval leaves out zero. By chance alone it does so for one head in twenty.
    paired : bool
        Whether both read the same tokens in the same order. What a text does to both then cancels.
    rank_correlation : float
        Spearman's, over the heads that have a value in both.

    Examples
    --------
    >>> from geomattn.models import profile
    >>> found = profile("distilbert/distilgpt2", ["The cat sat.", "A dog ran."], layers=0, slices=1)
    >>> found.compare(found)
    <Comparison, paired: 0 of 12 heads differ, rank correlation 1.00>
    """

    def __init__(self, first: Profile, second: Profile, estimate: Estimate, paired: bool) -> None:
        self.first, self.second, self.paired = first, second, paired
        self.difference = estimate.value
        self.low, self.high = estimate.interval(-first.dimension, first.dimension)
        self.differs = (self.low > 0) | (self.high < 0)
        self.rank_correlation = _rank_correlation(
            *(p.value[~np.isnan(estimate.value)] for p in (first, second))
        )

    def __repr__(self) -> str:
        return (
            f"<Comparison, {'paired' if self.paired else 'unpaired'}: {self.differs.sum()} of "
            f"{self.differs.size} heads differ, rank correlation {self.rank_correlation:.2f}>"
        )

    def to_frame(self) -> DataFrame:
        """A pandas frame with a row for each head. It needs the ``pandas`` extra.

        >>> from geomattn.models import profile
        >>> found = profile("distilbert/distilgpt2", ["The cat sat."], layers=0, slices=1)
        >>> list(found.compare(found).to_frame().columns)
        ['layer', 'head', 'first', 'second', 'difference', 'low', 'high', 'differs']
        """
        return as_frame(self.first.layers, comparison_columns(self))

    def plot(self) -> Figure:
        """Draw every head of both with its interval, beside a heat map of the difference.

        >>> from geomattn.models import profile
        >>> found = profile("distilbert/distilgpt2", ["The cat sat."], layers=0, slices=1)
        >>> type(found.compare(found).plot()).__name__
        'Figure'
        """
        layers = self.first.layers
        size = (min(18, 9 + 0.25 * len(layers)), min(10, 3 + 0.16 * len(layers)))
        figure, (left, right) = import_extra("matplotlib.pyplot", "plot").subplots(
            1, 2, figsize=size, layout="constrained"
        )
        self._draw_heads(left)
        note = "dots: the 95% interval leaves out 0"
        heat_map(
            "first − second", layers, f"difference in {LABEL}", self.difference, note, right, signed=False
        )
        image, limit = right.images[0], np.abs(np.nan_to_num(self.difference)).max() or 1.0
        palette = import_extra("matplotlib", "plot").colormaps["RdBu_r"].with_extremes(bad="0.6")
        image.set(cmap=palette, clim=(-limit, limit))
        right.scatter(*np.nonzero(self.differs)[::-1], s=14, c="black", edgecolors="white", linewidths=0.6)
        return figure

    def _draw_heads(self, ax: Axes) -> None:
        layers, heads = self.difference.shape
        places = (np.arange(layers)[:, None] + 0.8 * ((np.arange(heads) + 0.5) / heads - 0.5)).ravel()
        for order, one, marker in (("first", self.first, "o"), ("second", self.second, "s")):
            name = one.model if len(one.model) <= 50 else f"…{one.model[-49:]}"
            (points,) = ax.plot(places, one.value.ravel(), marker, markersize=3, label=f"{order}: {name}")
            ax.vlines(places, one.low.ravel(), one.high.ravel(), color=points.get_color(), linewidth=0.8)
        ax.set_xticks(range(layers), map(str, self.first.layers))
        ax.set_xticks(np.arange(layers - 1) + 0.5, minor=True)
        ax.tick_params(axis="x", which="both", length=0)
        ax.grid(axis="x", which="minor", color="0.85")
        ax.set(xlabel="layer, with its heads in order", ylabel=LABEL, xlim=(-0.5, layers - 0.5))
        for text in ax.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False, borderaxespad=0).texts:
            text.set(parse_math=False, usetex=False)


def _rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    from scipy.stats import spearmanr  # slow to import

    varies = len(first) and np.ptp(first) and np.ptp(second)
    return float(spearmanr(first, second).statistic) if varies else np.nan
