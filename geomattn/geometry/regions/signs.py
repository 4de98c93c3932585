"""The parts of a box on which a scalar is proved positive, and negative."""

from __future__ import annotations

import numpy as np

from geomattn.geometry.regions.box import Box
from geomattn.geometry.regions.results import Enclosure, Place
from geomattn.geometry.regions.scalars import Scalar
from geomattn.geometry.regions.search import Search, depth, is_finest

# As fine as a picture shows, and a short wait.
_FINE, _EFFORT = 2.0**-8, 0.2


def proved_signs(scalar: Scalar, box: Box) -> dict[int, list[Place[Enclosure]]]:
    """For +1 and −1, cells that have that sign. Their ends are rounded to floats, for a picture."""
    search = Search(box, scalar.at, None, effort=_EFFORT)
    with search.running("Proving signs") as cells:
        while search.room and (is_open := (cells["above"] >= 0).all(axis=1) & ~is_finest(cells, _FINE)).any():
            chosen = is_open & search.chosen(cells, np.where(is_open, -depth(cells), -np.inf), dive=False)
            cells = np.concatenate([cells[~chosen], search.halved(cells[chosen], dive=False)])
    proved = {sign: cells[cells["above"][:, k] < 0] for k, sign in enumerate((-1, 1))}
    return {
        sign: box.enclosures(part["centre"] - part["radius"], part["centre"] + part["radius"])
        for sign, part in proved.items()
    }
