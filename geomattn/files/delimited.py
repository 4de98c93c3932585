"""Splitting lines of delimited text, such as CSV, into cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator

from geomattn.errors import GeomattnError


def delimiters_in(line: str) -> list[str]:
    """The marks that may part the cells of this line, likeliest first.

    The comma is last, as it is also a decimal mark and part of labels. A statistical detector splits
    ``Paris, France;1/9`` at the comma.
    """
    unquoted = re.sub(r'"[^"]*"', "", line)
    return [mark for mark in ";\t|," if mark in unquoted]


def read_cells(lines: Iterable[str], delimiter: str, first: int = 1) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row, less the space around them, with the number of the line on which it ends."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield first - 1 + reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise GeomattnError(f"line {first - 1 + reader.line_num} is not a row of cells: {error}.") from None
