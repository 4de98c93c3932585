"""A name that a library gives to a function means that function, or is refused."""

import math

import numpy as np
import pytest
import scipy.special
import sympy
from sympy.core.function import AppliedUndef

import geomattn as ga
from geomattn.parsing import parse_expression
from geomattn.parsing.functions import FUNCTIONS, RESERVED

TORCH = """celu elu gelu glu hardshrink hardsigmoid hardswish hardtanh layer_norm leaky_relu logsigmoid
mish prelu relu6 rrelu selu softmin softshrink softsign tanhshrink threshold clamp lerp neg mvlgamma
airy_ai bessel_j0 scaled_modified_bessel_k1 chebyshev_polynomial_t rsqrt lgamma mse_loss cross_entropy"""
LIBRARIES = {
    "sympy": sympy.functions.__all__,
    "scipy": scipy.special.__all__,
    "numpy": [name for name, value in vars(np).items() if isinstance(value, np.ufunc) and name[0] != "_"],
    "torch": TORCH.split(),
}
ORDINARY = {"psi", "k0", "k1", "y0", "y1", "E1"}
UNDEFINED = "f h A N phi psi Psi rho eta theta chi xi beta Beta omega k1 y0 f1 lapse warp radius"
DERIVED = sorted(set(FUNCTIONS) - RESERVED)


@pytest.mark.parametrize("library", LIBRARIES)
def test_no_function_of_a_library_is_read_as_an_undefined_one(library):
    def is_undefined(name):
        try:
            return parse_expression(f"{name}(x, y)").has(AppliedUndef)
        except ga.GeomattnError:
            return False

    assert set(filter(is_undefined, LIBRARIES[library])) <= ORDINARY


def in_a_library(name):
    others = {
        "factorial": lambda x: math.gamma(x + 1),
        "lgamma": math.lgamma,
        "logsigmoid": scipy.special.log_expit,
        "rsqrt": lambda x: x**-0.5,
    }
    return others.get(name) or next(getattr(m, name) for m in (scipy.special, np, sympy) if hasattr(m, name))


@pytest.mark.parametrize("name", DERIVED)
def test_a_function_has_its_librarys_values_on_every_route(name):
    count, function, point, step = FUNCTIONS[name][1], in_a_library(name), np.array([0.7, 0.3]), 1e-6

    def height(at):
        return float(function(*at[:count].tolist())) + at[1] ** 2

    slope = np.array([height(point + step * e) - height(point - step * e) for e in np.eye(2)]) / (2 * step)
    surface = ga.output_manifold(["u", "v", f"{name}({', '.join('uv'[:count])}) + v^2"], "u v")
    values = dict(zip(surface.coordinates, point))
    closed = [[entry.subs(values) for entry in row] for row in surface.metric.tolist()]
    for metric in (closed, surface.at(point).metric.tolist(), surface.lambdify("metric")(point)):
        np.testing.assert_allclose(np.array(metric, float), np.eye(2) + np.outer(slope, slope), rtol=1e-7)
    assert surface.flatness().status == ("flat" if name in ("maximum", "minimum") else "curved")


@pytest.mark.parametrize(("n", "k", "expected"), [(5, 2, 10), (5, 6, 0), (5, -1, 0), (-3, 2, 6), (0, 0, 1)])
def test_binomial_coefficients_of_whole_numbers(n, k, expected):
    assert parse_expression(f"binomial({n}, {k})") == expected


@pytest.mark.parametrize("name", DERIVED)
def test_a_name_that_is_not_called_is_a_symbol(name):
    assert parse_expression(f"2*{name}") == 2 * sympy.Symbol(name)


def test_beta_is_a_coordinate_and_a_function_in_one_formula():
    a, b = sympy.symbols("alpha beta")
    assert parse_expression("beta(alpha, beta)", [a, b]) == sympy.beta(a, b).rewrite(sympy.gamma)
    with pytest.raises(ga.GeomattnError, match="For a product"):
        parse_expression("beta(1 + alpha)", [a, b])


@pytest.mark.parametrize("name", UNDEFINED.split())
def test_ordinary_names_are_undefined_functions(name):
    assert parse_expression(f"{name}(x)") == sympy.Function(name)(sympy.Symbol("x"))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("zeta(a)", "well-known function that is not available"),
        ("i0(kappa)", "well-known function that is not available"),
        ("Binomial(5, k)", "Did you mean 'binomial'"),
        ("binomal(5, k)", "Did you mean 'binomial'"),
        ("Beta(a, b)", "Did you mean 'beta'"),
    ],
)
def test_a_function_that_is_not_offered_is_named(text, reason):
    with pytest.raises(ga.GeomattnError, match=reason):
        parse_expression(text)
