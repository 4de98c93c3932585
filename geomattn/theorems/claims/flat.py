"""Maps that are flat because their image is an open piece of an affine space."""

from __future__ import annotations

from typing import Any

import numpy as np
import sympy

from geomattn import ops
from geomattn.attention.gate import Gated
from geomattn.attention.head import Head
from geomattn.attention.self_attention import FixedPattern, Mixture
from geomattn.derive import Definition, Equation, prose
from geomattn.geometry.manifold import Manifold
from geomattn.geometry.map_manifolds import output_manifold
from geomattn.theorems.claims.any_size import (
    B,
    Matrix,
    N,
    check_matrices,
    check_no_normal_part,
    explain_no_normal_part,
    m,
    n,
)
from geomattn.theorems.claims.cases import (
    CONSTANT_COVARIANCE,
    GATE,
    OWN_CLAIM,
    TRIANGLE,
    UNGATED_IS_FLAT,
    VALUES,
    paper_claim,
    u,
    v,
)
from geomattn.theorems.claims.symbol_arrays import unknown_matrix
from geomattn.theorems.proof import Proof
from geomattn.theorems.theorem import Theorem

_HEAD_SIZE = 64


def _cross_check(proof: Proof, claim: str, manifold: Manifold, covers: str) -> None:
    """The closed form, not the verdict: the verdict would quote these very theorems."""
    proof.equal(claim, manifold.riemann_lowered, 0, covers=covers, cross_check=True)


def _sampled(proof: Proof, claim: str, function: Any, size: int, outputs: int, **slice_: Any) -> None:
    """The scalar curvature is zero in floats, for a random covariance and at random points."""
    root = proof.random.normal(size=(outputs, 2 * outputs))
    covariance = root @ root.T if outputs < _HEAD_SIZE else proof.random.uniform(0.5, 2, outputs)
    manifold = output_manifold(function, sympy.symbols(f"x:{size}"), covariance=covariance, **slice_)
    points = proof.random.uniform(-1, 1, size=(40 // size, size))
    proof.close(claim, manifold.lambdify("scalar_curvature")(points), 0)


def _affine(proof: Proof, *, bend: Any = 0) -> None:
    explain_no_normal_part(proof, check_no_normal_part(proof, "any chart", B, bend=bend))

    chart = sympy.Matrix([sympy.Function(f"phi{a}")(u, v) for a in (1, 2)])
    mean = unknown_matrix("c", 3, 1) + unknown_matrix("B", 3, 2) * chart + sympy.Matrix([0, 0, bend * u * v])
    entries = unknown_matrix("S", 3, 3)
    covariance = sympy.Matrix(3, 3, lambda i, j: entries[min(i, j), max(i, j)])
    symbolic = output_manifold(list(mean), [u, v], covariance=covariance)
    _cross_check(proof, "Riemann = 0, with symbolic c, B, Σ and chart", symbolic, "2 coordinates, 3 outputs")
    mixture = output_manifold(Mixture(unknown_matrix("V", 3, 4)), [u, v])
    _cross_check(proof, "Riemann = 0, with the weights as coordinates", mixture, "3 symbolic values")
    pattern = FixedPattern(sympy.symbols("a:3"), unknown_matrix("W", 2, 3), unknown_matrix("x", 2, 2))
    _cross_check(
        proof, "Riemann = 0, with a fixed pattern", output_manifold(pattern, [u, v]), "3 symbolic tokens"
    )

    for size, outputs in ((2, 3), (3, 7)):
        offset, basis = proof.random.normal(size=outputs), proof.random.normal(size=(size, outputs))
        mixing, aside = proof.random.uniform(-0.3, 0.3, (size, size)), np.eye(outputs)[-1] * bend

        def curved_chart(x: Any, c: Any = offset, B: Any = basis, A: Any = mixing, e: Any = aside) -> Any:
            return (x + ops.sin(x @ A)) @ B + c + x[0] * x[1] * e

        _sampled(proof, f"R = 0 in a curved chart, {size} coordinates", curved_chart, size, outputs)


def _hull(proof: Proof, *, key_size: int = _HEAD_SIZE) -> None:
    ones, powers = Matrix("ones", N, 1), Matrix("e", N, 1)
    inside, weights = Matrix("C", N, n), powers * sympy.Inverse(ones.T * powers)
    origin = Matrix("c", m, 1)
    values = ones * origin.T + inside * B.T
    check_matrices(proof, "the output stays in the hull", values.T * weights, origin + B * inside.T * weights)
    V, a = Matrix("V", N, m), Matrix("a", N, 1)
    proof.explain(
        prose(
            "Let the values' affine hull have dimension $n$, a point $c$ and a basis $B$, and let the rows "
            "of $C$ be the values' coordinates in it. With $e$ the exponentials of the scores, the weights "
            "$a$ sum to one, so the output $\\mu = V^\\top a$ stays in the hull:"
        ),
        equations=[
            Definition(V, values),
            Definition(a, weights),
            Equation(V.T * a, origin + B * inside.T * a),
        ],
        heading="The map",
    )
    proof.explain(
        prose(
            r"So $\mu = c + B \phi$ with $\phi = C^\top a$. By hypothesis $\phi$ has rank $n$: near any "
            "regular point, $n$ of the query's coordinates chart the image. Freeze the others."
        )
    )
    explain_no_normal_part(proof, check_no_normal_part(proof, "rank n", B))

    symbolic = Head(unknown_matrix("k", 3, 2), unknown_matrix("V", 3, 3), scale="s")
    _cross_check(
        proof, "Riemann = 0, with symbolic keys and values", output_manifold(symbolic, [u, v]), "3 keys"
    )
    normal = proof.random.normal
    for count in (3, 4):
        head = Head(normal(size=(count, count - 1)), normal(size=(count, 5)))
        _sampled(proof, f"R = 0 on a head with {count} keys", head, count - 1, 5)

    proof.explain(
        "Random heads of real size have that rank over their whole query space. The last two checks sample "
        "this, and do not prove it."
    )
    keys = normal(size=(12, key_size))
    # Along these directions the scores move independently, which keeps the chart well conditioned.
    directions = 8 * np.linalg.pinv(keys - keys.mean(axis=0)).T[1 : key_size + 1]
    head = Head(keys, normal(size=(12, _HEAD_SIZE)))
    claim = f"R = 0 on a head with 12 keys of size {key_size}"
    _sampled(proof, claim, head, len(directions), _HEAD_SIZE, directions=directions)
    for count in (32, 256):
        head = Head(normal(size=(count, key_size)), normal(size=(count, _HEAD_SIZE)))
        rank, hull = output_manifold(head, sympy.symbols(f"q:{key_size}")).rank(), head.hull_bound({})
        proof.require(
            f"a random head has the rank of its hull, {hull}",
            rank == hull,
            arithmetic="ball",
            covers=f"{count} keys of size {key_size}",
            cross_check=True,
            detail=f"its rank is {rank}",
        )


def _controls(proof: Proof, *, slope: Any = 0, extra_outputs: int = 0) -> None:
    """``slope`` lets the constant gate vary, and ``extra_outputs`` widens the square map."""
    gate = Matrix("S", m, m)
    proof.explain(
        prose(
            r"An affine map, or one that fills its hull, is $c + B \phi$. A constant gate multiplies it by "
            r"a diagonal matrix $S$ with positive entries, so $\mu = S c + S B \phi$, and $S B$ still has "
            "independent columns."
        ),
        heading="A constant gate",
    )
    explain_no_normal_part(proof, check_no_normal_part(proof, "constant gate", gate * B, bend=slope))
    proof.explain(
        prose(r"Whatever the gate, take $\phi = \mu$ and $B = I$. There is no normal direction at all:"),
        equations=check_no_normal_part(proof, "square map", sympy.Identity(n)),
        heading="As many outputs as coordinates",
    )

    weights = slope * np.array(GATE)
    head = Head(TRIANGLE, VALUES, scale=1, gate=weights, gate_bias=sympy.symbols("b:3"))
    _cross_check(proof, "Riemann = 0 under any constant gate", output_manifold(head, [u, v]), "one head")
    outputs = 2 + extra_outputs
    square = output_manifold([sympy.Function(f"mu{i}")(u, v) for i in range(outputs)], [u, v])
    _cross_check(proof, "Riemann = 0 for any square map", square, "2 outputs")

    normal = proof.random.normal
    head = Head(normal(size=(3, 2)), normal(size=(3, 3)), gate=weights, gate_bias=normal(size=3))
    _sampled(proof, "R = 0 under a constant gate", head, 2, 3)
    gated = Gated(Head(normal(size=(6, 2)), normal(size=(6, outputs))), normal(size=(outputs, 2)))
    _sampled(proof, "R = 0 for a square head under a varying gate", gated, 2, outputs)


THEOREMS = (
    Theorem(
        "affine",
        "An affine map is flat, for every constant covariance and in every chart. This covers fixed values "
        "with the weights as coordinates, and a fixed pattern with values that are affine in the input.",
        _affine,
        hypotheses=[
            CONSTANT_COVARIANCE,
            "B has independent columns; otherwise keep a basis of them.",
            "The chart ϕ has an invertible Jacobian.",
        ],
        source=paper_claim(UNGATED_IS_FLAT),
        title="An affine map is flat",
        formula=r"\mu = c + B \phi(x) \implies R_{abcd} = 0",
    ),
    Theorem(
        "hull",
        "An ungated head is flat if its rank equals the dimension of the affine hull of its values: its "
        "image is then open in that hull.",
        _hull,
        hypotheses=[
            CONSTANT_COVARIANCE,
            "The keys and values are fixed.",
            "The map from query to output has the rank of the values' affine hull.",
        ],
        source=paper_claim(UNGATED_IS_FLAT),
        title="A head that fills its hull is flat",
        formula=r"\mathrm{rank}\, \partial \mu / \partial q = \dim \mathrm{aff}(V) \implies R_{abcd} = 0",
    ),
    Theorem(
        "controls",
        "A gate is not enough for curvature. An affine or hull-filling map stays flat under a constant gate, "
        "and a map with as many outputs as coordinates is flat under any gate.",
        _controls,
        hypotheses=[CONSTANT_COVARIANCE, "In the second case the gated map has full rank."],
        source=OWN_CLAIM,
        title="A gate is not enough",
    ),
)
