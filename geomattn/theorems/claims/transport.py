"""Transport between the frames of tokens, RoPE as its special case, and metric gating."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy
from scipy.linalg import expm
from scipy.special import expit, softmax

from geomattn.attention import transport as tr
from geomattn.derive import Equation, prose
from geomattn.theorems.claims import pateso
from geomattn.theorems.claims.pateso import RIEMANNFORMER
from geomattn.theorems.claims.symbol_arrays import named, unknowns
from geomattn.theorems.proof import Proof
from geomattn.theorems.result import ALL_SIZES
from geomattn.theorems.theorem import Theorem

_FRAMES = "Each frame T is invertible, and the token's metric is the inverse of T Tᵀ."
_SIZE = sympy.Symbol("d", positive=True, integer=True)


def _matrices(letter: str) -> list[sympy.MatrixSymbol]:
    """Three square matrices of any one size."""
    return [sympy.MatrixSymbol(f"{letter}_{index}", _SIZE, _SIZE) for index in range(3)]


def _random_frames(proof: Proof, count: int) -> np.ndarray:
    """Of size 4, and diagonally dominant, so far from singular."""
    return 3 * np.eye(4) + proof.random.uniform(-0.5, 0.5, size=(count, 4, 4))


def _random_generators(proof: Proof, count: int) -> np.ndarray:
    entries = proof.random.normal(size=(count, 4, 4))
    return entries - entries.mT


def _flat(proof: Proof, *, transport: Callable[[Any, Any], Any] = tr.frame_transport) -> None:
    frames = _matrices("T")
    metrics, edges = (
        [(T * T.T).inv() for T in frames],
        [frames[(n + 1) % 3] * frames[n].inv() for n in range(3)],
    )
    proof.equal("lengths are kept", edges[0].T * metrics[1] * edges[0], metrics[0], covers=ALL_SIZES)
    # By induction on its steps, any path then gives the transport between its ends.
    proof.equal("two steps make one", edges[1] * edges[0], frames[2] * frames[0].inv(), covers=ALL_SIZES)
    proof.equal(
        "a triangle has no holonomy", sympy.MatMul(*edges[::-1]), sympy.Identity(_SIZE), covers=ALL_SIZES
    )
    source, target = unknowns("s", 2, 2), unknowns("t", 2, 2)
    carried = transport(source, target)
    proof.equal(
        "the computed transport keeps lengths",
        carried.T @ tr.frame_metric(target) @ carried,
        tr.frame_metric(source),
        covers="2 dimensions",
        cross_check=True,
    )
    proof.explain(
        prose(
            "The columns of a frame are orthonormal in its metric, and $P$ sends the columns of $T_n$ to "
            "those of $T_m$. Along a path each inner frame meets its own inverse, so only the ends matter."
        ),
        formula=[
            r"P^\top M_m P = T_n^{-\top} T_m^\top \, T_m^{-\top} T_m^{-1} \, T_m T_n^{-1} = M_n",
            r"P_{m \to l} P_{n \to m} = T_l T_m^{-1} T_m T_n^{-1} = P_{n \to l}",
        ],
        heading="Lengths and loops",
    )
    source, target = sympy.Matrix([[1, 1], [0, 1]]), sympy.Matrix([[2, 0], [1, 1]])
    (T_n, n_is), (T_m, m_is) = named("T_n", source), named("T_m", target)
    (M, metric_is), (P, p_is) = named("M_m", tr.frame_metric(target)), named("P", transport(source, target))
    proof.explain(
        "With these frames the transport is no rotation, yet it carries one metric to the other.",
        equations=[
            n_is,
            m_is,
            metric_is,
            p_is,
            Equation(P * T_n, T_m),
            Equation(P.T * M * P, sympy.Matrix(tr.frame_metric(source))),
        ],
        heading="An example",
    )
    loop = _random_frames(proof, 7)
    carried, lengths = transport(loop[:-1], loop[1:]), tr.frame_metric(loop)
    proof.close("lengths in 4 dimensions", carried.mT @ lengths[1:] @ carried, lengths[:-1])
    proof.close(
        "a loop of 7 tokens", tr.holonomy(lambda n, m: transport(loop[n], loop[m]), range(7)), np.eye(4)
    )


def _rope(proof: Proof, *, exponent: Any = -sympy.S.Half) -> None:
    (m, n, theta), (s_m, s_n) = sympy.symbols("m n theta", real=True), sympy.symbols("s_m s_n", positive=True)
    generator, q, k, sizes = (
        np.array([[0, theta], [-theta, 0]]),
        unknowns("q", 2),
        unknowns("k", 2),
        "a block of size 2",
    )
    target, source = (
        scale**exponent * tr.rotation(generator, place) for scale, place in ((s_m, m), (s_n, n))
    )
    relative = tr.rotation(generator, m - n)
    score = tr.frame_score(q, k, source=source, target=target)
    proof.equal("the score sees only m − n", score, sympy.sqrt(s_m * s_n) * q @ relative @ k, covers=sizes)
    turned = [np.array(sympy.rot_ccw_axis3(place * theta)[:2, :2]) @ x for place, x in ((m, q), (n, k))]
    proof.equal(
        "at s = 1 it is RoPE's", score.xreplace({s_m: 1, s_n: 1}), turned[0] @ turned[1], covers=sizes
    )
    proof.explain(
        prose(
            "The score is the dot product of the components in the two frames. Since $X$ is skew, "
            "$\\exp(-mX)^\\top = \\exp(mX)$, and the two exponentials combine."
        ),
        formula=r"q^\top M_m P k = (T_m^{-1} q)^\top (T_n^{-1} k) = \sqrt{s_m s_n}\; q^\top e^{mX} e^{-nX} k",
        heading="Relative position",
    )
    (R_m, m_is), (R_n, n_is) = (named(f"R_{place}", tr.rotation(generator, -place)) for place in (m, n))
    proof.explain(
        prose(
            "In some orthonormal basis a skew matrix splits into blocks like this $X$, and zeros. On a "
            "block, $R_m = \\exp(-mX)$ turns by $m\\theta$. That is what RoPE does to each pair of "
            "coordinates."
        ),
        equations=[named("X", generator)[1], m_is, n_is, Equation(R_m.T * R_n, sympy.Matrix(relative))],
        heading="RoPE",
    )

    (dense,), scales, (q, k) = (
        _random_generators(proof, 1),
        proof.random.uniform(0.5, 2, size=6),
        proof.random.normal(size=(2, 6, 4)),
    )
    frames = scales[:, None, None] ** float(exponent) * expm(np.arange(6)[:, None, None] * dense)
    expected = [np.sqrt(scales[i] * scales[0]) * q[i] @ expm(i * dense) @ k[0] for i in range(6)]
    proof.close(
        "a dense generator of size 4", tr.frame_score(q, k[0], source=frames[0], target=frames), expected
    )
    tokens, weights = proof.random.normal(size=(6, 8)), proof.random.normal(size=(3, 8, 8)) / 3
    phases = np.exp(1j * np.outer(np.arange(6), 10000 ** (-np.arange(4) / 4)))
    q, k = ((x[:, :4] + 1j * x[:, 4:]) * phases for x in tokens @ weights[:2])
    expected = softmax((q @ k.conj().T).real / np.sqrt(8), axis=-1)
    proof.close(
        "a head against complex RoPE", tr.TransportHead(*weights, transport="rope").pattern(tokens), expected
    )


def _sandwich(proof: Proof, *, order: int = 1) -> None:
    frames, turns = _matrices("T"), _matrices("U")
    edges = [frames[(n + 1) % 3] * turns[n] * frames[n].inv() for n in range(3)]
    pulled = (edges[0].T * (frames[1] * frames[1].T).inv() * edges[0]).doit()
    rotated = (frames[0].inv().T * turns[0].T * turns[0] * frames[0].inv()).doit()
    proof.equal("lengths are kept if U is orthogonal", pulled, rotated, covers=ALL_SIZES)
    conjugate = frames[0] * sympy.MatMul(*turns[::-order]) * frames[0].inv()
    proof.equal("a triangle gives a conjugate", sympy.MatMul(*edges[::-1]), conjugate, covers=ALL_SIZES)
    turn = tr.rotation([[0, -1], [1, 0]], "t")  # Every skew matrix splits into multiples of this block.
    proof.equal(
        "the exponential of a skew matrix is orthogonal",
        turn.T @ turn,
        sympy.eye(2),
        covers="a block of size 2",
    )
    proof.explain(
        prose(
            "$U = \\exp(\\Omega)$ is orthogonal, because $U^\\top = \\exp(-\\Omega)$. Around a loop each "
            "inner frame meets its own inverse, and only the frame at the start is left."
        ),
        formula=[
            r"P^\top M_m P = T_n^{-\top} U^\top U T_n^{-1} = M_n",
            r"P_{2 \to 0} P_{1 \to 2} P_{0 \to 1} = T_0 \, U_{2 \to 0} U_{1 \to 2} U_{0 \to 1} \, T_0^{-1}",
        ],
        heading="Lengths and loops",
    )
    pair, angles = [sympy.Matrix([[1, 1], [0, 1]]), sympy.Matrix([[2, 0], [1, 1]])], [sympy.pi / 2, 0]
    legs = [
        tr.frame_transport(pair[n], pair[1 - n], generator=[[0, -angles[n]], [angles[n], 0]]) for n in (0, 1)
    ]
    (T, t_is), (U, u_is) = named("T_0", pair[0]), named("U", [[0, -1], [1, 0]])
    (there, there_is), (back, back_is) = named("P_01", legs[0]), named("P_10", legs[1])
    proof.explain(
        prose("Go to a second token with a quarter turn $U$, and come back with none."),
        equations=[
            t_is,
            named("T_1", pair[1])[1],
            u_is,
            there_is,
            back_is,
            Equation(back * there, T * U * T.inv()),
        ],
        heading="An example",
    )

    loop, generators = _random_frames(proof, 5), _random_generators(proof, 5)
    carried, lengths = (
        tr.frame_transport(loop, np.roll(loop, -1, axis=0), generator=generators),
        tr.frame_metric(loop),
    )
    proof.close("lengths in 4 dimensions", carried.mT @ np.roll(lengths, -1, axis=0) @ carried, lengths)
    expected = loop[0] @ np.linalg.multi_dot(expm(generators)[::-order]) @ np.linalg.inv(loop[0])
    proof.close("a loop of 5 tokens", tr.holonomy(lambda n, _: carried[n], range(5)), expected)


def _gating(proof: Proof, *, diagonal: int = 0) -> None:
    tokens, projection, sizes = unknowns("x", 3, 1), unknowns("w", 1), "3 tokens"
    factors = tr.metric_gating(tokens, projection) + diagonal * np.eye(3, dtype=int)
    proof.equal(
        "the matrix has rank one", factors * factors[0, 0], np.outer(factors[0], factors[0]), covers=sizes
    )
    s, q, k = unknowns("s", 3), unknowns("q", 2), unknowns("k", 2)
    target, source = (np.eye(2, dtype=int) / gate for gate in s[:2])
    score = tr.frame_score(q, k, source=source, target=target)
    proof.equal("the frames I/s give the gated score", score, s[0] * s[1] * q @ k, covers="2 dimensions")
    proof.equal(
        "their metric is s² I", tr.frame_metric(target), s[0] ** 2 * sympy.eye(2), covers="2 dimensions"
    )
    (g, g_is), (v, v_is) = named("g", np.outer(s, s)), named("v", [s[1], -s[0], 0])
    proof.explain(
        prose(
            "The matrix is $ss^\\top$. Every vector at right angles to $s$ has length 0 in it, so it is no "
            "metric on the tokens."
        ),
        equations=[g_is, v_is, Equation(g * v, sympy.zeros(3, 1))],
        heading="Rank one",
    )
    proof.explain(
        prose(
            "Give token $i$ the frame $I/s_i$. Its metric is conformal to the identity, and flat transport "
            "gives the gated score."
        ),
        formula=r"M_i = s_i^2 I, \qquad q^\top M_i P_{j \to i} k = s_i s_j \, q^\top k",
        heading="A factor for each token",
    )
    tokens, projection, weights = (
        proof.random.uniform(-1, 1, size=shape) for shape in ((6, 3), 3, (3, 3, 3))
    )
    factors = tr.metric_gating(tokens, projection) + diagonal * np.eye(6)
    proof.close("all singular values but one are 0", np.linalg.svdvals(factors)[1:], 0)
    gated = tr.TransportHead(*weights, metric_gate=projection).pattern(tokens)
    framed = tr.TransportHead(*weights).pattern(tokens, frames=1 / expit(tokens @ projection))
    expected = softmax(factors * (tokens @ weights[0] @ weights[1].T @ tokens.T) / np.sqrt(3), axis=-1)
    proof.close("a gated head, and one with those frames", [gated, framed], [expected, expected])


THEOREMS = (
    Theorem(
        "transport-flat",
        "The transport that sends one token's frame to another's keeps lengths, and has no holonomy.",
        _flat,
        hypotheses=[_FRAMES],
        source=RIEMANNFORMER,
        title="Flat transport",
        formula=r"P_{n \to m} = T_m T_n^{-1}, \qquad M_m = (T_m T_m^\top)^{-1}, \qquad P^\top M_m P = M_n",
    ),
    Theorem(
        "transport-rope",
        "With frames that turn at a constant rate, flat transport gives a score that, apart from the scales "
        "s, depends on positions only through m − n. RoPE is the case s = 1, with X block-diagonal.",
        _rope,
        hypotheses=["The generator X is skew, and each s is positive."],
        source=RIEMANNFORMER,
        title="RoPE is a flat transport",
        formula=r"T_m = s_m^{-1/2} e^{mX} \implies "
        r"q^\top M_m P_{n \to m} k = \sqrt{s_m s_n}\; q^\top e^{(m - n)X} k",
    ),
    Theorem(
        "transport-sandwich",
        "A rotation between two frames keeps lengths. Around a loop, the holonomy is conjugate to the "
        "product of the rotations.",
        _sandwich,
        hypotheses=[_FRAMES, "Each Ω is skew."],
        source=RIEMANNFORMER,
        title="Sandwich transport",
        formula=r"P_{n \to m} = T_m \exp(\Omega_{nm})\, T_n^{-1}",
    ),
    *pateso.THEOREMS,
    Theorem(
        "transport-gating",
        "The factors of metric gating form a matrix of rank one. They are a conformal factor for each token, "
        "not a metric on the tokens.",
        _gating,
        hypotheses=["There are at least two tokens."],
        source="The claim is geomattn's, about its own reading of the metric's scale in Ji's RiemannFormer, "
        "whose full text was not read. The abstract suggests gates on outputs and values instead.",
        title="Metric gating has rank one",
        formula=r"g_{ij} = s_i s_j, \qquad s_i = \sigma(w \cdot x_i)",
    ),
)
