"""Linear algebra on NumPy arrays of SymPy expressions. A zero in disguise is never divided by."""

from __future__ import annotations

from collections.abc import Sequence

import flint
import numpy as np
import sympy
from sympy.polys.matrices import DomainMatrix

from geomattn.exact.elimination import MINORS_UP_TO, Scalars, eliminate, minors, without
from geomattn.exact.tidying import cancelled, quotients, tidy
from geomattn.exact.zero import vanishes


class _Expressions(Scalars):
    def pivot(self, column: Sequence[sympy.Expr]) -> int | None:
        return next((place for place, entry in enumerate(column) if not vanishes(entry)), None)

    def tidy(self, scalar: sympy.Expr) -> sympy.Expr:
        return cancelled(scalar)


class _Polynomials(Scalars):
    def tidy(self, scalar: sympy.Expr) -> sympy.Expr:
        return tidy(scalar)


def identity(size: int) -> np.ndarray:
    return np.where(np.eye(size, dtype=bool), sympy.S.One, sympy.S.Zero)


def is_rational(matrix: np.ndarray) -> bool:
    return all(entry.is_Rational for entry in matrix.flat)


def in_flint(matrix: np.ndarray) -> flint.fmpq_mat:
    """A rational matrix as FLINT holds it."""
    return flint.fmpq_mat(*matrix.shape, [flint.fmpq(entry.p, entry.q) for entry in matrix.flat])


def _from_flint(matrix: flint.fmpq_mat) -> np.ndarray:
    entries = [sympy.Rational(int(entry.p), int(entry.q)) for entry in matrix.entries()]
    return np.array(entries, dtype=object).reshape(matrix.nrows(), matrix.ncols())


def inverse(matrix: np.ndarray) -> np.ndarray | None:
    """The inverse of a square matrix at generic values of its symbols, or None if it is singular.

    A pivot that the zero test cannot decide raises a `GeomattnError`.
    """
    size = len(matrix)
    if is_rational(matrix):
        try:
            return _from_flint(in_flint(matrix).inv())
        except ZeroDivisionError:
            return None
    if size <= MINORS_UP_TO and not all(map(_is_rational_function, matrix.flat)):
        return _adjugate_inverse(matrix)
    reduced, pivots = _row_reduce(np.hstack([matrix, identity(size)]))
    return reduced[:, size:] if pivots == list(range(size)) else None


def _adjugate_inverse(matrix: np.ndarray) -> np.ndarray | None:
    """One division, where an elimination would leave common factors that SymPy cannot cancel."""
    size, axes = len(matrix), tuple(range(len(matrix)))
    has_quotients = any(power.exp.is_negative for power in sympy.Tuple(*matrix.flat).atoms(sympy.Pow))
    minor = minors(matrix.tolist(), _Expressions() if has_quotients else _Polynomials())
    if vanishes(determinant := minor(axes, axes)):
        return None
    adjugate = [(-1) ** (a + b) * minor(without(size, b), without(size, a)) for a in axes for b in axes]
    return np.array(quotients(adjugate, determinant), dtype=object).reshape(size, size)


def null_space(matrix: np.ndarray) -> np.ndarray:
    """Rows that span the null space."""
    reduced, pivots = _row_reduce(matrix)
    free = [column for column in range(matrix.shape[1]) if column not in pivots]
    basis = identity(matrix.shape[1])[free]
    basis[:, pivots] = -reduced[: len(pivots), free].T
    return basis


def _row_reduce(matrix: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """The reduced row echelon form, and its pivot columns."""
    if all(map(_is_rational_function, matrix.flat)):
        reduced, columns = DomainMatrix.from_Matrix(sympy.Matrix(matrix)).rref()
        return np.array(reduced.to_Matrix().tolist(), dtype=object), list(columns)
    # A polynomial domain would take sin and cos as unrelated, and so pivot on a hidden zero.
    rows, pivots, _ = eliminate(matrix.tolist(), _Expressions(), reduced=True)
    return np.array([[sympy.S(entry) for entry in row] for row in rows], dtype=object), list(pivots)


def _is_rational_function(entry: sympy.Expr) -> bool:
    return all(
        part.is_Rational
        or part.is_Symbol
        or part.is_Add
        or part.is_Mul
        or (part.is_Pow and part.exp.is_Integer)
        for part in sympy.preorder_traversal(entry)
    )


def characteristic_polynomial(matrix: np.ndarray) -> sympy.Poly:
    """det(x I − M) of an exact matrix. `Matrix.charpoly` sorts its factors, and fails on some functions."""
    entries = DomainMatrix.from_Matrix(sympy.Matrix(matrix), composite=True)
    return sympy.Poly([tidy(entries.domain.to_sympy(c)) for c in entries.charpoly()], sympy.Dummy())
