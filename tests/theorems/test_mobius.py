import numpy as np
import pytest

from geomattn.attention.mobius import MobiusHead
from geomattn.theorems import Theorem, get
from geomattn.theorems.claims.mobius_maps import _check_ranges, check_real_jacobian, k
from tests.theorems.breaking import assert_refuted, broken


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("group", {"compose": lambda outer, inner: inner @ outer}),
        ("classes", {"undo": lambda mover: mover}),
        ("circles", {"bend": 1}),
        ("determinant", {"mirror": -1}),
        ("rules", {"conjugate": -1}),
        ("chart", {"shift": 1}),
        ("slice", {"c": 0}),
        ("sparsity", {"centre": 3}),
        ("readings", {"output": "concatenate"}),
        ("readings", {"conjugate": False}),
        ("cost", {"runs": ("rope", "standard", "modulus", "real", "separate")}),
    ],
)
def test_a_changed_theorem_is_refuted(name, change):
    assert_refuted(f"mobius-{name}", **change)


def test_conjugate_keys_are_not_the_plain_ones():
    failures = broken("mobius-readings", mirror=1).verify().failures
    assert [check.status for check in failures] == ["refuted", "refuted"]


@pytest.mark.parametrize("name", ["chart", "sparsity"])
def test_the_head_is_checked_with_every_coefficient_and_key_free(name):
    first = get(f"mobius-{name}").verify().checks[0]
    assert not first.cross_check and {symbol[0] for symbol in first.symbols} >= set("abcdkz")


@pytest.mark.parametrize(
    ("tau", "claim"),
    [
        (k + 1 + 1 / k, "a stretch has τ > 4"),
        (k + 3 + 1 / k, "a stretch with a half turn has τ < 0"),
        (2 * k + 2 + 2 / k, "it lies between 0 and 4"),
    ],
)
def test_a_wrong_range_of_the_invariant_is_refuted(tau, claim):
    result = Theorem("ranges", "No.", lambda proof: _check_ranges(proof, tau)).verify()
    assert claim in [check.claim for check in result.failures if check.status == "refuted"]


def test_the_jacobian_covers_affine_maps():
    (check,) = Theorem("jacobian", "Yes.", check_real_jacobian).verify().checks
    assert check.left_out == ("(c1*x - c2*y + d1)**2 + (c1*y + c2*x + d2)**2 = 0",)


def test_keys_that_tie_at_the_pole_share_the_weight():
    head = MobiusHead(0, 1, 1, 0, keys=[[0], ["i"]], values=[[0], [1]])
    np.testing.assert_allclose(head.weights([1e-9, 0]), [0.5, 0.5])
