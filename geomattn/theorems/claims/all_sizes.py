"""A head with any number of keys, coordinates and outputs: its derivatives, a weak gate, and its scale."""

from __future__ import annotations

from typing import Any

import numpy as np
import sympy

from geomattn import ops
from geomattn.attention.head import Head
from geomattn.derive import Definition, Equation, Label, prose
from geomattn.geometry.general.manifold import general_manifold
from geomattn.geometry.map_manifolds import output_manifold
from geomattn.indexed.written import Scope, substituted
from geomattn.program.symbolic import symbolic_array
from geomattn.theorems.claims.any_size import B, check_no_normal_part
from geomattn.theorems.claims.cases import ORIGIN, OWN_CLAIM, TRIANGLE, UNIT_COVARIANCE, gated_plane, u, v
from geomattn.theorems.proof import Proof
from geomattn.theorems.result import SETTLING_CASE
from geomattn.theorems.theorem import Theorem

K, V, W = symbolic_array("K", "N d"), symbolic_array("V", "N m"), symbolic_array("W", "m d")
# The statements' own definitions, which owe nothing to the names in a derived formula.
WEIGHTS = ["a_j = softmax_j(β Σ_a K_ja q_a)", "k_a = Σ_j a_j K_ja"]
_GATED = [
    *WEIGHTS,
    "y_i = Σ_j a_j V_ji",
    "s_i = σ(Σ_a W_ia q_a)",
    "C_ia = Σ_j a_j (V_ji − y_i)(K_ja − k_a)",
    "T_iab = Σ_j a_j (V_ji − y_i)(K_ja − k_a)(K_jb − k_b)",
]
_STEP = 1e-5


def _gated_derivatives(proof: Proof, *, strength: Any = 1, bend: int = 2) -> None:
    """``bend`` is the 2 in the sigmoid's second derivative."""
    general = general_manifold(Head(K, V, gate=W, gate_strength=strength, scale="beta"), "d")
    first = "s_i [β C_ia + (1 − s_i) W_ia y_i]"
    second = f"s_i [β^2 T_iab + β (1 − s_i)(W_ia C_ib + W_ib C_ia) + (1 − s_i)(1 − {bend} s_i) W_ia W_ib y_i]"
    proof.identity("the Jacobian", general.jacobian, first, where=_GATED)
    proof.identity("the second derivative", general.second_derivative, second, where=_GATED)
    proof.include(lambda: general.derivation(sections="map jacobian second-derivatives").steps)

    keys, values, gate, q = (proof.random.normal(size=shape) for shape in ((6, 3), (6, 5), (5, 3), 3))
    scale = proof.random.uniform(0.3, 1)
    a, s = ops.softmax(scale * keys @ q), ops.sigmoid(gate @ q)[:, None]
    y, centred = (a @ values)[:, None], keys - a @ keys
    C, T = (
        np.einsum(f"j,ji,ja,jb->{x}", a, values - y.T, centred, z)
        for x, z in (("ia", np.ones((6, 1))), ("iab", centred))
    )
    head = Head(keys, values, gate=gate, gate_strength=strength, scale=scale)
    jacobian = output_manifold(head, "u v w").lambdify("jacobian")
    proof.close("the Jacobian, for 6 keys", jacobian(q), s * (scale * C + (1 - s) * gate * y))
    mixed = ((1 - s) * gate)[:, :, None] * (scale * C + (1 - bend * s) * gate * y / 2)[:, None, :]
    slopes = (jacobian(q + _STEP * np.eye(3)) - jacobian(q - _STEP * np.eye(3))) / (2 * _STEP)
    expected = s[:, None] * (scale**2 * T + mixed + mixed.transpose(0, 2, 1))
    proof.close("the second derivative, by differences", np.moveaxis(slopes, 0, -1), expected, tolerance=1e-6)


def _weak_gate(proof: Proof, *, bend: int = 0, factor: int = 1) -> None:
    """``bend`` takes the head out of its hull, and ``factor`` multiplies the leading term."""
    general = general_manifold(Head(K, V, gate=W, gate_strength="alpha", scale="beta"), "d")
    proof.identity("μ = y + α f", general.output, "y_i + α (s_i − 1) y_i", where=_GATED)
    check_no_normal_part(proof, "at α = 0", B, bend=bend)
    # Along any two directions: the map has J = A + α B, and the second derivative A γ + α h.
    normal_part = "{0}_i − Σ_{{a b l}} {1}_ia inverse({2})[a, b] {1}_lb {0}_l"
    proof.identity(
        "∂II/∂α = P at α = 0",
        f"∂_alpha ({normal_part.format('H', 'J', 'g')})",
        normal_part.format("F", "J", "g"),
        where=[
            "J_ia = A_ia + α B_ia",
            "H_i = Σ_a A_ia γ_a + α h_i",
            "g_ab = Σ_i J_ia J_ib",
            "F_i = h_i − Σ_a B_ia γ_a",
        ],
        at={"alpha": 0},
        **{"A": "m d", "B": "m d", "h": "m", "gamma": "d"},  # type: ignore[arg-type]
    )
    ungated: dict[str, Any] = {"R": general.riemann_lowered, "at": {"alpha": 0}, "assuming": "II_abi = 0"}
    proof.identity("R = 0 at α = 0", "R_abcd", 0, **ungated)
    proof.identity("∂R/∂α = 0 at α = 0", "∂_alpha R_abcd", 0, **ungated)
    leading = f"{2 * factor} Σ_i (P_aci P_bdi − P_adi P_bci)"
    proof.identity(
        "the term in α²", "∂_alpha ∂_alpha R_abcd", leading, where="P_abi = ∂_alpha II_abi", **ungated
    )

    alpha = sympy.Symbol("alpha", real=True)
    plane = gated_plane(strength=alpha).at([0, 0])
    series = plane.series("gaussian_curvature", alpha, order=4).removeO()
    proof.equal("the gated plane starts at α³/72", series, alpha**3 / 72, covers=SETTLING_CASE)
    _check_leading_term(proof, bend, factor)

    proof.explain(
        prose(
            r"At strength $\alpha$ the output is $\mu = y + \alpha f$, where $y$ is the ungated head, "
            r"$s = \sigma(W q)$ and "
            r"$f_i = (s_i - 1) y_i$. As $y$ fills its hull, it is $c + B \phi$ for a chart $\phi$, as in the "
            r"theorem hull. So its second derivative is tangent, and $\mathrm{II} = 0$ at $\alpha = 0$:"
        ),
        formula=r"\partial_a \partial_b y = \sum_c \Gamma^c{}_{ab} \, \partial_c y",
        heading="Without the gate",
    )
    proof.explain(
        prose(
            r"Let $\Gamma$ stay that of $y$, and let $\perp$ mark the part of a vector that is normal to "
            r"$y$. Differentiating the normal part of $\partial_a \partial_b \mu$ in $\alpha$ gives"
        ),
        formula=[
            r"\mathrm{II}_{ab} = \alpha P_{ab} + O(\alpha^2)",
            r"P_{ab} = \Bigl(\partial_a \partial_b f - \sum_c \Gamma^c{}_{ab} \, \partial_c f\Bigr)^\perp",
        ],
        heading="The leading term",
    )
    proof.explain(
        prose(
            r"The Gauss equation is quadratic in $\mathrm{II}$. So $R_{abcd}$ and its derivative in $\alpha$ "
            r"vanish at $\alpha = 0$, and its second derivative is twice the sum in the statement. Taylor's "
            r"theorem, which is cited, gives the remainder, since $R_{abcd}$ is smooth where $\det g \neq 0$."
        )
    )
    curvature = Label("K")
    proof.explain(
        prose(
            r"The plane $y = (u, v, 1 + u + v)$ fills its hull too. Gate it by $\sigma(u, v, u - v)$. At the "
            r"origin its Gaussian curvature has no term in $\alpha^2$, and starts at $\alpha^3 / 72$:"
        ),
        equations=[
            Definition(
                curvature,
                plane.gaussian_curvature,
                at=ORIGIN,
                quantity=(gated_plane(strength=alpha), "gaussian_curvature", ()),
            ),
            *(
                Equation(
                    sympy.Derivative(curvature, (alpha, k)),
                    series.diff(alpha, k).subs(alpha, 0),
                    at={alpha: 0},
                )
                for k in (2, 3)
            ),
        ],
        heading="It can vanish",
    )


def _check_leading_term(proof: Proof, bend: int, factor: int) -> None:
    """In floats, on a random head. ``bend`` adds a key to the four that three coordinates fill."""
    count, point = 4 + bend, proof.random.normal(size=3) / 4
    keys = np.eye(count, 3) + proof.random.normal(size=(count, 3)) / 5
    values, gate = proof.random.normal(size=(count, 8)), proof.random.normal(size=(8, 3))
    head = Head(keys, values, gate=gate, gate_strength="alpha", scale=1)
    ungated, weak, opposite = (output_manifold(head, "u v w").subs({"alpha": x}) for x in (0, _STEP, -_STEP))
    J, Gamma = (ungated.lambdify(name)(point) for name in ("jacobian", "christoffel"))
    change = output_manifold(lambda q: (ops.sigmoid(gate @ q) - 1) * Head(keys, values, scale=1)(q), "u v w")
    slope, steps = change.lambdify("jacobian"), _STEP * np.eye(3)
    second = (slope(point + steps) - slope(point - steps)).transpose(0, 2, 1) / (2 * _STEP)
    P = (second - np.einsum("cab,ic->abi", Gamma, slope(point))) @ (np.eye(8) - J @ np.linalg.pinv(J))
    product = np.einsum("aci,bdi->abcd", P, P)
    expected = factor * (product - product.transpose(0, 1, 3, 2))
    mean = sum(x.lambdify("riemann_lowered")(point) for x in (weak, opposite)) / (2 * _STEP**2)
    proof.close("the term in α², for 4 keys", mean, expected, tolerance=1e-4)


def _temperature(proof: Proof, *, gate: int = 0) -> None:
    """``gate`` adds one, whose logits do not follow the scale."""
    scaled, unit = (
        general_manifold(Head(K, V, scale=scale, gate=W if gate else None), "d") for scale in ("beta", 1)
    )
    for name in ("output", "scalar_curvature"):
        scope = Scope()
        moved = substituted(scope, scope.read(unit.formula(name)), {"q": "beta q_a"})
        proof.identity(f"the {name.replace('_', ' ')} at scale β is that at βq", scaled.formula(name), moved)
    weights = general_manifold(Head(K, V, scale=1), "d", of="weights").output
    proof.identity("the weights at q = 0 are uniform", weights, "1/N", at={"q": 0})

    beta = sympy.Symbol("beta", real=True)
    square = output_manifold(Head([*TRIANGLE, (1, 1)], np.eye(4, 3), scale=beta), [u, v])
    uniform = square.subs({beta: 1}).at([0, 0]).scalar_curvature
    limit = square.limit("scalar_curvature", beta, 0)
    proof.equal("four keys: the limit is R at uniform weights", limit, uniform, covers=SETTLING_CASE)
    proof.equal("four keys: that is −8", uniform, -8, covers=SETTLING_CASE)

    keys, values, rows, points = (proof.random.normal(size=x) for x in ((7, 3), (7, 5), (5, 3), (10, 3)))
    factor = proof.random.uniform(0.2, 0.6)
    at_scale, at_one = (
        output_manifold(Head(keys, values, scale=x, gate=rows if gate else None), "u v w").lambdify(
            "scalar_curvature"
        )
        for x in (factor, 1)
    )
    proof.close("the scalar curvature, for 7 keys", at_scale(points), at_one(factor * points))

    proof.explain(
        prose(
            r"The scale and the query enter only through the logits $\beta K q$. So for $\beta \neq 0$ the "
            r"head is the one of scale 1, in the chart $\beta q$. The formulas for all sizes confirm that "
            "the factors cancel in the scalar curvature:"
        ),
        formula=[r"\mu_\beta(q) = \mu_1(\beta q)", r"R_\beta(q) = R_1(\beta q)"],
        heading="A change of chart",
    )
    curvature = Label(r"R_\beta")
    proof.explain(
        prose(
            r"At $q = 0$ every weight is $1/N$. If the metric at scale 1 has an inverse there, then $R_1$ is "
            r"continuous there, a step that is cited, and $R_\beta(q)$ tends to $R_1(0)$ for every $q$."
        ),
        formula=r"\lim_{\beta \to 0} R_\beta(q) = R_1(0)",
        link=prose(
            "The limit need not be zero. With the corners of the unit square as keys, and the three unit "
            "vectors and 0 as values,"
        ),
        equations=[Equation(curvature, uniform, at=ORIGIN, quantity=(square, "scalar_curvature", ()))],
        heading="High temperature",
    )


_HEAD = "The keys K and values V are fixed, and the weights are softmax(β K q)."

THEOREMS = (
    Theorem(
        "gated-derivatives",
        "For any numbers of keys, coordinates and outputs, a gated head's first and second derivatives are "
        "these. C and T are the covariance and the third cumulant of values and keys under the weights.",
        _gated_derivatives,
        hypotheses=[_HEAD, "The output is the weighted sum y, times the gate s = σ(W q) entry by entry."],
        source=OWN_CLAIM,
        title="The derivatives of a gated head",
        formula=[
            r"\partial_a \mu_i = s_i \left(\beta C_{ia} + (1 - s_i) W_{ia} y_i\right)",
            r"\partial_a \partial_b \mu_i = s_i \left(\beta^2 T_{iab} + \beta (1 - s_i) (W_{ia} C_{ib} + "
            r"W_{ib} C_{ia}) + (1 - s_i) (1 - 2 s_i) W_{ia} W_{ib} y_i\right)",
        ],
    ),
    Theorem(
        "weak-gate",
        "On a head that fills its hull, a gate of strength α gives curvature of order α² at every regular "
        "point. P is the normal part of the covariant second derivative of what the gate adds. The leading "
        "term can vanish: the gated plane starts at α³ at the origin.",
        _weak_gate,
        hypotheses=[
            UNIT_COVARIANCE,
            _HEAD,
            "At the point, the ungated head has full rank, and that is the dimension of its values' hull.",
        ],
        source=OWN_CLAIM,
        title="A weak gate curves at second order",
        formula=r"R_{abcd} = \alpha^2 \sum_i (P_{aci} P_{bdi} - P_{adi} P_{bci}) + O(\alpha^3)",
    ),
    Theorem(
        "temperature",
        "Without a gate, the scale β is a change of chart. So as β tends to 0, the scalar curvature tends "
        "to that at uniform weights, which need not be zero.",
        _temperature,
        hypotheses=[
            UNIT_COVARIANCE,
            _HEAD,
            "β is not 0. For the limit, the metric at scale 1 has an inverse at q = 0.",
        ],
        source=OWN_CLAIM,
        title="Temperature is a change of chart",
        formula=r"R_\beta(q) = R_1(\beta q)",
    ),
)
