"""Index symmetries. Each maps an index to a sign and the independent component that it equals."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

Index = tuple[int, ...]
Symmetry = Callable[[Index], tuple[int, Index]]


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
