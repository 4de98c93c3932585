"""Cumulants: what a covariance matrix misses, and how that curves a head."""

from __future__ import annotations

from typing import Any

import numpy as np
import sympy

from geomattn import moments as mo
from geomattn import ops
from geomattn.attention.head import Head
from geomattn.derive import Definition, Equation, Label, prose
from geomattn.geometry.map_manifolds import output_manifold
from geomattn.theorems.claims import distributions
from geomattn.theorems.claims.symbol_arrays import named, unknowns
from geomattn.theorems.proof import Proof
from geomattn.theorems.theorem import Theorem

u, v, s = sympy.symbols("u v s", real=True)
_UNGATED = "The head has fixed keys and values, and no gate."


def _derivatives(proof: Proof, *, gate: Any = None) -> None:
    keys, values, sizes = unknowns("k", 3, 2), unknowns("v", 3, 1), "3 keys in 2 dimensions"
    head = Head(keys, values, scale=s, gate=gate)
    logits = unknowns("z", 3)
    softmax, a = ops.softmax(logits), np.append(free := unknowns("a", 2), 1 - free.sum())
    proof.equal("the output is a mean", head([u, v]), ops.softmax(s * keys @ [u, v]) @ values, covers=sizes)
    proof.equal(
        "the softmax has its Jacobian",
        sympy.Matrix(softmax).jacobian(logits),
        np.diag(softmax) - np.outer(softmax, softmax),
        covers=sizes,
    )
    # By the chain rule, a derivative in the query then keeps polynomials in the weights.
    rates = s * (np.diag(a) - np.outer(a, a))[:2] @ keys

    def gradient(polynomials: Any) -> Any:
        return np.array(sympy.Matrix(polynomials).jacobian(free)) @ rates

    (slopes,), key, value = gradient(a @ values), keys - a @ keys, (values - a @ values)[:, 0]
    proof.equal("the Jacobian is a covariance", slopes, s * (a * value) @ key, covers=sizes)
    proof.equal(
        "the Hessian is a co-skewness", gradient(slopes), s**2 * (a * value * key.T) @ key, covers=sizes
    )
    proof.explain(
        prose("Write $\\bar k = \\sum_i a_i k_i$. Differentiate the softmax, and sum against the values."),
        formula=[
            r"\partial_b a_i = s\, a_i (k_{ib} - \bar k_b)",
            r"\partial_b y = s \sum_i a_i (v_i - y)(k_{ib} - \bar k_b) = s \operatorname{Cov}_a(V, K_b)",
        ],
        heading="The Jacobian",
    )
    proof.explain(
        prose(
            "Differentiate again. The derivatives of $y$ and $\\bar k$ multiply centred sums, which are 0. "
            "Only the derivative of the weights is left."
        ),
        formula=r"\partial_b \partial_c y = s^2 \sum_i a_i (v_i - y)(k_{ib} - \bar k_b)(k_{ic} - \bar k_c)",
        heading="The Hessian",
    )
    p, y = Label("p"), Label("y")
    variance, skewness = (sympy.factor(mo.cumulant([0, 1], order, weights=[1 - p, p])) for order in (2, 3))
    proof.explain(
        prose("With two keys, 0 and 1, that are also the values, these are a coin's cumulants."),
        equations=[
            Definition(p, 1 / (1 + sympy.exp(-s * u))),
            Definition(y, p),
            Equation(sympy.Derivative(y, u), s * variance),
            Equation(sympy.Derivative(y, u, 2), s**2 * skewness),
        ],
        heading="An example",
    )

    keys, values, query = (proof.random.uniform(-1, 1, size=shape) for shape in ((7, 2), (7, 3), 2))
    head, steps = Head(keys, values, gate=gate), 1e-4 * np.eye(2)

    def jacobian(queries: np.ndarray) -> np.ndarray:
        return (head(queries[..., None, :] + steps) - head(queries[..., None, :] - steps)).mT / 2e-4

    hessian = np.moveaxis(jacobian(query + steps) - jacobian(query - steps), 0, -1) / 2e-4
    proof.close("first differences", jacobian(query), mo.head_jacobian(keys, values, query), tolerance=1e-6)
    proof.close("second differences", hessian, mo.head_hessian(keys, values, query), tolerance=1e-6)


def _coskewness(proof: Proof, *, query: Any = (0, 0)) -> None:
    # After an isometry and a linear change of chart, every surface starts like this.
    cubic = unknowns("c", 3, 4) @ [u**3, u * u * v, u * v * v, v**3]
    taylor = np.array([u, v, 0]) + s * unknowns("h", 3, 3) @ [u * u, u * v, v * v] + cubic
    riemann = output_manifold(list(taylor), [u, v]).at([0, 0]).riemann[0, 1, 0, 1]
    proof.equal(
        "R is quadratic in the Hessian",
        riemann,
        s**2 * riemann.xreplace({s: 1}),
        covers="surfaces in 3 dimensions",
    )
    proof.explain(
        prose(
            "The second fundamental form is the normal part of $\\partial^2 y = s^2 \\kappa_3(V, K, K)$. "
            "By the Gauss equation the Riemann tensor is quadratic in it."
        ),
        formula=r"R_{abcd} = \langle \mathrm{II}_{ac}, \mathrm{II}_{bd} \rangle "
        r"- \langle \mathrm{II}_{ad}, \mathrm{II}_{bc} \rangle",
        heading="Curvature is quadratic in the co-skewness",
    )

    def mirrored(rows: Any) -> np.ndarray:
        return np.concatenate([rows, np.negative(rows)])

    keys, values = mirrored([[1, 0], [0, 1], [1, 1]]), mirrored(np.eye(3, dtype=int))
    manifold = output_manifold(Head(keys, values, scale=1), [u, v])
    curvature = manifold.at(query).gaussian_curvature
    skewness = mo.head_hessian(keys, values, query, scale="1")
    proof.equal("the example has no co-skewness at 0", skewness, 0, cross_check=True)
    proof.equal("its curvature is 0 there", curvature, 0, cross_check=True)
    proof.curved("it is curved elsewhere", manifold, cross_check=True)
    proof.explain(
        prose(
            "Let the pairs $(k_i, v_i)$ come with their negatives. At $q = 0$ the weights are equal, so "
            "every odd moment is 0, and so is the Gaussian curvature $K$. Elsewhere this head is curved."
        ),
        equations=[
            named("k", keys.T)[1],
            named("V", values.T)[1],
            Equation(
                Label("K"),
                curvature,
                at=dict(zip((u, v), query)),
                quantity=(manifold, "gaussian_curvature", ()),
            ),
        ],
        heading="An example, with one key or value to a column",
    )
    head = Head(mirrored(proof.random.normal(size=(5, 2))), mirrored(proof.random.normal(size=(5, 4))))
    proof.close(
        "K = 0 for a random such head", output_manifold(head, [u, v]).lambdify("gaussian_curvature")(query), 0
    )


def _xor(proof: Proof, *, leak: int = 0) -> None:
    points = mo.xor_points(exact=True)
    points[:, 2] += leak * points[:, 0]
    report, skewness = mo.independence(points), mo.coskewness(points)[0, 1, 2]
    proof.require("the variables are independent in pairs", report.pairwise)
    proof.require("they are not mutually independent", not report.mutual)
    proof.equal("the covariance is the identity", mo.covariance(points), sympy.eye(3))
    proof.equal("the co-skewness is 1", skewness, 1)
    X, points_are = named("X", points)
    proof.explain(
        prose(
            "The rows of $X$ are equally likely, and have mean 0. Any two columns show each pair of signs "
            "once, so they are independent. The product of a row is always 1, so that is the co-skewness."
        ),
        equations=[points_are, Equation(X.T * X, 4 * sympy.Matrix(mo.covariance(points)))],
        heading="The distribution",
    )

    head = Head(points[:, :2], points, scale=1)
    manifold, output = (
        output_manifold(head, [u, v]),
        [sympy.tanh(u), sympy.tanh(v), sympy.tanh(u) * sympy.tanh(v)],
    )
    law = -1 / (1 + sympy.tanh(u) ** 2 + sympy.tanh(v) ** 2) ** 2
    proof.equal("the head's image is a saddle", head([u, v]), output)
    proof.equal("K = −1 at q = 0", manifold.at([0, 0]).gaussian_curvature, -1)
    proof.explain(
        prose(
            "Take the rows as values, and their first two entries as keys. Under the weights the two signs "
            "stay independent, so the output $y$ lies on the saddle $y_3 = y_1 y_2$. At $q = 0$ the only "
            "second derivative is the co-skewness, and $K = -\\kappa_3^2 = -1$."
        ),
        equations=[
            Definition(Label("y"), output),
            Equation(Label("K"), law, quantity=(manifold, "gaussian_curvature", ())),
        ],
        heading="The head",
    )
    queries = proof.random.normal(size=(50, 2))
    expected = -1 / (1 + (np.tanh(queries) ** 2).sum(axis=-1)) ** 2
    proof.close("the formula for K", manifold.lambdify("gaussian_curvature")(queries), expected)


THEOREMS = (
    Theorem(
        "moments-derivatives",
        "Under a head's own weights, its Jacobian in the query is a covariance and its Hessian is a "
        "co-skewness, times the scale s and its square.",
        _derivatives,
        hypotheses=[_UNGATED],
        source="A classical property of exponential families.",
        title="A head's derivatives are cumulants",
        formula=r"\partial y = s \operatorname{Cov}_a(V, K), \qquad \partial^2 y = s^2 \kappa_3(V, K, K)",
    ),
    Theorem(
        "moments-coskewness",
        "A head's curvature is 0 at every query where the co-skewness of its values and keys is 0.",
        _coskewness,
        hypotheses=[
            _UNGATED,
            "The covariance of the output is constant.",
            "The metric is not degenerate there.",
        ],
        source="geomattn.",
        title="No co-skewness, no curvature",
    ),
    Theorem(
        "moments-xor",
        "For random signs x and y, the variables x, y and xy are pairwise independent, have no covariance, "
        "and have co-skewness 1. A head with these values and the keys (x, y) has Gaussian curvature −1 at "
        "q = 0.",
        _xor,
        hypotheses=["The scale is 1, and the covariance of the output is the identity."],
        source="The distribution is Bernstein's example; the head is geomattn's.",
        title="Bernstein's example is a saddle",
    ),
    *distributions.THEOREMS,
)
