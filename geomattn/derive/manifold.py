"""The derivation of any manifold."""

from __future__ import annotations

from typing import Any

from geomattn.derive.anatomy import Anatomy
from geomattn.derive.conclusion import at_the_point, check_step, verdict_step
from geomattn.derive.curvature_steps import CurvatureSteps
from geomattn.derive.derivation import Derivation
from geomattn.derive.metric_steps import MetricSteps
from geomattn.derive.notation import Notation
from geomattn.derive.sample import Sample, assignments, with_values
from geomattn.derive.steps import Step, checked, prose
from geomattn.derive.workings import Workings
from geomattn.errors import GeomattnError
from geomattn.geometry.manifold import Manifold, Parameters
from geomattn.geometry.point import read_point, witness_at_point
from geomattn.geometry.rank import degenerate_error
from geomattn.geometry.setting import Values
from geomattn.geometry.verdict import Verdict


def derive_manifold(
    manifold: Manifold, *, title: str | None = None, at: Any = None, parameters: Parameters = None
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

    Examples
    --------
    >>> from geomattn import Manifold
    >>> derivation = derive_manifold(Manifold([["1/y^2", 0], [0, "1/y^2"]], "x y"))
    >>> [step.equations[0].right for step in derivation.steps if step.heading == "Curvature"]
    [-1]
    """
    checked([manifold], Manifold, "manifold")
    checked([] if title is None else [title], str, "title")
    title = (
        "The curvature of a " + ("map" if manifold._setting.source.image else "metric")
        if title is None
        else title
    )
    specific = manifold.subs(parameters)
    given = {x: value for x, value in specific._setting.values.items() if x not in manifold._setting.values}
    point = None if at is None else _numeric_point(at, specific)
    verdict, opening = specific.flatness(), []
    if not verdict.rank:
        return Derivation(title, [verdict_step(verdict, Notation(manifold.coordinates), None, given, "map")])
    if verdict.rank < manifold.dimension:
        chart = specific.reduced(at=point)
        frozen = dict(zip(manifold.coordinates, point)) if point else specific._rank.witness.values
        opening = [_reduction(specific, chart, frozen, given)]
        point = point and tuple(frozen[x] for x in chart.coordinates)
        manifold, specific, given, verdict = chart, chart, {}, chart.flatness()

    setting, anatomy = manifold._setting, Anatomy(manifold._setting)
    names = [str(name) for name in (*setting.symbols, *setting.functions)]
    notation = Notation(
        manifold.coordinates, [*names, *anatomy.variables(manifold)], has_weights=anatomy.has_weights()
    )
    witness = Sample(manifold, _proved_at(specific, verdict)) if verdict.status == "curved" else None
    values = (
        _values_at(specific, point) if point else witness.values if witness else specific._rank.witness.values
    )
    work = Workings(manifold, notation, Sample(manifold, values))

    metric = MetricSteps(work, anatomy)
    metric.write()
    # Values can make a manifold flat that is curved in general, and the formulas are the general ones.
    general = manifold.flatness() if given and verdict.status == "flat" else verdict
    CurvatureSteps(work, metric, general if general.status == "flat" else None).write()
    at_the_point(work)
    if general.status == "flat":
        verdict, given = general, {}
    noun = "map" if setting.source.image else "metric"
    return Derivation(
        title,
        [*opening, *work.steps, verdict_step(verdict, notation, witness, given, noun), check_step(work)],
    )


def _numeric_point(at: Any, manifold: Manifold) -> tuple[Any, ...]:
    point = read_point(at, manifold._setting)
    if any(x.free_symbols for x in point):
        raise GeomattnError(f"at is {point}, but must hold only numbers. For a symbolic point use M.at.")
    return point


def _values_at(manifold: Manifold, point: tuple[Any, ...]) -> Values:
    witness = witness_at_point(manifold._setting, point, manifold.dimension)
    if len(witness.kept) < manifold.dimension:
        raise degenerate_error(manifold._setting, witness, where=f" at {point}")
    return witness.values


def _proved_at(manifold: Manifold, verdict: Verdict) -> Values:
    setting = manifold._setting
    values = {name: verdict.parameters[str(name)] for name in (*setting.symbols, *setting.functions)}
    return values | dict(zip(manifold.coordinates, verdict.point or ()))


def _reduction(manifold: Manifold, chart: Manifold, frozen: Values, given: Values) -> Step:
    dropped = {x: frozen[x] for x in manifold.coordinates if x not in chart.coordinates}
    is_at_zero = len(dropped) > 4 and not any(dropped.values())
    sentence = prose(
        f"The map{{values}} has rank {chart.dimension} in {manifold.dimension} coordinates, so its metric is "
        "degenerate and the geometry to study is that of its image. Holding {held} leaves a chart on the image.",
        values=with_values(given),
        held=f"{len(dropped)} of the coordinates at zero" if is_at_zero else assignments(dropped),
    )
    return Step(sentence, heading="The rank")
