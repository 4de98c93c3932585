"""Information geometry: the dually flat connections of exponential families, and the metric inside KL."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy

from geomattn import families
from geomattn.derive import Definition, Equation, Label, prose
from geomattn.families import Family, fisher_rao
from geomattn.theorems.proof import Proof
from geomattn.theorems.theorem import Theorem

_SOURCE = "A classical result of information geometry; the computation is geomattn's."
_STEP = 1e-3


def _any_exponential(dimension: int) -> Family:
    theta = sympy.symbols(f"theta_1:{dimension + 1}", real=True)
    return fisher_rao(sympy.Function("psi")(*theta), theta, log_partition=True)


def _dually_flat(proof: Proof, *, alpha: Any = 1, example: Callable[[], Family] = families.gamma) -> None:
    a = sympy.Symbol("alpha", real=True)
    surface, solid = _any_exponential(2), _any_exponential(3)
    scaled = (1 - a**2) * np.asarray(surface.riemann)
    proof.equal(
        "any ψ: the factor is 1 − α²", surface.alpha_connection(a).riemann, scaled, covers="2 coordinates"
    )
    for value in (alpha, -alpha):
        proof.equal(
            f"any ψ: flat at α = {value}", solid.alpha_connection(value).riemann, 0, covers="3 coordinates"
        )
    proof.explain(
        prose(
            r"In natural coordinates $\log p = \theta \cdot t(x) + h(x) - \psi(\theta)$, so the scores are "
            r"$t_a - \partial_a \psi$ and their cumulants are the derivatives of $\psi$."
        ),
        formula=[
            r"g_{ab} = \partial_a \partial_b \psi, \qquad T_{abc} = \partial_a \partial_b \partial_c \psi",
            r"\Gamma^{(\alpha)}_{abc} = \Gamma_{abc} - \frac{\alpha}{2} T_{abc} "
            r"= \frac{1 - \alpha}{2} T_{abc}",
        ],
        heading="Natural coordinates",
    )
    proof.explain(
        prose(
            r"The fourth derivatives of $\psi$ cancel in the curvature, and what is left is quadratic in "
            r"$T$. It vanishes at $\alpha = \pm 1$. The checks compute it with $\psi$ an undefined function."
        ),
        formula=r"R^{(\alpha)}_{abcd} = \frac{1 - \alpha^2}{4} g^{ef} (T_{ade} T_{bcf} - T_{ace} T_{bdf})",
    )

    family = example()
    curvature, base = family.alpha_connection(a).gaussian_curvature, family.gaussian_curvature
    proof.equal(
        "the example has (1 − α²) times its curvature", curvature, (1 - a**2) * base, cross_check=True
    )
    proof.curved("the example is curved at α = 0", family, cross_check=True)
    k, k_alpha = Label("K"), Label(r"K^{(\alpha)}")
    proof.explain(
        "Flatness does not depend on the chart. The gamma family is given here by its density, in shape and "
        "scale, which are not natural coordinates.",
        equations=[
            Definition(k, base, quantity=(family, "gaussian_curvature", ())),
            Definition(k_alpha, curvature),
            Equation(k_alpha, (1 - a**2) * k),
        ],
        heading="An example",
    )
    points = proof.random.uniform(0.5, 4, size=(2, 2))
    estimates = [
        family.estimate("riemann", x, alpha=value).value for x, value in zip(points, (alpha, -alpha))
    ]
    proof.close("the example is flat by quadrature", estimates, 0, tolerance=1e-5)


def _kl_hessian(proof: Proof, *, symmetrised: bool = False) -> None:
    def divergence(compute: Callable[[Any, Any], Any], p: Any, q: Any) -> Any:
        return compute(p, q) + (compute(q, p) if symmetrised else 0)

    def check(name: str, family: Family, **scope: Any) -> tuple[sympy.Expr, sympy.Matrix, dict[Any, Any]]:
        x = family.coordinates
        y = [sympy.Symbol(f"{symbol}_q", **symbol.assumptions0) for symbol in x]
        kl, diagonal = divergence(family.kl_divergence, x, y), dict(zip(y, x))
        hessian = sympy.hessian(kl, y)
        slopes = [kl.diff(symbol).subs(diagonal) for symbol in y]
        proof.equal(f"{name}: KL is stationary at p = q", slopes, 0, **scope)
        proof.equal(f"{name}: its Hessian is g", hessian.subs(diagonal).tolist(), family.metric, **scope)
        return kl, hessian, diagonal

    u, v = sympy.symbols("u v", real=True)
    masses = [sympy.Function(f"p_{i}")(u, v) for i in (1, 2, 3)]
    check(
        "any finite family",
        fisher_rao([*masses, 1 - sum(masses)], [u, v]),
        covers="4 outcomes, 2 coordinates",
    )
    proof.explain(
        prose(
            r"Write $\ell = \log p$, and $D(\theta')$ for the divergence from $\theta$ to $\theta'$. "
            r"Differentiating $\int p = 1$ once and twice gives"
        ),
        formula=r"\mathbb{E}[\partial_a \ell] = 0, \qquad "
        r"\mathbb{E}[\partial_a \partial_b \ell] + \mathbb{E}[\partial_a \ell \; \partial_b \ell] = 0",
        heading="Any family",
    )
    proof.explain(
        prose(
            r"Only the second term of $D = \mathbb{E}[\ell - \ell']$ holds $\theta'$. At $\theta' = \theta$,"
        ),
        formula=r"\partial'_a D = -\mathbb{E}[\partial_a \ell] = 0, \qquad "
        r"\partial'_a \partial'_b D = -\mathbb{E}[\partial_a \partial_b \ell] = g_{ab}",
    )

    for name, make in (("gamma", families.gamma), ("Cauchy", families.cauchy)):
        check(name, make(), cross_check=True)
    normal = families.normal()
    (kl, hessian, diagonal), d, h, g = check("normal", normal, cross_check=True), *map(Label, "DHg")
    proof.explain(
        prose("In the normal family, mark the second point with $q$, and let $H$ be the Hessian there."),
        equations=[Definition(d, kl), Definition(h, hessian)],
        heading="An example",
    )
    proof.explain(
        "Where the two points meet, it is the metric that the scores give.",
        equations=[
            Definition(g, normal.metric.tolist(), quantity=(normal, "metric", ())),
            Equation(h, g, at=diagonal),
        ],
    )

    logistic = families.logistic()
    points, steps = proof.random.uniform(0.5, 3, size=(5, 2)), proof.random.normal(size=(5, 2))

    def estimated(p: Any, q: Any) -> float:
        return logistic.estimate("kl_divergence", p, to=q).value

    steps *= _STEP / np.linalg.norm(steps, axis=1, keepdims=True)
    bends = [divergence(estimated, x, x + h) + divergence(estimated, x, x - h) for x, h in zip(points, steps)]
    lengths = np.einsum("ka,kab,kb->k", steps, logistic.lambdify("metric")(points), steps)
    proof.close("logistic: second differences of KL by quadrature", bends / lengths, 1, tolerance=1e-4)


THEOREMS = (
    Theorem(
        "exponential-flat",
        "An exponential family is flat under the α-connections at α = 1 and α = −1.",
        _dually_flat,
        hypotheses=[
            "The family is full: it has as many coordinates as independent sufficient statistics.",
            "The log-partition function ψ is smooth, with an invertible Hessian.",
        ],
        source=_SOURCE,
        title="Exponential families are dually flat",
        formula=r"R^{(\alpha)} = (1 - \alpha^2) R^{(0)}",
    ),
    Theorem(
        "kl-hessian",
        "The Fisher-Rao metric is the Hessian of the Kullback-Leibler divergence where its two points meet.",
        _kl_hessian,
        hypotheses=[
            "The support is fixed, and the density is positive on it.",
            "The density can be differentiated twice under its integral.",
        ],
        source=_SOURCE,
        title="The metric is the Hessian of KL",
        formula=r"\mathrm{KL}(p_\theta \,\|\, p_{\theta + \delta}) = "
        r"\tfrac12 g_{ab} \delta^a \delta^b + o(\|\delta\|^2)",
    ),
)
