"""A family that is known only by quadrature. It gives numbers with errors, and never a proof."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import sympy

from geomattn.errors import (
    DegenerateMetricError,
    GeomattnError,
    NoClosedFormError,
    QuadratureWarning,
    SingularPointWarning,
)
from geomattn.families.chart import Chart
from geomattn.families.density import Density
from geomattn.families.distances import Distance
from geomattn.families.exact_moments import Components
from geomattn.families.family import Family
from geomattn.families.float_density import MappedDensity
from geomattn.families.quadrature import Array
from geomattn.families.quadrature_geometry import read_quantity
from geomattn.families.quadrature_moments import Quadrature
from geomattn.families.region import Region
from geomattn.geometry.domain import GivenDomain
from geomattn.geometry.manifold import setting_of
from geomattn.geometry.maps import Map, read_map_into
from geomattn.geometry.metric_sources import Source
from geomattn.geometry.point import PointSite
from geomattn.geometry.quantities import Point
from geomattn.geometry.quantity_table import Quantity
from geomattn.geometry.setting import Parameters, Setting
from geomattn.geometry.site import Component
from geomattn.geometry.sweep import Sweep, has_arrays
from geomattn.geometry.tensors.tensor import Tensor
from geomattn.geometry.verdict import Verdict
from geomattn.lazy import lazy
from geomattn.numeric.accuracy import PROMISE, allowed_error
from geomattn.numeric.floats import Floats
from geomattn.numeric.jet import Jet
from geomattn.program.constant import Constant
from geomattn.progress import progress

if TYPE_CHECKING:
    from geomattn.derive import Derivation

_MOST_POINTS = 2500


def _refuse() -> NoReturn:
    raise NoClosedFormError(
        "this family is known only by quadrature, so it has no formulas, proofs or geodesics. `estimate` "
        "gives a value with its error, for an α-connection too; `at` and `lambdify` give floats."
    )


class _ByQuadrature(Source):
    """A metric that no map makes. Whatever asks for its maps, to prove or to write something, is refused."""

    def __init__(self, parameters: Sequence[sympy.Symbol]) -> None:
        self._parameters = frozenset(parameters)

    @lazy
    def maps(self) -> tuple[Map, ...]:
        _refuse()

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return []

    @property
    def unknowns(self) -> frozenset[sympy.Expr]:
        return self._parameters


class QuadratureFamily(Family):
    """A family with no closed form. A result with an error past the accuracy promise gives a warning."""

    method = "quadrature"

    def __init__(self, quadrature: Quadrature, chart: Chart, density: Density | None = None) -> None:
        self._integrator, self._chart, self._density = quadrature, chart, density
        symbols, n = list(chart.real), len(chart.coordinates)
        self._stand_on(Setting(_ByQuadrature(symbols[n:]), symbols[:n], chart.domain(symbols)[0]))

    @lazy
    def _quadrature(self) -> Quadrature:
        return self._integrator

    @lazy
    def _skewness(self) -> Components:
        _refuse()

    @lazy
    def _distance(self) -> Distance:
        _refuse()

    @lazy
    def _divergence(self) -> tuple[sympy.Expr, Region] | None:
        return None

    def at(self, point: object, parameters: Parameters = None) -> Point:
        return _QuadraturePoint(_QuadratureSite(self.subs(parameters), point))

    def flatness(self, parameters: Parameters = None) -> Verdict:
        self.subs(parameters)
        if self.dimension == 1:
            return Verdict("flat", "A curve has no intrinsic curvature.", method="dimension")
        return Verdict(
            "undecided",
            "The metric is known only by quadrature, whose error is estimated and not bounded, so it proves "
            'nothing. estimate("scalar_curvature", point) gives the numerical evidence.',
        )

    def lambdify(
        self,
        quantity: str | Tensor | sympy.Expr,
        *,
        parameters: Parameters = None,
        backend: str = "numpy",
        digits: int | None = None,
        plane: object = None,
    ) -> Callable[[Any], Any]:
        if backend != "numpy" or digits is not None:
            raise GeomattnError('quadrature works in float64. Use backend="numpy", without digits.')
        if has_arrays(parameters):
            return Sweep(partial(self.lambdify, quantity, plane=plane), parameters, self.coordinates)
        return partial(_evaluate, self.subs(parameters), *read_quantity(quantity, plane, setting_of(self)))

    def derivation(
        self,
        *,
        title: str | None = None,
        at: object = None,
        parameters: Parameters = None,
        sections: str | Sequence[str] | None = None,
        notation: str = "matrix",
        letters: str | Sequence[str] | None = None,
    ) -> Derivation:
        from geomattn.derive.quadrature_family import derive_by_quadrature

        return derive_by_quadrature(self.subs(parameters), title, at, sections, notation, letters)

    def __repr__(self) -> str:
        return (
            super().__repr__().replace(type(self).__name__, "Family", 1).removesuffix(">")
            + "; by quadrature>"
        )

    def pullback(self, map: object, coordinates: object, *, domain: GivenDomain = None) -> Family:
        symbols, function = read_map_into(self.dimension, map, coordinates, self.parameters)
        inherited = {s.name: ends for s, ends in self.domain.items() if s in self.parameters}
        chart = Chart.read(
            symbols,
            {*self.parameters, *(x for x in function.unknowns if x.is_Symbol)},
            {**inherited, **(domain or {})},
        )
        density = MappedDensity(self._quadrature.density, _Landing(self, function, chart))
        return QuadratureFamily(Quadrature(density, chart), chart)


@dataclass(frozen=True)
class _Landing:
    """Where a map from ``chart`` lands in a family: the values there, the Jacobian, and the room."""

    family: Family
    function: Callable[[Jet], Jet]
    chart: Chart

    def __call__(self, values: Array) -> tuple[Array, Array, Array]:
        n, quadrature = len(self.chart.coordinates), self.family._quadrature
        given = {symbol: sympy.Rational(value) for symbol, value in list(zip(self.chart.real, values))[n:]}
        jet = self.function(Jet.variables(Floats(given), 1, values[:n]))
        fixed = self.family._chart.given({symbol: given[symbol] for symbol in self.family.parameters})
        image = quadrature.values(fixed.point(jet.value, "the map's value"))
        return image, np.stack([jet.derivative(a) for a in range(n)], axis=1), quadrature.room(image)


class _QuadratureSite(PointSite):
    """One point of a family, where quantities are floats."""

    def __init__(self, family: Family, point: object) -> None:
        values = family._chart.point(point, "the point")
        super().__init__(setting_of(family), [values[x] for x in family._chart.coordinates])
        self._family = family

    def components(self, quantity: Quantity, plane: Constant | None = None) -> Component:
        estimate = self._family.estimate(
            quantity.name, self.point, plane=None if plane is None else plane.exact
        )
        _warn(quantity.name, [_excess(self._family, quantity, self.point, *estimate)])
        return lambda index: sympy.Float(np.asarray(estimate.value)[index])


class _QuadraturePoint(Point):
    """The quantities at one point, as floats."""

    def __repr__(self) -> str:
        return f"<the quantities at {self.point}, by quadrature>"


def _evaluate(family: Family, quantity: Quantity, plane: Array | None, points: object) -> Array:
    name, n, array = quantity.name, family.dimension, Constant(points, "points").entries
    if array.shape[-1:] != (n,):
        raise GeomattnError(
            f"points has shape {array.shape}, but its last axis must hold the {n} coordinates."
        )
    rows, shape = array.reshape(-1, n), (n,) * len(quantity.indices)
    if len(rows) > _MOST_POINTS:
        raise GeomattnError(
            f"got {len(rows)} points, but quadrature takes at most {_MOST_POINTS} in one call: a curvature "
            "costs up to seconds at each. Give fewer points, or for a plot a lower resolution."
        )
    values, excesses, singular = np.full((len(rows), *shape), np.nan), [], []
    for row, point in enumerate(progress(list(rows), "quadrature")):
        try:
            values[row], error = family.estimate(name, point, plane=plane)
            excesses.append(_excess(family, quantity, point, values[row], error))
        except DegenerateMetricError:
            singular.append(point.tolist())
    if singular:
        message = (
            f"{name} is NaN at {len(singular)} of {len(rows)} points, such as {singular[0]}: g is singular."
        )
        warnings.warn(message, SingularPointWarning, stacklevel=3)
    _warn(name, excesses)
    return values.reshape(array.shape[:-1] + shape)[()]


def _excess(family: Family, quantity: Quantity, point: object, value: Array, error: Array) -> float:
    """The largest error that is past the accuracy promise, or zero."""
    name, units = quantity.name, quantity.curvature_units
    diagonal = np.diag(value if name == "metric" else family.estimate("metric", point).value)
    with np.errstate(all="ignore"):
        floor = np.asarray(0.0 if name == "determinant" else max(1.0, diagonal.sum()) ** (-units / 2))
        for kind in quantity.indices:
            floor = np.multiply.outer(floor, diagonal ** (0.5 if kind == "l" else -0.5))
    return float(np.where(error > allowed_error(np.abs(value), floor, PROMISE), error, 0.0).max())


def _warn(name: str, excesses: list[float]) -> None:
    if any(excesses):
        where = f" at {np.count_nonzero(excesses)} of {len(excesses)} points" if len(excesses) > 1 else ""
        warnings.warn(
            f"{name} comes from quadrature, and its estimated error, up to {max(excesses):.1g}, is past the "
            f"usual relative {PROMISE:g}{where}. `estimate` gives the error at each point.",
            QuadratureWarning,
            stacklevel=4,
        )
