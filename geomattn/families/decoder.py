"""A family's metric pulled back along a map, which must stay inside the family's domain."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sympy as sp

from geomattn.geometry.maps import Identity
from geomattn.geometry.sources import GivenMetric, Map, PulledBackMetric, Source
from geomattn.numeric.constant import object_array
from geomattn.numeric.expressions import ExpressionMap
from geomattn.numeric.jet import Jet


class FamilyMetric(GivenMetric):
    """``limits`` are expressions in the coordinates that are positive on the family's domain."""

    def __init__(self, metric: ExpressionMap, limits: Sequence[sp.Expr]) -> None:
        super().__init__(metric)
        self._limits = ExpressionMap(object_array(limits, (len(limits),)), metric.coordinates)

    def after(self, chart: Map) -> Source:
        return _Decoded(self.maps[0], self._limits).after(chart)


class _Decoded(PulledBackMetric):
    """The formula for the metric has values at a negative σ too, but they belong to no distribution."""

    def __init__(self, metric: Map, limits: ExpressionMap) -> None:
        super().__init__(Identity(), metric)
        self._limits = limits

    def conditions(self, ingredients: Sequence[Jet]) -> list[Any]:
        count = self._limits.expressions.size
        values = self._limits(ingredients[0].truncated(0)).value if count else []
        return [values[index] for index in range(count)]

    def condition_count(self, shapes: Sequence[tuple[int, ...]]) -> int:
        return self._limits.expressions.size
