"""Each printed formula, evaluated at random sizes, against the engine for fixed sizes."""

import numpy as np
import pytest
import sympy as sp
from scipy.special import softmax

import geomattn as ga
from geomattn.geometry.general.manifold import QUANTITIES
from tests.indexed import variants
from tests.indexed.variants import MANUAL, OTHERS, drawn, general, page

INTRINSIC = [
    "metric",
    "inverse_metric",
    "christoffel_first_kind",
    "christoffel",
    "riemann_lowered",
    "riemann",
]
INTRINSIC += ["ricci", "scalar_curvature"]


def case(variant, seed):
    random = np.random.default_rng(seed)
    d = 3 if variant is variants.normed_self_attention else 2 + seed % 2
    sizes = {"d": d, **{name: d + int(random.integers(2, 4)) for name in "Nmr"}}
    sizes["N"] += 6 * (variant.__name__ == "relu_squared")  # so that enough scores are positive
    # Small weights keep the softmax from saturating, where plain floats lose digits.
    values = {name: array / 2 for name, array in drawn(variant, random, **sizes).items()}
    return values, random.uniform(0.2, 1, (2, d)) * [-1, 1, 1][:d]


def assert_agrees(formula, manifold, name, values, points):
    expected = manifold.lambdify(name)(points)
    found = formula.lambdify(parameters=values)(points)
    np.testing.assert_allclose(
        found, expected, equal_nan=False, rtol=1e-6, atol=1e-7 * max(1, np.abs(expected).max())
    )


@pytest.mark.parametrize("variant", MANUAL + OTHERS, ids=lambda variant: variant.__name__)
def test_a_variant_at_several_sizes(variant):
    G = general(variant)
    has_inverse = variant.__name__ not in (
        "qk_normed",
        "linear",
    )  # they lose a coordinate, at least in places
    for seed, name in enumerate(["scalar_curvature", "second_fundamental_form", "christoffel_first_kind"]):
        values, points = case(variant, seed)
        M = ga.output_manifold(
            lambda q, values=values: variant(q, **values), "u v w"[: 2 * len(points[0]) - 1]
        )
        name = name if has_inverse else ["output", "jacobian", "christoffel_first_kind"][seed]
        assert_agrees(G.formula(name), M, name, values, points)


@pytest.mark.parametrize("name", [name for name in QUANTITIES if name != "second_derivative"])
def test_every_quantity_of_the_gated_head(name):
    values, points = case(variants.gated, 1)
    M = ga.output_manifold(lambda q: variants.gated(q, **values), "u v w")
    assert_agrees(getattr(general(variants.gated), name), M, name, values, points)


def test_the_second_derivative_against_differences_of_the_map():
    values, (point, _) = case(variants.stack, 0)
    f, steps = lambda x: variants.stack(x, **values), np.eye(2) * 1e-4
    differences = [
        [f(point + a + b) - f(point + a - b) - f(point - a + b) + f(point - a - b) for a in steps]
        for b in steps
    ]
    found = general(variants.stack).lambdify("second_derivative", parameters=values)(point)
    np.testing.assert_allclose(found, np.transpose(differences) / 4e-8, atol=1e-6)


@pytest.mark.parametrize(
    ("weights", "shapes", "names"),
    [
        (lambda q, K: softmax(K @ q), {"K": (5, 3)}, INTRINSIC),
        (lambda q, K: softmax(np.tanh(K @ q)), {"K": (5, 3)}, ["metric", "riemann_lowered"]),
        (lambda q, K: (1 + (K @ q) ** 2) / (1 + (K @ q) ** 2).sum(), {"K": (5, 3)}, ["christoffel", "ricci"]),
        (lambda q: softmax(np.append(q, 0)), {}, ["metric", "inverse_metric", "riemann"]),
        (lambda q: np.append(q, 1 - q.sum()), {}, ["metric", "inverse_metric", "riemann"]),
    ],
)
def test_weights(weights, shapes, names):
    values = {name: np.random.default_rng(0).normal(size=shape) for name, shape in shapes.items()}
    arrays = {name: ga.symbolic_array(name, "N d") for name in shapes}
    G = ga.general_manifold(lambda q: weights(q, **arrays), "d", of="weights")
    M = ga.weight_manifold(lambda q: weights(q, **values), "u v w")
    for name in names:
        assert_agrees(G.formula(name), M, name, values | {"d": 3}, [[0.1, 0.2, 0.3], [0.4, 0.1, 0.2]])


@pytest.mark.parametrize(
    ("symbol", "value"),
    [
        (sp.Symbol("S"), 3),
        (ga.symbolic_array("S", "m"), [1, 2, 3, 4]),
        (ga.symbolic_array("S", "m m", symmetric=True), np.eye(4) + 0.5),
    ],
)
def test_a_covariance(symbol, value):
    values = drawn(variants.gated, np.random.default_rng(0), N=3, d=2, m=4)
    M = ga.output_manifold(lambda q: variants.gated(q, **values), "u v", covariance=value)
    G, values = general(variants.gated, covariance=symbol), values | {"S": value}
    assert_agrees(G.scalar_curvature, M, "scalar_curvature", values, [0.3, 0.4])
    assert G.lambdify("ricci", parameters=values)([0.3, 0.4]) == pytest.approx(
        M.lambdify("ricci")([0.3, 0.4])
    )


def test_known_and_symbolic_sizes_together():
    keys, V = np.array([[0, 0], [1, 0], [0, 1], [1, 2]]), ga.symbolic_array("V", "4 m")

    def head(q, V=V):
        return softmax(keys @ q + np.stack([q[0] * q[1], 0, 1, q[1]])) @ V

    values = {"V": np.random.default_rng(0).normal(size=(4, 3))}
    M = ga.output_manifold(lambda q: head(q, **values), "u v")
    assert_agrees(ga.general_manifold(head, 2).scalar_curvature, M, "scalar_curvature", values, [0.3, 0.4])


def test_a_point_in_two_halves():
    def product(q):
        half = q.shape[0] // 2 if isinstance(q.shape[0], int) else q.shape[0] / 2
        return np.concatenate([q, np.sin(q[:half]) * q[half:]])

    G, M = ga.general_manifold(product, "2*n"), ga.output_manifold(product, "u v w x")
    assert_agrees(G.riemann_lowered, M, "riemann_lowered", {"n": 2}, [0.1, 0.2, 0.3, 0.4])
    assert G.subs({"n": 2}, coordinates="u v w x").metric.tolist() == M.metric.tolist()


@pytest.mark.parametrize(
    ("name", "reason"),
    [("sparsemax", "to sort needs known sizes"), ("rope", "needs a known size"), ("block", "cannot reshape")],
)
def test_the_other_variants_of_the_manual_are_refused(name, reason):
    arrays = [] if name == "block" else [ga.symbolic_array("K", "N d"), ga.symbolic_array("V", "N m")]
    with pytest.raises(ga.GeomattnError, match=reason):
        ga.general_manifold(lambda q: page()[name](q, *arrays), "d")
