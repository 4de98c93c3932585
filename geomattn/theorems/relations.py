"""Equations and inequalities for all values of their symbols: a proof, a counterexample, or neither."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import sympy
from sympy.core.function import AppliedUndef
from sympy.core.relational import Relational

from geomattn.exact.real import as_real
from geomattn.exact.size import is_short
from geomattn.exact.work import QUICK_WORK
from geomattn.exact.zero import NOT_FINITE, allows, nonzero_value, proves_zero, trial_points, vanishes
from geomattn.geometry.setting import stand_in_function
from geomattn.theorems.exclusions import exclusions, parts, possible_signs
from geomattn.theorems.result import listed

Point = dict[sympy.Expr, sympy.Expr]

_MOST_NODES_SHOWN = 100
_MOST_CASES = 100
_TRIALS = 12
_JUMPS = (sympy.sign, sympy.Heaviside)
# The signs of left − right that each relation accepts.
_SIGNS = {"==": {0}, "!=": {-1, 1}, ">": {1}, ">=": {0, 1}, "<": {-1}, "<=": {-1, 0}}


@dataclass(frozen=True)
class Finding:
    """What a computation showed. One that does not hold is a refutation if it has ``values``."""

    holds: bool
    detail: str = ""
    point: Mapping[str, str] = field(default_factory=dict)
    values: tuple[str, ...] = ()


def refutation(point: Mapping[Any, object], got: object, expected: object) -> Finding:
    named, values = {str(name): str(value) for name, value in point.items()}, (str(got), str(expected))
    where = f"at {listed(named)}, " if named else ""
    return Finding(False, f"{where}got {values[0]}, expected {values[1]}", named, values)


def equation(left: sympy.Expr, right: sympy.Expr) -> Finding:
    """Whether the sides agree outside their `exclusions`.

    The field's zero holds away from kinks. Continuity carries it across those of abs, Max and Min, so
    only the sets on which a sign or a step jumps need proofs of their own.
    """
    left, right = _differentiated(left), _differentiated(right)
    if nowhere := next((x for x in exclusions([left, right]) if x.is_everywhere()), None):
        return Finding(False, f"a side is not defined anywhere, as {nowhere}")
    cases = list(itertools.islice(_cases(left - right, ()), _MOST_CASES + 1))
    doubts = [case for case in cases if not proves_zero(case[0], work_limit=QUICK_WORK)]
    for _, restrictions in doubts:
        if found := _counterexample(left, "==", right, restrictions):
            return found
    for difference, restrictions in doubts:
        if not (vanishes(difference, undecided=False) if difference.is_number else proves_zero(difference)):
            where = " and ".join(f"{_brief(part)} = {_brief(value)}" for part, value in restrictions)
            sides = f"{_brief(left)} equals {_brief(right)}"
            return Finding(False, f"it could not be decided whether {sides}{where and ' where ' + where}")
    if len(cases) > _MOST_CASES:
        return Finding(False, f"its signs and steps give more than {_MOST_CASES} cases; check them in parts")
    return Finding(True)


def relation(claim: Relational) -> Finding:
    """Whether a SymPy relation holds outside the `exclusions` of its sides."""
    if claim.rel_op == "==":
        return equation(claim.lhs, claim.rhs)
    left, right = _differentiated(claim.lhs), _differentiated(claim.rhs)
    known = _sign_of_number(left - right)
    if (possible_signs(left - right) if known is None else {known}) <= _SIGNS[claim.rel_op]:
        return Finding(True)
    undecided = Finding(False, f"it could not be decided whether {_brief(claim)}")
    return _counterexample(left, claim.rel_op, right, ()) or undecided


Restrictions = tuple[tuple[sympy.Expr, sympy.Expr], ...]


def _cases(difference: sympy.Expr, restrictions: Restrictions) -> Iterator[tuple[sympy.Expr, Restrictions]]:
    """The difference, and what it becomes on each set where it jumps, with the equations of that set."""
    yield difference, restrictions
    for argument in sorted({jump.args[0] for jump in difference.atoms(*_JUMPS)}, key=sympy.default_sort_key):
        for part, value in _zeros(argument):
            restricted = difference.xreplace({part: value})
            if not restricted.has(*NOT_FINITE):  # a pole, which is among the exclusions
                yield from _cases(restricted, (*restrictions, (part, value)))


def _zeros(argument: sympy.Expr) -> Iterator[tuple[sympy.Expr, sympy.Expr]]:
    """Substitutions that between them cover the argument's zeros."""
    if (argument.is_number and nonzero_value(argument) is not None) or as_real(argument).is_nonzero:
        return
    factors = sympy.factor_list(argument)[1] if argument.free_symbols and argument.is_polynomial() else []
    roots = [_roots(factor) for factor, _ in factors]
    if not roots or None in roots:
        yield argument, sympy.S.Zero
        return
    for symbol, value in itertools.chain.from_iterable(filter(None, roots)):
        if not _contradicts(symbol, value):
            yield symbol, value


def _contradicts(symbol: sympy.Expr, value: sympy.Expr) -> bool:
    return any(getattr(value, f"is_{fact}") == (not truth) for fact, truth in symbol.assumptions0.items())


def _roots(polynomial: sympy.Expr) -> list[tuple[sympy.Expr, sympy.Expr]] | None:
    symbols = sorted(polynomial.free_symbols, key=str)
    for symbol in symbols:
        if (slope := polynomial.diff(symbol)).is_number and slope.is_nonzero:
            return [(symbol, sympy.expand(symbol - polynomial / slope))]
    if len(symbols) == 1 and (single := sympy.Poly(polynomial, *symbols)).domain.is_ZZ:
        return [(symbols[0], root) for root in single.real_roots()]
    return None


def _counterexample(
    left: sympy.Expr, operator: str, right: sympy.Expr, restrictions: Restrictions
) -> Finding | None:
    """A point that obeys the restrictions, where both sides are real and the relation fails."""
    sides = sympy.Tuple(left, right)
    if sides.has(sympy.Integral, sympy.MatrixSymbol):  # a point gives these no value
        return None
    symbols = sorted(sides.free_symbols, key=str)
    for one, other in itertools.pairwise(symbols):
        if str(one) == str(other):
            return Finding(False, f"two different symbols are named {one}; use one symbol throughout")
    calls = sides.atoms(AppliedUndef)
    stand_ins = {} if _are_free(calls) else _stand_ins(calls)
    for function, stand_in in stand_ins.items():
        sides = sides.replace(function, stand_in).doit()
    if _are_free(calls):
        symbols += sorted(calls | {x for x in sides.atoms(sympy.Derivative) if x.expr in calls}, key=str)
    excluded = exclusions(sides)
    for point in _points(symbols, _landmarks(sides), restrictions):
        if not all(exclusion.is_avoided_at(point) for exclusion in excluded):
            continue
        got, expected = sides.xreplace(point)
        sign = _sign_of_number(got - expected, may_vanish=operator != "==")
        if sign is not None and sign not in _SIGNS[operator]:
            wanted = _number(expected) if operator == "==" else f"{operator} {_number(expected)}"
            return refutation(stand_ins | point, _number(got), wanted)
    return None


def _are_free(calls: Collection[sympy.Expr]) -> bool:
    """Whether the functions and their derivatives can take any values at a point, as a polynomial's can."""
    real = sympy.Dummy(real=True).assumptions0.items()
    return len({call.func for call in calls}) == len(calls) and all(
        dict(call.func.default_assumptions).items() <= real
        and len({x for x in call.args if x.is_Symbol}) == len(call.args)
        for call in calls
    )


def _stand_ins(calls: Iterable[sympy.Expr]) -> dict[sympy.FunctionClass, sympy.Lambda]:
    """A positive function for each undefined one that may be positive."""
    positive = sympy.Dummy(positive=True).assumptions0.items()
    return {
        call.func: stand_in_function(len(call.args), place)
        for place, call in enumerate({call.func: call for call in sorted(calls, key=str)}.values())
        if dict(call.func.default_assumptions).items() <= positive
    }


def _landmarks(sides: sympy.Tuple) -> Iterator[tuple[sympy.Expr, sympy.Expr]]:
    """Values on and beside the places where the sides cross or change their formula, however far out."""
    pairs = [sides.args, *(x.args[:2] for x in sides.atoms(sympy.Max, sympy.Min, Relational))]
    borders = {one - other for one, other in pairs} | {x.args[0] for x in sides.atoms(sympy.Abs, *_JUMPS)}
    for border in sorted(borders, key=sympy.default_sort_key):
        if border.free_symbols and is_short(border, _MOST_NODES_SHOWN) and border.is_polynomial():
            for symbol, root in _roots(border) or ():
                yield from ((symbol, root + step) for step in (0, 1, -1))


def _points(
    symbols: list[sympy.Expr], landmarks: Iterable[tuple[sympy.Expr, sympy.Expr]], restrictions: Restrictions
) -> Iterator[Point]:
    """Simple points first, as they make the clearest counterexamples."""
    simple = [dict.fromkeys(symbols, sympy.Integer(value)) for value in (0, 1, -1)]
    ones = dict(simple[1])
    marked = (ones | {symbol: value.xreplace(ones)} for symbol, value in landmarks)
    for point in itertools.chain(simple, trial_points(symbols, _TRIALS), marked) if symbols else [{}]:
        for part, value in reversed(restrictions):
            if part in point:
                point[part] = value.xreplace(point)
        if all(value.is_number and allows(symbol, value) for symbol, value in point.items()):
            yield point


def _sign_of_number(number: sympy.Expr, *, may_vanish: bool = True) -> int | None:
    if not number.is_number or number.has(*NOT_FINITE):
        return None
    if (value := nonzero_value(number)) is None:
        return 0 if may_vanish and vanishes(number, undecided=False) else None
    if value.is_Float:
        return 1 if value > 0 else -1
    return None if may_vanish else 1  # a complex number has no sign, but it is not zero


def _differentiated(side: sympy.Expr) -> sympy.Expr:
    """A derivative that is left standing would hide its jumps and poles."""
    standing = (
        isinstance(x, sympy.Derivative) and not isinstance(x.expr, AppliedUndef) for x in parts([side])
    )
    return side.doit() if any(standing) else side


def _number(number: sympy.Expr) -> str:
    short = is_short(number, _MOST_NODES_SHOWN // 5) and all(
        max(abs(x.p), x.q) < 10**20 for x in number.atoms(sympy.Rational)
    )
    return str(number if short else number.evalf(15))


def _brief(expression: sympy.Basic) -> str:
    return str(expression) if is_short(expression, _MOST_NODES_SHOWN) else "a long expression"
