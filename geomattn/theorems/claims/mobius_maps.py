"""The geometry of one Möbius map. These are registered with `mobius`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy

from geomattn.attention.mobius import Circle, Line, MobiusMap, cross_ratio
from geomattn.attention.mobius.pairs import Pair
from geomattn.derive import Definition, Equation, Label, Table, prose
from geomattn.theorems.claims.cases import check_positive
from geomattn.theorems.claims.symbol_arrays import named, unknowns
from geomattn.theorems.proof import Proof
from geomattn.theorems.result import ALL_SIZES, SETTLING_CASE
from geomattn.theorems.theorem import Theorem

# `Proof.equal` takes symbols to be real. A rational identity that holds for those holds for complex ones.
a, b, c, d, z, w, k = sympy.symbols("a b c d z w k")
_GREEK = sympy.symbols("alpha beta gamma delta")
_INVERTIBLE = "The coefficients are complex, with ad − bc ≠ 0."
REVIEWERS = (
    "Reviewers of MöbiusAttention (arXiv 2409.12175) asked the question. The paper's full text was not read; "
    "the head's details and the answer are geomattn's."
)


def complex_normal(proof: Proof, *shape: int) -> np.ndarray:
    return proof.random.normal(size=shape) + 1j * proof.random.normal(size=shape)


def _fraction(point: Any) -> Any:
    return (a * point + b) / (c * point + d)


def _group(proof: Proof, *, compose: Callable[[MobiusMap, MobiusMap], MobiusMap] = operator.matmul) -> None:
    outer, inner = MobiusMap(a, b, c, d), MobiusMap(*_GREEK)
    both = compose(outer, inner)
    proof.equal("maps compose as their matrices", both(z), _fraction(inner(z)), covers=ALL_SIZES)
    proof.equal("the adjugate gives the inverse", _fraction(outer.inverse()(z)), z, covers=ALL_SIZES)
    proof.equal("a multiple gives the same map", MobiusMap(*k * outer.matrix)(z), outer(z), covers=ALL_SIZES)
    bending = -2 * c * outer.determinant / (c * z + d) ** 3
    proof.equal("the second derivative is 0 only if c is", outer(z).diff(z, 2), bending, covers=ALL_SIZES)
    f, g = sympy.Function("f"), sympy.Function("g")
    (F, f_is), (G, g_is) = named("F", outer.matrix), named("G", inner.matrix)
    proof.explain(
        prose(
            "Write $z = z_1/z_2$. A map multiplies the column $(z_1, z_2)$ by its matrix, and a multiple of "
            "the matrix gives the same ratio. So a chain of maps is the map of one matrix."
        ),
        equations=[
            Definition(f(z), _fraction(z)),
            Definition(g(z), inner(z)),
            f_is,
            g_is,
            Equation(F * G, both.matrix),
            Equation(f(g(z)), (both.a * z + both.b) / (both.c * z + both.d)),
        ],
        heading="Composition",
    )
    proof.explain(
        prose("Since $ad - bc \\neq 0$, the second derivative is identically 0 exactly when $c = 0$."),
        equations=[Equation(sympy.Derivative(f(z), z, 2), bending)],
        heading="More than linear",
    )
    first, second, third = (MobiusMap(*row) for row in complex_normal(proof, 3, 4))
    points = complex_normal(proof, 20)
    chain = compose(compose(third, second), first)
    proof.close("a chain of three is one map", chain(points), third(second(first(points))))


def _check_normal_forms(proof: Proof) -> None:
    """Each map is conjugate to kz or to a shift. With c ≠ 0 it is written by its fixed points p and q."""
    p, q = sympy.symbols("p q")
    two, one = (MobiusMap(a, -c * p * other, c, a - c * (p + other))(z) for other in (q, p))
    affine, fixed = MobiusMap(a, b, 0, d)(z), b / (d - a)
    proof.equal(
        "with two fixed points a map is conjugate to kz",
        [(two - p) / (two - q), affine - fixed],
        [(a - c * p) / (a - c * q) * (z - p) / (z - q), a / d * (z - fixed)],
        covers=ALL_SIZES,
    )
    proof.equal(
        "with one it is conjugate to a shift",
        [1 / (one - p), MobiusMap(d, b, 0, d)(z)],
        [1 / (z - p) + c / (a - c * p), z + b / d],
        covers=ALL_SIZES,
    )


def _check_ranges(proof: Proof, tau: sympy.Expr) -> None:
    """The range of τ for each kind of k. As τ is the same for 1/k, it is enough to take |k| ≥ 1."""
    proof.equal("k and 1/k have the same τ", tau.subs(k, 1 / k), tau, covers=ALL_SIZES)
    proof.equal("a half turn has τ = 0", tau.subs(k, -1), 0, covers=SETTLING_CASE)
    size, t = 1 + sympy.Symbol("s", positive=True), sympy.Symbol("t", real=True, nonzero=True)
    check_positive(proof, "a stretch has τ > 4", tau.subs(k, size) - 4, covers=ALL_SIZES)
    check_positive(proof, "a stretch with a half turn has τ < 0", -tau.subs(k, -size), covers=ALL_SIZES)
    turn = (1 - t**2 + 2 * sympy.I * t) / (1 + t**2)  # every k of modulus 1, apart from ±1
    real, imaginary = tau.subs(k, turn).as_real_imag()
    proof.equal("any other rotation has a real τ", imaginary, 0, covers=ALL_SIZES)
    check_positive(proof, "it lies between 0 and 4", real * (4 - real), covers=ALL_SIZES)
    imaginary = tau.subs(k, size * turn).as_real_imag()[1]
    check_positive(proof, "any other k has Im τ ≠ 0", imaginary / t, covers=ALL_SIZES)


def _classes(proof: Proof, *, undo: Callable[[MobiusMap], MobiusMap] = MobiusMap.inverse) -> None:
    f, scaling = MobiusMap(a, b, c, d), MobiusMap(k, 0, 0, 1)
    tau, theta = k + 2 + 1 / k, sympy.Symbol("theta", real=True)
    proof.equal(
        "a conjugate of z ↦ kz has τ = k + 2 + 1/k",
        (f @ scaling @ undo(f)).trace_invariant,
        tau,
        covers=ALL_SIZES,
    )
    discriminant = sympy.discriminant(c * z**2 + (d - a) * z - b, z)
    proof.equal(
        "fixed points merge at τ = 4", discriminant, f.determinant * (f.trace_invariant - 4), covers=ALL_SIZES
    )
    stretched, turned = 4 + (k - 1) ** 2 / k, 4 * sympy.cos(theta / 2) ** 2
    _check_normal_forms(proof)
    _check_ranges(proof, tau)
    t = Label(r"\tau")
    proof.explain(
        prose(
            "Fixed points solve $cz^2 + (d - a)z - b = 0$. By the discriminant there is only one exactly "
            "when $\\tau = 4$. Then the map is the identity, or is conjugate to $z + 1$."
        ),
        equations=[
            Definition(t, (a + d) ** 2 / (a * d - b * c)),
            Equation(discriminant, (a * d - b * c) * (t - 4)),
        ],
        heading="One fixed point",
    )
    proof.explain(
        prose(
            "Otherwise a conjugation, which keeps $\\tau$, moves them to 0 and $\\infty$. The map becomes "
            "$kz$, with $\\tau = k + 2 + 1/k$. A stretch, $k > 0$, has $\\tau > 4$. A rotation, "
            "$k = e^{i\\theta}$, has $0 \\leq \\tau < 4$, and 0 only for a half turn. Any other $k$ spirals."
        ),
        equations=[
            Equation(tau, stretched),
            Equation(tau.subs(k, sympy.exp(sympy.I * theta)), turned),
        ],
        heading="Two fixed points",
    )
    forms = {
        "circular": -z,
        "elliptic": sympy.I * z,
        "parabolic": z + 1,
        "hyperbolic": 2 * z,
        "loxodromic": 2 * sympy.I * z,
    }
    mover, rows = MobiusMap(2, "i", 1, 3), []
    for name, form in forms.items():
        moved = mover @ MobiusMap(form.coeff(z), form.subs(z, 0), 0, 1) @ undo(mover)
        proof.require(
            f"a conjugate of the {name} example is {name}", moved.classify() == name, cross_check=True
        )
        rows.append([name, form, moved.trace_invariant, len(moved.fixed_points())])
    proof.explain("One map of each class:", table=Table(["Class", "Map", t, "Fixed points"], rows))
    mover, multiplier = MobiusMap(*complex_normal(proof, 4)), 3 * np.exp(1j * proof.random.uniform(0, 7))
    moved = mover @ MobiusMap(multiplier, 0, 0, 1) @ undo(mover)
    slope = moved.derivative(mover(0))
    found = [slope, slope + 2 + 1 / slope]
    proof.close(
        "k is the slope at a fixed point", found, [multiplier, complex(moved.trace_invariant)], tolerance=1e-7
    )


def _circles(proof: Proof, *, bend: int = 0) -> None:
    def ratio(z1: Any, z2: Any, z3: Any, z4: Any) -> Any:
        return (z1 - z3) * (z2 - z4) / ((z2 - z3) * (z1 - z4))

    points = unknowns("z", 4)
    proof.equal(
        "the cross-ratio is kept",
        ratio(*_fraction(points) + bend * points**2),
        ratio(*points),
        covers=ALL_SIZES,
    )
    f = sympy.Function("f")
    proof.explain(
        "A difference of images is the difference of the points, times a constant and a factor for each "
        "point. Each point appears once above the line of a cross-ratio and once below, so those factors "
        "cancel.",
        formula=r"[z_1, z_2; z_3, z_4] = \frac{(z_1 - z_3)(z_2 - z_4)}{(z_2 - z_3)(z_1 - z_4)}",
        equations=[
            Definition(f(z), _fraction(z)),
            Equation(f(z) - f(w), (a * d - b * c) * (z - w) / ((c * z + d) * (c * w + d))),
        ],
        heading="Cross-ratios",
    )

    matrix, form, pair, conjugates = (
        sympy.Matrix([[a, b], [c, d]]),
        sympy.Matrix(unknowns("h", 2, 2)),
        sympy.Matrix([z, 1]),
        sympy.Matrix([w, 1]),
    )
    barred = sympy.Matrix(2, 2, _GREEK)  # The conjugates are independent unknowns, and w is that of z.
    image, factor = barred.adjugate().T * form * matrix.adjugate(), matrix.det() * barred.det()
    proof.equal(
        "the image is the zero set of a form",
        (barred * conjugates).T * image * matrix * pair,
        factor * conjugates.T * form * pair,
        covers=ALL_SIZES,
    )
    conjugation = dict(zip([*matrix, *barred, *form], [*barred, *matrix, *form.T]))
    proof.equal("that form is Hermitian", image.xreplace(conjugation).T, image, covers=ALL_SIZES)
    proof.equal(
        "its determinant keeps its sign",
        image[0, 0] * image[1, 1] - image[0, 1] * image[1, 0],
        factor * form.det(),
        covers=ALL_SIZES,
    )
    proof.explain(
        prose(
            "Circles and lines are the sets $x^* H x = 0$, with $x = (z, 1)$, $H$ Hermitian and "
            "$\\det H < 0$. The map with matrix $F$ sends such a set to another. It is a line if it holds "
            "$\\infty$, that is, if the first set passes through the pole."
        ),
        formula=r"H' = (F^{-1})^* H F^{-1}, \qquad \det H' = \det H / |\det F|^2 < 0",
        heading="Circles and lines",
    )
    circle, t = MobiusMap(0, 1, 1, 0).image(Line(1, "i")), sympy.Symbol("t", real=True)
    proof.require("1/z sends the line Re z = 1 to a circle", circle == Circle("1/2", "1/2"), cross_check=True)
    proof.explain(
        prose("For example, $1/z$ sends the line $1 + it$ to a circle."),
        equations=[Equation(sympy.Abs(1 / (1 + sympy.I * t) - sympy.S.Half, evaluate=False), sympy.S.Half)],
    )

    mobius, source = MobiusMap(*complex_normal(proof, 4)), Circle(complex(*proof.random.normal(size=2)), 1)
    points = complex(source.center) + np.exp(2j * np.pi * (np.arange(20) + proof.random.uniform()) / 20)
    images, target = mobius(points) + bend * points**2, mobius.image(source)
    assert isinstance(target, Circle)
    proof.close("cross-ratios", cross_ratio(*images.reshape(4, 5)), cross_ratio(*points.reshape(4, 5)))
    proof.close(
        "a circle's points land on its image", abs(images - complex(target.center)), float(target.radius)
    )


def check_real_jacobian(proof: Proof, mirror: int = 1) -> None:
    """Off its pole every map, with c = 0 or not, has the positive Jacobian |ad − bc|² / |cz + d|⁴."""
    (A, B, C, D), (x, y) = (Pair(*unknowns(name, 2)) for name in "abcd"), sympy.symbols("x y", real=True)
    point, straight, crossed = Pair(x, mirror * y), A * D, B * C
    below = C * point + D
    image = (A * point + B) / below
    proof.equal(
        "the real Jacobian is |ad − bc|² / |cz + d|⁴",
        image.real.diff(x) * image.imag.diff(y) - image.real.diff(y) * image.imag.diff(x),
        ((straight.real - crossed.real) ** 2 + (straight.imag - crossed.imag) ** 2)
        / (below.real**2 + below.imag**2) ** 2,
        covers=ALL_SIZES,
    )


def _determinant(proof: Proof, *, mirror: int = 1) -> None:
    f = MobiusMap(a, b, c, d)
    unit = MobiusMap(*f.matrix / k)
    proof.equal("dividing by k keeps the map", unit(z), _fraction(z), covers=ALL_SIZES)
    proof.equal("and divides the determinant by k²", unit.determinant, f.determinant / k**2, covers=ALL_SIZES)
    proof.explain(
        prose(
            "Divide the coefficients by $\\sqrt{ad - bc}$. The determinant becomes 1, and the map is "
            "unchanged."
        ),
        heading="Every map can be written with determinant 1",
    )

    check_real_jacobian(proof, mirror)
    example, g = MobiusMap(2, 1, 1, 1), sympy.Function("f")
    scales = [abs(example.derivative(point)) ** 2 for point in ("1", "-1/2")]
    proof.equal(
        "a map with determinant 1 changes areas",
        [example.determinant, *scales],
        [1, sympy.Rational(1, 16), 16],
        covers=SETTLING_CASE,
    )
    proof.explain(
        prose(
            "Multiplying by the complex number $f'$ turns the plane and scales it by $|f'|$. So the real "
            "Jacobian is positive, and orientation is kept whatever the determinant."
        ),
        formula=r"\det \frac{\partial (\operatorname{Re} f, \operatorname{Im} f)}{\partial (x, y)} "
        r"= |f'(z)|^2 = \frac{|ad - bc|^2}{|cz + d|^4}",
        heading="Orientation and area",
    )
    proof.explain(
        prose(
            "This map has determinant 1. It scales areas by {shrink} at $z = 1$, and by {grow} at "
            "$z = -1/2$.",
            shrink=scales[0],
            grow=scales[1],
        ),
        equations=[
            Definition(g(z), example(z)),
            Equation(sympy.Derivative(g(z), z), sympy.factor(example.derivative(z))),
        ],
    )
    points = -1 + proof.random.uniform(0.5, 2, size=50) * np.exp(1j * proof.random.uniform(0, 7, size=50))
    along_x, along_y = (
        (example(points + step) - example(points - step)) / 2e-5 for step in (1e-5, mirror * 1e-5j)
    )
    jacobians = (along_x.conj() * along_y).imag
    proof.close(
        "the Jacobian by differences", jacobians, abs(example.derivative(points)) ** 2, tolerance=1e-7
    )


THEOREMS = (
    Theorem(
        "mobius-group",
        "Möbius maps form the group PGL(2, ℂ): they compose as 2×2 matrices, so a chain of them is one of "
        "them. A map is affine exactly when c = 0.",
        _group,
        hypotheses=[_INVERTIBLE],
        source=REVIEWERS,
        title="Is a Möbius map more than linear?",
    ),
    Theorem(
        "mobius-classes",
        "The number τ decides a map's class: circular at 0, elliptic between 0 and 4, parabolic at 4, "
        "hyperbolic above 4, and otherwise loxodromic.",
        _classes,
        hypotheses=[_INVERTIBLE, "The map is not the identity."],
        source="Classical.",
        title="The classes of Möbius maps",
        formula=r"\tau = \frac{(a + d)^2}{ad - bc}",
    ),
    Theorem(
        "mobius-circles",
        "A Möbius map keeps cross-ratios, and sends circles and lines to circles and lines.",
        _circles,
        hypotheses=[_INVERTIBLE],
        source="Classical.",
        title="What a Möbius map keeps",
    ),
    Theorem(
        "mobius-determinant",
        "Setting ad − bc = 1 only normalises the matrix. Every Möbius map keeps orientation, and one with "
        "determinant 1 need not keep area.",
        _determinant,
        hypotheses=[_INVERTIBLE, "The point is not the pole."],
        source=REVIEWERS,
        title="What does determinant 1 keep?",
    ),
)
