import numpy as np
import pytest

from geomattn.attention.mobius import MobiusHead
from tests.theorems.breaking import assert_refuted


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
        ("cost", {"runs": ("rope", "standard", "modulus", "real", "separate")}),
    ],
)
def test_a_changed_theorem_is_refuted(name, change):
    assert_refuted(f"mobius-{name}", **change)


def test_keys_that_tie_at_the_pole_share_the_weight():
    head = MobiusHead(0, 1, 1, 0, keys=[[0], ["i"]], values=[[0], [1]])
    np.testing.assert_allclose(head.weights([1e-9, 0]), [0.5, 0.5])
