"""The derivation of any manifold."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import sympy

from geomattn.derive.derivation import Derivation
from geomattn.derive.document_parts import Label, Prose, Step, checked, printed_expressions, prose
from geomattn.derive.manifolds.curvature_steps import CurvatureSteps
from geomattn.derive.manifolds.derivation_draft import Draft
from geomattn.derive.manifolds.map_steps import MapSteps, described, written_out
from geomattn.derive.manifolds.metric_steps import MetricSteps, is_family, notation_for
from geomattn.derive.manifolds.numerical_check import check_step
from geomattn.derive.manifolds.proposition import proposition
from geomattn.derive.manifolds.sample_point import Sample, assignments, with_values
from geomattn.derive.manifolds.verdict_steps import (
    at_the_point,
    noun,
    plain_verdict_step,
    verdict_step,
)
from geomattn.derive.numbering import RESULT
from geomattn.derive.selection import read_sections
from geomattn.errors import GeomattnError, suggestion
from geomattn.geometry.manifold import Manifold, analysis_of, from_setting, setting_of
from geomattn.geometry.point import read_point
from geomattn.geometry.rank import (
    SCATTERED_SEARCH,
    WIDE_SEARCH,
    best_witness,
    degenerate_error,
    witness_at,
    witness_at_point,
)
from geomattn.geometry.setting import Parameters, Values

# The name of the section that each heading starts.
SECTIONS = {
    "The rank": "rank",
    **dict.fromkeys(("The map", "The family"), "map"),
    "The Jacobian": "jacobian",
    **dict.fromkeys(("The metric", "The Fisher-Rao metric"), "metric"),
    "The inverse metric": "inverse",
    "Second derivatives": "second-derivatives",
    **dict.fromkeys(("The Christoffel symbols", "The second fundamental form"), "connection"),
    "The Riemann tensor": "riemann",
    "Curvature": "curvature",
    "Verdict": "verdict",
    "Numerical check": "check",
}


class _Style(NamedTuple):
    in_indices: bool
    letters: str | Sequence[str] | None


def read_notation(notation: str) -> bool:
    """Whether it is index notation."""
    if not isinstance(notation, str) or notation not in ("matrix", "index"):
        raise GeomattnError(
            f"there is no notation {notation!r:.60}. {suggestion(notation, ('matrix', 'index'))}"
        )
    return notation == "index"


def named(step: Step) -> Step:
    return dataclasses.replace(step, name=SECTIONS.get(step.heading, ""))


def derive_manifold(
    manifold: Manifold,
    *,
    title: str | None = None,
    at: object = None,
    parameters: Parameters = None,
    sections: str | Sequence[str] | None = None,
    notation: str = "matrix",
    letters: str | Sequence[str] | None = None,
) -> Derivation:
    r"""A proposition, then the steps from a map or a metric to $R_{abcd}$, the verdict, and a check.

    Each formula is given in closed form if that is short, otherwise in named stages, and otherwise in
    numbers at a point. ``Manifold.derivation`` is the same.

    Parameters
    ----------
    manifold
        Any manifold. One whose map is rank-deficient is reduced to a chart on its image.
    title
        Plain text.
    at
        The point for numbers. By default, where the verdict was proved.
    parameters
        Values for the numbers and the verdict. Formulas keep the symbols; to put the values into those
        too, derive ``manifold.subs(parameters)``.
    sections
        Those to keep, among result, rank, map, jacobian, metric, inverse, second-derivatives, connection,
        riemann, curvature, verdict and check. See `Derivation.only`.
    notation
        ``"matrix"`` or ``"index"``, for the steps of the map and their derivatives.
    letters
        The five indices that run over the coordinates: ``"latin"`` for a to e, ``"greek"``, or such as
        ``"ijklm"``. By default Latin ones, unless the manifold has a symbol among them.

    Raises
    ------
    GeomattnError
        If a formula or a number fails the numerical check.

    Examples
    --------
    >>> from geomattn import Manifold
    >>> derivation = derive_manifold(Manifold([["1/y^2", 0], [0, "1/y^2"]], "x y"))
    >>> derivation.proposition.equations[-1].right
    -1
    """
    checked([manifold], Manifold, "manifold")
    style = _Style(read_notation(notation), letters)
    notation_for(manifold, letters)  # which refuses bad letters before any work
    if sections is not None:
        read_sections(sections, [RESULT, *dict.fromkeys(SECTIONS.values())])
    checked([] if title is None else [title], str, "title")
    if title is None:
        title = f"The curvature of a {'family of distributions' if is_family(manifold) else noun(manifold)}"
    specific = manifold.subs(parameters)
    given = {
        x: value for x, value in setting_of(specific).values.items() if x not in setting_of(manifold).values
    }
    point = None if at is None else _numeric_point(at, specific)
    verdict = specific.flatness()
    if not verdict.rank:
        derivation = Derivation(title, [named(plain_verdict_step(verdict))])
        return derivation if sections is None else derivation.only(sections)
    if verdict.rank == manifold.dimension:
        opening, (draft, result) = [], _written(manifold, specific, given, point, style)
    else:
        chart = specific.reduced(at=point)
        values = (
            dict(zip(manifold.coordinates, point)) if point else analysis_of(specific).chart_witness.values
        )
        frozen = {x: values[x] for x in manifold.coordinates}
        general = _in_parameters(manifold, chart, frozen) if given else None
        held, point = _held(specific, chart, frozen), point and tuple(frozen[x] for x in chart.coordinates)
        opening = [_reduction(specific, chart, held, {} if general else given)]
        held += (" and ", *assignments(given, specific)) if given and not general else ()
        draft, result = _written(general or chart, chart, given if general else {}, point, style, held)
    derivation = Derivation(title, list(map(named, [*opening, *draft.steps])), proposition=result)
    return derivation if sections is None else _with_its_point(derivation.only(sections), draft)


def _in_parameters(manifold: Manifold, chart: Manifold, frozen: Values) -> Manifold | None:
    """The same chart with the parameters as symbols, unless their values lowered the rank."""
    with contextlib.suppress(GeomattnError):
        if manifold.rank() == chart.dimension:
            kept = [manifold.coordinates.index(x) for x in chart.coordinates]
            return from_setting(analysis_of(manifold).chart_at(kept, frozen))
    return None


def _with_its_point(derivation: Derivation, draft: Draft) -> Derivation:
    """Say where numbers are, if the section that said so is left out."""
    point, stated = draft.notation.write("x_0"), draft.notation.name("x_0 =")
    printed = [x for step in derivation.steps for x in printed_expressions(step)]
    if stated in printed or not any(point in x.name for x in printed if isinstance(x, Label)):
        return derivation
    sentence = draft.notation.say("Numbers are at {point}.", point=draft.sample.description(draft.notation))
    return dataclasses.replace(derivation, steps=[Step(sentence, name="names"), *derivation.steps])


def _written(
    manifold: Manifold,
    specific: Manifold,
    given: Values,
    point: tuple[sympy.Expr, ...] | None,
    style: _Style,
    held: Prose = (),
) -> tuple[Draft, Step]:
    """The steps and the proposition, for a manifold of full rank. ``specific`` has the ``given`` values."""
    verdict = specific.flatness()
    curved = analysis_of(specific).curved_witness
    witness = Sample(manifold, curved.values) if curved and len(curved.kept) == manifold.dimension else None
    default = witness or Sample(manifold, _smooth_values(specific))
    sample = Sample(manifold, _values_at(specific, point, default.values)) if point else default
    # Values can flatten a manifold that is curved in general, and the formulas are the general ones.
    general = manifold.flatness() if given and verdict.status == "flat" else verdict
    if general.status == "flat":
        verdict, given = general, {}

    description, arrays = (
        described(setting_of(manifold), in_indices=style.in_indices),
        written_out(setting_of(manifold)),
    )
    # The results in the map's lines and the pieces of its entries must not both be called t.
    taken = ["t"] if description and description.lines and description.lines.roles["t"] else []
    draft = Draft(manifold, notation_for(manifold, style.letters, taken), sample)
    draft.has_formulas = arrays is not None
    metric = MetricSteps(draft, MapSteps(draft, description, arrays), in_indices=style.in_indices)
    metric.write()
    CurvatureSteps(draft, metric, general if general.status == "flat" else None).write()
    at_the_point(draft)
    result = proposition(draft, metric, verdict, witness, given, held)
    draft.steps += [verdict_step(draft, verdict, witness, given), check_step(draft, verdict, witness)]
    return draft, result


def _smooth_values(manifold: Manifold) -> Values:
    """Where the rank was proved, unless a kink there leaves the map without second derivatives."""
    setting, values = setting_of(manifold), analysis_of(manifold).rank.witness.values
    if not setting.regularity.has_kinks or witness_at(setting, values, 256, order=2):
        return values
    found = best_witness(setting, (*WIDE_SEARCH, *SCATTERED_SEARCH), manifold.dimension, order=2)
    return found.values if found and len(found.kept) == manifold.dimension else values


def _numeric_point(at: object, manifold: Manifold) -> tuple[sympy.Expr, ...]:
    point = read_point(at, setting_of(manifold))
    if any(x.free_symbols for x in point):
        raise GeomattnError(f"at is {point}, but must hold only numbers. For a symbolic point use M.at.")
    return point


def _values_at(manifold: Manifold, point: tuple[sympy.Expr, ...], usual: Values) -> Values:
    """The point with the ``usual`` parameter values, or with others if those make it singular."""
    values = usual | dict(zip(manifold.coordinates, point))
    witness = witness_at(setting_of(manifold), values, 256)
    if witness is None or len(witness.kept) < manifold.dimension:
        witness = witness_at_point(setting_of(manifold), point, manifold.dimension)
    if len(witness.kept) < manifold.dimension:
        raise degenerate_error(setting_of(manifold), witness, where=f" at {point}")
    return witness.values


def _held(manifold: Manifold, chart: Manifold, frozen: Values) -> Prose:
    dropped = {x: frozen[x] for x in manifold.coordinates if x not in chart.coordinates}
    is_at_zero = len(dropped) > 4 and not any(dropped.values())
    return (f"{len(dropped)} of the coordinates at zero",) if is_at_zero else assignments(dropped, manifold)


def _reduction(manifold: Manifold, chart: Manifold, held: Prose, given: Values) -> Step:
    sentence = prose(
        f"The map{{values}} has rank {chart.dimension} in {manifold.dimension} coordinates, so its metric is "
        "degenerate and the geometry to study is that of its image. Holding {held} leaves a chart on the "
        "image, or on a part of it. All that follows is about that chart.",
        values=with_values(given, manifold),
        held=held,
    )
    if (whole := manifold.flatness()).status != chart.flatness().status:
        sentence += (f" The verdict on the whole image differs: it is {whole.status}. {whole.reason}",)
    return Step(sentence, heading="The rank")
