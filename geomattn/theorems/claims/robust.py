"""Positive curvature on a whole box of points and gate weights, proved with Taylor models."""

from __future__ import annotations

from typing import Any

import numpy as np
import sympy

from geomattn.derive import Definition, Label, Table, prose, rounded
from geomattn.theorems.claims.cases import (
    GATE,
    ORIGIN,
    UNIT_COVARIANCE,
    gated_plane,
    paper_claim,
    u,
    v,
)
from geomattn.theorems.claims.symbol_arrays import unknown_matrix
from geomattn.theorems.claims.worked_surface import surface_steps
from geomattn.theorems.proof import Proof
from geomattn.theorems.theorem import Theorem

_POINT_RADIUS, _WEIGHT_RADIUS = sympy.Rational(1, 4), sympy.Rational(1, 10)


def _robust(
    proof: Proof, *, gate: Any = GATE, point_radius: Any = _POINT_RADIUS, weight_radius: Any = _WEIGHT_RADIUS
) -> None:
    weights, centres = unknown_matrix("W", 3, 2), np.ravel(gate).tolist()
    family, box = gated_plane(weights), dict.fromkeys((u, v), (-point_radius, point_radius))
    box |= {x: (centre - weight_radius, centre + weight_radius) for x, centre in zip(weights, centres)}
    claim = f"K > 0 for |u|, |v| ≤ {point_radius} and every weight within {weight_radius}"
    proof.inequality(claim, family, "gaussian_curvature > 0", over=box)

    sampled, exact = [], []
    for offsets in proof.random.uniform(-1, 1, size=(5, 6)) * float(weight_radius):
        surface = family.subs(dict(zip(weights, (offsets + centres).round(6))))
        points = (proof.random.uniform(-1, 1, size=(40, 2)) * float(point_radius)).round(6)
        sampled.append(surface.lambdify("gaussian_curvature")(points))
        exact.append(surface.lambdify("gaussian_curvature", backend="mpmath", digits=20)(points[:4]))
    lowest = np.min(sampled)
    proof.require(
        "K > 0 at random points of the box",
        lowest > 0,
        arithmetic="float",
        covers=f"{np.size(sampled)} values",
        cross_check=True,
        detail=f"one sample is {lowest:.3g}",
    )
    proof.close("the floats agree with balls", np.array(sampled)[:, :4], exact)

    centre = gated_plane(gate)
    proof.explain(
        prose(r"The map is a plane under a gate, and the box is centred on $x = (u, v) = 0$ and $W = W_0$:"),
        formula=r"\mu = (u, v, 1 + u + v) \odot \sigma(W x)",
        equations=[Definition(Label("W_0"), gate)],
        heading="The centre of the box",
    )
    proof.include(lambda: surface_steps(centre, ORIGIN))
    corners = [(a * point_radius, b * point_radius) for a in (-1, 1) for b in (-1, 1)]
    proof.explain(
        prose(
            "Run the same formulas on Taylor models in all eight variables: polynomials with a proved "
            "remainder, which enclose $K$ on a whole box. Where the enclosure holds zero, halve the box and "
            "repeat. The proof is complete when it is positive on every part. For scale, these are the "
            "values at the corners, with $W = W_0$:"
        ),
        table=Table(
            [prose("$u$"), prose("$v$"), prose("$K$")],
            [
                [*x, rounded(centre.lambdify("gaussian_curvature", backend="mpmath", digits=20)(x), digits=4)]
                for x in corners
            ],
        ),
        heading="The whole box",
    )


THEOREMS = (
    Theorem(
        "robust",
        "The plane (u, v, 1 + u + v) under a gate has K > 0 on a whole box: at every point with |u|, |v| ≤ "
        f"{_POINT_RADIUS}, for every gate whose six weights are each within {_WEIGHT_RADIUS} of the rows "
        "(1, 0), (0, 1) and (1, −1).",
        _robust,
        hypotheses=[UNIT_COVARIANCE, "The gate has strength 1 and no bias."],
        source=paper_claim("curvature is robust, in that curved maps are generic among C² maps"),
        title="Positive curvature is robust",
    ),
)
