"""Claims that look provable and are false, names that clash, and verdicts that must not say too much."""

import numpy as np
import pytest
import sympy as sp
from scipy.special import erf, logsumexp, softmax

import geomattn as ga
from geomattn import prove_identity

K, V, W = ga.symbolic_array("K", "N d"), ga.symbolic_array("V", "N m"), ga.symbolic_array("W", "m d")


@pytest.mark.parametrize(
    ("left", "value", "names"),
    [
        ("x_i y_i/(c x_i y_i + 1)", "x_i y_i", {"x": "n", "y": "n"}),
        ("sum_k A_ik inverse(M)[k, j]", "A_ij", {"A": "n n", "where": "M_ij = c A_ij + δ_ij"}),
    ],
)
def test_no_proof_divides_by_a_scalar_that_is_assumed_to_be_zero(left, value, names):
    assert prove_identity(left, value, at={"c": 0}, **names)
    assert not prove_identity(left, 0, assuming="c = 0", **names)


def test_an_index_is_no_scalar():
    i, n = sp.symbols("i n", integer=True)
    with pytest.raises(ga.GeomattnError, match="j is both an index and a number"):
        prove_identity("sum_j j x_j", "j sum_j x_j", x="n")
    with pytest.raises(ga.GeomattnError, match="i is both an index and a number"):
        prove_identity(i * n, sp.Sum(i, (i, 0, n - 1)))
    assert prove_identity("sum_n n x_n", "n sum_j x_j", x="n")  # here n is the size


def test_a_scalar_with_a_value_or_a_definition_does_not_vary():
    G = ga.general_manifold(ga.Head(K, V, scale="beta"), "d")
    fixed = G.subs({"beta": 1}).jacobian
    with pytest.raises(ga.GeomattnError, match="t has a value or a definition"):
        prove_identity("∂_t t", 0, where="t = 2 s")
    with pytest.raises(ga.GeomattnError, match="beta has a value or a definition"):
        prove_identity("∂_beta J_ia", 0, J=fixed)
    with pytest.raises(ga.GeomattnError, match="beta is already 1"):
        prove_identity(fixed, "C_ia", at={"beta": 2})
    assert prove_identity(G.jacobian, fixed, at={"beta": 1})


def test_a_matrix_named_delta_is_not_taken_for_the_identity():
    with pytest.raises(ga.GeomattnError, match="Rename the matrix delta"):
        prove_identity("sum_j delta_ij x_j", "x_i", delta="n n", x="n")


def test_a_symbol_named_pi_is_not_the_number():
    G = ga.general_manifold(lambda q: erf(q) * sp.Symbol("pi"), "d")
    slopes = G.jacobian.lambdify(parameters={"d": 2, "pi": 3})([0, 0])
    np.testing.assert_allclose(slopes, 6 / np.sqrt(np.pi) * np.eye(2))


def test_no_index_is_named_as_the_variance():
    G = ga.general_manifold(lambda q: (W @ q) ** 2, "d", covariance="c")
    assert str(G.christoffel_first_kind).startswith("Gamma[a, b, d] = ")


def test_a_formula_does_not_overflow_where_its_softmax_saturates():
    G = ga.general_manifold(lambda q: softmax(K @ q) @ V * logsumexp(K @ q), "d")
    values = {"K": [[1, 0], [1, 1], [0, 0]], "V": np.eye(3)}
    point = np.array([2000.0, 0.5])
    slope, step = G.lambdify("jacobian", parameters=values), 1e-4 * np.eye(2)
    differences = np.stack([slope(point + h) - slope(point - h) for h in step], axis=-1) / 2e-4
    np.testing.assert_allclose(
        G.lambdify("second_derivative", parameters=values)(point), differences, atol=1e-4
    )


def test_a_narrow_latent_curves_a_head_that_would_fill_its_hull():
    keys, down = ga.symbolic_array("K", "d+1 r"), ga.symbolic_array("B", "r d")
    G = ga.general_manifold(lambda q: softmax(keys @ (down @ q)) @ ga.symbolic_array("V", "d+1 m"), "d")
    verdict = G.flatness()
    assert (verdict.status, verdict.rank, verdict.parameters["r"]) == ("curved", 2, 2)
    assert G.subs(verdict.parameters).flatness().status == "curved"


def test_a_root_of_a_square_is_affine_only_between_its_kinks():
    assert "between its kinks" in ga.general_manifold(lambda q: np.sqrt(q**2), "d").flatness().reason
    assert (
        "kinks" not in ga.general_manifold(lambda q: q / sp.sqrt(sp.Symbol("t") + 1), "d").flatness().reason
    )


def test_six_indices_need_no_prime_where_d_is_a_number():
    P = ga.general_manifold(ga.Head(K, V), "d", of="weights")
    assert str(P.riemann_lowered).startswith("R[a, b, c, e] = sum_fh(g_inv[f, h]*")
