"""The zero test for SymPy expressions: trial points refute, and the field proves."""

from __future__ import annotations

import contextlib
import itertools
import random
from collections.abc import Iterator, Sequence

import sympy
from sympy.core.evalf import PrecisionExhausted, pure_complex
from sympy.core.function import AppliedUndef
from sympy.polys.polyerrors import BasePolynomialError

from geomattn.errors import GeomattnError
from geomattn.exact.field import Field
from geomattn.exact.work import DEFAULT_WORK_LIMIT

NOT_FINITE = (sympy.nan, sympy.zoo, sympy.oo, -sympy.oo)


def vanishes(expression: sympy.Expr, *, undecided: bool | None = None) -> bool:
    """Whether the expression is zero wherever it is real and smooth.

    If that cannot be decided, the answer is ``undecided``, or an error if that is None. Pass True before a
    division, and False where only a proof of zero counts.
    """
    if expression.is_Rational:
        return expression == 0
    unknowns = sorted(expression.free_symbols | expression.atoms(AppliedUndef, sympy.Derivative), key=str)
    points = (point for point in trial_points(unknowns) if not _gives_a_function_two_values(point))
    if any(nonzero_value(expression.xreplace(point)) is not None for point in points):
        return False
    if proves_zero(expression):
        return True
    if (algebraic := _is_algebraic_zero(expression)) is not None:
        return algebraic
    if undecided is not None:
        return undecided
    raise GeomattnError(
        f"cannot decide whether {str(expression)[:200]} is zero; "
        "write it in a simpler form, or pass floats instead."
    )


def complex_vanishes(expression: sympy.Expr) -> bool:
    """`vanishes` over the complex numbers: a symbol is complex unless it was declared real."""
    if (parts := pure_complex(expression, or_real=True)) is not None:
        return not any(parts)
    numerator = sympy.expand(sympy.together(expression).as_numer_denom()[0])
    unknowns = [symbol for symbol in numerator.free_symbols if not symbol.is_real]
    numerator = numerator.xreplace(
        {z: sympy.Dummy(f"{z}_re", real=True) + sympy.I * sympy.Dummy(f"{z}_im", real=True) for z in unknowns}
    )
    with contextlib.suppress(GeomattnError):  # the field has no i, and splitting is slow
        return vanishes(numerator)
    return all(map(vanishes, numerator.as_real_imag()))


def proves_zero(expression: sympy.Expr, *, work_limit: float = DEFAULT_WORK_LIMIT) -> bool:
    """Whether the field shows it to be zero wherever it is real and smooth. False proves nothing."""
    if expression.is_Rational:
        return expression == 0
    plain = _split_logarithms(expression)
    with contextlib.suppress(GeomattnError):  # past the work limit, or outside what a field can hold
        field = Field((), [plain], order=0, generators="exponentials", work_limit=work_limit)
        return field.element(plain).is_zero
    return False


def _is_algebraic_zero(expression: sympy.Expr) -> bool | None:
    if expression.is_number:
        with contextlib.suppress(BasePolynomialError, NotImplementedError):
            return bool(sympy.minimal_polynomial(expression).is_Symbol)
    return None


def nonzero_value(number: sympy.Expr) -> sympy.Expr | None:
    """A numerical value that is certainly not zero, or None."""
    try:
        value = number.evalf(15, maxn=500, strict=True)
    except PrecisionExhausted:
        return None
    if not value.is_number or not abs(value).is_Float or value.is_zero:
        return None
    # evalf tracks its error through sums and products only; elsewhere noise shows by not repeating.
    return value if abs(number.evalf(60, maxn=500) - value) < abs(value) / 10**9 else None


def _split_logarithms(expression: sympy.Expr) -> sympy.Expr:
    """Write log 6 as log 2 + log 3."""
    return expression.replace(
        lambda part: isinstance(part, sympy.log) and part.args[0].is_Rational,
        lambda part: sum(n * sympy.log(p) for p, n in sympy.factorrat(part.args[0], limit=10**4).items()),
    )


def trial_points(unknowns: Sequence[sympy.Expr], count: int = 4) -> Iterator[dict[sympy.Expr, sympy.Expr]]:
    """Rational points that the unknowns' assumptions allow. Those past the fourth mix their signs."""
    draw = random.Random(0)
    for attempt in range(count if unknowns else 1):
        point = {}
        for unknown in unknowns:
            whole = sympy.Integer(draw.randrange(2, 97))
            first = attempt if attempt < 4 else draw.randrange(4)
            trials = [whole / 101, -whole / 101, whole / 7, -whole / 7][first:]
            trials += [whole / 11, whole, whole + 1, -whole, -whole - 1, sympy.S.Zero]
            point[unknown] = next((x for x in trials if allows(unknown, x)), unknown)
        yield point


def _gives_a_function_two_values(point: dict[sympy.Expr, sympy.Expr]) -> bool:
    """Two calls may be one in disguise, as f(1) and f(sin² x + cos² x) are."""
    calls = [unknown for unknown in point if isinstance(unknown, AppliedUndef)]
    for one, other in itertools.combinations(calls, 2):
        if one.func == other.func and len(one.args) == len(other.args):
            gaps = [(a - b).xreplace(point) for a, b in zip(one.args, other.args)]
            if all(gap.is_number and nonzero_value(gap) is None for gap in gaps):
                return True
    return False


def allows(unknown: sympy.Expr, value: sympy.Expr) -> bool:
    """Whether the value is known to have every property that was declared of the unknown."""
    facts = unknown.func.default_assumptions if isinstance(unknown, AppliedUndef) else unknown.assumptions0
    return all(getattr(value, f"is_{fact}") == truth for fact, truth in facts.items())
