"""Each named quantity from quadrature, with its error.

Quadrature gives the jets of g and T at a point, and `Geometry` makes every other quantity from those.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, permutations

import numpy as np

from geomattn.errors import GeomattnError, suggestion
from geomattn.families.alpha_connection import SHIFT, ShiftedGeometry
from geomattn.families.chart import Chart
from geomattn.families.quadrature import Array, Estimate
from geomattn.families.quadrature_moments import Quadrature
from geomattn.geometry.algebra import Algebra
from geomattn.geometry.curvature import Geometry
from geomattn.geometry.quantity_table import Quantity, find_quantity, read_plane
from geomattn.geometry.setting import Setting
from geomattn.numeric.floats import Floats
from geomattn.numeric.jet import Jet
from geomattn.program.constant import exact

_OF_THE_CONNECTION = (
    "christoffel_first_kind", "christoffel", "riemann", "riemann_lowered", "ricci", "scalar_curvature",
    "gaussian_curvature", "sectional_curvature", "kretschmann",
)  # fmt: skip
_NAMES = ("metric", "inverse_metric", "determinant", "amari_chentsov", *_OF_THE_CONNECTION)
_AMARI_CHENTSOV = replace(SHIFT, name="amari_chentsov")


class _Batches(Algebra):
    """Scalars that are arrays of floats. One pivot need not suit all the entries of such an array."""

    avoids_pivots = True


def read_quantity(
    name: object, plane: object, setting: Setting, others: Sequence[str] = ()
) -> tuple[Quantity, Array | None]:
    """A quantity that quadrature gives, and the plane if it is a sectional curvature."""
    if not isinstance(name, str) or name not in _NAMES:
        raise GeomattnError(f"there is no quantity {name!r}. {suggestion(name, (*_NAMES, *others))}")
    quantity = _AMARI_CHENTSOV if name == _AMARI_CHENTSOV.name else find_quantity(name, setting)
    vectors = read_plane(name, plane, setting)
    if vectors is not None and vectors.free_symbols:
        raise GeomattnError("quadrature needs numbers, but the plane holds symbols. Give numbers for them.")
    return quantity, None if vectors is None else vectors.entries.astype(float)


def estimate(
    quadrature: Quadrature,
    chart: Chart,
    setting: Setting,
    name: str,
    point: object,
    *,
    alpha: object,
    plane: object,
    to: object,
) -> Estimate:
    """What `Family.estimate` returns."""
    if name == "kl_divergence":
        read_plane(name, plane, setting)
    else:
        quantity, vectors = read_quantity(name, plane, setting, ["kl_divergence"])
    exact_alpha = exact(alpha, "alpha")
    if not exact_alpha.is_number or (exact_alpha != 0 and name not in _OF_THE_CONNECTION):
        raise GeomattnError(
            f"alpha is {exact_alpha}; expected a number, and only for Christoffel symbols or curvature."
        )
    if (to is not None) != (name == "kl_divergence"):
        raise GeomattnError("kl_divergence, and no other quantity, takes a second point as to=.")
    values = quadrature.values(chart.point(point, "the point"))
    if name == "kl_divergence":
        return quadrature.divergence(values, quadrature.values(chart.point(to, "to")))
    if name in ("metric", "amari_chentsov"):
        return quadrature.score_moments(values, len(quantity.indices))
    metric = quadrature.jet(values, 2, quantity.order)
    if quantity.needs_inverse:
        quadrature.require_regular(metric[0], values)
    skewness = quadrature.jet(values, 3, quantity.order - 1) if exact_alpha != 0 else []
    return _propagated(quantity, vectors, metric, skewness, float(exact_alpha))


def _propagated(
    quantity: Quantity, plane: Array | None, metric: list[Estimate], skewness: list[Estimate], alpha: float
) -> Estimate:
    """A quantity from the derivatives of g and T, with their errors carried through to first order."""
    # In these units the metric's diagonal is near 1, so that no minor leaves the range of floats.
    units = 2.0 ** (np.frexp(np.diag(metric[0].value))[1] // 2)
    n, jets = len(units), _perturbed_jets([metric, skewness] if skewness else [metric], units)
    if skewness:
        shifted = ShiftedGeometry(n, _Batches(), jets[0], jets[1] * (alpha / 2))
        # Its own ``riemann_lowered`` is only the part that has the symmetries of a metric's.
        component = getattr(shifted, "curvature" if quantity.name == "riemann_lowered" else quantity.name)
    else:
        component = getattr(Geometry(n, _Batches(), lambda a, b: jets[0][a, b]), quantity.name)
    vectors = () if plane is None else plane * units
    results = np.empty((*(n,) * len(quantity.indices), jets[0].shape[-1]))
    for index in np.ndindex(results.shape[:-1]):
        results[index] = component(*index, *vectors)
    pair = results[..., 0], np.abs(results[..., 1:] - results[..., :1]).sum(axis=-1)
    scales = [units if kind == "l" else 1 / units for kind in quantity.indices]
    if scales:
        return Estimate(*(_scaled(array, scales) for array in pair))
    scale = units.prod() ** 2 if quantity.name == "determinant" else 1
    return Estimate(*(float(number * scale) for number in pair))


def _perturbed_jets(tensors: list[list[Estimate]], units: Array) -> list[Jet]:
    """Jets of symmetric tensors, each given as a list of its derivatives, with a last axis over trials.

    The first trial has the values. Each other one moves one independent entry by its error.
    """

    def sorted_indices(count: int) -> list[tuple[int, ...]]:
        return list(combinations_with_replacement(range(len(units)), count))

    ranks = [derivatives[0].value.ndim for derivatives in tensors]
    entries = [
        (place, key, index)
        for place, derivatives in enumerate(tensors)
        for order in range(len(derivatives))
        for key in sorted_indices(order)
        for index in sorted_indices(ranks[place])
    ]
    scaled = [[[_scaled(x, [1 / units] * x.ndim) for x in pair] for pair in each] for each in tensors]
    parts: list[dict[tuple[int, ...], Array]] = [{} for _ in tensors]
    for trial, (place, key, index) in enumerate(entries, 1):
        value, error = (array[(slice(None),) * len(index) + key] for array in scaled[place][len(key)])
        if key not in parts[place]:
            parts[place][key] = np.repeat(value[..., None], 1 + len(entries), axis=-1)
        for permuted in set(permutations(index)):
            parts[place][key][(*permuted, trial)] += error[index]
    return [Jet(Floats(), len(derivatives) - 1, each) for derivatives, each in zip(tensors, parts)]


def _scaled(array: Array, scales: Sequence[Array]) -> Array:
    """Each axis times its own vector of factors."""
    for factors in np.ix_(*scales):
        array = array * factors
    return array
