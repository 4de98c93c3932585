"""What an `Evaluator` computes at each point, and how it tells that the numbers are good."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np
import sympy

from geomattn.numeric.arithmetic import Arithmetic

if TYPE_CHECKING:
    from geomattn.numeric.dense.shadows import Shadowed, Shadows

Scalar = TypeVar("Scalar")
# A product of scales, as pairs (k, p) that each stand for |scale k|ᵖ.
Floor = Sequence[tuple[int, float]]


class Whole(Protocol):
    """A computation on whole arrays. ``width`` counts the floats that its largest array has for a point."""

    width: int

    def batch(self, arithmetic: Shadows) -> int:
        """How many points a call should take, if its memory does not grow with them. Otherwise 0."""

    def __call__(self, point: Shadowed) -> tuple[np.ndarray, np.ndarray]:
        """The results and the scales, each of shape (copies, points, count). A failed condition is a NaN."""


@dataclass(frozen=True)
class Computation:
    """Some numbers that depend on a point, in a form that any arithmetic can run.

    ``compute(arithmetic, point)`` gives one flat list of scalars, which `split` takes apart:

    1. the *results*, one for each entry of ``floors``: the components of a tensor, say;
    2. the *scales*, such as the diagonal of the metric. A point is singular unless all are finite;
    3. the last ``conditions`` of those scales must also be positive, as the minors of a covariance must.

    A result's error is judged beside its own size or, if that is larger, beside its floor: a product of
    powers of the scales that has the result's units, and is at most ``largest_floor``.
    ``whole`` is a faster form of the same for large maps, if there is one.
    """

    compute: Callable[[Arithmetic, Any], list[Any]]
    dimension: int
    parameters: Mapping[sympy.Basic, sympy.Basic]
    floors: Sequence[Floor]
    largest_floor: float = 1.0
    conditions: int = 0
    whole: Whole | None = None

    @property
    def count(self) -> int:
        """The number of results."""
        return len(self.floors)

    def split(self, scalars: list[Scalar]) -> tuple[list[Scalar], list[Scalar], list[Scalar]]:
        """The results, the scales, and those among the scales that must be positive."""
        return scalars[: self.count], scalars[self.count :], scalars[len(scalars) - self.conditions :]
