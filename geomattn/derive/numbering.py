"""The names of a derivation's sections, and the labels and numbers of its displays."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import sympy

from geomattn.derive.document_parts import Citation, Definition, Step
from geomattn.derive.index_equation import name_given

RESULT = "result"


def slug(text: str) -> str:
    """Words in lower case with hyphens between them, which TeX takes in a label."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall("[a-z0-9]+", plain)[:6]).removeprefix("the-")


def section_names(steps: Sequence[Step]) -> list[str]:
    """For each step, the section that it is in. One without a heading or a name continues the last."""
    names: list[str] = []
    for step in steps:
        own = step.name or (step.heading and (slug(step.heading) or "section"))
        names.append(own or (names[-1] if names else "opening"))
    return names


class Numbered(NamedTuple):
    """A step, with the labels of its formula and of its equations. A part that it lacks has none."""

    step: Step
    section: str
    formula: str
    equations: str


class Numbering:
    """A step's formulas share one number, and so do its equations, whatever the width of a line.

    Attributes
    ----------
    proposition, steps
        With their labels, which have no prefix yet.
    numbers
        The number of each label, from 1.
    """

    def __init__(self, proposition: Step | None, steps: Sequence[Step]) -> None:
        self.numbers: dict[str, int] = {}
        self._in_section: defaultdict[str, list[str]] = defaultdict(list)
        self._defining: dict[sympy.Basic, str] = {}
        self.proposition = proposition and self._numbered(proposition, RESULT)
        self.steps = list(map(self._numbered, steps, section_names(steps)))

    def _numbered(self, step: Step, section: str) -> Numbered:
        formula = self._label(section, f"{section}-formula") if step.formula else ""
        equations = self._label(section, section) if step.printed else ""
        for equation in step.printed:
            if isinstance(equation, Definition):
                self._defining.setdefault(name_given(equation), equations)
        return Numbered(step, section, formula, equations)

    def _label(self, section: str, stem: str) -> str:
        label, count = stem, 1
        while label in self.numbers:
            count += 1
            label = f"{stem}-{count}"
        self.numbers[label] = len(self.numbers) + 1
        self._in_section[section].append(label)
        return label

    def cited(self, citation: Citation, reference: Callable[[str], str]) -> str:
        """Such as " in (2) and (5)", or nothing if the document has none of the targets."""
        labels: set[str] = set()
        for target in citation.args:
            labels.update(self._in_section.get(str(target), ()) if not target.is_Symbol else ())
            labels.update([self._defining[target]] if target in self._defining else ())
        ordered = sorted(labels, key=self.numbers.__getitem__)
        shown = list(map(reference, ordered))
        if len(shown) > 2 and self.numbers[ordered[-1]] - self.numbers[ordered[0]] < len(shown):
            return f" in {shown[0]} to {shown[-1]}"
        return " in " + " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]])) if shown else ""
