"""A recipe followed to formulas, to exact values at a point, to balls and to floats.

The given fields join the ingredients of the metric, so a tensor takes the same routes as a curvature.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy
from flint import arb

from geomattn.errors import GeomattnError, WorkLimitError
from geomattn.exact.work import QUICK_WORK
from geomattn.geometry.algebra import Algebra, is_zero
from geomattn.geometry.calculus.recipes import Frame, Given, JetScalars, Named, Recipe
from geomattn.geometry.catalogue import Quantity
from geomattn.geometry.closed_form import ClosedForm, closed_form
from geomattn.geometry.lambdify import Lambdified
from geomattn.geometry.manifold import Manifold, from_setting
from geomattn.geometry.maps import Probe
from geomattn.geometry.point import Point
from geomattn.geometry.quantities import Quantities
from geomattn.geometry.rank import DEEP_SEARCH, QUICK_SEARCH, WIDE_SEARCH, search
from geomattn.geometry.setting import Setting
from geomattn.geometry.sources import Source
from geomattn.geometry.symmetry import Index, independent
from geomattn.lazy import lazy, without_caches
from geomattn.numeric.balls import precision
from geomattn.numeric.evaluator import Evaluator
from geomattn.numeric.expressions import ExpressionMap, UnknownFunctionError
from geomattn.numeric.jet import Jet, join
from geomattn.program.constant import Constant, object_array


@dataclass(frozen=True)
class _Components(Quantity):
    axes: tuple[int, ...] = ()

    def shape(self, setting: Setting) -> tuple[int, ...]:
        return self.axes


class _Following:
    """A geometry with one more quantity, ``tensor``."""

    def __init__(self, frame: Frame, recipe: Recipe, zeros: frozenset[Index] = frozenset()) -> None:
        self.frame, self._recipe, self._zeros = frame, recipe, zeros

    def tensor(self, *index: int) -> Any:
        return 0 if index in self._zeros else self.frame.component(self._recipe, index)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.frame.geometry, name)


class _WithFields(Source):
    """A metric's ingredients, then a recipe's given fields. ``zeros`` are components proved to vanish."""

    def __init__(self, base: Setting, recipe: Recipe, zeros: frozenset[Index] = frozenset()) -> None:
        self._base, self._count, self._recipe, self._zeros = base.source, len(base.shapes), recipe, zeros
        self._given = [leaf for leaf in recipe.leaves if isinstance(leaf, Given)]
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

    def geometry(self, dimension: int, algebra: Algebra, ingredients: Sequence[Any]) -> Any:
        fields: dict[Recipe, Any] = dict(zip(self._given, ingredients[self._count :]))
        frame = Frame(self._base, dimension, algebra, ingredients[: self._count], fields)
        return _Following(frame, self._recipe, self._zeros)

    def conditions(self, ingredients: Sequence[Jet]) -> list[Any]:
        return self._base.conditions(ingredients[: self._count])

    def condition_count(self, shapes: Sequence[tuple[int, ...]]) -> int:
        return self._base.condition_count(shapes[: self._count])


class _Formulas(Quantities):
    def __init__(self, setting: Setting, closed: ClosedForm) -> None:
        self._setting, self._closed_form = setting, closed

    def _closed(self, quantity: Quantity, plane: Constant | None) -> tuple[ClosedForm, list[Any]]:
        return self._closed_form, []


class _Relative(Lambdified):
    """A field that the user gave has no natural size, so each error is measured by its own component."""

    def __init__(self, setting: Setting, quantity: Quantity, backend: str, digits: int | None) -> None:
        super().__init__(setting, quantity, None, backend, digits)
        task = replace(self._evaluator.task, largest_floor=0.0)
        self._evaluator = Evaluator(task, compiled=backend == "numba")


class Evaluation:
    """A recipe on a manifold, at one of its points, or in bare coordinates if ``home`` is None."""

    def __init__(self, recipe: Recipe, home: Any, coordinates: Sequence[sympy.Symbol]) -> None:
        self.recipe, self.coordinates = recipe, tuple(coordinates)
        self._home = Manifold(np.eye(len(coordinates)), coordinates) if home is None else home
        self._point = getattr(home, "point", None)

    @lazy
    def setting(self) -> Setting:
        """The manifold's own, with the parameters and undefined functions of the given fields too."""
        return self._with(frozenset(), self._home._setting.values)

    def _with(self, zeros: frozenset[Index], values: dict[Any, Any]) -> Setting:
        base = self._home._setting
        source = _WithFields(base, self.recipe, zeros)
        setting = Setting(source, base.coordinates, base.domain.ranges, base.work_limit, base.margins)
        return setting.with_values(values)

    @property
    def quantity(self) -> Quantity:
        recipe, kinds = self.recipe, "o" * len(self.recipe.shape)
        inverts = any(isinstance(leaf, Named) and leaf.quantity.needs_inverse for leaf in recipe.leaves)
        return _Components("tensor", "T", kinds, 0, recipe.swaps, 0, inverts, recipe.shape)

    def given(self, parameters: Mapping[Any, Any] | None) -> Evaluation:
        """The same, with values for parameters of the manifold or of the fields."""
        setting = self.setting.given(parameters)
        if setting is self.setting:
            return self
        home = from_setting(self._home._setting.with_values(setting.values))
        return Evaluation(self.recipe, home, self.coordinates)

    def at(self, point: Any) -> Point:
        return Point(self._home._setting, point)

    def require_regular(self) -> None:
        if self.quantity.needs_inverse and self._point is None:
            with contextlib.suppress(UnknownFunctionError):  # the field still refuses to divide by zero
                self._home._require_regular()

    def components(self) -> Callable[[Index], sympy.Expr]:
        self.require_regular()
        try:
            return self._exact_components()
        except ZeroDivisionError:
            raise GeomattnError("a field divides by something that is zero. Check its formulas.") from None

    def _exact_components(self) -> Callable[[Index], sympy.Expr]:
        if self._point is not None:
            return Point(self.setting, self._point)._components(self.quantity, None)
        leaves = self.recipe.leaves.items()
        if not all(isinstance(leaf, Named) and leaf.quantity.order + depth <= 2 for leaf, depth in leaves):
            return _Formulas(self.setting, closed_form(self.setting))._components(self.quantity, None)
        # The manifold's own field will do, and what has been computed in it is kept.
        base, closed = self._home._setting, self._home._closed_form
        frame = Frame(
            base.source, base.dimension, closed.geometry.algebra, closed.ingredients, {}, closed.geometry
        )
        formulas = _Formulas(base, replace(closed, geometry=_Following(frame, self.recipe)))  # type: ignore[arg-type]
        with self._home._lock:
            formulas._lock = self._home._lock
            return formulas._components(self.quantity, None)

    def _in_balls(self, plan: Sequence[tuple[int, int]]) -> Iterator[dict[Index, arb]]:
        """The independent components at each sample where all the ingredients are real."""
        setting = self.setting
        for bits, values in search(setting, plan, self._point):
            with precision(bits):
                try:
                    geometry: Any
                    geometry, ingredients = setting.in_balls(values, 0)
                    if not setting.source.admits(ingredients):
                        continue
                    balls = {index: arb(geometry.tensor(*index)) for index in self._independent}
                except ZeroDivisionError:
                    continue
            yield balls

    @lazy
    def _independent(self) -> list[Index]:
        return list(independent(self.recipe.shape, self.recipe.swaps))

    def _proved_zero(self, indices: Sequence[Index], generators: str, limit: float) -> frozenset[Index]:
        zeros: set[Index] = set()
        with contextlib.suppress(WorkLimitError, ZeroDivisionError):
            if self._point is not None:
                component = self.components()
                return frozenset(index for index in indices if component(index) == 0)
            closed: Any = closed_form(self.setting, generators=generators, work_limit=limit)
            closed.field.stage = "tensor"
            zeros.update(index for index in indices if is_zero(closed.geometry.tensor(*index)))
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

    def lambdify(self, backend: str, digits: int | None) -> Callable[[Any], Any]:
        self.require_regular()
        if isinstance(self.recipe, Named):
            return Lambdified(self._home._setting, self.recipe.quantity, None, backend, digits)
        function = _Relative(self.setting, self.quantity, backend, digits)
        # A component that cancels to zero everywhere would send every point to thousands of bits.
        sample = list(itertools.islice(self._in_balls(((128, 3),)), 1, 3))
        suspects = [i for i in self._independent if sample and all(_cancels(balls[i]) for balls in sample)]
        zeros = suspects and self._proved_zero(suspects, "auto", min(self.setting.work_limit, QUICK_WORK))
        if not zeros:
            return function
        return _Relative(self._with(zeros, self.setting.values), self.quantity, backend, digits)

    def __call__(self, x: Jet) -> Jet:
        """The components as a map like any other, so that they can be composed with one."""
        arithmetic, shape = x.arithmetic, self.recipe.shape
        if isinstance(arithmetic, Probe):
            self.setting.source.ingredients(x)
            return x.like(np.ones(shape))
        if arithmetic.is_symbolic:
            return self._formulas(x)
        source = self.setting.source
        ingredients = source.ingredients(Jet.variables(arithmetic, source.order(0) + x.order, x.value))
        geometry: Any = source.geometry(len(x), JetScalars(x.order, is_exact=False), ingredients)
        entries = [x.like(geometry.tensor(*index)) for index in np.ndindex(shape)]
        return _composed(join(np.stack, entries).reshape(shape), x)

    @lazy
    def _formulas(self) -> ExpressionMap:
        component, shape = self.components(), self.recipe.shape
        related = map(self.recipe.swaps, np.ndindex(shape))
        entries = (sign * component(index) if sign else sympy.S.Zero for sign, index in related)
        return ExpressionMap(object_array(entries, shape), self.coordinates)

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)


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
