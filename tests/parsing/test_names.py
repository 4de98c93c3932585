import itertools

import pytest
import sympy

from geomattn.errors import GeomattnError
from geomattn.parsing import parse_names

u, v = sympy.symbols("u v")


@pytest.mark.parametrize("names", ["u v", "u, v", " u,v, ", ["u", " v"], (u, "v"), sympy.Matrix([u, v])])
def test_ways_to_list_names(names):
    assert parse_names(names) == (u, v)


def test_symbols_keep_their_assumptions():
    r = sympy.Symbol("r", positive=True)
    assert parse_names(r) == (r,)
    assert parse_names([r, "θ"]) == (r, sympy.Symbol("theta"))


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("u u", "twice"),
        ("λ lambda", "twice"),
        ([u, sympy.Symbol("u", real=True)], "twice"),
        ("", "no names"),
        ("u 2v", "not a name"),
        ("x²", "not a name"),
        ([u + v], "not a name"),
        ([["u"]], "not a name"),
        ({u, v}, "order"),
        (None, "got None"),
        ((f"x{i}" for i in itertools.count()), "limit"),
    ],
)
def test_bad_names(names, cause):
    with pytest.raises(GeomattnError, match=f"^axes: .*{cause}"):
        parse_names(names, "axes")
