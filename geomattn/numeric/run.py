"""A program run on jets: one rule for each primitive."""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np
import sympy

from geomattn.numeric.arithmetic import Arithmetic
from geomattn.numeric.expressions import interpret
from geomattn.numeric.jet import Jet, join
from geomattn.numeric.selection import larger, largest, where
from geomattn.numeric.softmax import logsumexp, softmax
from geomattn.program.moves import Move, is_symbolic, places
from geomattn.program.steps import Primitive, Program, Step


def run(program: Program, *inputs: Jet) -> Jet:
    """The output, with as many derivatives as the inputs have."""
    run_whole = inputs[0].arithmetic.run_whole
    if run_whole and len(inputs) == 1 and (output := run_whole(program, inputs[0])) is not None:
        return output
    # Constants come first, so that an arithmetic which refuses a large one does so before any work.
    values = {x: inputs[0].like(x.option) for x in program.steps if x.primitive is Primitive.CONSTANT}
    for step in program.steps:
        if step.primitive is Primitive.INPUT:
            values[step] = inputs[step.option]
        elif step.primitive is not Primitive.CONSTANT:
            values[step] = RULES[step.primitive](step, *[values[operand] for operand in step.operands])
            for operand in step.operands:
                if program.users[operand][-1] is step:
                    values.pop(operand, None)
    return values[program.output]


def _move(step: Step, *arrays: Jet) -> Jet:
    move = step.option
    if move.kind in ("reshape", "broadcast") and is_symbolic(step.shape):
        move = Move(move.kind, _sizes(step, arrays[0].arithmetic))
    return arrays[0].rearranged(move) if len(arrays) == 1 else join(lambda parts: move(*parts), arrays)


def _sizes(step: Step, arithmetic: Arithmetic) -> tuple[int, ...]:
    """A symbolic size is a parameter."""
    return tuple(int(arithmetic.with_values(sympy.S(size))) for size in step.shape)


def _formulas(step: Step, x: Jet) -> Jet:
    return interpret(step.option.structured, dict(zip(step.option.coordinates, x)), x.arithmetic)


def _where(step: Step, condition: Jet, chosen: Jet, other: Jet) -> Jet:
    if step.operands[0].primitive is not Primitive.CONSTANT:
        return where(condition, chosen, other)
    picks = np.where(step.operands[0].option.entries, places(chosen.shape), places(other.shape, chosen.size))
    return join(lambda parts: np.concatenate([part.ravel() for part in parts])[picks], [chosen, other])


def _plain(operation: Callable[..., Jet]) -> Callable[..., Jet]:
    return lambda step, *operands: operation(*operands)


def _with_option(operation: Callable[..., Jet]) -> Callable[..., Jet]:
    return lambda step, x: operation(x, step.option)


# Each takes a step and its operands.
RULES: dict[Primitive, Callable[..., Jet]] = {
    Primitive.FORMULAS: _formulas,
    Primitive.MOVE: _move,
    Primitive.ADD: _plain(operator.add),
    Primitive.NEGATE: _plain(operator.neg),
    Primitive.MULTIPLY: _plain(operator.mul),
    Primitive.DIVIDE: _plain(operator.truediv),
    Primitive.MATMUL: _plain(operator.matmul),
    Primitive.POWER: _with_option(operator.pow),
    Primitive.FUNCTION: _with_option(Jet.apply),
    Primitive.SUM: _with_option(Jet.sum),
    Primitive.SOFTMAX: _with_option(softmax),
    Primitive.LOGSUMEXP: _with_option(logsumexp),
    Primitive.WHERE: _where,
    Primitive.MAXIMUM: _plain(larger),
    Primitive.LARGEST: _with_option(largest),
    Primitive.BOUNDED: _plain(operator.pos),
}
