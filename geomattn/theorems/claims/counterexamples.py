"""Maps that are curved because one hypothesis of a flatness theorem fails."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import sympy

from geomattn import ops
from geomattn.attention.gate import Gated
from geomattn.attention.head import Head
from geomattn.derive import Definition, Equation, Label, prose
from geomattn.geometry.manifold import Manifold
from geomattn.geometry.map_manifolds import output_manifold
from geomattn.theorems.claims.cases import (
    GRID,
    ORIGIN,
    OWN_CLAIM,
    TRIANGLE,
    UNIT_COVARIANCE,
    VALUES,
    check_at_origin,
    check_curvature,
    check_positive,
    head_surface,
    u,
    v,
    w,
)
from geomattn.theorems.claims.worked_surface import Instances, surface_steps
from geomattn.theorems.proof import Proof
from geomattn.theorems.theorem import Theorem

_CORNERS = tuple(itertools.product((-1, 1), repeat=2))
_ODDS = (1, sympy.Rational(1, 3), 3, 1)
_MU, _K = Label(r"\mu"), Label("K")


def _transposed(name: str, rows: Any) -> Definition:
    return Definition(Label(rf"{name}^\top"), sympy.ImmutableMatrix(rows).T)


def _everywhere(surface: Manifold, curvature: Any) -> Definition:
    return Definition(_K, curvature, quantity=(surface, "gaussian_curvature", ()))


def _hypothesis_needed(proof: Proof, *, height: Any = 1) -> None:
    """``height`` scales the third entry of every value: at 0 the hull is a plane, which the head fills."""
    values = [[a, b, height * a * b] for a, b in _CORNERS]
    saddle = head_surface(_CORNERS, values)
    output = sympy.ImmutableMatrix([sympy.tanh(u), sympy.tanh(v), sympy.tanh(u) * sympy.tanh(v)])
    negative = -1 / (1 + sympy.tanh(u) ** 2 + sympy.tanh(v) ** 2) ** 2
    proof.equal("xor: the output is a saddle", saddle.output, list(output))
    check_curvature(proof, "xor: K is the negative formula", saddle, negative)
    check_positive(proof, "xor: that formula is negative", -negative)
    proof.curved("xor: a ball around Riemann excludes zero", saddle)
    proof.explain(
        prose(
            r"The keys are the corners $(\pm 1, \pm 1)$, and the value of $(k_1, k_2)$ is "
            r"$(k_1, k_2, k_1 k_2)$. Their hull has dimension 3, but the query $(u, v)$ has only 2. With "
            r"weights $a = \mathrm{softmax}(k_1 u + k_2 v)$ the output $\mu = V^\top a$ is a saddle:"
        ),
        equations=[_transposed("V", values), Equation(_MU, output, quantity=(saddle, "output", ()))],
        heading="Negative curvature: xor",
    )
    proof.include(lambda: surface_steps(saddle, ORIGIN))
    proof.explain("At a general point the same steps give", equations=[_everywhere(saddle, negative)])

    values = [[a, b, height * (a * a + b * b)] for a, b in GRID]
    bowl = head_surface(GRID, values)
    slope, bending = sympy.Function("m"), sympy.Function("b")
    pieces = {
        slope: sympy.Lambda(w, sympy.sinh(w) / (2 + sympy.cosh(w))),
        bending: sympy.Lambda(w, (1 + 2 * sympy.cosh(w)) ** 3 / (2 + sympy.cosh(w)) ** 3 / 2),
    }
    named = bending(u) * bending(v) / (1 + slope(u) ** 2 + slope(v) ** 2) ** 2
    check_curvature(proof, "bowl: K is the positive formula", bowl, named.subs(pieces))
    check_positive(proof, "bowl: that formula is positive", named.subs(pieces))
    proof.curved("bowl: a ball around Riemann excludes zero", bowl)
    proof.explain(
        prose(
            r"The keys are the grid $\lbrace -1, 0, 1 \rbrace^2$, with values $(k_1, k_2, k_1^2 + k_2^2)$:"
        ),
        equations=[_transposed("V", values)],
        heading="Positive curvature: bowl",
    )
    proof.include(lambda: surface_steps(bowl, ORIGIN, formulas=False))
    proof.explain(
        prose("At a general point, with $m$ the slope of the bowl and $b > 0$ its second derivative,"),
        equations=[
            *(Definition(name(w), piece.expr) for name, piece in pieces.items()),
            _everywhere(bowl, named),
        ],
    )
    proof.explain(
        "The curvature at the origin is a rational function of the keys and values. It is not zero here, so "
        "with these numbers of keys it is nonzero for almost all keys and values.",
        heading="Other heads",
    )


def _rank_drop(proof: Proof, *, corner: Any = (1, 1)) -> None:
    t = sympy.Symbol("t", real=True)
    keys = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [*corner, t]]
    family = output_manifold(Head(keys, np.eye(4), scale=1), [u, v, w])
    proof.equal("Riemann = 0 with t symbolic", family.riemann_lowered, 0)
    proof.equal("det g = t²/16384 at the origin", family.at([0, 0, 0]).determinant, t**2 / 16384)
    with proof.aside():
        away = family.lambdify("scalar_curvature", parameters={t: proof.random.uniform(0.5, 2)})
        proof.close("R = 0 at a random t", away(proof.random.uniform(-1, 1, (10, 3))), 0)
    proof.explain(
        prose(
            r"The values are the rows of $I_4$, so $\mu$ is the vector of weights, and the hull has "
            r"dimension 3. The keys are the rows of $k$. For $t \neq 0$ the head has rank 3, and fills its "
            r"hull:"
        ),
        equations=[
            Definition(Label("k"), keys),
            Instances(family, {**ORIGIN, w: 0})(r"\det g(0)", "determinant"),
            Instances(family)("R", "scalar_curvature"),
        ],
        heading="Flat for almost every key",
    )
    dropped = family.subs({t: 0})
    proof.require("the rank is 2 at t = 0", dropped.rank() == 2, arithmetic="ball")
    proof.curved("the image at t = 0 is curved", dropped)
    surface = output_manifold(Head(keys, np.eye(4), scale=1), [u, v], directions=np.eye(2, 3)).subs({t: 0})
    check_at_origin(proof, "K(0) = −4 at t = 0", surface, sympy.Integer(-4))
    proof.explain(
        prose("At $t = 0$ no score depends on $w$. The image is the surface charted by $(u, v)$."),
        heading="Curved where the rank drops",
    )
    proof.include(lambda: surface_steps(surface, ORIGIN))


def _varying_covariance(proof: Proof, *, rate: Any = 2) -> None:
    variance = sympy.exp(rate * u)
    plane = output_manifold([u, v], [u, v], covariance=variance)
    curvature = -4 * sympy.exp(4 * u) / (1 + 4 * sympy.exp(2 * u)) ** 2
    check_curvature(proof, "the affine map has this K", plane, curvature)
    check_positive(proof, "it is negative", -curvature)
    shown = Instances(plane)
    proof.explain(
        prose(r"Take $\mu = (u, v)$ and $\Sigma = e^{2u} I$. The Fisher-Rao metric gains a second term:"),
        formula=r"g_{ab} = \partial_a \mu^\top \Sigma^{-1} \partial_b \mu + \tfrac12 \mathrm{tr}(\Sigma^{-1} "
        r"\partial_a \Sigma \, \Sigma^{-1} \partial_b \Sigma)",
        equations=[shown("g", "metric"), shown("g^{-1}", "inverse_metric")],
        heading="An affine map",
    )
    proof.explain(
        "The outputs no longer lie in a flat space, so the curvature comes from the Christoffel symbols:",
        formula=r"\Gamma^a{}_{bc} = \tfrac12 g^{ae} (\partial_b g_{ec} + \partial_c g_{eb} - \partial_e "
        r"g_{bc})",
        equations=[
            shown(r"\Gamma^u{}_{uu}", "christoffel", 0, 0, 0),
            shown(r"\Gamma^u{}_{vv}", "christoffel", 0, 1, 1),
            shown(r"\Gamma^v{}_{uv}", "christoffel", 1, 0, 1),
        ],
    )
    proof.explain(
        "The other symbols vanish or follow by symmetry. Then",
        formula=[
            r"R^a{}_{bcd} = \partial_c \Gamma^a{}_{db} + \Gamma^a{}_{ce} \Gamma^e{}_{db} - (c "
            r"\leftrightarrow d)",
            r"K = R_{uvuv} / \det g",
        ],
        equations=[shown("R_{uvuv}", "riemann_lowered", 0, 1, 0, 1), shown("K", "gaussian_curvature")],
    )
    head = head_surface(TRIANGLE, VALUES, covariance=variance)
    check_curvature(proof, "the head is flat for Σ = I", head_surface(TRIANGLE, VALUES), 0)
    check_at_origin(proof, "the head has K(0) < 0", head, sympy.Rational(-22797, 135200))
    shown = Instances(head, ORIGIN)
    proof.explain(
        prose(
            "The head with keys $k$, values $V$ and scale 1 fills its hull, and is flat for $\\Sigma = I$. "
            "With $\\Sigma = e^{2u} I$ it has, at the origin,"
        ),
        equations=[
            Definition(Label("k"), TRIANGLE),
            Definition(Label("V"), VALUES),
            shown("g", "metric"),
            shown("K", "gaussian_curvature"),
        ],
        heading="A head that fills its hull",
    )


def _constant_gate(proof: Proof, *, odds: Any = _ODDS) -> None:
    values = [[a + b, a - b, a * a + b * b, a * a - b * b] for a, b in GRID]
    ungated = head_surface(GRID, values)
    gated = head_surface(GRID, values, gate=np.zeros((4, 2)), gate_bias=[sympy.log(x) for x in odds])
    check_curvature(proof, "the ungated head has K = 0", ungated, 0)
    check_at_origin(proof, "the gated head has K(0) = 5/4", gated, sympy.Rational(5, 4))
    proof.curved("a ball around the gated Riemann excludes zero", gated)
    proof.explain(
        prose(
            r"The keys are the grid $\lbrace -1, 0, 1 \rbrace^2$, with values $(k_1 + k_2, k_1 - k_2, "
            r"k_1^2 + k_2^2, k_1^2 - k_2^2)$. The output is a sum of a curve in $u$ and a curve in $v$ that "
            "lie in perpendicular planes, so it is flat, though it does not fill its hull:"
        ),
        equations=[_transposed("V", values), Instances(ungated)("K", "gaussian_curvature")],
        heading="A flat head",
    )
    proof.explain(
        prose("Multiply the output by the constant gate $s$. The two planes are no longer perpendicular."),
        equations=[Definition(Label("s"), [sympy.S(x) / (1 + x) for x in odds])],
        heading="Under the gate",
    )
    proof.include(lambda: surface_steps(gated, ORIGIN))


def _collapsing_gate(proof: Proof, *, gate: Any = ((0, 0, 1),)) -> None:
    def cone(x: Any) -> Any:
        return (1 + ops.exp(-x[2])) * ops.stack([x[0], x[1], 1 + x[0] * x[1]])

    ungated, gated = (output_manifold(function, [u, v, w]) for function in (cone, Gated(cone, gate)))
    proof.require("the ungated map has rank 3", ungated.rank() == 3, arithmetic="ball")
    proof.equal("the gated map does not depend on w", gated.output, [u, v, 1 + u * v])
    proof.curved("its image is curved", gated)
    surface = output_manifold(Gated(cone, gate), [u, v], directions=np.eye(2, 3))
    check_curvature(proof, "K = −1/(1 + u² + v²)²", surface, -1 / (1 + u**2 + v**2) ** 2)
    proof.explain(
        prose(
            r"The map $y$ has full rank at the origin. The gate $\sigma(w)$ cancels its only factor in $w$:"
        ),
        equations=[
            Equation(Label("y"), sympy.Matrix(cone([u, v, w])), quantity=(ungated, "output", ())),
            Instances(ungated, {**ORIGIN, w: 0})(r"\det g_y(0)", "determinant"),
            Instances(gated)(r"\mu = \sigma(w) \, y", "output"),
        ],
        heading="The map",
    )
    proof.explain(prose("The image is a saddle, charted by $(u, v)$."), heading="Curvature")
    proof.include(lambda: surface_steps(surface))


THEOREMS = (
    Theorem(
        "hypothesis-needed",
        "On fewer coordinates than the dimension of its values' hull, an ungated head can be curved, with "
        "either sign: xor has K < 0 everywhere, and bowl has K > 0 everywhere.",
        _hypothesis_needed,
        hypotheses=[UNIT_COVARIANCE, "The scale is 1, and there is no gate."],
        source="The examples are geomattn's. They limit the wording of the abstract of Bathula and Joshi "
        "(arXiv 2604.14702). They do not refute its theorem, which by a reader's notes assumes that the "
        "weights cover the hull.",
        title="Ungated attention need not be flat",
    ),
    Theorem(
        "rank-drop",
        "A head that is flat for all but one value of a key can be curved at that value, where its rank "
        "falls below the dimension of its hull.",
        _rank_drop,
        hypotheses=[UNIT_COVARIANCE, "The scale is 1, and there is no gate."],
        source=OWN_CLAIM,
        title="Flatness can fail where the rank drops",
    ),
    Theorem(
        "varying-covariance",
        "A covariance that varies can curve an affine map, and a head that fills its hull.",
        _varying_covariance,
        hypotheses=["The covariance is exp(2u) times the identity."],
        source=OWN_CLAIM,
        title="A varying covariance curves flat maps",
    ),
    Theorem(
        "constant-gate",
        "A constant gate can curve a flat head that does not fill its hull.",
        _constant_gate,
        hypotheses=[UNIT_COVARIANCE, "The scale is 1, and each output has its own gate."],
        source=OWN_CLAIM,
        title="Even a constant gate can curve",
    ),
    Theorem(
        "collapsing-gate",
        "A map of full rank with as many outputs as coordinates can have a curved image under a gate that "
        "lowers its rank.",
        _collapsing_gate,
        hypotheses=[UNIT_COVARIANCE],
        source=OWN_CLAIM,
        title="A gate can collapse a square map onto a curved image",
    ),
)
