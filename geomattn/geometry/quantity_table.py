"""Each quantity's name, indices and symmetry, and which manifolds have it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from geomattn.errors import GeomattnError, MissingQuantityError, suggestion
from geomattn.exact.zero import vanishes
from geomattn.geometry.curvature import Geometry
from geomattn.geometry.maps import read_vector
from geomattn.geometry.metric_sources import Gaussian, VaryingGaussian
from geomattn.geometry.setting import Setting
from geomattn.geometry.symmetry import (
    Index,
    Swaps,
    antisymmetric,
    independent,
    no_symmetry,
    riemann_symmetry,
    symmetric,
)
from geomattn.program.constant import Constant


@dataclass(frozen=True)
class Quantity:
    """Something that a manifold can compute, described apart from any arithmetic.

    ``order`` counts derivatives of the metric, and ``curvature_units`` powers of inverse length.
    """

    name: str
    letter: str
    indices: str
    order: int
    symmetry: Swaps = no_symmetry
    curvature_units: int = 0
    needs_inverse: bool = True

    @property
    def largest_floor(self) -> float:
        """The most that a component's natural size may count for, when its error is judged."""
        return 1.0 if self.curvature_units else math.inf

    def in_geometry(self, geometry: Geometry, ingredients: Sequence[Any]) -> Callable[..., Any]:
        """What gives a component from its indices, or a sectional curvature from two vectors."""
        return getattr(geometry, self.name)

    def outputs(self, setting: Setting) -> int:
        return setting.shapes[0][0] if "o" in self.indices else 0

    def shape(self, setting: Setting) -> tuple[int, ...]:
        return tuple(self.outputs(setting) if kind == "o" else setting.dimension for kind in self.indices)

    def independent(self, setting: Setting) -> list[Index]:
        return list(independent(self.shape(setting), self.symmetry))


QUANTITIES = {
    quantity.name: quantity
    for quantity in (
        Quantity("output", r"\mu", "o", 0, needs_inverse=False),
        Quantity("jacobian", "J", "ol", 0, needs_inverse=False),
        Quantity("metric", "g", "ll", 0, symmetric(0, 1), needs_inverse=False),
        Quantity("determinant", r"\det g", "", 0, needs_inverse=False),
        Quantity("inverse_metric", "g", "uu", 0, symmetric(0, 1)),
        Quantity("christoffel_first_kind", r"\Gamma", "lll", 1, symmetric(1, 2), 1, False),
        Quantity("christoffel", r"\Gamma", "ull", 1, symmetric(1, 2), 1),
        Quantity("second_fundamental_form", r"\mathrm{II}", "llo", 1, symmetric(0, 1), 1),
        Quantity("mean_curvature", "H", "o", 1, curvature_units=1),
        Quantity("riemann_lowered", "R", "llll", 2, riemann_symmetry, 2),
        Quantity("riemann", "R", "ulll", 2, antisymmetric(2, 3), 2),
        Quantity("ricci", r"\mathrm{Ric}", "ll", 2, symmetric(0, 1), 2),
        Quantity("einstein", "G", "ll", 2, symmetric(0, 1), 2),
        Quantity("schouten", "P", "ll", 2, symmetric(0, 1), 2),
        Quantity("weyl", "C", "ulll", 2, antisymmetric(2, 3), 2),
        Quantity("scalar_curvature", "R", "", 2, curvature_units=2),
        Quantity("gaussian_curvature", "K", "", 2, curvature_units=2),
        Quantity("sectional_curvature", "K", "", 2, curvature_units=2),
        Quantity("kretschmann", r"\mathcal{K}", "", 2, curvature_units=4),
    )
}


def find_quantity(name: str, setting: Setting) -> Quantity:
    """The quantity of this name, if this manifold has it."""
    if not isinstance(name, str) or name not in QUANTITIES:
        raise GeomattnError(f"there is no quantity {name!r}. {suggestion(name, QUANTITIES)}")
    quantity, n = QUANTITIES[name], setting.dimension
    if name == "gaussian_curvature" and n != 2:
        raise MissingQuantityError(
            f"Gaussian curvature belongs to a surface, but this manifold has dimension {n}. "
            "Use scalar_curvature or sectional_curvature."
        )
    if name == "sectional_curvature" and n < 2:
        raise MissingQuantityError(
            "sectional curvature belongs to a plane, and with one coordinate there is none."
        )
    if name in ("schouten", "weyl") and n < 3:
        raise MissingQuantityError(
            f"the {name.title()} tensor divides by n − 2, so it needs three dimensions or more, and this "
            f"manifold has {n}. Here scalar_curvature is all the curvature there is."
        )
    kinds = (Gaussian, VaryingGaussian) if quantity.order == 0 else (Gaussian,)
    if "o" in quantity.indices and not isinstance(setting.source, kinds):
        constant = " with a constant covariance" if quantity.order else ""
        raise MissingQuantityError(
            f"{name} belongs to a map into a flat space. Use output_manifold{constant}."
        )
    return quantity


def read_plane(quantity: str, given: Any, setting: Setting) -> Constant | None:
    """The two tangent vectors of a sectional curvature, as rows. Any other quantity must be given none."""
    if quantity != "sectional_curvature":
        if given is not None:
            raise GeomattnError(f"plane applies to sectional_curvature, not to {quantity}. Leave it out.")
        return None
    given = np.eye(2) if given is None and setting.dimension == 2 else given
    rows = list(given) if np.iterable(given) else []
    if len(rows) != 2:
        raise GeomattnError("sectional_curvature needs plane=(x, y), two tangent vectors.")
    known = [*setting.coordinates, *setting.symbols]
    vectors = [read_vector(row, "a vector of the plane", known) for row in rows]
    if any(len(vector) != setting.dimension for vector in vectors):
        raise GeomattnError(
            f"the plane's vectors have {len(vectors[0])} and {len(vectors[1])} entries, but need "
            f"{setting.dimension} each, one for each coordinate."
        )
    plane = Constant([vector.exact.tolist() for vector in vectors], "the plane")
    if plane.rank_bound(setting.values) < 2 or (not plane.free_symbols and _are_parallel(*plane.exact)):
        raise GeomattnError("the two vectors are parallel, so they span no plane. Give independent ones.")
    return plane


def _are_parallel(x: Sequence[sympy.Expr], y: Sequence[sympy.Expr]) -> bool:
    """Also where a zero is disguised, as log 6 − log 2 − log 3 is."""
    minors = (x[a] * y[b] - x[b] * y[a] for a in range(len(x)) for b in range(a))
    return all(vanishes(minor, undecided=False) for minor in minors)


def plane_at(
    plane: Constant | None, setting: Setting, point: Sequence[sympy.Expr] | None = None
) -> list[list[sympy.Expr]]:
    """The plane's vectors, with the values of the parameters and of a point. None has no vectors."""
    values = setting.values | dict(zip(setting.coordinates, () if point is None else point))
    return [[entry.xreplace(values) for entry in row] for row in (() if plane is None else plane.exact)]
