"""The letters of a derivation for all sizes, and words for its arrays and names."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence

import sympy

from geomattn.derive.document_parts import Label, Prose, prose
from geomattn.derive.index_equation import IndexEquation
from geomattn.derive.manifolds.letters import read_letters, with_letters
from geomattn.derive.manifolds.sample_point import listed
from geomattn.errors import GeomattnError
from geomattn.geometry.general.instance import GeneralSetting
from geomattn.indexed.atoms import Applied, Joined, Named
from geomattn.indexed.notation import Notation
from geomattn.indexed.printing import IndexPrinter
from geomattn.indexed.terms import Atom
from geomattn.indexed.unknowns import plain
from geomattn.indexed.weights import Cumulant, Weight
from geomattn.typeset import name_latex

_ROLES = {"mu": r"\mu", "J": "J", "H": "H", "g": "g", "Gamma": r"\Gamma", "R": "R"}
_CUMULANTS = {1: "a mean", 2: "a covariance", 3: "a third cumulant", 4: "a fourth cumulant"}


class Wording:
    """In the source's formulas, a to f run over the coordinates, i over the outputs, and q is the point."""

    def __init__(
        self, setting: GeneralSetting, notation: Notation, letters: str | Sequence[str] | None
    ) -> None:
        self.setting, self.notation = setting, notation
        self.printer = IndexPrinter(notation.letters.names)
        self.size, self.outputs = plain(setting.point.shape[0]), plain(*setting.program.output.shape)
        self._own = [x.name for x in notation.letters.fresh([self.size] * 6)]
        self._renamed: dict[str, str] = {}
        if letters is not None:
            self._rename(read_letters(letters))
        indices = {**dict(zip("abcdef", self._own)), "i": notation.letters.fresh([self.outputs])[0].name}
        if self.outputs == self.size:
            indices["i"] = self._own[-1]
        self._letters = {x: self.printer.doprint(self._index(name)) for x, name in indices.items()}
        self._letters["q"] = name_latex(setting.point.name)
        for role, letter in _ROLES.items():
            own = self.printer.doprint(sympy.IndexedBase(notation.letters.of_role(role).text))
            self._letters[letter] = own if own == letter else f"{{{own}}}"

    def _rename(self, alphabet: Sequence[str]) -> None:
        """An index of another size gives way, if its letter is wanted."""
        unknowns, wanted = self.setting.unknowns, [x.lstrip("\\") for x in alphabet]
        if taken := {*wanted} & {*unknowns.arrays, *unknowns.scalars, self.setting.point.name}:
            raise GeomattnError(
                f"letters holds {', '.join(sorted(taken))}, which this manifold has as an array or a "
                "scalar. Choose other letters."
            )
        own = list(dict.fromkeys(x.rstrip("'") for x in self._own))
        if wanted != own[:5]:
            used = {*wanted, *unknowns.names, *self.notation.letters.names}
            spare = itertools.chain((x for x in "ruoxhIJKL" if x not in used), (f"r{n}" for n in range(9)))
            self._renamed = {x: next(spare) for x in wanted if x not in own and x in "ijklptvw"}
            self._renamed |= {
                x: next(spare) for x in wanted if x in ("rho", "tau", "xi", "eta", "kappa", "nu")
            }
            self._renamed |= dict(zip(own, [*wanted, next(spare)]))

    def _index(self, name: str) -> sympy.Symbol:
        stem = name.rstrip("'")
        return sympy.Symbol(self._renamed.get(stem, stem) + name[len(stem) :], integer=True)

    def relettered(self, side: sympy.Basic) -> sympy.Basic:
        unknowns = self.setting.unknowns
        indices = {x for x in side.atoms(sympy.Symbol) if x.is_integer and x.name not in unknowns.scalars}
        return side.xreplace({x: self._index(x.name) for x in indices}) if self._renamed else side

    def write(self, tex: str) -> str:
        return with_letters(tex, self._letters)

    def say(self, template: str, /, **values: object) -> Prose:
        return prose(re.sub(r"\$[^$]+\$", lambda match: self.write(match[0]), template), **values)

    def name(self, text: str) -> Label:
        return Label(self.printer.doprint(sympy.IndexedBase(text)))

    def space(self, *sizes: object) -> str:
        shown = [self.setting.unknowns.value(plain(size)) for size in sizes]
        texts = (
            f"({self.printer.doprint(x)})" if x.is_Add and shown[1:] else self.printer.doprint(x)
            for x in shown
        )
        return r"\mathbb{R}^{" + r" \times ".join(texts) + "}"

    def constants(self) -> Prose:
        """Such as "K ∈ ℝ^(N × d) and the number β"."""
        unknowns = self.setting.unknowns
        arrays = [
            ("the symmetric " * x.is_symmetric, Label(rf"{self.name(name).name} \in {self.space(*x.shape)}"))
            for name, x in unknowns.arrays.items()
        ]
        scalars = [
            (Label(rf"{name_latex(x)} \in \mathbb{{R}}"),) for x in unknowns.open if x in unknowns.scalars
        ]
        return listed([*arrays, *scalars]) if arrays or scalars else ()

    def ranges(self, equations: Iterable[IndexEquation]) -> Prose:
        """Such as "a, b over the coordinates and i over m values"."""
        found: dict[sympy.Expr, set[str]] = {}
        for equation in equations:
            pairs = [*zip(getattr(equation.left, "indices", ()), equation.sizes)]
            pairs += [
                (x, last + 1) for total in equation.right.atoms(sympy.Sum) for x, _, last in total.limits
            ]
            for index, size in pairs:
                found.setdefault(self.setting.unknowns.value(size), set()).add(self.printer.doprint(index))
        own, phrases = self.setting.unknowns.value(self.size), []
        for size, letters in sorted(found.items(), key=lambda item: (item[0] != own, sorted(item[1]))):
            over = "the coordinates" if size == own else (Label(self.printer.doprint(size)), " values")
            phrases.append((Label(", ".join(sorted(letters))), " over ", over))
        return listed(phrases)

    def atoms(self, equations: Iterable[IndexEquation]) -> list[tuple[Atom, Label]]:
        """What these equations define."""
        atoms = {name.text: atom for atom, name in self.notation.letters.atoms.items()}
        texts = (getattr(x.left, "base", x.left).name for x in equations)
        return [(atoms[text], self.name(text)) for text in texts if text in atoms]

    def glossary(self, equations: Iterable[IndexEquation]) -> Prose:
        """A sentence on what kind of thing each name is, where it has a kind."""
        kinds: dict[str, list[Prose]] = {}
        slopes: list[Prose] = []
        for atom, label in self.atoms(equations):
            if isinstance(atom, Named | Joined) and atom.origin is not None:
                slopes.append(
                    (label, " for the derivative of ", self.name(self.notation.letters.of(atom.origin).text))
                )
            elif kind := self._kind(atom):
                kinds.setdefault(kind, []).append((label,))
        parts = [
            (*listed(names), f" for {kind}" + " each" * bool(names[1:])) for kind, names in kinds.items()
        ]
        return ("Write ", *listed([*slopes, *parts]), ". ") if slopes or parts else ()

    def _kind(self, atom: Atom) -> str:
        if isinstance(atom, Weight):
            return "a set of softmax weights"
        if isinstance(atom, Cumulant):
            return f"{_CUMULANTS.get(len(atom.variables), 'a cumulant')} under the weights"
        if isinstance(atom, Applied):
            return {
                "sigmoid": "a sigmoid gate",
                "step": "a step, 1 where its bracket is true and else 0",
            }.get(atom.name, "")
        return "a set of logits" if atom in self.notation.letters.logits else ""
