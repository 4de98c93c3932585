"""so(4), and the holonomy of PaTESO. These are registered with `transport`."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import sympy
from scipy.linalg import block_diag, expm

from geomattn.attention import transport as tr
from geomattn.attention.transport.positions import SYMPLECTIC
from geomattn.derive import Equation, prose
from geomattn.theorems.claims.symbol_arrays import named, unknowns
from geomattn.theorems.proof import Proof
from geomattn.theorems.theorem import Theorem

RIEMANNFORMER = (
    "Ji's RiemannFormer (arXiv 2506.07405) proposes attention by parallel transport. Its full text was not "
    "read: the construction is geomattn's reading of it."
)
_LEFT, _RIGHT = tr.so4_generators()


def _so4(proof: Proof, *, left: Any = _LEFT, right: Any = _RIGHT) -> None:
    basis, x, t = np.concatenate([left, right]), unknowns("x", 4), sympy.Symbol("t", real=True)
    point, units = sympy.Quaternion(*x), [sympy.Quaternion(*row) for row in np.eye(4, dtype=int)[1:]]
    products = [*(unit * point for unit in units), *(point * unit for unit in units)]
    proof.equal("they multiply by i, j and k", basis @ x, [product.args for product in products])
    proof.equal("they are skew", basis + basis.mT, 0)
    proof.equal("the six are independent", sympy.Matrix(basis.reshape(6, 16)).rank(), 6)
    proof.equal("left and right commute", left[:, None] @ right - right @ left[:, None], 0)
    for name, side, sign in (("left", left, 2), ("right", right, -2)):
        following = np.roll(side, -1, axis=0)
        proof.equal(
            f"the {name} three span su(2)",
            side @ following - following @ side,
            sign * np.roll(side, 1, axis=0),
        )
    waves = sympy.cos(t) * np.eye(4, dtype=int) + sympy.sin(t) * basis
    proof.equal(
        "cos t + J sin t has the derivative J times itself",
        np.array(sympy.Array(waves).diff(t).tolist()),
        basis @ waves,
    )
    (L, lefts_are), (R, rights_are) = (
        zip(*(named(f"{letter}_{unit}", matrix) for unit, matrix in zip("ijk", side)))
        for letter, side in (("L", left), ("R", right))
    )
    proof.explain(
        prose(
            "On the components $(1, i, j, k)$ of a quaternion, $L$ multiplies from the left and $R$ from the "
            "right. These six matrices are skew and independent, and so(4) has dimension 6."
        ),
        equations=[*lefts_are, *rights_are],
        heading="The generators",
    )
    proof.explain(
        prose(
            "The two sets commute because $(ax)b = a(xb)$. Each closes as su(2); the other brackets follow "
            "by cycling $i, j, k$."
        ),
        equations=[
            Equation(L[0] * R[1], R[1] * L[0]),
            Equation(L[0] * L[1] - L[1] * L[0], 2 * L[2]),
            Equation(R[0] * R[1] - R[1] * R[0], -2 * R[2]),
        ],
        heading="The brackets",
    )
    proof.explain(
        prose(
            "Each generator $J$ squares to $-I$, so its exponential series splits into a cosine and a sine."
        ),
        formula=r"\exp(tJ) = I \cos t + J \sin t",
        heading="The exponential",
    )
    angles = proof.random.normal(size=(6, 1, 1))
    proof.close(
        "SciPy's exponential", expm(angles * basis), np.cos(angles) * np.eye(4) + np.sin(angles) * basis
    )
    one, other = (angles * basis).reshape(2, 3, 4, 4).sum(axis=1)
    proof.close("an exponential splits into left and right", expm(one + other), expm(one) @ expm(other))


def _area(proof: Proof, *, form: str = SYMPLECTIC) -> None:
    coupling, x, y = sympy.Symbol("lambda", real=True), unknowns("x", 4), unknowns("y", 4)
    transport = tr.PaTESO(4, frequencies=unknowns("omega", 2)[None], coupling=coupling, form=form)
    loop, sizes = np.stack([x, y], axis=-1), "4 vertices, a block of size 4"
    area = ((x[2] - x[0]) * (y[3] - y[1]) - (y[2] - y[0]) * (x[3] - x[1])) / 2  # from the diagonals
    proof.equal(
        "the area law",
        tr.holonomy(transport, loop),
        tr.rotation(_RIGHT[0], 2 * coupling * area),
        covers=sizes,
    )
    proof.equal("on a line there is no holonomy", tr.holonomy(transport, x), sympy.eye(4), covers=sizes)
    step = unknowns("omega", 2)[0] * (x[1] - x[0])
    proof.equal(
        "on a line it turns with the distance",
        transport(x[0], x[1]),
        tr.rotation(_LEFT[0], step),
        covers=sizes,
    )
    proof.explain(
        prose(
            "All the factors commute, so around a loop their angles add. The steps $\\Delta p$ add up to 0. "
            "The symplectic form adds up to twice the signed area, by the shoelace formula."
        ),
        formula=[
            r"P_{n \to m} = \exp((\omega \cdot \Delta p) J_L) \exp(\lambda \Omega_{nm} J_R)",
            r"\sum_n \Omega_{n, n + 1} = \sum_n (x_n y_{n + 1} - y_n x_{n + 1}) = 2A",
        ],
        heading="Angles add",
    )
    w, h = sympy.symbols("w h", positive=True)
    corners, square = (
        [[0, 0], [w, 0], [w, h], [0, h]],
        tr.PaTESO(4, frequencies=[[0, 0]], coupling=coupling, form=form),
    )
    (J, j_is), (H, h_is) = named("J_R", _RIGHT[0]), named("H", tr.holonomy(square, corners))
    angle = 2 * coupling * tr.signed_area(corners)
    proof.explain(
        prose(
            "Counterclockwise around a rectangle with sides $w$ and $h$, the product of the four edges is "
            "$H$."
        ),
        equations=[j_is, h_is, Equation(H, sympy.cos(angle) * sympy.Identity(4) + sympy.sin(angle) * J)],
        heading="A rectangle",
    )
    proof.explain(
        prose(
            "Positions on a line have $y = 0$, so $\\Omega = 0$. What is left, "
            "$\\exp(\\omega (m - n) J_L)$, turns two planes by an angle in proportion to the distance, as "
            "RoPE does."
        ),
        heading="One dimension",
    )
    loops, couplings = proof.random.normal(size=(10, 7, 2)), proof.random.normal(size=2)
    expected = expm(
        2 * tr.signed_area(loops)[:, None, None] * block_diag(*couplings[:, None, None] * _RIGHT[0])
    )
    proof.close(
        "loops of 7 vertices, size 8",
        tr.holonomy(tr.PaTESO(8, coupling=couplings, form=form), loops),
        expected,
    )


def _left(proof: Proof, *, units: Any = ("i", "j")) -> None:
    shared = tr.PaTESO(4, frequencies=unknowns("omega", 2)[None], coupling=0)
    proof.equal(
        "one generator has no holonomy",
        tr.holonomy(shared, unknowns("p", 3, 2)),
        sympy.eye(4),
        covers="3 vertices, a block of size 4",
    )
    w, h = sympy.symbols("w h", positive=True)
    split, law = (
        tr.PaTESO(4, frequencies=[[1, 1]], coupling=0, left=units),
        4 - 8 * sympy.sin(w) ** 2 * sympy.sin(h) ** 2,
    )
    rectangle = [[0, 0], [w, 0], [w, h], [0, h]]
    trace = tr.holonomy(split, rectangle).trace()
    proof.equal("two have holonomy around a rectangle", trace, law, covers="a block of size 4")
    rates = unknowns("omega", 2)
    traces = [
        tr.holonomy(tr.PaTESO(4, frequencies=[rates], coupling=0, left=pair), rectangle).trace()
        for pair in itertools.permutations("ijk", 2)
    ]
    scaled = law.xreplace({w: abs(rates[0]) * w, h: abs(rates[1]) * h})
    proof.equal("so have any two, at any frequencies", traces, scaled, covers="a block of size 4")
    proof.explain(
        prose("With one generator the angles add, and the steps around a loop sum to 0."),
        formula=r"\prod_n \exp((\omega \cdot \Delta p_n) J) "
        r"= \exp\Big(\big(\omega \cdot \sum_n \Delta p_n\big) J\Big) = I",
        heading="One generator",
    )
    (X, x_is), (Y, y_is) = named("X", split([0, 0], [w, 0])), named("Y", split([0, 0], [0, h]))
    proof.explain(
        prose(
            "Let a step along $x$ turn with $L_i$ and a step along $y$ with $L_j$, at $\\lambda = 0$. A "
            "rectangle with sides $w$ and $h$ gives the commutator of the two rotations. The identity has "
            "trace 4, so this is the identity only if a side is a multiple of $\\pi$."
        ),
        equations=[x_is, y_is, Equation(sympy.Trace(Y.T * X.T * Y * X), law)],
        heading="A generator for each axis",
    )
    sides, corners = proof.random.uniform(0, 3, size=(20, 1, 2)), proof.random.normal(size=(20, 1, 2))
    found = tr.holonomy(split, corners + sides * [[0, 0], [1, 0], [1, 1], [0, 1]])
    proof.close(
        "the trace, for rectangles anywhere",
        np.linalg.trace(found),
        4 - 8 * np.sin(sides).prod(axis=(1, 2)) ** 2,
    )
    proof.close(
        "loops of 7 vertices, with one generator",
        tr.holonomy(tr.PaTESO(8, coupling=0), proof.random.normal(size=(7, 2))),
        np.eye(8),
    )


THEOREMS = (
    Theorem(
        "transport-so4",
        "Left and right multiplication by the quaternion units commute with each other, and span so(4) as "
        "two copies of su(2). Each has the exponential cos t + J sin t.",
        _so4,
        source="Classical.",
        title="The generators of so(4)",
    ),
    Theorem(
        "transport-area",
        "Around a loop of signed area A, PaTESO turns by the angle 2λA. On positions along a line it is "
        "like RoPE, and has no holonomy.",
        _area,
        hypotheses=[
            "The form Ω is the symplectic one, which is geomattn's choice.",
            "Both axes use one left generator.",
        ],
        source=RIEMANNFORMER,
        title="The area law",
        formula=r"\prod_n P_{n \to n + 1} = \exp(2 \lambda A J_R)",
    ),
    Theorem(
        "transport-left",
        "PaTESO's left factor does not depend on the path if both axes use one generator. With a different "
        "generator for each axis it has holonomy of its own, even at λ = 0.",
        _left,
        hypotheses=["For the second claim, neither axis has the frequency 0."],
        source="geomattn.",
        title="When the left factor has holonomy",
    ),
)
