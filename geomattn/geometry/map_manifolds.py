"""The Fisher-Rao manifolds of a map: of its outputs as a Gaussian's mean, and of its weights."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy
from flint import arb

from geomattn.errors import GeomattnError
from geomattn.geometry.manifold import Manifold, from_setting
from geomattn.geometry.maps import (
    ExpressionMap,
    Map,
    TracedMap,
    as_map,
    fixed,
    followed_by,
    is_function,
    read_coordinates,
    symbols_in,
    vector_map,
)
from geomattn.geometry.matrices import exact_precision, not_definite, read_symmetric
from geomattn.geometry.metric_sources import Gaussian, Source, VaryingGaussian, Weights
from geomattn.geometry.rank import format_point
from geomattn.geometry.setting import Setting, Values
from geomattn.numeric.balls import precision
from geomattn.numeric.jet import Jet
from geomattn.parsing.lookalikes import refuse_stand_ins
from geomattn.program.constant import Constant
from geomattn.program.recognition import without_masked_entries


def output_manifold(
    map: Any,
    coordinates: Any,
    *,
    covariance: Any = None,
    origin: Any = None,
    directions: Any = None,
    domain: Mapping[Any, Any] | None = None,
    work_limit: float | None = None,
) -> Manifold:
    r"""The outputs of a map, read as Gaussians $N(\mu, \Sigma)$, with their Fisher-Rao metric.

    $$g_{ab} = \partial_a\mu^\top \Sigma^{-1} \partial_b\mu
    + \tfrac12 \operatorname{tr}(\Sigma^{-1} \partial_a\Sigma\, \Sigma^{-1} \partial_b\Sigma)$$

    Parameters
    ----------
    map
        A head, any function of one vector written with ``geomattn.ops``, or a list of formulas.
    coordinates
        Names such as ``"u v"``, or SymPy symbols.
    covariance
        One variance, a variance for each output, or a matrix; the identity by default. It may use
        the coordinates, or be a function of them.
    origin, directions
        A slice: the map's input is ``origin + coordinates @ directions``.
    domain, work_limit
        As for ``Manifold``.

    Examples
    --------
    >>> output_manifold(["u", "v", "u*v"], "u v").gaussian_curvature
    -1/(u**2 + v**2 + 1)**2
    """
    symbols = read_coordinates(coordinates, map, covariance)
    known = symbols_in(map, covariance, origin, directions)
    mean, outputs = vector_map(map, symbols, origin=origin, directions=directions, symbols=known)
    source = Gaussian(mean) if covariance is None else _gaussian(mean, outputs, covariance, symbols, known)
    setting = Setting(source, symbols, domain, work_limit)
    if source.has_unchecked_covariance:
        _check_covariance(setting, covariance)
    if isinstance(mean, ExpressionMap) and isinstance(source, Gaussian):
        used = {symbol for entry in mean.expressions.flat for symbol in entry.free_symbols}
        refuse_stand_ins(
            [symbol.name for symbol in setting.symbols if symbol not in known],
            [symbol.name for symbol in symbols if symbol not in used],
            "If it is a parameter, write it as a SymPy symbol.",
        )
    return from_setting(setting)


def _gaussian(
    mean: Map,
    outputs: int,
    covariance: Any,
    coordinates: Sequence[sympy.Symbol],
    known: Sequence[sympy.Symbol],
) -> Source:
    if is_function(covariance):
        function = as_map(covariance, coordinates, "covariance")
        _check_covariance_shape(function.shape, outputs)
        return VaryingGaussian(
            mean, followed_by(function, lambda x: x if x.ndim else x.broadcast_to(outputs))
        )
    symbols = [*known, *coordinates]
    spread = Constant(covariance, "covariance", symbols=symbols)
    _check_covariance_shape(spread.shape, outputs)
    if spread.ndim == 2:
        spread = read_symmetric(spread, "covariance", outputs, "output", symbols)
        if not any(spread.entries[~np.eye(outputs, dtype=bool)]):
            spread = Constant(spread.entries.diagonal(), "covariance")
    elif spread.ndim == 0:
        spread = Constant(np.broadcast_to(spread.entries, outputs), "covariance")
    if spread.is_rational:
        if spread.ndim == 1 and all(variance == 1 for variance in spread.entries):
            return Gaussian(mean)
        return Gaussian(mean, fixed(exact_precision(spread)), inverted=True)
    if spread.free_symbols.isdisjoint(coordinates):
        return Gaussian(mean, fixed(spread))
    return VaryingGaussian(mean, ExpressionMap(spread.exact, coordinates))


def _check_covariance_shape(shape: tuple[int, ...], outputs: int) -> None:
    if shape not in ((), (outputs,), (outputs, outputs)):
        raise GeomattnError(
            f"covariance has shape {shape}, but the map has {outputs} outputs. Give one variance, "
            f"{outputs} of them, or a matrix of shape ({outputs}, {outputs})."
        )


def _check_covariance(setting: Setting, given: Any) -> None:
    """What only balls can check: the symmetry of a function's result, and the signs of irrational numbers."""
    source = setting.source
    if is_function(given) and len(setting.shapes[1]) == 2:
        for values, ingredients in _ingredients_at_samples(setting):
            matrix = ingredients[1].value
            for a, b in np.argwhere(matrix != matrix.T):
                raise GeomattnError(
                    f"covariance is not symmetric: at {format_point(setting, values)}, entries [{a}, {b}] "
                    f"and [{b}, {a}] differ. Make them equal, for instance with (A + A.T)/2."
                )
    elif isinstance(source, Gaussian) and not any(x.free_symbols for x in source.maps[1].unknowns):
        for _, ingredients in _ingredients_at_samples(setting):
            if any(minor <= 0 for minor in source.conditions(ingredients)):
                raise not_definite("one of its leading minors is not positive")


def _ingredients_at_samples(setting: Setting) -> list[tuple[Values, list[Jet]]]:
    found = []
    for values in setting.samples(3):
        with precision(128), contextlib.suppress(ZeroDivisionError):
            found.append((values, setting.in_balls(values, 0)[1]))
    return found


def weight_manifold(
    head: Any,
    coordinates: Any,
    *,
    origin: Any = None,
    directions: Any = None,
    domain: Mapping[Any, Any] | None = None,
    work_limit: float | None = None,
) -> Manifold:
    r"""Attention weights $a_i$ as a distribution: $g_{ab} = \sum_i \partial_a a_i\, \partial_b a_i / a_i$.

    ``head`` is anything with a ``weights`` method, or a function or list of formulas that gives
    positive numbers with sum 1. The other arguments are those of ``output_manifold``.

    Examples
    --------
    >>> import geomattn as ga
    >>> weight_manifold(ga.Head([[0, 0], [1, 0], [0, 1]], [[1], [2], [3]]), "u v").scalar_curvature
    1/2
    """
    weights = getattr(head, "weights", head)
    symbols = read_coordinates(coordinates, weights)
    known = symbols_in(weights, origin, directions)
    function, _ = vector_map(
        weights, symbols, origin=origin, directions=directions, symbols=known, name="weights"
    )
    if isinstance(function, TracedMap):
        function = TracedMap(without_masked_entries(function.program))
    setting = Setting(Weights(function), symbols, domain, work_limit)
    if not (setting.structure and setting.structure.sums_to_one):
        _check_sum(setting)
    return from_setting(setting)


def _check_sum(setting: Setting) -> None:
    for values, (weights,) in _ingredients_at_samples(setting):
        with precision(128):
            total = weights.value.sum()
        if total != arb(1):
            raise GeomattnError(
                f"weights must sum to 1, but at {format_point(setting, values)} they sum to "
                f"{float(total):.17g}. Normalise them, or use output_manifold."
            )
