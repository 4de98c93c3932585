"""The exact routes to the moments of the scores s_a = ∂_a log p, and to the KL divergence."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations_with_replacement, product
from typing import Protocol

import sympy

from geomattn.exact import Element, Field
from geomattn.exact.zero import vanishes
from geomattn.families.density import Density, check_mass
from geomattn.families.field_algebra import solve
from geomattn.families.known_integrals import KnownPiece
from geomattn.families.monomials import Monomial, exponentiate, multiplied
from geomattn.families.region import NoStructure, Region
from geomattn.families.substitutions import recognise
from geomattn.families.sympy_limit import within_steps
from geomattn.lazy import lazy, without_caches

# The entries of a symmetric tensor at its sorted indices.
Components = dict[tuple[int, ...], sympy.Expr]
Primed = Mapping[sympy.Symbol, sympy.Symbol]

_MOST_STEPS = 300_000


class Model(Protocol):
    """Both methods cut ``region`` down to where their result holds, or raise `NoStructure`."""

    method: str

    def score_moments(self, order: int, region: Region, work_limit: float) -> Components:
        """E[s_a s_b] for order 2, E[s_a s_b s_c] for order 3."""

    def divergence(self, primed: Primed, region: Region) -> sympy.Expr:
        """KL(p ‖ q), where q has the primed coordinates."""


def sorted_indices(dimension: int, order: int) -> Iterator[tuple[int, ...]]:
    return combinations_with_replacement(range(dimension), order)


class Finite:
    """Finitely many outcomes: E[s_a s_b] = Σ ∂_a p ∂_b p / p."""

    method = "finite sum"

    def __init__(self, probabilities: Sequence[sympy.Expr], coordinates: Sequence[sympy.Symbol]) -> None:
        self.probabilities, self._coordinates = [p for p in probabilities if not vanishes(p)], coordinates

    def score_moments(self, order: int, region: Region, work_limit: float) -> Components:
        field = Field(self._coordinates, self.probabilities, order=1, work_limit=work_limit)
        field.stage = "moments of the scores"
        masses = [field.element(p) for p in self.probabilities]
        scores = [[p.diff(a) / p for a in range(len(self._coordinates))] for p in masses]
        return {
            index: field.dot(masses, [math.prod(s[a] for a in index) for s in scores]).to_sympy()
            for index in sorted_indices(len(self._coordinates), order)
        }

    def divergence(self, primed: Primed, region: Region) -> sympy.Expr:
        return sympy.Add(*(p * sympy.log(p / p.xreplace(primed)) for p in self.probabilities))


class Exponential:
    """log p = η(θ) · T(x) + h(x) − ψ(θ), with as many statistics as coordinates. No integral is needed.

    The scores have mean zero, which fixes m = E[T] through ∂_a η · m = ∂_a ψ. Then E[s_a s_b] = ∂_a η · ∂_b m
    and E[s_a s_b s_c] = ∂_a η · ∂_b ∂_c m − ∂_b ∂_c η · ∂_a m.
    """

    method = "log-partition function"

    def __init__(
        self, natural: Sequence[sympy.Expr], log_partition: sympy.Expr, coordinates: Sequence[sympy.Symbol]
    ) -> None:
        self._natural, self.log_partition, self._coordinates = list(natural), log_partition, coordinates

    @classmethod
    def from_density(cls, density: Density, coordinates: Sequence[sympy.Symbol]) -> Exponential:
        """Read η and ψ off a log-density, which the caller has checked to be normalised."""
        statistics: dict[sympy.Expr, sympy.Expr] = {}
        expanded = within_steps(_MOST_STEPS, lambda: density.log.expand(power_exp=False, log=False))
        for term in sympy.Add.make_args(expanded):
            # Expanding multiplies denominators out, which would hide a product.
            scale, statistic = sympy.factor_terms(term).as_independent(*density.support, as_Add=False)
            if statistic.has(*coordinates):
                raise NoStructure
            statistics[statistic] = statistics.get(statistic, sympy.S.Zero) + scale
        log_partition = -statistics.pop(sympy.S.One, sympy.S.Zero)
        # Statistics whose coefficients are proportional are one statistic.
        natural: list[sympy.Expr] = []
        for scale in statistics.values():
            if scale.has(*coordinates) and all(
                sympy.cancel(scale / other).has(*coordinates) for other in natural
            ):
                natural.append(scale)
        if len(natural) != len(coordinates):
            raise NoStructure
        return cls(natural, log_partition, coordinates)

    def _dual(self, order: int, work_limit: float) -> tuple[Field, list[Element], list[Element]]:
        given = [*self._natural, self.log_partition]
        field = Field(self._coordinates, given, order=order, work_limit=work_limit)
        field.stage = "moments of the scores"
        elements = [field.element(expr) for expr in given]
        rows = [[element.diff(a) for element in elements] for a in range(len(self._coordinates))]
        return field, elements[:-1], [mean for (mean,) in solve(rows)]

    def score_moments(self, order: int, region: Region, work_limit: float) -> Components:
        field, natural, means = self._dual(order, work_limit)

        def paired(left: Sequence[int], right: Sequence[int]) -> Element:
            return field.dot([_partial(eta, left) for eta in natural], [_partial(m, right) for m in means])

        return {
            (a, *rest): (paired([a], rest) - (paired(rest, [a]) if order == 3 else 0)).to_sympy()
            for a, *rest in sorted_indices(len(self._coordinates), order)
        }

    def divergence(self, primed: Primed, region: Region) -> sympy.Expr:
        means = [mean.to_sympy() for mean in self._dual(1, math.inf)[2]]
        gaps = (m * (eta - eta.xreplace(primed)) for m, eta in zip(means, self._natural))
        return sympy.Add(*gaps, self.log_partition.xreplace(primed), -self.log_partition)


class Known:
    """Independent parts, each a known law after a change of variable. Their cumulants add."""

    def __init__(self, density: Density, coordinates: Sequence[sympy.Symbol], region: Region) -> None:
        self._coordinates, self._region = coordinates, region
        self._constant, self._densities = density.independent_parts()
        # With finite variables alone, `Finite` lists the outcomes at less cost.
        self._is_mixed = len(density.finite_variables) < len(density.support)
        discrete = all(support.discrete for support in density.support.values())
        self.method = "known sums" if discrete else "known integrals"
        masses = (sympy.Add(*(sympy.exp(piece.log_mass) for piece in pieces)) for _, pieces in self._parts)
        # No result depends on a constant factor, so one that was rounded to a float does no harm.
        mass = sympy.exp(self._constant) * sympy.Mul(*masses)
        check_mass(mass, region, "sums" if discrete else "integrates", rounding=1e-12)

    @lazy
    def _parts(self) -> list[tuple[sympy.Expr, list[KnownPiece]]]:
        return [
            (part.log, recognise(part, self._region, by_outcome=self._is_mixed)) for part in self._densities
        ]

    def __getstate__(self) -> dict[str, object]:
        return without_caches(self)

    def score_moments(self, order: int, region: Region, work_limit: float) -> Components:
        parts = [self._cumulants(log, pieces, order, region, work_limit) for log, pieces in self._parts]
        return {index: sympy.Add(*(part[index] for part in parts)) for index in parts[0]}

    def _cumulants(
        self, log: sympy.Expr, pieces: list[KnownPiece], order: int, region: Region, work_limit: float
    ) -> Components:
        """Scores are centred here, so the derivatives of the normalising constant are never needed."""
        scores, count = [log.diff(coordinate) for coordinate in self._coordinates], len(self._coordinates)
        tables, given = [], _weights(pieces, region)
        for piece in pieces:
            expansion = piece.expansion(region)
            expanded = [expansion(score.xreplace(piece.change)) for score in scores]
            monomials = list(dict.fromkeys([expansion.one, *(m for score in expanded for m in score)]))
            moments = _moments(piece, monomials, order, region)
            rows = [[score.get(monomial, sympy.S.Zero) for monomial in monomials] for score in expanded]
            tables.append((rows, moments))
            given += [*(entry for row in rows for entry in row), *dict.fromkeys(moments.values())]
        field = Field([], given, order=0, work_limit=work_limit)
        field.stage = "moments of the scores"
        weights = [field.element(weight) for weight in given[: len(pieces)]]
        lifted = [
            (
                [[field.element(c) for c in row] for row in rows],
                {k: field.element(m) for k, m in table.items()},
            )
            for rows, table in tables
        ]
        for a in range(count):
            # The first monomial is 1, so pairing with it gives plain means.
            means = [
                field.dot(rows[a], [table[(*(0,) * (order - 1), j)] for j in range(len(rows[a]))])
                for rows, table in lifted
            ]
            mean = field.dot(weights, means)
            for rows, _ in lifted:
                rows[a][0] -= mean
        totals = [_contract(field, rows, table, order) for rows, table in lifted]
        return {index: field.dot(weights, [t[index] for t in totals]).to_sympy() for index in totals[0]}

    def divergence(self, primed: Primed, region: Region) -> sympy.Expr:
        terms = [self._constant - self._constant.xreplace(primed)]
        for log, pieces in self._parts:
            moving = sympy.Add(*(term for term in sympy.Add.make_args(log) if term.has(*primed)))
            for weight, piece in zip(_weights(pieces, region), pieces):
                gap = piece.expansion(region)((moving - moving.xreplace(primed)).xreplace(piece.change))
                terms += [weight * c * piece.moment(monomial, region) for monomial, c in gap.items()]
        return sympy.Add(*terms)


def _partial(element: Element, axes: Sequence[int]) -> Element:
    for axis in axes:
        element = element.diff(axis)
    return element


def _weights(pieces: list[KnownPiece], region: Region) -> list[sympy.Expr]:
    """The share of the mass in each piece."""
    ratios = [exponentiate(piece.log_mass - pieces[0].log_mass) for piece in pieces]
    return [ratio / sympy.Add(*ratios) for ratio in ratios]


def _moments(piece: KnownPiece, monomials: list[Monomial], order: int, region: Region) -> Components:
    """The mean of each product of ``order`` monomials."""
    products: dict[tuple[int, ...], Monomial] = {(): monomials[0]}
    for length in range(1, order + 1):
        for index in sorted_indices(len(monomials), length):
            products[index] = multiplied(products[index[:-1]], monomials[index[-1]])
    means = {monomial: piece.moment(monomial, region) for monomial in dict.fromkeys(products.values())}
    return {index: means[monomial] for index, monomial in products.items() if len(index) == order}


def _contract(
    field: Field, rows: list[list[Element]], table: dict[tuple[int, ...], Element], order: int
) -> dict[tuple[int, ...], Element]:
    """Σ rows[a][i] rows[b][j] … table[i, j, …], one index at a time."""
    size = len(rows[0])
    partial: dict[tuple[tuple[int, ...], tuple[int, ...]], Element] = {
        ((), index): moment for index, moment in table.items()
    }
    for done in range(1, order + 1):
        partial = {
            (head, tail): field.dot(
                rows[head[-1]], [partial[head[:-1], tuple(sorted((*tail, j)))] for j in range(size)]
            )
            for head, tail in product(sorted_indices(len(rows), done), sorted_indices(size, order - done))
        }
    return {head: value for (head, _), value in partial.items()}
