"""An experiment's results as one figure."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter

_AXES = {
    "accuracy": "held-out accuracy",
    "proxy": "finite-difference proxy",
    "curvature": "intrinsic curvature, median |R|",
    "total_curvature": "total curvature ∫|K| dA (scale-free)",
}
_STYLES = (("#0072B2", "o"), ("#D55E00", "s"))


def draw(results: dict[str, Any]) -> Figure:
    """A panel for each measure with seeds, means and intervals, then accuracy against the two measures."""
    by_depth = results["experiment"] == "depth"
    series_key, x_key = ("variant", "layers") if by_depth else ("task", "variant")
    series, ticks = (list(dict.fromkeys(run[key] for run in results["runs"])) for key in (series_key, x_key))
    figure = Figure(figsize=(12, 7), layout="constrained")
    panels = figure.subplots(2, 3).ravel()
    for index, (label, (colour, marker)) in enumerate(zip(series, _STYLES)):
        runs = [run for run in results["runs"] if run[series_key] == label]
        cells = [cell for cell in results["summary"] if cell[series_key] == label]
        shift = 0.3 * (index - 0.5)
        for panel, name in zip(panels, _AXES):
            places = [ticks.index(run[x_key]) + shift for run in runs]
            panel.plot(places, [run[name] for run in runs], marker, color=colour, alpha=0.25, ms=3, mew=0)
            mean, low, high = np.array([list(cell["mean"][name].values()) for cell in cells]).T
            places = [ticks.index(cell[x_key]) + shift for cell in cells]
            legend = label if by_depth else f"{label} task"
            panel.errorbar(
                places, mean, [mean - low, high - mean], fmt=marker, color=colour, ms=5, label=legend
            )
        for panel, name in zip(panels[4:], ("proxy", "total_curvature")):
            x, y = [run[name] for run in runs], [run["accuracy"] for run in runs]
            panel.plot(x, y, marker, color=colour, alpha=0.6, ms=4, mew=0)
            _label(panel, "x", name)
            _label(panel, "y", "accuracy")
    for panel, name in zip(panels, _AXES):
        panel.set_xticks(range(len(ticks)), [str(tick).replace(" ", "\n") for tick in ticks])
        panel.set_xlabel("layers" if by_depth else "")
        _label(panel, "y", name)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(color="0.92")
    panels[0].legend(frameon=False)
    caveat = " (quick form: barely trained)" if results["quick"] else ""
    figure.suptitle(
        f"{results['experiment'].capitalize()} experiment{caveat}: {len(results['setup']['seeds'])} seeds. "
        "Small marks are single models, bars are 95% intervals."
    )
    return figure


def render(results: dict[str, Any], file_format: str) -> bytes:
    buffer = io.BytesIO()
    draw(results).savefig(buffer, format=file_format, dpi=110)
    return buffer.getvalue()


def _label(panel: Axes, which: str, name: str) -> None:
    axis = panel.xaxis if which == "x" else panel.yaxis
    axis.set_label_text(_AXES[name])
    if name == "accuracy":
        axis.set_major_formatter(PercentFormatter(1))
        return
    panel.set(**{f"{which}scale": "log"})
    low, high = axis.get_data_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 200 * low else (1, 2, 5)))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())
