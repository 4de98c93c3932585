"""The equations of a geodesic, and a computed one as a function of time."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping

import numpy as np
import sympy

from geomattn.arrays import as_floats
from geomattn.errors import GeomattnError
from geomattn.geometry.float_domain import format_floats
from geomattn.geometry.setting import Setting
from geomattn.geometry.symmetry import Index
from geomattn.typeset import latex


class Equations(tuple[sympy.Eq, ...]):
    """A tuple of equations that a notebook typesets one to a line."""

    def _repr_latex_(self) -> str:
        rows = r" \\ ".join(f"{latex(each.lhs)} &= {latex(each.rhs)}" for each in self)
        return rf"$$\begin{{aligned}} {rows} \end{{aligned}}$$"


def geodesic_equations(setting: Setting, christoffel: Mapping[Index, sympy.Expr]) -> Equations:
    """From the independent Christoffel symbols that are not zero."""
    taken = {symbol.name for symbol in (*setting.coordinates, *setting.symbols, *setting.functions)}
    names = itertools.chain(["t", "s", "tau"], (f"t_{number}" for number in itertools.count()))
    time = sympy.Symbol(next(name for name in names if name not in taken))
    curve = [sympy.Function(symbol.name)(time) for symbol in setting.coordinates]
    along, velocity = dict(zip(setting.coordinates, curve)), [x.diff(time) for x in curve]
    forces: list[list[sympy.Expr]] = [[] for _ in curve]
    for (a, b, c), gamma in christoffel.items():
        forces[a].append(-(1 + (b != c)) * gamma.xreplace(along) * velocity[b] * velocity[c])
    return Equations(
        sympy.Eq(x.diff(time, 2), sympy.Add(*terms), evaluate=False) for x, terms in zip(curve, forces)
    )


class Geodesic:
    r"""A curve $x(t)$ with $\ddot x^a = -\Gamma^a{}_{bc} \dot x^b \dot x^c$, from ``M.geodesic``.

    Call it on times from 0 to 1, of any shape, for points of shape ``(..., n)``.

    Attributes
    ----------
    start, end
        $x(0)$ and $x(1)$.
    length
        $\sqrt{|g(\dot x, \dot x)|}$, which is the same at every time.
    coordinates

    Examples
    --------
    >>> import geomattn as ga
    >>> line = ga.Manifold([[1, 0], [0, 1]], "x y").geodesic([0, 0], to=[3, 4])
    >>> line(0.5), line.velocity(0), round(line.length, 9)
    (array([1.5, 2. ]), array([3., 4.]), 5.0)
    """

    def __init__(
        self,
        coordinates: tuple[sympy.Symbol, ...],
        bases: np.ndarray,
        solution: Callable[[np.ndarray], np.ndarray],
        ends: tuple[np.ndarray, np.ndarray],
        length: float,
        shares: np.ndarray | None = None,
    ) -> None:
        self.coordinates, self.length = coordinates, float(length)
        self.start, self.end = (np.array(end) for end in ends)
        # The curve is in pieces, one to a base, which were solved side by side in times of their own.
        self._bases, self._solution = bases, solution
        self._shares = np.full(len(bases), 1 / len(bases)) if shares is None else shares

    def __call__(self, times: object) -> np.ndarray:
        return self._states(times)[0]

    def velocity(self, times: object) -> np.ndarray:
        r"""$\dot x(t)$.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, 1]], "x y").geodesic([0, 0], to=[3, 4]).velocity(0.5)
        array([3., 4.])
        """
        return self._states(times)[1]

    def _states(self, times: object) -> tuple[np.ndarray, np.ndarray]:
        given = as_floats("times", times)
        if ((given < 0) | (given > 1)).any():
            raise GeomattnError(
                f"a geodesic runs from time 0 to 1, but got {given.min():g} to {given.max():g}. "
                "To go further, start one with a larger velocity."
            )
        count, n = self._bases.shape
        starts, flat = np.cumsum(self._shares) - self._shares, given.ravel()
        pieces = np.searchsorted(starts[1:], flat, side="right")
        shares = self._shares[pieces]
        solved = self._solution(np.clip((flat - starts[pieces]) / shares, 0, 1))
        states = solved.reshape(count, 2, n, flat.size)[pieces, :, :, np.arange(flat.size)]
        points, velocities = self._bases[pieces] + states[:, 0], states[:, 1] / shares[:, None]
        return points.reshape(*given.shape, n), velocities.reshape(*given.shape, n)

    def __repr__(self) -> str:
        start, end = (format_floats(self.coordinates, point) for point in (self.start, self.end))
        return f"<Geodesic of length {self.length:.10g} from {start} to {end}>"
