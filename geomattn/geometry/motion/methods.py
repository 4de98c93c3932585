"""Moving on a manifold: geodesics, distances, parallel transport and holonomy."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import sympy

from geomattn.errors import GeodesicError, GeomattnError
from geomattn.geometry.motion.connection import Connection
from geomattn.geometry.motion.flow import inner_products, shoot, transport
from geomattn.geometry.motion.geodesic import Geodesic
from geomattn.geometry.motion.paths import LONGEST_STEP, Path, read_path, read_points, read_vectors
from geomattn.geometry.motion.shooting import join
from geomattn.geometry.quantities import Quantities
from geomattn.lazy import lazy
from geomattn.progress import progress
from geomattn.typeset import latex

Parameters = Mapping[Any, Any] | None


class Equations(tuple[sympy.Eq, ...]):
    """A tuple of equations that a notebook typesets one to a line."""

    def _repr_latex_(self) -> str:
        rows = r" \\ ".join(f"{latex(each.lhs)} &= {latex(each.rhs)}" for each in self)
        return rf"$$\begin{{aligned}} {rows} \end{{aligned}}$$"


class Motion(Quantities):
    """The methods of ``Manifold`` that follow curves. All but the equations work in floats."""

    def subs(self, parameters: Parameters) -> Motion:
        raise NotImplementedError

    def _require_regular(self) -> None:
        raise NotImplementedError

    @lazy
    def geodesic_equations(self) -> tuple[sympy.Eq, ...]:
        r"""$\ddot x^a = -\Gamma^a{}_{bc} \dot x^b \dot x^c$, in functions of $t$, or of $s$ if $t$ is taken.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r p").geodesic_equations[0]
        Eq(Derivative(r(t), (t, 2)), r(t)*Derivative(p(t), t)**2)
        """
        setting = self._setting
        taken = {symbol.name for symbol in (*self.coordinates, *setting.symbols, *setting.functions)}
        names = itertools.chain(["t", "s", "tau"], (f"t_{number}" for number in itertools.count()))
        time = sympy.Symbol(next(name for name in names if name not in taken))
        curve = [sympy.Function(symbol.name)(time) for symbol in self.coordinates]
        along, velocity = dict(zip(self.coordinates, curve)), [x.diff(time) for x in curve]
        forces: list[list[sympy.Expr]] = [[] for _ in curve]
        for (a, b, c), gamma in self.christoffel.nonzero().items():
            forces[a].append(-(1 + (b != c)) * gamma.xreplace(along) * velocity[b] * velocity[c])
        return Equations(
            sympy.Eq(x.diff(time, 2), sympy.Add(*terms), evaluate=False) for x, terms in zip(curve, forces)
        )

    def geodesic(
        self,
        point: Any,
        velocity: Any = None,
        *,
        to: Any = None,
        via: Any = None,
        parameters: Parameters = None,
    ) -> Geodesic:
        r"""The geodesic $x(t)$ from $x(0)$ = ``point``: with a first ``velocity``, or ``to`` a point $x(1)$.

        One between two points is shorter than all nearby paths, and no longer than the straight line in
        the chart or any other path that the search met. It need not be the shortest of all. ``via`` lists
        points of a route to start the search from, in place of that line.

        >>> import geomattn as ga
        >>> half_plane = ga.Manifold([["1/y^2", 0], [0, "1/y^2"]], "x y", domain={"y": (0, None)})
        >>> half_plane.geodesic([0, 4], to=[6, 4])(0.5).round(8)
        array([3., 5.])
        """
        if (velocity is None) == (to is None):
            raise GeomattnError("a geodesic needs either a velocity or a point to go to. Give one of them.")
        if to is None and via is not None:
            raise GeomattnError("via applies to a geodesic between two points. Give to, or leave via out.")
        connection = self.subs(parameters)._connection
        start = read_points(connection, point, "point", single=True)
        if to is None:
            return _from_velocity(
                connection, start, read_vectors(connection, velocity, "velocity", single=True)
            )
        return _between(connection, start, read_points(connection, to, "to", single=True), via)

    def exp(self, point: Any, velocity: Any, *, parameters: Parameters = None) -> np.ndarray:
        r"""$\exp_x(v)$: where the geodesic from $x$ with velocity $v$ is at time 1. Leading axes broadcast.

        >>> import geomattn as ga
        >>> ga.Manifold([["1/s^2"]], "s").exp([1], [1]).round(8)
        array([2.71828183])
        """
        connection = self.subs(parameters)._connection
        return _over_batch(
            lambda x, v: shoot(connection, 0 * x[None], np.array([[x, v]]), longest_step=LONGEST_STEP)[0][
                0, 0
            ],
            read_points(connection, point, "point"),
            read_vectors(connection, velocity, "velocity"),
        )

    def log(self, point: Any, to: Any, *, via: Any = None, parameters: Parameters = None) -> np.ndarray:
        r"""$\log_x(y)$: the first velocity of ``geodesic(x, to=y)``, so that $\exp_x(\log_x y) = y$.

        >>> import geomattn as ga
        >>> ga.Manifold([["1/s^2"]], "s").log([1], ["exp(2)"]).round(8)
        array([2.])
        """
        return self.subs(parameters)._of_geodesics(lambda geodesic: geodesic.velocity(0), point, to, via)

    def distance(self, point: Any, to: Any, *, via: Any = None, parameters: Parameters = None) -> Any:
        r"""The length $\|\log_x y\|$ of ``geodesic(x, to=y)``, which says in what sense it is the shortest.

        >>> import geomattn as ga
        >>> ga.families.poisson().distance([1], [[4], [9]]).round(8)
        array([2., 4.])
        """
        lengths = self.subs(parameters)._of_geodesics(lambda geodesic: geodesic.length, point, to, via)
        return lengths[..., 0] if lengths.ndim > 1 else float(lengths[0])

    def parallel_transport(self, vector: Any, path: Any, *, parameters: Parameters = None) -> np.ndarray:
        r"""A vector, or rows of vectors, carried along a path by $\dot V^a = -\Gamma^a{}_{bc} \dot x^b V^c$.

        ``path`` is a list of corners, joined by straight lines in the chart; a geodesic, or a list of them;
        or formulas in $t$, or a function of $t$, for $0 \le t \le 1$.

        >>> import geomattn as ga
        >>> polar = ga.Manifold([[1, 0], [0, "r^2"]], "r p")
        >>> polar.parallel_transport([1, 0], [2, "t*pi/3"]).round(8)
        array([ 0.5      , -0.4330127])
        """
        connection = self.subs(parameters)._connection
        vectors = read_vectors(connection, vector, "vector")
        return vectors @ _carry(connection, read_path(connection, path, "path")).T

    def holonomy(self, loop: Any, *, parameters: Parameters = None) -> np.ndarray:
        r"""The matrix $P^a{}_b$ that takes a vector to its transport around a closed path.

        ``loop`` is a path as for ``parallel_transport``. A list of corners closes itself.

        >>> import geomattn as ga
        >>> polar = ga.Manifold([[1, 0], [0, "r^2"]], "r p")
        >>> np.allclose(polar.holonomy([[1, 0], [2, 0], [2, 1]]), np.eye(2))
        True
        """
        connection = self.subs(parameters)._connection
        return _carry(connection, read_path(connection, loop, "loop", closed=True))

    def holonomy_angle(self, loop: Any, *, parameters: Parameters = None) -> float:
        r"""On a surface, the angle in $[-\pi, \pi]$ by which a loop turns vectors.

        For an anticlockwise loop it is $\iint K\, dA$ over the inside, up to whole turns.

        >>> import geomattn as ga
        >>> sphere = ga.Manifold([[1, 0], [0, "sin(t)^2"]], "t p")
        >>> round(sphere.holonomy_angle([["pi/3", 0], ["pi/2", 0], ["pi/2", 1], ["pi/3", 1]]), 8)
        0.5
        """
        if self.dimension != 2:
            raise GeomattnError(
                f"holonomy is an angle on a surface, but the dimension is {self.dimension}. Use holonomy."
            )
        connection = self.subs(parameters)._connection
        path = read_path(connection, loop, "loop", closed=True)
        frame = _frame(connection, path.start, "an angle", "holonomy")
        rotation = frame @ _carry(connection, path) @ np.linalg.inv(frame)
        return float(np.arctan2(rotation[1, 0] - rotation[0, 1], rotation.trace()))

    @lazy
    def _connection(self) -> Connection:
        connection = Connection(self._setting)
        self._require_regular()
        return connection

    def _of_geodesics(self, measure: Callable[[Geodesic], Any], point: Any, to: Any, via: Any) -> np.ndarray:
        connection = self._connection
        starts, ends = read_points(connection, point, "point"), read_points(connection, to, "to")
        return _over_batch(lambda x, y: measure(_between(connection, x, y, via)), starts, ends)


def _over_batch(compute: Callable[[Any, Any], Any], firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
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


def _from_velocity(connection: Connection, start: np.ndarray, velocity: np.ndarray) -> Geodesic:
    bases, states = 0 * start[None], np.array([[start, velocity]])
    final, solution = shoot(connection, bases, states, longest_step=LONGEST_STEP, dense=True)
    square, _ = inner_products(connection.metric(start[None]), states[:, 1:])
    return Geodesic(connection.coordinates, bases, solution, (start, final[0, 0]), abs(square.item()) ** 0.5)


def _between(connection: Connection, start: np.ndarray, end: np.ndarray, via: Any) -> Geodesic:
    for point in (start, end):
        _frame(connection, point, "a shortest path", "exp")
    if via is not None:
        via = read_points(connection, via, "via").reshape(-1, connection.dimension)
    elif (start == end).all():
        return _from_velocity(connection, start, np.zeros_like(start))
    return join(connection, start, end, via)


def _frame(connection: Connection, point: np.ndarray, need: str, instead: str) -> np.ndarray:
    frame = connection.frames(point[None])[0]
    if not np.isfinite(frame).all():
        raise GeodesicError(
            f"{need} needs a positive definite metric, and at {connection.place(point)} it is indefinite, or "
            f"too nearly degenerate for floats. Choose another point, or use {instead}."
        )
    return frame


def _carry(connection: Connection, path: Path) -> np.ndarray:
    matrix = np.eye(connection.dimension)
    for number, piece in enumerate(progress(path.pieces, "pieces of the path"), 1):
        name = "path" if len(path.pieces) == 1 else f"path's piece {number}"
        matrix = transport(connection, piece, path.longest_step, name) @ matrix
    return matrix
