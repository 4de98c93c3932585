"""An experiment's results as one figure."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from geomattn.experiments.markdown_tables import LABELS, PUSHED

_AXES = {
    "accuracy": "held-out accuracy",
    "proxy": "finite-difference proxy",
    "token_proxy": "proxy over all the tokens",
    "curvature": "intrinsic curvature, median |R|",
    "total_curvature": "total curvature ∫|K| dA (scale-free)",
}
_STYLES = (("#0072B2", "o"), ("#D55E00", "s"))


def draw(results: dict[str, Any]) -> Figure:
    figure = Figure(layout="constrained")
    (_effects if results["experiment"] == "intervention" else _measures)(figure, results)
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(color="0.92")
    figure.axes[0].legend(frameon=False)
    caveat = " (quick form: barely trained)" if results["quick"] else ""
    figure.suptitle(
        f"{results['experiment'].capitalize()} experiment{caveat}: {len(results['setup']['seeds'])} seeds. "
        "Small marks are single models, bars are 95% intervals."
    )
    return figure


def _measures(figure: Figure, results: dict[str, Any]) -> None:
    """A panel for each measure with seeds, means and intervals, then accuracy against some of them."""
    by_depth = results["experiment"] == "depth"
    series_key, x_key = ("variant", "layers") if by_depth else ("task", "variant")
    series, ticks = (list(dict.fromkeys(run[key] for run in results["runs"])) for key in (series_key, x_key))
    names = [name for name in _AXES if name in results["runs"][0]]
    against = [name for name in names if name not in ("accuracy", "curvature")]
    columns = len(names + against) // 2
    figure.set_size_inches(4 * columns, 7)
    panels = figure.subplots(2, columns).ravel()
    for index, (label, (colour, marker)) in enumerate(zip(series, _STYLES)):
        runs = [run for run in results["runs"] if run[series_key] == label]
        cells = [cell for cell in results["summary"] if cell[series_key] == label]
        shift = 0.3 * (index - 0.5)
        for panel, name in zip(panels, names):
            places = [ticks.index(run[x_key]) + shift for run in runs]
            panel.plot(places, [run[name] for run in runs], marker, color=colour, alpha=0.25, ms=3, mew=0)
            places = [ticks.index(cell[x_key]) + shift for cell in cells]
            legend = label if by_depth else f"{label} task"
            panel.errorbar(places, *_bars(cells, "mean", name), fmt=marker, color=colour, ms=5, label=legend)
        for panel, name in zip(panels[len(names) :], against):
            x, y = [run[name] for run in runs], [run["accuracy"] for run in runs]
            panel.plot(x, y, marker, color=colour, alpha=0.6, ms=4, mew=0)
            _label(panel, "x", name)
            _label(panel, "y", "accuracy")
    for panel, name in zip(panels, names):
        panel.set_xticks(range(len(ticks)), [str(tick).replace(" ", "\n") for tick in ticks])
        panel.set_xlabel("layers" if by_depth else "")
        _label(panel, "y", name)


def _effects(figure: Figure, results: dict[str, Any]) -> None:
    """Accuracy against the curvature that was pushed, then each measure beside the model's own control."""
    figure.set_size_inches(13, 7)
    mosaic = figure.subplot_mosaic([["both", "both", *PUSHED[:3]], ["both", "both", *PUSHED[3:]]])
    both, x = mosaic["both"], "typical_curvature"
    control_of = {run["variant"]: run.get("control", run["variant"]) for run in results["runs"]}
    penalised = [cell for cell in results["summary"] if "effect" in cell]
    for control, (colour, marker) in zip(dict.fromkeys(control_of.values()), _STYLES):
        cells = [cell for cell in results["summary"] if control_of[cell["variant"]] == control]
        both.plot(*(_bars(cells, "mean", name)[0] for name in (x, "accuracy")), color=colour, lw=0.8)
        for cell, mark in zip(cells, marker + "DPX"):
            runs = [(run[x], run["accuracy"]) for run in results["runs"] if run["variant"] == cell["variant"]]
            both.plot(*zip(*runs), mark, color=colour, alpha=0.3, ms=4, mew=0)
            (across, width), (up, height) = (_bars([cell], "mean", name) for name in (x, "accuracy"))
            both.errorbar(across, up, height, width, fmt=mark, color=colour, ms=7, label=cell["variant"])
            for name in PUSHED if "effect" in cell else ():
                mosaic[name].errorbar(
                    penalised.index(cell), *_bars([cell], "effect", name), fmt=mark, color=colour
                )
    _label(both, "x", x)
    _label(both, "y", "accuracy")
    doses = [cell["variant"].partition(", ")[2].replace(" ", "\n") for cell in penalised]
    for name in PUSHED[1:]:
        mosaic[name].sharey(mosaic[x])
    _label(mosaic[x], "y", x)
    for name in PUSHED:
        mosaic[name].axhline(1, color="0.4", lw=0.8)
        mosaic[name].set_xticks(range(len(doses)), doses)
        mosaic[name].set(title=LABELS[name], ylabel="ratio to no penalty" if name in PUSHED[::3] else "")


def _bars(cells: list[dict], part: str, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The estimates, and how far their intervals reach below and above."""
    estimate, low, high = np.array([list(cell[part][name].values()) for cell in cells]).T
    return estimate, np.array([estimate - low, high - estimate])


def render(results: dict[str, Any], file_format: str) -> bytes:
    buffer = io.BytesIO()
    draw(results).savefig(buffer, format=file_format, dpi=110)
    return buffer.getvalue()


def _label(panel: Axes, which: str, name: str) -> None:
    axis = panel.xaxis if which == "x" else panel.yaxis
    axis.set_label_text(_AXES.get(name, LABELS[name]))
    if name == "accuracy":
        axis.set_major_formatter(PercentFormatter(1))
        return
    panel.set(**{f"{which}scale": "log"})
    low, high = axis.get_data_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 200 * low else (1, 2, 5)))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())
