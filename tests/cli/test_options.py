import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from geomattn.cli.commands.options import parse_point
from geomattn.errors import GeomattnError

COORDINATES = sympy.symbols("u lambda")


@pytest.mark.parametrize(
    "text",
    [
        "-0.3,2",
        "−0.3, 2.0",
        "-0.3 2",
        "(-3/10, 2)",
        "[-3e-1,2]",
        "(-3)/10, (2)",
        "-0,3;2",
        "λ=2, u=-0.3",
        "min(-0.3, 1), 1 + 1",
    ],
)
def test_ways_to_type_a_point(text):
    assert parse_point(text, COORDINATES) == (sympy.Rational(-3, 10), 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1", "expected 2: a value for each of u, lambda"),
        ("0,3,0,2", "a point for decimals"),
        ("1,", "empty"),
        ("1,u", "expected a number"),
        ("1,nan", "not a finite number"),
        ("u=1,u=2", "each of u, lambda once"),
        ("u=1,2", "NAME=VALUE"),
    ],
)
def test_bad_points(text, cause):
    with pytest.raises(GeomattnError, match=f"^--at: .*{cause}"):
        parse_point(text, COORDINATES)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.text(alphabet="012,,;. -()[]=u/e", max_size=10))
def test_any_text_gives_a_point_or_our_error(text):
    try:
        point = parse_point(text, COORDINATES)
    except GeomattnError as error:
        assert str(error).startswith("--at")
    else:
        assert [x.is_Rational for x in point] == [True, True]
