"""Each claim about flat and curved maps fails once a hypothesis, or its conclusion, is changed."""

import numpy as np
import pytest
import sympy as sp

from geomattn import theorems
from geomattn.experiments import curvature_proxy
from geomattn.theorems.claims import (
    all_sizes,
    cases,
    counterexamples,
    depth,
    depth_attention,
    flat,
    gates,
    generic,
    proxy,
    robust,
    weights,
)
from tests import cases as reference
from tests.theorems.breaking import assert_refuted, broken

BREAKS = [
    ("affine", {"bend": 1}),
    ("hull", {"key_size": 4}),
    ("controls", {"slope": 1}),
    ("controls", {"extra_outputs": 1}),
    ("hypothesis-needed", {"height": 0}),
    ("rank-drop", {"corner": (1, 0)}),
    ("varying-covariance", {"rate": 0}),
    ("constant-gate", {"odds": (2, 2, 2, 2)}),
    ("collapsing-gate", {"gate": [[1, 0, 1]]}),
    ("gate", {"gate": np.zeros((3, 2), dtype=int)}),
    ("sphere", {"output": (1, 2, 1)}),
    ("robust", {"gate": [[1, 0], [0, -1], [0, 0]]}),
    ("generic", {"witness": np.zeros((3, 2), dtype=int)}),
    ("generic", {"third": 1}),
    ("gated-derivatives", {"strength": sp.S.Half}),
    ("gated-derivatives", {"bend": 3}),
    ("weak-gate", {"bend": 1}),
    ("temperature", {"gate": 1}),
    ("depth", {"bias": 1}),
    ("depth", {"leak": 1}),
    ("depth-attention", {"bias": 1}),
    ("depth-attention", {"leak": 1}),
    ("weights", {"power": 1}),
    ("weights", {"curvature": sp.Rational(1, 2)}),
    ("dependent-keys", {"corner": (1, 2)}),
    ("proxy", {"lift": 1}),
]


@pytest.mark.parametrize(("name", "change"), BREAKS, ids=[f"{n}-{next(iter(c))}" for n, c in BREAKS])
def test_a_changed_theorem_fails_in_both_arithmetics(name, change):
    assert_refuted(name, **change)


def test_every_claim_has_a_break():
    modules = (
        flat,
        counterexamples,
        gates,
        robust,
        generic,
        all_sizes,
        depth,
        depth_attention,
        weights,
        proxy,
    )
    assert {theorem.name for module in modules for theorem in module.THEOREMS} == {n for n, _ in BREAKS}


def test_the_proof_for_all_sizes_notices_a_bent_map():
    failures = broken("affine", bend=1).verify().failures
    assert [check.claim for check in failures if check.covers == "all sizes"] == ["any chart: II = 0"]


@pytest.mark.parametrize("name", ["affine", "hull", "controls"])
def test_as_many_outputs_as_coordinates_are_covered(name):
    checks = [check for check in theorems.get(name).verify().checks if not check.cross_check]
    assert all("normals" not in check.symbols for check in checks) and "m" in checks[0].symbols


def test_a_wrong_leading_term_is_not_proved_and_fails_in_floats():
    failures = broken("weak-gate", factor=2).verify().failures
    assert [(x.arithmetic, x.status) for x in failures] == [("exact", "undecided"), ("float", "refuted")]


def test_depth_notices_a_curvature_of_the_wrong_sign():
    result = theorems.Theorem(
        "sign", "No.", lambda proof: depth._check_signs(proof, -((depth.a * depth.L) ** 2))
    ).verify()
    assert [check.status for check in result.failures] == ["refuted", "refuted"]


def test_generic_notices_that_curvature_itself_has_a_denominator():
    (failure,) = broken("generic", power=0).verify().failures
    assert failure.status == "refuted" and "polynomial in the map's derivatives" in failure.claim


def test_the_box_proof_does_not_miss_a_negative_corner():
    check = broken("robust", point_radius=sp.S.Half).verify().checks[0]
    point = {name: sp.Rational(value) for name, value in check.point.items()}
    gate = [[point[f"W{i}{j}"] for j in (1, 2)] for i in (1, 2, 3)]
    assert cases.gated_plane(gate).lambdify("gaussian_curvature")([point["u"], point["v"]]) < 0


def test_the_box_is_reported():
    theorem = theorems.get("robust")
    for text in (theorem.statement, theorem.verify().checks[0].claim):
        assert "1/4" in text and "1/10" in text


@pytest.mark.parametrize(
    ("surface", "name"),
    [
        (cases.gated_plane(), "gated_affine"),
        (cases.head_surface(cases.TRIANGLE, cases.VALUES, gate=cases.GATE), "gated3"),
    ],
)
def test_the_theorems_are_about_the_reference_maps(surface, name):
    for point, scalar in reference.CURVED[name][1].items():
        assert surface.lambdify("scalar_curvature")(point) == pytest.approx(scalar, rel=1e-9)


def test_the_proxy_theorem_is_about_the_measure_that_experiments_use():
    u, v = cases.u, cases.v
    mean = sp.Matrix([u * sp.cos(v), u * v**3, sp.exp(v)])
    size = proxy._second_difference(mean).norm().subs({u: 2, v: 0.3, proxy.h: 0.1})
    function = sp.lambdify([(u, v)], mean)
    assert curvature_proxy(function, [2, 0.3], step=0.1, directions=[[0, 1]]) == pytest.approx(float(size))
