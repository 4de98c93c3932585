"""Index notation in which every sum is written, such as ``y_i = Σ_j a_j V_ji``, read into SymPy.

An index that is repeated is not summed, so ``s_i y_i`` is a product entry by entry. Indices are integer
symbols. An operator is a call of an undefined function, whose name no user's name can be.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

import sympy

from geomattn.errors import GeomattnError
from geomattn.parsing.indices import INDEX, MAX_LENGTH, MAX_NESTING, NAME, Scanner, plain_word

# Each takes an expression and then an index, or a name that is not one.
SUM, SOFTMAX, PARTIAL = (sympy.Function(f"<{name}>") for name in ("sum", "softmax", "partial"))
# A function's name as a symbol, and its argument; a matrix's name, and two indices.
CALL, INVERSE = sympy.Function("<call>"), sympy.Function("<inverse>")

MAX_EXPONENT = 64

_OPERATORS = {"Σ": SUM, "∑": SUM, "sum": SUM, "softmax": SOFTMAX, "∂": PARTIAL, "partial": PARTIAL}
_WORD = rf"{NAME}(?:_[A-Za-z0-9]+)*'*"
_CLOSING = {"(": ")", "[": "]", "{": "}"}


class Statement(NamedTuple):
    """``left`` is None without an equals sign."""

    left: sympy.Expr | None
    right: sympy.Expr


def parse_with_sums(text: str, names: Collection[str], functions: Collection[str]) -> Statement:
    """``names`` tell ``W_Q`` from W with an index. A name with a raised index gets a final ``^``.

    >>> parse_with_sums("y_i = 2 s_i x[i]", [], [])
    Statement(left=y[i], right=2*s[i]*x[i])
    """
    if len(text) > MAX_LENGTH:
        raise GeomattnError(f"index notation: got {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    parser = _Parser(text, names, functions)
    sides = [parser.sum(), *([parser.sum()] if parser.take("=") else [])]
    if parser.take(r"\Z") is None:
        parser.expected("a name, '+' or '-'")
    return Statement(sides[0] if sides[1:] else None, sides[-1])


class _Parser(Scanner):
    def __init__(self, text: str, names: Collection[str], functions: Collection[str]) -> None:
        super().__init__(text)
        self.names, self.functions = names, functions
        # The product of the exponents inside the last factor, which bounds the size of its numbers.
        self.degree = 1

    def sum(self) -> sympy.Expr:
        terms, sign = [], self.take("[-+]") or "+"
        while sign:
            terms.append(self.product() * (-1 if sign == "-" else 1))
            sign = self.take("[-+]") or ""
        return sympy.Add(*terms)

    def product(self) -> sympy.Expr:
        factors = [self.required()]
        while True:
            if self.take("/"):
                factors.append(1 / (self.required() or self.refuse("it divides by zero.")))
            elif self.take(r"\*|\\cdot(?![A-Za-z])"):
                factors.append(self.required())
            elif (factor := self.power()) is not None:
                factors.append(factor)
            else:
                return sympy.Mul(*factors)

    def required(self) -> sympy.Expr:
        factor = self.power()
        return self.expected("a name, a number or a bracket") if factor is None else factor

    def power(self) -> sympy.Expr | None:
        self.depth, outer, self.degree = self.depth + 1, self.degree, 1
        if self.depth > 2 * MAX_NESTING:
            self.refuse(f"brackets and sums are nested past the limit of {2 * MAX_NESTING}.")
        base = self.factor()
        if base is not None and self.take(r"\^|\*\*"):
            exponent = (-1 if self.take("-") else 1) * (self.factor() or sympy.S.Zero)
            self.degree *= max(abs(exponent.p), exponent.q) if exponent.is_Rational else 1
            if self.degree > MAX_EXPONENT or (base == 0 and not exponent.is_positive):
                self.refuse(f"a power has no value, or its exponent is past the limit of {MAX_EXPONENT}.")
            base **= exponent
        self.depth, self.degree = self.depth - 1, max(outer, self.degree)
        return base

    def factor(self) -> sympy.Expr | None:
        if (number := self.number()) is not None:
            return sympy.Rational(number)
        if bracket := self.take(r"[({[]"):
            return self.closed(bracket)
        if sign := self.take(r"(?:[Σ∑∂]|\\?(?:sum|softmax|partial))(?=_)"):
            return self.operated(_OPERATORS[sign.removeprefix("\\")])
        if (word := self.take(_WORD)) is None:
            return None
        if self.take(r"\[", adjacent=True):
            return sympy.IndexedBase(_plain(word))[self.listed("]")]
        if (word == "inverse" or _plain(word) in self.functions) and self.take(r"\(", adjacent=True):
            inner = self.closed("(")
            if word != "inverse":
                return CALL(sympy.Symbol(_plain(word)), inner)
            return (
                INVERSE(inner, *self.listed("]"))
                if self.take(r"\[")
                else self.expected("'[', and two indices")
            )
        return self.scripted(word)

    def closed(self, bracket: str) -> sympy.Expr:
        inner = self.sum()
        return inner if self.take(re.escape(_CLOSING[bracket])) else self.expected(repr(_CLOSING[bracket]))

    def operated(self, operator: sympy.FunctionClass) -> sympy.Expr:
        """It takes a bracket that follows at once. Otherwise a sum takes the rest of its product."""
        self.take("_")
        start, word = self.position, self.take(rf"\{{{_WORD}\}}|{_WORD}", adjacent=True) or ""
        name = word.strip("{}")
        is_name = _plain(name) in self.names or re.search(rf"(?<![\w{{]){re.escape(name)}\b", self.text)
        if operator is PARTIAL and len(name) > 1 and is_name:
            indices = [sympy.Symbol(_plain(name), integer=True)]
        else:
            self.position = start
            indices = self.script()
        if self.take(r"\(", adjacent=True):
            value = self.closed("(")
        else:
            value = self.product() if operator is SUM else self.required()
        for index in indices:
            value = operator(value, index)
        return value

    def scripted(self, word: str) -> sympy.Expr:
        """The name is the longest known one that the word starts with."""
        parts = word.split("_")
        starts = ["_".join(parts[:count]) for count in range(len(parts), 0, -1)]
        name = next((start for start in starts if _plain(start) in self.names), parts[0])
        self.position -= len(word) - len(name)
        indices, mark = [], ""
        while script := self.take(r"(?:\{\})?(?:_|\^(?=\{?\\?[^\W\d]))", adjacent=True):
            indices += self.script()
            mark = "^" if script.endswith("^") else mark
        return sympy.IndexedBase(_plain(name) + mark)[indices] if indices else sympy.Symbol(_plain(name))

    def script(self) -> list[sympy.Symbol]:
        """Each letter is an index."""
        is_braced, indices = self.take(r"\{", adjacent=True), []
        while name := self.take(INDEX, adjacent=not is_braced):
            indices.append(sympy.Symbol(_plain(name), integer=True))
            if is_braced:
                self.take(",")
        if not indices or (is_braced and not self.take(r"\}")):
            self.expected("a letter for an index")
        return indices

    def listed(self, closing: str) -> list[sympy.Symbol]:
        indices: list[sympy.Symbol] = []
        while not indices or self.take(","):
            name = self.take(rf"{NAME}'*") or self.expected("a name for an index")
            indices.append(sympy.Symbol(_plain(name), integer=True))
        return indices if self.take(re.escape(closing)) else self.expected(repr(closing))


def _plain(word: str) -> str:
    stem = word.rstrip("'")
    return plain_word(stem) + word[len(stem) :]
