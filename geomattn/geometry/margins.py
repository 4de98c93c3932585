"""Conditions of a domain that ranges cannot state, such as that a map lands in another domain."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.geometry.domain import Domain
from geomattn.geometry.maps import ExpressionMap, Map, compose
from geomattn.numeric.arithmetic import Arithmetic
from geomattn.numeric.jet import Jet
from geomattn.numeric.symbolic import Symbolic
from geomattn.program.constant import object_array

_FORMULA_BUDGET = 3000
# A pullback is built at once, though its map may be a whole network.
_PULLED_BACK_BUDGET = 400


@dataclass(frozen=True)
class Margins:
    """A map of the coordinates whose entries are positive in the domain, and what each of them means."""

    function: Map
    meanings: tuple[str, ...]
    budget: int = _FORMULA_BUDGET

    @classmethod
    def of(cls, positive: Sequence[tuple[sympy.Expr, str]], coordinates: Sequence[sympy.Symbol]) -> Margins:
        expressions = object_array((expression for expression, _ in positive), (len(positive),))
        return cls(ExpressionMap(expressions, coordinates), tuple(meaning for _, meaning in positive))

    @classmethod
    def of_ranges(
        cls, domain: Domain, symbols: Iterable[sympy.Symbol], coordinates: Sequence[sympy.Symbol]
    ) -> Margins:
        positive = [
            (gap, f"{domain.meaning(symbol)} on the manifold that was pulled back")
            for symbol in symbols
            for gap in domain.gaps(symbol)
        ]
        return cls.of(positive, coordinates)

    def after(self, chart: Map) -> Margins:
        return Margins(compose(self.function, chart), self.meanings, _PULLED_BACK_BUDGET)

    def at(self, arithmetic: Arithmetic, point: Any) -> Any:
        return self.function(Jet.variables(arithmetic, 0, point)).value

    def formulas(self, coordinates: Sequence[sympy.Symbol]) -> list[sympy.Expr] | None:
        """None if they are too long to write out."""
        try:
            with np.errstate(all="ignore"):
                point = object_array(coordinates, (len(coordinates),))
                return list(self.at(Symbolic(budget=self.budget), point))
        except GeomattnError:
            return None
