"""The tables of a spec file that make a map. A table's keys are its class's arguments."""

from __future__ import annotations

import inspect
import pkgutil

from geomattn.cli.spec.toml_json import match_keys
from geomattn.cli.spec.values import Entries
from geomattn.errors import GeomattnError
from geomattn.parsing.tokens import excerpt

# One line here gives a new attention variant its table. The class is imported only when it is used.
MAP_TABLES = {
    "head": "geomattn:Head",
    "self_attention": "geomattn:SelfAttention",
    "mobius": "geomattn.attention.mobius:MobiusHead",
    "transport": "geomattn.attention.transport:TransportHead",
}
# Arguments that are maps themselves: chosen by name, or by a table with a `kind` and that class's arguments.
_PARTS = {"norm": {"layer_norm": "geomattn:LayerNorm", "rms_norm": "geomattn:RMSNorm"}}


def build_map(name: str, table: object, entries: Entries) -> object:
    """The map that the table called ``name`` describes."""
    return _build(MAP_TABLES[name], name, table, entries)


def _build(class_name: str, name: str, table: object, entries: Entries) -> object:
    constructor = pkgutil.resolve_name(class_name)
    signature = inspect.signature(constructor).parameters
    given = match_keys(table, signature, f"[{name}]")
    missing = [key for key, slot in signature.items() if slot.default is slot.empty and key not in given]
    if missing:
        raise GeomattnError(f"[{name}] lacks {' and '.join(missing)}. Add {missing[0]} = ... below [{name}].")
    arguments = {
        key: _part(_PARTS[key], f"{name}.{key}", value, entries)
        if key in _PARTS
        else entries.argument(value, f"{name}.{key}")
        for key, value in given.items()
    }
    return constructor(**arguments)


def _part(kinds: dict[str, str], name: str, value: object, entries: Entries) -> object:
    table = dict(value) if isinstance(value, dict) else {"kind": value}
    kind = table.pop(next((key for key in table if key.lower() == "kind"), "kind"), None)
    for known, class_name in kinds.items():
        if isinstance(kind, str) and kind.lower().replace("_", "") == known.replace("_", ""):
            return _build(class_name, name, table, entries)
    raise GeomattnError(f"{name}: expected a kind, one of {', '.join(kinds)}, got {excerpt(kind)}.")
