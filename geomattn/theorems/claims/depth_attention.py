"""The L² law on a residual stack of gated attention layers."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import sympy
from numpy.typing import ArrayLike

from geomattn.attention.head import Head
from geomattn.attention.layers import MultiHead, ResidualStack
from geomattn.derive import Definition, Equation, Label, Table, prose, rounded
from geomattn.geometry.manifold import Manifold
from geomattn.geometry.map_manifolds import output_manifold
from geomattn.theorems.claims.cases import ORIGIN, UNIT_COVARIANCE, check_positive, paper_claim, u, v, w
from geomattn.theorems.claims.depth import GRAPH_CURVATURE, A, L, a, check_any_graph, graph_curvature, index
from geomattn.theorems.claims.symbol_arrays import named, unknowns
from geomattn.theorems.proof import Proof
from geomattn.theorems.result import ALL_SIZES
from geomattn.theorems.theorem import Theorem

_KEYS, _VALUES, _GATE = ((1, 0, 0), (-1, 0, 0)), ((1, -1), (-1, 1)), ((0, 1, 0), (0, -1, 0))
_PSI = sympy.tanh(u) * sympy.tanh(v / 2)
_DEPTHS = (1, 2, 4, 8, 16, 32)


def _layers(sizes: Iterable[object], gate: ArrayLike, bias: object) -> ResidualStack:
    head = Head(_KEYS, _VALUES, scale=1, gate=gate, gate_bias=bias)
    return ResidualStack(MultiHead([head], W_O=[[0, 0, size]] * 2) for size in sizes)


def _stack(sizes: Iterable[object], gate: ArrayLike, bias: object) -> Manifold:
    return output_manifold(_layers(sizes, gate, bias), [u, v], directions=np.eye(2, 3))


def _depth_attention(proof: Proof, *, bias: int = 0, leak: int = 0) -> None:
    """``bias`` is added to the gates' logits, and ``leak`` lets the constant gates see the input."""
    one_more, constant_gate = _layers([a], _GATE, bias)([u, v, w]), leak * np.array(_GATE)
    proof.equal("a layer adds aψ to the third channel", one_more, [u, v, w + a * _PSI], covers=ALL_SIZES)
    graph = output_manifold([u, v, A * _PSI], [u, v])
    peak = graph.at([0, 0]).gaussian_curvature
    proof.equal("K(0) = −A²/4, with symbolic A", peak, -(A**2) / 4, covers=ALL_SIZES)
    equal_layers = peak.subs(A, sympy.summation(a, (index, 1, L)))
    proof.equal("K(0) = −a²L²/4, with symbolic L", equal_layers, -((a * L) ** 2) / 4, covers=ALL_SIZES)
    check_any_graph(proof)
    _check_one_critical_point(proof)
    sizes = unknowns("a", 3)
    proof.equal(
        "K(0) of a stack with symbolic layers",
        _stack(sizes, _GATE, bias).at([0, 0]).gaussian_curvature,
        peak.subs(A, sum(sizes)),
        covers="3 layers",
        cross_check=True,
    )
    constant = _layers([a], constant_gate, unknowns("b", 2))([u, v, w])
    proof.equal(
        "with constant gates a layer adds a function of u",
        constant,
        [u, v, w + constant[2].xreplace({v: 0, w: 0})],
        covers=ALL_SIZES,
    )
    cylinder = output_manifold([u, v, sympy.Function("f")(u)], [u, v])
    proof.equal("so the formula gives K = 0", cylinder.gaussian_curvature, 0, cross_check=True)

    stacks = [_stack([1] * depth, _GATE, bias) for depth in _DEPTHS]
    found = [stack.lambdify("gaussian_curvature")([0, 0]) for stack in stacks]
    proof.close(f"K(0) = −L²/4 on stacks up to L = {_DEPTHS[-1]}", found, -np.square(_DEPTHS) / 4)
    sizes, points = proof.random.normal(size=8), proof.random.uniform(-2, 2, size=(20, 2))
    formula = sympy.lambdify((u, v, A), graph_curvature(_PSI))
    computed = _stack(sizes, _GATE, bias).lambdify("gaussian_curvature")(points)
    proof.close("K of a stack with 8 random layers", computed, formula(*points.T, sizes.sum()))
    computed = _stack(sizes, constant_gate, proof.random.normal(size=2)).lambdify("gaussian_curvature")(
        points
    )
    proof.close("K = 0 with constant gates", computed, 0)
    _explain(proof, graph)


def _check_one_critical_point(proof: Proof) -> None:
    """Each slope of ψ is the sinh of one coordinate, over a positive function."""
    bottoms = sympy.cosh(u) ** 2 * sympy.cosh(v / 2), 2 * sympy.cosh(u) * sympy.cosh(v / 2) ** 2
    proof.equal(
        "each slope of ψ is a sinh over a denominator",
        [_PSI.diff(u) * bottoms[0], _PSI.diff(v) * bottoms[1]],
        [sympy.sinh(v / 2), sympy.sinh(u)],
        covers=ALL_SIZES,
    )
    check_positive(proof, "sinh rises, so is 0 only at 0", sympy.sinh(u).diff(u), covers=ALL_SIZES)


def _explain(proof: Proof, graph: Manifold) -> None:
    quantity = (graph, "gaussian_curvature", ())
    proof.explain(
        prose(
            r"The stream is $x = (u, v, w)$, and starts with $w = 0$. Layer $l$ is a gated head with the "
            r"output projection $a_l O$. The head gives $(\tanh u, -\tanh u)$, and its gates are $\sigma(v)$ "
            r"and $\sigma(-v)$. So the layer adds $a_l \psi$ to $w$, and leaves $u$ and $v$ alone. By "
            r"induction on $L$ the stack gives $(u, v, A \psi)$, with $A = \sum_l a_l$."
        ),
        formula=r"x \leftarrow x + a_l \, O^\top (\sigma(W x) \odot V^\top \mathrm{softmax}(k x))",
        equations=[
            *(named(*pair)[1] for pair in zip("kVWO", (_KEYS, _VALUES, _GATE, [[0, 0, 1]] * 2))),
            Definition(Label(r"\psi"), _PSI),
        ],
        heading="The stack",
    )
    proof.explain(
        prose(
            r"The image is a graph, so the formula above gives its curvature. At the origin "
            r"$\nabla \psi = 0$ and $\det \mathrm{Hess}\, \psi = -1/4$. For equal layers $A = a L$, and "
            r"$|K|$ grows there as $L^2$:"
        ),
        equations=[Equation(Label("K"), -(A**2) / 4, at=ORIGIN, quantity=quantity)],
        heading="Depth",
    )
    curvatures = [graph_curvature(_PSI).subs(at) for at in (ORIGIN, {u: 1, v: sympy.S.Half})]
    rows = [[depth, *(rounded(x.subs(A, depth)) for x in curvatures)] for depth in _DEPTHS]
    proof.explain(
        prose(
            r"The law needs that critical point, and there is no other. Elsewhere $A^2 K$ tends to "
            r"$\det \mathrm{Hess}\, \psi / \Vert \nabla \psi \Vert^4$, so $K$ is zero or ends up falling as "
            r"$L^{-2}$. With $a_l = 1$, the formula shows both:"
        ),
        table=Table([prose("$L$"), prose("$K(0, 0)$"), prose("$K(1, 1/2)$")], rows),
    )
    proof.explain(
        prose(
            r"With constant gates each layer adds a multiple of $\tanh u$. The image is then a cylinder, and "
            r"flat at every depth."
        )
    )


THEOREMS = (
    Theorem(
        "depth-attention",
        "Let L residual layers each be one gated attention head with an output projection, which adds a "
        "multiple of ψ(u, v) = tanh(u) tanh(v/2) to a third channel, and let A be the sum of the multiples. "
        "Then K(0) = −A²/4, whose size grows as L² for equal nonzero multiples, while at any other point K "
        "is zero or ends up falling as 1/L². With constant gates the stack is flat at every depth.",
        _depth_attention,
        hypotheses=[
            UNIT_COVARIANCE,
            "Every head has the two fixed keys and values of the derivation, and scale 1.",
            "No layer changes the two channels that the scores and the gates read.",
        ],
        source=paper_claim("curvature can accumulate with depth, in a structured regime"),
        title="Curvature and depth, with attention",
        formula=GRAPH_CURVATURE,
    ),
)
