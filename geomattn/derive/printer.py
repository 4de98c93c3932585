"""One expression as LaTeX, the way a derivation writes it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

import sympy
from sympy.core.function import AppliedUndef

from geomattn.derive.document_parts import Label
from geomattn.typeset import Printer, name_latex, verbatim_name

_MOST_MATRIX_COLUMNS = 10  # amsmath's limit


def distinct_names(symbols: Iterable[sympy.Basic]) -> dict[sympy.Basic, str]:
    """Letter-for-letter names for symbols that would otherwise look the same, such as x1 and x_1."""
    lookalikes = defaultdict(list)
    for symbol in symbols:
        if isinstance(symbol, sympy.Symbol) and not isinstance(symbol, Label):
            lookalikes[name_latex(symbol.name)].append(symbol)
    return {
        symbol: verbatim_name(symbol.name)
        for group in lookalikes.values()
        if len({symbol.name for symbol in group}) > 1
        for symbol in group
    }


class DerivationPrinter(Printer):
    """Prints derivatives, decimals and matrices compactly."""

    def doprint(self, expr: sympy.Basic) -> str:
        # A function's name would run into the factor before it.
        return re.sub(
            r"(?<=[\w}] )(\\mathrm\{\w+\}(?:\^\{\d\})?\{?\\left\()", r"\\, \1", super().doprint(expr)
        )

    def ordered_terms(self, expr: sympy.Expr, order: str | None = None) -> list[sympy.Expr]:
        """A sum starts with a positive term if it has one."""
        terms = list(super()._as_ordered_terms(expr, order))
        if expr.getO():  # a series keeps the order of its powers
            return terms
        first = next((term for term in terms if not term.could_extract_minus_sign()), terms[0])
        terms.remove(first)
        return [first, *terms]

    _as_ordered_terms = ordered_terms  # which is what SymPy calls

    def _print_Derivative(self, expr: sympy.Derivative) -> str:
        function = expr.expr
        if isinstance(function, Label):
            name = function.name
        elif isinstance(function, AppliedUndef) and all(argument.is_Symbol for argument in function.args):
            name = name_latex(function.name)
        else:
            return super()._print_Derivative(expr)
        if len(function.args) == 1 and expr.derivative_count in (1, 2, 3):
            return self._primed(function.name, expr.derivative_count, function.args[0])
        orders = [(self._print(x), "" if count == 1 else f"^{{{count}}}") for x, count in expr.variable_count]
        return " ".join([*(rf"\partial_{{{x}}}{power}" for x, power in orders), name])

    def _print_Subs(self, expr: sympy.Subs) -> str:
        slope = expr.expr
        is_slope = isinstance(slope, sympy.Derivative) and isinstance(slope.expr, AppliedUndef)
        if is_slope and slope.expr.args == expr.variables[:1] and slope.derivative_count in (1, 2, 3):
            return self._primed(slope.expr.name, slope.derivative_count, expr.point[0])
        return super()._print_Subs(expr)

    def _primed(self, name: str, count: int, argument: sympy.Expr) -> str:
        return name_latex(name) + "'" * int(count) + rf"{{\left({self._print(argument)}\right)}}"

    def _print_Transpose(self, expr: sympy.Transpose) -> str:
        return super()._print_Transpose(expr).removesuffix("{T}") + r"{\top}"

    def _print_Heaviside(self, expr: sympy.Heaviside, exp: str | None = None) -> str:
        power = f"^{{{exp}}}" if exp else ""
        return rf"\mathrm{{step}}{power}\left({self._print(expr.args[0])}\right)"

    def _print_Identity(self, expr: sympy.Identity) -> str:
        return "I"

    def _print_Float(self, expr: sympy.Float) -> str:
        return super()._print_Float(expr).removesuffix(".0")

    def _print_Tuple(self, expr: sympy.Tuple) -> str:
        return rf"\left({', '.join(map(self._print, expr))}\right)"

    def _print_matrix_contents(self, expr: sympy.MatrixBase) -> str:
        rows = [" & ".join(map(self._print, row)) for row in expr.tolist()]
        # Without the extra space, fractions in neighbouring rows touch.
        body = (r" \\[3pt] " if any(r"\frac" in row for row in rows) else r" \\ ").join(rows)
        if expr.cols > _MOST_MATRIX_COLUMNS:
            return rf"\begin{{array}}{{{'c' * expr.cols}}}{body}\end{{array}}"
        return rf"\begin{{matrix}}{body}\end{{matrix}}"
