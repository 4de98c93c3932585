"""The map and its derivatives."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
import sympy
from flint import arb

from geomattn.derive.document_parts import Component, Definition, Label, Prose, Step, Table, rounded
from geomattn.derive.manifolds.derivation_draft import (
    LONGEST_IMPLIED,
    LONGEST_STEP,
    MOST_COORDINATES,
    OMISSIONS,
    Display,
    Draft,
    TooLong,
)
from geomattn.derive.manifolds.map_pieces import has_the_names_of, named_entries
from geomattn.derive.manifolds.named_expressions import size
from geomattn.derive.manifolds.sample_point import decimal, listed
from geomattn.derive.matrices.description import Description
from geomattn.derive.matrices.roles import core
from geomattn.errors import WorkLimitError
from geomattn.exact.element import Element
from geomattn.exact.work import READABLE_WORK
from geomattn.geometry.closed_form import ClosedForm, formulas
from geomattn.geometry.maps import TracedMap
from geomattn.geometry.metric_sources import Gaussian, PulledBackMetric, VaryingGaussian, Weights
from geomattn.geometry.setting import Setting
from geomattn.numeric.balls import Balls
from geomattn.numeric.jet import Jet
from geomattn.numeric.run import run
from geomattn.program.constant import Allow, exact_array, object_array
from geomattn.program.steps import Primitive, Program
from geomattn.typeset import name_latex

_MOST_OUTPUTS = 12
_MOST_KEYS = 6
_LARGEST_MATRIX = 12
_LONGEST_MAP = 300
_LONGEST_REPEATED = 60  # of entries that only say again what the lines do
_SHORT_DERIVATIVE = 8
_MOST_LISTED = 8
_DEEPEST_KINKS = 2
_MEANINGS = {
    "w": "$w_j$ for the attention weights",
    "s": "$s_i$ for the gates",
    "y": "$y_i$ for the weighted sums",
    "t": "$t_k$ for the pieces that recur",
}


def written_out(setting: Setting) -> list[np.ndarray] | None:
    """The ingredients of the metric as expressions, unless they are too large."""
    if setting.dimension > MOST_COORDINATES or setting.shapes[0][0] > _MOST_OUTPUTS:
        return None
    try:
        return formulas(setting, READABLE_WORK)
    except WorkLimitError:
        return None


def described(setting: Setting, *, in_indices: bool = False) -> Description | None:
    """The description of the map that the metric comes from, if it has a program."""
    source = setting.source
    if not (source.image and isinstance(source.maps[0], TracedMap)):
        return None
    return Description(
        source.maps[0].program,
        _letter(setting),
        is_distribution=isinstance(source, Weights),
        in_indices=in_indices,
    )


def _letter(setting: Setting) -> str:
    if isinstance(setting.source, Weights):
        return "p"
    return r"\phi" if isinstance(setting.source, PulledBackMetric) else r"\mu"


def chart(draft: Draft) -> Prose:
    """A sentence on the coordinates, their ranges and the parameters."""
    xs, parameters, say = draft.manifold.coordinates, draft.manifold.parameters, draft.notation.say
    shown = xs if len(xs) <= _MOST_LISTED else (*xs[:2], Label(r"\dots"), xs[-1])
    text = (
        say("The coordinates are $x =${xs}", xs=sympy.Tuple(*shown))
        if xs[1:]
        else say("The coordinate is $x =${x}", x=xs[0])
    )
    if draft.notation.numbered_from is not None:
        text += (f", numbered from {draft.notation.numbered_from} in indices",)
    ranges = [
        _range(x, *ends) for x, ends in draft.manifold.domain.items() if not all(e.is_infinite for e in ends)
    ]
    if 0 < len(ranges) <= _MOST_LISTED:
        text += (", with ", *listed(ranges))
    if 0 < len(parameters) <= _MOST_LISTED:
        text += ("; ", *listed(parameters), " are parameters" if parameters[1:] else " is a parameter")
    return (*text, ". ")


def _kink_depth(expr: sympy.Basic) -> int:
    """How deep maxima and steps stand within each other."""

    @functools.cache
    def depth(node: sympy.Basic) -> int:
        return max(map(depth, node.args), default=0) + isinstance(node, sympy.Max | sympy.Heaviside)

    return depth(expr)


def _range(symbol: sympy.Symbol, low: sympy.Expr, high: sympy.Expr) -> sympy.Basic | Prose:
    if low.is_infinite:
        return sympy.Lt(symbol, high, evaluate=False)
    return (
        sympy.Gt(symbol, low, evaluate=False)
        if high.is_infinite
        else (low, Label("<"), symbol, Label("<"), high)
    )


class MapSteps:
    """The sections on the map and its Jacobian. ``image`` names its entries, if they were written out."""

    def __init__(
        self, draft: Draft, description: Description | None, arrays: list[np.ndarray] | None
    ) -> None:
        self.draft, self.description, self.arrays = draft, description, arrays
        self.glossary, self.notation, source = draft.glossary, draft.notation, draft.setting.source
        self.letter = description.letter if description else _letter(draft.setting)
        self._softmaxes = description.softmaxes if description else []
        if description:
            letters = {x: name_latex(x.name) for x in draft.setting.parameters}
            description.use_own_letters({x: tex for x, tex in letters.items() if self.notation.keeps(tex)})
        self._formulas: list[str] = []
        self._has_first_lines = False
        self.is_output = isinstance(source, Gaussian | VaryingGaussian)
        self.image: list[Label] = []
        self._derivatives: dict[tuple[int, ...], list[sympy.Expr]] = {}

    def write(self) -> None:
        draft, say = self.draft, self.notation.say
        description, entries = self.description, self.entries()
        roles = {self.glossary.roles[equation.left] for equation in entries.equations}
        is_masked = any(step.option.mask is not None for step in self._softmaxes)
        wording = _MEANINGS | ({"w": "$w_j$ for the weights that are not masked"} if is_masked else {})
        meanings = [say(meaning) for role, meaning in wording.items() if role in roles]
        names = say("Write {meanings}. Then", meanings=listed(meanings)) if meanings else ()
        count = draft.setting.shapes[0][0]
        outputs = f"The map ${self.letter}$ has " + ("one output" if count == 1 else f"{count} outputs")
        if description and self.image:
            description.set_apart(
                lambda role, step: has_the_names_of(step, role, draft.setting, self.glossary)
            )
        if description and (formulas := description.formulas):
            constants, too_large = self._constants(description)
            sentences = [
                description.sentences or f"{outputs}.",
                too_large,
                self._legend(formulas),
                "The steps are",
            ]
            text = " ".join(filter(None, sentences))
            draft.add((*chart(draft), *say(text)), formulas, Display(constants), heading="The map")
            if entries.equations:
                is_printed = Step("", equations=entries.equations).printed
                draft.add((names or "Written out, this is") if is_printed else "", (), entries)
        elif entries.equations:
            draft.add(
                (*chart(draft), *say(outputs), *((". ", *names) if names else ":")),
                (),
                entries,
                heading="The map",
            )
        else:
            text = f"{outputs}. {description.sentences}" if description else f"{outputs}."
            draft.add((*chart(draft), *say(text)), heading="The map")
        if not self.image:
            self._weights_at_sample()
        self._jacobian(roles)

    def entries(self) -> Display:
        """The map, entry by entry, or nothing if that is too long."""
        draft, glossary = self.draft, self.glossary
        try:
            if not draft.has_formulas or (self.arrays and self._is_noise(self.arrays[0])):
                raise TooLong
            glossary.is_naming_the_map = True
            values = named_entries(draft.setting, glossary, self.arrays[0] if self.arrays else None)
            # An output that is a weight or a gate needs no second name.
            has_names = all(isinstance(value, Label) or value == 0 for value in values)
            labels = [
                value
                if has_names and value != 0 and not self.is_output
                else glossary.define(self.notation.entry(self.letter, i), value)
                for i, value in enumerate(values)
            ]
            quantities = {
                x: Component(draft.manifold, "output", (i,)) if self.is_output else None
                for i, x in enumerate(labels)
            }
            has_lines = self._has_own_names(labels) and bool(self._lines(1))
            needed = glossary.unshown(labels)
            length = sum(
                size(glossary.meanings[x]) + _LONGEST_REPEATED * (glossary.roles[x] == "t") for x in needed
            )
            if has_lines and length > _LONGEST_REPEATED:
                entries = draft.implied(quantities)
            else:
                entries = draft.show(quantities, _LONGEST_MAP, _LONGEST_MAP // 2)
        except TooLong:
            draft.has_formulas = False
            return Display()
        finally:
            glossary.is_naming_the_map = False
        self.image = [
            value if isinstance(value, Label) and not has_lines else label
            for label, value in zip(labels, values)
        ]
        return entries

    def _is_noise(self, outputs: np.ndarray) -> bool:
        """Entry by entry, a sort is a page of arithmetic, as is a head with many keys or long numbers."""
        is_traced = self.description and self.description.program.output.primitive is not Primitive.FORMULAS
        if is_traced and _kink_depth(sympy.Tuple(*outputs)) > _DEEPEST_KINKS:
            return True
        if not (self._softmaxes and self.description and self.description.formulas):
            return False
        has_many_keys = any(math.prod(step.shape) > _MOST_KEYS for step in self._softmaxes)
        return has_many_keys or any(number.q > 24 for number in sympy.Tuple(*outputs).atoms(sympy.Rational))

    def _legend(self, formulas: list[str]) -> str:
        sentence = self.description.legend(formulas, self._formulas) if self.description else ""
        self._formulas += formulas
        return sentence

    def _constants(self, description: Description) -> tuple[list[Definition], str]:
        """Those that are small enough to show, and a sentence on the others."""
        definitions, large = [], []
        for name, array in description.lines.constants.items() if description.lines else ():
            if max(array.shape) > _LARGEST_MATRIX or array.size > 50:
                sizes = r" \times ".join(map(str, array.shape if array.shape[1] > 1 else array.shape[:1]))
                large.append(rf"${name.tex()} \in \mathbb{{R}}^{{{sizes}}}$")
                continue
            entries = exact_array(array, "a constant", allow=Allow.MINUS_INFINITY)
            value, relation = sympy.ImmutableMatrix(entries).xreplace(self.draft.setting.values), "="
            if all(x.is_Rational for x in value) and any(x.q > 10**4 for x in value):
                short = rounded(value, digits=4)
                is_exact = all(sympy.Rational(str(x)) == y for x, y in zip(short, value))
                value, relation = short, "=" if is_exact else "≈"
            elif any(x.is_Rational and x.q % 5 == 0 for x in value):
                value = value.applyfunc(decimal)
            if array.size == 1:
                value = value[0]
            elif value.is_square and value == sympy.eye(value.rows):
                value = sympy.Identity(value.rows)
            definitions.append(Definition(self.notation.name(name.tex()), value, relation=relation))
        return definitions, f"Too large to show: {', '.join(large)}." if large else ""

    def _weights_at_sample(self) -> None:
        draft, say = self.draft, self.notation.say
        if len(self._softmaxes) != 1 or len(core(self._softmaxes[0].shape)) != 1:
            return

        def weights(balls: Balls) -> list[arb]:
            point = balls.expressions_of(object_array(draft.setting.coordinates, (draft.dimension,)))
            return list(run(Program(self._softmaxes[0]), Jet.variables(balls, 0, point)).value.flat)

        values = [rounded(value, digits=4) for value in draft.sample.positive_numbers(weights)]
        largest = sorted(sorted(range(len(values)), key=lambda j: -values[j])[:_MOST_KEYS])
        which = "the weights" if len(values) == len(largest) else f"the largest of the {len(values)} weights"
        table = Table(
            [say("$j$"), *(j + 1 for j in largest)], [[say("$w_j$"), *(values[j] for j in largest)]]
        )
        draft.steps.append(Step((*draft.there(), f" {which} are"), table=table))

    def _jacobian(self, roles: set[str]) -> None:
        display, letter = self.derivatives(1), self.letter
        text = "A comma marks a partial derivative, so the Jacobian has the entries "
        text += rf"${letter}_{{i,a}} = \partial_a {letter}_i$. "
        text += OMISSIONS
        rules = self.lines_for(1, display)
        if rules:
            text += self.words_before(rules)
            display = display if display.equations else self._jacobian_at_sample()
        elif not display.equations:
            text += " The map is differentiated exactly, by the chain rule through each of its operations."
            display = self._jacobian_at_sample()
        elif roles & {"w", "s"}:
            kinds = []
            if "w" in roles:
                kinds.append(r"weights $w = \mathrm{softmax}(z)$")
                rules += [r"w_{j,a} = w_j \, (z_{j,a} - \bar{z}_a)", r"\bar{z}_a = \sum_k w_k \, z_{k,a}"]
            if "s" in roles:
                kinds.append(r"gates $s_i = \sigma(h_i)$")
                rules += [r"s_{i,a} = s_i \, (1 - s_i) \, h_{i,a}"]
            text += f" The derivatives of {' and of '.join(kinds)} are"
        self.draft.add(text, rules, display, heading="The Jacobian")

    def _lines(self, order: int) -> list[str]:
        """The first or second derivatives of the map's lines, or nothing if they are too long."""
        if self.description is None or not self.description.derivatives(1):
            return []
        return self.description.derivatives(order)

    def lines_for(self, order: int, entries: Display) -> list[str]:
        """The derivatives step by step, unless the entries are printed. The second build on the first."""
        if Step("", equations=entries.equations).printed:
            return []
        lines = self._unprinted_lines(order)
        self._has_first_lines = bool(lines)
        return lines

    def _unprinted_lines(self, order: int) -> list[str]:
        lines = self._lines(order)
        return [*self._lines(1), *lines] if lines and order == 2 and not self._has_first_lines else lines

    def words_before(self, lines: list[str]) -> str:
        """The words that lead to derivatives step by step."""
        is_new = "x_{,a}" in " ".join(lines) and "x_{,a}" not in " ".join(self._formulas)
        unit = ", where $x_{,a}$ is the unit vector of the coordinate $a$" if is_new else ""
        away = " and away from kinks" if self.draft.has_kinks else ""
        return f" {self._legend(lines)}".rstrip() + f" Step by step{away}{unit},"

    def _jacobian_at_sample(self) -> Display:
        draft, outputs = self.draft, self.draft.setting.shapes[0][0]
        if not self.is_output or outputs > _MOST_LISTED or draft.dimension > 4:
            return Display()
        entries = draft.sample.in_balls("jacobian", list(itertools.product(range(outputs), draft.axes)))
        matrix = sympy.ImmutableMatrix(
            outputs, draft.dimension, [sympy.Float(entry, 20) for entry in entries]
        )
        name = self.notation.name(r"(\mu_{i,a})")
        return Display([draft.at_sample(Definition, name, matrix, "jacobian", ())], general=False)

    def derivatives(self, order: int) -> Display:
        """The map's first or second derivatives, or nothing if they are too long."""
        draft, glossary, image = self.draft, self.glossary, self.image
        if not image or (order > 1 and not self.has_jacobian):
            return Display()

        def element(closed: ClosedForm, i: int, *key: int) -> Element:
            entry = closed.ingredients[0][i]
            for place in key:
                entry = entry.diff(place)
            return entry

        keys = list(itertools.combinations_with_replacement(draft.axes, order))
        lines = self._unprinted_lines(order) if self._has_own_names(image) else []
        try:
            values = draft.choose(
                [(i, *key) for i in range(len(image)) for key in keys],
                element,
                lambda i, *key: glossary.worked_derivative(image[i], key),
                _SHORT_DERIVATIVE,
                LONGEST_IMPLIED if lines else LONGEST_STEP,
            )
            labels = {
                (i, tuple(key)): glossary.set_derivative(image[i], tuple(key), value)
                for (i, *key), value in values.items()
            }
            nonzero = [label for label, value in zip(labels.values(), values.values()) if value != 0]
            is_implied = 0 < len(lines) < len(glossary.unshown(nonzero))
            display = draft.implied(dict.fromkeys(nonzero)) if is_implied else draft.show(nonzero)
        except TooLong:
            return Display()
        for key in keys:
            slopes = [glossary.derivative(entry, *key) for entry in image]
            # A slope that is just another name would bring that one's definition onto the page.
            self._derivatives[key] = [
                labels[i, key] if is_implied and x.has(Label) else x for i, x in enumerate(slopes)
            ]
        return display

    def _has_own_names(self, entries: Sequence[sympy.Expr]) -> bool:
        """Whether the map's entries are called as its last line is, so that the lines can define them."""
        return list(entries) == [self.notation.entry(self.letter, i) for i in range(len(entries))]

    @property
    def has_jacobian(self) -> bool:
        """Whether the first derivatives were written out entry by entry."""
        return bool(self._derivatives)

    @property
    def has_second_derivatives(self) -> bool:
        return (0, 0) in self._derivatives

    def derivative(self, *places: int) -> Sequence[sympy.Expr]:
        """A derivative of the map that has been written out."""
        if tuple(sorted(places)) not in self._derivatives:
            raise TooLong
        return self._derivatives[tuple(sorted(places))]
