"""What the formulas of geometry need of their scalars."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from flint import arb

from geomattn.exact import Element, Field
from geomattn.exact.elimination import Scalar, Scalars
from geomattn.numeric.bounded import Bounded
from geomattn.numeric.dense.shadows import Shadowed
from geomattn.numeric.graph import Node
from geomattn.numeric.jet import Jet, join
from geomattn.program.constant import object_array


def is_zero(scalar: Scalar) -> bool:
    """True only if the scalar is known to be zero."""
    if isinstance(scalar, int):
        return not scalar
    if isinstance(scalar, Element):
        return scalar.is_zero
    if isinstance(scalar, Node):
        return scalar.rational == 0
    if isinstance(scalar, arb):
        return scalar.is_zero()
    if isinstance(scalar, Bounded):
        return not (scalar.value.any() or scalar.radius.any())
    if isinstance(scalar, Shadowed):
        return not scalar.data.any()
    if isinstance(scalar, Jet):
        return not scalar.ndim and all(is_zero(part[()]) for part in scalar.parts.values())
    return getattr(scalar, "is_zero", False) is True


def divide(top: Scalar, bottom: Scalar) -> Scalar:
    if is_zero(bottom) and not isinstance(bottom, Node | Bounded | Shadowed):
        raise ZeroDivisionError
    return top / bottom


class Algebra(Scalars):
    """Numeric scalars, whose derivatives come from jets. The integer 0 stands for a known zero."""

    is_exact = False
    is_zero = staticmethod(is_zero)

    def pivot(self, column: Sequence[Scalar]) -> int | None:
        first = super().pivot(column)
        if first is None or not isinstance(column[first], arb):
            return first
        return max(range(first, len(column)), key=lambda place: arb(column[place]).abs_lower())

    def reciprocal(self, scalar: Scalar) -> Scalar:
        return divide(1, scalar)

    def partial(self, function: Any, coordinate: int) -> Any:
        """The derivative of an array-valued function of the coordinates."""
        return 0 if isinstance(function, int) else function.partial(coordinate)

    def value(self, function: Any) -> Any:
        """The scalar, or array of scalars, that such a function is at the point."""
        return function if isinstance(function, int) else function.value[()]

    def stack(self, functions: Sequence[Any]) -> Any:
        some = next(function for function in functions if isinstance(function, Jet))
        return join(np.stack, [some.like(function) for function in functions])

    def inner(self, left: Any, right: Any) -> Any:
        """Σ x y over two arrays."""
        return left @ right


class ExactAlgebra(Algebra):
    """Elements of a differential field, and NumPy arrays of them."""

    is_exact = True

    def __init__(self, field: Field, *, has_kinks: bool = False) -> None:
        self.field = field
        # With kinks a pivot may vanish on a whole region, and dividing by it would forget that region.
        self.avoids_pivots = has_kinks

    def partial(self, function: Any, coordinate: int) -> Any:
        if isinstance(function, np.ndarray):
            return object_array((self.partial(entry, coordinate) for entry in function.flat), function.shape)
        return 0 if isinstance(function, int) else function.diff(coordinate)

    def value(self, function: Any) -> Any:
        return function

    def stack(self, functions: Sequence[Any]) -> Any:
        return np.stack([f if isinstance(f, np.ndarray) else object_array([f], ()) for f in functions])

    def dot(self, pairs: Iterable[tuple[Scalar, Scalar]]) -> Scalar:
        kept = [(x, y) for x, y in pairs if not (is_zero(x) or is_zero(y))]
        if kept and isinstance(kept[0][0], Jet):
            return super().dot(kept)
        lifted = [[self.field.one * x if isinstance(x, int) else x for x in side] for side in zip(*kept)]
        return self.field.dot(*lifted) if kept else self.field.zero

    def inner(self, left: Any, right: Any) -> Any:
        return left @ right if isinstance(left, Jet) else self.dot(zip(left, right))

    def tidy(self, scalar: Scalar) -> Scalar:
        return scalar if isinstance(scalar, int | Jet) else scalar.cancelled()
