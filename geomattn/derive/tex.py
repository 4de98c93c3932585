"""A derivation as LaTeX: a whole document, or a fragment for another one."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence

from geomattn.derive.document_parts import Prose, Step, Table
from geomattn.derive.layout import Layout, Row, aligned_lines, rows_width
from geomattn.derive.tex_widths import math_width, text_width
from geomattn.typeset import escape_text

DOCUMENT_WIDTH = 455.0  # A4, less the margins below
FRAGMENT_WIDTH = 345.0  # the article class at 10 pt

_PREAMBLE = r"""\documentclass[10pt,a4paper]{article}
\usepackage[T1]{fontenc}
\usepackage{lmodern,amsmath,amssymb,graphicx}
\usepackage[margin=2.5cm]{geometry}
\begin{document}"""
_LINES_PER_TABLE = 30  # a tabular cannot break across pages
_LINES_UNBROKEN = 9  # nor can an aligned inside a gather
_COLUMN_GAP = 12.0
_LONGEST_WORD = 12


def render(title: str, steps: Sequence[Step], layout: Layout, *, fragment: bool) -> str:
    """The text of a ``.tex`` file."""
    if fragment:
        blocks = ["% Written by geomattn. Needs amsmath, amssymb and graphicx."]
        blocks += [rf"\subsection*{{\raggedright {_text(title)}}}"] if title else []
    else:
        blocks = ["% Written by geomattn.\n" + _PREAMBLE]
        blocks += [rf"\begin{{center}}\Large\bfseries {_text(title)}\end{{center}}"] if title else []
    blocks.append(r"\begingroup\sloppy\allowdisplaybreaks")
    section = 0
    for step in steps:
        section += bool(step.heading)
        blocks.append(_step(step, section, layout))
    # An empty document would give no page, which TeX reports as a failure.
    ending = "" if fragment else ("\n" if steps else "\\null\n") + r"\end{document}"
    return "\n\n".join([*blocks, r"\par\endgroup" + ending]) + "\n"


def _step(step: Step, section: int, layout: Layout) -> str:
    stop = "" if step.heading.endswith((".", "?", "!")) else "."
    opening = (
        r"\medskip\noindent" + rf"\textbf{{{section}. {_text(step.heading)}{stop}}}\hskip 1em "
        if step.heading
        else r"\smallskip\noindent "
    )
    lines = [opening + _prose(step.sentence, layout)]
    if line := layout.one_line(step):
        lines.append(_environment("gather*", [line]))
    else:
        if step.formula:
            formulas = [_fitted(line, layout.width) for line in layout.formula_lines(step.formula)]
            lines.append(_environment("gather*", formulas))
        if step.formula and step.equations and step.link:
            lines.append(_prose(step.link, layout))
        lines += _displays(layout.blocks(step.equations), layout.width)
    if step.table:
        lines.append(_table(step.table, layout))
    return "\n".join(lines)


def _environment(name: str, lines: Sequence[str], between: str = "") -> str:
    # After a line break, TeX would take a bracket or a star for an option.
    body = f" \\\\{between}\n".join("{}" + line if line.startswith(("[", "*")) else line for line in lines)
    return f"\\begin{{{name}}}\n{body}\n\\end{{{name}}}"


def _displays(blocks: Sequence[list[Row]], width: float) -> list[str]:
    displays = []
    for is_long, run in itertools.groupby(blocks, lambda rows: len(rows) > _LINES_UNBROKEN):
        bodies = [aligned_lines(_narrowed(rows, width)) for rows in run]
        if is_long:
            displays += [_environment("align*", body) for body in bodies]
        else:
            displays.append(_environment("gather*", [_environment("aligned", x) for x in bodies], "[3pt]"))
    return displays


def _text(text: str, longest: int = 2 * _LONGEST_WORD) -> str:
    """Escaped text in which a line may end inside a word that is too long for one."""
    words = []
    for word in re.split(r"( +)", text):
        if text_width(word) > 5.2 * longest:
            words.append(
                r"\allowbreak{}".join(map(escape_text, re.findall(r".[\u0300-\u036f]*", word, re.DOTALL)))
            )
        else:
            words.append(escape_text(word))
    return "".join(words)


def _prose(parts: Prose, layout: Layout, width: float | None = None) -> str:
    limit = width or layout.width / 2
    texts = []
    for is_text, run in itertools.groupby(parts, lambda part: isinstance(part, str)):
        if is_text:
            texts += [_text(part, int(limit / 6)) for part in run]
        else:
            pieces = [
                _fitted(x, width or layout.width - 20) for part in run for x in layout.pieces(part, limit)
            ]
            texts.append("$" + r" \allowbreak ".join(pieces) + "$")
    return "".join(texts)


def _fitted(tex: str, width: float) -> str:
    """The last resort, for what cannot be broken: scale it down if TeX finds it too wide."""
    if math_width(tex) <= width:
        return tex
    return (
        rf"\resizebox{{\ifdim\width>{width:.0f}pt {width:.0f}pt\else\width\fi}}{{!}}{{$\displaystyle {tex}$}}"
    )


def _narrowed(rows: list[Row], width: float) -> list[Row]:
    if rows_width(rows) <= width:
        return rows
    room = width - max(math_width(row[0][0]) for row in rows) - 6
    return [[(left, _fitted(right, room)) for left, right in row] for row in rows]


def _cell_width(cell: Prose, layout: Layout) -> float:
    return sum(text_width(part) if isinstance(part, str) else math_width(layout.latex(part)) for part in cell)


def _column_widths(table: Table, layout: Layout) -> list[float | None]:
    """For each column ``None`` if it can keep its natural width, or else the width to wrap it to."""
    natural = [max(_cell_width(cell, layout) for cell in column) for column in zip(table.header, *table.rows)]
    room = layout.width - _COLUMN_GAP * len(natural)
    widths: list[float | None] = [None] * len(natural)
    for done, column in enumerate(sorted(range(len(natural)), key=natural.__getitem__)):
        share = room / (len(natural) - done)
        if natural[column] > share:
            widths[column] = max(share, 60.0)
        room -= min(natural[column], share)
    return widths


def _table(table: Table, layout: Layout) -> str:
    widths = _column_widths(table, layout)

    def row(cells: Sequence[Prose]) -> str:
        texts = [
            _prose(cell, layout)
            if width is None
            else rf"\parbox[t]{{{width:.0f}pt}}{{\raggedright {_prose(cell, layout, width - 1)}\strut}}"
            for cell, width in zip(cells, widths)
        ]
        return " & ".join(texts) + r" \\"

    def height(cells: Sequence[Prose]) -> float:
        return max(
            1 + _cell_width(cell, layout) // width if width else 1 for cell, width in zip(cells, widths)
        )

    pages: list[list[str]] = [[]]
    used = height(table.header)
    for cells in table.rows:
        if pages[-1] and used + height(cells) > _LINES_PER_TABLE:
            pages.append([])
            used = height(table.header)
        pages[-1].append(row(cells))
        used += height(cells)
    blocks = []
    for body in pages:
        lines = [rf"\begin{{tabular}}{{{'l' * len(widths)}}}", r"\hline", row(table.header), r"\hline", *body]
        tabular = "\n".join([*lines, r"\hline", r"\end{tabular}"])
        if any(widths):
            tabular = rf"\resizebox{{\ifdim\width>\linewidth\linewidth\else\width\fi}}{{!}}{{{tabular}}}"
        # As a display, a table stays on the page of the sentence before it.
        blocks.append(_environment("gather*", [rf"\mbox{{\renewcommand{{\arraystretch}}{{1.3}}{tabular}}}"]))
    return "\n".join(blocks)
