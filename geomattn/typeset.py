"""LaTeX for expressions and for text, in the subset that pdfLaTeX, MathJax and GitHub all accept.

The output is ASCII, and needs only ``amsmath`` and ``amssymb``. No name or title can become a command.
"""

# Tables of commands read better as words than as lists.
# ruff: noqa: SIM905

from __future__ import annotations

import html
import itertools
import re
import string
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import sympy
from sympy.printing.latex import LatexPrinter, accepted_latex_functions

__all__ = ["escape_text", "latex"]

# The most that a notebook shows of one array.
SHOWN_ROWS, _SHOWN_NODES, _SHOWN_CHARACTERS = 8, 200, 600

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho "
    "varsigma sigma tau upsilon phi chi psi omega"
)
# Capitals that look like Latin letters, and omicron, have no command of their own.
_GREEK = {
    **{letter: "\\" + name for letter, name in zip("αβγδεζηθικλμνξοπρςστυφχψω", _GREEK_NAMES.split())},
    **dict(
        zip("ΓΔΘΛΞΠΣΥΦΨΩ", r"\Gamma \Delta \Theta \Lambda \Xi \Pi \Sigma \Upsilon \Phi \Psi \Omega".split())
    ),
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo")),
    **{"ε": r"\varepsilon", "ϵ": r"\epsilon", "φ": r"\varphi", "ϕ": r"\phi", "ϑ": r"\vartheta", "ℓ": r"\ell"},
}
_SPELLED = {command[1:]: command for command in _GREEK.values() if command.startswith("\\")}
_SPELLED["lamda"] = r"\lambda"

_MATH_SIGNS = dict(
    zip(
        "−×·±≤≥≠≈≡∞∂∇√∑∏∫→←↦∈⊂⊗⊕∘⟨⟩‖♭♯ℝℂℕℤ′",
        r"- \times \cdot \pm \leq \geq \neq \approx \equiv \infty \partial \nabla \surd \sum \prod \int "
        r"\to \leftarrow \mapsto \in \subset \otimes \oplus \circ \langle \rangle \Vert \flat \sharp "
        r"\mathbb{R} \mathbb{C} \mathbb{N} \mathbb{Z} {}^{\prime}".split(),
    )
)
_MATH_ASCII = {
    **{character: "\\" + character for character in "#$%&_ "},
    **{character: "{" + character + "}" for character in "+-*/=<>:;,.!?()[]@"},
    **{"{": r"\lbrace", "}": r"\rbrace", "\\": r"\backslash", "^": r"\wedge", "~": r"\sim", "|": r"\vert"},
    **{"'": r"{}^{\prime}", '"': r"{}^{\prime\prime}", "`": r"{}^{\backprime}"},
}
_MATH_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030c",
        "grave acute hat tilde bar breve dot ddot check".split(),
    )
)
_TEXT_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327", "`'^~=u.\"rHvdc")
)
_TEXT = {
    **{character: "\\" + character for character in "#$%&_{}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", '"': r"\texttt{\symbol{34}}", "\u00a0": "~", "⁄": "/"},
    **{"–": "--{}", "—": "---{}", "‘": "{`}", "’": "{'}", "“": "{``}", "”": "{''}"},
    **{
        character: f"\\{command}{{}}"
        for character, command in zip(
            "\\^~<>|`ßæÆœŒøØłŁı…°§©€£",
            "textbackslash textasciicircum textasciitilde textless textgreater textbar textasciigrave "
            "ss ae AE oe OE o O l L i dots textdegree S copyright texteuro pounds".split(),
        )
    },
    # These letters are missing from TeX's default encoding, which a fragment's host may be using.
    **{
        character: rf"{{\fontencoding{{T1}}\selectfont\{command}}}"
        for character, command in zip(
            "ąĄęĘðÐþÞđĐ«»", "k{a} k{A} k{e} k{E} dh DH th TH dj DJ guillemotleft guillemotright".split()
        )
    },
}
_SCRIPTS = {"<super>": "textsuperscript", "<sub>": "textsubscript"}
_ALPHANUMERIC = frozenset(string.ascii_letters + string.digits)


def _math_character(character: str) -> str:
    if character in _ALPHANUMERIC:
        return character
    for table in (_GREEK, _MATH_SIGNS, _MATH_ASCII):
        if character in table:
            command = table[character]
            return command if command.startswith("{") and command[1] != "}" else f"{{{command}}}"
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if len(marks) == 1 and marks[0] in _MATH_ACCENTS:
        return rf"\{_MATH_ACCENTS[marks[0]]}{{{_math_character(letter)}}}"
    plain = unicodedata.normalize("NFKC", character)
    if plain != character:
        return "".join(map(_math_character, plain))
    return rf"{{[U{{+}}{ord(character):04X}]}}"


def verbatim_name(name: str) -> str:
    """``name`` upright and letter for letter, as mathematics."""
    return rf"\mathrm{{{''.join(map(_math_character, unicodedata.normalize('NFC', name)))}}}"


def _word(word: str) -> str:
    if word in _SPELLED or word in _GREEK:
        return _SPELLED.get(word) or _GREEK[word]
    if re.fullmatch("[A-Za-z]|[0-9]+", word):
        return word
    return verbatim_name(word)


def name_latex(name: str) -> str:
    """A symbol's name as mathematics: Greek spelled or typed, underscores and last digits as subscripts."""
    name = unicodedata.normalize("NFC", name).translate(str.maketrans("₀₁₂₃₄₅₆₇₈₉", string.digits))
    base, *subscripts = name.split("_")
    if not all([base, *subscripts]):
        return verbatim_name(name)
    numbered = re.fullmatch(r"([^\W\d]+)([0-9]+)", base)
    if numbered:
        base, subscripts = numbered[1], [numbered[2], *subscripts]
    return _word(base) + (f"_{{{','.join(map(_word, subscripts))}}}" if subscripts else "")


class Printer(LatexPrinter):
    """SymPy's printer, with names that stay text and no macro that GitHub refuses."""

    def doprint(self, expr: Any) -> str:
        return super().doprint(expr).replace(r"\operatorname{", r"\mathrm{")

    def _print_Symbol(self, expr: sympy.Symbol, style: str = "plain") -> str:
        return self._settings["symbol_names"].get(expr) or name_latex(expr.name)

    _print_RandomSymbol = _print_Symbol

    def _print_Mul(self, expr: sympy.Expr) -> str:
        # Without a space, a name of several letters would run into its neighbours.
        bases = [factor.as_base_exp()[0] for factor in sympy.Mul.make_args(expr)]
        worded = any(base.is_Symbol and self._print(base).startswith(r"\mathrm") for base in bases)
        usual = self._settings["mul_symbol_latex"]
        self._settings["mul_symbol_latex"] = r" \, " if worded else " "
        try:
            return super()._print_Mul(expr)
        finally:
            self._settings["mul_symbol_latex"] = usual

    def _hprint_Function(self, func: str) -> str:
        return "\\" + func if func in accepted_latex_functions else name_latex(func)

    def _print_AppliedUndef(self, expr: sympy.Expr, exp: str | None = None) -> str:
        # SymPy would treat a user's function as its own if they shared a name.
        power = "" if exp is None else f"^{{{exp}}}"
        arguments = ", ".join(map(self._print, expr.args))
        return rf"{name_latex(expr.func.__name__)}{power}{{\left({arguments} \right)}}"

    def _print(self, expr: Any, **options: Any) -> str:
        if isinstance(expr, sympy.core.function.AppliedUndef):
            return self._print_AppliedUndef(expr, **options)
        return super()._print(expr, **options)

    def _print_polygamma(self, expr: sympy.Expr, exp: str | None = None) -> str:
        order, argument = expr.args
        primes = {0: "", 1: "'", 2: "''"}.get(order, f"^{{({self._print(order)})}}")
        call = rf"\psi{primes}{{\left({self._print(argument)}\right)}}"
        return call if exp is None else f"{call}^{{{exp}}}"

    def _print_loggamma(self, expr: sympy.Expr, exp: str | None = None) -> str:
        call = rf"\log \Gamma{{\left({self._print(expr.args[0])}\right)}}"
        return call if exp is None else rf"\left({call}\right)^{{{exp}}}"

    def _print_str(self, expr: str) -> str:
        return verbatim_name(expr)


def latex(expr: Any) -> str:
    r"""An expression, matrix or array as LaTeX, whatever its symbols and functions are called.

    Examples
    --------
    >>> weight, rate = sympy.symbols("W_Q_1 lambda")
    >>> print(latex(weight / (1 + sympy.exp(-rate))))
    \frac{W_{Q,1}}{1 + e^{- \lambda}}
    """
    return Printer().doprint(expr)


def _text_character(character: str) -> str:
    if character in _TEXT:
        return _TEXT[character]
    if character.isspace():
        return " "
    if character.isascii() and character.isprintable():
        return character
    if character in _GREEK or character in _MATH_SIGNS:
        return rf"\ensuremath{{{_math_character(character)}}}"
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if marks and all(mark in _TEXT_ACCENTS for mark in marks):
        accented = _text_character(letter)
        for mark in marks:
            accented = rf"\{_TEXT_ACCENTS[mark]}{{{accented}}}"
        return accented
    plain = unicodedata.normalize("NFKC", character)
    if plain == character:
        return f"{{[}}U+{ord(character):04X}{{]}}"
    escaped = "".join(map(_text_character, plain))
    script = _SCRIPTS.get(unicodedata.decomposition(character).partition(" ")[0])
    return rf"\{script}{{{escaped}}}" if script else escaped


def escape_text(text: str) -> str:
    r"""Plain text as LaTeX that prints it. A character that the standard fonts lack prints as its code point.

    Examples
    --------
    >>> print(escape_text("50% of head_3 & #4, Möbius"))
    50\% of head\_3 \& \#4, M\"{o}bius
    """
    pieces = re.split("(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)", unicodedata.normalize("NFC", text))  # ligatures
    return "{}".join("".join(map(_text_character, piece)) for piece in pieces)


def markdown_text(text: str) -> str:
    """Plain text as one line of Markdown that prints it."""
    escaped = re.sub(
        r"([\\`*_\[\]#|~$])",
        r"\\\1",
        html.escape(re.sub(r"[\s\x00-\x1f\ud800-\udfff]+", " ", text), quote=False),
    )
    # The element keeps MathJax from pairing two dollar signs.
    return escaped.replace(r"\$", r"<span>\$</span>")


def short_matrix(values: np.ndarray) -> str | None:
    """An array as a matrix, or a vector as a column, if it is short enough to take in at a glance."""
    if max(values.shape, default=1) > SHOWN_ROWS or values.ndim > 2:
        return None
    nodes = (node for entry in values.flat for node in sympy.preorder_traversal(entry))
    if next(itertools.islice(nodes, _SHOWN_NODES, None), None) is not None:
        return None
    text = latex(sympy.Matrix(values.tolist()) if values.ndim else values.item())
    return text if len(text) <= _SHOWN_CHARACTERS else None


def notebook_display(rows: Iterable[str]) -> str:
    """Rows of LaTeX, one below the other and flush left, for ``_repr_latex_``."""
    body = r" \\ ".join(f"& {row}" for row in rows)
    return rf"$\displaystyle \begin{{aligned}} {body} \end{{aligned}}$"
