"""Reading a log-density with its support."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set

import sympy

from geomattn.errors import GeomattnError
from geomattn.families.density import Density, Support
from geomattn.families.read_sympy_stats import Integers
from geomattn.geometry.domain import read_end
from geomattn.geometry.maps import read_coordinates
from geomattn.program.constant import exact

_NAMED_INTEGERS = {sympy.S.Naturals0: 0, sympy.S.Naturals: 1, sympy.S.Integers: -sympy.oo}
_MOST_VALUES = 1_000_000


def read_density(
    log_density: object, support: object, discrete: bool, known: Sequence[sympy.Symbol]
) -> Density:
    """The density in the user's own symbols. ``known`` are those that names in text stand for."""
    if not isinstance(support, Mapping) or not support:
        raise GeomattnError(
            f"support is {support!r:.60}; expected the range of each variable by name, such as "
            '{"x": ("-inf", "inf")}.'
        )
    formula = [log_density] if isinstance(log_density, sympy.Expr) else None
    dummies = all(isinstance(key, sympy.Dummy) for key in support)
    variables = tuple(support) if dummies else read_coordinates(list(support), formula)
    for variable in variables:
        if not dummies and variable.name in [symbol.name for symbol in known if symbol != variable]:
            raise GeomattnError(f"two different symbols are named {variable}. Use one symbol throughout.")
    symbols = [*known, *variables]
    # A branch of a Piecewise may be −∞, which no other formula may hold.
    forbidden = sympy.Dummy()
    if isinstance(log_density, sympy.Expr) and log_density.has(sympy.Piecewise):
        log_density = log_density.xreplace({-sympy.oo: forbidden})
    log = exact(log_density, "distribution", symbols).xreplace({forbidden: -sympy.oo})
    supports = {x: _read(x, given, discrete, symbols) for x, given in zip(variables, support.values())}
    for index, (variable, found) in enumerate(supports.items()):
        for later in (x for x in variables[index:] if x in found.free_symbols):
            raise GeomattnError(
                f"support: the range of {variable} uses {later}. It may use only the variables before it."
            )
    return Density(log, supports)


def _read(variable: sympy.Symbol, given: object, discrete: bool, symbols: Sequence[sympy.Symbol]) -> Support:
    field = f"the support of {variable}"
    if isinstance(given, sympy.Set) and given in _NAMED_INTEGERS:
        given = Integers(_NAMED_INTEGERS[given], sympy.oo)
    elif isinstance(given, range | sympy.Range) and given.step == 1:
        given = Integers(given.start, given.stop - 1)
    elif isinstance(given, sympy.Interval):
        given = (
            given.start + int(bool(discrete and given.left_open)),
            given.end - int(bool(discrete and given.right_open)),
        )
    if isinstance(given, Set | sympy.FiniteSet | range) and 0 < len(given) <= _MOST_VALUES:
        values = sorted({exact(value, field, symbols) for value in given}, key=sympy.default_sort_key)
        return Support(-sympy.oo, sympy.oo, True, tuple(values))
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise GeomattnError(
            f"{field} is {given!r:.60}; expected (low, high), a range, a set of values, or a SymPy "
            "Interval, Range or FiniteSet."
        )
    low, high = (read_end(end, side, field, symbols) for end, side in zip(given, (-1, 1)))
    discrete = discrete or isinstance(given, Integers)
    if (high - low).is_extended_negative or (low == high and (low.is_infinite or not discrete)):
        raise GeomattnError(f"{field} is empty: from {low} to {high}. Give the lower end first.")
    if discrete and any(end.is_number and end.is_finite and not end.is_Integer for end in (low, high)):
        raise GeomattnError(f"{field} is discrete, so its ends must be whole numbers, not {low} and {high}.")
    return Support(low, high, discrete)
