"""A derivation as Markdown, for GitHub or for a notebook."""

from __future__ import annotations

import itertools
import re
import warnings
from collections.abc import Sequence

from geomattn.derive.document_parts import Citation, Prose
from geomattn.derive.layout import Layout, aligned_lines
from geomattn.derive.numbering import Numbered, Numbering
from geomattn.typeset import markdown_text

WIDTH = 440.0
# GitHub charges a formula 1, and 1 for each opening brace, and renders no more once a page has spent this.
GITHUB_BUDGET = 2000
_LINES_PER_DISPLAY = 16
_ONE_TOKEN_SCRIPT = re.compile(
    r"(?<!\\)([_^])\{([A-Za-z0-9]|\\(?:alpha|beta|gamma|delta|epsilon|theta|phi|top))\}(?!\w)"
)


def render(
    title: str,
    numbering: Numbering,
    layout: Layout,
    *,
    prefix: str | None = None,
    level: int | None = None,
    notebook: bool = False,
) -> str:
    """The text of a ``.md`` file.

    GitHub applies Markdown's escapes inside plain dollar signs, so there the mathematics is fenced as code.
    Notebooks know only the dollar signs.
    """
    writer, marks = _Writer(layout, numbering, f"{prefix}." if prefix else "", notebook), "#" * (level or 1)
    blocks = [f"{marks} {markdown_text(title)}"] if title else []
    if numbering.proposition:
        sentence, *rest = writer.step(numbering.proposition)
        blocks += [f"**Proposition{markdown_text(f' {prefix}' if prefix else '')}.** {sentence}", *rest]
    section = 0
    for numbered in numbering.steps:
        if heading := numbered.step.heading:
            section += 1
            blocks.append(f"{marks}# {section}. {markdown_text(heading)}")
        blocks += writer.step(numbered)
    if writer.cost > GITHUB_BUDGET and not notebook:
        warnings.warn(
            f"GitHub will not render the last formulas of {title!r}: they have {writer.cost} braces and "
            f"formulas, and it stops at {GITHUB_BUDGET}. Split the steps over two files, or save a PDF.",
            stacklevel=3,
        )
    return "\n\n".join(filter(None, blocks)) + "\n"


class _Writer:
    def __init__(self, layout: Layout, numbering: Numbering, prefix: str, notebook: bool) -> None:
        self.layout, self.numbering, self.prefix, self.cost = layout, numbering, prefix, 0
        self._inline, self._display = ("${}$", "$$\n{}\n$$") if notebook else ("$`{}`$", "```math\n{}\n```")

    def number(self, label: str) -> str:
        return f"({self.prefix}{self.numbering.numbers[label]})"

    def step(self, numbered: Numbered) -> list[str]:
        step = numbered.step
        blocks = [self.prose(step.sentence)]
        if step.formula:
            blocks.append(self.display("gathered", self.layout.formula_lines(step.formula), numbered.formula))
        if step.formula and step.printed:
            blocks.append(self.prose(step.link))
        pages = [
            lines[start : start + _LINES_PER_DISPLAY]
            for lines in map(aligned_lines, self.layout.blocks(step.printed))
            for start in range(0, len(lines), _LINES_PER_DISPLAY)
        ]
        blocks += [self.display("aligned", x, numbered.equations if x is pages[-1] else "") for x in pages]
        if step.table:
            rows = (step.table.header, *step.table.rows)
            header, *body = ("| " + " | ".join(map(self.prose, row)) + " |" for row in rows)
            blocks.append("\n".join([header, "|" + "---|" * len(step.table.header), *body]))
        return blocks

    def prose(self, parts: Prose) -> str:
        text = ""
        parts = tuple(self.numbering.cited(x, self.number) if isinstance(x, Citation) else x for x in parts)
        for is_text, run in itertools.groupby(parts, lambda part: isinstance(part, str)):
            if is_text:
                text += markdown_text("".join(run))
            else:
                # GitHub opens a formula only after a space or a bracket. A bar would end a table's cell.
                tex = " ".join(map(self.layout.latex, run)).replace(r"\|", r"\Vert ").replace("|", r"\vert ")
                text += "" if text[-1:] in " (" else " "
                text += self._inline.format(" ".join(self._math(tex).split()))
        return re.sub(r"^(\d*)([-+.)=])", r"\1\\\2", text.strip())  # or the line would start a list

    def display(self, environment: str, lines: Sequence[str], label: str) -> str:
        body = " \\\\\n".join("{}" + line if line.startswith("[") else line for line in lines)
        if lines[1:] or environment != "gathered":
            body = f"\\begin{{{environment}}}\n{body}\n\\end{{{environment}}}"
        # A \tag would do, but on GitHub some browsers then set the formula one sign to a line.
        number = label and self.number(label)
        number = rf"\text{{{number}}}".replace("_", r"}\_\text{") if self.prefix and label else number
        return self._display.format(self._math(body + (number and rf" \qquad {number}")))

    def _math(self, tex: str) -> str:
        """Without needless braces, a macro that GitHub refuses, or an angle bracket to start a tag."""
        tex = re.sub(r"\\operatorname\*?\{([^{}]*)\}", r"\\mathop{\\mathrm{\1}}\\nolimits ", tex)
        tex = re.sub(r"> ?", r"\\gt ", re.sub(r"< ?", r"\\lt ", _ONE_TOKEN_SCRIPT.sub(r"\1\2", tex)))
        self.cost += 1 + tex.count("{")
        return tex
