"""Circles and lines in the complex plane. Each is the zero set of a Hermitian form in (z, 1)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import sympy

from geomattn.attention.mobius.complex_numbers import complex_entry, squared_modulus, standard_form
from geomattn.bilinear.signs import generic_signs
from geomattn.errors import GeomattnError
from geomattn.exact.zero import complex_vanishes


@dataclass(frozen=True, init=False)
class Circle:
    """The circle $|z - z_0| = r$.

    Parameters
    ----------
    center : complex, str or SymPy expression
    radius : float, str or SymPy expression
        Positive.

    Examples
    --------
    >>> Circle("1+2i", 0.5)
    Circle(center=1 + 2*I, radius=1/2)
    """

    center: sympy.Expr
    radius: sympy.Expr

    def __init__(self, center: object, radius: object) -> None:
        object.__setattr__(self, "center", standard_form(complex_entry(center, "center")))
        object.__setattr__(self, "radius", complex_entry(radius, "radius"))
        if (
            self.radius.is_positive is False
            or complex_vanishes(self.radius)
            or generic_signs(np.array(self.radius)) < 0
        ):
            raise GeomattnError(f"radius must be a positive real number, but is {radius!r}.")


@dataclass(frozen=True, init=False)
class Line:
    """The line $z_0 + t v$ for real $t$, with the point at infinity.

    It is stored by its point nearest to 0 and a direction of the form $1 + im$ or $i$, so that
    two descriptions of one line compare equal.

    Parameters
    ----------
    point, direction : complex, str or SymPy expression
        A point on the line, and a nonzero vector along it.

    Examples
    --------
    >>> Line("1+5i", "-2i")
    Line(point=1, direction=I)
    """

    point: sympy.Expr
    direction: sympy.Expr

    def __init__(self, point: object, direction: object) -> None:
        start, along = complex_entry(point, "point"), complex_entry(direction, "direction")
        if complex_vanishes(along):
            raise GeomattnError("direction is 0, but a line needs a nonzero direction.")
        run, rise = along.as_real_imag()
        along = sympy.I if complex_vanishes(run) else 1 + sympy.I * standard_form(rise / run)
        mirrored = sympy.conjugate(start) * along / sympy.conjugate(along)
        object.__setattr__(self, "point", standard_form((start - mirrored) / 2))
        object.__setattr__(self, "direction", along)


def hermitian_form(curve: Circle | Line) -> sympy.Matrix:
    """The matrix H for which the curve is (z, 1)* H (z, 1) = 0."""
    if isinstance(curve, Circle):
        quadratic, linear, constant = 1, -curve.center, squared_modulus(curve.center) - curve.radius**2
    elif isinstance(curve, Line):
        quadratic, linear = 0, sympy.I * curve.direction
        constant = -(linear * sympy.conjugate(curve.point) + sympy.conjugate(linear) * curve.point)
    else:
        raise GeomattnError(f"curve must be a Circle or a Line, but is {curve!r}.")
    return sympy.Matrix([[quadratic, linear], [sympy.conjugate(linear), constant]])


def curve_of(form: sympy.Matrix) -> Circle | Line:
    """The zero set of a Hermitian form with a negative determinant."""
    quadratic, linear, _, constant = form.expand()
    if complex_vanishes(quadratic):
        return Line(-constant / (2 * sympy.conjugate(linear)), sympy.I * linear)
    squared_radius = standard_form((squared_modulus(linear) - quadratic * constant) / quadratic**2)
    return Circle(-linear / quadratic, sympy.sqrt(squared_radius))
