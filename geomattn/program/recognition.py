"""A softmax, a log-sum-exp or a sigmoid that was written out by hand, put back together.

Whole, each is evaluated without overflow, has short derivatives, and shows the bounds that hold for it.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from geomattn.program.moves import Shape, is_symbolic, places
from geomattn.program.shifts import is_zero, without_idle_maxima
from geomattn.program.steps import Primitive, Program, Step
from geomattn.program.traced import Traced, Tracer


def recognised(program: Program) -> Program:
    tracer = Tracer()

    def rule(_: Step, step: Step) -> Step:
        found = _PATTERNS[step.primitive](step, tracer) if step.primitive in _PATTERNS else None
        return step if found is None or found.shape != step.shape else found.step

    return without_idle_maxima(program).rewritten(rule, tracer)


def without_masked_entries(program: Program) -> Program:
    """The entries of a vector that are not zero by a mask, or by being put there as zeros."""
    reached = {program.output}
    for step in reversed(program.steps):
        if step in reached and step.primitive is Primitive.MOVE:
            reached.update(step.operands)
    # For each entry its number among those of the sources, or −1.
    origins: dict[Step, np.ndarray] = {}
    sources: list[Step] = []
    count = 0
    for step in filter(reached.__contains__, program.steps):
        if step.primitive is Primitive.MOVE:
            origins[step] = step.option(*(origins[x] for x in step.operands))
        elif is_zero(step):
            origins[step] = np.full(step.shape, -1)
        else:
            mask = step.option.mask if step.primitive is Primitive.SOFTMAX else None
            origins[step] = np.where(True if mask is None else mask, places(step.shape, count), -1)
            sources.append(step)
            count += math.prod(step.shape)
    if (kept := (numbers := origins[program.output]) >= 0).all() or not kept.any():
        return program
    tracer = Tracer()
    if len(sources) == 1 and np.array_equal(numbers[kept], places(sources[0].shape).ravel()):
        return Program(Traced(tracer, sources[0]).reshape(-1).step)
    return Program(Traced(tracer, program.output)[kept].step)


def unshaped(step: Step) -> Step:
    """The array before any moves that leave its entries in their order."""
    while step.primitive is Primitive.MOVE and step.option.keeps_order:
        step = step.operands[0]
    return step


def reduction_of(step: Step, primitive: Primitive) -> tuple[Step, int] | None:
    """The array that a step sums, or reduces by another primitive, and the axis."""
    if (inner := unshaped(step)).primitive is not primitive:
        return None
    return inner.operands[0], inner.option if isinstance(inner.option, int) else inner.option.axis


def lines_up(reduced: Shape, whole: Shape, axis: int) -> bool:
    """Whether broadcasting pairs each entry with the reduction of its own row."""
    return (1,) * (len(whole) - len(reduced)) + reduced == (*whole[:axis], 1, *whole[axis + 1 :])


def _argument(step: Step, name: str) -> Step | None:
    return step.operands[0] if step.primitive is Primitive.FUNCTION and step.option == name else None


def _is_one(step: Step) -> bool:
    return step.primitive is Primitive.CONSTANT and not step.shape and step.option.entries.item() == 1


def _beside_one(step: Step) -> Step | None:
    """x, in 1 + exp(x)."""
    others = [x for x in step.operands if not _is_one(x)] if step.primitive is Primitive.ADD else []
    return _argument(others[0], "exp") if len(others) == 1 else None


def _logits(step: Step, tracer: Tracer) -> Traced | None:
    """z, in exp(z) or in exp(z) times a mask of ones and zeros."""
    if (logits := _argument(step, "exp")) is not None:
        return Traced(tracer, logits)
    is_choice = step.primitive is Primitive.WHERE and is_zero(step.operands[2])
    if not (is_choice or step.primitive is Primitive.MULTIPLY) or is_symbolic(step.shape):
        return None
    for mask, powers in (step.operands[:2], step.operands[1::-1])[: 2 - is_choice]:
        if mask.primitive is Primitive.CONSTANT and (inner := _logits(powers, tracer)) is not None:
            entries = mask.option.entries
            if ((entries == 0) | (entries == 1)).all():
                return inner.like(entries != 0).where(inner, -np.inf)
    return None


def _has_empty_row(logits: Traced, axis: int) -> bool:
    return logits.shape[axis] == 0 or (logits.masked is not None and bool(logits.masked.all(axis).any()))


def _quotient(step: Step, tracer: Tracer) -> Traced | None:
    top, bottom = step.operands
    if (x := _beside_one(bottom)) is not None:
        if _argument(top, "exp") is x:
            return Traced(tracer, x).apply("sigmoid")
        negated = Traced(tracer, x.operands[0]) if x.primitive is Primitive.NEGATE else -Traced(tracer, x)
        sigmoid = negated.apply("sigmoid")
        return sigmoid if _is_one(top) else Traced(tracer, top) * sigmoid
    if (summed := reduction_of(bottom, Primitive.SUM)) is None:
        return None
    terms, axis = summed
    if not lines_up(bottom.shape, terms.shape, axis):
        return None
    logits = _logits(terms, tracer)
    if logits is None or _has_empty_row(logits, axis):
        weights = Traced(tracer, terms) / Traced(tracer, bottom)
    else:
        weights = logits.softmax(axis)
    if top is terms:
        return weights
    # Values that are mixed first, and divided afterwards.
    if top.primitive is Primitive.MATMUL and axis == len(terms.shape) - 1:
        left, right = top.operands
        if left is terms and (len(right.shape) > 1 or not axis):
            return weights @ Traced(tracer, right)
        if right is terms and not axis:
            return Traced(tracer, left) @ weights
    return None


def _function(step: Step, tracer: Tracer) -> Traced | None:
    (x,) = step.operands
    if step.option == "exp" and x.primitive is Primitive.ADD and x.operands[1].primitive is Primitive.NEGATE:
        logits, total = x.operands[0], x.operands[1].operands[0]
        found = reduction_of(total, Primitive.LOGSUMEXP)
        if found and found[0] is logits and lines_up(total.shape, logits.shape, found[1]):
            return Traced(tracer, logits).softmax(found[1]) if unshaped(total).option.mask is None else None
    if (inner := {"log": _beside_one(x), "log1p": _argument(x, "exp")}.get(step.option)) is not None:
        return Traced(tracer, inner).apply("softplus")
    if step.option == "log" and (summed := reduction_of(x, Primitive.SUM)):
        powers = _logits(summed[0], tracer)
        if powers is not None and not _has_empty_row(powers, summed[1]):
            return powers.logsumexp(summed[1]).reshape(step.shape)
    return None


_PATTERNS: dict[Primitive, Callable[[Step, Tracer], Traced | None]] = {
    Primitive.DIVIDE: _quotient,
    Primitive.FUNCTION: _function,
}
