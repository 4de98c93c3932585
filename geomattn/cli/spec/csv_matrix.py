"""A matrix of numbers from delimited text, as spreadsheets, pandas and people write it."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from geomattn.cli.spec.toml_json import read_float
from geomattn.cli.spec.typos import PLACEHOLDERS
from geomattn.errors import GeomattnError
from geomattn.files import delimiters_in, read_cells, read_text
from geomattn.parsing.tokens import excerpt, plain_name, plain_signs

MAX_CELLS = 2**20

_SEPARATOR = re.compile(r"[,;|\s] *+")
_NUMBER = re.compile(r"[-+]?(?:[0-9]++[.,]?[0-9]*+|[.,][0-9]++)(?:[eE][-+]?[0-9]++)?")
_FRACTION = re.compile(r"[-+]?[0-9]{1,300} ?/ ?0*[1-9][0-9]{0,300}")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_SPLIT_DECIMAL = re.compile(r"0[0-9]+")
# Blank lines and comments, but not a spreadsheet's #N/A or #REF!.
_NO_DATA = re.compile(r"\s*+(?:$|#(?!N/A|[A-Z/0]+[!?]))")
_TRUTH = {"true": 1, "false": 0}
_MISSING = {"nan", "inf", "infinity", *PLACEHOLDERS}
_INDEX_HEADINGS = {"id", "index", "row", "no", "no.", "unnamed: 0"}


class _Row(NamedTuple):
    line: int
    cells: list[str]
    empty_at_end: int


def read_csv(path: Path, names: Sequence[str] = ()) -> np.ndarray:
    """The matrix in the file: floats, or exact objects if an entry is a fraction or a very long integer.

    Blank lines, ``#`` comments, title and header rows and a column of row labels are left out.
    Columns are taken in order, so a header with the ``names``, or with numbers, in another order is refused.
    """
    text = read_text(path)
    try:
        if next(itertools.islice(_SEPARATOR.finditer(text), MAX_CELLS, None), None):
            raise GeomattnError(f"it has more than the limit of {MAX_CELLS:,} cells. Save it as .npy.")
        delimiter, rows = _split(text)
        header, rows = _numbers_only(rows)
        _check_order(header[-len(rows[0].cells) :], names)
        _check_decimal_marks(rows, delimiter)
        entries = [[_entry(cell, row.line) for cell in row.cells] for row in rows]
    except GeomattnError as error:
        raise GeomattnError(f"{path}: {error}") from None
    exact = any(isinstance(entry, Fraction) for row in entries for entry in row)
    return np.array(entries, dtype=object if exact else float)


def _split(text: str) -> tuple[str, list[_Row]]:
    lines = [
        (number, line)
        for number, line in enumerate(plain_signs(text).split("\n"), 1)
        if not _NO_DATA.match(line)
    ]
    # Titles and headers hold commas and spaces of their own, so the last line chooses the delimiter.
    delimiter = next(iter(delimiters_in(lines[-1][1] if lines else "")), " ")
    rows = []
    for number, line in lines:
        line = " ".join(line.split()) if delimiter == " " else line
        ((_, cells),) = read_cells([line], delimiter, number)
        used = max((i + 1 for i, cell in enumerate(cells) if cell), default=0)
        if used:
            rows.append(_Row(number, cells[:used], len(cells) - used))
    return delimiter, rows


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _FRACTION.fullmatch(cell)) or cell.lower() in _TRUTH


def _is_label(cell: str) -> bool:
    """Text that cannot be a mistyped or missing number."""
    return (
        not re.match(r"[-+.,0-9#]|sqrt\(|pi$|$", cell)
        and not _is_number(cell)
        and cell.lower() not in _MISSING
    )


def _numbers_only(rows: list[_Row]) -> tuple[list[str], list[_Row]]:
    """The header, and the rows less empty columns on the left, rows of text on top, and row labels."""
    widths = Counter(len(row.cells) for row in reversed(rows) if _is_number(row.cells[-1]))
    if not widths:
        got = f"line {rows[-1].line} ends in {excerpt(rows[-1].cells[-1])}" if rows else "it is empty"
        raise GeomattnError(f"expected rows of numbers, with text only above or left of them, but {got}.")
    width = widths.most_common(1)[0][0]
    first = next((i for i, row in enumerate(rows) if not _is_heading(row.cells, width)), len(rows) - 1)
    header, rows = rows[first - 1].cells if first else [], rows[first:]
    if margin := min(next(i for i, cell in enumerate(row.cells) if cell) for row in rows):
        header, rows, width = header[margin:], _without_columns(rows, margin), width - margin
    if _counts_columns(rows[0].cells[1:]) and not rows[0].cells[0] and _counts_rows(rows[1:]):
        header, rows = rows[0].cells, rows[1:]  # pandas numbers both margins by default.
    for row in rows:
        if len(row.cells) != width:
            raise GeomattnError(
                f"line {row.line} has {len(row.cells)} entries where other rows have {width}: "
                f"{excerpt(row.cells)}. Give every row all its numbers, and remove notes and totals."
            )
    if width < len(header) <= width + rows[0].empty_at_end:
        raise GeomattnError(f"the column {excerpt(header[width])} has no values. Fill it in, or remove it.")
    if width > 1 and _has_row_labels(header, rows, width):
        rows = _without_columns(rows, 1)
    if not header and _may_be_numbered_header(rows):
        raise GeomattnError(
            f"line {rows[0].line} could be column numbers or a row of the matrix. "
            "Remove it, or write it with decimal points like the other rows."
        )
    return header, rows


def _check_order(header: list[str], names: Sequence[str]) -> None:
    given = [plain_name(cell).lower() for cell in header]
    expected = [name.lower() for name in names]
    stems = {cell.rstrip("0123456789") for cell in given}
    if sorted(given) != sorted(expected):
        if len(stems) != 1 or stems & set(given):
            return
        expected = sorted(given, key=lambda cell: (len(cell), cell))
    if given != expected:
        raise GeomattnError(
            f"columns are read from left to right, but the header has {excerpt(', '.join(header))} and not "
            f"{excerpt(', '.join(expected))}. Put the columns in order, or remove the header."
        )


def _is_heading(cells: list[str], width: int) -> bool:
    filled = [cell for cell in cells if cell]
    if len(cells) < width:
        return _is_label(filled[0]) or not any(map(_is_number, filled))
    return _is_label(filled[0]) and not any(_is_number(cell) or cell.lower() in _MISSING for cell in filled)


def _without_columns(rows: list[_Row], count: int) -> list[_Row]:
    return [row._replace(cells=row.cells[count:]) for row in rows]


def _counts_columns(cells: list[str]) -> bool:
    return bool(cells) and cells == [str(i) for i in range(len(cells))]


def _counts_rows(rows: list[_Row]) -> bool:
    column = [row.cells[0] for row in rows]
    return bool(column) and (_counts_columns(column) or _counts_columns(["0", *column]))


def _has_row_labels(header: list[str], rows: list[_Row], width: int) -> bool:
    if (
        len(header) == width
        and (not header[0] or header[0].lower() in _INDEX_HEADINGS)
        and _counts_rows(rows)
    ):
        return True
    # Among words, tokens such as "," and "2nd" are labels too.
    if 2 * sum(_is_label(row.cells[0]) for row in rows) <= len(rows):
        return False
    if row := next((row for row in rows if _is_number(row.cells[0])), None):
        raise GeomattnError(
            f"the first column looks like row labels, but line {row.line} has the number "
            f"{excerpt(row.cells[0])} there. Remove the column, or make it all text or all numbers."
        )
    if rows[-1].cells[0].lower().rstrip(":") in ("total", "sum", "mean", "average"):
        raise GeomattnError(f"line {rows[-1].line} looks like a total. Remove it, or rename the row.")
    return True


def _may_be_numbered_header(rows: list[_Row]) -> bool:
    below = [cell for row in rows[1:] for cell in row.cells]
    return bool(below) and _counts_columns(rows[0].cells) and all(re.search("[.,e]", cell) for cell in below)


def _check_decimal_marks(rows: list[_Row], delimiter: str) -> None:
    """Refuse a file in which a comma or a point could mean two things."""
    cells = [(row.line, cell) for row in rows for cell in row.cells if _NUMBER.fullmatch(cell)]
    commas = [(line, cell) for line, cell in cells if "," in cell]
    points = [(line, cell) for line, cell in cells if "." in cell]
    if commas and points:
        raise GeomattnError(
            f"line {commas[0][0]} has {excerpt(commas[0][1])} and line {points[0][0]} has "
            f"{excerpt(points[0][1])}. Use one decimal mark, and no thousands separators."
        )
    doubtful = commas or (points if delimiter == ";" else [])
    if doubtful and all(_THOUSANDS.fullmatch(cell) for _, cell in doubtful):
        line, cell = doubtful[0]
        raise GeomattnError(
            f"on line {line}, {cell!r} could be a decimal or have a thousands separator. "
            f"Write {cell}0 for the one, or {re.sub('[.,]', '', cell)} for the other."
        )
    if delimiter == "," and not commas and not points:
        for row in rows:
            if any(map(_SPLIT_DECIMAL.fullmatch, row.cells[1:])) or "-0" in row.cells[:-1]:
                raise GeomattnError(
                    f"on line {row.line}, the commas in {excerpt(','.join(row.cells))} could be decimal "
                    "marks or separate columns. Write decimals with a point."
                )


def _entry(cell: str, line: int) -> float | Fraction:
    if _NUMBER.fullmatch(cell):
        value = read_float(cell.replace(",", "."))
        return (
            Fraction(cell)
            if abs(value) >= 2**53 and cell.lstrip("+-").isdigit() and len(cell) < 400
            else value
        )
    if _FRACTION.fullmatch(cell) and len(cell) < 700:
        return Fraction(cell.replace(" ", ""))
    if cell.lower() in _TRUTH:
        return _TRUTH[cell.lower()]
    got = excerpt(cell) if cell else "an empty cell"
    raise GeomattnError(f"line {line}: expected a finite number such as 0.5, -2e-3 or 1/3, got {got}.")
