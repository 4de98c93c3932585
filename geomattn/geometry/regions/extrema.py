"""The least and the greatest value of a scalar on a box, by branch and bound."""

from __future__ import annotations

import math

import numpy as np

from geomattn.geometry.regions.box import Ranges, read_box
from geomattn.geometry.regions.inside import require_inside
from geomattn.geometry.regions.results import Bounds, shown, shown_point
from geomattn.geometry.regions.scalars import read_scalar
from geomattn.geometry.regions.search import (
    Search,
    allowed_width,
    hopelessness,
    is_finest,
    is_unbounded,
    read_tolerance,
)
from geomattn.geometry.regions.singular import obstacle
from geomattn.geometry.regions.wording import KINKS, at_limit
from geomattn.geometry.site import Located, site_of


def bounds(
    manifold: Located, quantity: object, over: Ranges, tolerance: float, max_boxes: int | None
) -> Bounds:
    """What `Manifold.bounds` does. Each pair of numbers here is for the scalar, and then for its negative."""
    scalar, tolerance = read_scalar(quantity, site_of(manifold)), read_tolerance(tolerance)
    box = read_box(scalar.setting, over)
    search = Search(box, scalar.at, max_boxes)
    require_inside(box)
    reached, settled, points = np.full(2, -np.inf), np.full(2, -np.inf), [None, None]
    with search.running("Bounding") as new:
        cells = new[:0]
        while True:
            for k, best in enumerate(new["reached"].argmax(axis=0)):
                if new["reached"][best, k] > reached[k]:
                    reached[k], points[k] = new["reached"][best, k], new["point"][best, k]
            cells = np.concatenate([cells, new])
            widths = np.array([allowed_width(tolerance, x) if math.isfinite(x) else 1.0 for x in reached])
            excess = ((cells["above"] - reached) / widths).max(axis=1)
            unbounded, finest = is_unbounded(cells), is_finest(cells)
            if len(stuck := cells[unbounded & finest]) or not search.room:
                break
            # A cell that is as small as it may be limits what halving the others can gain.
            limit = np.where(settled - reached > widths, settled + (settled - reached) / 8, -np.inf)
            beyond = (cells["above"] - reached > widths) & (cells["above"] > limit)
            is_open = beyond.any(axis=1) & ~finest
            settled = np.maximum(settled, cells["above"][~is_open].max(axis=0, initial=-np.inf))
            cells, excess, unbounded = cells[is_open], excess[is_open], unbounded[is_open]
            if not len(cells):
                break
            # Deep cells without an enclosure come first, so that a singular point soon ends the search.
            keys = np.where(unbounded, hopelessness(cells), np.log(excess))
            chosen = search.chosen(cells, keys)
            cells, new = cells[~chosen], search.halved(cells[chosen])
    above = np.maximum(settled, cells["above"].max(axis=0, initial=-np.inf))
    maximum, minimum = (float(reached[0]), float(above[0])), (float(-above[1]), float(-reached[1]))
    argmax, argmin = (None if y is None else box.floats(y) for y in points)
    is_tight = bool(np.all(above - reached <= widths))
    singular, why = obstacle(search, scalar, stuck)
    places = [f", near {shown_point(point)}" if point and not singular else "" for point in (argmin, argmax)]
    reason = (
        f"For {box}, the least value of {scalar} is in {shown(minimum)}{places[0]}, and the greatest is in "
        f"{shown(maximum)}{places[1]}.{KINKS * search.has_kinks}"
        f"{why or ('' if is_tight else at_limit(search))}"
    )
    return Bounds(
        status="proved" if is_tight else "undecided",
        reason=reason,
        formula=scalar.formula,
        minimum=minimum,
        maximum=maximum,
        argmin=argmin,
        argmax=argmax,
        singular=singular,
        **search.described(),
    )
