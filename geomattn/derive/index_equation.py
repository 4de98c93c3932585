"""An equation in index notation that holds for all sizes, and the names that any equation gives and uses."""

from __future__ import annotations

from dataclasses import dataclass, field

import sympy

from geomattn.derive.document_parts import Definition, Equation, Label
from geomattn.geometry.general.instance import GeneralSetting
from geomattn.indexed.notation import Notation
from geomattn.indexed.printing import IndexPrinter
from geomattn.indexed.terms import Sizes


class Typeset(Label):
    """A whole side in LaTeX, which a line may end inside."""

    __slots__ = ()


@dataclass(frozen=True)
class IndexEquation(Definition):
    """A line of a formula for all sizes. ``sizes`` are those of its left side's indices.

    ``gives`` names the manifold's quantity that it states, if it is one.
    """

    setting: GeneralSetting = field(kw_only=True, compare=False, repr=False)
    notation: Notation = field(kw_only=True, compare=False, repr=False)
    sizes: Sizes = field(kw_only=True, repr=False)
    gives: str = field(default="", kw_only=True, repr=False)

    def __post_init__(self) -> None:
        Equation.__post_init__(self)  # a left side with indices is a name too

    def typeset(self) -> tuple[Label, Typeset]:
        printer = IndexPrinter(self.notation.letters.names)
        return Label(printer.doprint(self.left)), Typeset(printer.doprint(self.right))


def _key(name: str, indices: int) -> sympy.Symbol:
    """The scalar R and the tensor R are two names."""
    return sympy.Symbol(f"{name}/{indices}")


def name_given(definition: Definition) -> sympy.Basic:
    """What `names_used` calls its left side."""
    if not isinstance(definition, IndexEquation):
        return definition.left
    left = definition.left
    return _key(getattr(left, "base", left).name, len(definition.sizes))


def names_used(equation: Equation) -> set[sympy.Basic]:
    right = equation.right
    if not isinstance(equation, IndexEquation):
        return set(right.free_symbols)
    return {
        *(_key(x.base.name, x.rank) for x in right.atoms(sympy.Indexed)),
        *(_key(x.name, 2) for x in right.atoms(sympy.MatrixSymbol)),
        *(_key(x.name, 0) for x in _scalars(right)),
    }


def _scalars(expression: sympy.Basic) -> set[sympy.Symbol]:
    if isinstance(expression, sympy.Indexed | sympy.MatrixSymbol | sympy.NDimArray):
        return set()
    return {expression} if expression.is_Symbol else set().union(*map(_scalars, expression.args))
