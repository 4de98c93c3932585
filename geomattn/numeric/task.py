"""What the float path is asked to compute, and how well."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from geomattn.numeric.arithmetic import Arithmetic

# Half of the promised 1e-9, to leave room for the estimate's own rounding.
TOLERANCE = 5e-10


@dataclass(frozen=True)
class Task:
    """``compute(arithmetic, point)`` gives one list: results, then gauges, then conditions.

    There is a result for each entry of ``floors``. A *gauge* is a scalar that sets a scale, and every gauge
    is finite at a regular point. The last ``conditions`` scalars must be positive.

    Result ``i`` is good once its error is small beside its own size or beside its floor: the product of
    |gauge k| ** power over ``floors[i]``, at most ``largest_floor``.
    """

    compute: Callable[[Arithmetic, Any], list[Any]]
    dimension: int
    parameters: Mapping[Any, Any]
    floors: Sequence[Sequence[tuple[int, float]]]
    largest_floor: float = 1.0
    conditions: int = 0
