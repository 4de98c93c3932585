"""The manifold: a metric in a chart, and everything that is reached from it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.geometry.calculus.methods import Calculus
from geomattn.geometry.catalogue import Quantity, find_quantity, read_plane
from geomattn.geometry.closed_form import ClosedForm, closed_form
from geomattn.geometry.lambdify import Lambdified
from geomattn.geometry.maps import read_coordinates, read_map_into, symbols_in
from geomattn.geometry.matrices import read_symmetric
from geomattn.geometry.motion.methods import Motion
from geomattn.geometry.pieces import has_pieces
from geomattn.geometry.point import Point, read_point, witness_at_point
from geomattn.geometry.rank import (
    QUICK_SEARCH,
    SCATTERED_SEARCH,
    WIDE_SEARCH,
    Rank,
    Witness,
    best_witness,
    degenerate_error,
    find_rank,
    no_point_error,
    restricted,
)
from geomattn.geometry.scope import format_values
from geomattn.geometry.setting import Setting, Values
from geomattn.geometry.sources import GivenMetric, Weights
from geomattn.geometry.verdict import Verdict, decide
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
        return self.subs(parameters)._verdict

    def rank(self, parameters: Parameters = None) -> int:
        r"""$\operatorname{rank} g$ at a generic point, proved from both sides.

        >>> Manifold([[1, 1], [1, "1 + a"]], "u v").rank({"a": 0})
        1
        """
        rank = self.subs(parameters)._rank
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
        setting, rank, witness = manifold._setting, manifold.rank(), manifold._rank.witness
        point = None if at is None else read_point(at, setting)
        if rank == self.dimension:
            return manifold
        if not (rank and setting.source.image):
            raise degenerate_error(setting, witness)
        if point is not None:
            witness = witness_at_point(setting, point, rank)
            if len(witness.kept) < rank:
                raise degenerate_error(setting, witness, where=f" at {point}")
            return manifold._chart_at(witness.kept, dict(zip(self.coordinates, point)))
        return manifold._chart_at(manifold._chart_witness.kept, manifold._chart_witness.values)

    def _chart_at(self, kept: Sequence[int], frozen: Values) -> Manifold:
        chart = restricted(self._setting, kept, frozen)
        if has_pieces(self._setting):
            held = format_values({x: frozen[x] for x in self.coordinates if x not in chart.coordinates})
            chart.restriction += f" This chart holds {held}, so it may cover only a part of the image."
        return from_setting(chart)

    @lazy
    def _chart_witness(self) -> Witness:
        """Where the default chart on the image lies."""
        plain = self._rank.witness
        if (
            not has_pieces(self._setting)
            or self._chart_at(plain.kept, plain.values)._verdict.status == "curved"
        ):
            return plain
        curved = self._curved_witness
        return curved if curved and len(curved.kept) == len(plain.kept) else plain

    @lazy
    def _curved_witness(self) -> Witness | None:
        """The sample of a curved verdict. Between kinks, the rank there may be below the highest."""
        setting, verdict = self._setting, self._verdict
        if verdict.point is None:
            return None
        values = {name: verdict.parameters[str(name)] for name in (*setting.symbols, *setting.functions)}
        return witness_at_point(setting.with_values(values), verdict.point, self._rank.lower)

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
    def _rank(self) -> Rank:
        return find_rank(self._setting)

    @lazy
    def _verdict(self) -> Verdict:
        return decide(self._setting, self._rank)

    @lazy
    def _closed_form(self) -> ClosedForm:
        return closed_form(self._setting)

    @lazy
    def _meets_its_conditions(self) -> bool:
        """The metric has a formula for a negative variance or weight too, which means nothing."""
        setting, source = self._setting, self._setting.source
        if not (source.condition_count(setting.shapes) or isinstance(source, Weights)):
            return True
        if any(function not in setting.values for function in setting.functions):
            return True  # a stand-in may break a condition that other functions meet
        return best_witness(setting, (*QUICK_SEARCH, *WIDE_SEARCH, *SCATTERED_SEARCH), 0) is not None

    def _require_regular(self) -> None:
        if self._rank.lower < self.dimension:
            raise degenerate_error(self._setting, self._rank.witness)

    def _closed(self, quantity: Quantity, plane: Constant | None) -> tuple[ClosedForm, list[Any]]:
        # Where balls cannot check the metric, the field still refuses to divide by zero.
        with contextlib.suppress(UnknownFunctionError):
            if quantity.needs_inverse:
                self._require_regular()
            elif quantity.name != "output" and not self._meets_its_conditions:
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
