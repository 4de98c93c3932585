"""A quantity of a large map into a flat space, from points to components, on whole arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import sympy

from geomattn.geometry.dense_tensors import FEW_DIMENSIONS, DenseTensors
from geomattn.geometry.maps import ExpressionMap, TracedMap, fixed, followed_by
from geomattn.geometry.metric_sources import Gaussian, Weights
from geomattn.geometry.quantity_table import QUANTITIES, Quantity
from geomattn.geometry.setting import Setting
from geomattn.geometry.symmetry import Index
from geomattn.numeric.dense.noise import trusted
from geomattn.numeric.dense.plan import Plan, coordinates, derivatives
from geomattn.numeric.dense.rules import parts_of
from geomattn.numeric.dense.shadows import Shadowed, Shadows, side_by_side
from geomattn.program.constant import Constant
from geomattn.program.moves import is_symbolic

_ALONG_A_FRAME = ("scalar_curvature", "gaussian_curvature", "sectional_curvature", "kretschmann")


class WholeQuantity:
    """A quantity's independent components at points, with the scales ℓ², g_00, g_11, ..."""

    plan_type = Plan

    def __init__(
        self,
        setting: Setting,
        quantity: Quantity,
        indices: Sequence[Index],
        plane: Constant | None,
        swept: Sequence[sympy.Symbol],
    ) -> None:
        source, n = setting.source, setting.dimension
        image = source.maps[0]
        if isinstance(source, Weights):
            image = followed_by(image, lambda weights: 2 * np.sqrt(weights))
        self.image, *spread = (self.plan_type(each.program) for each in (image, *source.maps[1:]))  # type: ignore[attr-defined]
        self.spread = spread[0] if spread else None
        self.is_precision = isinstance(source, Gaussian) and source.inverted
        self.plane = None
        if plane is not None:
            varies = plane.free_symbols & set(setting.coordinates)
            self.plane = Plan(
                (ExpressionMap(plane.exact, setting.coordinates) if varies else fixed(plane)).program
            )
        self.name, self.dimension, self.swept = quantity.name, n, swept
        self.order = 0 if self.name == "output" else source.order(quantity.order)
        # A kink may show only in a second derivative that a plane leaves out.
        sees_kinks = plane is None or setting.regularity.is_analytic
        self.has_two_passes = self.name in _ALONG_A_FRAME and n > FEW_DIMENSIONS and sees_kinks
        shape = quantity.shape(setting)
        self._places = np.ravel_multi_index(tuple(np.transpose(indices)), shape) if shape else [0]
        count = max(n, 3) if self.has_two_passes and plane else derivatives(n, self.order)
        self.width = max(count * self.image.widest, n**4 if self.name == "kretschmann" else math.prod(shape))

    @staticmethod
    def applies(setting: Setting, quantity: Quantity, swept: Sequence[sympy.Symbol]) -> bool:
        source = setting.source
        if not (isinstance(source, Gaussian | Weights) and quantity is QUANTITIES.get(quantity.name)):
            return False
        if len(source.maps) > 1 and (swept or "o" in quantity.indices):
            return False
        return all(
            isinstance(each, TracedMap) and not any(is_symbolic(step.shape) for step in each.program.steps)
            for each in source.maps
        ) and (quantity.name != "determinant" or setting.dimension <= setting.shapes[0][0])

    def batch(self, arithmetic: Shadows) -> int:
        return 0

    def __call__(self, point: Shadowed) -> tuple[np.ndarray, np.ndarray]:
        n = self.dimension
        if self.swept:
            point.arithmetic.vary({symbol: point[n + i] for i, symbol in enumerate(self.swept)})
        image = _Image(self, point.holding(point.data[..., :n]))
        tensor = getattr(image, self.name)
        results = tensor.reshape(*tensor.shape[:2], -1)[..., self._places]
        size = np.vecdot(image.output, image.output)[..., None]
        if not self.order:
            return results, size
        diagonal = np.vecdot(image.tangents, image.tangents)
        scales = [size + diagonal.sum(axis=-1, keepdims=True) + 1, diagonal]
        # A result that does not need them has no value either where a derivative or the inverse has none.
        scales += [part.sum(axis=(2, 3))[..., None] for part in image.derivatives[1:]]
        if QUANTITIES[self.name].needs_inverse:
            scales.append(image.lengths)
        return results, side_by_side(scales)


class _Image(DenseTensors):
    """The geometry of the image at a chunk of points, which may run the map again along a frame."""

    def __init__(self, whole: WholeQuantity, point: Shadowed) -> None:
        self._whole, self._point = whole, point
        super().__init__(point.arithmetic, whole.dimension, [])
        self.output, self.derivatives = self._jet(1 if whole.has_two_passes else whole.order)

    def _jet(self, order: int, directions: np.ndarray | None = None) -> tuple[np.ndarray, list[np.ndarray]]:
        """μ, and its derivatives in coordinates in which the outputs' metric is the identity."""
        count = self._n if directions is None else directions.shape[2]
        x = coordinates(self._point, order, None if directions is None else directions.swapaxes(1, 2))
        value, *parts = (data.swapaxes(1, 2) for data in parts_of(self._whole.image(x)))
        for degree in range(len(parts) + 1, order + 1):
            parts.append(np.zeros((len(value), 1, derivatives(count, degree), value.shape[-1]), value.dtype))
        if self._whole.spread and order:
            root = self._whitening(self._whole.spread)
            parts = [
                self._noise(part * root) if root.shape[2] == 1 else self._times(part, root) for part in parts
            ]
        return value[:, :, 0], parts

    def _whitening(self, spread: Plan) -> np.ndarray:
        kept, key = self._arithmetic.kept, (spread, "root")
        if key not in kept:
            with self._noise.aside():
                matrix = spread(coordinates(self._point.holding(self._point.data[:, :, :1]), 0)).value
                kept[key] = _root(self._arithmetic, matrix, is_precision=self._whole.is_precision)
        return kept[key]

    def _form_along(self, directions: np.ndarray) -> np.ndarray:
        if not self._whole.has_two_passes:
            return super()._form_along(directions)
        return self._normal(self._jet(2, directions)[1][1])

    def _sum_of_sections(self, directions: np.ndarray) -> np.ndarray:
        if self._arithmetic.careful or not self._whole.has_two_passes or self.output.shape[-1] < 2 * self._n:
            return super()._sum_of_sections(directions)
        # By Pythagoras. It spares the projection, and with many normal directions it seldom cancels.
        second, count = self._jet(2, directions)[1][1], directions.shape[2]
        return self._sections(second, count) - self._sections(self._times(second, self._frame[0].mT), count)

    @property
    def sectional_curvature(self) -> np.ndarray:
        assert self._whole.plane
        plane = self._whole.plane(coordinates(self._point, 0)).value.data[:, 0]
        change = self._gram_schmidt(self._times(plane, self.tangents))[1]
        return self._sum_of_sections(self._times(change, plane))


def _root(arithmetic: Shadows, spread: Shadowed, *, is_precision: bool) -> np.ndarray:
    """W with W Wᵀ = Σ⁻¹, or its diagonal as a row. It has NaN unless Σ is clearly positive definite."""
    if len(spread.shape) == 1:
        return (spread if is_precision else 1 / spread).apply("sqrt").data
    size = spread.shape[0]
    # Elimination takes [L Lᵀ, I] to [Lᵀ, L⁻¹].
    both = side_by_side([spread.data[:, 0], np.eye(size, dtype=arithmetic.dtype)[None, None]])
    for k in range(size):
        pivot = both[:, :, k, k : k + 1]
        both[:, :, k] = row = arithmetic.noise(both[:, :, k] / trusted(np.sqrt(pivot), pivot, pivot[0]))
        update = arithmetic.noise(row[:, :, k + 1 : size, None] * row[:, :, None])
        both[:, :, k + 1 :] = arithmetic.noise(both[:, :, k + 1 :] - update)
    return (np.triu(both[..., :size]) if is_precision else both[..., size:]).mT
