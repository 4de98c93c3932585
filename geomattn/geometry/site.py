"""A quantity's exact components, as functions of the coordinates."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.exact import Element
from geomattn.geometry.analysis import Analysis
from geomattn.geometry.closed_form import ClosedForm, closed_form, to_sympy
from geomattn.geometry.maps import ExpressionMap
from geomattn.geometry.metric_sources import GivenMetric
from geomattn.geometry.quantity_table import Quantity, plane_at
from geomattn.geometry.rank import no_point_error
from geomattn.geometry.setting import Setting
from geomattn.geometry.symmetry import Index
from geomattn.lazy import lazy, without_caches
from geomattn.numeric.expressions import UnknownFunctionError
from geomattn.program.constant import Constant

Component = Callable[[Index], sympy.Expr]


class Site:
    """Where quantities are computed: all of a setting or, in `PointSite`, one point. It keeps that work.

    A manifold and its tensors share one, so a tensor evaluates without its manifold.
    """

    point: tuple[sympy.Expr, ...] | None = None

    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    @lazy
    def analysis(self) -> Analysis:
        return Analysis(self.setting)

    @lazy
    def closed_form(self) -> ClosedForm:
        return closed_form(self.setting)

    @property
    def has_metric(self) -> bool:
        return not isinstance(self.setting.source, _NoMetric)

    @property
    def is_bare(self) -> bool:
        """Whether it has nothing but coordinates, so that its tensors fit on any site in those."""
        return not self.has_metric and self.point is None

    def same_as(self, other: Site) -> bool:
        mine, theirs = self.setting, other.setting
        return mine.source is theirs.source and mine.values == theirs.values and self.point == other.point

    def components(self, quantity: Quantity, plane: Constant | None = None) -> Component:
        """What gives each independent component. ``plane`` is that of a sectional curvature."""
        # Where balls cannot check the metric, the field still refuses to divide by zero.
        with contextlib.suppress(UnknownFunctionError):
            if quantity.needs_inverse:
                self.analysis.require_regular()
            elif quantity.name != "output" and not self.analysis.meets_its_conditions:
                raise no_point_error(self.setting)
        vectors = plane_at(plane, self.setting)
        if plane is None or plane.is_rational:
            closed = self.closed_form
        else:
            closed = closed_form(self.setting, extra=[*vectors[0], *vectors[1]])
        return exact_components(closed, self.setting, quantity, vectors)

    def __getstate__(self) -> dict[str, object]:
        return without_caches(self)


class Located:
    """What a tensor can belong to: a `Manifold`, or one of its points."""

    def __init__(self, site: Site) -> None:
        self._site = site


def site_of(manifold: Located) -> Site:
    return manifold._site


class _NoMetric(GivenMetric):
    """The identity matrix, which fills the place of a metric that no formula may use."""


@functools.lru_cache(maxsize=64)
def bare_site(coordinates: tuple[sympy.Symbol, ...]) -> Site:
    """The site of tensors that belong to no manifold."""
    identity = ExpressionMap(Constant(np.eye(len(coordinates)), "metric").exact, coordinates)
    return Site(Setting(_NoMetric(identity), coordinates))


def exact_components(
    closed: ClosedForm,
    setting: Setting,
    quantity: Quantity,
    plane: Sequence[Sequence[sympy.Expr]] = (),
    written: Callable[[Element | int], sympy.Expr] = to_sympy,
) -> Component:
    """Computes all the independent components in the field. Each is ``written`` in SymPy when asked for."""
    with closed.lock:
        closed.field.stage = quantity.name
        vectors = closed.vectors(plane)
        compute = quantity.in_geometry(closed.geometry, closed.ingredients)
        try:
            scalars = {index: compute(*index, *vectors) for index in quantity.independent(setting)}
        except ZeroDivisionError:
            what = "the plane is null or its vectors are parallel" if plane else "the metric has no inverse"
            raise GeomattnError(f"{quantity.name} is undefined: {what}.") from None

    def component(index: Index) -> sympy.Expr:
        with closed.lock:
            closed.field.stage = quantity.name
            return written(scalars[index])

    return component
