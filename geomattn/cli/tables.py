"""The tables of a spec file that make a map. A table's keys are its class's arguments."""

from __future__ import annotations

import inspect
import pkgutil
from typing import Any

from geomattn.cli.documents import match_keys
from geomattn.cli.entries import Entries
from geomattn.errors import GeomattnError

# One line here gives a new attention variant its table. The class is imported only when it is used.
MAP_TABLES = {
    "head": "geomattn:Head",
    "self_attention": "geomattn:SelfAttention",
    "mobius": "geomattn.attention.mobius:MobiusHead",
    "transport": "geomattn.attention.transport:TransportHead",
}


def build_map(name: str, table: object, entries: Entries) -> Any:
    """The map that the table called ``name`` describes."""
    constructor = pkgutil.resolve_name(MAP_TABLES[name])
    signature = inspect.signature(constructor).parameters
    given = match_keys(table, signature, f"[{name}]")
    missing = [key for key, slot in signature.items() if slot.default is slot.empty and key not in given]
    if missing:
        raise GeomattnError(f"[{name}] lacks {' and '.join(missing)}. Add {missing[0]} = ... below [{name}].")
    return constructor(**{key: entries.argument(value, f"{name}.{key}") for key, value in given.items()})
