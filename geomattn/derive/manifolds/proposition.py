"""The result of a derivation, stated before its steps."""

from __future__ import annotations

import contextlib

import sympy

from geomattn.derive.document_parts import Citation, Definition, Equation, Label, Prose, Step
from geomattn.derive.manifolds.derivation_draft import Draft
from geomattn.derive.manifolds.map_steps import chart
from geomattn.derive.manifolds.metric_steps import MetricSteps, is_family
from geomattn.derive.manifolds.named_expressions import size
from geomattn.derive.manifolds.named_formula import SHORT_CLOSED_FORM, short_closed_form
from geomattn.derive.manifolds.sample_point import Sample, decimal, listed, shown_point, with_values
from geomattn.derive.manifolds.verdict_steps import headline
from geomattn.derive.printer import DerivationPrinter
from geomattn.derive.tex_widths import math_width
from geomattn.errors import GeomattnError
from geomattn.exact.size import is_short
from geomattn.exact.work import READABLE_WORK
from geomattn.geometry.closed_form import closed_form_at, to_sympy
from geomattn.geometry.metric_sources import GivenMetric, PulledBackMetric, Weights
from geomattn.geometry.quantity_table import QUANTITIES
from geomattn.geometry.setting import Values
from geomattn.geometry.symmetry import Index
from geomattn.geometry.verdict import Verdict

_WIDEST_POINT = 70.0
_LARGEST_TENSOR = 4
_MOST_VALUES = 4
_CONTRACTED = ("christoffel", "ricci")
_NOUNS = {"gaussian_curvature": "Gaussian curvature", "scalar_curvature": "scalar curvature"}


def proposition(
    draft: Draft, metric: MetricSteps, verdict: Verdict, witness: Sample | None, given: Values, held: Prose
) -> Step:
    """``given`` are the values that a flat verdict assumes, and ``held`` those that chart an image."""
    say, (name, index) = draft.notation.say, headline(draft)
    components = _closed(draft, "metric")
    hypothesis = _hypothesis(draft, metric, held, is_stated=bool(components))
    sentence = (*chart(draft), *hypothesis, *_claim(draft, verdict, witness, given))
    nouns: list[str | Prose] = ["components"] if components else []
    if verdict.status == "flat" and not given:
        zero = draft.vanishing("riemann_lowered").equations if draft.dimension > 1 else ()
        nouns += ["Riemann tensor"] if zero else []
        ending = say(" Its {x} {be}", x=listed(nouns), be="are" if components else "is") if nouns else ()
        return Step((*sentence, *ending), equations=[*components, *zero])
    general = _closed(draft, name) or _in_names(draft, name)
    names = sorted({label for x in general for label in x.right.atoms(Label)}, key=str)
    nouns += [_NOUNS[name]] if general else []
    if not general or (names and len(draft.sample.given) <= _MOST_VALUES):
        equation, place = _at_the_point(draft, name, index)
        nouns.append(("the value at " if general else f"{_NOUNS[name]} at ", *place))
        general.append(equation)
    if general[-1].right == 0 and witness and draft.dimension > 2 and verdict.component:
        # The scalar curvature alone would not show the claim.
        wanted = draft.label("riemann_lowered", verdict.component)
        if bending := [x for x in _closed(draft, "riemann_lowered", in_all=False) if x.left == wanted]:
            general, nouns = [*general, *bending], [*nouns, "one component of its Riemann tensor"]
    sentence += say(
        " {lead} {nouns} {verb}",
        lead=("With the names", Citation(*names), ", its") if names else "Its",
        nouns=listed(nouns),
        verb="are" if nouns[1:] else "is",
    )
    return Step(sentence, equations=[*components, *general])


def _hypothesis(draft: Draft, metric: MetricSteps, held: Prose, *, is_stated: bool) -> Prose:
    source, letter = draft.setting.source, metric.map.letter
    if isinstance(source, GivenMetric) and is_family(draft.manifold):
        what = "the Fisher-Rao metric of the family of distributions $p${map}"
    elif isinstance(source, GivenMetric):
        what = "the metric below" if is_stated else "the given metric{metric}"
    elif isinstance(source, PulledBackMetric):
        what = r"the pullback of the metric $G$ along the map $\phi${map}"
    elif isinstance(source, Weights):
        what = f"the Fisher-Rao metric of the distributions ${letter}(x)${{map}}"
    else:
        covariance = r"\Sigma" if draft.setting.shapes[1:] else "I"
        what = rf"the Fisher-Rao metric of the Gaussians $\mathcal{{N}}(\mu, {covariance})$, for the map "
        what += r"$\mu${map}"
    held = held and (", on the chart of its image with ", *held)
    cited = {name: Citation(name) for name in ("map", "metric")}
    return draft.notation.say(f"Let $g$ be {what}{{held}}. ", held=held, **cited)


def _claim(draft: Draft, verdict: Verdict, witness: Sample | None, given: Values) -> Prose:
    say = draft.notation.say
    if verdict.status == "flat":
        where = "between its kinks" if draft.has_kinks else "wherever it is smooth and not degenerate"
        return say(f"Then $g$ is flat{{values}}, {where}.", values=with_values(given, draft.manifold))
    if verdict.status != "curved":
        return say("Whether $g$ is flat is not decided here.")
    if not (values := witness.given if witness else {}):
        return say("Then $g$ is curved.")
    if len(values) > _MOST_VALUES:
        return say("Then $g$ is curved for some values of the parameters.")
    return say("Then $g$ is curved, for instance{values}.", values=with_values(values, draft.manifold))


def _closed(draft: Draft, name: str, *, in_all: bool = True) -> list[Equation]:
    """The nonzero components in the user's own symbols, if they are short: ``in_all``, or else each."""
    if draft.dimension > _LARGEST_TENSOR and QUANTITIES[name].indices:
        return []
    indices = QUANTITIES[name].independent(draft.setting)
    meanings = draft.glossary.meanings
    values = {i: meanings[draft.label(name, i)] for i in indices} if draft.has(name) else None
    if values is None or any(value.has(Label) for value in values.values()):
        forms = (draft.closed(lambda x, *i: getattr(x.geometry, name)(*i), index) for index in indices)
        values = None if None in forms else short_closed_form(draft.manifold, name)
    if not values or (sum if in_all else max)(map(size, values.values())) > SHORT_CLOSED_FORM:
        return []
    return [
        Definition(draft.label(name, index), value, quantity=(draft.manifold, name, index))
        for index, value in values.items()
        if value != 0 or not index
    ]


def _in_names(draft: Draft, name: str) -> list[Equation]:
    """The curvature in earlier names, unless that would only repeat its definition."""
    if not draft.has(name):
        return []
    meanings, label = draft.glossary.meanings, draft.label(name)
    value = meanings[label]
    if draft.dimension == 2 and (bending := draft.label("riemann_lowered", (0, 1, 0, 1))) in meanings:
        value = value.xreplace({bending: meanings[bending]})
    earlier = {
        draft.label(x, i)
        for x in _CONTRACTED
        if draft.has(x)
        for i in QUANTITIES[x].independent(draft.setting)
    }
    if not earlier.isdisjoint(value.atoms(Label)):
        return []
    return [Definition(label, value, quantity=(draft.manifold, name, ()))]


def _at_the_point(draft: Draft, name: str, index: Index) -> tuple[Equation, Prose]:
    """The curvature at the sample, in the parameters if that is short; and words for where that is."""
    sample, say = draft.sample, draft.notation.say
    point = f"({', '.join(DerivationPrinter().doprint(decimal(x)) for x in sample.point.values())})"
    is_spelled = math_width(point) <= _WIDEST_POINT
    label = Label(
        draft.label(name, index).name + (point if is_spelled else f"({draft.notation.write('x_0')})")
    )
    place = say(("$x" if is_spelled else "$x_0") + " =${at}", at=shown_point([*sample.point.values()]))
    if (value := _in_parameters(draft, name)) is not None:
        return Equation(label, value, at=sample.point, quantity=(draft.manifold, name, index)), place
    values = with_values(sample.given, draft.manifold)
    equation = draft.at_sample(Equation, label, sample.components(name, [index])[0], name, index)
    return equation, say("{place}{values}", place=place, values=values)


def _in_parameters(draft: Draft, name: str) -> sympy.Expr | None:
    setting, ends = draft.setting, sympy.Tuple(*draft.manifold.domain.values())
    # The point might leave a domain that moves with the parameters.
    if not setting.parameters or setting.functions or setting.margins or ends.free_symbols:
        return None
    with contextlib.suppress(GeomattnError, ZeroDivisionError):
        exact = closed_form_at(setting, list(draft.sample.point.values()), 2, work_limit=READABLE_WORK)
        value = to_sympy(getattr(exact.geometry, name)())
        if is_short(value) and size(value) <= SHORT_CLOSED_FORM and not draft.has_kinks:
            return value
    return None
