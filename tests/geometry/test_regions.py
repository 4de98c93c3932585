"""A verdict or a chart covers every open region, and a domain stays with its manifold."""

import pickle

import numpy as np
import pytest
import sympy

import geomattn as ga
from geomattn import ops
from geomattn.geometry.inequalities import contradict
from tests.cases import K3, V3, W3


@pytest.mark.parametrize("kink", ["relu(w)", "abs(w) + w", "Max(w, 5)", "sqrt(w^2) + w", "relu(relu(w) - 1)"])
def test_a_curved_region_of_lower_rank_is_not_left_out(kink):
    verdict = ga.output_manifold(["u", "v", f"u*v + {kink}"], "u v w").flatness()
    assert (verdict.status, verdict.rank) == ("curved", 3)
    u, v, _ = verdict.point
    low, high = verdict.enclosure
    assert float(low + high) / 2 == pytest.approx(float(-1 / (1 + u**2 + v**2)))


def test_flat_pieces_make_a_flat_map():
    assert ga.output_manifold(["u", "v", "u^2 + relu(w)"], "u v w").flatness().status == "flat"
    saddle = ["u", "v", "u*v + relu(w)"]
    assert ga.output_manifold(saddle, "u v w", domain={"w": (0, None)}).flatness().status == "flat"


def test_too_many_pieces_are_undecided(monkeypatch):
    def verdict():
        return ga.output_manifold(["relu(u)^2", "relu(v)^2", "relu(w)^2 + u"], "u v w").flatness()

    assert verdict().status == "flat"
    monkeypatch.setattr("geomattn.geometry.verdict.MAX_PIECES", 7)
    assert verdict().status == "undecided" and "more than 7" in verdict().reason


def test_a_rank_that_needs_every_kink_on_one_side_is_found():
    assert ga.output_manifold(lambda x: ops.relu(x) ** 2, [f"x{i}" for i in range(9)]).rank() == 9


def test_a_chart_of_part_of_the_image_holds_the_curved_part_or_says_so():
    manifold = ga.output_manifold(["sigmoid(u) + w", "v", "relu(sigmoid(u) + w - 2)^2*v^2"], "u v w")
    assert manifold.flatness().status == manifold.reduced().flatness().status == "curved"
    part = manifold.reduced(at=[0, 0, 0]).flatness()
    assert part.status == "curved" or "only a part of the image" in part.reason


def half_plane():
    return ga.Manifold([[1, 0], [0, "1 + relu(-x)^3"]], "x y", domain={"x": (0, None)})


@pytest.mark.parametrize("chart", [["u", "v"], ["1 - 2*u", "v"], ["u - v", "u + v"], ["u^3 - v", "v"]])
def test_a_pullback_keeps_the_domain(chart):
    pulled = half_plane().pullback(chart, "u v")
    assert pulled.flatness().status == "flat"
    outside = [1, 2] if chart[0] != "u" else [-1, 2]
    for manifold in (pulled, pickle.loads(pickle.dumps(pulled))):
        with pytest.raises(ga.GeomattnError, match="outside"):
            manifold.at(outside)
        with pytest.raises(ga.GeomattnError, match="outside"):
            manifold.lambdify("metric")(outside)


def test_a_pullback_that_misses_the_domain_is_refused():
    with pytest.raises(ga.GeomattnError, match="no point has 0 < x"):
        half_plane().pullback(["-exp(u)", "v"], "u v")


def test_inequalities_that_contradict_have_no_solution():
    random, symbols = np.random.default_rng(0), sympy.symbols("x y")
    points = np.hstack([random.uniform(-20, 20, (20_000, 2)), np.ones((20_000, 1))])
    found = []
    for rows in random.integers(-3, 4, (60, 4, 3)):
        found.append(contradict([sympy.Matrix(row).dot([*symbols, 1]) for row in rows.tolist()]))
        assert not (found[-1] and (points @ rows.T > 0).all(axis=1).any())
    assert 10 < sum(found) < 50


@pytest.mark.parametrize("covariance", ["a", ["a", 1], [[1, "2*a"], ["2*a", 1]]])
def test_a_covariance_that_is_not_definite_gives_no_metric(covariance):
    with pytest.raises(ga.GeomattnError, match="positive"):
        ga.output_manifold(["u", "v"], "u v", covariance=covariance).subs({"a": -1}).metric  # noqa: B018


@pytest.mark.parametrize("name", ["output", "jacobian", "metric"])
def test_a_covariance_of_zero_is_refused(name):
    with pytest.raises(ga.GeomattnError, match="positive definite"):
        getattr(ga.output_manifold(["u", "v"], "u v", covariance=["c", "c"]).subs({"c": 0}), name)


def test_a_formula_for_a_function_needs_one_meaning():
    manifold = ga.output_manifold(["u", "v", "f(u, v) + f(v, u)^2"], "u v")
    with pytest.raises(ga.GeomattnError, match=r"could mean f\(u, v\) or f\(v, u\)"):
        manifold.subs({"f": "exp(u)"})
    u, v = manifold.coordinates
    given = manifold.subs({"f": sympy.Lambda((u, v), sympy.exp(u))})
    assert given.output[2] == sympy.exp(u) + sympy.exp(2 * v)


def test_an_undefined_log_partition_is_curved():
    assert ga.fisher_rao("psi(u, v)", "u v", log_partition=True).flatness().status == "curved"


def test_curvature_from_rounded_weights_gets_a_hint():
    random = np.random.default_rng(1)
    keys, values = random.normal(size=(5, 2)), random.normal(size=(5, 2)) @ random.normal(size=(2, 4))
    rounded = ga.output_manifold(ga.Head(keys, values), "u v").flatness()
    assert rounded.status == "curved" and "Rounding the weights could explain it" in rounded.reason
    for head in (ga.Head(keys, random.normal(size=(5, 4))), ga.Head(K3, V3, gate=W3, gate_strength=1e-20)):
        verdict = ga.output_manifold(head, "u v").flatness()
        assert verdict.status == "curved" and "Rounding" not in verdict.reason
