"""Running a function on traced arrays, which turns it into a program."""

from __future__ import annotations

import contextlib
import linecache
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FrameType, ModuleType
from typing import Any

from geomattn.errors import GeomattnError
from geomattn.program.moves import Shape
from geomattn.program.operations import Fixed
from geomattn.program.recognition import recognised
from geomattn.program.stand_ins import is_users, is_users_module, standing_in, traceable
from geomattn.program.steps import Primitive, Program, StatedBounds
from geomattn.program.traced import ConversionError, Traced, Tracer

# An object that the map makes is a new namespace in each run, so the search for namespaces needs an end.
_MAX_RUNS = 32


def trace(function: Callable[..., object], *shapes: Shape, for_all_sizes: bool = False) -> Program:
    """The program of a function of one array for each shape. A size may be a SymPy symbol.

    Only ``for_all_sizes`` may the function use symbolic arrays.
    """
    tracer = Tracer(takes_symbolic_arrays=for_all_sizes)
    inputs = [Traced(tracer, tracer.step(Primitive.INPUT, [], shape, i)) for i, shape in enumerate(shapes)]
    try:
        return recognised(Program(call(function, *inputs).step))
    except GeomattnError as error:
        error.args = (f"{error}{users_line(error)}",)
        raise


def call(function: Callable[..., object], *inputs: Traced) -> Traced:
    """A function that a user may have written, on copies of its inputs, with the bounds that it states."""
    result = inputs[0].like(_with_stand_ins_if_needed(traceable(function), inputs))
    bounds = [_stated(function, name, result) for name in ("hull_bound", "rank_bound")]
    return result.bounded(StatedBounds(*bounds)) if any(bounds) else result


def _with_stand_ins_if_needed(function: Callable[..., object], inputs: Sequence[Traced]) -> object:
    tracer, cells = inputs[0].tracer, getattr(function, "__closure__", None) or ()
    if tracer.has_stand_ins:  # an outer call tries again if need be
        return function(*(x.copy() for x in inputs))
    namespaces: dict[int, dict[str, Any]] = {}
    allocators = False
    replaced: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
    runs = 0
    while True:
        runs += 1
        tracer.was_converted = False
        try:
            with replaced:
                return function(*(x.copy() for x in inputs))
        except Exception as error:
            frames = [frame for frame, _ in _users_frames(error)]
            met = {id(each): each for frame in frames for each in _namespaces(frame)}
            is_stuck = tracer.has_stand_ins and (met.keys() <= namespaces.keys() or runs > _MAX_RUNS)
            if not (tracer.was_converted or isinstance(error, ConversionError)) or (is_stuck and allocators):
                raise
            # Arrays of zeros are replaced last, as the map may hand one to a function that has no rule.
            allocators, namespaces = allocators or is_stuck, namespaces | met
        finally:
            tracer.has_stand_ins = False
        tracer.has_stand_ins = True
        replaced = standing_in(inputs[0], namespaces.values(), cells, allocators=allocators)


def _namespaces(frame: FrameType) -> list[dict[str, Any]]:
    """Its globals, those of the user's modules among them, and the attributes of its ``self``."""
    modules = [vars(x) for x in list(frame.f_globals.values()) if isinstance(x, ModuleType)]
    own = getattr(frame.f_locals.get("self"), "__dict__", None)
    return [frame.f_globals, *filter(is_users_module, modules), *([own] if isinstance(own, dict) else [])]


def _users_frames(error: BaseException) -> list[tuple[FrameType, int]]:
    return [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if is_users(frame)]


def users_line(error: BaseException) -> str:
    """Where in a user's own code the error arose, as a line to end a message with; or nothing."""
    return users_place(reversed(_users_frames(error)))


def users_place(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The same for the first of these frames that is a user's."""
    for frame, line in frames:
        if is_users(frame):
            file = frame.f_code.co_filename
            source = linecache.getline(file, line).strip()
            return f"\n  In {frame.f_code.co_name}, at {file}, line {line}: {source}".rstrip(": ")
    return ""


def _stated(function: object, name: str, result: Traced) -> Callable[[Any], int | None] | None:
    """A user's own bound. Those of geomattn's classes add nothing to what their programs show."""
    if not states(function, name) or result.known_value is not None:
        return None
    bound = getattr(function, name)
    if str(getattr(bound, "__module__", "")).startswith("geomattn."):
        return None
    return bound if Program(result.step).unknowns else Fixed(bound({}))


def states(instance: object, name: str) -> bool:
    """Whether the object has this attribute, and has overridden nothing of the class that gave it.

    What a class says of its own map need not hold for a subclass, or for a wrapper that forwards attributes.
    """
    layers = [getattr(instance, "__dict__", {}), *map(vars, type(instance).__mro__)]
    place = next((place for place, layer in enumerate(layers) if name in layer), None)
    if place is None:
        return False
    if _is_ours(layers[place]):  # geomattn's own subclasses keep what their parents say true
        place = next(place for place, layer in enumerate(layers) if _is_ours(layer))
    inherited = {key for layer in layers[place:] for key in layer if key == "__call__" or key[:2] != "__"}
    # An object's own dictionary also holds its data, and the values of its lazy attributes.
    own = [
        key
        for key, value in layers[0].items()
        if callable(value) and callable(getattr(type(instance), key, None))
    ]
    return not place or inherited.isdisjoint([*own, *(key for layer in layers[1:place] for key in layer)])


def _is_ours(attributes: Mapping[str, object]) -> bool:
    return str(attributes.get("__module__")).startswith("geomattn.")
