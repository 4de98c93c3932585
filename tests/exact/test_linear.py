"""The one linear algebra, on each kind of scalar, against SymPy's Laplace expansion and NumPy."""

from fractions import Fraction

import numpy as np
import pytest
import sympy

from geomattn.exact import elimination, linear
from geomattn.exact.definite import is_positive_definite, leading_minors
from geomattn.exact.zero import vanishes
from geomattn.numeric.balancing import balance_axis, balance_form, first_dependent

x, y = sympy.symbols("x y", real=True)
c, s = sympy.cos(x), sympy.sin(x)
HIDDEN_ZERO = c**2 + s**2 - 1
# Each with its rank.
MATRICES = {
    "zero": ([[0]], 0),
    "singular": ([[1, 2], [2, 4]], 1),
    "singular in symbols": ([[x, x * y], [1, y]], 1),
    "singular in disguise": ([[1 + s, c], [c, 1 - s]], 1),
    "a free column between pivots": ([[1, s, 2], [1, s + HIDDEN_ZERO, 3], [2, 2 * s, c]], 2),
    "rational": ([[0, 2, 1], [1, 0, 3], [5, 1, sympy.Rational(1, 7)]], 3),
    "rational functions": ([[x, 1 / y], [x + y, 2]], 2),
    "rotation": ([[c, -s], [s, c]], 2),
    "a first pivot that is zero in disguise": ([[HIDDEN_ZERO, 1], [sympy.exp(y), 2]], 2),
    "roots": ([[sympy.sqrt(2), 1, 0], [2, sympy.sqrt(2), 1], [0, 1, x]], 3),
}


def at_a_point(matrix):
    return np.array(sympy.Matrix(matrix).subs({x: 0.7, y: -1.3}), dtype=float)


@pytest.mark.parametrize(("rows", "rank"), MATRICES.values(), ids=MATRICES)
def test_inverse_and_null_space(rows, rank):
    matrix = np.array(sympy.Matrix(rows))
    inverse, null = linear.inverse(matrix), linear.null_space(matrix)
    assert len(null) == len(rows) - rank
    if rank == len(rows):
        np.testing.assert_allclose(at_a_point(inverse), np.linalg.inv(at_a_point(matrix)), atol=1e-12)
    else:
        assert inverse is None and np.linalg.matrix_rank(at_a_point(null)) == len(null)
        assert all(map(vanishes, (matrix @ null.T).flat))


@pytest.mark.parametrize("seed", range(24))
def test_elimination_on_fractions(seed):
    draw, size, scalars = np.random.default_rng(seed), 1 + seed % 6, elimination.Scalars()
    half = draw.integers(-2, 3, (size, size)) * (draw.random((size, size)) < 0.5)
    matrix = sympy.Matrix(half + half.T)
    rows = [[Fraction(int(entry)) for entry in row] for row in matrix.tolist()]
    assert elimination.row_rank(rows, scalars) == matrix.rank()
    assert leading_minors(rows, scalars) == [matrix[:k, :k].det("laplace") for k in range(1, size + 1)]
    if matrix.rank() == size:
        assert sympy.Matrix(elimination.symmetric_inverse(rows, scalars)) * matrix == sympy.eye(size)
    else:
        with pytest.raises(ZeroDivisionError):
            elimination.symmetric_inverse(rows, scalars)


@pytest.mark.parametrize("excess", [1, sympy.Rational(1, 10**30), 0, sympy.Rational(-1, 10**30), -1])
def test_definiteness_is_exact_where_floats_cannot_tell(excess):
    matrix = np.array(sympy.Matrix([[1, 2], [2, 4 + excess]]))
    assert is_positive_definite(matrix, matrix.astype(float)) == bool(excess > 0)


def test_a_float_rank_does_not_depend_on_units():
    forms = np.array([[[1, 0], [0, 1e-40]], [[1, 1e-20], [1e-20, 1e-40]]])
    assert first_dependent(forms) == (0,)
    assert first_dependent(balance_form(forms)[0]) == first_dependent(balance_axis(forms, -1)) == (1,)


def test_an_undecided_zero_gets_the_answer_that_was_asked_for():
    unproved = sympy.atan(sympy.Rational(1, 2)) + sympy.atan(sympy.Rational(1, 3)) - sympy.pi / 4
    assert vanishes(unproved, undecided=True) and not vanishes(unproved, undecided=False)
    assert vanishes(HIDDEN_ZERO, undecided=False) and not vanishes(c, undecided=True)
