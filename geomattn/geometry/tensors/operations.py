"""The formulas of tensor calculus, each from recipes to a recipe."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Sequence
from fractions import Fraction

import sympy

from geomattn.errors import GeomattnError
from geomattn.geometry.maps import ExpressionMap
from geomattn.geometry.symmetry import Swaps, antisymmetric, symmetric
from geomattn.geometry.tensors.recipes import (
    Given,
    InverseJacobian,
    Labels,
    Named,
    Partial,
    Product,
    Recipe,
    Sum,
    shared_symmetry,
)
from geomattn.parsing.indices import parity
from geomattn.program.constant import object_array

MAX_PERMUTED = 6
# Every arithmetic holds a whole number of this size exactly.
_SHORT = 2**31
_ONE = Fraction(1)


def is_upper(kind: str) -> bool:
    return kind in "uo"


def constant(value: sympy.Expr | Fraction, coordinates: Sequence[sympy.Symbol] = ()) -> Recipe:
    return Given(ExpressionMap(object_array([sympy.S(value)], ()), coordinates), "", ())


def combination(terms: Sequence[tuple[Fraction, Recipe]]) -> Recipe:
    """Σ c T. A sum of sums is one sum, so that adding in a loop does not nest."""
    weights: dict[Recipe, Fraction] = {}
    for c, part in terms:
        for inner, piece in part.terms if isinstance(part, Sum) else [(_ONE, part)]:
            weights[piece] = weights.get(piece, 0) + c * inner
    flat = [
        (c, part) if max(abs(c.numerator), c.denominator) <= _SHORT else (_ONE, outer(constant(c), part))
        for part, c in weights.items()
    ]
    return Sum(flat, shared_symmetry([part for _, part in terms]))


def _axes(tensor: Recipe) -> list[int]:
    return list(range(len(tensor.shape)))


def _with(labels: Labels, axis: int, label: Hashable) -> Labels:
    return [*labels[:axis], label, *labels[axis + 1 :]]


def _declared(tensor: Recipe, swaps: Swaps) -> Recipe:
    return Sum([(_ONE, tensor)], swaps)


def outer(left: Recipe, right: Recipe) -> Recipe:
    others = [f"right {axis}" for axis in _axes(right)]
    return Product([(left, _axes(left)), (right, others)], [*_axes(left), *others])


def transposed(tensor: Recipe, order: Sequence[int]) -> Recipe:
    return Product([(tensor, _axes(tensor))], order)


def trace(tensor: Recipe, first: int, second: int) -> Recipe:
    kept = [axis for axis in _axes(tensor) if axis not in (first, second)]
    return Product([(tensor, _with(_axes(tensor), second, first))], kept)


def _transformed(tensor: Recipe, matrices: dict[int, Recipe]) -> Recipe:
    """M_ae T_..e.. on some axes. Two axes that get the same matrix keep their symmetry."""
    result, axes = tensor, _axes(tensor)
    for axis, matrix in matrices.items():
        result = Product([(matrix, [axis, "e"]), (result, _with(axes, axis, "e"))], axes)
    kept = [
        (sign, pairs)
        for sign, pairs in tensor.swaps.swaps
        if all(matrices.get(a) is matrices.get(b) for a, b in pairs)
    ]
    return _declared(result, Swaps(kept)) if len(matrices) > 1 else result


def moved(tensor: Recipe, axes: Sequence[int], metric: Recipe, inverse: Recipe) -> Recipe:
    """With some upper indices lowered by g_ab, and some lower ones raised by g^ab."""
    for axis in axes:
        if tensor.indices[axis] not in "ul":
            raise GeomattnError(
                f"axis {axis} runs over {tensor.shape[axis]} outputs or rows, not over the coordinates, so "
                "the metric cannot raise or lower it. Contract it with a matrix of your own."
            )
    return _transformed(tensor, {axis: metric if tensor.indices[axis] == "u" else inverse for axis in axes})


def symmetrised(tensor: Recipe, axes: Sequence[int], sign: int) -> Recipe:
    """T_(ab) = ½ (T_ab + T_ba) or T_[ab] = ½ (T_ab − T_ba), and so on for more axes."""
    if len({(tensor.indices[axis], tensor.shape[axis]) for axis in axes}) > 1:
        raise GeomattnError(
            f"axes {tuple(axes)} of a tensor with indices {tensor.indices!r} are not of one kind, so "
            "exchanging them has no meaning. Raise or lower some first, or name other axes."
        )
    if len(axes) > MAX_PERMUTED:
        raise GeomattnError(f"{len(axes)} axes are past the limit of {MAX_PERMUTED} to permute. Name fewer.")
    axes, terms = sorted(axes), []
    for order in itertools.permutations(axes):
        weight = Fraction(parity(order) if sign < 0 else 1, math.factorial(len(axes)))
        places = dict(zip(axes, order))
        terms.append((weight, transposed(tensor, [places.get(axis, axis) for axis in _axes(tensor)])))
    others = tensor.swaps.moved({axis: axis for axis in _axes(tensor) if axis not in axes})
    return Sum(terms, others | (symmetric if sign > 0 else antisymmetric)(*axes))


def covariant_derivative(tensor: Recipe, christoffel: Recipe) -> Recipe:
    """∇_c T^a_b = ∂_c T^a_b + Γ^a_ec T^e_b − Γ^e_bc T^a_e, with c as the last index."""
    require_tensor(tensor, "covariant derivative")
    axes = _axes(tensor)
    terms: list[tuple[Fraction, Recipe]] = [(_ONE, Partial(tensor, christoffel.shape[0]))]
    for axis, kind in enumerate(tensor.indices):
        if kind in "ul":
            sign, labels = (_ONE, [axis, "e", "c"]) if kind == "u" else (-_ONE, ["e", axis, "c"])
            product = Product([(christoffel, labels), (tensor, _with(axes, axis, "e"))], [*axes, "c"])
            terms.append((sign, product))
    return Sum(terms, tensor.swaps)


def along(derivative: Recipe, vector: Recipe) -> Recipe:
    """X^c T_..c"""
    axes = _axes(derivative)
    return Product([(vector, axes[-1:]), (derivative, axes)], axes[:-1])


def hessian(tensor: Recipe, christoffel: Recipe) -> Recipe:
    """∇_b ∇_a T, which is symmetric in ab if T has no index that the connection sees."""
    second = covariant_derivative(covariant_derivative(tensor, christoffel), christoffel)
    if any(kind in "ul" for kind in tensor.indices):
        return second
    rank = len(tensor.shape)
    return _declared(second, tensor.swaps | symmetric(rank, rank + 1))


def lie_derivative(tensor: Recipe, vector: Recipe) -> Recipe:
    """L_X T^a_b = X^e ∂_e T^a_b − T^e_b ∂_e X^a + T^a_e ∂_b X^e"""
    require_tensor(tensor, "Lie derivative")
    axes, (dimension,) = _axes(tensor), vector.shape
    slopes = Partial(vector, dimension)
    terms = [(_ONE, along(Partial(tensor, dimension), vector))]
    for axis, kind in enumerate(tensor.indices):
        if kind in "ul":
            sign, labels = (-_ONE, [axis, "e"]) if kind == "u" else (_ONE, ["e", axis])
            terms.append((sign, Product([(slopes, labels), (tensor, _with(axes, axis, "e"))], axes)))
    return Sum(terms, tensor.swaps)


def pulled_back(tensor: Recipe, chart: Recipe, dimension: int) -> Recipe:
    """T^a_b = (∂y^a/∂x^i) T^i_j (∂x^j/∂y^b), for components T that are already functions of y."""
    jacobian = Partial(chart, dimension)
    if "u" in tensor.indices and chart.shape != (dimension,):
        raise GeomattnError(
            f"an upper index pulls back only along a change of chart, but this map takes {dimension} "
            f"coordinates to {chart.shape[0]}. Lower the index first."
        )
    matrices = {"l": transposed(jacobian, [1, 0])}
    if "u" in tensor.indices:
        matrices["u"] = InverseJacobian(jacobian)
    return _transformed(tensor, {a: matrices[kind] for a, kind in enumerate(tensor.indices) if kind in "ul"})


def require_tensor(recipe: Recipe, operation: str) -> None:
    if isinstance(recipe, Named) and recipe.quantity.name.startswith("christoffel"):
        raise GeomattnError(
            f"the Christoffel symbols do not transform as a tensor, so they have no {operation}. For their "
            "plain derivative write ∂_a in index notation, and for another chart use M.pullback."
        )
