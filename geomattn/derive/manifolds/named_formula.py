"""One quantity, or any expression, as a `Formula` in named weights, gates and repeated pieces."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import cast

import numpy as np
import sympy

from geomattn.derive.document_parts import Component, Label, Prose
from geomattn.derive.manifolds.derivation_draft import (
    MOST_COORDINATES,
    SHORT,
    Display,
    Draft,
    Staged,
    TooLong,
)
from geomattn.derive.manifolds.fixed_size import fixed_size_formula
from geomattn.derive.manifolds.letters import Notation
from geomattn.derive.manifolds.map_steps import MapSteps
from geomattn.derive.manifolds.metric_steps import MetricSteps, notation_for
from geomattn.derive.manifolds.named_expressions import Glossary, is_trivial, reading_order, size
from geomattn.derive.manifolds.stages import Stages
from geomattn.errors import GeomattnError, WorkLimitError, suggestion
from geomattn.exact.atoms import restructure
from geomattn.exact.element import Element
from geomattn.exact.size import is_short
from geomattn.exact.work import DEFAULT_WORK_LIMIT, READABLE_WORK
from geomattn.geometry.closed_form import formulas
from geomattn.geometry.manifold import Manifold, analysis_of, from_setting, setting_of
from geomattn.geometry.metric_sources import GivenMetric, PulledBackMetric
from geomattn.geometry.quantity_table import QUANTITIES, find_quantity
from geomattn.geometry.setting import Setting
from geomattn.geometry.symmetry import Index, Swaps, no_symmetry
from geomattn.geometry.tensors.tensor import Tensor
from geomattn.indexed.formula import Formula

# In symbols, as `size` counts them, at the default work limit.
_LONGEST_FORMULA = 20_000
SHORT_CLOSED_FORM = 2 * SHORT
_ANY_SIGNATURE = (GivenMetric, PulledBackMetric)
_OTHERS = {"volume_element": "determinant", "principal_curvatures": "second_fundamental_form"}


def named_formula(manifold: Manifold, name: str | Tensor) -> Formula:
    """What ``Manifold.formula`` gives. A tensor that is no quantity is named from its closed form."""
    setting = setting_of(manifold)
    if isinstance(name, Tensor):
        return _of_tensor(manifold.tensor(name))
    if not isinstance(name, str) or name not in (*QUANTITIES, *_OTHERS):
        raise GeomattnError(f"there is no quantity {name!r}. {suggestion(name, [*QUANTITIES, *_OTHERS])}")
    find_quantity(_OTHERS.get(name, name), setting)
    if name == "sectional_curvature":
        if manifold.dimension > 2:
            raise GeomattnError(
                "a sectional curvature needs a plane. Take M.formula('riemann_lowered') and "
                "M.formula('metric'), which give it for any plane."
            )
        name = "gaussian_curvature"
    closed = short_closed_form(manifold, name)
    try:
        draft = _Unabridged(manifold, has_names=closed is None)
        values = draft.components(name) if closed is None else closed
    except (TooLong, WorkLimitError):
        raise WorkLimitError(
            f"{name} is too large to write out, even in named pieces. Use at, lambdify, or derivation, "
            f"which is in matrix notation. A formula takes up to {MOST_COORDINATES} coordinates, and a "
            "larger work_limit allows a longer one."
        ) from None
    if name in QUANTITIES:
        quantity = QUANTITIES[name]
        shape, symmetry = quantity.shape(setting), quantity.symmetry
        lines = [(draft.label(name, index), value) for index, value in values.items() if value != 0]
        lines = lines or [(draft.in_indices(name), sympy.S.Zero)]
    else:
        shape, symmetry = (() if name == "volume_element" else (manifold.dimension,)), no_symmetry
        label = draft.notation.entry
        lines = [(label(r"\kappa", *i) if i else Label(r"\sqrt{|g|}"), x) for i, x in values.items()]
    return _formula(setting, draft.glossary, _whole(values, shape, symmetry), lines)


def _of_tensor(tensor: Tensor) -> Formula:
    setting, entries = setting_of(cast(Manifold, tensor.manifold)), tensor.nonzero()
    if not is_short(sympy.Tuple(*entries.values()), 10 * _LONGEST_FORMULA):
        raise WorkLimitError(
            "the tensor is too large to write out, even in named pieces. Use at or lambdify."
        )
    glossary, values = _named(setting, list(entries.values()), {})
    named = dict(zip(entries.values(), values))
    whole = [named[x] if x in named else -named.get(-x, sympy.S.Zero) for x in np.asarray(tensor).flat]
    lines = [(equation.left, named.get(equation.right, sympy.S.Zero)) for equation in tensor.equations()]
    return _formula(setting, glossary, _array(whole, tensor.shape), lines)


def in_named_pieces(
    setting: Setting,
    results: Mapping[str, sympy.Expr],
    definitions: Mapping[sympy.Symbol, sympy.Expr] | None = None,
    *,
    shape: tuple[int, ...] = (),
) -> Formula:
    """Any expressions in a setting's coordinates and parameters, with names for their pieces.

    ``results`` maps a name in LaTeX to its expression: one, or the entries of an array of this ``shape``.
    They may use the symbols of ``definitions``, each of which may use the earlier ones. Of those, a `Label`
    keeps its name. Any other symbol is named as a piece, or is put in where that is as short.
    """
    glossary, values = _named(setting, list(results.values()), definitions or {})
    lines = [(Label(name), value) for name, value in zip(results, values)]
    return _formula(setting, glossary, _array(values, shape), [x for x in lines if x[1] != 0] or lines[:1])


def _named(
    setting: Setting, expressions: Sequence[sympy.Expr], definitions: Mapping[sympy.Symbol, sympy.Expr]
) -> tuple[Glossary, list[sympy.Expr]]:
    given = [restructure(sympy.S(x)) for x in (*definitions.values(), *expressions)]
    everything = sympy.Tuple(*given)
    own = [x for x in everything.free_symbols if x not in definitions]
    names = [x.name for x in (*own, *setting.symbols, *setting.functions)]
    notation = Notation(setting.coordinates, names)
    glossary = Glossary(setting.coordinates, notation)
    named = glossary.named(given)
    new: dict[sympy.Symbol, sympy.Expr] = {}
    for symbol, meaning in zip(definitions, named):
        meaning = meaning.xreplace(new)
        if isinstance(symbol, Label):
            glossary.define(symbol, meaning)
        else:
            new[symbol] = meaning if is_trivial(meaning) else glossary.fresh("t", meaning)
    glossary.meanings = {label: meaning.xreplace(new) for label, meaning in glossary.meanings.items()}
    return glossary, [value.xreplace(new) for value in named[len(definitions) :]]


def short_closed_form(manifold: Manifold, name: str) -> dict[Index, sympy.Expr] | None:
    """A quantity's independent components, if they take little work and each is short."""
    setting = copy.copy(setting_of(manifold))
    setting.work_limit = min(setting.work_limit, READABLE_WORK)
    values: dict[Index, sympy.Expr]
    try:
        result = getattr(from_setting(setting), name)
        if name == "principal_curvatures":
            values = {(a,): value for a, value in enumerate(result())}
        else:
            indices = QUANTITIES[_OTHERS.get(name, name)].independent(setting)
            values = {index: result[index] if index else result for index in indices}
    except WorkLimitError:
        return None
    return values if all(is_short(x) and size(x) <= SHORT_CLOSED_FORM for x in values.values()) else None


def _whole(values: Mapping[Index, sympy.Expr], shape: tuple[int, ...], symmetry: Swaps) -> sympy.Basic:
    known = dict(values)
    entries = [symmetry.entry(index, known, values.__getitem__) for index in np.ndindex(shape)]
    return _array(entries, shape)


def _array(entries: Sequence[sympy.Expr], shape: tuple[int, ...]) -> sympy.Basic:
    return sympy.ImmutableDenseNDimArray(entries, shape) if shape else entries[0]


def _formula(
    setting: Setting, glossary: Glossary, whole: sympy.Basic, lines: Sequence[tuple[Label, sympy.Expr]]
) -> Formula:
    needed = reading_order(glossary.unshown(value for _, value in lines), glossary)
    return fixed_size_formula(setting, whole, lines, {label: glossary.meanings[label] for label in needed})


class _Unabridged(Draft):
    """A draft without sentences or numbers, in which a quantity is worked out when another one needs it."""

    largest_inverted = 5

    def __init__(self, manifold: Manifold, *, has_names: bool) -> None:
        setting = setting_of(manifold)
        if has_names and manifold.dimension > MOST_COORDINATES:
            raise TooLong
        arrays = None
        # A deep map is too large as one expression, but its program can be named step by step.
        with contextlib.suppress(WorkLimitError):
            arrays = formulas(setting, setting.work_limit / 10) if has_names else None
        super().__init__(manifold, notation_for(manifold))
        self.has_formulas = True
        self._room = int(_LONGEST_FORMULA * max(1, setting.work_limit / DEFAULT_WORK_LIMIT))
        self._map = MapSteps(self, None, arrays)
        self._metric = MetricSteps(self, self._map)
        self._stages = Stages(self, self._metric)

    def components(self, name: str) -> dict[Index, sympy.Expr]:
        """The independent components, each in the names that come before it."""
        if name in ("output", "jacobian"):
            self._map.entries()
            if not self._map.image or (name == "jacobian" and not self._map.derivatives(1).equations):
                raise TooLong
        elif name == "volume_element":
            square, is_signed = self.value("determinant"), isinstance(self.setting.source, _ANY_SIGNATURE)
            return {(): sympy.sqrt(sympy.Abs(square, evaluate=False) if is_signed else square)}
        elif name == "principal_curvatures":
            self._work_out("second_fundamental_form")
            if not self._stages.form:
                raise GeomattnError(
                    "these principal curvatures have no short formula: named pieces give them only for a "
                    "surface with three outputs and no covariance. Use M.lambdify('principal_curvatures')."
                )
            return {(a,): value for a, value in enumerate(self._stages.principal_curvatures())}
        else:
            self._work_out(name)
        indices = QUANTITIES[name].independent(self.setting)
        if name == "jacobian":
            return {(i, a): self.glossary.worked_derivative(self._map.image[i], [a]) for i, a in indices}
        meanings = self.glossary.meanings
        # A surface's curvature reads better without a name for its one component of Riemann.
        bending = self.label("riemann_lowered", (0, 1, 0, 1)) if self._stages.form else None
        put_in = {bending: meanings[bending]} if bending in meanings else {}
        return {index: meanings[self.label(name, index)].xreplace(put_in) for index in indices}

    def value(self, name: str, *index: int) -> sympy.Expr:
        self._work_out(name)
        return super().value(name, *index)

    def _work_out(self, name: str) -> None:
        if self.has(name):
            return
        quantity, stages = QUANTITIES[name], self._stages
        if name == "metric":
            self._metric.write()
        else:
            self._work_out("metric")
            if quantity.needs_inverse:
                analysis_of(self.manifold).require_regular()
            if quantity.order and stages.is_embedded and not self._map.has_second_derivatives:
                self._map.derivatives(2)
                if stages.has_one_normal:
                    stages.name_the_normal()
            self.in_general(name, stages.rule(name))
        if not self.has(name):
            raise TooLong

    def add(
        self, sentence: str | Prose, formulas: Sequence[str] = (), *parts: Display, heading: str = ""
    ) -> None:
        pass

    def choose(
        self,
        indices: Sequence[Index],
        element: Callable[..., Element | int],
        staged: Staged,
        short: int = SHORT,
        limit: int = 0,
    ) -> dict[Index, sympy.Expr]:
        return super().choose(indices, element, staged, short, self._room)

    def show(
        self, labels: Mapping[Label, Component | None] | Iterable[Label], limit: int = 0, longest: int = 0
    ) -> Display:
        labels = list(labels)
        if sum(map(size, self.glossary.meanings.values())) > self._room:
            raise TooLong
        return Display([self.glossary.definition(label) for label in labels])
