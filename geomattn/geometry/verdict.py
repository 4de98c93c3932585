"""Flat or curved, with a proof."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import sympy
from flint import arb

from geomattn.errors import DegenerateMetricError, GeomattnError, WorkLimitError
from geomattn.exact.atoms import plain
from geomattn.exact.work import QUICK_WORK
from geomattn.geometry.algebra import is_zero
from geomattn.geometry.closed_form import closed_form, formulas, may_have_kinks
from geomattn.geometry.curvature import Geometry
from geomattn.geometry.maps import TracedMap
from geomattn.geometry.metric_sources import Gaussian, GivenMetric
from geomattn.geometry.pieces import Piece, has_pieces, pieces
from geomattn.geometry.rank import (
    DEEP_SEARCH,
    QUICK_SEARCH,
    SCATTERED_SEARCH,
    WIDE_SEARCH,
    NoPointError,
    Rank,
    degenerate_error,
    find_rank,
    format_point,
    restricted,
    search,
)
from geomattn.geometry.rounding import may_be_rounding
from geomattn.geometry.setting import Setting, Values
from geomattn.geometry.symmetry import Index, independent, riemann_symmetry
from geomattn.geometry.verdict_wording import abridged, flat_scope, format_values
from geomattn.numeric.balls import precision, to_mpmath
from geomattn.numeric.jet import Jet
from geomattn.numeric.regularity import Regularity
from geomattn.program.steps import Program
from geomattn.typeset import latex, markdown_text

_ENOUGH_REGULAR_SAMPLES = 6
_MOST_CHARTS = 40
# Riemann has about n⁴/8 components. In more dimensions than the first, balls try only R_abab.
_ALL_COMPONENTS_UP_TO = 8
MAX_EXACT_RANK = 24
MAX_BALL_RANK = 64
MAX_PIECES = 100


@dataclass(frozen=True)
class Verdict:
    """Whether $R_{abcd} = 0$ wherever the map is smooth and $\\det g \\neq 0$, and why.

    A region between kinks where the map has a lower rank counts too, by the curvature of its image.

    Attributes
    ----------
    status
        ``"flat"``, ``"curved"`` or ``"undecided"``.
    reason
        The proof, and what it leaves out, in a few sentences.
    point
        For a curved verdict, the rational point of the proof.
    enclosure
        For a curved verdict, mpmath numbers ``(low, high)`` of one sign, around a Riemann component.
    component
        The indices of that lowered component.
    parameters
        The parameter values, and stand-ins for undefined functions, that the verdict used, by name.
    rank
        The rank of the metric at its highest. If it is below the dimension, the verdict is that of the image.
    method
        ``"ball"``, ``"exact"``, ``"dimension"``, ``"affine"``, ``"hull"``, or None if undecided.

    Examples
    --------
    >>> import geomattn as ga
    >>> verdict = ga.output_manifold(["u", "v", "u*v"], "u v").flatness()
    >>> verdict.status, verdict.point, verdict.component
    ('curved', (0, 0), (0, 1, 0, 1))
    """

    status: Literal["flat", "curved", "undecided"]
    reason: str
    point: tuple[sympy.Expr, ...] | None = None
    enclosure: tuple[Any, Any] | None = None
    component: Index | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    rank: int | None = None
    method: str | None = None

    def __str__(self) -> str:
        return f"{self.status}: {self.reason}"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_markdown_(self) -> str:
        claim = "$R_{abcd} = 0$. " if self.status == "flat" else ""
        if self.enclosure and self.component:
            value = latex(sympy.Float(sum(self.enclosure) / 2, 7))
            claim = rf"$R_{{{','.join(map(str, self.component))}}} \approx {value} \neq 0$. "
        return f"**{markdown_text(self.status.capitalize())}:** {claim}{markdown_text(self.reason)}"


def decide(setting: Setting, rank: Rank) -> Verdict:
    if not setting.source.image and rank.upper < setting.dimension:
        raise degenerate_error(setting, rank.witness)
    if rank.lower < rank.upper:
        return Verdict(
            "undecided",
            f"The rank of the metric is at least {rank.lower}, but it could not be proved to be less than "
            f"{rank.upper}. If some coordinates are redundant, drop them; or raise work_limit.",
        )
    return _Inquiry(setting, rank).decide()


def _decide_piece(setting: Setting) -> Verdict:
    try:
        return decide(setting, find_rank(setting))
    except DegenerateMetricError:
        return Verdict("flat", "The metric is degenerate throughout, so it has no curvature.")


def _short(expression: sympy.Expr) -> str:
    text = str(plain(expression))
    return text if len(text) <= 60 else f"{text[:57]}…"


class _Inquiry:
    """Theorems first, then balls and exact algebra in turn, the cheap attempts before the dear ones."""

    def __init__(self, setting: Setting, rank: Rank) -> None:
        self.setting = setting
        self.witness = rank.witness
        self.rank = rank.lower
        self.kept = rank.witness.kept
        self.is_reduced = self.rank < setting.dimension
        self.chart = restricted(setting, self.kept, {}) if self.is_reduced and self.rank else setting
        self.obstacle = "the exact Riemann tensor did not reduce to zero"
        self.exact_is_final = self.is_affine = False
        self.regular_samples = 0
        self._latest: tuple[int, Values, tuple[Geometry, list[Jet]]] | None = None

    @property
    def regularity(self) -> Regularity:
        return self.setting.regularity

    def decide(self) -> Verdict:
        verdict = self._as_a_whole()
        if verdict is not None and (verdict.status != "flat" or self._covers_all_regions()):
            return verdict
        if has_pieces(self.setting):
            return self._by_pieces(verdict)
        return verdict or self._undecided(
            f"No ball around a Riemann component excluded zero, and {self.obstacle}."
        )

    def _as_a_whole(self) -> Verdict | None:
        limit = self.setting.work_limit
        return (
            self._by_theorem()
            or self._past_the_limit()
            or self._by_balls(QUICK_SEARCH)
            or self._by_algebra("auto", min(limit, QUICK_WORK))
            or self._by_balls(WIDE_SEARCH)
            or self._by_scattered_balls()
            or self._by_algebra("auto", limit)
            or self._by_algebra("exponentials", limit)
            or self._by_balls(DEEP_SEARCH)
        )

    def _covers_all_regions(self) -> bool:
        """Whether a proof of flatness at this rank leaves out no open set that could be curved."""
        if self._is_an_activation():
            return True
        if self.regularity.has_root_of_kink:
            return False  # the algebra divides by the root
        # Below rank 2 nothing is curved, and a degenerate metric that is given outright has no image.
        return (
            self.rank <= 2 or not self.setting.source.image or self.is_affine or self.regularity.is_analytic
        )

    def _is_an_activation(self) -> bool:
        """Whether the map is affine in f(z), with f entry by entry, and z analytic and of full rank.

        Between kinks each entry of f is then constant or fills an interval, so every piece is flat.
        """
        structure = self.setting.structure if isinstance(self.setting.source, Gaussian) else None
        inner = None if structure is None or self.regularity.is_analytic else structure.before_activation()
        if inner is None or math.prod(inner.shape) != self.rank:
            return False
        return self.setting.regularity_of(Gaussian(TracedMap(Program(inner)))).is_analytic

    def _by_pieces(self, whole: Verdict | None) -> Verdict:
        """Each region between kinks by itself. ``whole`` is a proof for those that have the full rank."""
        obstacle, count = "", 0
        try:
            for count, piece in enumerate(pieces(self.setting), start=1):
                if count > MAX_PIECES:
                    obstacle = f"there are more than {MAX_PIECES} such regions"
                    break
                verdict = self._of_piece(piece)
                where = " and ".join(f"{_short(side)} > 0" for side in piece.positive) or "it is smooth"
                if verdict.status == "curved":
                    reason = f"The map is curved in the region where {where}. {verdict.reason}"
                    return replace(verdict, reason=reason, rank=self.rank)
                if verdict.status == "undecided":
                    obstacle = obstacle or f"the one where {where} could not be decided"
        except WorkLimitError:
            obstacle = obstacle or "their formulas are past work_limit, which you can raise"
        except GeomattnError:
            obstacle = obstacle or "they could not be told apart"
        if not obstacle:
            return whole or self._flat("exact", f"The map has {count} smooth pieces, and each is flat.")
        known = (
            f"The map is flat where it has rank {self.rank}"
            if whole and not self.regularity.has_root_of_kink
            else "No ball around a Riemann component excluded zero"
        )
        return self._undecided(
            f"{known}, but a region between its kinks may still be curved, and {obstacle}. "
            "Keep to one region with domain."
        )

    def _of_piece(self, piece: Piece) -> Verdict:
        try:
            return _decide_piece(piece.setting)
        except NoPointError:
            # The region may be empty or small. Its formulas may be flat on the whole domain.
            with contextlib.suppress(NoPointError):
                if (verdict := _decide_piece(self.setting.with_formulas(piece.formulas))).status == "flat":
                    return verdict
        return Verdict("undecided", "No sample lies in the region.")

    def _past_the_limit(self) -> Verdict | None:
        reason = f"No theorem applies, and balls are limited to {MAX_BALL_RANK} dimensions. Take a slice."
        return self._undecided(reason) if self.rank > MAX_BALL_RANK else None

    def _by_theorem(self) -> Verdict | None:
        if self.rank <= 1:
            shape = "A curve has" if self.rank else "The image is a single point, which has"
            return self._flat("dimension", f"{shape} no intrinsic curvature.")
        source = self.setting.source
        if isinstance(source, GivenMetric) and self._degree_is_below(1):
            return self._flat(
                "exact",
                f"The metric is constant{self._between_kinks()}, so every Christoffel symbol is zero.",
            )
        if not isinstance(source, Gaussian):
            return None
        is_onto = self.setting.shapes[0][0] == self.rank
        structure = None if is_onto else self.setting.structure
        fills_hull = structure is not None and structure.hull == self.rank
        self.is_affine = (is_onto or fills_hull or not self._shows_bending()) and self._degree_is_below(2)
        if is_onto or (fills_hull and not self.is_affine):
            return self._flat(
                "hull",
                f"The image lies in an affine space of dimension {self.rank}, and a ball shows that the map "
                "has that rank, so the image is open in it; with a constant covariance that space is flat.",
            )
        if self.is_affine:
            return self._flat(
                "affine", f"The map is affine{self._between_kinks()}, and the covariance is constant."
            )
        return None

    def _between_kinks(self) -> str:
        return " between its kinks" if self.regularity.has_kinks else ""

    def _shows_bending(self) -> bool:
        """Whether the map has second derivatives in the jet that the search for curvature starts with."""
        first = next(search(self.setting, QUICK_SEARCH), None)
        if first is None or self.is_reduced or self.rank > _ALL_COMPONENTS_UP_TO:
            return False
        with precision(first[0]), contextlib.suppress(ZeroDivisionError):
            return (0, 0) in self._in_balls(*first)[1][0].parts
        return False

    def _in_balls(self, bits: int, values: Values) -> tuple[Geometry, list[Jet]]:
        """The chart at a sample. Call it inside ``precision``."""
        if self._latest is None or self._latest[:2] != (bits, values):
            self._latest = bits, values, self.chart.in_balls(values, 2)
        return self._latest[2]

    def _degree_is_below(self, degree: int) -> bool:
        """A jet has no part of some order only if no step of the map can make one, at any point."""
        with precision(128):
            balls, point = self.setting.point_in_balls(self.witness.values)
            try:
                jet = self.setting.source.maps[0](Jet(balls, degree, {(): point, (0,): point * 0 + 1}))
            except ZeroDivisionError:
                return False
        return (0,) * degree not in jet.parts

    def _by_balls(self, plan: Sequence[tuple[int, int]], until_regular: float = math.inf) -> Verdict | None:
        source = self.chart.source
        for bits, values in search(self.setting, plan):
            if self.regular_samples >= until_regular:
                break
            with precision(bits):
                try:
                    geometry, ingredients = self._in_balls(bits, values)
                    if not (source.admits(ingredients) and arb(geometry.determinant()) != 0):
                        continue
                    self.regular_samples += 1
                    for index in self._components_for_balls():
                        component = arb(geometry.riemann_lowered(*index))
                        if component != 0 and component.rel_accuracy_bits() > 24:
                            return self._curved(values, index, component, bits)
                except ZeroDivisionError:
                    continue
        return None

    def _by_scattered_balls(self) -> Verdict | None:
        """A few regular points stand for a smooth map. Each region between kinks needs one of its own."""
        enough = _ENOUGH_REGULAR_SAMPLES * (20 if self.regularity.has_kinks else 1)
        return self._by_balls(SCATTERED_SEARCH, until_regular=enough)

    def _components_for_balls(self) -> Iterable[Index]:
        if self.rank <= _ALL_COMPONENTS_UP_TO:
            return independent((self.rank,) * 4, riemann_symmetry)
        return (plane * 2 for plane in itertools.combinations(range(self.rank), 2))

    def _by_algebra(self, generators: str, limit: float) -> Verdict | None:
        if self.exact_is_final:
            return None
        if self.rank > MAX_EXACT_RANK:
            self.obstacle = f"an exact proof is limited to {MAX_EXACT_RANK} dimensions"
            return None
        try:
            for chart in self._charts(limit):
                closed = closed_form(chart, generators=generators, work_limit=limit)
                closed.field.stage = "the Riemann tensor"
                if chart is not self.chart and is_zero(closed.geometry.determinant()):
                    continue
                indices = independent((self.rank,) * 4, riemann_symmetry)
                if not all(is_zero(closed.geometry.riemann_lowered(*index)) for index in indices):
                    self.exact_is_final = closed.field.complete
                    return None
        except WorkLimitError:
            self.obstacle = "the exact Riemann tensor is past work_limit, which you can raise"
            return None
        return self._flat("exact", "Every component of the Riemann tensor is exactly zero.")

    def _charts(self, limit: float) -> Iterator[Setting]:
        """Charts that cover the image. Across a kink, other coordinates may be the ones that move it."""
        yield self.chart
        if self.is_reduced and may_have_kinks(
            e for array in formulas(self.setting, limit) for e in array.flat
        ):
            if math.comb(self.setting.dimension, self.rank) > _MOST_CHARTS:
                raise WorkLimitError
            for kept in itertools.combinations(range(self.setting.dimension), self.rank):
                if kept != self.kept:
                    yield restricted(self.setting, kept, {})

    def _curved(self, values: Values, index: Index, component: arb, bits: int) -> Verdict:
        names = ",".join(str(self.chart.coordinates[a]) for a in index)
        used = {name: value for name, value in values.items() if name not in self.setting.coordinates}
        given = f", with {format_values(used)}" if used else ""
        hint = (
            " Rounding the weights could explain it: it changes with their last digits. If they are a "
            "product or another formula, give that in exact numbers."
            if may_be_rounding(self.chart, values, index, component, bits)
            else ""
        )
        return self._verdict(
            "curved",
            "ball",
            f"At {format_point(self.setting, values)}{given}, the Riemann component R[{names}] lies in a "
            f"ball around {component.mid().str(7, radius=False)} that excludes zero.{hint}",
            point=tuple(values[symbol] for symbol in self.setting.coordinates),
            enclosure=(to_mpmath(component.lower()), to_mpmath(component.upper())),
            component=tuple(self.kept[a] for a in index),
            values=used,
        )

    def _flat(self, method: str, proof: str) -> Verdict:
        return self._verdict(
            "flat", method, proof + flat_scope(self.setting, self.witness, is_affine=self.is_affine)
        )

    def _undecided(self, reason: str) -> Verdict:
        return self._verdict("undecided", None, reason)

    def _verdict(
        self, status: Any, method: str | None, reason: str, values: Values | None = None, **proof: Any
    ) -> Verdict:
        if self.is_reduced:
            chart = f", charted by {abridged(self.chart.coordinates)}" if self.rank else ""
            reason = (
                f"The map has rank {self.rank} in {self.setting.dimension} coordinates, so it was reduced to "
                f"its image{chart}. {reason}"
            )
        used = {str(name): value for name, value in (values or self.setting.values).items()}
        return Verdict(status, reason, parameters=used, rank=self.rank, method=method, **proof)
