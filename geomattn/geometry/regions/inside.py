"""Refusing a box that leaves the domain in a way that its ends alone do not show."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.geometry.margins import Margins
from geomattn.geometry.metric_sources import is_finite
from geomattn.geometry.regions.box import Box
from geomattn.geometry.regions.scalars import Value
from geomattn.geometry.regions.search import Search
from geomattn.geometry.setting import Setting, Values
from geomattn.geometry.substitution import describe
from geomattn.numeric.balls import precision
from geomattn.numeric.boxes import Boxes
from geomattn.numeric.jet import Jet
from geomattn.numeric.taylor_model import Model

# A box that touches the domain's edge is allowed, and no number of cells proves that it stays inside.
_MARGIN_EFFORT = 0.03
_SAMPLES, _BITS = 256, 512


def require_inside(box: Box) -> bool:
    """Refuses a box that is seen to leave the domain, and tells whether it is proved to stay inside.

    Taylor models do not need that proof: where the map has no value, no enclosure is finite.
    """
    setting = box.setting
    verdicts = [_stays_inside(box, each, k) for each in conditions(box) for k in range(len(each.meanings))]
    for point in _suspects(box):
        with precision(_BITS), contextlib.suppress(ZeroDivisionError):  # a pole is no region
            balls, x = setting.point_in_balls(setting.values | point)
            ingredients = setting.source.ingredients(Jet.variables(balls, 0, x))
            if not all(map(is_finite, ingredients)):
                raise _leaves("the domain, in which the map is real,", point)
            if any(condition < 0 for condition in setting.source.conditions(ingredients)):
                raise _leaves(f"the domain: {setting.source.broken_condition}", point)
    return all(verdicts)


def conditions(box: Box) -> list[Margins]:
    """What the domain asks beyond a fixed range for each variable."""
    setting = box.setting
    gaps = [
        (gap, setting.domain.meaning(symbol, setting.values))
        for symbol in setting.domain.ranges
        for gap in setting.domain.gaps(symbol)
        if len(gap.free_symbols & set(box.symbols)) > (symbol in box.symbols)
    ]
    return [*setting.margins, *(Margins.of([gap], setting.coordinates) for gap in gaps)]


def outside(setting: Setting, point: Values) -> GeomattnError | None:
    """The error for an exact point of all the variables, if it lies outside the domain."""
    try:
        setting.given({x: point[x] for x in setting.parameters}).check_point(
            [point[x] for x in setting.coordinates]
        )
    except GeomattnError as error:
        return GeomattnError(f"the box leaves the domain: {error}")
    return None


def _leaves(what: str, point: Values) -> GeomattnError:
    rounded = {symbol: f"{float(x):.6g}" for symbol, x in point.items()}
    return GeomattnError(f"the box leaves {what} at {describe(rounded)}. Narrow it.")


def _stays_inside(box: Box, margins: Margins, number: int) -> bool:
    search = Search(
        box, lambda boxes, x: Value(margins.at(boxes, x)[number], [], []), None, effort=_MARGIN_EFFORT
    )
    with search.running("Checking the domain") as cells:
        while len(cells := cells[cells["above"][:, 1] > 0]) and search.room:
            if (worst := cells[cells["reached"][:, 1].argmax()])["reached"][1] > 0:
                point = dict(zip(box.symbols, box.floats(worst["point"][1])))
                raise _leaves(f"the domain, where {margins.meanings[number]},", point)
            chosen = search.chosen(cells, cells["above"][:, 1], dive=False)
            cells = np.concatenate([cells[~chosen], search.halved(cells[chosen], dive=False)])
    return not len(cells)


def _suspects(box: Box) -> Iterator[dict[sympy.Symbol, sympy.Expr]]:
    """A few points at which floats find no value. They crowd towards the faces of the box."""
    source = box.setting.source

    def compute(boxes: Boxes, x: Model) -> Value:
        ingredients = source.ingredients(Jet.variables(boxes, 0, x))
        return Value(0, [jet.value for jet in ingredients], source.conditions(ingredients))

    search = Search(box, compute, None, order=1)
    with search.running("Checking the domain") as whole:
        if np.isfinite(whole["above"]).all():
            return
        points = np.cos(np.random.default_rng(0).uniform(0, np.pi, (_SAMPLES, len(box.symbols))))
        cells = search.enclosed(search.cells(points, 0.0))
    for y in cells["centre"][np.isinf(cells["above"][:, 0])][:3]:
        yield dict(zip(box.symbols, box.exact(y)))
