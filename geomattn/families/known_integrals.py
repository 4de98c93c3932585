"""The known integrals and sums: each recognises its log-density and gives the moments of monomials."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import sympy

from geomattn.families.density import Density
from geomattn.families.field_algebra import inverse_and_minors, lowest_terms
from geomattn.families.monomials import Expansion, Monomial, Series, exponentiate, pruned
from geomattn.families.region import NoStructure, Region

Change = dict[sympy.Symbol, sympy.Expr]

_MOST_LOWERED = 8


@dataclass(frozen=True)
class KnownPiece:
    """A part of the support, in variables in which the density is a known one."""

    change: Change
    expansion: Callable[[Region], Expansion]
    log_mass: sympy.Expr
    # The mean of a monomial over this piece. It cuts the region down to where that converges.
    moment: Callable[[Monomial, Region], sympy.Expr]


def gamma_product(change: Change, expansion: Expansion, log_density: Series) -> KnownPiece:
    """A piece whose density, Jacobian included, is one of

    - u^A e^(−u) on (0, ∞), with integral Γ(A + 1);
    - u^A (1 + u)^B on (0, ∞), with integral Γ(A + 1) Γ(−A − B − 1) / Γ(−B);
    - Π u_i^A_i (1 − Σu)^B on the simplex, with integral Π Γ(A_i + 1) Γ(B + 1) / Γ(Σ(A_i + 1) + B + 1).

    A power in the monomial shifts an exponent, and a logarithm differentiates by it.
    """
    count, rest = expansion.count, dict(log_density)
    constant = rest.pop(expansion.one, sympy.S.Zero)
    rest = pruned(rest)
    exponents = [rest.pop(expansion.unit(count + slot), sympy.S.Zero) for slot in range(count)]
    free = sympy.symbols(f"a:{count}", cls=sympy.Dummy)
    decays = expansion.complement > 0 and rest == {expansion.unit(0): -1} and exponents[1] == 0
    if decays:
        gammas = [(1, free[0] + 1)]
    elif rest:
        raise NoStructure
    elif expansion.complement > 0:
        gammas = [(1, free[0] + 1), (1, -free[0] - free[1] - 1), (-1, -free[1])]
    else:
        gammas = [*((1, a + 1) for a in free), (-1, sympy.Add(*free) + count)]
    arguments = [sympy.expand_mul(linear.xreplace(dict(zip(free, exponents)))) for _, linear in gammas]

    def moment(monomial: Monomial, region: Region) -> sympy.Expr:
        if decays and any(monomial[1::2]):
            raise NoStructure
        moved = dict(zip(free, monomial))
        ratio, values = sympy.S.One, {}
        for (sign, linear), argument in zip(gammas, arguments):
            shift = sympy.expand_mul((linear - linear.as_coeff_Add()[0]).xreplace(moved))
            if sign > 0:
                region.require(argument + shift)
            # Whole steps are taken by the recurrence, so that the same few functions appear everywhere.
            base, below = _lowest(argument, region)
            start, steps = (
                (base, below + int(shift)) if shift.is_Integer else _lowest(argument + shift, region)
            )
            rise = sympy.Mul(*_steps(start, steps, 1, -1)) / sympy.Mul(*_steps(base, below, 1, -1))
            ratio *= (sympy.gamma(start) / sympy.gamma(base) * rise) ** sign
            for order in range(int(sum(monomial[count:]))):
                values[sympy.polygamma(order, linear, evaluate=False)] = _polygamma(order, start, steps)
        return ratio * log_moment(tuple(map(int, monomial[count:]))).xreplace(values)

    @cache
    def log_moment(orders: tuple[int, ...]) -> sympy.Expr:
        if not any(orders):
            return sympy.S.One
        slot, lower = _lowered(orders)
        mean = sympy.Add(
            *(sign * linear.diff(free[slot]) * sympy.polygamma(0, linear) for sign, linear in gammas)
        )
        return log_moment(lower).diff(free[slot]) + mean * log_moment(lower)

    moment(expansion.one, expansion.region)
    log_mass = constant + sympy.Add(*(sign * sympy.loggamma(a) for (sign, _), a in zip(gammas, arguments)))
    rebuilt = partial(Expansion, bases=expansion.bases, complement=expansion.complement)
    return KnownPiece(change, rebuilt, log_mass, moment)


def gaussian(log_density: sympy.Expr, variables: Sequence[sympy.Symbol], region: Region) -> KnownPiece:
    """A density exp(c + b·x − ½ xᵀPx) on all of space, with moments by Stein's identity."""
    expansion, n = Expansion(region, plain=variables), len(variables)
    series = expansion(log_density)
    if any(sum(monomial) > 2 for monomial in series):
        raise NoStructure

    def coefficient(*slots: int) -> sympy.Expr:
        return series.get(tuple(sympy.Integer(slots.count(i)) for i in range(n)), sympy.S.Zero)

    precision = [[-coefficient(i, j) * (2 if i == j else 1) for j in range(n)] for i in range(n)]
    covariance, minors = inverse_and_minors(precision)
    for minor in minors:
        region.require(minor)
    mean = lowest_terms([sympy.Add(*(row[j] * coefficient(j) for j in range(n))) for row in covariance])
    log_mass = coefficient() + sympy.Add(*(coefficient(i) * mean[i] for i in range(n))) / 2
    log_mass += (n * sympy.log(2 * sympy.pi) + sympy.log(minors[-1])) / 2

    @cache
    def central(orders: tuple[int, ...]) -> sympy.Expr:
        if sum(orders) % 2 or not any(orders):
            return sympy.Integer(not any(orders))
        i, lower = _lowered(orders)
        return sympy.Add(
            *(lower[j] * covariance[i][j] * central(_lowered(lower, j)[1]) for j in range(n) if lower[j])
        )

    centred = sympy.symbols(f"y:{n}", cls=sympy.Dummy, real=True)
    change = {x: centre + y for x, centre, y in zip(variables, mean, centred)}
    return KnownPiece(
        change, partial(Expansion, plain=centred), log_mass, lambda m, _: central(tuple(map(int, m)))
    )


def power_series(density: Density, region: Region) -> KnownPiece:
    """A mass function h(k) Π a_i^k_i whose sum F(a) is known; its moments are derivatives of F.

    - h = 1 / k! sums to e^a;
    - h = Γ(k + r) / k! sums to Γ(r) (1 − a)^(−r), and h = 1 is the case r = 1;
    - h = 1 / (Π k_i! (n − Σk)!) sums to (1 + Σa)^n / n!.
    """
    counts = sympy.symbols(f"k:{len(density.support)}", cls=sympy.Dummy, real=True)
    change = {x: support.low + k for (x, support), k in zip(density.support.items(), counts)}
    log_density, weights = density.log.xreplace(change), {}
    functions = [f for f in sympy.ordered(log_density.atoms(sympy.loggamma)) if f.has(*counts)]
    markers = [sympy.Dummy() for _ in functions]
    expansion = Expansion(region, plain=(*counts, *markers))
    series = dict(expansion(log_density.xreplace(dict(zip(functions, markers)))))
    constant = series.pop(expansion.one, sympy.S.Zero)
    rates = [exponentiate(series.pop(expansion.unit(slot), sympy.S.Zero)) for slot in range(len(counts))]
    for slot, function in enumerate(functions, len(counts)):
        weights[function.args[0]] = series.pop(expansion.unit(slot), sympy.S.Zero)
    if pruned(series):
        raise NoStructure
    free = sympy.symbols(f"a:{len(counts)}", cls=sympy.Dummy)
    highs = [sympy.expand(s.high.xreplace(change) - s.low) for s in density.support.values()]
    log_sum = _known_sum(weights, counts, highs, free, rates, region)

    @cache
    def raw(orders: tuple[int, ...]) -> sympy.Expr:
        if not any(orders):
            return sympy.S.One
        slot, lower = _lowered(orders)
        return free[slot] * (raw(lower).diff(free[slot]) + log_sum.diff(free[slot]) * raw(lower))

    values = dict(zip(free, rates))
    return KnownPiece(
        change,
        partial(Expansion, plain=counts),
        constant + log_sum.xreplace(values),
        lambda monomial, _: raw(tuple(map(int, monomial))).xreplace(values),
    )


def _known_sum(
    weights: dict[sympy.Expr, sympy.Expr],
    counts: Sequence[sympy.Symbol],
    highs: list[sympy.Expr],
    free: Sequence[sympy.Symbol],
    rates: list[sympy.Expr],
    region: Region,
) -> sympy.Expr:
    """log F(a), where log h(k) is the sum of weight · log Γ(argument)."""
    # Divide by Π k_i!, and see what is left.
    for k in counts:
        weights[k + 1] = weights.get(k + 1, sympy.S.Zero) + 1
    left = [(argument, weight) for argument, weight in weights.items() if weight != 0]
    unbounded = highs == [sympy.oo]
    if not left and unbounded:
        return free[0]
    if len(left) != 1:
        raise NoStructure
    ((argument, weight),) = left
    if weight == 1 and unbounded and not (r := argument - counts[0]).has(*counts):
        region.require(r)
        region.require(1 - rates[0])
        return sympy.loggamma(r) - r * sympy.log(1 - free[0])
    draws = argument + sympy.Add(*counts) - 1
    # Terms with Σk > n vanish, so each count may run to n or only to what the earlier ones leave.
    covered = all(high in (draws, draws - sympy.Add(*counts[:i])) for i, high in enumerate(highs))
    if weight == -1 and covered and not draws.has(*counts):
        region.require(draws)
        return draws * sympy.log(1 + sympy.Add(*free)) - sympy.loggamma(draws + 1)
    raise NoStructure


def _lowered(orders: tuple[int, ...], slot: int | None = None) -> tuple[int, tuple[int, ...]]:
    """A slot (by default the first that is not zero), and the orders with that one lowered."""
    if slot is None:
        slot = next(index for index, order in enumerate(orders) if order)
    return slot, (*orders[:slot], orders[slot] - 1, *orders[slot + 1 :])


def _lowest(argument: sympy.Expr, region: Region) -> tuple[sympy.Expr, int]:
    """The argument less a few whole steps, and their number. It stays positive, and so clear of Γ's poles."""
    steps = 0
    while steps < min(argument.as_coeff_Add()[0], _MOST_LOWERED) and region.proves(argument - steps - 1):
        steps += 1
    return argument - steps, steps


def _steps(start: sympy.Expr, steps: int, up: int, down: int) -> list[sympy.Expr]:
    """The arguments that Γ's recurrence passes from ``start``, to the power for its direction."""
    if abs(steps) > 200:
        raise NoStructure
    return [(start + j) ** (up if steps > 0 else down) for j in range(min(steps, 0), max(steps, 0))]


def _polygamma(order: int, start: sympy.Expr, steps: int) -> sympy.Expr:
    """ψ⁽ᵐ⁾(start + steps), from ψ⁽ᵐ⁾(x + 1) = ψ⁽ᵐ⁾(x) + (−1)ᵐ m! / x^(m + 1)."""
    if start.is_Rational and start <= 0:
        return sympy.polygamma(order, start + steps)
    passed = sympy.Add(*_steps(start, steps, -order - 1, -order - 1))
    return sympy.polygamma(order, start) + sympy.sign(steps) * (-1) ** order * sympy.factorial(order) * passed
