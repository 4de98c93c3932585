"""How curvature builds up along a stack of gated residual layers."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import sympy

from geomattn import ops
from geomattn.attention.layers import ResidualStack
from geomattn.derive import Definition, Equation, Label, Step, Table, prose, rounded
from geomattn.geometry.manifold import Manifold
from geomattn.geometry.map_manifolds import output_manifold
from geomattn.theorems.claims.cases import ORIGIN, UNIT_COVARIANCE, check_positive, paper_claim, u, v, w
from geomattn.theorems.claims.worked_surface import FISHER_RAO, Instances
from geomattn.theorems.proof import Proof
from geomattn.theorems.result import ALL_SIZES
from geomattn.theorems.theorem import Theorem

_HALF = sympy.Rational(1, 2)
_DEPTHS = (1, 2, 4, 8, 16, 32, 64)
_AWAY = (1, _HALF)
GRAPH_CURVATURE = r"K = \frac{A^2 \det \mathrm{Hess}\, \psi}{(1 + A^2 \Vert \nabla \psi \Vert^2)^2}"

A, a = sympy.symbols("A a", real=True)
L, index = sympy.symbols("L l", integer=True, positive=True)
_PSI = sympy.Add(*(x * (1 / (1 + sympy.exp(-x)) - _HALF) for x in (u, v)))
# ∂ψ/∂u, in a form that shows its sign.
_RISE = (u + sympy.sinh(u)) / (2 + 2 * sympy.cosh(u))


def _layers(sizes: Iterable[Any], logits: Callable[[Any], Any]) -> ResidualStack:
    def layer(size: Any) -> Callable[[Any], Any]:
        return lambda x: ops.stack([0, 0, size * (x[:2] * (ops.sigmoid(logits(x[:2])) - 0.5)).sum()])

    return ResidualStack(map(layer, sizes))


def _stack(sizes: Iterable[Any], logits: Callable[[Any], Any]) -> Manifold:
    return output_manifold(_layers(sizes, logits), [u, v], directions=np.eye(2, 3))


def _hessian_and_slope(psi: Any) -> tuple[Any, Any]:
    """det Hess ψ and ‖∇ψ‖²."""
    return psi.diff(u, u) * psi.diff(v, v) - psi.diff(u, v) ** 2, psi.diff(u) ** 2 + psi.diff(v) ** 2


def graph_curvature(psi: sympy.Expr) -> sympy.Expr:
    """K of the surface (u, v, Aψ)."""
    hessian, slope = _hessian_and_slope(psi)
    return A**2 * hessian / (1 + A**2 * slope) ** 2


def check_any_graph(proof: Proof) -> None:
    """The curvature of (u, v, Aψ) for an undefined ψ, and its limit as A grows."""
    psi = sympy.Function("psi")(u, v)
    curvature = output_manifold([u, v, A * psi], [u, v]).gaussian_curvature
    proof.equal("the formula for K, for any ψ", curvature, graph_curvature(psi), covers=ALL_SIZES)
    small, (hessian, slope) = sympy.Dummy(), _hessian_and_slope(psi)
    limit = sympy.cancel((A**2 * curvature).subs(A, 1 / small)).subs(small, 0)
    proof.equal("A²K tends to det Hess ψ / ‖∇ψ‖⁴", limit, hessian / slope**2, covers=ALL_SIZES)


def _exponent(depths: Any, curvatures: Any) -> float:
    return np.polyfit(np.log(depths), np.log(np.abs(curvatures)), 1)[0]


def _depth(proof: Proof, *, bias: Any = 0, leak: Any = 0) -> None:
    """``bias`` is added to the gates' logits, and ``leak`` lets the constant gates see the input."""

    def gates(x: Any) -> Any:
        return x + bias

    stack, constants = output_manifold([u, v, A * _PSI], [u, v]), sympy.symbols("b:2", real=True)
    one_more = _layers([a], gates)([u, v, A * _PSI])
    proof.equal("one more layer turns A into A + a", one_more, [u, v, (A + a) * _PSI], covers=ALL_SIZES)
    check_any_graph(proof)
    peak = stack.at([0, 0]).gaussian_curvature
    proof.equal("K(0) = A²/4, with symbolic A", peak, A**2 / 4, covers=ALL_SIZES)
    equal_layers = peak.subs(A, sympy.summation(a, (index, 1, L)))
    proof.equal(
        "K(0) = a²L²/4 for equal layers, with symbolic L", equal_layers, (a * L) ** 2 / 4, covers=ALL_SIZES
    )
    _check_signs(proof, equal_layers)
    sizes = sympy.symbols("a1:4", real=True)
    proof.equal(
        "K of a stack with symbolic layers",
        _stack(sizes, gates).gaussian_curvature,
        graph_curvature(_PSI).subs(A, sum(sizes)),
        covers="3 layers",
        cross_check=True,
    )
    constant = _layers([a], lambda x: leak * x + constants)([u, v, w])[2]
    linear = w + sum(x * constant.diff(x).subs({u: 0, v: 0, w: 0}) for x in (u, v))
    proof.equal("with constant gates a layer adds a linear term", constant, linear, covers=ALL_SIZES)

    _sample_stacks(proof, gates, leak)
    proof.include(lambda: _steps(stack, gates))


def _check_signs(proof: Proof, peak: sympy.Expr) -> None:
    """K(0) is positive and rises with L. Elsewhere ∇ψ ≠ 0, so that the limit of A²K exists."""
    peak = peak.subs(a, sympy.Symbol("a", real=True, nonzero=True))
    check_positive(proof, "K(0) is positive if a ≠ 0", peak, covers=ALL_SIZES)
    check_positive(proof, "each layer raises it", peak.subs(L, L + 1) - peak, covers=ALL_SIZES)
    top, bottom = sympy.fraction(_RISE)
    slopes = [_PSI.diff(u), _PSI.diff(v), top.subs(u, 0)]
    proof.equal(
        "each slope of ψ is a quotient, 0 at 0", slopes, [_RISE, _RISE.subs(u, v), 0], covers=ALL_SIZES
    )
    check_positive(proof, "its numerator rises, so has no other zero", top.diff(u), covers=ALL_SIZES)
    check_positive(proof, "its denominator is positive", bottom, covers=ALL_SIZES)


def _sample_stacks(proof: Proof, gates: Callable[[Any], Any], leak: Any) -> None:
    peaks, aways = np.transpose(
        [_stack([1] * depth, gates).lambdify("gaussian_curvature")([(0, 0), _AWAY]) for depth in _DEPTHS]
    )
    proof.close("K(0) = L²/4 on stacks up to L = 64", peaks, np.square(_DEPTHS) / 4)
    proof.close("the fitted exponent at the origin is 2", _exponent(_DEPTHS, peaks), 2)
    falling = _exponent(_DEPTHS[-2:], aways[-2:])
    proof.require(
        "at (1, 1/2) it is within 0.01 of −2",
        abs(falling + 2) < 0.01,
        arithmetic="float",
        covers="L = 32 to 64",
        cross_check=True,
        detail=f"it is {falling:.3f}",
    )
    sizes, points = proof.random.normal(size=16), proof.random.uniform(-2, 2, size=(100, 2))
    formula = sympy.lambdify((u, v, A), graph_curvature(_PSI))
    computed = _stack(sizes, gates).lambdify("gaussian_curvature")(points)
    proof.close("K of a stack with 16 random layers", computed, formula(*points.T, sizes.sum()))
    logits = proof.random.normal(size=2)
    computed = _stack(sizes, lambda x: leak * x + logits).lambdify("gaussian_curvature")(points)
    proof.close("K = 0 with constant gates", computed, 0)


def _steps(stack: Manifold, gates: Callable[[Any], Any]) -> list[Step]:
    psi, p, q, r, s = (Label(name) for name in (r"\psi", r"\psi_u", r"\psi_v", r"\psi_{uu}", r"\psi_{vv}"))
    # The engine's results for a graph f(u) + h(v), with the derivatives of f and h named.
    f, h = sympy.Function("f")(u), sympy.Function("h")(v)
    graph = output_manifold([u, v, A * (f + h)], [u, v])
    names = {f.diff(u): p, h.diff(v): q, f.diff(u, u): r, h.diff(v, v): s}

    def shown(label: str, name: str, *position: int) -> Equation:
        value = Instances(graph)(label, name, *position).right
        return Equation(Label(label), value.xreplace(names), quantity=(stack, name, position))

    rows = []
    for depth in _DEPTHS:
        curvature = _stack([1] * depth, gates).lambdify("gaussian_curvature", backend="mpmath", digits=20)
        rows.append([depth, *(rounded(curvature(x)) for x in ((0, 0), _AWAY))])
    bend = (2 + 2 * sympy.cosh(u) - u * sympy.sinh(u)) / (1 + sympy.cosh(u)) ** 2 / 2
    return [
        Step(
            prose(
                r"Layer $l$ adds $a_l \psi(u, v)$ to the third channel and leaves the first two alone. By "
                r"induction on $L$, the stack takes $(u, v, 0)$ to $\mu = (u, v, A \psi)$ with $A =$ "
                r"{total}. Write subscripts for derivatives; the mixed one is zero.",
                total=sympy.Sum(sympy.IndexedBase("a")[index], (index, 1, L)),
            ),
            equations=[
                Definition(psi, _PSI),
                Definition(p, _RISE, stands_for=_PSI.diff(u)),
                Definition(q, _RISE.subs(u, v), stands_for=_PSI.diff(v)),
                Definition(r, bend, stands_for=_PSI.diff(u, u)),
                Definition(s, bend.subs(u, v), stands_for=_PSI.diff(v, v)),
            ],
            heading="The map",
        ),
        Step(
            prose(r"An output is the Gaussian $p = N(\mu, \Sigma)$, whose Fisher-Rao metric is"),
            formula=FISHER_RAO,
            equations=[shown("J", "jacobian"), shown("g", "metric"), shown(r"\det g", "determinant")],
            heading="Curvature",
        ),
        Step(
            prose(
                r"The unit normal is $\nu = (-A \nabla \psi, 1) / \sqrt{\det g}$, and the Gauss equation "
                r"gives"
            ),
            formula=[
                r"\mathrm{II}_{ab} = A \psi_{ab} \, \nu / \sqrt{\det g}",
                r"R_{uvuv} = \langle \mathrm{II}_{uu}, \mathrm{II}_{vv} \rangle - \Vert \mathrm{II}_{uv} "
                r"\Vert^2",
            ],
            equations=[shown("R_{uvuv}", "riemann_lowered", 0, 1, 0, 1), shown("K", "gaussian_curvature")],
        ),
        Step(
            prose(
                r"$\psi_u$ has the sign of $u$, so the origin is the only critical point. There, with equal "
                r"layers $a_l = a$ and so $A = a L$, the curvature grows as $L^2$:"
            ),
            equations=[
                Equation(r, _HALF, at=ORIGIN),
                Equation(s, _HALF, at=ORIGIN),
                Equation(Label("K"), A**2 / 4, at=ORIGIN, quantity=(stack, "gaussian_curvature", ())),
            ],
            heading="Depth",
        ),
        Step(
            prose(
                r"At any other point $A^2 K$ tends to $\psi_{uu} \psi_{vv} / \Vert \nabla \psi \Vert^4$, so "
                r"$K$ ends up falling as $L^{-2}$. Stacks of $L$ layers with $a_l = 1$ show both:"
            ),
            table=Table([prose("$L$"), prose("$K(0, 0)$"), prose("$K(1, 1/2)$")], rows),
        ),
        Step(
            "With constant gates each layer adds a linear term, so the stack is affine and flat at every "
            "depth."
        ),
    ]


THEOREMS = (
    Theorem(
        "depth",
        "Let L residual layers each add a multiple of ψ(u, v) = u (σ(u) − 1/2) + v (σ(v) − 1/2) to a third "
        "channel, and let A be the sum of the multiples. Then K(0) = A²/4, which grows as L² for equal "
        "nonzero multiples, while at any other point K is zero or ends up falling as 1/L². With constant "
        "gates the stack is flat at every depth.",
        _depth,
        hypotheses=[
            UNIT_COVARIANCE,
            "No layer changes the two channels that the gates read, and none attends.",
        ],
        source=paper_claim("curvature can accumulate with depth, in a structured regime"),
        title="Curvature and depth",
        formula=GRAPH_CURVATURE,
    ),
)
