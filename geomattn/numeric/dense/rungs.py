"""The runs with shadows that a large map's points go through, and the test by which one settles a point."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from geomattn.lazy import lazy
from geomattn.numeric.accuracy import TARGET, allowed_error
from geomattn.numeric.computation import Computation
from geomattn.numeric.dense.noise import CLEARANCE, GAIN, stray
from geomattn.numeric.dense.plan import run_planned
from geomattn.numeric.dense.shadows import Shadowed, Shadows, side_by_side
from geomattn.progress import progress


class Rung(NamedTuple):
    """A point is settled if ``margin`` times the largest error that a shadow shows is within the target.

    Each shadow of a point whose error is too large passes by chance about once in ``margin`` times.
    """

    dtype: type[np.floating]
    shadows: int
    margin: float


QUICK = Rung(np.float64, 1, 8192)
CAREFUL = Rung(np.float64, 3, 48)
# Fewer points than this gain little from a quick run, and have no neighbours to warn of a hard region.
_FEW_POINTS = 8
# A chunk's largest array has so few floats that the cache holds several such. But Python's own time must be
# shared among some points, and in a loop over components among many, for as long as memory allows.
_CHUNK_FLOATS, _MOST_FLOATS = 2**17, 2**20
_LEAST_CHUNK, _LARGEST_CHUNK = 64, 4096
# The points of a compiled batch that share the fate of a hard one.
_NEIGHBOURS = 128
_HEAP_BYTES = 30 * 2**20


@cache
def _widen_heap() -> None:
    """Once it has freed so large a block, glibc keeps the chunks' memory instead of mapping it anew."""
    np.empty(_HEAP_BYTES, np.uint8)


def _last_rung() -> Rung:
    if np.finfo(np.longdouble).eps < np.finfo(float).eps:
        return CAREFUL._replace(dtype=np.longdouble)
    return Rung(np.float64, 8, 4)


class Rungs:
    """Runs a computation with shadows: quickly, then carefully, and then in long double."""

    def __init__(self, computation: Computation) -> None:
        self._computation = computation
        self._kept: dict[Rung, dict[object, Any]] = {}

    def settle(self, points: np.ndarray, pending: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Fill in the rows of ``values`` that can be settled, of those that are pending. Gives the others."""
        _widen_heap()
        for rung in (QUICK, CAREFUL, _last_rung())[len(pending) < _FEW_POINTS :]:
            if len(pending):
                pending = self.on_rung(rung, points, pending, values)
        return pending

    @lazy
    def has_machine(self) -> bool:
        """Whether compiled code does the whole of the quick run."""
        return self._batch(self._arithmetic(QUICK)) > 0

    def _arithmetic(self, rung: Rung) -> Shadows:
        kept = self._kept.setdefault(rung, {})
        arithmetic = Shadows(
            self._computation.parameters, rung.dtype, rung.shadows, careful=rung is not QUICK, kept=kept
        )
        arithmetic.run_whole = run_planned
        return arithmetic

    def _batch(self, arithmetic: Shadows) -> int:
        whole = self._computation.whole
        with arithmetic.noise.watching():
            return whole.batch(arithmetic) if whole else 0

    def on_rung(self, rung: Rung, points: np.ndarray, pending: np.ndarray, values: np.ndarray) -> np.ndarray:
        arithmetic = self._arithmetic(rung)

        def failures(indices: np.ndarray, size: int) -> np.ndarray:
            with arithmetic.noise.watching():
                try:
                    results, scales = self._compute(arithmetic, arithmetic.decimals(points[indices]))
                except ZeroDivisionError:
                    return indices
                shares = np.broadcast_to(self.shares(results, scales), indices.shape)
                good = shares * rung.margin <= 1
                # One shadow may miss an error by chance, but hardly that of every point in a hard region.
                if rung is QUICK:
                    chunks = np.arange(len(indices)) // size
                    good &= ~np.isin(chunks, chunks[shares > 1 / 4])
                values[indices[good]] = np.broadcast_to(results[0], (len(indices), values.shape[1]))[good]
            return indices[~good]

        failed, whole = [], self._computation.whole
        if not whole:  # the first points show how large the map's arrays are
            failed, pending = [failures(pending[:2], 2)], pending[2:]
        width = whole.width if whole else max(arithmetic.largest_array, values.shape[1])
        size = self._chunk(arithmetic.copies * width)
        batch = self._batch(arithmetic)
        size, batch = min(size, _NEIGHBOURS) if batch else size, max(size, batch)
        starts = progress(range(0, len(pending), batch), "batches of points")
        return np.concatenate(
            [*failed, *(failures(pending[start : start + batch], size) for start in starts)]
        )

    def _chunk(self, floats: int) -> int:
        most = min(max(1, _MOST_FLOATS // floats), _LARGEST_CHUNK)
        return min(most, max(_LEAST_CHUNK, _CHUNK_FLOATS // floats)) if self._computation.whole else most

    def _compute(self, arithmetic: Shadows, point: Shadowed) -> tuple[np.ndarray, np.ndarray]:
        """The results and the scales, each of shape (copies, points, count)."""
        computation = self._computation
        if computation.whole:
            return computation.whole(point)
        scalars = computation.compute(arithmetic, point)
        columns = [(arithmetic.full((), x) if isinstance(x, int) else x).data[:, 0, :, None] for x in scalars]
        results, scales = np.split(side_by_side(columns), [computation.count], axis=-1)
        conditions = scales[..., scales.shape[-1] - computation.conditions :]
        is_allowed = (conditions[0] > stray(conditions) * CLEARANCE).all(axis=-1, keepdims=True)
        return results, np.where(is_allowed, scales, np.nan)

    @lazy
    def _floors(self) -> tuple[np.ndarray, np.ndarray]:
        """For each result the scales in its floor, and their powers. Short rows are padded."""
        floors = self._computation.floors
        length = max(1, *map(len, floors))
        table = np.array([[*floor, *[(0, 0.0)] * (length - len(floor))] for floor in floors])
        return table[..., 0].astype(int), table[..., 1]

    def shares(self, results: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """At each point, the largest share of its allowed error that a result shows. NaN if singular."""
        places, powers = self._floors
        sizes, doubts = np.abs(scales[0]), stray(scales)
        bounds = np.maximum(sizes[:, places] - np.sign(powers) * doubts[:, places], 0)
        floors = np.nan_to_num((bounds**powers).prod(axis=-1), nan=0, posinf=0)
        floors = np.minimum(floors, self._computation.largest_floor)
        errors = stray(results) / GAIN
        shares = np.where(errors == 0, 0, errors / allowed_error(np.abs(results[0]), floors, TARGET))
        return np.where(np.isfinite(doubts).all(axis=-1), shares.max(axis=-1), np.nan)
