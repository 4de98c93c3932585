import pytest
import sympy as sp

from geomattn import GeomattnError
from geomattn.exact.zero import vanishes

x, y = sp.symbols("x y", real=True)
f, positive = sp.Function("f"), sp.Function("p", positive=True)


@pytest.mark.parametrize(
    "zero",
    [
        f(sp.sin(x) ** 2 + sp.cos(x) ** 2) - f(1),
        f((x + 1) ** 2) - f(x**2 + 2 * x + 1),
        sp.sqrt(positive(x) ** 2 + 2 * positive(x) + 1) - positive(x) - 1,
    ],
    ids=str,
)
def test_a_zero_hidden_by_an_undefined_function_is_not_called_nonzero(zero):
    with pytest.raises(GeomattnError, match="cannot decide"):
        vanishes(zero)


@pytest.mark.parametrize(
    "nonzero", [f(x) - f(y), f(2 * x) - f(x), f(x).diff(x) - f(x), positive(x) - 1], ids=str
)
def test_an_undefined_function_takes_any_values_at_distinct_points(nonzero):
    assert not vanishes(nonzero)
