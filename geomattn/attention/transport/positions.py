"""Token positions, and the form Ω that gives each pair of them an angle."""

from __future__ import annotations

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from geomattn.errors import GeomattnError
from geomattn.exact.atoms import restructure
from geomattn.numeric.expressions import evaluate
from geomattn.numeric.floats import Floats
from geomattn.numeric.jet import Jet
from geomattn.program.constant import Constant, exact, object_array
from geomattn.program.moves import Shape
from geomattn.program.traced import Traced
from geomattn.program.tracing import call

SYMPLECTIC = "x_n*y_m - y_n*x_m"
_VARIABLES = ("x_n", "y_n", "x_m", "y_m")


def read_positions(positions: object, tokens: Shape) -> Constant:
    """A point of the plane for each token, where the tokens have this shape. By default 0, 1, 2, …."""
    points = Constant(np.arange(tokens[-1]) if positions is None else positions, "positions")
    points = in_the_plane(points[..., None] if points.ndim < 2 else points)
    require_one_each("positions", points.shape[:-1], tokens)
    return points


def require_one_each(name: str, given: Shape, tokens: Shape) -> None:
    if not given or given != tokens[-len(given) :]:
        found, needed = ("×".join(map(str, shape)) or 1 for shape in (given, tokens))
        raise GeomattnError(
            f"{name} is for {found} tokens, but there are {needed} tokens. Give one for each "
            "token; in the head's own arguments the moving token counts, and comes last."
        )


def in_the_plane(positions: Constant) -> Constant:
    """Positions of shape (..., 1) or (..., 2) as points of the plane. 1-D ones lie on the x axis."""
    if positions.shape[-1] not in (1, 2):
        raise GeomattnError(
            f"{positions.name} has shape {positions.shape}, but its last axis must hold the 1 or 2 "
            "coordinates of a position. For a batch of 1-D positions, add a last axis of length 1."
        )
    if positions.shape[-1] == 2:
        return positions
    return Constant(np.concatenate([positions.entries, 0 * positions.entries], axis=-1), positions.name)


class AngleForm:
    """Ω_nm, from a formula in x_n, y_n, x_m and y_m, or from a function of those four arrays."""

    def __init__(self, form: object) -> None:
        self.definition = form if callable(form) and not isinstance(form, sympy.Expr) else _formula(form)

    def __call__(self, sources: Constant, targets: Constant, like: Traced) -> Traced:
        """Points of shape (..., 2) that broadcast give angles of shape (...), traced as ``like`` is."""
        variables = sources[..., 0], sources[..., 1], targets[..., 0], targets[..., 1]
        if isinstance(self.definition, sympy.Expr):
            named = dict(zip(_VARIABLES, variables))
            used = {x: named[x.name] for x in self.definition.free_symbols if x.name in named}
            angles = like.like(Constant(_values(self.definition, used, like.holds_floats), "form"))
        else:
            angles = call(self.definition, *map(like.like, variables))
        shape = np.broadcast_shapes(sources.shape[:-1], targets.shape[:-1])
        try:
            return angles.broadcast_to(shape)
        except ValueError:
            raise GeomattnError(
                f"form must give one angle for each pair, shape {shape}, but gave {angles.shape}."
            ) from None


def _formula(form: object) -> sympy.Expr:
    formula = exact(form, "form")
    # Any other name is a parameter, so a slip would quietly turn the results into formulas.
    spellings = {name.replace("_", ""): name for name in _VARIABLES}
    for symbol in sorted(formula.free_symbols, key=str):
        if (meant := spellings.get(symbol.name.lower().replace("_", ""), symbol.name)) != symbol.name:
            raise GeomattnError(f"form has the name {symbol.name}, which is no position. Write {meant}.")
    for undefined in formula.atoms(AppliedUndef):
        if any(symbol.name in _VARIABLES for symbol in undefined.free_symbols):
            raise GeomattnError(
                f"form uses {undefined.func} of a position, which is no known function. Write it out."
            )
    return formula


def _values(formula: sympy.Expr, variables: dict[sympy.Symbol, Constant], in_floats: bool) -> np.ndarray:
    """Exactly, pair by pair; or in floats, where a million pairs cost a few array operations."""
    if in_floats:
        floats = Floats()
        jets = {symbol: Jet(floats, 0, {(): floats.constant(x)}) for symbol, x in variables.items()}
        with np.errstate(all="ignore"):  # the caller names an entry that is not finite
            return evaluate(restructure(formula), jets, floats).value
    pairs = np.broadcast(*(x.exact for x in variables.values()), 0, 0)  # it takes no fewer than two arrays
    return object_array((formula.xreplace(dict(zip(variables, at))) for at in pairs), pairs.shape)
