"""A surface's curvature worked out in a few lines, for a theorem's derivation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy

from geomattn.derive import Definition, Label, Step, prose
from geomattn.derive.manifolds.curvature_steps import GAUSS_EQUATION
from geomattn.geometry.manifold import Manifold

FISHER_RAO = (
    r"g_{ab} = \mathbb{E}[\partial_a \log p \; \partial_b \log p] = (J^\top \Sigma^{-1} J)_{ab}",
    r"J^i{}_a = \partial_a \mu^i",
)
_SECOND_FORM = r"\mathrm{II}_{ab} = \partial_a \partial_b \mu - \Gamma^c{}_{ab} \, \partial_c \mu"


class Instances:
    """A manifold's quantities as equations, everywhere or at one point. `recheck` can test each."""

    def __init__(self, manifold: Manifold, at: Mapping[sympy.Symbol, Any] | None = None) -> None:
        self.manifold, self.at = manifold, at or {}
        self.source = manifold.at(at) if at else manifold

    def __call__(self, label: str, name: str, *position: int) -> Definition:
        value = getattr(self.source, name)
        if not isinstance(value, sympy.Expr):
            value = np.array(value.tolist(), dtype=object)[position]
            value = sympy.ImmutableMatrix(value) if np.ndim(value) else value
        quantity: Any = (self.manifold, name, position)
        decimal = name == "gaussian_curvature" and value.is_Rational and value.q > 10
        return Definition(Label(label), value, at=self.at, decimal=decimal, quantity=quantity)


def surface_steps(
    surface: Manifold, at: Mapping[sympy.Symbol, Any] | None = None, *, formulas: bool = True
) -> list[Step]:
    """From the Jacobian to K, for Σ = I. A derivation's second surface needs no general formulas."""
    shown = Instances(surface, at)
    where = prose(", at {x} $=$ {point},", x=sympy.Tuple(*at), point=sympy.Tuple(*at.values())) if at else ""
    metric = [shown("J", "jacobian"), shown("g", "metric"), shown("g^{-1}", "inverse_metric")]
    second_form = [
        shown(rf"\mathrm{{II}}_{{{'uv'[a]}{'uv'[b]}}}", "second_fundamental_form", a, b)
        for a, b in ((0, 0), (0, 1), (1, 1))
    ]
    curvature = [
        shown("R_{uvuv}", "riemann_lowered", 0, 1, 0, 1),
        shown(r"\det g", "determinant"),
        shown("K", "gaussian_curvature"),
    ]
    if not formulas:
        sentence = prose("The same formulas give{where}", where=where)
        return [Step(sentence, equations=[*metric, *second_form]), Step("Therefore", equations=curvature)]
    return [
        Step(
            prose(r"An output is the Gaussian $p = N(\mu, \Sigma)$, whose Fisher-Rao metric is"),
            formula=FISHER_RAO,
            equations=metric,
            link=prose("Here{where}", where=where),
        ),
        Step(
            "The second fundamental form is the normal part of the second derivative:",
            formula=_SECOND_FORM,
            equations=second_form,
        ),
        Step(
            "The Gauss equation gives the curvature:",
            formula=[GAUSS_EQUATION, r"K = R_{uvuv} / \det g"],
            equations=curvature,
        ),
    ]
