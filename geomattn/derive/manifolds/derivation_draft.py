"""A derivation while it is written, and the choice of a form for each of its quantities.

A quantity is shown in closed form if that is short. Failing that, it is a formula in the names that came
before it. If that is long too, it is given in numbers at one point.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import sympy

from geomattn.derive.document_parts import Component, Definition, Equation, Label, Prose, Step, prose, rounded
from geomattn.derive.manifolds.letters import Notation
from geomattn.derive.manifolds.named_expressions import (
    Glossary,
    is_trivial,
    reading_order,
    shortest_form,
    size,
)
from geomattn.derive.manifolds.sample_point import Sample
from geomattn.errors import GeomattnError
from geomattn.exact.element import Element
from geomattn.exact.work import READABLE_WORK
from geomattn.geometry.algebra import is_zero
from geomattn.geometry.closed_form import ClosedForm, closed_form
from geomattn.geometry.manifold import Manifold, setting_of
from geomattn.geometry.quantity_table import QUANTITIES
from geomattn.geometry.symmetry import Index, independent
from geomattn.lazy import lazy

# Lengths count symbols, as `size` does. A page holds about 600.
SHORT = 26
LONGEST_STEP = 600
LONGEST_IMPLIED = 2500
_LONGEST_EQUATION = 44
_MOST_EQUATIONS = 54
_LONGEST_DERIVATION = 2000
_LEFT_SIDE = 3
MOST_COORDINATES = 8
_MOST_NUMBERS = 40
_MOST_TERMS = 40


OMISSIONS = "Throughout, components that vanish or that follow by symmetry are left out."
_STEP = Step(prose(r"The function $\mathrm{step}$ is 1 at positive numbers, and 0 at negative ones."))

Staged = Callable[..., sympy.Expr] | None


class TooLong(Exception):
    """A formula would be too long to read, or needs one that was."""


class Display(NamedTuple):
    """Equations to display: ``general`` ones, or numbers at the sample. ``remark`` says what is left out."""

    equations: Sequence[Equation] = ()
    general: bool = True
    remark: Prose = ()


class Draft:
    """What a derivation has worked out so far, and the steps that say so."""

    largest_inverted = 3  # by cofactors

    def __init__(self, manifold: Manifold, notation: Notation, sample: Sample | None = None) -> None:
        self.manifold, self.notation, self._sample = manifold, notation, sample
        self.setting, self.dimension = setting_of(manifold), manifold.dimension
        self.axes = range(self.dimension)
        self.glossary = Glossary(manifold.coordinates, notation)
        self.steps: list[Step] = []
        self.has_formulas = False
        self.has_numbers = False
        self.is_flat = False
        self.quantities_in_numbers: set[str] = set()
        self.vanishing_quantities: set[str] = set()
        self._known: dict[str, dict[Index, sympy.Expr]] = {}
        self._implied: set[Label] = set()
        self._room = _LONGEST_DERIVATION
        self._engine_gave_up = False

    @property
    def sample(self) -> Sample:
        """The point for numbers. Without one, nothing can take the place of a long formula."""
        if self._sample is None:
            raise TooLong
        return self._sample

    def add(
        self, sentence: str | Prose, formulas: Sequence[str] = (), *parts: Display, heading: str = ""
    ) -> None:
        """Add a step. The formulas, and a sentence that is a string, are in the source's letters."""
        text, formulas = self.notation.beside_weights(sentence if isinstance(sentence, str) else "", formulas)
        sentence = self.notation.say(text) if isinstance(sentence, str) else sentence
        written = [self.notation.write(formula) for formula in formulas]
        general = [equation for part in parts if part.general for equation in part.equations]
        numbers = [equation for part in parts if not part.general for equation in part.equations]
        if formulas and numbers and not general:
            self.steps.append(
                Step(sentence, formula=written, equations=numbers, heading=heading, link=self.there())
            )
        elif numbers and not general:
            self.steps.append(Step((*sentence, " ", *self.there()), equations=numbers, heading=heading))
        else:
            self.steps.append(Step(sentence, formula=written, equations=general, heading=heading))
            self.steps += [Step(self.there(), equations=numbers)] if numbers else []
        self.steps += [Step(part.remark) for part in parts if part.remark]
        has_step = any(x.right.has(sympy.Heaviside) for x in Step("", equations=general).printed)
        has_step = has_step or r"\mathrm{step}" in "".join(formulas)
        if has_step and _STEP not in self.steps:
            self.steps.append(_STEP)

    def there(self) -> Prose:
        """The words before numbers at the sample. The first time, they say where that is."""
        if self.has_numbers:
            return self.notation.say("At $x_0$,")
        self.has_numbers = True
        return self.notation.say(
            "What is too long to write out is given in numbers, at the point {point}. There",
            point=self.sample.description(self.notation),
        )

    def has(self, name: str) -> bool:
        return name in self._known

    def value(self, name: str, *index: int) -> sympy.Expr:
        """A component of a quantity that has been written out: its name, or its value if that is as short."""
        if name not in self._known:
            raise TooLong
        sign, index = QUANTITIES[name].symmetry(index)
        return sign * self._known[name][index] if sign else sympy.S.Zero

    def label(self, name: str, index: Index = ()) -> Label:
        quantity = QUANTITIES[name]
        letter, upper = self._letter(name), quantity.indices.count("u")
        if "o" not in quantity.indices:
            return self.notation.component(letter, index[upper:], index[:upper])
        row, *places = index if quantity.indices[0] == "o" else (index[-1], *index[:-1])
        entry = self.notation.entry(r"\mu" if name == "jacobian" else letter, row)
        return self.notation.derivative(entry, places) if places else entry

    def _letter(self, name: str) -> str:
        # P and G are also the precision and the metric that is pulled back.
        others = {"schouten": r"\mathrm{Sch}", "einstein": r"\mathrm{Ein}"} if self.setting.shapes[1:] else {}
        return {"determinant": r"\Delta", **others}.get(name, QUANTITIES[name].letter)

    def tensor(
        self, name: str, staged: Staged = None, *, short: int = SHORT, limit: int = LONGEST_STEP
    ) -> Display:
        """A quantity's components. ``staged`` gives one in terms of the earlier names."""
        try:
            return self.in_general(name, staged, short=short, limit=limit)
        except TooLong:
            return self.numbers(name)

    def in_general(
        self, name: str, staged: Staged = None, *, short: int = SHORT, limit: int = LONGEST_STEP
    ) -> Display:
        if not self.has_formulas:
            raise TooLong
        indices = QUANTITIES[name].independent(self.setting)
        values = self.choose(
            indices, lambda closed, *i: getattr(closed.geometry, name)(*i), staged, short, limit
        )
        return self.record(name, values, max(short + _LEFT_SIDE, _LONGEST_EQUATION))

    def record(
        self, name: str, values: Mapping[Index, sympy.Expr], longest: int = _LONGEST_EQUATION
    ) -> Display:
        """Show a quantity's independent components, for later formulas to use."""
        labels = {
            index: self.glossary.define(self.label(name, index), value) for index, value in values.items()
        }
        display = self.show(
            {labels[i]: Component(self.manifold, name, i) for i, value in values.items() if value != 0},
            longest=longest,
        )
        self._known[name] = {i: value if is_trivial(value) else labels[i] for i, value in values.items()}
        return display if display.equations else self.vanishing(name)

    def vanishing(self, name: str) -> Display:
        """That every component is zero."""
        quantity = QUANTITIES[name]
        self.vanishing_quantities.add(name)
        if self.dimension <= MOST_COORDINATES:
            self._known[name] = dict.fromkeys(quantity.independent(self.setting), sympy.S.Zero)
        return Display([Definition(self.in_indices(name), 0, quantity=(self.manifold, name, ()))])

    def in_indices(self, name: str) -> Label:
        quantity = QUANTITIES[name]
        letters, upper = "abcd"[: len(quantity.indices.rstrip("o"))], quantity.indices.count("u")
        scripts = [f"{mark}{{{x}}}" for mark, x in (("^", letters[:upper]), ("_", letters[upper:])) if x]
        return self.notation.name(self._letter(name) + "".join(scripts))

    def choose(
        self,
        indices: Sequence[Index],
        element: Callable[..., Element | int],
        staged: Staged,
        short: int = SHORT,
        limit: int = LONGEST_STEP,
    ) -> dict[Index, sympy.Expr]:
        """The engine's closed forms if all are short; otherwise, for each component, the shorter form."""
        closed = {index: self.closed(element, index) for index in indices}
        lengths = {i: size(self.glossary.abbreviated(form)) for i, form in closed.items() if form is not None}
        if len(lengths) == len(indices) and max(lengths.values(), default=0) <= short:
            return dict(zip(indices, self.glossary.named([closed[index] for index in indices])))
        values, total = {}, 0
        for index in indices:
            if staged is None:
                raise TooLong
            value = closed[index] if closed[index] == 0 else shortest_form(sympy.S(staged(*index)))
            if index in lengths and lengths[index] < size(value) and lengths[index] <= short // 2:
                (value,) = self.glossary.named([closed[index]])
            values[index], total = value, total + (size(value) if value != 0 else 0)
            if total > limit:
                raise TooLong
        return values

    def show(
        self,
        labels: Mapping[Label, Component | None] | Iterable[Label],
        limit: int = LONGEST_STEP,
        longest: int = _LONGEST_EQUATION,
    ) -> Display:
        """The definitions of these names, after those that they need. A mapping gives each one's quantity."""
        quantities = labels if isinstance(labels, Mapping) else dict.fromkeys(labels)
        needed = [label for label in self.glossary.unshown(quantities) if label not in quantities]
        needed += [label for label in quantities if label not in self.glossary.shown]
        lengths = [size(self.glossary.meanings[label]) + _LEFT_SIDE for label in needed]
        length = sum(lengths)
        if (
            length > min(limit, self._room)
            or max(lengths, default=0) > longest
            or len(needed) > _MOST_EQUATIONS
        ):
            raise TooLong
        self._room -= length
        self.glossary.shown.update(needed)
        order = reading_order(needed, self.glossary)
        return Display(
            [dataclasses.replace(self.glossary.definition(x), quantity=quantities.get(x)) for x in order]
        )

    def implied(self, quantities: Mapping[Label, Component | None]) -> Display:
        """The definitions of names that the step's formulas give, and of those that they need, unprinted."""
        needed = [x for x in self.glossary.unshown(quantities) if x not in self._implied]
        if sum(size(self.glossary.meanings[label]) for label in needed) > LONGEST_IMPLIED:
            raise TooLong
        self.glossary.shown.update(quantities)
        self._implied.update(needed)
        definitions = map(self.glossary.definition, needed)
        return Display(
            [dataclasses.replace(x, quantity=quantities.get(x.left), implied=True) for x in definitions]
        )

    def numbers(self, name: str) -> Display:
        """A quantity's components at the sample."""
        quantity = QUANTITIES[name]
        indices = list(
            itertools.islice(independent(quantity.shape(self.setting), quantity.symmetry), _MOST_NUMBERS + 1)
        )
        if len(indices) > _MOST_NUMBERS:
            return Display(remark=("The components ", self.in_indices(name), " are too many to list."))
        pairs = list(zip(indices, self.sample.components(name, indices)))
        nonzero = [(index, value) for index, value in pairs if not value.is_zero]
        equations = [self.at_sample(Definition, self.label(name, i), x, name, i) for i, x in nonzero or pairs]
        return Display(equations, general=False)

    def at_sample(
        self, kind: type[Equation], label: Label, value: sympy.Basic, name: str, index: Index
    ) -> Equation:
        """That a quantity has a value at the sample. Floats are rounded."""
        self.quantities_in_numbers.add(name)
        is_exact = not value.has(sympy.Float)
        return kind(
            label,
            value if is_exact else rounded(value),
            relation="=" if is_exact else "≈",
            at=self.sample.point,
            decimal=not QUANTITIES[name].indices and is_exact and value.q > 10,
            quantity=Component(self.sample.manifold, name, index),
        )

    @lazy
    def has_kinks(self) -> bool:
        manifold = self.sample.manifold
        return setting_of(manifold).regularity.has_kinks

    @lazy
    def _engine(self) -> ClosedForm:
        limit = min(READABLE_WORK, self.setting.work_limit)
        return closed_form(self.setting, generators="weights", work_limit=limit)

    def closed(self, element: Callable[..., Element | int], index: Index) -> sympy.Expr | None:
        """The engine's closed form, if it is cheap and has few terms."""
        if self._engine_gave_up:
            return None
        try:
            self._engine.field.stage = "a derivation"
            scalar = element(self._engine, *index)
            if is_zero(scalar) or isinstance(scalar, int):
                return sympy.S.Zero if is_zero(scalar) else sympy.Integer(scalar)
            return scalar.to_sympy(named=True) if scalar.size <= _MOST_TERMS else None
        except (GeomattnError, ZeroDivisionError):
            self._engine_gave_up = True  # each later quantity is larger still
            return None
