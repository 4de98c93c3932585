"""Code on jets, run in plain floats at many points at once, with no promise of accuracy."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy

from geomattn.lazy import lazy, without_caches
from geomattn.numeric.arithmetic import Arithmetic
from geomattn.numeric.bounded import BoundedFloats
from geomattn.numeric.floats import choose_floats
from geomattn.numeric.functions import function
from geomattn.numeric.graph import Graph, ScalarCode, TooLargeToTrace

_CHUNK = 1024


class OnPoints:
    """``compute(arithmetic, point)`` gives some arrays. A call adds a last axis over the points."""

    def __init__(
        self, compute: Callable[[Arithmetic, Any], Sequence[Any]], size: int, parameters: Mapping[Any, Any]
    ) -> None:
        self._compute, self._size, self._parameters = compute, size, parameters

    @lazy
    def _traced(self) -> tuple[Callable[[Sequence[Any]], list[Any]], list[tuple[int, ...]]] | None:
        """Small maps are traced, as a solver asks at every step."""
        graph = Graph(self._parameters)
        try:
            arrays = self._compute(graph, graph.inputs(self._size))
        except TooLargeToTrace:
            return None
        program = ScalarCode([graph.like(node) for array in arrays for node in array.flat])
        return program.bind(_Columns()), [array.shape for array in arrays]

    @np.errstate(all="ignore")
    def __call__(self, points: np.ndarray) -> list[np.ndarray]:
        if self._traced is None:
            chunks = [self._untraced(points[i : i + _CHUNK]) for i in range(0, len(points), _CHUNK)]
            return [np.concatenate(pieces, axis=-1) for pieces in zip(*chunks)]
        run, shapes = self._traced
        columns = run(list(points.T))
        rows = np.empty((len(columns), len(points)))
        for row, column in zip(rows, columns):
            row[:] = column
        ends = itertools.accumulate((int(np.prod(shape)) for shape in shapes), initial=0)
        return [rows[a:b].reshape(*shape, -1) for (a, b), shape in zip(itertools.pairwise(ends), shapes)]

    def _untraced(self, points: np.ndarray) -> list[np.ndarray]:
        floats = BoundedFloats(self._parameters)
        arrays = self._compute(floats, floats.decimals(points.T))
        return [np.broadcast_to(array.value, (*array.shape, len(points))) for array in arrays]

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)


class _Columns:
    """Plain floats, in the form that ``ScalarCode.bind`` asks for."""

    rational = np.float64

    def irrational(self, number: sympy.Expr) -> np.ndarray:
        return np.array(float(number))

    def scalar_function(self, name: str) -> Callable[..., Any]:
        if name == "peak":
            return lambda *logits: np.max(np.broadcast_arrays(*logits), axis=0)
        if name == "choose":
            return choose_floats
        return (lambda x, *derivatives: np.sign(x)) if name == "side" else function(name).floats
