"""The manifold: a metric in a chart, and everything that is reached from it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.geometry.analysis import Analysis
from geomattn.geometry.calculus.methods import Calculus
from geomattn.geometry.catalogue import Quantity, find_quantity, read_plane
from geomattn.geometry.closed_form import ClosedForm, closed_form
from geomattn.geometry.lambdify import Lambdified
from geomattn.geometry.maps import read_coordinates, read_map_into, symbols_in
from geomattn.geometry.matrices import read_symmetric
from geomattn.geometry.motion.methods import Motion
from geomattn.geometry.point import Point, read_point, witness_at_point
from geomattn.geometry.quantities import Quantities
from geomattn.geometry.rank import (
    degenerate_error,
    no_point_error,
)
from geomattn.geometry.setting import Setting
from geomattn.geometry.sources import GivenMetric
from geomattn.geometry.verdict import Verdict
from geomattn.lazy import lazy
from geomattn.numeric.expressions import ExpressionMap, UnknownFunctionError
from geomattn.program.constant import Constant

if TYPE_CHECKING:
    from geomattn.derive import Derivation

Parameters = Mapping[Any, Any] | None


class Manifold(Calculus, Motion):
    r"""A metric $g_{ab}(x)$ of any signature. Immutable; each result is computed once, on first use.

    Parameters
    ----------
    metric
        A symmetric matrix of numbers, SymPy expressions, or formulas in strings.
    coordinates
        Names such as ``"t p"``, or SymPy symbols. Every other symbol is a parameter.
    domain
        Open ranges by name, for coordinates and parameters, such as ``{"t": (0, "pi")}``.
    work_limit
        The most products of two terms that one closed form may take.

    Examples
    --------
    >>> sphere = Manifold([["1", "0"], ["0", "sin(t)^2"]], "t p", domain={"t": (0, "pi")})
    >>> sphere.riemann[0, 1, 0, 1], sphere.scalar_curvature
    (sin(t)**2, 2)
    >>> sphere.flatness().status
    'curved'
    """

    def __init__(
        self,
        metric: Any,
        coordinates: Any,
        *,
        domain: Mapping[Any, Any] | None = None,
        work_limit: float | None = None,
    ) -> None:
        symbols = read_coordinates(coordinates, metric)
        matrix = read_symmetric(metric, "metric", len(symbols), "coordinate", [*symbols_in(metric), *symbols])
        self._setting = Setting(
            GivenMetric(ExpressionMap(matrix.exact, symbols)), symbols, domain, work_limit
        )

    @property
    def parameters(self) -> tuple[sympy.Symbol, ...]:
        """The symbols $a$ of $g(x; a)$ other than the coordinates, in alphabetical order.

        >>> Manifold([["r^2", 0], [0, "r^2*sin(t)^2"]], "t p").parameters
        (r,)
        """
        return self._setting.parameters

    @property
    def domain(self) -> dict[sympy.Symbol, tuple[sympy.Expr, sympy.Expr]]:
        r"""The range $(\mathrm{low}, \mathrm{high})$ of each symbol that was given one.

        >>> Manifold([[1, 0], [0, "sin(t)^2"]], "t p", domain={"t": (0, "pi")}).domain
        {t: (0, pi)}
        """
        return {s: ends for s, ends in self._setting.domain.ranges.items() if s not in self._setting.values}

    def subs(self, parameters: Parameters) -> Manifold:
        """The manifold on which some parameters have values: $g(x; a)$ at a given $a$.

        >>> Manifold([["r^2", 0], [0, "r^2*sin(t)^2"]], "t p").subs({"r": 2}).gaussian_curvature
        1/4
        """
        setting = self._setting.given(parameters)
        return self if setting is self._setting else from_setting(setting)

    def at(self, point: Any, parameters: Parameters = None) -> Point:
        """The same quantities at one point $x$, exact, without the closed form.

        >>> Manifold([[1, 0], [0, "1 + a*u^2"]], "u v").at([0, 0]).gaussian_curvature
        -a
        """
        return Point(self._setting.given(parameters), point)

    def flatness(self, parameters: Parameters = None) -> Verdict:
        """A proof that $R_{abcd} = 0$, or that it is not. A rank-deficient map gets its image's verdict.

        >>> Manifold([[1, 0], [0, "r^2"]], "r t").flatness().status
        'flat'
        """
        return self.subs(parameters)._analysis.verdict

    def rank(self, parameters: Parameters = None) -> int:
        r"""$\operatorname{rank} g$ at a generic point, proved from both sides.

        >>> Manifold([[1, 1], [1, "1 + a"]], "u v").rank({"a": 0})
        1
        """
        rank = self.subs(parameters)._analysis.rank
        if rank.lower < rank.upper:
            raise GeomattnError(
                f"the rank is at least {rank.lower}, but could not be proved to be less than {rank.upper}. "
                "Drop the redundant coordinates yourself, or raise work_limit."
            )
        return rank.lower

    def reduced(self, *, at: Any = None, parameters: Parameters = None) -> Manifold:
        r"""A chart on the image of a rank-deficient map: $\operatorname{rank} g$ of the coordinates.

        The others are frozen at the point ``at``, or else at the origin if the rank is full there.
        With kinks a chart may cover only a part of the image. The default one then holds a curved
        part if there is one, and a flat verdict on any states the restriction.

        >>> import geomattn as ga
        >>> ga.output_manifold(["u + w", "v", "(u + w)*v"], "u v w").reduced().coordinates
        (u, v)
        """
        manifold = self.subs(parameters)
        setting, analysis, rank = manifold._setting, manifold._analysis, manifold.rank()
        point = None if at is None else read_point(at, setting)
        if rank == self.dimension:
            return manifold
        if not (rank and setting.source.image):
            raise degenerate_error(setting, analysis.rank.witness)
        if point is None:
            witness = analysis.chart_witness
            return from_setting(analysis.chart_at(witness.kept, witness.values))
        witness = witness_at_point(setting, point, rank)
        if len(witness.kept) < rank:
            raise degenerate_error(setting, witness, where=f" at {point}")
        return from_setting(analysis.chart_at(witness.kept, dict(zip(self.coordinates, point))))

    def pullback(self, map: Any, coordinates: Any, *, domain: Mapping[Any, Any] | None = None) -> Manifold:
        r"""The metric $\partial_a \phi^i\, g_{ij}(\phi)\, \partial_b \phi^j$ along a map $\phi$ into $x$.

        ``map`` is a callable or a list of formulas in the new coordinates. A change of chart is one.

        >>> Manifold([[1, 0], [0, 1]], "x y").pullback(["r*cos(t)", "r*sin(t)"], "r t").metric
        g[r, r] = 1
        g[t, t] = r**2
        """
        setting = self._setting
        symbols, chart = read_map_into(self.dimension, map, coordinates, setting.symbols)
        inherited = {
            symbol: ends
            for symbol, ends in setting.domain.ranges.items()
            if symbol in setting.symbols and not any(end.has(*self.coordinates) for end in ends)
        }
        ranges = {symbol.name: ends for symbol, ends in inherited.items()} | dict(domain or {})
        return from_setting(setting.pulled_back(chart, symbols, ranges, inherited))

    def lambdify(
        self,
        quantity: str,
        *,
        parameters: Parameters = None,
        backend: str = "numpy",
        digits: int | None = None,
        plane: Any = None,
    ) -> Callable[[Any], Any]:
        r"""A quantity as a function of points of shape ``(..., n)``; a tensor adds trailing axes.

        A curvature is within $10^{-9} \max(|R|, 1/\ell^2)$, with $\ell^2 = \max(1, \|g\|, \|\mu\|^2)$.
        Singular points give NaN and one ``SingularPointWarning``.

        Parameters
        ----------
        quantity
            The name of an attribute, such as ``"scalar_curvature"``; or a tensor, or a SymPy expression.
        parameters
            A value for each parameter.
        backend
            ``"numpy"``; ``"numba"``, compiled and threaded; or ``"mpmath"``, correct to ``digits``.
        digits
            For mpmath; by default its working precision.
        plane
            For ``"sectional_curvature"``, the two tangent vectors.

        Examples
        --------
        >>> Manifold([[1, 0], [0, "exp(2*u)"]], "u v").lambdify("gaussian_curvature")([[0, 0], [400, 1]])
        array([-1., -1.])
        """
        of_field = self._lambdify_field(
            quantity, plane, parameters=parameters, backend=backend, digits=digits
        )
        if of_field is not None:
            return of_field
        manifold = self.subs(parameters)
        setting = manifold._setting
        found = find_quantity(quantity, setting)
        if quantity == "sectional_curvature":
            plane = np.eye(2) if plane is None and self.dimension == 2 else plane
            vectors = list(plane) if np.iterable(plane) else []
            if len(vectors) != 2:
                raise GeomattnError("sectional_curvature needs plane=(x, y), two tangent vectors.")
            plane = read_plane(vectors[0], vectors[1], setting)
        elif plane is not None:
            raise GeomattnError(f"plane applies to sectional_curvature, not to {quantity}. Leave it out.")
        function = Lambdified(setting, found, plane, backend, digits)
        if found.needs_inverse:
            manifold._require_regular()
        return function

    def derivation(
        self, *, title: str | None = None, at: Any = None, parameters: Parameters = None
    ) -> Derivation:
        r"""The steps from the map or metric to $R$ and the verdict, with numbers ``at`` a point.

        >>> bool(Manifold([[1, 0], [0, "r^2"]], "r t").derivation().steps)
        True
        """
        from geomattn.derive import derive_manifold

        return derive_manifold(self, title=title, at=at, parameters=parameters)

    def plot(self, *arguments: Any, **options: Any) -> Any:
        """Draw the curvature $R$ over a slice; ``geomattn.plot.curvature`` has the options.

        >>> figure = Manifold([[1, 0], [0, "1 + u^2"]], "u v").plot(resolution=8)
        >>> type(figure).__name__
        'Figure'
        """
        from geomattn.plot import curvature

        return curvature(self, *arguments, **options)

    @lazy
    def _analysis(self) -> Analysis:
        return Analysis(self._setting)

    @lazy
    def _closed_form(self) -> ClosedForm:
        return closed_form(self._setting)

    def _require_regular(self) -> None:
        self._analysis.require_regular()

    def _closed(self, quantity: Quantity, plane: Constant | None) -> tuple[ClosedForm, list[Any]]:
        # Where balls cannot check the metric, the field still refuses to divide by zero.
        with contextlib.suppress(UnknownFunctionError):
            if quantity.needs_inverse:
                self._require_regular()
            elif quantity.name != "output" and not self._analysis.meets_its_conditions:
                raise no_point_error(self._setting)
        if plane is None:
            return self._closed_form, []
        vectors = [[entry.xreplace(self._setting.values) for entry in vector] for vector in plane.exact]
        closed = (
            self._closed_form
            if plane.is_rational
            else closed_form(self._setting, extra=[*vectors[0], *vectors[1]])
        )
        return closed, closed.vectors(vectors)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(getattr(type(self), name, None), lazy) and not name.startswith("_"):
            raise AttributeError(f"a manifold is immutable, so {name} cannot be set. Build another one.")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        parameters = f"; parameters {', '.join(map(str, self.parameters))}" if self.parameters else ""
        return f"<{type(self).__name__} in {', '.join(map(str, self.coordinates))}{parameters}>"


def from_setting(setting: Setting) -> Manifold:
    manifold = object.__new__(Manifold)
    manifold._setting = setting
    return manifold


def setting_of(manifold: Quantities) -> Setting:
    """What defines a manifold, or the manifold of a point. This is how other packages look inside one."""
    return manifold._setting


def analysis_of(manifold: Manifold) -> Analysis:
    """What has been proved about a manifold: its rank and verdict, and the samples that show them."""
    return manifold._analysis
