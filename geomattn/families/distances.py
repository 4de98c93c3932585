"""Closed-form geodesic distances, for metrics that are exactly those of a known space."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, product

import sympy

from geomattn.errors import GeomattnError, NoClosedFormError
from geomattn.exact import Field
from geomattn.exact.zero import vanishes
from geomattn.families.arc_length import arc_length, measures
from geomattn.families.field_algebra import determinant, inverse_and_minors, lowest_terms
from geomattn.families.region import NoStructure, Region
from geomattn.families.segments import may_vanish_between, singularities
from geomattn.geometry.substitution import ExactPoint

# From two points, each with the values of any parameters, to their distance.
Distance = Callable[[ExactPoint, ExactPoint], sympy.Expr]


@dataclass(frozen=True)
class Space:
    """A metric, and the probabilities of the outcomes where there are finitely many."""

    metric: sympy.Matrix
    coordinates: Sequence[sympy.Symbol]
    region: Region
    probabilities: Sequence[sympy.Expr] = ()

    def constants(self, expressions: Sequence[sympy.Expr]) -> list[sympy.Expr] | None:
        """The expressions in lowest terms, if none of them depends on the coordinates."""
        reduced = lowest_terms(expressions)
        return None if any(expr.has(*self.coordinates) for expr in reduced) else reduced

    def multiple_of(self, entry: Callable[[int, int], sympy.Expr]) -> sympy.Expr | None:
        """The constant c, if the metric is c times the one with these entries."""
        if vanishes(entry(0, 0), undecided=True):
            return None
        scale = self.constants([self.metric[0, 0] / entry(0, 0)])
        if scale is None:
            return None
        pairs = combinations_with_replacement(range(len(self.coordinates)), 2)
        gaps = [self.metric[a, b] - scale[0] * entry(a, b) for a, b in pairs]
        field = Field([], gaps, order=0)
        return scale[0] if all(field.element(gap).is_zero for gap in gaps) else None

    def avoiding(self, distance: Distance, zeros: Sequence[sympy.Expr]) -> Distance:
        """A formula that holds between two points if none of these is zero on the segment that joins them."""
        factors = dict.fromkeys(factor for zero in zeros for factor in self.region.unproved_factors(zero))

        def checked(p: ExactPoint, q: ExactPoint) -> sympy.Expr:
            for factor in factors:
                if may_vanish_between(factor, p, q, self.region):
                    raise NoClosedFormError(
                        f"the formula for this distance does not hold across {factor} = 0, where it or the "
                        "family is singular, and p and q could not be shown to lie on one side of that. Give "
                        "numbers on one side, or keep to one with domain or the symbols' assumptions."
                    )
            return distance(p, q)

        return checked


def find_distance(space: Space) -> Distance:
    for recognise in (_euclidean, _product, _sphere, _half_plane, _covariances, _line):
        distance = recognise(space)
        if distance is not None:
            return distance
    raise NoStructure


def _gap(exprs: Sequence[sympy.Expr], p: ExactPoint, q: ExactPoint) -> sympy.Matrix:
    return sympy.Matrix([expr.xreplace(q) - expr.xreplace(p) for expr in exprs])


def _euclidean(space: Space) -> Distance | None:
    if space.metric.has(*space.coordinates):
        return None

    def distance(p: ExactPoint, q: ExactPoint) -> sympy.Expr:
        gap = _gap(space.coordinates, p, q)
        return sympy.sqrt(gap.dot(space.metric.xreplace(p) * gap))

    return distance


def _product(space: Space) -> Distance | None:
    """Independent blocks, by Pythagoras."""
    metric, coordinates = space.metric, space.coordinates
    axes = range(len(coordinates))
    links = [(a, b) for a in axes for b in axes if metric[a, b] != 0 or metric[a, :].has(coordinates[b])]
    blocks = [sorted(block) for block in sympy.utilities.iterables.connected_components((axes, links))]
    if len(blocks) == 1:
        return None
    parts = [
        find_distance(
            replace(space, metric=metric[b, b], coordinates=[coordinates[a] for a in b], probabilities=())
        )
        for b in blocks
    ]
    return lambda p, q: sympy.sqrt(sympy.Add(*(part(p, q) ** 2 for part in parts)))


def _sphere(space: Space) -> Distance | None:
    """c Σ dp²/p on a whole simplex is a sphere of radius 2√c, through p ↦ √p."""
    coordinates = space.coordinates
    exponentials = [*map(sympy.exp, coordinates), sympy.S.One]
    for masses in (
        space.probabilities,
        [*coordinates, 1 - sympy.Add(*coordinates)],
        [term / sympy.Add(*exponentials) for term in exponentials],
    ):
        if len(masses) == len(coordinates) + 1 and (distance := _on_simplex(space, masses)):
            if masses is not space.probabilities:
                return distance
            # Any other chart may fold over, or pass a face of the simplex.
            jacobian = determinant([[mass.diff(x) for x in coordinates] for mass in masses[:-1]])
            return space.avoiding(distance, [*masses, jacobian, *singularities(sympy.Tuple(*masses))])
    return None


def _on_simplex(space: Space, masses: Sequence[sympy.Expr]) -> Distance | None:
    x = space.coordinates
    scale = space.multiple_of(lambda a, b: sympy.Add(*(p.diff(x[a]) * p.diff(x[b]) / p for p in masses)))
    if scale is None:
        return None

    def distance(p: ExactPoint, q: ExactPoint) -> sympy.Expr:
        overlap = sympy.Add(*(sympy.sqrt(mass.xreplace(p) * mass.xreplace(q)) for mass in masses))
        return 2 * sympy.sqrt(scale.xreplace(p)) * sympy.acos(overlap)

    return distance


def _half_plane(space: Space) -> Distance | None:
    """(a dm² + 2c dm ds + b ds²)/s² is hyperbolic, with curvature −1/r² where r² = b − c²/a.

    The scale s may be given as a variance, a precision, a rate or a logarithm, and m as its exponential.
    """
    if len(space.coordinates) != 2:
        return None
    for i, j in ((0, 1), (1, 0)):
        x, y = space.coordinates[i], space.coordinates[j]
        positive = [space.region.ranges[symbol][0].is_nonnegative for symbol in (x, y)]
        locations = [x, sympy.log(x)] if positive[0] else [x]
        powers = [y, sympy.sqrt(y), 1 / y, 1 / sympy.sqrt(y)] if positive[1] else []
        for m, s in product(locations, [*powers, sympy.exp(y), sympy.exp(y / 2)]):
            dm, ds = m.diff(x) / s, s.diff(y) / s
            metric = space.metric
            entries = space.constants([metric[i, i] / dm**2, metric[j, j] / ds**2, metric[i, j] / (dm * ds)])
            if entries and not vanishes(entries[0] * entries[1] - entries[2] ** 2, undecided=True):
                return _hyperbolic(m, s, *entries)
    return None


def _hyperbolic(m: sympy.Expr, s: sympy.Expr, a: sympy.Expr, b: sympy.Expr, c: sympy.Expr) -> Distance:
    (radius_squared,) = lowest_terms([b - c**2 / a])

    def distance(p: ExactPoint, q: ExactPoint) -> sympy.Expr:
        dm, ds = _gap([m, s], p, q)
        ratios = [(entry / radius_squared).xreplace(p) for entry in (a, b, c)]
        chord = ratios[0] * dm**2 + ratios[1] * ds**2 + 2 * ratios[2] * dm * ds
        angle = sympy.asinh(sympy.sqrt(chord / (4 * s.xreplace(p) * s.xreplace(q))))
        return 2 * sympy.sqrt(radius_squared.xreplace(p)) * angle

    return distance


def symmetric_matrix(entries: Sequence[sympy.Expr]) -> sympy.Matrix:
    """The symmetric matrix whose upper triangle, row by row, is ``entries``."""
    n = math.isqrt(2 * len(entries))
    upper = dict(zip(combinations_with_replacement(range(n), 2), entries))
    return sympy.Matrix(n, n, lambda i, j: upper[min(i, j), max(i, j)])


def _covariances(space: Space) -> Distance | None:
    """c tr(S⁻¹dS S⁻¹dS) on positive matrices gives √(c Σ log² λ_i), with λ the eigenvalues of S⁻¹S′."""
    x, n = space.coordinates, math.isqrt(2 * len(space.coordinates))
    if n * (n + 1) != 2 * len(x) or not all(space.metric.has(symbol) for symbol in x):
        return None
    matrix = symmetric_matrix(x)
    inverse = sympy.Matrix(inverse_and_minors(matrix.tolist())[0])
    minors = [matrix[:k, :k].det(method="laplace").expand() for k in range(1, n + 1)]
    slopes = [inverse * matrix.diff(symbol) for symbol in x]
    scale = space.multiple_of(lambda a, b: sympy.Add(*slopes[a].multiply_elementwise(slopes[b].T)))
    if scale is None:
        return None

    def distance(p: ExactPoint, q: ExactPoint) -> sympy.Expr:
        pencil = (inverse.xreplace(p) * matrix.xreplace(q)).charpoly()
        if n <= 2:
            eigenvalues = sympy.roots(pencil, multiple=True)
        elif pencil.domain.is_QQ or pencil.domain.is_ZZ:
            eigenvalues = pencil.real_roots()
        else:
            raise GeomattnError(
                f"the distance between {n} × {n} covariances goes through the roots of a polynomial, so it "
                "needs rational points. Give numbers for p and q."
            )
        return sympy.sqrt(scale.xreplace(p) * sympy.Add(*(sympy.log(value) ** 2 for value in eigenvalues)))

    # The definite matrices of one sign form a convex set.
    for sign in (1, -1):
        if all(space.region.is_known_positive(sign**k * minor) for k, minor in enumerate(minors, 1)):
            return distance
    return space.avoiding(distance, minors[-1:])


def _line(space: Space) -> Distance | None:
    """In one dimension the distance is |∫ √g|."""
    if len(space.coordinates) != 1:
        return None
    (x,), metric, region = space.coordinates, space.metric[0, 0], space.region
    length = arc_length(metric, x, region)
    if length is None:
        return None

    def distance(p: ExactPoint, q: ExactPoint) -> sympy.Expr:
        if not length.xreplace(p).free_symbols and not measures(length, metric, x, p):
            raise NoClosedFormError(
                "the formula that was found for this distance fails at p. Use `distance`."
            )
        return sympy.Abs(_gap([length], p, q)[0])

    # At a zero of g whose order is a multiple of four, √g is smooth and keeps its sign.
    zeros = [base for base, power in region.unproved_factors(metric).items() if power % 4 != 0]
    limits = [condition for condition in region.conditions if condition.has(x)]
    return space.avoiding(distance, [*zeros, *limits, *singularities(sympy.Tuple(metric, length))])
