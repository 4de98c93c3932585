"""What a jet needs of the arrays that it holds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.exact.substitution import substituted_if_small
from geomattn.program.constant import Constant, object_array

if TYPE_CHECKING:
    from geomattn.numeric.jet import Jet
    from geomattn.program.steps import Program


class MissingParameterError(GeomattnError):
    """Numbers were asked for, and a symbol has none."""


class NeedsOneValue(Exception):
    """A parameter that changes from point to point is an exponent or a size, whose value shapes the steps."""


class Arithmetic:
    """A kind of number. Its arrays have ``+ - *``; all else that a jet does with them goes through here.

    ``parameters`` maps symbols to their values, and undefined functions to ``sympy.Lambda``s.
    This base class works on NumPy arrays of scalar objects.
    """

    # Arithmetics with the same key share converted constants. None shares nothing.
    key: Hashable = None
    is_symbolic = False
    # Set it to a list, to collect the name and the argument of each function, division and softmax.
    arguments: list[tuple[str, Jet]] | None = None
    # A faster way to run a program of one input. It gives None where it does not apply.
    run_whole: Callable[[Program, Jet], Jet | None] | None = None
    _varying: frozenset[sympy.Symbol] = frozenset()

    def __init__(self, parameters: Mapping[Any, Any] | None = None) -> None:
        self.parameters = dict(parameters or {})
        self._converted: dict[Hashable, Any] = {}

    def rational(self, number: sympy.Rational) -> Any:
        raise NotImplementedError

    def scalar_function(self, name: str) -> Callable[..., Any]:
        raise NotImplementedError

    def parameter(self, symbol: Any) -> Any:
        if symbol not in self.parameters:
            raise MissingParameterError(
                f"the parameter {symbol} has no value, and numbers need one. "
                f"Pass parameters={{{str(symbol)!r}: ...}}, or add it to the spec's [parameters] table."
            )
        return self.parameters[symbol]

    def vary(self, values: Mapping[sympy.Symbol, object]) -> None:
        """Give some parameters scalars of this arithmetic, until the next call."""
        self.parameters.update(values)
        self._varying, self._converted = frozenset(values), {}

    def with_values(self, expression: sympy.Expr) -> sympy.Expr:
        """The expression with the exact values that parameters have."""
        if self._varying & expression.free_symbols:
            raise NeedsOneValue
        values = {s: self.parameters.get(s) for s in expression.free_symbols}
        return substituted_if_small(
            expression, {s: x for s, x in values.items() if isinstance(x, sympy.Expr)}
        )

    def irrational(self, number: sympy.Expr) -> Any:
        """A named constant such as pi, as an array without axes."""
        raise NotImplementedError

    def rationals(self, constant: Constant) -> Any:
        return object_array(map(self.rational, constant.exact.flat), constant.shape)

    def constant(self, constant: Constant) -> Any:
        shared = self.key is not None and constant.is_rational
        cache, key = (constant.conversions, self.key) if shared else (self._converted, constant)
        if key not in cache:
            cache[key] = (
                self.rationals(constant) if constant.is_rational else self.expressions_of(constant.exact)
            )
        return cache[key]

    def expressions_of(self, expressions: np.ndarray) -> Any:
        """An array of expressions in the parameters."""
        raise NotImplementedError

    def array(self, part: Any) -> Any:
        """NumPy unwraps a result that has no axes; this wraps it again."""
        return part if isinstance(part, np.ndarray) else object_array([part], ())

    def zeros(self, shape: tuple[int, ...]) -> Any:
        return np.full(shape, self.rational(sympy.S.Zero), dtype=object)

    def apply(self, name: str, part: Any) -> Any:
        return object_array(map(self.scalar_function(name), part.flat), part.shape)

    def note(self, name: str, argument: Jet) -> None:
        if self.arguments is not None:
            self.arguments.append((name, argument))

    def side(self, part: Any, derivatives: Sequence[Any]) -> Any:
        """The slope ±1 of |x|. It has no value on a kink, where x is zero and a derivative of x is not."""
        entries = map(self.scalar_function("side"), part.flat, *(each.flat for each in derivatives))
        return object_array(entries, part.shape)

    def choose(self, holds: Any, chosen: Any, other: Any) -> Any:
        """Of three arrays of one shape: the second where the first is 1, and the third where it is 0."""
        return object_array(
            map(self.scalar_function("choose"), holds.flat, chosen.flat, other.flat), holds.shape
        )

    def vanishing(self, part: Any) -> np.ndarray | None:
        """Which entries are known to be zero all around the point, if any are."""
        return None

    def rearrange(self, move: Callable[..., Any], *parts: Any) -> Any:
        """Apply a NumPy function that only moves entries about: indexing, stacking, reshaping."""
        return move(*parts)

    def matmul(self, left: Any, right: Any) -> Any:
        return left @ right

    def sum(self, part: Any, axis: int) -> Any:
        return part.sum(axis=axis)

    def centred(self, logits: Any, derivatives: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
        """Logits with the same softmax along the last axis, whose exponentials do not overflow."""
        peak = self.peak(logits)
        return logits if peak is None else logits - peak, derivatives

    def peak(self, logits: Any) -> Any:
        """For each row a constant near its largest entry, in an axis of size 1. None if nothing overflows."""
        return None
