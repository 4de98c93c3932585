"""Names that differ only in case, underscores or alphabet."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable

from geomattn.errors import GeomattnError

_CYRILLIC_LOOKALIKES = str.maketrans("авекмнорстухіјѕ", "abekmhopctyxijs")


def refuse_stand_ins(names: Iterable[str], unused_coordinates: Iterable[str], remedy: str) -> None:
    """Such a name would count as a parameter, and the verdict would be about another map."""
    unused = {_folded(name): name for name in unused_coordinates}
    for name in names:
        if meant := unused.get(_folded(name)):
            raise GeomattnError(
                f"the formulas use {name!a}, which only resembles the coordinate {meant!a}. "
                f"Spell both the same. {remedy}"
            )


def _folded(name: str) -> str:
    letters = unicodedata.normalize("NFKD", name.lower()).translate(_CYRILLIC_LOOKALIKES)
    return "".join(filter(str.isalnum, letters))
