"""The end of a derivation: numbers at a point, and the verdict with its proof."""

from __future__ import annotations

import decimal

import mpmath
import sympy

from geomattn.derive.document_parts import DIGITS, Equation, Label, Step
from geomattn.derive.manifolds.derivation_draft import Draft
from geomattn.derive.manifolds.sample_point import Sample, shown_point, with_values
from geomattn.geometry.manifold import Manifold, setting_of
from geomattn.geometry.setting import Values
from geomattn.geometry.symmetry import Index
from geomattn.geometry.verdict import Verdict

LARGEST_MATRIX = 4
_PROOFS = {
    "dimension": "A curve has no intrinsic curvature: in its arc length the metric is constant.",
    "affine": "The map is affine{between} and the covariance is constant, so the metric is constant{each}.",
    "hull": "The image lies in an affine space of dimension {rank}, and ball arithmetic shows that the map "
    "has that rank. Where it has, its image is open in that space, which is flat under a constant "
    "covariance.",
    "exact": "In exact arithmetic every component of the Riemann tensor reduces to zero.",
}


def headline(draft: Draft) -> tuple[str, Index]:
    """The quantity that a derivation ends in."""
    names = {1: ("metric", (0, 0)), 2: ("gaussian_curvature", ())}
    return names.get(draft.dimension, ("scalar_curvature", ()))


def at_the_point(draft: Draft) -> None:
    """The metric and the curvature at the sample, unless the derivation is in numbers there already."""
    if draft.has_numbers:
        return
    draft.has_numbers = True
    sample, (name, index) = draft.sample, headline(draft)

    def here(label: Label, value: sympy.Basic, quantity: str, position: Index) -> Equation:
        left = Label(f"{label.name}({draft.notation.write('x_0')})")
        return draft.at_sample(Equation, left, value, quantity, position)

    equations = []
    if 1 < draft.dimension <= LARGEST_MATRIX:
        entries = sample.components("metric", [(a, b) for a in draft.axes for b in draft.axes])
        matrix = sympy.ImmutableMatrix(draft.dimension, draft.dimension, entries)
        equations.append(here(draft.notation.name("g"), matrix, "metric", ()))
    equations.append(here(draft.label(name, index), sample.components(name, [index])[0], name, index))
    sentence = draft.notation.say("At the point {point},", point=sample.description(draft.notation))
    draft.steps.append(Step(sentence, equations=equations))


def verdict_step(draft: Draft, verdict: Verdict, witness: Sample | None, given: Values) -> Step:
    """``witness`` is where a curved verdict was proved, and ``given`` the values that a flat one assumes."""
    say = draft.notation.say
    if witness and verdict.enclosure and verdict.component:
        low, high = map(_outward, verdict.enclosure, (decimal.ROUND_FLOOR, decimal.ROUND_CEILING))
        place = say("$x =${point}", point=shown_point(list(witness.point.values())))
        place += with_values(witness.given, draft.manifold)
        sentence = say(
            "The metric is curved. At {place}, ball arithmetic, which bounds every rounding error, encloses "
            "{component} between {low} and {high}. So the Riemann tensor is not zero there, and no change of "
            "coordinates makes the metric constant.",
            place=say("$x_0$") if witness.values == draft.sample.values else place,
            component=draft.notation.component("R", verdict.component),
            low=low,
            high=high,
        )
    elif verdict.status == "flat":
        sentence = say(
            r"The metric is flat{values}. {proof} This holds wherever the {noun} is smooth and "
            r"$\Delta \neq 0$.",
            values=with_values(given, draft.manifold),
            proof=_PROOFS[str(verdict.method)].format(
                rank=verdict.rank,
                between=" between its kinks" if draft.has_kinks else "",
                each=" on each piece" if draft.has_kinks else "",
            ),
            noun=noun(draft.manifold),
        )
    else:
        return plain_verdict_step(verdict)
    return Step(sentence, heading="Verdict")


def plain_verdict_step(verdict: Verdict) -> Step:
    return Step(f"The verdict is {verdict.status}. {verdict.reason}", heading="Verdict")


def noun(manifold: Manifold) -> str:
    return "map" if setting_of(manifold).source.image else "metric"


def _outward(end: mpmath.mpf, rounding: str) -> sympy.Float:
    """An end of an interval, moved outwards to a short decimal. A margin hides the ball's own last bits."""
    near = decimal.Decimal(mpmath.nstr(end, DIGITS + 1))
    context = decimal.Context(prec=DIGITS, rounding=rounding)
    step = context.next_minus if rounding == decimal.ROUND_FLOOR else context.next_plus
    return sympy.Float(str(step(near)), DIGITS)
