"""Lists of names, as given for coordinates."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Set

import sympy

from geomattn.errors import GeomattnError
from geomattn.parsing.limits import MAX_LENGTH, MAX_NAMES
from geomattn.parsing.tokens import excerpt, is_name, plain_name, plain_signs


def parse_names(
    names: str | sympy.Symbol | Iterable[str | sympy.Symbol], field: str = "coordinates"
) -> tuple[sympy.Symbol, ...]:
    """Turn names into symbols, in order. Symbols are kept as they are, with their assumptions.

    Parameters
    ----------
    names
        ``"u v"``, ``"u, v"``, or a sequence of names and symbols.
    field
        What to call the input in an error message.

    Examples
    --------
    >>> parse_names("u, λ")
    (u, lambda)
    """
    expected = 'Give names such as "u v" or ["u", "v"].'
    if isinstance(names, str):
        if len(names) > MAX_LENGTH:
            raise GeomattnError(f"{field}: got {len(names):,} characters; the limit is {MAX_LENGTH:,}.")
        names = re.findall(r"[^\s,]+", plain_signs(names))
    elif isinstance(names, sympy.Symbol):
        names = [names]
    elif isinstance(names, Set | Mapping):
        raise GeomattnError(f"{field}: got a {type(names).__name__}, but order matters here. {expected}")
    try:
        entries = iter(names)
    except TypeError:
        raise GeomattnError(f"{field}: got {excerpt(names)}. {expected}") from None

    symbols: dict[str, sympy.Symbol] = {}
    for entry in entries:
        symbol = _symbol(entry, field)
        name = plain_name(symbol.name)
        if name in symbols:
            raise GeomattnError(f"{field}: {excerpt(name)} appears twice. Give each a name of its own.")
        if len(symbols) == MAX_NAMES:
            raise GeomattnError(f"{field}: got more than the limit of {MAX_NAMES:,} names.")
        symbols[name] = symbol
    if not symbols:
        raise GeomattnError(f"{field}: got no names. {expected}")
    return tuple(symbols.values())


def _symbol(entry: object, field: str) -> sympy.Symbol:
    if isinstance(entry, sympy.Symbol):
        return entry
    if isinstance(entry, str) and is_name(entry.strip()):
        return sympy.Symbol(plain_name(entry.strip()))
    raise GeomattnError(
        f"{field}: {excerpt(entry)} is not a name. Use a letter followed by letters, digits or underscores."
    )
