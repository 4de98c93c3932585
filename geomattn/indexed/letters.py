"""The letters of formulas for all sizes: an alphabet of indices for each size, and a name for each atom."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import sympy

from geomattn.indexed.atoms import Applied, Given, Inverse, Joined, Named, single
from geomattn.indexed.terms import Atom
from geomattn.indexed.weights import Cumulant, LogSum, Weight
from geomattn.typeset import name_latex

COORDINATES, OUTPUTS, KEYS = "a b c d e f", "i l", "j k"
# For a coordinate's letter that is skipped, as the Riemann tensor needs six.
_SPARE = "h"
_OTHER_ALPHABETS = (KEYS, "p t", "v w", "rho tau", "xi eta", "kappa nu")


class Name(NamedTuple):
    """In LaTeX it is ``letter``, with ``above`` as a superscript, and the first ``upper`` indices raised.

    In a product, names of a lower ``place`` come first.
    """

    text: str
    letter: str
    above: str = ""
    upper: int = 0
    place: int = 1


# A role without a row here is its own letter.
_ROLES = {
    "g_inv": Name("g_inv", "g", upper=2, place=0),
    "Gamma_up": Name("Gamma_up", r"\Gamma", upper=1),
    "R_up": Name("R_up", "R", upper=1),
    "H_mean": Name("H_mean", "H"),
}
_POOLS = {"": "u n psi omega", "a": "a b", "z": "z zeta", "mean": "y Y", "joined": "X U", "constant": "A B"}
_POOLS |= {"sigmoid": "s", "tanh": "theta", "step": "h", "exp": "E", "function": "phi chi"}
_CUMULANTS = {2: "C D E F", 3: "T U", 4: "Q"}


class Letters:
    """Names are handed out on first use, and then kept. ``taken`` are the user's own."""

    def __init__(self, taken: Iterable[str], alphabets: Sequence[tuple[sympy.Expr, str]]) -> None:
        self._taken = set(taken)
        self._alphabets: dict[sympy.Expr, str] = {}
        for size, letters in alphabets:
            self._alphabets.setdefault(size, letters)
        # Letters that would be read as scalars, the means that are a map's own values, and its logits.
        self.scalars: Collection[str] = ()
        self.values: Collection[Atom] = ()
        self.logits: Collection[Atom] = ()
        self.names: dict[str, Name] = {}
        self.atoms: dict[Atom, Name] = {}
        self._roles: dict[str, Name] = {}

    def indices(self, size: sympy.Expr) -> Iterator[sympy.Symbol]:
        if size not in self._alphabets:
            numbered = (f"p{n} t{n}" for n in itertools.count(2))
            unused = (
                x for x in itertools.chain(_OTHER_ALPHABETS, numbered) if x not in self._alphabets.values()
            )
            self._alphabets[size] = next(unused)
        letters = self._alphabets[size].split()
        if self._alphabets[size] == COORDINATES and any(x in self.scalars for x in letters):
            letters.append(_SPARE)
        names = (x + "'" * primes for primes in itertools.count() for x in letters)
        return (sympy.Symbol(name, integer=True) for name in names if name not in self.scalars)

    def fresh(self, sizes: Iterable[sympy.Expr], used: Iterable[sympy.Expr] = ()) -> list[sympy.Symbol]:
        """An index for each size, the first that is not in use."""
        found: list[sympy.Symbol] = []
        taken = {symbol for each in used for symbol in each.free_symbols}
        for size in sizes:
            found.append(next(x for x in self.indices(size) if x not in taken and x not in found))
        return found

    def rank(self, size: sympy.Expr) -> int:
        """Where an index stands in a name that leaves the order open: outputs first, coordinates last."""
        return {OUTPUTS: 0, COORDINATES: 2}.get(self._alphabets.get(size, ""), 1)

    def of_role(self, role: str) -> Name:
        """The name of a quantity, such as J."""
        if role not in self._roles:
            self._roles[role] = self._first_free([_ROLES.get(role) or _name(role)])
        return self._roles[role]

    def of(self, atom: Atom) -> Name:
        if atom not in self.atoms:
            self.atoms[atom] = self._new(atom)
        return self.atoms[atom]

    def _new(self, atom: Atom) -> Name:
        if isinstance(atom, Given) and atom.name:
            self._taken.add(atom.name)
            return self.names.setdefault(atom.name, _name(atom.name, 1 + (len(atom.sizes) == 1)))
        if role := quantity_role(atom):
            name = self.of_role(role)
            return self._first_free([name]) if name in self.atoms.values() else name
        if isinstance(atom, Named | Joined) and atom.origin is not None:
            text, letter, above, *_ = self.of(atom.origin)
            return self._first_free([Name(f"{text}'", letter, rf"{above}\prime")])
        if isinstance(atom, Cumulant) and len(atom.variables) == 1 and atom not in self.values:
            factor = single(atom.variables[0].terms)
            if factor is not None and factor.power == 1 and isinstance(factor.atom, Given | Named | Joined):
                text, letter, above, *_ = self.of(factor.atom)
                stem = text.rstrip("'")
                return self._first_free([Name(f"{stem}bar{text[len(stem) :]}", rf"\bar{{{letter}}}", above)])
        pool = _POOLS["z"] if atom in self.logits else _pool(atom)
        place = 0 if isinstance(atom, Weight | Applied) else 2 if atom in self.values else 1
        return self._first_free([_name(text, place) for text in pool.split()])

    def _first_free(self, pool: Sequence[Name]) -> Name:
        text, letter, above, *others = pool[0]
        stem = text.rstrip("'")
        numbered = (
            Name(f"{stem}{n}{text[len(stem) :]}", letter, f"({n}){above}", *others)
            for n in itertools.count(2)
        )
        name = next(x for x in itertools.chain(pool, numbered) if x.text not in self._taken)
        self._taken.add(name.text)
        return self.names.setdefault(name.text, name)


def quantity_role(atom: Atom) -> str | None:
    """The role of an atom that is a quantity of a manifold."""
    if isinstance(atom, Inverse):
        factor = single(atom.matrix)
        return "g_inv" if factor is not None and quantity_role(factor.atom) == "g" else None
    if not isinstance(atom, Named):
        return None
    if atom.origin is not None:
        return {"J": "H"}.get(quantity_role(atom.origin) or "")
    return None if atom.role in ("", "r", "z") else atom.role


def _pool(atom: Atom) -> str:
    if isinstance(atom, Cumulant):
        return _POOLS["mean"] if len(atom.variables) == 1 else _CUMULANTS.get(len(atom.variables), "kappa")
    if isinstance(atom, Applied):
        return _POOLS.get(atom.name, _POOLS["function"])
    if isinstance(atom, Named):
        return _POOLS.get(atom.role, atom.role)
    return (
        "L"
        if isinstance(atom, LogSum)
        else _POOLS[{Weight: "a", Joined: "joined"}.get(type(atom), "constant")]
    )


def _name(text: str, place: int = 1) -> Name:
    letter = name_latex(text)
    return Name(text, f"({letter})" if "_{" in letter else letter, place=place)
