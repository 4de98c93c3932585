"""Whether some expressions can all be positive at once, as far as linear algebra can tell."""

from __future__ import annotations

from collections.abc import Iterable

import sympy

# Elimination may square the number of inequalities at each step.
_MOST_INEQUALITIES = 400

_Row = dict[sympy.Expr, sympy.Rational]


def contradict(positive: Iterable[sympy.Expr]) -> bool:
    """True proves that no point makes them all positive. False proves nothing.

    Each distinct term counts as a free variable, and is removed by Fourier-Motzkin elimination.
    """
    rows = [{term: c for term, c in each.as_coefficients_dict().items() if c} for each in positive]
    while terms := {term for row in rows for term in row if term != 1}:
        term = min(terms, key=lambda term: (sum(term in row for row in rows), sympy.default_sort_key(term)))
        above, below = ([row for row in rows if row.get(term, 0) * sign > 0] for sign in (1, -1))
        rows = [row for row in rows if term not in row]
        if len(rows) + len(above) * len(below) <= _MOST_INEQUALITIES:
            rows += [_without(term, one, other) for one in above for other in below]
    return any(row.get(sympy.S.One, 0) <= 0 for row in rows)


def _without(term: sympy.Expr, above: _Row, below: _Row) -> _Row:
    sums = {t: above.get(t, 0) / above[term] - below.get(t, 0) / below[term] for t in above | below}
    return {t: c for t, c in sums.items() if c}
