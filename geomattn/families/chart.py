"""A family's symbols: the user's own, and the real ones that stand for them while deriving."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace

import sympy
from sympy.core.function import UndefinedFunction

from geomattn.errors import GeomattnError
from geomattn.exact.real import real_twin
from geomattn.families.field_algebra import is_indefinite
from geomattn.families.region import NoStructure, Region
from geomattn.geometry.arguments import read_exact_point, read_parameters
from geomattn.geometry.domain import GivenDomain, Range, read_domain
from geomattn.geometry.setting import Parameters
from geomattn.geometry.substitution import ExactPoint, describe


@dataclass(frozen=True)
class Chart:
    """Everything here is in the real symbols. ``real`` maps the user's symbols to them."""

    coordinates: tuple[sympy.Symbol, ...]
    parameters: tuple[sympy.Symbol, ...]
    real: dict[sympy.Symbol, sympy.Symbol]
    region: Region
    declared: frozenset[sympy.Symbol]
    values: ExactPoint
    functions: tuple[tuple[UndefinedFunction, sympy.Lambda], ...] = ()
    # That of a log-partition function, if the region alone does not keep it semidefinite.
    hessian: sympy.ImmutableMatrix | None = None

    @classmethod
    def read(
        cls,
        coordinates: Sequence[sympy.Symbol],
        used: Iterable[sympy.Symbol],
        domain: GivenDomain,
        whole: Container[sympy.Symbol] = (),
    ) -> Chart:
        """The ``whole`` symbols take only whole numbers, as a binomial's number of draws does."""
        parameters = sorted(set(used) - set(coordinates), key=sympy.default_sort_key)
        symbols = [*coordinates, *parameters]
        names = [symbol.name for symbol in symbols]
        for name in names:
            if names.count(name) > 1:
                raise GeomattnError(
                    f"two different symbols are named {name}. They only look alike; use one throughout."
                )
        real, given = real_symbols(symbols, whole), read_domain(domain, symbols)
        ranges, conditions = {}, []
        for symbol in symbols:
            ends = [end.xreplace(real) for end in given.range(symbol)]
            conditions += [
                side * (end - real[symbol]) for side, end in zip((-1, 1), ends) if end.free_symbols
            ]
            low, high = (side * sympy.oo if end.free_symbols else end for side, end in zip((-1, 1), ends))
            ranges[real[symbol]] = (low, high)
        region = Region(ranges)
        try:
            for condition in conditions:
                region.require(condition)
        except NoStructure:
            raise GeomattnError(
                f"domain: no point was found with {condition} > 0. Check the ranges."
            ) from None
        twins = tuple(real.values())
        declared = frozenset(real[symbol] for symbol in given.ranges)
        return cls(twins[: len(coordinates)], twins[len(coordinates) :], real, region, declared, {})

    def restricted(self, region: Region, what: str, advice: str = "") -> Chart:
        return replace(self, region=region.narrowed(self.declared, what, advice))

    def defined(self, expr: sympy.Expr) -> sympy.Expr:
        """With the formulas that undefined functions have been given."""
        for function, formula in self.functions:
            expr = expr.replace(function, formula)
        return expr.doit() if self.functions else expr

    def defined_region(self) -> Region:
        if not self.functions:
            return self.region
        return Region(self.region.ranges, map(self.defined, self.region.conditions))

    def outward(self, expr: sympy.Basic) -> sympy.Basic:
        """In the user's symbols, with the values that parameters have been given."""
        return self.defined(expr).xreplace({twin: symbol for symbol, twin in self.real.items()} | self.values)

    def domain(self, kept: Iterable[sympy.Symbol]) -> tuple[dict[sympy.Symbol, Range], bool]:
        """The ranges that speak only of these of the user's symbols, and whether ranges say all."""
        ranges, complete = self.region.as_ranges(self.coordinates)
        pairs, wanted = self.outward(sympy.Tuple(*ranges.items())), set(kept)
        return {
            symbol: tuple(ends) for symbol, ends in pairs if ends.free_symbols | {symbol} <= wanted
        }, complete

    def given(self, parameters: Parameters) -> Chart:
        """The same, with values for some parameters."""
        values = read_parameters(parameters, self.parameters, self.values)
        self.check(values, "parameters")
        return replace(self, values=values)

    def point(self, point: object, name: str) -> ExactPoint:
        """A point inside the region, with the values of the parameters. It may hold the user's symbols."""
        entries = read_exact_point(point, name, self.coordinates, self.real)
        given = {symbol: self.values[twin] for symbol, twin in self.real.items() if twin in self.values}
        values = {x: entry.xreplace(given) for x, entry in zip(self.coordinates, entries)} | self.values
        self.check(values, name)
        return {twin: symbol for symbol, twin in self.real.items()} | values

    def check(self, values: ExactPoint, name: str) -> None:
        self.defined_region().check_inside(values, name)
        if self.hessian is not None and is_indefinite(self.hessian, values):
            raise GeomattnError(
                f"{name}: {describe(values)} is outside the domain, as the log-partition function "
                "is not convex there. Keep to where it is."
            )


def real_symbols(
    symbols: Iterable[sympy.Symbol], whole: Container[sympy.Symbol] = ()
) -> dict[sympy.Symbol, sympy.Symbol]:
    """For each symbol a real one of the same name, which is an integer if the symbol is ``whole``."""
    twins = {s: real_twin(s, type(s), **({"integer": True} if s in whole else {})) for s in symbols}
    for symbol in (s for s in twins if s.is_real is False):
        raise GeomattnError(f"the symbol {symbol} is declared not real, and a family's symbols must be real.")
    return twins
