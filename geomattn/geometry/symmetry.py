"""Index symmetries, and the tables that compute each independent component once."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar, cast

Index = tuple[int, ...]
# A sign, and the pairs of axes that are exchanged together: (1, ((0, 2), (1, 3))) says T_abcd = T_cdab.
Swap = tuple[int, tuple[tuple[int, int], ...]]

Method = TypeVar("Method", bound=Callable[..., object])


class Swaps:
    """The symmetry of a tensor, as the exchanges of axes that generate it.

    Call it on an index for the sign and the index of the independent component that this one equals. The
    sign is 0 where the symmetry forces a zero. An exchange of axes that the index lacks does not apply.
    """

    def __init__(self, swaps: Iterable[Swap] = ()) -> None:
        self.swaps = frozenset((sign, tuple(sorted(map(_ordered, pairs)))) for sign, pairs in swaps)
        self._by_pattern: dict[Index, tuple[int, Index]] = {}

    @classmethod
    def of(cls, symmetry: Callable[[Index], tuple[int, Index]], rank: int) -> Swaps:
        """The exchanges of one or two pairs of axes that a function like ``__call__`` allows."""
        if isinstance(symmetry, Swaps):
            return symmetry
        index = tuple(range(rank))
        pairs = list(itertools.combinations(index, 2))
        doubles = [(p, q) for p, q in itertools.combinations(pairs, 2) if not {*p} & {*q}]
        images = {swap: symmetry(_swapped(index, swap)) for swap in [*zip(pairs), *doubles]}
        return cls((sign, swap) for swap, (sign, image) in images.items() if image == index)

    def moved(self, places: Mapping[int, int]) -> Swaps:
        """The exchanges among some axes, once those have moved to new places."""
        return Swaps(
            (sign, tuple((places[a], places[b]) for a, b in pairs))
            for sign, pairs in self.swaps
            if all(a in places and b in places for a, b in pairs)
        )

    def __call__(self, index: Index) -> tuple[int, Index]:
        if not self.swaps:
            return 1, index
        # Only the order of the entries matters, and there are few orders in any dimension.
        entries = sorted(index)
        pattern = tuple(map(entries.index, index))
        if pattern not in self._by_pattern:
            self._by_pattern.update(self._orbit(pattern))
        sign, first = self._by_pattern[pattern]
        return sign, index if first == pattern else tuple(map(entries.__getitem__, first))

    def _orbit(self, index: Index) -> dict[Index, tuple[int, Index]]:
        swaps = [(sign, pairs) for sign, pairs in self.swaps if all(b < len(index) for _, b in pairs)]
        signs, orbit, survives = {index: 1}, [index], 1
        for member in orbit:
            for sign, pairs in swaps:
                image = _swapped(member, pairs)
                if image not in signs:
                    signs[image] = sign * signs[member]
                    orbit.append(image)
                survives &= signs[image] == sign * signs[member]
        first = min(orbit)
        return {member: (survives * signs[member] * signs[first], first) for member in orbit}

    def entry(self, index: Index, known: dict[Index, Any], compute: Callable[[Index], object]) -> Any:
        """A component, kept in ``known``. Only independent ones are computed, and a forced zero is 0."""
        if index not in known:
            sign, first = self(index)
            if not sign:
                return 0
            if first not in known:
                known[first] = compute(first)
            known[index] = known[first] if sign > 0 else -known[first]
        return known[index]

    def __or__(self, other: Swaps) -> Swaps:
        return Swaps(self.swaps | other.swaps)

    def __and__(self, other: Swaps) -> Swaps:
        return Swaps(self.swaps & other.swaps)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Swaps) and self.swaps == other.swaps

    def __hash__(self) -> int:
        return hash(self.swaps)

    def __reduce__(self) -> tuple[object, ...]:
        return Swaps, (self.swaps,)

    def __repr__(self) -> str:
        return f"Swaps({sorted(self.swaps)})" if self.swaps else "no_symmetry"


def _ordered(pair: tuple[int, int]) -> tuple[int, int]:
    return min(pair), max(pair)


def _swapped(index: Index, pairs: Iterable[tuple[int, int]]) -> Index:
    entries = list(index)
    for a, b in pairs:
        entries[a], entries[b] = entries[b], entries[a]
    return tuple(entries)


def symmetric(*axes: int) -> Swaps:
    return Swaps((1, (pair,)) for pair in itertools.combinations(axes, 2))


def antisymmetric(*axes: int) -> Swaps:
    return Swaps((-1, (pair,)) for pair in itertools.combinations(axes, 2))


no_symmetry = Swaps()
riemann_symmetry = antisymmetric(0, 1) | antisymmetric(2, 3) | Swaps([(1, ((0, 2), (1, 3)))])


def independent(shape: tuple[int, ...], symmetry: Swaps) -> Iterator[Index]:
    return (index for index in itertools.product(*map(range, shape)) if symmetry(index) == (1, index))


class ComponentTables:
    """A base for classes whose methods are decorated with `components`. It holds their results."""

    def __init__(self) -> None:
        self.tables: defaultdict[object, dict[Index, Any]] = defaultdict(dict)


def components(symmetry: Swaps = no_symmetry) -> Callable[[Method], Method]:
    """Make a method of indices compute each independent component once."""

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        def component(self: ComponentTables, *index: int) -> object:
            known = self.tables[method]
            if index in known:
                return known[index]
            return symmetry.entry(index, known, lambda first: method(self, *first))

        return cast(Method, component)

    return decorate
