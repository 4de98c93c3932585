"""Calling a function that is written for jets on plain numbers or symbols."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy

from geomattn.exact.atoms import plain
from geomattn.numeric.arithmetic import Arithmetic, Floats, MissingParameterError
from geomattn.numeric.jet import Jet, find_jet
from geomattn.numeric.symbolic import Symbolic
from geomattn.program.constant import Allow, Constant, as_array, entry_types, float_array, object_array


def call_on_jets(function: Callable[..., Jet], *inputs: Any) -> Any:
    """``function(*inputs)``: a jet for jets, floats for numbers, and expressions if SymPy is involved."""
    jet = find_jet(inputs)
    if jet is not None:
        return function(*map(jet.like, inputs))
    arrays = [as_array(entries, "the input") for entries in inputs]
    if not any(issubclass(kind, sympy.Basic | str) for array in arrays for kind in entry_types(array)):
        floats = [float_array(array, "the input", allow=Allow.NOT_FINITE) for array in arrays]
        try:
            return _run(function, Floats(), floats)[()]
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
