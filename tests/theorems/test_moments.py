import pytest

from geomattn import moments as mo
from tests.theorems.breaking import assert_refuted


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("derivatives", {"gate": [[1, -1]]}),
        ("coskewness", {"query": (1, 0)}),
        ("xor", {"leak": 1}),
        ("gaussian", {"quartic": 1}),
        ("circle", {"shear": 1}),
        ("anscombe", {"stretch": 2}),
        ("matrices", {"power": 3}),
    ],
)
def test_a_changed_theorem_is_refuted(name, change):
    assert_refuted(f"moments-{name}", **change)


def test_not_every_set_on_a_circle_is_dependent():
    assert mo.independence(mo.circle_points(8, exact=True)[1::2]).mutual
