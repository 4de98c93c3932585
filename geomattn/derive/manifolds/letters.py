"""The letters of a derivation, chosen so that none is also one of the user's."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

import sympy

from geomattn.derive.document_parts import Label, Prose, checked, prose
from geomattn.derive.printer import distinct_names
from geomattn.derive.tex_widths import math_width
from geomattn.errors import GeomattnError
from geomattn.typeset import name_latex

# Each role is keyed by the letter that formulas in the source use for it; the first free choice is printed.
_CHOICES = {
    "w": ("a", "w", r"\pi"),  # attention weights
    "s": ("s", r"\rho"),  # gates
    "y": ("y", "o"),  # weighted sums of values
    "z": ("z", r"\zeta"),  # logits of a softmax
    "h": ("h", r"\eta"),  # logits of a gate
    "t": ("t", r"\tau"),  # other repeated pieces
    "x": ("x", r"\xi"),
    "P": ("P", "Q"),
    "N": ("N", r"\nu"),
    r"\mu": (r"\mu", "m"),
    r"\phi": (r"\phi", r"\vartheta"),
    **{letter: (letter,) for letter in "gpCGHJKLRZ"},
    **{letter: (letter,) for letter in (r"\Delta", r"\Gamma", r"\Sigma", r"\ell", r"\kappa", r"\varepsilon")},
    # Indices over outputs, over keys, and over anything else.
    **{choices[0]: tuple(choices) for choices in ("imrI", "jnq", "klor", "lqr", "m", "n")},
}
_ALPHABETS: tuple[Sequence[str], ...] = (
    "abcde",
    (r"\alpha", r"\beta", r"\gamma", r"\delta", r"\epsilon"),
    "ABCDE",
)
_LETTER = re.compile(r"\\(?:math[a-z]+|text)\{[^{}]*\}|\\[A-Za-z]+|[A-Za-z]")
_WIDEST_INDEX = 22


def read_letters(letters: str | Sequence[str]) -> Sequence[str]:
    """Five letters in LaTeX, from "latin", "greek", "ijklm", "mu nu rho sigma tau" or a list."""
    words = [x for text in checked(letters, str, "letters") for x in text.replace(",", " ").split()]
    if words in (["latin"], ["greek"]):
        return _ALPHABETS[words == ["greek"]]
    alphabet = [name_latex(word) for word in (words[0] if len(words) == 1 else words)]
    if (
        len(set(alphabet)) != 5
        or alphabet[5:]
        or not all(re.fullmatch(r"[A-Za-z]|\\[A-Za-z]+", x) for x in alphabet)
    ):
        raise GeomattnError(
            f"letters is {letters!r:.60}; expected 'latin', 'greek', or five different letters such as "
            "'ijklm' or 'mu nu rho lambda tau'."
        )
    return alphabet


def with_letters(tex: str, letters: Mapping[str, str]) -> str:
    """A formula with other letters in place of some."""

    def replaced(match: re.Match[str]) -> str:
        letter = letters.get(match[0], match[0])
        runs_on = letter.startswith("\\") and tex[match.end() : match.end() + 1].isalpha()
        return f"{letter} " if runs_on else letter

    return _LETTER.sub(replaced, tex)


class Notation:
    """Writes formulas and component names for given coordinates, avoiding the given names.

    The indices a to e run over the coordinates. ``letters`` takes their place, as `read_letters` reads it.
    No role gets a letter that is ``reserved``.
    """

    def __init__(
        self,
        coordinates: Sequence[sympy.Symbol],
        other_names: Iterable[str] = (),
        letters: str | Sequence[str] | None = None,
        reserved: Iterable[str] = (),
    ) -> None:
        names = [*other_names, *(symbol.name for symbol in coordinates)]
        used = {name_latex(name).partition("_")[0] for name in names}
        if letters is None:
            alphabet = next((row for row in _ALPHABETS if used.isdisjoint(row)), _ALPHABETS[-1])
        elif taken := used.intersection(alphabet := read_letters(letters)):
            raise GeomattnError(
                f"letters holds {', '.join(sorted(taken))}, which this manifold has as a coordinate or a "
                "parameter. Choose other letters."
            )
        self.letters = dict(zip("abcde", alphabet))
        used |= {*alphabet, *reserved} - {"a"}  # see `beside_weights`
        for role, choices in _CHOICES.items():
            self.letters[role] = next((x for x in choices if x not in used), rf"\tilde{{{choices[0]}}}")
            used.add(self.letters[role])
        lookalikes = distinct_names(coordinates)
        self.indices = [lookalikes.get(symbol) or name_latex(symbol.name) for symbol in coordinates]
        self.numbered_from: int | None = None
        for first in (0, 1):
            numbers = range(first, first + len(coordinates))
            stem = self.indices[0].partition("_")[0]
            is_wide = first == 1 and max(map(math_width, self.indices)) > _WIDEST_INDEX
            if is_wide or self.indices == [f"{stem}_{{{number}}}" for number in numbers]:
                self.numbered_from, self.indices = first, list(map(str, numbers))
                break

    def write(self, tex: str) -> str:
        """A formula from the source, in this derivation's letters."""
        return with_letters(tex, self.letters)

    def keeps(self, tex: str) -> bool:
        """Whether it is a Greek letter that the source's formulas do not use, so it may stand in one."""
        is_greek = re.fullmatch(r"\\[a-z]+", tex) is not None
        return is_greek and tex not in (*self.letters, r"\sigma", r"\delta")

    def beside_weights(self, sentence: str, formulas: Sequence[str]) -> tuple[str, list[str]]:
        """A step in the source's letters. Where its formulas have weights a, its indices start at b."""
        has_weights = any("w" in _LETTER.findall(formula) for formula in formulas)
        if not (has_weights and self.letters["w"] in map(self.letters.get, "abcde")):
            return sentence, list(formulas)
        following = dict(zip("abcd", "bcde"))

        def shifted(tex: str) -> str:
            return _LETTER.sub(lambda match: following.get(match[0], match[0]), tex)

        return re.sub(r"\$[^$]+\$", lambda match: shifted(match[0]), sentence), list(map(shifted, formulas))

    def say(self, template: str, /, **values: object) -> Prose:
        """`prose`, with the template's mathematics in this derivation's letters."""
        return prose(re.sub(r"\$[^$]+\$", lambda match: self.write(match[0]), template), **values)

    def name(self, tex: str) -> Label:
        return Label(self.write(tex))

    def index(self, places: Iterable[int]) -> str:
        """Coordinates as a run of indices."""
        plain = all(re.fullmatch(r"\w|\\[A-Za-z]+|\w_\{\d\}", name) for name in self.indices)
        return (" " if plain else r"\,").join(self.indices[place] for place in places)

    def component(self, letter: str, lower: Sequence[int] = (), upper: Sequence[int] = ()) -> Label:
        """The name of a tensor's component along some coordinates."""
        scripts = [
            f"{mark}{{{self.index(places)}}}" for mark, places in (("^", upper), ("_", lower)) if places
        ]
        return Label(self.write(letter) + "".join(scripts))

    def entry(self, letter: str, *rows: int) -> Label:
        """The name of an entry of a vector or matrix. Rows are printed from 1."""
        separator = r"\," if max(rows) > 8 else ""
        return Label(f"{self.write(letter)}_{{{separator.join(str(row + 1) for row in rows)}}}")

    def derivative(self, label: Label, places: Sequence[int]) -> Label:
        """The name of a derivative: the coordinates follow a comma."""
        stem, index = label.name, self.index(places)
        return Label(f"{stem[:-1]},{index}}}" if "_{" in stem else f"{stem}_{{,{index}}}")
