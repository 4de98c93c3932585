"""What a gate can do to curvature."""

from __future__ import annotations

from typing import Any

import sympy

from geomattn import ops
from geomattn.derive import Definition, Equation, Label, prose
from geomattn.geometry.map_manifolds import output_manifold
from geomattn.theorems.claims.cases import (
    GATE,
    ORIGIN,
    TRIANGLE,
    UNIT_COVARIANCE,
    VALUES,
    check_at_origin,
    check_curvature,
    gated_plane,
    head_surface,
    paper_claim,
    u,
    v,
)
from geomattn.theorems.claims.worked_surface import Instances, surface_steps
from geomattn.theorems.proof import Proof
from geomattn.theorems.theorem import Theorem


def _gate(proof: Proof, *, gate: Any = GATE) -> None:
    plane = gated_plane(gate)
    check_curvature(proof, "the plane has K = 0", gated_plane(gate, 0), 0)
    check_at_origin(proof, "the gated plane has K(0) = 12/49", plane, sympy.Rational(12, 49))
    proof.curved("a ball around its Riemann excludes zero", plane)
    proof.explain(
        prose(
            r"The plane $y = (u, v, 1 + u + v)$ is affine, and so flat. Gate it by $\sigma(W x)$, "
            r"$x = (u, v)$:"
        ),
        formula=r"\mu = y \odot \sigma(W x)",
        equations=[Definition(Label("W"), gate)],
        heading="Positive curvature: a gated plane",
    )
    proof.include(lambda: plane.derivation().steps)

    alpha = sympy.Symbol("alpha", positive=True)
    partly = gated_plane(gate, alpha)
    curvature = 4 * alpha**3 * (8 - 5 * alpha) / ((2 - alpha) * (7 * alpha**2 - 24 * alpha + 24)) ** 2
    proof.equal("K(0) as a function of the strength α", partly.at([0, 0]).gaussian_curvature, curvature)
    signs = sympy.Poly(sympy.Mul(*sympy.fraction(curvature / alpha**3)), alpha)
    proof.require("it is positive for 0 < α ≤ 1", signs.count_roots(0, 1) == 0 and signs(1) > 0)
    with proof.aside():
        strengths = proof.random.uniform(0, 1, size=5)
        proof.close(
            "K(0) at random strengths",
            [partly.lambdify("gaussian_curvature", parameters={alpha: x})([0, 0]) for x in strengths],
            sympy.lambdify(alpha, curvature)(strengths),
        )
    proof.explain(
        prose(
            r"A gate of strength $\alpha$ multiplies by $1 + \alpha (\sigma(W x) - 1)$. At the origin the "
            r"curvature is positive for every $0 < \alpha \leq 1$, and starts as $\alpha^3 / 72$:"
        ),
        equations=[
            Equation(Label(r"K_\alpha"), curvature, at=ORIGIN, quantity=(partly, "gaussian_curvature", ()))
        ],
        heading="Any gate strength",
    )

    ungated, head = head_surface(TRIANGLE, VALUES), head_surface(TRIANGLE, VALUES, gate=gate)
    check_curvature(proof, "the head has K = 0", ungated, 0)
    check_at_origin(proof, "the gated head has K(0) < 0", head, sympy.Rational(-447120, 5112121))
    proof.curved("a ball around its Riemann excludes zero", head)
    proof.explain(
        prose(
            r"The head $y = V^\top \mathrm{softmax}(k x)$ fills its hull, and is flat. Gate it by the same "
            r"$W$, so that $\mu = y \odot \sigma(W x)$."
        ),
        equations=[
            Definition(Label("k"), TRIANGLE),
            Definition(Label("V"), VALUES),
            Instances(ungated)("K_y", "gaussian_curvature"),
        ],
        heading="Negative curvature: a gated head",
    )
    proof.include(lambda: surface_steps(head, ORIGIN, formulas=False))


def _sphere(proof: Proof, *, output: Any = (1, 1, 1)) -> None:
    patch = sympy.ImmutableMatrix([sympy.cos(u) * sympy.cos(v), sympy.cos(u) * sympy.sin(v), sympy.sin(u)])
    gated = [entry * ops.sigmoid(sympy.log(s / (1 - s))) for entry, s in zip(output, patch)]
    surface = output_manifold(gated, [u, v], domain={u: (0, sympy.pi / 2), v: (0, sympy.pi / 2)})
    proof.equal("the gated output is the patch", gated, list(patch))
    check_curvature(proof, "K = 1", surface, 1, box=(0.05, 1.5))
    proof.explain(
        prose(
            r"For $0 < u, v < \pi/2$ the patch $s$ of the unit sphere lies in the open cube $(0, 1)^3$, so "
            r"its logits $z_i$ are real. The sigmoid undoes them, and $\mu = s$:"
        ),
        equations=[Definition(Label("s"), patch)],
        heading="The gate",
    )
    proof.explain(prose("The covariance is $\\Sigma = I$."), heading="Curvature")
    proof.include(lambda: surface_steps(surface))


THEOREMS = (
    Theorem(
        "gate",
        "A sigmoid gate can curve a flat map, with either sign. A gated plane has K(0) > 0 at every gate "
        "strength in (0, 1], and a gated head with three keys has K(0) < 0.",
        _gate,
        hypotheses=[UNIT_COVARIANCE, "The gate's logits are linear in the input, and the head's scale is 1."],
        source=paper_claim("gating enables curvature, positive curvature included"),
        title="A gate curves a flat map",
    ),
    Theorem(
        "sphere",
        "A sigmoid gate can turn a constant output into a patch of the unit sphere, with Gaussian curvature "
        "exactly 1.",
        _sphere,
        hypotheses=[UNIT_COVARIANCE, "The gate's logits need not be affine in the input."],
        source=paper_claim("gates reach positive curvature"),
        title="A gate can make a sphere",
        formula=r"\mu = (1, 1, 1) \odot \sigma(z), \quad z_i = \log\frac{s_i}{1 - s_i} \implies K \equiv 1",
    ),
)
