"""A derivation's numerical check fails for every wrong formula, and for nothing else."""

import numpy as np
import pytest
import sympy as sp

import geomattn as ga
from geomattn import families
from geomattn.derive import Label
from geomattn.derive.manifolds.short_paths import ShortPaths
from geomattn.derive.manifolds.stages import Stages
from geomattn.geometry import metric_sources as sources
from geomattn.geometry.curvature import Geometry
from geomattn.geometry.gauss import Embedding
from geomattn.geometry.manifold import setting_of
from geomattn.numeric.balls import precision
from tests import cases

PASSED = (Label("< 10^{-9}"),)


def surface(height):
    return ga.output_manifold(["u", "v", height], "u v")


def diagonal(entries, coordinates, **options):
    return ga.Manifold(np.diag(np.array(entries, dtype=object)), coordinates, **options)


def random_head(dimension, size=8):
    draw = np.random.default_rng(0).normal
    head = ga.Head(draw(size=(7, size)), draw(size=(7, size)), gate=draw(size=(size, size)) / 3)
    return ga.output_manifold(head, sp.symbols(f"x:{dimension}"), directions=draw(size=(dimension, size)))


SPACES = {
    "saddle": lambda: surface("u*v"),
    "two normals": lambda: ga.output_manifold(["u", "v", "u*v", "u^2"], "u v"),
    "sphere": lambda: diagonal([1, "sin(t)^2"], "t p"),
    "polar": lambda: diagonal([1, "r^2"], "r t"),
    "hyperbolic 3": lambda: diagonal(["1/z^2"] * 3, "x y z"),
    "de Sitter": lambda: diagonal([-1, *["exp(2*t)"] * 3], "t x y z"),
    "head 2": lambda: random_head(2),
    "head 2 in 3": lambda: random_head(2, size=3),
    "head 4": lambda: random_head(4),
    "weights": lambda: ga.weight_manifold(ga.Head(cases.K3, cases.V3), "u v"),
    "covariance": lambda: ga.output_manifold(["u", "v", "u*v"], "u v", covariance=["a^2 + 1", 1, 2]),
    "varying": lambda: ga.output_manifold(["u"], "u v", covariance="exp(v)"),
    "pullback": lambda: diagonal([1, "sin(t)^2"], "t p").pullback(["1 + u", "v + u^2"], "u v"),
    "family": families.normal,
}


def plant(monkeypatch, owner, name):
    right = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: right(*arguments) * 3)


def residuals(derivation):
    return [row[-1] for row in derivation.steps[-1].table.rows]


@pytest.mark.parametrize("space", SPACES)
def test_right_formulas_pass(space):
    assert set(residuals(SPACES[space]().derivation())) == {PASSED}


@pytest.mark.parametrize(
    ("owner", "name", "space"),
    [
        (Geometry, "metric", "family"),
        (Geometry, "inverse_metric", "sphere"),
        (Geometry, "determinant", "sphere"),
        (Geometry, "christoffel_first_kind", "sphere"),
        (Geometry, "christoffel", "polar"),
        (Geometry, "second_derivatives", "polar"),
        (Geometry, "riemann_lowered", "pullback"),
        (Geometry, "riemann_lowered", "varying"),
        (Geometry, "riemann_lowered", "two normals"),
        (Geometry, "ricci", "hyperbolic 3"),
        (Geometry, "scalar_curvature", "saddle"),
        (Geometry, "scalar_curvature", "de Sitter"),
        (Geometry, "_plane_cofactor", "saddle"),
        (Geometry, "_plane_cofactor", "hyperbolic 3"),
        (Geometry, "gaussian_curvature", "weights"),
        (Embedding, "inner", "covariance"),
        (Embedding, "metric", "saddle"),
        (Embedding, "determinant", "saddle"),
        (Embedding, "determinant", "head 2"),
        (Embedding, "christoffel_first_kind", "two normals"),
        (Embedding, "riemann_lowered", "saddle"),
        (Embedding, "riemann_lowered", "head 2"),
        (Embedding, "second_derivatives", "two normals"),
        (Embedding, "_gauss", "head 2"),
        (Embedding, "normal_component", "saddle"),
        (Embedding, "normal_part", "head 2 in 3"),
        (Embedding, "_perpendicular", "head 2"),
        (Embedding, "_shape_operator", "head 4"),
        (Embedding, "scalar_curvature", "head 4"),
        (sources, "_precision", "covariance"),
        (sources, "_precision", "varying"),
        (Stages, "_usual", "long"),
    ],
)
def test_a_wrong_factor_stops_the_derivation(monkeypatch, owner, name, space):
    plant(monkeypatch, owner, name)
    long = lambda: ga.Manifold([["2 + sin(u*v)", "u/9"], ["u/9", "exp(u + v^2)"]], "u v")  # noqa: E731
    with pytest.raises(ga.GeomattnError, match="fails its numerical check"):
        SPACES.get(space, long)().derivation()


def test_a_failure_names_the_point_and_both_values(monkeypatch):
    plant(monkeypatch, Geometry, "_plane_cofactor")
    with pytest.raises(ga.GeomattnError, match=r"u = 0, v = 0 .*gaussian_curvature as -3\.0.* give -1\.0"):
        surface("u*v").derivation()


@pytest.mark.parametrize("height", ["u*v", "u*v/10^15"])
def test_a_false_verdict_of_flat_is_caught(monkeypatch, height):
    monkeypatch.setattr(Embedding, "riemann_lowered", lambda *_: 0)
    with pytest.raises(ga.GeomattnError, match="fails its numerical check"):
        surface(height).derivation()


def test_a_wrong_factor_is_caught_where_the_head_saturates(monkeypatch):
    manifold = ga.output_manifold(ga.Head(cases.K3, cases.V3, gate=cases.W3, scale=1), "u v")
    plant(monkeypatch, Geometry, "gaussian_curvature")
    with pytest.raises(ga.GeomattnError, match="At u = 200, v = -200"):
        manifold.derivation(at=[200, -200])


def test_the_measurement_uses_no_geometry_and_finds_known_curvatures(monkeypatch):
    settings = [setting_of(SPACES[name]()) for name in ("weights", "varying", "de Sitter")]
    monkeypatch.delattr(Geometry, "__init__")
    for setting, scalar in zip(settings, (0.5, -1, 12)):
        n = setting.dimension
        with precision(512):
            values = dict.fromkeys(setting.coordinates, sp.Rational(1, 3))
            paths = ShortPaths(setting, values, 512, (3 * np.eye(n, dtype=int) + 1).tolist())
            measured = 2 * paths.sectional_sum([(i, j) for j in range(n) for i in range(j)])
            assert abs(measured - scalar) < 1e-30


@pytest.mark.parametrize(
    ("build", "point"),
    [
        (lambda: ga.Manifold([[0, "exp(u*v)"], ["exp(u*v)", 0]], "u v"), [1, 2]),
        (lambda: diagonal([1, "exp(2*u)"], "u v"), [400, 1]),
        (lambda: diagonal([1, "r^2*(1 + exp(-r^2))"], "r t"), [40, 0]),
        (lambda: surface("log(u) + v^2"), ["1/10^40", 1]),
        (lambda: surface("relu(u)^2 + v^2"), ["1/10^30", 1]),
        (lambda: surface("relu(u)^2 + v^2"), ["-1/10^200", 1]),
        (lambda: surface("abs(u) + u^2 + v^2"), ["1/10^200", 1]),
        (lambda: surface("u^3 + v^2"), [0, 1]),
        (lambda: surface("u^2 - v^2").pullback(["u/10^20", "10^20*v"], "u v"), [1, 1]),
    ],
)
def test_hard_points_are_checked(build, point):
    assert residuals(build().derivation(at=point))[0] == PASSED


@pytest.mark.parametrize(
    ("build", "point", "why"),
    [
        (lambda: surface("relu(u)^2 + v^2"), ["exp(-4000)", 1], "too near a kink"),
        (lambda: diagonal([1, "exp(2*u)"], "u v"), [20000, 1], "do not settle"),
    ],
)
def test_a_point_out_of_reach_is_said_to_be_unchecked(build, point, why):
    derivation = build().derivation(at=point)
    assert residuals(derivation)[0] == ("not checked",) and set(residuals(derivation)[1:]) == {PASSED}
    assert why in derivation.markdown()


def test_in_many_dimensions_it_says_what_is_left_out(monkeypatch):
    assert "dimensions $`R`$ is not checked" in random_head(13, size=15).derivation().markdown()
    plant(monkeypatch, Embedding, "_gauss")
    with pytest.raises(ga.GeomattnError, match="riemann_lowered"):
        random_head(13, size=15).derivation()
