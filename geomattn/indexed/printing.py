"""A line of index notation in LaTeX, and in plain text that `prove_identity` reads back."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

import sympy
from sympy.matrices.expressions.matexpr import MatrixElement
from sympy.printing.str import StrPrinter

from geomattn.indexed.formula import Line
from geomattn.indexed.letters import Name
from geomattn.typeset import Printer, name_latex

# About how many characters of a formula fit on a row.
_WIDTH = 80


def _in_reading_order(factors: Iterable[sympy.Expr], names: Mapping[str, Name]) -> list[sympy.Expr]:
    """Scalars, then weights and gates, other arrays by their indices, long brackets, and sums last."""

    def place(factor: sympy.Expr) -> tuple[object, ...]:
        base, arrays = factor.as_base_exp()[0], factor.atoms(sympy.Indexed)
        indices = max(([*map(str, x.indices)] for x in arrays), key=lambda x: (len(x), x), default=[])
        is_long = base.is_Add and (len(arrays) > 2 or factor.has(sympy.Sum))
        kind = min((names[x.base.name].place for x in arrays if x.base.name in names), default=1)
        kind = (
            4
            if isinstance(base, sympy.Sum)
            else 3
            if is_long
            else kind
            if indices or factor.has(sympy.KroneckerDelta, MatrixElement)
            else -1
        )
        return kind, base.is_Add, indices, len(factor.atoms()), factor.sort_key()

    return sorted(factors, key=place)


def _fraction(
    product: sympy.Expr, names: Mapping[str, Name]
) -> tuple[str, list[sympy.Expr], list[sympy.Expr]]:
    """The sign, and the factors above and below the line."""
    number, rest = product.as_coeff_Mul(rational=True)
    factors = _in_reading_order(sympy.Mul.make_args(rest), names)
    below = [x for x in factors if x.is_Pow and x.exp.is_negative]
    top = [sympy.Integer(abs(number.p))] * (abs(number.p) != 1) + [x for x in factors if x not in below]
    return (
        "-" * (number.p < 0),
        top,
        [sympy.Integer(number.q)] * (number.q != 1) + [x.base**-x.exp for x in below],
    )


def _in_term_order(terms: sympy.Expr) -> list[sympy.Expr]:
    """Positive terms first, and among them the short ones."""
    return sorted(
        terms.args, key=lambda x: (x.as_coeff_Mul()[0].is_negative, len(x.atoms(sympy.Indexed)), x.sort_key())
    )


class _Text(StrPrinter):
    def __init__(self, names: Mapping[str, Name]) -> None:
        super().__init__()
        self._names = names

    def _as_ordered_terms(self, expr: sympy.Expr, order: object = None) -> list[sympy.Expr]:
        return _in_term_order(expr)

    def _print_Mul(self, expr: sympy.Expr) -> str:
        sign, *parts = _fraction(expr, self._names)
        top, bottom = (
            [f"({self._print(x)})" if x.is_Add else self._print(x) for x in part] for part in parts
        )
        below = f"/({'*'.join(bottom)})" if bottom[1:] else "".join(f"/{x}" for x in bottom)
        return f"{sign}{'*'.join(top) or 1}{below}"

    def _print_KroneckerDelta(self, expr: sympy.Expr) -> str:
        return f"delta[{self.stringify(expr.args, ', ')}]"

    def _print_MatrixElement(self, expr: sympy.Expr) -> str:
        return f"inverse({expr.parent.arg.name})[{self.stringify(expr.args[1:], ', ')}]"

    def _print_Sum(self, expr: sympy.Sum) -> str:
        names = [index.name for index in expr.variables]
        indices = "".join(names) if all(len(name) == 1 for name in names) else f"{{{','.join(names)}}}"
        return f"sum_{indices}({self._print(expr.function)})"

    def _print_Piecewise(self, expr: sympy.Piecewise) -> str:
        *cases, (last, _) = expr.args
        return (
            "".join(f"{self._print(x)} if {self._print(where)}, " for x, where in cases)
            + f"else {self._print(last)}"
        )

    def _print_Sigmoid(self, expr: sympy.Expr) -> str:
        return f"sigmoid({self._print(expr.args[0])})"

    def _print_Heaviside(self, expr: sympy.Expr) -> str:
        return f"step({self._print(expr.args[0])})"


class IndexPrinter(Printer):
    """LaTeX for the expressions of a formula for all sizes, whose ``names`` it knows."""

    def __init__(self, names: Mapping[str, Name]) -> None:
        super().__init__()
        self._names = names

    def _as_ordered_terms(self, expr: sympy.Expr, order: object = None) -> list[sympy.Expr]:
        return _in_term_order(expr)

    def _indices(self, indices: Iterable[sympy.Expr]) -> str:
        indices = list(indices)
        return (" " if all(index.is_Symbol for index in indices) else ", ").join(map(self._print, indices))

    def _named(self, text: str, indices: tuple[sympy.Expr, ...]) -> str:
        _, letter, above, upper, _ = self._names.get(text) or Name(text, name_latex(text))
        if upper and indices:
            letter = f"{{{letter}^{{{above}}}}}" if above else letter
            lower = f"{{}}_{{{self._indices(indices[upper:])}}}" if indices[upper:] else ""
            return f"{letter}^{{{self._indices(indices[:upper])}}}{lower}"
        return (
            letter
            + (f"^{{{above}}}" if above else "")
            + (f"_{{{self._indices(indices)}}}" if indices else "")
        )

    def _print_Symbol(self, expr: sympy.Symbol, style: str = "plain") -> str:
        if expr.name in self._names and not expr.is_integer:
            return self._named(expr.name, ())
        stem = expr.name.rstrip("'")
        return name_latex(stem) + "'" * (len(expr.name) - len(stem))

    def _print_IndexedBase(self, expr: sympy.IndexedBase) -> str:
        return self._named(expr.name, ())

    def _print_Indexed(self, expr: sympy.Indexed) -> str:
        return self._named(expr.base.name, expr.indices)

    def _print_KroneckerDelta(self, expr: sympy.Expr, exp: object = None) -> str:
        return rf"\delta_{{{self._indices(expr.args)}}}"

    def _print_MatrixElement(self, expr: sympy.Expr) -> str:
        return f"({{{self._named(expr.parent.arg.name, ())}}}^{{-1}})_{{{self._indices(expr.args[1:])}}}"

    def _print_Heaviside(self, expr: sympy.Expr, exp: object = None) -> str:
        return rf"\left[{self._print(expr.args[0])} > 0\right]"

    def _print_exp(self, expr: sympy.Expr, exp: object = None) -> str:
        return rf"\exp\left({self._print(expr.args[0])}\right)"

    def _print_Pow(self, expr: sympy.Pow) -> str:
        if expr.exp.is_negative:
            return self._print_Mul(expr)
        base = self._print(expr.base)
        if expr.exp is sympy.S.Half:
            return rf"\sqrt{{{base}}}"
        is_bare = isinstance(expr.base, sympy.Indexed | sympy.Symbol | sympy.Integer) and "^" not in base
        return (base if is_bare else rf"\left({base}\right)") + f"^{{{expr.exp}}}"

    def _print_Sum(self, expr: sympy.Sum) -> str:
        return rf"\sum_{{{', '.join(map(self._print, expr.variables))}}} {self.factors([expr.function])}"

    def factors(self, factors: list[sympy.Expr]) -> str:
        """A sum is bracketed too, unless it comes last."""
        brackets = [x.is_Add or x.could_extract_minus_sign() for x in factors]
        return r" \, ".join(
            rf"\left({self._print(x)}\right)"
            if needs or (isinstance(x, sympy.Sum) and x != factors[-1])
            else self._print(x)
            for x, needs in zip(factors, brackets)
        )

    def _print_Mul(self, expr: sympy.Expr) -> str:
        sign, top, bottom = _fraction(expr, self._names)
        if not bottom:
            return f"{sign}{' ' * bool(sign)}{self.factors(top)}"
        # Only scalars stand over the line, unless the arrays are few and others stand under it.
        is_small = len(top) < 4 and not any(x.is_Add or x.has(sympy.Sum) for x in top)
        is_whole = any(x.has(sympy.Sum) or (is_small and not x.is_Atom) for x in bottom)
        above = [x for x in top if is_whole or not x.has(sympy.Indexed, sympy.KroneckerDelta, MatrixElement)]
        after = [x for x in top if x not in above]
        parts = (self._print(x[0]) if len(x) == 1 else self.factors(x) or "1" for x in (above, bottom))
        return (
            f"{sign}{' ' * bool(sign)}"
            + (r"\frac{{{}}}{{{}}} ".format(*parts) + self.factors(after)).rstrip()
        )

    def rows(self, expr: sympy.Expr) -> list[str]:
        """Broken between the terms of its longest sum, where one row is too short."""
        whole = self.doprint(expr)
        if _length(whole) <= _WIDTH:
            return [whole]
        if isinstance(expr, sympy.Sum):
            return self._after(rf"\sum_{{{', '.join(map(self._print, expr.variables))}}}", expr.function)
        if expr.is_Mul:
            longest = max(expr.args, key=lambda x: _length(self.doprint(x)))
            front = sympy.Mul(*(x for x in expr.args if x != longest))
            if (longest.is_Add or isinstance(longest, sympy.Sum)) and not front.has(sympy.Sum):
                return self._after(
                    "-" if front == -1 else self.factors([front]) if front.is_Add else self.doprint(front),
                    longest,
                )
        if not expr.is_Add:
            return [whole]
        rows = [""]
        for term in _in_term_order(expr):
            first, *others = self.rows(term)
            first = first if first.startswith("-") or not rows[0] else f"+ {first}"
            if rows[-1] and _length(rows[-1] + first) > _WIDTH:
                rows.append("")
            rows[-1:] = [f"{rows[-1]} {first}".strip(), *others]
        return rows

    def _after(self, front: str, expr: sympy.Expr) -> list[str]:
        rows = self.rows(expr)
        if expr.is_Add or expr.could_extract_minus_sign():
            rows[0] = rf"\Big[{rows[0]}"
            rows[-1] += r"\Big]"
        return [f"{front} {rows[0]}", *rows[1:]]


def _length(source: str) -> int:
    return len(re.sub(r"\\[A-Za-z]+", "x", re.sub(r"\\(?:left|right|Big|bar|mathrm|,)|[{}_^ ]", "", source)))


def latex(line: Line, names: Mapping[str, Name]) -> str:
    printer = IndexPrinter(names)
    left, right = line
    rows = printer.rows(right) if isinstance(right, sympy.Expr) else [printer.doprint(right)]
    return f"{printer.doprint(left)} &= " + " \\\\\n&\\quad ".join(rows)


def text(line: Line, names: Mapping[str, Name]) -> str:
    return " = ".join(map(_Text(names).doprint, line))
