"""Where the metric loses rank: cells are cleared until clusters are left, each for a Newton test."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sympy
from flint import arb

from geomattn.geometry.quantity_table import QUANTITIES
from geomattn.geometry.regions import newton
from geomattn.geometry.regions.box import Box, Ranges, read_box
from geomattn.geometry.regions.inside import require_inside
from geomattn.geometry.regions.results import Enclosure, Place, SingularPoints, middle, shown_point
from geomattn.geometry.regions.scalars import Leaf, Scalar, read_scalar
from geomattn.geometry.regions.search import FINEST, Cells, Search, coarsened, depth, is_finest
from geomattn.geometry.regions.visible_sign import vanishes_at
from geomattn.geometry.regions.wording import at_limit, counted
from geomattn.geometry.setting import Setting
from geomattn.geometry.site import Located, site_of
from geomattn.numeric.balls import precision
from geomattn.numeric.boxes import in_floats
from geomattn.numeric.series import Floats

# Where det g has a double zero, rounding hides its sign from about the square root of UNIT on.
# Only a speck that fails the Newton test is halved further.
_FINE, _SPECK = 2.0**-22, 2.0**-6
# So many cells that fill so little of the box around them are taken for a curve, which no halving clears.
_CURVE_CELLS, _CURVE_SHARE = 4096, 0.02
_MOST_CLUSTERED = 1500
_MOST_NAMED = 3


class Isolated(NamedTuple):
    """The only point of the box ``around`` that may be singular. A None is a question that stays open."""

    enclosure: Place[Enclosure]
    around: Place[Enclosure]
    is_inside: bool | None
    is_singular: bool | None


def singular_points(manifold: Located, over: Ranges, max_boxes: int | None) -> SingularPoints:
    """What `Manifold.singular_points` does."""
    site = site_of(manifold)
    box = read_box(read_scalar("determinant", site).setting, over)
    require_inside(box)
    site.analysis.require_regular()
    return isolate(box, max_boxes)


def _determinant(setting: Setting) -> Scalar:
    """Of a given metric it takes a derivative too, without which a kink would not show."""
    quantity, symbol = QUANTITIES["determinant"], sympy.Symbol("determinant")
    order = int(not setting.source.order(0))
    return Scalar(setting, symbol, {symbol: Leaf(replace(quantity, order=order), ())})


def isolate(box: Box, max_boxes: int | None, *, effort: float = 1.0) -> SingularPoints:
    determinant = _determinant(box.setting)
    # Only where the metric has an inverse does this have an enclosure.
    inverse = replace(determinant, formula=1 / determinant.formula)
    search = Search(box, inverse.at, max_boxes, pins_kinks=True, effort=effort)
    found: list[Isolated] = []
    with search.running("Clearing regular boxes") as whole:
        groups, left = [(whole, _FINE)], [whole[:0]]
        while groups:
            group, finest = groups.pop()
            for cluster in _clusters(_uncleared(search, group, finest)):
                may_shrink = search.room and not is_finest(cluster, finest).all()
                if point := _isolated(search, *_hull(cluster)):
                    found += [] if any(_holds(other.around, point.enclosure) for other in found) else [point]
                elif may_shrink and _extent(cluster) < _extent(group) / 4:
                    groups.append((cluster, finest))
                elif finest == _FINE and _extent(cluster) < _SPECK and newton.applies(box.setting):
                    groups.append((cluster, FINEST))
                else:
                    left.append(cluster)
    points = tuple(sorted(point.enclosure for point in found if point.is_inside and point.is_singular))
    doubts = tuple(
        point.enclosure for point in found if {point.is_inside, point.is_singular} - {True} == {None}
    )
    undecided = doubts + search.listed(np.concatenate(left))
    return SingularPoints(
        status="undecided" if undecided else "proved",
        reason=_reason(search, points, undecided),
        formula=determinant.formula,
        points=points,
        undecided=undecided,
        **search.described(),
    )


def _reason(
    search: Search, points: tuple[Place[Enclosure], ...], undecided: tuple[Place[Enclosure], ...]
) -> str:
    if not (points or undecided):
        return f"The metric is smooth and has full rank for all {search.box}."
    named = "; ".join(
        [shown_point(middle(point)) for point in points[:_MOST_NAMED]] + ["…"] * (len(points) > _MOST_NAMED)
    )
    sentences = [f"The rank drops at {counted(len(points), 'point', 'points')}: {named}."] * bool(points)
    if undecided:
        sentences.append(
            f"{counted(len(undecided), 'box is', 'boxes are')} left, such as one around "
            f"{shown_point(middle(undecided[0]))}: singular points, poles or kinks may lie there."
        )
    limit = at_limit(search) if undecided and not search.room else ""
    return f"{' '.join(sentences)} The metric is smooth and has full rank elsewhere for {search.box}.{limit}"


def _uncleared(search: Search, cells: Cells, finest: float) -> Cells:
    """Halves the widest cells first, until those that may be singular are tiny, or look like a curve."""
    low, high = _hull(cells)
    while True:
        cells = cells[np.isinf(cells["above"][:, 0]) | cells["kinked"]]
        is_open = ~is_finest(cells, finest)
        is_thin = (2 * cells["radius"] / (high - low)).prod(axis=1).sum() < _CURVE_SHARE
        if not (is_open.any() and search.room) or (len(cells) > _CURVE_CELLS and (is_thin or finest < _FINE)):
            return cells
        chosen = is_open & search.chosen(cells, np.where(is_open, -depth(cells), -np.inf), dive=False)
        cells = np.concatenate([cells[~chosen], search.halved(cells[chosen], dive=False)])


def _hull(cells: Cells) -> tuple[Floats, Floats]:
    return (cells["centre"] - cells["radius"]).min(axis=0), (cells["centre"] + cells["radius"]).max(axis=0)


def _extent(cells: Cells) -> float:
    low, high = _hull(cells)
    return float((high - low).max())


def _clusters(cells: Cells) -> Iterator[Cells]:
    """The groups of cells that touch, or nearly do."""
    from scipy.sparse.csgraph import connected_components

    if not len(cells):
        return
    centre, radius, owners = coarsened(cells, _MOST_CLUSTERED)
    touch = np.ones((len(centre), len(centre)), dtype=bool)
    for x, r in zip(centre.T, radius.T):
        touch &= np.abs(x[:, None] - x) <= 2 * (r[:, None] + r)
    count, labels = connected_components(touch, directed=False)
    yield from (cells[labels[owners] == label] for label in range(count))


def _holds(outer: Place[Enclosure], inner: Place[Enclosure]) -> bool:
    return all(a <= x and y <= b for (a, b), (x, y) in zip(outer, inner))


def _isolated(search: Search, low: Floats, high: Floats) -> Isolated | None:
    """The Newton test on a box around this part of the cube. A zero near its edge would make it fail."""
    box, reach = search.box, 2 * (high - low).max()
    if not newton.applies(box.setting) or reach > 1 / 4:
        return None
    centre = (low / 2 + high / 2)[None]
    if search.has_kinks and search.enclosed(search.cells(centre, 1.01 * reach))["kinked"].any():
        return None
    (around,) = box.enclosures(centre - reach, centre + reach)
    with precision(newton.BITS):
        equations = newton.RankEquations(box.setting, [arb(a).union(arb(b)) for a, b in around])
        if (zero := equations.only_zero()) is None:
            return None
        is_inside, is_singular = _is_inside(box, zero), equations.rank_drops(zero)
        exact = equations.short_point(zero) if None in (is_inside, is_singular) else None
        enclosure = Place(map(in_floats, zero), box.symbols)
    if exact and vanishes_at(_determinant(box.setting), dict(zip(box.symbols, exact))):
        is_inside, is_singular = all(a <= x <= b for x, (a, b) in zip(exact, box.ranges.values())), True
    return Isolated(enclosure, around, is_inside, is_singular)


def _is_inside(box: Box, point: list[arb]) -> bool | None:
    gaps = [gap for x, (low, high) in zip(point, box.ends_in_balls()) for gap in (x - low, high - x)]
    return True if all(gap >= 0 for gap in gaps) else False if any(gap < 0 for gap in gaps) else None


def obstacle(search: Search, scalar: Scalar, stuck: Cells) -> tuple[Place[Enclosure] | None, str]:
    """Of cells that have no finite enclosure, if there are any: a tiny box, and a sentence that names it."""
    if not len(stuck):
        return None, ""
    centre, radius = stuck["centre"][:1], stuck["radius"][:1]
    with np.errstate(all="ignore"):
        point = _isolated(search, centre[0] - _FINE, centre[0] + _FINE) if scalar.leaves else None
    if point and point.is_singular and point.is_inside is not False:
        where = shown_point(middle(point.enclosure))
        return point.enclosure, f" The rank drops at the singular point {where}. Choose a box without it."
    (place,) = search.box.enclosures(centre - radius, centre + radius)
    return place, (
        f" There is no finite enclosure near {shown_point(middle(place))}, which may be a singular point or "
        "a pole. Choose a box without it."
    )
