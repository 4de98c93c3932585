"""A user's theorem for all sizes: its evidence, its failures, and what it leaves out."""

import numpy as np
import pytest
import sympy as sp

import geomattn as ga
from geomattn.theorems import Theorem

K, V = ga.symbolic_array("K", "N d"), ga.symbolic_array("V", "N m")
G = ga.general_manifold(ga.Head(K, V, scale=1), "d")
n, m = sp.symbols("n m", integer=True, positive=True)
B = sp.MatrixSymbol("B", m, n)
PROJECTION = B * sp.Inverse(B.T * B) * B.T


def outcome(*sides, **options):
    return Theorem("mine", "A claim.", lambda proof: proof.identity("claim", *sides, **options)).verify()


@pytest.mark.parametrize(
    ("sides", "names", "covers"),
    [
        ((G.metric, "Σ_i J_ia J_ib"), {}, "all sizes"),
        ((sp.Trace(PROJECTION), n), {}, "all sizes"),
        (("σ(x) + σ(-x)", 1), {}, "all sizes"),
        (("Σ_j softmax_j(z_j)", 1), {"z": "3"}, "z of shape (3,)"),
        ((G.subs({"d": 2}).metric, "Σ_i J_ia J_ib"), {}, "d = 2"),
        ((G.subs({"K": np.eye(3, 2)}).metric, "Σ_i J_ia J_ib"), {}, "this example"),
        (("1/2 + 1/3", "5/6"), {}, "this example"),
    ],
)
def test_it_covers_the_sizes_that_it_left_open(sides, names, covers):
    result = outcome(*sides, **names)
    assert result.status == "proved" and result.checks[0].covers == covers
    assert (result.evidence == "proved for all sizes") == (covers == "all sizes")


def test_a_refutation_has_its_sizes_and_values():
    result = outcome("Σ_ij A_ij B_ji", "Σ_ij A_ij B_ij", A="n n", B="n n")
    (check,) = result.failures
    one, other = (sp.Matrix(sp.S(check.point[name])) for name in "AB")
    assert result.status == "refuted" and one.rows == int(check.point["n"])
    assert check.values == (f"a difference of {float((one * (other - other.T)).trace()):.6g}", "0")


def test_what_is_not_proved_is_undecided():
    result = outcome("sin(2 x)", "2 sin(x) cos(x)")
    assert (result.status, result.evidence) == ("undecided", "none")
    assert "normal form" in result.failures[0].detail


@pytest.mark.parametrize(
    ("sides", "options", "left_out"),
    [
        ((G.jacobian, "C_ia"), {}, ()),
        ((sp.Trace(PROJECTION), n), {}, ("a matrix to invert is singular",)),
        (("(x^2 - 1)/(x - 1)", "x + 1"), {}, ("a side is not real and smooth",)),
        (("step(x)^2", "step(x)"), {}, ("a side is not real and smooth",)),
        (("Σ_i x_i y_i", 0), {"x": "n", "y": "n", "assuming": "x_i = 0"}, ("the assumption x_i = 0 fails",)),
    ],
)
def test_it_says_what_it_leaves_out(sides, options, left_out):
    result = outcome(*sides, **options)
    assert result.holds and result.left_out == left_out


def test_equal_proves_and_refutes_matrices_by_the_same_engine():
    def compared(left, right):
        return Theorem("mine", "A claim.", lambda proof: proof.equal("claim", left, right)).verify()

    pushed = sp.Inverse(sp.Identity(m) + B * B.T) * B
    assert compared(B * sp.Inverse(sp.Identity(n) + B.T * B), pushed).status == "proved"
    assert compared(PROJECTION, sp.Identity(m)).status == "refuted"


def test_covers_is_refused():
    assert "Leave out covers" in outcome("x", "x", covers="all sizes").failures[0].detail
