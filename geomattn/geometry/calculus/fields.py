"""Reading fields and axes, and finding the one manifold on which several tensors can meet.

A tensor's *home* is the manifold or point whose quantities its recipe names. It may be None.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import sympy

from geomattn.errors import GeomattnError
from geomattn.geometry.calculus import operations
from geomattn.geometry.calculus.recipes import Given, Recipe
from geomattn.geometry.maps import Probe, as_map, symbols_in

_SIDES = {"u": "upper", "l": "lower"}


def known_symbols(home: Any, coordinates: Sequence[sympy.Symbol]) -> list[sympy.Symbol]:
    """The symbols that a name in a formula may stand for."""
    return [*coordinates, *(() if home is None else home._setting.symbols)]


def braced(letter: str) -> str:
    """LaTeX that can take indices of its own."""
    return f"{{{letter}}}" if "_" in letter or "^" in letter else letter


def read_field(components: Any, indices: Any, home: Any, name: str) -> Recipe:
    """Formulas, numbers or a function of the coordinates, as a recipe."""
    coordinates, n = home.coordinates, home.dimension
    if not (isinstance(indices, str) and set(indices) <= set("ulop")):
        raise GeomattnError(f"indices needs 'u' or 'l' for each axis, as in 'ul', but got {indices!r:.60}.")
    function = as_map(components, coordinates, name, [*home._setting.symbols, *symbols_in(components)])
    shape = Probe().run(function, n).shape
    if indices in ("u", "l", "o", "p") and len(shape) == 2 and 1 in shape:
        function, shape = _Flat(function), (max(shape),)
    if len(shape) != len(indices) or any(size != n for size, kind in zip(shape, indices) if kind in "ul"):
        wanted = f"indices {indices!r} in {n} coordinates" if indices else "a scalar"
        remedy = (
            "" if indices else " For a tensor use M.tensor(components, indices), with indices such as 'ul'."
        )
        raise GeomattnError(f"{name} has shape {shape}, which does not fit {wanted}.{remedy}")
    return Given(function, indices, shape)


class _Flat:
    def __init__(self, function: Any) -> None:
        self._function = function

    def __call__(self, x: Any) -> Any:
        return self._function(x).reshape(-1)


def read_axes(axes: Iterable[Any], indices: str) -> list[int]:
    rank = len(indices)
    try:
        numbers = [operator.index(axis) for axis in axes]
    except TypeError:
        raise GeomattnError(f"axes are whole numbers, counted from 0, but got {axes!r:.60}.") from None
    for axis in numbers:
        if not -rank <= axis < rank:
            raise GeomattnError(f"there is no axis {axis}: this tensor has {rank} indices, counted from 0.")
    if len({axis % rank for axis in numbers}) < len(numbers):
        raise GeomattnError(f"the axes {tuple(numbers)} name one twice. Name each once.")
    return [axis % rank for axis in numbers]


def axes_to_move(axes: Sequence[Any], indices: str, kind: str) -> list[int]:
    """Those named, which must be of this kind, or else all of this kind."""
    chosen = read_axes(axes, indices) or [axis for axis, own in enumerate(indices) if own == kind]
    for axis in chosen:
        if indices[axis] in _SIDES and indices[axis] != kind:
            raise GeomattnError(f"axis {axis} of indices {indices!r} is {_SIDES[indices[axis]]} already.")
    return chosen


def moved(recipe: Recipe, axes: Sequence[int], home: Any) -> Recipe:
    """With each of these axes raised or lowered by the home's metric."""
    if not axes:
        return recipe
    return operations.moved(recipe, axes, quantity(home, "metric"), quantity(home, "inverse_metric"))


def quantity(home: Any, name: str) -> Recipe:
    if home is None:
        raise GeomattnError(
            "this needs a metric, but the tensor has no manifold: it joins tensors of two, or came from "
            "subs. M.tensor(t) puts it on M."
        )
    return home._recipe(name)


def _point(home: Any) -> Any:
    return getattr(home, "point", None)


def require_field(tensor: Any, what: str) -> None:
    if _point(tensor._home) is not None:
        raise GeomattnError(
            f"this tensor is at the one point {_point(tensor._home)}, so it has no {what}. "
            "Start from the manifold's own tensor, and call at last."
        )


def same_home(left: Any, right: Any) -> bool:
    if left is None or right is None:
        return left is right
    one, other = left._setting, right._setting
    return one.source is other.source and one.values == other.values and _point(left) == _point(right)


def require_chart(tensor: Any, coordinates: Sequence[sympy.Symbol]) -> None:
    if tensor.coordinates != tuple(coordinates):
        alike = str(tensor.coordinates) == str(tuple(coordinates))
        raise GeomattnError(
            f"one tensor is in the coordinates {tensor.coordinates}, the other in {tuple(coordinates)}. "
            + ("They only look alike; use one set of symbols." if alike else "Use pullback to change chart.")
        )


def adopted(tensor: Any, home: Any) -> Recipe:
    """The tensor's recipe on some home. Another metric's quantities can only come as formulas."""
    return tensor._recipe if tensor._home is None or same_home(tensor._home, home) else tensor._as_formulas


def together(tensors: Sequence[Any]) -> tuple[Any, list[Recipe]]:
    """The home that tensors share, if they do, and their recipes there."""
    for tensor in tensors:
        require_chart(tensor, tensors[0].coordinates)
    homes = [tensor._home for tensor in tensors if tensor._home is not None]
    if len({_point(home) for home in homes}) > 1:
        raise GeomattnError(
            "tensors can be combined at one point, or as fields, but these are at different points or "
            "of both sorts. Bring each to the same point with at."
        )
    home = homes[0] if homes and all(same_home(home, homes[0]) for home in homes) else None
    return home, [adopted(tensor, home) for tensor in tensors]
