"""A derivation as LaTeX: a whole document, or a fragment for another one."""

from __future__ import annotations

import itertools
import re
import zlib
from collections.abc import Sequence
from typing import cast

from geomattn.derive.document_parts import Citation, Prose, Table
from geomattn.derive.layout import Layout, Row, aligned_lines, rows_width
from geomattn.derive.numbering import Numbered, Numbering, slug
from geomattn.derive.tex_widths import math_width, text_width
from geomattn.typeset import escape_text

DOCUMENT_WIDTH = 455.0  # A4, less the margins below
FRAGMENT_WIDTH = 345.0  # the article class at 10 pt

_PREAMBLE = r"""\documentclass[10pt,a4paper]{article}
\usepackage[T1]{fontenc}
\usepackage{lmodern,amsmath,amssymb,graphicx}
\usepackage[margin=2.5cm]{geometry}
\begin{document}"""
_NEEDS = " Needs amsmath, amssymb and graphicx."
# The paper's own environment if it has one, so that its propositions are numbered together.
_PROPOSITION = r"\ifcsname proposition\endcsname\else\newtheorem{proposition}{Proposition}\fi"
_HEADINGS = dict(enumerate(("section", "subsection", "subsubsection", "paragraph", "subparagraph"), 1))
_PREFIX = "\0"  # no text holds it once it is escaped
_NUMBER_WIDTH = 16.0  # the widths of formulas err on the wide side by about as much again
_LINES_PER_TABLE = 30  # a tabular cannot break across pages
_LINES_UNBROKEN = 9  # nor can an aligned inside a gather
_COLUMN_GAP = 12.0
_LONGEST_WORD = 12


def render(
    title: str, numbering: Numbering, layout: Layout, *, fragment: bool, prefix: str | None, level: int | None
) -> str:
    """The text of a ``.tex`` file. ``level`` is that of the title, and None gives run-in headings."""
    blocks = ["% Written by geomattn." + (_NEEDS if fragment else f"\n{_PREAMBLE}")]
    if title and level:
        blocks.append(rf"\{_HEADINGS[level]}{{{_text(title)}}}{_label('sec')}")
    elif title and fragment:
        blocks.append(rf"\subsection*{{\raggedright {_text(title)}}}")
    elif title:
        blocks.append(rf"\begin{{center}}\Large\bfseries {_text(title)}\end{{center}}")
    blocks.append(r"\begingroup\sloppy\allowdisplaybreaks\setlength{\jot}{4pt}")
    if numbering.proposition:
        opening = rf"\begin{{proposition}}{_label('prop')}"
        body = _step(numbering.proposition, numbering, layout)
        blocks.append("\n".join([_PROPOSITION, opening, body, r"\end{proposition}"]))
    sections: list[str] = []
    for numbered in numbering.steps:
        opening, heading = r"\smallskip\noindent ", numbered.step.heading
        stop = "" if heading.endswith((".", "?", "!")) or (level or 3) < 3 else "."
        if heading and level:
            label = "" if numbered.section in sections else _label(f"sec:{numbered.section}")
            opening = rf"\{_HEADINGS[level + 1]}{{{_text(heading)}{stop}}}{label}" + "\n"
        elif heading:
            opening = rf"\medskip\noindent\textbf{{{len(sections) + 1}. {_text(heading)}{stop}}}\hskip 1em "
        sections += [numbered.section] if heading else []
        if body := _step(numbered, numbering, layout):
            blocks.append(opening + body)
        elif heading:
            blocks.append(opening)
    # An empty document would give no page, which TeX reports as a failure.
    ending = "" if fragment else ("\n" if numbering.steps else "\\null\n") + r"\end{document}"
    text = "\n\n".join([*blocks, r"\par\endgroup" + ending]) + "\n"
    if prefix is None:
        # Two fragments with one title must not share their labels.
        prefix = (slug(title) or "geomattn") + (f"-{zlib.crc32(text.encode()):08x}" if fragment else "")
    return text.replace(_PREFIX, prefix)


def _label(name: str, command: str = "label") -> str:
    return rf"\{command}{{{_PREFIX}:{name}}}"


def _step(numbered: Numbered, numbering: Numbering, layout: Layout) -> str:
    def said(parts: Prose) -> str:
        runs = itertools.groupby(parts, lambda part: isinstance(part, Citation))
        return "".join(
            "".join(numbering.cited(cast(Citation, x), lambda y: _label(y, "eqref")) for x in run)
            if is_citation
            else _prose(tuple(run), layout)
            for is_citation, run in runs
        ).replace(r" \eqref", r"~\eqref")

    step, narrow = numbered.step, layout.narrowed(_NUMBER_WIDTH)
    lines = [said(step.sentence)]
    if step.formula:
        formulas = [_fitted(line, narrow.width) for line in narrow.formula_lines(step.formula)]
        lines.append(_environment("gather", formulas, label=numbered.formula))
    if step.formula and step.printed:
        lines.append(said(step.link))
    lines += _displays(narrow.blocks(step.printed), narrow.width, numbered.equations)
    if step.table:
        lines.append(_table(step.table, layout))
    return "\n".join(filter(None, lines))


def _environment(name: str, lines: Sequence[str], between: str = "", label: str = "") -> str:
    """With a ``label`` the last line has a number. Without one, ``gather`` and ``align`` have none."""
    # After a line break, TeX would take a bracket or a star for an option.
    lines = ["{}" + line if line.startswith(("[", "*")) else line for line in lines]
    if label:
        lines = [*(rf"{line} \notag" for line in lines[:-1]), f"{lines[-1]} {_label(label)}"]
    elif name != "aligned":
        name += "*"
    body = f" \\\\{between}\n".join(lines)
    return f"\\begin{{{name}}}\n{body}\n\\end{{{name}}}"


def _height(rows: Sequence[Row]) -> int:
    """In lines, of which a matrix takes one for each row."""
    return sum(1 + max(right.count("\\\\") for _, right in row) for row in rows)


def _displays(blocks: Sequence[list[Row]], width: float, label: str) -> list[str]:
    displays: list[tuple[str, list[str], str]] = []
    for is_long, run in itertools.groupby(blocks, lambda rows: _height(rows) > _LINES_UNBROKEN):
        bodies = [aligned_lines(_narrowed(rows, width)) for rows in run]
        if is_long:
            displays += [("align", body, "") for body in bodies]
        else:
            displays.append(("gather", [_environment("aligned", x) for x in bodies], "[3pt]"))
    return [_environment(*x, label if x is displays[-1] else "") for x in displays]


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
        blocks.append(_environment("gather", [rf"\mbox{{\renewcommand{{\arraystretch}}{{1.3}}{tabular}}}"]))
    return "\n".join(blocks)
