"""The values of its parameters for which a family is flat."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import sympy
from sympy.logic.boolalg import Boolean

from geomattn.errors import GeomattnError, WorkLimitError
from geomattn.exact import Element
from geomattn.geometry.closed_form import ClosedForm, closed_form, closed_form_at
from geomattn.geometry.parameters.coefficients import UndecidedError
from geomattn.geometry.parameters.equations import Equations, System
from geomattn.geometry.pieces import has_pieces
from geomattn.geometry.point import PointSite
from geomattn.geometry.quantity_table import QUANTITIES
from geomattn.geometry.site import Site
from geomattn.numeric.jet import Jet
from geomattn.typeset import latex, notebook_display

_RIEMANN = QUANTITIES["riemann_lowered"]
_REMEDY = "flatness(parameters=...) decides each value by itself."


class FlatParameters(list[Boolean]):
    """A list of SymPy equations, which all hold just where the family is flat.

    It is empty if the family is always flat, and holds ``sympy.false`` if it never is.

    Attributes
    ----------
    left_out
        Conditions under which the equations say nothing, as the rank drops or the map has no value.
    """

    def __init__(self, equations: Iterable[Boolean] = (), left_out: Iterable[Boolean] = ()) -> None:
        super().__init__(equations)
        self.left_out = tuple(left_out)

    def __repr__(self) -> str:
        exceptions = " or ".join(map(str, self.left_out))
        return super().__repr__() + (f", leaving out {exceptions}" if exceptions else "")

    def _repr_latex_(self) -> str:
        conditions = r", \; ".join(map(latex, self))
        flat = rf"\text{{flat just if }} {conditions}" if self else r"\text{always flat}"
        rows = [r"\text{never flat}" if sympy.false in self else flat]
        return notebook_display(rows + [rf"\text{{leaving out }} {latex(x)}" for x in self.left_out])


def flat_parameters(site: Site) -> FlatParameters:
    setting = site.setting
    setting.source.maps  # noqa: B018, which refuses a family that is known only by quadrature
    for name in setting.functions.keys() - setting.values.keys():
        raise _cannot(f"{name} is an undefined function. Give it a formula.")
    if isinstance(site, PointSite):
        site.require_regular_for(_RIEMANN)
    elif setting.parameters:
        site.analysis.require_regular()
    elif (verdict := site.analysis.verdict).status == "undecided":
        raise _cannot(f"there are none, and the verdict is {verdict}")
    else:
        return FlatParameters([sympy.false] if verdict.status == "curved" else [])
    try:
        if site.point is not None:
            return _from_closed_form(closed_form_at(setting, site.point, 2), site)
        try:
            return _from_closed_form(closed_form(setting), site)
        except UndecidedError:
            return _from_closed_form(closed_form(setting, generators="exponentials"), site)
    except UndecidedError:
        raise _cannot(
            f"the functions of the coordinates in its curvature were not proved independent. {_REMEDY}"
        ) from None
    except WorkLimitError:
        raise WorkLimitError(
            f"the equations for flat parameters are too large (work_limit={setting.work_limit:.3g}). Give "
            f"some a value. M.at(point).flat_parameters() gives necessary conditions, and {_REMEDY}"
        ) from None


def _cannot(reason: str) -> GeomattnError:
    return GeomattnError(f"cannot give equations for the flat parameters: {reason}")


def _from_closed_form(closed: ClosedForm, site: Site) -> FlatParameters:
    setting, geometry, ring = site.setting, closed.geometry, closed.field.one.ring
    coordinates = setting.coordinates if site.point is None else ()
    for generator in ring.generators.values():
        if not generator.named.is_Symbol and (inside := generator.named.free_symbols - {*coordinates}):
            raise _cannot(
                f"{min(inside, key=str)} does not enter polynomially, but in {generator.plain!s:.60}. "
                f"Give it a value with subs; or {_REMEDY}"
            )
    is_split = bool(coordinates) and has_pieces(setting)
    if is_split and (setting.dimension > 2 or _has_a_moving_domain(site)):
        raise _cannot(f"the rank or the domain of a region between its kinks may change with them. {_REMEDY}")
    closed.field.stage = "the Riemann tensor"
    equations, one = Equations(ring, setting, coordinates), closed.field.one
    determinant = one * geometry.determinant()
    # Where a surface collapses, its image is a curve, which is flat; and R det g is zero there.
    may_collapse = bool(coordinates and setting.dimension <= 2 and setting.source.image)
    factor = determinant if may_collapse or is_split else one
    defining = [*_entries(closed.ingredients), *(x for row in geometry.metric_rows for x in row)]
    divisors = sorted({k for x in defining if isinstance(x, Element) for k in x.denominator})
    singular = [ring.factors[k] for k in divisors] + ([] if may_collapse else [determinant.numerator])
    excluded: list[System] = []
    for polynomial in filter(equations.has_unknowns, singular):
        if (system := equations.shortened(equations.of_identity(polynomial))) and system not in excluded:
            excluded.append(system)
    components = (factor * geometry.riemann_lowered(*index) for index in _RIEMANN.independent(setting))
    flat = equations.shortened([q for x in components for q in equations.of_identity(x.numerator)], excluded)
    return FlatParameters(
        [sympy.false] if flat is None else equations.written(flat),
        (sympy.And(*equations.written(system)) for system in excluded),
    )


def _has_a_moving_domain(site: Site) -> bool:
    setting = site.setting
    ends = sympy.Tuple(*setting.domain.ranges.values())
    is_plain = not (setting.margins or setting.source.condition_count(setting.shapes))
    return not is_plain or ends.has(*setting.parameters)


def _entries(ingredients: Sequence[Jet]) -> Iterator[Element]:
    for array in ingredients:
        for part in array.parts.values() if isinstance(array, Jet) else [array]:
            yield from part.flat
