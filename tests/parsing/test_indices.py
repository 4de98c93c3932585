"""The reader of index notation."""

from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from geomattn.errors import GeomattnError
from geomattn.parsing.indices import parse_indexed, written


@pytest.mark.parametrize(
    ("text", "free"),
    [
        ("Q^{ia} g_{ab} K^{jb}", "^{i j}"),
        ("S^{ji} = Q^{ia} g_{ab} K^{jb}", "^{j i}"),
        (r"R^{\rho}{}_{\sigma μ ν}", "^{rho}_{sigma mu nu}"),
        ("∇_c T^a_b + T^a_{b;c}", "_{c}^{a}_{b}"),
        ("x^a (y_a z_b + z_a y_b)", "_{b}"),
        ("R^a_a", ""),
    ],
)
def test_free_indices_come_in_the_order_written(text, free):
    assert written(parse_indexed(text).free) == free


def test_a_bracket_becomes_signed_terms_across_factors():
    terms = parse_indexed("3 x_{[a} y^c_{b]}").terms
    assert [(term.coefficient, written(term.indices)) for term in terms] == [
        (Fraction(3, 2), "_{a}^{c}_{b}"),
        (Fraction(-3, 2), "_{b}^{c}_{a}"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x^a y^a", "summed twice as an upper index"),
        ("x_a (y_a + z_a)", "summed twice as a lower index"),
        ("∇_a ∇_a f", "summed twice as a lower index"),
        ("x^a y_a z^a", "3 times"),
        ("x^a + y_a", r"first term are \^\{a\}, but those of a later one are _\{a\}"),
        ("x^a + s", "none"),
        ("S_a = x^a", "left side"),
        ("S_{(ab)} = T_{ab}", "only names"),
        ("x^a = y^a = z^a", "character 11"),
        ("", "a tensor's name"),
        ("x^a +", "a tensor's name"),
        ("x^a *", "a tensor's name"),
        ("x^2", "no powers"),
        ("T_{a,b}", "comma"),
        ("T_{ab", "the end"),
        ("T_{(ab}", "not closed"),
        ("T_{(a[b])}", "nests"),
        ("T^{(a}_{b)}", "on its side"),
        ("(x^a", r"'\)'"),
        ("∇ f", "an index"),
        ("∇_a", "to differentiate"),
        ("x^a / y", "a number"),
        ("x^a / 0", "zero"),
        ("1e3 x^a", "exponent"),
        ("9" * 31 + " x", "30 digits"),
        ("x " * 1001, "2,000"),
        ("(" * 500 + "x" + ")" * 500, "nested"),
        ("x " * 25, "24"),
        ("T_{(abcdefg)}", "720"),
        ("T_{(abcdef)} (S_{(ijklm)})", "720"),
        (None, "a string"),
    ],
)
def test_malformed_notation_is_refused_with_the_reason(text, message):
    with pytest.raises(GeomattnError, match=message):
        parse_indexed(text)


@settings(max_examples=1000, derandomize=True, deadline=None, database=None)
@given(st.text("Txab^_{}()[]|;,+-=/*∇∂\\'01. μ", max_size=24))
def test_what_is_accepted_is_well_formed(text):
    try:
        formula = parse_indexed(text)
    except GeomattnError:
        return
    for term in formula.terms:
        assert len(set(term.indices)) == len(term.indices)
        assert sorted(term.free) == sorted(formula.free)
