"""A log-density with its support, in the form that differentiation and integration need."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import sympy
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
_MASS_MARGIN = sympy.Rational(1, 10**11)


@dataclass(frozen=True)
class Support:
    """An interval, the integers in it (ends included), or the listed ``values``."""

    low: sympy.Expr
    high: sympy.Expr
    discrete: bool = False
    values: tuple[sympy.Expr, ...] | None = None

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return sympy.Tuple(self.low, self.high, *(self.values or ())).free_symbols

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

    log: sympy.Expr
    support: dict[sympy.Symbol, Support]
    is_from_library: bool = False

    @property
    def finite_variables(self) -> list[sympy.Symbol]:
        """Those that take finitely many values, whatever the parameters are."""
        finite: list[sympy.Symbol] = []
        for variable, support in self.support.items():
            ends = sympy.Tuple(support.low, support.high)
            bounded = (
                support.discrete and not ends.has(sympy.oo, -sympy.oo) and ends.free_symbols <= set(finite)
            )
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
                values = support.values or map(sympy.Integer, range(low, high + 1))
                extended += [outcome | {variable: value} for value in values]
            outcomes = extended
        return outcomes

    def given(self, outcome: ExactPoint) -> Density:
        """The unnormalised density of the other variables, at these values of some."""
        log = self.log.xreplace(outcome).replace(
            lambda node: isinstance(node, Side) and not node.has(*self.support),
            lambda node: sympy.sign(*node.args),
        )
        if log.has(sympy.nan, sympy.zoo):
            raise NoStructure
        return Density(log, {x: s.xreplace(outcome) for x, s in self.support.items() if x not in outcome})

    def probabilities(self) -> list[sympy.Expr]:
        """The probability of each outcome, if there are few enough to list."""
        if len(self.finite_variables) < len(self.support):
            raise NoStructure
        log = self.log.replace(Side, sympy.sign)
        logs = [
            log.xreplace(o).replace(sympy.loggamma, lambda x: sympy.log(sympy.gamma(x)))
            for o in self.outcomes()
        ]
        masses = [sympy.expand_func(exponentiate(entry)) for entry in logs]
        if any(mass.has(sympy.nan, sympy.zoo, sympy.oo) for mass in masses):
            raise NoStructure
        return masses

    def moves_with(self, coordinates: Sequence[sympy.Symbol]) -> bool:
        return any(support.free_symbols & set(coordinates) for support in self.support.values())

    def independent_parts(self) -> tuple[sympy.Expr, list[Density]]:
        """A constant, and unnormalised densities on disjoint sets of variables, whose sum this is."""
        variables = set(self.support)
        terms = sympy.Add.make_args(self.log)
        links = [term.free_symbols & variables for term in terms]
        links += [{x} | (support.free_symbols & variables) for x, support in self.support.items()]
        edges = [edge for link in links for edge in pairwise(link)]
        groups = map(set, connected_components((list(self.support), edges)))
        parts = [
            Density(
                sympy.Add(*(term for term in terms if term.free_symbols & group)),
                {x: support for x, support in self.support.items() if x in group},
            )
            for group in groups
        ]
        return sympy.Add(*(term for term in terms if not term.free_symbols & variables)), parts


def prepare(density: Density, coordinates: Sequence[sympy.Symbol], region: Region) -> Density:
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
        if width.free_symbols and width.free_symbols <= set(region.ranges) and not width.has(sympy.oo):
            with suppress(NoStructure):
                region.require(width)
    variables = set(density.support)
    try:
        log = rebuild(plain(density.log), lambda node: _rewrite(node, variables))
        log = rebuild(
            log,
            lambda node: _split_log(node.args[0], variables, region) if isinstance(node, sympy.log) else node,
        )
    except NoStructure:
        raise _not_real(density.log) from None
    restrict_to_real(log, region)
    prepared = replace(density, log=log)
    _refuse_moving_jumps(prepared, coordinates, region)
    return prepared


def restrict_to_real(expr: sympy.Expr, region: Region) -> None:
    """Cut the region down to where the logarithms and roots of its own symbols are real."""
    for node in sorted(expr.atoms(sympy.log, sympy.loggamma, sympy.Pow), key=sympy.default_sort_key):
        symbols = node.args[0].free_symbols
        if symbols and symbols <= set(region.ranges) and not (node.is_Pow and node.exp.is_integer):
            try:
                region.require(node.args[0])
            except NoStructure:
                raise _not_real(expr) from None


def _not_real(expr: sympy.Expr) -> GeomattnError:
    return GeomattnError(
        f"distribution: no point was found at which {expr} is real: at those tried it takes a logarithm or a "
        "root of a negative number. Check its signs, or say in domain where it is real."
    )


def refuse_undefined(expr: sympy.Expr, consequence: str) -> None:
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


def check_mass(mass: sympy.Expr, region: Region, verb: str, *, rounding: float = 0) -> None:
    """Refuse a closed-form total mass that differs from 1, to 30 digits, at samples of the region.

    It may instead be one constant within ``rounding`` of 1. A mass with a kink may be wrong between the
    samples, so the region is cut down to where it is 1.
    """
    # An analytic mass shows a fault anywhere, but one with a kink may be wrong only far away.
    mass = mass.replace(
        sympy.Abs, lambda x: x if region.proves(x) else -x if region.proves(-x) else sympy.Abs(x)
    )
    far = region.samples(16, FAR) if mass.has(*KINKED, sympy.Piecewise) else []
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


def kinks(expr: sympy.Expr, variable: sympy.Symbol) -> list[sympy.Expr]:
    """Where a sign or a branch switches, for switches that are linear in the variable."""
    return [root for switch in _switches(expr) if (root := _root(switch, variable)) is not None]


def centres(expr: sympy.Expr, variable: sympy.Symbol) -> list[sympy.Expr]:
    """Candidates for a location: kinks, then vertices of quadratic and roots of linear subexpressions."""
    vertices, roots = [], []
    for node in sympy.preorder_traversal(expr):
        if isinstance(node, sympy.Add) and node.has(variable) and node.is_polynomial(variable):
            vertices.append(_root(node.diff(variable), variable))
            roots.append(_root(node, variable))
    found = [*kinks(expr, variable), *vertices, *roots]
    return list(dict.fromkeys(centre for centre in found if centre is not None))


def _root(expr: sympy.Expr, variable: sympy.Symbol) -> sympy.Expr | None:
    slope = expr.diff(variable)
    if slope.has(variable) or vanishes(slope, undecided=True):
        return None
    return sympy.cancel(-expr.xreplace({variable: sympy.S.Zero}) / slope)


def _switches(expr: sympy.Expr) -> list[sympy.Expr]:
    found = {side.args[0] for side in expr.atoms(Side)}
    found |= {relation.lhs - relation.rhs for relation in expr.atoms(sympy.Rel)}
    return sorted(found, key=sympy.default_sort_key)


def _rewrite(node: sympy.Basic, variables: set[sympy.Symbol]) -> sympy.Basic:
    if isinstance(node, sympy.factorial | sympy.binomial | sympy.beta | sympy.RisingFactorial):
        gammas: dict[type, Callable[..., sympy.Expr]] = {
            sympy.factorial: lambda n: sympy.gamma(n + 1),
            sympy.binomial: lambda n, k: sympy.gamma(n + 1) / (sympy.gamma(k + 1) * sympy.gamma(n - k + 1)),
            sympy.beta: lambda a, b: sympy.gamma(a) * sympy.gamma(b) / sympy.gamma(a + b),
            sympy.RisingFactorial: lambda a, k: sympy.gamma(a + k) / sympy.gamma(a),
        }
        return gammas[type(node)](*node.args)
    if not node.free_symbols & variables:
        return node
    if isinstance(node, sympy.Abs):
        return node.args[0] * Side(node.args[0])
    if isinstance(node, sympy.sign):
        return Side(node.args[0])
    if isinstance(node, sympy.Heaviside):
        return (1 + Side(node.args[0])) / 2
    if isinstance(node, sympy.Max | sympy.Min) and len(node.args) == 2:
        gap = node.args[0] - node.args[1]
        return (sympy.Add(*node.args) + (1 if isinstance(node, sympy.Max) else -1) * gap * Side(gap)) / 2
    if isinstance(node, sympy.cosh | sympy.sinh | sympy.tanh | sympy.sech):
        return node.rewrite(sympy.exp)
    return node


def _split_log(argument: sympy.Expr, variables: set[sympy.Symbol], region: Region) -> sympy.Expr:
    """log(argument) as a sum, so that a tiny density has a finite logarithm and its scores are short."""
    if isinstance(argument, sympy.Piecewise):
        branches = [(-sympy.oo if v == 0 else _split_log(v, variables, region), c) for v, c in argument.args]
        return sympy.Piecewise(*branches)
    terms, rest = [], sympy.S.One
    fixed, varying = argument.as_independent(*variables, as_Add=False)
    # Where nothing says otherwise, the factor without variables is the positive one.
    with suppress(*([] if varying == 1 else [NoStructure])):
        region.require(sympy.Mul(*(f for f in sympy.Mul.make_args(fixed) if _is_plain(f))))
    for factor in sympy.Mul.make_args(argument):
        base, power = factor.as_base_exp()
        if base is sympy.E:
            terms.append(power)
        elif isinstance(base, sympy.gamma):
            terms.append(power * sympy.loggamma(base.args[0]))
        elif isinstance(base, sympy.Abs):
            terms.append(power * sympy.log(base.args[0] ** 2) / 2)
        elif not power.is_Integer or (power != 1 and base.is_positive):
            terms.append(power * _split_log(base, variables, region))
        elif factor.free_symbols & variables:
            rest *= factor
        elif power.is_even:
            terms.append(power * sympy.log(base**2) / 2)
        else:
            sign = region.assume_sign(base)
            terms.append(power * sympy.log(sign * base))
            rest *= sign
    if not rest.free_symbols and rest < 0:
        raise NoStructure
    return sympy.Add(*terms, sympy.log(rest))


def _is_plain(factor: sympy.Expr) -> bool:
    base, power = factor.as_base_exp()
    return bool(power.is_Integer) and not isinstance(base, sympy.gamma | sympy.Abs)


def _refuse_moving_jumps(density: Density, coordinates: Sequence[sympy.Symbol], region: Region) -> None:
    """An edge written into the density, as an indicator or a branch, moves the support just as well."""
    gap = sympy.Rational(1, 10**100)
    log = density.log.replace(Side, sympy.sign)
    for switch in _switches(density.log):
        moving = ", ".join(str(symbol) for symbol in coordinates if switch.has(symbol))
        for variable in density.support if moving else ():
            if not switch.has(variable):
                continue
            for point in region.samples(2):
                others = dict.fromkeys(set(density.support) - {variable}, sympy.Rational(3, 7))
                for edge in _real_roots(switch.xreplace(point | others), variable):
                    left, right = (
                        value_at(sympy.exp(log), point | others | {variable: edge + step}, digits=70)
                        for step in (-gap, gap)
                    )
                    if left.is_real and right.is_real and abs(left - right) > 1e-6 * (left + right) + 1e-9:
                        raise GeomattnError(
                            f"the density jumps where {switch} = 0, so its support, or a step in it, moves "
                            f"with {moving}. Such a family has no Fisher-Rao metric: hold that constant."
                        )


def _real_roots(expr: sympy.Expr, variable: sympy.Symbol) -> list[sympy.Expr]:
    """Roots of a switch that is polynomial once the signs inside it are fixed either way."""
    if sides := sorted(expr.atoms(Side), key=sympy.default_sort_key):
        return [root for sign in (1, -1) for root in _real_roots(expr.subs(sides[0], sign), variable)]
    if not (expr.has(variable) and expr.is_polynomial(variable)):
        return []
    roots = sympy.Poly(expr.evalf(130), variable).nroots(n=120, maxsteps=200)
    return [sympy.Rational(root) for root in roots if root.is_real]
