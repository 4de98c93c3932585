"""A program read into index notation: one rule for each primitive.

In the terms of a step, index k runs along axis k. An axis of size 1 has none.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import NoReturn

import sympy

from geomattn.errors import GeomattnError
from geomattn.indexed import atoms
from geomattn.indexed.atoms import (
    Applied,
    Given,
    Part,
    Window,
    applied,
    from_sympy,
    named,
    power,
    scalar_part,
)
from geomattn.indexed.terms import Atom, Scalar, Sizes, Terms
from geomattn.indexed.unknowns import plain
from geomattn.indexed.weights import Weight, logsumexp, softmax, with_cumulants
from geomattn.program.moves import Shape, index_items, window
from geomattn.program.steps import ArraySymbol, Primitive, Program, Step

_LONGEST_POWER = 64


def sizes_of(shape: Shape) -> Sizes:
    return tuple(map(plain, shape))


def given(array: ArraySymbol) -> Given:
    return Given(array.name, sizes_of(array.shape), is_symmetric=array.is_symmetric)


def on_axes(atom: Atom) -> Terms:
    """An array, without the indices of its axes of size 1."""
    first = Window(sympy.S.Zero, sympy.S.One)
    return atoms.restricted(atom.whole, {axis: first for axis, size in enumerate(atom.sizes) if size == 1})


def read(
    program: Program, point: Given | None = None, values: Mapping[str, sympy.Expr] | None = None
) -> Terms:
    """The output in terms of ``point``. ``values`` are those of some scalars and sizes, by name."""
    return read_steps(program, point, values)[-1]


def read_steps(program: Program, point: Given | None, values: Mapping[str, sympy.Expr] | None) -> list[Terms]:
    reader = _Reader(point, {sympy.Symbol(name): value for name, value in (values or {}).items()})
    found: dict[Step, Terms] = {}
    for step in program.steps:
        terms = _RULES[step.primitive](reader, step, *(found[operand] for operand in step.operands))
        is_repeated = len(program.users[step]) > 1 and (terms.has_sums or not reader.is_chain(terms))
        found[step] = _abbreviated(terms) if is_repeated and not _is_pointwise(terms) else terms
    return list(found.values())


def _refuse(cause: str) -> NoReturn:
    raise GeomattnError(
        f"the map has no formula for all sizes: {cause}. Use output_manifold at a fixed size."
    )


def _is_pointwise(terms: Terms) -> bool:
    """Whether it is a polynomial in values of smooth functions, such as 1 − s, which prints as one factor."""
    return not terms.has_sums and all(
        isinstance(atom, Scalar) or (isinstance(atom, Applied) and not atom.is_idempotent)
        for atom in terms.atoms
    )


def _abbreviated(terms: Terms) -> Terms:
    scalars, rest = scalar_part(terms)
    return scalars * named(rest)


def _aligned(terms: Terms, shape: Shape, step: Step) -> Terms:
    """An operand in the axes of the step that it is broadcast to."""
    return terms.at(*range(len(step.shape) - len(shape), len(step.shape)))


@dataclass(frozen=True)
class _Reader:
    point: Given | None
    values: Mapping[sympy.Symbol, sympy.Expr]

    def scalar(self, value: sympy.Expr) -> sympy.Expr:
        return plain(value).xreplace(self.values)

    def input(self, step: Step) -> Terms:
        return on_axes(
            given(step.option) if isinstance(step.option, ArraySymbol) or not self.point else self.point
        )

    def constant(self, step: Step) -> Terms:
        constant = step.option
        if not constant.entries.size:
            _refuse("it holds an empty array")
        if (constant.entries == constant.entries.flat[0]).all():
            return from_sympy(self.scalar(constant[(0,) * constant.ndim].exact.item()))
        if constant.free_symbols:
            _refuse(
                f"{constant.name} lists symbols entry by entry, where a symbolic_array would name it whole"
            )
        return on_axes(Given("", sizes_of(step.shape), entries=constant))

    def entrywise(self, step: Step, *operands: Terms) -> list[Terms]:
        return [_aligned(terms, x.shape, step) for terms, x in zip(operands, step.operands)]

    def add(self, step: Step, *operands: Terms) -> Terms:
        left, right = self.entrywise(step, *operands)
        return left + right

    def multiply(self, step: Step, *operands: Terms) -> Terms:
        left, right = self.entrywise(step, *operands)
        if step.primitive is Primitive.DIVIDE:
            right = power(right, -1)
        if any(all(isinstance(atom, Scalar) for atom in x.atoms) and len(x) < 2 for x in (left, right)):
            return left * right
        return self.as_factor(left) * self.as_factor(right)

    def as_factor(self, terms: Terms) -> Terms:
        return (
            _abbreviated(terms) if (len(terms) > 1 or terms.has_sums) and not _is_pointwise(terms) else terms
        )

    def power(self, step: Step, base: Terms) -> Terms:
        exponent = self.scalar(step.option)
        if not exponent.is_Rational:
            return applied("exp", applied("log", base) * from_sympy(exponent))
        is_short = exponent.is_Integer and 0 <= exponent <= _LONGEST_POWER
        factor = (
            self.as_factor(base)
            if is_short
            else named(base)
            if exponent.is_Integer and exponent > 0
            else base
        )
        return power(factor, Fraction(exponent.p, exponent.q))

    def function(self, step: Step, x: Terms) -> Terms:
        return applied(step.option, _abbreviated(x) if step.option in ("relu", "abs") else x)

    def matmul(self, step: Step, left: Terms, right: Terms) -> Terms:
        first, second = (len(x.shape) for x in step.operands)
        inner = len(step.shape)
        batch = inner - (first > 1) - (second > 1)
        rows = [*range(batch - first + 2, batch + 1), inner] if first > 1 else [inner]
        columns = [*range(batch - second + 2, batch), inner, inner - 1] if second > 1 else [inner]
        factors = [self.as_operand(x, inner) for x in (left.at(*rows), right.at(*columns))]
        return self.summed(factors[0] * factors[1], inner, step.operands[0].shape[-1])

    def as_operand(self, terms: Terms, inner: int) -> Terms:
        """Named, unless it is weights, or a chain of arrays with at most one factor that moves."""
        if _is_pointwise(terms) or all(
            any(
                isinstance(f.atom.source if isinstance(f.atom, Part) else f.atom, Weight)
                and inner in f.indices
                for f in x
            )
            for x, _ in terms
        ):
            return terms
        return terms if self.is_chain(terms) else _abbreviated(terms)

    def is_chain(self, terms: Terms) -> bool:
        made = [
            f for x, _ in terms for f in x if not isinstance(f.atom, Scalar | Given) or f.atom == self.point
        ]
        return len(terms) < 2 and len(made) < 2 and all(f.power == 1 for f in made)

    def summed(self, terms: Terms, index: int, size: object) -> Terms:
        return with_cumulants(terms.summed({index: plain(size)}))

    def sum(self, step: Step, x: Terms) -> Terms:
        return _without(self.summed(x, step.option, step.operands[0].shape[step.option]), step.option)

    def softmax(self, step: Step, x: Terms) -> Terms:
        axis, mask = step.option
        if mask is not None:
            _refuse("a mask picks entries")
        size = plain(step.operands[0].shape[axis])
        return (
            softmax(x, axis, size)
            if step.primitive is Primitive.SOFTMAX
            else _without(logsumexp(x, axis, size), axis)
        )

    def where(self, step: Step, *operands: Terms) -> Terms:
        holds, chosen, other = self.entrywise(step, *operands)
        return holds * chosen + (1 - holds) * other

    def maximum(self, step: Step, *operands: Terms) -> Terms:
        left, right = self.entrywise(step, *operands)
        return right + applied("relu", _abbreviated(left - right))

    def move(self, step: Step, *operands: Terms) -> Terms:
        kind, argument, (x, *_), shape = (
            step.option.kind,
            step.option.argument,
            operands,
            step.operands[0].shape,
        )
        if kind == "broadcast":
            return _aligned(x, shape, step)
        if kind == "transpose":
            return x.renamed({old: new for new, old in enumerate(argument)})
        if kind == "reshape":
            old, new = (
                {axis: size for axis, size in enumerate(each) if size != 1} for each in (shape, step.shape)
            )
            if list(old.values()) != list(new.values()):
                _refuse(f"to reshape {shape} into {step.shape} merges or splits axes")
            return x.renamed(dict(zip(old, new)))
        if kind == "index":
            return _indexed(x, shape, argument)
        if kind == "stack":
            pieces = [
                each.at(*(axis + (axis >= argument) for axis in range(len(shape)))) for each in operands
            ]
            return atoms.joined(pieces, (sympy.S.One,) * len(pieces), argument)
        runs = [
            (each, plain(y.shape[argument]))
            for each, y in zip(operands, step.operands)
            if y.shape[argument] != 0
        ]
        return atoms.joined([each for each, _ in runs], tuple(size for _, size in runs), argument)


def _without(terms: Terms, axis: int) -> Terms:
    return terms.renamed({index: index - 1 for index in terms.free if index > axis})


def _indexed(terms: Terms, shape: Shape, index: tuple[object, ...]) -> Terms:
    axes, place = iter(enumerate(shape)), 0
    windows, names = {}, {}
    for item in index_items(shape, index):
        if item is not None:
            axis, size = next(axes)
            if (run := window(item, size)) is None:
                _refuse(f"the index {item!s:.40} picks entries")
            if run[1] != size:
                windows[axis] = Window(*sizes_of(run))
            names[axis] = place
        place += item is None or isinstance(item, slice)
    return atoms.restricted(terms, windows).renamed(names)


_RULES: dict[Primitive, Callable[..., Terms]] = {
    Primitive.INPUT: _Reader.input,
    Primitive.CONSTANT: _Reader.constant,
    Primitive.FORMULAS: lambda *_: _refuse("it is written entry by entry"),
    Primitive.MOVE: _Reader.move,
    Primitive.ADD: _Reader.add,
    Primitive.NEGATE: lambda reader, step, x: -x,
    Primitive.MULTIPLY: _Reader.multiply,
    Primitive.DIVIDE: _Reader.multiply,
    Primitive.POWER: _Reader.power,
    Primitive.FUNCTION: _Reader.function,
    Primitive.MATMUL: _Reader.matmul,
    Primitive.SUM: _Reader.sum,
    Primitive.SOFTMAX: _Reader.softmax,
    Primitive.LOGSUMEXP: _Reader.softmax,
    Primitive.WHERE: _Reader.where,
    Primitive.MAXIMUM: _Reader.maximum,
    Primitive.LARGEST: lambda *_: _refuse(
        "it picks the largest entry along an axis, and that does not cancel"
    ),
    Primitive.BOUNDED: lambda reader, step, x: x,
}
