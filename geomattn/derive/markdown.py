"""A derivation as Markdown, for GitHub or for a notebook."""

from __future__ import annotations

import html
import itertools
import re
import warnings
from collections.abc import Sequence

from geomattn.derive.document_parts import Prose, Step
from geomattn.derive.layout import Layout, aligned_lines

WIDTH = 440.0
# GitHub charges a formula 1, and 1 for each opening brace, and renders no more once a page has spent this.
GITHUB_BUDGET = 2000
_LINES_PER_DISPLAY = 16
_ONE_TOKEN_SCRIPT = re.compile(
    r"(?<!\\)([_^])\{([A-Za-z0-9]|\\(?:alpha|beta|gamma|delta|epsilon|theta|phi|top))\}(?!\w)"
)


def render(title: str, steps: Sequence[Step], layout: Layout, *, notebook: bool = False) -> str:
    """The text of a ``.md`` file.

    GitHub applies Markdown's escapes inside plain dollar signs, so there the mathematics is fenced as code.
    Notebooks know only the dollar signs.
    """
    writer = _Writer(layout, notebook)
    blocks = [f"# {_text(title)}"] if title else []
    section = 0
    for step in steps:
        if step.heading:
            section += 1
            blocks.append(f"## {section}. {_text(step.heading)}")
        blocks += writer.step(step)
    if writer.cost > GITHUB_BUDGET and not notebook:
        warnings.warn(
            f"GitHub will not render the last formulas of {title!r}: they have {writer.cost} braces and "
            f"formulas, and it stops at {GITHUB_BUDGET}. Split the steps over two files, or save a PDF.",
            stacklevel=3,
        )
    return "\n\n".join(filter(None, blocks)) + "\n"


class _Writer:
    def __init__(self, layout: Layout, notebook: bool) -> None:
        self.layout, self.cost = layout, 0
        self._inline, self._display = ("${}$", "$$\n{}\n$$") if notebook else ("$`{}`$", "```math\n{}\n```")

    def step(self, step: Step) -> list[str]:
        blocks = [self.prose(step.sentence)]
        if line := self.layout.one_line(step):
            blocks.append(self.display("gathered", [line]))
        else:
            if step.formula:
                blocks.append(self.display("gathered", self.layout.formula_lines(step.formula)))
            if step.formula and step.equations:
                blocks.append(self.prose(step.link))
            for lines in map(aligned_lines, self.layout.blocks(step.equations)):
                starts = range(0, len(lines), _LINES_PER_DISPLAY)
                blocks += [self.display("aligned", lines[i : i + _LINES_PER_DISPLAY]) for i in starts]
        if step.table:
            rows = (step.table.header, *step.table.rows)
            header, *body = ("| " + " | ".join(map(self.prose, row)) + " |" for row in rows)
            blocks.append("\n".join([header, "|" + "---|" * len(step.table.header), *body]))
        return blocks

    def prose(self, parts: Prose) -> str:
        text = ""
        for is_text, run in itertools.groupby(parts, lambda part: isinstance(part, str)):
            if is_text:
                text += _text("".join(run))
            else:
                # GitHub opens a formula only after a space or a bracket. A bar would end a table's cell.
                tex = " ".join(map(self.layout.latex, run)).replace(r"\|", r"\Vert ").replace("|", r"\vert ")
                text += "" if text[-1:] in " (" else " "
                text += self._inline.format(" ".join(self._math(tex).split()))
        return re.sub(r"^(\d*)([-+.)=])", r"\1\\\2", text.strip())  # or the line would start a list

    def display(self, environment: str, lines: Sequence[str]) -> str:
        if len(lines) == 1 and environment == "gathered":
            return self._display.format(self._math(lines[0]))
        body = " \\\\\n".join("{}" + line if line.startswith("[") else line for line in lines)
        return self._display.format(self._math(f"\\begin{{{environment}}}\n{body}\n\\end{{{environment}}}"))

    def _math(self, tex: str) -> str:
        """Without needless braces, a macro that GitHub refuses, or an angle bracket to start a tag."""
        tex = re.sub(r"\\operatorname\*?\{([^{}]*)\}", r"\\mathop{\\mathrm{\1}}\\nolimits ", tex)
        tex = re.sub(r"> ?", r"\\gt ", re.sub(r"< ?", r"\\lt ", _ONE_TOKEN_SCRIPT.sub(r"\1\2", tex)))
        self.cost += 1 + tex.count("{")
        return tex


def _text(text: str) -> str:
    escaped = re.sub(
        r"([\\`*_\[\]#|~$])",
        r"\\\1",
        html.escape(re.sub(r"[\s\x00-\x1f\ud800-\udfff]+", " ", text), quote=False),
    )
    # The element keeps MathJax from pairing two dollar signs.
    return escaped.replace(r"\$", r"<span>\$</span>")
