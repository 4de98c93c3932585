"""Whatever a user gives as points or as a path, turned into floats and curves."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from geomattn.arrays import as_floats, vector
from geomattn.errors import GeodesicError, GeomattnError
from geomattn.geometry.arguments import in_coordinate_order
from geomattn.geometry.geodesics.connection import LeviCivita
from geomattn.geometry.geodesics.flow import Curve
from geomattn.geometry.geodesics.geodesic import Geodesic
from geomattn.geometry.maps import is_function, vector_map
from geomattn.numeric.floats import Floats
from geomattn.numeric.jet import Jet
from geomattn.program.constant import Constant

# A solver sees a path only where it samples it, about twelve times a step.
LONGEST_STEP = 1 / 8
_MEETING = 1e-9


def read_vectors(connection: LeviCivita, given: Any, name: str, *, single: bool = False) -> np.ndarray:
    """Floats of shape (..., n), from numbers, formulas such as "pi/2", or a mapping of coordinates."""
    coordinates, n = connection.coordinates, connection.dimension
    given = in_coordinate_order(given, coordinates, name)
    array = as_floats(name, vector(given))
    if (array.shape if single else array.shape[-1:]) != (n,):
        raise GeomattnError(
            f"{name} has shape {array.shape}, but needs shape {f'({n},)' if single else f'(..., {n})'}, "
            f"with an entry for each of {', '.join(map(str, coordinates))}."
        )
    return array


def read_points(connection: LeviCivita, given: Any, name: str, *, single: bool = False) -> np.ndarray:
    """The same, for regular points strictly inside the domain."""
    points = read_vectors(connection, given, name, single=single)
    for point in points.reshape(-1, 1, connection.dimension):
        if not (inside := connection.bounds.inside(point)[0]).all():
            raise GeodesicError(
                f"{name} is at {connection.place(point[0])}, which is not inside the domain, where "
                f"{connection.bounds.describe(inside.argmin())}. Choose a point inside it, off its edge."
            )
        if not np.isfinite(connection.christoffel(point)).all():
            raise GeodesicError(
                f"{name} is at {connection.place(point[0])}, where the metric is degenerate, not real or not "
                "smooth. Choose a regular point."
            )
    return points


@dataclass(frozen=True)
class Path:
    """Curves that follow each other."""

    pieces: list[Curve]
    start: np.ndarray
    end: np.ndarray
    longest_step: float

    def meets(self, one: np.ndarray, other: np.ndarray) -> bool:
        """Whether two points are the same, beside the extent of this path."""
        extent = max(np.abs(piece(t)[0] - self.start).max() for piece in self.pieces for t in (0.3, 0.7))
        return bool((np.abs(one - other) <= _MEETING * extent + 1e-15 * np.abs(one)).all())


def read_path(connection: LeviCivita, given: Any, name: str, *, closed: bool = False) -> Path:
    """From corners, geodesics, formulas in t, or a function of t. Corners close themselves if ``closed``."""
    members = list(given) if isinstance(given, list | tuple) else [given]
    if members and all(isinstance(member, Geodesic) for member in members):
        path = _along_geodesics(connection, members, name)
    elif is_function(given) or (np.iterable(given) and not any(map(_is_row, given))):
        path = _along_formulas(connection, given, name)
    else:
        corners = read_points(connection, given, f"a corner of {name}")
        if corners.ndim != 2 or len(corners) < 2:
            raise GeomattnError(f"{name} has shape {corners.shape}, but needs two corners or more, in rows.")
        corners = np.concatenate([corners, corners[:1]]) if closed else corners
        pieces = [_straight(*pair) for pair in itertools.pairwise(corners)]
        path = Path(pieces, corners[0], corners[-1], min(1, len(pieces) * LONGEST_STEP))
    if closed and not path.meets(path.start, path.end):
        raise GeomattnError(
            f"{name} starts at {connection.place(path.start)} and ends at {connection.place(path.end)}, "
            "so it is not closed in this chart. If a coordinate is periodic, use parallel_transport."
        )
    return path


def _is_row(entry: Any) -> bool:
    return np.iterable(entry) and not isinstance(entry, str)


def _straight(start: np.ndarray, end: np.ndarray) -> Curve:
    return lambda time: ((1 - time) * start + time * end, end - start)


def _along_geodesics(connection: LeviCivita, geodesics: list[Geodesic], name: str) -> Path:
    for geodesic in geodesics:
        if geodesic.coordinates != connection.coordinates:
            raise GeomattnError(
                f"{name} holds a geodesic in {geodesic.coordinates}, but this manifold's coordinates are "
                f"{connection.coordinates}. Use this manifold's own geodesics."
            )
        read_points(connection, geodesic.start, f"the start of {name}")
    path = Path([each._states for each in geodesics], geodesics[0].start, geodesics[-1].end, LONGEST_STEP)
    for before, after in itertools.pairwise(geodesics):
        if not path.meets(before.end, after.start):
            raise GeomattnError(
                f"{name} has a gap: one geodesic ends at {connection.place(before.end)}, and the next starts "
                f"at {connection.place(after.start)}. Start each where the last one ends."
            )
    return path


def _along_formulas(connection: LeviCivita, given: Any, name: str) -> Path:
    formulas = None if is_function(given) else Constant(vector(given), name, ndim=1)
    symbols = [sympy.Symbol("t")] if formulas is None else sorted(formulas.free_symbols, key=str)
    if len(symbols) != 1:
        raise GeomattnError(
            f"{name} must be a list of corners, a geodesic, or formulas in one symbol that runs from 0 to 1, "
            f'such as ["cos(t)", "sin(t)"], but got {given!r:.60}.'
        )
    function = (lambda x: given(x[0])) if formulas is None else formulas.exact.tolist()
    mapped, size = vector_map(function, symbols, name=name)
    if size != connection.dimension:
        raise GeomattnError(
            f"{name} has {size} entries, but needs one for each of {connection.dimension} coordinates."
        )
    floats = Floats()

    def curve(time: float) -> tuple[np.ndarray, np.ndarray]:
        jet = mapped(Jet.variables(floats, 1, np.array([time], dtype=float)))
        return jet.value, jet.derivative(0)

    with np.errstate(all="ignore"):
        start, end = (
            read_points(connection, curve(t)[0], f"the {end} of {name}")
            for t, end in enumerate(("start", "end"))
        )
    return Path([curve], start, end, LONGEST_STEP)
