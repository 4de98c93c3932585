"""Arrays whose sizes and entries are symbols. To a program, each is one more input, known by name."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Iterable, Sequence

import sympy

from geomattn.errors import GeomattnError
from geomattn.parsing import parse_expression, parse_names
from geomattn.program.constant import Constant
from geomattn.program.moves import Shape
from geomattn.program.steps import ArraySymbol, Primitive, Step
from geomattn.program.traced import ConversionError, Traced, Tracer, is_symbolic_matrix

_MOST_AXES = 8


class _NoFloatError(ConversionError, TypeError):
    """SymPy expects the second, and the first has the map run again with a stand-in for ``math.sqrt``."""


class Size(sympy.Symbol):
    """A symbol that NumPy can take the root or logarithm of, as in ``scores / np.sqrt(K.shape[-1])``."""

    def sqrt(self) -> sympy.Expr:
        return sympy.sqrt(self)

    def log(self) -> sympy.Expr:
        return sympy.log(self)

    def __float__(self) -> float:
        raise _NoFloatError(
            f"the size {self} is a symbol, and no float. Use it as it is, or with SymPy's functions."
        )


class _Unbound(Tracer):
    """Makes the steps that need no map's input. It keeps none, as any map may take them up."""

    is_unbound = True

    def step(
        self, primitive: Primitive, operands: Sequence[Step], shape: Shape, option: object = None
    ) -> Step:
        return Step(primitive, tuple(operands), shape, option)


def symbolic_array(name: str, shape: object, *, symmetric: bool = False) -> Traced:
    """An array of unknown entries, whose sizes may be symbols. In a map it behaves as a NumPy array does.

    Parameters
    ----------
    name
        What formulas call it, and the key of its value in ``parameters``.
    shape
        Sizes such as ``"N d"``, ``"d+1 3"`` or ``("N", 2)``.
    symmetric
        Whether it is a symmetric matrix.

    Examples
    --------
    >>> K = symbolic_array("K", "N d")
    >>> K.shape, (K.T @ K).shape
    ((N, d), (d, d))
    """
    (symbol,) = parse_names([name], "name")
    if isinstance(shape, str):
        shape = re.findall(r"[^\s,]+", re.sub(r"\s*([-+*])\s*", r"\1", shape))
    sizes = tuple(map(read_size, shape if isinstance(shape, list | tuple) else [shape]))
    if not 1 <= len(sizes) <= _MOST_AXES:
        raise GeomattnError(
            f"{name} must have from 1 to {_MOST_AXES} axes, but has {len(sizes)}. For a scalar, use a symbol."
        )
    if symmetric not in (True, False) or (symmetric and sizes != sizes[:1] * 2):
        raise GeomattnError(f"symmetric may be True only for a square matrix, but {name} has shape {sizes}.")
    return Traced(
        _Unbound(), Step(Primitive.INPUT, (), sizes, ArraySymbol(symbol.name, sizes, bool(symmetric)))
    )


def read_size(given: object) -> int | sympy.Expr:
    """A positive whole number, or a sum of those and of symbols times those."""
    size = parse_expression(given, field="a size") if isinstance(given, str) else given
    if not isinstance(size, sympy.Expr | bool) and hasattr(size, "__index__"):
        size = sympy.Integer(operator.index(size))
    if isinstance(size, sympy.Expr):
        size = sympy.expand(size.xreplace({symbol: Size(symbol.name) for symbol in size.free_symbols}))
        parts = size.as_coefficients_dict().items()
        if all(count.is_Integer and count > 0 and (part.is_Symbol or part == 1) for part, count in parts):
            return int(size) if size.is_Integer else size
    raise GeomattnError(
        f"a size is a name, a positive whole number, or a sum such as N + 1 or 2*d, but got {given!r:.40}. "
        "For N and N − 1, write n + 1 and n."
    )


def from_matrix(matrix: sympy.MatrixExpr) -> Traced:
    """A SymPy matrix of symbolic shape."""
    if isinstance(matrix, sympy.MatrixSymbol):
        return symbolic_array(matrix.name, matrix.shape)
    if isinstance(matrix, sympy.Transpose):
        return from_matrix(matrix.arg).T
    if isinstance(matrix, sympy.MatAdd):
        return functools.reduce(operator.add, map(from_matrix, matrix.args))
    if isinstance(matrix, sympy.MatMul):
        scalar, factors = matrix.as_coeff_matrices()
        return functools.reduce(operator.matmul, map(from_matrix, factors)) * scalar
    raise GeomattnError(
        f"a map can use sums, products and transposes of symbolic matrices, but not {matrix!s:.60}. "
        "Give that a MatrixSymbol of its own."
    )


def is_symbolic_array(entries: object) -> bool:
    return (isinstance(entries, Traced) and entries.tracer.is_unbound) or is_symbolic_matrix(entries)


def read_weights(
    entries: object, name: str, *, ndim: int | None = None, symbols: Iterable[sympy.Symbol] = ()
) -> Constant | Traced:
    """An array that a layer keeps: a `Constant`, unless it is symbolic. A vector may come as a column."""
    if not is_symbolic_array(entries):
        return Constant(entries, name, ndim=ndim, symbols=symbols)
    array = entries.copy() if isinstance(entries, Traced) else from_matrix(entries)
    if array.ndim == 2 and 1 in array.shape and ndim in (1, None):
        array = array.reshape(-1)
    if ndim not in (None, array.ndim):
        raise GeomattnError(f"{name} must have {ndim} axes, but got shape {array.shape}.")
    return array


Traced.from_matrix = staticmethod(from_matrix)
