"""Index notation carried out, on tensors and on plain arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy
from sympy.matrices.expressions.matexpr import MatrixElement

from geomattn.errors import GeomattnError
from geomattn.geometry.maps import is_function
from geomattn.geometry.site import Located, bare_site, site_of
from geomattn.geometry.tensors.index_notation import ExactReader, FloatsReader
from geomattn.geometry.tensors.tensor import Tensor, as_field, from_recipe, together
from geomattn.parsing.indices import parse_indexed
from geomattn.parsing.tokens import plain_name
from geomattn.program.constant import as_array, is_plain

# What a manifold's own letters stand for, by the number of their indices.
LETTERS = {
    "g": {2: "metric"},
    "delta": {2: "metric"},
    "Gamma": {3: "christoffel"},
    "R": {0: "scalar_curvature", 2: "ricci", 4: "riemann_lowered"},
    "Ric": {2: "ricci"},
    "G": {2: "einstein"},
    "P": {2: "schouten"},
    "C": {4: "weyl"},
    "J": {2: "jacobian"},
    "II": {3: "second_fundamental_form"},
    "H": {1: "mean_curvature"},
}
_NO_CHART = (sympy.Dummy(),)


def contract(notation: str, /, *, lazy: bool = False, **operands: object) -> Any:
    r"""Sums of products in index notation, such as $S^{ij} = Q^{ia} g_{ab} K^{jb}$.

    An index that appears twice, once upper and once lower, is summed. The others are the result's axes, in
    the order written or in that of a left side. Terms may be added, and indices symmetrised with ``(ab)``
    or ``[ab]``. A `Tensor`'s indices are raised and lowered to where they are written, and it can be
    differentiated with ``∇_a`` or ``∂_a``.

    Parameters
    ----------
    notation
        The formula, as plain text or LaTeX.
    lazy
        Give a scalar that is made from tensors as a tensor without indices.
    **operands
        A tensor, an array or a scalar for each name.

    Returns
    -------
    A `Tensor` if an operand is one; else SymPy if an operand holds SymPy objects, fractions or formulas;
    else NumPy floats. An exact scalar is a SymPy expression.

    Examples
    --------
    >>> contract("Q^{ia} g_{ab} K^{jb}", Q=[[1, 2]], g=np.diag([1, -1]), K=[[3, 1], [0, 1]])
    array([[ 1., -2.]])
    >>> contract("x^a g_{ab} x^b", x=["cos(t)", "sin(t)"], g=sympy.eye(2))
    1
    """
    return carry_out(notation, operands, None, lazy)


def carry_out(notation: str, given: Mapping[str, object], manifold: Located | None, lazy: bool) -> Any:
    formula = parse_indexed(notation)
    operands = {plain_name(name): value for name, value in given.items()}
    tensors = {name: value for name, value in operands.items() if isinstance(value, Tensor)}
    arrays = {name: _array(value, name) for name, value in operands.items() if name not in tensors}
    has_chart = manifold is not None or bool(tensors)
    if lazy and not has_chart:
        raise GeomattnError("lazy is for tensors on a manifold, and these are plain arrays. Leave it out.")
    if not has_chart and all(map(is_plain, arrays.values())):
        return FloatsReader(arrays).read(formula, operands)[()]
    entries: dict[sympy.Symbol, sympy.Expr] = {}
    letters = {} if manifold is None else LETTERS
    if manifold is not None:
        site = site_of(manifold)
        recipes = [as_field(tensor, tensor.indices, site, name) for name, tensor in tensors.items()]
    elif tensors:
        site, manifold, recipes = together(list(tensors.values()))
    else:
        site, recipes, (arrays, entries) = bare_site(_NO_CHART), [], _with_plain_symbols(arrays)
    coordinates = site.setting.coordinates if has_chart else ()
    reader = ExactReader(arrays, dict(zip(tensors, recipes)), site, coordinates, letters)
    tensor = from_recipe(reader.read(formula, operands), site, manifold)
    if not (tensor.shape or lazy):
        return tensor[()].xreplace(entries)
    if has_chart:
        return tensor.named(formula.name) if formula.name else tensor
    kind = sympy.ImmutableMatrix if len(tensor.shape) == 2 else sympy.Array
    return kind(tensor._mapped(lambda entry: entry.xreplace(entries)).tolist())


def _with_plain_symbols(
    arrays: Mapping[str, np.ndarray],
) -> tuple[dict[str, np.ndarray], dict[sympy.Symbol, sympy.Expr]]:
    """Entries of a ``MatrixSymbol`` or an ``IndexedBase`` as symbols, and the way back."""
    formulas = [e for array in arrays.values() for e in array.flat if isinstance(e, sympy.Expr)]
    found = {atom for formula in formulas for atom in formula.atoms(MatrixElement, sympy.Indexed)}
    symbols = {atom: sympy.Dummy(f"e{k:06}") for k, atom in enumerate(sorted(found, key=str))}
    change = np.frompyfunc(lambda e: e.xreplace(symbols) if isinstance(e, sympy.Expr) else e, 1, 1)
    changed = {name: as_array(change(array), name) if symbols else array for name, array in arrays.items()}
    return changed, {symbol: atom for atom, symbol in symbols.items()}


def _array(value: object, name: str) -> np.ndarray:
    if is_function(value):
        raise GeomattnError(f"{name} is a function. Make it a tensor first, with M.tensor.")
    return as_array(value, name, empty=False)
