"""What the machine's kernels are written with.

A *cell* is one vector register: a number at two points, each with its shadow, as `numeric/dense/noise.py`
describes. An array is rows of cells: its value, its n first derivatives, and then ∂_a∂_b for a ≤ b. So no
kernel adds across lanes or has a ragged end, and all the work on two points stays in the processor's cache.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from geomattn.numeric.dense.noise import CLEARANCE, GAIN
from geomattn.numeric.native import LANES, Compiled, Memory, Routine, Value

# Integers to an instruction: its kernel's address, and the arguments.
INSTRUCTION = 16
_POOL = 2048
# Odd steps through the pool of errors, from one row, instruction and pair of points to the next.
_ROW_STRIDE, _INSTRUCTION_STRIDE, _GROUP_STRIDE = 613, 1237, 859
# Added to each shadow, since a kernel does not see underflow. A product of two is still a normal float.
_UNDERFLOW = 1e-130


@functools.cache
def error_pool() -> np.ndarray:
    """Relative errors for the shadows' lanes, never near zero."""
    uniform, pool = np.random.default_rng(0).uniform(-0.5, 0.5, (_POOL, 2)), aligned(_POOL * LANES)
    pool[::2], pool[1::2] = 0, (uniform + np.copysign(0.5, uniform)).ravel() * np.finfo(float).eps * GAIN
    return pool


def aligned(size: int) -> np.ndarray:
    """Empty floats that start on a line of the cache."""
    memory = np.empty(size + 8)
    return memory[-memory.ctypes.data % 64 // 8 :][:size]


class Row:
    """Cells in the workspace. ``row[i] = x`` stores x as it is, and ``put`` with an error in its shadows."""

    def __init__(self, kernel: Kernel, address: Value, number: Value | int) -> None:
        self._kernel, self._memory = kernel, kernel.work + address * LANES
        self._place = number * _ROW_STRIDE

    def __getitem__(self, index: Value | int) -> Value:
        return self._memory[index * LANES]

    def __setitem__(self, index: Value | int, value: Value) -> None:
        self._memory[index * LANES] = value

    def put(self, index: Value | int, value: Value, gain: Value | None = None) -> None:
        self[index] = self._kernel.rounded(value, self._place + index, gain)


class Kernel(Routine):
    """The code of one kind of instruction, as it is being written."""

    def __init__(self) -> None:
        super().__init__(4, 2)
        self.work, self.weights, self._pool, self.table = self.arrays
        self.start, self._salt = self.integers
        self._zeros = self.table.integer(0)
        self._uses = 0

    def zero(self) -> Value:
        return self.number(0, LANES)

    def rounded(self, value: Value, place: Value | int, gain: Value | None = None) -> Value:
        """With a random error in the shadows: of one rounding, or ``gain`` of them."""
        self._uses += 1
        error = self._pool[((self._salt + place + self._uses**2 * 97) & (_POOL - 1)) * LANES]
        value = value + self.vector([f"{x:.1e}" for x in (0, _UNDERFLOW) * 2])
        return value + value * (error if gain is None else error * gain)

    def trusted(self, result: Value, argument: Value, reach: Value | float) -> Value:
        """The result, or NaN where the argument's error is not small beside the reach."""
        return (abs(argument - argument.picked(1, 0, 3, 2)) * CLEARANCE).if_below(reach, result, math.nan)

    def rows(self, address: Value, size: Value, count: Value | None = None) -> Callable[[Value | int], Row]:
        """An array's rows by their numbers. Those from ``count`` on are zero."""

        def row(number: Value | int) -> Row:
            own = address + size * number
            return Row(
                self, own if count is None else own.like(number).if_below(count, own, self._zeros), number
            )

        return row

    def pairs(self, count: Value) -> Iterator[tuple[Value, Value, Value]]:
        """A loop over the rows of ∂_a, of ∂_b and of ∂_a∂_b."""
        first = [count + 1]
        for a in self.range(1, count + 1, carried=first):
            for b in self.range(a, count + 1):
                yield a, b, first[0] + b - a
            first[0] += count + 1 - a

    def total(self, count: Value, row: Row, factors: Row | None = None) -> Value:
        """The sum of a row's first entries, or of their products with those of another."""
        total = [self.zero()]
        for i in self.range(0, count, carried=total):
            total[0] += row[i] if factors is None else row[i] * factors[i]
        return total[0]


@functools.cache
def compiled(write: Callable[..., None], arguments: int) -> Compiled:
    """The kernel that ``write(kernel, *arguments)`` writes. It lives as long as the process."""
    kernel = Kernel()
    write(kernel, *(kernel.table.integer(kernel.start + 1 + k) for k in range(arguments)))
    return kernel.compile()


@functools.cache
def driver() -> Compiled:
    """Runs a table of instructions on each group of two points."""
    routine = Routine(6, 7)
    *shared, inputs, outputs = routine.arrays
    work, table = shared[0], shared[3]
    first, last, end, input_at, input_size, output_at, output_size = routine.integers

    def copy(source: Memory, target: Memory, size: Value) -> None:
        for i in routine.range(0, size * LANES, LANES):
            target[i] = source[i]

    for group in routine.range(first, last):
        copy(inputs + group * input_size * LANES, work + input_at * LANES, input_size)
        salt = [group * _GROUP_STRIDE]
        for start in routine.range(1, end, INSTRUCTION, salt):
            routine.call(table.integer(start), shared, start, salt[0])
            salt[0] += group * 2 + _INSTRUCTION_STRIDE
        copy(work + output_at * LANES, outputs + group * output_size * LANES, output_size)
    return routine.compile()
