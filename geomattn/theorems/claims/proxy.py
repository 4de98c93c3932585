"""The size of second differences is not the curvature."""

from __future__ import annotations

from typing import Any

import numpy as np
import sympy

from geomattn.derive import Definition, Label, prose
from geomattn.geometry.map_manifolds import output_manifold
from geomattn.theorems.claims.cases import UNIT_COVARIANCE, check_curvature, check_positive, u, v
from geomattn.theorems.claims.worked_surface import surface_steps
from geomattn.theorems.proof import Proof
from geomattn.theorems.theorem import Theorem

h = sympy.Symbol("h", positive=True)
_BOX = (0.5, 2)


def _second_difference(mean: Any) -> Any:
    return (mean.subs(v, v + h) - 2 * mean + mean.subs(v, v - h)) / h**2


def _flat_with_proxy(proof: Proof, name: str, mean: Any, size: Any) -> Any:
    """Check that the map is flat, and that its second difference along v has this size."""
    surface = output_manifold(list(mean), [u, v], domain={u: (0, sympy.oo)})
    check_curvature(proof, f"{name}: K = 0", surface, 0, box=_BOX)
    difference = _second_difference(mean)
    proof.equal(f"{name}: the proxy's formula", difference.dot(difference), size**2)
    with proof.aside():
        points, step = proof.random.uniform(*_BOX, size=(100, 2)), proof.random.uniform(0.05, 0.5)
        before, here, after = surface.lambdify("output")(
            [points + np.array([0, k * step]) for k in (-1, 0, 1)]
        )
        measured = np.linalg.norm(before - 2 * here + after, axis=-1) / step**2
        proof.close(
            f"{name}: the proxy's formula", measured, sympy.lambdify((u, h), size)(points[:, 0], step)
        )
    return surface


def _proxy(proof: Proof, *, lift: Any = 0) -> None:
    """``lift`` raises the polar plane into a helicoid, which is not flat."""
    turn = 2 * (1 - sympy.cos(h)) / h**2
    t = sympy.Symbol("t", positive=True)  # h = 4 atan t covers the steps between 0 and 2π
    check_positive(proof, "1 − cos h is positive", sympy.expand_trig(1 - sympy.cos(4 * sympy.atan(t))))
    polar = sympy.ImmutableMatrix([u * sympy.cos(v), u * sympy.sin(v), lift * v])
    cylinder = sympy.ImmutableMatrix([sympy.cos(v), sympy.sin(v), u])
    _flat_with_proxy(proof, "straight plane", sympy.ImmutableMatrix([u, v, 0]), sympy.S.Zero)

    def equations(surface: Any, mean: Any, size: Any) -> list[Definition]:
        return [
            Definition(Label(r"\mu"), mean, quantity=(surface, "output", ())),
            Definition(Label("P"), size, stands_for=_second_difference(mean).norm()),
        ]

    plane = _flat_with_proxy(proof, "polar plane", polar, u * turn)
    proof.explain(
        prose(
            r"Take the proxy $P$ along $v$, with a step $0 < h < 2 \pi$. On the plane $\mu = (u, v, 0)$ it "
            r"is zero. In polar coordinates, with $u > 0$, the same plane has a positive proxy:"
        ),
        equations=equations(plane, polar, u * turn),
        heading="A plane in a curved chart",
    )
    proof.include(lambda: surface_steps(plane))
    rolled = _flat_with_proxy(proof, "cylinder", cylinder, turn)
    proof.explain(
        prose("The cylinder is bent but not curved. Its proxy tends to 1 as $h$ shrinks:"),
        equations=equations(rolled, cylinder, turn),
        heading="A cylinder",
    )
    proof.include(lambda: surface_steps(rolled, formulas=False))


THEOREMS = (
    Theorem(
        "proxy",
        "The size of a map's second differences is not intrinsic. It is zero on a plane in straight "
        "coordinates, but positive on the same plane in polar ones, and on a cylinder. All three are flat.",
        _proxy,
        hypotheses=[UNIT_COVARIANCE, "The step h lies between 0 and 2π, and the polar radius is positive."],
        source="Bathula and Joshi (arXiv 2604.14702) use such a measure in their experiments. By a reader's "
        "notes, they say themselves that it is not intrinsic. The examples are geomattn's.",
        title="Second differences are not curvature",
        formula=r"P = \Vert \mu(x + h e) - 2 \mu(x) + \mu(x - h e) \Vert / h^2",
    ),
)
