"""A Möbius map as an element of PGL(2, ℂ), with exact coefficients."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from geomattn.attention.mobius.complex_numbers import complex_entry, rounded, standard_form
from geomattn.attention.mobius.curves import Circle, Line, curve_of, hermitian_form
from geomattn.attention.mobius.riemann_sphere import lift, point_array, project
from geomattn.bilinear.signs import sign
from geomattn.errors import GeomattnError
from geomattn.exact.zero import complex_vanishes


@dataclass(frozen=True, init=False, eq=False)
class MobiusMap:
    r"""The map $f(z) = \frac{az + b}{cz + d}$ of the complex plane with its point at infinity.

    ``f(z)`` applies it, ``f @ g`` is $f \circ g$, and ``f == g`` compares maps, not matrices.
    With symbols, answers hold for generic values: a ``c`` that is a symbol counts as nonzero.

    Parameters
    ----------
    a, b, c, d : complex, str or SymPy expression
        With $ad - bc \ne 0$. In text ``i`` is the imaginary unit and other names are symbols:
        ``"2+3i"``, ``"p + q*i"``. A symbol is complex unless SymPy knows it to be real. A float stands for
        its shortest decimal.

    Examples
    --------
    >>> f = MobiusMap(2, "i", 1, 3)
    >>> f("1"), f("-3"), f("inf")
    (1/2 + I/4, zoo, 2)
    >>> f([1, -3]).tolist()
    [(0.5+0.25j), (inf+0j)]
    >>> f.inverse() @ f == MobiusMap(1, 0, 0, 1)
    True
    """

    a: sympy.Expr
    b: sympy.Expr
    c: sympy.Expr
    d: sympy.Expr

    def __init__(self, a: object, b: object, c: object, d: object) -> None:
        for name, value in zip("abcd", (a, b, c, d)):
            object.__setattr__(self, name, complex_entry(value, name))
        if complex_vanishes(self.determinant):
            raise GeomattnError(
                f"ad − bc is 0 for a = {a}, b = {b}, c = {c}, d = {d}, so the map is constant and has no "
                "inverse. A Möbius map needs ad − bc ≠ 0: change one coefficient."
            )

    @property
    def matrix(self) -> sympy.ImmutableMatrix:
        """The matrix with rows $(a, b)$ and $(c, d)$. Its nonzero multiples give the same map.

        >>> MobiusMap(2, "i", 1, 3).matrix.tolist()
        [[2, I], [1, 3]]
        """
        return sympy.ImmutableMatrix([[self.a, self.b], [self.c, self.d]])

    @property
    def determinant(self) -> sympy.Expr:
        """$ad - bc$.

        >>> MobiusMap(2, "i", 1, 3).determinant
        6 - I
        """
        return sympy.expand(self.a * self.d - self.b * self.c)

    @property
    def pole(self) -> sympy.Expr:
        """The point $-d/c$ that goes to infinity. For an affine map it is infinity, ``sympy.zoo``.

        >>> MobiusMap(2, "i", 1, 3).pole
        -3
        """
        return project(-self.d, self.c)

    @property
    def is_affine(self) -> bool:
        """Whether $c = 0$, so that $f(z) = (a/d) z + b/d$.

        >>> MobiusMap(2, "i", 0, 3).is_affine, MobiusMap(0, 1, 1, 0).is_affine
        (True, False)
        """
        return complex_vanishes(self.c)

    @property
    def trace_invariant(self) -> sympy.Expr:
        r"""$\tau = (a + d)^2 / (ad - bc)$, which scaling the matrix and conjugation both keep.

        >>> MobiusMap(2, 0, 0, 1).trace_invariant, MobiusMap(6, 0, 0, 3).trace_invariant
        (9/2, 9/2)
        """
        return standard_form((self.a + self.d) ** 2 / self.determinant)

    def __call__(self, z: object, /) -> Any:
        """Apply the map to a point or an array of points.

        Plain numbers give complex floats, with ``inf`` for infinity. Text and SymPy input, or a map
        with symbols in it, give SymPy expressions, with ``sympy.zoo`` for infinity.
        """
        points, (a, b, c, d) = self._in_one_arithmetic(point_array(z, "z"))
        top, bottom = lift(points, "z")
        return project(a * top + b * bottom, c * top + d * bottom)

    def homogeneous(self, pairs: object, /) -> np.ndarray:
        r"""Act on homogeneous coordinates: $(z_1, z_2) \mapsto (az_1 + bz_2, cz_1 + dz_2)$.

        A pair stands for the point $z_1/z_2$, so $(1, 0)$ is infinity. Shapes are ``(..., 2)``.

        Examples
        --------
        >>> MobiusMap(2, "i", 1, 3).homogeneous(["-3", "1"]).tolist()
        [-6 + I, 0]
        """
        pairs, (a, b, c, d) = self._in_one_arithmetic(point_array(pairs, "pairs"))
        if pairs.shape[-1:] != (2,):
            raise GeomattnError(f"pairs must have shape (..., 2), but has shape {pairs.shape}.")
        if pairs.dtype == object:
            pairs = np.frompyfunc(lambda entry: complex_entry(entry, "pairs"), 1, 1)(pairs)
        zeros = np.vectorize(complex_vanishes, otypes=[bool])(pairs) if pairs.dtype == object else pairs == 0
        if zeros.all(axis=-1).any():
            raise GeomattnError("pairs holds (0, 0), which is no point. Infinity is (1, 0).")
        image = pairs @ np.array([[a, c], [b, d]])
        return np.frompyfunc(sympy.expand, 1, 1)(image) if image.dtype == object else image

    def derivative(self, z: object, /) -> Any:
        """$f'(z) = (ad - bc)/(cz + d)^2$. The real Jacobian has determinant $|f'|^2$.

        Examples
        --------
        >>> MobiusMap(0, 1, 1, 0).derivative("2")
        -1/4
        """
        points, (_, _, c, d) = self._in_one_arithmetic(point_array(z, "z"))
        determinant = self.determinant if points.dtype == object else rounded(self.determinant)
        top, bottom = lift(points, "z")
        if self.is_affine:
            top, bottom = 0 * top, 0 * bottom + 1
        return project(determinant * bottom**2, (c * top + d * bottom) ** 2)

    def __matmul__(self, inner: MobiusMap) -> MobiusMap:
        if not isinstance(inner, MobiusMap):
            return NotImplemented
        return MobiusMap(*(self.matrix * inner.matrix).expand())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, MobiusMap):
            return NotImplemented
        a, b, c, d = self.matrix * other.matrix.adjugate()
        return complex_vanishes(b) and complex_vanishes(c) and complex_vanishes(a - d)

    def __hash__(self) -> int:
        # Equal maps may be written very differently, but they have their zeros in the same places.
        return hash(tuple(map(complex_vanishes, self.matrix)))

    def inverse(self) -> MobiusMap:
        r"""The map $z \mapsto (dz - b)/(-cz + a)$.

        >>> MobiusMap(2, 1, 1, 3).inverse()
        MobiusMap(a=3, b=-1, c=-1, d=2)
        """
        return MobiusMap(self.d, -self.b, -self.c, self.a)

    def normalized(self) -> MobiusMap:
        """The same map, written with $ad - bc = 1$.

        >>> MobiusMap(4, 0, 0, 1).normalized()
        MobiusMap(a=2, b=0, c=0, d=1/2)
        """
        return MobiusMap(*(self.matrix / sympy.sqrt(self.determinant)))

    def fixed_points(self) -> tuple[sympy.Expr, ...]:
        """The points with $f(z) = z$: one for a parabolic map, else two. Infinity is ``sympy.zoo``.

        Examples
        --------
        >>> MobiusMap(0, -1, 1, 0).fixed_points(), MobiusMap(1, 1, 0, 1).fixed_points()
        ((-I, I), (zoo,))
        """
        a, b, c, d = self.matrix
        if self._is_identity():
            raise GeomattnError("the map is the identity, which fixes every point.")
        if self.is_affine:
            return (sympy.zoo,) if complex_vanishes(a - d) else (standard_form(b / (d - a)), sympy.zoo)
        discriminant = sympy.expand((a - d) ** 2 + 4 * b * c)
        spread = sympy.sqrt(discriminant)
        roots = [0] if complex_vanishes(discriminant) else [-spread, spread]
        return tuple(standard_form((a - d + root) / (2 * c)) for root in roots)

    def classify(self, *, tolerance: float = 0) -> str:
        r"""The map's class, from $\tau = (a + d)^2/(ad - bc)$.

        Parameters
        ----------
        tolerance : float
            How far $\tau$ may be from 0, from 4 or from the real axis and still count as there. The
            default decides exactly, and then a rotation whose coefficients were rounded is loxodromic.

        Returns
        -------
        str
            ``"identity"``, ``"circular"`` ($\tau = 0$), ``"elliptic"`` ($0 < \tau < 4$),
            ``"parabolic"`` ($\tau = 4$), ``"hyperbolic"`` ($\tau > 4$) or ``"loxodromic"`` (any other).

        Examples
        --------
        >>> [MobiusMap(a, 0, 0, 1).classify() for a in (1, -1, "i", 2, "2i")]
        ['identity', 'circular', 'elliptic', 'hyperbolic', 'loxodromic']
        """
        if not isinstance(tolerance, numbers.Real) or not 0 <= tolerance < 1:
            raise GeomattnError(f"tolerance must be a number with 0 ≤ tolerance < 1, but is {tolerance!r}.")
        tau = self.trace_invariant
        if not tau.is_number:
            raise GeomattnError(f"the class depends on the symbols in τ = {tau}. Give them values first.")

        def is_negligible(number: sympy.Expr) -> bool:
            return abs(complex(number)) <= tolerance if tolerance else complex_vanishes(number)

        if is_negligible(tau - 4):
            offsets = [x / sympy.sqrt(self.determinant) for x in (self.b, self.c, self.a - self.d)]
            near = tolerance and all(x.is_number and is_negligible(x) for x in offsets)
            return "identity" if near or self._is_identity() else "parabolic"
        if is_negligible(tau):
            return "circular"
        real, imaginary = tau.as_real_imag()
        if not is_negligible(imaginary):
            return "loxodromic"
        sides = sign(real), sign(real - 4)
        if None in sides:
            raise GeomattnError("τ is too close to 0 or 4 to tell on which side it lies. Give a tolerance.")
        return "loxodromic" if sides[0] == -1 else "elliptic" if sides[1] == -1 else "hyperbolic"

    def image(self, curve: Circle | Line, /) -> Circle | Line:
        """The image $f(C)$ of a circle or a line: a line if $C$ passes through the pole, else a circle.

        Examples
        --------
        >>> MobiusMap(0, 1, 1, 0).image(Line(1, "i"))
        Circle(center=1/2, radius=1/2)
        """
        back = self.matrix.adjugate()
        return curve_of(back.H * hermitian_form(curve) * back)

    def _is_identity(self) -> bool:
        return self == MobiusMap(1, 0, 0, 1)

    def _in_one_arithmetic(self, points: np.ndarray) -> tuple[np.ndarray, list[complex | sympy.Expr]]:
        """The points and the coefficients, both exact or both floats."""
        if points.dtype == object or not all(entry.is_number for entry in self.matrix):
            return points.astype(object), list(self.matrix)
        return points, [rounded(entry) for entry in self.matrix]
