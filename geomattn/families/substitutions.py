"""Changes of variable that turn a density into one of the known laws."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import sympy

from geomattn.exact.zero import vanishes
from geomattn.families.density import Density, centres, restrict_to_real
from geomattn.families.known_integrals import KnownPiece, gamma_product, gaussian, power_series
from geomattn.families.monomials import Expansion, Series, UnknownSum, add, exponentiate, pruned
from geomattn.families.region import NoStructure, Region

Attempt = Callable[[Region], list[KnownPiece]]

_U = sympy.Dummy("u", positive=True)
_MOST_CENTRES = 3


def recognise(density: Density, region: Region, *, by_outcome: bool = False) -> list[KnownPiece]:
    """Split the support into pieces with known moments. The region gains the conditions they need.

    Only ``by_outcome`` may the values of finite variables be listed, a piece for each.
    """
    if not density.support:
        restrict_to_real(density.log, region)
        return [KnownPiece({}, Expansion, density.log, lambda *_: sympy.S.One)]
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
        if all((support.low, support.high) == (-sympy.oo, sympy.oo) for support in supports):
            yield lambda region: [gaussian(density.log, list(density.support), region)]
        yield partial(_simplex, density)
        return
    ((x, support),) = density.support.items()
    low, high = support.low, support.high
    if low is not -sympy.oo and high is not sympy.oo:
        yield partial(_positive, density.log, x, [low + (high - low) * _U], -1)
    elif low is -sympy.oo and high is sympy.oo:
        yield from _on_the_line(density.log, x)
    else:
        end, direction = (low, 1) if high is sympy.oo else (high, -1)
        yield partial(_positive, density.log, x, [end + direction * _U], 1)
        y = sympy.Dummy("y", real=True)
        chart = end + direction * sympy.exp(y)
        for attempt in _on_the_line(sympy.expand_log(density.log.xreplace({x: chart})) + y, y):
            yield partial(_composed, attempt, x, chart)


def _by_outcome(density: Density, region: Region) -> list[KnownPiece]:
    """The pieces of the other variables at each outcome of the finite ones."""
    return [
        replace(piece, change=piece.change | outcome)
        for outcome in density.outcomes()
        for piece in recognise(density.given(outcome), region)
    ]


def _on_the_line(log_density: sympy.Expr, x: sympy.Symbol) -> Iterator[Attempt]:
    yield lambda region: [gaussian(log_density, [x], region)]
    for exponential in sorted(log_density.atoms(sympy.exp), key=sympy.default_sort_key):
        exponent = exponential.args[0]
        slope = exponent.diff(x)
        if not (slope.has(x) or vanishes(slope, undecided=True)):
            chart = sympy.expand_mul((sympy.log(_U) - exponent.xreplace({x: sympy.S.Zero})) / slope)
            yield partial(_positive, log_density, x, [chart], 1)
            break
    for centre in [*centres(log_density, x)[:_MOST_CENTRES], sympy.S.Zero]:
        yield partial(_positive, log_density, x, [centre + _U, centre - _U], 1)


def _composed(attempt: Attempt, x: sympy.Symbol, chart: sympy.Expr, region: Region) -> list[KnownPiece]:
    return [replace(piece, change={x: chart.xreplace(piece.change)}) for piece in attempt(region)]


def _simplex(density: Density, region: Region) -> list[KnownPiece]:
    variables = list(density.support)
    for index, support in enumerate(density.support.values()):
        if (support.low, support.high) != (0, 1 - sympy.Add(*variables[:index])):
            raise NoStructure
    bases = sympy.symbols(f"u:{len(variables)}", cls=sympy.Dummy, positive=True)
    change, expansion = dict(zip(variables, bases)), Expansion(region, bases=bases, complement=-1)
    return [gamma_product(change, expansion, expansion(density.log.xreplace(change)))]


def _positive(
    log_density: sympy.Expr, x: sympy.Symbol, charts: list[sympy.Expr], complement: int, region: Region
) -> list[KnownPiece]:
    """A piece for each chart x(u), where u runs over (0, ∞), or over (0, 1) if the complement is 1 − u."""
    expansion, pieces = Expansion(region, bases=[_U], complement=complement), []

    def in_chart(chart: sympy.Expr) -> Series:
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


def _binomial(terms: Series, expansion: Expansion) -> tuple[sympy.Expr, sympy.Expr]:
    """b and c > 0, for a sum of two terms that is a multiple of 1 ± b u^c."""
    if len(terms) != 2 or any(monomial[1] != 0 for monomial in terms):
        raise NoStructure
    (first, a), (second, b) = terms.items()
    power = sympy.cancel(second[0] - first[0])
    sign = expansion.region.assume_sign(power)
    scale = sympy.cancel(expansion.complement * (b / a) ** sign)
    if expansion.complement < 0 and scale != 1:
        raise NoStructure
    return scale, sign * power


def _rescaled(chart: sympy.Expr, scale: sympy.Expr, power: sympy.Expr, expansion: Expansion) -> sympy.Expr:
    """The chart in the new variable scale · u^power."""
    if vanishes(power, undecided=True):
        raise NoStructure
    expansion.region.require(scale)
    log_scale = expansion.logarithm(scale)[1].get(expansion.one, sympy.S.Zero)
    return chart.xreplace({_U: exponentiate(-log_scale / power) * _U ** (1 / power)})
