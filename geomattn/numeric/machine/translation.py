"""A plan's steps as instructions of the machine: a rule for each primitive but SymPy formulas."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import cast

import numpy as np

from geomattn.numeric.dense.plan import Plan
from geomattn.numeric.dense.rules import dense_jet, parts_of
from geomattn.numeric.dense.shadows import Shadows
from geomattn.numeric.graph import Graph, ScalarCode, TooLargeToTrace
from geomattn.numeric.jet import Jet
from geomattn.numeric.machine import kernels
from geomattn.numeric.machine.assembly import Assembly, Block, Machine, NotCompiled, gain
from geomattn.program.constant import object_array
from geomattn.program.moves import places
from geomattn.program.steps import Primitive, Step

_NOTHING = Block(0, 0, 1)


class Translation:
    """One pass through a plan, with derivatives up to ``order`` along so many directions."""

    def __init__(self, assembly: Assembly, arithmetic: Shadows, directions: int, order: int) -> None:
        self._assembly, self._arithmetic, self._order = assembly, arithmetic, order
        self._directions = directions
        self._rows = [math.comb(directions + degree, degree) for degree in range(order + 1)]
        self._constants: dict[Step, np.ndarray] = {}
        self._blocks: dict[Step, Block] = {}
        self._spare: list[Block] = []

    def __call__(self, plan: Plan, x: Block) -> Block:
        """The plan's output. Its input is left as it is."""
        assembly, folded = self._assembly, plan.fold(self._arithmetic, x.size)
        output = plan.program.output
        last_use = {operand: step for step in plan.steps for operand in step.operands} | {output: None}
        for step, (offset, *slope) in folded.items():
            offset = offset.reshape(2, *step.shape)
            if not slope:
                self._constants[step] = offset
                continue
            self._blocks[step] = moved = assembly.times_weights(x, slope[0].reshape(2, x.size, -1))
            if offset.any():
                assembly.emit(
                    kernels.add,
                    moved.address,
                    1,
                    moved.size,
                    moved.address,
                    1,
                    assembly.constant(offset).address,
                    1,
                    1,
                )
        for step in plan.steps:
            if step.primitive is Primitive.INPUT:
                self._blocks[step] = self._moved(places((x.size,)), x)
            elif step.primitive in _RULES:
                self._blocks[step] = _RULES[step.primitive](self, step)
            else:
                raise NotCompiled
            dead = [
                each
                for each in dict.fromkeys(step.operands)
                if last_use[each] is step and each in self._blocks
            ]
            # What a rule made on its way is dead too.
            assembly.release(*({*self._spare, *map(self._blocks.pop, dead)} - {self._blocks[step]}))
            self._spare = []
        return self._block(output)

    def _block(self, step: Step) -> Block:
        if step not in self._blocks:
            self._blocks[step] = self._assembly.constant(self._constants[step])
        return self._blocks[step]

    def _own(self, block: Block) -> Block:
        self._spare.append(block)
        return block

    def _moved(self, picks: np.ndarray, *blocks: Block) -> Block:
        return self._own(self._assembly.moved(picks, *blocks))

    def _arranged(self, step: Step, picks: np.ndarray) -> Block:
        block = self._block(step)
        is_same = picks.size == block.size and (picks.ravel() == np.arange(picks.size)).all()
        return block if is_same else self._moved(picks, block)

    def _broadcast(self, step: Step) -> list[Block]:
        return [self._arranged(x, np.broadcast_to(places(x.shape), step.shape)) for x in step.operands]

    def _result(self, size: int, degree: int) -> tuple[Block, int, int]:
        """A new array, with its counts of first and second derivatives."""
        degree = min(degree, self._order)
        first, second = (self._directions * (degree >= k) for k in (1, 2))
        return self._own(self._assembly.new(self._rows[degree], size)), first, second

    def _product(self, x: Block, y: Block) -> Block:
        out, *counts = self._result(x.size, self._rows.index(x.rows) + self._rows.index(y.rows))
        self._assembly.emit(kernels.multiply, out.address, *counts, x.size, *x[:2], *y[:2])
        return out

    def _applied(self, x: Block, function: Callable[[Jet], Jet]) -> Block:
        """The function and its two derivatives are traced as scalar code, so each has its one definition."""
        graph = Graph(self._arithmetic.parameters)
        try:
            jet = function(Jet(graph, 2, {(): graph.inputs(1), (0,): object_array([graph.like(1)], (1,))}))
        except (TooLargeToTrace, ZeroDivisionError):
            raise NotCompiled from None
        code = ScalarCode([graph.like(jet.derivative(*[0] * degree)[0]) for degree in range(3)])
        leaves = tuple(None if kind == "input" else _leaf(value) for kind, value in code.leaves)
        if not {name for name, _, _ in code.steps} <= kernels.SCALAR_OPERATIONS:
            raise NotCompiled
        steps = tuple((name, target, tuple(sources)) for name, target, sources in code.steps)
        slopes = self._own(self._assembly.new(3, x.size))
        kernel = kernels.entry_by_entry(leaves, steps, tuple(code.outputs))
        self._assembly.emit(kernel, slopes.address, x.size, x.address)
        out, *counts = self._result(x.size, 2)
        self._assembly.emit(kernels.chain_rule, out.address, *counts, x.size, *x[:2], slopes.address)
        return out

    def _summed(self, x: Block, length: int) -> Block:
        return self._assembly.times_weights(x, np.ones((2, length, 1)))

    def _chosen(self, test: Block, x: Block, y: Block, *, is_kink: bool = True) -> Block:
        out = self._own(self._assembly.new(max(x.rows, y.rows), x.size))
        self._assembly.emit(kernels.choose, *out, *x[:2], *y[:2], test.address, is_kink)
        return out

    def _larger(self, x: Block, y: Block, *, is_kink: bool = True) -> Block:
        gap = self._own(self._assembly.added(x.part(0, 1), y.part(0, 1), -1))
        return self._chosen(gap, x, y, is_kink=is_kink)

    def _largest(self, x: Block, picks: np.ndarray, *, is_kink: bool = True) -> Block:
        """Along the first axis of the picks, by halves."""
        while half := len(picks) // 2:
            pair = self._moved(picks[:half], x), self._moved(picks[half : 2 * half], x)
            larger, rest = self._larger(*pair, is_kink=is_kink), picks[2 * half :]
            order = np.concatenate([places(picks[:half].shape), rest + larger.size])
            x, picks = self._moved(order, larger, x), places(order.shape)
        return self._moved(picks, x)

    # The rules

    def move(self, step: Step) -> Block:
        starts = np.cumsum([0, *(math.prod(x.shape) for x in step.operands)])
        picks = step.option(*(places(x.shape, start) for x, start in zip(step.operands, starts)))
        return self._moved(np.asarray(picks), *map(self._block, step.operands))

    def copy(self, step: Step) -> Block:
        return self._moved(places(step.shape), self._block(step.operands[0]))

    def add(self, step: Step) -> Block:
        x, y = self._broadcast(step)
        return self._assembly.added(x, y)

    def negate(self, step: Step) -> Block:
        return self._assembly.added(_NOTHING, self._block(step.operands[0]), -1)

    def multiply(self, step: Step) -> Block:
        return self._product(*self._broadcast(step))

    def divide(self, step: Step) -> Block:
        top, bottom = step.operands
        inverse = self._applied(self._block(bottom), lambda x: 1 / x)
        if bottom in self._constants:
            inverse = inverse.part(0, 1)
        top_picks, bottom_picks = (np.broadcast_to(places(x.shape), step.shape) for x in step.operands)
        return self._product(self._arranged(top, top_picks), self._moved(bottom_picks, inverse))

    def power(self, step: Step) -> Block:
        return self._applied(self._block(step.operands[0]), lambda x: x**step.option)

    def function(self, step: Step) -> Block:
        return self._applied(self._block(step.operands[0]), lambda x: x.apply(step.option))

    def where(self, step: Step) -> Block:
        holds, x, y = self._broadcast(step)
        half = self._assembly.constant(np.full((2, holds.size), 0.5))
        return self._chosen(self._own(self._assembly.added(holds.part(0, 1), half, -1)), x, y)

    def maximum(self, step: Step) -> Block:
        x, y = self._broadcast(step)
        return self._larger(x, y)

    def largest(self, step: Step) -> Block:
        (x,) = step.operands
        return self._largest(self._block(x), np.moveaxis(places(x.shape), step.option, 0))

    def logsumexp(self, step: Step) -> Block:
        numbers, seen = _last_axis(step)
        # A hidden entry repeats the first that is seen, until its exponential is left out of the sum.
        picks = np.where(seen, numbers, np.take_along_axis(numbers, seen.argmax(axis=-1, keepdims=True), -1))
        x, own = self._moved(picks, self._block(step.operands[0])), places(picks.shape)
        top = self._largest(x.part(0, 1), np.moveaxis(own, -1, 0), is_kink=False)
        gaps = self._own(self._assembly.added(x, self._moved(own // own.shape[-1], top), -1))
        powers = self._moved(np.where(seen, own, -1), self._applied(gaps, lambda x: x.apply("exp")))
        total = self._own(self._summed(powers, own.shape[-1]))
        return self._assembly.added(self._applied(total, lambda x: x.apply("log")), top)

    def sum(self, step: Step) -> Block:
        picks = np.moveaxis(places(step.operands[0].shape), step.option, -1)
        return self._summed(self._arranged(step.operands[0], picks), picks.shape[-1])

    def matmul(self, step: Step) -> Block:
        left, right = step.operands
        length = left.shape[-1]
        if right in self._constants and len(right.shape) <= 2:
            return self._assembly.times_weights(
                self._block(left), self._constants[right].reshape(2, length, -1)
            )
        if left in self._constants and len(right.shape) == 1:
            return self._assembly.times_weights(
                self._block(right), self._constants[left].reshape(2, -1, length).mT
            )
        rows, columns = np.atleast_2d(places(left.shape)), places(right.shape)
        columns = columns[None] if columns.ndim == 1 else columns.mT
        if left in self._constants and len(left.shape) == len(right.shape) == 2:
            turned = self._own(
                self._assembly.times_weights(self._arranged(right, columns), self._constants[left].mT)
            )
            return self._moved(places(step.shape[::-1]).T, turned)
        if math.prod(step.shape) * length * self._rows[-1] > _MOST_TERMS:
            raise NotCompiled
        picks = np.broadcast_arrays(rows[..., :, None, :], columns[..., None, :, :])
        return self._summed(self._product(*map(self._arranged, step.operands, picks)), length)

    def softmax(self, step: Step) -> Block:
        numbers, seen = _last_axis(step)
        x, start = self._arranged(step.operands[0], numbers[seen]), 0
        (out, *counts), spare = (
            self._result(x.size, 2),
            self._own(self._assembly.new(1, 1 + self._directions)),
        )
        for length in filter(None, seen.sum(axis=-1).ravel().tolist()):
            operand = x.address + start, x.rows
            arguments = out.address + start, *counts, x.size, *operand, length, spare.address, gain(length)
            self._assembly.emit(kernels.softmax, *arguments)
            start += length
        picks = np.full(numbers.size, -1)
        picks[numbers[seen]] = np.arange(x.size)
        return out if (picks == np.arange(len(picks))).all() else self._moved(picks, out)


def _last_axis(step: Step) -> tuple[np.ndarray, np.ndarray]:
    """The places of the logits, and which of them the mask shows, with their axis last."""
    (axis, mask), shape = step.option, step.operands[0].shape
    seen = np.broadcast_to(True if mask is None else mask, shape)
    return np.moveaxis(places(shape), axis, -1), np.moveaxis(seen, axis, -1)


# A product of two arrays that both vary is done term by term. Past this, BLAS is faster.
_MOST_TERMS = 2**13
_RULES: dict[Primitive, Callable[[Translation, Step], Block]] = {
    Primitive.BOUNDED: Translation.copy,
    Primitive.MOVE: Translation.move,
    Primitive.ADD: Translation.add,
    Primitive.NEGATE: Translation.negate,
    Primitive.MULTIPLY: Translation.multiply,
    Primitive.DIVIDE: Translation.divide,
    Primitive.POWER: Translation.power,
    Primitive.FUNCTION: Translation.function,
    Primitive.SUM: Translation.sum,
    Primitive.MATMUL: Translation.matmul,
    Primitive.WHERE: Translation.where,
    Primitive.MAXIMUM: Translation.maximum,
    Primitive.LARGEST: Translation.largest,
    Primitive.LOGSUMEXP: Translation.logsumexp,
    Primitive.SOFTMAX: Translation.softmax,
}


def _leaf(value: Fraction) -> Fraction:
    """A constant of scalar code, as its nearest float."""
    if value and not 1e-100 < abs(value) < 1e100:
        raise NotCompiled
    return Fraction(float(value))


def kept_machine(arithmetic: Shadows, key: object, build: Callable[[], Machine]) -> Machine | None:
    """None for a run that the machine does not take: it has one shadow, in float64, and fixed constants."""
    if arithmetic.careful or arithmetic.varies or (arithmetic.copies, arithmetic.dtype) != (2, np.float64):
        return None
    if key not in arithmetic.kept:
        try:
            arithmetic.kept[key] = build()
        except NotCompiled:
            arithmetic.kept[key] = None
    return cast("Machine | None", arithmetic.kept[key])


class CompiledPlan(Plan):
    """A plan that runs on the machine where it can. Below order 2 the products have too few rows to gain."""

    def __call__(self, x: Jet) -> Jet:
        arithmetic, parts = cast(Shadows, x.arithmetic), parts_of(x)
        directions = parts[1].shape[1] if len(parts) > 1 else 0
        counts = tuple(part.shape[1] for part in parts)

        def build() -> Machine:
            assembly = Assembly()
            inputs = assembly.new(sum(counts), len(x))
            return assembly.finished(
                inputs, Translation(assembly, arithmetic, directions, x.order)(self, inputs)
            )

        machine = kept_machine(arithmetic, (self, counts), build) if x.order == 2 else None
        if machine is None:
            return super().__call__(x)
        points, shape = max(part.shape[2] for part in parts), self.program.output.shape
        rows = np.concatenate([np.broadcast_to(p, (2, p.shape[1], points, len(x))) for p in parts], axis=1)
        data = machine(rows.swapaxes(1, 2).reshape(2, points, -1)).reshape(2, points, -1, math.prod(shape))
        outputs = np.split(data.reshape(2, points, -1, *shape).swapaxes(1, 2), [1, 1 + directions], axis=1)
        return dense_jet(arithmetic, x.order, [part for part in outputs if part.size])
