"""A program as whole-array steps on dense jets, with its constant and affine steps done beforehand."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np

from geomattn.numeric.dense.rules import RULES, Parts, dense_jet, joint_rule, parts_of
from geomattn.numeric.dense.shadows import Shadowed, Shadows
from geomattn.numeric.jet import Jet, Key
from geomattn.program.moves import is_symbolic
from geomattn.program.steps import Primitive, Program, Step

_LINEAR = (Primitive.MOVE, Primitive.ADD, Primitive.NEGATE, Primitive.SUM, Primitive.BOUNDED)
_BILINEAR = (Primitive.MULTIPLY, Primitive.MATMUL)
_CONSTANT, _AFFINE, _CURVED = range(3)


def _kind(step: Step, kinds: list[int]) -> int:
    """How a step depends on the input, from how its operands do."""
    if step.primitive is Primitive.INPUT:
        return _AFFINE
    if not any(kinds) or step.primitive in _LINEAR:
        return max(kinds, default=_CONSTANT)
    if step.primitive in _BILINEAR or (step.primitive is Primitive.DIVIDE and not kinds[1]):
        return min(sum(kinds), _CURVED)
    return _CURVED


class _Task(NamedTuple):
    """``step`` is ``rule(subject, *operands)``. The subject is itself, or an operand that is done too."""

    step: Step
    rule: Callable[..., Jet] | None
    subject: Step
    operands: tuple[Step, ...]


def _tasks(steps: Sequence[Step]) -> list[_Task]:
    return [_Task(step, None, step, step.operands) for step in steps]


class Plan:
    """A program of one vector.

    ``folded`` are the steps that are a constant, or ``offset + x @ slope``, whose arrays are computed once.
    ``steps`` are those that are left to do at each point, in order. ``widest`` counts the entries of the
    largest array that depends on the point.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        kinds: dict[Step, int] = {}
        after_matrix: set[Step] = set()  # any other affine step is cheaper than a product with its slope
        for step in program.steps:
            kinds[step] = _kind(step, [kinds[operand] for operand in step.operands])
            is_product = step.primitive is Primitive.MATMUL or not after_matrix.isdisjoint(step.operands)
            if kinds[step] == _AFFINE and is_product:
                after_matrix.add(step)
        self._fixed = [step for step in program.steps if kinds[step] != _CURVED]
        needed, self.folded, self.steps = {program.output}, list[Step](), list[Step]()
        for step in reversed(program.steps):
            if step in needed and (kinds[step] == _CONSTANT or step in after_matrix):
                self.folded.append(step)
            elif step in needed:
                self.steps.insert(0, step)
                needed.update(step.operands)
        varying = (step.shape for step in needed if kinds[step] != _CONSTANT)
        self.widest = max(math.prod(x) for x in (*varying, program.output.shape, ()) if not is_symbolic(x))
        joined = dict(zip(self.steps, _tasks(self.steps)))
        for step in self.steps:
            for inner, other in itertools.permutations(step.operands) if step.primitive in _BILINEAR else ():
                rule = joint_rule(step, inner, other, kinds[other] == _CONSTANT)
                if rule and inner in joined and inner is not other and len(program.users[inner]) == 1:
                    joined[step] = _Task(step, rule, inner, (*joined.pop(inner).operands, other))
                    break
        self._joined = list(joined.values())

    def fold(self, arithmetic: Shadows, dimension: int) -> dict[Step, Parts]:
        """For each folded step its value at the origin and, unless it is a constant, its slope."""
        if self not in arithmetic.kept:
            origin = coordinates(arithmetic.zeros((dimension,)), 1)
            with arithmetic.noise.aside():
                values = _run(_tasks(self._fixed), origin, {}, self.folded)
            arithmetic.kept[self] = {step: parts_of(values[step]) for step in self.folded}
        return arithmetic.kept[self]

    def __call__(self, x: Jet) -> Jet:
        """From a dense jet to a dense jet."""
        arithmetic, output = cast(Shadows, x.arithmetic), self.program.output
        if arithmetic.varies:
            return _run(_tasks(self.program.steps), x, {}, [output])[output]
        values = {}
        for step, (offset, *slope) in self.fold(arithmetic, len(x)).items():
            values[step] = dense_jet(arithmetic, x.order, [offset])
            if slope:
                matrix = slope[0].reshape(len(offset), 1, 1, len(x), -1)
                moved = x @ dense_jet(arithmetic, x.order, [matrix])
                moved = moved if len(step.shape) == 1 else moved.reshape(step.shape)
                values[step] = moved + values[step] if offset.any() else moved
        return _run(self._joined if arithmetic.joins_steps else _tasks(self.steps), x, values, [output])[
            output
        ]


def _run(tasks: Sequence[_Task], x: Jet, values: dict[Step, Jet], wanted: list[Step]) -> dict[Step, Jet]:
    last_use = {operand: task.step for task in tasks for operand in task.operands} | dict.fromkeys(wanted)
    for step, rule, subject, operands in tasks:
        if operands:
            values[step] = (rule or RULES[step.primitive])(subject, *[values[each] for each in operands])
        else:
            values[step] = x if step.primitive is Primitive.INPUT else x.like(step.option)
        for operand in operands:
            if last_use[operand] is step:
                values.pop(operand, None)
    return values


def coordinates(point: Shadowed, order: int, directions: np.ndarray | None = None) -> Jet:
    """The dense jet of the point itself: along the axes, or along directions (copies, k, points, n)."""
    arithmetic, (n,) = point.arithmetic, point.shape
    if directions is None:
        directions = np.broadcast_to(np.eye(n, dtype=arithmetic.dtype)[:, None], (arithmetic.copies, n, 1, n))
    return dense_jet(arithmetic, order, [point.data, directions][: order + 1])


def derivatives(dimension: int, order: int) -> int:
    """How many derivatives of this order an entry has."""
    return math.comb(dimension + order - 1, order)


def run_planned(program: Program, x: Jet) -> Jet | None:
    """A program on a jet that has a part for each derivative. None where dense jets do not apply."""
    arithmetic = cast(Shadows, x.arithmetic)
    # Formulas seldom use every coordinate, and a jet that leaves out the zeros is then smaller.
    if x.order > 2 or x.ndim != 1 or program.output.primitive is Primitive.FORMULAS:
        return None
    axes = sorted({a for key in x.parts for a in key})
    degrees = range(1 + max(map(len, x.parts)))
    keys: list[list[Key]] = [list(itertools.combinations_with_replacement(axes, k)) for k in degrees]
    stacks = [np.broadcast_arrays(*(x.derivative(*key).data for key in each)) for each in keys]
    if program not in arithmetic.kept:
        arithmetic.kept[program] = Plan(program)
    dense = arithmetic.kept[program](dense_jet(arithmetic, x.order, [np.concatenate(s, 1) for s in stacks]))
    parts = {
        key: Shadowed(arithmetic, data[:, place : place + 1])
        for degree, data in enumerate(parts_of(dense))
        for place, key in enumerate(itertools.combinations_with_replacement(axes, degree))
    }
    return Jet(arithmetic, x.order, parts)
