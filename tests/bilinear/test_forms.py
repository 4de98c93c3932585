import numpy as np
import pytest
import scipy.spatial.distance
import sympy
from numpy.testing import assert_allclose

from geomattn import bilinear as bl
from geomattn.errors import DegenerateMetricError, GeomattnError


@pytest.fixture
def normal():
    return lambda *shape, rng=np.random.default_rng(0): rng.standard_normal(shape)  # noqa: B008


def test_code_written_for_attn_tensors(normal):
    W, u, v = normal(5, 3), normal(3), normal(3)
    g = bl.learned_metric(W=W)
    assert_allclose(g, W.T @ W)
    assert_allclose(bl.euclidean_metric(d=3), np.eye(3))
    assert_allclose(bl.scaled_euclidean_metric(4), np.eye(4) / 2)
    assert_allclose(bl.scaled_euclidean_metric(4, scale=3.0), 3 * np.eye(4))
    assert_allclose(bl.diagonal_metric(diag=v), np.diag(v))
    lowered = bl.lower_index(v_upper=v, g=g)
    assert_allclose(bl.raise_index(v_lower=lowered, g_inv=bl.metric_inverse(g=g)), v)
    assert_allclose(bl.quadratic_form(v=v, g=g), np.sum((W @ v) ** 2))
    assert_allclose(bl.inner_product(u, v), u @ v / np.sqrt(3))
    assert_allclose(bl.inner_product(u, v, metric_type="euclidean"), u @ v)
    assert bl.verify_metric_properties(np.diag([1.0, -2.0])) == {
        "symmetric": True,
        "positive_definite": False,
        "min_eigenvalue": -2.0,
        "valid_metric": False,
    }
    assert bl.verify_metric_properties(g)["valid_metric"]


@pytest.mark.parametrize("batch", [(), (3,), (2, 1)])
def test_index_order_and_batches_on_an_asymmetric_form(normal, batch):
    g, u, v, Q, K = normal(*batch, 3, 3), normal(3, 3), normal(3), normal(3, 4, 3), normal(5, 3)
    assert_allclose(bl.bilinear_form(u, v, g), np.einsum("...a,...ab,b->...", u, g, v))
    assert_allclose(bl.lower_index(u, g), np.einsum("...ab,...b->...a", g, u))
    assert_allclose(bl.bilinear_form_batch(Q, K, g), np.einsum("...ia,...ab,jb->...ij", Q, g, K))
    assert_allclose(bl.sharp(bl.flat(u, g), g) - u, 0, atol=1e-10)
    assert_allclose(bl.symmetric_part(g) + bl.antisymmetric_part(g), g)
    assert_allclose(bl.quadratic_form(u, bl.antisymmetric_part(g)), 0, atol=1e-12)


def test_the_worked_example_is_four_over_root_three():
    example = bl.worked_example()
    assert example.score == 4 / sympy.sqrt(3)
    assert example.steps[3][2] == (2 / sympy.sqrt(3), 1 / sympy.sqrt(3), 0)
    assert str(example).splitlines()[-1] == "6. Add them up: 4*sqrt(3)/3"
    assert r"\frac{4 \sqrt{3}}{3}" in example._repr_markdown_()
    assert bl.worked_example(["a", 1], [0, 2], [[1, 3], [0, 1]]).score == 6 * sympy.Symbol("a") + 2


def test_standard_attention_on_symbols():
    Q, K = sympy.symarray("q", (2, 3)), sympy.symarray("k", (4, 3))
    scores = bl.bilinear_form_batch(Q, K, bl.scaled_euclidean_metric(sympy.Integer(3)))
    assert sympy.Matrix(scores) == (sympy.Matrix(Q) * sympy.Matrix(K).T / sympy.sqrt(3)).expand()


def test_sympy_columns_are_vectors():
    q, k = sympy.Matrix([1, 2, 1]), sympy.Matrix([2, 1, 0])
    assert bl.bilinear_form(q, k, sympy.eye(3) / sympy.sqrt(3)) == 4 / sympy.sqrt(3)
    assert bl.attention_weights(sympy.zeros(2, 1)).tolist() == [sympy.S.Half] * 2
    assert bl.diagonal_metric(q).tolist() == sympy.diag(1, 2, 1).tolist()


def test_sharp_undoes_flat_on_symbols():
    g, v = sympy.symarray("g", (3, 3)), sympy.symarray("v", 3)
    assert bl.sharp(bl.flat(v, g), g).tolist() == v.tolist()


def test_a_heads_form_scores_tokens_and_is_neither_symmetric_nor_of_full_rank(normal):
    W_Q, W_K, X = normal(2, 8, 3), normal(2, 8, 3), normal(5, 8)
    form = bl.head_form(W_Q, W_K, scale=0.5)
    assert_allclose(bl.bilinear_form_batch(X, X, form), (X @ W_Q) @ (X @ W_K).mT / 2)
    assert [(r.symmetric, r.rank, r.signature) for r in bl.validity_report(form)] == [
        (False, 3, (3, 2, 3))
    ] * 2


def test_lengths_angles_and_distances(normal):
    W, u, v = normal(4, 3), normal(6, 3), normal(3)
    g, Wu, Wv = W.T @ W, u @ W.T, W @ v
    assert_allclose(bl.length(u, g), np.linalg.norm(Wu, axis=1))
    assert_allclose(np.cos(bl.angle(u, v, g)), Wu @ Wv / np.linalg.norm(Wu, axis=1) / np.linalg.norm(Wv))
    expected = [scipy.spatial.distance.mahalanobis(row, v, np.linalg.inv(g)) for row in u]
    assert_allclose(bl.mahalanobis_distance(u, v, g), expected)


def test_extreme_lengths_and_angles_keep_their_digits():
    assert_allclose(bl.angle([1, 0], [1, 1e-12], np.eye(2)), 1e-12)
    assert_allclose(bl.length([[3e200, 4e200], [3e-200, 4e-200], [0, 0]], np.eye(2)), [5e200, 5e-200, 0])


def test_exact_measures_in_batches():
    g = bl.euclidean_metric(2, exact=True)
    assert bl.angle([[1, 1], [-1, 0]], [1, 0], g).tolist() == [sympy.pi / 4, sympy.pi]
    assert bl.length([[1, 1], [3, 4]], g).tolist() == [sympy.sqrt(2), 5]


@pytest.mark.parametrize(
    "g",
    [[[1, 0], [0, 1e-30]], [[0, 1], [1, 0]], [[1e-30, 1], [1, 1]], [[1, 1e6], [0, 1]], [[0, 1e-9], [1, 0]]],
)
def test_badly_scaled_forms_are_inverted(g):
    exact = bl.metric_inverse(sympy.Matrix(g)).astype(float)
    assert_allclose(bl.metric_inverse(g), exact, rtol=1e-12, atol=1e-40)


def test_a_hidden_singularity_is_found():
    with pytest.raises(DegenerateMetricError, match="rank is 1 of 2"):
        bl.metric_inverse([["1 - cos(t)^2", "sin(t)"], ["sin(t)", 1]])
    inverse = bl.metric_inverse([["sin(t)^2 + cos(t)^2 - 1", 1], [1, "exp(t)"]])
    at_one = sympy.Matrix(inverse).subs("t", 1).evalf()
    assert_allclose(np.array(at_one, dtype=float), [[-np.e, 1], [1, 0]], atol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bl.metric_inverse([np.eye(2), np.ones((2, 2))]), r"g\[1\] has no inverse"),
        (lambda: bl.sharp([1, 0], [["1", "1"], ["1", "1"]]), r"sends \(-1, 1\) to zero"),
        (lambda: bl.length([1, 0], [[1, 0], [0, -1]]), "indefinite"),
        (lambda: bl.length([1, 0], [["1", "x"], [0, 1]]), "asymmetric"),
        (lambda: bl.angle([1, 0], [0, 1], [[1, 0], [0, 0]]), "v has length 0"),
        (lambda: bl.mahalanobis_distance([1, 0], [0, 0], np.ones((2, 2))), "covariance is not a metric"),
        (lambda: bl.bilinear_form([1, 2, 3], [1, 2], np.eye(2)), "u has shape"),
        (lambda: bl.symmetric_part(np.ones((2, 3))), "g has shape"),
        (lambda: bl.euclidean_metric(0), "d is 0"),
        (lambda: bl.euclidean_metric(2.5), "whole number"),
        (lambda: bl.inner_product([1], [1], "euclidian"), "Did you mean 'euclidean'"),
        (lambda: bl.worked_example([[1, 2, 1]]), "batch"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(GeomattnError, match=message):
        call()
