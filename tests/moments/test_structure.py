import itertools
import sys

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose

from geomattn import bilinear as bl
from geomattn import moments as mo
from geomattn.errors import GeomattnError
from geomattn.exact.zero import vanishes


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("count", [3, 4, 7, 12])
def test_points_on_a_circle_are_uncorrelated_and_dependent(count, exact):
    points = mo.circle_points(count, exact=exact)
    theta = 2 * np.pi * np.arange(count) / count
    assert_allclose(points.astype(float), np.c_[np.cos(theta), np.sin(theta)], atol=1e-15)
    report = mo.independence(points)
    assert (report.uncorrelated, report.pairwise, report.mutual) == (True, False, False)


@pytest.mark.parametrize("exact", [False, True])
def test_xor_is_pairwise_but_not_mutually_independent(exact):
    report = mo.independence(mo.xor_points(exact=exact))
    assert (report.pairwise, report.mutual, report.outcome) == (True, False, (1, 1, 1))
    assert report.reason.endswith("1/8" if exact else "0.125")


def test_independence_is_rank_one_of_the_table():
    rng = np.random.default_rng(0)
    product = np.einsum("a,b,c->abc", rng.random(2), rng.random(3), rng.random(2))
    tables = np.stack([product, product * (1 + 1e-6 * rng.random(product.shape))])
    reports = mo.independence(list(np.ndindex(2, 3, 2)), weights=tables.reshape(2, -1))
    assert list(map(bool, reports)) == list(map(bool, mo.rank_one_test(tables, order=3))) == [True, False]


def test_independence_with_symbols_repeats_and_impossible_rows():
    rows = [[0, 0], [0, 1], ["sin(x)^2 + cos(x)^2", 0], [1, 1], [1, 1], [5, 5]]
    assert mo.independence(rows, weights=["(1-p)*(1-q)", "(1-p)*q", "p*(1-q)", "p*q/2", "p*q/2", 0])
    assert not mo.independence([[0, 0], [1, 1]], weights=["1 - p", "p"]).uncorrelated


def test_rank_one():
    u, v, w = sympy.symarray("u", 2), sympy.symarray("v", 3), np.array([0, 2])
    tensor = np.multiply.outer(np.outer(u, v), w)
    a, b, c = mo.rank_one_test(tensor).factors
    assert np.multiply.outer(np.outer(a, b), c).tolist() == tensor.tolist()
    tensor[1, 2, 0] = 1
    assert mo.rank_one_test(tensor).entry == (1, 2, 0)
    assert "rank zero" in mo.rank_one_test(np.zeros((2, 2))).reason
    assert mo.rank_one_test(mo.coskewness(np.outer([0, 1, 5], [1e-9, 2, 3])))
    assert not mo.rank_one_test(mo.coskewness(mo.xor_points()))


def test_cp_recovers_independent_sources():
    mixing = np.array([[1, 0.5, 0], [0, 1, 1]])
    tensor = mo.coskewness(np.array(list(itertools.product([0, 0, 3], [0, 0, 6]))) @ mixing)
    fit = mo.cp_decomposition(tensor, 2)
    norms = np.linalg.norm(mixing, axis=1)
    assert_allclose(fit.tensor(), tensor, atol=1e-5)
    assert_allclose(fit.weights, ([2, 16] * norms**3)[::-1], rtol=1e-5)
    assert_allclose(np.abs(fit.factors[0].T), (mixing / norms[:, None])[::-1], atol=1e-5)
    poor = mo.cp_decomposition(tensor, 1)
    assert_allclose(poor.relative_error, np.linalg.norm(poor.tensor() - tensor) / np.linalg.norm(tensor))
    assert poor.relative_error > 0.01


def test_cp_with_spare_rank_tiny_entries_and_zero():
    fits = mo.cp_decomposition(np.multiply.outer([1, 1e-200, 0], np.ones((2, 3, 2))), 3, order=3)
    assert max(fit.relative_error for fit in fits) < 1e-8
    assert_allclose([fit.tensor()[1, 2, 0] for fit in fits], [1, 1e-200, 0])


def test_cp_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorly", None)
    with pytest.raises(GeomattnError, match="'tensorly' extra"):
        mo.cp_decomposition(np.ones((2, 2)), 1)


def test_principal_axes_and_the_ellipse_in_batches():
    spread, centre = mo.covariance(mo.anscombe_quartet()), mo.mean(mo.anscombe_quartet())
    variances, directions = mo.principal_axes(spread)
    assert (variances[:, 0] > variances[:, 1]).all()
    assert_allclose(directions @ spread @ directions.mT, bl.diagonal_metric(variances), atol=1e-12)
    outline = mo.mahalanobis_ellipse(centre, spread, radius=2)
    assert_allclose(bl.mahalanobis_distance(outline, centre[:, None], spread[:, None]), 2)
    assert_allclose(np.ptp(outline[..., 0], axis=1), 4 * np.sqrt(10))


@pytest.mark.parametrize(
    "matrix", [[[2, 1, 1], [1, 2, 1], [1, 1, 2]], [[1, 1], [1, 2]], [["a", "b"], ["b", "c"]], [[0]]]
)
def test_exact_principal_axes(matrix):
    matrix = bl.symmetric_part(np.array(matrix, dtype=str))
    variances, directions = mo.principal_axes(matrix)
    assert all(map(vanishes, (directions.T * variances @ directions - matrix).flat))
    numbers = [float(variance.subs({"a": 1, "b": -1, "c": 3})) for variance in variances]
    assert numbers == sorted(numbers, reverse=True)
    assert all(map(vanishes, (directions @ directions.T - np.eye(len(matrix), dtype=int)).flat))


def test_the_exact_ellipse_and_a_singular_one():
    spread = [["4", "2"], ["2", "2"]]
    (point,) = mo.mahalanobis_ellipse([0, 0], spread, radius="r", angles=["t"])
    assert vanishes(bl.quadratic_form(point, bl.metric_inverse(spread)) - sympy.Symbol("r") ** 2)
    assert np.ptp(mo.mahalanobis_ellipse([1, 1], [[0, 0], [0, 4]]), axis=0).tolist() == [0, 4]


KINDS = [  # the entry that rules out covariance, distance, adjacency and attention
    ([[0]], [None, None, None, (0, 0)]),
    ([[1, 0], [0, 1]], [None, (0, 0), None, None]),
    ([[2, -1], [-1, 2]], [None, (0, 0), (0, 0), (0, 1)]),
    ([[1, 0], [0, -1]], [(1, 1), (0, 0), (1, 1), (1, 1)]),
    ([[0.9, 0.1], [0.3, 0.7]], [(0, 1), (0, 0), (0, 0), None]),
    ([[0, 1], [0, 0]], [(0, 1), (0, 1), None, (1, 1)]),
    ([[0, -1], [-1, 0]], [(0, 1), (0, 1), (0, 1), (0, 1)]),
    ([[0, 1, 2], [1, 0, 1], [2, 1, 0]], [(0, 1), None, (0, 2), (0, 2)]),
    ([[0, 1, 3], [1, 0, 1], [3, 1, 0]], [(0, 1), (0, 2), (0, 2), (0, 2)]),
    ([[1, 1, 0, 0], [1, 1, 1, 0], [0, 1, 1, 0], [0, 0, 0, 1]], [(2, 2), (0, 0), None, (0, 3)]),
]


@pytest.mark.parametrize("convert", [np.array, sympy.Matrix])
@pytest.mark.parametrize(("matrix", "entries"), KINDS)
def test_kinds(matrix, entries, convert):
    reports = mo.matrix_kinds(convert(matrix)).values()
    assert [report.entry for report in reports] == entries
    assert [report.possible for report in reports] == [entry is None for entry in entries]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_computed_matrices_are_of_their_own_kind_only(dtype):
    x = np.random.default_rng(0).standard_normal((20, 3))
    matrices = {
        "covariance": mo.covariance(x.T),
        "distance": np.abs(x[:, :1] - x[:, 0]),
        "adjacency": x @ x.T > 1,
        "attention": bl.attention_weights(x @ x.T),
    }
    found = mo.matrix_kinds(np.array(list(matrices.values()), dtype=dtype))
    assert [[name for name in kinds if kinds[name]] for kinds in found] == [[name] for name in matrices]


def test_kinds_with_symbols():
    a = sympy.Symbol("a", positive=True)
    assert [r.possible for r in mo.matrix_kinds([[0, a], [a, 0]]).values()] == [False, True, None, None]
    assert mo.matrix_kinds(bl.attention_weights([[a, 0], [0, 0]]))["attention"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mo.independence([1, 2, 3]), "one variable"),
        (lambda: mo.independence([[1, 2]], tolerance=-1), "tolerance is -1"),
        (lambda: mo.rank_one_test([1, 2]), "two or more axes"),
        (lambda: mo.cp_decomposition([["x", 1], [1, 1]], 1), "holds symbols"),
        (lambda: mo.cp_decomposition(np.eye(2), 0), "rank is 0"),
        (lambda: mo.principal_axes([[1, 2], [2, 1]]), "indefinite"),
        (lambda: mo.principal_axes([["2", 1, 0], [1, 3, 1], [0, 1, 5]]), "pass floats"),
        (lambda: mo.mahalanobis_ellipse([0, 0, 0], np.eye(3)), r"expected \(\.\.\., 2\)"),
        (lambda: mo.mahalanobis_ellipse([0, 0], np.eye(2), radius=0), "radius is 0"),
        (lambda: mo.matrix_kinds(np.ones((2, 3))), "matrix has shape"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(GeomattnError, match=message):
        call()
