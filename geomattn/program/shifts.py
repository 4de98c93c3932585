"""Finding a maximum that cancels, as the one that a stable softmax subtracts does.

Left in, it would give a smooth map kinks wherever two logits tie. So put any other number t in its place,
and follow how each later step depends on t. If the output does not, 0 will do.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import sympy

from geomattn.program.constant import Constant
from geomattn.program.moves import Move, is_symbolic, places
from geomattn.program.steps import Primitive, Program, Recorder, Step

_ZERO = Constant(0, "a number in the map")


class _Dependence(NamedTuple):
    """The entries are v + rate · t, or v · exp(rate · t) if ``is_factor``. ``which`` numbers their t."""

    is_factor: bool
    rate: sympy.Expr
    which: np.ndarray


class _DoesNotCancel(Exception):
    """A step depends on t in some other way."""


# None stands for an array that does not depend on t.
Operands = Sequence[_Dependence | None]


def without_idle_maxima(program: Program) -> Program:
    zeros: set[Step] = set()
    order = {step: place for place, step in enumerate(program.steps)}
    for step in reversed(program.steps):
        if step.primitive in (Primitive.LARGEST, Primitive.MAXIMUM) and _cancels(step, program, order, zeros):
            zeros.add(step)
    if not zeros:
        return program
    recorder = Recorder()
    zero = recorder.step(Primitive.CONSTANT, [], (), _ZERO)

    def spread(step: Step, shape: tuple[int, ...]) -> Step:
        return (
            step
            if step.shape == shape
            else recorder.step(Primitive.MOVE, [step], shape, Move("broadcast", shape))
        )

    def rule(step: Step, copy: Step) -> Step:
        others = [new for old, new in zip(step.operands, copy.operands) if old not in zeros]
        if step in zeros or (not others and step.primitive in (Primitive.MOVE, Primitive.NEGATE)):
            zeros.add(step)
            return spread(zero, step.shape)
        return spread(others[0], step.shape) if step.primitive is Primitive.ADD and len(others) == 1 else copy

    return program.rewritten(rule, recorder)


def _cancels(maximum: Step, program: Program, order: Mapping[Step, int], zeros: set[Step]) -> bool:
    known = {maximum: _Dependence(False, sympy.S.One, places(_sample(maximum)))}
    waiting, done = [order[user] for user in program.users[maximum]], None
    try:
        while waiting:
            step = program.steps[heapq.heappop(waiting)]
            if step is done or step in zeros:
                continue
            done = step
            found = _RULES.get(step.primitive, _refuse)(step, [known.get(x) for x in step.operands])
            if found is not None and found.rate != 0:
                known[step] = found._replace(which=np.broadcast_to(found.which, _sample(step)))
                for user in program.users[step]:
                    heapq.heappush(waiting, order[user])
    except _DoesNotCancel:
        return False
    return program.output not in known


def _sample(step: Step) -> tuple[int, ...]:
    """The shape, with a small number for each symbol: a move does the same at every size."""
    if not is_symbolic(step.shape):
        return step.shape
    return tuple(int(x.xreplace(dict.fromkeys(x.free_symbols, 3))) for x in map(sympy.S, step.shape))


def _refuse(step: Step, operands: Operands) -> None:
    raise _DoesNotCancel


def _require(condition: object) -> None:
    if not condition:
        raise _DoesNotCancel


def _all_of(operands: Operands, *, is_factor: bool) -> list[_Dependence]:
    present = [x for x in operands if x is not None]
    _require(all(x.is_factor == is_factor for x in present))
    return present


def _combined(parts: Sequence[_Dependence]) -> _Dependence:
    _require((parts[0].which == parts[-1].which).all())
    return parts[0]._replace(rate=sum(x.rate for x in parts))


def _alike(operands: Operands) -> _Dependence:
    first = operands[0]
    if first is None or any(x is None or x[:2] != first[:2] for x in operands):
        raise _DoesNotCancel
    return first


def _same(operands: Operands) -> _Dependence:
    first = _alike(operands)
    _require(all(x and (x.which == first.which).all() for x in operands))
    return first


def _shared_along(x: _Dependence, axis: int) -> _Dependence:
    _require(x.which.shape[axis] and (x.which == x.which.take([0], axis)).all())
    return x._replace(which=x.which.take(0, axis))


def _move(step: Step, operands: Operands) -> _Dependence:
    if step.option.kind == "reshape" and is_symbolic(step.shape):
        before, after = ([size for size in x.shape if size != 1] for x in (step.operands[0], step))
        _require(before == after)  # otherwise where an entry goes depends on the sizes
    if step.option.kind == "index" and is_symbolic(step.operands[0].shape):
        _require(step.option.keeps_order)
    if step.option.kind == "concatenate":
        _require(not is_symbolic(step.shape))
    move = (
        Move(step.option.kind, _sample(step)) if step.option.kind in ("reshape", "broadcast") else step.option
    )
    return _alike(operands)._replace(which=move(*(x.which for x in operands if x)))


def _add(step: Step, operands: Operands) -> _Dependence:
    if any(x and x.is_factor for x in operands):
        return _same(operands)
    return _combined(_all_of(operands, is_factor=False))


def _negate(step: Step, operands: Operands) -> _Dependence:
    x = _alike(operands)
    return x if x.is_factor else x._replace(rate=-x.rate)


def _product(step: Step, operands: Operands) -> _Dependence:
    (left, right), power = operands, -1 if step.primitive is Primitive.DIVIDE else 1
    for x, other, exponent in ((left, step.operands[1], power), (right, step.operands[0], 1)):
        if x and not x.is_factor:
            _require(other.primitive is Primitive.CONSTANT and not other.shape and (x is left or power > 0))
            return x._replace(rate=x.rate * other.option.exact.item() ** exponent)
    return _combined(_all_of([left, right and right._replace(rate=right.rate * power)], is_factor=True))


def _function(step: Step, operands: Operands) -> _Dependence:
    x = _alike(operands)
    _require(step.option == ("log" if x.is_factor else "exp"))
    return x._replace(is_factor=not x.is_factor)


def _matmul(step: Step, operands: Operands) -> _Dependence:
    _require(len(_all_of(operands, is_factor=True)) == 1)
    (left, right), has_two_axes = operands, [len(x.shape) > 1 for x in step.operands]
    if left:
        x = _shared_along(left, -1)
        return x._replace(which=x.which[..., None]) if has_two_axes[1] else x
    x = _shared_along(_alike([right]), -2 if has_two_axes[1] else -1)
    return x._replace(which=x.which[..., None, :]) if all(has_two_axes) else x


def _along(step: Step, operands: Operands) -> _Dependence | None:
    is_sum = step.primitive is Primitive.SUM
    x = _shared_along(_all_of(operands, is_factor=is_sum)[0], step.option if is_sum else step.option.axis)
    return None if step.primitive is Primitive.SOFTMAX else x


def _where(step: Step, operands: Operands) -> _Dependence:
    _require(operands[0] is None)
    x = _same([x for x, branch in zip(operands[1:], step.operands[1:]) if not is_zero(branch)])
    _require(x.is_factor or None not in operands[1:])
    return x


def is_zero(step: Step) -> bool:
    return step.primitive is Primitive.CONSTANT and not step.option.entries.any()


_RULES: dict[Primitive, Callable[[Step, Operands], _Dependence | None]] = {
    Primitive.MOVE: _move,
    Primitive.ADD: _add,
    Primitive.NEGATE: _negate,
    Primitive.MULTIPLY: _product,
    Primitive.DIVIDE: _product,
    Primitive.FUNCTION: _function,
    Primitive.MATMUL: _matmul,
    Primitive.WHERE: _where,
    **dict.fromkeys((Primitive.SUM, Primitive.SOFTMAX, Primitive.LOGSUMEXP), _along),
}
