"""Recipes. A *recipe* says how a tensor is made from a manifold's quantities and from given fields.

It is a tree of sums, products and derivatives, and holds no result. So the same one gives formulas, exact
values at a point, balls and floats.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from geomattn.errors import GeomattnError
from geomattn.exact.elimination import Scalar, minors, without
from geomattn.geometry.algebra import Algebra, divide, is_zero
from geomattn.geometry.curvature import Geometry
from geomattn.geometry.maps import Map
from geomattn.geometry.metric_sources import Source
from geomattn.geometry.quantity_table import Quantity
from geomattn.geometry.symmetry import Index, Swaps, no_symmetry
from geomattn.lazy import lazy
from geomattn.numeric.jet import Jet

MAX_COMPONENTS = 2**20
MAX_PRODUCTS = 2**23
MAX_AXES = 12
MAX_DERIVATIVES = 6
MAX_STEPS = 60

Labels = Sequence[Hashable]
# What index notation computes with.
Value = TypeVar("Value", bound="np.ndarray | Recipe")


class Recipe(ABC):
    """One step in the making of a tensor, from the recipes that are its ``parts``.

    ``leaves`` holds the quantities and given fields used, with the most derivatives taken of each.
    """

    def __init__(
        self, indices: str, shape: Sequence[int], swaps: Swaps = no_symmetry, parts: Sequence[Recipe] = ()
    ) -> None:
        self.indices, self.shape, self.swaps = indices, tuple(shape), swaps
        self.steps: int = 1 + max((part.steps for part in parts), default=0)
        self.leaves: dict[Recipe, int] = {} if parts else {self: 0}
        for leaf, depth in (item for part in parts for item in part.leaves.items()):
            self.leaves[leaf] = max(depth, self.leaves.get(leaf, 0))
        if parts and (math.prod(shape) > MAX_COMPONENTS or len(shape) > MAX_AXES):
            raise GeomattnError(
                f"this needs a tensor of shape {self.shape}, past the limit of {MAX_COMPONENTS:,} components "
                f"and {MAX_AXES} indices. Contract sooner, or take a slice of the manifold."
            )
        if self.steps > MAX_STEPS:
            raise GeomattnError(
                f"this tensor is built in more than the limit of {MAX_STEPS} nested steps. "
                "M.tensor(t.tolist(), t.indices) starts afresh from the components of t."
            )

    @abstractmethod
    def component(self, frame: Frame, index: Index) -> Scalar:
        """An independent component, as a scalar of the frame's algebra."""


class Named(Recipe):
    """One of the manifold's own quantities."""

    def __init__(self, quantity: Quantity, shape: Sequence[int]) -> None:
        super().__init__(quantity.indices, shape, quantity.symmetry)
        self.quantity = quantity

    def component(self, frame: Frame, index: Index) -> Scalar:
        return getattr(frame.geometry, self.quantity.name)(*index)


class Given(Recipe):
    """Components that are a map of the coordinates."""

    def __init__(self, function: Map, indices: str, shape: Sequence[int], swaps: Swaps = no_symmetry) -> None:
        super().__init__(indices, shape, swaps)
        self.function = function

    def component(self, frame: Frame, index: Index) -> Scalar:
        return frame.algebra.value(frame.fields[self][index])


def shared_symmetry(parts: Sequence[Recipe]) -> Swaps:
    return functools.reduce(operator.and_, (part.swaps for part in parts))


class Sum(Recipe):
    """Σ c T, for short fractions c. ``swaps`` declares a symmetry that the terms need not have."""

    def __init__(self, terms: Sequence[tuple[Fraction, Recipe]], swaps: Swaps | None = None) -> None:
        parts = [part for _, part in terms]
        shared = shared_symmetry(parts)
        super().__init__(parts[0].indices, parts[0].shape, swaps or shared, parts)
        self.terms = terms

    def component(self, frame: Frame, index: Index) -> Scalar:
        values = ((c, frame.component(part, index)) for c, part in self.terms)
        return frame.dot(
            (x if c.denominator == 1 else x / c.denominator, c.numerator) for c, x in values if not is_zero(x)
        )


class Product(Recipe):
    """One or two factors with labelled axes, summed over the labels that are not ``kept``."""

    def __init__(self, factors: Sequence[tuple[Recipe, Labels]], kept: Labels) -> None:
        kinds = {label: kind for part, labels in factors for label, kind in zip(labels, part.indices)}
        size_of = {label: size for part, labels in factors for label, size in zip(labels, part.shape)}
        order = [*kept, *(label for label in kinds if label not in kept)]
        sizes = [size_of[label] for label in order]
        swaps = no_symmetry
        for part, labels in factors:
            swaps |= part.swaps.moved(
                {a: kept.index(label) for a, label in enumerate(labels) if label in kept}
            )
        indices = "".join(kinds[label] for label in kept)
        super().__init__(indices, sizes[: len(kept)], swaps, [part for part, _ in factors])
        if math.prod(sizes) > MAX_PRODUCTS:
            raise GeomattnError(
                f"one contraction takes {math.prod(sizes):,} products, past the limit of {MAX_PRODUCTS:,} "
                "for exact entries. Use arrays of floats, or a slice of the manifold."
            )
        self._summed = [range(size) for size in sizes[len(kept) :]]
        self._factors = [(part, [order.index(label) for label in labels]) for part, labels in factors]

    def component(self, frame: Frame, index: Index) -> Scalar:
        (first, places), *others = self._factors
        pairs = []
        for summed in itertools.product(*self._summed):
            entry = (index + summed).__getitem__
            x = frame.component(first, tuple(map(entry, places)))
            if not is_zero(x):
                ys = [frame.component(other, tuple(map(entry, its))) for other, its in others]
                pairs.append((x, ys[0] if ys else 1))
        return frame.dot(pairs)


class Partial(Recipe):
    """∂_c T, with c as the last index."""

    def __init__(self, of: Recipe, dimension: int) -> None:
        super().__init__(of.indices + "l", (*of.shape, dimension), of.swaps, [of])
        self.leaves = {leaf: depth + 1 for leaf, depth in self.leaves.items()}
        self._of = of
        if max(self.leaves.values()) > MAX_DERIVATIVES:
            raise GeomattnError(
                f"this takes more than the limit of {MAX_DERIVATIVES} derivatives of one field. "
                "M.tensor(t.tolist(), t.indices) starts afresh from the components of t."
            )

    def component(self, frame: Frame, index: Index) -> Scalar:
        algebra = frame.algebra
        return algebra.value(algebra.partial(frame.deeper.component(self._of, index[:-1]), index[-1]))


class InverseJacobian(Recipe):
    """∂y^a/∂x^i, from the square matrix ∂x^i/∂y^a."""

    def __init__(self, jacobian: Recipe) -> None:
        super().__init__("uo", jacobian.shape, no_symmetry, [jacobian])
        self._jacobian = jacobian

    def component(self, frame: Frame, index: Index) -> Scalar:
        axes = tuple(range(n := self.shape[0]))
        if self not in frame.known:
            rows = [[frame.component(self._jacobian, (i, a)) for a in axes] for i in axes]
            frame.known[self] = minors(rows, frame.algebra)
        (a, i), minor = index, frame.known[self]
        if frame.algebra.is_exact and is_zero(minor(axes, axes)):
            raise GeomattnError(
                "an upper index needs the inverse of the map's Jacobian, which is singular. Lower it first."
            )
        return divide(minor(without(n, i), without(n, a)) * (-1) ** (a + i), minor(axes, axes))


class JetScalars(Algebra):
    """Scalars that can be differentiated ``order`` more times."""

    def __init__(self, order: int, is_exact: bool) -> None:
        self.order, self.is_exact = order, is_exact

    def value(self, function: Any) -> Any:
        return function if isinstance(function, int) else function.truncated(min(self.order, function.order))


class Frame:
    """Follows recipes in one algebra, and computes each independent component once.

    ``ingredients`` are those of the metric's ``source``, and ``fields`` the values of the given fields.
    """

    def __init__(
        self,
        source: Source,
        dimension: int,
        algebra: Algebra,
        ingredients: Sequence[Any],
        fields: Mapping[Recipe, Any],
        geometry: Geometry | None = None,
    ) -> None:
        self.algebra, self.fields = algebra, fields
        self.known: dict[Hashable, Any] = {}  # what a recipe keeps between its components
        self._source, self._dimension, self._ingredients = source, dimension, ingredients
        self._geometry = geometry
        self._components: defaultdict[Recipe, dict[Index, Scalar]] = defaultdict(dict)

    @lazy
    def geometry(self) -> Geometry:
        return self._geometry or self._source.geometry(self._dimension, self.algebra, self._ingredients)

    @lazy
    def deeper(self) -> Frame:
        """The frame whose scalars have the derivatives that are scalars here. Formulas have them all."""
        if not isinstance(self._ingredients[0], Jet):
            return self
        algebra = JetScalars(getattr(self.algebra, "order", 0) + 1, self.algebra.is_exact)
        return Frame(self._source, self._dimension, algebra, self._ingredients, self.fields)

    def component(self, recipe: Recipe, index: Index) -> Scalar:
        known = self._components[recipe]
        if index in known:
            return known[index]
        return recipe.swaps.entry(index, known, functools.partial(recipe.component, self))

    def dot(self, pairs: Iterable[tuple[Scalar, Scalar]]) -> Scalar:
        return self.algebra.tidy(self.algebra.dot(pairs))


def contracted(
    factors: Sequence[tuple[Value, Labels]],
    kept: Labels,
    product: Callable[[Sequence[tuple[Value, Labels]], Labels], Value],
) -> Value:
    """A product of many factors, two at a time, the pair with the smallest result first."""
    waiting = list(factors)
    sizes = {label: size for part, labels in factors for label, size in zip(labels, part.shape)}

    def left_by(pair: tuple[int, int]) -> list[Hashable]:
        labels = [*waiting[pair[0]][1], *waiting[pair[1]][1]]
        return [label for label in labels if labels.count(label) == 1]

    while len(waiting) > 2:
        pairs = itertools.combinations(range(len(waiting)), 2)
        pair = min(pairs, key=lambda pair: math.prod(sizes[label] for label in left_by(pair)))
        labels = left_by(pair)
        second = waiting.pop(pair[1])
        waiting[pair[0]] = product([waiting[pair[0]], second], labels), labels
    return product(waiting, kept)
