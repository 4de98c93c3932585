"""How wide TeX will set a formula or a text, in points at 10 pt type, erring on the wide side."""

# Lists of commands read better as words.
# ruff: noqa: SIM905

from __future__ import annotations

import re
from functools import lru_cache

_TOKEN = re.compile(r"\\(?:begin|end)\{\w+\*?\}|\\[A-Za-z]+|\\.|\S")
_SCRIPT = 0.82  # 7 pt glyphs are drawn wider than scaled 10 pt ones
_SILENT = {
    rf"\{name}"
    for name in (
        "mathrm mathbf mathit mathsf mathbb mathcal boldsymbol text displaystyle limits hat bar "
        "tilde dot ddot acute grave breve check vec overline "
    ).split()
}
_SPACED = {
    **dict.fromkeys(("+", "-", r"\times", r"\pm", r"\otimes", r"\odot", r"\oplus"), 4.5),
    **dict.fromkeys(("=", "<", ">", r"\approx", r"\leq", r"\geq", r"\neq", r"\in", r"\equiv", r"\sim"), 5.6),
}
_WIDTHS = {
    **dict.fromkeys("0123456789/", 5.0),
    **dict.fromkeys("abcdeghknopqrsuvxyz", 5.7),
    **dict.fromkeys("ABCDEFGHJKLNOPQRSTUVXYZmw", 8.9),
    **dict.fromkeys("MW", 11.0),
    **dict.fromkeys("ijlt.!'|", 4.2),
    **dict.fromkeys("()[],;", 4.5),
    **{r"\,": 1.7, r"\;": 2.8, r"\!": 0.0, r"\ ": 3.4, r"\quad": 10.0, r"\qquad": 20.0, r"\cdot": 7.3},
    **{r"\sum": 16.2, r"\prod": 14.5, r"\int": 11.7, r"\sqrt": 10.0, r"\mapsto": 15.6, r"\to": 15.6},
    **dict.fromkeys((r"\dots", r"\ldots", r"\cdots", r"\ddots"), 15.0),
    **dict.fromkeys((r"\left", r"\right"), 1.0),
    **dict.fromkeys((r"\bigl", r"\bigr", r"\big", r"\Bigl", r"\Bigr", r"\Big"), 2.0),
    **{
        rf"\{name}": 5.0 * len(name) + 2
        for name in (
            "sin cos tan cot sec csc sinh cosh tanh coth exp log det max min dim arcsin arccos arctan lim "
        ).split()
    },
}
_TALL = {r"\frac", r"\sum", r"\int", r"\sqrt", r"\begin{matrix}", r"\begin{array}"}


class _Reader:
    """A cursor over the tokens of one formula."""

    def __init__(self, tex: str) -> None:
        self.tokens = _TOKEN.findall(tex)[::-1]
        self.bracket = 4.0 if _TALL.intersection(self.tokens) else 1.5

    def run(self, script: bool) -> float:
        """The width up to the end of the current group or cell."""
        total = 0.0
        while self.tokens and not self.at_boundary():
            total += self.scripts() if self.tokens[-1] in "^_" else self.item(script)
        return total

    def at_boundary(self) -> bool:
        return self.tokens[-1] in ("}", "&", r"\\") or self.tokens[-1].startswith(r"\end{")

    def scripts(self) -> float:
        widths = []
        while self.tokens and self.tokens[-1] in "^_":
            self.tokens.pop()
            widths.append(self.item(True))
        return _SCRIPT * max(widths) + 0.5

    def item(self, script: bool) -> float:
        if not self.tokens:
            return 0.0
        token = self.tokens.pop()
        if token == "{":
            width = self.run(script)
            del self.tokens[-1:]
            return width
        if token in (r"\frac", r"\tfrac", r"\dfrac"):
            return max(self.item(script), self.item(script)) + 2.4
        if token == r"\begin{aligned}":
            return self.grid(script) - 10.0
        if token.startswith(r"\begin{"):
            return self.grid(script) + (0.0 if token == r"\begin{matrix}" else 20.0)
        if token in _SPACED:
            return 7.8 + (0.0 if script else _SPACED[token])
        if token in (r"\left", r"\right"):
            return self.bracket
        return 0.0 if token in _SILENT else _WIDTHS.get(token, 7.9)

    def grid(self, script: bool) -> float:
        columns: dict[int, float] = {}
        column = 0
        while True:
            columns[column] = max(columns.get(column, 0.0), self.run(script))
            boundary = self.tokens.pop() if self.tokens else r"\end{"
            if boundary.startswith(r"\end{"):
                return sum(columns.values()) + 10.0 * (len(columns) - 1)
            column = column + 1 if boundary == "&" else 0


@lru_cache(maxsize=4096)
def math_width(tex: str) -> float:
    """The width of a formula in display style."""
    reader = _Reader(tex)
    total = reader.run(False)
    while reader.tokens:
        reader.tokens.pop()
        total += reader.run(False)
    return total


def text_width(text: str) -> float:
    """The width of plain text. A character outside the fonts prints as its code point."""
    return sum(
        46.0
        if ord(character) > 0x17F
        else 10.3
        if character in "MW%@"
        else 8.4
        if character in "mw&#+=<>" or character.isupper()
        else 5.2
        for character in text
    )
