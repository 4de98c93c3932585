"""Positive curvature on a whole box of points and gate weights, proved in ball arithmetic."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy
from flint import arb, fmpq

from geomattn.derive import Definition, Label, Table, prose, rounded
from geomattn.geometry.manifold import Manifold, setting_of
from geomattn.numeric.balls import precision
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

# For each symbol, a centre and a radius.
Box = Mapping[sympy.Symbol, tuple[fmpq, fmpq]]

_POINT_RADIUS, _WEIGHT_RADIUS = sympy.Rational(1, 10), sympy.Rational(1, 20)
_MOST_BOXES = 2000
# A ball around K widens about this much faster with a coordinate than with a weight.
_COORDINATE_SENSITIVITY = 12


def _unproved_part(surface: Manifold, box: Box) -> Box | None:
    """None if K > 0 on all of the box. Otherwise a part where K < 0, or where the work ran out."""
    pending = [box]
    with precision(64):
        for _ in range(_MOST_BOXES):
            part = pending.pop()
            balls = {symbol: arb(centre) + arb(0, radius) for symbol, (centre, radius) in part.items()}
            geometry, _ = setting_of(surface).in_balls(balls, 2)
            bending = geometry.riemann_lowered(0, 1, 0, 1)
            if bending < 0:
                return part
            if not (bending > 0 and geometry.determinant() > 0):
                pending += _halves(part)
            if not pending:
                return None
    return pending[-1]


def _halves(box: Box) -> list[Box]:
    widest = max(
        box, key=lambda symbol: box[symbol][1] * (_COORDINATE_SENSITIVITY if symbol in (u, v) else 1)
    )
    centre, radius = box[widest]
    return [{**box, widest: (centre + side * radius / 2, radius / 2)} for side in (-1, 1)]


def _robust(
    proof: Proof, *, gate: Any = GATE, point_radius: Any = _POINT_RADIUS, weight_radius: Any = _WEIGHT_RADIUS
) -> None:
    weights = unknown_matrix("W", 3, 2)
    family = gated_plane(weights)
    centres = np.ravel(gate).tolist()
    box = {x: (fmpq(0), fmpq(point_radius.p, point_radius.q)) for x in (u, v)}
    box |= {x: (fmpq(centre), fmpq(weight_radius.p, weight_radius.q)) for x, centre in zip(weights, centres)}
    claim = f"K > 0 for |u|, |v| ≤ {point_radius} and every weight within {weight_radius}"
    if (left := _unproved_part(family, box)) is None:
        proof.require(claim, True, arithmetic="ball")
    else:
        middle = {x: sympy.Rational(int(centre.p), int(centre.q)) for x, (centre, _) in left.items()}
        there = family.at([middle[u], middle[v]], {x: middle[x] for x in weights}).gaussian_curvature
        # The work may only have run out, so it takes a value of K to refute the claim.
        refuting = sympy.Gt(there, 0, evaluate=False) if there.is_nonpositive else None
        where = ", ".join(f"{x} = {value}" for x, value in middle.items())
        proof.require(claim, refuting, arithmetic="ball", detail=f"the proof stops at {where}")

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
            "Put a ball in place of each of the eight variables, and run the same formulas in ball "
            "arithmetic: the results enclose $R_{uvuv}$ and $\\det g$ on that whole box. Where either "
            "enclosure holds zero, halve the box and repeat. The proof is complete when both are positive on "
            "every part. For scale, these are the values at the corners, with $W = W_0$:"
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
