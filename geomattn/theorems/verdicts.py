"""What a verdict shows of the claim that a manifold is flat, or curved, for all values of its parameters."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence

import mpmath
import sympy

from geomattn.errors import GeomattnError
from geomattn.exact.zero import allows
from geomattn.geometry.manifold import Manifold, setting_of
from geomattn.geometry.verdict import Verdict
from geomattn.geometry.verdict_wording import abridged
from geomattn.theorems.relations import Finding, refutation

# Each costs a verdict of its own.
_MOST_PARAMETERS_ZEROED = 8


def free_names(manifold: Manifold) -> list[str]:
    """The parameters and undefined functions that have no value."""
    setting = setting_of(manifold)
    return [str(name) for name in (*setting.symbols, *setting.functions) if name not in setting.values]


def finding(status: str, manifold: Manifold, verdict: Verdict) -> Finding:
    if verdict.status == status:
        return (_flat_at_zero(manifold) if status == "curved" else None) or Finding(True)
    detail = f"the verdict is {verdict}"
    if verdict.status == "undecided":
        return Finding(False, detail)
    if verdict.point is None or verdict.enclosure is None:
        return Finding(False, detail, values=(verdict.status, status))
    point = dict(zip(manifold.coordinates, verdict.point)) | verdict.parameters
    low, high = (mpmath.nstr(end, 7) for end in verdict.enclosure)
    component = low if low == high else f"between {low} and {high}"
    return dataclasses.replace(refutation(point, component, 0), detail=detail)


def left_out(verdict: Verdict, free: Sequence[str]) -> tuple[str, ...]:
    if verdict.status != "flat":
        return ()
    cause = f", as it may for some values of {abridged(free)}" if free else ""
    return "the metric is not smooth", f"the metric's rank falls below {verdict.rank}{cause}"


def _flat_at_zero(manifold: Manifold) -> Finding | None:
    """A sample avoids 0, which is the likeliest value to switch the curvature off."""
    for parameter in manifold.parameters[:_MOST_PARAMETERS_ZEROED]:
        low, high = setting_of(manifold).domain.ranges.get(parameter, (-sympy.oo, sympy.oo))
        if allows(parameter, sympy.S.Zero) and low.is_extended_negative and high.is_extended_positive:
            with contextlib.suppress(GeomattnError):  # there may be no metric at 0
                if manifold.flatness({parameter: 0}).status == "flat":
                    return refutation({parameter: 0}, "flat", "curved")
    return None
