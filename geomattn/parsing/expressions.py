"""A recursive-descent parser for formulas.

::

    sum     = product (("+" | "-") product)*
    product = signed (("*" | "/") signed)*
    signed  = ("+" | "-")* power
    power   = atom superscript? ("^" signed)?
    atom    = number | name | name "(" sum ("," sum)* ")" | "(" sum ")" | "√" atom
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

import sympy

from geomattn.errors import GeomattnError
from geomattn.parsing import functions, limits
from geomattn.parsing.tokens import Token, excerpt, plain_name, plain_signs, tokenize

_INFINITIES = ("inf", "infinity", "oo", "∞")
_REMEDIES = {
    ",": "Write decimals with a point, and one expression to a string",
    ")": "It closes no bracket",
    "\\": "Write plain text such as sin(theta)/2, not LaTeX",
    "|": "Write abs(x)",
    "=": "Give only the right-hand side",
    **dict.fromkeys("[]{}", "Use round brackets"),
}


def parse_expression(
    text: str, symbols: Iterable[sympy.Symbol] = (), *, field: str = "expression"
) -> sympy.Expr:
    """Read a formula into an exact SymPy expression, without running it as Python.

    ``^`` and ``**`` are powers, and decimals are exact. ``pi`` is the only constant: ``E``, ``I``,
    ``beta`` and ``lambda`` are ordinary names. A call such as ``f(x)`` is an undefined function.

    Parameters
    ----------
    text
        The formula.
    symbols
        Symbols to use for their names. Any other name becomes a symbol without assumptions.
    field
        What to call the input in an error message.

    Examples
    --------
    >>> parse_expression("0.1*λ^2 − sigmoid(E)")
    lambda**2/10 - 1/(1 + exp(-E))
    """
    if not isinstance(text, str):
        raise GeomattnError(f"{field}: expected a formula as text, got {excerpt(text)}.")
    try:
        if len(text) > limits.MAX_LENGTH:
            raise GeomattnError(f"it has {len(text):,} characters, and the limit is {limits.MAX_LENGTH:,}")
        return _Parser(text, symbols).parse()
    except GeomattnError as error:
        raise GeomattnError(f"{field}: cannot read {excerpt(text)}: {error}.") from None
    except RecursionError:
        raise GeomattnError(f"{field}: cannot read {excerpt(text)}: it is nested too deeply.") from None
    except (
        ValueError,
        TypeError,
        ArithmeticError,
    ) as error:  # How SymPy reports a pole or a failed ordering.
        raise GeomattnError(
            f"{field}: cannot read {excerpt(text)}: part of it has no finite value."
        ) from error


def parse_bound(text: str, symbols: Iterable[sympy.Symbol] = (), *, field: str = "domain") -> sympy.Expr:
    """Read one end of a range: a formula, or ``inf``, ``oo`` or ``∞`` with an optional sign.

    Examples
    --------
    >>> parse_bound("-inf"), parse_bound("pi/2")
    (-oo, pi/2)
    """
    if isinstance(text, str):
        word = plain_signs(text).strip().lower()
        if (word[1:].lstrip() if word.startswith(("+", "-")) else word) in _INFINITIES:
            return -sympy.oo if word.startswith("-") else sympy.oo
    return parse_expression(text, symbols, field=field)


class _Parser:
    def __init__(self, text: str, symbols: Iterable[sympy.Symbol]) -> None:
        self._tokens = tokenize(text)
        self._index = 0
        self._depth = 0
        self._checked = limits.Inspector().checked
        self._called: set[str] = set()
        self._used: set[str] = set()
        self._declared: dict[str, set[sympy.Symbol]] = {}
        for symbol in symbols:
            self._declared.setdefault(plain_name(symbol.name), set()).add(symbol)

    def parse(self) -> sympy.Expr:
        if self._next.kind == "end":
            raise GeomattnError("it is empty")
        expression = self._sum()
        if self._next.kind != "end":
            raise self._unexpected("an operator")
        if both := self._called & self._used:
            raise _called_symbol(min(both))
        return expression

    @property
    def _next(self) -> Token:
        return self._tokens[self._index]

    def _advance(self) -> str:
        self._index += 1
        return self._tokens[self._index - 1].text

    def _accept(self, *operators: str) -> str | None:
        return self._advance() if self._next.kind == "operator" and self._next.text in operators else None

    def _nested(self, rule: Callable[[], sympy.Expr]) -> sympy.Expr:
        self._depth += 1
        if self._depth > limits.MAX_NESTING:
            raise GeomattnError(f"it is nested deeper than the limit of {limits.MAX_NESTING} levels")
        expression = rule()
        self._depth -= 1
        return expression

    def _sum(self) -> sympy.Expr:
        terms = [self._product()]
        while operator := self._accept("+", "-"):
            terms.append(self._product() if operator == "+" else -self._product())
        return terms[0] if len(terms) == 1 else self._checked(limits.total(terms))

    def _product(self) -> sympy.Expr:
        factors = [self._signed()]
        while operator := self._accept("*", "/"):
            factor = self._signed()
            factors.append(factor if operator == "*" else self._checked(sympy.Pow(factor, -1)))
        return factors[0] if len(factors) == 1 else self._checked(limits.product(factors))

    def _signed(self) -> sympy.Expr:
        negative = False
        while operator := self._accept("+", "-"):
            negative ^= operator == "-"
        return -self._power() if negative else self._power()

    def _power(self) -> sympy.Expr:
        base = self._checked(self._atom())
        if self._next.kind == "superscript":
            exponent = self._advance()
            size = limits.number(exponent.lstrip("+-"))
            return self._checked(limits.power(base, -size if exponent.startswith("-") else size))
        if self._accept("^"):
            return self._checked(limits.power(base, self._nested(self._signed)))
        return base

    def _atom(self) -> sympy.Expr:
        if self._next.kind == "number":
            return limits.number(self._advance())
        if self._next.kind == "name":
            name = self._advance()
            return self._call(name) if self._accept("(") else self._symbol(name)
        if self._accept("√"):
            return functions.call("sqrt", [self._checked(self._nested(self._atom))])
        if self._accept("("):
            inner = self._nested(self._sum)
            self._close()
            return inner
        raise self._unexpected("a number, a name or '('")

    def _call(self, name: str) -> sympy.Expr:
        arguments = [self._nested(self._sum)]
        while self._accept(","):
            arguments.append(self._nested(self._sum))
        self._close()
        known = functions.is_known(name, len(arguments))
        # Several arguments cannot be a product that lacks its *, so beta(alpha, beta) has one reading.
        if (name in self._declared or name == "pi") and not (known and len(arguments) > 1):
            raise _called_symbol(name)
        if not known:
            self._called.add(name)
        return functions.call(name, arguments)

    def _close(self) -> None:
        if not self._accept(")"):
            raise self._unexpected("')'")

    def _symbol(self, name: str) -> sympy.Expr:
        if name in self._declared:
            symbol, *others = self._declared[name]
            if others:
                raise GeomattnError(
                    f"several different symbols are called {name!r}. Use one, with one set of assumptions"
                )
            return symbol
        if name == "pi":
            return sympy.pi
        if name.lower() in (*_INFINITIES, "nan"):
            raise GeomattnError(f"{name} is not a finite number")
        if name in functions.RESERVED:
            raise GeomattnError(f"{name} is a function. Write {name}(x), and a power of it as {name}(x)^2")
        self._used.add(name)
        return sympy.Symbol(name)

    def _unexpected(self, wanted: str) -> GeomattnError:
        token = self._next
        if token.kind == "end":
            return GeomattnError(f"it ends where {wanted} was expected")
        problem = f"expected {wanted} at character {token.position + 1}, got {excerpt(token.text, 20)}"
        if token.kind in ("number", "name") or token.text in ("(", "√"):
            return GeomattnError(f"{problem}. Write a product with *, as in 2*u")
        if token.text in _REMEDIES and not (token.text in ",)" and wanted.startswith("a number")):
            return GeomattnError(f"{problem}. {_REMEDIES[token.text]}")
        return GeomattnError(problem)


def _called_symbol(name: str) -> GeomattnError:
    return GeomattnError(f"{name} stands for a number here, not a function. For a product write {name}*(...)")
