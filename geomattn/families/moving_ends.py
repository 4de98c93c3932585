"""Ends of a support that move with the coordinates.

Where the density is d^α at a distance d from such an end, the score is of order 1/d. So the Fisher
information, ∫ d^(α − 2), is finite if and only if α > 1.
"""

from __future__ import annotations

import numpy as np

from geomattn.errors import GeomattnError
from geomattn.families.quadrature import EPSILON, Measure


def moving_outcomes(support: str, coordinate: str) -> GeomattnError:
    return GeomattnError(
        f"the support, {support}, moves with {coordinate}. A discrete family has a Fisher-Rao metric only "
        "where its outcomes are fixed: hold that parameter constant."
    )


def require_vanishing(measure: Measure, side: int, coordinate: str) -> None:
    """Refuse a density that falls too slowly at its lower (0) or upper (1) end, which moves."""
    support, end = f"({measure.low:g}, {measure.high:g})", (measure.low, measure.high)[side]
    if measure.discrete:
        raise moving_outcomes(support, coordinate)
    if np.isinf(end):
        return
    spans = np.abs(np.append(measure.hints, measure.low + measure.high - end) - end)
    span = min(spans[spans > 1e6 * EPSILON * abs(end)], default=np.inf)
    distance = max(1e-7 * (span if span < np.inf else 1.0), 1e4 * EPSILON * abs(end))
    with np.errstate(all="ignore"):
        near, far = measure.log_density(end + (1 - 2 * side) * distance * np.array([1.0, 16.0]))
        power = (far - near) / np.log(16)
    if power < 1.001:
        raise GeomattnError(
            f"the support, {support}, moves with {coordinate}, and beside its end {end:g} the density goes "
            f"as the distance to the power {round(power, 2) + 0:g}. A Fisher-Rao metric needs a power above "
            "1 there. Hold that parameter constant."
        )
