"""The sign of a short closed form on an unbounded region, where it can be read off."""

from __future__ import annotations

import math

import sympy

from geomattn.errors import GeomattnError, WorkLimitError
from geomattn.exact import Element
from geomattn.exact.size import is_short
from geomattn.exact.work import QUICK_WORK
from geomattn.exact.zero import NOT_FINITE, vanishes
from geomattn.geometry.closed_form import to_sympy
from geomattn.geometry.domain import Domain, evident_sign
from geomattn.geometry.point import ComputedNumber, PointSite
from geomattn.geometry.quantity_table import plane_at
from geomattn.geometry.regions.scalars import Scalar
from geomattn.geometry.setting import Values
from geomattn.geometry.site import Site, exact_components
from geomattn.program.constant import Constant

JUMPS = (sympy.sign, sympy.Heaviside, sympy.Piecewise, sympy.DiracDelta)
_MOST_NODES, _HIGHEST_DEGREE, _MOST_EXPANDED = 2000, 60, 50_000
_MOST_TERMS, _MOST_MULTIPLIERS, _MOST_WRITTEN = 5000, 8, 200


def written_out(scalar: Scalar, point: Values | None = None) -> sympy.Expr | None:
    """The scalar in the coordinates and the free parameters, or at a point, unless that takes long."""
    given, forms = point or {}, {}
    setting = scalar.setting.with_values(
        scalar.setting.values | {x: given[x] for x in scalar.setting.parameters if x in given}
    )
    setting.work_limit = min(setting.work_limit, QUICK_WORK)
    site = Site(setting) if point is None else PointSite(setting, [point[x] for x in setting.coordinates])
    try:
        for symbol, leaf in scalar.leaves.items():
            quantity, is_plane = leaf.quantity, leaf.quantity.name == "sectional_curvature"
            plane = Constant(leaf.arguments(setting.dimension), "the plane") if is_plane else None
            sign, index = (1, ()) if is_plane else quantity.symmetry(leaf.index)
            if point is None:
                component = exact_components(
                    site.closed_form, setting, quantity, plane_at(plane, setting), _if_short
                )
            else:
                component = site.components(quantity, plane)
            forms[symbol] = sign * component(index) if sign else sympy.S.Zero
    except GeomattnError:
        return None
    formula = scalar.formula.xreplace(forms).xreplace(setting.values | given)
    if formula.has(ComputedNumber):  # a point's way to say that there is no closed form
        return None
    return sympy.Add(*formula.args) if formula.is_Add else formula


def vanishes_at(scalar: Scalar, point: Values) -> bool:
    """Whether exact algebra shows that the scalar is zero at a point."""
    value = written_out(scalar, point)
    return value is not None and not value.has(*NOT_FINITE, *JUMPS) and vanishes(value, undecided=False)


def _if_short(scalar: Element | int) -> sympy.Expr:
    """Writing a long one in SymPy would take seconds, and show no sign."""
    if isinstance(scalar, Element) and scalar.size > _MOST_WRITTEN:
        raise WorkLimitError("the closed form is long.")
    return to_sympy(scalar)


def visible_sign(formula: sympy.Expr, domain: Domain, *, strict: bool) -> int | None:
    """±1 if that is the sign on the open ranges, off any poles. Unless it is ``strict``, it may be zero."""
    if not is_short(formula, _MOST_NODES):
        return None
    swept, leaves = domain.swept(formula), set[sympy.Expr]()
    if sign := evident_sign(swept, strict=strict):
        return sign
    degree = _degree(formula, leaves)
    is_small = degree <= _HIGHEST_DEGREE and math.comb(degree + len(leaves), degree) <= _MOST_EXPANDED
    return _sign(sympy.factor(swept), strict) if is_small else None


def _degree(x: sympy.Expr, leaves: set[sympy.Expr]) -> int:
    """About the degree that factoring would meet, in the things that it takes for variables."""
    if x.is_Add or x.is_Mul:
        return (max if x.is_Add else sum)([_degree(part, leaves) for part in x.args])
    if x.is_Pow and x.exp.is_Rational:
        return abs(x.exp.p) * _degree(x.base, leaves)
    if x.is_Rational:
        return 0
    terms = (
        [term.as_coeff_Mul() for term in sympy.Add.make_args(x.args[0])] if x.func is sympy.exp else [(1, x)]
    )
    leaves.update(rest for _, rest in terms)
    return sum(abs(sympy.Rational(factor).p) for factor, _ in terms)


def _sign(x: sympy.Expr, strict: bool) -> int | None:
    if sign := evident_sign(x, strict=strict):
        return sign
    if x.is_Mul:
        return math.prod(_sign(factor, strict) or 0 for factor in x.args) or None
    if x.is_Pow and x.exp.is_even and x.exp.is_negative and x.base.is_real:
        return 1  # off its poles
    if x.is_Pow and x.exp.is_Integer:
        return (_sign(x.base, strict or x.exp < 0) or 0) ** abs(int(x.exp)) or None
    return _by_polya(x) if x.is_Add else None


def _by_polya(x: sympy.Expr) -> int | None:
    """Of a polynomial in positive things: times enough factors 1 + y, its coefficients may have one sign."""
    try:
        polynomial = sympy.Poly(x, domain="QQ")
    except sympy.polys.polyerrors.BasePolynomialError:
        return None
    if not all(y.is_positive for y in polynomial.gens):
        return None
    polynomial = sympy.Poly.from_dict(polynomial.as_dict(), *(sympy.Dummy() for _ in polynomial.gens))
    for _ in range(_MOST_MULTIPLIERS):
        if len(signs := set(map(sympy.sign, polynomial.coeffs()))) == 1:
            return int(signs.pop()) or None
        if math.prod(degree + 2 for degree in polynomial.degree_list()) > _MOST_TERMS:
            break
        polynomial *= sympy.Poly(sympy.prod(1 + y for y in polynomial.gens), *polynomial.gens)
    return None
