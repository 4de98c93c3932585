"""Whether each reading of the transport gate, and of the Möbius layer, curves a head that was flat."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import sympy
from numpy.typing import ArrayLike

from geomattn import ops
from geomattn.attention.head import Head
from geomattn.attention.mobius import MobiusHead
from geomattn.attention.transport import TransportHead
from geomattn.derive import Equation, Label, prose
from geomattn.geometry.manifold import Manifold
from geomattn.geometry.map_manifolds import output_manifold
from geomattn.theorems.claims.cases import GRID, UNIT_COVARIANCE, u, v
from geomattn.theorems.claims.symbol_arrays import named, unknown_complex, unknowns
from geomattn.theorems.proof import Proof
from geomattn.theorems.result import SETTLING_CASE
from geomattn.theorems.theorem import Theorem

# The keys and values of two flat heads. A fills the hull of its values, and B has two equal keys.
_FLAT_HEADS = {
    "A": (((0, 0), (1, 0), (0, 1), (1, 1)), ((0, 0, 1), (1, 0, 1), (0, 1, 1), (2, 2, 1))),
    "B": (((1, 0), (0, 1), (1, 1), (1, 1)), ((1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, 0))),
}
# The moving token has s = σ(u + v). Those of the context have 1/2, 1/2, 1/2 and 3/4.
_METRIC_GATE = (1, 1, 0, 0, 0, sympy.log(3))
# What the gate is on, and the K(0) of A and B that is claimed. None claims a flat head.
_GATE_READINGS = (
    ((), None, None),
    (("scores",), None, "512/361"),
    (("values",), "-64/5329", None),
    (("output",), "-64/121", "-2048/121"),
    (("values", "output"), "-7280/5043", "-8192/121"),
)

_linear_head = partial(MobiusHead, 1, 0, 0, 1, scale=1)


def _check_surface(
    proof: Proof,
    name: str,
    label: str,
    surface: Manifold,
    curvature: str | None,
    at: Sequence[object] = (0, 0),
) -> Equation:
    """That the surface is flat if ``curvature`` is None, and otherwise has that K at the point."""
    in_floats, quantity = surface.lambdify("gaussian_curvature"), (surface, "gaussian_curvature", ())
    if curvature is None:
        proof.flat(f"{name}: flat", surface, covers=SETTLING_CASE)
        with proof.aside():
            proof.close(f"{name}: K = 0", in_floats(proof.random.uniform(0.1, 1, size=(5, 2))), 0)
        return Equation(Label(label), 0, quantity=quantity)
    expected, claim = sympy.Rational(curvature), f"{name}: K = {curvature}".replace("= -", "= −")
    proof.equal(claim, surface.at(at).gaussian_curvature, expected, covers=SETTLING_CASE)
    proof.close(claim, in_floats(np.array(at, dtype=float)), float(expected))
    return Equation(Label(label), expected, at=dict(zip((u, v), at)), quantity=quantity)


def _fixed_head(keys: ArrayLike, values: ArrayLike, gate: object, parts: Sequence[str]) -> TransportHead:
    """Its moving token (u, v, 0, …, 0) has the query (u, v), and attends only to these keys and values."""
    count, (W_K, W_V) = np.shape(keys)[0], (np.pad(rows, ((2, 0), (0, 0))) for rows in (keys, values))
    return TransportHead(
        np.eye(2 + count, 2),
        W_K,
        W_V,
        context=np.eye(count, 2 + count, 2),
        mask=[True] * count + [False],
        scale=1,
        metric_gate=gate if parts else None,
        metric_gate_on=parts or None,
    )


def _transport_readings(proof: Proof, *, gate: object = _METRIC_GATE, part: str = "scores") -> None:
    keys, values, w = unknowns("k", 3, 2), unknowns("v", 3, 3), unknowns("w", 5)
    own, others = ops.sigmoid(w[0] * u + w[1] * v), ops.sigmoid(w[2:])[:, None]
    proof.equal(
        "gated scores only change the keys and the query",
        _fixed_head(keys, values, w, [part])([u, v, 0, 0, 0]),
        Head(others * keys, values, scale=1)([own * u, own * v]),
        covers="3 keys of size 2",
    )
    proof.explain(
        prose(
            r"With the gate on the scores, the head is an ungated one with the keys $s_j k_j$, at the query "
            r"$s q$. Its values are unchanged, so its outputs stay in their affine hull. Where its rank is "
            r"the dimension of that hull it is flat, by the theorem “hull”. A gate on the values replaces "
            r"them by $s_j v_j$, whose hull can be larger. A gate on the output can leave the hull."
        ),
        heading="Fixed values",
    )
    proof.explain(
        prose(
            r"Take the query $(u, v)$, and these keys and values, one to a row. Head A fills the hull of its "
            r"values, which is a plane. Head B does not fill its hull, but has two equal weights, so its "
            r"image too lies in a plane. The moving token has $s = \sigma(u + v)$, and the others have "
            r"$1/2$, $1/2$, $1/2$ and $3/4$."
        ),
        equations=[
            named(f"{letter}_{name}", rows)[1]
            for name, head in _FLAT_HEADS.items()
            for letter, rows in zip("kV", head)
        ],
        heading="Two flat heads",
    )
    for parts, *curvatures in _GATE_READINGS:
        reading, shown = f"the gate on the {' and the '.join(parts)}" if parts else "no gate", []
        for (name, head), curvature in zip(_FLAT_HEADS.items(), curvatures):
            surface = output_manifold(_fixed_head(*head, gate, parts), [u, v], directions=np.eye(2, 6))
            shown.append(_check_surface(proof, f"{name}, with {reading}", f"K_{name}", surface, curvature))
        proof.explain(f"With {reading}, at the origin,", equations=shown)


def _expand_radicands(entries: np.ndarray) -> list[sympy.Expr]:
    """So that a modulus has one form, whatever the sign of the imaginary part."""
    roots = (x for x in sympy.Tuple(*entries).atoms(sympy.Pow) if x.exp == sympy.S.Half)
    return list(sympy.Tuple(*entries).xreplace({x: sympy.sqrt(sympy.expand(x.base)) for x in roots}))


def _check_mobius_identities(proof: Proof, mirror: int) -> None:
    """On the linear head, to which the theorem "mobius-chart" reduces any other with fixed keys."""
    keys, values, sizes = unknown_complex("k", 3, 2), unknown_complex("v", 3, 1), "3 keys of size 2"
    real, imaginary = unknowns("x", 2), unknowns("y", 2)
    head, query = partial(_linear_head, keys=keys, values=values), [*real, *imaginary]

    for rule in ("real", "modulus"):
        proof.equal(
            f"“{rule}”: conjugate keys act as a conjugate query",
            _expand_radicands(head(score=rule, conjugate=True)(query)),
            _expand_radicands(head(score=rule)([*real, *(mirror * imaginary)])),
            covers=sizes,
        )
    proof.equal(
        "the sum is linear in the two parts", head(output="sum")(query), [head()(query).sum()], covers=sizes
    )


def _mobius_readings(proof: Proof, *, mirror: int = -1, output: str = "sum", conjugate: bool = True) -> None:
    _check_mobius_identities(proof, mirror)
    proof.explain(
        prose(
            r"The Möbius maps are a change of chart (the theorem “mobius-chart”), so take them to be the "
            r"identity. The sum $\operatorname{Re} y + \operatorname{Im} y$ is a linear map of the two "
            r"parts. A linear map takes an open piece of an affine space to an open piece of another, so a "
            r"head that fills its hull stays flat. And $Q \bar K^\top$ is the conjugate of $\bar Q K^\top$, "
            r"with the same real part and modulus. Under those rules, conjugating only reflects $Q$, "
            r"which on a whole query is one more change of chart."
        ),
        heading="What stays flat",
    )

    def compare(
        name: str,
        heads: Sequence[MobiusHead],
        curvature: str,
        *,
        at: Sequence[object] = (0, 0),
        directions: object = None,
    ) -> list[Equation]:
        before, after = (output_manifold(head, [u, v], directions=directions) for head in heads)
        return [
            _check_surface(proof, f"{name}, before", r"K_{\mathrm{before}}", before, None),
            _check_surface(proof, f"{name}, after", r"K_{\mathrm{after}}", after, curvature, at),
        ]

    i, grid = sympy.I, [[p - sympy.I * q] for p, q in GRID]
    head = partial(_linear_head, keys=grid, values=[[p, i * q, p**2 + i * q**2] for p, q in GRID])
    proof.explain(
        prose(
            r"Take the nine keys $p - iq$ with $p$ and $q$ in $\{-1, 0, 1\}$, the values "
            r"$(p, iq, p^2 + iq^2)$, and $\rho = u + iv$. Then $\operatorname{Re} y$ is a curve in $u$ and "
            r"$\operatorname{Im} y$ one in $v$. Side by side they are a product, which is flat. Their sum is "
            r"a bowl. Its curvature is given at the origin:"
        ),
        equations=compare("the sum", [head(), head(output=output)], "1/4"),
        heading="The sum can curve a flat head",
    )
    head = partial(_linear_head, keys=[[0, 0], [1, 0], [0, 1], [(1 + i) / 2] * 2], values=np.eye(4))
    proof.explain(
        prose(
            r"Take the keys $(0, 0)$, $(1, 0)$, $(0, 1)$ and $(1 + i, 1 + i)/2$, unit vectors as values, and "
            r"the slice $\rho = (1 + i)(u, v)$. The scores are $(0, u, v, 0)$, so the image lies in a plane. "
            r"With the conjugate they are $(0, u, v, u + v)$, and at the origin"
        ),
        equations=compare(
            "conjugate, on a slice",
            [head(), head(conjugate=conjugate)],
            "-4",
            directions=np.tile(np.eye(2), 2),
        ),
        heading="The conjugate can curve a flat head",
    )
    values = [[p + i * q, p - i * q, (p - i * q) * (p * q) ** 2] for p, q in GRID]
    head = partial(_linear_head, keys=grid, values=values, score="separate")
    proof.explain(
        prose(
            r"Under separate softmaxes it can do so on a whole query. Take the nine keys again, and the "
            r"values $(p + iq, p - iq, p^2 q^2 (p - iq))$. A quarter turn permutes the keys, and this makes "
            r"the last two outputs cancel: the image lies in a plane. With the conjugate, the first cancels "
            r"instead. At $\rho = \log 2$,"
        ),
        equations=compare(
            "conjugate, “separate”",
            [head(), head(conjugate=conjugate)],
            "-194481/48123088",
            at=(sympy.log(2), 0),
        ),
    )


THEOREMS = (
    Theorem(
        "transport-readings",
        "The metric gate can curve a flat head whether it multiplies the scores, the values, the output, or "
        "the values and the output. The last three can curve a head that fills the hull of fixed values. On "
        "the scores, the gate leaves such a head flat wherever it keeps the rank.",
        _transport_readings,
        hypotheses=[
            UNIT_COVARIANCE,
            "The transport is the identity, the scale is 1, and the moving token does not attend to itself.",
        ],
        source="The gate on the values and the output is suggested by the abstract of version 3 of Ji's "
        "RiemannFormer (arXiv 2506.07405), whose full text was not read. It is a reading, not a fact about "
        "the paper. The claim is geomattn's.",
        title="Readings of the metric gate",
        formula=r"y_i = s_i \sum_j a_{ij} s_j v_j, \qquad s_i = \sigma(w \cdot x_i)",
    ),
    Theorem(
        "mobius-readings",
        "Adding a Möbius head's real and imaginary outputs keeps it flat if it fills its hull, and can curve "
        "another flat head. Under the real part and the modulus, conjugating the keys only reflects the "
        "query, so on a whole query a flat head stays flat. It can curve a flat head on a slice, or under "
        "separate softmaxes.",
        _mobius_readings,
        hypotheses=[UNIT_COVARIANCE, "The keys and values are fixed, and there is no norm and no gate."],
        source="By its reviews, MöbiusAttention (arXiv 2409.12175) adds the two outputs, and does not say "
        "whether its transpose conjugates. Its full text was not read. The claim is geomattn's.",
        title="Readings of the Möbius layer",
    ),
)
