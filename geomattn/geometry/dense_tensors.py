"""The Gauss equation on whole arrays.

Each array has the axes (copies, points, ...) of `numeric/dense`, and each step puts noise into its shadows.
"""

from __future__ import annotations

import itertools
from functools import cache, partial

import numpy as np

from geomattn.geometry.algebra import Algebra
from geomattn.geometry.gauss import Embedding
from geomattn.geometry.quantity_table import QUANTITIES
from geomattn.lazy import lazy
from geomattn.numeric.dense.noise import summing, trusted
from geomattn.numeric.dense.shadows import Shadowed, Shadows, side_by_side
from geomattn.numeric.jet import Jet

# In more dimensions LAPACK finds the frame, and a second pass along it is cheaper than a change of basis.
FEW_DIMENSIONS = 4


class DenseTensors:
    """Each quantity of a map, as the attribute of its name.

    ``derivatives`` are the map's first and second, as rows, in a space whose metric is the identity.
    """

    def __init__(self, arithmetic: Shadows, dimension: int, derivatives: list[np.ndarray]) -> None:
        self._arithmetic, self._noise, self._n = arithmetic, arithmetic.noise, dimension
        self.derivatives = derivatives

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
        if self._n > FEW_DIMENSIONS and not self._arithmetic.careful:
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
        if self._n <= FEW_DIMENSIONS:
            return self._noise(self.riemann.trace(axis1=2, axis2=4))
        rows = self._half_turned.swapaxes(2, 3).reshape(*self._half_turned.shape[:3], -1)
        trace = self.mean_curvature[:, :, None, None] * self._n
        return self._noise(self._inner(self.second_fundamental_form, trace) - self._times(rows, rows.mT))

    def _sum_of_sections(self, directions: np.ndarray) -> np.ndarray:
        """Σ ⟨II_aa, II_bb⟩ − |II_ab|² over a < b, for orthonormal directions."""
        return self._sections(self._form_along(directions), directions.shape[2])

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


class DenseEmbedding(Embedding):
    """For a user's tensor, which asks for components one by one: each is picked from a whole array."""

    def __init__(self, dimension: int, arithmetic: Shadows, image: Jet) -> None:
        super().__init__(dimension, Algebra(), image)
        degrees = range(1, min(image.order, 2) + 1)
        keys = [itertools.combinations_with_replacement(self.axes, degree) for degree in degrees]
        rows = [np.broadcast_arrays(*(image.derivative(*key).data[:, 0] for key in each)) for each in keys]
        self._arithmetic = arithmetic
        self._tensors = tensors = DenseTensors(arithmetic, dimension, [np.stack(each, 2) for each in rows])

        @cache
        def whole(name: str) -> Shadowed:
            return arithmetic.array(Shadowed(arithmetic, getattr(tensors, name)[:, None]))

        def component(name: str, *index: int) -> Shadowed | int:
            return whole(name)[index] if QUANTITIES[name].symmetry(index)[0] else 0

        for name in set(QUANTITIES) - {"output", "sectional_curvature"}:
            setattr(self, name, partial(component, name))

    def degeneracy(self) -> Shadowed:
        return Shadowed(self._arithmetic, (1 / self._tensors.lengths).sum(axis=-1)[:, None])
