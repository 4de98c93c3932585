"""The arrays, scalars and sizes that a formula for all sizes leaves open, and the values given to them."""

from __future__ import annotations

import random
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import sympy

from geomattn.errors import GeomattnError, suggestion
from geomattn.exact.zero import allows
from geomattn.parsing.tokens import plain_name
from geomattn.program.constant import Constant, as_array, exact, object_array
from geomattn.program.steps import ArraySymbol, Primitive, Program
from geomattn.program.traced import Traced


def plain(size: object) -> sympy.Expr:
    """With symbols that are told by their names alone."""
    value = sympy.S(size)
    return value.xreplace({symbol: sympy.Symbol(symbol.name) for symbol in value.free_symbols})


@dataclass(frozen=True)
class Unknowns:
    """Each by its name. ``numbers`` has the values of scalars and sizes, and ``entries`` those of arrays."""

    arrays: Mapping[str, ArraySymbol] = field(default_factory=dict)
    scalars: Mapping[str, sympy.Symbol] = field(default_factory=dict)
    sizes: tuple[str, ...] = ()
    numbers: Mapping[str, sympy.Expr] = field(default_factory=dict)
    entries: Mapping[str, Constant] = field(default_factory=dict)

    @classmethod
    def of(cls, program: Program) -> Unknowns:
        inputs = [step for step in program.steps if step.primitive is Primitive.INPUT]
        return cls().including(
            [step.option for step in inputs if isinstance(step.option, ArraySymbol)],
            [x for x in program.unknowns if x.is_Symbol],
            [size for step in program.steps for size in step.shape],
        )

    def including(
        self,
        arrays: Iterable[ArraySymbol] = (),
        scalars: Iterable[sympy.Symbol] = (),
        sizes: Iterable[object] = (),
    ) -> Unknowns:
        known, symbols = dict(self.arrays), dict(self.scalars)
        for array in arrays:
            array = array._replace(shape=tuple(map(plain, array.shape)))
            if known.setdefault(array.name, array) != array:
                raise _clash(array.name, "two different arrays")
        every = [*sizes, *(size for array in known.values() for size in array.shape)]
        names = dict.fromkeys(
            [*self.sizes, *(x for size in every for x in sorted(map(str, plain(size).free_symbols)))]
        )
        for symbol in sorted(scalars, key=sympy.srepr):
            if symbol.name not in names and symbols.setdefault(symbol.name, symbol) != symbol:
                raise _clash(symbol.name, "two symbols with different assumptions")
        for name in known.keys() & {*symbols, *names}:
            raise _clash(name, "both an array and a number")
        return replace(
            self, arrays=known, scalars={k: x for k, x in symbols.items() if k not in names}, sizes=(*names,)
        )

    def __or__(self, other: Unknowns) -> Unknowns:
        both = self.including(other.arrays.values(), other.scalars.values(), map(sympy.Symbol, other.sizes))
        return both.given({**other.numbers, **other.entries})

    @property
    def names(self) -> list[str]:
        return [*self.arrays, *self.scalars, *self.sizes]

    @property
    def open(self) -> list[str]:
        """The names without a value."""
        return [name for name in self.names if name not in self.numbers and name not in self.entries]

    def value(self, expression: object) -> sympy.Expr:
        """With the numbers that are known."""
        value = sympy.S(expression)
        return value.xreplace({x: self.numbers[x.name] for x in value.free_symbols if x.name in self.numbers})

    def require(self, names: Iterable[str]) -> None:
        if missing := [name for name in self.open if name in {*names}]:
            raise GeomattnError(f"there is no value for {', '.join(missing)}. Give each one in parameters.")

    def name_of(self, key: object) -> str:
        if isinstance(key, Traced) and isinstance(key.step.option, ArraySymbol):
            key = key.step.option
        name = getattr(key, "name", key)
        name = plain_name(name) if isinstance(name, str) and name not in self.names else name
        if name not in self.names:
            raise GeomattnError(
                f"there is no array, scalar or size {name!r:.40}. {suggestion(name, self.names)}"
            )
        return str(name)

    def given(self, parameters: object) -> Unknowns:
        """With more values, and with the sizes that the shapes of arrays then fix."""
        if parameters is None:
            return self
        if not isinstance(parameters, Mapping):
            raise GeomattnError(f"parameters must map names to values, but got {parameters!r:.60}.")
        numbers, entries = dict(self.numbers), dict(self.entries)
        for key, value in parameters.items():
            if (name := self.name_of(key)) in self.arrays:
                new = _read_entries(self.arrays[name], value)
                if not np.array_equal(entries.setdefault(name, new).entries, new.entries):
                    raise GeomattnError(f"{name} already has other entries. Give it one value.")
            elif numbers.setdefault(name, number := self._read_number(name, value)) != number:
                raise GeomattnError(f"{name} is already {numbers[name]}, not {number}.")
        result = replace(self, numbers=numbers, entries=entries)
        axes = [
            (name, *pair) for name, x in entries.items() for pair in zip(self.arrays[name].shape, x.shape)
        ]
        for name, size, length in axes * len(self.sizes) or axes:  # a sum is solved once its other terms are
            gap = result.value(size) - length
            if len(gap.free_symbols) == 1:
                (symbol,) = gap.free_symbols
                if (root := -gap.xreplace({symbol: 0}) / gap.coeff(symbol)).is_Integer and root > 0:
                    numbers[symbol.name], gap = root, sympy.S.Zero
            if gap != 0 and len(gap.free_symbols) < 2:
                known = "".join(
                    f", with {x} = {numbers[x]}" for x in map(str, size.free_symbols) if x in numbers
                )
                raise GeomattnError(
                    f"{name} has shape {entries[name].shape}, "
                    f"but must have shape {self.arrays[name].shape}{known}."
                )
        return result

    def _read_number(self, name: str, given: object) -> sympy.Expr:
        value = exact(given, name)
        if name in self.sizes and not (value.is_Integer and value > 0):
            raise GeomattnError(f"the size {name} must be a positive whole number, but got {value}.")
        if value.free_symbols:
            raise GeomattnError(f"parameter {name} must be a number, but got {value}.")
        if name in self.scalars and not allows(self.scalars[name], value):
            raise GeomattnError(f"{name} = {value} goes against the assumptions of its symbol.")
        return value

    def drawn(self, draw: random.Random, *, positive: Iterable[str] = ()) -> Unknowns:
        """With small rational values for all that is open, once the sizes are known.

        A symmetric matrix among the ``positive`` names is positive definite.
        """
        values: dict[str, object] = {}
        for name in self.open:
            signs = [1] if name in {*positive} else [1, -1]
            if name in self.scalars:
                whole = sympy.Integer(draw.randint(1, 7)) * draw.choice(signs)
                trials = [whole / 4, -whole / 4, whole, -whole, whole + 1, sympy.S.Zero]
                values[name] = next((x for x in trials if allows(self.scalars[name], x)), whole)
                continue
            shape = tuple(int(self.value(size)) for size in self.arrays[name].shape)
            eighths = (sympy.Rational(draw.randint(1, 12) * draw.choice(signs), 8) for _ in np.ndindex(shape))
            array = object_array(eighths, shape)
            if self.arrays[name].is_symmetric:
                array = array + array.T + np.diag([3 * len(array) * (signs == [1])] * len(array))
            values[name] = array
        return self.given(values)


def _clash(name: str, what: str) -> GeomattnError:
    return GeomattnError(f"{name} names {what}. Give each a name of its own.")


def _read_entries(symbol: ArraySymbol, given: object) -> Constant:
    array = as_array(given, symbol.name, empty=False)
    if array.ndim == 1 and len(symbol.shape) == 2 and 1 in symbol.shape:  # SymPy's vector is a matrix
        array = array.reshape((1, -1) if symbol.shape[0] == 1 else (-1, 1))
    if array.ndim != len(symbol.shape):
        raise GeomattnError(f"{symbol.name} has shape {array.shape}, but must have shape {symbol.shape}.")
    constant = Constant(array, symbol.name)
    if symbol.is_symmetric and not np.array_equal(constant.entries, constant.entries.T):
        raise GeomattnError(f"{symbol.name} must be symmetric. Make it so, for instance with (A + A.T)/2.")
    return constant
