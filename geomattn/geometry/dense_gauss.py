"""The Gauss equation on whole arrays, for the map into a flat space of a large model.

Each array has the axes (copies, points, ...) of `numeric/dense`, and each step puts noise into its shadows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
import sympy

from geomattn.geometry.maps import ExpressionMap, TracedMap, fixed, followed_by
from geomattn.geometry.metric_sources import Gaussian, Weights
from geomattn.geometry.quantity_table import QUANTITIES, Quantity
from geomattn.geometry.setting import Setting
from geomattn.geometry.symmetry import Index
from geomattn.lazy import lazy
from geomattn.numeric.dense.noise import summing, trusted
from geomattn.numeric.dense.plan import Plan, coordinates, derivatives
from geomattn.numeric.dense.rules import parts_of
from geomattn.numeric.dense.shadows import Shadowed, Shadows, side_by_side
from geomattn.program.constant import Constant
from geomattn.program.moves import is_symbolic

# In more dimensions LAPACK finds the frame, and a second pass along it is cheaper than a change of basis.
_FEW_DIMENSIONS = 4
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
        self.has_two_passes = self.name in _ALONG_A_FRAME and n > _FEW_DIMENSIONS and sees_kinks
        shape = quantity.shape(setting)
        self._places = np.ravel_multi_index(tuple(np.transpose(indices)), shape) if shape else [0]
        count = max(n, 3) if self.has_two_passes and plane else derivatives(n, self.order)
        widest = max(math.prod(step.shape) for step in (*self.image.steps, self.image.program.output))
        self.width = max(count * widest, n**4 if self.name == "kretschmann" else math.prod(shape))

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


class _Image:
    """The geometry of the image at a chunk of points. Each quantity is the attribute of its name."""

    def __init__(self, whole: WholeQuantity, point: Shadowed) -> None:
        self._whole, self._point = whole, point
        self._arithmetic, self._noise, self._n = point.arithmetic, point.arithmetic.noise, whole.dimension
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

    def _times(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return self._noise(left @ right, summing(left.shape[-1]), may_underflow=self._arithmetic.has_small)

    def _inner(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return self._noise(np.vecdot(left, right), summing(left.shape[-1]))

    def _on_first_index(self, matrix: np.ndarray, tensor: np.ndarray) -> np.ndarray:
        product = self._times(matrix, tensor.reshape(*tensor.shape[:3], -1))
        return product.reshape(product.shape[:3] + tensor.shape[3:])

    # The frame

    @property
    def tangents(self) -> np.ndarray:
        return self.derivatives[0]

    @lazy
    def _frame(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Orthonormal rows Q, the F with Q = F J, and each tangent's distance from those before it."""
        if self._n > _FEW_DIMENSIONS and not self._arithmetic.careful:
            sizes = np.sqrt(self.metric.diagonal(axis1=2, axis2=3))[:, :, None]
            try:
                root = np.linalg.cholesky(self._noise(self.metric / (sizes * sizes.mT)))
                change = self._noise(np.linalg.inv(root) / sizes)
            except np.linalg.LinAlgError:
                return self._gram_schmidt(self.tangents)
            lengths = root.diagonal(axis1=2, axis2=3) * sizes[:, :, 0]
            return self._times(change, self.tangents), change, trusted(lengths, lengths, lengths[0])
        return self._gram_schmidt(self.tangents)

    def _gram_schmidt(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """QR in any precision. A second projection leaves the rows orthogonal to the last digit."""
        count, size = rows.shape[2:]
        identity = np.eye(count, dtype=rows.dtype)[None, None]
        both, lengths = side_by_side([rows, identity]), np.empty(rows.shape[:3], rows.dtype)
        for a in range(count):
            row, done = both[:, :, a : a + 1], both[:, :, :a]
            for _ in range(1 + self._arithmetic.careful if a else 0):
                row = self._noise(row - self._inner(done[..., :size], row[..., :size])[:, :, None] @ done)
            square = self._inner(row[..., :size], row[..., :size])
            lengths[:, :, a : a + 1] = length = trusted(np.sqrt(square), square, square[0])
            both[:, :, a : a + 1] = self._noise(row / length[..., None])
        return both[..., :size], both[..., size:], lengths

    @property
    def lengths(self) -> np.ndarray:
        return self._frame[2]

    def _normal(self, vectors: np.ndarray) -> np.ndarray:
        frame = self._frame[0]
        along = self._times(vectors, frame.mT) @ frame
        return self._noise(np.subtract(vectors, along, out=along))

    def _form_along(self, directions: np.ndarray) -> np.ndarray:
        """II(x_a, x_b) for a ≤ b."""
        if self._whole.has_two_passes:
            return self._normal(self._jet(2, directions)[1][1])
        (a, b), (c, d) = _pairs(directions.shape[2]), _pairs(self._n)
        left, right = directions[:, :, a], directions[:, :, b]
        weights = self._noise(left[..., c] * right[..., d]) + self._noise(
            left[..., d] * right[..., c] * (c != d)
        )
        return self._times(weights, self._form)

    @lazy
    def _form(self) -> np.ndarray:
        return self._normal(self.derivatives[1])

    # The quantities

    @property
    def jacobian(self) -> np.ndarray:
        return self.tangents.mT

    @lazy
    def metric(self) -> np.ndarray:
        return self._times(self.tangents, self.tangents.mT)

    @property
    def determinant(self) -> np.ndarray:
        return self._noise((self.lengths**2).prod(axis=-1), summing(self._n))

    @lazy
    def inverse_metric(self) -> np.ndarray:
        return self._times(self._frame[1].mT, self._frame[1])

    @property
    def christoffel_first_kind(self) -> np.ndarray:
        return self._times(self.tangents, self.derivatives[1].mT)[..., _places(self._n)]

    @property
    def christoffel(self) -> np.ndarray:
        frame, change, _ = self._frame
        return self._times(change.mT, self._times(frame, self.derivatives[1].mT))[..., _places(self._n)]

    @lazy
    def second_fundamental_form(self) -> np.ndarray:
        return self._form[:, :, _places(self._n)]

    @lazy
    def _half_turned(self) -> np.ndarray:
        """II(e_a, ∂_b), for the orthonormal frame e."""
        return self._on_first_index(self._frame[1], self.second_fundamental_form)

    @lazy
    def mean_curvature(self) -> np.ndarray:
        form, change = self._half_turned, self._frame[1]
        rows = form.reshape(*form.shape[:2], self._n**2, -1)
        return self._times(change.reshape(*change.shape[:2], 1, -1), rows)[:, :, 0] / self._n

    def _gauss(self, form: np.ndarray) -> np.ndarray:
        """R_abcd = ⟨II_ac, II_bd⟩ − ⟨II_ad, II_bc⟩"""
        places = _places(self._n)
        products = self._times(form, form.mT)[:, :, places[:, None, :, None], places[None, :, None, :]]
        return self._noise(products - products.mT)

    @lazy
    def riemann_lowered(self) -> np.ndarray:
        return self._gauss(self._form)

    def _raised(self, tensor: np.ndarray) -> np.ndarray:
        change = self._frame[1]
        return self._on_first_index(change.mT, self._on_first_index(change, tensor))

    @property
    def riemann(self) -> np.ndarray:
        return self._raised(self.riemann_lowered)

    @lazy
    def ricci(self) -> np.ndarray:
        """⟨tr II, II_bd⟩ − Σ ⟨II(e_a, ∂_b), II(e_a, ∂_d)⟩, which cancels more than Riemann's trace does."""
        if self._n <= _FEW_DIMENSIONS:
            return self._noise(self.riemann.trace(axis1=2, axis2=4))
        rows = self._half_turned.swapaxes(2, 3).reshape(*self._half_turned.shape[:3], -1)
        trace = self.mean_curvature[:, :, None, None] * self._n
        return self._noise(self._inner(self.second_fundamental_form, trace) - self._times(rows, rows.mT))

    def _sum_of_sections(self, directions: np.ndarray) -> np.ndarray:
        """Σ ⟨II_aa, II_bb⟩ − |II_ab|² over a < b, for orthonormal directions."""
        count = directions.shape[2]
        if self._arithmetic.careful or not self._whole.has_two_passes or self.output.shape[-1] < 2 * self._n:
            return self._sections(self._form_along(directions), count)
        # By Pythagoras. It spares the projection, and with many normal directions it seldom cancels.
        second = self._jet(2, directions)[1][1]
        return self._sections(second, count) - self._sections(self._times(second, self._frame[0].mT), count)

    def _sections(self, form: np.ndarray, count: int) -> np.ndarray:
        a, b = _pairs(count)
        straight = form[:, :, a == b]
        earlier = self._times(np.tri(count, k=-1, dtype=form.dtype), straight)
        mixed = self._inner(form, form)[:, :, a != b].sum(axis=-1)
        return self._noise(self._inner(straight, earlier).sum(axis=-1)) - self._noise(mixed)

    @lazy
    def gaussian_curvature(self) -> np.ndarray:
        return self._sum_of_sections(self._frame[1])

    @property
    def scalar_curvature(self) -> np.ndarray:
        return 2 * self.gaussian_curvature

    @property
    def sectional_curvature(self) -> np.ndarray:
        assert self._whole.plane
        plane = self._whole.plane(coordinates(self._point, 0)).value.data[:, 0]
        change = self._gram_schmidt(self._times(plane, self.tangents))[1]
        return self._sum_of_sections(self._times(change, plane))

    @property
    def kretschmann(self) -> np.ndarray:
        tensor = self._gauss(self._form_along(self._frame[1]))
        entries = tensor.reshape(*tensor.shape[:2], -1)
        return self._inner(entries, entries)

    def _less_scalar(self, divisor: int) -> np.ndarray:
        part = self._noise(self.metric * self.scalar_curvature[..., None, None] / divisor)
        return self._noise(self.ricci - part)

    @property
    def einstein(self) -> np.ndarray:
        return self._less_scalar(2) if self._n > 2 else np.zeros_like(self.metric)

    @property
    def schouten(self) -> np.ndarray:
        return self._less_scalar(2 * self._n - 2) / (self._n - 2)

    @property
    def weyl(self) -> np.ndarray:
        if self._n <= 3:
            return np.zeros_like(self.riemann_lowered)
        product = self._noise(self.metric[:, :, :, None, :, None] * self.schouten[:, :, None, :, None, :])
        product = product - product.mT
        return self._raised(self._noise(self.riemann_lowered - product + product.swapaxes(2, 3)))


@cache
def _pairs(n: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(n)


@cache
def _places(n: int) -> np.ndarray:
    """Where ∂_a∂_b lies among the second derivatives."""
    (a, b), places = _pairs(n), np.empty((n, n), int)
    places[a, b] = places[b, a] = np.arange(len(a))
    return places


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
