"""What ``geomattn curvature`` finds out about a spec, before any of it is printed."""

from __future__ import annotations

import contextlib
import functools
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import mpmath
import sympy

from geomattn.cli.spec import Spec
from geomattn.errors import DegenerateMetricError, GeomattnError, SingularPointWarning, WorkLimitError
from geomattn.exact.atoms import Sigmoid
from geomattn.exact.size import node_count
from geomattn.exact.work import READABLE_WORK
from geomattn.geometry.manifold import setting_of
from geomattn.parsing.tokens import excerpt

if TYPE_CHECKING:
    import numpy as np

    from geomattn.geometry.manifold import Manifold
    from geomattn.geometry.verdict import Verdict

Point = tuple[sympy.Expr, ...]
Parameters = dict[str, sympy.Expr]

# The most symbols, numbers and operations in one formula, and in all those of one quantity.
_READABLE_FORMULA = 250
_READABLE_QUANTITY = 750
_READABLE_PIECES = 12_000  # characters
_DIGITS = 17


@dataclass(frozen=True)
class Formulas:
    """A quantity's nonzero independent components by label, or the reason why they are left out.

    Where the closed form is too long, ``named`` has them in the names that ``definitions`` gives.
    """

    components: dict[str, str] | None = None
    left_out: str | None = None
    is_long: bool = False
    named: dict[str, str] | None = None
    definitions: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Values:
    """mpmath numbers at a point. The metric is in the spec's own coordinates."""

    point: Point
    scalar_curvature: mpmath.mpf
    metric: np.ndarray


@dataclass(frozen=True)
class Findings:
    """``frozen`` holds the coordinates that the formulas of a reduced map keep fixed."""

    spec: Spec
    parameters: Parameters
    verdict: Verdict
    frozen: dict[sympy.Symbol, sympy.Expr]
    formulas: dict[str, Formulas]
    values: list[Values]

    @property
    def is_reduced(self) -> bool:
        return self.verdict.rank not in (None, self.spec.manifold.dimension)


def examine(
    spec: Spec, points: Sequence[Point], parameters: Parameters, *, full: bool, work_limit: float | None
) -> Findings:
    """The verdict, the formulas and the values. ``full`` asks for formulas of any length."""
    manifold = spec.manifold.subs(parameters)
    if points and manifold.parameters:
        names = [symbol.name for symbol in manifold.parameters]
        raise GeomattnError(
            f"--at needs a value for {', '.join(names[:12])}. "
            f"Add --set {names[0]}=VALUE, or a [parameters] table to the spec."
        )
    if points and (functions := setting_of(manifold).functions):
        raise GeomattnError(
            f"--at needs numbers, but {next(iter(functions))} is an undefined function. Write its formula."
        )
    verdict = manifold.flatness()
    values = _values(manifold, verdict.rank, points)

    chart = spec.manifold if full or work_limit else spec.build(work_limit=READABLE_WORK)
    frozen: dict[sympy.Symbol, sympy.Expr] = {}
    if verdict.rank != manifold.dimension:
        origin, ones = ((number,) * manifold.dimension for number in (sympy.S.Zero, sympy.S.One))
        chart, frozen = _chart_on_image(chart.subs(parameters), [origin, verdict.point, *points, ones])
    formulas_of = functools.partial(_formulas, chart, full=full, is_preview=not (full or work_limit))
    formulas = {"metric": formulas_of("metric", "g")}
    # A proof of flatness gives the formula without the algebra, unless it used values that formulas do not.
    if verdict.status == "flat" and not any(symbol.name in parameters for symbol in chart.parameters):
        formulas["scalar_curvature"] = Formulas({"R": "0"})
    else:
        formulas["scalar_curvature"] = formulas_of("scalar_curvature", "R")
        if chart.dimension > 2:  # Only on a surface does the scalar determine the tensor.
            formulas["riemann_lowered"] = formulas_of("riemann_lowered", "R")
    return Findings(spec, parameters, verdict, frozen, formulas, values)


def _values(manifold: Manifold, rank: int | None, points: Sequence[Point]) -> list[Values]:
    if not points:
        return []
    # mpmath takes a point such as pi/2 exactly, and gives a tiny curvature all its digits.
    metrics = _evaluate(manifold, "metric", points)
    if rank == manifold.dimension:
        curvatures = list(_evaluate(manifold, "scalar_curvature", points))
    else:
        curvatures = [_on_image(manifold, rank, point) for point in points]
    values = [Values(*row) for row in zip(points, curvatures, metrics)]
    missing = [row.point for row in values if mpmath.isnan(row.scalar_curvature)]
    if missing:
        warnings.warn(
            f"there is no curvature at {len(missing)} of {len(points)} points, such as "
            f"{excerpt(missing[0])}: the metric is degenerate, infinite or not smooth there, "
            "or needs too much precision.",
            SingularPointWarning,
            stacklevel=1,
        )
    return values


def _evaluate(manifold: Manifold, quantity: str, points: Sequence[Point]) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SingularPointWarning)  # The caller gives one warning for all.
        return manifold.lambdify(quantity, backend="mpmath", digits=_DIGITS)(points)


def _on_image(manifold: Manifold, rank: int | None, point: Point) -> mpmath.mpf:
    """The image's curvature at a point of the spec's own coordinates, in a chart through that point."""
    if not rank:
        return mpmath.nan if rank is None else mpmath.mpf(0)
    chart, frozen = _chart_on_image(manifold, [point])
    if not frozen:
        return mpmath.nan
    kept = tuple(x for symbol, x in zip(manifold.coordinates, point) if symbol not in frozen)
    return _evaluate(chart, "scalar_curvature", [kept])[0]


def _chart_on_image(
    manifold: Manifold, points: Sequence[Point | None]
) -> tuple[Manifold, dict[sympy.Symbol, sympy.Expr]]:
    """A chart through the first regular point, and its frozen coordinates; failing that, the manifold."""
    for point in filter(None, points):
        with contextlib.suppress(GeomattnError):
            chart = manifold.reduced(at=point)
            return chart, {c: x for c, x in zip(manifold.coordinates, point) if c not in chart.coordinates}
    return manifold, {}


def _formulas(chart: Manifold, quantity: str, letter: str, *, full: bool, is_preview: bool) -> Formulas:
    try:
        result = getattr(chart, quantity)
        if isinstance(result, sympy.Expr):
            components = {letter: result}
        else:
            components = {
                f"{letter}[{', '.join(chart.coordinates[a].name for a in index)}]": entry
                for index, entry in result.nonzero().items()
            }
    except WorkLimitError:
        reason = "too long to read" if is_preview else "past the work limit"
        return _in_named_pieces(chart, quantity, full) or Formulas(left_out=reason, is_long=True)
    except DegenerateMetricError:
        return Formulas(left_out="the metric has no inverse in these coordinates")
    if not (full or _is_readable(components.values())):
        return _in_named_pieces(chart, quantity, full) or Formulas(left_out="too long to read", is_long=True)
    return Formulas({label: _text(entry) for label, entry in components.items()} or {letter: "0"})


def _in_named_pieces(chart: Manifold, quantity: str, full: bool) -> Formulas | None:
    try:
        formula = chart.formula(quantity)
    except WorkLimitError:
        return None
    named, definitions = (
        {str(name): _text(meaning) for name, meaning in lines}
        for lines in (formula.lines, formula.definitions.items())
    )
    if not full and sum(map(len, (*named.values(), *definitions.values()))) > _READABLE_PIECES:
        return None
    return Formulas(is_long=True, named=named, definitions=definitions)


def _is_readable(expressions: Iterable[sympy.Expr]) -> bool:
    sizes = [node_count(expression, _READABLE_FORMULA) for expression in expressions]
    return max(sizes, default=0) <= _READABLE_FORMULA and sum(sizes) <= _READABLE_QUANTITY


def _text(expression: sympy.Expr) -> str:
    """As a spec file would have it. SymPy's E would read back as a parameter."""
    text = str(expression.xreplace({sympy.E: sympy.Symbol("exp(1)")})).replace("**", "^")
    return re.sub(r"\bSigmoid\(", "sigmoid(", text) if expression.has(Sigmoid) else text
