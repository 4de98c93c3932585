"""Random errors in the place of roundings, from which the real error of a result is measured.

The first axis of an array runs over *copies* of one computation. Copy 0 is plain floats. The others are its
*shadows*: after each step they get a random error, `GAIN` times as large as the step's rounding. To first
order a shadow then strays from the plain copy by `GAIN` times a sample of the rounding error.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator

import numpy as np

# Far above the shadows' own roundings, and far below the reach of a function's slope.
GAIN = 2.0**16
# An argument must be this many strays away from a kink or a pole.
CLEARANCE = 2.0**6

_BLOCK = 2**14
_STRIDE = 10_125  # odd, so that every offset into a pool comes up before any comes twice


@functools.cache
def _draws() -> np.ndarray:
    """Never near zero, so that no single rounding can go unseen."""
    uniform = np.random.default_rng(0).uniform(-0.5, 0.5, 2 * _BLOCK)
    return uniform + np.copysign(0.5, uniform)


@functools.cache
def _factors(dtype: np.dtype, level: int) -> np.ndarray:
    return 1 + _draws().astype(dtype) * (np.finfo(dtype).eps * GAIN * 4**level)


@functools.cache
def _terms(dtype: np.dtype) -> np.ndarray:
    """More than underflow loses, and so large that a product of two is not subnormal, which is slow."""
    return _draws().astype(dtype) * np.finfo(dtype).tiny ** dtype.type(0.45)


def summing(length: int) -> float:
    """The usual error of a sum of so many terms, in roundings: that of a random walk."""
    return math.sqrt(length) / 4


def stray(data: np.ndarray) -> np.ndarray:
    """How far the farthest shadow is from the plain copy."""
    gaps = data[1:] - data[0]
    np.abs(gaps, out=gaps)
    return gaps[0] if len(gaps) == 1 else gaps.max(axis=0)


def trusted(result: np.ndarray, argument: np.ndarray, reach: np.ndarray | float) -> np.ndarray:
    """The result, with NaN where the argument's error is not small beside the reach."""
    is_clear = stray(argument) < reach / CLEARANCE
    return result if is_clear.all() else np.where(is_clear, result, np.nan)


class Noise:
    """The random errors of one run. They are the same on every run, so results are repeatable."""

    def __init__(self) -> None:
        self._offset = 0
        self.has_underflowed = False  # since the last call

    def watching(self) -> np.errstate:
        """The context in which to compute: it tells this object of each underflow."""
        return np.errstate(all="ignore", under="call", call=self._note_underflow)

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """For work that only the first run does: the errors that follow are those of any later run."""
        offset = self._offset
        self._offset = (offset + _BLOCK // 2) % _BLOCK
        yield
        self._offset = offset

    def _note_underflow(self, kind: str, flag: int) -> None:
        self.has_underflowed = True

    def __call__(self, data: np.ndarray, roundings: float = 1, *, may_underflow: bool = False) -> np.ndarray:
        """A new array, with errors put into its shadows in place.

        ``may_underflow`` is for a step whose underflow NumPy might not see.
        """
        data = np.ascontiguousarray(data)
        factors = _factors(data.dtype, 0 if roundings <= 3 else math.ceil(math.log(roundings / 3, 4)))
        terms = _terms(data.dtype) if may_underflow or self.has_underflowed else None
        shadows = data[1:].reshape(-1)
        for start in range(0, len(shadows), _BLOCK):
            block = shadows[start : start + _BLOCK]
            self._offset = offset = (self._offset + _STRIDE) % _BLOCK
            block *= factors[offset : offset + len(block)]
            if terms is not None:
                block += terms[offset : offset + len(block)]
        self.has_underflowed = False
        return data
