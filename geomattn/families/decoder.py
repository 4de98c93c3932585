"""Sources of a family's metric that refuse points outside its domain, such as a decoder may reach."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from geomattn.geometry.maps import ExpressionMap, Map, affine
from geomattn.geometry.sources import GivenMetric, PulledBackMetric, Source, leading_minors
from geomattn.numeric.jet import Jet

# Added to a metric's diagonal, so that one that is only semidefinite has positive minors.
_SLACK = 2.0**-200


class Limits(NamedTuple):
    """What is positive in a family's domain: ``margins``, and perhaps the leading minors of its metric."""

    margins: ExpressionMap
    minor_count: int

    def minors(self, metric: Jet) -> list[Any]:
        return leading_minors(metric.truncated(0) + _SLACK * np.eye(len(metric))) if self.minor_count else []


class InsideDomain(Source):
    """For a source whose first map gives the point of the family, and whose second the metric there.

    The formula for the metric has values at a negative σ too, but they belong to no distribution.
    """

    checks_its_domain = True
    broken_condition = "the distribution is outside the family's domain"

    def __init__(self, limits: Limits, *maps: Map) -> None:
        super().__init__(affine(None, None, len(limits.margins.coordinates)), *maps)
        self.limits = limits

    def conditions(self, ingredients: Sequence[Jet]) -> list[Any]:
        count = self.limits.margins.expressions.size
        values = self.limits.margins(ingredients[0].truncated(0)).value if count else []
        return [*(values[index] for index in range(count)), *self.limits.minors(ingredients[1])]

    def condition_count(self, shapes: Sequence[tuple[int, ...]]) -> int:
        return self.limits.margins.expressions.size + self.limits.minor_count


class Decoded(InsideDomain, PulledBackMetric):
    """The metric pulled back along a map, at first the identity."""


class FamilyMetric(GivenMetric):
    """The metric of a family whose domain its ranges describe, so that only a pullback needs the margins."""

    checks_its_domain = True
    broken_condition = InsideDomain.broken_condition

    def __init__(self, limits: Limits, metric: ExpressionMap) -> None:
        super().__init__(metric)
        self.limits = limits

    def conditions(self, ingredients: Sequence[Jet]) -> list[Any]:
        return self.limits.minors(ingredients[0])

    def condition_count(self, shapes: Sequence[tuple[int, ...]]) -> int:
        return self.limits.minor_count

    def after(self, chart: Map) -> Source:
        return Decoded(self.limits, *self.maps).after(chart)
