"""Each named quantity from quadrature, with its error."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy as sp

from geomattn.errors import GeomattnError, suggestion
from geomattn.exact.zero import vanishes
from geomattn.families.chart import Chart
from geomattn.families.numerical import Quadrature
from geomattn.families.quadrature import Array, Estimate
from geomattn.program.constant import Constant, exact

_OF_THE_CONNECTION = (
    "christoffel_first_kind", "christoffel", "riemann", "riemann_lowered", "ricci", "scalar_curvature",
    "gaussian_curvature", "sectional_curvature", "kretschmann",
)  # fmt: skip
NAMES = ("metric", "inverse_metric", "determinant", "amari_chentsov", *_OF_THE_CONNECTION)


def estimate(
    quadrature: Quadrature, chart: Chart, name: str, point: Any, alpha: Any, plane: Any, to: Any
) -> Estimate:
    if name not in (*NAMES, "kl_divergence"):
        raise GeomattnError(f"there is no quantity {name!r}. {suggestion(name, (*NAMES, 'kl_divergence'))}")
    alpha = exact(alpha, "alpha")
    if not alpha.is_number or (alpha != 0 and name not in _OF_THE_CONNECTION):
        raise GeomattnError(
            f"alpha is {alpha}; expected a number, and only for Christoffel symbols or curvature."
        )
    if (to is not None) != (name == "kl_divergence"):
        raise GeomattnError("kl_divergence, and no other quantity, takes a second point as to=.")
    vectors = read_plane(name, plane, len(chart.coordinates))
    values = quadrature.values(chart.point(point, "the point"))
    if name == "kl_divergence":
        return quadrature.divergence(values, quadrature.values(chart.point(to, "to")))
    if name == "amari_chentsov":
        return quadrature.score_moments(values, 3)
    if name not in _OF_THE_CONNECTION:
        inputs = [quadrature.score_moments(values, 2)]
    else:
        inputs = quadrature.jet(values, 2, second=not name.startswith("christoffel"))
        inputs += quadrature.jet(values, 3, second=False)[: len(inputs) - 1] if alpha != 0 else []
    if name not in ("metric", "determinant", "christoffel_first_kind"):
        quadrature.require_regular(inputs[0], values)
    return _propagated(lambda *arrays: _quantity(name, float(alpha), vectors, *arrays), inputs)


def read_plane(name: str, plane: Any, dimension: int) -> Array | None:
    """The plane of a sectional curvature, and None for any other quantity that this dimension has."""
    if name == "gaussian_curvature" and dimension != 2:
        raise GeomattnError(
            f"Gaussian curvature belongs to a surface, but this family has dimension {dimension}. "
            "Use scalar_curvature or sectional_curvature."
        )
    if name != "sectional_curvature":
        if plane is not None:
            raise GeomattnError(f"plane applies to sectional_curvature, not to {name}. Leave it out.")
        return None
    vectors = Constant(np.eye(2) if plane is None else plane, "plane", ndim=2)
    if vectors.shape != (2, dimension) or vectors.free_symbols or _are_parallel(*vectors.exact):
        raise GeomattnError(
            f"sectional_curvature needs plane=(x, y): two independent vectors of {dimension} numbers."
        )
    return vectors.entries.astype(float)


def _are_parallel(x: Sequence[sp.Expr], y: Sequence[sp.Expr]) -> bool:
    return all(vanishes(x[a] * y[b] - x[b] * y[a]) for a in range(len(x)) for b in range(a))


def _propagated(formula: Any, inputs: list[Estimate]) -> Estimate:
    """The formula's value, with the errors of its inputs carried through to first order."""
    arrays = [value for value, _ in inputs]
    result = formula(*arrays)
    total = np.zeros_like(result)
    for slot, (value, error) in enumerate(inputs):
        for index in np.ndindex(value.shape):
            moved = value.copy()
            moved[index] += error[index]
            total = total + np.abs(formula(*arrays[:slot], moved, *arrays[slot + 1 :]) - result)
    return Estimate(result, total) if np.ndim(result) else Estimate(float(result), float(total))


def _quantity(name: str, alpha: float, plane: Array | None, g: Array, *rest: Array) -> Any:
    """``rest`` holds derivatives of g and then, unless α = 0, T and as many derivatives less one.

    This is dense NumPy, apart from ``geometry.curvature``, because it runs once for each entry of its inputs.
    """
    if not rest:
        return g if name == "metric" else np.linalg.det(g) if name == "determinant" else np.linalg.inv(g)
    slopes = rest[: len(rest) // 2] if alpha else rest
    first = [(np.einsum("acb...->abc...", d) + d - np.einsum("bca...->abc...", d)) / 2 for d in slopes]
    if alpha:
        first = [symbols - alpha / 2 * skewness for symbols, skewness in zip(first, rest[len(slopes) :])]
    if name == "christoffel_first_kind":
        return first[0]
    inverse = np.linalg.inv(g)
    gamma = np.einsum("ae,ebc->abc", inverse, first[0])
    if name == "christoffel":
        return gamma
    d_gamma = np.einsum("ae,ebcd->abcd", inverse, first[1] - np.einsum("efd,fbc->ebcd", slopes[0], gamma))
    half = np.einsum("adbc->abcd", d_gamma) + np.einsum("ace,edb->abcd", gamma, gamma)
    riemann = half - half.swapaxes(2, 3)
    lowered, ricci = np.einsum("ae,ebcd->abcd", g, riemann), np.einsum("abad->bd", riemann)
    if plane is not None:
        span = np.outer(plane[0], plane[1]) - np.outer(plane[1], plane[0])
        return np.einsum("abcd,ab,cd", lowered, span, span) / (4 * np.linalg.det(plane @ g @ plane.T))
    if name == "kretschmann":
        return np.einsum("abcd,aefg,be,cf,dg", lowered, riemann, inverse, inverse, inverse)
    scalar = np.sum(inverse * ricci)
    curvatures = {"riemann": riemann, "riemann_lowered": lowered, "ricci": ricci, "scalar_curvature": scalar}
    return (curvatures | {"gaussian_curvature": scalar / 2})[name]
