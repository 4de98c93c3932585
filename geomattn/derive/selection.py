"""Some of a derivation's sections, with the definitions that they need from the others."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence

import sympy

from geomattn.derive.document_parts import Definition, Step, checked, prose
from geomattn.derive.index_equation import name_given, names_used
from geomattn.derive.numbering import section_names
from geomattn.errors import GeomattnError, suggestion

COMMA = "A comma in a subscript marks partial derivatives."


def read_sections(sections: str | Sequence[str], known: Collection[str]) -> set[str]:
    """From a list of names, or one string with commas or spaces between them."""
    names = [x for text in checked(sections, str, "sections") for x in text.replace(",", " ").split()]
    for name in [x for x in names if x not in known] if names else [""]:
        raise GeomattnError(f"this derivation has no section {name!r}. {suggestion(name, known)}")
    return set(names)


def selected(proposition: Step | None, steps: Sequence[Step], sections: Collection[str]) -> list[Step]:
    """A section that is left out gives way to those of its definitions that the rest uses."""
    names = section_names(steps)
    borrowed: list[list[Definition]] = [[] for _ in steps]
    # The proposition speaks of the last meaning of each name. ``on_the_page`` are those that a reader meets.
    needed = set().union(*(names_used(x) for x in (proposition.equations if proposition else ())))
    on_the_page = set(needed)
    for place, step in reversed(list(enumerate(steps))):
        for equation in reversed(step.equations):
            is_kept, is_printed, used = names[place] in sections, True, names_used(equation)
            if isinstance(equation, Definition) and (is_kept or name_given(equation) in needed):
                meaning, is_met = equation.stands_for, name_given(equation) in on_the_page
                base = meaning.expr.free_symbols if isinstance(meaning, sympy.Derivative) else set()
                is_printed = not equation.implied
                if not is_kept:
                    # The name of a derivative says what it is, and the paper has the map.
                    is_output = equation.quantity is not None and equation.quantity[1] == "output"
                    is_printed = is_printed and is_met and not (base or is_output)
                    borrowed[place].insert(0, dataclasses.replace(equation, implied=not is_printed))
                needed = needed - {name_given(equation)} | base
                on_the_page |= base if is_printed or is_met else set()
            elif not is_kept:
                continue
            needed |= used
            on_the_page |= used if is_printed else set()
    result: list[Step] = []
    waiting: list[Definition] = []
    for step, name, definitions in zip(steps, names, borrowed):
        waiting += definitions
        if name in sections:
            result += [*_borrowed(waiting, on_the_page), step]
            waiting = []
    return [*result, *_borrowed(waiting, on_the_page)]


def _borrowed(definitions: Sequence[Definition], on_the_page: Collection[sympy.Basic]) -> list[Step]:
    if not definitions:
        return []
    has_commas = any(x.implied and x.stands_for is not None and x.left in on_the_page for x in definitions)
    sentences = [COMMA] * has_commas + ["Define"] * any(not x.implied for x in definitions)
    return [Step(prose(" ".join(sentences)), equations=definitions, name="names")]
