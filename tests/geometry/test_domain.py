"""A domain's samples, signs and checks agree with each other."""

import pytest
import sympy as sp

from geomattn.errors import GeomattnError
from geomattn.geometry.domain import Domain, read_domain
from geomattn.geometry.draws import SAMPLES, searching

a, b, c = SYMBOLS = sp.symbols("a b c")
WEDGE = read_domain({"a": (0, "b"), "b": (1, "c + 2"), "c": (0, None)}, SYMBOLS)


def test_a_symbol_is_drawn_after_those_that_its_ends_use():
    points = [*WEDGE.samples(10), *(WEDGE.sample(searching(number, ())) for number in range(SAMPLES))]
    assert len(points) == 10 + SAMPLES
    assert all(0 < p[a] < p[b] and 1 < p[b] < p[c] + 2 and p[c] > 0 for p in points)


def test_ranges_that_depend_on_each_other_are_named():
    with pytest.raises(GeomattnError, match="ranges of a, b depend"):
        read_domain({"a": (0, "b"), "b": ("a", 1), "c": (0, "a")}, SYMBOLS)


@pytest.mark.parametrize(
    ("expression", "weak", "strict"),
    [(b - a, 1, 1), (a - c - 2, -1, -1), ((a - 1) ** 2, 1, None), (a - 1, None, None)],
)
def test_a_strict_sign_leaves_no_zeros(expression, weak, strict):
    assert (WEDGE.sign(expression), WEDGE.sign_on_ranges(expression, strict=True)) == (weak, strict)


def test_conditions_hold_at_samples_and_are_checked():
    disc = Domain([a, b], {a: (sp.S.Zero, sp.oo)}, [1 - a**2 - b**2])
    assert [bool(p[a] > 0 and p[a] ** 2 + p[b] ** 2 < 1) for p in disc.samples(5)] == [True] * 5
    assert disc.sign(2 - a**2 - b**2) == 1
    edge = {a: sp.S.Zero, b: sp.S.Half}
    disc.check(edge)
    with pytest.raises(GeomattnError, match="p: a = 0 is outside"):
        disc.check_inside(edge, "p")
    with pytest.raises(GeomattnError, match="p: a = 3/5, b = 4/5 is outside"):
        disc.check_inside({a: sp.Rational(3, 5), b: sp.Rational(4, 5)}, "p")
