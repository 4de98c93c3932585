"""The instances of each formula: closed if that is short, else in stages, else as numbers at a point."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import sympy as sp

from geomattn.derive.notation import Notation
from geomattn.derive.sample import Sample
from geomattn.derive.sheet import Sheet, is_trivial, size, tidy
from geomattn.derive.steps import Definition, Equation, Label, Step, rounded
from geomattn.errors import GeomattnError
from geomattn.geometry.algebra import is_zero
from geomattn.geometry.closed_form import ClosedForm, closed_form
from geomattn.geometry.manifold import Manifold
from geomattn.geometry.quantities import QUANTITIES
from geomattn.geometry.symmetry import Index, independent
from geomattn.lazy import lazy

# Lengths count symbols, as `size` does. A page holds about 600.
SHORT = 26
LONGEST_STEP = 900
_LONGEST_DERIVATION = 3000
_LEFT_SIDE = 3
MOST_COORDINATES = 8
_MOST_NUMBERS = 40
_MOST_TERMS = 40
ENGINE_WORK = 1e6


class TooLong(Exception):
    """A formula would be too long to read, or needs one that was."""


class Instances(NamedTuple):
    """``equations`` are numbers at the sample unless ``exact``; ``left_out`` counts numbers too many to list."""

    equations: Sequence[Equation] = ()
    exact: bool = True
    left_out: int = 0


class Workings:
    """What a derivation has worked out so far, and the steps that say so."""

    def __init__(self, manifold: Manifold, notation: Notation, sample: Sample) -> None:
        self.manifold, self.notation, self.sample = manifold, notation, sample
        self.setting, self.dimension = manifold._setting, manifold.dimension
        self.axes = range(self.dimension)
        self.sheet = Sheet(manifold.coordinates, notation)
        self.steps: list[Step] = []
        self.has_formulas = False
        self.has_numbers = False
        self._known: dict[str, dict[Index, sp.Expr]] = {}
        self._room = _LONGEST_DERIVATION
        self._engine_gave_up = False

    def add(
        self, sentence: Any, formula: str | Sequence[str] = (), *parts: Instances, heading: str = ""
    ) -> None:
        """Add a step. A sentence in a string and the formulas are in the source's letters."""
        say = self.notation.say
        formulas = [
            self.notation.write(line) for line in ([formula] if isinstance(formula, str) else formula)
        ]
        sentence = say(sentence) if isinstance(sentence, str) else sentence
        exact, numbers = (
            [e for part in parts if part.exact == kind for e in part.equations] for kind in (True, False)
        )
        if numbers and not self.has_numbers:
            self.has_numbers = True
            opening = say(
                "What is too long to write out is given in numbers, at the point {point}. There",
                point=self.sample.description(self.notation),
            )
        else:
            opening = say("At $x_0$,")
        link = "Here" if exact else opening
        self.steps.append(
            Step(sentence, formula=formulas, equations=exact or numbers, heading=heading, link=link)
        )
        if exact and numbers:
            self.steps.append(Step(opening, equations=numbers))
        if left_out := sum(part.left_out for part in parts):
            self.steps.append(Step(f"The {left_out} independent components are too many to list."))

    def has(self, name: str) -> bool:
        return name in self._known

    def value(self, name: str, *index: int) -> sp.Expr:
        """A component of a quantity that has been written out: its name, or its value if that is as short."""
        if name not in self._known:
            raise TooLong
        sign, index = QUANTITIES[name].symmetry(index)
        return sign * self._known[name][index] if sign else sp.S.Zero

    def label(self, name: str, index: Index = ()) -> Label:
        quantity = QUANTITIES[name]
        upper = quantity.indices.count("u")
        letter = r"\Delta" if name == "determinant" else quantity.letter
        return self.notation.component(letter, index[upper:], index[:upper])

    def tensor(
        self,
        name: str,
        staged: Callable[..., sp.Expr] | None = None,
        *,
        short: int = SHORT,
        limit: int = LONGEST_STEP,
    ) -> Instances:
        """A quantity's components. ``staged`` gives one in terms of the earlier names."""
        try:
            return self.exactly(name, staged, short=short, limit=limit)
        except TooLong:
            return self.numbers(name)

    def exactly(
        self,
        name: str,
        staged: Callable[..., sp.Expr] | None = None,
        *,
        short: int = SHORT,
        limit: int = LONGEST_STEP,
    ) -> Instances:
        if not self.has_formulas:
            raise TooLong
        indices = QUANTITIES[name].independent(self.setting)
        values = self.choose(
            indices, lambda closed, *i: getattr(closed.geometry, name)(*i), staged, short, limit
        )
        return self.record(name, values)

    def record(self, name: str, values: Mapping[Index, sp.Expr]) -> Instances:
        """Show a quantity's independent components, for later formulas to use."""
        labels = {index: self.sheet.define(self.label(name, index), value) for index, value in values.items()}
        instances = self.show(
            {labels[i]: (self.manifold, name, i) for i, value in values.items() if value != 0}
        )
        self._known[name] = {i: value if is_trivial(value) else labels[i] for i, value in values.items()}
        return instances if instances.equations else self.vanishing(name)

    def vanishing(self, name: str) -> Instances:
        """That every component is zero."""
        quantity = QUANTITIES[name]
        if self.dimension <= MOST_COORDINATES:
            self._known[name] = dict.fromkeys(quantity.independent(self.setting), sp.S.Zero)
        letters, upper = "abcd"[: len(quantity.indices.rstrip("o"))], quantity.indices.count("u")
        scripts = [
            f"{mark}{{{part}}}" for mark, part in (("^", letters[:upper]), ("_", letters[upper:])) if part
        ]
        label = self.notation.name(quantity.letter + "".join(scripts))
        return Instances([Definition(label, 0, quantity=(self.manifold, name, ()))])

    def choose(
        self,
        indices: Sequence[Index],
        element: Callable[..., Any],
        staged: Callable[..., sp.Expr] | None,
        short: int = SHORT,
        limit: int = LONGEST_STEP,
    ) -> dict[Index, sp.Expr]:
        """The engine's closed forms if all are short; otherwise, for each component, the shorter form."""
        closed = {index: self._closed(element, index) for index in indices}
        lengths = {i: size(self.sheet.abbreviated(form)) for i, form in closed.items() if form is not None}
        if len(lengths) == len(indices) and max(lengths.values(), default=0) <= short:
            return dict(zip(indices, self.sheet.named([closed[index] for index in indices])))
        values, total = {}, 0
        for index in indices:
            if staged is None:
                raise TooLong
            value = closed[index] if closed[index] == 0 else tidy(sp.S(staged(*index)))
            if index in lengths and lengths[index] < size(value) and lengths[index] <= short // 2:
                (value,) = self.sheet.named([closed[index]])
            values[index], total = value, total + (size(value) if value != 0 else 0)
            if total > limit:
                raise TooLong
        return values

    def show(self, labels: Mapping[Label, Any] | Iterable[Label], limit: int = LONGEST_STEP) -> Instances:
        """The definitions of these names, after those that they need. A mapping gives each one's quantity."""
        quantities = labels if isinstance(labels, Mapping) else dict.fromkeys(labels)
        needed = [label for label in self.sheet.unshown(quantities) if label not in quantities]
        needed += [label for label in quantities if label not in self.sheet.shown]
        length = sum(size(self.sheet.meanings[label]) + _LEFT_SIDE for label in needed)
        if length > min(limit, self._room):
            raise TooLong
        self._room -= length
        self.sheet.shown.update(needed)
        order = _dependency_order(needed, self.sheet.meanings)
        return Instances(
            [dataclasses.replace(self.sheet.definition(x), quantity=quantities.get(x)) for x in order]
        )

    def numbers(self, name: str) -> Instances:
        """A quantity's components at the sample."""
        quantity = QUANTITIES[name]
        candidates: Iterator[Index] = independent(quantity.shape(self.setting), quantity.symmetry)
        indices = list(itertools.islice(candidates, _MOST_NUMBERS + 1))
        if len(indices) > _MOST_NUMBERS:
            return Instances(exact=False, left_out=_count(quantity.name, self.dimension))
        values = self.sample.components(name, indices)
        listed = [(index, value) for index, value in zip(indices, values) if value != 0 or len(indices) < 7]
        return Instances(
            [
                Definition(
                    self.label(name, index),
                    rounded(value),
                    relation="≈",
                    at=self.sample.point,
                    quantity=(self.sample.manifold, name, index),
                )
                for index, value in listed or zip(indices, values)
            ],
            exact=False,
        )

    @lazy
    def _engine(self) -> ClosedForm:
        limit = min(ENGINE_WORK, self.setting.work_limit)
        return closed_form(self.setting, generators="weights", work_limit=limit)

    def _closed(self, element: Callable[..., Any], index: Index) -> sp.Expr | None:
        """The engine's closed form, if it is cheap and has few terms."""
        if self._engine_gave_up:
            return None
        try:
            self._engine.field.stage = "a derivation"
            scalar = element(self._engine, *index)
            if is_zero(scalar) or isinstance(scalar, int):
                return sp.S.Zero if is_zero(scalar) else sp.Integer(scalar)
            return scalar.to_sympy(named=True) if scalar.size <= _MOST_TERMS else None
        except (GeomattnError, ZeroDivisionError):
            self._engine_gave_up = True  # each later quantity is larger still
            return None


def _count(name: str, n: int) -> int:
    """The number of independent components."""
    pairs = n * (n + 1) // 2
    return {2: pairs, 3: n * pairs, 4: n * n * (n * n - 1) // 12}[len(QUANTITIES[name].indices)]


def _dependency_order(labels: Sequence[Label], meanings: Mapping[Label, sp.Expr]) -> list[Label]:
    """Names of one kind together, as far as each can still follow those that it uses."""
    kinds = list(dict.fromkeys(map(_kind, labels)))
    waiting = sorted(labels, key=lambda label: kinds.index(_kind(label)))
    order: list[Label] = []
    while waiting:
        ready = [label for label in waiting if meanings[label].atoms(Label).isdisjoint(waiting)]
        for kind in kinds:  # prefer a kind that can be listed whole
            batch = [label for label in ready if _kind(label) == kind]
            if batch and len(batch) == sum(_kind(label) == kind for label in waiting):
                break
        else:
            batch = [label for label in ready if _kind(label) == _kind(ready[0])]
        order += batch
        waiting = [label for label in waiting if label not in batch]
    return order


def _kind(label: Label) -> str:
    return label.name.partition("_")[0]
