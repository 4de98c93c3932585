"""The values in a spec file: numbers, formulas, inline arrays and the names of array files."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import sympy

from geomattn.cli.spec.array_files import load_array, names_a_file
from geomattn.cli.spec.typos import check_placeholder
from geomattn.errors import GeomattnError
from geomattn.parsing import parse_expression
from geomattn.parsing.limits import MAX_DIGITS
from geomattn.parsing.tokens import excerpt
from geomattn.program.constant import exact

# A CSV file cannot tell a vector from a matrix with one row, so the key's name decides.
_VECTOR_KEYS = (
    "map origin covariance mask gate_bias a b c d key_weights value_weights positions frames metric_gate "
    "frequencies b_Q b_K b_V"
)


@dataclass(frozen=True)
class Entries:
    """Reads the values of one spec file, given its folder and the names that it declares."""

    folder: Path
    symbols: tuple[sympy.Symbol, ...]
    coordinates: Sequence[str]
    declared: Collection[str]

    def formulas(self, value: object, key: str) -> object:
        """An array from a file, or inline with each entry an exact expression."""
        return self.argument(value, key) if names_a_file(value) else self._parsed(value, key)

    def argument(self, value: object, key: str, place: str = "") -> object:
        """A constructor's argument. Files are loaded; other text is the constructor's to read."""
        if names_a_file(value):
            vector = key.rpartition(".")[2] in _VECTOR_KEYS.split()
            return load_array(value, self.folder, field=key, vector=vector, names=self.coordinates)
        if isinstance(value, list):
            return [self.argument(entry, key, f"{place}[{i}]") for i, entry in enumerate(value)]
        if isinstance(value, str):
            check_placeholder(value, key + place, self.declared)
        return value if isinstance(value, str | bool) else _finite(value, key + place)

    def _parsed(self, value: object, field: str) -> object:
        if isinstance(value, list):
            return [self._parsed(entry, f"{field}[{i}]") for i, entry in enumerate(value)]
        if isinstance(value, str):
            check_placeholder(value, field, self.declared)
            return parse_expression(value, self.symbols, field=field)
        return exact_number(value, field)


def exact_number(value: object, field: str) -> sympy.Expr:
    """A number, or text such as ``pi/2``, as an exact value. A float stands for its shortest decimal."""
    if not isinstance(value, str):
        return exact(_finite(value, field), field)
    number = parse_expression(value, field=field)
    if not number.is_number:
        raise GeomattnError(f"{field}: expected a number such as 0.3, 1/3 or pi/2, got {excerpt(value)}.")
    return number


def _finite(value: object, field: str) -> int | float:
    if type(value) is int and abs(value) <= 10**MAX_DIGITS:
        return value
    if type(value) is float and math.isfinite(value):
        return value
    raise GeomattnError(f"{field}: expected a finite number or a formula in quotes, got {excerpt(value)}.")
