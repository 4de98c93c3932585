"""Densities as floats, for quadrature: from a formula, or from another family along a map."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.families.density import Density, centres, refuse_undefined
from geomattn.families.monomials import Side
from geomattn.families.moving_ends import require_vanishing
from geomattn.families.overflow_free import NUMPY_FUNCTIONS, overflow_free
from geomattn.families.quadrature import Array, Estimate, Measure, survey
from geomattn.geometry.substitution import describe

Scores = Callable[[Array], Estimate]


class FloatDensity(Protocol):
    """A family whose members can be evaluated. ``values`` lists the coordinates, then the parameters."""

    def measure(self, values: Array) -> Measure: ...

    def scores(self, values: Array, room: Array) -> Scores:
        """∂ log p / ∂θ_a as a function of x. ``room`` is how far each coordinate may move."""


class FormulaDensity:
    """A symbolic log-density of one variable, with its exact scores."""

    def __init__(
        self, density: Density, coordinates: Sequence[sympy.Symbol], parameters: Sequence[sympy.Symbol]
    ):
        if len(density.support) > 1:
            raise GeomattnError(
                f"quadrature works on one variable, and this density has {len(density.support)}: "
                f"{', '.join(x.name for x in density.support)}. Only Gaussian, Dirichlet and multinomial "
                "densities, finite supports, and products of variables that each have a known integral or "
                "sum are integrated in several. If this is one of those, raise work_limit."
            )
        refuse_undefined(density.log, "the density cannot be integrated")
        ((x, self._support),) = density.support.items()
        self._arguments = density, coordinates, parameters
        self._is_from_library, ends = density.is_from_library, (self._support.low, self._support.high)
        self._moving = [(side, str(a)) for a in coordinates for side, end in enumerate(ends) if end.has(a)]
        symbols, log, stable = [*coordinates, *parameters], density.log, overflow_free(density.log)
        self._symbols = symbols
        self._log = _compile([x, *symbols], [stable])
        self._scores = _compile([x, *symbols], [stable.diff(coordinate) for coordinate in coordinates])
        self._ends = _compile(symbols, [self._support.low, self._support.high])
        self._values = _compile(symbols, self._support.values or [])
        self._hints = _compile(symbols, centres(log, x))
        rooted = [power.base for power in log.atoms(sympy.Pow) if not power.exp.is_integer]
        arguments = {*rooted, *(node.args[0] for node in log.atoms(sympy.log))}
        # A branch that is not taken may be anything, so only a formula without branches is checked.
        self._guards = [] if log.has(sympy.Piecewise) else [a for a in sympy.ordered(arguments) if a.has(x)]
        self._guard_values = _compile([x, *symbols], self._guards)

    def __reduce__(self) -> tuple[object, ...]:
        return FormulaDensity, self._arguments

    def measure(self, values: Array) -> Measure:
        low, high = self._ends(*values)
        listed = None if self._support.values is None else self._values(*values)
        measure = Measure(
            lambda x: self._log(x, *values)[0],
            low,
            high,
            self._support.discrete,
            self._hints(*values),
            listed,
            self._is_from_library,
        )
        x = survey(measure)
        for guard, row in zip(self._guards, self._guard_values(x, *values)):
            if (row < -1e-9).any():
                named = {symbol: f"{value:.6g}" for symbol, value in zip(self._symbols, values)}
                raise GeomattnError(
                    f"the log-density is not real on all of its support {self._support}: {guard} is negative "
                    f"on part of it at {describe(named)}. If those values are not meant, exclude them in "
                    "domain. Otherwise state the true support."
                )
        return measure

    def scores(self, values: Array, room: Array) -> Scores:
        for side, coordinate in self._moving:
            require_vanishing(self.measure(values), side, coordinate)
        return lambda x: Estimate(self._scores(x, *values), 0.0)


class MappedDensity:
    """A family whose own coordinates are a function of new ones.

    ``chart`` gives, for the new values, the old values, the Jacobian, and the room of the old coordinates.
    """

    def __init__(self, density: FloatDensity, chart: Callable[[Array], tuple[Array, Array, Array]]) -> None:
        self._density, self._chart = density, chart

    def measure(self, values: Array) -> Measure:
        return self._density.measure(self._chart(values)[0])

    def scores(self, values: Array, room: Array) -> Scores:
        image, jacobian, inner_room = self._chart(values)
        inner = self._density.scores(image, inner_room)

        def scores(x: Array) -> Estimate:
            value, error = inner(x)
            return Estimate(jacobian.T @ value, np.abs(jacobian.T) @ error if np.ndim(error) else error)

        return scores


def _long_as_floats(expr: sympy.Expr) -> dict[sympy.Expr, sympy.Expr]:
    """NumPy has no logarithm of an integer such as 1000!, while SymPy's floats have any exponent."""
    long = [x for x in expr.atoms(sympy.Rational) if max(abs(x.p), x.q) >= 2**63]
    return {x: x.evalf(20) for x in (*long, *expr.atoms(sympy.loggamma)) if x.is_number}


def _compile(symbols: Sequence[sympy.Symbol], expressions: Sequence[sympy.Expr]) -> Callable[..., Array]:
    """Rows of floats, with NaN where a value is not real."""
    from sympy.printing.numpy import SciPyPrinter

    # Fresh names, because the printed source is run.
    names = {symbol: sympy.Symbol(f"a{index}", real=True) for index, symbol in enumerate(symbols)}
    rows = [sympy.sympify(row, strict=True).xreplace(names).replace(Side, sympy.sign) for row in expressions]
    rows = [row.xreplace(_long_as_floats(row)) for row in rows]
    functions = {name: name for name in NUMPY_FUNCTIONS}
    try:
        printer = SciPyPrinter(
            {"fully_qualified_modules": False, "inline": True, "strict": True, "user_functions": functions}
        )
        function = sympy.lambdify(
            list(names.values()), rows, modules=[NUMPY_FUNCTIONS, "scipy"], printer=printer, cse=True
        )
    except (NotImplementedError, ValueError) as error:
        raise GeomattnError(
            "quadrature needs the log-density and its derivatives as numbers, and SciPy cannot evaluate "
            f"them ({str(error).splitlines()[0]}). Write it with other functions, or pass the "
            "scipy.stats distribution."
        ) from None

    def evaluate(*arguments: Array | float) -> Array:
        shape = np.broadcast_shapes(*map(np.shape, arguments))
        with np.errstate(all="ignore"):
            values = np.array([np.broadcast_to(row, shape) for row in function(*arguments)])
        return np.where(values.imag == 0, values.real, np.nan).reshape(len(rows), *shape)

    return evaluate
