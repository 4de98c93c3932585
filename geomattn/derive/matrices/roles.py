"""The parts that a program's steps play: logits, weights, queries, gates, norms and residual layers."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.numeric.jet import Jet
from geomattn.numeric.run import run
from geomattn.numeric.symbolic import Symbolic
from geomattn.program.constant import Constant
from geomattn.program.moves import Shape, is_symbolic, places
from geomattn.program.steps import Primitive, Program, Recorder, Step
from geomattn.program.structure import constant_of

_FOLDING_WORK = 3000
_NEUTRAL = {Primitive.ADD: 0, Primitive.MULTIPLY: 1, Primitive.DIVIDE: 1}


def core(shape: Shape) -> Shape:
    """Without the axes of size 1."""
    return tuple(size for size in shape if size != 1)


def essence(step: Step) -> Step:
    """The same array before any steps that change nothing but axes of size 1."""
    while (inner := _unchanged(step)) is not None and core(inner.shape) == core(step.shape):
        step = inner
    return step


def _unchanged(step: Step) -> Step | None:
    if step.primitive is Primitive.MOVE:
        is_turn = step.option.kind in ("transpose", "broadcast") and len(core(step.shape)) < 2
        is_alone = step.option.kind in ("concatenate", "stack") and not step.operands[1:]
        keeps_order = step.option.keeps_order or is_turn or is_alone or _picks_all(step)
        return step.operands[0] if keeps_order else None
    if step.primitive in _NEUTRAL:
        for x, other in (step.operands, step.operands[::-1])[
            : 1 if step.primitive is Primitive.DIVIDE else 2
        ]:
            if (constant := constant_of(other)) is not None and (
                constant.entries == _NEUTRAL[step.primitive]
            ).all():
                return x
    return step.operands[0] if step.primitive is Primitive.BOUNDED else None


def _picks_all(step: Step) -> bool:
    before = step.operands[0].shape
    if step.option.kind != "index" or is_symbolic(before) or core(before) != core(step.shape):
        return False
    return np.array_equal(step.option(places(before)).ravel(), places(before).ravel())


def folded(program: Program) -> Program:
    """With one constant for each result that does not depend on the input, if that is little work."""
    varying, recorder = program.varying, Recorder()
    nothing = Jet(Symbolic(budget=_FOLDING_WORK), 0, {(): sympy.S.Zero})

    def rule(step: Step, copy: Step) -> Step:
        is_last = any(user in varying for user in program.users[step])
        if step in varying or not (is_last and step.operands) or constant_of(essence(step)) is not None:
            return copy
        value = Constant(run(Program(step), nothing).value, "a fixed result")
        return recorder.step(Primitive.CONSTANT, (), step.shape, value)

    try:
        return program.rewritten(rule, recorder)
    except GeomattnError:
        return program


def _beside_constant(step: Step, *primitives: Primitive) -> Step | None:
    """The other operand, in a step that has a constant one."""
    others = [essence(x) for x in step.operands if constant_of(essence(x)) is None]
    return others[0] if step.primitive in primitives and len(others) == 1 else None


def _unscaled(step: Step) -> Step:
    step = essence(step)
    while (inner := _beside_constant(step, Primitive.MULTIPLY, Primitive.DIVIDE)) is not None:
        step = inner
    return step


def whole(step: Step) -> Step:
    """The array, or that of which it is a part."""
    step = essence(step)
    return essence(step.operands[0]) if step.primitive is Primitive.MOVE and not step.operands[1:] else step


def _is_function(step: Step, name: str) -> bool:
    return step.primitive is Primitive.FUNCTION and step.option == name


def _is_norm(step: Step) -> bool:
    """Whether it divides an array by square roots that its entries share."""
    if step.primitive is not Primitive.DIVIDE:
        return False
    root = essence(step.operands[1])
    return _is_function(root, "sqrt") and core(root.shape) != core(step.shape)


def is_gate(step: Step) -> bool:
    """Whether it is a sigmoid, scaled and shifted by constants or not."""
    step = _unscaled(step)
    return _is_function(_unscaled(_beside_constant(step, Primitive.ADD) or step), "sigmoid")


def gated(step: Step) -> Step | None:
    """What a gate multiplies in this step."""
    others = [essence(x) for x in step.operands if not is_gate(x)]
    is_gated = step.primitive is Primitive.MULTIPLY and len(others) == 1 and constant_of(others[0]) is None
    return others[0] if is_gated else None


def _reads(step: Step, *names: str) -> bool:
    return any((constant := constant_of(x)) is not None and constant.name in names for x in step.operands)


def _query(logits: Step, varying: Collection[Step]) -> Step | None:
    """The vector that fixed keys are applied to, in these logits or in the first part of them."""
    step = _unscaled(logits)
    if step.primitive is Primitive.MOVE and step.option.kind == "concatenate":
        return _query(step.operands[0], varying) and next(
            essence(x) for x in _unscaled(step.operands[0]).operands if x in varying
        )
    moving = [x for x in step.operands if x in varying]
    if step.primitive is not Primitive.MATMUL or len(moving) != 1 or len(core(moving[0].shape)) > 1:
        return None
    query = _unscaled(moving[0])
    return _query(query, varying) if _reads(query, "metric") else query


def roles_in(program: Program, varying: Collection[Step]) -> dict[Step, str]:
    """The steps that deserve a name, and for each its kind."""
    roles: dict[Step, str] = {}
    for step in program.steps:
        is_shifted = any(_reads(user, "origin") for user in program.users[step])
        if _reads(step, "origin", "directions") and not is_shifted:
            roles[essence(step)] = "e"
        elif step.primitive is Primitive.SOFTMAX:
            query = _query(step.operands[0], varying)
            if query is not None and roles.get(query, "e") == "e":
                roles[query] = "q"
            roles |= {essence(step.operands[0]): roles.get(essence(step.operands[0]), "z"), step: "w"}
        elif _is_function(step, "sigmoid"):
            roles[step] = "s"
        elif _is_norm(step):
            roles[step] = "norm" if len(core(step.shape)) < 2 else "norms"
            roles.setdefault(essence(step.operands[1]), "d")
        elif (inner := gated(step)) is not None:
            roles.setdefault(inner, "y")
    for part in side_by_side(program):
        roles.setdefault(part, "y")
    return roles


def side_by_side(program: Program) -> list[Step]:
    """The vectors that the output consists of, or is a constant matrix times."""
    step = essence(program.output)
    step = _beside_constant(step, Primitive.MATMUL) or step
    parts = [essence(x) for x in step.operands] if step.primitive is Primitive.MOVE else []
    return parts if parts[1:] and all(core(part.shape) and part.operands for part in parts) else []


def residual_stream(program: Program) -> list[Step]:
    """The output, and before each step the one to which it adds a function of that one alone."""
    stream = [essence(program.output)]
    while stream[-1].primitive is Primitive.ADD:
        pair = [essence(x) for x in stream[-1].operands]
        found = [x for x, y in (pair, pair[::-1]) if x.shape == stream[0].shape and _reads_only(y, x)]
        if not found:
            break
        stream.append(found[0])
    return stream[::-1]


def _reads_only(step: Step, source: Step) -> bool:
    seen, waiting = {step}, [step]
    while waiting:
        if (current := waiting.pop()) is not source:
            if current.primitive is Primitive.INPUT:
                return False
            waiting += set(current.operands) - seen
            seen.update(current.operands)
    return source in seen
