"""The field against SymPy's own derivatives and mpmath's numbers."""

import random
from fractions import Fraction

import pytest
import sympy as sp
from sympy import (
    Abs,
    Heaviside,
    Max,
    Min,
    Rational,
    cos,
    cosh,
    exp,
    log,
    pi,
    sign,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
)

from geomattn.errors import GeomattnError
from geomattn.exact import Field
from geomattn.exact.atoms import Sigmoid, SoftmaxWeight, plain

x, y, a = sp.symbols("x y a", real=True)
p = sp.Symbol("p", positive=True)
f = sp.Function("f")
MODES = ["auto", "exponentials", "weights"]


def convert(expr, **options):
    return Field([x, y], [expr], **options).element(expr)


def value(expr, point):
    expr = expr.replace(sp.DiracDelta, lambda *_: 0)
    return expr.xreplace({symbol: sp.Float(v, 60) for symbol, v in point.items()}).evalf(40)


def assert_same_function(got, expected, point):
    got, expected = value(got, point), value(expected, point)
    assert abs(got - expected) <= 1e-25 * (1 + abs(expected))


def rebuilt(expr):
    return expr.func(*map(rebuilt, expr.args)) if expr.args else expr


def square(i):
    return SoftmaxWeight(i, 0, Rational(37, 100) * x, y / 7, Rational(37, 100) * x + y / 7)


IDENTITIES = [
    Sigmoid(x) * (1 - Sigmoid(x)) - 1 / (4 * cosh(x / 2) ** 2),
    Sigmoid(x) + Sigmoid(-x) - 1,
    2 * Sigmoid(2 * x) - 1 - tanh(x),
    tanh(x) - sinh(x) / cosh(x),
    square(0) * square(3) - square(1) * square(2),
    SoftmaxWeight(0, x, y, a) - SoftmaxWeight(2, y - x, a - x, 0),
    2 * SoftmaxWeight(0, x, x, y) + SoftmaxWeight(2, x, x, y) - 1,
    Sigmoid(log(x / (1 - x))) - x,
    exp(x / 2) * exp(y + x / 3) - exp(5 * x / 6 + y),
    exp((x + y) ** 2) - exp(x**2) * exp(2 * x * y) * exp(y**2),
    exp(x + exp(x)) - exp(x) * exp(exp(x)),
    exp(x / 2 + exp(x)) ** 2 - exp(x) * exp(exp(x) / 3) ** 6,
    sin(x + y) - sin(x) * cos(y) - cos(x) * sin(y),
    cos(5 * x) - 16 * cos(x) ** 5 + 20 * cos(x) ** 3 - 5 * cos(x),
    tan(x / 2) - sin(x) / (1 + cos(x)),
    sp.sec(x) ** 2 - tan(x) ** 2 - 1,
    2 * sin(x + pi / 3) - sin(x) - sqrt(3) * cos(x),
    (sqrt(2) + sqrt(3)) ** 2 - 5 - 2 * sqrt(6),
    sqrt(2 + 2 * x**2) - sqrt(2) * sqrt(1 + x**2),
    (1 + x ** Rational(1, 3)) * (1 + sqrt(x)) - 1 - x ** Rational(1, 3) - sqrt(x) - x ** Rational(5, 6),
    sqrt(x**2 + 2 * x * y + y**2) - Abs(x + y),
    sqrt(1 - cos(x) ** 2) - Abs(sin(x)),
    log(6 * p * exp(x) / (1 + y**2)) - log(2) - log(3) - log(p) - x + log(1 + y**2),
    log(1 + exp(x)) - log(1 + exp(-x)) - x,
    p ** (a + 1) - p * p**a,
    (1 + p**a) * (1 - p**a) - 1 + p ** (2 * a),
    Max(x, y) + Min(x, y) - x - y,
    Max(x, 0) * Max(-x, 0),
    Max(x, 0) - x * Heaviside(x),
    sign(x) ** 2 - 1,
]


@pytest.mark.parametrize("expr", IDENTITIES, ids=str)
def test_identities_are_seen(expr):
    assert convert(expr).is_zero
    assert convert(expr, generators="exponentials").is_zero


@pytest.mark.parametrize(
    ("expr", "at"),
    [
        (sqrt(x**2 + 2 * x + 1) - x - 1, (-2, 0)),
        (sqrt(1 - cos(x) ** 2) - sin(x), (-1, 0)),
        (sqrt(x / y) - sqrt(x * y) / y, (-1, -1)),
        (sqrt(x * y**2 + y**2) - y * sqrt(x + 1), (1, -1)),
        ((x**2 + 2 * x + 1) ** Rational(3, 2) - (x + 1) ** 3, (-2, 0)),
        (sign(Max(x, 0)) ** 2 - 1, (-1, 0)),
        (sign(sin(Max(x, 0))) ** 2 - 1, (-1, 0)),
        (sign(sp.atan(x) + sp.atan(1 / x) - pi / 2) ** 2 - 1, (1, 0)),
        (Heaviside(Max(x, 0)) ** 2 - Heaviside(Max(x, 0)), (-1, 0)),
        (Max(x, 0) - x, (-1, 0)),
        (exp(x / 10**30) - 1, (10**30, 0)),
    ],
    ids=str,
)
def test_near_identities_are_not_zero(expr, at):
    point = dict(zip((x, y), at))
    element = convert(expr)
    assert expr.subs(point) != 0
    assert not element.is_zero
    assert abs((element.to_sympy() - expr).subs(point).evalf()) < 1e-12


FUNCTIONS = [
    sp.erf(x * y) + exp(-(x**2) * y**2),
    sp.atan(y / x) + sp.asin(x / 2) + sp.asinh(y),
    sp.atan2(y, x),
    sp.loggamma(x + 2) * sp.gamma(y + 2) + sp.polygamma(1, x + y + 2),
    sp.besselj(1, x) * sp.LambertW(y + 1),
    x**a + (1 + y**2) ** x + 2**x * 3**y + sqrt(2),
    log(x * (y + 1)) * log(y**2),
    exp(Rational(37, 100) * x) * (1 + exp(Rational(84, 101) * x)) / (1 + exp(x)) ** 2,
    sin(100 * x) * cos(x) + sp.cot(y) + sp.csc(y) + sp.coth(x) + sp.sech(y) + sp.csch(x),
    (1 + x) ** Rational(37, 100) / sqrt(1 + sqrt(1 + y**2)),
    Max(x, y, a) * Abs(x * y - 1) + Min(x**2, y),
    sp.E * exp(x + 1) + pi * exp(Rational(3, 10)),
    SoftmaxWeight(0, a * x, x * y, 1) / SoftmaxWeight(1, a * x, x * y, 1) ** 2 + tanh(x * Sigmoid(y)),
]
POINT = {x: "0.7", y: "-0.4", a: "1.3"}


def check_with_derivatives(expr, point, **options):
    element = convert(expr, **options)
    reference = plain(expr)
    for named in (False, True):
        result = element.to_sympy(named)
        assert_same_function(result, reference, point)
        assert result == rebuilt(result)
    assert not element.to_sympy().has(Sigmoid, SoftmaxWeight)
    assert_same_function(element.diff(0).to_sympy(), reference.diff(x), point)
    return element, reference


@pytest.mark.parametrize("generators", ["auto", "weights"])
@pytest.mark.parametrize("expr", FUNCTIONS, ids=str)
def test_values_and_derivatives(expr, generators):
    element, reference = check_with_derivatives(expr, POINT, generators=generators)
    mixed = element.diff(0).diff(1)
    assert_same_function(mixed.to_sympy(), reference.diff(x).diff(y), POINT)
    assert mixed == element.diff(1).diff(0)


def random_expression(rng, depth):
    if depth == 0:
        return rng.choice([x, y, x - y, a * x, x + 1]) * Rational(
            rng.choice([1, 1, -1, 2, 3]), rng.choice([1, 2])
        )
    left, right = random_expression(rng, depth - 1), random_expression(rng, rng.randrange(depth))
    return rng.choice(
        [
            lambda: left + right,
            lambda: left * right,
            lambda: left / (2 + right**2),
            lambda: rng.choice([sin, cos, exp, tanh, Sigmoid, cosh])(left) + right,
            lambda: rng.choice([sqrt, log])(1 + left**2) * right,
            lambda: SoftmaxWeight(rng.randrange(3), 0, left, right),
        ]
    )()


@pytest.mark.parametrize("seed", range(45))
def test_random_expressions(seed):
    check_with_derivatives(random_expression(random.Random(seed), 2), POINT, generators=MODES[seed % 3])


def test_undefined_functions_have_commuting_derivatives():
    expr = f(x, y) * f(x**2)
    expected = expr.diff(x, y)
    field = Field([x, y], [expr, expected])
    assert field.element(expr).diff(1).diff(0) == field.element(expected)
    assert sp.expand(field.element(expr).diff(0).to_sympy() - expr.diff(x)) == 0


def test_derivative_beyond_the_order_is_refused():
    second = convert(f(x), order=2).diff(0).diff(0)
    assert second.to_sympy() == f(x).diff(x, 2)
    with pytest.raises(GeomattnError, match="order="):
        second.diff(0)


@pytest.mark.parametrize(
    "expr",
    [
        sin(x) ** 2,
        cos(x) / sin(x),
        -sin(x) * cos(x),
        1 / (x**2 * sin(y) ** 2),
        x / (x - 2 * a),
        (x**2 + a**2 * cos(y) ** 2) / (a**2 - 2 * p * x + x**2),
        1 + sin(x) ** 2,
        x / (1 + x**2) ** Rational(3, 2),
        1 / sqrt(1 - x**2),
        -2 / (1 + tanh(x) ** 2 + tanh(y) ** 2) ** 2,
        x**a,
        x / 2 - y + Rational(3, 7) * x * y - 5,
    ],
    ids=str,
)
def test_textbook_forms_come_back_unchanged(expr):
    assert convert(expr).to_sympy() == expr


def test_factors_hidden_by_a_relation_cancel():
    expr = (x + sin(y)) * (1 + x * sin(y))
    field = Field([x, y], [expr])
    quotient = field.element(expr) / field.element(x + sin(y))
    assert quotient.cancelled().size == 2
    assert quotient.to_sympy() == 1 + x * sin(y)


def test_weights_are_named_and_may_miss_a_relation():
    relation = square(0) * square(3) - square(1) * square(2)
    field = Field([x, y], [relation], generators="weights")
    assert not field.complete
    assert not field.element(relation).is_zero
    assert field.element(square(0)).to_sympy(named=True) == square(0)
    assert Field([x, y], [relation]).complete


def test_a_long_relation_needs_exponentials():
    expr = (exp(x) + 1) * (exp(40 * x) + 1) - exp(41 * x) - exp(40 * x) - exp(x) - 1
    expr += (1 / Sigmoid(-x) - 1) ** 17 - 1 / Sigmoid(-17 * x) + 1
    assert not Field([x], [expr]).complete
    assert convert(expr, generators="exponentials").is_zero


def test_plain_quotients_with_decimal_exponents_become_gates():
    logits = [Rational(37, 100) * x, Rational(841, 1000) * x, Rational(-1213, 997) * x]
    expr = sp.Add(*(1 / (1 + exp(-logit)) for logit in logits))
    assert convert(expr).to_sympy(named=True) == sp.Add(*map(Sigmoid, logits))


def test_constants():
    expr = Max(exp(Rational(3, 10)) - sqrt(2), 0) + 1 / (1 + sqrt(2)) + Abs(Sigmoid(1) - 1, evaluate=False)
    result = Field([], [expr]).element(expr).to_sympy()
    assert abs((result - expr).evalf(30)) < 1e-25
    assert not result.has(sign)
    assert Field([], []).element(Fraction(2, 3)).to_sympy() == Rational(2, 3)


def test_signs_resolve_kinks_and_roots():
    def signs(expr):
        return {x: -1, sin(y): 1}.get(expr)

    assert convert(Abs(x) + Max(x, 0) + sqrt(1 - cos(y) ** 2), signs=signs).to_sympy() == sin(y) - x


def test_arithmetic_with_numbers():
    field = Field([x], [])
    e = field.element(x)
    assert (
        ((1 - e) / 2 + Fraction(1, 3) * e**-2 - 3 / e).to_sympy().equals((1 - x) / 2 + 1 / (3 * x**2) - 3 / x)
    )
    assert field.dot([e, 2], [1 / e, Fraction(1, 2)]) == 2
    assert not sum([e, 1, -e, -1])
    with pytest.raises(ZeroDivisionError):
        e / (e - e)
    with pytest.raises(TypeError):
        e + 0.5
    with pytest.raises(TypeError, match="different fields"):
        e + Field([x], []).one


@pytest.mark.parametrize(
    ("expr", "message"),
    [
        (0.5 * x, "float"),
        (sp.I * x, "real"),
        (sp.oo, "finite"),
        (sqrt(-1 - x**2), "not real"),
        (sp.Piecewise((x, x > 0), (0, True)), "Piecewise"),
        (sp.Integral(x**x, x), "Integral"),
        (sp.floor(x), "no known derivative"),
        ("x + 1", "str"),
    ],
    ids=str,
)
def test_unsupported_input_is_refused(expr, message):
    with pytest.raises(GeomattnError, match=message):
        convert(expr)


def test_a_hidden_division_by_zero_is_refused():
    with pytest.raises(GeomattnError, match="zero everywhere"):
        Field([x], [1 / (sin(x) ** 2 + cos(x) ** 2 - 1)])


def test_bad_options_are_refused():
    with pytest.raises(GeomattnError, match="Did you mean 'weights'"):
        Field([x], [], generators="weight")
    with pytest.raises(GeomattnError, match="distinct"):
        Field([x, x], [])
    with pytest.raises(GeomattnError, match="work_limit"):
        Field([x], [], work_limit=0)
    with pytest.raises(GeomattnError, match="lacks"):
        Field([x], []).element(exp(x))


def test_a_sign_on_the_domain_does_not_rule_out_a_region_of_zeros():
    def signs(expr):
        return 1 if expr.has(sign) else None

    assert convert(sign(Max(x, 0)), signs=signs).to_sympy().subs(x, -1) == 0


def test_short_results_in_weights_come_back_as_one_fraction():
    assert convert(Sigmoid(x)).diff(0).to_sympy() == exp(x) / (1 + exp(x)) ** 2
    slope = convert(SoftmaxWeight(1, 0, x, y)).diff(0)
    assert slope.to_sympy() == exp(x) * (1 + exp(y)) / (1 + exp(x) + exp(y)) ** 2
    assert slope.to_sympy(named=True).atoms(SoftmaxWeight) == {SoftmaxWeight(1, 0, x, y)}
