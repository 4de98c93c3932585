import numpy as np
import pytest
import sympy

from geomattn import bilinear as bl
from geomattn.bilinear.signs import sign
from geomattn.errors import GeomattnError
from geomattn.exact.zero import vanishes
from geomattn.parsing import parse_expression

FORMS = [
    ([[0]], "positive semi-definite", (0, 1, 0)),
    ([[1, 2], [2, 4]], "positive semi-definite", (1, 1, 0)),
    ([[2, -1], [-1, 2]], "positive definite", (2, 0, 0)),
    ([[1, 0], [0, 1e-30]], "positive definite", (2, 0, 0)),
    ([[0, 1], [1, 0]], "indefinite", (1, 0, 1)),
    ([[1, 1, 1], [1, 1, 2], [1, 2, 1]], "indefinite", (2, 0, 1)),
    ([[-1, 1], [1, -1]], "negative semi-definite", (0, 1, 1)),
    ([[-2, 1], [1, -2]], "negative definite", (0, 0, 2)),
]


@pytest.mark.parametrize("convert", [np.array, sympy.Matrix])
@pytest.mark.parametrize(("g", "definiteness", "signature"), FORMS)
def test_each_kind_of_form_has_its_witness(g, definiteness, signature, convert):
    report = bl.validity_report(convert(g))
    assert (report.definiteness, report.signature) == (definiteness, signature)
    assert report.rank == len(g) - signature[1]
    assert bool(report) == (report.witness is None) == (definiteness == "positive definite")
    if not report:
        assert np.any(report.witness != 0)
        value = bl.quadratic_form(report.witness, g)
        assert value < -0.01 if signature[2] else abs(value) < 1e-14


@pytest.mark.parametrize("seed", range(20))
def test_signature_survives_a_change_of_basis_and_of_units(seed):
    rng = np.random.default_rng(seed)
    diagonal = rng.integers(-1, 2, 5)
    basis = (np.tril(rng.integers(-2, 3, (5, 5)), -1) + np.eye(5, dtype=int))[rng.permutation(5)]
    g = basis @ np.diag(diagonal) @ basis.T
    units = 2.0 ** rng.integers(-8, 8, 5)
    expected = tuple(int((diagonal == s).sum()) for s in (1, 0, -1))
    assert bl.validity_report(sympy.Matrix(g)).signature == expected
    assert bl.validity_report(g * np.outer(units, units)).signature == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [2, 3, 8, 64])
def test_a_singular_learned_metric_is_not_a_metric(dtype, size):
    W = np.random.default_rng(size).standard_normal((50, size - 1, size)).astype(dtype)
    for report, each in zip(bl.validity_report(W.mT @ W), W):
        assert (report.is_metric, report.definiteness) == (False, "positive semi-definite")
        assert np.abs(each @ report.witness).max() < 1e-2


def test_a_symbolic_learned_metric_has_an_exact_null_vector():
    W = sympy.symarray("w", (2, 3), real=True)
    report = bl.validity_report(bl.learned_metric(W))
    assert (report.is_metric, report.rank) == (False, 2)
    assert [sympy.cancel(entry) for entry in W @ report.witness] == [0, 0]


def test_the_softmax_jacobian_is_blind_to_a_common_shift():
    report = bl.validity_report(bl.softmax_jacobian(["u", "v", 0]))
    assert (report.rank, report.witness.tolist()) == (2, [1, 1, 1])


def test_symbols_decide_what_their_assumptions_allow():
    a = sympy.Symbol("a", positive=True)
    assert bl.validity_report([[a + 1, 1], [1, 1]]).is_metric is True
    report = bl.validity_report([[1, 1], [1, a]])
    assert (report.is_metric, str(report)) == (None, "a metric where a - 1 > 0")
    assert bl.validity_report([[1, "x"], [0, 1]]).asymmetric_entry == (0, 1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sigmoid(x)*(1 - sigmoid(x)) - 1/(4*cosh(x/2)^2)", 0),
        ("sin(x)^2 + cos(x)^2 - 1", 0),
        ("sqrt(2) + sqrt(3) - sqrt(5 + 2*sqrt(6))", 0),
        ("cos(pi/7) - cos(2*pi/7) + cos(3*pi/7) - 1/2", 0),
        ("log(6) - log(2) - log(3)", 0),
        ("exp(10^-40) - 1", 1),
        ("3 - pi", -1),
        ("abs(x) - x", None),
        ("f(x) - f(y)", None),
        ("sqrt(x - 200)", None),
    ],
)
def test_exact_signs(text, expected):
    expression = parse_expression(text)
    assert sign(expression) == expected
    assert vanishes(expression) == (expected == 0)


@pytest.mark.parametrize("convert", [np.array, sympy.Matrix])
@pytest.mark.parametrize("g", [form[0] for form in FORMS] + [[[1, 1], [0, 1]]])
def test_the_kernel_is_mercer_exactly_for_semi_definite_forms(g, convert):
    points = np.random.default_rng(0).standard_normal((30, len(g)))
    report = bl.mercer_check(convert(g), points=points)
    expected = np.array_equal(g, np.transpose(g)) and np.linalg.eigvalsh(g)[0] > -1e-12
    assert report.holds == expected
    assert (report.gram.symmetric and report.gram.definiteness.startswith("positive")) == expected
    if not expected:
        gram = bl.exponential_kernel(report.counterexample, report.counterexample, g).astype(float)
        assert gram[0, 1] != gram[1, 0] or np.linalg.det(gram) < -0.01


def test_large_scores():
    points = 100 * np.random.default_rng(0).standard_normal((2, 10, 3))
    assert [bool(report.gram) for report in bl.mercer_check(np.eye(3), points=points)] == [True, True]
    with pytest.raises(GeomattnError, match="overflows"):
        bl.exponential_kernel(points, points, np.eye(3))


def test_an_exact_gram_matrix_is_definite():
    points = [[0, 0], [1, 0], [0, 1], [1, 2]]
    assert bl.validity_report(
        bl.exponential_kernel(points, points, bl.scaled_euclidean_metric(2, exact=True))
    )
