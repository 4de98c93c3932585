"""The verdict and the numerical check of a derivation for all sizes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import sympy

from geomattn.derive.derivation import Derivation
from geomattn.derive.document_parts import Equation, Label, Step, Table, residual_bound, rounded
from geomattn.derive.general.wording import Wording
from geomattn.derive.index_equation import IndexEquation
from geomattn.derive.manifolds.sample_point import listed, shown_point
from geomattn.derive.printer import DerivationPrinter
from geomattn.derive.rechecking import TOLERANCE, recheck
from geomattn.derive.reference import in_balls
from geomattn.errors import GeomattnError
from geomattn.geometry.verdict import Verdict
from geomattn.progress import progress
from geomattn.typeset import name_latex

_SEEDS = (0, 1)


def verdict_step(verdict: Verdict, wording: Wording) -> Step:
    if verdict.status == "flat":
        return Step(f"It is flat. {verdict.reason}", heading="Verdict")
    if verdict.status != "curved":
        sentence = "No proof of flatness for all sizes was found, nor a curved case among those tried."
        return Step(sentence, heading="Verdict")
    unknowns = wording.setting.unknowns
    values = {name: verdict.parameters[name] for name in unknowns.open}
    manifold = replace(wording.setting, unknowns=unknowns.given(values)).instance()
    case = [Label(f"{name_latex(x)} = {sympy.latex(values[x])}") for x in values if x not in unknowns.arrays]
    arrays = [x for x in values if x in unknowns.arrays]
    where = listed([*((x,) for x in case), *(["the arrays below"] if arrays else [])]) if values else ()
    opening = wording.say(
        "One case shows that the image is not always flat{where}. ", where=where and (": ", *where)
    )
    # A curved verdict may add the sizes at which the manifold is flat.
    flat_at = [
        f"{x.rstrip('.')}. "
        for x in verdict.reason.replace("*", "").split(". ")
        if "flat wherever det g" in x
    ]
    opening = (*flat_at, *opening)
    formula = [f"{wording.name(x).name} = {_entries(values[x])}" for x in arrays]
    if verdict.rank != manifold.dimension or verdict.point is None or verdict.component is None:
        on_a_chart = (
            f"The map then has rank {verdict.rank} in {manifold.dimension} coordinates. On a chart of its "
            "image, a component of the Riemann tensor lies in an interval that excludes zero."
        )
        return Step((*opening, on_a_chart), formula=formula, heading="Verdict")
    point = dict(zip(manifold.coordinates, verdict.point))
    value = in_balls(manifold, "riemann_lowered", point, {})[verdict.component]
    component = Equation(
        Label(wording.write("R") + f"_{{{''.join(map(str, verdict.component))}}}"),
        rounded(value),
        relation="≈",
        at=point,
        quantity=(manifold, "riemann_lowered", verdict.component),
    )
    enclosed = wording.say(
        "At $q =${point}, ball arithmetic puts this component in an interval that excludes zero:",
        point=shown_point(verdict.point),
    )
    lead = opening if formula else (*opening, *enclosed)
    return Step(lead, formula=formula, link=enclosed, equations=[component], heading="Verdict")


def _entries(entries: object) -> str:
    array = sympy.Array(entries)
    return DerivationPrinter().doprint(array.tomatrix() if array.rank() == 2 else array)


def check_step(steps: Sequence[Step], wording: Wording) -> tuple[Step, bool]:
    """The step, and whether some trial had a metric with an inverse. A difference is an error."""
    unknowns, rows, is_regular = wording.setting.unknowns, [], False
    is_complete = True
    for seed in progress(_SEEDS, "Checking the formulas"):
        readings = recheck(Derivation("", steps), seed=seed)
        sizes = ", ".join(f"{name_latex(x)} = {readings[0].point[sympy.Symbol(x)]}" for x in unknowns.sizes)
        for reading in readings:
            assert isinstance(reading.equation, IndexEquation)
            if reading.holds is False:
                raise GeomattnError(
                    f"the formula for {reading.equation.gives} fails its numerical check at {reading.point}. "
                    "This is a fault in geomattn: please report it. subs gives a manifold of fixed size."
                )
            is_regular |= reading.equation.gives == "inverse_metric" and bool(reading.holds)
        count = sum(bool(reading.holds) for reading in readings)
        is_complete &= count == len(readings)
        bound = residual_bound(0, TOLERANCE) if count else "not checked"
        rows.append([Label(sizes) if sizes else "as given", f"{count} of {len(readings)}", bound])
    sentence = (
        "Each quantity above was evaluated as it is printed, with random values at a random point. It was "
        "compared with automatic differentiation of the map at that size, in ball arithmetic."
    )
    if not is_complete:
        sentence += " Those left out had no value there, as the metric was singular or the map not defined."
    table = Table(["Sizes", "Quantities", "Difference"], rows)
    return Step(sentence, table=table, heading="Numerical check"), is_regular
