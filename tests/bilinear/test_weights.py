import numpy as np
import pytest
import scipy.special
import scipy.stats
import sympy
from numpy.testing import assert_allclose

from geomattn import bilinear as bl
from geomattn.errors import GeomattnError
from geomattn.exact.zero import vanishes


def test_against_scipy_with_a_batch_of_temperatures():
    scores, T = np.random.default_rng(0).standard_normal((4, 4)), np.array([0.05, 0.5, 1, 9])
    weights = bl.attention_weights(scores, temperature=T)
    assert_allclose(weights, scipy.special.softmax(scores / T[:, None], axis=1))
    assert_allclose(bl.entropy(weights), scipy.stats.entropy(weights, axis=1), atol=1e-15)
    energy = -(weights * scores).sum(axis=1)
    assert_allclose(bl.free_energy(scores, temperature=T), energy - T * bl.entropy(weights))


def test_derivatives_on_symbols():
    s, T = sympy.symbols("s:3", real=True), sympy.Symbol("T", positive=True)
    weights, F = bl.attention_weights(s, temperature=T), bl.free_energy(s, temperature=T)
    jacobian = sympy.Matrix(bl.softmax_jacobian(s, temperature=T))
    assert all(map(vanishes, jacobian - sympy.Matrix(weights).jacobian(s)))
    assert all(vanishes(F.diff(score) + weight) for score, weight in zip(s, weights))
    assert vanishes(F.diff(T) + bl.entropy(weights))


def test_saturation_keeps_relative_accuracy():
    tail = np.exp(-400.0)
    assert_allclose(bl.softmax_jacobian([1400, 1000]), [[tail, -tail], [-tail, tail]])
    assert_allclose(bl.entropy(bl.attention_weights([400, 0])), 401 * tail)
    assert_allclose(bl.free_energy([0, -400]), -tail)


@pytest.mark.parametrize("scores", [[0, -np.inf, 0], ["0", "-inf", "0"], [0, -sympy.oo, 0]])
def test_masked_keys(scores):
    weights = bl.attention_weights(scores)
    assert weights.astype(float).tolist() == [0.5, 0, 0.5]
    assert_allclose(float(bl.entropy(weights)), np.log(2))
    assert_allclose(float(bl.free_energy(scores)), -np.log(2))
    assert not bl.softmax_jacobian(scores)[1].astype(float).any()


def test_one_key():
    assert (bl.entropy([1]), bl.free_energy([3]), bl.softmax_jacobian([3]).item()) == (0, -3, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bl.attention_weights([1, 2], temperature=0), "temperature is 0"),
        (lambda: bl.free_energy(["x"], temperature=-1), "temperature is -1"),
        (lambda: bl.attention_weights([[0, 0], [-np.inf, -np.inf]]), r"scores\[1\] is all -inf"),
        (lambda: bl.attention_weights([np.inf, 0]), r"scores\[0\] is inf"),
        (lambda: bl.entropy([1, 2]), "sums to 3"),
        (lambda: bl.entropy(["3/2", "-1/2"]), r"weights\[1\] is -1/2"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(GeomattnError, match=message):
        call()
