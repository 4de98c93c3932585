"""A table of instructions with its memory: how it is put together, and run at many points."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from geomattn.numeric.dense.noise import summing
from geomattn.numeric.machine import kernels
from geomattn.numeric.machine.cells import INSTRUCTION, aligned, compiled, driver, error_pool
from geomattn.numeric.native import LANES, Compiled
from geomattn.numeric.numba_loop import in_threads, thread_count

# 128 MB for each thread.
_MAX_CELLS = 2**22
# The weights are read again for every two points. Once they outgrow the cache, BLAS on many points is faster.
_MAX_WEIGHTS = 2**21


class NotCompiled(Exception):
    """The machine has no kernel for a step, or too little memory. NumPy then runs the map."""


class Block(NamedTuple):
    """Rows of cells in the workspace. Any further rows count as zero."""

    address: int
    rows: int
    size: int

    def part(self, start: int, rows: int) -> Block:
        return Block(self.address + start * self.size, max(0, min(rows, self.rows - start)), self.size)

    def flat(self) -> Block:
        return Block(self.address, 1, self.rows * self.size)


def gain(length: int) -> int:
    """The error of a sum of so many terms, in units of the shadows' errors, which are two roundings or so."""
    return math.ceil(summing(length) / 2)


class Assembly:
    """Constants lie below address 0, and the arrays that change lie above it."""

    def __init__(self) -> None:
        self._instructions: list[list[int]] = []
        self._kernels: set[Compiled] = set()  # which keeps their code in memory
        self._places, self._weights = [np.empty(0, np.int64)], [np.empty(0)]
        self._constants = [np.empty(0)]
        self._free: dict[int, list[int]] = defaultdict(list)
        self._cells = self._longest = self._lowest = self._place_count = self._weight_count = 0

    def new(self, rows: int, size: int) -> Block:
        self._longest = max(self._longest, size)
        if self._free[rows * size]:
            return Block(self._free[rows * size].pop(), rows, size)
        # Rows that lie a power of two apart would share their sets in the cache.
        address, self._cells = self._cells, self._cells + rows * size + 2
        if not size or self._cells > _MAX_CELLS:
            raise NotCompiled
        return Block(address, rows, size)

    def release(self, *blocks: Block) -> None:
        for block in blocks:
            if block.address >= 0:
                self._free[block.rows * block.size].append(block.address)

    def constant(self, copies: np.ndarray) -> Block:
        """From a number and its shadow, along the first axis."""
        cells = np.tile(copies.reshape(2, -1).T, 2)
        self._constants.append(cells.ravel())
        self._lowest, self._longest = self._lowest - len(cells), max(self._longest, len(cells))
        return Block(self._lowest, 1, len(cells))

    def emit(self, write: Callable[..., None], *arguments: int) -> None:
        self._kernels.add(kernel := compiled(write, len(arguments)))
        self._instructions.append([kernel.address, *arguments, *[0] * (INSTRUCTION - 1 - len(arguments))])

    def moved(self, picks: np.ndarray, *blocks: Block) -> Block:
        """The entries with these numbers, counted through all the blocks. The number −1 stands for zero."""
        picks = np.ravel(picks)
        out, start = self.new(max(block.rows for block in blocks), len(picks)), -1
        for block in (Block(0, 0, 1), *blocks):
            if len(own := np.flatnonzero((start <= picks) & (picks < start + block.size))):
                self._places.append(np.column_stack([own, picks[own] - start]).ravel())
                self.emit(kernels.move, *out, *block, self._place_count, len(own))
                self._place_count += 2 * len(own)
            start += block.size
        return out

    def added(self, x: Block, y: Block, sign: int = 1) -> Block:
        out = self.new(max(x.rows, y.rows), y.size)
        self.emit(kernels.add, *out, *x[:2], *y[:2], sign)
        return out

    def times_weights(self, x: Block, matrix: np.ndarray) -> Block:
        """Each run of entries of x, times a matrix with the axes (copies, length, columns)."""
        _, length, columns = matrix.shape
        if self._weight_count + matrix.size > _MAX_WEIGHTS:
            raise NotCompiled
        padded = np.pad(matrix, [(0, 0), (0, 0), (0, -columns % kernels.PANEL)], mode="edge")
        self._weights.append(padded.reshape(2, length, -1, kernels.PANEL).transpose(2, 1, 3, 0).ravel())
        runs = x.size // length
        out = self.new(x.rows, runs * columns)
        arguments = out.address, x.rows * runs, columns, x.address, length, gain(length), self._weight_count
        self.emit(kernels.times_weights, *arguments)
        self._weight_count += padded.size
        return out

    def transposed(self, x: Block) -> Block:
        picks = np.arange(x.rows * x.size).reshape(x.rows, x.size).T
        return Block(self.moved(picks, x.flat()).address, x.size, x.rows)

    def inner(self, x: Block, y: Block) -> Block:
        """The inner product of each row of x with each row of y."""
        out = self.new(x.rows, y.rows)
        self.emit(kernels.times_cells, *out, x.address, x.size, gain(x.size), y.address)
        return out

    def finished(self, inputs: Block, outputs: Block) -> Machine:
        instructions = np.array(self._instructions, np.int64).reshape(-1, INSTRUCTION)
        end = 1 + instructions.size
        instructions[:, -1] = end  # where the places of the moves begin
        zeros = [self._lowest - self._longest]
        table = np.concatenate([zeros, instructions.ravel(), *self._places], dtype=np.int64)
        below = np.concatenate([np.zeros(self._longest * LANES), *self._constants[::-1]])
        weights = np.concatenate(self._weights, out=aligned(self._weight_count))
        return Machine(
            table, end, weights, below, self._cells, inputs.flat(), outputs.flat(), [*self._kernels]
        )


class Machine(NamedTuple):
    """Call it with data of shape (copies, points, count), and it gives the same."""

    table: np.ndarray
    end: int
    weights: np.ndarray
    constants: np.ndarray
    cells: int
    inputs: Block
    outputs: Block
    kernels: Sequence[Compiled]

    def __call__(self, data: np.ndarray) -> np.ndarray:
        count = data.shape[1]
        groups = (count + 1) // 2
        even = np.concatenate([data, data[:, -1:]], axis=1) if count % 2 else data
        inputs = np.ascontiguousarray(even.reshape(2, groups, 2, self.inputs.size).transpose(1, 3, 2, 0))
        outputs = np.empty((groups, self.outputs.size, 2, 2))
        run, pool, share = driver(), error_pool(), -(-groups // thread_count())
        layout = self.end, self.inputs.address, self.inputs.size, self.outputs.address, self.outputs.size

        def work(first: int) -> None:
            memory = aligned(len(self.constants) + self.cells * LANES)
            memory[: len(self.constants)] = self.constants
            arrays = (
                memory[len(self.constants) :],
                self.weights,
                pool,
                self.table.view(float),
                inputs,
                outputs,
            )
            run(arrays, first, min(first + share, groups), *layout)

        in_threads(work, range(0, groups, share))
        return outputs.transpose(3, 0, 2, 1).reshape(2, 2 * groups, -1)[:, :count]
