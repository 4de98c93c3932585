"""A tensor's components as SymPy expressions, and how they are shown."""

from __future__ import annotations

import contextlib
import itertools
import operator
import re
from collections.abc import Callable, Iterator
from typing import Any, SupportsIndex, cast

import numpy as np
import sympy
from numpy.typing import DTypeLike

from geomattn.errors import GeomattnError, WorkLimitError
from geomattn.exact.size import is_short
from geomattn.geometry.domain import find_symbol
from geomattn.geometry.site import Located
from geomattn.geometry.symmetry import Index, Swaps, independent
from geomattn.geometry.tensors.recipes import Named, Recipe
from geomattn.indexed.formula import Formula
from geomattn.program.constant import object_array
from geomattn.typeset import latex

_SHOWN_COMPONENTS = 60
_SHOWN_NAMES = 400
_SHOWN_DIGITS = 15
_LONGEST_NUMBER = 50_000  # nodes


class Components:
    """The side of a `Tensor` that is an array: indexing, comparison and display.

    ``_component`` gives each independent component. ``_letter`` is LaTeX, and ``_name`` a user's name.
    """

    coordinates: tuple[sympy.Symbol, ...]
    indices: str
    shape: tuple[int, ...]
    _component: Callable[[Index], sympy.Expr]
    _symmetry: Swaps
    _known: dict[Index, sympy.Expr]
    _letter: str
    _name = ""
    _made_by: Recipe | None
    _manifold: Located | None

    def _entry(self, index: Index) -> sympy.Expr:
        entry = self._symmetry.entry(index, self._known, lambda first: self._component(first))
        return sympy.Integer(entry) if isinstance(entry, int) else entry

    def __getitem__(self, index: object) -> sympy.Expr | sympy.Array:
        parts = index if isinstance(index, tuple) else (index,)
        if len(parts) > len(self.shape):
            raise _TensorIndexError(f"this tensor has {len(self.shape)} indices, but got {len(parts)}.")
        positions = tuple(self._position(part, axis) for axis, part in enumerate(parts))
        if len(positions) == len(self.shape) and not any(isinstance(p, slice) for p in positions):
            return self._entry(cast(Index, positions))
        return sympy.Array(np.asarray(self)[positions].tolist())

    def _position(self, part: object, axis: int) -> int | slice:
        if isinstance(part, slice):
            return part
        if isinstance(part, str | sympy.Symbol) and self.indices[axis] in "ul":
            return self.coordinates.index(find_symbol(part, self.coordinates, "the index"))
        size = self.shape[axis]
        if not isinstance(part, SupportsIndex) or not -size <= operator.index(part) < size:
            raise _TensorIndexError(f"index {part!r} is out of range: axis {axis} runs from 0 to {size - 1}.")
        return operator.index(part) % size

    def __len__(self) -> int:
        if not self.shape:
            raise _NoAxesError("a scalar has no length. Its formula is t[()].")
        return self.shape[0]

    def __iter__(self) -> Iterator[sympy.Expr | sympy.Array]:
        return (self[a] for a in range(len(self)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        array = object_array(map(self._entry, itertools.product(*map(range, self.shape))), self.shape)
        return array if dtype is None else array.astype(dtype)

    def _sympy_(self) -> sympy.Expr | sympy.Array:
        return sympy.Array(self.tolist()) if self.shape else self._entry(())

    def tolist(self) -> list[Any]:
        r"""The components $T_{ab \dots}$ as nested lists.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r t").metric.tolist()
        [[1, 0], [0, r**2]]
        """
        return np.asarray(self).tolist()

    def nonzero(self) -> dict[Index, sympy.Expr]:
        r"""The independent components with $T_{ab \dots} \neq 0$, by index.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, "x"], ["x", 0]], "x y").metric.nonzero()
        {(0, 0): 1, (0, 1): x}
        """
        entries = {index: self._entry(index) for index in independent(self.shape, self._symmetry)}
        return {index: entry for index, entry in entries.items() if entry != 0}

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        r"""The symbols that the components $T_{ab \dots}$ depend on.

        >>> import geomattn as ga
        >>> ga.Manifold([[1, 0], [0, "r^2"]], "r t").metric.free_symbols
        {r}
        """
        return {symbol for entry in self.nonzero().values() for symbol in entry.free_symbols}

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Components):
            same_kind = (self.coordinates, self.indices) == (other.coordinates, other.indices)
            return same_kind and self.tolist() == other.tolist()
        if isinstance(other, sympy.MatrixBase | sympy.NDimArray):
            return self.tolist() == other.tolist()
        return NotImplemented

    def __hash__(self) -> int:
        return hash((self.coordinates, self.indices))

    def _labels(self, index: Index, name: Callable[[sympy.Symbol], str]) -> list[str]:
        return [name(self.coordinates[a]) if kind in "ul" else str(a) for a, kind in zip(index, self.indices)]

    def _latex_name(self, index: Index) -> str:
        """The LaTeX name of a component."""
        labelled = zip(self.indices.replace("o", "u").replace("p", "l"), self._labels(index, latex))
        groups = [
            ("^" if kind == "u" else "_") + "{" + r"\,".join(label for _, label in group) + "}"
            for kind, group in itertools.groupby(labelled, key=lambda pair: pair[0])
        ]
        return self._letter + "{}".join(groups)

    def _shown(self) -> Formula | dict[Index, sympy.Expr] | None:
        """The components; a formula in named pieces in place of long ones; or None past the work limit."""
        entries = None
        with contextlib.suppress(WorkLimitError):
            entries = self.nonzero()
        formula_of, recipe = getattr(self._manifold, "formula", None), self._made_by  # a point has none
        name = recipe.quantity.name if isinstance(recipe, Named) and not self._name else None
        is_long = entries is None or not all(map(is_short, entries.values()))
        with contextlib.suppress(WorkLimitError):
            if formula_of and is_long:
                formula = formula_of(name or self)
                shown = [*(right for _, right in formula.lines), *formula.definitions.values()]
                if len(shown) <= _SHOWN_NAMES and all(map(is_short, shown)):
                    return formula
        return entries

    def _lines(
        self,
        nonzero: dict[Index, sympy.Expr] | None,
        line: Callable[[Index, sympy.Expr], str],
        note: str,
    ) -> list[str]:
        if nonzero is None:
            why = f"the closed form of shape {self.shape} is past the work limit; use at or lambdify"
            return [note.format(why)]
        entries = list(nonzero.items())
        lines = [line(index, entry) for index, entry in entries[:_SHOWN_COMPONENTS]]
        left_out = len(entries) - len(lines)
        return [*lines, note.format(f"and {left_out} more")] if left_out else lines

    def _latex(self, printer: object = None) -> str:
        if isinstance(found := self._shown(), Formula):
            return found.latex()

        def line(index: Index, entry: sympy.Expr) -> str:
            right = _right_side(entry, latex, r"\approx", r"\text{{{}}}")
            return f"{self._latex_name(index)} &{right}"

        lines = self._lines(found, line, r"&\text{{{}}}")
        return r"\begin{aligned}" + r" \\ ".join(lines) + r"\end{aligned}" if lines else f"{self._letter} = 0"

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {self._latex()}$"

    @property
    def _plain_letter(self) -> str:
        return self._name or re.sub(r"\\math[a-z]+|[\\{}]", "", self._letter)

    def __repr__(self) -> str:
        if isinstance(found := self._shown(), Formula):
            return repr(found)
        letter = self._plain_letter

        def line(index: Index, entry: sympy.Expr) -> str:
            labels = f"[{', '.join(self._labels(index, str))}]" if index else ""
            return f"{letter}{labels} {_right_side(entry, str, '≈', '{}')}"

        return "\n".join(self._lines(found, line, "{}")) or f"{letter} = 0"


def _right_side(entry: sympy.Expr, write: Callable[[sympy.Expr], str], about: str, note: str) -> str:
    """With its relation. A long number is shown by its digits, if SymPy is sure of them."""
    if is_short(entry):
        return f"= {write(entry)}"
    if is_short(entry, _LONGEST_NUMBER) and entry.is_number:
        with contextlib.suppress(sympy.PrecisionExhausted):
            return f"{about} {write(entry.evalf(_SHOWN_DIGITS, strict=True))}"
    return "= " + note.format("(too long to show; index the tensor for it)")


def latex_name(tensor: Components, index: Index) -> str:
    """What a component is called, for the packages that write it."""
    return tensor._latex_name(index)


class _TensorIndexError(GeomattnError, IndexError):
    """An index that the tensor does not have."""


class _NoAxesError(GeomattnError, TypeError):
    """A scalar was used as a sequence."""
