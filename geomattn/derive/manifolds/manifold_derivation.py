"""The derivation of any manifold."""

from __future__ import annotations

from collections.abc import Sequence

import sympy

from geomattn.derive.derivation import Derivation
from geomattn.derive.document_parts import Step, checked, prose
from geomattn.derive.manifolds.curvature_steps import CurvatureSteps
from geomattn.derive.manifolds.derivation_draft import Draft
from geomattn.derive.manifolds.map_steps import MapSteps, described, written_out
from geomattn.derive.manifolds.metric_steps import MetricSteps, is_family, notation_for
from geomattn.derive.manifolds.numerical_check import check_step
from geomattn.derive.manifolds.sample_point import Sample, assignments, with_values
from geomattn.derive.manifolds.verdict_steps import (
    at_the_point,
    noun,
    plain_verdict_step,
    verdict_step,
)
from geomattn.errors import GeomattnError
from geomattn.geometry.manifold import Manifold, analysis_of, setting_of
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
    r"""The steps from a map or a metric to $R_{abcd}$, the verdict, and a numerical check.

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

    Raises
    ------
    GeomattnError
        If a formula or a number fails the numerical check.

    Examples
    --------
    >>> from geomattn import Manifold
    >>> derivation = derive_manifold(Manifold([["1/y^2", 0], [0, "1/y^2"]], "x y"))
    >>> [step.equations[0].right for step in derivation.steps if step.heading == "Curvature"]
    [-1]
    """
    checked([manifold], Manifold, "manifold")
    if (sections, notation, letters) != (None, "matrix", None):
        raise GeomattnError("sections, notation and letters take only their defaults. Leave them out.")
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
        return Derivation(title, [plain_verdict_step(verdict)])
    if verdict.rank == manifold.dimension:
        return Derivation(title, _steps(manifold, specific, given, point))
    chart = specific.reduced(at=point)
    frozen = dict(zip(manifold.coordinates, point)) if point else analysis_of(specific).chart_witness.values
    point = point and tuple(frozen[x] for x in chart.coordinates)
    return Derivation(title, [_reduction(specific, chart, frozen, given), *_steps(chart, chart, {}, point)])


def _steps(
    manifold: Manifold, specific: Manifold, given: Values, point: tuple[sympy.Expr, ...] | None
) -> list[Step]:
    """For a manifold of full rank. ``specific`` is the same one with the ``given`` values."""
    verdict = specific.flatness()
    curved = analysis_of(specific).curved_witness
    witness = Sample(manifold, curved.values) if curved and len(curved.kept) == manifold.dimension else None
    default = witness or Sample(manifold, _smooth_values(specific))
    sample = Sample(manifold, _values_at(specific, point, default.values)) if point else default
    # Values can flatten a manifold that is curved in general, and the formulas are the general ones.
    general = manifold.flatness() if given and verdict.status == "flat" else verdict
    if general.status == "flat":
        verdict, given = general, {}

    description, arrays = described(setting_of(manifold)), written_out(setting_of(manifold))
    draft = Draft(manifold, notation_for(manifold, description, arrays), sample)
    draft.has_formulas = arrays is not None
    metric = MetricSteps(draft, MapSteps(draft, description, arrays))
    metric.write()
    CurvatureSteps(draft, metric, general if general.status == "flat" else None).write()
    at_the_point(draft)
    return [*draft.steps, verdict_step(draft, verdict, witness, given), check_step(draft, verdict, witness)]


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


def _reduction(manifold: Manifold, chart: Manifold, frozen: Values, given: Values) -> Step:
    dropped = {x: frozen[x] for x in manifold.coordinates if x not in chart.coordinates}
    is_at_zero = len(dropped) > 4 and not any(dropped.values())
    sentence = prose(
        f"The map{{values}} has rank {chart.dimension} in {manifold.dimension} coordinates, so its metric is "
        "degenerate and the geometry to study is that of its image. Holding {held} leaves a chart on the "
        "image, or on a part of it. All that follows is about that chart.",
        values=with_values(given, manifold),
        held=f"{len(dropped)} of the coordinates at zero" if is_at_zero else assignments(dropped, manifold),
    )
    if (whole := manifold.flatness()).status != chart.flatness().status:
        sentence += (f" The verdict on the whole image differs: it is {whole.status}. {whole.reason}",)
    return Step(sentence, heading="The rank")
