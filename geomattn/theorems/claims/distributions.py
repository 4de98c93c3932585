"""What second moments do and do not say of a distribution. These are registered with `moments`."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import sympy

from geomattn import bilinear as bl
from geomattn import moments as mo
from geomattn.arrays import apply, as_arrays
from geomattn.derive import Definition, Equation, Label, Table, prose, rounded
from geomattn.theorems.claims.symbol_arrays import named, unknowns
from geomattn.theorems.proof import Proof
from geomattn.theorems.result import SETTLING_CASE
from geomattn.theorems.theorem import Theorem


def _gaussian(proof: Proof, *, quartic: int = 0) -> None:
    def energy(z: np.ndarray) -> Any:
        return (z**2).sum(axis=-1) / 2 + quartic * (z**4).sum(axis=-1)

    root, mean, z, t = unknowns("a", 2, 2), unknowns("m", 2), unknowns("z", 2), unknowns("t", 2)
    generating, sizes = t @ mean + t @ root @ root.T @ t / 2, "2 dimensions"
    proof.equal(
        "completing the square",
        t @ (mean + root @ z) - energy(z),
        generating - energy(z - t @ root),
        covers=sizes,
    )
    third = mo.cumulant_from_generating_function(sympy.exp(generating), list(t), 3)
    proof.equal("the third cumulant is 0", third, 0, covers=sizes)
    proof.explain(
        prose(
            "Write $X = m + Az$, with $z$ standard normal and $\\Sigma = AA^\\top$. Complete the square. The "
            "last term only shifts the density of $z$, which leaves its integral at 1."
        ),
        formula=r"t \cdot (m + Az) - \tfrac12 \|z\|^2 = t \cdot m + \tfrac12 t^\top \Sigma t "
        r"- \tfrac12 \|z - A^\top t\|^2",
        heading="The generating function",
    )
    psi = Label(r"\psi")
    proof.explain(
        prose(
            "So $\\psi = \\log E\\, e^{t \\cdot X}$ is quadratic. Cumulants are its derivatives at $t = 0$."
        ),
        equations=[
            Definition(psi, t @ mean + sum(x**2 for x in t @ root) / 2),
            Equation(sympy.Derivative(psi, t[0], t[1]), root[0] @ root[1]),
            Equation(sympy.Derivative(psi, t[0], t[0], t[1]), 0),
        ],
    )
    # On a smooth density with no tails to speak of, the trapezoid rule is exact to rounding.
    grid = (np.argwhere(np.ones((49, 49))) - 24) / 2
    samples = proof.random.normal(size=2) + grid @ proof.random.uniform(-1, 1, size=(2, 2))
    found = [mo.cumulant(samples, order, weights=np.exp(-energy(grid))).ravel() for order in range(3, 7)]
    proof.close("orders 3 to 6, by quadrature", np.concatenate(found), 0)


def _circle(proof: Proof, *, shear: int = 0) -> None:
    distortion = np.array([[1, shear], [0, 1]])
    points = mo.circle_points(12, exact=True) @ distortion
    spread, fourth = mo.covariance(points), mo.cokurtosis(points)[0, 0, 1, 1]
    proof.equal("the covariance is half the identity", spread, sympy.eye(2) / 2)
    proof.equal("the mean of x²y² is 1/8, not 1/4", fourth, sympy.Rational(1, 8))
    proof.require("x and y are dependent", not mo.independence(points).pairwise)
    x, y = sympy.cos(theta := sympy.Symbol("theta", real=True)), sympy.sin(theta)
    proof.explain(
        prose(
            "Let $(x, y) = (\\cos\\theta, \\sin\\theta)$. Over 12 equal steps, as over the whole circle, "
            "a wave of frequency 1 to 11 has mean 0. So $E\\,xy = 0$ and $E\\,x^2 = E\\,y^2 = 1/2$."
        ),
        equations=[Equation(x * y, sympy.sin(2 * theta) / 2), Equation(x**2, (1 + sympy.cos(2 * theta)) / 2)],
        heading="No covariance",
    )
    proof.explain(
        prose("Independence would give $E\\,x^2 y^2 = 1/4$, but the mean is {fourth}.", fourth=fourth),
        equations=[Equation(x**2 * y**2, (1 - sympy.cos(4 * theta)) / 8)],
        heading="Dependence",
    )
    angles = proof.random.uniform(0, 7) + 2 * np.pi * np.linspace(0, 1, proof.random.integers(5, 99), False)
    points = np.stack([np.cos(angles), np.sin(angles)], axis=-1) @ distortion
    found = mo.covariance(points)[0, 1], mo.cokurtosis(points)[0, 0, 1, 1]
    proof.close("the same on another regular polygon", found, [0, 1 / 8])


def _anscombe(proof: Proof, *, stretch: int = 1) -> None:
    quartet = mo.anscombe_quartet(exact=True)
    quartet[1, :, 1] *= stretch
    second = mo.covariance(quartet).reshape(4, -1)[:, [0, 1, 3]]
    third = mo.coskewness(quartet).reshape(4, -1)[:, [0, 1, 3, 7]]
    proof.require(
        "second moments agree within 0.2%",
        sympy.Lt(abs(second / second[0] - 1).max(), sympy.Rational(1, 500), evaluate=False),
    )
    gap = min(abs(one - other).max() for one, other in itertools.combinations(third, 2))
    proof.require("any two sets differ by more than 5 in a third moment", sympy.Gt(gap, 5, evaluate=False))
    columns = (f"${name}$" for name in ("x^2", "xy", "y^2", "x^3", "x^2 y", "x y^2", "y^3"))
    rows = [
        [number, *(rounded(x, digits=4) for x in row)]
        for number, row in enumerate(np.hstack([second, third]), 1)
    ]
    proof.explain(
        "Each entry is the mean of a product of centred variables over the 11 points of a set. The data are "
        "decimals, so the means are rational numbers; the table rounds them.",
        table=Table(["Set", *map(prose, columns)], rows),
        heading="The central moments",
    )
    proof.explain(
        "The largest relative difference from the first set in a second moment is below 0.2%.",
        equations=[Equation(abs(second / second[0] - 1).max(), sympy.Rational(1, 500), relation="<")],
    )
    shifted = quartet.astype(float) + proof.random.normal(scale=100, size=(4, 1, 2))
    spreads = np.array([np.cov(points.T, bias=True) for points in shifted])
    proof.close("NumPy's covariances agree, after any shift", spreads[1:], spreads[[0, 0, 0]], tolerance=2e-3)


def _matrices_of(tokens: np.ndarray, power: int) -> dict[str, np.ndarray]:
    distances = apply("sqrt", ((tokens[:, None] - tokens) ** 2).sum(axis=-1))
    return {
        "covariance": mo.covariance(tokens.T),
        "distance": distances**power,
        "adjacency": ((distances > 0) & (distances < 4)).astype(int),
        "attention": bl.attention_weights(-apply("log", 1 + distances)),
    }


def _matrices(proof: Proof, *, power: int = 1) -> None:
    samples, mix, (x, y), sizes = unknowns("x", 3, 2), unknowns("c", 2), unknowns("d", 2, 2), "2 dimensions"
    spread = mo.covariance(samples)
    centred = samples @ mix - (samples @ mix).sum() / 3
    proof.equal("a covariance is symmetric", spread, spread.T, covers="3 samples in 2 dimensions")
    proof.equal(
        "its form is a mean square",
        mix @ spread @ mix,
        centred @ centred / 3,
        covers="3 samples in 2 dimensions",
    )
    proof.equal(
        "Lagrange's identity, for the triangle inequality",
        (x @ x) * (y @ y) - (x @ y) ** 2,
        (x[0] * y[1] - x[1] * y[0]) ** 2,
        covers=sizes,
    )
    proof.equal(
        "attention weights sum to 1", bl.attention_weights(unknowns("s", 3)).sum(), 1, covers="3 tokens"
    )
    proof.explain(
        "A covariance is semi-definite because its form is a variance. Euclidean distances obey the triangle "
        "inequality by the Cauchy-Schwarz inequality. A softmax divides each row by its own sum.",
        formula=[
            r"c^\top C c = E\left[(c \cdot (X - \mu))^2\right] \geq 0",
            r"(\|x\| + \|y\|)^2 - \|x + y\|^2 = 2\, (\|x\| \|y\| - x \cdot y) \geq 0",
            r"A_{ij} = e^{S_{ij}} / \textstyle\sum_k e^{S_{ik}}",
        ],
        heading="The rules",
    )

    (tokens,) = as_arrays(tokens=[[0, 0, 3], [3, 0, 3], [0, 4, 3]], exact=True)
    matrices = _matrices_of(tokens, power)
    for kind, matrix in matrices.items():
        possible = [name for name, report in mo.matrix_kinds(matrix).items() if report]
        proof.require(
            f"the {kind} matrix is of no other kind",
            possible == [kind],
            covers=SETTLING_CASE,
            detail=f"it can be {possible}",
        )
    proof.require(
        "symmetric scores give asymmetric weights",
        (matrices["attention"] != matrices["attention"].T).any(),
        covers=SETTLING_CASE,
    )
    (_, c_is), (_, d_is), (_, e_is), (A, a_is) = map(named, "CDEA", matrices.values())
    proof.explain(
        prose(
            "Take the tokens $(0, 0, 3)$, $(3, 0, 3)$ and $(0, 4, 3)$. $C$ is their covariance over the "
            "three features, $D$ holds their distances, $E$ joins those closer than 4, and $A$ is the "
            "softmax of the symmetric scores $-\\log(1 + D_{ij})$. Each breaks a rule of every other kind."
        ),
        equations=[c_is, d_is, e_is, a_is, Equation(A, A.T, relation="!=")],
        heading="Four matrices from the same tokens",
    )
    covariance, distances, _, attention = _matrices_of(proof.random.normal(size=(12, 3)), power).values()
    detours = distances[:, :, None] + distances - distances[:, None, :]
    proof.close("no negative eigenvalue", np.minimum(np.linalg.eigvalsh(covariance), 0), 0)
    proof.close("no detour is shorter", np.minimum(detours, 0), 0)
    proof.close("rows sum to 1", attention.sum(axis=-1), 1)


THEOREMS = (
    Theorem(
        "moments-gaussian",
        "A Gaussian has no cumulants past the second.",
        _gaussian,
        source="Classical.",
        title="The cumulants of a Gaussian",
        formula=r"\log E\, e^{t \cdot X} = t \cdot m + \tfrac12 t^\top \Sigma t",
    ),
    Theorem(
        "moments-circle",
        "The two coordinates of a point on a circle have no covariance, and are dependent.",
        _circle,
        hypotheses=[
            "The point is one of 12 that are equally spaced and equally likely. Not every set on a circle "
            "will do: the corners of an upright square are independent."
        ],
        source="Classical.",
        title="Uncorrelated is not independent",
    ),
    Theorem(
        "moments-anscombe",
        "Anscombe's four sets share their second moments to within 0.2%, and differ in their third.",
        _anscombe,
        source="The data are F. J. Anscombe's, from Graphs in Statistical Analysis (1973).",
        title="Anscombe's quartet",
    ),
    Theorem(
        "moments-matrices",
        "A covariance matrix is symmetric and semi-definite. A distance matrix is symmetric, 0 on the "
        "diagonal, and obeys the triangle inequality. An adjacency matrix holds 0 and 1. The rows of an "
        "attention matrix sum to 1, and it need not be symmetric. None of these kinds contains another.",
        _matrices,
        source="Classical.",
        title="Four kinds of square matrix",
    ),
)
