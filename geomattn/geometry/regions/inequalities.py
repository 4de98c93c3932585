"""Proving or refuting an inequality: on cells of a box, by a ball at one point, or from a closed form."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import sympy
from flint import arb

from geomattn.exact.zero import allows
from geomattn.geometry.domain import Domain, Range
from geomattn.geometry.draws import searching
from geomattn.geometry.regions.box import Box, Ranges, read_box, whole_domain
from geomattn.geometry.regions.inside import conditions, outside, require_inside
from geomattn.geometry.regions.results import Decision, Place, middle, shown, shown_point
from geomattn.geometry.regions.scalars import Inequality, abridged, read_claim, read_scalar
from geomattn.geometry.regions.search import (
    Cells,
    Search,
    depth,
    is_finest,
    is_unbounded,
    read_limit,
)
from geomattn.geometry.regions.singular import obstacle
from geomattn.geometry.regions.visible_sign import JUMPS, vanishes_at, visible_sign, written_out
from geomattn.geometry.regions.wording import KINKS, at_limit, counted
from geomattn.geometry.setting import Values
from geomattn.geometry.site import Located, Site, site_of
from geomattn.lazy import lazy
from geomattn.numeric.boxes import in_floats
from geomattn.numeric.series import TINY

_BITS, _MOST_BITS = 128, 1024
_SAMPLES = 100
# Once a cell is as small as it may be, no proof can come. This share of the limit goes to a counterexample.
_SHORT_EFFORT = 0.03
_ON_KINK, _OUTSIDE = "the map has a kink", "the box leaves the domain"
_WIDENING = sympy.Rational(1, 1000)


def prove(manifold: Located, claim: object, over: Ranges | None, max_boxes: int | None) -> Decision:
    """What `Manifold.prove` does. The links of a chain are decided one by one."""
    site = site_of(manifold)
    links, limit = read_claim(claim, site), read_limit(max_boxes)
    box = whole_domain(site.setting) if over is None else read_box(site.setting, over, may_be_unbounded=True)
    is_closed = over is not None and box.is_bounded
    is_inside = require_inside(box) if is_closed else over is None or not conditions(box)
    if not (is_closed or is_inside):
        for error in filter(None, (outside(site.setting, point) for point in _samples_of(box))):
            raise error
    decisions: list[Decision] = []
    for link in links:
        prover = _Prover(site, link, box, is_whole=over is None, is_inside=is_inside)
        share = limit and max(1, limit // len(links))
        decisions.append(prover.on_cells(share) if is_closed else prover.without_cells())
        if decisions[-1].status == "refuted":
            break
    if len(links) == 1:
        return decisions[0]
    failed = [decision for decision in decisions if decision.status == "refuted"]
    telling = failed or [decision for decision in decisions if not decision] or decisions
    return replace(
        telling[0],
        formula=sympy.Tuple(*(link.relation for link in links)),
        reason=" ".join(decision.reason for decision in telling),
        boxes=sum(decision.boxes for decision in decisions),
        enclosure=telling[0].enclosure if failed else None,
        closed_form=None,
        undecided=tuple(part for decision in telling for part in decision.undecided),
        left_out=tuple(dict.fromkeys(part for decision in telling for part in decision.left_out)),
    )


class _Prover:
    """One inequality on one box. In a cell, the margin's least value is the negative's greatest."""

    def __init__(self, site: Site, claim: Inequality, box: Box, *, is_whole: bool, is_inside: bool) -> None:
        self._site, self._claim, self._box = site, claim, box
        self._is_whole, self._is_inside = is_whole, is_inside
        self._text = abridged(claim.relation)
        self._where = "on the whole domain" if is_whole else f"for all {box}"
        self._search: Search | None = None

    def _decision(self, status: Any, method: str, reason: str, **more: Any) -> Decision:
        effort = (
            self._search.described() if self._search else {**self._box.described(), "boxes": 0, "order": 0}
        )
        return Decision(
            status=status, method=method, reason=reason, formula=self._claim.relation, **effort, **more
        )

    def on_cells(self, max_boxes: int | None) -> Decision:
        claim, box = self._claim, self._box
        search = self._search = Search(box, claim.margin.at, max_boxes)
        span, tried, has_stalled, visible = np.full(2, -np.inf), 0.0, False, None
        with search.running("Proving") as new:
            cells, patience = new[:0], int(search.limit * _SHORT_EFFORT)
            while True:
                worst = new[new["reached"][:, 1].argmax()]
                if worst["reached"][1] >= tried and claim.fails(-worst["reached"][1]):
                    if (refuted := self._counterexample(box.rational_points(worst["point"][1]))) is not None:
                        return refuted
                    tried = 2 * worst["reached"][1] + TINY
                holds = claim.holds(-new["above"][:, 1])
                span = np.maximum(span, new["above"][holds].max(axis=0, initial=-np.inf))
                if not len(cells := np.concatenate([cells, new[~holds]])):
                    break
                if not has_stalled and (is_finest(cells).any() or not search.room):
                    # The sides may be equal there, which a plain point can show, or a formula allow.
                    has_stalled, points = True, box.rational_points(cells["centre"][depth(cells).argmax()])
                    if (refuted := self._counterexample(points)) is not None:
                        return refuted
                    if (visible := self._visible_margin()) is None:
                        search.limit = min(search.limit, search.used + patience)
                if visible is not None:  # it only remains to show that the sides have values
                    cells = cells[is_unbounded(cells)]
                finest, dive = is_finest(cells), visible is not None or not has_stalled
                if finest.all() or not search.room or (dive and finest.any()):
                    break
                # The lowest values come first, as a counterexample would be there. After a stall, the widest.
                keys = np.fmax(cells["reached"][:, 1], np.finfo(float).min) if dive else -depth(cells)
                chosen = ~finest & search.chosen(cells, np.where(finest, -np.inf, keys), dive=dive)
                cells, new = cells[~chosen], search.halved(cells[chosen], dive=dive)
        if len(cells):
            return self._undecided(search, cells)
        if visible is not None:
            return self._by_closed_form(visible, (_ON_KINK,) * search.has_kinks)
        return self._decision(
            "proved",
            "boxes",
            f"{self._text} {self._where}: Taylor models on {counted(search.used, 'box', 'boxes')} keep the "
            f"difference of the sides in {shown((-span[1], span[0]), 3)}.{KINKS * search.has_kinks}",
            enclosure=(float(-span[1]), float(span[0])),
            left_out=(_ON_KINK,) * search.has_kinks,
        )

    def _undecided(self, search: Search, left: Cells) -> Decision:
        boxes, stuck = search.listed(left), left[is_finest(left)]
        why = obstacle(search, self._claim.margin, stuck[is_unbounded(stuck)])[1]
        if len(stuck) and not why:
            near = shown_point(self._box.floats(stuck["centre"][0]))
            why = (
                f" Floats cannot tell the sides apart near {near}. If they are equal there, leave some room."
            )
        return self._decision(
            "undecided",
            "boxes",
            f"{self._text} has no counterexample so far, and holds for {self._box} outside "
            f"{counted(len(boxes), 'box', 'boxes')}, such as one around {shown_point(middle(boxes[0]))}."
            f"{KINKS * search.has_kinks}{why or at_limit(search)}",
            undecided=boxes,
        )

    def without_cells(self) -> Decision:
        if (visible := self._visible_margin()) is not None:
            return self._by_closed_form(visible, self._gaps())
        if (refuted := self._counterexample(self._samples())) is not None:
            return refuted
        return self._decision(
            "undecided",
            "closed form",
            f"{self._text} has no short closed form with a visible sign, and no sample refutes it. Give a "
            "finite range for each variable.",
            undecided=(self._box.ends_in_floats,),
        )

    def _samples(self) -> Iterator[Values]:
        setting, box = self._site.setting, self._box
        if setting.functions.keys() - setting.values.keys():
            return
        if self._is_whole and not setting.domain.ranges and not setting.margins:
            origin = dict.fromkeys(box.symbols, sympy.S.Zero)
            yield from [origin] * all(allows(symbol, sympy.S.Zero) for symbol in box.symbols)
        yield from setting.samples(_SAMPLES) if self._is_whole else _samples_of(box)

    def _counterexample(self, points: Iterable[Values]) -> Decision | None:
        """The first point of the domain where a ball refutes the claim, or shows equal sides to be finite."""
        claim, symbols = self._claim, self._box.symbols
        for values in points:
            method, ball = "ball", claim.margin.ball(values, _BITS)
            if not (claim.holds(ball) or claim.fails(ball)):
                ball = claim.margin.ball(values, _MOST_BITS)
            if (
                claim.is_strict
                and ball.is_finite()
                and ball.contains(0)
                and not ball.is_zero()
                and vanishes_at(claim.margin, values)
            ):
                method, ball = "closed form", arb(0)
            if claim.fails(ball) and not outside(self._site.setting, values):
                point, enclosure = Place((values[x] for x in symbols), symbols), in_floats(ball)
                how = f"a ball puts the difference of the sides in {shown(enclosure, 6)}"
                reason = f"{self._text} fails at {shown_point(point)}, where "
                reason += "the sides are equal." if ball.is_zero() else f"{how}."
                return self._decision("refuted", method, reason, point=point, enclosure=enclosure)
        return None

    @lazy
    def _edges(self) -> dict[sympy.Symbol, Range]:
        """The ranges of the manifold's own domain."""
        return whole_domain(self._site.setting).ranges

    @lazy
    def _open_supersets(self) -> list[Domain]:
        """To SymPy a range is open. Continuity takes a sign to its ends, but no strict one."""
        box = self._box
        if self._is_whole:  # a nonnegative symbol may be 0, which its assumption says and no range does
            given = self._site.setting.domain.ranges
            kept = (x for x in box.symbols if 0 in given.get(x, ()) or not _ends_at_zero(x))
            return [Domain(box.symbols, {x: self._edges[x] for x in kept})]
        if any(x.is_nonzero and low <= 0 <= high for x, (low, high) in box.ranges.items()):
            return []
        wider = {x: (_beyond(low, -1), _beyond(high, 1)) for x, (low, high) in box.ranges.items()}
        pairs = (pair for x, ends in box.ranges.items() for pair in zip(ends, self._edges[x]))
        is_clear = all(
            edge.is_infinite or (edge.is_number and (end - edge).is_extended_nonzero) for end, edge in pairs
        )
        return [Domain(box.symbols, self._edges), Domain(box.symbols, wider)] * is_clear

    def _visible_margin(self) -> sympy.Expr | None:
        """The margin's closed form, if it visibly has the sign that the claim needs."""
        margin = self._claim.margin
        if margin.formula.has(*JUMPS) or (formula := written_out(margin)) is None:
            return None
        box, strict, domains = self._box, self._claim.is_strict, self._open_supersets
        if not (strict or formula.has(*JUMPS)):
            domains = [Domain(box.symbols, self._edges)]
            domains += [Domain(box.symbols, box.ranges)] * (not self._is_whole)
        return formula if any(visible_sign(formula, each, strict=strict) == 1 for each in domains) else None

    def _by_closed_form(self, formula: sympy.Expr, left_out: tuple[str, ...]) -> Decision:
        """The formula, and its sign, may both rest on the domain."""
        left_out += (_OUTSIDE,) * (not self._is_inside)
        reason = f"{self._text} {self._where}: the difference of the sides is {abridged(formula)}, "
        reason += "whose sign is visible."
        reason += f" That leaves out the points where {', or '.join(left_out)}." * bool(left_out)
        return self._decision("proved", "closed form", reason, left_out=left_out, closed_form=formula)

    def _gaps(self) -> tuple[str, ...]:
        """Where a side may have no value, though the closed form has one."""
        margin, setting = self._claim.margin, self._site.setting
        singular = ("the metric is singular",) * margin.needs_inverse
        is_entire = not margin.leaves or (
            setting.regularity.is_entire and not setting.source.has_unchecked_covariance
        )
        if not (margin.formula.is_polynomial() and is_entire):
            return ("the map or a side is not real, finite and smooth", *singular)
        determinant = written_out(read_scalar("determinant", self._site)) if singular else None
        is_regular = determinant is not None and any(
            visible_sign(determinant, each, strict=True) for each in self._open_supersets
        )
        return () if is_regular else singular


def _samples_of(box: Box) -> Iterator[Values]:
    """The point nearest the origin comes first, since it may lie on a face."""
    nearest = {x: sympy.Min(sympy.Max(low, 0), high) for x, (low, high) in box.ranges.items()}
    yield from [nearest] * all(value.is_Rational for value in nearest.values())
    domain = Domain(box.symbols, box.ranges)
    yield from filter(None, (domain.sample(searching(k, box.setting.symbols)) for k in range(_SAMPLES)))


def _ends_at_zero(symbol: sympy.Symbol) -> bool:
    return bool(symbol.is_nonnegative or symbol.is_nonpositive) and allows(symbol, sympy.S.Zero)


def _beyond(end: sympy.Expr, side: int) -> sympy.Expr:
    return end if end.is_infinite else end + side * _WIDENING * (abs(end) or 1)
