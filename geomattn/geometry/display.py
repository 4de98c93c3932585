"""How a notebook shows a manifold or one of its points: what defines it, with nothing computed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import sympy

from geomattn.errors import NoClosedFormError
from geomattn.geometry.maps import ExpressionMap, Map
from geomattn.geometry.metric_sources import (
    Gaussian,
    GivenMetric,
    PulledBackMetric,
    Source,
    VaryingGaussian,
    Weights,
)
from geomattn.geometry.site import Site
from geomattn.program.constant import object_array
from geomattn.typeset import SHOWN_ROWS, latex, notebook_display, short_matrix

_WHITENED = r"\partial_a \mu^{\top} \Sigma^{-1} \partial_b \mu"
_SPREAD = r"\tfrac{1}{2} \mathrm{tr}(\Sigma^{-1} \partial_a \Sigma \, \Sigma^{-1} \partial_b \Sigma)"
# Each kind of source has a formula for g_ab, and letters for its ingredients.
_METRICS: dict[type[Source], tuple[str, Sequence[str]]] = {
    GivenMetric: ("", ["g"]),
    PulledBackMetric: (r"\partial_a \phi^{\top} G \, \partial_b \phi", [r"\phi", "G"]),
    Weights: (r"\sum_i \partial_a p_i \, \partial_b p_i / p_i", ["p"]),
    Gaussian: (_WHITENED, [r"\mu", r"\Sigma"]),
    VaryingGaussian: (f"{_WHITENED} + {_SPREAD}", [r"\mu", r"\Sigma"]),
}


def describe(site: Site) -> str:
    setting, point = site.setting, site.point
    coordinates = _listed([latex(x) for x in setting.coordinates])
    if point is None:
        rows = [rf"\text{{Manifold of dimension {setting.dimension} in }} ({coordinates})"]
    else:
        rows = [
            rf"\text{{The quantities at }} ({coordinates}) = \left({_listed([*map(_short, point)])}\right)"
        ]
    try:
        rows += _metric(setting.source)
    except NoClosedFormError:
        rows.append(r"g_{ab} = E[\partial_a \log p \, \partial_b \log p] \text{, by quadrature}")
    ranges = [
        rf"{latex(x)} \in \left({_short(low)}, {_short(high)}\right)"
        for x, (low, high) in setting.domain.ranges.items()
        if x not in setting.values and (point is None or x not in setting.coordinates)
    ]
    values = [f"{latex(sympy.Symbol(x.name))} = {_short(value)}" for x, value in setting.values.items()]
    lists = {"parameters": [latex(x) for x in setting.parameters], "with": values, "for": ranges}
    return notebook_display([*rows, *(rf"\text{{{word} }} {_listed(x)}" for word, x in lists.items() if x)])


def _metric(source: Source) -> Iterator[str]:
    formula, letters = next((row for kind, row in _METRICS.items() if isinstance(source, kind)), ("", []))
    maps = source.maps
    if isinstance(source, Gaussian) and len(maps) == 1:
        formula = r"\partial_a \mu \cdot \partial_b \mu"
    elif isinstance(source, Gaussian) and source.inverted:
        letters = [r"\mu", r"\Sigma^{-1}"]
    if formula:
        yield f"g_{{ab}} = {formula}"
    yield r", \quad ".join(map(_ingredient, letters, maps))


def _ingredient(letter: str, function: Map) -> str:
    if isinstance(function, ExpressionMap) and (shown := short_matrix(function.expressions)):
        return f"{letter} = {shown}"
    sizes = r" \times ".join(map(str, function.shape))
    return rf"{letter} \in \mathbb{{R}}^{{{sizes}}}"


def _short(expression: sympy.Expr) -> str:
    return short_matrix(object_array([expression], ())) or r"\ldots"


def _listed(items: Sequence[str]) -> str:
    return r", \; ".join(items if len(items) <= SHOWN_ROWS else [*items[:3], r"\ldots", items[-1]])
