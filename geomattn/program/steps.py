"""A program: what a map does, as an immutable list of steps, each of which applies one primitive."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from geomattn.exact.atoms import restructure
from geomattn.lazy import lazy, without_caches
from geomattn.program.constant import object_array
from geomattn.program.moves import Move, Shape

Parameters = Mapping[sympy.Symbol, sympy.Expr]


class Primitive(Enum):
    """Each comment gives the operands, and then the step's option. Operands broadcast as in NumPy."""

    INPUT = auto()  # none; which input it is, by number or as an ArraySymbol
    CONSTANT = auto()  # none; a Constant
    FORMULAS = auto()  # a vector; Formulas in its entries
    MOVE = auto()  # one or more arrays; a Move, which only rearranges their entries
    ADD = auto()  # two arrays
    NEGATE = auto()  # one array
    MULTIPLY = auto()  # two arrays
    DIVIDE = auto()  # two arrays
    POWER = auto()  # one array; the exponent, a SymPy expression
    FUNCTION = auto()  # one array; the name of a row of numeric/functions.py
    MATMUL = auto()  # two arrays
    SUM = auto()  # one array; the axis
    SOFTMAX = auto()  # one array; Along
    LOGSUMEXP = auto()  # one array; Along
    WHERE = auto()  # an array of ones and zeros, the values at the ones, and those at the zeros
    MAXIMUM = auto()  # two arrays
    LARGEST = auto()  # one array; the axis
    BOUNDED = auto()  # one array, which is also the value; the StatedBounds that hold for it


class Along(NamedTuple):
    """An axis, counted from 0. ``mask`` has the operand's shape, and is False at the entries left out."""

    axis: int
    mask: np.ndarray | None = None


class ArraySymbol(NamedTuple):
    """An array of unknown entries, which only a formula for all sizes can hold."""

    name: str
    shape: Shape
    is_symmetric: bool = False


class StatedBounds(NamedTuple):
    """Trusted upper bounds, for given parameter values: on the affine hull of an array, and on its rank."""

    hull: Callable[[Parameters], int | None] | None = None
    rank: Callable[[Parameters], int | None] | None = None


class Formulas:
    """An array of SymPy expressions in some coordinates. Every other symbol is a parameter."""

    def __init__(self, expressions: np.ndarray, coordinates: Sequence[sympy.Symbol]) -> None:
        self.expressions, self.coordinates = expressions, tuple(coordinates)

    @lazy
    def structured(self) -> np.ndarray:
        """With sigmoids and softmaxes recognised, so that they are evaluated without overflow."""
        return object_array(map(restructure, self.expressions.flat), self.expressions.shape)

    def __getstate__(self) -> dict[str, object]:
        return without_caches(self)


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """One array. The type of ``option`` depends on the primitive."""

    primitive: Primitive
    operands: tuple[Step, ...]
    shape: Shape
    option: Any = None

    def __repr__(self) -> str:
        return f"<{self.primitive.name.lower()} of shape {self.shape}>"


class Recorder:
    """Makes steps. The same step asked for twice is one object, so equal parts of a map can be told."""

    def __init__(self) -> None:
        self._steps: dict[Hashable, Step] = {}

    def step(
        self, primitive: Primitive, operands: Sequence[Step], shape: Shape, option: object = None
    ) -> Step:
        key = (primitive, *operands, shape, _fingerprint(option))
        if key not in self._steps:
            self._steps[key] = Step(primitive, tuple(operands), shape, option)
        return self._steps[key]

    def known_value(self, step: Step) -> np.ndarray | None:
        """The entries, where a map is being called on numbers or symbols and not recorded."""
        return None


def _fingerprint(option: object) -> Hashable:
    if isinstance(option, Move):
        return option.kind, _fingerprint(option.argument)
    if isinstance(option, np.ndarray):
        return option.shape, option.dtype.str, option.tobytes()
    if isinstance(option, slice):
        return slice, option.start, option.stop, option.step
    return tuple(map(_fingerprint, option)) if isinstance(option, tuple) else (type(option), option)


class Program:
    """The steps that an output needs, each after its operands. The last is the output."""

    def __init__(self, output: Step) -> None:
        ordered: dict[Step, None] = {}
        waiting = [output]
        while waiting:
            if missing := [operand for operand in waiting[-1].operands if operand not in ordered]:
                waiting += reversed(missing)
            else:
                ordered[waiting.pop()] = None
        # In this order a pickle never nests, however deep the map is.
        self.steps = tuple(ordered)

    @property
    def output(self) -> Step:
        return self.steps[-1]

    @lazy
    def users(self) -> Mapping[Step, Sequence[Step]]:
        """For each step, the steps that read it, in order."""
        users: dict[Step, list[Step]] = {step: [] for step in self.steps}
        for step in self.steps:
            for operand in dict.fromkeys(step.operands):
                users[operand].append(step)
        return users

    @lazy
    def varying(self) -> frozenset[Step]:
        """The steps that depend on the input. A symbolic array is none."""
        found: set[Step] = set()
        for step in self.steps:
            is_input = step.primitive is Primitive.INPUT and not isinstance(step.option, ArraySymbol)
            if is_input or not found.isdisjoint(step.operands):
                found.add(step)
        return frozenset(found)

    @lazy
    def unknowns(self) -> frozenset[sympy.Expr]:
        """Its parameters, and its calls of undefined functions."""
        return frozenset(unknown for step in self.steps for unknown in _unknowns(step))

    def rewritten(self, rule: Callable[[Step, Step], Step], recorder: Recorder) -> Program:
        """``rule`` takes each step, and its copy on the new operands, and gives the step in its place."""
        new: dict[Step, Step] = {}
        for step in self.steps:
            operands = [new[operand] for operand in step.operands]
            new[step] = rule(step, recorder.step(step.primitive, operands, step.shape, step.option))
        return Program(new[self.output])

    def after(self, inner: Program) -> Program:
        """x ↦ self(inner(x))"""
        return self.rewritten(
            lambda step, copy: inner.output if step.primitive is Primitive.INPUT else copy, Recorder()
        )

    def __getstate__(self) -> dict[str, object]:
        return without_caches(self)

    def __repr__(self) -> str:
        return f"<Program of {len(self.steps)} steps, with an output of shape {self.output.shape}>"


def _unknowns(step: Step) -> Iterable[sympy.Expr]:
    own: Iterable[sympy.Symbol] = ()
    if step.primitive is Primitive.FORMULAS:
        expressions, own = step.option.expressions.flat, step.option.coordinates
    elif step.primitive is Primitive.CONSTANT and not step.option.is_rational:
        expressions = step.option.exact.flat
    else:
        expressions = [step.option] if step.primitive is Primitive.POWER else []
    return {x for each in expressions for x in (*each.free_symbols, *each.atoms(AppliedUndef))}.difference(
        own
    )
