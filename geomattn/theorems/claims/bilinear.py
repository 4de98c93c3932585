"""Attention scores as bilinear forms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy

from geomattn import bilinear as bl
from geomattn.attention.head import Head
from geomattn.derive import Equation, prose
from geomattn.theorems.claims.symbol_arrays import named, unknowns
from geomattn.theorems.proof import Proof
from geomattn.theorems.result import SETTLING_CASE
from geomattn.theorems.theorem import Theorem

_NOTES = "Standard linear algebra, in the notation of the attn_tensors notes on bilinear forms."


def _score(proof: Proof, *, scale: Any = None) -> None:
    form = bl.scaled_euclidean_metric(3, scale, exact=True)
    queries, keys = unknowns("q", 2, 3), unknowns("k", 2, 3)
    proof.equal(
        "the form gives the scaled dot products",
        bl.bilinear_form_batch(queries, keys, form),
        queries @ keys.T / sympy.sqrt(3),
        covers="3 dimensions",
    )
    worked = bl.worked_example((1, 2, 1), (2, 1, 0), form)
    proof.equal("the worked example gives 4/√3", worked.score, 4 / sympy.sqrt(3), covers=SETTLING_CASE)
    query, key, metric, lowered, terms, _ = (value for *_, value in worked.steps)
    (_, q_is), (k, k_is), (g, g_is) = named("q", query), named("k", key), named("g", metric)
    proof.explain(
        prose("Take $d = 3$, so that $g = \\delta/\\sqrt{3}$."),
        equations=[q_is, k_is, g_is],
        heading="The worked example",
    )
    proof.explain(
        "Lower the key's index.",
        formula="k_a = g_{ab} k^b",
        equations=[Equation(g * k, sympy.Matrix(lowered))],
    )
    proof.explain(
        prose("Multiply matching components and add them up. The sum is $4/\\sqrt{3}$."),
        formula="S = q^a k_a",
        equations=[Equation(sympy.Add(*terms, evaluate=False), worked.score, decimal=True)],
    )
    queries, keys = proof.random.normal(size=(2, 6, 16))
    scores = bl.bilinear_form_batch(queries, keys, bl.scaled_euclidean_metric(16, scale))
    proof.close("a head has these scores", Head(keys, keys).weights(queries), bl.attention_weights(scores))


def _indices(proof: Proof, *, inverse: Callable[[Any], Any] = bl.metric_inverse) -> None:
    entries, u, v = unknowns("g", 2, 2), unknowns("u", 2), unknowns("v", 2)
    form, sizes = np.triu(entries) + np.triu(entries, 1).T, "2 dimensions"
    lowered, raising = bl.flat(v, form), inverse(form)
    proof.equal(
        "the lowered vector measures g(u, v)", u @ lowered, bl.bilinear_form(u, v, form), covers=sizes
    )
    proof.equal("raising undoes lowering", bl.raise_index(lowered, raising), v, covers=sizes)
    (g, g_is), (vector, v_is) = named("g", form), named("v", v)
    proof.explain(
        prose("The covector $v^\\flat$ sends $u$ to $g(u, v)$, so its components are those of $gv$."),
        equations=[g_is, v_is, Equation(g * vector, sympy.Matrix(lowered))],
        heading="Lowering",
    )
    proof.explain(
        prose("If $gv = 0$ then $g(v, v) = 0$, so a metric has an inverse, and the inverse undoes $\\flat$."),
        formula=r"g^{ab} v_b = g^{ab} g_{bc} v^c = \delta^a_c v^c = v^a",
        equations=[Equation(g.inv(), sympy.Matrix(raising).applyfunc(sympy.factor))],
        heading="Raising",
    )
    form = bl.learned_metric(proof.random.normal(size=(20, 6, 6))) + np.eye(6)
    vectors = proof.random.normal(size=(20, 6))
    proof.close("the same in 6 dimensions", bl.raise_index(bl.flat(vectors, form), inverse(form)), vectors)


def _learned(proof: Proof, *, weights: Any = ((1, 2, 0), (0, 1, 1))) -> None:
    entries, vector = unknowns("w", 2, 3), unknowns("v", 3)
    proof.equal(
        "the quadratic form is a sum of squares",
        bl.quadratic_form(vector, bl.learned_metric(entries)),
        ((entries @ vector) ** 2).sum(),
        covers="2×3 matrices",
    )
    example, witness = sympy.Matrix(weights), sympy.Matrix([2, -1, 1])
    form = bl.learned_metric(example)
    proof.equal("the witness has length 0", bl.quadratic_form(witness, form), 0, cross_check=True)
    report = bl.validity_report(form)
    proof.require(
        "the example is only semi-definite", report.definiteness == "positive semi-definite", cross_check=True
    )
    (W, w_is), (v, v_is) = named("W", example), named("v", witness)
    proof.explain(
        prose("The form is symmetric, and is never negative. It is 0 exactly on the kernel of $W$."),
        formula=r"v^\top W^\top W v = \|Wv\|^2 \geq 0",
        heading="A sum of squares",
    )
    proof.explain(
        "A matrix with fewer rows than columns always has a kernel, and so a nonzero vector of length 0.",
        equations=[w_is, v_is, Equation(W.T * W, form), Equation(W * v, sympy.zeros(example.rows, 1))],
        heading="A form that is not a metric",
    )
    forms = bl.learned_metric(proof.random.normal(size=(20, *example.shape)))
    proof.close("a wide W gives the least eigenvalue 0", np.linalg.eigvalsh(forms)[:, 0], 0)


def _head_form(proof: Proof, *, size: int = 2) -> None:
    left, right, (x, y) = unknowns("a", 3, size), unknowns("b", 3, size), unknowns("x", 2, 3)
    form, sizes = bl.head_form(left, right), f"tokens of size 3, heads of size {size}"
    proof.equal(
        "the form gives the score", bl.bilinear_form(x, y, form), x @ left @ (y @ right), covers=sizes
    )
    proof.equal("the form is singular", np.cross(form[0], form[1]) @ form[2], 0, covers=sizes)
    queries, keys = sympy.Matrix([[1, 0], [0, 1], [1, 1]]), sympy.Matrix([[1, 2], [0, 1], [1, 0]])
    example = sympy.Matrix(bl.head_form(queries, keys))
    proof.require("the example is asymmetric", example != example.T, covers=SETTLING_CASE)
    (W_Q, queries_are), (W_K, keys_are) = named("W_Q", queries), named("W_K", keys)
    proof.explain(
        prose(
            "With $q = xW_Q$ and $k = yW_K$ the score is a form in the tokens. Its columns lie in the span "
            "of the $d$ columns of $W_Q$, so its rank is at most $d$."
        ),
        formula=r"q k^\top = x \, W_Q W_K^\top \, y^\top",
        heading="The rank",
    )
    proof.explain(
        prose(
            "Symmetry is a polynomial condition on the weights. It fails in this example, so it fails for "
            "almost all weights. It does hold if $W_Q = W_K$."
        ),
        equations=[queries_are, keys_are, Equation(W_Q * W_K.T, example)],
        heading="No symmetry",
    )
    forms = bl.head_form(*proof.random.normal(size=(2, 20, 3, size)))
    proof.close("the last singular value is 0", np.linalg.svdvals(forms)[:, -1], 0)


def _mercer(proof: Proof, *, signature: Any = (1, 1)) -> None:
    root, q, k, sizes = unknowns("w", 2, 2), unknowns("q", 2), unknowns("k", 2), "2 dimensions"
    score = bl.bilinear_form(q, k, root.T @ np.diag(signature) @ root)
    features = [np.kron(np.kron(root @ x, root @ x), root @ x) for x in (q, k)]
    proof.equal("the score is an inner product", score, (root @ q) @ (root @ k), covers=sizes)
    proof.equal("so is its cube", score**3, features[0] @ features[1], covers=sizes, cross_check=True)
    proof.explain(
        prose(
            "A symmetric semi-definite $g$ is $W^\\top W$ for some $W$. Then each power of the score is an "
            "inner product, so every Gram matrix is a sum of semi-definite ones."
        ),
        formula=r"e^{q^\top g k} = \sum_{n \geq 0} \frac{1}{n!} "
        r"\left\langle (Wq)^{\otimes n}, (Wk)^{\otimes n} \right\rangle",
        heading="The condition is sufficient",
    )

    form, points = unknowns("g", 2, 2), np.array([0 * q, q])
    gram, axes = (sympy.Matrix(bl.exponential_kernel(x, x, form)) for x in (points, np.eye(2)))
    determinant, ratio = sympy.exp(bl.quadratic_form(q, form)) - 1, sympy.exp(form[0, 1] - form[1, 0])
    proof.equal("a symmetric kernel needs a symmetric g", axes[0, 1] / axes[1, 0], ratio, covers=sizes)
    proof.equal("a negative g(q, q) gives a negative determinant", gram.det(), determinant, covers=sizes)
    G, gram_is = named("G", gram)
    proof.explain(
        prose(
            "On two basis vectors the kernel is $e^{g_{ab}}$, so it is symmetric only if $g$ is. The points "
            "0 and $q$ have a Gram matrix whose determinant is negative if $q^\\top g q < 0$."
        ),
        equations=[gram_is, Equation(sympy.Determinant(G), determinant)],
        heading="The condition is necessary",
    )
    roots, points = proof.random.normal(size=(10, 2, 2)) / 2, proof.random.uniform(-1, 1, size=(10, 12, 2))
    spectra = np.linalg.eigvalsh(bl.exponential_kernel(points, points, roots.mT @ np.diag(signature) @ roots))
    proof.close("no Gram matrix has a negative eigenvalue", np.minimum(spectra[:, 0] / spectra[:, -1], 0), 0)


THEOREMS = (
    Theorem(
        "bilinear-score",
        "Standard attention scores with the form g = δ/√d. For q = (1, 2, 1) and k = (2, 1, 0) the score is "
        "4/√3.",
        _score,
        source="The example is from the attn_tensors notes on bilinear forms.",
        title="A score is a bilinear form",
        formula=r"S^{ij} = Q^{ia} g_{ab} K^{jb}, \qquad g_{ab} = \delta_{ab} / \sqrt{d}",
    ),
    Theorem(
        "bilinear-indices",
        "A metric lowers an index, and its inverse raises it again.",
        _indices,
        hypotheses=["The form g is a metric: symmetric and positive definite."],
        source=_NOTES,
        title="Lowering and raising an index",
        formula=r"v_a = g_{ab} v^b, \qquad v^a = g^{ab} v_b, \qquad (v^\flat)^\sharp = v",
    ),
    Theorem(
        "bilinear-learned",
        "The form WᵀW is positive semi-definite. It is not a metric if the columns of W are dependent.",
        _learned,
        source=_NOTES,
        title="A learned form need not be a metric",
    ),
    Theorem(
        "bilinear-head-form",
        "The form that a head puts on its tokens is singular, and for almost all weights it is asymmetric.",
        _head_form,
        hypotheses=["The head's size d is less than the size D of a token."],
        source=_NOTES,
        title="A head's form is not a metric",
        formula=r"\operatorname{rank} W_Q W_K^\top \leq d < D",
    ),
    Theorem(
        "bilinear-mercer",
        "The exponential of the score is a Mercer kernel exactly when g is symmetric and positive "
        "semi-definite. So it is one for every metric.",
        _mercer,
        hypotheses=["Queries and keys range over the whole space."],
        source="A classical result on positive kernels.",
        title="When attention has a Mercer kernel",
        formula=r"\sum_{i, j} c_i c_j \, e^{x_i^\top g x_j} \geq 0 \quad \text{for all } x_i, c_i",
    ),
)
