"""Arrays of symbols, and names for matrices, for arguments that hold for every entry."""

from __future__ import annotations

from typing import Any

import numpy as np
import sympy

from geomattn.derive import Definition


def unknowns(letter: str, *shape: int) -> np.ndarray:
    """An array of real symbols, indexed from 1."""
    names = (letter + "".join(str(place + 1) for place in index) for index in np.ndindex(shape))
    return np.array([sympy.Symbol(name, real=True) for name in names]).reshape(shape)


def unknown_complex(letter: str, *shape: int) -> np.ndarray:
    real, imaginary = unknowns(letter, 2, *shape)
    return real + sympy.I * imaginary


def unknown_matrix(letter: str, rows: int, columns: int) -> sympy.ImmutableMatrix:
    return sympy.ImmutableMatrix(unknowns(letter, rows, columns))


def named(name: str, entries: Any) -> tuple[sympy.MatrixSymbol, Definition]:
    """A name for a matrix or a column, and the line of a derivation that gives it."""
    matrix = sympy.ImmutableMatrix(entries)
    symbol = sympy.MatrixSymbol(name, *matrix.shape)
    return symbol, Definition(symbol, matrix)
