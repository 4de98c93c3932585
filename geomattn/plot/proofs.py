"""What is proved of a picture's window, to draw over its colours: singular points, and signs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from geomattn.errors import GeomattnError, import_extra
from geomattn.geometry.regions import newton
from geomattn.geometry.regions.box import Box
from geomattn.geometry.regions.scalars import read_scalar
from geomattn.geometry.regions.signs import proved_signs
from geomattn.geometry.regions.singular import isolate
from geomattn.geometry.site import site_of
from geomattn.plot.window import Window
from geomattn.program.constant import exact

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Nobody asked for the marks, so they get this share of a search's usual work. More outputs than three make
# a singular point rare, and the share smaller.
_MARKING_EFFORT = 0.04
_HATCHES = {1: "++", -1: "--"}


class Proofs:
    """The isolated singular points of a surface and, if asked for, the rectangles that have a proved sign."""

    def __init__(self, window: Window, signs: object) -> None:
        if not isinstance(signs, bool | np.bool_):
            raise GeomattnError(f"signs must be True or False, but got {signs!r:.60}.")
        sampler, axes = window.sampler, list(window.axes)
        site, ends = site_of(sampler.manifold), np.repeat(window.centre[:, None], 2, axis=1)
        ends[axes] = window.limits
        ranges = {
            x: (exact(a, "a range"), exact(b, "a range")) for x, (a, b) in zip(window.coordinates, ends)
        }
        box, self.points, self.rectangles = Box(sampler.setting, ranges), np.empty((0, 2)), {}
        if len(ranges) == 2 and not sampler.is_reduced and newton.applies(sampler.setting):
            found = isolate(box, None, effort=_MARKING_EFFORT * 3 / sampler.setting.shapes[0][0]).points
            points = np.reshape(found, (-1, 2, 2)).mean(axis=2)
            self.points = points[sampler.bounds.inside(points).all(axis=1)][:, axes] if found else self.points
        if signs:
            plane = f"[{axes[0]}, {axes[1]}]" * (sampler.quantity == "sectional_curvature")
            for sign, cells in proved_signs(read_scalar(sampler.quantity + plane, site), box).items():
                self.rectangles[sign] = np.reshape(cells, (-1, len(ranges), 2))[:, axes]

    @property
    def notes(self) -> list[str]:
        marks = ["×: the rank drops"] * bool(len(self.points))
        return marks + ["proved: squares positive, lines negative"] * bool(self.rectangles)

    def draw(self, ax: Axes) -> None:
        for sign, cells in self.rectangles.items():
            corners = np.stack([cells[:, 0, [0, 1, 1, 0]], cells[:, 1, [0, 0, 1, 1]]], axis=-1)
            style = {"facecolor": "none", "edgecolor": (0, 0, 0, 0.45), "linewidth": 0, "rasterized": True}
            collections = import_extra("matplotlib.collections", "plot")
            ax.add_collection(collections.PolyCollection(corners, hatch=_HATCHES[sign], **style))
        if len(self.points):
            ax.scatter(
                self.points[:, 0],
                self.points[:, 1],
                s=70,
                marker="X",
                color="black",
                edgecolors="white",
                zorder=3,
            )
