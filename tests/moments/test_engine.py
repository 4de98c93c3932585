"""The cumulant formulas against the curvature engine, which differentiates the head itself."""

import numpy as np
import sympy
from numpy.testing import assert_allclose

import geomattn as ga
from geomattn import moments as mo


def test_jacobian_and_curvature_of_a_random_head():
    rng = np.random.default_rng(0)
    keys, values, metric, queries = (rng.normal(size=s).round(2) for s in [(6, 2), (6, 4), (2, 2), (5, 2)])
    manifold = ga.output_manifold(ga.Head(keys=keys, values=values, metric=metric), "u v")
    J = mo.head_jacobian(keys, values, queries, metric=metric)
    H = mo.head_hessian(keys, values, queries, metric=metric)
    assert_allclose(J, manifold.lambdify("jacobian")(queries), atol=1e-12)

    second = np.einsum("nij,njab->niab", np.eye(4) - J @ np.linalg.pinv(J), H)
    gauss = np.linalg.det(second).sum(axis=1) / np.linalg.det(J.mT @ J)
    assert_allclose(gauss, manifold.lambdify("gaussian_curvature")(queries), rtol=1e-7)


def test_the_xor_head_exactly():
    xor = mo.xor_points(exact=True)
    head = ga.Head(keys=xor[:, :2].tolist(), values=xor.tolist(), scale=1)
    normal_hessian = sympy.Matrix(mo.head_hessian(xor[:, :2], xor, [0, 0], scale=1)[2])
    assert ga.output_manifold(head, "u v").at([0, 0]).gaussian_curvature == normal_hessian.det() == -1
