"""Names in a spec's formulas that were most likely meant as something else.

Any unknown name is a parameter, so a slip would get a true verdict about the wrong map.
"""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator, Sequence

import sympy

from geomattn.errors import GeomattnError
from geomattn.parsing.lookalikes import refuse_stand_ins

PLACEHOLDERS = ("na", "n/a", "null", "none")
_REMEDY = "If it is a parameter, list it under [parameters] or [domain]."


def check_names(
    formulas: object, coordinates: Sequence[sympy.Symbol], declared: Collection[str], *, is_map: bool
) -> None:
    """Refuse a name that stands in for an unused coordinate, and warn of ``uv`` and ``e^u``.

    A metric may well be constant, but a map that uses no coordinate is a slip too.
    """
    expressions = list(_expressions(formulas))
    used = {symbol.name for expression in expressions for symbol in expression.free_symbols}
    names = [symbol.name for symbol in coordinates]
    unknown = sorted(used - {*names, *declared})
    refuse_stand_ins(unknown, [name for name in names if name not in used], _REMEDY)
    if is_map and unknown and used.isdisjoint(names):
        raise GeomattnError(
            f"the formulas use {', '.join(unknown[:8])}, and none of the coordinates {', '.join(names[:8])}. "
            "Correct one or the other, or list the parameters under [parameters] or [domain]."
        )
    for name in unknown:
        if len(name) > 1 and all(letter in names for letter in name):
            warnings.warn(
                f"{name} is read as one name. For a product write {'*'.join(name)}. {_REMEDY}", stacklevel=1
            )
    powers = (power for expression in expressions for power in expression.atoms(sympy.Pow))
    if "e" in unknown and any(str(power.base) == "e" and not power.exp.is_number for power in powers):
        warnings.warn(f"e is read as a name. For the exponential write exp(x). {_REMEDY}", stacklevel=1)


def check_placeholder(text: str, field: str, declared: Collection[str]) -> None:
    """Warn of a word for a missing value, which is also a formula."""
    word = text.strip()
    if word.lower() in PLACEHOLDERS and not set(word.split("/")) <= set(declared):
        warnings.warn(
            f"{field}: {word} is read as a formula, not as a missing value. "
            f"Give a number, or leave the key out. {_REMEDY}",
            stacklevel=1,
        )


def _expressions(formulas: object) -> Iterator[sympy.Expr]:
    if isinstance(formulas, list):
        for entry in formulas:
            yield from _expressions(entry)
    elif isinstance(formulas, sympy.Expr):
        yield formulas
