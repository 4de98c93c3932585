"""TOML or JSON text to plain Python values."""

from __future__ import annotations

import json
import math
import re
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from geomattn.errors import GeomattnError, suggestion
from geomattn.files import read_text
from geomattn.parsing.limits import MAX_DIGITS
from geomattn.parsing.tokens import excerpt

MAX_SPEC_CHARACTERS = 4_000_000
MAX_INLINE_ENTRIES = 300_000
MAX_DEPTH = 8

# Strings and comments match first, so that only what lies outside them is mended.
_MENDABLE = re.compile(
    r'''(?P<keep>"""(?s:.*?)"""|"(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'|\#.*)'''
    r"""|[“„”](?P<quoted>[^“„”"\n]*+)[“”]|‘(?P<single>[^‘’"\n]*+)’"""
    r"|(?<![\w.])(?P<fraction>[-+−–]?[0-9]++ ?/ ?[0-9]++)(?![\w.])"
    r"|(?P<minus>[−–])|(?P<space>[\u00a0\u2009\u202f\u200b\ufeff])"
)
_LONG_NUMBER = re.compile(rf"(?<!\w)\d\w{{{4 * MAX_DIGITS}}}")
_LONG_DOTTED_KEY = re.compile(rf"^[ \t\[]*+(?:[\w\"'-]++[ \t]*+\.[ \t]*+){{{MAX_DEPTH + 1}}}", re.MULTILINE)


def read_document(path: Path) -> dict[str, Any]:
    """The table at the top of a TOML or JSON file. The content decides which it is."""
    text = read_text(path)
    if len(text) > MAX_SPEC_CHARACTERS or text.count(",") + text.count("=") > MAX_INLINE_ENTRIES:
        raise GeomattnError(
            f"{path} has more than the limit of {MAX_SPEC_CHARACTERS:,} characters or "
            f"{MAX_INLINE_ENTRIES:,} entries. Keep large matrices in .npy files."
        )
    start = text.lstrip()[:1]
    is_json = start == "{" or (start in ("[", "/") and path.suffix.lower() == ".json")
    try:
        document = _parse(text, _json if is_json else _toml)
        _check_depth(document, MAX_DEPTH)
    except GeomattnError as error:
        raise GeomattnError(f"{path}: {error}") from None
    except RecursionError:
        raise GeomattnError(f"{path}: {_too_deep()}") from None
    except ValueError as error:
        raise GeomattnError(
            f"{path} is not valid {'JSON' if is_json else 'TOML'}: {_explain(error, text)}"
        ) from None
    if not isinstance(document, dict):
        raise GeomattnError(f"{path}: expected one table of keys and values, got {excerpt(document)}.")
    return document


def match_keys(table: object, known: Iterable[str], where: str) -> dict[str, Any]:
    """The table under its keys' proper spellings. Letter case, hyphens and spaces do not matter."""
    if not isinstance(table, dict):
        raise GeomattnError(f"{where}: expected a table of keys and values, got {excerpt(table)}.")
    spellings = {_folded(name): name for name in known}
    matched: dict[str, Any] = {}
    for key, value in table.items():
        name = spellings.get(_folded(key))
        if name is None:
            raise GeomattnError(
                f"{where}: unknown key {excerpt(key)}. {suggestion(_folded(key)[:80], spellings)}"
            )
        if name in matched:
            raise GeomattnError(
                f"{where}: the key {name!r} is given twice, in different spellings. Keep one."
            )
        matched[name] = value
    return {name: value for name, value in matched.items() if value is not None}


def _folded(key: str) -> str:
    return re.sub(r"[-\s]+", "_", key.strip().lower())


def _parse(text: str, parser: Callable[[str], object]) -> object:
    try:
        return parser(text)
    except (json.JSONDecodeError, tomllib.TOMLDecodeError):
        return parser(_MENDABLE.sub(_mend, text))


def _mend(match: re.Match[str]) -> str:
    """What a word processor or a mathematician wrote, in the format's own syntax."""
    if match.lastgroup in ("quoted", "single", "fraction"):
        return f'"{match[match.lastgroup]}"'
    return {"minus": "-", "space": " "}.get(str(match.lastgroup), match.group())


def _toml(text: str) -> object:
    if _LONG_DOTTED_KEY.search(text):  # tomllib's time and memory grow as the square of such a key.
        raise _too_deep()
    if _LONG_NUMBER.search(text):  # Its pattern for a number takes 100 bytes a digit.
        raise GeomattnError(f"a number has more than the limit of {MAX_DIGITS:,} digits.")
    return tomllib.loads(text, parse_float=read_float)


def _json(text: str) -> object:
    return json.loads(text, parse_float=read_float, object_pairs_hook=_without_repeats)


def read_float(text: str) -> float:
    """A float from its text, refused if rounding would make it zero or infinite."""
    value = float(text)
    if (value == 0 or math.isinf(value)) and re.search("[1-9]", text.lower().partition("e")[0]):
        raise GeomattnError(
            f"the number {excerpt(text)} is beyond the range of a float. "
            "In a spec file, put it in quotes to keep it exact."
        )
    return value


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    table: dict[str, object] = {}
    for key, value in pairs:
        if key in table:
            raise GeomattnError(f"the key {excerpt(key)} is given twice. Keep one.")
        table[key] = value
    return table


def _check_depth(value: object, levels: int) -> None:
    if isinstance(value, dict | list):
        if levels == 0:
            raise _too_deep()
        for entry in value.values() if isinstance(value, dict) else value:
            _check_depth(entry, levels - 1)


def _too_deep() -> GeomattnError:
    return GeomattnError(f"lists and tables are nested deeper than the limit of {MAX_DEPTH} levels.")


def _explain(error: ValueError, text: str) -> str:
    """The parser's complaint, the line that it is about, and the likely cause."""
    complaint = str(error).partition("; use sys.")[0][:200]
    place = re.search(r"line (\d+)", complaint)
    lines = text.split("\n")
    if place is None or not 0 < int(place[1]) <= len(lines):
        return f"{complaint}."
    line = lines[int(place[1]) - 1].strip()
    if re.search(r"[=:]\s*-?\d+,\d", line) or ";" in line:
        cause = "Write decimals with a point, and separate entries with commas."
    elif re.search(r"\b(True|False|TRUE|FALSE)\b", line):
        cause = "Write true and false in lower case."
    elif "\\" in line:
        cause = "Write file names with /, not \\."
    elif re.search(r"(?<![\w.])\.\d|\d\.(?![\w.])", line):
        cause = "A decimal point needs a digit on each side."
    elif "overwrite" in complaint or "twice" in complaint:
        cause = "A key may be given only once."
    elif isinstance(error, json.JSONDecodeError):
        cause = "JSON needs double quotes, and allows no comments and no comma before a closing bracket."
    elif re.match(r"[\w\"]+\s*:", line):
        cause = "Write key = value."
    else:
        cause = "Names, formulas and file names go in quotes."
    return f"{complaint}, in {excerpt(line)}. {cause}"
