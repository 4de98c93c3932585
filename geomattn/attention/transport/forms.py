"""Token positions, and the form Ω that gives each pair of them an angle."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.numeric.functions import is_elementary
from geomattn.program.constant import Constant, exact
from geomattn.program.traced import Traced
from geomattn.program.tracing import call

SYMPLECTIC = "x_n*y_m - y_n*x_m"
_VARIABLES = ("x_n", "y_n", "x_m", "y_m")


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


class Form:
    """Ω_nm, from a formula in x_n, y_n, x_m and y_m, or from a function of those four arrays."""

    def __init__(self, form: Any) -> None:
        self.definition = form if callable(form) and not isinstance(form, sympy.Expr) else exact(form, "form")
        # Any other name is a parameter, so a slip would quietly turn the results into formulas.
        spellings = {name.replace("_", ""): name for name in _VARIABLES}
        for symbol in sorted(getattr(self.definition, "free_symbols", ()), key=str):
            if (meant := spellings.get(symbol.name.lower().replace("_", ""), symbol.name)) != symbol.name:
                raise GeomattnError(f"form has the name {symbol.name}, which is no position. Write {meant}.")

    def __call__(self, sources: Traced, targets: Traced) -> Traced:
        """Points of shape (..., 2) that broadcast give angles of shape (...)."""
        variables = sources[..., 0], sources[..., 1], targets[..., 0], targets[..., 1]
        if isinstance(self.definition, sympy.Expr):
            angles = _evaluate(self.definition, dict(zip(_VARIABLES, variables)), sources.like)
        else:
            angles = call(self.definition, *variables)
        shape = np.broadcast_shapes(sources.shape[:-1], targets.shape[:-1])
        try:
            return angles.broadcast_to(shape)
        except ValueError:
            raise GeomattnError(
                f"form must give one angle for each pair, shape {shape}, but gave {angles.shape}."
            ) from None


def _evaluate(formula: sympy.Expr, variables: dict[str, Traced], like: Callable[[Any], Traced]) -> Traced:
    """A formula on whole arrays of positions, so that a million pairs cost a few array operations."""
    if not any(symbol.name in variables for symbol in formula.free_symbols):
        return like(Constant(formula, "form"))
    if formula.is_Symbol:
        return variables[formula.name]
    arguments = [_evaluate(argument, variables, like) for argument in formula.args]
    if formula.is_Add or formula.is_Mul:
        return functools.reduce(operator.add if formula.is_Add else operator.mul, arguments)
    if formula.is_Pow:
        return arguments[0] ** (formula.exp if formula.exp.is_Rational else arguments[1])
    name = formula.func.__name__.lower()
    if len(arguments) == 1 and is_elementary(name):
        return arguments[0].apply(name)
    raise GeomattnError(
        f"form uses {formula.func.__name__} of a position, which cannot be evaluated there. "
        "Write it with arithmetic, powers, abs, exp, log, sin, cos, tanh or atan."
    )
