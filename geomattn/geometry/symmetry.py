"""Index symmetries. Each maps an index to a sign and the independent component that it equals."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

Index = tuple[int, ...]
Symmetry = Callable[[Index], tuple[int, Index]]
Swap = tuple[int, tuple[tuple[int, int], ...]]


def no_symmetry(index: Index) -> tuple[int, Index]:
    return 1, index


def symmetric(index: Index) -> tuple[int, Index]:
    return 1, tuple(sorted(index))


def first_two_symmetric(index: Index) -> tuple[int, Index]:
    return 1, (*sorted(index[:2]), *index[2:])


def last_two_symmetric(index: Index) -> tuple[int, Index]:
    return 1, (*index[:-2], *sorted(index[-2:]))


def last_two_antisymmetric(index: Index) -> tuple[int, Index]:
    *rest, c, d = index
    return (c < d) - (c > d), (*rest, min(c, d), max(c, d))


def riemann_symmetry(index: Index) -> tuple[int, Index]:
    """Antisymmetric in each pair, and symmetric between the pairs."""
    (left_sign, left), (right_sign, right) = map(last_two_antisymmetric, (index[:2], index[2:]))
    return left_sign * right_sign, (*min(left, right), *max(left, right))


class Swaps:
    """The symmetry that some exchanges of axes generate.

    Each is a sign and the pairs of axes that are exchanged together: ``(1, ((0, 2), (1, 3)))``.
    """

    def __init__(self, swaps: Iterable[Swap] = ()) -> None:
        self.swaps = frozenset((sign, tuple(sorted(map(_ordered, pairs)))) for sign, pairs in swaps)
        self._known: dict[Index, tuple[int, Index]] = {}

    @classmethod
    def of(cls, symmetry: Symmetry, rank: int) -> Swaps:
        """The exchanges of one or two pairs of axes that a symmetry allows."""
        if isinstance(symmetry, Swaps):
            return symmetry
        index = tuple(range(rank))
        pairs = list(itertools.combinations(index, 2))
        doubles = [(p, q) for p, q in itertools.combinations(pairs, 2) if not {*p} & {*q}]
        images = {swap: symmetry(_swapped(index, swap)) for swap in [*zip(pairs), *doubles]}
        return cls((sign, swap) for swap, (sign, image) in images.items() if image == index)

    def moved(self, places: dict[int, int]) -> set[Swap]:
        """The exchanges among some axes, once those have moved to new places."""
        return {
            (sign, tuple((places[a], places[b]) for a, b in pairs))
            for sign, pairs in self.swaps
            if all(a in places and b in places for a, b in pairs)
        }

    def __call__(self, index: Index) -> tuple[int, Index]:
        if not self.swaps:
            return 1, index
        if index not in self._known:
            signs, orbit, survives = {index: 1}, [index], 1
            for member in orbit:
                for sign, pairs in self.swaps:
                    image = _swapped(member, pairs)
                    if image not in signs:
                        signs[image] = sign * signs[member]
                        orbit.append(image)
                    survives &= signs[image] == sign * signs[member]
            first = min(orbit)
            self._known.update({m: (survives * signs[m] * signs[first], first) for m in orbit})
        return self._known[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return Swaps, (self.swaps,)


def _ordered(pair: tuple[int, int]) -> tuple[int, int]:
    return min(pair), max(pair)


def _swapped(index: Index, pairs: Iterable[tuple[int, int]]) -> Index:
    entries = list(index)
    for a, b in pairs:
        entries[a], entries[b] = entries[b], entries[a]
    return tuple(entries)


def independent(shape: tuple[int, ...], symmetry: Symmetry) -> Iterator[Index]:
    return (index for index in itertools.product(*map(range, shape)) if symmetry(index) == (1, index))


def components(symmetry: Symmetry = no_symmetry) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a method of indices compute each independent component once."""

    def decorate(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def component(self: Any, *index: int) -> Any:
            known = self.known_components
            if (method, index) not in known:
                sign, canonical = symmetry(index)
                if sign and canonical == index:
                    known[method, index] = method(self, *index)
                else:
                    other = component(self, *canonical) if sign else 0
                    known[method, index] = -other if sign < 0 else other
            return known[method, index]

        return component

    return decorate
