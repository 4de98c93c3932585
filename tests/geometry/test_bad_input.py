import math

import numpy as np
import pytest
import sympy

import geomattn as ga
from geomattn import ops
from tests.cases import K3, V3, W3, gated3, gated_param

SADDLE = ["u", "v", "u*v"]
EYE = np.eye(2)


def saddle(**options):
    return ga.output_manifold(SADDLE, "u v", **options)


REFUSED = {
    "values has 2 rows, but keys has 3": lambda: ga.Head(K3, V3[:2]),
    "keys has rows of different lengths": lambda: ga.Head([[1, 2], [3]], V3[:2]),
    "keys must be a matrix": lambda: ga.Head([1, 2, 3], V3),
    "keys must be a matrix with entries": lambda: ga.Head([[]], [[]]),
    r"keys\[1, 0\] is nan": lambda: ga.Head([[0, 0], [math.nan, 0]], V3[:2]),
    r"values\[1, 0\] is inf": lambda: ga.Head([[0], [1]], [["a"], [math.inf]]),
    r"values\[0, 0\] is the complex number 1j": lambda: ga.Head([[0]], [[1j]]),
    r"values\[0, 0\] is None": lambda: ga.Head([[0]], [[None]]),
    "scale must be a single number": lambda: ga.Head(K3, V3, scale=[1, 2]),
    r"gate has shape \(2, 2\)": lambda: ga.Head(K3, V3, gate=W3[:2]),
    "gate_bias has 2 entries": lambda: ga.Head(K3, V3, gate=W3, gate_bias=[1, 2]),
    "gate_strength was given, but there is no gate": lambda: ga.Head(K3, V3, gate_strength=0.5),
    "fully masked row": lambda: ga.Head(K3, V3, mask=[False] * 3),
    "mask must hold only True": lambda: ga.Head(K3, V3, mask=[0, -math.inf, 0]),
    r"mask has shape \(2,\)": lambda: ga.Head(K3, V3, mask=[True, False]),
    r"metric has shape \(3, 3\)": lambda: ga.Head(K3, V3, metric=np.eye(3)),
    r"the query has shape \(3,\)": lambda: ga.output_manifold(ga.Head(K3, V3), "u v w"),
    "W_V has shape": lambda: ga.SelfAttention(EYE, EYE, np.eye(3), K3),
    "W_O has 2 rows": lambda: ga.MultiHead([ga.Head(K3, V3)], EYE)([0, 0]),
    "layer 0 gives shape": lambda: ga.ResidualStack([ga.Head(K3, V3)])([0, 0]),
    "gain has shape": lambda: ga.LayerNorm(gain=[1, 2, 3])([0, 1]),
    r"not symmetric: entry \[0, 1\] is x": lambda: ga.Manifold([[1, "x"], [0, 1]], "x y"),
    r"must be \(3, 3\)": lambda: ga.Manifold(EYE, "x y z"),
    "coordinates": lambda: ga.Manifold(EYE, "x x"),
    "has no order": lambda: ga.Manifold(EYE, {"x", "y"}),
    r"rank 1.*\(-1, 1\)": lambda: ga.Manifold([[1, 1], [1, 1]], "x y").flatness(),
    "smallest eigenvalue is -1": lambda: saddle(covariance=[[1, 2, 0], [2, 1, 0], [0, 0, 1]]),
    "smallest eigenvalue is": lambda: saddle(covariance=[[1, 1, 0], [1, 1, 0], [0, 0, 1]]),
    "holds the variance 0": lambda: saddle(covariance=[1, 0, 1]),
    "covariance is not positive definite": lambda: saddle(covariance="-sqrt(2)"),
    "and the covariance positive definite": lambda: saddle(covariance="-exp(u)").flatness(),
    "covariance is not symmetric": lambda: saddle(covariance=lambda x: [[2, x[0], 0], [0, 2, 0], [0, 0, 2]]),
    r"covariance has shape \(2, 2\)": lambda: saddle(covariance=EYE),
    "list of formulas": lambda: saddle(origin=[1, 1]),
    "directions has shape": lambda: ga.output_manifold(ga.Head(K3, V3), "u", directions=EYE),
    "origin has 3 entries": lambda: ga.output_manifold(ga.Head(K3, V3), "u v", origin=[0, 0, 0]),
    "fixed weights": lambda: ga.output_manifold(ga.Head(K3, V3, scale="u"), "u v"),
    "domain names 'w'": lambda: saddle(domain={"w": (0, 1)}),
    "is empty": lambda: saddle(domain={"u": (1, 0)}),
    "must be a pair": lambda: saddle(domain={"u": 3}),
    "depend on each other": lambda: saddle(domain={"u": (0, "v"), "v": ("u", 1)}),
    "u = 2 is outside the domain": lambda: saddle(domain={"u": (0, 1)}).at([2, 0]),
    "u = 0.9 is outside": lambda: saddle(domain={"u": (0, "1 - v")}).lambdify("metric")([0.9, 0.5]),
    "work_limit must be": lambda: saddle(work_limit=-1),
    "parameter a has no value": lambda: gated_param().lambdify("metric", parameters={"b": 1}),
    "parameters names 'aa'.*Did you mean 'a'": lambda: gated_param().flatness(parameters={"aa": 1}),
    "parameter a is nan": lambda: gated_param().at([0, 0], parameters={"a": math.nan}),
    "Did you mean 'scalar_curvature'": lambda: saddle().lambdify("scalar_curvatur"),
    "no backend 'jax'": lambda: saddle().lambdify("metric", backend="jax"),
    "digits needs": lambda: saddle().lambdify("metric", digits=30),
    "plane applies to": lambda: saddle().lambdify("metric", plane=EYE),
    "parallel": lambda: saddle().sectional_curvature([1, 2], [2, 4]),
    r"points has shape \(2, 3\)": lambda: saddle().lambdify("metric")(np.zeros((2, 3))),
    r"points\[0, 0\] is nan": lambda: saddle().lambdify("metric")([math.nan, 0]),
    r"points\[0, 0\] is the complex": lambda: saddle().lambdify("metric")([1j, 0]),
    "points must be numbers": lambda: saddle().lambdify("metric")([sympy.Symbol("a"), 0]),
    "the point has 3 entries": lambda: saddle().at([0, 0, 0]),
    "belongs to a surface": lambda: ga.Manifold(np.eye(3), "x y z").gaussian_curvature,
    "belongs to a map": lambda: ga.Manifold(EYE, "x y").mean_curvature,
    "out of range": lambda: saddle().metric[0, 2],
    "weights must sum to 1": lambda: ga.weight_manifold(["u", "v"], "u v"),
    "cannot branch": lambda: ga.output_manifold(lambda x: x if x[0] > 0 else -x, "u v"),
    "plain numbers": lambda: ga.output_manifold(lambda x: [math.lgamma(x[0]), x[1]], "u v"),
    "cannot stack shapes": lambda: ops.stack([[1, 2], [3]]),
    "no point where the metric is real": lambda: ga.Manifold([["sqrt(-1 - x^2)"]], "x").flatness(),
    "work_limit": lambda: (
        ga.output_manifold(ga.Head(K3, V3, gate=W3), "u v", work_limit=100).scalar_curvature
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_the_error_names_the_cause(message):
    with pytest.raises(ga.GeomattnError, match=message):
        REFUSED[message]()


def test_text_is_never_run(tmp_path):
    marker = tmp_path / "ran"
    with pytest.raises(ga.GeomattnError):
        ga.output_manifold([f"open({str(marker)!r}, 'w')"], "u")
    assert not marker.exists()


def test_a_head_keeps_its_own_copy_of_the_weights():
    values = np.array(V3, dtype=float)
    manifold = ga.output_manifold(ga.Head(K3, values, gate=W3, scale=1), "u v")
    values[:] = 0
    assert manifold.at([0, 0]).scalar_curvature == gated3().at([0, 0]).scalar_curvature
