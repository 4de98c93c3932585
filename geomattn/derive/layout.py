"""Breaking equations into lines and packing short ones into rows, for every output format alike."""

from __future__ import annotations

import copy
import itertools
import re
from collections.abc import Iterable, Sequence

import sympy

from geomattn.derive.document_parts import RELATIONS, Equation, Label, rounded
from geomattn.derive.formula_breaks import broken, pieces, side_by_side
from geomattn.derive.index_equation import IndexEquation, Typeset
from geomattn.derive.printer import DerivationPrinter, distinct_names
from geomattn.derive.tex_widths import math_width

_GAP = 24.0
_MOST_ACROSS = 4

_MOST_MATRIX_ROWS = 24  # a matrix cannot break across pages
_INDENT = r"\quad "

# A row of an aligned display: pairs of what goes before and after the alignment point.
Row = list[tuple[str, str]]


class Layout:
    """Sets mathematics to a line ``width`` in points, given all the symbols that will appear."""

    def __init__(self, width: float, symbols: Iterable[sympy.Basic] = ()) -> None:
        self.width = width
        self._printer = DerivationPrinter({"symbol_names": distinct_names(symbols)})

    def narrowed(self, margin: float) -> Layout:
        """The same for a shorter line."""
        layout = copy.copy(self)
        layout.width -= margin
        return layout

    def latex(self, expr: sympy.Basic) -> str:
        """``expr`` on one line."""
        return self._printer.doprint(expr)

    def pieces(self, expr: sympy.Basic, limit: float) -> list[str]:
        """LaTeX for ``expr`` in pieces, within ``limit`` if they can be. A line may end after any piece."""
        whole = self.latex(expr)
        if isinstance(expr, Typeset):
            return pieces(whole, limit - 10, whole_factors=True)
        if math_width(whole) <= limit or (expr.is_Atom and not expr.is_Rational):
            return [whole]
        inner = max(limit - 16, 60)
        if isinstance(expr, sympy.MatrixBase):
            rows = [self._listed(row, inner) for row in expr.tolist()]
            return _bracketed(_joined([_bracketed(row, "[", "]") for row in rows]), "[", "]")
        if isinstance(expr, sympy.Tuple):
            return _bracketed(self._listed(expr, inner))
        if isinstance(expr, sympy.MatrixExpr) or not isinstance(expr, sympy.Expr):
            return [whole]
        if expr.is_Integer:
            return [whole]
        if expr.is_Add:
            return self._sum(expr, inner)
        if expr.is_Mul or expr.is_Rational:
            return self._product(expr, inner)
        if expr.is_Pow:
            *start, last = _bracketed(self.pieces(expr.base, inner))
            power = str(expr.exp) if expr.exp.is_Rational else self.latex(expr.exp)
            return [*start, f"{last}^{{{power}}}"]
        return (
            self._call(expr, inner) if isinstance(expr, sympy.Function) and not expr.is_Piecewise else [whole]
        )

    def _listed(self, items: Iterable[sympy.Basic], limit: float) -> list[str]:
        return _joined([self.pieces(item, limit) for item in items])

    def _sum(self, expr: sympy.Expr, limit: float) -> list[str]:
        result: list[str] = []
        for term in self._printer.ordered_terms(expr):
            negative = term.as_coeff_Mul()[0].is_negative
            first, *rest = self._factor(_negated(term) if negative else term, limit)
            result += [("- " if negative else "+ " if result else "") + first, *rest]
        return result

    def _factor(self, expr: sympy.Expr, limit: float) -> list[str]:
        return _bracketed(self.pieces(expr, limit)) if expr.is_Add else self.pieces(expr, limit)

    def _product(self, expr: sympy.Expr, limit: float) -> list[str]:
        above, below, sign = [], [], ""
        for factor in expr.as_ordered_factors() if expr.is_Mul else [expr]:
            if factor.is_Number and factor < 0:
                factor, sign = -factor, "" if sign else "- "
            if factor.is_Rational:
                above += [] if factor.p == 1 else [sympy.Integer(factor.p)]
                below += [] if factor.q == 1 else [sympy.Integer(factor.q)]
            elif factor.is_Pow and factor.exp.is_Rational and factor.exp < 0:
                below.append(
                    factor.base if factor.exp == -1 else sympy.Pow(factor.base, -factor.exp, evaluate=False)
                )
            else:
                above.append(factor)
        top, bottom = self._factors(above or [sympy.S.One], limit), self._factors(below, limit)
        divisor = self.latex(sympy.Mul(*below, evaluate=False))
        if below and math_width(divisor) <= limit:
            number = above.pop(0) if above[1:] and above[0].is_Integer else 1
            result = [rf"\frac{{{number}}}{{{divisor}}}", *_times(self._factors(above, limit) or top)]
        elif below:
            first, *rest = bottom if len(below) == 1 else _bracketed(bottom)
            result = [*top, rf"\big/ {first}", *rest]
        else:
            result = top
        return [sign + result[0], *result[1:]]

    def _factors(self, factors: Sequence[sympy.Expr], limit: float) -> list[str]:
        result: list[str] = []
        for factor in factors:
            pieces = self._factor(factor, limit)
            result += _times(pieces) if result else pieces
        return result

    def _call(self, expr: sympy.Function, limit: float) -> list[str]:
        if isinstance(expr, sympy.Abs):
            return _bracketed(self.pieces(expr.args[0], limit), r"\vert ", r"\vert ")
        if isinstance(expr, sympy.exp):
            name, shown = r"\exp", expr.args
        elif isinstance(expr, sympy.Heaviside):
            name, shown = r"\mathrm{step}", expr.args[:1]
        else:
            # Print the function of stand-ins to learn its name, and which arguments go in the brackets.
            stand_ins = [arg if arg.is_Integer else Label("@") for arg in expr.args]
            name, bracket, inside = self.latex(sympy.Expr.__new__(expr.func, *stand_ins)).partition(r"\left(")
            if not bracket or "@" in name:
                return [self.latex(expr)]
            shown = expr.args[-inside.count(",") - 1 :]
        first, *rest = _bracketed(self._listed(shown, limit))
        return [name.removesuffix("{") + first, *rest]

    def lines(self, expr: sympy.Basic, limit: float) -> list[str]:
        """``expr`` broken into lines within ``limit``."""
        lines: list[str] = []
        for piece in self.pieces(expr, limit):
            # Within a line, a bracket or a letter needs no sign of multiplication; a number does.
            joined = re.sub(r"^\\times (?=\\bigl)", "", piece)
            joined = re.sub(r"^\\times(?= \\(?![dt]?frac)[a-z]| [A-Za-z])", r"\\,", joined)
            if lines and math_width(f"{_INDENT}{lines[-1]} {joined}") <= limit:
                lines[-1] += " " + joined
            else:
                lines.append(re.sub(r"^\\,", r"\\times", piece))
        return lines

    def blocks(self, equations: Sequence[Equation]) -> list[list[Row]]:
        """The equations as aligned displays. A kind of name gets its own columns if that saves lines."""
        blocks: list[tuple[list[Equation], list[Row]]] = []
        for _, run in itertools.groupby(equations, lambda equation: kind_of(equation.left)):
            group = list(run)
            rows = self.rows(group)
            if blocks:
                earlier, above = blocks[-1]
                together = self.rows(earlier + group)
                one_column = len(above[0]) == len(rows[0]) == 1
                if len(together) < len(above) + len(rows) + (one_column or len(rows[0]) == len(above[0])):
                    blocks[-1] = earlier + group, together
                    continue
            blocks.append((group, rows))
        for _, rows in blocks[:-1]:
            left, right = rows[-1][-1]
            rows[-1][-1] = left, right.removesuffix(".") + ","
        return [rows for _, rows in blocks]

    def rows(self, equations: Sequence[Equation]) -> list[Row]:
        """The equations as rows of one aligned display, several across if all are short."""
        sides = [side for equation in equations for side in self._sides(equation)]
        cells = [(self.latex(left), f"{sign} {self.latex(right)}{tail}") for left, sign, right, tail in sides]
        marks = [","] * (len(cells) - 1) + ["."]
        punctuated = [(left, right + mark) for (left, right), mark in zip(cells, marks)]
        for across in range(min(_MOST_ACROSS, len(cells)), 1, -1):
            # The fewest columns that take no more rows: 4 equations go 2 + 2, not 3 + 1.
            across = -(-len(cells) // -(-len(cells) // across))
            grid = [punctuated[start : start + across] for start in range(0, len(cells), across)]
            if rows_width(grid) <= self.width:
                return grid
        margin = max((w for left, _ in cells if (w := math_width(left)) <= self.width / 3), default=0.0)
        limit = self.width - margin - 30
        rows: list[Row] = []
        for (left, sign, right, tail), (name, _), mark in zip(sides, cells, marks):
            if math_width(name) > margin:
                rows += [[("", line)] for line in self.lines(left, limit)]
                name = ""
            first, *rest = self.lines(right, limit)
            lines = [f"{sign} {first}", *(_INDENT + "{}" + line for line in rest)]
            if math_width(lines[-1] + tail) > limit + 14 and tail:
                lines.append("")
            lines[-1] += tail + mark
            rows += [[(name if number == 0 else "", line)] for number, line in enumerate(lines)]
        return rows

    def _sides(self, equation: Equation) -> list[tuple[sympy.Basic, str, sympy.Basic, str]]:
        """Left side, relation, right side and decimal value; entry by entry for a matrix that is too wide."""
        if isinstance(equation, IndexEquation):
            label, meaning = equation.typeset()
            return [(label, "=", meaning, "")]
        left, sign, right = equation.left, RELATIONS[equation.relation], equation.right
        name = self.latex(left)
        wide = isinstance(right, sympy.MatrixBase) and (
            right.rows > _MOST_MATRIX_ROWS or math_width(name + self.latex(right)) > self.width - 40
        )
        if wide and math_width(name) < self.width / 4 and equation.relation != "!=":
            name = name if left.is_Symbol and "_" not in name else rf"\left({name}\right)"
            comma = "," if max(right.shape) > 9 else ""
            return [
                (Label(f"{name}_{{{i + 1}{comma}{j + 1}}}"), sign, right[i, j], "")
                for i in range(right.rows)
                for j in range(right.cols)
            ]
        inexact = equation.decimal and right.is_number and not (right.is_Integer or right.is_Float)
        return [(left, sign, right, rf" \approx {self.latex(rounded(right))}" if inexact else "")]

    def formula_lines(self, formulas: Sequence[str]) -> list[str]:
        """General formulas, side by side where they fit."""
        lines: list[str] = []
        room = self.width - 4
        ends = [","] * (len(formulas) - 1) + ["."]
        marked = [tex if tex.endswith((".", ",")) else tex + end for tex, end in zip(formulas, ends)]
        for formula in (part for tex in marked for part in side_by_side(tex, room)):
            if lines and math_width(joined := rf"{lines[-1]} \qquad {formula}") <= room:
                lines[-1] = joined
            else:
                lines.append(broken(formula, room))
        return lines


def kind_of(name: sympy.Basic) -> str:
    """What the names of one tensor or list have in common."""
    return re.sub(r"\^\{[^(].*", "^", name.name.partition("_")[0]) if isinstance(name, Label) else ""


def aligned_lines(rows: Sequence[Row]) -> list[str]:
    """The lines of an ``aligned`` or ``align*`` environment."""
    return [r" \quad & ".join(f"{left} &{right}" for left, right in row).strip() for row in rows]


def rows_width(rows: Sequence[Row]) -> float:
    """The width of an aligned display."""
    across = max(map(len, rows))
    return _GAP * (across - 1) + sum(
        max(math_width(row[column][side]) for row in rows if column < len(row))
        for column in range(across)
        for side in (0, 1)
    )


def _negated(term: sympy.Expr) -> sympy.Expr:
    """``-term``, without spreading a coefficient over a sum."""
    if not term.is_Mul:
        return -term
    coefficient, *rest = term.args
    return sympy.Mul(*([] if coefficient == -1 else [-coefficient]), *rest, evaluate=False)


def _bracketed(pieces: list[str], opening: str = "(", closing: str = ")") -> list[str]:
    r"""Brackets of a fixed size, since ``\left`` and ``\right`` cannot span lines."""
    pieces = [rf"\bigl{opening}{pieces[0]}", *pieces[1:]]
    return [*pieces[:-1], rf"{pieces[-1]}\bigr{closing}"]


def _times(pieces: list[str]) -> list[str]:
    return [rf"\times {pieces[0]}", *pieces[1:]]


def _joined(groups: Sequence[list[str]]) -> list[str]:
    """Groups of pieces with commas between them."""
    return [
        piece + ("," if place == len(group) - 1 and number < len(groups) - 1 else "")
        for number, group in enumerate(groups)
        for place, piece in enumerate(group)
    ]
