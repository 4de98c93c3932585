"""Points of the Riemann sphere, exact or float, and their homogeneous coordinates."""

from __future__ import annotations

from typing import Any

import numpy as np
import sympy

from geomattn.attention.mobius.complex_numbers import complex_entry, standard_form
from geomattn.errors import GeomattnError
from geomattn.exact.zero import complex_vanishes
from geomattn.program.constant import as_array, is_plain

_INFINITY_NAMES = ("inf", "infinity", "oo", "zoo", "∞")


def point_array(points: object, name: str) -> np.ndarray:
    """Complex floats where every point is a plain number. An array of objects stays one, and so exact."""
    array = as_array(points, name, column_as_vector=True)
    if array.dtype == object and not isinstance(points, np.ndarray) and is_plain(array):
        array = np.array(array.tolist())  # An integer past 64 bits stays an object, and so exact.
    return array.astype(complex if array.dtype.kind in "iufc" else object)


def _is_infinity(point: object) -> bool:
    if isinstance(point, str):
        return point.strip().lower() in _INFINITY_NAMES
    if isinstance(point, sympy.Basic):
        return point in (sympy.zoo, sympy.oo, -sympy.oo)
    return isinstance(point, float | complex | np.inexact) and bool(np.isinf(point))


def _exact_pair(point: object, name: str) -> tuple[sympy.Expr, sympy.Expr]:
    return (sympy.S.One, sympy.S.Zero) if _is_infinity(point) else (complex_entry(point, name), sympy.S.One)


def lift(points: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Homogeneous coordinates (z₁, z₂). Floats have modulus at most 1, so that no product overflows."""
    if points.dtype == object:
        return np.frompyfunc(lambda point: _exact_pair(point, name), 1, 2)(points)
    infinite = np.isinf(points)
    finite = np.where(infinite, 1, points)
    # A power of two scales without rounding, so a point on the pole stays on it.
    shrink = np.ldexp(1.0, -np.maximum(np.frexp(np.maximum(abs(finite.real), abs(finite.imag)))[1] + 1, 0))
    return finite * shrink, np.where(infinite, 0, shrink)


def _exact_ratio(top: sympy.Expr, bottom: sympy.Expr) -> sympy.Expr:
    if complex_vanishes(bottom):
        return sympy.nan if complex_vanishes(top) else sympy.zoo
    return standard_form(top / bottom)


def project(top: np.ndarray, bottom: np.ndarray) -> Any:
    """The point z₁/z₂: infinity where only z₂ is 0, and NaN where both are."""
    if np.asarray(top).dtype == object:
        return np.frompyfunc(_exact_ratio, 2, 1)(top, bottom)
    with np.errstate(all="ignore"):
        return np.where((bottom == 0) & (top != 0), complex(np.inf, 0), np.divide(top, bottom))[()]


def _in_range(top: np.ndarray, bottom: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same ratio. Floats are scaled up by a power of two, so that a product of them cannot underflow."""
    if np.asarray(top).dtype == object:
        return top, bottom
    scale = np.ldexp(1.0, np.minimum(-np.frexp(np.maximum(abs(top), abs(bottom)))[1], 1000))
    return top * scale, bottom * scale


def cross_ratio(z1: object, z2: object, z3: object, z4: object, /) -> Any:
    r"""The cross-ratio $\frac{(z_1 - z_3)(z_2 - z_4)}{(z_2 - z_3)(z_1 - z_4)}$, which Möbius maps keep.

    It is real exactly when the four points lie on one circle or line.

    Parameters
    ----------
    z1, z2, z3, z4 : complex, str, SymPy expression, or arrays of them that broadcast
        Any may be infinity. No three may coincide.

    Returns
    -------
    SymPy expression if any point is text or SymPy, and complex floats otherwise.

    Examples
    --------
    >>> cross_ratio("1", "i", "-1", "-i")
    2
    >>> complex(cross_ratio(3j, 1, 0, float("inf"))) == 3j
    True
    """
    points = {f"z{k}": point_array(z, f"z{k}") for k, z in enumerate((z1, z2, z3, z4), 1)}
    try:
        np.broadcast_shapes(*(z.shape for z in points.values()))
    except ValueError as error:
        shapes = ", ".join(str(z.shape) for z in points.values())
        raise GeomattnError(f"the four points have shapes {shapes}, which do not broadcast.") from error
    if any(z.dtype == object for z in points.values()):
        points = {name: z.astype(object) for name, z in points.items()}
    pairs = [lift(z, name) for name, z in points.items()]

    def gap(j: int, k: int) -> np.ndarray:
        return pairs[j][0] * pairs[k][1] - pairs[j][1] * pairs[k][0]

    first, second = _in_range(gap(0, 2), gap(1, 2)), _in_range(gap(1, 3), gap(0, 3))
    top, bottom = first[0] * second[0], first[1] * second[1]
    ratio = project(top, bottom)
    if np.any(ratio == sympy.nan if np.asarray(ratio).dtype == object else (top == 0) & (bottom == 0)):
        raise GeomattnError("three of the four points coincide, so they have no cross-ratio.")
    return ratio
