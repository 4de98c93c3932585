"""Proofs that terms are zero for all sizes, by rewriting that never changes their value.

Names are replaced by their definitions, the outermost first, and a sum along joined arrays is split. In
between, each atom's own relation is applied: Σa = 1, g g⁻¹ = δ, r r⁻¹ = 1 for a sum r, and sin² + cos² = 1.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import sympy

from geomattn.errors import GeomattnError
from geomattn.indexed import atoms
from geomattn.indexed.atoms import (
    Applied,
    Inverse,
    Joined,
    Named,
    Part,
    Window,
    applied,
    power,
    replaced,
    single,
)
from geomattn.indexed.terms import (
    Atom,
    Delta,
    Factor,
    Power,
    Product,
    Scalar,
    Sizes,
    Terms,
    at_most,
    components,
    index_sizes,
    product,
    spend,
    total,
)
from geomattn.indexed.weights import LogSum, Weight
from geomattn.numeric.functions import function

MAX_PRODUCTS = 60_000
_MOST_ROUNDS = 24
_ODD = ("sin", "sinh", "tanh", "asin", "asinh", "atan", "atanh", "erf", "sign")
_EVEN = ("cos", "cosh")
_COMPOSITE = ("expm1", "log1p", "softplus", "erfc")
_EXPONENTIAL = ("sigmoid", "tanh", "sinh", "cosh")


class _Rule(NamedTuple):
    """A product, whose free indices match any, and what it equals."""

    pattern: Product
    value: Terms


def proves_zero(terms: Terms, sizes: Sizes, assuming: Sequence[Terms] = ()) -> bool:
    """Whether it is zero wherever it has a value, if each of ``assuming`` is. False proves nothing."""
    with contextlib.suppress(GeomattnError), at_most(MAX_PRODUCTS):
        if not terms or not _Tidier()(terms):
            return True
        while terms := _reduced(terms, _rules(terms, {}, assuming, _bound_by(assuming))):
            names = {
                f.atom for x, _ in terms for f in x if isinstance(f.atom, Named) and _is_natural(f.power)
            }
            if not names:
                break
            terms = _with_definitions(terms, max(atom.height for atom in names))
        for to_exponentials in (False, True):
            form = NormalForm([terms], assuming, to_exponentials=to_exponentials)
            if all(form.is_zero(case) for case in form.cases(terms, sizes)):
                return True
    return False


def _bound_by(assuming: Sequence[Terms]) -> set[Atom]:
    """The scalars that the assumptions may force to be 0, so that no rule may divide by them."""
    return {atom for atom in atoms.inside(assuming) if isinstance(atom, Scalar) and atom.value.is_Symbol}


def _times_matrices(terms: Terms) -> Iterator[Terms]:
    """Times each matrix whose inverse holds a free index, which is zero only if the terms are."""
    inner = max([1, *terms.free]) + 1
    inverses = (f for x, _ in terms for f in x if isinstance(f.atom, Inverse))
    ends = {(f.atom, slot, index) for f in inverses for slot, index in enumerate(f.indices) if index >= 0}
    for atom, slot, index in sorted(ends):
        matrix = atom.pieces[0].at(inner, index) if slot else atom.pieces[0].at(index, inner)
        yield (matrix * terms.renamed({index: inner})).summed({inner: atom.sizes[0]})


def _with_definitions(terms: Terms, height: int) -> Terms:
    def rule(factor: Factor) -> Terms | None:
        is_due = isinstance(factor.atom, Named) and factor.atom.height == height and _is_natural(factor.power)
        return factor.atom.definition if is_due else None

    return replaced(terms, rule)


def _is_natural(exponent: Power) -> bool:
    return exponent.denominator == 1 and exponent > 0


class _Tidier:
    """Names are kept, but scalars come out of them. So the same steps give the same atoms, however named."""

    def __init__(self) -> None:
        self._done: dict[Atom, Terms] = {}

    def __call__(self, terms: Terms) -> Terms:
        return replaced(terms, self._tidied)

    def _tidied(self, factor: Factor) -> Terms:
        if (atom := factor.atom) not in self._done:
            if isinstance(atom, Named):
                scalars, rest = atoms.scalar_part(self(atom.definition))
                definition, indices = atoms.abstracted(rest)
                self._done[atom] = scalars * atoms.named(definition).at(*indices)
            else:
                self._done[atom] = (
                    _inverse(self(atom.matrix), atom.sizes[0])
                    if isinstance(atom, Inverse)
                    else atom.rebuilt(self)
                )
        return self._done[atom]


class NormalForm:
    """Terms without abbreviations. Weights, sigmoids and the like stay whole, unless ``to_exponentials``."""

    def __init__(
        self, subjects: Sequence[Terms], assuming: Sequence[Terms] = (), *, to_exponentials: bool = False
    ) -> None:
        self.to_exponentials, self._bound = to_exponentials, _bound_by(assuming)
        self._assuming: Sequence[Terms] = ()
        self._done: dict[Atom, Terms] = {}
        # The runs into which an axis of each size is split.
        self._cuts: dict[sympy.Expr, list[Window]] = {}
        for atom in sorted(
            atoms.inside([*subjects, *assuming]), key=lambda atom: (not isinstance(atom, Joined), atom.key)
        ):
            if isinstance(atom, Joined):
                self._cuts.setdefault(atom.sizes[0], atom.windows)
            for slot, (offset, size) in atom.windows.items() if isinstance(atom, Part) else ():
                whole = atom.source.sizes[slot]  # type: ignore[attr-defined]
                runs = [
                    Window(sympy.S.Zero, offset),
                    Window(offset, size),
                    Window(offset + size, whole - offset - size),
                ]
                if whole != 1:
                    self._cuts.setdefault(whole, [run for run in runs if run.size != 0])
        self._assuming = [self(relation) for relation in assuming]

    def __call__(self, terms: Terms) -> Terms:
        for _ in range(_MOST_ROUNDS):
            new = _split(replaced(terms, self._expanded, _raised), self._cuts)
            new = _reduced(new, _rules(new, self._cuts, self._assuming, self._bound))
            if new == terms:
                break
            terms = new
        return terms

    def cases(self, terms: Terms, sizes: Sizes) -> Iterator[Terms]:
        """With each free index in each run of its axis."""
        cut = {index: self._cuts[size] for index, size in enumerate(sizes) if size in self._cuts}
        return (atoms.restricted(terms, dict(zip(cut, runs))) for runs in itertools.product(*cut.values()))

    def is_zero(self, terms: Terms) -> bool:
        """Denominators outside every sum are multiplied away."""
        terms = self(terms)
        for _ in range(_MOST_ROUNDS):
            below = [f for x, _ in terms for f in x if isinstance(f.atom, Named) and f.power < 0]
            if not (below := [factor for factor in below if min(factor.indices, default=0) >= 0]):
                break
            lowest = min(below, key=lambda factor: (-factor.atom.height, factor.power, factor))
            terms = self(terms * Terms.times([lowest._replace(power=-lowest.power)]))
        return not terms or any(not self(each) for each in _times_matrices(terms))

    def _expanded(self, factor: Factor) -> Terms | None:
        if (atom := factor.atom) not in self._done:
            self._done[atom] = self._meaning(atom)
        return None if self._done[atom] == atom.whole else self._done[atom]

    def _meaning(self, atom: Atom) -> Terms:
        if isinstance(atom, Scalar):
            return atoms.from_sympy(atom.value) if atom.value.is_Add else atom.whole
        if isinstance(atom, Applied):
            return self._function(atom.name, self(atom.argument))
        if isinstance(atom, Inverse):
            return _inverse(self(atom.matrix), atom.sizes[0])
        if isinstance(atom, Weight) and self.to_exponentials:
            return self(applied("exp", atom.logits) * power(atom.normaliser, -1))
        if isinstance(atom, LogSum) and self.to_exponentials:
            return self(applied("log", atom.weight.normaliser).at(0, *range(len(atom.sizes))))
        return atom.rebuilt(self) if atom.definition is None else self(atom.definition)

    def _function(self, name: str, x: Terms) -> Terms:
        if name == "exp":
            return product(power(_exponential(Terms([(factors, Fraction(1))])), c) for factors, c in x)
        if name == "log" and len(x) == 1 and not x.has_sums:
            ((factors, number),) = x
            inner = [
                (f.atom.argument.at(*f.indices), f.power)
                for f in factors
                if isinstance(f.atom, Applied) and f.atom.name == "exp"
            ]
            if number == 1 and len(inner) == len(factors):
                return total(argument * count for argument, count in inner)
        if name in _COMPOSITE or (name in _EXPONENTIAL and self.to_exponentials and not _is_turned(x)):
            return self(atoms.from_sympy(_written_out(name), {_X: x}.get))
        if name in (*_ODD, *_EVEN, "sigmoid") and _is_turned(x):
            value = self._function(name, -x)
            return value if name in _EVEN else -value if name in _ODD else 1 - value
        return applied(name, x)


_X = sympy.Dummy(real=True)


@functools.cache
def _written_out(name: str) -> sympy.Expr:
    value = function(name).symbolic(_X)
    return value.rewrite(sympy.exp) if name in _EXPONENTIAL else value


def _is_turned(x: Terms) -> bool:
    """Of x and −x, it holds for at most one."""
    return bool(x) and min(x)[1] < 0


def _exponential(x: Terms) -> Terms:
    factor = single(x)
    if (
        factor is not None
        and factor.power == 1
        and isinstance(factor.atom, Applied)
        and factor.atom.name == "log"
    ):
        return factor.atom.argument.at(*factor.indices)
    return applied("exp", x)


def _raised(base: Terms, exponent: Power) -> Terms:
    """A root or reciprocal of a sum has no common factor inside, and an exponent below 1."""
    if _is_natural(exponent) or not base or (len(base) == 1 and not base.has_sums):
        return power(base, exponent)
    common = Terms.number(abs(min(base)[1]))
    if exponent.denominator == 1:
        scalars = atoms.scalar_part(base)[0]
        common = Terms.times(min(scalars)[0], min(base * power(Terms.times(min(scalars)[0]), -1))[1])
    rest, whole = base * power(common, -1), max(math.floor(exponent), 0)
    return power(common, exponent) * power(rest, whole) * power(rest, exponent - whole)


def _inverse(matrix: Terms, size: sympy.Expr) -> Terms:
    """Scalars come out, and a product of square matrices is inverted factor by factor."""
    scalars, rest = atoms.scalar_part(matrix)
    if len(rest) == 1:
        ((factors, _),) = rest
        for link in (index for index, own in index_sizes(factors).items() if index < 0 and own == size):
            groups = components(factors, lambda index, link=link: index != link)  # type: ignore[misc]
            ends = sorted(groups, key=lambda group: 1 in index_sizes(group))
            if [{0, 1, link} & {*index_sizes(group)} for group in ends] == [{0, link}, {1, link}]:
                left, right = (Terms.times(f.renamed({link: 1 - end}) for f in ends[end]) for end in (0, 1))
                turned = _inverse(right, size).at(0, 2) * _inverse(left, size).at(2, 1)
                return turned.summed({2: size}) * power(scalars, -1)
    return atoms.inverse(rest, size) * power(scalars, -1)


def _split(terms: Terms, cuts: Mapping[sympy.Expr, list[Window]]) -> Terms:
    def in_product(factors: Product, sums: dict[int, sympy.Expr]) -> Terms | None:
        if (index := next((index for index, size in sums.items() if size in cuts), None)) is None:
            return None
        whole, runs = Terms.times(factors), cuts[sums.pop(index)]
        return total(atoms.restricted(whole, {index: run}).summed({index: run.size}) for run in runs)

    new = terms.mapped(in_product) if cuts else terms
    return terms if new == terms else _split(new, cuts)


def _relations(atom: Atom) -> list[Terms]:
    """What is zero by the atom's definition."""
    if isinstance(atom, Weight):
        return [atom.whole.summed({0: atom.sizes[0]}) - 1]
    if isinstance(atom, Named):
        return [atom.definition * power(atom.whole, -1) - 1]
    if isinstance(atom, Applied) and atom.name in ("sin", "cos"):
        return [total(power(applied(name, atom.argument), 2) for name in ("sin", "cos")) - 1]
    if not isinstance(atom, Inverse):
        return []
    size, factor = atom.sizes[0], single(atom.matrix)
    forms = [atom.matrix, _with_definitions(atom.matrix, factor.atom.height)] if factor else [atom.matrix]
    products = [
        x.at(0, 2) * y.at(2, 1) for form in forms for x, y in itertools.permutations([atom.whole, form])
    ]
    return [each.summed({2: size}) - Delta(size).whole for each in dict.fromkeys(products)]


def _rules(
    terms: Terms, cuts: Mapping[sympy.Expr, list[Window]], assuming: Sequence[Terms], bound: set[Atom]
) -> list[_Rule]:
    factors = [factor for x, _ in terms for factor in x]
    present = {
        f.atom.source if isinstance(f.atom, Part) else f.atom
        for f in factors
        if f.power < 0 or not isinstance(f.atom, Named)
    }
    own = [
        _rule(_split(relation, cuts), by_scalars=bound.isdisjoint(relation.atoms))
        for atom in sorted(present)
        for relation in _relations(atom)
    ]
    return [rule for rule in (*(_rule(relation, by_scalars=False) for relation in assuming), *own) if rule]


@functools.lru_cache(maxsize=1024)
def _rule(relation: Terms, *, by_scalars: bool) -> _Rule | None:
    """Solved for its largest product that has every free index. ``by_scalars`` lets it divide by those."""

    def size(item: tuple[Product, Fraction]) -> tuple[object, ...]:
        powers = [(isinstance(f.atom, Scalar), max(f.power, -f.power)) for f in item[0]]
        degrees = [sum(p for is_scalar, p in powers if is_scalar == kind) for kind in (False, True)]
        return sum(index < 0 for index in index_sizes(item[0])), *degrees, item[0]

    products = [
        (x, c)
        for x, c in relation
        if x and {*relation.free} <= {*index_sizes(f for f in x if not isinstance(f.atom, Delta))}
    ]
    if not products:
        return None
    lead, number = max(products, key=size)
    arrays = tuple(factor for factor in lead if not isinstance(factor.atom, Scalar))
    if by_scalars and len(arrays) > 1:
        relation, lead = relation * power(Terms.times(f for f in lead if f not in arrays), -1), arrays
    return _Rule(lead, Terms.times(lead) - relation * (1 / number))


def _reduced(terms: Terms, rules: Sequence[_Rule]) -> Terms:
    def in_product(factors: Product, sums: dict[int, sympy.Expr]) -> Terms | None:
        present = {factor.atom for factor in factors}
        for pattern, value in (rule for rule in rules if all(f.atom in present for f in rule.pattern)):
            for names in _matches(pattern, factors, {}):
                inner = [new for old, new in names.items() if old < 0]
                if all(index in sums and [*names.values()].count(index) == 1 for index in inner):
                    rest = Terms.times(
                        [*factors, *(f.renamed(names)._replace(power=-f.power) for f in pattern)]
                    )
                    if rest.free.keys().isdisjoint(inner):
                        for index in inner:
                            del sums[index]
                        return rest * value.renamed({old: new for old, new in names.items() if old >= 0})
        return None

    for _ in range(_MOST_ROUNDS if rules else 0):
        if (new := terms.mapped(in_product)) == terms:
            break
        terms = new
    return terms


def _matches(pattern: Product, factors: Product, names: dict[int, int]) -> Iterator[dict[int, int]]:
    """Each way to name the pattern's indices so that its factors are among these."""
    if not pattern:
        yield names
        return
    if names:
        spend()
    wanted = pattern[0]
    for place, factor in enumerate(factors):
        if factor.atom == wanted.atom and (
            factor.power < 0 if wanted.power < 0 else factor.power >= wanted.power
        ):
            for indices in dict.fromkeys(
                tuple(factor.indices[a] for a in order) for order in factor.atom.symmetries
            ):
                more = dict(names)
                if all(more.setdefault(old, new) == new for old, new in zip(wanted.indices, indices)):
                    yield from _matches(pattern[1:], factors[:place] + factors[place + 1 :], more)
