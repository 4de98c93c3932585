"""What a gate can do to curvature."""

from __future__ import annotations

from typing import Any

import sympy as sp

from geomattn import ops
from geomattn.derive import Definition, Equation, Label, prose
from geomattn.geometry.fisher import output_manifold
from geomattn.theorems.proof import Proof
from geomattn.theorems.theorem import Theorem

u, v = sp.symbols("u v", real=True)


def _sphere(proof: Proof, *, output: Any = (1, 1, 1)) -> None:
    patch = sp.ImmutableMatrix([sp.cos(u) * sp.cos(v), sp.cos(u) * sp.sin(v), sp.sin(u)])
    logits = patch.applyfunc(lambda entry: sp.log(entry / (1 - entry)))
    gated = [entry * ops.sigmoid(logit) for entry, logit in zip(output, logits)]
    manifold = output_manifold(gated, [u, v], domain={u: (0, sp.pi / 2), v: (0, sp.pi / 2)})
    s, g = Label("s"), Label("g")
    proof.explain(
        prose("For $0 < u, v < \\pi/2$ this patch of the unit sphere lies in the open cube $(0, 1)^3$."),
        equations=[Definition(s, patch)],
        heading="The gate",
    )
    proof.equal("the gated output is the patch", gated, list(patch))
    proof.equal("K = 1", manifold.gaussian_curvature, 1)
    proof.explain(
        prose("So $\\mu = s$, and its metric and curvature are those of the sphere."),
        formula=r"g = J^\top J, \qquad K = R_{uvuv} / \det g",
        equations=[
            Definition(g, manifold.metric.tolist(), quantity=(manifold, "metric", ())),
            Equation(Label("K"), manifold.gaussian_curvature, quantity=(manifold, "gaussian_curvature", ())),
        ],
        heading="Curvature",
    )
    points = proof.random.uniform(0.05, 1.5, size=(200, 2))
    proof.close("K = 1 at random points", manifold.lambdify("gaussian_curvature")(points), 1)


THEOREMS = (
    Theorem(
        "sphere",
        "A sigmoid gate can turn a constant output into a patch of the unit sphere, with Gaussian curvature "
        "exactly 1.",
        _sphere,
        hypotheses=["The covariance is the identity.", "The gate's logits need not be affine in the input."],
        source="Bathula and Joshi claim that gates reach positive curvature; the construction is geomattn's.",
        title="A gate can make a sphere",
        formula=r"\mu = (1, 1, 1) \odot \sigma(z), \quad z_i = \log\frac{s_i}{1 - s_i} \implies K \equiv 1",
    ),
)
