from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
import sympy

from geomattn.arrays import as_arrays, as_floats, require_shapes
from geomattn.errors import GeomattnError
from geomattn.exact.tidying import tidy

x = sympy.Symbol("x", positive=True)


@pytest.mark.parametrize("third", [Fraction(1, 3), sympy.Rational(1, 3), "1/3"])
def test_one_exact_entry_makes_the_whole_call_exact(third):
    a, b = as_arrays(a=[third, 2], b=np.array([0.1, 1e-20]))
    assert a.tolist() == [sympy.Rational(1, 3), 2]
    assert b.tolist() == [sympy.Rational(1, 10), sympy.Rational(1, 10**20)]


def test_plain_numbers_become_float64():
    arrays = as_arrays(a=[1, 2], b=np.float32([1]), c=[True], d=[10**30], e=np.int8([100]))
    assert {array.dtype for array in arrays} == {np.dtype(float)}
    assert arrays[3][0] == 1e30


def test_no_float_leaks_into_an_exact_array():
    (a,) = as_arrays(a=[0.1 * x, Decimal("0.3"), "0.7", 0.1 + 0.2])
    assert a.tolist() == [x / 10, *map(sympy.Rational, ["0.3", "0.7", "0.30000000000000004"])]


def test_text_uses_the_symbols_of_the_same_call():
    assert as_arrays(a=sympy.Matrix([[x]]), b=["x^2"])[1][0] == x**2


def test_text_is_not_run(tmp_path):
    target = tmp_path / "ran"
    with pytest.raises(GeomattnError, match=r"a\[0\]"):
        as_arrays(a=[f"open({str(target)!r}, 'w')"])
    assert not target.exists()


@pytest.mark.models
def test_torch_tensors_are_read():
    import torch

    (a,) = as_arrays(a=torch.tensor([1.5, 2.0], dtype=torch.bfloat16, requires_grad=True))
    assert a.tolist() == [1.5, 2.0]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([[1, 2], [3]], "different lengths"),
        ([], "empty"),
        ([[1, np.nan]], r"a\[0, 1\] is nan"),
        ([x, np.inf], r"a\[1\] is inf"),
        ([1j], "complex"),
        ([sympy.I], "finite real"),
        ([1, None], r"a\[1\] is None"),
        (np.ma.array([1, 2], mask=[0, 1]), "masked"),
    ],
)
def test_bad_arrays_are_refused_by_name(value, message):
    with pytest.raises(GeomattnError, match=message):
        as_arrays(a=value)


def test_numeric_work_refuses_symbols():
    with pytest.raises(GeomattnError, match="a holds symbols"):
        as_floats("a", [x])


def test_shapes():
    assert require_shapes(g=(np.ones((5, 1, 2, 2)), "d d"), v=(np.ones((3, 2)), "d")) == (5, 3)
    with pytest.raises(GeomattnError, match=r"v has shape \(3,\).*d = 2, as in g"):
        require_shapes(g=(np.eye(2), "d d"), v=(np.ones(3), "d"))
    with pytest.raises(GeomattnError, match="do not broadcast"):
        require_shapes(u=(np.ones((4, 2)), "d"), v=(np.ones((3, 2)), "d"))


def test_tidy_leaves_what_would_swell():
    huge = sum(sympy.symbols("a:j")) ** 40
    assert tidy(huge) == huge
    assert tidy((x**2 - 1) / (x - 1)) == x + 1
