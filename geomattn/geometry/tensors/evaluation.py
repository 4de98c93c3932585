"""A recipe followed to formulas, to exact values at a point, to balls and to floats.

The given fields join the ingredients of the metric, so a tensor takes the same routes as a curvature.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy
from flint import arb

from geomattn.errors import GeomattnError, WorkLimitError
from geomattn.exact.work import QUICK_WORK
from geomattn.geometry.algebra import Algebra, is_zero
from geomattn.geometry.closed_form import closed_form
from geomattn.geometry.curvature import Geometry
from geomattn.geometry.lambdify import Lambdified
from geomattn.geometry.maps import ExpressionMap, followed_by
from geomattn.geometry.metric_sources import Source
from geomattn.geometry.point import PointSite, read_point
from geomattn.geometry.quantity_table import Quantity
from geomattn.geometry.rank import DEEP_SEARCH, QUICK_SEARCH, WIDE_SEARCH, search
from geomattn.geometry.setting import Parameters, Setting
from geomattn.geometry.site import Component, Site, exact_components
from geomattn.geometry.symmetry import Index, independent
from geomattn.geometry.tensors.fields import quantity
from geomattn.geometry.tensors.recipes import Frame, Given, JetScalars, Named, Recipe
from geomattn.lazy import lazy, without_caches
from geomattn.numeric.balls import precision
from geomattn.numeric.expressions import UnknownFunctionError
from geomattn.numeric.jet import Jet, join
from geomattn.program.constant import object_array


@dataclass(frozen=True, kw_only=True)
class _Followed(Quantity):
    """A recipe as a quantity like any other. ``zeros`` are components proved to vanish."""

    recipe: Recipe
    base: Setting
    zeros: frozenset[Index] = frozenset()

    @property
    def largest_floor(self) -> float:
        # A field that the user gave has no natural size, so each error is measured by its own component.
        return 1.0 if self.curvature_units else 0.0

    def shape(self, setting: Setting) -> tuple[int, ...]:
        return self.recipe.shape

    def frame(self, algebra: Algebra, ingredients: Sequence[Any], geometry: Geometry | None = None) -> Frame:
        base, count = self.base, len(self.base.shapes)
        fields: dict[Recipe, Any] = dict(zip(_given_fields(self.recipe), ingredients[count:]))
        return Frame(base.source, base.dimension, algebra, ingredients[:count], fields, geometry)

    def in_geometry(self, geometry: Geometry, ingredients: Sequence[Any]) -> Callable[..., Any]:
        frame = self.frame(geometry.algebra, ingredients, geometry)
        return lambda *index: 0 if index in self.zeros else frame.component(self.recipe, index)


def _given_fields(recipe: Recipe) -> list[Given]:
    return [leaf for leaf in recipe.leaves if isinstance(leaf, Given)]


class _WithFields(Source):
    """A metric's ingredients, then a recipe's given fields."""

    def __init__(self, base: Setting, recipe: Recipe) -> None:
        self._base, self._count, self._recipe = base.source, len(base.shapes), recipe
        self._given = _given_fields(recipe)
        super().__init__(*base.source.maps, *(leaf.function for leaf in self._given))
        self.image = base.source.image
        self.has_unchecked_covariance = base.source.has_unchecked_covariance
        self.broken_condition = base.source.broken_condition

    @property
    def of_metric(self) -> Source:
        return self._base

    def order(self, metric_order: int, *, exact: bool = False) -> int:
        needs = [
            depth + (self._base.order(leaf.quantity.order, exact=exact) if isinstance(leaf, Named) else 0)
            for leaf, depth in self._recipe.leaves.items()
        ]
        return max(self._base.order(metric_order, exact=exact), *needs)

    def ingredients(self, x: Jet) -> list[Jet]:
        # A field gets only the derivatives that are taken of it: those of a long formula are dear.
        spare, depths = max(0, x.order - self.order(0)), self._recipe.leaves
        given = [leaf.function(x.truncated(min(x.order, depths[leaf] + spare))) for leaf in self._given]
        return [*self._base.ingredients(x), *given]

    def geometry(self, dimension: int, algebra: Algebra, ingredients: Sequence[Any]) -> Geometry:
        return self._base.geometry(dimension, algebra, ingredients[: self._count])

    def conditions(self, ingredients: Sequence[Jet]) -> list[Any]:
        return self._base.conditions(ingredients[: self._count])

    def condition_count(self, shapes: Sequence[tuple[int, ...]]) -> int:
        return self._base.condition_count(shapes[: self._count])


class Evaluation:
    """A recipe on a site: what computes a tensor's components, in any arithmetic."""

    def __init__(self, recipe: Recipe, site: Site) -> None:
        self.recipe, self.site = recipe, site

    @lazy
    def setting(self) -> Setting:
        """The site's own, with the parameters and undefined functions of the given fields too."""
        base = self.site.setting
        source = _WithFields(base, self.recipe)
        setting = Setting(source, base.coordinates, base.domain.ranges, base.work_limit, base.margins)
        return setting.with_values(base.values)

    @lazy
    def quantity(self) -> _Followed:
        recipe, kinds = self.recipe, "o" * len(self.recipe.shape)
        inverts = any(isinstance(leaf, Named) and leaf.quantity.needs_inverse for leaf in recipe.leaves)
        return _Followed(
            "tensor", "T", kinds, 0, recipe.swaps, 0, inverts, recipe=recipe, base=self.site.setting
        )

    def given(self, parameters: Parameters) -> Evaluation:
        """The same, with values for parameters of the manifold or of the fields."""
        setting = self.setting.given(parameters)
        if setting is self.setting:
            return self
        return Evaluation(self.recipe, Site(self.site.setting.with_values(setting.values)))

    def site_at(self, point: object, parameters: Parameters) -> PointSite:
        setting = self.given(parameters).site.setting
        return PointSite(setting, read_point(point, setting))

    def require_regular(self) -> None:
        if self.quantity.needs_inverse and self.site.point is None:
            with contextlib.suppress(UnknownFunctionError):  # the field still refuses to divide by zero
                self.site.analysis.require_regular()

    def components(self) -> Component:
        self.require_regular()
        try:
            return self._exact_components()
        except ZeroDivisionError:
            raise GeomattnError("a field divides by something that is zero. Check its formulas.") from None

    def _exact_components(self) -> Component:
        site, leaves = self.site, self.recipe.leaves.items()
        if site.point is not None:
            return PointSite(self.setting, read_point(site.point, self.setting)).components(self.quantity)
        if all(isinstance(leaf, Named) and leaf.quantity.order + depth <= 2 for leaf, depth in leaves):
            # The site's own field will do, and what has been computed in it is kept.
            return exact_components(site.closed_form, site.setting, self.quantity)
        return exact_components(closed_form(self.setting), self.setting, self.quantity)

    def _in_balls(self, plan: Sequence[tuple[int, int]]) -> Iterator[dict[Index, arb]]:
        """The independent components at each sample where all the ingredients are real."""
        setting = self.setting
        for bits, values in search(setting, plan, self.site.point):
            with precision(bits):
                try:
                    geometry, ingredients = setting.in_balls(values, 0)
                    if not setting.source.admits(ingredients):
                        continue
                    component = self.quantity.in_geometry(geometry, ingredients)
                    balls = {index: arb(component(*index)) for index in self._independent}
                except ZeroDivisionError:
                    continue
            yield balls

    @lazy
    def _independent(self) -> list[Index]:
        return list(independent(self.recipe.shape, self.recipe.swaps))

    def _proved_zero(self, indices: Sequence[Index], generators: str, limit: float) -> frozenset[Index]:
        zeros: set[Index] = set()
        with contextlib.suppress(WorkLimitError, ZeroDivisionError):
            if self.site.point is not None:
                component = self.components()
                return frozenset(index for index in indices if component(index) == 0)
            closed = closed_form(self.setting, generators=generators, work_limit=limit)
            closed.field.stage = "tensor"
            scalar = self.quantity.in_geometry(closed.geometry, closed.ingredients)
            zeros.update(index for index in indices if is_zero(scalar(*index)))
        return frozenset(zeros)

    def vanishes(self) -> bool:
        """Balls and exact algebra in turn, the cheap attempts before the dear ones."""
        self.require_regular()
        limit = self.setting.work_limit
        attempts = (("auto", min(limit, QUICK_WORK)), ("auto", limit), ("exponentials", limit))
        for plan, attempt in zip((QUICK_SEARCH, WIDE_SEARCH, DEEP_SEARCH), attempts):
            with contextlib.suppress(UnknownFunctionError):
                if any(ball != 0 for balls in self._in_balls(plan) for ball in balls.values()):
                    return False
            if len(self._proved_zero(self._independent, *attempt)) == len(self._independent):
                return True
        raise GeomattnError(
            "it is undecided whether this tensor vanishes: no ball around a component excluded zero, and the "
            "exact components did not reduce to zero within work_limit. Raise work_limit, or look at them."
        )

    def lambdify(
        self, backend: str, digits: int | None, parameters: Parameters, swept: Sequence[sympy.Symbol] = ()
    ) -> Lambdified:
        if (given := self.given(parameters)) is not self:
            return given.lambdify(backend, digits, None, swept)
        self.require_regular()
        if isinstance(self.recipe, Named):
            return Lambdified(self.site.setting, self.recipe.quantity, None, backend, digits, swept)
        function = Lambdified(self.setting, self.quantity, None, backend, digits, swept)
        # A component that cancels to zero everywhere would send every point to thousands of bits.
        sample = list(itertools.islice(self._in_balls(((128, 3),)), 1, 3))
        suspects = [i for i in self._independent if sample and all(_cancels(balls[i]) for balls in sample)]
        zeros = suspects and self._proved_zero(suspects, "auto", min(self.setting.work_limit, QUICK_WORK))
        if not zeros:
            return function
        return Lambdified(self.setting, replace(self.quantity, zeros=zeros), None, backend, digits, swept)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.recipe.shape

    @property
    def unknowns(self) -> frozenset[sympy.Expr]:
        return frozenset(unknown for function in self.setting.source.maps for unknown in function.unknowns)

    def __call__(self, x: Jet) -> Jet:
        """The components as a map like any other, so that they can be composed with one."""
        arithmetic, shape = x.arithmetic, self.recipe.shape
        if arithmetic.is_symbolic:
            return self._formulas(x)
        source = self.setting.source
        ingredients = source.ingredients(Jet.variables(arithmetic, source.order(0) + x.order, x.value))
        frame = self.quantity.frame(JetScalars(x.order, is_exact=False), ingredients)
        entries = [x.like(frame.component(self.recipe, index)) for index in np.ndindex(shape)]
        return _composed(join(np.stack, entries).reshape(shape), x)

    @lazy
    def _formulas(self) -> ExpressionMap:
        component, shape = self.components(), self.recipe.shape
        related = map(self.recipe.swaps, np.ndindex(shape))
        entries = (sign * component(index) if sign else sympy.S.Zero for sign, index in related)
        return ExpressionMap(object_array(entries, shape), self.site.setting.coordinates)

    def __getstate__(self) -> dict[str, object]:
        return without_caches(self)


def volume_element(site: Site) -> Recipe:
    """√|det g|, as a given field: no sum or product of quantities makes a root."""
    return Given(
        followed_by(Evaluation(quantity(site, "determinant"), site), lambda x: abs(x).apply("sqrt")), "", ()
    )


def _cancels(ball: arb) -> bool:
    return ball.is_finite() and ball.contains(0) and not ball.is_zero()


def _composed(outer: Jet, inner: Jet) -> Jet:
    """The chain rule, as the Taylor polynomial of ``outer`` at the value of ``inner``."""
    arithmetic, order = inner.arithmetic, inner.order
    step = Jet(arithmetic, order, inner.parts | {(): arithmetic.zeros(inner.shape)})
    result = Jet(arithmetic, order, {(): outer.value})
    for key, part in outer.parts.items():
        if key:
            repeats = math.prod(math.factorial(key.count(a)) for a in set(key))
            result = (
                result + math.prod((step[a] for a in key), start=Jet(arithmetic, order, {(): part})) / repeats
            )
    return result
