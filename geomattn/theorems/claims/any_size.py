"""Why an open piece of an affine space is flat, in matrix algebra that fixes no size."""

from __future__ import annotations

from typing import Any

import sympy

from geomattn.derive import Definition, Equation, prose
from geomattn.derive.manifolds.curvature_steps import GAUSS_EQUATION
from geomattn.theorems.claims.worked_surface import FISHER_RAO
from geomattn.theorems.proof import Proof


class Matrix(sympy.MatrixSymbol):
    """A matrix of any size, whose name is LaTeX, or has its LaTeX in a table."""

    def _latex(self, printer: Any) -> str:
        spelled = {"Sigma": r"\Sigma", "h": "h_{ab}", "ones": r"\mathbf{1}"}
        return spelled.get(str(self.name), str(self.name))


# n coordinates, m outputs and N keys. A displayed equation is rechecked at random sizes, which need m > n.
n, _normals, N = sympy.symbols("n normals N", integer=True, positive=True)
m = n + _normals
B = Matrix("B", m, n)


def check_matrices(proof: Proof, claim: str, left: sympy.MatrixExpr, right: sympy.MatrixExpr) -> bool:
    """For any number of outputs, so also for m = n."""
    return bool(proof.identity(claim, *(side.xreplace({m: sympy.Symbol("m")}) for side in (left, right))))


def check_no_normal_part(proof: Proof, subject: str, basis: Any, *, bend: Any = 0) -> list[Equation]:
    """Check that II = 0 for μ = c + basis φ(x), in matrix algebra that fixes no size.

    ``bend`` adds an arbitrary vector to the second derivative. The result is the working, for display.
    """
    size = basis.rows
    covariance, chart, h = Matrix("Sigma", size, size), Matrix("D", n, n), Matrix("h", n, 1)
    jacobian, second = basis * chart, basis * h + bend * Matrix("e", size, 1)
    metric = jacobian.T * covariance.I * jacobian
    tangent = jacobian * sympy.Inverse(metric) * jacobian.T * covariance.I * second
    is_tangent = check_matrices(proof, f"{subject}: II = 0", second, tangent)
    J, g, H = Matrix("J", size, n), Matrix("g", n, n), Matrix(r"\mu_{ab}", size, 1)
    second_form = Matrix(r"\mathrm{II}_{ab}", size, 1)
    return [
        Definition(J, jacobian),
        Definition(H, second),
        Definition(g, metric),
        Definition(second_form, H - J * g.I * J.T * covariance.I * H),
        Equation(second_form, 0 if is_tangent else second - tangent),
    ]


def explain_no_normal_part(proof: Proof, working: list[Equation]) -> None:
    proof.explain(
        prose(
            r"Write $D$ for the Jacobian of $\phi$, which is invertible, $h_{ab}$ for $\partial_a \partial_b "
            r"\phi$ and $\mu_{ab}$ for $\partial_a \partial_b \mu$. An output is the Gaussian "
            r"$p = N(\mu, \Sigma)$, whose Fisher-Rao metric is"
        ),
        formula=FISHER_RAO,
        equations=working[:3],
        heading="The metric",
    )
    proof.explain(
        prose(r"The second fundamental form is $\mu_{ab}$ less its tangent part, and the two are equal:"),
        equations=working[3:],
        heading="Curvature",
    )
    proof.explain(
        prose(r"No step fixed the size of a matrix. As $\Sigma$ is constant, the Gauss equation applies:"),
        formula=GAUSS_EQUATION + " = 0",
    )
