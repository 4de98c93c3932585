import string
import subprocess

import pytest
import sympy as sp

from geomattn.derive.pdf import compile_pdf
from geomattn.typeset import escape_text, latex

ODD_NAMES = [
    *(f"a{character}b" for character in string.punctuation),
    *string.punctuation,
    *[
        "x_",
        "_x",
        "a__b",
        "x_1_2",
        "é",
        "中",
        "🙂",
        "a b",
        "a\nb",
        r"\input{x}",
        "^^5cx",
        "f'",
        "ά",
        "Α",
        "x²",
    ],
]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("lambda", r"\lambda"),
        ("λ", r"\lambda"),
        ("beta_2", r"\beta_{2}"),
        ("x₁", "x_{1}"),
        ("W_Q_1", "W_{Q,1}"),
        ("q12", "q_{12}"),
        ("scale", r"\mathrm{scale}"),
        ("norm", r"\mathrm{norm}"),
        ("xdot", r"\mathrm{xdot}"),
    ],
)
def test_names(name, expected):
    assert latex(sp.Symbol(name)) == expected


def test_no_macro_that_github_refuses():
    x = sp.Symbol("x")
    assert "operatorname" not in latex(sp.erf(x) + sp.asinh(x) + sp.Function("gate")(x))


def test_a_users_function_is_not_mistaken_for_sympys():
    assert latex(sp.Function("gamma")(sp.Symbol("x"))).startswith(r"\gamma")


def document(body):
    return rf"\documentclass{{article}}\usepackage{{amsmath,amssymb}}\begin{{document}}{body}\end{{document}}"


@pytest.mark.tex
def test_any_name_compiles():
    x = sp.Symbol("x")
    formulas = [
        latex(sp.Symbol(n) ** 2 + sp.Function(n)(x) ** 2 + sp.Function(n)(x).diff(x)) for n in ODD_NAMES
    ]
    assert all(formula.isascii() and r"\input" not in formula for formula in formulas)
    _, log = compile_pdf(document("\n\n".join(f"${formula}$" for formula in formulas)))
    assert "Missing character" not in log


@pytest.mark.tex
def test_any_character_compiles():
    codes = [*range(0x530), *range(0x1E00, 0x2300), 0x4E2D, 0x1F642, 0xD800]
    lines = [escape_text(f"a{chr(code)}b") for code in codes]
    assert all(line.isascii() for line in lines)
    _, log = compile_pdf(document("\n\n".join(lines)))
    assert "Missing character" not in log


@pytest.mark.tex
def test_text_stays_text(tmp_path):
    text = r"50% of head_3 & #4: \input{x} $y$ a--b <c> ~^|"
    source = document(escape_text(text)).replace(
        r"\begin", r"\usepackage[T1]{fontenc}\usepackage{lmodern}\begin"
    )
    (tmp_path / "text.pdf").write_bytes(compile_pdf(source)[0])
    printed = subprocess.run(["pdftotext", tmp_path / "text.pdf", "-"], capture_output=True, text=True).stdout
    assert printed.splitlines()[0] == text
