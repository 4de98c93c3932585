"""Arb's balls: every result encloses the true value."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import flint
import mpmath
import numpy as np
import sympy
from flint import arb, arb_mat

from geomattn.errors import GeomattnError
from geomattn.numeric.arithmetic import Arithmetic
from geomattn.numeric.expressions import Numeric
from geomattn.numeric.functions import ball_side, function
from geomattn.program.constant import Constant, object_array

# The precisions tried in turn, in bits. The last is the cap.
PRECISIONS = (128, 512, 2048, 8192, 32768)
FLOAT_BITS = 53

Result = TypeVar("Result")

_PRECISION_LOCK = threading.RLock()
_MATRIX_PRODUCT_SIZE = 256


@contextmanager
def precision(bits: int) -> Iterator[None]:
    """Arb's precision is one setting for the whole process: hold it, and put it back."""
    with _PRECISION_LOCK:
        before = flint.ctx.prec
        try:
            flint.ctx.prec = bits
            with np.errstate(all="ignore"):  # NumPy would report the flags that Arb's own floats raise
                yield
        finally:
            flint.ctx.prec = before


def ball(number: float) -> arb:
    """A ball around a float's shortest decimal."""
    return arb(number) if number.is_integer() and abs(number) < 2**53 else arb(repr(number))


def to_mpmath(exact: arb) -> mpmath.mpf:
    """A ball's midpoint, with no rounding."""
    if not exact.is_finite():
        return mpmath.nan
    mantissa, exponent = exact.mid().man_exp()
    return mpmath.mp.make_mpf(mpmath.libmp.from_man_exp(int(mantissa), int(exponent)))


class Balls(Numeric):
    """Create and use it inside ``precision``. A parameter's value may be a wide ball, to cover a box."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__(parameters)
        self.key = ("balls", flint.ctx.prec)
        self._matrices: dict[int, tuple[np.ndarray, arb_mat]] = {}
        self._constant_ids: set[int] = set()

    def rational(self, number: Any) -> arb:
        return arb(flint.fmpq(number.numerator, number.denominator))

    def rationals(self, constant: Constant) -> Any:
        if constant.entries.dtype == object:
            return super().rationals(constant)
        if flint.ctx.prec <= FLOAT_BITS and (np.abs(constant.entries[constant.entries != 0]) > 1e-300).all():
            # A float is within one rounding of its decimal, and far quicker to read.
            floats = object_array(map(arb, constant.entries.ravel().tolist()), (constant.entries.size,))
            return (floats * arb(1, 2.0**-FLOAT_BITS)).reshape(constant.shape)
        return object_array(map(ball, constant.entries.ravel().tolist()), constant.shape)

    def irrational(self, number: sympy.Expr) -> Any:
        if number in _NAMED:
            return self.array(_NAMED[number]())
        if number.func is sympy.zeta and len(number.args) == 1 and number.args[0].is_Rational:
            return self.array(self.rational(number.args[0]).zeta())
        raise GeomattnError(f"cannot enclose the constant {number} in a ball. Give it as a decimal.")

    def scalar_function(self, name: str) -> Callable[..., Any]:
        return {"peak": _keep_either, "side": ball_side, "choose": _choose}.get(name) or function(name).ball

    def matmul(self, left: Any, right: Any) -> Any:
        if max(left.ndim, right.ndim) != 2 or max(left.size, right.size) < _MATRIX_PRODUCT_SIZE:
            return left @ right
        inner = right.shape[0]
        product = self._matrix(left, (left.size // inner, inner)) * self._matrix(right, (inner, -1))
        return object_array(product.entries(), left.shape[:-1] + right.shape[1:])

    def _matrix(self, array: np.ndarray, shape: tuple[int, int]) -> arb_mat:
        if array.ndim < 2:
            return arb_mat(array.reshape(shape).tolist())
        if id(array) not in self._matrices:
            self._matrices[id(array)] = (array, arb_mat(array.tolist()))
        return self._matrices[id(array)][1]

    def run(self, compute: Callable[[Arithmetic, Any], Result], point: Any) -> Result:
        return compute(self, point)

    def forget_matrices(self) -> None:
        """Drop the matrices of the last point, and keep those of the map's constants."""
        self._matrices = {key: pair for key, pair in self._matrices.items() if key in self._constant_ids}

    def vary(self, values: Mapping[sympy.Symbol, object]) -> None:
        self._constant_ids -= {id(array) for array in self._converted.values()}
        super().vary(values)

    def constant(self, constant: Constant) -> Any:
        array = super().constant(constant)
        self._constant_ids.add(id(array))
        return array

    def centred(self, logits: Any, derivatives: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
        """Relative to the largest logit, so that the leading weight's derivative does not cancel."""
        size = logits.shape[-1]
        middles = [-math.inf if math.isnan(x) else x for x in map(float, logits.flat)]
        peaks = [max(range(i, i + size), key=middles.__getitem__) for i in range(0, len(middles), size)]

        def relative(part: np.ndarray) -> np.ndarray:
            entries = part.ravel().tolist()
            moved = [entry - entries[peaks[i // size]] for i, entry in enumerate(entries)]
            for peak in peaks:
                moved[peak] = arb(0)
            return object_array(moved, part.shape)

        return relative(logits), [relative(part) for part in derivatives]


class BallsAround(Balls):
    """Balls over a neighbourhood of a point, where an exact zero is zero all around it.

    That tells sqrt(relu(u)) at u = −1, which is smooth, from sqrt(u) at 0.
    """

    def run(self, compute: Callable[[Arithmetic, Any], Result], point: Any) -> Result:
        """Call it after a division by zero at the point, which stands unless some entry is such a zero."""
        tiny = arb(2) ** -flint.ctx.prec
        widened = (x + arb(0, tiny * x.abs_upper().max(tiny)) for x in point)
        self._has_met_zeros = False
        result = compute(self, object_array(widened, point.shape))
        if not self._has_met_zeros:
            raise ZeroDivisionError
        return result

    def apply(self, name: str, part: Any) -> Any:
        """A division by zero gives NaN, as a choice may yet leave that entry out."""

        def entry(x: arb) -> arb:
            try:
                return self.scalar_function(name)(x)
            except ZeroDivisionError:
                return arb.nan()

        return object_array(map(entry, part.flat), part.shape)

    def choose(self, holds: Any, chosen: Any, other: Any) -> Any:
        self._has_met_zeros = True
        return super().choose(holds, chosen, other)

    def vanishing(self, part: Any) -> np.ndarray | None:
        zeros = np.reshape([entry.is_zero() for entry in part.flat], part.shape)
        self._has_met_zeros |= bool(zeros.any())
        return zeros if zeros.any() else None


def _choose(holds: arb, chosen: arb, other: arb) -> arb:
    if not holds.is_finite():
        return arb.nan()
    return chosen if holds > 0.5 else other if holds < 0.5 else chosen.union(other)


def _keep_either(*logits: arb) -> arb:
    """Any shift of the logits will do for balls, which do not overflow."""
    return arb(0)


_NAMED = {
    sympy.pi: arb.pi,
    sympy.E: arb.const_e,
    sympy.EulerGamma: arb.const_euler,
    sympy.Catalan: arb.const_catalan,
    sympy.GoldenRatio: lambda: (1 + arb(5).sqrt()) / 2,
}
