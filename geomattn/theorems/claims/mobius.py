"""What Möbius maps on the query do to a head."""

from __future__ import annotations

from typing import Any

import numpy as np
import sympy
from scipy.special import softmax

from geomattn import ops
from geomattn.attention.head import Head
from geomattn.attention.mobius import MobiusHead, MobiusMap
from geomattn.attention.transport import rope_generator, rotation
from geomattn.derive import Definition, Equation, Label, Table, prose, rounded
from geomattn.geometry.map_manifolds import output_manifold
from geomattn.theorems.claims import mobius_cost, mobius_maps
from geomattn.theorems.claims.cases import check_positive
from geomattn.theorems.claims.mobius_maps import REVIEWERS, check_real_jacobian, complex_normal
from geomattn.theorems.claims.symbol_arrays import named, unknown_complex, unknowns
from geomattn.theorems.proof import Proof
from geomattn.theorems.result import ALL_SIZES, SETTLING_CASE
from geomattn.theorems.theorem import Theorem

u, v = sympy.symbols("u v", real=True)
_FIXED = "The keys and values are fixed."
_MAP = MobiusMap(2, sympy.I, 1, 3)
# Under the rule "real", the complex key p − iq scores as the real key (p, q).
_REAL_KEYS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
_KEYS, _VALUES = _REAL_KEYS @ [[1], [-1j]], np.eye(4)


def _rules(proof: Proof, *, conjugate: int = 1) -> None:
    x, y = sympy.symbols("x y", real=True)
    real, imaginary = sympy.expand((u + sympy.I * v) * (x + conjugate * sympy.I * y)).as_real_imag()
    parts = {
        "real": [real],
        "modulus": [sympy.sqrt(real**2 + imaginary**2)],
        "separate": [real, imaginary],
    }
    shares = {}
    for rule, logits in parts.items():
        head = MobiusHead(1, 0, 0, 1, keys=[[0], [x + sympy.I * y]], values=[[0], [1]], score=rule)
        found = list(np.ravel(head.weights([u, v])[..., 1]))
        proof.equal(f"“{rule}” is its definition", found, ops.sigmoid(logits), covers="2 keys of size 1")
        shares[rule] = [share.xreplace({u: 1, v: 0, x: -3, y: 4}) for share in found]
    proof.require(
        "two rules prefer different keys",
        2 * shares["real"][0] < 1 < 2 * shares["modulus"][0],
        covers=SETTLING_CASE,
    )
    proof.explain(
        prose(
            "A softmax needs real scores, and $S = QK^\\top/\\sqrt{d}$ is complex. The rules take its real "
            "part, its modulus, or a softmax of each part, which gives complex weights."
        ),
        formula=r"\operatorname{softmax}(\operatorname{Re} S), \qquad \operatorname{softmax}(|S|), \qquad "
        r"\operatorname{softmax}(\operatorname{Re} S) + i \operatorname{softmax}(\operatorname{Im} S)",
        heading="The rules",
    )
    proof.explain(
        prose(
            "With the scores 0 and $-3 + 4i$, these are the weights of the second key under the real part, "
            "the modulus and the imaginary part."
        ),
        equations=[
            Equation(share, rounded(share), relation="≈")
            for share in (*shares["real"], *shares["modulus"], shares["separate"][1])
        ],
        heading="They disagree",
    )
    (a, b, c, d, w, w_value), rho = complex_normal(proof, 6, 3), complex_normal(proof, 5, 3)
    keys = (w * rho).real + conjugate * 1j * (w * rho).imag
    scores = (a * rho + b) / (c * rho + d) @ keys.T / np.sqrt(3)
    by_real, by_imaginary, by_modulus = (softmax(s, axis=-1) for s in (scores.real, scores.imag, abs(scores)))
    for rule, weights in zip(parts, (by_real, by_modulus, by_real + 1j * by_imaginary)):
        head = MobiusHead(a, b, c, d, key_weights=w, value_weights=w_value, score=rule)
        output = head.forward(rho.real, rho.imag)
        proof.close(f"“{rule}” on a sequence", output[:, :3] + 1j * output[:, 3:], weights @ (w_value * rho))


def _quotient(top: sympy.Expr, bottom: sympy.Expr) -> sympy.Expr:
    """With a real denominator, so that its real and imaginary parts can be read off."""
    real, imaginary = sympy.expand(top * bottom.conjugate()).as_real_imag()
    size = sum(part**2 for part in sympy.expand(bottom).as_real_imag())
    return real / size + sympy.I * imaginary / size


def _check_factorisation(proof: Proof, rule: str, size: int, shift: int = 0) -> None:
    """A head is the linear one after its maps, with every coefficient, key and value a symbol."""
    (a, b, c, d, rho), sizes = (unknown_complex(name, size) for name in "abcdz"), f"3 keys of size {size}"
    keys, values = unknown_complex("k", 3, size), unknown_complex("v", 3, 1)
    moved = [_quotient(*pair) + shift for pair in zip(a * rho + b, c * rho + d)]
    found, expected = (
        MobiusHead(*coefficients, keys=keys, values=values, score=rule)(
            [*map(sympy.re, query), *map(sympy.im, query)]
        )
        for coefficients, query in (((a, b, c, d), rho), ((1, 0, 0, 1), moved))
    )
    proof.equal(f"“{rule}”: the head is the linear one after f", found, expected, covers=sizes)


def _chart(proof: Proof, *, shift: int = 0) -> None:
    for rule in ("real", "separate"):
        _check_factorisation(proof, rule, 2, shift)
    check_real_jacobian(proof)
    head, linear = MobiusHead(*_MAP.matrix, keys=_KEYS, values=_VALUES), Head(_REAL_KEYS, _VALUES, scale=1)
    moved = [sympy.factor(part) for part in (_MAP(u + sympy.I * v) + shift).as_real_imag()]
    stretch = 37 / ((u + 3) ** 2 + v**2) ** 2
    manifold, plain = output_manifold(head, [u, v]), output_manifold(linear, [u, v])
    curvature = plain.at([part.xreplace({u: 0, v: 0}) for part in moved]).scalar_curvature
    proof.equal(
        "the curvatures agree at z = 0", manifold.at([0, 0]).scalar_curvature, curvature, cross_check=True
    )
    proof.explain(
        prose(
            "With fixed keys and values the head is $h \\circ f$, where $h$ is the linear head and $f$ "
            "applies a Möbius map to each dimension. Away from the poles $f$ is smooth and has a smooth "
            "inverse. So the two heads have one image, in two charts, and scalar curvature does not depend "
            "on the chart."
        ),
        heading="One image, two charts",
    )
    p, q = Label("p"), Label("q")
    proof.explain(
        prose("Take $f(z) = (2z + i)/(z + 3) = p + iq$, with $z = u + iv$. Its Jacobian is never 0."),
        equations=[
            Definition(p, moved[0]),
            Definition(q, moved[1]),
            Equation(
                sympy.Derivative(p, u) * sympy.Derivative(q, v)
                - sympy.Derivative(p, v) * sympy.Derivative(q, u),
                stretch,
            ),
        ],
        heading="An example",
    )
    proof.explain(
        prose(
            "Take the keys $0$, $1$, $-i$ and $1 - i$, with unit vectors as values. At $z = 0$ the head has "
            "the scalar curvature that the linear head has at $f(0) = i/3$."
        ),
        equations=[
            Equation(
                Label("R"),
                rounded(curvature),
                relation="≈",
                at={u: 0, v: 0},
                quantity=(manifold, "scalar_curvature", ()),
            )
        ],
    )

    keys, values = complex_normal(proof, 9, 2), complex_normal(proof, 9, 4)
    head, unmoved = (
        MobiusHead(*coefficients, keys=keys, values=values)
        for coefficients in (([2, 1], "i", 1, [3, "2i"]), (1, 0, 0, 1))
    )
    points = proof.random.uniform(-1, 1, size=(5, 4))
    images = np.stack(
        [f(points[:, j] + 1j * points[:, j + 2]) + shift for j, f in enumerate(head.maps)], axis=-1
    )
    found, expected = (
        output_manifold(one, "s t u v").lambdify("scalar_curvature") for one in (head, unmoved)
    )
    proof.close(
        "the same with 9 keys of size 2",
        found(points),
        expected(np.hstack([images.real, images.imag])),
        tolerance=1e-8,
    )


def _slice(proof: Proof, *, c: Any = "i") -> None:
    keys = sympy.Matrix([[0, 0], [1, 0], [0, 1], [sympy.I, sympy.I]])
    linear, mobius = (
        output_manifold(
            MobiusHead(1, 0, lower, 1, keys=keys, values=_VALUES, scale=1), [u, v], directions=np.eye(2, 4)
        )
        for lower in (0, c)
    )
    curvature, expected = mobius.at([0, 0]).gaussian_curvature, 64
    proof.flat("the linear head is flat on the slice", linear)
    proof.equal("the Möbius head has K = 64 at 0", curvature, expected)
    proof.explain(
        prose(
            "Take these keys, unit vectors as values, and real queries $\\rho = (u, v)$. The linear head has "
            "the scores $(0, u, v, 0)$. Its first and last weights are equal, so its image lies in a plane."
        ),
        equations=[named("k", keys)[1], Equation(Label("K"), 0, quantity=(linear, "gaussian_curvature", ()))],
        heading="The linear head",
    )
    proof.explain(
        prose(
            "The map $z/(iz + 1)$ bends the real axis into a circle. The last score is now near $u^2 + v^2$, "
            "and the image becomes a bowl, with positive Gaussian curvature at 0."
        ),
        equations=[
            Equation(u / (sympy.I * u + 1), (u - sympy.I * u**2) / (1 + u**2)),
            Equation(Label("K"), curvature, at={u: 0, v: 0}, quantity=(mobius, "gaussian_curvature", ())),
        ],
        heading="The Möbius head",
    )
    proof.close(
        "K = 0 for the linear head",
        linear.lambdify("gaussian_curvature")(proof.random.normal(size=(20, 2))),
        0,
    )
    proof.close("K = 64 at 0 for the Möbius head", mobius.lambdify("gaussian_curvature")([0, 0]), expected)


def _check_concentration(proof: Proof) -> None:
    """Under the real part, with every coefficient and key a symbol."""
    (a, b, c, d, rho), keys = (unknown_complex(name, 1)[0] for name in "abcdz"), unknown_complex("k", 3, 1)
    weights = MobiusHead(a, b, c, d, keys=keys, values=np.eye(3)).weights(rho.as_real_imag())
    real, imaginary = _quotient(a * rho + b, c * rho + d).as_real_imag()
    scores = [real * sympy.re(key) - imaginary * sympy.im(key) for (key,) in keys]
    proof.equal(
        "the weights are a softmax of Re(f k)", weights, ops.softmax(scores), covers="3 keys of size 1"
    )
    offsets, sizes = unknowns("s", 3), "3 keys"
    check_positive(proof, "a weight is positive", ops.softmax(offsets)[0], covers=sizes)
    # At the distance ε from the pole, the query and so each score is a constant plus a multiple of 1/ε.
    epsilon, *gaps = sympy.symbols("epsilon g2 g3", positive=True)
    rates = sympy.Symbol("r", real=True) - np.array([0, *gaps])
    first, *others = ops.softmax(offsets + rates / epsilon)
    odds = [sympy.exp(offset - offsets[0] - gap / epsilon) for offset, gap in zip(offsets[1:], gaps)]
    proof.equal("the odds against the leading key", [other / first for other in others], odds, covers=sizes)
    limits = [sympy.limit(x, epsilon, 0, "+") for x in odds]
    proof.require("they tend to 0 at the pole", limits == [0, 0] or None, covers=sizes)


def _sparsity(proof: Proof, *, centre: int = -3) -> None:
    head, epsilon = (
        MobiusHead(*_MAP.matrix, keys=_KEYS, values=_VALUES),
        sympy.Symbol("epsilon", positive=True),
    )
    _check_concentration(proof)
    query = sympy.apart(_MAP(centre + epsilon), epsilon)
    scores = _REAL_KEYS @ query.as_real_imag()
    residues = sorted(sympy.cancel(epsilon * score).xreplace({epsilon: 0}) for score in scores)
    leads = sympy.Gt(residues[-1], residues[-2], evaluate=False)
    proof.require("in the example one score outgrows the rest", leads, cross_check=True)
    a, b, c, d, h = sympy.symbols("a b c d h")
    f, expansion = sympy.Function("f"), a / c - (a * d - b * c) / (c**2 * h)
    proof.equal("the query grows as 1/h", MobiusMap(a, b, c, d)(h - d / c), expansion, covers=ALL_SIZES)
    proof.explain(
        prose(
            "Each weight is an exponential over a sum of exponentials, so it is positive. At the offset $h$ "
            "from the pole, the query and the gaps between the scores grow as $1/|h|$. The key with the "
            "largest score then takes all but an exponentially small share."
        ),
        equations=[Definition(f(h), (a * h + b) / (c * h + d)), Equation(f(h - d / c), expansion)],
        heading="Near the pole",
    )
    turned = (rotation(rope_generator(2, exact=True), [3, 2, 1, 0]) @ _REAL_KEYS[..., None])[..., 0]
    heads = Head(_REAL_KEYS, _VALUES, scale=1), Head(turned, _VALUES, scale=1), head

    def row(offset: sympy.Rational) -> list[Any]:
        found = [
            sorted(rounded(weight, digits=3) for weight in one.weights([centre + offset, 0])) for one in heads
        ]
        return [Label(f"{offset}"), *(ordered[end] for ordered in found for end in (-1, 0))]

    names = ("Standard", "RoPE", "Möbius")
    header = [epsilon, *(f"{name} {end}" for name in names for end in ("max", "min"))]
    proof.explain(
        prose(
            "Take $f(z) = (2z + i)/(z + 3)$, the keys $0$, $1$, $-i$ and $1 - i$, and $z = -3 + \\epsilon$. "
            "The table has the largest and the smallest weight. The standard and RoPE heads have the same "
            "query and keys, as real pairs, and the keys lie 3, 2, 1 and 0 places back."
        ),
        table=Table(header, [row(sympy.Rational(1, n)) for n in (1, 4, 16)]),
        heading="Beside a standard and a RoPE head",
    )
    offsets = proof.random.uniform(0.01, 0.03, size=20)
    found = head.weights(np.stack([centre + offsets, 0 * offsets], axis=-1))
    proof.close("one key has nearly all the weight", found.max(axis=-1), 1)
    proof.close("the least weight is exp(2 − 7/ε)", -np.log(found.min(axis=-1)), 7 / offsets - 2)


THEOREMS = (
    *mobius_maps.THEOREMS,
    Theorem(
        "mobius-rules",
        "The real part, the modulus and separate softmaxes each turn a complex score into weights. They can "
        "prefer different keys, so the rule is a choice.",
        _rules,
        source="The three rules are geomattn's. By its reviews, MöbiusAttention (arXiv 2409.12175) does not "
        "say whether its transpose conjugates; by default it does not here.",
        title="Three rules for a real score",
    ),
    Theorem(
        "mobius-chart",
        "On a whole complex query, Möbius maps are a change of chart: the head's scalar curvature is the "
        "linear head's, at the moved point.",
        _chart,
        hypotheses=[
            _FIXED,
            "Every real and imaginary part of the query is a coordinate.",
            "No dimension is on its pole.",
            "The rule is not the modulus, which loses a rank.",
        ],
        source=REVIEWERS,
        title="Does a Möbius map add curvature?",
        formula=r"R_{\text{M\"obius}}(\rho) = R_{\text{linear}}(f(\rho))",
    ),
    Theorem(
        "mobius-slice",
        "On a slice of lower dimension, Möbius maps can curve a head that is flat without them.",
        _slice,
        hypotheses=["The scale is 1, the rule is the real part, and the covariance is the identity."],
        source=REVIEWERS,
        title="A Möbius map can bend a slice",
    ),
    Theorem(
        "mobius-sparsity",
        "No weight of a Möbius head is 0. Near the pole −d/c the query grows without bound, and the weights "
        "concentrate on one key.",
        _sparsity,
        hypotheses=[
            "The keys are fixed, the rule is the real part, and no token is masked.",
            "For the second claim c ≠ 0, and along the direction of approach one score grows faster than the "
            "rest. Keys that tie share the weight.",
        ],
        source=REVIEWERS,
        title="Is Möbius attention sparse?",
    ),
    *mobius_cost.THEOREMS,
)
