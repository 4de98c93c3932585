"""A scan as a CSV table, one row for each layer, head and token, made to survive a spreadsheet."""

from __future__ import annotations

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from geomattn.errors import GeomattnError
from geomattn.files import decode, delimiters_in, read_cells
from geomattn.models.scan_schema import CURVATURES, FORMAT_VERSION, NUMBERS, SIZES, arrays_in

if TYPE_CHECKING:
    from geomattn.models.result import Scan

_PLACE = ("layer", "head", "position")
_SHARED = ("format_version", "model", "output", "text")
# Later columns come last, so that a program may go on reading the earlier ones by their place.
_IN_EVERY_VERSION = (*_PLACE, "token", *arrays_in(1), *_SHARED)
# The last is a word, since a number that was cut short with the file would still be a number.
COLUMNS = (*_IN_EVERY_VERSION, *SIZES, "fills_output")
_OUTPUTS = {"projected": True, "unprojected": False}
_MISSING = ("", "nan", "na", "n/a", "#n/a", "null")
# The text is cut into pieces down its column, since a spreadsheet's cell holds 32,767 characters.
_TEXT_PIECE = 4000
_NUMBER = {
    mark: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}([{groups} ']\d{{3}})+)([{mark}]\d*)?(e[+-]?\d+)?")
    for mark, groups in (".,", ",.")
}


def write_table(scan: Scan) -> str:
    pieces = (scan.text[start : start + _TEXT_PIECE] for start in range(0, len(scan.text), _TEXT_PIECE))
    shared = FORMAT_VERSION, _as_text(scan.model), "projected" if scan.projected else "unprojected"
    tokens = [_as_text(token) for token in scan.tokens]
    entries = zip(*(getattr(scan, name).ravel().tolist() for name in (*arrays_in(1), *SIZES)))
    fills = np.where(scan.fills_output, "yes", "no")
    writer = csv.writer(table := io.StringIO())
    writer.writerow(COLUMNS)
    for (layer, head, position), values in zip(np.ndindex(scan.curvature.shape), entries):
        cells = ["" if value != value else value for value in values]
        cells, later = cells[: -len(SIZES)], [*cells[-len(SIZES) :], fills[layer, head, position]]
        piece = next(pieces, "")
        text = piece and _as_text(piece)
        writer.writerow((scan.layers[layer], head, position, tokens[position], *cells, *shared, text, *later))
    return "\ufeff" + table.getvalue()  # Without the mark, Excel does not take the file for UTF-8.


def _as_text(text: str) -> str:
    """A JSON string. Its quotation marks stop =1+1, 007 and TRUE from becoming anything but text."""
    return json.dumps(text, ensure_ascii=False)


class _Row:
    """The cells of a line, by column."""

    def __init__(self, line: int, cells: dict[str, str]) -> None:
        self.line, self.cells = line, cells

    def fault(self, column: str, expected: str) -> GeomattnError:
        return GeomattnError(
            f"line {self.line} has {self.cells[column][:40]!r} under {column}, where {expected} belongs. "
            "Correct it, or save the scan again."
        )

    def number(self, column: str, mark: str) -> float:
        cell = _plain(self.cells[column])
        if cell in _MISSING:
            return math.nan
        if _NUMBER[mark].fullmatch(cell):
            with suppress(ValueError):
                return float(re.sub(rf"[^\d{mark}e+-]", "", cell).replace(",", "."))
        raise self.fault(column, f"a number with the decimal mark {mark!r}")

    def count(self, column: str, mark: str) -> int:
        number = self.number(column, mark)
        if not (number.is_integer() and 0 <= number < 2**31):
            raise self.fault(column, "a whole number")
        return int(number)

    def text(self, column: str) -> str:
        with suppress(ValueError):
            if isinstance(text := json.loads(self.cells[column]), str):
                return text
        raise self.fault(column, "text in double quotation marks")


def _plain(cell: str) -> str:
    return re.sub(r"\s", " ", cell).replace("−", "-").replace("’", "'").removeprefix("'").lower()


def read_table(content: bytes) -> dict[str, Any]:
    """The fields of a `Scan`. Whole layers may have been filtered out, but no other rows."""
    rows = list(_rows(decode(content)))
    if not rows:
        raise GeomattnError("there are no rows under the header. Save the scan again.")
    # An entropy is below 1,000, so a mark in that column is never a thousands separator.
    commas = any("," in row.cells["entropy"] for row in rows) or not any(
        "." in row.cells.get(name, "") for row in rows for name in NUMBERS
    )
    mark = "," if commas else "."
    first = rows[0]
    held = arrays_in(version := first.count("format_version", mark))
    _check_columns(list(first.cells), held)
    if first.cells["output"].lower() not in _OUTPUTS:
        raise first.fault("output", " or ".join(_OUTPUTS))

    places: dict[tuple[int, ...], _Row] = {}
    tokens: dict[int, str] = {}
    for row in rows:
        place = tuple(row.count(name, mark) for name in _PLACE)
        if (earlier := places.setdefault(place, row)) is not row:
            raise GeomattnError(f"lines {earlier.line} and {row.line} are both {_name(place)}. Keep one.")
        if tokens.setdefault(place[2], row.text("token")) != row.text("token"):
            raise row.fault("token", f"the other rows' {_as_text(tokens[place[2]])}")
        if row.cells.get("fills_output", "no").lower() not in ("yes", "no"):
            raise row.fault("fills_output", "yes or no")
        for name in ("format_version", "model", "output"):
            if row.cells[name].lower() != first.cells[name].lower():
                raise row.fault(name, f"the other rows' {first.cells[name]}")
    layers = list(dict.fromkeys(place[0] for place in places))
    shape = (len(layers), max(place[1] for place in places) + 1, max(tokens) + 1)
    order = []
    for layer in layers:
        for entry in range(shape[1] * shape[2]):
            if (place := (layer, *divmod(entry, shape[2]))) not in places:
                raise GeomattnError(
                    f"there is no row for {_name(place)}. Restore it, or save the scan again."
                )
            order.append(places[place])

    arrays: dict[str, object] = {}
    for name in (name for name in NUMBERS if name in held):
        read = _Row.count if name == "rank" else _Row.number
        arrays[name] = np.reshape([read(row, name, mark) for row in order], shape)
    for name in CURVATURES.values():
        reasons = (_plain(row.cells[name]) for row in order)
        arrays[name] = np.reshape(["" if reason in _MISSING else reason for reason in reasons], shape)
    return arrays | {
        "format_version": version,
        "model": first.text("model"),
        "text": "".join(row.text("text") for row in order if row.cells["text"].lower() not in _MISSING),
        "tokens": [tokens[position] for position in range(shape[2])],
        "layers": layers,
        "projected": _OUTPUTS[first.cells["output"].lower()],
    }


def _name(place: tuple[int, ...]) -> str:
    return ", ".join(f"{name} {number}" for name, number in zip(_PLACE, place))


def _heading(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.lower())


def _rows(text: str) -> Iterator[_Row]:
    """The rows under the header, which is the first line that names the three columns of a place."""
    lines = io.StringIO(text, newline="").readlines()
    for number, line in enumerate(lines[:100], 1):
        for delimiter in delimiters_in(line):
            ((_, cells),) = read_cells([line], delimiter, number)
            if set(_PLACE) <= set(header := list(map(_heading, cells))):
                return _under(header, read_cells(lines[number:], delimiter, number + 1))
    raise GeomattnError("there is no header with layer, head and position, so this is not a saved scan.")


def _check_columns(header: list[str], needed: Iterable[str]) -> None:
    if faulty := [name for name in needed if header.count(name) != 1]:
        raise GeomattnError(f"the header must have one column each for {', '.join(faulty)}. Save it again.")


def _under(header: list[str], rows: Iterable[tuple[int, list[str]]]) -> Iterator[_Row]:
    names = [name for name in COLUMNS if name in _IN_EVERY_VERSION or name in header]
    _check_columns(header, names)
    columns = {name: header.index(name) for name in names}
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise GeomattnError(f"line {line} has more cells than the header. Save it again.")
        cells += [""] * (len(header) - len(cells))
        named = {name: cells[index] for name, index in columns.items()}
        # Blank lines, notes, totals and repeated headers have neither a token nor a place.
        is_entry = named["token"].startswith('"') or all(named[name][:1].isdigit() for name in _PLACE)
        if is_entry:
            yield _Row(line, named)
