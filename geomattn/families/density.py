"""A log-density with its support, in the form that differentiation and integration need."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.utilities.iterables import connected_components

from geomattn.errors import GeomattnError
from geomattn.exact.atoms import plain, rebuild
from geomattn.exact.generator_choice import KINKED
from geomattn.exact.zero import vanishes
from geomattn.families.monomials import Side, exponentiate
from geomattn.families.moving_ends import moving_outcomes
from geomattn.families.region import NoStructure, Region
from geomattn.geometry.draws import FAR
from geomattn.geometry.substitution import ExactPoint, describe, value_at

_MOST_OUTCOMES = 256
_MASS_MARGIN = sp.Rational(1, 10**11)


@dataclass(frozen=True)
class Support:
    """An interval, the integers in it (ends included), or the listed ``values``."""

    low: sp.Expr
    high: sp.Expr
    discrete: bool = False
    values: tuple[sp.Expr, ...] | None = None

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return sp.Tuple(self.low, self.high, *(self.values or ())).free_symbols

    def xreplace(self, rule: ExactPoint) -> Support:
        values = self.values and tuple(value.xreplace(rule) for value in self.values)
        return Support(self.low.xreplace(rule), self.high.xreplace(rule), self.discrete, values)

    def __str__(self) -> str:
        if self.values is not None:
            return "{" + ", ".join(map(str, self.values)) + "}"
        return f"{{{self.low}, …, {self.high}}}" if self.discrete else f"({self.low}, {self.high})"


@dataclass(frozen=True)
class Density:
    """log p as an expression in the variables that ``support`` lists."""

    log: sp.Expr
    support: dict[sp.Symbol, Support]
    is_from_library: bool = False

    @property
    def finite_variables(self) -> list[sp.Symbol]:
        """Those that take finitely many values, whatever the parameters are."""
        finite: list[sp.Symbol] = []
        for variable, support in self.support.items():
            ends = sp.Tuple(support.low, support.high)
            bounded = support.discrete and not ends.has(sp.oo, -sp.oo) and ends.free_symbols <= set(finite)
            if bounded or support.values is not None:
                finite.append(variable)
        return finite

    def outcomes(self) -> list[ExactPoint]:
        """The values that the finite variables take together, if there are few enough to list."""
        outcomes: list[ExactPoint] = [{}]
        for variable in self.finite_variables:
            support = self.support[variable]
            extended: list[ExactPoint] = []
            for outcome in outcomes:
                low, high = support.low.xreplace(outcome), support.high.xreplace(outcome)
                if support.values is None and not (low.is_Integer and high.is_Integer):
                    raise NoStructure
                count = high - low + 1 if support.values is None else len(support.values)
                if len(extended) + count > _MOST_OUTCOMES:
                    raise NoStructure
                values = support.values or map(sp.Integer, range(low, high + 1))
                extended += [outcome | {variable: value} for value in values]
            outcomes = extended
        return outcomes

    def given(self, outcome: ExactPoint) -> Density:
        """The unnormalised density of the other variables, at these values of some."""
        log = self.log.xreplace(outcome).replace(
            lambda node: isinstance(node, Side) and not node.has(*self.support),
            lambda node: sp.sign(*node.args),
        )
        if log.has(sp.nan, sp.zoo):
            raise NoStructure
        return Density(log, {x: s.xreplace(outcome) for x, s in self.support.items() if x not in outcome})

    def probabilities(self) -> list[sp.Expr]:
        """The probability of each outcome, if there are few enough to list."""
        if len(self.finite_variables) < len(self.support):
            raise NoStructure
        log = self.log.replace(Side, sp.sign)
        logs = [log.xreplace(o).replace(sp.loggamma, lambda x: sp.log(sp.gamma(x))) for o in self.outcomes()]
        masses = [sp.expand_func(exponentiate(entry)) for entry in logs]
        if any(mass.has(sp.nan, sp.zoo, sp.oo) for mass in masses):
            raise NoStructure
        return masses

    def moves_with(self, coordinates: Sequence[sp.Symbol]) -> bool:
        return any(support.free_symbols & set(coordinates) for support in self.support.values())

    def independent_parts(self) -> tuple[sp.Expr, list[Density]]:
        """A constant, and unnormalised densities on disjoint sets of variables, whose sum this is."""
        variables = set(self.support)
        terms = sp.Add.make_args(self.log)
        links = [term.free_symbols & variables for term in terms]
        links += [{x} | (support.free_symbols & variables) for x, support in self.support.items()]
        edges = [edge for link in links for edge in pairwise(link)]
        groups = map(set, connected_components((list(self.support), edges)))
        parts = [
            Density(
                sp.Add(*(term for term in terms if term.free_symbols & group)),
                {x: support for x, support in self.support.items() if x in group},
            )
            for group in groups
        ]
        return sp.Add(*(term for term in terms if not term.free_symbols & variables)), parts


def prepare(density: Density, coordinates: Sequence[sp.Symbol], region: Region) -> Density:
    """Check the support, and write the log-density as a sum with its kinks made explicit.

    The region is cut down to where the log-density is real.
    """
    for variable, support in density.support.items():
        moving = ", ".join(str(symbol) for symbol in coordinates if symbol in support.free_symbols)
        if moving and support.discrete:
            raise moving_outcomes(f"{variable.name} in {support}", moving)
        if moving and len(density.support) > 1:
            raise GeomattnError(
                f"the support, {variable.name} in {support}, moves with {moving}, and in several variables "
                "only a fixed support is integrated. Hold that parameter constant."
            )
        width = support.high - support.low
        if width.free_symbols and width.free_symbols <= set(region.ranges) and not width.has(sp.oo):
            with suppress(NoStructure):
                region.require(width)
    variables = set(density.support)
    try:
        log = rebuild(plain(density.log), lambda node: _rewrite(node, variables))
        log = rebuild(
            log,
            lambda node: _split_log(node.args[0], variables, region) if isinstance(node, sp.log) else node,
        )
    except NoStructure:
        raise _not_real(density.log) from None
    restrict_to_real(log, region)
    prepared = replace(density, log=log)
    _refuse_moving_jumps(prepared, coordinates, region)
    return prepared


def restrict_to_real(expr: sp.Expr, region: Region) -> None:
    """Cut the region down to where the logarithms and roots of its own symbols are real."""
    for node in sorted(expr.atoms(sp.log, sp.loggamma, sp.Pow), key=sp.default_sort_key):
        symbols = node.args[0].free_symbols
        if symbols and symbols <= set(region.ranges) and not (node.is_Pow and node.exp.is_integer):
            try:
                region.require(node.args[0])
            except NoStructure:
                raise _not_real(expr) from None


def _not_real(expr: sp.Expr) -> GeomattnError:
    return GeomattnError(
        f"distribution: no point was found at which {expr} is real: at those tried it takes a logarithm or a "
        "root of a negative number. Check its signs, or say in domain where it is real."
    )


def refuse_undefined(expr: sp.Expr, consequence: str) -> None:
    if names := sorted({call.name for call in expr.atoms(AppliedUndef)}):
        raise GeomattnError(
            f"distribution: {names[0]} is an undefined function, so {consequence}. Write it out, or use the "
            "name that a known function has here, such as digamma for psi."
        )


def not_normalised(mass: object, point: str, verb: str = "integrates") -> GeomattnError:
    return GeomattnError(
        f"the density {verb} to {mass}{' at ' + point if point else ''}, and must come to 1. Include its "
        "normalising constant, check its support, and give a formula as log p, not p. If those values are "
        "not meant, exclude them in domain."
    )


def check_mass(mass: sp.Expr, region: Region, verb: str, *, rounding: float = 0) -> None:
    """Refuse a closed-form total mass that differs from 1, to 30 digits, at samples of the region.

    It may instead be one constant within ``rounding`` of 1. A mass with a kink may be wrong between the
    samples, so the region is cut down to where it is 1.
    """
    # An analytic mass shows a fault anywhere, but one with a kink may be wrong only far away.
    mass = mass.replace(sp.Abs, lambda x: x if region.proves(x) else -x if region.proves(-x) else sp.Abs(x))
    far = region.samples(16, FAR) if mass.has(*KINKED, sp.Piecewise) else []
    points = [*region.samples(8), *far]
    gaps = [value_at(mass, point, digits=40) - 1 for point in points]
    for point, gap in zip(points, gaps):
        if not (gap.is_finite and abs(gap - (gaps[0] if abs(gaps[0]) < rounding else 0)) < 1e-30):
            refuse_undefined(mass, "the mass cannot be shown to be 1")
            close = gap.is_real and abs(gap) < 1e-6
            shown = f"1 {'+' if gap > 0 else '−'} {float(abs(gap)):.2g}" if close else (gap + 1).evalf(12)
            raise not_normalised(shown, describe(point), verb)
    if mass.has(*KINKED):
        for side in (1, -1):
            region.require(_MASS_MARGIN + side * (mass - 1))


def kinks(expr: sp.Expr, variable: sp.Symbol) -> list[sp.Expr]:
    """Where a sign or a branch switches, for switches that are linear in the variable."""
    return [root for switch in _switches(expr) if (root := _root(switch, variable)) is not None]


def centres(expr: sp.Expr, variable: sp.Symbol) -> list[sp.Expr]:
    """Candidates for a location: kinks, then vertices of quadratic and roots of linear subexpressions."""
    vertices, roots = [], []
    for node in sp.preorder_traversal(expr):
        if isinstance(node, sp.Add) and node.has(variable) and node.is_polynomial(variable):
            vertices.append(_root(node.diff(variable), variable))
            roots.append(_root(node, variable))
    found = [*kinks(expr, variable), *vertices, *roots]
    return list(dict.fromkeys(centre for centre in found if centre is not None))


def _root(expr: sp.Expr, variable: sp.Symbol) -> sp.Expr | None:
    slope = expr.diff(variable)
    if slope.has(variable) or vanishes(slope, undecided=True):
        return None
    return sp.cancel(-expr.xreplace({variable: sp.S.Zero}) / slope)


def _switches(expr: sp.Expr) -> list[sp.Expr]:
    found = {side.args[0] for side in expr.atoms(Side)}
    found |= {relation.lhs - relation.rhs for relation in expr.atoms(sp.Rel)}
    return sorted(found, key=sp.default_sort_key)


def _rewrite(node: sp.Basic, variables: set[sp.Symbol]) -> sp.Basic:
    if isinstance(node, sp.factorial | sp.binomial | sp.beta | sp.RisingFactorial):
        gammas: dict[type, Callable[..., sp.Expr]] = {
            sp.factorial: lambda n: sp.gamma(n + 1),
            sp.binomial: lambda n, k: sp.gamma(n + 1) / (sp.gamma(k + 1) * sp.gamma(n - k + 1)),
            sp.beta: lambda a, b: sp.gamma(a) * sp.gamma(b) / sp.gamma(a + b),
            sp.RisingFactorial: lambda a, k: sp.gamma(a + k) / sp.gamma(a),
        }
        return gammas[type(node)](*node.args)
    if not node.free_symbols & variables:
        return node
    if isinstance(node, sp.Abs):
        return node.args[0] * Side(node.args[0])
    if isinstance(node, sp.sign):
        return Side(node.args[0])
    if isinstance(node, sp.Heaviside):
        return (1 + Side(node.args[0])) / 2
    if isinstance(node, sp.Max | sp.Min) and len(node.args) == 2:
        gap = node.args[0] - node.args[1]
        return (sp.Add(*node.args) + (1 if isinstance(node, sp.Max) else -1) * gap * Side(gap)) / 2
    if isinstance(node, sp.cosh | sp.sinh | sp.tanh | sp.sech):
        return node.rewrite(sp.exp)
    return node


def _split_log(argument: sp.Expr, variables: set[sp.Symbol], region: Region) -> sp.Expr:
    """log(argument) as a sum, so that a tiny density has a finite logarithm and its scores are short."""
    if isinstance(argument, sp.Piecewise):
        branches = [(-sp.oo if v == 0 else _split_log(v, variables, region), c) for v, c in argument.args]
        return sp.Piecewise(*branches)
    terms, rest = [], sp.S.One
    fixed, varying = argument.as_independent(*variables, as_Add=False)
    # Where nothing says otherwise, the factor without variables is the positive one.
    with suppress(*([] if varying == 1 else [NoStructure])):
        region.require(sp.Mul(*(f for f in sp.Mul.make_args(fixed) if _is_plain(f))))
    for factor in sp.Mul.make_args(argument):
        base, power = factor.as_base_exp()
        if base is sp.E:
            terms.append(power)
        elif isinstance(base, sp.gamma):
            terms.append(power * sp.loggamma(base.args[0]))
        elif isinstance(base, sp.Abs):
            terms.append(power * sp.log(base.args[0] ** 2) / 2)
        elif not power.is_Integer or (power != 1 and base.is_positive):
            terms.append(power * _split_log(base, variables, region))
        elif factor.free_symbols & variables:
            rest *= factor
        elif power.is_even:
            terms.append(power * sp.log(base**2) / 2)
        else:
            sign = region.assume_sign(base)
            terms.append(power * sp.log(sign * base))
            rest *= sign
    if not rest.free_symbols and rest < 0:
        raise NoStructure
    return sp.Add(*terms, sp.log(rest))


def _is_plain(factor: sp.Expr) -> bool:
    base, power = factor.as_base_exp()
    return bool(power.is_Integer) and not isinstance(base, sp.gamma | sp.Abs)


def _refuse_moving_jumps(density: Density, coordinates: Sequence[sp.Symbol], region: Region) -> None:
    """An edge written into the density, as an indicator or a branch, moves the support just as well."""
    gap = sp.Rational(1, 10**100)
    log = density.log.replace(Side, sp.sign)
    for switch in _switches(density.log):
        moving = ", ".join(str(symbol) for symbol in coordinates if switch.has(symbol))
        for variable in density.support if moving else ():
            if not switch.has(variable):
                continue
            for point in region.samples(2):
                others = dict.fromkeys(set(density.support) - {variable}, sp.Rational(3, 7))
                for edge in _real_roots(switch.xreplace(point | others), variable):
                    left, right = (
                        value_at(sp.exp(log), point | others | {variable: edge + step}, digits=70)
                        for step in (-gap, gap)
                    )
                    if left.is_real and right.is_real and abs(left - right) > 1e-6 * (left + right) + 1e-9:
                        raise GeomattnError(
                            f"the density jumps where {switch} = 0, so its support, or a step in it, moves "
                            f"with {moving}. Such a family has no Fisher-Rao metric: hold that constant."
                        )


def _real_roots(expr: sp.Expr, variable: sp.Symbol) -> list[sp.Expr]:
    """Roots of a switch that is polynomial once the signs inside it are fixed either way."""
    if sides := sorted(expr.atoms(Side), key=sp.default_sort_key):
        return [root for sign in (1, -1) for root in _real_roots(expr.subs(sides[0], sign), variable)]
    if not (expr.has(variable) and expr.is_polynomial(variable)):
        return []
    roots = sp.Poly(expr.evalf(130), variable).nroots(n=120, maxsteps=200)
    return [sp.Rational(root) for root in roots if root.is_real]
