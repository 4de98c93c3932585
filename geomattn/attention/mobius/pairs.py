"""Complex arrays as pairs of real ones, so that every arithmetic of the engine can run them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from geomattn.attention.mobius.complex_numbers import complex_entry
from geomattn.bilinear.signs import nonzero
from geomattn.errors import GeomattnError
from geomattn.program.constant import Constant, as_array, object_array
from geomattn.program.traced import Traced


@dataclass(frozen=True)
class Pair:
    """real + i · imag, where the parts are both constants or both traced arrays."""

    real: Any
    imag: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return self.real.shape

    def like(self, some: Traced) -> Pair:
        return Pair(some.like(self.real), some.like(self.imag))

    def __getitem__(self, index: Any) -> Pair:
        return Pair(self.real[index], self.imag[index])

    def __add__(self, other: Pair) -> Pair:
        return Pair(self.real + other.real, self.imag + other.imag)

    def __mul__(self, other: Pair) -> Pair:
        return Pair(
            self.real * other.real - self.imag * other.imag, self.real * other.imag + self.imag * other.real
        )

    def __truediv__(self, other: Pair) -> Pair:
        product = self * Pair(other.real, -other.imag)
        squared_modulus = other.real * other.real + other.imag * other.imag
        return Pair(product.real / squared_modulus, product.imag / squared_modulus)


def complex_constant(entries: object, name: str, symbols: Sequence[sympy.Symbol] = ()) -> Pair:
    """Complex numbers, text or SymPy expressions as two exact real arrays. Symbols count as real."""
    array = as_array(entries, name, empty=False)
    if array.dtype == object and all(isinstance(entry, float | complex) for entry in array.flat):
        array = array.astype(complex)
    if array.dtype.kind in "iufc":
        return Pair(Constant(array.real, name), Constant(array.imag, name))
    parts = zip(*(_split(complex_entry(entry, name, symbols), name) for entry in array.flat))
    return Pair(*(Constant(object_array(part, array.shape), name) for part in parts))


def _split(entry: sympy.Expr, name: str) -> tuple[sympy.Expr, sympy.Expr]:
    if unreal := [symbol.name for symbol in entry.free_symbols if symbol.is_real is False]:
        raise GeomattnError(f"{name} holds the symbol {min(unreal)}, which is not real. Write it as p + q*i.")
    if not entry.has(sympy.I) and entry.is_real is not False:
        return entry, sympy.S.Zero
    real, rest = sympy.expand(entry).as_independent(sympy.I, as_Add=True)
    imaginary = sympy.expand(rest / sympy.I)
    if entry.free_symbols and not imaginary.has(sympy.I):
        return real, imaginary
    stand_ins = {symbol: sympy.Dummy(real=True) for symbol in entry.free_symbols}
    back = {stand_in: symbol for symbol, stand_in in stand_ins.items()}
    real, imaginary = entry.xreplace(stand_ins).as_real_imag()
    return real.xreplace(back), imaginary.xreplace(back)


def is_zero_constant(pair: Pair) -> np.ndarray:
    """Which entries of a constant are exactly 0."""
    return np.asarray(~(nonzero(pair.real.entries) | nonzero(pair.imag.entries)))


def span_bound(
    rows: Pair, parameters: Mapping[sympy.Basic, sympy.Expr], *, affine: bool, over_complex: bool
) -> int:
    """A bound on the real dimension of the rows' span or affine hull, over the real or complex numbers."""
    real, imag = (part.exact - part.exact[0] if affine else part.exact for part in (rows.real, rows.imag))
    spanning = np.block([[real, imag], [-imag, real]] if over_complex else [[real, imag]])
    return Constant(spanning, rows.real.name).rank_bound(parameters)
