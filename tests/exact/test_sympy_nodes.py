"""Expressions that are put together directly, against those that SymPy builds."""

import random

import numpy as np
import pytest
import sympy as sp
from flint import fmpq
from sympy import Rational, exp, sqrt

from geomattn.exact.sympy_nodes import product
from geomattn.numeric.symbolic import Symbolic

x, y = sp.symbols("x y")


def test_a_product_of_sums_that_share_a_base_is_merged():
    factors = [(1 + exp(-x)) ** 2, y / (1 + exp(-x)), x + y]
    assert product(fmpq(3), factors) == 3 * y * (1 + exp(-x)) * (x + y)
    assert product(fmpq(3), [x + y]) == 3 * x + 3 * y


@pytest.mark.parametrize("seed", range(10))
def test_symbolic_matrix_products_are_those_of_sympy(seed):
    rng = random.Random(seed)
    pool = [0, 1, -1, Rational(1, 2), 7, x, -x, 2 * x * y, x / 3 - y + 1, exp(x), sqrt(2), sp.pi * y, sp.zoo]
    left, right = (np.array([[sp.S(rng.choice(pool)) for _ in "abc"] for _ in "abc"]) for _ in "lr")
    expected = [[sp.Add(*(row * column)) for column in right.T] for row in left]
    assert Symbolic().matmul(left, right).tolist() == expected
