"""Second-order Taylor arithmetic on arrays, with derivatives only for the rows that move.

A *series* is a tensor (sides, terms, points, ...). Its terms are the value, the n first derivatives and the
second ones in the order of `pairs`; a constant has the value alone. A second side, if there is one, is
jittered. Each of these three axes may be 1, and then broadcasts.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from geomattn.models.jitter import Jitter
from geomattn.models.torch_jet import pairs

LEADING = 3


class Rows(NamedTuple):
    """A range of an ``axis``, which is counted from the end and has ``size`` places."""

    axis: int
    start: int
    length: int
    size: int

    @property
    def stop(self) -> int:
        return self.start + self.length

    def of(self, series: Tensor) -> Tensor:
        return series if series.shape[self.axis] == 1 else series.narrow(self.axis, self.start, self.length)


class Array(NamedTuple):
    """One series; or, in a text where some tokens stay, that of the moving ``rows`` and a constant one.

    ``still`` has the whole shape, and what it holds in ``rows`` is never read.
    """

    series: Tensor
    still: Tensor | None = None
    rows: Rows | None = None

    @property
    def shape(self) -> torch.Size:
        return (self.series if self.still is None else self.still).shape[LEADING:]

    @property
    def constant(self) -> bool:
        return self.series.shape[1] == 1

    def whole(self) -> Tensor:
        if self.still is None or self.rows is None:
            return self.series
        series = self.series.new_zeros(self.series.shape[:LEADING] + self.shape)
        series[:, :1] = self.still
        self.rows.of(series).copy_(self.series)
        return series

    def map(self, function: Callable[[Tensor], Tensor], axis: int | None = None) -> Array:
        """Apply a function that keeps the rows apart, and may move them to ``axis``."""
        if self.still is None or self.rows is None:
            return Array(function(self.series))
        rows = self.rows if axis is None else self.rows._replace(axis=axis)
        return Array(function(self.series), function(self.still), rows)

    def with_axes(self, count: int) -> Array:
        if not (missing := count - len(self.shape)):
            return self
        return self.map(lambda series: series[(slice(None),) * LEADING + (None,) * missing])

    def thinned(self, axis: int) -> Array:
        """Set apart the rows at either end that have no derivatives, and one value at all the points."""
        if self.rows or self.constant or (size := self.shape[axis]) == 1:
            return self
        series = self.series.movedim(axis, 0)
        moves = series[:, :, 1:].any(tuple(range(1, series.ndim)))
        moves |= (series[:, 0, 0] != series[:, 0, 0, :1]).flatten(1).any(1)
        places = moves.nonzero().flatten().tolist() or [0]
        rows = Rows(axis, places[0], places[-1] + 1 - places[0], size)
        return self if rows.length == size else Array(rows.of(self.series), self.series[:, :1, :1], rows)

    def divided(self, rows: Rows) -> tuple[Tensor, Tensor] | None:
        """The series of ``rows`` and the constant one, unless something else moves."""
        if self.constant:
            return rows.of(self.series), self.series
        series, still, found = self.thinned(rows.axis)
        return (series, still) if still is not None and found == rows else None


def by_rows(rule: Callable[..., Tensor], operands: Sequence[Array], mixes: Collection[int] = ()) -> Array:
    """Apply a rule for series, under which entries meet only along the axes that it ``mixes``."""
    count = max(len(operand.shape) for operand in operands)
    operands = [operand.with_axes(count) for operand in operands]
    rows = next((operand.rows for operand in operands if operand.rows), None)
    if rows and rows.axis not in mixes:
        parts = [part for operand in operands if (part := operand.divided(rows))]
        if len(parts) == len(operands):
            moving, still = zip(*parts)
            return Array(rule(*moving), rule(*still), rows)
    return Array(rule(*(operand.whole() for operand in operands)))


class Arithmetic:
    """The rules of differentiation on series in ``coordinates`` variables.

    Without a ``jitter`` nothing is written in place, so autograd can follow.
    """

    def __init__(self, coordinates: int, jitter: Jitter | None) -> None:
        self._sections = [1, coordinates, coordinates * (coordinates + 1) // 2]
        self.jitter = jitter

    def start(self, points: Tensor, directions: Tensor) -> Tensor:
        """The series of ``points`` (sides, points, size) moving along ``directions`` (points, n, size)."""
        first = directions.transpose(0, 1).expand(len(points), -1, -1, -1)
        second = first.new_zeros(len(points), self._sections[2], *points.shape[1:])
        return torch.cat([self.rounded(points.clone())[:, None], first, second], 1)

    def derivatives(self, series: Tensor) -> list[Tensor]:
        """Of vectors: (sides, points, m), (sides, points, n, m) and (sides, points, n, n, m)."""
        value, first, second = series.transpose(1, 2).split(self._sections, 2)
        a, b = pairs(count := first.shape[2])
        places = second.new_empty(count, count, dtype=torch.long)
        places[a, b] = places[b, a] = torch.arange(len(a), device=places.device)
        return [value[:, :, 0], first, second[:, :, places]]

    def rounded(self, fresh: Tensor) -> Tensor:
        if self.jitter and fresh.shape[0] == 2:
            jittered = fresh[1]
            jittered.mul_(self.jitter.factors_like(jittered))
        return fresh

    def aligned(self, *operands: Tensor) -> list[Tensor]:
        """With the same three leading axes; a constant gets derivatives of zero."""
        sides, terms, points = (max(series.shape[axis] for series in operands) for axis in range(LEADING))

        def padded(series: Tensor) -> Tensor:
            if series.shape[1] < terms:
                zeros = series.new_zeros(len(series), terms - 1, *series.shape[2:])
                series = torch.cat([series, zeros], 1)
            return series.expand(sides, terms, points, *series.shape[LEADING:])

        return list(map(padded, operands))

    def add(self, left: Tensor, right: Tensor) -> Tensor:
        if left.shape[1] == right.shape[1]:
            return self.rounded(left + right)
        constant, series = (left, right) if left.shape[1] == 1 else (right, left)
        value, rest = series.split([1, series.shape[1] - 1], 1)
        value = value + constant
        return self.rounded(torch.cat([value, rest.expand(value.shape[0], -1, *value.shape[2:])], 1))

    def multiply(
        self, left: Tensor, right: Tensor, times: Callable[[Tensor, Tensor], Tensor] = torch.mul
    ) -> Tensor:
        """Leibniz's rule, for any product ``times``."""
        if left.shape[1] == 1 or right.shape[1] == 1:
            return self.rounded(times(left, right))
        (u, du, ddu), (v, dv, ddv) = left.split(self._sections, 1), right.split(self._sections, 1)
        dus, dvs = du.split(1, 1), dv.split(1, 1)
        cross = [times(dus[a], dvs[b]) for a in range(len(dus)) for b in range(len(dus))]
        mixed = [cross[a * len(dus) + b] + cross[b * len(dus) + a] for a, b in zip(*pairs(len(dus)))]
        second = times(ddu, v) + times(u, ddv) + torch.cat(mixed, 1)
        return self.rounded(torch.cat([times(u, v), times(du, v) + times(u, dv), second], 1))

    def compose(self, function: Callable[[Tensor], tuple[Tensor, Tensor, Tensor]], series: Tensor) -> Tensor:
        """The chain rule, for a ``function`` that gives its value and two derivatives."""
        if series.shape[1] == 1:
            return self.rounded(function(series)[0])
        u, du, ddu = series.split(self._sections, 1)
        value, slope, bend = function(u)
        dus, ddus = du.split(1, 1), ddu.split(1, 1)
        bent = [bend * each for each in dus]
        second = [torch.addcmul(slope * each, bent[a], dus[b]) for each, a, b in zip(ddus, *pairs(len(dus)))]
        return self.rounded(torch.cat([value, slope * du, *second], 1))
