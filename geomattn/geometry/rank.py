"""The rank of a metric: balls bound it from below, structure or exact algebra from above."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import sympy
from flint import arb

from geomattn.errors import DegenerateMetricError, GeomattnError, WorkLimitError
from geomattn.exact.elimination import Rows, minors, row_rank
from geomattn.geometry.algebra import Algebra, is_zero
from geomattn.geometry.closed_form import closed_form
from geomattn.geometry.maps import affine
from geomattn.geometry.metric_sources import is_finite
from geomattn.geometry.setting import Setting, Values
from geomattn.numeric.balls import precision
from geomattn.program.constant import Constant

# Pairs of a precision and a number of samples. Nearly every metric is settled by the first.
_FIRST_SAMPLE = ((128, 1),)
QUICK_SEARCH = ((128, 3),)
WIDE_SEARCH = ((512, 16),)
SCATTERED_SEARCH = ((128, 400),)
DEEP_SEARCH = ((4096, 4), (32768, 2))
_MOST_MINORS = 5000


class NoPointError(GeomattnError):
    """No sample is a point of the manifold."""


@dataclass(frozen=True)
class Witness:
    """A sample at which the ``kept`` coordinates span a part of the metric that is proved invertible."""

    values: Values
    kept: tuple[int, ...]
    null_direction: tuple[float, ...]


@dataclass(frozen=True)
class Rank:
    """What is proved of the rank at a generic point: at least the witness's, and at most ``upper``."""

    witness: Witness
    upper: int

    @property
    def lower(self) -> int:
        return len(self.witness.kept)


def search(
    setting: Setting, plan: Sequence[tuple[int, int]], point: Sequence[sympy.Expr] | None = None
) -> Iterator[tuple[int, Values]]:
    """Each precision with each of its samples, without repeats."""
    for bits, count in plan:
        seen: list[Values] = []
        for values in setting.samples(count, point):
            if values not in seen:
                seen.append(values)
                yield bits, values


def witness_at(setting: Setting, values: Values, bits: int, order: int = 0) -> Witness | None:
    """None where the metric lacks a value or ``order`` derivatives, or the covariance is not definite.

    An order of −1 asks only that the map has a value.
    """
    with precision(bits):
        try:
            if order < 0:
                return Witness(values, (), ()) if is_finite(setting.map_in_balls(values)) else None
            geometry, ingredients = setting.in_balls(values, order)
            rows = [[arb(entry) for entry in row] for row in geometry.metric_rows]
            admitted = setting.source.admits(ingredients)
        except ZeroDivisionError:
            return None
        if not (admitted and all(x.is_finite() for row in rows for x in row)):
            return None
        return Witness(values, *_pivots(rows))


def _pivots(rows: list[list[arb]]) -> tuple[tuple[int, ...], tuple[float, ...]]:
    """Independent columns, and a vector that the matrix sends to zero if they are all there is."""
    n = len(rows)
    lengths = [abs(rows[a][a]).mid() for a in range(n)]
    free_rows, free_columns = list(range(n)), list(range(n))
    pivots: list[tuple[int, int]] = []
    while free_columns:
        # Earlier coordinates come first, unless little of them is left beside the others.
        shares = {
            a: rows[a][a].abs_lower() / lengths[a] for a in free_columns if a in free_rows and rows[a][a] != 0
        }
        best = max((share.mid() for share in shares.values() if share.is_finite()), default=arb(0))
        diagonal = [(a, a) for a, share in shares.items() if share.mid() * 1000 >= best]
        anywhere = ((r, c) for c in free_columns for r in free_rows if rows[r][c] != 0)
        pivot = diagonal[0] if diagonal else next(anywhere, None)
        if pivot is None:
            break
        row, column = pivot
        free_rows.remove(row)
        free_columns.remove(column)
        pivots.append(pivot)
        for r in free_rows:
            factor = rows[r][column] / rows[row][column]
            for c in free_columns:
                rows[r][c] -= factor * rows[row][c]
    null = dict.fromkeys(free_columns[:1], arb(1))
    for row, column in reversed(pivots if null else []):
        null[column] = -sum(rows[row][c] * x for c, x in null.items()) / rows[row][column]
    direction = [0.0 if a not in null or null[a].contains(0) else float(null[a]) for a in range(n)]
    return tuple(sorted(column for _, column in pivots)), tuple(direction)


def best_witness(
    setting: Setting,
    plan: Sequence[tuple[int, int]],
    enough: int,
    best: Witness | None = None,
    point: Sequence[sympy.Expr] | None = None,
    order: int = 0,
) -> Witness | None:
    samples = search(setting, plan, point)
    while (best is None or len(best.kept) < enough) and (sample := next(samples, None)):
        found = witness_at(setting, sample[1], sample[0], order)
        if found is not None and (best is None or len(found.kept) > len(best.kept)):
            best = found
    return best


def witness_at_point(setting: Setting, point: Sequence[sympy.Expr], enough: int, order: int = 0) -> Witness:
    """The point is refused unless the metric has ``order`` derivatives there. For −1 a value will do."""
    plan = (*QUICK_SEARCH, *WIDE_SEARCH, *DEEP_SEARCH)
    witness = best_witness(setting, plan, enough, point=point, order=order)
    if witness is None:
        source = setting.source
        condition = f", or {source.broken_condition}" if source.condition_count(setting.shapes) else ""
        raise GeomattnError(
            f"the point {tuple(point)} is singular: the metric is not real, finite and smooth there"
            f"{condition}. Choose another point."
        )
    return witness


def find_rank(setting: Setting) -> Rank:
    source, n = setting.source, setting.dimension
    outputs = sum(math.prod(setting.shapes[i]) for i in source.image) if source.image else n
    upper = min(n, outputs)
    witness = best_witness(setting, _FIRST_SAMPLE, upper) if source.image else None
    # The structure's bound costs a decomposition of the weights.
    if (witness is None or len(witness.kept) < upper) and setting.structure is not None:
        upper = min(upper, setting.structure.rank(enough=len(witness.kept) if witness else 0))
    witness = best_witness(setting, QUICK_SEARCH, upper, witness)
    witness = best_witness(setting, WIDE_SEARCH, upper, witness)
    witness = witness or best_witness(setting, SCATTERED_SEARCH, min(1, upper))
    if witness is None:
        raise no_point_error(setting)
    if len(witness.kept) < upper:
        upper = min(upper, _exact_rank_bound(setting, len(witness.kept)))
    if len(witness.kept) < upper and setting.regularity.has_kinks:
        # The full rank may need every kink's argument on one side.
        witness = best_witness(setting, SCATTERED_SEARCH, upper, witness) or witness
    return Rank(best_witness(setting, DEEP_SEARCH, upper, witness) or witness, upper)


def no_point_error(setting: Setting) -> NoPointError:
    covariance = " and the covariance positive definite" if setting.source.has_unchecked_covariance else ""
    given = "".join(f", with {name} = {value}" for name, value in list(setting.values.items())[:6])
    return NoPointError(
        f"found no point where the metric is real and finite{covariance}{given}. "
        "Check the formulas, or say with domain where the coordinates and parameters lie."
    )


def _exact_rank_bound(setting: Setting, hoped: int) -> int:
    """The rank of the Jacobian in the exact field, or of the metric if there is no map."""
    bound = setting.dimension
    for generators in ("auto", "exponentials"):
        try:
            closed = closed_form(setting, generators=generators)
            closed.field.stage = "the rank"
            algebra, image = closed.geometry.algebra, setting.source.image
            rows = [
                [entry for i in image for entry in algebra.partial(closed.ingredients[i], a).flat]
                for a in range(setting.dimension)
            ]
            rows = rows if image else closed.geometry.metric_rows
            bound = (
                _bound_by_minors(rows, hoped, algebra) if algebra.avoids_pivots else row_rank(rows, algebra)
            )
        except WorkLimitError:
            break
        if bound <= hoped or closed.field.complete:
            break
    return bound


def _bound_by_minors(rows: Rows, hoped: int, algebra: Algebra) -> int:
    """``hoped`` if every larger minor vanishes, as it then does on each side of every kink."""
    height, width, size = len(rows), len(rows[0]), hoped + 1
    if math.comb(height, size) * math.comb(width, size) > _MOST_MINORS:
        return height
    minor = minors(rows, algebra)
    choices = itertools.product(*(itertools.combinations(range(count), size) for count in (height, width)))
    return hoped if all(is_zero(minor(*choice)) for choice in choices) else height


def degenerate_error(setting: Setting, witness: Witness, *, where: str = "") -> DegenerateMetricError:
    n, rank = setting.dimension, len(witness.kept)
    remedy = "M.reduced() gives a chart on the image" if setting.source.image else "Drop a coordinate"
    if where:
        remedy = "Choose another point, or see M.rank()"
    elif not rank:
        remedy = "The image is one point, so there is nothing to measure"
    place = "" if where else f" at {format_point(setting, witness.values)}"
    return DegenerateMetricError(
        f"the metric is degenerate{where}: it has rank {rank} in {n} coordinates, with null direction "
        f"{_format_direction(witness.null_direction)}{place}. {remedy}."
    )


def format_number(value: sympy.Expr) -> str:
    short = value.is_Rational and sympy.Rational(repr(float(value))) == value
    return str(value) if value.is_Integer or not short else repr(float(value))


def format_point(setting: Setting, values: Values) -> str:
    return ", ".join(f"{symbol} = {format_number(values[symbol])}" for symbol in setting.coordinates)


def _format_direction(direction: Sequence[float]) -> str:
    def one(x: float) -> str:
        near = Fraction(x).limit_denominator(100) if math.isfinite(x) else math.nan
        return str(near) if abs(near - x) <= 1e-12 * abs(x) else f"{x:.4g}"

    return f"({', '.join([*map(one, direction[:8]), *(['…'] if len(direction) > 8 else [])])})"


def restricted(setting: Setting, kept: Sequence[int], frozen: Values) -> Setting:
    """The slice along some coordinates. The others take their ``frozen`` values, or become parameters."""
    dropped = {c: frozen.get(c, c) for a, c in enumerate(setting.coordinates) if a not in kept}
    origin = Constant([dropped.get(c, 0) for c in setting.coordinates], "origin")
    directions = Constant([[int(a == b) for b in range(setting.dimension)] for a in kept], "directions")
    free = [s for s in (*setting.coordinates, *setting.symbols) if dropped.get(s, s) == s]
    ranges = {
        s: [end.xreplace(dropped) for end in ends] for s, ends in setting.domain.ranges.items() if s in free
    }
    coordinates = [setting.coordinates[a] for a in kept]
    return setting.pulled_back(affine(origin, directions, len(kept)), coordinates, ranges, free)
