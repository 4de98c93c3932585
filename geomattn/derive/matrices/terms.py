"""Terms of matrix notation, each with its LaTeX and its derivative.

Every term is a matrix: a vector is a column, and a number has one entry. The functions at the end build
terms as a person writes them, with numbers in front and without zeros.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from fractions import Fraction

Size = tuple[int, int]
SCALAR = (1, 1)
_KNOWN_TO_TEX = ("exp", "log", "sin", "cos", "sinh", "cosh", "tanh", "max", "min")
_OPPOSITES = {"max": "min", "min": "max"}
_SPELLINGS = {"sigmoid": r"\sigma", **{name: rf"\{name}" for name in _KNOWN_TO_TEX}}


class Unreadable(Exception):
    """Matrix notation has no short way to say this."""


class Binding(IntEnum):
    """How tightly a term holds together, which decides where brackets go."""

    SUM = 0
    ENTRYWISE = 1
    PRODUCT = 2
    SCRIPTED = 3
    ATOM = 4


@dataclass(frozen=True, eq=False)
class Term:
    """A formula for a matrix of a known size."""

    size: Size

    @property
    def binding(self) -> Binding:
        return Binding.ATOM

    def tex(self) -> str:
        raise NotImplementedError

    def derivative(self, by: str, own: Term) -> Term:
        """Along the coordinate with the index ``by``. ``own`` is this term, or its name."""
        return Zero(self.size)

    def bracketed(self, least: Binding) -> str:
        return self.tex() if self.binding >= least else rf"\left({self.tex()}\right)"


def slope(term: Term, by: str) -> Term:
    return term.derivative(by, term)


def names_in(term: Term) -> set[Name]:
    """Those that it prints."""
    if isinstance(term, Name):
        return {term}
    parts = [x for value in vars(term).values() for x in (value if isinstance(value, tuple) else [value])]
    return {name for part in parts if isinstance(part, Term) for name in names_in(part)}


@dataclass(eq=False)
class Letter:
    """What a name is printed as. Its number is known only once all names are."""

    stem: str
    subscript: str = ""


@dataclass(frozen=True, eq=False)
class Name(Term):
    """A named array. ``order`` is how many derivatives one without a ``meaning`` has before they vanish."""

    letter: Letter
    meaning: Term | None = None
    order: float = 0
    by: str = ""
    _slopes: dict[str, Term] = field(default_factory=dict, init=False)

    @property
    def binding(self) -> Binding:
        return Binding.SCRIPTED if "^" in self.letter.stem else Binding.ATOM

    def tex(self) -> str:
        subscript = self.letter.subscript + (f",{self.by}" if self.by else "")
        return f"{self.letter.stem}_{{{subscript}}}" if subscript else self.letter.stem

    def derivative(self, by: str, own: Term) -> Term:
        if by not in self._slopes:
            meaning = self.meaning and self.meaning.derivative(by, self)
            vanishes = isinstance(meaning, Zero) if meaning else not self.order
            name = Name(self.size, self.letter, meaning, self.order - 1, self.by + by)
            self._slopes[by] = Zero(self.size) if vanishes else name
        return self._slopes[by]


class Zero(Term):
    def tex(self) -> str:
        sizes = r" \times ".join(map(str, self.size if self.size[1] > 1 else self.size[:1]))
        return "0" if self.size == SCALAR else rf"\mathbf{{0}}_{{{sizes}}}"


class Ones(Term):
    """A column of ones."""

    def tex(self) -> str:
        return rf"\mathbf{{1}}_{{{self.size[0]}}}"


@dataclass(frozen=True, eq=False)
class Sum(Term):
    """A term that is a number is added to every entry."""

    terms: tuple[Term, ...]
    binding = Binding.SUM

    def tex(self) -> str:
        first, *rest = (term.tex() for term in self.terms)
        return " ".join([first, *(tex if tex.startswith("-") else f"+ {tex}" for tex in rest)])

    def derivative(self, by: str, own: Term) -> Term:
        return total(self.size, *(slope(term, by) for term in self.terms))


@dataclass(frozen=True, eq=False)
class Product(Term):
    """A fraction, times scalars, times a chain of matrices."""

    fraction: Fraction
    scalars: tuple[Term, ...] = ()
    chain: tuple[Term, ...] = ()

    @property
    def binding(self) -> Binding:
        if self.fraction < 0:
            return Binding.SUM
        return Binding.ENTRYWISE if self._scales_entrywise else Binding.PRODUCT

    @property
    def _scales_entrywise(self) -> bool:
        return len(self.chain) == 1 and isinstance(self.chain[0], Entrywise)

    def tex(self) -> str:
        scalars = [factor.bracketed(Binding.SCRIPTED) for factor in self.scalars]
        chain = " ".join(
            x.tex() if self._scales_entrywise else x.bracketed(Binding.SCRIPTED) for x in self.chain
        )
        top, bottom = abs(self.fraction).as_integer_ratio()
        fraction = str(top) if bottom == 1 else rf"\tfrac{{{top}}}{{{bottom}}}"
        factors = filter(None, ["" if fraction == "1" else fraction, *scalars, chain])
        return ("- " if self.fraction < 0 else "") + (r" \, ".join(factors) or "1")

    def derivative(self, by: str, own: Term) -> Term:
        match self:
            case Product(scalars=(), chain=(Transpose(matrix=x), y)) if x is y and x.size[1] == 1:
                return product(number(2 * self.fraction), product(self.chain[0], slope(x, by)))

        def rebuilt(*factors: Term) -> Term:
            count = len(self.scalars)
            return product(number(self.fraction), *factors[:count], product(*factors[count:]))

        return _leibniz(self.size, rebuilt, (*self.scalars, *self.chain), by)


@dataclass(frozen=True, eq=False)
class Entrywise(Term):
    """The product entry by entry."""

    factors: tuple[Term, ...]
    binding = Binding.ENTRYWISE

    def tex(self) -> str:
        return r" \odot ".join(factor.bracketed(Binding.SCRIPTED) for factor in self.factors)

    def derivative(self, by: str, own: Term) -> Term:
        return _leibniz(self.size, entrywise, self.factors, by)


@dataclass(frozen=True, eq=False)
class Quotient(Term):
    top: Term
    bottom: Term
    binding = Binding.SCRIPTED

    def tex(self) -> str:
        return rf"\frac{{{self.top.tex()}}}{{{self.bottom.tex()}}}"

    def derivative(self, by: str, own: Term) -> Term:
        top = total(self.size, slope(self.top, by), negated(entrywise(own, slope(self.bottom, by))))
        return quotient(top, self.bottom)


@dataclass(frozen=True, eq=False)
class Power(Term):
    """Of each entry. The exponent is constant."""

    base: Term
    exponent: Term
    binding = Binding.SCRIPTED

    def tex(self) -> str:
        exponent = self.exponent.tex()
        if self.size != SCALAR:
            exponent = rf"\odot {self.exponent.bracketed(Binding.ENTRYWISE)}"
        return f"{self.base.bracketed(Binding.ATOM)}^{{{exponent}}}"

    def derivative(self, by: str, own: Term) -> Term:
        lower = power(self.base, total(SCALAR, self.exponent, number(-1)))
        return entrywise(self.exponent, lower, slope(self.base, by))


@dataclass(frozen=True, eq=False)
class Transpose(Term):
    matrix: Term
    binding = Binding.SCRIPTED

    def tex(self) -> str:
        return rf"{self.matrix.bracketed(Binding.ATOM)}^{{\top}}"

    def derivative(self, by: str, own: Term) -> Term:
        return transposed(slope(self.matrix, by))


@dataclass(frozen=True, eq=False)
class Rearranged(Term):
    """Entries of some parts, which stand between ``opening`` and ``closing`` with semicolons.

    If they are one block of one part, ``corner`` is its first row and column, from 0.
    """

    parts: tuple[Term, ...]
    opening: str = r"\left("
    closing: str = r"\right)"
    corner: Size | None = None

    def tex(self) -> str:
        return self.opening + r"; \, ".join(part.tex() for part in self.parts) + self.closing

    def derivative(self, by: str, own: Term) -> Term:
        slopes = tuple(slope(part, by) for part in self.parts)
        if all(isinstance(part, Zero) for part in slopes):
            return Zero(self.size)
        return Rearranged(self.size, slopes, self.opening, self.closing, self.corner)


@dataclass(frozen=True, eq=False)
class Call(Term):
    """A function of each entry, or of each vector or row. Primes after its name mark its derivatives."""

    function: str
    arguments: tuple[Term, ...]
    binding = Binding.SCRIPTED

    def tex(self) -> str:
        return self.applied([x.tex() for x in self.arguments])

    def applied(self, printed: Sequence[str]) -> str:
        arguments, name = ", ".join(printed), self.function.rstrip("'")
        if name in ("sqrt", "abs"):
            return rf"\sqrt{{{arguments}}}" if name == "sqrt" else rf"\left\vert {arguments} \right\vert"
        spelling = _SPELLINGS.get(name, rf"\mathrm{{{name}}}") + self.function.removeprefix(name)
        return rf"{spelling}\left({arguments}\right)"

    def derivative(self, by: str, own: Term) -> Term:
        slopes, (x, *others) = [slope(argument, by) for argument in self.arguments], self.arguments
        if self.function in ("step", "sign") or all(isinstance(each, Zero) for each in slopes):
            return Zero(self.size)
        if self.function == "where":
            return Call(self.size, "where", (x, *slopes[1:]))
        if others:
            lead = total(self.size, x, negated(others[0]))
            first_wins = call("step", lead if self.function == "max" else negated(lead))
            return Call(self.size, "where", (first_wins, *slopes))
        if self.function not in _DERIVATIVES:
            return entrywise(call(f"{self.function}'", x), slopes[0])
        return _DERIVATIVES[self.function](x, own, slopes[0])


def _softmax_slope(x: Term, weights: Term, dx: Term) -> Term:
    mean, (rows, columns) = row_sums(entrywise(weights, dx)), x.size
    spread = product(mean, ones(rows) if columns == 1 else transposed(ones(columns)))
    return entrywise(weights, total(x.size, dx, negated(spread)))


def _no_short_slope(*_: Term) -> Term:
    raise Unreadable


# Each takes the argument x, the value y and the argument's derivative. Those of kinks hold away from them.
_DERIVATIVES: dict[str, Callable[[Term, Term, Term], Term]] = {
    "softmax": _softmax_slope,
    "logsumexp": lambda x, y, dx: row_sums(entrywise(call("softmax", x), dx)),
    "max": _no_short_slope,
    "min": _no_short_slope,
    "sigmoid": lambda x, y, dx: entrywise(y, total(y.size, number(1), negated(y)), dx),
    "softplus": lambda x, y, dx: entrywise(call("sigmoid", x), dx),
    "exp": lambda x, y, dx: entrywise(y, dx),
    "log": lambda x, y, dx: quotient(dx, x),
    "sqrt": lambda x, y, dx: (
        quotient(product(number(Fraction(1, 2)), dx), y)
        if as_product(dx).fraction % 2 == 0
        else quotient(dx, product(number(2), y))
    ),
    "sin": lambda x, y, dx: entrywise(call("cos", x), dx),
    "cos": lambda x, y, dx: negated(entrywise(call("sin", x), dx)),
    "relu": lambda x, y, dx: entrywise(call("step", x), dx),
    "abs": lambda x, y, dx: entrywise(call("sign", x), dx),
}


def _leibniz(size: Size, rebuilt: Callable[..., Term], factors: Sequence[Term], by: str) -> Term:
    return total(
        size, *(rebuilt(*factors[:i], slope(x, by), *factors[i + 1 :]) for i, x in enumerate(factors))
    )


def number(value: int | Fraction) -> Term:
    return Product(SCALAR, Fraction(value)) if value else Zero(SCALAR)


def ones(count: int) -> Term:
    return Ones((count, 1)) if count > 1 else number(1)


def call(function: str, x: Term) -> Term:
    return Call(x.size, function, (x,))


def as_product(term: Term) -> Product:
    if isinstance(term, Product):
        return term
    return Product(term.size, Fraction(1), *(((term,), ()) if term.size == SCALAR else ((), (term,))))


def _value(term: Term) -> Fraction | None:
    return term.fraction if isinstance(term, Product) and not (term.scalars or term.chain) else None


def product(*factors: Term) -> Term:
    """The matrix product. A factor that is a number multiplies every entry."""
    return functools.reduce(_times, factors, number(1))


def _times(left: Term, right: Term) -> Term:
    sizes = [x.size for x in (left, right) if x.size != SCALAR] or [SCALAR]
    size = sizes[0][0], sizes[-1][1]
    if isinstance(left, Zero) or isinstance(right, Zero):
        return Zero(size)
    a, b = as_product(left), as_product(right)
    scalars, chain = [*a.scalars, *b.scalars], [*a.chain, *b.chain]
    if a.chain and b.chain and SCALAR in (a.size, b.size):  # an inner product is one scalar
        inner, outer = (a, b) if a.size == SCALAR else (b, a)
        scalars, chain = [*scalars, Product(SCALAR, Fraction(1), (), inner.chain)], list(outer.chain)
    if a.fraction * b.fraction == 1 and len(only := scalars + chain) == 1:
        return only[0]
    return Product(size, a.fraction * b.fraction, tuple(scalars), tuple(chain))


def entrywise(*factors: Term) -> Term:
    """The product entry by entry."""
    scalars = [x for x in factors if x.size == SCALAR]
    arrays: list[Term] = []
    for factor in (x for x in factors if x.size != SCALAR):
        if isinstance(factor, Zero):
            return factor
        parts = as_product(factor)
        scalars.append(Product(SCALAR, parts.fraction, parts.scalars))
        rest = product(*parts.chain)
        arrays += rest.factors if isinstance(rest, Entrywise) else [rest]
    arrays = [x for x in arrays if not isinstance(x, Ones)] or arrays[:1]
    return product(*scalars, *([Entrywise(arrays[0].size, tuple(arrays))] if arrays[1:] else arrays))


def negated(term: Term) -> Term:
    if isinstance(term, Sum):
        return total(term.size, *map(negated, term.terms))
    if isinstance(term, Call) and term.function in _OPPOSITES and as_product(term.arguments[0]).fraction < 0:
        return Call(term.size, _OPPOSITES[term.function], tuple(map(negated, term.arguments)))
    return product(number(-1), term)


def total(size: Size, *terms: Term) -> Term:
    kept = [x for term in terms for x in (term.terms if isinstance(term, Sum) else [term])]
    kept = [x for x in kept if not isinstance(x, Zero)]
    if len(numbers := [value for x in kept if (value := _value(x))]) > 1:
        return total(size, *(x for x in kept if not _value(x)), number(sum(numbers)))
    if not kept:
        return Zero(size)
    if all(x.size != size for x in kept):
        return product(total(SCALAR, *kept), product(ones(size[0]), transposed(ones(size[1]))))
    first = next((i for i, x in enumerate(kept) if as_product(x).fraction > 0), 0)
    return Sum(size, (kept[first], *kept[:first], *kept[first + 1 :])) if kept[1:] else kept[0]


def quotient(top: Term, bottom: Term) -> Term:
    size = max(top.size, bottom.size)
    return Zero(size) if isinstance(top, Zero) else Quotient(size, top, bottom)


def power(base: Term, exponent: Term) -> Term:
    if isinstance(exponent, Zero):
        return total(base.size, number(1))
    return base if _value(exponent) == 1 else Power(base.size, base, exponent)


def transposed(term: Term) -> Term:
    size = term.size[1], term.size[0]
    if size == SCALAR:
        return term
    if isinstance(term, Transpose):
        return term.matrix
    if isinstance(term, Product):
        return Product(size, term.fraction, term.scalars, tuple(map(transposed, term.chain[::-1])))
    return Zero(size) if isinstance(term, Zero) else Transpose(size, term)


def row_sums(term: Term) -> Term:
    """The sum of a vector, or of each row of a matrix."""
    rows, columns = term.size
    if columns > 1:
        return product(term, ones(columns))
    parts = as_product(term)
    if len(parts.chain) == 1 and isinstance(inner := parts.chain[0], Entrywise):
        first, *rest = inner.factors
        return product(number(parts.fraction), *parts.scalars, product(transposed(first), entrywise(*rest)))
    return product(transposed(ones(rows)), term)
