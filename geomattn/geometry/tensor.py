"""A tensor's components as SymPy expressions, and how they are shown."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.geometry.domain import find_symbol
from geomattn.geometry.symmetry import Index, Symmetry, independent, no_symmetry
from geomattn.numeric.constant import exact, object_array
from geomattn.typeset import latex

_SHOWN_COMPONENTS = 60
_SHOWN_OPERATIONS = 600


class Tensor:
    r"""Components $T^{a}{}_{b \dots}$ in a chart. Manifolds make these; they are immutable.

    ``t[a, b]`` is a SymPy expression, for numbers or coordinate names. ``sympy.Matrix(t)``,
    ``sympy.latex(t)`` and ``numpy.array(t)`` work too.

    Attributes
    ----------
    indices
        One letter for each axis: ``u`` upper, ``l`` lower, ``o`` an axis of the map's output.
    coordinates, shape

    Examples
    --------
    >>> import geomattn as ga
    >>> gamma = ga.Manifold([[1, 0], [0, "r^2"]], "r t").christoffel
    >>> gamma["t", "r", "t"], gamma.indices
    (1/r, 'ull')
    >>> gamma.subs({"r": 2}).nonzero()
    {(0, 1, 1): -2, (1, 0, 1): 1/2}
    """

    def __init__(
        self,
        component: Callable[[Index], sympy.Expr],
        coordinates: Sequence[sympy.Symbol],
        indices: str,
        *,
        letter: str = "T",
        symmetry: Symmetry = no_symmetry,
        outputs: int = 0,
    ) -> None:
        self.coordinates = tuple(coordinates)
        self.indices = indices
        self.shape = tuple(outputs if kind == "o" else len(coordinates) for kind in indices)
        self._component = component
        self._letter = letter
        self._symmetry = symmetry
        self._outputs = outputs
        self._known: dict[Index, sympy.Expr] = {}

    def _entry(self, index: Index) -> sympy.Expr:
        sign, index = self._symmetry(index)
        if not sign:
            return sympy.S.Zero
        if index not in self._known:
            self._known[index] = self._component(index)
        return self._known[index] if sign > 0 else -self._known[index]

    def __getitem__(self, index: Any) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        if len(parts) > len(self.shape):
            raise _TensorIndexError(f"this tensor has {len(self.shape)} indices, but got {len(parts)}.")
        positions = tuple(self._position(part, axis) for axis, part in enumerate(parts))
        if len(positions) == len(self.shape) and not any(isinstance(p, slice) for p in positions):
            return self._entry(positions)
        return sympy.Array(np.asarray(self)[positions].tolist())

    def _position(self, part: Any, axis: int) -> Any:
        if isinstance(part, slice):
            return part
        if isinstance(part, str | sympy.Symbol) and self.indices[axis] != "o":
            return self.coordinates.index(find_symbol(part, self.coordinates, "the index"))
        size = self.shape[axis]
        if not hasattr(part, "__index__") or not -size <= part < size:
            raise _TensorIndexError(f"index {part!r} is out of range: axis {axis} runs from 0 to {size - 1}.")
        return int(part) % size

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[a] for a in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        array = object_array(map(self._entry, itertools.product(*map(range, self.shape))), self.shape)
        return array if dtype is None else array.astype(dtype)

    def _sympy_(self) -> sympy.Array:
        return sympy.Array(self.tolist())

    def tolist(self) -> list[Any]:
        """The components as nested lists."""
        return np.asarray(self).tolist()

    def nonzero(self) -> dict[Index, sympy.Expr]:
        """The independent components that are not zero, by index."""
        entries = {index: self._entry(index) for index in independent(self.shape, self._symmetry)}
        return {index: entry for index, entry in entries.items() if entry != 0}

    def _mapped(self, change: Callable[[sympy.Expr], sympy.Expr]) -> Tensor:
        changed = {index: change(self._entry(index)) for index in independent(self.shape, self._symmetry)}
        return Tensor(
            changed.__getitem__,
            self.coordinates,
            self.indices,
            letter=self._letter,
            symmetry=self._symmetry,
            outputs=self._outputs,
        )

    def subs(self, *arguments: Any, **options: Any) -> Tensor:
        """SymPy's ``subs`` on each component. A name stands for the symbol of that name."""
        if len(arguments) == 2:
            arguments = ([arguments],)
        pairs = list(arguments[0].items() if hasattr(arguments[0], "items") else arguments[0])
        known = {*self.coordinates, *self.free_symbols}
        pairs = [
            (
                find_symbol(old, known, "subs") if isinstance(old, str) else old,
                exact(new, "subs", known) if isinstance(new, str) else new,
            )
            for old, new in pairs
        ]
        return self._mapped(lambda entry: entry.subs(pairs, **options))

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return {symbol for entry in self.nonzero().values() for symbol in entry.free_symbols}

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Tensor):
            same_kind = (self.coordinates, self.indices) == (other.coordinates, other.indices)
            return same_kind and self.tolist() == other.tolist()
        if isinstance(other, sympy.MatrixBase | sympy.NDimArray):
            return self.tolist() == other.tolist()
        return NotImplemented

    def __hash__(self) -> int:
        return hash((self.coordinates, self.indices))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self._mapped(sympy.S))

    def _labels(self, index: Index, name: Callable[[Any], str]) -> list[str]:
        return [str(a) if kind == "o" else name(self.coordinates[a]) for a, kind in zip(index, self.indices)]

    def label(self, index: Index) -> str:
        """The LaTeX name of a component."""
        labelled = zip(self.indices.replace("o", "u"), self._labels(index, latex))
        groups = [
            ("^" if kind == "u" else "_") + "{" + r"\,".join(label for _, label in group) + "}"
            for kind, group in itertools.groupby(labelled, key=lambda pair: pair[0])
        ]
        return self._letter + "{}".join(groups)

    def _lines(self, line: Callable[[Index, sympy.Expr | None], str], more: str) -> list[str]:
        entries = list(self.nonzero().items())
        lines = [
            line(index, entry if _is_short(entry) else None) for index, entry in entries[:_SHOWN_COMPONENTS]
        ]
        return lines + [more.format(len(entries) - len(lines))] * (len(entries) > len(lines))

    def _latex(self, printer: Any = None) -> str:
        def line(index: Index, entry: sympy.Expr | None) -> str:
            shown = r"\text{(too long to show; index the tensor for it)}" if entry is None else latex(entry)
            return f"{self.label(index)} &= {shown}"

        lines = self._lines(line, r"&\text{{and {} more}}")
        return r"\begin{aligned}" + r" \\ ".join(lines) + r"\end{aligned}" if lines else f"{self._letter} = 0"

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {self._latex()}$"

    def __repr__(self) -> str:
        letter = self._letter.removeprefix(r"\mathrm").strip("\\{}")

        def line(index: Index, entry: sympy.Expr | None) -> str:
            shown = "(too long to show; index the tensor for it)" if entry is None else entry
            return f"{letter}[{', '.join(self._labels(index, str))}] = {shown}"

        return "\n".join(self._lines(line, "and {} more")) or f"{letter} = 0"


class _TensorIndexError(GeomattnError, IndexError):
    pass


def _is_short(expression: sympy.Expr) -> bool:
    return next(itertools.islice(sympy.preorder_traversal(expression), _SHOWN_OPERATIONS, None), None) is None
