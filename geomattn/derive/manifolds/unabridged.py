"""A draft that writes every formula out in names, however long that is for a paper."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence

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
from geomattn.derive.manifolds.map_pieces import coordinates_jet
from geomattn.derive.manifolds.map_steps import MapSteps
from geomattn.derive.manifolds.metric_steps import MetricSteps, notation_for
from geomattn.derive.manifolds.named_expressions import Glossary, size
from geomattn.derive.manifolds.stages import Stages
from geomattn.errors import GeomattnError, WorkLimitError
from geomattn.exact.element import Element
from geomattn.exact.work import DEFAULT_WORK_LIMIT, READABLE_WORK
from geomattn.geometry.algebra import Algebra
from geomattn.geometry.closed_form import formulas
from geomattn.geometry.curvature import Geometry
from geomattn.geometry.manifold import Manifold, analysis_of, setting_of
from geomattn.geometry.metric_sources import GivenMetric, PulledBackMetric
from geomattn.geometry.quantity_table import QUANTITIES
from geomattn.geometry.symmetry import Index
from geomattn.geometry.tensors.recipes import Frame, Given, Named, Recipe
from geomattn.program.constant import object_array
from geomattn.typeset import name_latex

# In symbols, as `size` counts them. The first holds at the default work limit.
_LONGEST_FORMULA = 20_000
_LONGEST_UNNAMED = 8
_ANY_SIGNATURE = (GivenMetric, PulledBackMetric)


class Unabridged(Draft):
    """A draft without sentences or numbers, in which a quantity is worked out when another one needs it."""

    largest_inverted = 5

    def __init__(self, manifold: Manifold, *, has_names: bool, taken: Sequence[str] = ()) -> None:
        setting = setting_of(manifold)
        if has_names and manifold.dimension > MOST_COORDINATES:
            raise TooLong
        arrays = None
        # A deep map is too large as one expression, but its program can be named step by step.
        with contextlib.suppress(WorkLimitError):
            arrays = formulas(setting, setting.work_limit / 10) if has_names else None
        super().__init__(
            manifold, notation_for(manifold, taken=[name_latex(x).partition("_")[0] for x in taken])
        )
        self.has_formulas = True
        self._room = int(_LONGEST_FORMULA * max(1, setting.work_limit / DEFAULT_WORK_LIMIT))
        if setting.work_limit <= READABLE_WORK:  # so nobody waits for what a screen could not hold
            self._room //= 5
        self._map = MapSteps(self, None, arrays)
        self._metric = MetricSteps(self, self._map)
        self._stages = Stages(self, self._metric)

    def components(self, name: str) -> dict[Index, sympy.Expr]:
        """The independent components, each in the names that come before it."""
        if name in ("output", "jacobian"):
            self._work_out("metric" if name == "jacobian" else name)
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
        self._work_out("metric" if name == "jacobian" else name)
        if name in ("output", "jacobian"):
            return self.glossary.derivative(self._map.image[index[0]], *index[1:])
        return super().value(name, *index)

    def follow(self, recipe: Recipe, indices: Sequence[Index]) -> dict[Index, sympy.Expr]:
        """Components of a user's tensor, in the names of the quantities and fields that it is made of."""
        for leaf in recipe.leaves:
            if isinstance(leaf, Named):
                self._work_out("metric")  # first, so that the map's pieces get the first names
        frame = _InNames(self, self._stages.in_names, recipe)
        return {index: sympy.S(recipe.component(frame, index)) for index in indices}

    def _work_out(self, name: str) -> None:
        if self.has(name) or (name == "output" and self._map.image):
            return
        if name == "output":
            self._map.entries()
            if not self._map.image:
                raise TooLong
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

    def spend(self, length: int) -> None:
        self._room -= length
        if self._room < 0:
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


class _ByTheGlossary(Algebra):
    """Expressions in names, which the glossary differentiates."""

    def __init__(self, glossary: Glossary) -> None:
        self._glossary = glossary

    def partial(self, function: sympy.Expr | int, coordinate: int) -> sympy.Expr:
        return self._glossary.derivative(sympy.S(function), coordinate)

    def value(self, function: sympy.Expr | int) -> sympy.Expr:
        return sympy.S(function)


class _InNames(Frame):
    """Follows a recipe, and gives a name to each long result on the way."""

    def __init__(self, draft: Unabridged, geometry: Geometry, recipe: Recipe) -> None:
        fields: dict[Recipe, np.ndarray] = {}
        for leaf in recipe.leaves:
            if isinstance(leaf, Given):
                array = leaf.function(coordinates_jet(draft.setting)).value
                fields[leaf] = object_array(draft.glossary.named(list(array.flat)), array.shape)
        algebra = _ByTheGlossary(draft.glossary)
        super().__init__(draft.setting.source, draft.dimension, algebra, [None], fields, geometry)
        self._draft = draft

    def component(self, recipe: Recipe, index: Index) -> sympy.Expr:
        value = sympy.S(super().component(recipe, index))
        if size(value) <= _LONGEST_UNNAMED:
            return value
        self._draft.spend(size(value))
        return self._draft.glossary.piece(value)
