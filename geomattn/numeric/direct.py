"""Calling a function that is written for jets on plain numbers or symbols."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.exact.atoms import plain
from geomattn.numeric.arithmetic import Arithmetic, Floats, MissingParameterError
from geomattn.numeric.jet import Jet, find_jet
from geomattn.numeric.symbolic import Symbolic
from geomattn.program.constant import Constant, as_array, object_array


def call_on_jets(function: Callable[..., Jet], *inputs: Any) -> Any:
    """``function(*inputs)``: a jet for jets, floats for numbers, and expressions if SymPy is involved."""
    jet = find_jet(inputs)
    if jet is not None:
        return function(*map(jet.like, inputs))
    arrays = [as_array(entries, "the input") for entries in inputs]
    if not any(map(_is_symbolic, arrays)):
        try:
            return _run(function, Floats(), [_floats(array) for array in arrays])[()]
        except MissingParameterError:
            pass  # the function's own weights are symbols
    symbolic = Symbolic()
    with np.errstate(all="ignore"):
        result = _run(function, symbolic, [symbolic.constant(Constant(a, "the input")) for a in arrays])
    return object_array(map(plain, result.flat), result.shape)[()]


def on_any_input(function: Callable[..., Jet]) -> Callable[..., Any]:
    """Let a function or method of one jet take numbers and symbols too, as ``call_on_jets`` does."""
    signature = inspect.signature(function)
    place, name = next((place, name) for place, name in enumerate(signature.parameters) if name != "self")

    @functools.wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        if len(arguments) > place and isinstance(arguments[place], Jet):
            return function(*arguments, **options)
        given = signature.bind(*arguments, **options).arguments
        return call_on_jets(lambda x: function(**{**given, name: x}), given[name])

    return wrapper


def _run(function: Callable[..., Jet], arithmetic: Arithmetic, values: list[Any]) -> np.ndarray:
    result = function(*(Jet(arithmetic, 0, {(): value}) for value in values)).value
    return result if result.flags.writeable else result.copy()


def _is_symbolic(array: np.ndarray) -> bool:
    return array.dtype.kind in "OU" and any(isinstance(entry, sympy.Basic | str) for entry in array.flat)


def _floats(array: np.ndarray) -> np.ndarray:
    try:
        if array.dtype.kind != "c" and not (array.dtype == object and any(e is None for e in array.flat)):
            return array.astype(float, copy=False)
    except (TypeError, ValueError, OverflowError):
        pass
    raise GeomattnError(f"the input must hold real numbers or SymPy expressions, but got {array!r:.80}.")
