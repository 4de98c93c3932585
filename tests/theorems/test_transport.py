import pytest
import sympy

from geomattn.attention.transport import frame_transport, so4_generators
from tests.theorems.breaking import assert_refuted, broken


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("flat", {"transport": lambda source, target: frame_transport(target, source)}),
        ("rope", {"exponent": sympy.S.Half}),
        ("sandwich", {"order": -1}),
        ("so4", {"right": so4_generators()[0]}),
        ("area", {"form": "x_n*y_m"}),
        ("left", {"units": ("i", "i")}),
        ("gating", {"diagonal": 1}),
        ("readings", {"gate": [0] * 6}),
    ],
)
def test_a_changed_theorem_is_refuted(name, change):
    assert_refuted(f"transport-{name}", **change)


def test_a_gate_on_the_values_is_no_change_of_the_keys():
    (failure,) = broken("transport-readings", part="values").verify().failures
    assert failure.status == "refuted" and failure.covers == "3 keys of size 2"
