"""The cells into which a search halves its box, and the enclosure of a scalar on many of them at once."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any

import numpy as np

from geomattn.errors import GeomattnError
from geomattn.geometry.regions.box import Box
from geomattn.geometry.regions.results import Enclosure, Place
from geomattn.geometry.regions.scalars import Value
from geomattn.numeric.boxes import FOLLOWED_KINKS, Boxes
from geomattn.numeric.series import Floats
from geomattn.numeric.taylor_model import Batch, Model
from geomattn.progress import progress

# A structured array, with the fields of `Search.layout`.
Cells = np.ndarray
Compute = Callable[[Boxes, Model], Value]

# The cube has radius 1. A cell is halved no further than the first, and the second keeps its centre exact.
FINEST, _NARROWEST = 2.0**-40, 2.0**-50
_SMALLEST_TOLERANCE = 1e-12
# The coefficients that one batch may make, most of which it soon frees; and the most cells in one.
_BATCH_COEFFICIENTS, _LARGEST_BATCH = 2**24, 2048
# By default a search may multiply this many coefficients, and keep this many bytes of cells.
_DEFAULT_WORK, _DEFAULT_BYTES = 4e10, 1e8
_PER_MICROSECOND = 2000
_MOST_HALVINGS, _DIVERS = 5, 4
# A cell that has no enclosure after so many halvings of each variable is followed alone.
_SURELY_SINGULAR = 16
_UNBOUNDED = 1e4  # above any depth
_MOST_LISTED = 1000


def order_for(variables: int) -> int:
    """A higher degree needs fewer cells, but its cost grows quickly with the number of variables."""
    return 4 if variables <= 2 else 3 if variables <= 4 else 2 if variables <= 16 else 1


def read_tolerance(tolerance: object) -> float:
    if isinstance(tolerance, bool) or not isinstance(tolerance, Real) or not 0 < float(tolerance) < math.inf:
        raise GeomattnError(f"tolerance must be a positive number, but got {tolerance!r:.60}.")
    if float(tolerance) < _SMALLEST_TOLERANCE:
        raise GeomattnError(
            f"tolerance is {tolerance}, but floats reach no further than {_SMALLEST_TOLERANCE}."
        )
    return float(tolerance)


def read_limit(max_boxes: object) -> int | None:
    if max_boxes is None:
        return None
    count = float(max_boxes) if isinstance(max_boxes, Real) and not isinstance(max_boxes, bool) else 0.0
    if not (count.is_integer() and count > 0):
        raise GeomattnError(f"max_boxes must be a whole number, 1 or more, but got {max_boxes!r:.60}.")
    return int(count)


def allowed_width(tolerance: float, value: float) -> float:
    """Of an enclosure that has this value in it, so that any other value in it meets the tolerance too."""
    return tolerance / (1.001 + tolerance) * max(1.0, abs(value))


class Search:
    """Encloses a scalar on cells, and counts them against a limit. Use it inside ``running``.

    A cell has a ``centre`` and a ``radius`` in the cube, which are exact, and a ``score`` for each variable
    that tells how much halving it would help. For the scalar, and then its negative, it has a bound ``above``
    all values, and a ``point`` at which at least the value ``reached`` is taken. Its mean over the cell is
    within ``error`` of ``mean``. It is ``kinked`` if the scalar may not be smooth there.

    A jump adds to a mean's error until a cell is thin across it, so a search that ``pins_kinks`` makes it so.
    ``effort`` scales the default limit.
    """

    def __init__(
        self,
        box: Box,
        compute: Compute,
        max_boxes: object,
        order: int | None = None,
        *,
        pins_kinks: bool = False,
        effort: float = 1.0,
    ) -> None:
        self.box, self._compute, n = box, compute, len(box.symbols)
        self.order, self.used, self.has_kinks = order or order_for(n), 0, False
        self._kink_power = 1 / (self.order + 1) if pins_kinks else 1.0
        self._given_limit, self._effort = read_limit(max_boxes), effort
        self.limit, self.batch = self._given_limit or 1, 1
        self.layout = np.dtype(
            [(name, float, (n,)) for name in ("centre", "radius", "score")]
            + [("above", float, (2,)), ("reached", float, (2,)), ("point", float, (2, n))]
            + [("mean", float), ("error", float), ("kinked", bool)],
            align=True,
        )
        self._ticks: Iterator[int] = iter(())
        self._percent = self._repeats = 0

    @contextlib.contextmanager
    def running(self, description: str) -> Iterator[Cells]:
        """Gives the whole cube as one cell, whose cost sets the size of a batch and the default limit."""
        with np.errstate(all="ignore"), contextlib.closing(progress(range(100), description)) as self._ticks:
            whole = self.cells(np.zeros((1, len(self.box.symbols))), 1.0)
            first = self._fill(whole)
            stored, terms = first.stored + 200, first.monomials
            self.batch = max(1, min(_LARGEST_BATCH, _BATCH_COEFFICIENTS // stored))
            affordable = _DEFAULT_WORK / (
                stored * (8 + terms.products / terms.count) + first.in_arb * _PER_MICROSECOND
            )
            self.limit = (
                self._given_limit
                or int(self._effort * min(affordable, _DEFAULT_BYTES / self.layout.itemsize)) + 1
            )
            yield whole

    def cells(self, centre: Floats, radius: Floats | float) -> Cells:
        cells = np.zeros(len(centre), self.layout)
        cells["centre"], cells["radius"] = centre, radius
        return cells

    @property
    def room(self) -> int:
        """How many more cells may be halved. By default, each further side of a kink counts as a cell."""
        return max(0, self.limit - self.used - self._repeats * (self._given_limit is None)) // 2

    def chosen(self, cells: Cells, keys: Floats, *, dive: bool = True) -> np.ndarray:
        """A mask of the cells to halve next: those of the highest keys, and enough to keep sorting cheap.

        A ``dive`` adds the deepest cells. If no halving can settle those, the search soon finds that out.
        """
        if dive:
            depths = hopelessness(cells)
            if depths.max() > _UNBOUNDED + _SURELY_SINGULAR * len(self.box.symbols):
                return highest(depths, min(self.room, 4 * _DIVERS))
            keys = np.where(highest(depths, _DIVERS), np.inf, keys)
        return highest(keys, min(self.room, max(self.batch // 4, len(cells) // 8, 1)))

    def halved(self, cells: Cells, *, dive: bool = True) -> Cells:
        """Their parts, enclosed. A few cells are halved several times, as a small batch costs no less."""
        cells, done = _halves(cells), cells[:0]
        for _ in range(_MOST_HALVINGS - 1):
            count = len(cells) + len(done)
            if count + len(cells) > 2 * self.room or (count > self.batch // 8 and not dive):
                break
            if count > self.batch // 8 and not len(done):
                deepest = highest(hopelessness(cells), min(_DIVERS, len(cells) // 32))
                cells, done = cells[deepest], cells[~deepest]
            cells = _halves(cells)
        return self.enclosed(np.concatenate([cells, done]))

    def enclosed(self, cells: Cells) -> Cells:
        for start in range(0, len(cells), self.batch):
            self._fill(cells[start : start + self.batch])
            while self._percent < min(100, 100 * self.used // self.limit + 1):
                self._percent = next(self._ticks, 99) + 1
        return cells

    def _fill(self, cells: Cells) -> Batch:
        batch = Batch(len(self.box.symbols), self.order, len(cells))
        model, kinks, cells["kinked"] = self._model(cells, batch, 0)
        for count in range(FOLLOWED_KINKS):  # the other sides of each kink in turn
            if not len(rows := np.flatnonzero(kinks > count)):
                break
            part = Batch(len(self.box.symbols), self.order, len(rows))
            both = Model(model.coefficients[:, rows], model.radius[:, rows], part)
            for sides in range(2**count, 2 ** (count + 1)):
                other, met, _ = self._model(cells[rows], part, sides)
                both, kinks[rows] = both.union(other), np.maximum(kinks[rows], met)
            model = Model(model.coefficients.copy(), model.radius.copy(), batch)
            model.coefficients[:, rows], model.radius[:, rows] = both.coefficients, both.radius
            self._repeats += len(rows) * 2**count
        self.used += len(cells)
        self.has_kinks |= bool(cells["kinked"].any())
        for k, signed in enumerate((model, -model)):
            cells["above"][:, k], point, cells["reached"][:, k] = signed.greatest()
            cells["point"][:, k] = cells["centre"] + cells["radius"] * np.nan_to_num(point.T)
        cells["mean"], cells["error"] = model.mean()
        cells["score"] = _scores(model, batch, cells["radius"].T, self._kink_power).T
        return batch

    def _model(self, cells: Cells, batch: Batch, sides: int) -> tuple[Model, np.ndarray, np.ndarray]:
        """The scalar on one side of each kink, the number of kinks, and where it may not be smooth."""
        box, n = self.box, self.box.setting.dimension
        slopes = np.eye(len(box.symbols))[:, :, None] * cells["radius"].T
        x = box.image(Model.lines(cells["centre"].T[:, None], slopes, batch))
        boxes = Boxes(
            box.setting.values | {symbol: x[k] for k, symbol in enumerate(box.symbols) if k >= n}, sides
        )
        nothing = Model(np.zeros_like(x[0].coefficients), np.zeros_like(x[0].radius), batch)
        try:
            found = self._compute(boxes, Model(x.coefficients[:n], x.radius[:n], batch))
        except ZeroDivisionError:
            found = Value(nothing.widened(np.full(1, np.inf)), [], [])
        checks = [
            np.isfinite(each.radius).reshape(-1, each.radius.shape[-1]).all(axis=0) for each in found.finite
        ]
        checks += [each.interval()[0][0] > 0 for each in found.positive]
        model = (nothing + found.value).widened(
            np.where(functools.reduce(np.logical_and, checks, True), 0, np.inf)
        )
        kinks = boxes.kinks + np.zeros(len(cells), dtype=int)
        return model, kinks, (kinks > 0) | boxes.has_jumps

    def described(self) -> dict[str, Any]:
        return {**self.box.described(), "boxes": self.used, "order": self.order}

    def listed(self, cells: Cells) -> tuple[Place[Enclosure], ...]:
        """A few boxes of floats that cover the cells."""
        centre, radius, _ = coarsened(cells, _MOST_LISTED)
        return tuple(map(self.box.clipped, self.box.enclosures(centre - radius, centre + radius)))


def _halves(cells: Cells) -> Cells:
    scores = np.where(cells["radius"] > _NARROWEST, cells["score"], -np.inf)
    rows, axis = np.arange(2 * len(cells)), np.repeat(scores.argmax(axis=1), 2)
    halves = np.repeat(cells, 2)
    halves["radius"][rows, axis] /= 2
    halves["score"][rows, axis] /= 2
    halves["centre"][rows, axis] += (rows % 2 * 2 - 1) * halves["radius"][rows, axis]
    return halves


def _scores(model: Model, batch: Batch, radius: Floats, kink_power: float) -> Floats:
    """Where the polynomial makes a bound loose, each variable's curved terms. Elsewhere what it strains."""
    terms, sizes = batch.monomials, np.abs(model.coefficients)
    curved = (terms.powers * (terms.degrees > 1)) @ sizes
    moves = np.nan_to_num(batch.moves(model) / (model.size + model.radius), posinf=0)
    # The last term is for a variable that shows nowhere but in the remainder.
    strain = batch.strain + batch.crossing**kink_power + moves + radius / 256
    scores = np.where(curved.max(axis=0) > 4 * model.radius, curved, strain)
    return np.where(np.isfinite(scores), scores, radius)


def is_finest(cells: Cells, finest: float = FINEST) -> np.ndarray:
    """Whether the variable that a cell would be halved in is as narrow as it may be."""
    return cells["radius"][np.arange(len(cells)), cells["score"].argmax(axis=1)] <= finest


def is_unbounded(cells: Cells) -> np.ndarray:
    return np.isinf(cells["above"]).any(axis=1)


def depth(cells: Cells) -> Floats:
    return -np.log2(cells["radius"]).sum(axis=1)


def hopelessness(cells: Cells) -> Floats:
    """The depth, with all cells that have no enclosure above all others."""
    return _UNBOUNDED * is_unbounded(cells) + depth(cells)


def highest(keys: Floats, count: int) -> np.ndarray:
    """A mask of so many of the highest keys."""
    mask = np.full(len(keys), count >= len(keys))
    if 0 < count < len(keys):
        mask[np.argpartition(-keys, count)[:count]] = True
    return mask


def coarsened(cells: Cells, most: int) -> tuple[Floats, Floats, np.ndarray]:
    """The centres and radii of at most so many cells that cover these, and which one covers each."""
    centre, radius, owners = cells["centre"], cells["radius"], np.arange(len(cells))
    while len(centre) > most:
        radius = np.maximum(radius, 2 * radius.min())
        centre = (2 * np.floor((centre + 1) / (2 * radius)) + 1) * radius - 1
        distinct, which = np.unique(np.hstack([centre, radius]), axis=0, return_inverse=True)
        (centre, radius), owners = np.split(distinct, 2, axis=1), which.ravel()[owners]
    return centre, radius, owners
