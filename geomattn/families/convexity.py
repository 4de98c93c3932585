"""Where a function can be a log-partition function: where it is convex."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from geomattn.errors import GeomattnError
from geomattn.exact.elimination import Scalar
from geomattn.families.chart import Chart
from geomattn.families.exact_moments import Components
from geomattn.families.field_algebra import is_indefinite
from geomattn.families.region import NoStructure
from geomattn.families.segments import is_concave_between
from geomattn.geometry.maps import Map, compose
from geomattn.geometry.metric_sources import GivenMetric, PulledBackMetric, Source, leading_minors
from geomattn.geometry.substitution import ExactPoint, describe
from geomattn.numeric.jet import Jet

_CHECKED_POINTS = 6
# Added to a metric's diagonal, so that one that is only semidefinite has positive minors.
_SLACK = 2.0**-200


class _Semidefinite(Source):
    """A source that refuses the points at which its last ingredient, a Hessian, has a negative eigenvalue."""

    broken_condition = "the distribution is outside the family's domain"

    def conditions(self, ingredients: Sequence[Jet]) -> list[Scalar]:
        hessian = ingredients[-1].truncated(0)
        return leading_minors(hessian + _SLACK * np.eye(len(hessian)))

    def condition_count(self, shapes: Sequence[tuple[int, ...]]) -> int:
        return shapes[-1][0]


class ConvexHessian(_Semidefinite, GivenMetric):
    """The Hessian of a log-partition function as the metric, at the points where that is convex."""

    def after(self, chart: Map) -> Source:
        return _PulledBackHessian(chart, compose(self.maps[0], chart))


class _PulledBackHessian(_Semidefinite, PulledBackMetric):
    """The same, pulled back along a map."""


def where_convex(psi: sympy.Expr, metric: Components, chart: Chart) -> Chart:
    """The chart kept to where the Hessian ``metric`` is positive. Refuses a ψ that fails at a sample."""
    psi, n = chart.defined(psi), len(chart.coordinates)
    if psi.has(AppliedUndef) or _is_plainly_convex(psi, chart):
        return chart
    hessian = sympy.ImmutableMatrix(n, n, lambda a, b: chart.defined(metric[min(a, b), max(a, b)]))
    for point in chart.region.samples(_CHECKED_POINTS):
        if is_indefinite(hessian, point):
            raise GeomattnError(
                f"distribution: {psi} is not convex at {describe(point)}, and a log-partition function is. "
                "Check its sign; if those values are not meant, exclude them in domain."
            )
    # Other Hessians are tested at each point, because their minors are too long to write down.
    if hessian.is_diagonal() and all(entry.is_rational_function() for entry in hessian):
        with suppress(NoStructure):
            region = chart.region.copy()
            for entry in hessian.diagonal():
                region.require(entry)
            return replace(chart, region=region)
    return replace(chart, hessian=hessian)


def require_convex_between(psi: sympy.Expr, chart: Chart, p: ExactPoint, q: ExactPoint) -> None:
    """The natural parameters of one family form a convex set, so it holds the segment from p to q."""
    psi, conditions = chart.defined(psi), chart.defined_region().conditions
    if not _is_plainly_convex(psi, chart) and is_concave_between(psi, conditions, p, q):
        raise GeomattnError(
            f"p and q belong to no one family: the log-partition function {psi} is not finite and convex all "
            "the way between them. Keep both in one region where it is."
        )


def _is_plainly_convex(psi: sympy.Expr, chart: Chart) -> bool:
    """Whether ψ is affine but for positive multiples of Σ e^affine and its logarithm."""
    coordinates = chart.coordinates

    def is_exponential(term: sympy.Expr) -> bool:
        scale, rest = term.as_independent(*coordinates, as_Add=False)
        factors = () if rest == 1 else sympy.Mul.make_args(rest)
        return chart.region.proves(scale) and all(
            isinstance(factor, sympy.exp) and _is_affine(factor.args[0], coordinates) for factor in factors
        )

    def is_convex(term: sympy.Expr) -> bool:
        scale, rest = term.as_independent(*coordinates, as_Add=False)
        if isinstance(rest, sympy.log):
            return chart.region.proves(scale) and all(map(is_exponential, sympy.Add.make_args(rest.args[0])))
        return _is_affine(term, coordinates) or is_exponential(term)

    return all(map(is_convex, sympy.Add.make_args(psi)))


def _is_affine(expr: sympy.Expr, coordinates: Sequence[sympy.Symbol]) -> bool:
    return not any(expr.diff(x).has(*coordinates) for x in coordinates)
