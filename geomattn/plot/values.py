"""The numbers behind a picture: curvature at many points, NaN where there is none, and no noise."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from geomattn.errors import GeomattnError, SingularPointWarning, suggestion
from geomattn.geometry.float_domain import FloatDomain
from geomattn.geometry.manifold import Manifold, analysis_of, from_setting, setting_of
from geomattn.geometry.quantity_table import find_quantity
from geomattn.geometry.rank import restricted, witness_at
from geomattn.geometry.setting import Parameters
from geomattn.numeric.bounded import BoundedFloats
from geomattn.numeric.functions import function
from geomattn.numeric.jet import Jet
from geomattn.program.constant import exact
from geomattn.progress import progress

LABELS = {
    "scalar_curvature": "scalar curvature R",
    "gaussian_curvature": "Gaussian curvature K",
    "sectional_curvature": "sectional curvature K",
    "kretschmann": "Kretschmann scalar",
}
# The float path is right to 1e-9, so smaller values may be noise; beside large ones they do not show.
_MAY_BE_NOISE = 1e-8
_HIDES_NOISE = 1e-5
_SPOT_CHECKS = 5
_CHUNK = 1024
_BITS = 512


class Sampler:
    """One curvature of one manifold. That of a rank-deficient map is its image's."""

    def __init__(self, manifold: Manifold, quantity: str, parameters: Parameters) -> None:
        if not isinstance(manifold, Manifold):
            raise GeomattnError(
                f"expected a Manifold, but got {manifold!r:.60}. Make one with output_manifold."
            )
        if not isinstance(quantity, str) or quantity not in LABELS:
            raise GeomattnError(f"cannot draw the quantity {quantity!r}. {suggestion(quantity, LABELS)}")
        self.manifold, self.quantity = manifold.subs(parameters), quantity
        self.setting = setting_of(self.manifold)
        self.bounds = FloatDomain(self.setting)
        verdict = self.manifold.flatness()
        self.is_flat = verdict.status == "flat"
        self.by_quadrature = getattr(manifold, "method", None) == "quadrature"
        self.is_reduced = verdict.rank not in (None, manifold.dimension)
        self.kept = (
            analysis_of(self.manifold).rank.witness.kept
            if self.is_reduced
            else tuple(range(manifold.dimension))
        )
        if quantity == "gaussian_curvature" and len(self.kept) != 2:
            find_quantity(quantity, self.setting)

    def __call__(self, points: np.ndarray, plane: tuple[int, ...] = (0, 1)) -> np.ndarray:
        """Values at points of shape (m, n). ``plane`` holds the coordinates of a sectional curvature."""
        values = np.full(len(points), np.nan)
        defined = self._defined(points)
        if self.is_flat:
            values[defined] = 0
        elif defined.any():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", SingularPointWarning)  # the picture shows them
                values[defined] = self._without_noise(points[defined], plane)
        return values

    def image(self, points: np.ndarray) -> np.ndarray:
        """The map's values, of shape (m, outputs)."""
        return self._ingredients(points)[0]

    def _defined(self, points: np.ndarray) -> np.ndarray:
        """Where the formulas are real. The float path would try every precision at each of the others."""
        inside = np.asarray(self.bounds.inside(points).all(axis=1))
        if self.by_quadrature:
            return inside
        defined, is_certain = inside.copy(), np.ones_like(inside)
        if inside.any():
            _, defined[inside], is_certain[inside] = self._ingredients(points[inside])
        for row in progress(np.flatnonzero(~is_certain).tolist(), "points that floats cannot reach"):
            defined[row] = self._is_real_in_balls(points[row])
        return defined

    def _is_real_in_balls(self, point: np.ndarray) -> bool:
        coordinates = (exact(x, "a point") for x in point.tolist())
        values = self.setting.values | dict(zip(self.setting.coordinates, coordinates))
        return witness_at(self.setting, values, _BITS) is not None

    @np.errstate(all="ignore")
    def _ingredients(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The image, where it is defined, and where that is certain: an overflow gives NaN too."""
        arithmetic, source = BoundedFloats(self.setting.values), self.setting.source
        images, real, certain = [], [], []
        for start in range(0, len(points), _CHUNK):
            chunk, arithmetic.arguments = points[start : start + _CHUNK], []
            jets = source.ingredients(Jet.variables(arithmetic, 0, arithmetic.decimals(chunk.T)))
            rows = [np.broadcast_to(jet.reshape(-1).value.value, (jet.size, len(chunk))) for jet in jets]
            good, refused = ~np.isnan(np.concatenate(rows)).any(axis=0), np.zeros(len(chunk), dtype=bool)
            for condition in source.conditions(jets):
                good &= condition.value > condition.radius
                refused |= condition.value <= -condition.radius
            for name, jet in arithmetic.arguments if not good.all() else ():
                if name != "softmax":
                    argument = jet.reshape(-1).value.value
                    refused |= (np.isfinite(argument) & np.isnan(function(name).floats(argument))).any(axis=0)
            images.append(rows[0].T)
            real.append(good)
            certain.append(good | refused)
        return np.concatenate(images), np.concatenate(real), np.concatenate(certain)

    def _without_noise(self, points: np.ndarray, plane: tuple[int, ...]) -> np.ndarray:
        values = self._evaluate(points, plane)
        sizes = np.nan_to_num(np.abs(values))
        small = np.flatnonzero(np.abs(values) < _MAY_BE_NOISE)
        if small.size and not self.by_quadrature:
            ranks = np.unique(np.linspace(0, small.size - 1, _SPOT_CHECKS).astype(int))
            spots = small[np.argsort(sizes[small])[ranks]]
            checked = self._evaluate(points[spots], plane, backend="mpmath", digits=6)
            checked = np.nan_to_num(checked)  # a zero that could not be proved
            if np.allclose(values[spots], checked, rtol=1e-3, atol=0):
                return values
            if checked.any() and sizes.max() < _HIDES_NOISE:
                values[small] = np.nan_to_num(
                    self._evaluate(points[small], plane, backend="mpmath", digits=6)
                )
                return values
        values[small] = 0
        return values

    def _evaluate(self, points: np.ndarray, plane: tuple[int, ...], **options: Any) -> np.ndarray:
        if self.quantity == "sectional_curvature":
            if not set(plane) <= set(self.kept):
                names = ", ".join(str(self.setting.coordinates[axis]) for axis in self.kept)
                raise GeomattnError(f"the map is rank-deficient. Take the plane from its chart: {names}.")
            options["plane"] = np.eye(self.setting.dimension)[np.ix_(plane, self.kept)]
        if not self.is_reduced:
            return self.manifold.lambdify(self.quantity, **options)(points).astype(float)
        # Each value of the redundant coordinates has a chart of its own.
        values = np.full(len(points), np.nan)
        frozen = points.copy()
        frozen[:, self.kept] = 0
        places, groups = np.unique(frozen, axis=0, return_inverse=True)
        for group, place in enumerate(progress(list(places), "charts")):
            fixed = {symbol: exact(x, "at") for symbol, x in zip(self.setting.coordinates, place.tolist())}
            chart, rows = from_setting(restricted(self.setting, self.kept, fixed)), groups.ravel() == group
            if analysis_of(chart).rank.lower == chart.dimension:
                values[rows] = chart.lambdify(self.quantity, **options)(points[rows][:, self.kept])
        return values
