"""Recipes on a site: of the fields that a user gives, and of the operations that need its metric."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import SupportsIndex

import sympy

from geomattn.errors import GeomattnError
from geomattn.geometry.maps import Map, as_map, flattened, symbols_in
from geomattn.geometry.quantity_table import Quantity, find_quantity
from geomattn.geometry.site import Site
from geomattn.geometry.tensors import operations
from geomattn.geometry.tensors.recipes import Given, Named, Recipe

_SIDES = {"u": "upper", "l": "lower"}


def known_symbols(site: Site) -> list[sympy.Symbol]:
    """The symbols that a name in a formula may stand for."""
    return [*site.setting.coordinates, *site.setting.symbols]


def braced(letter: str) -> str:
    """LaTeX that can take indices of its own."""
    return f"{{{letter}}}" if "_" in letter or "^" in letter else letter


def read_field(components: object, indices: object, site: Site, name: str) -> Recipe:
    """Formulas, numbers or a function of the coordinates, as a recipe."""
    coordinates, n = site.setting.coordinates, site.setting.dimension
    if not (isinstance(indices, str) and set(indices) <= set("ulop")):
        raise GeomattnError(f"indices needs 'u' or 'l' for each axis, as in 'ul', but got {indices!r:.60}.")
    function: Map = as_map(components, coordinates, name, [*site.setting.symbols, *symbols_in(components)])
    shape = function.shape
    if indices in ("u", "l", "o", "p") and len(shape) == 2 and 1 in shape:
        function, shape = flattened(function), (max(shape),)
    if len(shape) != len(indices) or any(size != n for size, kind in zip(shape, indices) if kind in "ul"):
        wanted = f"indices {indices!r} in {n} coordinates" if indices else "a scalar"
        remedy = (
            "" if indices else " For a tensor use M.tensor(components, indices), with indices such as 'ul'."
        )
        raise GeomattnError(f"{name} has shape {shape}, which does not fit {wanted}.{remedy}")
    return Given(function, indices, shape)


def read_axes(axes: Iterable[SupportsIndex], indices: str) -> list[int]:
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


def axes_to_move(axes: Sequence[SupportsIndex], indices: str, kind: str) -> list[int]:
    """Those named, which must be of this kind, or else all of this kind."""
    chosen = read_axes(axes, indices) or [axis for axis, own in enumerate(indices) if own == kind]
    for axis in chosen:
        if indices[axis] in _SIDES and indices[axis] != kind:
            raise GeomattnError(f"axis {axis} of indices {indices!r} is {_SIDES[indices[axis]]} already.")
    return chosen


def moved(recipe: Recipe, axes: Sequence[int], site: Site) -> Recipe:
    """With each of these axes raised or lowered by the site's metric."""
    if not axes:
        return recipe
    return operations.moved(recipe, axes, quantity(site, "metric"), quantity(site, "inverse_metric"))


def covariant_derivative(recipe: Recipe, site: Site) -> Recipe:
    return operations.covariant_derivative(recipe, quantity(site, "christoffel"))


def trace(recipe: Recipe, first: int, second: int, site: Site) -> Recipe:
    """Over two axes, with the site's metric between them if they are of one kind."""
    first, second = read_axes((first, second), recipe.indices)
    if recipe.shape[first] != recipe.shape[second]:
        raise GeomattnError(f"axes {first} and {second} of shape {recipe.shape} differ in size.")
    same_side = operations.is_upper(recipe.indices[first]) == operations.is_upper(recipe.indices[second])
    return operations.trace(moved(recipe, [first] if same_side else [], site), first, second)


def divergence(recipe: Recipe, axis: int, site: Site) -> Recipe:
    (axis,) = read_axes([axis], recipe.indices)
    if recipe.indices[axis] not in "ul":
        raise GeomattnError(f"axis {axis} does not run over the coordinates. Name another with axis=.")
    return trace(covariant_derivative(recipe, site), axis, -1, site)


def quantity(site: Site, name: str) -> Recipe:
    if not site.has_metric:
        raise GeomattnError(
            "this needs a metric, but the tensor has no manifold: it joins tensors of two, or came from "
            "subs. M.tensor(t) puts it on M."
        )
    found = find_quantity(name, site.setting)
    return _named(found, found.shape(site.setting))


@functools.lru_cache(maxsize=1024)
def _named(quantity: Quantity, shape: tuple[int, ...]) -> Named:
    """One object for each quantity, so that a recipe that uses it twice computes it once."""
    return Named(quantity, shape)


def require_field(site: Site, what: str) -> None:
    if site.point is not None:
        raise GeomattnError(
            f"this tensor is at the one point {site.point}, so it has no {what}. "
            "Start from the manifold's own tensor, and call at last."
        )


def require_chart(one: tuple[sympy.Symbol, ...], other: tuple[sympy.Symbol, ...]) -> None:
    if one != other:
        alike = str(one) == str(other)
        raise GeomattnError(
            f"one tensor is in the coordinates {one}, the other in {other}. "
            + ("They only look alike; use one set of symbols." if alike else "Use pullback to change chart.")
        )
