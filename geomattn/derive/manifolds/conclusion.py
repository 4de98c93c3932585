"""The end of a derivation: numbers at a point, the verdict with its proof, and a numerical check."""

from __future__ import annotations

import decimal
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import mpmath
import sympy as sp

from geomattn.derive.manifolds.sample import Sample, shown_point, with_values
from geomattn.derive.manifolds.workings import Workings
from geomattn.derive.steps import DIGITS, Equation, Label, Step, Table, residual_bound, rounded
from geomattn.geometry.manifold import Manifold
from geomattn.geometry.rank import witness_at
from geomattn.geometry.setting import Values
from geomattn.geometry.symmetry import Index
from geomattn.geometry.verdict import Verdict

TOLERANCE = 1e-9
_CHECKED_POINTS = 4

_WORKING_DIGITS = (60, 600, 6000)
_LARGEST_MATRIX = 4
_PROOFS = {
    "dimension": "A curve has no intrinsic curvature: in its arc length the metric is constant.",
    "affine": "The map is affine and the covariance is constant, so the metric is constant.",
    "hull": "The image lies in an affine space of dimension {rank}, and ball arithmetic shows that the map "
    "has that rank. So the image is open in that space, which is flat under a constant covariance.",
    "exact": "In exact arithmetic every component of the Riemann tensor reduces to zero.",
}


def _headline(work: Workings) -> tuple[str, Index]:
    """The quantity that a derivation ends in."""
    names = {1: ("metric", (0, 0)), 2: ("gaussian_curvature", ())}
    return names.get(work.dimension, ("scalar_curvature", ()))


def _from_the_formulas(work: Workings, expr: sp.Expr, values: Values, digits: int) -> sp.Expr:
    """An expression's value, found by following the displayed definitions."""
    functions = {f: value for f, value in values.items() if isinstance(value, sp.Lambda)}
    known = {x: sp.N(value, digits) for x, value in values.items() if x not in functions}

    def evaluate(expr: sp.Expr) -> sp.Expr:
        for label in expr.atoms(Label):
            if label not in known:
                known[label] = evaluate(work.sheet.meanings[label])
        for function, value in functions.items():
            expr = expr.replace(function, value)
        return (expr.doit() if functions else expr).xreplace(known).evalf(digits)

    return evaluate(expr)


def at_the_point(work: Workings) -> None:
    """The metric and the curvature at the sample, unless the derivation is in numbers there already."""
    if work.has_numbers:
        return
    work.has_numbers = True
    sample, (name, index) = work.sample, _headline(work)

    def here(label: Label, value: Any, quantity: str, position: Index) -> Equation:
        left = Label(f"{label.name}({work.notation.write('x_0')})")
        return work.at_sample(Equation, left, value, quantity, position)

    equations = []
    if 1 < work.dimension <= _LARGEST_MATRIX:
        entries = sample.components("metric", [(a, b) for a in work.axes for b in work.axes])
        matrix = sp.ImmutableMatrix(work.dimension, work.dimension, entries)
        equations.append(here(work.notation.name("g"), matrix, "metric", ()))
    equations.append(here(work.label(name, index), sample.components(name, [index])[0], name, index))
    sentence = work.notation.say("At the point {point},", point=sample.description(work.notation))
    work.steps.append(Step(sentence, equations=equations))


def verdict_step(work: Workings, verdict: Verdict, witness: Sample | None, given: Values) -> Step:
    """``witness`` is where a curved verdict was proved, and ``given`` the values that a flat one assumes."""
    say = work.notation.say
    if witness and verdict.enclosure and verdict.component:
        low, high = map(_outward, verdict.enclosure, (decimal.ROUND_FLOOR, decimal.ROUND_CEILING))
        place = say("$x =${point}", point=shown_point(list(witness.point.values())))
        place += with_values(witness.given, work.manifold)
        sentence = say(
            "The metric is curved. At {place}, ball arithmetic, which bounds every rounding error, encloses "
            "{component} between {low} and {high}. So the Riemann tensor is not zero there, and no change of "
            "coordinates makes the metric constant.",
            place=say("$x_0$") if witness.values == work.sample.values else place,
            component=work.notation.component("R", verdict.component),
            low=low,
            high=high,
        )
    elif verdict.status == "flat":
        sentence = say(
            r"The metric is flat{values}. {proof} This holds wherever the {noun} is smooth and "
            r"$\Delta \neq 0$.",
            values=with_values(given, work.manifold),
            proof=_PROOFS[str(verdict.method)].format(rank=verdict.rank),
            noun=noun(work.manifold),
        )
    else:
        return plain_verdict_step(verdict)
    return Step(sentence, heading="Verdict")


def plain_verdict_step(verdict: Verdict) -> Step:
    return Step(f"The verdict is {verdict.status}. {verdict.reason}", heading="Verdict")


def noun(manifold: Manifold) -> str:
    return "map" if manifold._setting.source.image else "metric"


def _outward(end: Any, rounding: str) -> sp.Float:
    """An end of an interval, moved outwards to a short decimal. A margin hides the ball's own last bits."""
    near = decimal.Decimal(mpmath.nstr(end, DIGITS + 1))
    context = decimal.Context(prec=DIGITS, rounding=rounding)
    step = context.next_minus if rounding == decimal.ROUND_FLOOR else context.next_plus
    return sp.Float(str(step(near)), DIGITS)


def _samples(work: Workings) -> Iterator[Sample]:
    """The derivation's own point, then others at which the metric is regular."""
    yield work.sample
    seen = [work.sample.point]
    for values in list(work.sample.manifold._setting.samples(10))[1:]:
        sample = Sample(work.manifold, values)
        if sample.point not in seen and all(x == 0 or 0.001 < abs(x) < 5 for x in sample.point.values()):
            witness = witness_at(sample.manifold._setting, values, 256)
            if witness and len(witness.kept) == work.dimension:
                seen.append(sample.point)
                yield sample


def _squared_scale(geometry: Any, ingredients: Sequence[Any]) -> list[Any]:
    image = ingredients[0].value
    return [*(x for row in geometry.metric_rows for x in row), image @ image if image.ndim == 1 else 0]


def _checked_value(
    work: Workings, formula: sp.Expr | None, sample: Sample, name: str, index: Index
) -> sp.Expr:
    """The formula's value if there is a formula, or else the ball's."""
    if formula == 0:
        return sp.S.Zero
    (ball,) = sample.numbers(lambda geometry, _: [getattr(geometry, name)(*index)])
    if formula is None:
        return ball
    # Where a head saturates, 1 − s cancels. The ball tells when there are digits enough.
    for digits in _WORKING_DIGITS:
        value = _from_the_formulas(work, formula, sample.values, digits)
        if value.is_real and abs(value - ball) <= (abs(ball) * 1e-15 or 1e-40):
            return value if ball else ball
    return value


def check_step(work: Workings, verdict: Verdict) -> Step:
    """The result against the float path, which shares neither formulas nor arithmetic with it."""
    name, index = _headline(work)
    if work.has(name) and work.value(name, *index) == 0 and verdict.component and work.has("riemann_lowered"):
        name, index = "riemann_lowered", verdict.component  # a zero would check little
    in_floats, rows = work.sample.manifold.lambdify(name), []
    is_wide = work.dimension > _LARGEST_MATRIX
    formula = work.value(name, *index) if work.has(name) else sp.S.Zero if work.is_flat else None
    for sample in itertools.islice(_samples(work), 1 if is_wide else _CHECKED_POINTS):
        value = _checked_value(work, formula, sample, name, index)
        if not value.is_real:
            continue  # a formula can be singular at a point where the manifold is not
        floor = 1 / max(1, *map(abs, sample.numbers(_squared_scale)))
        computed = in_floats([float(x) for x in sample.point.values()])[index]
        residual = abs(float(computed) - float(value)) / float(max(abs(value), floor))
        point = work.notation.name("x_0") if is_wide else shown_point(list(sample.point.values()))
        rows.append([point, rounded(value), residual_bound(residual, TOLERANCE)])
    label = work.label(name, index)
    sentence = work.notation.say(
        "The table gives {label} from {route}{values}. The residual is its relative distance from a separate "
        "computation in floating point, which differentiates the {noun} itself and uses no closed form.",
        label=label,
        route="ball arithmetic" if formula is None else "the formulas above",
        values=work.notation.say(", with the parameters as at $x_0$") if work.sample.given else "",
        noun=noun(work.manifold),
    )
    table = Table([work.notation.name("x"), label, "residual"], rows)
    return Step(sentence, table=table, heading="Numerical check")
