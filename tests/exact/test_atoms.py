"""Sigmoid and softmax atoms against plain exponentials."""

import pickle

import pytest
import sympy as sp
from sympy import exp

from geomattn.exact.atoms import Sigmoid, SoftmaxWeight, plain, restructure

x, y = sp.symbols("x y", real=True)
POINT = {x: sp.Rational(3, 10), y: sp.Rational(-7, 5)}
Z = 1 + exp(x) + exp(x + y)


def same(left, right):
    return abs(left.subs(POINT).evalf(40) - right.subs(POINT).evalf(40)) < 1e-35


@pytest.mark.parametrize(
    "atom", [Sigmoid(x * y), *(SoftmaxWeight(i, x, x * y, 1) for i in range(3))], ids=str
)
def test_values_and_derivatives_match_the_plain_form(atom):
    assert same(atom, plain(atom))
    assert same(atom.diff(x, y), plain(atom).diff(x, y))
    assert not atom.diff(x, y).has(exp)
    assert pickle.loads(pickle.dumps(atom)) == atom


def test_equal_logits_evaluate():
    assert Sigmoid(x).subs(x, 0) == sp.S.Half
    assert SoftmaxWeight(1, x, y, 0).subs({x: 0, y: 0}) == sp.Rational(1, 3)


def test_a_saturated_gate_keeps_its_digits():
    assert abs(Sigmoid(-800).evalf(20) / exp(-800).evalf(20) - 1) < 1e-18


@pytest.mark.parametrize(
    "expr",
    [
        1 / (1 + exp(-x)),
        exp(x) / (1 + exp(x)),
        exp(x) / (1 + exp(x)) ** 2,
        y / (2 + 2 * exp(x)),
        1 / (-1 - 3 * exp(x)),
        exp(x + y) / Z,
        exp(x) * exp(y) / Z,
        exp(2 * x) / Z**2,
        (1 + 2 * exp(x) + y * exp(x + y)) / Z / (1 + exp(-y)),
        exp(x) / Z + 3 / Z,
        sp.sin(exp(x) / (exp(x) + exp(y))),
        1 / (1 + exp(1 / (1 + exp(x)))),
    ],
    ids=str,
)
def test_restructure_leaves_no_exponential(expr):
    result = restructure(expr)
    assert not result.has(exp)
    assert same(result, expr)
    assert same(plain(result), expr)


@pytest.mark.parametrize("expr", [1 / (1 - exp(x)), 1 / (y + exp(x)), x / (exp(x) + exp(y)), x], ids=str)
def test_restructure_leaves_other_quotients(expr):
    assert restructure(expr) == expr


def test_shared_subexpressions_are_visited_once():
    # As a tree this has 2**40 leaves.
    expr = 1 / (1 + exp(-x))
    for _ in range(40):
        expr = sp.Function("f")(expr, expr)
    result = restructure(expr)
    back = plain(result)
    for _ in range(40):
        assert result.args[0] is result.args[1]
        result, back = result.args[0], back.args[0]
    assert (result, back) == (Sigmoid(x), 1 / (1 + exp(-x)))
