"""Calling a map, which is written for traced arrays, on plain numbers or symbols."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from geomattn.exact.atoms import plain
from geomattn.numeric.arithmetic import Arithmetic, MissingParameterError
from geomattn.numeric.floats import Floats
from geomattn.numeric.jet import Jet
from geomattn.numeric.run import RULES
from geomattn.numeric.symbolic import Symbolic
from geomattn.program.constant import Allow, Constant, as_array, float_array, has_formulas, object_array
from geomattn.program.moves import Shape
from geomattn.program.steps import Primitive, Step
from geomattn.program.traced import Traced, Tracer, find_traced
from geomattn.program.tracing import call


class _Immediate(Tracer):
    """Carries out each step at once and records none, so that a long pass holds only its live arrays."""

    def __init__(self, arithmetic: Arithmetic) -> None:
        super().__init__()
        self._arithmetic = arithmetic

    def holding(self, value: np.ndarray) -> Step:
        return Step(Primitive.INPUT, (), value.shape, value)

    def step(
        self, primitive: Primitive, operands: Sequence[Step], shape: Shape, option: object = None
    ) -> Step:
        step = Step(primitive, tuple(operands), shape, option)
        if primitive is Primitive.CONSTANT:
            return step
        jets = [Jet(self._arithmetic, 0, {(): self.known_value(operand)}) for operand in operands]
        return self.holding(RULES[primitive](step, *jets).value)

    def known_value(self, step: Step) -> np.ndarray:
        return self._arithmetic.constant(step.option) if step.primitive is Primitive.CONSTANT else step.option


def call_on_any(function: Callable[..., Traced], *inputs: object) -> Any:
    """``function(*inputs)``: traced if they are, floats for numbers, and expressions if SymPy is involved."""
    if (traced := find_traced(inputs)) is not None:
        return function(*(traced.like(x).copy() for x in inputs))
    arrays = [as_array(entries, "the input") for entries in inputs]
    if not any(map(has_formulas, arrays)):
        floats = [float_array(array, "the input", allow=Allow.NOT_FINITE) for array in arrays]
        try:
            return _run(function, Floats(), floats)[()]
        except MissingParameterError:
            pass  # the function's own weights are symbols
    symbolic = Symbolic()
    with np.errstate(all="ignore"):
        result = _run(function, symbolic, [symbolic.constant(Constant(a, "the input")) for a in arrays])
    return object_array(map(plain, result.flat), result.shape)[()]


def on_any_input(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let a function or method of one traced array take numbers and symbols too, as ``call_on_any`` does."""
    signature = inspect.signature(function)
    place, name = next((place, name) for place, name in enumerate(signature.parameters) if name != "self")

    @functools.wraps(function)
    def wrapper(*arguments: object, **options: object) -> Any:
        if len(arguments) > place and isinstance(arguments[place], Traced):
            return function(*arguments, **options)
        given = signature.bind(*arguments, **options).arguments
        return call_on_any(lambda x: function(**{**given, name: x}), given[name])

    return wrapper


def _run(function: Callable[..., Traced], arithmetic: Arithmetic, values: list[np.ndarray]) -> np.ndarray:
    tracer = _Immediate(arithmetic)
    result = tracer.known_value(call(function, *(Traced(tracer, tracer.holding(x)) for x in values)).step)
    return result if result.flags.writeable else result.copy()
