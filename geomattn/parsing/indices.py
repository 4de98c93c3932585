"""Index notation, such as ``Q^{ia} g_{ab} K^{jb}``, read into sums of products and checked."""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, NoReturn

from geomattn.errors import GeomattnError
from geomattn.parsing.tokens import excerpt, plain_name, plain_signs

MAX_LENGTH = 2_000
MAX_NESTING = 8
MAX_INDICES = 24
MAX_TERMS = 720
MAX_DIGITS = 30

_SPACE = re.compile(r"(?:\s|\{\}|\\[,;:! ]|\\(?:left|right|quad)(?![A-Za-z]))*")
_LETTER = r"(?:\\[A-Za-z]+|[A-Za-zΑ-Ωα-ωϑϕϵ])"
NAME = rf"{_LETTER}[A-Za-z0-9]*"
INDEX = rf"{_LETTER}[0-9]*'*"
_NUMBER = r"[0-9]+(?:\.[0-9]+)?|\.[0-9]+"
_DERIVATIVE = r"∇|∂|\\?(?:nabla|partial)(?![A-Za-z0-9])"
_SPELLED = r"\s*(alpha|beta|gamma|lambda|mu|nu|rho|sigma)(?![A-Za-z])"
_SUMMED_ALIKE = {True: ("an upper", "Lower", "x^a g_{ab} y^b"), False: ("a lower", "Raise", "p_a g^{ab} q_b")}
_CLOSING = {"(": ")", "[": "]"}


class Index(NamedTuple):
    name: str
    is_upper: bool


@dataclass(frozen=True)
class Operand:
    """A name with its indices. ``slots`` are places in the term's list of indices."""

    name: str
    slots: tuple[int, ...]


@dataclass(frozen=True)
class Group:
    """A sum in parentheses. ``slots`` hold its free indices."""

    terms: tuple[Term, ...]
    slots: tuple[int, ...]


@dataclass(frozen=True)
class Derivative:
    is_covariant: bool
    slot: int
    of: Operand | Group | Derivative


Factor = Operand | Group | Derivative


@dataclass(frozen=True)
class Term:
    """``free`` are the indices that appear once, in the order written."""

    coefficient: Fraction
    factors: tuple[Factor, ...]
    indices: tuple[Index, ...]
    free: tuple[Index, ...]


@dataclass(frozen=True)
class Formula:
    """``name`` is that on the left of an equals sign, and ``free`` gives the order of the result's axes."""

    name: str | None
    terms: tuple[Term, ...]
    free: tuple[Index, ...]


def parse_indexed(text: str) -> Formula:
    """Read index notation. Brackets that symmetrise are multiplied out into terms.

    >>> [index.name for index in parse_indexed("Q^{ia} g_{ab} K^{jb}").free]
    ['i', 'j']
    """
    if not isinstance(text, str):
        raise GeomattnError(f"index notation is a string such as 'g_{{ab}} x^b', but got {excerpt(text)}.")
    if len(text) > MAX_LENGTH:
        raise GeomattnError(f"index notation: got {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    return _Parser(text).formula()


def parity(order: Sequence[int]) -> int:
    """The sign of a permutation."""
    return (-1) ** sum(a > b for a, b in itertools.combinations(order, 2))


def written(indices: Sequence[Index]) -> str:
    runs = itertools.groupby(indices, key=lambda index: index.is_upper)
    return "".join("_^"[is_upper] + "{" + " ".join(i.name for i in run) + "}" for is_upper, run in runs)


class _Indices:
    """The indices of one term, and the brackets among them, which may span several factors."""

    def __init__(self) -> None:
        self.written: list[Index] = []
        self.brackets: list[tuple[str, list[int]]] = []
        self.is_barred = False
        # "^" or "_" while a bracket is open. It takes only the indices on its own side.
        self.open_on: str | None = None

    def add(self, index: Index) -> int:
        if self.open_on == "_^"[index.is_upper] and not self.is_barred:
            self.brackets[-1][1].append(len(self.written))
        self.written.append(index)
        return len(self.written) - 1

    def permuted(self) -> Iterator[tuple[Fraction, tuple[Index, ...]]]:
        for orders in itertools.product(*(itertools.permutations(slots) for _, slots in self.brackets)):
            weight, indices = Fraction(1), list(self.written)
            for (bracket, slots), order in zip(self.brackets, orders):
                weight *= Fraction(parity(order) if bracket == "[" else 1, math.factorial(len(slots)))
                for slot, source in zip(slots, order):
                    indices[slot] = self.written[source]
            yield weight, tuple(indices)


class Scanner:
    """A place in some index notation, and the reading of its numbers."""

    def __init__(self, text: str) -> None:
        self.text, self.position, self.depth = plain_signs(text), 0, 0

    def refuse(self, problem: str) -> NoReturn:
        raise GeomattnError(f"in {excerpt(self.text)}: {problem}")

    def expected(self, what: str) -> NoReturn:
        self.take("")
        found = excerpt(self.text[self.position :], 20) if self.position < len(self.text) else "the end"
        self.refuse(f"expected {what} at character {self.position + 1}, but found {found}.")

    def take(self, pattern: str, *, adjacent: bool = False) -> str | None:
        if not adjacent and (space := _SPACE.match(self.text, self.position)):
            self.position = space.end()
        match = re.compile(pattern).match(self.text, self.position)
        self.position = match.end() if match else self.position
        return match and match.group()

    def number(self) -> Fraction | None:
        if self.take(r"\\[td]?frac(?![A-Za-z])"):
            parts = self.take(rf"\{{(?:{_NUMBER})\}}\{{(?:{_NUMBER})\}}|[0-9]{{2}}")
            if parts is None:
                self.expected(r"two numbers, as in \frac{1}{2},")
            top, bottom = re.findall(_NUMBER, parts) if "{" in parts else list(parts)
            return self.fraction(top) / self.nonzero(self.fraction(bottom))
        digits = self.take(_NUMBER)
        if digits and self.take("[eE][-+]?[0-9]", adjacent=True):
            self.refuse("a number cannot have an exponent here. Write it out, or pass it by name.")
        return None if digits is None else self.fraction(digits)

    def fraction(self, digits: str) -> Fraction:
        if len(digits) > MAX_DIGITS:
            self.refuse(f"a number has more than the limit of {MAX_DIGITS} digits. Pass it by name.")
        return Fraction(digits)

    def divisor(self) -> Fraction:
        number = self.number()
        return self.expected("a number to divide by") if number is None else self.nonzero(number)

    def nonzero(self, number: Fraction) -> Fraction:
        return number or self.refuse("it divides by zero.")


class _Parser(Scanner):
    def formula(self) -> Formula:
        name, left = None, _Indices()
        if "=" in self.text:
            name = plain_word(self.take(NAME) or self.expected("the result's name"))
            if self.scripts(left)[1] or left.brackets:
                self.refuse("the left side only names and orders the indices. Move the rest to the right.")
            if not self.take("="):
                self.expected("'=' after the result's name and indices")
        terms = self.sum()
        if self.take(r"\Z") is None:
            self.expected("a name, '+' or '-'")
        if name and sorted(left.written) != sorted(terms[0].free):
            self.unbalanced("the left side", left.written, "the right side", terms[0].free)
        if _count(terms) > MAX_TERMS:
            self.too_many_terms()
        return Formula(name, terms, tuple(left.written) if name else terms[0].free)

    def sum(self) -> tuple[Term, ...]:
        terms = self.term(self.take("[-+]") or "+")
        while sign := self.take("[-+]"):
            terms += self.term(sign)
            if sorted(terms[-1].free) != sorted(terms[0].free):
                self.unbalanced("the first term", terms[0].free, "a later one", terms[-1].free)
        return tuple(terms)

    def unbalanced(self, one: str, ones: Sequence[Index], other: str, others: Sequence[Index]) -> NoReturn:
        self.refuse(
            f"the free indices of {one} are {written(ones) or 'none'}, but those of {other} are "
            f"{written(others) or 'none'}. They must be the same, in the same positions."
        )

    def too_many_terms(self) -> NoReturn:
        self.refuse(f"with its brackets multiplied out it has more than the limit of {MAX_TERMS} terms.")

    def term(self, sign: str) -> list[Term]:
        coefficient, factors, indices = Fraction(f"{sign}1"), [], _Indices()
        times = None
        while True:
            if (number := self.number()) is not None:
                coefficient *= number
            elif factor := self.factor(indices):
                factors.append(factor)
            else:
                break
            if self.take("/"):
                coefficient /= self.divisor()
            times = self.take(r"\*|\\(?:cdot|otimes)(?![A-Za-z])|⊗")
        if times or not factors:
            self.expected("a tensor's name")
        if indices.open_on:
            self.refuse(
                f"the bracket {indices.brackets[-1][0]!r} among the indices is not closed in its term."
            )
        if max(len(indices.written), len(factors)) > MAX_INDICES:
            self.refuse(f"a term has more than the limit of {MAX_INDICES} indices or factors. Split it.")
        if math.prod(math.factorial(len(slots)) for _, slots in indices.brackets) > MAX_TERMS:
            self.too_many_terms()
        free = self.free(indices.written)
        return [Term(coefficient * w, tuple(factors), moved, free) for w, moved in indices.permuted()]

    def free(self, indices: Sequence[Index]) -> tuple[Index, ...]:
        counts = Counter(index.name for index in indices)
        for index in indices:
            name = index.name
            if counts[name] > 2:
                self.refuse(
                    f"the index {name} appears {counts[name]} times in one term, so it is not clear which "
                    "two are summed. Give each summed pair a letter of its own."
                )
            if indices.count(index) == 2:
                side, remedy, example = _SUMMED_ALIKE[index.is_upper]
                self.refuse(
                    f"the index {name} is summed twice as {side} index. Only a sum over one upper and one "
                    "lower index is the same in every basis: this one would silently take the metric to be "
                    f"the identity. {remedy} one of the two, or put a metric between them, as in {example}."
                )
        return tuple(index for index in indices if counts[index.name] == 1)

    def factor(self, indices: _Indices) -> Factor | None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.refuse(f"parentheses and derivatives are nested past the limit of {MAX_NESTING}.")
        factor: Factor | None = None
        if sign := self.take(_DERIVATIVE):
            slots, more = self.scripts(indices)
            if not slots or more:
                self.expected(f"an index, as in {sign}_a,")
            factor = self.factor(indices) or self.expected("a tensor to differentiate")
            for slot in reversed(slots):
                factor = Derivative(sign.endswith(("∇", "nabla")), slot, factor)
        elif self.take(r"\("):
            terms = self.sum()
            if not self.take(r"\)"):
                self.expected("')'")
            factor = Group(terms, tuple(indices.add(index) for index in terms[0].free))
        elif name := self.take(NAME):
            slots, derivatives = self.scripts(indices)
            factor = Operand(plain_word(name), slots)
            for slot in derivatives:
                factor = Derivative(True, slot, factor)
        self.depth -= 1
        return factor

    def scripts(self, indices: _Indices) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The slots of a name's indices, and of those after a semicolon."""
        own: list[int] = []
        derivatives: list[int] = []
        slots = own
        while script := self.take("[_^]"):
            braced, count = self.take(r"\{"), len(indices.written)
            if word := re.compile(_SPELLED).match(self.text, self.position):
                self.refuse(f"a Greek index needs a backslash, \\{word[1]}. Put spaces between Latin ones.")
            while mark := self.take(rf"{INDEX}|[][()|;]" if braced else INDEX, adjacent=not braced):
                if mark == ";":
                    slots = derivatives
                elif mark in "()[]|":
                    self.bracket(mark, script, indices)
                else:
                    slots.append(indices.add(Index(plain_word(mark), script == "^")))
            if len(indices.written) == count or (braced and not self.take(r"\}")):
                if self.take(","):
                    self.refuse("a comma may part indices or mean a derivative. Use spaces, or ∂_a.")
                self.expected("a letter for an index (there are no powers or fixed components here)")
        return tuple(own), tuple(derivatives)

    def bracket(self, mark: str, script: str, indices: _Indices) -> None:
        if mark in _CLOSING and not indices.open_on:
            indices.brackets.append((mark, []))
            indices.open_on = script
        elif indices.open_on == script and mark == "|":
            indices.is_barred = not indices.is_barred
        elif (
            indices.open_on == script and not indices.is_barred and mark == _CLOSING[indices.brackets[-1][0]]
        ):
            indices.open_on = None
        else:
            self.refuse(f"{mark!r} at character {self.position} pairs with nothing on its side, or nests.")


def plain_word(name: str) -> str:
    return plain_name(name.removeprefix("\\"))


def _count(terms: Sequence[Term]) -> int:
    """How many terms are evaluated. A group is evaluated anew in each term that holds it."""

    def inner(factor: Factor) -> int:
        if isinstance(factor, Derivative):
            return inner(factor.of)
        return _count(factor.terms) if isinstance(factor, Group) else 0

    count = 0
    for term in terms:
        count += max(1, sum(map(inner, term.factors)))
        if count > MAX_TERMS:
            break
    return count
