"""The one reader of numbers and arrays, through each of its callers."""

from decimal import Decimal
from fractions import Fraction

import flint
import mpmath
import numpy as np
import pytest
import sympy

import geomattn as ga
from geomattn.arrays import as_arrays
from geomattn.attention.mobius import MobiusMap
from geomattn.errors import GeomattnError
from geomattn.program.constant import Allow, Constant, as_array, exact, float_array

ROUTES = {
    "entry": lambda x: exact(x, "x"),
    "constant": lambda x: Constant([x, 0.5], "x").exact[0],
    "arrays": lambda x: as_arrays(x=[x, "1/2"])[0][0],
    "mobius": lambda x: MobiusMap(x, 0, 0, 1).a,
}
FORMS = [str, Decimal, Fraction, mpmath.mpf, lambda text: sympy.Float(text, 40)]


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
@pytest.mark.parametrize("form", FORMS)
def test_forty_digits_are_kept(route, form):
    draw = np.random.default_rng(0)
    with mpmath.workdps(40):
        for _ in range(30):
            text = "0." + "".join(map(str, draw.integers(1, 10, 40)))
            assert route(form(text)) == sympy.Rational(text)


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_a_long_integer_beside_a_float_is_kept(route):
    assert route(10**40 + 1) == 10**40 + 1


@pytest.mark.parametrize("dtype", [float, np.float32, int, object])
def test_a_constant_is_a_frozen_copy(dtype):
    source = np.array([[1, 2], [3, 4]], dtype=dtype)
    constant = Constant(source, "keys")
    source[0, 0] = 9
    np.asarray(constant)[0, 1] = 9
    assert constant.entries.tolist() == [[1, 2], [3, 4]] == constant.exact.tolist()
    for array in (constant.entries, constant.exact, constant.T.entries, as_array(constant, "keys")):
        with pytest.raises(ValueError, match="read-only"):
            array[0, 0] = 9


@pytest.mark.models
def test_tensors_are_read_alone_in_lists_and_as_entries():
    import torch

    tensor = torch.tensor([[1.5, 2.0], [3.0, 4.0]], dtype=torch.float64, requires_grad=True)
    forms = [tensor, list(tensor), [list(row) for row in tensor], [tensor[0], [3, tensor[1, 1]]]]
    constants = [Constant(form, "keys") for form in forms]
    assert exact(tensor[0, 0], "scale") == sympy.Rational(3, 2)
    tensor.detach().zero_()
    assert all(constant.entries.tolist() == [[1.5, 2], [3, 4]] for constant in constants)
    assert Constant(torch.tensor([2**60 + 1]), "keys").exact[0] == 2**60 + 1


@pytest.mark.parametrize("other", [0.5, Fraction(1, 2)])
@pytest.mark.parametrize(
    ("entry", "allowed_by"),
    [
        (-np.inf, {Allow.MINUS_INFINITY, Allow.NOT_FINITE}),
        (np.inf, {Allow.NOT_FINITE}),
        (np.nan, {Allow.NOT_FINITE}),
        (2j, {Allow.COMPLEX}),
        (None, set()),
    ],
)
def test_each_option_lets_in_its_own_entries_and_no_others(entry, allowed_by, other):
    array = as_array([other, entry], "x")
    for allow in Allow.__members__.values():
        if allow in allowed_by:
            np.testing.assert_array_equal(float_array(array, "x", allow=allow), [0.5, entry])
        else:
            with pytest.raises(GeomattnError, match=r"x\[1\] is"):
                float_array(array, "x", allow=allow)


def test_an_integral_to_infinity_is_not_infinite():
    x = sympy.Symbol("x")
    integral = sympy.Integral(sympy.exp(-x), (x, 0, sympy.oo))
    assert as_arrays(g=[integral, 1])[0].tolist() == [integral, 1]
    for infinite in (sympy.oo, -sympy.oo, sympy.nan, -np.inf):
        with pytest.raises(GeomattnError, match=r"g\[1\] is"):
            as_arrays(g=[integral, infinite])


@pytest.mark.parametrize(
    "point",
    [
        mpmath.matrix([0.5, 2]),
        [flint.fmpq(1, 2), 2],
        [0.5, flint.arb(2)],
        [Fraction(1, 2), Decimal(2)],
        ["1/2", 2],
    ],
)
def test_a_point_may_hold_the_numbers_of_any_library(point):
    assert ga.Manifold([["v", 0], [0, "u"]], "u v").lambdify("metric")(point).tolist() == [[2, 0], [0, 0.5]]


def test_an_array_of_objects_keeps_a_mobius_map_exact():
    reciprocal = MobiusMap(0, 1, 1, 0)
    assert reciprocal(np.array([3], dtype=object)).tolist() == [sympy.Rational(1, 3)]
    assert reciprocal([3]).dtype == complex
