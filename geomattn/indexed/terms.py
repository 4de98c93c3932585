"""Sums of products of indexed atoms, each product in one canonical form.

An index is an integer. One that is negative is summed, however often it occurs, and any other is free.
The canonical form removes each δ that it can, and fixes the names of summed indices and the order of
symmetric ones. So two products that differ only in those are one key of a dictionary.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import hashlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import sympy

from geomattn.errors import WorkLimitError
from geomattn.lazy import lazy

Power = int | Fraction
Order = tuple[int, ...]
Sizes = tuple[sympy.Expr, ...]

MAX_TERMS = 20_000
# While a product is taken apart, its summed indices are free ones from this number on.
_OPENED = 100
# A long product costs more: one more product's worth for this much of its length squared.
_SQUARED_FACTORS = 64
# How many more products may be put in canonical form.
_ALLOWANCE: contextvars.ContextVar[Iterator[int] | None] = contextvars.ContextVar("allowance", default=None)


class Atom:
    """A scalar or an array that terms are products of. Atoms that are defined alike are equal.

    ``pieces`` are the terms that define it, whose free indices 0, 1, … are its slots. ``symmetries`` are
    the orders of its slots that leave it as it is.
    """

    is_positive = False
    is_idempotent = False
    # What it abbreviates, if it does.
    definition: Terms | None = None

    def __init__(
        self, identity: object, sizes: Sizes, pieces: Sequence[Terms] = (), swaps: Iterable[Order] = ()
    ) -> None:
        self.sizes, self.pieces = sizes, tuple(pieces)
        text = repr((identity, sizes, [piece.key for piece in pieces]))
        self.key = type(self).__name__ + hashlib.blake2b(text.encode(), digest_size=16).hexdigest()
        self.symmetries = _group(len(sizes), tuple(swaps))
        inner = {atom for piece in pieces for atom in piece.atoms}
        self.height: int = 1 + max((atom.height for atom in inner), default=-1)
        self._leaves: frozenset[Atom] = frozenset().union(*(atom.leaves for atom in inner))

    @property
    def leaves(self) -> frozenset[Atom]:
        """The atoms without pieces that it is made of."""
        return self._leaves if self.pieces else frozenset([self])

    def derivative(self, variable: Atom) -> Terms:
        """By a leaf that it depends on, whose indices follow its own."""
        count = len(self.sizes)
        return product(Terms.of(Delta(size), a, count + a) for a, size in enumerate(self.sizes))

    def rebuilt(self, change: Callable[[Terms], Terms]) -> Terms:
        """The same kind of atom, made of changed pieces."""
        return self.whole if self.definition is None else change(self.definition)

    @property
    def whole(self) -> Terms:
        return Terms.of(self, *range(len(self.sizes)))

    def added(self, variable: Atom) -> range:
        """The indices that a derivative adds."""
        return range(len(self.sizes), len(self.sizes) + len(variable.sizes))

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self.key == other.key

    def __lt__(self, other: Atom) -> bool:
        return self.key < other.key


class Delta(Atom):
    is_idempotent = True

    def __init__(self, size: sympy.Expr) -> None:
        super().__init__("δ", (size, size), swaps=[(1, 0)])


class Scalar(Atom):
    """A symbol, a prime under a root, another irrational number, or a size."""

    def __init__(self, value: sympy.Expr) -> None:
        super().__init__(sympy.srepr(value), ())
        self.value, self.is_positive = value, bool(value.is_positive)


class Factor(NamedTuple):
    atom: Atom
    indices: tuple[int, ...]
    power: Power = 1

    def renamed(self, names: Mapping[int, int]) -> Factor:
        return Factor(self.atom, tuple(names.get(i, i) for i in self.indices), self.power)

    def ordered(self, names: Mapping[int, int]) -> Factor:
        """Renamed, with its symmetric indices in their least order."""
        new = [names.get(i, i) for i in self.indices]
        return Factor(
            self.atom, min(tuple(new[a] for a in order) for order in self.atom.symmetries), self.power
        )


Product = tuple[Factor, ...]


class Terms:
    """An immutable sum of products, with rational coefficients."""

    def __init__(self, items: Iterable[tuple[Product, Fraction]] = ()) -> None:
        sums: dict[Product, Fraction] = {}
        for factors, coefficient in items:
            sums[factors] = sums[factors] + coefficient if factors in sums else coefficient
        self.coefficients = {factors: c for factors, c in sums.items() if c}
        require_work(len(self.coefficients))

    @staticmethod
    def number(value: Power) -> Terms:
        return Terms([((), Fraction(value))])

    @staticmethod
    def of(atom: Atom, *indices: int) -> Terms:
        return Terms.times([Factor(atom, indices)])

    @staticmethod
    def times(factors: Iterable[Factor], coefficient: Power = 1) -> Terms:
        return Terms([_canonical(list(factors), Fraction(coefficient))])

    def __iter__(self) -> Iterator[tuple[Product, Fraction]]:
        return iter(self.coefficients.items())

    def __len__(self) -> int:
        return len(self.coefficients)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Terms) and self.coefficients == other.coefficients

    def __hash__(self) -> int:
        return hash(self.key)

    @lazy
    def key(self) -> str:
        return repr(sorted(([(f.atom.key, f.indices, str(f.power)) for f in x], str(c)) for x, c in self))

    @lazy
    def atoms(self) -> frozenset[Atom]:
        return frozenset(factor.atom for factors, _ in self for factor in factors)

    @lazy
    def free(self) -> dict[int, sympy.Expr]:
        """The size of each free index, in order."""
        found = index_sizes(factor for factors, _ in self for factor in factors)
        return {index: found[index] for index in sorted(found) if index >= 0}

    @property
    def has_sums(self) -> bool:
        return any(index < 0 for factors, _ in self for factor in factors for index in factor.indices)

    def depends_on(self, leaf: Atom) -> bool:
        return any(leaf in atom.leaves for atom in self.atoms)

    def __add__(self, other: Terms | Power) -> Terms:
        return Terms([*self, *_as_terms(other)])

    def __neg__(self) -> Terms:
        return self * -1

    def __sub__(self, other: Terms | Power) -> Terms:
        return self + -other

    def __rsub__(self, other: Power) -> Terms:
        return -self + other

    def __mul__(self, other: Terms | Power) -> Terms:
        if not isinstance(other, Terms):
            return Terms((factors, c * other) for factors, c in self)
        require_work(len(self) * len(other))
        return Terms(_canonical([*x, *_below(y, x)], c * k) for x, c in self for y, k in other)

    __radd__ = __add__
    __rmul__ = __mul__

    def renamed(self, names: Mapping[int, int]) -> Terms:
        """With other free indices."""
        if all(names.get(index, index) == index for index in self.free):
            return self
        return Terms(_canonical([factor.renamed(names) for factor in x], c) for x, c in self)

    def at(self, *indices: int) -> Terms:
        """With these in place of the free indices 0, 1, …."""
        return self.renamed(dict(enumerate(indices)))

    def summed(self, sizes: Mapping[int, sympy.Expr]) -> Terms:
        """Over some free indices."""

        def closed(factors: Product, coefficient: Fraction) -> tuple[Product, Fraction]:
            names = {index: _lowest(factors) - 1 - place for place, index in enumerate(sizes)}
            ranges = {names[index]: size for index, size in sizes.items()}
            return _canonical([factor.renamed(names) for factor in factors], coefficient, ranges)

        return Terms(closed(*item) for item in self) if sizes else self

    def mapped(self, rule: Callable[[Product, dict[int, sympy.Expr]], Terms | None]) -> Terms:
        """Each product replaced by what ``rule`` gives, unless that is None.

        It gets the factors with their summed indices made free, and the sizes of those. Whichever it
        leaves in that dictionary are summed again.
        """
        items: list[tuple[Product, Fraction]] = []
        start = max([_OPENED, *self.free])
        for factors, coefficient in self:
            sizes = index_sizes(factors)
            names = {index: start - index for index in sorted(sizes) if index < 0}
            sums = {new: sizes[old] for old, new in names.items()}
            new = rule(tuple(factor.renamed(names) for factor in factors), sums)
            items += [(factors, coefficient)] if new is None else list(new.summed(sums) * coefficient)
        return Terms(items)

    def derivative(self, variable: Atom, *indices: int) -> Terms:
        """By a scalar, or by an array at these indices."""

        def by_product_rule(factors: Product, sums: object) -> Terms:
            return total(
                Terms.times([*factors, factor._replace(power=-1)], factor.power)
                * _derivative(factor.atom, variable).at(*factor.indices, *indices)
                for factor in factors
                if variable in factor.atom.leaves
            )

        return self.mapped(by_product_rule)


def total(parts: Iterable[Terms]) -> Terms:
    return Terms(item for part in parts for item in part)


def product(parts: Iterable[Terms]) -> Terms:
    return functools.reduce(Terms.__mul__, parts, Terms.number(1))


def index_sizes(factors: Iterable[Factor]) -> dict[int, sympy.Expr]:
    return {index: size for factor in factors for index, size in zip(factor.indices, factor.atom.sizes)}


def components(factors: Iterable[Factor], links: Callable[[int], bool]) -> list[list[Factor]]:
    """The groups of factors that the indices for which ``links`` holds tie together."""
    groups: list[tuple[set[int], list[Factor]]] = []
    for factor in factors:
        own = set(filter(links, factor.indices))
        met = [group for group in groups if group[0] & own]
        groups = [group for group in groups if not group[0] & own]
        groups.append((own.union(*(x for x, _ in met)), [*(f for _, some in met for f in some), factor]))
    return [members for _, members in groups]


@contextlib.contextmanager
def at_most(products: int) -> Iterator[None]:
    """Work past this many products raises `WorkLimitError`."""
    token = _ALLOWANCE.set(iter(range(products, 0, -1)))
    try:
        yield
    finally:
        _ALLOWANCE.reset(token)


def spend(products: int = 1) -> None:
    """Count work against `at_most`."""
    allowance = _ALLOWANCE.get()
    if allowance is not None and not next(itertools.islice(allowance, products - 1, None), 0):
        raise WorkLimitError(
            "the work on a formula for all sizes passed its limit. Give the sizes with subs."
        )


def require_work(count: int) -> None:
    if count > MAX_TERMS:
        raise WorkLimitError(
            f"a formula for all sizes would pass the limit of {MAX_TERMS:,} terms. Give the sizes with subs."
        )


@functools.lru_cache(maxsize=4096)
def _derivative(atom: Atom, variable: Atom) -> Terms:
    return atom.derivative(variable)


def _as_terms(value: Terms | Power) -> Terms:
    return value if isinstance(value, Terms) else Terms.number(value)


def _lowest(factors: Iterable[Factor]) -> int:
    return min([0, *(index for factor in factors for index in factor.indices)])


def _below(factors: Product, others: Product) -> Iterable[Factor]:
    """With summed indices that the others do not have."""
    shift = _lowest(others)
    names = {index: index + shift for index in range(_lowest(factors), 0)}
    return [factor.renamed(names) for factor in factors] if shift and names else factors


@functools.lru_cache(maxsize=1024)
def _group(count: int, generators: tuple[Order, ...]) -> tuple[Order, ...]:
    orders = [tuple(range(count))]
    for order in orders:
        orders += {tuple(order[a] for a in swap) for swap in generators}.difference(orders)
    return tuple(orders)


def _canonical(
    factors: list[Factor], coefficient: Fraction, sums: Mapping[int, sympy.Expr] | None = None
) -> tuple[Product, Fraction]:
    """``sums`` has summed indices that may occur in no factor."""
    spend(1 + len(factors) ** 2 // _SQUARED_FACTORS)
    sums = {i: size for i, size in index_sizes(factors).items() if i < 0} | dict(sums or {})
    powers: dict[tuple[Atom, tuple[int, ...]], Power] = {}
    for factor in _without_deltas(factors, sums):
        place = factor.ordered({})[:2] if factor.atom.symmetries[1:] else factor[:2]
        powers[place] = powers.get(place, 0) + factor.power
    used = {index for (_, indices), power in powers.items() if power for index in indices}
    for size in (size for index, size in sums.items() if index not in used):
        whole, rest = size.as_coeff_Mul()
        coefficient *= int(whole)
        if rest != 1:
            powers[Scalar(rest), ()] = powers.get((Scalar(rest), ()), 0) + 1
    merged = []
    for (atom, indices), power in powers.items():
        if isinstance(atom, Scalar) and atom.value.is_Integer:
            coefficient *= Fraction(int(atom.value)) ** math.floor(power)
            power %= 1
        if power:
            exponent = 1 if atom.is_idempotent else int(power) if power.denominator == 1 else power
            merged.append(Factor(atom, indices, exponent))
    result: list[Factor] = []
    if sums:
        for group in sorted(_labelled(tuple(sorted(x))) for x in components(merged, lambda index: index < 0)):
            result += _below(group, tuple(result))
    return tuple(sorted(result or merged)), coefficient


def _without_deltas(factors: list[Factor], sums: dict[int, sympy.Expr]) -> list[Factor]:
    """Indices that δ makes equal become one, which is free if any is. Those that go leave ``sums``."""
    deltas = [factor for factor in factors if isinstance(factor.atom, Delta)]
    if not deltas:
        return factors
    names, kept = {}, []
    for group in components(deltas, lambda index: True):
        first, *others = sorted({i for factor in group for i in factor.indices}, key=lambda i: (i < 0, i))
        for index in others:
            names[index] = first
            if sums.pop(index, None) is None:
                kept.append(Factor(group[0].atom, (first, index)))
    return kept + [factor.renamed(names) for factor in factors if not isinstance(factor.atom, Delta)]


@functools.lru_cache(maxsize=65536)
def _labelled(factors: Product) -> Product:
    """With the summed indices −1, −2, … in an order that depends on their places alone.

    Indices are told apart by their neighbours. Where that leaves a tie, each choice is tried.
    """
    sums = {index: size for index, size in index_sizes(factors).items() if index < 0}

    def ranked(marks: Mapping[int, tuple[object, ...]]) -> dict[int, int]:
        order = sorted(set(marks.values()))
        return {index: -1 - order.index(mark) for index, mark in marks.items()}

    def surroundings(index: int, colours: dict[int, int]) -> tuple[object, ...]:
        marked = colours | {index: -len(sums) - 1}
        return -colours[index], *sorted(f.ordered(marked) for f in factors if index in f.indices)

    def least(colours: dict[int, int]) -> Product:
        while (count := len(set(colours.values()))) < len(sums):
            colours = ranked({index: surroundings(index, colours) for index in sums})
            if len(set(colours.values())) == count:
                shades = list(colours.values())
                tie = max(shade for shade in shades if shades.count(shade) > 1)
                choices = (index for index in sums if colours[index] == tie)
                return min(least(ranked({i: (-colours[i], i != x) for i in sums})) for x in choices)
        return tuple(sorted(factor.ordered(colours) for factor in factors))

    return least(ranked({index: (_name(size),) for index, size in sums.items()}))


_name = functools.lru_cache(maxsize=256)(str)
