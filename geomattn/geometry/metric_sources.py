"""Where a metric comes from: given outright, pulled back, or the Fisher-Rao metric of a map."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import sympy

from geomattn.exact import definite
from geomattn.exact.elimination import symmetric_inverse
from geomattn.geometry.algebra import Algebra
from geomattn.geometry.curvature import Geometry
from geomattn.geometry.gauss import Embedding, MapGeometry
from geomattn.geometry.maps import Map, TracedMap, compose
from geomattn.numeric.arithmetic import Arithmetic
from geomattn.numeric.jet import Jet
from geomattn.program.structure import Structure


class Source:
    """How a metric is made from some maps of the coordinates, whose values are its *ingredients*."""

    # How many more derivatives of the ingredients than of the metric a formula needs.
    extra_order = 0
    # Which ingredients make up the image. With none, a degenerate metric has no chart to reduce to.
    image: tuple[int, ...] = ()
    # Whether the second ingredient is a covariance that may fail to be positive definite.
    has_unchecked_covariance = False
    # What it means that one of the ``conditions`` fails.
    broken_condition = "the covariance is not positive definite"

    def __init__(self, *maps: Map) -> None:
        self.maps = maps

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [function.shape for function in self.maps]

    @property
    def unknowns(self) -> frozenset[sympy.Expr]:
        """The parameters, and the calls of undefined functions, that the metric is made with."""
        return frozenset().union(*(function.unknowns for function in self.maps))

    def order(self, metric_order: int, *, exact: bool = False) -> int:
        """The derivatives of the ingredients needed for this many of the metric."""
        return metric_order + self.extra_order

    def ingredients(self, x: Jet) -> list[Jet]:
        return [function(x) for function in self.maps]

    @property
    def of_metric(self) -> Source:
        """Without any ingredients that the metric does not need. Those come last."""
        return self

    def geometry(self, dimension: int, algebra: Algebra, ingredients: Sequence[Any]) -> Geometry:
        raise NotImplementedError

    def at(self, arithmetic: Arithmetic, point: Any, metric_order: int) -> tuple[Geometry, list[Jet]]:
        """The geometry at a point given in some numeric arithmetic, and its ingredients."""
        ingredients = self.ingredients(Jet.variables(arithmetic, self.order(metric_order), point))
        return self.geometry(point.shape[0], Algebra(), ingredients), ingredients

    def conditions(self, ingredients: Sequence[Jet]) -> list[Any]:
        """Scalars that are positive where the covariance is positive definite."""
        return leading_minors(ingredients[1]) if self.has_unchecked_covariance else []

    def admits(self, ingredients: Sequence[Jet]) -> bool:
        """Whether ingredients in balls are proved real, finite and smooth, and meet the conditions."""
        return all(map(is_finite, ingredients)) and all(
            condition > 0 for condition in self.conditions(ingredients)
        )

    def condition_count(self, shapes: Sequence[tuple[int, ...]]) -> int:
        return shapes[1][0] if self.has_unchecked_covariance else 0

    def after(self, chart: Map) -> Source:
        """The pullback along a map into these coordinates."""
        source = copy.copy(self)
        source.maps = tuple(compose(function, chart) for function in self.maps)
        return source

    def structure(self, parameters: Mapping[Any, Any]) -> Structure | None:
        """The bounds of the map whose tangents alone make up the metric, if there is one."""
        image = self.maps[0]
        return (
            Structure(image.program, parameters)
            if self.image == (0,) and isinstance(image, TracedMap)
            else None
        )


class GivenMetric(Source):
    """One map, whose value is the matrix g."""

    def geometry(self, dimension: int, algebra: Algebra, ingredients: Sequence[Any]) -> Geometry:
        return Geometry(dimension, algebra, lambda a, b: ingredients[0][a, b])

    def after(self, chart: Map) -> Source:
        return PulledBackMetric(chart, compose(self.maps[0], chart))


class _FromTangents(Source):
    """A metric that is a quadratic form in the first derivatives of the ingredients."""

    extra_order = 1
    image: tuple[int, ...] = (0,)


class PulledBackMetric(_FromTangents):
    """φ, and the metric G at φ: g_ab = ∂_a φ · G ∂_b φ."""

    def geometry(self, dimension: int, algebra: Algebra, ingredients: Sequence[Any]) -> Geometry:
        image, metric = ingredients
        tangents = [algebra.partial(image, a) for a in range(dimension)]
        lowered = [metric @ tangent for tangent in tangents]
        return Geometry(dimension, algebra, lambda a, b: algebra.inner(tangents[a], lowered[b]))


class Weights(_FromTangents):
    """Probabilities p: g_ab = Σ ∂_a p ∂_b p / p, which is the metric of the map 2√p."""

    def order(self, metric_order: int, *, exact: bool = False) -> int:
        return metric_order + 1 if exact else min(2, metric_order + 1)

    def geometry(self, dimension: int, algebra: Algebra, ingredients: Sequence[Any]) -> Geometry:
        (weights,) = ingredients
        if not algebra.is_exact:
            return Embedding(dimension, algebra, 2 * weights.apply("sqrt"))
        tangents = [algebra.partial(weights, a) for a in range(dimension)]
        scores = [algebra.stack([algebra.tidy(score) for score in tangent / weights]) for tangent in tangents]
        return Geometry(dimension, algebra, lambda a, b: algebra.inner(tangents[a], scores[b]))


class Gaussian(Source):
    """The mean μ of a Gaussian and, unless it is the identity, its constant covariance or precision."""

    image = (0,)

    def __init__(self, mean: Map, spread: Map | None = None, *, inverted: bool = False) -> None:
        super().__init__(*([mean] if spread is None else [mean, spread]))
        self.inverted = inverted
        self.has_unchecked_covariance = spread is not None and not inverted

    def order(self, metric_order: int, *, exact: bool = False) -> int:
        return min(2, metric_order + 1)

    def geometry(self, dimension: int, algebra: Algebra, ingredients: Sequence[Any]) -> Geometry:
        mean, *spread = ingredients
        if not spread or self.inverted:
            return Embedding(dimension, algebra, mean, *spread)
        return Embedding(dimension, algebra, mean, _precision(spread[0], algebra))


class VaryingGaussian(Source):
    """μ and Σ: g_ab = ∂_a μ · Σ⁻¹ ∂_b μ + ½ tr(Σ⁻¹ ∂_aΣ Σ⁻¹ ∂_bΣ). A vector Σ is a diagonal."""

    extra_order = 1
    image = (0, 1)
    has_unchecked_covariance = True

    def geometry(self, dimension: int, algebra: Algebra, ingredients: Sequence[Any]) -> Geometry:
        mean, covariance = ingredients
        precision = _precision(covariance, algebra)

        def whitened(array: Any) -> Any:
            return precision @ array if covariance.ndim == 2 else array * precision

        moves = [algebra.partial(mean, a) for a in range(dimension)]
        lowered = [whitened(move) for move in moves]
        spreads = [whitened(algebra.partial(covariance, a)) for a in range(dimension)]

        def entry(a: int, b: int) -> Any:
            trace = algebra.inner(spreads[a].reshape(-1), spreads[b].T.reshape(-1))
            return algebra.inner(moves[a], lowered[b]) + trace / 2

        return MapGeometry(dimension, algebra, entry, mean)


def is_finite(jet: Jet) -> bool:
    """Whether a jet in balls has a value and all its derivatives."""
    return all(entry.is_finite() for part in jet.parts.values() for entry in part.flat)


def _precision(covariance: Any, algebra: Algebra) -> Any:
    if covariance.ndim == 1:
        return 1 / covariance
    rows = symmetric_inverse([list(row) for row in covariance], algebra)
    return algebra.stack([algebra.stack(row) for row in rows])


def leading_minors(covariance: Jet) -> list[Any]:
    value, size = covariance.value, len(covariance)
    if covariance.ndim == 1:
        return [value[i] for i in range(size)]
    rows = [[value[a, b] for b in range(size)] for a in range(size)]
    return definite.leading_minors(rows, Algebra())
