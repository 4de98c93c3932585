"""The part of a manifold that a picture shows: two coordinates, their ranges, and values for the rest."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from geomattn.arrays import as_floats, require_count
from geomattn.errors import GeomattnError
from geomattn.geometry.arguments import by_coordinate
from geomattn.geometry.domain import find_symbol
from geomattn.plot.style import symbol_text
from geomattn.plot.values import Sampler

MAX_RESOLUTION = 2001
_HALF_WIDTH = 3.0
# Cells along a side, by the most coordinates that they suit. Odd, so that the centre is a sample.
_RESOLUTIONS = ((2, 201), (3, 121), (5, 61), (10, 31))
_COARSE, _BY_QUADRATURE = 15, 5
_MOST_NAMED = 4


class Window:
    """The rectangle of two coordinates that a picture covers, with the others held still.

    ``shown`` are points that a default range widens to include.
    """

    def __init__(self, sampler: Sampler, ranges: object, at: object, shown: np.ndarray | None = None) -> None:
        self.sampler, self.coordinates = sampler, sampler.setting.coordinates
        if len(self.coordinates) < 2:
            raise GeomattnError(
                "a picture needs two coordinates. With one, the manifold is a curve, and its curvature is 0."
            )
        self.centre = read_place(sampler, at)
        given = self._read_ranges(ranges)
        self.axes = tuple(dict.fromkeys([*given, *sampler.kept, 0, 1]))[:2]
        self.limits = [given.get(axis) or self._default_range(axis, self.centre[None]) for axis in self.axes]
        # One axis's domain may depend on the other, as in a simplex.
        spread = self.points(*(np.linspace(*limit, 65) for limit in self.limits))
        for side, axis in enumerate(self.axes):
            if given.get(axis) is None:
                low, high = self._default_range(axis, spread)
                if shown is not None:
                    margin = (high - low) / 20
                    low = low if shown[:, axis].min() >= low else shown[:, axis].min() - margin
                    high = high if shown[:, axis].max() <= high else shown[:, axis].max() + margin
                self.limits[side] = (low, high)

    def _read_ranges(self, ranges: object) -> dict[int, tuple[float, float] | None]:
        if ranges is None:
            return {}
        if isinstance(ranges, str):
            ranges = dict.fromkeys(ranges.replace(",", " ").split())
        if not isinstance(ranges, Mapping):
            both = read_range(ranges, "ranges")
            return dict.fromkeys(tuple(dict.fromkeys([*self.sampler.kept, 0, 1]))[:2], both)
        if len(ranges) > 2:
            raise GeomattnError(
                f"ranges names {len(ranges)} coordinates, but a picture has two. Fix the others with at."
            )
        return {
            self.coordinates.index(find_symbol(key, self.coordinates, "ranges")): (
                None if ends is None else read_range(ends, f"the range of {key}")
            )
            for key, ends in ranges.items()
        }

    def _default_range(self, axis: int, points: np.ndarray) -> tuple[float, float]:
        lows, highs = self.sampler.bounds.ends(points)[:, :, axis]
        low, high = float(np.fmin.reduce(lows)), float(np.fmax.reduce(highs))
        if np.isfinite([low, high]).all():
            return low, high
        return max(self.centre[axis] - _HALF_WIDTH, low), min(self.centre[axis] + _HALF_WIDTH, high)

    def points(self, across: np.ndarray, up: np.ndarray) -> np.ndarray:
        """The grid's points, row by row from the bottom."""
        points = np.tile(self.centre, (len(across) * len(up), 1))
        points[:, self.axes] = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
        return points

    def sample(self, resolution: int | None, finest: int = MAX_RESOLUTION) -> tuple[np.ndarray, np.ndarray]:
        """Points of shape (r, r, n) and their curvature. They are cells' centres, so none is on an edge."""
        if resolution is None:
            resolution = min(self._default_resolution(), finest)
        count = require_count("resolution", resolution, least=2, most=MAX_RESOLUTION)
        shares = (2 * np.arange(count) + 1 - count) / (2 * count)
        points = self.points(*((low + high) / 2 + (high - low) * shares for low, high in self.limits))
        values = self.sampler(points, self.axes)
        if np.isnan(values).all():
            ranges = " and ".join(
                f"{low:g} < {self.coordinates[axis]} < {high:g}"
                for axis, (low, high) in zip(self.axes, self.limits)
            )
            raise GeomattnError(
                f"there is no curvature anywhere in {ranges}{self._fixed_text(', with ')}: each point is "
                "singular or outside the domain. Choose other ranges, or another point for at."
            )
        return points.reshape(count, count, -1), values.reshape(count, count)

    def _default_resolution(self) -> int:
        sampler = self.sampler
        if sampler.is_flat:
            return _RESOLUTIONS[1][1]
        redundant = len(set(self.axes) - set(sampler.kept))
        if sampler.by_quadrature or redundant == 2:
            return _BY_QUADRATURE if sampler.by_quadrature else _COARSE
        is_large = sum(np.prod(shape) for shape in sampler.setting.shapes) > 16
        size = len(sampler.kept) + is_large + 2 * redundant
        return next((count for most, count in _RESOLUTIONS if size <= most), _COARSE)

    def _fixed_text(self, before: str = "") -> str:
        fixed = [axis for axis in range(len(self.coordinates)) if axis not in self.axes]
        named = [f"{symbol_text(self.coordinates[axis])} = {self.centre[axis]:.4g}" for axis in fixed]
        if len(named) > _MOST_NAMED:
            named = [f"{len(fixed)} other coordinates {'fixed' if self.centre[fixed].any() else 'at 0'}"]
        return before + ", ".join(named) if named else ""

    def notes(self, values: np.ndarray) -> list[str]:
        """What a reader could not tell from the colours."""
        sampler, known = self.sampler, values[~np.isnan(values)]
        notes = [self._fixed_text(), parameter_text(sampler)]
        if sampler.is_reduced:
            notes.append(f"image of rank {len(sampler.kept)}")
        if sampler.is_flat:
            notes.append("proved flat")
        elif not known.any():
            notes.append("0 here, to within rounding")
        elif np.ptp(known) <= 1e-7 * np.abs(known).max():
            notes.append(f"{known[0]:.6g} throughout")
        if known.size < values.size:
            notes.append("grey: singular or outside the domain")
        return [note for note in notes if note]


def parameter_text(sampler: Sampler, but: object = None) -> str:
    values = {name: x for name, x in sampler.setting.values.items() if x.is_number and name != but}
    named = [f"{symbol_text(name)} = {float(value):.4g}" for name, value in values.items()]
    return ", ".join(named) if len(named) <= _MOST_NAMED else ""


def read_range(ends: object, name: str) -> tuple[float, float]:
    pair = as_floats(name, ends)
    if pair.shape != (2,) or not pair[0] < pair[1]:
        raise GeomattnError(f"{name} must be a pair (low, high) with low < high, but got {ends!r:.60}.")
    return float(pair[0]), float(pair[1])


def read_place(sampler: Sampler, at: object) -> np.ndarray:
    """A point from all its coordinates, or from a mapping that names some of them."""
    coordinates = sampler.setting.coordinates
    if at is None or isinstance(at, Mapping):
        named = by_coordinate(at.items() if at else (), coordinates, "at")
        axes = [coordinates.index(symbol) for symbol in named]
        values = as_floats("at", list(named.values())) if named else np.empty(0)
    else:
        axes, values = list(range(len(coordinates))), as_floats("at", at)
    if values.shape != (len(axes),):
        raise GeomattnError(
            f"at has shape {values.shape}, but needs one number for each of {len(axes)} coordinates."
        )
    point = sampler.bounds.centre(dict(zip(axes, values)))
    sampler.setting.check_points(point[None])
    return point
