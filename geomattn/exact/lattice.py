"""Bases on which a set of exponents or angles has small integer coordinates."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from fractions import Fraction

from flint import fmpq, fmpq_mat, fmpz_mat

from geomattn.exact.exponent_forms import Form, Monomial, combine, scaled

Coordinates = dict[Form, dict[Form, int]]
"""Each vector as an integer combination of basis vectors."""
Depth = Callable[[Monomial], int]
"""How deeply exponentials and sines nest in a monomial. No basis vector may depend on itself."""

SMALL = 12
_MAX_REDUCED_RANK = 24


def full_lattice(vectors: Iterable[Form], depth: Depth, bound: float = SMALL) -> Coordinates | None:
    """Coordinates on a basis that is independent over the rationals, or None if one exceeds ``bound``."""
    ordered = _simplest_first(vectors, depth)
    coordinates = _among_themselves(ordered)
    if coordinates is not None and _largest(coordinates) <= SMALL:
        return coordinates
    layers: dict[int, dict[Form, Form]] = {}
    for vector in ordered:
        for level in {depth(monomial) for monomial, _ in vector}:
            layers.setdefault(level, {})[vector] = tuple(t for t in vector if depth(t[0]) == level)
    coordinates = {vector: {} for vector in ordered}
    for parts in layers.values():
        reduced = _reduced(list(dict.fromkeys(parts.values())), bound)
        if reduced is None:
            return None
        for vector, part in parts.items():
            coordinates[vector].update(reduced[part])
    return coordinates


def short_relations(vectors: Iterable[Form], depth: Depth) -> Coordinates:
    """Coordinates that see only v = k a for small k, and v = ±a ± b. Other vectors join the basis."""
    ordered = _simplest_first(vectors, depth)
    coordinates: Coordinates = {}
    multiples: dict[Form, dict[Form, int]] = {}
    signed: dict[Form, dict[Form, int]] = {}
    for vector in ordered:
        found = multiples.get(vector)
        if found is None and len(ordered) <= 64:
            for known, first in signed.items():
                second = signed.get(combine([(1, vector), (-1, known)]))
                if second is not None:
                    sums = {base: first.get(base, 0) + second.get(base, 0) for base in first | second}
                    found = {base: count for base, count in sums.items() if count}
                    break
        if found is None:
            sign = 1 if vector[0][1] > 0 else -1
            base = scaled(vector, sign)
            found = {base: sign}
            multiples.update({scaled(base, k): {base: k} for k in range(-4, 5) if k})
        coordinates[vector] = found
        if sum(map(abs, found.values())) <= 4:
            signed[vector] = found
            signed[scaled(vector, -1)] = {base: -count for base, count in found.items()}
    return coordinates


def related(vectors: list[Form]) -> set[Form]:
    """The nonzero vectors that take part in a linear relation. One that occurs twice does."""
    vectors = [vector for vector in vectors if vector]
    if not vectors:
        return set()
    echelon, rank = _matrix(vectors)[0].transpose().rref()
    rows = ([vector for vector, entry in zip(vectors, row) if entry] for row in echelon.tolist()[:rank])
    return {vector for row in rows if len(row) > 1 for vector in row}


def _simplest_first(vectors: Iterable[Form], depth: Depth) -> list[Form]:
    def complexity(vector: Form) -> tuple:
        return max(depth(m) for m, _ in vector), len(vector), sum(abs(c) for _, c in vector), vector

    return sorted({vector for vector in vectors if vector}, key=complexity)


def _largest(coordinates: Coordinates) -> int:
    return max((abs(count) for row in coordinates.values() for count in row.values()), default=0)


def _matrix(vectors: list[Form]) -> tuple[fmpq_mat, list[Monomial]]:
    """One row to a vector, and the monomial of each column."""
    monomials = sorted({monomial for vector in vectors for monomial, _ in vector})
    columns = {monomial: column for column, monomial in enumerate(monomials)}
    matrix = fmpq_mat(len(vectors), len(monomials))
    for row, vector in enumerate(vectors):
        for monomial, coefficient in vector:
            matrix[row, columns[monomial]] = fmpq(coefficient.numerator, coefficient.denominator)
    return matrix, monomials


def _on_basis(vectors: list[Form], basis: list[Form], rows: list[list[int]]) -> Coordinates:
    """Coordinates from one row for each basis vector, which gets a positive first coefficient."""
    coordinates: Coordinates = {vector: {} for vector in vectors}
    for base, row in zip(basis, rows):
        sign = 1 if base[0][1] > 0 else -1
        base = scaled(base, sign)
        for vector, count in zip(vectors, row):
            if count:
                coordinates[vector][base] = sign * int(count)
    return coordinates


def _among_themselves(vectors: list[Form]) -> Coordinates | None:
    """Coordinates on the first independent vectors, if they are integers. This basis reads best."""
    if not vectors:
        return {}
    echelon, rank = _matrix(vectors)[0].transpose().rref()
    integers, denominator = echelon.numer_denom()
    if denominator != 1:
        return None
    rows = integers.tolist()[:rank]
    basis = [vectors[next(column for column, entry in enumerate(row) if entry)] for row in rows]
    return _on_basis(vectors, basis, rows)


def _reduced(vectors: list[Form], bound: float) -> Coordinates | None:
    """Coordinates on a basis of the lattice that the vectors span, made small by LLL."""
    matrix, monomials = _matrix(vectors)
    integers, denominator = matrix.numer_denom()
    rank = integers.rank()
    if bound < math.inf and rank > _MAX_REDUCED_RANK:
        return None
    basis = fmpq_mat(fmpz_mat(integers.hnf().tolist()[:rank]))
    rows = (basis * basis.transpose()).solve(basis * fmpq_mat(integers).transpose()).numer_denom()[0]
    # Shortening the rows of coordinates, not the basis, is what keeps the degrees low.
    rows, transform = rows.lll(transform=True)
    if any(abs(int(entry)) > bound for entry in rows.entries()):
        return None
    basis = fmpq_mat(transform).inv().transpose() * basis / denominator
    forms: list[Form] = [
        tuple((m, Fraction(int(entry.p), int(entry.q))) for m, entry in zip(monomials, row) if entry)
        for row in basis.tolist()
    ]
    return _on_basis(vectors, forms, rows.tolist())
