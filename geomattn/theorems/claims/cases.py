"""The small maps, and the checks, that several theorems share."""

from __future__ import annotations

import itertools
from typing import Any

import sympy

from geomattn import ops
from geomattn.attention.gate import Gated
from geomattn.attention.head import Head
from geomattn.geometry.manifold import Manifold
from geomattn.geometry.map_manifolds import output_manifold
from geomattn.theorems.proof import Proof
from geomattn.theorems.result import EXAMPLE

u, v, w = sympy.symbols("u v w", real=True)
ORIGIN = {u: 0, v: 0}

TRIANGLE = ((0, 0), (1, 0), (0, 1))
VALUES = ((1, 0, 2), (0, 1, 1), (2, 1, 0))
GATE = ((1, 0), (0, 1), (1, -1))
GRID = tuple(itertools.product((-1, 0, 1), repeat=2))

UNIT_COVARIANCE = "The covariance Σ is the identity."
CONSTANT_COVARIANCE = "The covariance Σ is constant and positive definite."
OWN_CLAIM = "The claim is geomattn's."
UNGATED_IS_FLAT = "ungated attention is flat, if its values are fixed and its weights cover their hull"


def paper_claim(claim: str) -> str:
    """The source of a claim that the gating paper makes."""
    return (
        f"Bathula and Joshi (arXiv 2604.14702) claim that {claim}. This is known from the abstract and a "
        "reader's notes, not from the full text. The exact statement here and its proof are geomattn's."
    )


def head_surface(keys: Any, values: Any, *, covariance: Any = None, **gate: Any) -> Manifold:
    """The outputs of a head with scale 1, over the queries (u, v)."""
    return output_manifold(Head(keys, values, scale=1, **gate), [u, v], covariance=covariance)


def gated_plane(gate: Any = GATE, strength: Any = 1) -> Manifold:
    def plane(x: Any) -> Any:
        return ops.stack([x[0], x[1], 1 + x[0] + x[1]])

    return output_manifold(Gated(plane, gate, gate_strength=strength), [u, v])


def check_curvature(
    proof: Proof,
    claim: str,
    surface: Manifold,
    expected: Any,
    *,
    box: tuple[float, float] = (-2, 2),
    covers: str = EXAMPLE,
) -> None:
    """Check that K(u, v) is ``expected``: in closed form, and in floats at random points of the box."""
    proof.equal(claim, surface.gaussian_curvature, expected, covers=covers)
    with proof.aside():
        points = proof.random.uniform(*box, size=(100, 2))
        formula = sympy.lambdify(surface.coordinates, expected)
        proof.close(claim, surface.lambdify("gaussian_curvature")(points), formula(*points.T))


def check_positive(proof: Proof, claim: str, expression: Any, *, covers: str = EXAMPLE) -> None:
    """Left unevaluated, the relation keeps its symbols and its values for the record."""
    proof.require(claim, sympy.Gt(expression, 0, evaluate=False), covers=covers)


def check_at_origin(proof: Proof, claim: str, manifold: Manifold, expected: sympy.Expr) -> None:
    """Check that K(0, 0) is ``expected``, exactly and in floats."""
    proof.equal(claim, manifold.at([0, 0]).gaussian_curvature, expected)
    proof.close(claim, manifold.lambdify("gaussian_curvature")([0, 0]), float(expected))
