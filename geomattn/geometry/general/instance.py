"""A map for all sizes, and the ordinary manifold that it gives once its sizes are known."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.geometry.manifold import Manifold
from geomattn.geometry.map_manifolds import output_manifold, weight_manifold
from geomattn.indexed.unknowns import Unknowns
from geomattn.program.constant import Constant, object_array
from geomattn.program.moves import Move, Shape
from geomattn.program.steps import ArraySymbol, Primitive, Program, Step
from geomattn.program.traced import Traced

MAX_SYMBOLIC_ENTRIES = 10_000


@dataclass(frozen=True)
class GeneralSetting:
    """All that defines a general manifold. ``point`` names the input, and ``covariance`` has no input."""

    program: Program
    point: ArraySymbol
    of_weights: bool
    covariance: Program | None
    unknowns: Unknowns

    def instance(self, coordinates: object = None, work_limit: float | None = None) -> Manifold:
        """An array without a value has a symbol for each entry."""
        unknowns = self.unknowns
        unknowns.require(unknowns.sizes)
        (size,) = self._sized(self.point.shape)
        names = [f"{self.point.name}{place}" for place in range(size)] if coordinates is None else coordinates

        def function(x: Traced) -> Traced:
            if x.shape != (size,):
                raise GeomattnError(f"coordinates has {x.shape[0]} names, but the map takes {size} numbers.")
            return Traced(x.tracer, self._replayed(self.program, x.step, x.tracer.step))

        if self.of_weights:
            return weight_manifold(function, names, work_limit=work_limit)
        covariance = None if self.covariance is None else self._constant(self.covariance.output).exact
        return output_manifold(function, names, covariance=covariance, work_limit=work_limit)

    def drawn(self, sizes: Mapping[str, int], draw: random.Random, *, all_positive: bool = False) -> Unknowns:
        """Random values at these sizes. Scalars and the covariance are always positive."""
        sized = self.unknowns.given(sizes)
        covariance = getattr(self.covariance and self.covariance.output.option, "name", "")
        return sized.drawn(draw, positive=sized.names if all_positive else [*sized.scalars, covariance])

    def _sized(self, shape: Shape) -> tuple[int, ...]:
        return tuple(int(self.unknowns.value(size)) for size in shape)

    def _replayed(self, program: Program, point: Step, record: Callable[..., Step]) -> Step:
        new: dict[Step, Step] = {}
        for step in program.steps:
            primitive, option = step.primitive, step.option
            if primitive is Primitive.CONSTANT or isinstance(option, ArraySymbol):
                primitive, option = Primitive.CONSTANT, self._constant(step)
            elif primitive is Primitive.POWER:
                option = self.unknowns.value(option)
            elif primitive is Primitive.MOVE:
                option = Move(option.kind, self._argument(option.argument))
            operands = [new[operand] for operand in step.operands]
            is_point = primitive is Primitive.INPUT
            new[step] = point if is_point else record(primitive, operands, self._sized(step.shape), option)
        return new[program.output]

    def _argument(self, item: object) -> object:
        """That of a move, with numbers for sizes."""
        if isinstance(item, slice):
            return slice(*map(self._argument, (item.start, item.stop, item.step)))
        if isinstance(item, tuple):
            return tuple(map(self._argument, item))
        return int(self.unknowns.value(item)) if isinstance(item, sympy.Expr) else item

    def _constant(self, step: Step) -> Constant:
        option = step.option
        if isinstance(option, Constant):
            values = (
                object_array(map(self.unknowns.value, option.exact.flat), option.shape)
                if option.free_symbols
                else None
            )
            return option if values is None else Constant(values, option.name)
        if option.name in self.unknowns.entries:
            return self.unknowns.entries[option.name]
        shape = self._sized(step.shape)
        if math.prod(shape) > MAX_SYMBOLIC_ENTRIES:
            raise GeomattnError(
                f"{option.name} has shape {shape}, past the limit of {MAX_SYMBOLIC_ENTRIES:,} symbols. "
                "Give its value."
            )
        places = (sorted(at) if option.is_symmetric else at for at in np.ndindex(shape))
        symbols = (sympy.Symbol("_".join(map(str, (option.name, *at)))) for at in places)
        return Constant(object_array(symbols, shape), option.name)
