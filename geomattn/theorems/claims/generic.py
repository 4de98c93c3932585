"""If one gate curves a head then almost every gate does; and a head that none curves."""

from __future__ import annotations

import numpy as np
import sympy
from numpy.typing import ArrayLike

from geomattn import ops
from geomattn.attention.gate import Gated
from geomattn.derive import Definition, Equation, Label, prose
from geomattn.geometry.map_manifolds import output_manifold
from geomattn.theorems.claims.cases import (
    GATE,
    ORIGIN,
    OWN_CLAIM,
    TRIANGLE,
    UNIT_COVARIANCE,
    VALUES,
    head_surface,
    u,
    v,
)
from geomattn.theorems.claims.symbol_arrays import unknowns
from geomattn.theorems.proof import Proof
from geomattn.theorems.result import ALL_SIZES, SETTLING_CASE
from geomattn.theorems.theorem import Theorem

# With this gate, every first derivative of the example's output is 0 at the origin.
_SINGULAR_GATE = (("2/3", "-2/3"), ("-1/3", "-1/3"), (0, "2/3"))


def _check_entry(proof: Proof) -> None:
    """One output of any map, along any two of its coordinates: the others only add to the bias."""
    y, w, (bias, strength) = sympy.Function("y")(u, v), unknowns("w", 2), sympy.symbols("b alpha", real=True)
    (entry,) = Gated(lambda _: y, w, gate_bias=bias, gate_strength=strength)([u, v])
    s = ops.sigmoid(w[0] * u + w[1] * v + bias)
    factor, slope = 1 + strength * (s - 1), strength * s * (1 - s)
    first = factor * y.diff(u) + slope * w[0] * y
    second = factor * y.diff(u, v) + slope * (
        w[0] * y.diff(v) + w[1] * y.diff(u) + (1 - 2 * s) * w[0] * w[1] * y
    )
    proof.equal(
        "an output's derivatives are polynomials in w and s",
        [entry.diff(u), entry.diff(u, v)],
        [first, second],
        covers=ALL_SIZES,
    )
    proof.explain(
        prose(
            r"Fix the query $q$. One output is $\mu = f y$, where $f = 1 + \alpha (s - 1)$, "
            r"$s = \sigma(w \cdot q + b)$, and $w$ is its row of $W$. Its derivatives are polynomials in $w$ "
            r"and $s$. The sigmoid is analytic on the whole real line, so they are analytic in $w$:"
        ),
        formula=[
            r"\mu_a = f y_a + \alpha s (1 - s) w_a y",
            r"\mu_{ab} = f y_{ab} + \alpha s (1 - s) (w_a y_b + w_b y_a + (1 - 2s) w_a w_b y)",
        ],
        heading="Curvature is analytic in the gate",
    )


def _check_numerator(proof: Proof, power: int) -> None:
    """Curvature reads two derivatives, so a quadratic map with symbolic coefficients stands for every map."""
    surface = output_manifold(list(unknowns("c", 3, 5) @ [u, v, u**2, u * v, v**2]), [u, v]).at([0, 0])
    numerator = sympy.cancel(surface.determinant**power * surface.riemann_lowered[0, 1, 0, 1])
    proof.require(
        "R det g is a polynomial in the map's derivatives",
        bool(numerator.is_polynomial()),
        covers="2 coordinates, 3 outputs",
    )
    proof.explain(
        prose(
            r"The Gauss equation uses the inverse metric once. By Cramer's rule, then, $P = R_{abcd} \det g$ "
            r"is a polynomial in those derivatives, and so is $\det g$. Both are analytic in $W$, for all "
            r"real $W$. If one gate has $\det g \neq 0$ and $R_{abcd} \neq 0$, then $P \det g$ is not the "
            r"zero function. The last step is a general fact, cited and not computed: the zeros of a real "
            r"analytic function on $\mathbb{R}^n$ that is not the zero function form a closed set of "
            r"measure zero. Every gate outside that set curves the head at $q$."
        )
    )
    proof.explain(
        "The one gate must give an invertible metric. In the theorem “collapsing-gate”, a gate that lowers "
        "the rank curves a square map, which every gate that keeps the rank leaves flat."
    )


def _as_values(symbols: np.ndarray, gate: ArrayLike) -> dict[sympy.Symbol, sympy.Rational]:
    return dict(zip(symbols.flat, map(sympy.Rational, np.ravel(gate))))


def _check_example(proof: Proof, witness: ArrayLike) -> None:
    W = unknowns("W", 3, 2)
    family = head_surface(TRIANGLE, VALUES, gate=W)
    at_zero = family.at([0, 0])
    determinant = at_zero.determinant
    numerator = sympy.cancel(determinant * at_zero.riemann_lowered[0, 1, 0, 1])
    formula, singular = numerator / determinant**2, _as_values(W, _SINGULAR_GATE)
    curvature, expected = formula.xreplace(_as_values(W, witness)), sympy.Rational(-447120, 5112121)
    proof.require(
        "in the example, P is a polynomial in W", bool(numerator.is_polynomial()), covers=SETTLING_CASE
    )
    proof.equal("one gate gives it K(0) ≠ 0", curvature, expected, covers=SETTLING_CASE)
    proof.equal("another gives it det g = 0", determinant.xreplace(singular), 0, covers=SETTLING_CASE)
    gated = head_surface(TRIANGLE, VALUES, gate=witness)
    proof.close("the same K(0) in floats", gated.lambdify("gaussian_curvature")([0, 0]), float(expected))
    with proof.aside():
        gates = proof.random.normal(size=(5, 3, 2))
        found = [head_surface(TRIANGLE, VALUES, gate=x).lambdify("gaussian_curvature")([0, 0]) for x in gates]
        exact = [float(formula.xreplace(_as_values(W, gate))) for gate in gates]
        proof.close("K(0) = P/(det g)² for random gates", found, exact)
    terms = sympy.Poly(numerator, *W.flat)
    proof.explain(
        prose(
            r"Take these keys and values, scale 1, and $q = 0$, where $s = 1/2$. With symbols for the six "
            r"entries of $W$, $P$ is a polynomial of degree {degree} with {terms} terms, and "
            r"$K = P / (\det g)^2$. It is not zero at $W_1$, so almost every gate curves this head. At $W_0$ "
            r"the metric is singular: $K$ itself is analytic only away from such gates.",
            degree=terms.total_degree(),
            terms=len(terms.terms()),
        ),
        equations=[
            Definition(Label("k"), TRIANGLE),
            Definition(Label("V"), VALUES),
            Definition(Label("W_0"), sympy.ImmutableMatrix(3, 2, list(singular.values()))),
            Definition(Label("W_1"), witness),
            Equation(Label("K_{W_1}"), curvature, at=ORIGIN, quantity=(gated, "gaussian_curvature", ())),
        ],
        heading="A head that almost every gate curves",
    )


def _check_never_curved(proof: Proof, third: int) -> None:
    def values(free: np.ndarray) -> np.ndarray:
        return np.column_stack([free, [third] * len(free)])

    f, h = (sympy.Function(name)(u, v) for name in "fh")
    planar = output_manifold([f, h, 0], [u, v])
    proof.equal(
        "any surface (f, h, 0) has K = 0", planar.gaussian_curvature, 0, covers="2 coordinates, 3 outputs"
    )
    gate = {"gate": unknowns("W", 3, 2), "gate_bias": unknowns("b", 3), "gate_strength": "alpha"}
    head = head_surface(unknowns("k", 3, 2), values(unknowns("V", 3, 2)), **gate)
    proof.equal("under any gate, a zero output stays 0", head.output[2], 0, covers="3 keys")
    with proof.aside():
        keys, free, weights = (proof.random.normal(size=(rows, 2)) for rows in (5, 5, 3))
        curvature = head_surface(keys, values(free), gate=weights).lambdify("gaussian_curvature")
        proof.close("K = 0 for a random head and gate", curvature(proof.random.normal(size=(10, 2))), 0)
    proof.explain(
        prose(
            r"Let a head have two coordinates, and let all but two columns of its values be zero. A gate "
            r"only multiplies each output, so for every $W$, $b$ and $\alpha$ the gated map is $(f, h, 0)$ "
            r"for some functions $f$ and $h$. Where its rank is below 2 on an open set, its image is a "
            r"curve or a point, which has no intrinsic curvature. Where its rank is 2, it is a chart of a "
            r"plane:"
        ),
        equations=[Equation(Label("K"), 0, quantity=(planar, "gaussian_curvature", ()))],
        heading="A head that no gate curves",
    )


def _generic(proof: Proof, *, power: int = 1, witness: ArrayLike = GATE, third: int = 0) -> None:
    """``power`` is that of det g in P, and ``third`` is the value of the output that should be 0."""
    _check_entry(proof)
    _check_numerator(proof, power)
    _check_example(proof, witness)
    _check_never_curved(proof, third)


THEOREMS = (
    Theorem(
        "generic",
        "At a fixed query, a gated head's curvature is analytic in the gate's weights wherever its metric is "
        "invertible. So if one gate gives it an invertible metric and nonzero curvature there, almost every "
        "gate does. No gate curves a head with two coordinates and only two nonzero outputs.",
        _generic,
        hypotheses=[
            UNIT_COVARIANCE,
            "The ungated head is smooth at the query, and the gate's logits are affine in the query.",
        ],
        source=f"{OWN_CLAIM} By a reader's notes, Bathula and Joshi (arXiv 2604.14702) prove another: that "
        "curved maps are generic among C² maps. Their full text was not read.",
        title="Almost every gate curves, if one does",
    ),
)
