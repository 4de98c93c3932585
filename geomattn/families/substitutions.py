"""Changes of variable that turn a density into one of the known laws."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import sympy as sp

from geomattn.exact.zero import vanishes
from geomattn.families.density import Density, centres, restrict_to_real
from geomattn.families.known_integrals import KnownPiece, gamma_product, gaussian, power_series
from geomattn.families.monomials import Expansion, Series, UnknownSum, add, exponentiate, pruned
from geomattn.families.region import NoStructure, Region

Attempt = Callable[[Region], list[KnownPiece]]

_U = sp.Dummy("u", positive=True)
_MOST_CENTRES = 3


def recognise(density: Density, region: Region, *, by_outcome: bool = False) -> list[KnownPiece]:
    """Split the support into pieces with known moments. The region gains the conditions they need.

    Only ``by_outcome`` may the values of finite variables be listed, a piece for each.
    """
    if not density.support:
        restrict_to_real(density.log, region)
        return [KnownPiece({}, Expansion, density.log, lambda *_: sp.S.One)]
    for attempt in _attempts(density, by_outcome):
        trial = region.copy()
        try:
            pieces = attempt(trial)
        except NoStructure:
            continue
        region.conditions = trial.conditions
        return pieces
    raise NoStructure


def _attempts(density: Density, by_outcome: bool) -> Iterator[Attempt]:
    supports = list(density.support.values())
    if any(support.discrete for support in supports):
        if all(s.discrete and s.values is None and s.low.is_finite for s in supports):
            yield lambda region: [power_series(density, region)]
        if by_outcome and density.finite_variables:
            yield partial(_by_outcome, density)
        return
    if len(supports) > 1:
        if all((support.low, support.high) == (-sp.oo, sp.oo) for support in supports):
            yield lambda region: [gaussian(density.log, list(density.support), region)]
        yield partial(_simplex, density)
        return
    ((x, support),) = density.support.items()
    low, high = support.low, support.high
    if low is not -sp.oo and high is not sp.oo:
        yield partial(_positive, density.log, x, [low + (high - low) * _U], -1)
    elif low is -sp.oo and high is sp.oo:
        yield from _on_the_line(density.log, x)
    else:
        end, direction = (low, 1) if high is sp.oo else (high, -1)
        yield partial(_positive, density.log, x, [end + direction * _U], 1)
        y = sp.Dummy("y", real=True)
        chart = end + direction * sp.exp(y)
        for attempt in _on_the_line(sp.expand_log(density.log.xreplace({x: chart})) + y, y):
            yield partial(_composed, attempt, x, chart)


def _by_outcome(density: Density, region: Region) -> list[KnownPiece]:
    """The pieces of the other variables at each outcome of the finite ones."""
    return [
        replace(piece, change=piece.change | outcome)
        for outcome in density.outcomes()
        for piece in recognise(density.given(outcome), region)
    ]


def _on_the_line(log_density: sp.Expr, x: sp.Symbol) -> Iterator[Attempt]:
    yield lambda region: [gaussian(log_density, [x], region)]
    for exponential in sorted(log_density.atoms(sp.exp), key=sp.default_sort_key):
        exponent = exponential.args[0]
        slope = exponent.diff(x)
        if not (slope.has(x) or vanishes(slope, undecided=True)):
            chart = sp.expand_mul((sp.log(_U) - exponent.xreplace({x: sp.S.Zero})) / slope)
            yield partial(_positive, log_density, x, [chart], 1)
            break
    for centre in [*centres(log_density, x)[:_MOST_CENTRES], sp.S.Zero]:
        yield partial(_positive, log_density, x, [centre + _U, centre - _U], 1)


def _composed(attempt: Attempt, x: sp.Symbol, chart: sp.Expr, region: Region) -> list[KnownPiece]:
    return [replace(piece, change={x: chart.xreplace(piece.change)}) for piece in attempt(region)]


def _simplex(density: Density, region: Region) -> list[KnownPiece]:
    variables = list(density.support)
    for index, support in enumerate(density.support.values()):
        if (support.low, support.high) != (0, 1 - sp.Add(*variables[:index])):
            raise NoStructure
    bases = sp.symbols(f"u:{len(variables)}", cls=sp.Dummy, positive=True)
    change, expansion = dict(zip(variables, bases)), Expansion(region, bases=bases, complement=-1)
    return [gamma_product(change, expansion, expansion(density.log.xreplace(change)))]


def _positive(
    log_density: sp.Expr, x: sp.Symbol, charts: list[sp.Expr], complement: int, region: Region
) -> list[KnownPiece]:
    """A piece for each chart x(u), where u runs over (0, ∞), or over (0, 1) if the complement is 1 − u."""
    expansion, pieces = Expansion(region, bases=[_U], complement=complement), []

    def in_chart(chart: sp.Expr) -> Series:
        return add([expansion(log_density.xreplace({x: chart})), expansion.logarithm(chart.diff(_U))[1]])

    for chart in charts:
        try:
            series = in_chart(chart)
            powers = pruned({monomial: c for monomial, c in series.items() if monomial[0] != 0})
            if len(powers) == 1 and complement > 0:
                # The density decays as exp(−b u^c): take b u^c as the variable.
                ((monomial, scale),) = powers.items()
                chart = _rescaled(chart, -scale, monomial[0], expansion)
        except UnknownSum as unknown:
            chart = _rescaled(chart, *_binomial(unknown.terms, expansion), expansion)
        pieces.append(gamma_product({x: chart}, expansion, in_chart(chart)))
    return pieces


def _binomial(terms: Series, expansion: Expansion) -> tuple[sp.Expr, sp.Expr]:
    """b and c > 0, for a sum of two terms that is a multiple of 1 ± b u^c."""
    if len(terms) != 2 or any(monomial[1] != 0 for monomial in terms):
        raise NoStructure
    (first, a), (second, b) = terms.items()
    power = sp.cancel(second[0] - first[0])
    sign = expansion.region.assume_sign(power)
    scale = sp.cancel(expansion.complement * (b / a) ** sign)
    if expansion.complement < 0 and scale != 1:
        raise NoStructure
    return scale, sign * power


def _rescaled(chart: sp.Expr, scale: sp.Expr, power: sp.Expr, expansion: Expansion) -> sp.Expr:
    """The chart in the new variable scale · u^power."""
    if vanishes(power, undecided=True):
        raise NoStructure
    expansion.region.require(scale)
    log_scale = expansion.logarithm(scale)[1].get(expansion.one, sp.S.Zero)
    return chart.xreplace({_U: exponentiate(-log_scale / power) * _U ** (1 / power)})
