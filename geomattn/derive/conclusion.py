"""The end of a derivation: numbers at a point, the verdict with its proof, and a numerical check."""

from __future__ import annotations

import decimal
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import mpmath
import sympy as sp

from geomattn.derive.notation import Notation
from geomattn.derive.sample import Sample, shown_point, with_values
from geomattn.derive.sheet import size
from geomattn.derive.steps import DIGITS, Equation, Label, Step, Table, residual_bound, rounded
from geomattn.derive.workings import Workings
from geomattn.geometry.rank import witness_at
from geomattn.geometry.setting import Values
from geomattn.geometry.verdict import Verdict

TOLERANCE = 1e-9
_CHECKED_POINTS = 4
_LONGEST_EXACT = 14
_WORKING_DIGITS = 80
_LARGEST_MATRIX = 4


def _headline(work: Workings) -> tuple[str, tuple[int, ...]]:
    """The quantity that a derivation ends in."""
    return {1: ("metric", (0, 0)), 2: ("gaussian_curvature", ())}.get(
        work.dimension, ("scalar_curvature", ())
    )


def _evaluated(
    work: Workings, values: Values, convert: Callable[[sp.Expr], sp.Expr | None]
) -> sp.Expr | None:
    """The headline quantity from the displayed formulas, with ``convert`` applied after each of them."""
    name, index = _headline(work)
    functions = {f: value for f, value in values.items() if isinstance(value, sp.Lambda)}
    known = {x: value for x, value in values.items() if x not in functions}

    def evaluate(expr: sp.Expr) -> sp.Expr | None:
        for label in expr.atoms(Label) - known.keys():
            known[label] = evaluate(work.sheet.meanings[label])
        if any(known[label] is None for label in expr.atoms(Label)):
            return None
        for function, value in functions.items():
            expr = expr.replace(function, value).doit()
        return convert(expr.xreplace(known))

    return evaluate(work.value(name, *index)) if work.has(name) else None


def at_the_point(work: Workings) -> None:
    """The metric and the curvature at the sample, unless the derivation is in numbers there already."""
    if work.has_numbers:
        return
    sample, (name, index) = work.sample, _headline(work)

    def here(label: Label, value: Any, quantity: str, position: Any, **options: Any) -> Equation:
        left = Label(f"{label.name}({work.notation.write('x_0')})")
        return Equation(
            left, value, at=sample.point, quantity=(sample.manifold, quantity, position), **options
        )

    equations = []
    if 1 < work.dimension <= _LARGEST_MATRIX:
        entries = sample.components("metric", [(a, b) for a in work.axes for b in work.axes])
        matrix = rounded(sp.Matrix(work.dimension, work.dimension, entries))
        equations.append(here(work.notation.name("g"), matrix, "metric", (), relation="≈"))
    exact = _evaluated(
        work, sample.values, lambda x: x if x.is_finite and size(x) <= _LONGEST_EXACT else None
    )
    label = work.label(name, index)
    if exact is not None and (exact.is_Rational or size(exact) <= _LONGEST_EXACT // 2):
        equations.append(here(label, exact, name, index, decimal=True))
    else:
        equations.append(here(label, rounded(sample.components(name, [index])[0]), name, index, relation="≈"))
    sentence = work.notation.say("At the point {point},", point=sample.description(work.notation))
    work.steps.append(Step(sentence, equations=equations))


def verdict_step(
    verdict: Verdict, notation: Notation, witness: Sample | None, given: Values, noun: str
) -> Step:
    """``witness`` is where a curved verdict was proved, and ``given`` the values that a flat one assumes."""
    say = notation.say
    if witness and verdict.enclosure and verdict.component:
        low, high = map(_outward, verdict.enclosure, (decimal.ROUND_FLOOR, decimal.ROUND_CEILING))
        sentence = say(
            "The metric is curved. At $x = {}${point}{values}, ball arithmetic, which bounds every rounding error, "
            "encloses {component} between {low} and {high}. So the Riemann tensor is not zero there, and no change "
            "of coordinates makes the metric constant.",
            point=shown_point(list(witness.point.values())),
            values=with_values(witness.given),
            component=notation.component("R", verdict.component),
            low=low,
            high=high,
        )
    elif verdict.status == "flat" and verdict.rank:
        proof = {
            "dimension": "A curve has no intrinsic curvature: arc length is a coordinate in which the metric is constant.",
            "affine": "The map is affine and the covariance is constant, so the metric is constant.",
            "hull": f"The image lies in an affine space of dimension {verdict.rank}, and ball arithmetic shows that the "
            "map has that rank. So the image is open in that space, which is flat under a constant covariance.",
            "exact": "In exact arithmetic every component of the Riemann tensor reduces to zero.",
        }[str(verdict.method)]
        sentence = say(
            r"The metric is flat{values}. {proof} This holds wherever the {noun} is smooth and $\Delta \neq 0$.",
            values=with_values(given),
            proof=proof,
            noun=noun,
        )
    else:
        sentence = (f"{verdict.status.capitalize()}. {verdict.reason}",)
    return Step(sentence, heading="Verdict")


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


def check_step(work: Workings) -> Step:
    """The result against the float path, which shares neither formulas nor arithmetic with it."""
    name, index = _headline(work)
    in_floats, rows = work.sample.manifold.lambdify(name), []
    is_wide = work.dimension > _LARGEST_MATRIX
    for _, sample in zip(range(1 if is_wide else _CHECKED_POINTS), _samples(work)):
        floats = {
            x: v if isinstance(v, sp.Lambda) else sp.N(v, _WORKING_DIGITS) for x, v in sample.values.items()
        }
        value = _evaluated(work, floats, lambda x: x.evalf(_WORKING_DIGITS))
        (ball,) = sample.components(name, [index]) if value != 0 else (value,)
        value = ball if value is None or not value.is_finite else value
        floor = 1 / max(1, *map(abs, sample.numbers(_squared_scale)))
        computed = in_floats([float(x) for x in sample.point.values()])[index]
        residual = abs(float(computed) - value) / max(abs(value), floor)
        point = work.notation.name("x_0") if is_wide else shown_point(list(sample.point.values()))
        rows.append([point, rounded(value if ball else ball), residual_bound(float(residual), TOLERANCE)])
    label = work.label(name, index)
    sentence = work.notation.say(
        "The table gives {label} from {route}{values}. The residual is its relative distance from a separate "
        "computation in floating point, which differentiates the {noun} itself and uses no closed form.",
        label=label,
        route="the formulas above" if work.has(name) else "ball arithmetic",
        values=with_values(work.sample.given)
        if len(work.sample.given) < 5
        else " with the same parameter values",
        noun="map" if work.setting.source.image else "metric",
    )
    return Step(
        sentence, table=Table([work.notation.name("x"), label, "residual"], rows), heading="Numerical check"
    )
