import math
import re

import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from geomattn.errors import GeomattnError
from geomattn.parsing import parse_bound, parse_expression
from geomattn.parsing.functions import FUNCTIONS

x, y, z = sympy.symbols("x y z")
R = sympy.Rational


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x - y - z", x - y - z),
        ("x / y / z", x / (y * z)),
        ("x / y * z", x * z / y),
        ("-x^2", -(x**2)),
        ("x**-2", x**-2),
        ("2^3^2", 512),
        ("2^-x*y", 2**-x * y),
        ("x * -y", -x * y),
        ("--x", x),
        ("0.1 + .2", R(3, 10)),
        ("1e-3 + 2.E+2", R(200001, 1000)),
        ("007", 7),
        ("0.12345678901234567890123", R(12345678901234567890123, 10**23)),
        ("sin(pi/6)", R(1, 2)),
        ("x +\n\ty", x + y),
        ("relu(x)", sympy.Max(x, 0)),
        ("f(x, y)", sympy.Function("f")(x, y)),
        ("gamma * gamma(x)", sympy.Symbol("gamma") * sympy.gamma(x)),
        ("polygamma(2, x)", sympy.polygamma(2, x)),
    ],
)
def test_grammar(text, expected):
    assert parse_expression(text) == expected


@pytest.mark.parametrize(
    ("typeset", "plain"),
    [
        ("−x – 1", "-x - 1"),
        ("2×x·y⋅z÷3", "2*x*y*z/3"),
        ("x² + y⁻¹² + (x + y)³", "x^2 + y^-12 + (x + y)^3"),
        ("λ + lambda + θ₁ + Ω", "2*lambda + theta1 + Omega"),
        ("µ + μ + ϕ + φ", "2*mu + 2*phi"),
        ("2*π", "2*pi"),
        ("1/√2 + √(x + 1)", "1/sqrt(2) + sqrt(x + 1)"),
        ("\ufeffx\u00a0+\u200b1", "x + 1"),
    ],
)
def test_typeset_text_reads_like_plain_text(typeset, plain):
    assert parse_expression(typeset) == parse_expression(plain)


@pytest.mark.parametrize("name", ["E", "I", "S", "N", "O", "Q", "e", "beta", "gamma", "lambda", "if", "None"])
def test_everyday_names_are_not_reserved(name):
    assert parse_expression(f"{name}^2") == sympy.Symbol(name) ** 2


def test_declared_symbols_are_adopted():
    r, greek, pi = sympy.Symbol("r", positive=True), sympy.Symbol("λ"), sympy.Symbol("pi")
    assert parse_expression("sqrt(r^2) + lambda + pi", iter([r, greek, pi])) == r + greek + pi
    with pytest.raises(GeomattnError, match="several different symbols"):
        parse_expression("r", [r, sympy.Symbol("r")])


FLOAT_FUNCTIONS = {
    **{name: getattr(math, name) for name in FUNCTIONS if hasattr(math, name) and FUNCTIONS[name][1] == 1},
    "factorial": lambda t: math.gamma(t + 1),
    "ln": math.log,
    "cot": lambda t: 1 / math.tan(t),
    "arctan": math.atan,
    "sigmoid": lambda t: (1 + math.tanh(t / 2)) / 2,
    "silu": lambda t: t * (1 + math.tanh(t / 2)) / 2,
    "softplus": lambda t: math.log1p(math.exp(t)),
    "gelu": lambda t: t * math.erfc(-t / math.sqrt(2)) / 2,
    "loggamma": math.lgamma,
    "digamma": lambda t: (math.lgamma(t + 1e-6) - math.lgamma(t - 1e-6)) / 2e-6,
}


@pytest.mark.parametrize("name", FLOAT_FUNCTIONS)
def test_functions_agree_with_the_standard_library(name):
    point = 1.3 if name == "acosh" else 0.3
    value = parse_expression(f"{name}(x)").subs(x, point)
    assert float(value) == pytest.approx(FLOAT_FUNCTIONS[name](point), rel=1e-8)


def test_abs_does_not_bring_in_complex_parts():
    assert not parse_expression("abs(exp(x)) + abs(2^x)").has(sympy.re, sympy.im)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("x +", "it ends where"),
        ("(x", "')'"),
        ("x)", "closes no bracket"),
        ("2x", "as in 2*u"),
        ("(x)(y)", "as in 2*u"),
        ("0,5", "decimals with a point"),
        ("x[0]", "round brackets"),
        (r"\frac{1}{2}", "not LaTeX"),
        ("x²^3", "character 3"),
        ("½", "character 1"),
        ("sigmod(x)", "Did you mean 'sigmoid'?"),
        ("σ(x)", "Did you mean 'sigmoid'?"),
        ("Sin(x)", "Did you mean 'sin'?"),
        ("sqtr(x)", "Did you mean 'sqrt'?"),
        ("floor(x)", "not available"),
        ("u(1 + v)", "u*(...)"),
        ("a(1 + x) + a", "a*(...)"),
        ("sin^2(x)", "sin(x)^2"),
        ("exp(x, y)", "takes 1 argument"),
        ("polygamma(x, y)", "order"),
        ("nan", "not a finite number"),
        ("x + inf", "not a finite number"),
        ("1/0", "divides by zero"),
        ("0 * (x/(y - y))", "divides by zero"),
        ("log(0)", "no finite value"),
        ("tan(pi/2)", "no finite value"),
        ("gamma(-1)", "no finite value"),
        ("atanh(1)", "no finite value"),
        ("sqrt(-1)", "not a real number"),
        ("sqrt(-1)^2", "not a real number"),
        ("log(1 - pi)", "not a real number"),
        ("asin(2)", "not a real number"),
        ("(-8)^(1/3)", "not a real number"),
    ],
)
def test_mistakes_are_named(text, cause):
    with pytest.raises(GeomattnError, match=f"^map: .*{re.escape(cause)}"):
        parse_expression(text, [sympy.Symbol("u")], field="map")


@pytest.mark.parametrize(
    "text",
    [
        "9^9^9",
        "((9^999)^999)^999",
        "(x^1000)^1000",
        "(2*x)^(10^9)",
        "2^(x + 10^9)",
        "1e999999999",
        "1e-1001",
        "9" * 5000,
        "*".join(["9^999"] * 3000),
        "+".join(f"1/{n}^200" for n in range(2, 1500)),
        "exp(10^9 * log(2))",
        "exp(1)^(10^9 * log(2) + x)",
        "exp(x + log(2))^999^2",
        "exp(exp(exp(exp(9))))",
        "12^0.123456789",
        "12^(1/997) * 12^(500/991) * 12^(500/983)",
        "gamma(10^9)",
        "factorial(10^9)",
        "binomial(x, 10^9)",
        "binomial(9^999, 199)",
        "beta(10^9, 1/2)",
        "pow(9, 9^9)",
        "erf(1 + " * 30 + "1" + ")" * 30,
        "digamma(10^9)",
        "polygamma(10^9, 1)",
        "(" * 5000 + "x" + ")" * 5000,
        "x^" * 5000 + "x",
        "√" * 5000 + "x",
        "silu(" * 30 + "x" + ")" * 30,
        "x+" * 10**6 + "x",
    ],
    ids=lambda text: text[:24],
)
def test_costly_text_is_refused(text):
    with pytest.raises(GeomattnError) as error:
        parse_expression(text)
    assert len(str(error.value)) < 300


def test_high_powers_inside_functions_are_not_expanded():
    value = parse_expression("csc(csch(u^999))").subs("u", 1)
    assert float(value) == pytest.approx(1 / math.sin(1 / math.sinh(1)))


def test_deep_networks_parse():
    value = 0.3
    for _ in range(30):
        value = math.tanh(1 + value)
    expression = parse_expression("tanh(1 + " * 30 + "x" + ")" * 30)
    assert sympy.lambdify(x, expression, "math")(0.3) == pytest.approx(value)


def test_text_is_never_run(tmp_path):
    target = tmp_path / "made"
    for text in (f"open({str(target)!r}, 'w')", "__import__('os').getcwd()", "x.func", "lambda: 1"):
        with pytest.raises(GeomattnError):
            parse_expression(text)
    assert not target.exists()


def test_bounds():
    texts = ["inf", "+Infinity", "−∞", " - oo", "-pi/2"]
    assert [parse_bound(text) for text in texts] == [sympy.oo, sympy.oo, -sympy.oo, -sympy.oo, -sympy.pi / 2]
    with pytest.raises(GeomattnError, match="domain"):
        parse_bound("inf - inf")


def formulas(leaves, functions, operators):
    return st.recursive(
        st.sampled_from(leaves),
        lambda inner: (
            st.builds("{} {} {}".format, inner, st.sampled_from(operators), inner)
            | st.builds("{}({})".format, st.sampled_from(functions), inner)
        ),
        max_leaves=8,
    )


@settings(max_examples=100, deadline=None, derandomize=True)
@given(formulas(["x", "y", "2", "0.5", "x**2", "y**-1"], ["", "-", "sin", "tanh"], list("+-*/")))
def test_precedence_is_pythons(text):
    point = {"x": 0.7310585, "y": 1.2840254}
    try:
        expected = eval(text, {"sin": math.sin, "tanh": math.tanh, **point})
    except ZeroDivisionError:
        expected = math.inf
    if abs(expected) < 1e9:
        assert float(parse_expression(text).subs(point)) == pytest.approx(expected, rel=1e-7, abs=1e-7)


PIECES = [*"xy019.e+-*/^(),²⁻√π \0'[", "**", "1e999", "sin(", "log(", "max(", "gamma(", "f(", "inf"]
LEAVES = ["x", "y", "0", "1", "-1", "2", "0.5", "1/3", "pi", "999", "1e-300", "1e300"]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.text(max_size=20)
    | st.lists(st.sampled_from(PIECES), max_size=15).map("".join)
    | formulas(LEAVES, ["", "f", *FUNCTIONS], list("+-*/^,"))
)
def test_any_text_gives_an_exact_real_expression_or_our_error(text):
    try:
        expression = parse_expression(text)
    except GeomattnError as error:
        assert "\n" not in str(error)
    else:
        assert not expression.has(sympy.Float, sympy.I, sympy.nan, sympy.zoo, sympy.oo, -sympy.oo)
