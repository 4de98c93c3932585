"""The integral of a scalar over the volume element: each cell's polynomial is integrated exactly."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.exact import elimination
from geomattn.geometry.curvature import Geometry
from geomattn.geometry.regions.box import Ranges, read_box
from geomattn.geometry.regions.inside import require_inside
from geomattn.geometry.regions.results import Integral, shown
from geomattn.geometry.regions.scalars import Scalar, Value, read_scalar
from geomattn.geometry.regions.search import (
    Search,
    allowed_width,
    highest,
    hopelessness,
    is_finest,
    is_unbounded,
    read_tolerance,
)
from geomattn.geometry.regions.singular import obstacle
from geomattn.geometry.regions.wording import KINKS, at_limit
from geomattn.geometry.site import Located, site_of
from geomattn.numeric.boxes import Boxes
from geomattn.numeric.series import TINY, UNIT, upward
from geomattn.numeric.taylor_model import Model, outward
from geomattn.program.constant import Constant

# The degree of the models, by dimension. Every cell counts here, so a higher one pays than for a bound.
_ORDERS = {1: 8, 2: 7, 3: 5, 4: 3}


def integral(
    manifold: Located, quantity: object, over: Ranges, tolerance: float, max_boxes: int | None
) -> Integral:
    """What `Manifold.integral` does."""
    site = site_of(manifold)
    scalar, tolerance = read_scalar(quantity, site), read_tolerance(tolerance)
    for parameter in scalar.setting.parameters:
        raise GeomattnError(
            f"an integral is over the coordinates alone, and {parameter} has no value. Give it one with "
            f"parameters={{'{parameter}': ...}}, and no range."
        )
    box = read_box(scalar.setting, over)
    volume = Constant(sympy.prod(high - low for low, high in box.ranges.values()), "the box's volume")
    # Any leaf makes the scalar build the geometry.
    integrand = scalar if scalar.leaves else replace(scalar, leaves=read_scalar("metric[0, 0]", site).leaves)

    def compute(boxes: Boxes, x: Model) -> Value:
        found = integrand.at(boxes, x)
        assert found.geometry is not None
        return found._replace(
            value=found.value * _volume_element(found.geometry, boxes) * boxes.constant(volume)
        )

    search = Search(box, compute, max_boxes, _ORDERS.get(len(box.symbols)), pins_kinks=True)
    require_inside(box)
    with search.running("Integrating") as cells:
        while True:
            shares, unbounded, finest = cells["radius"].prod(axis=1), is_unbounded(cells), is_finest(cells)
            # The shares are powers of 2, so only the sums round.
            means, errors = np.where(unbounded, 0, cells["mean"]) * shares, cells["error"] * shares
            errors[unbounded] = np.inf
            total = means.sum()
            error = upward(errors.sum() + np.abs(means).sum() * len(cells) * UNIT + TINY)
            allowed = allowed_width(tolerance, max(0.0, abs(total) - error)) / 2
            stuck = cells[unbounded & finest]
            if error <= allowed or len(stuck) or not search.room or errors[finest].sum() > allowed:
                break
            if unbounded.any():
                chosen = unbounded & search.chosen(cells, hopelessness(cells))
            else:
                # The fewest cells that leave the rest within the tolerance, and no more than hold most error.
                rest = np.sort(errors).cumsum()
                count = max(1, int(np.sum(rest > max(allowed / 2, rest[-1] / 8))))
                chosen = highest(np.where(finest, -1, errors), min(count, search.room))
            cells = np.concatenate([cells[~chosen], search.halved(cells[chosen], dive=bool(unbounded.any()))])
        low, high = map(float, outward(total, error))
    return _result(search, scalar, low, high, bool(error <= allowed), stuck)


def _result(
    search: Search, scalar: Scalar, low: float, high: float, is_tight: bool, stuck: np.ndarray
) -> Integral:
    singular, why = obstacle(search, scalar, stuck)
    kinks = f"{KINKS} So is any curvature that is concentrated there." * search.has_kinks
    is_tight = is_tight and math.isfinite(high - low)
    return Integral(
        status="proved" if is_tight else "undecided",
        reason=f"For {search.box}, the integral of {scalar} over the volume element is in "
        f"{shown((low, high))}.{kinks}{why or ('' if is_tight else at_limit(search))}",
        formula=scalar.formula,
        low=low,
        high=high,
        singular=singular,
        **search.described(),
    )


def _volume_element(geometry: Geometry, boxes: Boxes) -> Model:
    """√|det g|. Where det g may vanish the root has no series, but it still has a range."""
    determinant = boxes.zeros(()) + geometry.determinant()
    if not (is_finite := np.isfinite(determinant.radius)).all():  # Gram-Schmidt divides, and minors do not
        plain = elimination.determinant(geometry.metric_rows, geometry.algebra)
        determinant = determinant.unless(~is_finite, boxes.zeros(()) + plain)
    root = boxes.apply("sqrt", abs(determinant))
    top = upward(np.sqrt(upward(determinant.size + determinant.radius)))
    return root.unless(~(root.radius < top / 2), Model.around(top / 2, top / 2))
