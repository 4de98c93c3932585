import pytest
import sympy

from tests.theorems.breaking import assert_refuted


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("score", {"scale": 1}),
        ("indices", {"inverse": lambda form: form}),
        ("learned", {"weights": sympy.eye(3)}),
        ("head-form", {"size": 3}),
        ("mercer", {"signature": (1, -1)}),
    ],
)
def test_a_changed_theorem_is_refuted(name, change):
    assert_refuted(f"bilinear-{name}", **change)
