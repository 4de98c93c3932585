"""Whether a map is one analytic function, found by running it on signs in place of numbers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
import sympy

from geomattn.numeric.arithmetic import Arithmetic
from geomattn.numeric.functions import Smooth, function
from geomattn.program.constant import Constant


class _Sign(IntEnum):
    UNKNOWN = 0
    NOT_NEGATIVE = 1
    POSITIVE = 2


@dataclass(frozen=True, eq=False)
class _Entries:
    """What is known of all entries of an array, at all real points."""

    shape: tuple[int, ...]
    sign: _Sign = _Sign.UNKNOWN
    varies: bool = False
    has_poles: bool = False
    has_kinks: bool = False

    def joined(self, others: Sequence[_Entries], shape: tuple[int, ...], sign: _Sign) -> _Entries:
        every = [self, *others]
        flags = zip(*((x.varies, x.has_poles, x.has_kinks) for x in every))
        return _Entries(shape, sign, *map(any, flags))

    def __add__(self, other: _Entries) -> _Entries:
        sign = min(self.sign, other.sign) and max(self.sign, other.sign)
        return self.joined([other], np.broadcast_shapes(self.shape, other.shape), sign)

    def __mul__(self, other: _Entries) -> _Entries:
        return self.joined([other], np.broadcast_shapes(self.shape, other.shape), self._sign_times(other))

    def __matmul__(self, other: _Entries) -> _Entries:
        batch = np.broadcast_shapes(self.shape[:-2], other.shape[:-2])
        shape = (*batch, *self.shape[-2:-1], *other.shape[1:][-1:])
        sign = self._sign_times(other) if len(self.shape) == 1 else min(self.sign, other.sign)
        return self.joined([other], shape, sign)

    def _sign_times(self, other: _Entries) -> _Sign:
        return max(self.sign, _Sign.NOT_NEGATIVE) if other is self else min(self.sign, other.sign)

    def __neg__(self) -> _Entries:
        return replace(self, sign=_Sign.UNKNOWN)


class Regularity(Arithmetic):
    """After a map has run on it, ``is_analytic`` proves that what holds on one open set holds on all.

    That is so for quotients of entire functions, and for a root, a logarithm and their like whose argument
    stays on one branch. It fails for sqrt(u²) and atan(1/u), as it does for a kink.
    ``has_root_of_kink`` warns of a radicand that may stay zero on an open set, as in sqrt(relu(u)).
    ``is_entire`` proves that the map is real, finite and smooth at every real point.
    """

    def __init__(self, functions: Mapping[Any, Any]) -> None:
        super().__init__(functions)
        self.has_kinks = self.has_root_of_kink = False
        self.is_analytic = self.is_entire = True

    def point(self, dimension: int) -> _Entries:
        return _Entries((dimension,), varies=True)

    def parameter(self, symbol: Any) -> Any:
        return self.parameters.get(symbol, symbol)

    def constant(self, constant: Constant) -> _Entries:
        if constant.entries.dtype != object:
            return _Entries(constant.shape, _Sign(1 + int(np.sign(constant.entries.min(initial=1)))))
        return _Entries(constant.shape, min(map(self._sign_of, constant.entries.flat), default=_Sign.UNKNOWN))

    rationals = constant

    def irrational(self, number: sympy.Expr) -> _Entries:
        return _Entries((), self._sign_of(number))

    def array(self, part: Any) -> _Entries:
        return part if isinstance(part, _Entries) else self.irrational(part)

    def _sign_of(self, entry: sympy.Expr) -> _Sign:
        value = self.with_values(entry)
        self.is_entire &= bool(value.is_real)  # a weight such as 1/a
        return _Sign.POSITIVE if value.is_positive else _Sign(bool(value.is_nonnegative))

    def zeros(self, shape: tuple[int, ...]) -> _Entries:
        return _Entries(shape, _Sign.NOT_NEGATIVE)

    def apply(self, name: str, part: _Entries) -> _Entries:
        rule, is_positive = function(name), part.sign is _Sign.POSITIVE
        kinks = part.varies and rule.smooth is Smooth.BETWEEN_KINKS
        needs_positive = rule.smooth is Smooth.IF_POSITIVE
        self.has_kinks |= kinks
        self.has_root_of_kink |= needs_positive and part.has_kinks and not is_positive
        self.is_analytic &= not part.varies or (
            rule.smooth in (Smooth.ALWAYS, Smooth.OFF_POLES)
            or (not part.has_poles and (rule.smooth is Smooth.IF_FINITE or (needs_positive and is_positive)))
        )
        self.is_entire &= rule.smooth in (Smooth.ALWAYS, Smooth.IF_FINITE) or (
            is_positive and rule.smooth in (Smooth.IF_POSITIVE, Smooth.OFF_POLES)
        )
        meets_poles = rule.smooth is Smooth.OFF_POLES and part.varies and not is_positive
        positive = rule.is_positive or (is_positive and rule.keeps_positive)
        has_kinks = part.has_kinks or kinks
        return _Entries(
            part.shape, _Sign(2 * positive), part.varies, part.has_poles or meets_poles, has_kinks
        )

    def side(self, part: _Entries, derivatives: Sequence[_Entries]) -> _Entries:
        return self.apply("sign", part)

    def choose(self, holds: _Entries, chosen: _Entries, other: _Entries) -> _Entries:
        return holds.joined([chosen, other], holds.shape, min(chosen.sign, other.sign))

    def rearrange(self, move: Callable[..., Any], *parts: _Entries) -> _Entries:
        shape = np.shape(move(*(np.broadcast_to(False, part.shape) for part in parts)))
        return parts[0].joined(parts[1:], shape, min(part.sign for part in parts))

    def sum(self, part: _Entries, axis: int) -> _Entries:
        return replace(part, shape=tuple(np.delete(part.shape, axis).tolist()))
