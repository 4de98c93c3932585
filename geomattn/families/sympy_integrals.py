"""The last exact route: SymPy's general integration and summation, limited and then checked."""

from __future__ import annotations

import math
from functools import cache

import sympy

from geomattn.errors import GeomattnError
from geomattn.families.chart import Chart
from geomattn.families.density import Density
from geomattn.families.exact_moments import Components, Primed, sorted_indices
from geomattn.families.float_density import FormulaDensity
from geomattn.families.monomials import Side, exponentiate
from geomattn.families.quadrature_moments import Quadrature
from geomattn.families.region import NoStructure, Region
from geomattn.families.sympy_limit import within_steps
from geomattn.geometry.substitution import value_at

_MOST_STEPS = 1_000_000
_CHECKED_POINTS = 6
_UNUSABLE = (
    sympy.Piecewise,
    sympy.Integral,
    sympy.Sum,
    sympy.Limit,
    sympy.hyper,
    sympy.meijerg,
    sympy.exp_polar,
    sympy.I,
    sympy.nan,
)


class Integrated:
    """SymPy's integrals are sometimes wrong, so one counts only if quadrature agrees with it."""

    method = "symbolic integration"

    def __init__(self, density: Density, chart: Chart) -> None:
        self._density, self._chart = density, chart

    def score_moments(self, order: int, region: Region, work_limit: float) -> Components:
        scores = [self._density.log.diff(coordinate) for coordinate in self._chart.coordinates]
        indices = list(sorted_indices(len(scores), order))
        means = dict(zip(indices, self._means([sympy.Mul(*(scores[a] for a in i)) for i in indices], region)))
        quadrature = self._quadrature()
        for point in region.samples(_CHECKED_POINTS):
            try:
                value, error = quadrature.score_moments(quadrature.values(point), order)
            except GeomattnError:
                raise NoStructure from None
            for index, mean in means.items():
                _confirm(value_at(mean, point), value[index], error[index] + 1e-10 * abs(value).max())
        return means

    def divergence(self, primed: Primed, region: Region) -> sympy.Expr:
        (mean,) = self._means([self._density.log - self._density.log.xreplace(primed)], region)
        quadrature = self._quadrature()
        for point in region.samples(_CHECKED_POINTS):
            other = point | {symbol: point[twin] for symbol, twin in primed.items()}
            try:
                value, error = quadrature.divergence(quadrature.values(point), quadrature.values(other))
            except GeomattnError:
                raise NoStructure from None
            _confirm(value_at(mean, point), value, error + 1e-10 * value)
        return mean

    def _quadrature(self) -> Quadrature:
        chart = self._chart
        return Quadrature(FormulaDensity(self._density, chart.coordinates, chart.parameters), chart)

    def _means(self, integrands: list[sympy.Expr], region: Region) -> list[sympy.Expr]:
        ((variable, support),) = self._density.support.items()
        positive = region.positive_twins()
        limits = tuple(sympy.Tuple(variable, support.low, support.high).xreplace(positive))
        operation = sympy.summation if support.discrete else sympy.integrate

        def mean(integrand: sympy.Expr) -> sympy.Expr:
            integrand = (exponentiate(self._density.log) * integrand).replace(Side, sympy.sign)
            try:
                result = operation(integrand.xreplace(positive), limits)
            except Exception:  # SymPy's integrators fail with errors of every kind.
                raise NoStructure from None
            # Branches for isolated values are dropped: the metric is continuous through them.
            result = result.replace(sympy.Ne, lambda *_: sympy.true).replace(sympy.Eq, lambda *_: sympy.false)
            if result.has(*_UNUSABLE):
                raise NoStructure
            return result.xreplace({new: old for old, new in positive.items()})

        if not support.discrete:
            within_steps(math.inf, _fill_integral_table)
        return within_steps(_MOST_STEPS, lambda: [mean(integrand) for integrand in integrands])


@cache
def _fill_integral_table() -> None:
    """SymPy fills a table at its first use of Meijer's G-functions, and would keep one that was cut short."""
    x = sympy.Dummy(positive=True)
    sympy.integrate(sympy.exp(-x), x, meijerg=True)


def _confirm(claimed: sympy.Expr, value: float, error: float) -> None:
    if not (claimed.is_real and abs(float(claimed) - value) <= 10 * error):
        raise NoStructure
