"""The terms of matrix notation, written entry by entry with every sum spelled out."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from geomattn.derive.matrices import terms
from geomattn.derive.matrices.terms import SCALAR, Binding, Call, Name, Product, Rearranged, Term

# The index of the row and of the column. That of an axis of size 1 is not read.
Place = tuple[str, str]

# In the source's letters: a to d run over the coordinates, j and k over keys, and i over outputs.
_LETTERS = {"x": "abcdlmn", "w": "jklmni", "": "ilmnkj"}
_OVER_KEYS = re.compile(r"(\\mathbf\{)?[wzKV](?![a-z])")


class _Entry(NamedTuple):
    """An open sum binds as `Binding.ENTRYWISE`: it may end a product, but stand nowhere else in one."""

    tex: str
    binding: Binding = Binding.ATOM

    def bracketed(self, least: Binding) -> str:
        return self.tex if self.binding >= least else rf"\left({self.tex}\right)"


def make_room(name: Name) -> None:
    """Raise the mark that tells an array from others with its letter, since indices go below."""
    letter = name.letter
    if letter.subscript and name.size != SCALAR:
        is_word = re.fullmatch(r"\\mathrm\{\w+\}", letter.subscript)
        letter.stem += f"^{{{letter.subscript}}}" if is_word else f"^{{({letter.subscript})}}"
        letter.subscript = ""


def line(name: Name, meaning: Term) -> str:
    """The equation that gives each entry of a named array."""
    row = _fresh(_kind(name, 0), name.by)
    place = row, _fresh(_kind(name, 1), name.by + row)
    used = name.by + "".join(_own(name, place))
    return f"{_entry(name, place, used).tex} = {_entry(meaning, place, used).tex}"


def _own(term: Term, place: Place) -> list[str]:
    return [index for index, size in zip(place, term.size) if size > 1]


def _fresh(kind: str, used: str) -> str:
    letters = (x + "'" * primes for primes in itertools.count() for x in _LETTERS[kind])
    return next(x for x in letters if x not in re.findall("[a-z]'*", used))


def _kind(term: Term, axis: int) -> str:
    """What an axis runs over, as a key of ``_LETTERS``."""
    parts: Sequence[Term] = ()
    match term:
        case Name() if term.letter.stem == "x":
            return "x"
        case Name() if _OVER_KEYS.match(term.letter.stem):
            return "w" if axis == (term.meaning is not None and term.size[1] > 1) else ""
        case terms.Transpose():
            return _kind(term.matrix, 1 - axis)
        case Product(chain=(first, *rest)):
            parts = [[first, *rest][-axis]]
        case terms.Sum(terms=parts) | terms.Entrywise(factors=parts):
            pass
    return next((kind for part in parts if part.size[axis] > 1 and (kind := _kind(part, axis))), "")


def _entry(term: Term, place: Place, used: str) -> _Entry:
    def of(part: Term) -> _Entry:
        return _entry(part, place, used)

    match term:
        case Name():
            return _name(term, _own(term, place))
        case terms.Sum():
            # In "Σ x + 1" a reader might sum the 1 as well.
            parts = sorted(map(of, term.terms), key=lambda x: x.tex.startswith(("-", r"\sum")))
            first, *rest = (part.tex for part in parts)
            return _Entry(" ".join([first, *(x if x[0] == "-" else f"+ {x}" for x in rest)]), Binding.SUM)
        case Product():
            return _product(term, place, used)
        case terms.Entrywise():
            return _multiplied([of(factor) for factor in term.factors])
        case terms.Quotient():
            return _Entry(rf"\frac{{{of(term.top).tex}}}{{{of(term.bottom).tex}}}", Binding.SCRIPTED)
        case terms.Power():
            base = of(term.base).bracketed(Binding.ATOM)
            return _Entry(f"{base}^{{{of(term.exponent).tex}}}", Binding.SCRIPTED)
        case terms.Transpose():
            return _entry(term.matrix, (place[1], place[0]), used)
        case Rearranged():
            return _rearranged(term, place, used)
        case Call():
            return _call(term, place, used)
    return _Entry("0" if isinstance(term, terms.Zero) else "1")


def _name(name: Name, indices: Sequence[str]) -> _Entry:
    if not indices:
        return _Entry(name.tex())
    if _is_unit_vector(name):
        return _Entry(rf"\delta_{{{indices[0]} {name.by}}}")
    below = (" " if all(x[0].isalpha() for x in indices) else r"\,").join(indices)
    return _Entry(f"{name.letter.stem}_{{{below}{name.by and ','}{name.by}}}", name.binding)


def _is_unit_vector(term: Term) -> bool:
    """Whether it is a derivative of the coordinates."""
    return isinstance(term, Name) and term.letter.stem == "x" and bool(term.by) and term.size != SCALAR


def _multiplied(factors: Sequence[_Entry]) -> _Entry:
    factors = sorted((x for x in factors if x.tex != "1"), key=lambda x: x.binding == Binding.ENTRYWISE)
    if len(factors) < 2:
        return factors[0] if factors else _Entry("1")
    *first, last = factors
    parts = [*(x.bracketed(Binding.PRODUCT) for x in first), last.bracketed(Binding.ENTRYWISE)]
    return _Entry(
        r" \, ".join(parts), Binding.ENTRYWISE if last.binding == Binding.ENTRYWISE else Binding.PRODUCT
    )


def _product(term: Product, place: Place, used: str) -> _Entry:
    chain, links, summed = list(term.chain), [place[0]], dict[str, int]()
    # A unit vector picks a column, and leaves no sum.
    picked = chain.pop() if chain[1:] and _is_unit_vector(chain[-1]) else None
    for left, right in itertools.pairwise(chain):
        links.append(_fresh(_kind(right, 0) or _kind(left, 1), used + "".join(summed)))
        summed |= {links[-1]: right.size[0]} if right.size[0] > 1 else {}
    links.append(picked.by if isinstance(picked, Name) else place[1])

    def body(without: str = "") -> _Entry:
        pairs = itertools.pairwise("?" if x == without else x for x in links)
        return _multiplied([_entry(x, pair, used + "".join(summed)) for x, pair in zip(chain, pairs)])

    entry = body()
    for index, count in reversed(summed.items()):
        entry = _summed(_range(index, count, is_read=body(index) != body()), entry)
    size = _Entry(Product(SCALAR, abs(term.fraction)).tex(), Binding.PRODUCT)
    entry = _multiplied([size, *(_entry(x, place, used) for x in term.scalars), entry])
    return _Entry(f"- {entry.bracketed(Binding.ENTRYWISE)}", Binding.SUM) if term.fraction < 0 else entry


def _range(index: str, count: int, *, is_read: bool) -> str:
    """An index that no array has needs its limits."""
    return f"_{{{index}}}" if is_read else f"_{{{index}=1}}^{{{count}}}"


def _summed(limits: str, entry: _Entry, operator: str = r"\sum") -> _Entry:
    return _Entry(f"{operator}{limits} {entry.bracketed(Binding.ENTRYWISE)}", Binding.ENTRYWISE)


def _call(term: Call, place: Place, used: str) -> _Entry:
    x, *others = term.arguments
    if others or term.function not in ("softmax", "logsumexp", "max", "min"):
        return _Entry(term.applied([_entry(x, place, used).tex for x in term.arguments]), Binding.SCRIPTED)
    is_matrix = x.size[1] > 1
    index = _fresh(_kind(x, is_matrix), used)
    each, other = (_entry(x, (place[0], i) if is_matrix else (i, ""), used + index) for i in (index, "?"))
    limits = _range(index, x.size[is_matrix], is_read=each != other)
    if term.function in ("max", "min"):
        return _summed(limits, each, rf"\{term.function}")
    total = rf"\sum{limits} \exp\left({each.tex}\right)"
    if term.function == "logsumexp":
        return _Entry(rf"\log\left({total}\right)", Binding.SCRIPTED)
    return _Entry(rf"\frac{{\exp\left({_entry(x, place, used).tex}\right)}}{{{total}}}", Binding.SCRIPTED)


def _rearranged(term: Rearranged, place: Place, used: str) -> _Entry:
    if term.corner is not None:
        row, column = (
            str(first + 1) if size == 1 else f"({index}+{first})" if first else index
            for index, first, size in zip(place, term.corner, term.size)
        )
        return _entry(term.parts[0], (row, column), used)
    # Stacking and reshaping have no entrywise form that a reader would thank us for.
    whole = term.tex() if term.opening == r"\left(" else rf"\left({term.tex()}\right)"
    indices = r"\,".join(_own(term, place))
    return _Entry(f"{whole}_{{{indices}}}" if indices else whole, Binding.SCRIPTED)
