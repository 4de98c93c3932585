"""The Fisher-Rao geometry of the attention weights themselves."""

from __future__ import annotations

from typing import Any

import numpy as np
import sympy

from geomattn import ops
from geomattn.attention.head import Head
from geomattn.derive import Definition, Equation, Label, prose
from geomattn.geometry.general.manifold import general_manifold
from geomattn.geometry.manifold import Manifold
from geomattn.geometry.map_manifolds import weight_manifold
from geomattn.program.symbolic import symbolic_array
from geomattn.theorems.claims.all_sizes import WEIGHTS, K, V
from geomattn.theorems.claims.cases import OWN_CLAIM, TRIANGLE, check_curvature, u, v
from geomattn.theorems.claims.symbol_arrays import unknown_matrix
from geomattn.theorems.claims.worked_surface import Instances
from geomattn.theorems.proof import Proof
from geomattn.theorems.theorem import Theorem

_QUARTER = sympy.Rational(1, 4)


def _weights_of(keys: Any, scale: Any = 1, coordinates: Any = None) -> tuple[Head, Manifold]:
    count, size = np.shape(keys)
    head = Head(keys, np.eye(count), scale=scale)
    return head, weight_manifold(head, coordinates or sympy.symbols(f"q:{size}", real=True))


def _covariance(weights: Any, keys: Any) -> Any:
    centred = keys - weights @ keys
    return centred.T * weights @ centred


def _weights(proof: Proof, *, power: int = 2, curvature: Any = _QUARTER) -> None:
    scale = sympy.Symbol("s", real=True)
    any_keys = general_manifold(Head(K, V, scale="beta"), "d", of="weights")
    covariance = "C_ab = Σ_j a_j (K_ja − k_a)(K_jb − k_b)"
    proof.identity("g = scale² Cov(k)", any_keys.metric, f"β^{power} C_ab", where=[*WEIGHTS, covariance])

    def by_logits(logits: Any) -> Any:
        return ops.softmax(np.append(logits, 0))

    rows = symbolic_array("K", "p+1 d")
    proof.identity(
        "the weights depend on the logits less the last",
        general_manifold(Head(rows, symbolic_array("V", "p+1 m"), scale=scale), "d", of="weights").output,
        general_manifold(lambda q: by_logits(scale * (rows[:-1] - rows[-1]) @ q), "d", of="weights").output,
    )
    simplex = general_manifold(by_logits, "p", of="weights")
    sphere = f"({curvature}) (g_ac g_bd − g_ad g_bc)"
    proof.identity("K = 1/4 on every plane, in the chart of logits", simplex.riemann_lowered, sphere)
    _, manifold = _weights_of(unknown_matrix("k", 3, 2), scale)
    proof.equal(
        "K = 1/4 in the query's chart",
        manifold.gaussian_curvature,
        curvature,
        covers="3 symbolic keys",
        cross_check=True,
    )

    normal = proof.random.normal
    keys, factor, points = normal(size=(50, 8)), proof.random.uniform(0.2, 0.6), normal(size=(5, 8))
    head, manifold = _weights_of(keys, factor)
    expected = [factor**power * _covariance(weights, keys) for weights in head.weights(points)]
    proof.close("g = scale² Cov(k), for 50 keys", manifold.lambdify("metric")(points), expected)
    for count in (3, 6):
        _, manifold = _weights_of(normal(size=(count, count - 1)))
        sectional = manifold.lambdify("sectional_curvature", plane=normal(size=(2, count - 1)))
        proof.close(
            f"K = 1/4 on a random plane, for {count} keys",
            sectional(normal(size=(10, count - 1))),
            float(curvature),
        )

    head, surface = _weights_of(TRIANGLE, coordinates=(u, v))
    names = [Label(f"a_{i}") for i in (1, 2, 3)]
    metric = sympy.ImmutableMatrix(
        _covariance(np.array([1 - names[1] - names[2], *names[1:]]), np.array(TRIANGLE))
    )
    proof.explain(
        prose(
            r"With scale $s$ the weights are $a = \mathrm{softmax}(s \, k q)$, so "
            r"$\partial_b \log a_j = s (k_{jb} - \bar k_b)$, where $\bar k = \sum_j a_j k_j$. Their "
            r"Fisher-Rao metric is the covariance of these scores:"
        ),
        formula=r"g_{bc} = \sum_j a_j \, \partial_b \log a_j \, \partial_c \log a_j"
        r" = s^2 \sum_j a_j (k_{jb} - \bar k_b) (k_{jc} - \bar k_c)",
        link=prose("For the keys $(0, 0)$, $(1, 0)$ and $(0, 1)$, with $s = 1$ and $q = (u, v)$,"),
        equations=[
            *map(Definition, names, head.weights([u, v])),
            Equation(Label("g"), metric.applyfunc(sympy.factor), quantity=(surface, "metric", ())),
        ],
        heading="The metric",
    )
    product = sympy.Mul(*names)
    proof.explain(
        prose(
            r"The weights depend only on the $n - 1$ logits less the last, $s (k_j - k_n) \cdot q$. If the "
            r"$n$ keys are affinely independent and $s \neq 0$, this linear map of $q$ is onto, so those "
            "logits are a chart of the weights' image. That curvature does not depend on the chart is "
            r"cited, not computed. In the chart of logits, for every $n$, the weights have the curvature "
            "of a sphere of radius 2:"
        ),
        formula=r"R_{abcd} = \tfrac14 (g_{ac} g_{bd} - g_{ad} g_{bc})",
        link="For the three keys above,",
        equations=[
            Equation(Label(r"\det g"), product, quantity=(surface, "determinant", ())),
            Equation(Label("R_{uvuv}"), product / 4, quantity=(surface, "riemann_lowered", (0, 1, 0, 1))),
            Instances(surface)("K", "gaussian_curvature"),
        ],
        heading="Curvature",
    )


def _dependent_keys(proof: Proof, *, corner: Any = (1, 1)) -> None:
    head, surface = _weights_of([*TRIANGLE, corner], coordinates=(u, v))
    weights = head.weights([u, v])
    proof.equal("the weights factorise", weights[0] * weights[3], weights[1] * weights[2])
    check_curvature(proof, "K = 0", surface, 0)
    names, shown = [Label(f"a_{i}") for i in (1, 2, 3, 4)], Instances(surface)
    proof.explain(
        prose(
            "The keys are $(0, 0)$, $(1, 0)$, $(0, 1)$ and $(1, 1)$. The weights are those of two "
            "independent coins, one for each coordinate:"
        ),
        equations=[*map(Definition, names, weights), Equation(names[0] * names[3], names[1] * names[2])],
        heading="The weights",
    )
    proof.explain(
        "So the keys' covariance is diagonal, and each entry depends on its own coordinate alone. A product "
        "of two lines is flat:",
        formula=r"g = \mathrm{Cov}_a(k)",
        equations=[
            shown("g", "metric"),
            shown("R_{uvuv}", "riemann_lowered", 0, 1, 0, 1),
            shown("K", "gaussian_curvature"),
        ],
        heading="Curvature",
    )


THEOREMS = (
    Theorem(
        "weights",
        "The Fisher-Rao metric of a head's weights is the square of its scale times the covariance of its "
        "keys under those weights. With n ≥ 3 affinely independent keys and at rank n − 1, every "
        "sectional curvature is 1/4.",
        _weights,
        hypotheses=[
            "The keys are fixed, and the scores use the dot product.",
            "For the curvature, the metric has rank n − 1.",
        ],
        source="Classical: the weights form an exponential family inside the probability simplex.",
        title="The weights lie on a sphere",
        formula=[r"g = \mathrm{scale}^2 \, \mathrm{Cov}_a(k)", r"K = \tfrac14"],
    ),
    Theorem(
        "dependent-keys",
        "With affinely dependent keys the weights need not have curvature 1/4: on the four corners of a "
        "square they are flat.",
        _dependent_keys,
        hypotheses=["The scale is 1."],
        source=OWN_CLAIM,
        title="Dependent keys can have flat weights",
    ),
)
