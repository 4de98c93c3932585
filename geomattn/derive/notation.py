"""The letters of a derivation, chosen so that none is also one of the user's."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

import sympy as sp

from geomattn.derive.layout import distinct_names
from geomattn.derive.measure import math_width
from geomattn.derive.steps import Label, Prose, prose
from geomattn.typeset import name_latex

# Each role is keyed by the letter that formulas in the source use for it; the first free choice is printed.
_CHOICES = {
    "w": ("a", "p", r"\pi"),  # attention weights
    "s": ("s", r"\gamma"),  # gates
    "y": ("y", "o"),  # weighted sums of values
    "z": ("z", r"\ell"),  # logits of a softmax
    "h": ("h", r"\eta"),  # logits of a gate
    "t": ("t", r"\tau"),  # other repeated pieces
    "g": ("g", "G"),
    "x": ("x", r"\xi"),
    "P": ("P", "Q"),
    r"\mu": (r"\mu", "m"),
    r"\phi": (r"\phi", r"\vartheta"),
    **{letter: (letter,) for letter in ("q", "p", "J", "K", "R", "Z", "V", "W", "B", r"\Delta", r"\Gamma", r"\Sigma")},
}
_INDEX_CHOICES = ("abcde", (r"\alpha", r"\beta", r"\gamma", r"\delta", r"\epsilon"), "ABCDE")
_LETTER = re.compile(r"\\(?:mathrm|mathsf|mathcal|mathbb|text)\{[^{}]*\}|\\[A-Za-z]+|[A-Za-z]")
_WIDEST_INDEX = 22


class Notation:
    """Writes formulas and component names for given coordinates, avoiding the given names."""

    def __init__(self, coordinates: Sequence[sp.Symbol], other_names: Iterable[str] = ()) -> None:
        used = {name_latex(name).partition("_")[0] for name in other_names}
        coordinate_letters = {name_latex(symbol.name).partition("_")[0] for symbol in coordinates}
        used |= coordinate_letters
        indices = next((row for row in _INDEX_CHOICES if coordinate_letters.isdisjoint(row)), "abcde")
        self.letters = dict(zip("abcde", indices))
        for role, choices in _CHOICES.items():
            self.letters[role] = next((x for x in choices if x not in used), rf"\tilde{{{choices[0]}}}")
            used.add(self.letters[role])
        lookalikes = distinct_names(coordinates)
        self.indices = [lookalikes.get(symbol) or name_latex(symbol.name) for symbol in coordinates]
        self.numbered = max(map(math_width, self.indices), default=0) > _WIDEST_INDEX
        if self.numbered:
            self.indices = [str(place + 1) for place in range(len(coordinates))]

    def write(self, tex: str) -> str:
        """A formula from the source, in this derivation's letters."""

        def replaced(match: re.Match[str]) -> str:
            letter = self.letters.get(match[0], match[0])
            return letter if letter == match[0] or letter.isalpha() else f"{{{letter}}}"

        return _LETTER.sub(replaced, tex)

    def say(self, template: str, /, **values: Any) -> Prose:
        """`prose`, with the template's mathematics in this derivation's letters."""
        return prose(re.sub(r"\$[^$]+\$", lambda match: self.write(match[0]), template), **values)

    def index(self, places: Iterable[int]) -> str:
        """Coordinates as a run of indices."""
        names = [self.indices[place] for place in places]
        plain = all(re.fullmatch(r"\w|\\[A-Za-z]+|\w_\{\d\}", name) for name in self.indices)
        return (" " if plain else r"\,").join(names)

    def label(self, letter: str, lower: Sequence[int] = (), upper: Sequence[int] = (), row: int | None = None) -> Label:
        """The name of a component. ``row`` counts an output, and is printed from 1."""
        above = [self.index(upper)] if upper else [] if row is None or not lower else [str(row + 1)]
        below = self.index(lower) if lower else "" if row is None else str(row + 1)
        return Label(self.write(letter) + "".join(f"^{{{part}}}" for part in above) + (f"_{{{below}}}" if below else ""))
