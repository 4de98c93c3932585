import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose

from geomattn import moments as mo
from geomattn.errors import GeomattnError
from geomattn.exact.zero import vanishes

Q = sympy.symbols("u v", real=True)
KEYS, VALUES, FORM = (
    [[0, 0], [1, 0], [0, 1], [2, -1]],
    [[1, 0, 2], [0, 1, 1], [2, 1, 0], [1, 3, 1]],
    [[1, 2], [0, 1]],
)


def differentiated(keys, values, scale, metric):
    factors = (scale * sympy.Matrix(keys) * sympy.Matrix(metric) * sympy.Matrix(Q)).applyfunc(sympy.exp)
    y = sympy.Matrix(values).T * factors / sum(factors)
    return np.array(y.jacobian(Q)), np.array([sympy.hessian(each, Q).tolist() for each in y])


def test_derivatives_are_cumulants_identically():
    keys, values, scale = KEYS[:3], sympy.symarray("y", (3, 1)), sympy.Symbol("s")
    expected = differentiated(keys, values, scale, FORM)
    for function, derivative in zip((mo.head_jacobian, mo.head_hessian), expected):
        assert all(map(vanishes, (function(keys, values, Q, scale=scale, metric=FORM) - derivative).flat))


@pytest.mark.parametrize(("scale", "metric"), [(None, None), (2, FORM)])
def test_floats_in_batches_even_when_saturated(scale, metric):
    queries = [[0.25, -0.5], [0, 0], [40, -15]]
    expected = differentiated(KEYS, VALUES, scale or 1 / sympy.sqrt(2), metric or sympy.eye(2))
    for function, derivative in zip((mo.head_jacobian, mo.head_hessian), expected):
        points = [dict(zip(Q, map(sympy.Rational, query))) for query in queries]
        exact = [[float(e.xreplace(point).evalf(20, maxn=500)) for e in derivative.flat] for point in points]
        found = function(np.add(KEYS, 1e9), VALUES, queries, scale=scale, metric=metric)
        assert found.shape == (3, *derivative.shape)
        for row, truth in zip(found.reshape(3, -1), exact):
            assert_allclose(row, truth, atol=1e-11 * np.abs(truth).max())


def gaussian_curvature(keys, values):
    """The Gauss equation at the origin, from the cumulants alone."""
    J = sympy.Matrix(mo.head_jacobian(keys, values, [0, 0], scale="1"))
    H = mo.head_hessian(keys, values, [0, 0], scale="1")
    normal = sympy.eye(J.rows) - J * (J.T * J).inv() * J.T
    uu, uv, vv = (normal * sympy.Matrix(H[:, a, b]) for a, b in ((0, 0), (0, 1), (1, 1)))
    return (uu.dot(vv) - uv.dot(uv)) / (J.T * J).det()


def test_coskewness_is_what_curves_a_head():
    xor = mo.xor_points(exact=True)
    assert mo.covariance(xor).tolist() == sympy.eye(3).tolist()
    assert mo.coskewness(xor)[0, 1, 2] == 1
    assert gaussian_curvature(xor[:, :2], xor) == -1

    half = np.array([[1, 0, 1, 0, 2], [0, 1, 0, 1, 1], [2, 1, 3, -1, 0]])
    odd = np.vstack([half, -half])  # symmetric about its mean, so without co-skewness
    assert set(mo.head_hessian(odd[:, :2], odd[:, 2:], [0, 0], scale="1").flat) == {0}
    assert gaussian_curvature(odd[:, :2], odd[:, 2:]) == 0


def test_mismatched_values_are_refused():
    with pytest.raises(GeomattnError, match="values has shape"):
        mo.head_jacobian(KEYS, VALUES[:3], [0, 0])
