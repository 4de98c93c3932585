"""A derivation as Markdown, for GitHub or for a notebook."""

from __future__ import annotations

import html
import re
from collections.abc import Sequence

from geomattn.derive.layout import Layout
from geomattn.derive.steps import Prose, Step

WIDTH = 440.0


def render(title: str, steps: Sequence[Step], layout: Layout, *, notebook: bool = False) -> str:
    """The text of a ``.md`` file.

    GitHub applies Markdown's escapes inside plain dollar signs, so there the mathematics is fenced as code.
    Notebooks know only the dollar signs.
    """
    inline, display = ("${}$", "$$\n{}\n$$") if notebook else ("$`{}`$", "```math\n{}\n```")

    def prose(parts: Prose) -> str:
        text = "".join(
            _text(part) if isinstance(part, str) else inline.format(_inline(layout.latex(part)))
            for part in parts
        )
        return re.sub(r"^(\d*)([-+.)=])", r"\1\\\2", text.strip())  # or the line would start a list

    blocks = [f"# {_text(title)}"] * bool(title)
    section = 0
    for step in steps:
        if step.heading:
            section += 1
            blocks.append(f"## {section}. {_text(step.heading)}")
        blocks.append(prose(step.sentence))
        if step.formula:
            blocks.append(display.format(_stacked("gathered", layout.formula_lines(step.formula))))
        if step.formula and step.equations:
            blocks.append(prose(step.link))
        if step.equations:
            rows = [
                " & ".join(f"{left} &{right}" for left, right in row) for row in layout.rows(step.equations)
            ]
            blocks.append(display.format(_stacked("aligned", rows)))
        if step.table:
            header, *body = (
                "| " + " | ".join(map(prose, row)) + " |" for row in (step.table.header, *step.table.rows)
            )
            blocks.append("\n".join([header, "|" + "---|" * len(step.table.header), *body]))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _stacked(environment: str, lines: Sequence[str]) -> str:
    body = " \\\\\n".join("{}" + line if line.startswith("[") else line.strip() for line in lines)
    return f"\\begin{{{environment}}}\n{body}\n\\end{{{environment}}}"


def _text(text: str) -> str:
    escaped = re.sub(
        r"([\\`*_\[\]#|~$])", r"\\\1", html.escape(re.sub(r"[\s\x00-\x1f]+", " ", text), quote=False)
    )
    # The element keeps MathJax from pairing two dollar signs.
    return escaped.replace(r"\$", r"<span>\$</span>")


def _inline(tex: str) -> str:
    """Without bars, which would end a table's cell, and angle brackets, which would start a tag."""
    for sign, command in ((r"\|", r"\Vert"), ("|", r"\vert"), ("<", r"\lt"), (">", r"\gt")):
        tex = tex.replace(sign, command + " ")
    return " ".join(tex.split())
