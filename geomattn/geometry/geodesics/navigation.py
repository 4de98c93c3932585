"""What `Manifold` offers along curves, in floats: geodesics, distances, parallel transport and holonomy."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from geomattn.errors import GeodesicError, GeomattnError
from geomattn.geometry.geodesics.connection import LeviCivita
from geomattn.geometry.geodesics.flow import inner_products, shoot, transport
from geomattn.geometry.geodesics.geodesic import Geodesic
from geomattn.geometry.geodesics.paths import LONGEST_STEP, Path, read_path, read_points, read_vectors
from geomattn.geometry.geodesics.shooting import join
from geomattn.progress import progress


def geodesic(connection: LeviCivita, point: object, velocity: object, to: object, via: object) -> Geodesic:
    if (velocity is None) == (to is None):
        raise GeomattnError("a geodesic needs either a velocity or a point to go to. Give one of them.")
    if to is None and via is not None:
        raise GeomattnError("via applies to a geodesic between two points. Give to, or leave via out.")
    start = read_points(connection, point, "point", single=True)
    if to is None:
        return _from_velocity(connection, start, read_vectors(connection, velocity, "velocity", single=True))
    return _between(connection, start, read_points(connection, to, "to", single=True), via)


def exp(connection: LeviCivita, point: object, velocity: object) -> np.ndarray:
    def end(x: np.ndarray, v: np.ndarray) -> np.ndarray:
        return shoot(connection, 0 * x[None], np.array([[x, v]]), longest_step=LONGEST_STEP)[0][0, 0]

    starts = read_points(connection, point, "point")
    return _over_batch(end, starts, read_vectors(connection, velocity, "velocity"))


def log(connection: LeviCivita, point: object, to: object, via: object) -> np.ndarray:
    starts, ends = read_points(connection, point, "point"), read_points(connection, to, "to")
    return _over_batch(lambda x, y: _between(connection, x, y, via).velocity(0), starts, ends)


def distance(connection: LeviCivita, point: object, to: object, via: object) -> float | np.ndarray:
    starts, ends = read_points(connection, point, "point"), read_points(connection, to, "to")
    lengths = _over_batch(lambda x, y: _between(connection, x, y, via).length, starts, ends)
    return lengths[..., 0] if lengths.ndim > 1 else float(lengths[0])


def parallel_transport(connection: LeviCivita, vector: object, path: object) -> np.ndarray:
    vectors = read_vectors(connection, vector, "vector")
    return vectors @ _carry(connection, read_path(connection, path, "path")).T


def holonomy(connection: LeviCivita, loop: object) -> np.ndarray:
    return _carry(connection, read_path(connection, loop, "loop", closed=True))


def holonomy_angle(connection: LeviCivita, loop: object) -> float:
    if connection.dimension != 2:
        raise GeomattnError(
            f"holonomy is an angle on a surface, but the dimension is {connection.dimension}. Use holonomy."
        )
    path = read_path(connection, loop, "loop", closed=True)
    frame = _frame(connection, path.start, "an angle", "holonomy")
    rotation = frame @ _carry(connection, path) @ np.linalg.inv(frame)
    return float(np.arctan2(rotation[1, 0] - rotation[0, 1], rotation.trace()))


def _over_batch(
    compute: Callable[[np.ndarray, np.ndarray], float | np.ndarray], firsts: np.ndarray, seconds: np.ndarray
) -> np.ndarray:
    try:
        firsts, seconds = np.broadcast_arrays(firsts, seconds)
    except ValueError:
        raise GeomattnError(
            f"the shapes {firsts.shape} and {seconds.shape} do not broadcast. Give one, or equally many."
        ) from None
    results = np.empty(firsts.shape)
    for index in progress(list(np.ndindex(firsts.shape[:-1])), "geodesics"):
        results[index] = compute(firsts[index], seconds[index])
    return results


def _from_velocity(connection: LeviCivita, start: np.ndarray, velocity: np.ndarray) -> Geodesic:
    bases, states = 0 * start[None], np.array([[start, velocity]])
    final, solution = shoot(connection, bases, states, longest_step=LONGEST_STEP, dense=True)
    square, _ = inner_products(connection.metric(start[None]), states[:, 1:])
    return Geodesic(connection.coordinates, bases, solution, (start, final[0, 0]), abs(square.item()) ** 0.5)


def _between(connection: LeviCivita, start: np.ndarray, end: np.ndarray, via: object) -> Geodesic:
    for point in (start, end):
        _frame(connection, point, "a shortest path", "exp")
    if via is not None:
        via = read_points(connection, via, "via").reshape(-1, connection.dimension)
    elif (start == end).all():
        return _from_velocity(connection, start, np.zeros_like(start))
    return join(connection, start, end, via)


def _frame(connection: LeviCivita, point: np.ndarray, need: str, instead: str) -> np.ndarray:
    frame = connection.frames(point[None])[0]
    if not np.isfinite(frame).all():
        raise GeodesicError(
            f"{need} needs a positive definite metric, and at {connection.place(point)} it is indefinite, or "
            f"too nearly degenerate for floats. Choose another point, or use {instead}."
        )
    return frame


def _carry(connection: LeviCivita, path: Path) -> np.ndarray:
    matrix = np.eye(connection.dimension)
    for number, piece in enumerate(progress(path.pieces, "pieces of the path"), 1):
        name = "path" if len(path.pieces) == 1 else f"path's piece {number}"
        matrix = transport(connection, piece, path.longest_step, name) @ matrix
    return matrix
