"""Sources of a family's metric that refuse points outside its domain, such as a decoder may reach."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from geomattn.geometry.maps import Identity
from geomattn.geometry.sources import GivenMetric, Map, PulledBackMetric, Source
from geomattn.numeric.expressions import ExpressionMap
from geomattn.numeric.jet import Jet


class InsideDomain(Source):
    """For a source whose first map gives the point of the family, where each of ``limits`` is positive.

    The formula for the metric has values at a negative σ too, but they belong to no distribution.
    """

    checks_its_domain = True
    broken_condition = "the distribution is outside the family's domain"

    def __init__(self, limits: ExpressionMap, *maps: Map) -> None:
        super().__init__(Identity(), *maps)
        self.limits = limits

    def conditions(self, ingredients: Sequence[Jet]) -> list[Any]:
        count = self.limits.expressions.size
        values = self.limits(ingredients[0].truncated(0)).value if count else []
        return [values[index] for index in range(count)]

    def condition_count(self, shapes: Sequence[tuple[int, ...]]) -> int:
        return self.limits.expressions.size


class Decoded(InsideDomain, PulledBackMetric):
    """The metric pulled back along a map, at first the identity."""


class FamilyMetric(GivenMetric):
    """The metric of a family whose domain its ranges describe, so that only a pullback needs ``limits``."""

    checks_its_domain = True

    def __init__(self, limits: ExpressionMap, metric: ExpressionMap) -> None:
        super().__init__(metric)
        self.limits = limits

    def after(self, chart: Map) -> Source:
        return Decoded(self.limits, *self.maps).after(chart)
