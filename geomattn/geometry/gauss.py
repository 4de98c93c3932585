"""The geometry of a map into a flat space: curvature from the map's 2-jet, by the Gauss equation."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

from geomattn.exact.elimination import Scalar, determinant, minors, without
from geomattn.geometry.algebra import Algebra, divide, is_zero
from geomattn.geometry.curvature import DETERMINANT_UP_TO, Geometry
from geomattn.geometry.symmetry import components, riemann_symmetry, symmetric
from geomattn.lazy import lazy

# A vector or matrix of scalars, in whatever container their arithmetic uses.
Array = Any

_CROSS_PRODUCT_UP_TO = 3


class MapGeometry(Geometry):
    """The geometry of a metric that comes from a map μ, with that map's values and derivatives."""

    def __init__(
        self, dimension: int, algebra: Algebra, entry: Callable[[int, int], Scalar], image: Array
    ) -> None:
        super().__init__(dimension, algebra, entry)
        self._image = image

    @components(symmetric(0, 1))
    def _image_function(self, *by: int) -> Array:
        return self.algebra.partial(self._image_function(*by[:-1]), by[-1]) if by else self._image

    @components(symmetric(0, 1))
    def derivative(self, *by: int) -> Array:
        """μ, ∂_a μ or ∂_a∂_b μ, as a vector."""
        return self.algebra.value(self._image_function(*by))

    def output(self, i: int) -> Scalar:
        return self.derivative()[i]

    def jacobian(self, i: int, a: int) -> Scalar:
        return self.derivative(a)[i]


class Embedding(MapGeometry):
    """The geometry that a map μ, its ``image``, inherits from a flat space.

    ``precision`` is that space's metric Σ⁻¹ as a matrix or its diagonal, or None for the identity.
    """

    def __init__(self, dimension: int, algebra: Algebra, image: Array, precision: Array = None) -> None:
        super().__init__(dimension, algebra, lambda a, b: None, image)
        self._precision = None if precision is None else algebra.value(precision)
        self.outputs = image.shape[0]
        # A hypersurface has one normal, the cross product, which needs no division.
        self._has_one_normal = (
            precision is None and 2 <= self.outputs - 1 == dimension <= _CROSS_PRODUCT_UP_TO
        )

    def _lowered(self, vector: Array) -> Array:
        if self._precision is None:
            return vector
        return self._precision @ vector if len(self._precision.shape) == 2 else vector * self._precision

    def inner(self, left: Array, right: Array) -> Scalar:
        """⟨left, right⟩ = leftᵀ Σ⁻¹ right"""
        return self.algebra.tidy(self.algebra.inner(left, self._lowered(right)))

    @components()
    def squared_length(self) -> Scalar:
        return self.inner(self.derivative(), self.derivative())

    @components(symmetric(0, 1))
    def metric(self, a: int, b: int) -> Scalar:
        """g_ab = ⟨∂_a μ, ∂_b μ⟩"""
        return self.inner(self.derivative(a), self.derivative(b))

    @components(symmetric(1, 2))
    def christoffel_first_kind(self, a: int, b: int, c: int) -> Scalar:
        """Γ_abc = ⟨∂_a μ, ∂_b∂_c μ⟩"""
        return self.inner(self.derivative(a), self.derivative(b, c))

    @components()
    def determinant(self) -> Scalar:
        if self._has_one_normal:
            return self.dot(zip(self.normal, self.normal))
        if self.algebra.is_exact or self.dimension > self.outputs:
            return super().determinant()
        product = 1
        for _, squared_length in self._frame:
            product = squared_length * product
        return product

    def degeneracy(self) -> Scalar:
        if self.dimension <= DETERMINANT_UP_TO:
            return super().degeneracy()
        return sum(abs(divide(1, squared_length)) for _, squared_length in self._frame)

    @components(riemann_symmetry)
    def riemann_lowered(self, a: int, b: int, c: int, d: int) -> Scalar:
        """R_abcd = ⟨II_ac, II_bd⟩ − ⟨II_ad, II_bc⟩"""
        if self._has_one_normal:
            h = self.normal_component
            return self.algebra.tidy(
                divide(self.dot([(h(a, c), h(b, d)), (-h(a, d), h(b, c))]), self.determinant())
            )
        if self.algebra.is_exact and self.dimension == 2 and not is_zero(self.metric(0, 1)):
            return self._surface_riemann()
        if self.algebra.is_exact:
            # The same, with the projections multiplied out: smaller polynomials, but it cancels in floats.
            return super().riemann_lowered(a, b, c, d)
        return self._gauss(self.normal_part, a, b, c, d)

    def _surface_riemann(self) -> Scalar:
        """R_0101, with the adjugate of g in place of its inverse, so that it divides once."""
        g, first = self.metric, self.christoffel_first_kind

        def raised(e: int, b: int, c: int) -> Scalar:
            return self.dot([(g(1 - e, 1 - e), first(e, b, c)), (-g(0, 1), first(1 - e, b, c))])

        pairs = [(self.second_derivatives(0, 1, 0, 1), self.determinant())]
        for e in self.axes:
            pairs += [(first(e, 0, 1), raised(e, 0, 1)), (-first(e, 0, 0), raised(e, 1, 1))]
        return self.algebra.tidy(divide(self.dot(pairs), self.determinant()))

    def second_derivatives(self, a: int, b: int, c: int, d: int) -> Scalar:
        return self._gauss(self.derivative, a, b, c, d)

    def _gauss(self, form: Callable[[int, int], Array], a: int, b: int, c: int, d: int) -> Scalar:
        return self.inner(form(a, c), form(b, d)) - self.inner(form(a, d), form(b, c))

    @components()
    def scalar_curvature(self) -> Scalar:
        if self.algebra.is_exact or self.dimension <= 3:
            return super().scalar_curvature()
        # |tr II|² − |II|² takes n³ vector operations, where Riemann has n⁴ components.
        shape = self._shape_operator
        terms = [
            self.inner(shape(a, a), shape(b, b)) - self.inner(shape(a, b), shape(b, a))
            for a, b in self.planes
        ]
        return self.dot((term, 2) for term in terms)

    def sectional_curvature(self, x: Sequence[Scalar], y: Sequence[Scalar]) -> Scalar:
        if self.algebra.is_exact or self.dimension <= 3:
            return super().sectional_curvature(x, y)

        # Three normal vectors are enough, where Riemann has n⁴ components.
        def along(vector: Sequence[Scalar], of: Callable[[int], Array]) -> Array:
            return reduce(operator.add, (of(a) * vector[a] for a in self.axes if not is_zero(vector[a])))

        def form(left: Sequence[Scalar], right: Sequence[Scalar]) -> Array:
            second = along(left, lambda a: along(right, lambda b: self.derivative(a, b)))
            return self._perpendicular(second, self._frame)

        inner, mixed, s, t = self.inner, form(x, y), along(x, self.derivative), along(y, self.derivative)
        bending = inner(form(x, x), form(y, y)) - inner(mixed, mixed)
        return divide(bending, inner(s, s) * inner(t, t) - inner(s, t) * inner(s, t))

    @lazy
    def normal(self) -> list[Scalar]:
        minor = minors([[self.jacobian(i, a) for i in range(self.outputs)] for a in self.axes], self.algebra)
        return [minor(tuple(self.axes), without(self.outputs, i)) * (-1) ** i for i in range(self.outputs)]

    @components(symmetric(0, 1))
    def normal_component(self, a: int, b: int) -> Scalar:
        return self.dot((self.normal[i], self.derivative(a, b)[i]) for i in range(self.outputs))

    @lazy
    def _frame(self) -> list[tuple[Array, Scalar]]:
        """Orthogonal tangent vectors, with their squared lengths: Gram-Schmidt, which needs no root."""
        frame: list[tuple[Array, Scalar]] = []
        for a in self.axes:
            vector = self._perpendicular(self.derivative(a), frame)
            frame.append((vector, self.inner(vector, vector)))
        return frame

    def _perpendicular(self, vector: Array, frame: list[tuple[Array, Scalar]]) -> Array:
        for direction, squared_length in frame:
            vector = vector - direction * divide(self.inner(direction, vector), squared_length)
        return vector

    @components(symmetric(0, 1))
    def normal_part(self, a: int, b: int) -> Array:
        """II_ab = ∂_a∂_b μ − Γ^c_ab ∂_c μ"""
        if not self.algebra.is_exact:
            return self._perpendicular(self.derivative(a, b), self._frame)
        vector = self.derivative(a, b)
        for c in self.axes:
            vector = vector - self.derivative(c) * self.christoffel(c, a, b)
        return vector

    @components()
    def _shape_operator(self, a: int, b: int) -> Array:
        """II^a_b, as a vector."""
        raised = [(c, g) for c in self.axes if not is_zero(g := self.inverse_metric(a, c))]
        terms = [self.normal_part(c, b) * g for c, g in raised]
        return sum(terms[1:], terms[0])

    def second_fundamental_form(self, a: int, b: int, i: int) -> Scalar:
        if self._has_one_normal:
            return self.algebra.tidy(divide(self.normal_component(a, b) * self.normal[i], self.determinant()))
        return self.algebra.tidy(self.normal_part(a, b)[i])

    def normal_form(self, vector: Sequence[Scalar] | None) -> tuple[Callable[[int, int], Scalar], Scalar]:
        """⟨II_ab, v⟩, and ⟨v, v⟩ for the normal part of v. On a hypersurface v may be left out."""
        precision: Array = self._precision
        outputs = range(self.outputs)
        is_full = precision is not None and len(precision.shape) == 2
        rows = [[precision[i, j] for j in outputs] for i in outputs] if is_full else []
        diagonal = [1 if precision is None else precision[i] for i in outputs if not is_full]
        if vector is None:
            # The cross product is a covector, of squared length det g · det Σ.
            lowered = [entry * (-1) ** self.dimension for entry in self.normal]
            scale = determinant(rows, self.algebra) if is_full else reduce(operator.mul, diagonal)
            squared_length = divide(self.determinant(), scale)
        else:
            lowered = [self.dot(zip(row, vector)) for row in rows] or [*map(operator.mul, diagonal, vector)]
            along = [self.dot((lowered[i], self.jacobian(i, a)) for i in outputs) for a in self.axes]
            tangential = ((-along[a], self.raised(a, along.__getitem__)) for a in self.axes)
            squared_length = self.dot([*zip(lowered, vector), *tangential])

        @cache
        def form(a: int, b: int) -> Scalar:
            second = self.derivative(a, b) if vector is None else self.normal_part(a, b)
            return self.dot((lowered[i], second[i]) for i in outputs)

        return form, squared_length

    def mean_curvature(self, i: int) -> Scalar:
        """H = g^ab II_ab / n"""
        trace = self.dot(
            (g * (1 + (a < b)), self.second_fundamental_form(a, b, i))
            for a, b in itertools.combinations_with_replacement(self.axes, 2)
            if not is_zero(g := self.inverse_metric(a, b))
        )
        return 0 if is_zero(trace) else trace / self.dimension
