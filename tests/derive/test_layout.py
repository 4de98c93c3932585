import random
import re

import pytest
import sympy as sp

from geomattn.derive import Definition, Derivation, Equation, Label, Step, Table, prose
from geomattn.derive.layout import Layout
from geomattn.derive.pdf import compile_pdf
from geomattn.derive.tex_widths import math_width
from geomattn.exact.atoms import Sigmoid
from geomattn.typeset import latex
from tests.derive.reader import compiled_pages, read

SYMBOLS = [*sp.symbols("u W_Q_1 lambda m scale"), Label(r"\Gamma_{u,uv}"), Label("s_{1}")]


def polynomial(rng, terms):
    return sp.Add(
        *(
            sp.Rational(rng.choice([-1, 1]) * rng.randint(1, 99), rng.choice([1, 1, 7]))
            * sp.Mul(*rng.choices(SYMBOLS, k=rng.randint(0, 4)))
            for _ in range(terms)
        )
    )


def long_expression(seed):
    rng = random.Random(seed)
    p, q, r = (polynomial(rng, rng.choice([2, 5, 14])) for _ in range(3))
    shapes = [p - q * r, -p * q / r, p / (3 * q**2 * r), r - p / q, sp.sqrt(p**2 + 1) * q, 1 / q**2 - p]
    shapes += [sp.exp(p / 100) * q, sp.sin(p) ** 2 - Sigmoid(q / 100) * r, sp.Mul(-2, p, evaluate=False) / r]
    return shapes[seed % len(shapes)]


@pytest.mark.parametrize("seed", range(36))
def test_broken_lines_still_say_the_same(seed):
    expr = long_expression(seed)
    point = {symbol: 0.3 + 0.1 * place for place, symbol in enumerate(SYMBOLS)}
    lines = Layout(200).lines(expr, 200)
    assert max(map(math_width, lines)) <= 200
    printed = read(" ".join(lines), {latex(symbol): value for symbol, value in point.items()})
    assert printed == pytest.approx(float(expr.subs(point)), rel=1e-9)


@pytest.mark.tex
def test_estimates_are_never_narrower_than_tex():
    layout = Layout(400)
    x = SYMBOLS[0]
    others = [
        sp.Matrix(3, 3, lambda i, j: sp.Rational(i - 2 * j, 7) * x),
        sp.Float("-1.23456e-7", 6),
        sp.erf(x),
    ]
    formulas = [line for seed in range(18) for line in layout.lines(long_expression(seed), 400)]
    formulas += map(layout.latex, others)
    body = "".join(rf"\setbox0\hbox{{$\displaystyle {{}}{f}$}}\typeout{{WIDTH \the\wd0}}" for f in formulas)
    _, log = compile_pdf(Derivation("").latex().replace(r"\begingroup", body + r"\begingroup"))
    widths = [float(width) for width in re.findall(r"WIDTH ([\d.]+)pt", log)]
    assert len(widths) == len(formulas)
    for formula, width in zip(formulas, widths):
        assert width - 5 <= math_width(formula) <= 1.4 * width + 10, formula


def unwieldy():
    name = sp.Symbol("W" * 90)
    wide = polynomial(random.Random(0), 30)
    return Derivation(
        "Möbius 中 " + "W" * 150,
        [
            Step("Long sums.", equations=[Definition(Label("A"), long_expression(n)) for n in range(9)]),
            Step("Long left.", equations=[Equation(wide, wide), Equation(name, name + 1)], heading="_" * 200),
            Step("A long number.", equations=[Equation(Label("n"), sp.Rational(3**300, 7), decimal=True)]),
            Step(
                "Wide matrices.",
                equations=[Equation(Label("B"), sp.ones(2, 12)), Equation(Label("C"), [wide, 1])],
            ),
            Step(prose("In a sentence, {sum} and {name}.", sum=wide, name=name), formula="x +" * 90 + "1"),
            Step("", table=Table(["[a]", "b " * 90, "c"], [["W" * 80, wide, 1], *[["*", 2, 3]] * 50])),
            Step("", table=Table(["column"] * 20, [[123456] * 20])),
        ],
    )


@pytest.mark.tex
def test_nothing_runs_off_the_page():
    assert compiled_pages(unwieldy().latex()) > 1


@pytest.mark.parametrize(("options", "line_width"), [("", None), ("twocolumn", 225)])
@pytest.mark.tex
def test_a_fragment_fits_its_host(options, line_width):
    body = unwieldy().latex(fragment=True, line_width=line_width)
    host = rf"\documentclass[{options}]{{article}}\usepackage{{amsmath,amssymb,graphicx}}\begin{{document}}"
    assert compiled_pages(f"{host}\n{body}\\end{{document}}") > 1


def test_lookalike_symbols_are_told_apart():
    first, second = sp.symbols("x1 x_1")
    text = Derivation("", [Step("", equations=[Equation(first, second)])]).latex()
    assert r"\mathrm{x1} &= \mathrm{x{\_}1}" in text


def test_a_transpose_is_written_as_in_formulas():
    a, b = sp.MatrixSymbol("A", 2, 2), sp.MatrixSymbol("B", 2, 2)
    assert Layout(200).latex(a.T * b) == r"A^{\top} B"
    assert Layout(200).latex(sp.Transpose(a + b)) == r"\left(A + B\right)^{\top}"


def test_letters_on_one_line_have_no_sign_of_multiplication():
    alpha, beta = sp.symbols("alpha beta")
    product = 3888 * alpha**2 * beta**2 * sp.expand((alpha + beta) ** 9)
    assert Layout(229).lines(product, 200)[0].startswith(r"3888 \, \alpha^{2} \, \beta^{2} \bigl(")
