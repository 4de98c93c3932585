"""Terms as SymPy expressions in the form that a person would write, and the `Formula` that holds one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import flint
import numpy as np
import sympy
from sympy.matrices.expressions.matexpr import MatrixElement

from geomattn.errors import GeomattnError
from geomattn.indexed import printing
from geomattn.indexed.atoms import Applied, Given, Inverse, Joined, Named, Part, single
from geomattn.indexed.evaluation import in_floats
from geomattn.indexed.formula import Formula, Line
from geomattn.indexed.letters import Letters, quantity_role
from geomattn.indexed.terms import Atom, Delta, Factor, Power, Product, Scalar, Sizes, Terms, index_sizes
from geomattn.indexed.unknowns import Unknowns
from geomattn.indexed.weights import Centred, Cumulant, LogSum, Weight
from geomattn.numeric.functions import function

Indices = Sequence[sympy.Expr]
Limit = tuple[sympy.Symbol, int, sympy.Expr]


class _Piece(NamedTuple):
    """A number times powers, summed over some indices."""

    number: sympy.Rational
    powers: dict[sympy.Expr, Power]
    limits: tuple[Limit, ...]


class Notation:
    """One set of names and indices, for all the formulas of a manifold."""

    def __init__(self, unknowns: Unknowns, letters: Letters, point: Given | None = None) -> None:
        self.unknowns, self.letters, self.point = unknowns, letters, point
        letters.scalars = {*letters.scalars, *(name for name in unknowns.open if name in unknowns.scalars)}
        # For each named atom its definition, and the named atoms in that.
        self._lines: dict[Atom, tuple[Line, list[Atom]]] = {}
        # What gives each quantity of the manifold, by its name and its number of indices.
        self.quantities: dict[tuple[str, int], Callable[[], Formula]] = {}

    def formula(self, role: str, terms: Terms, sizes: Sizes) -> Formula:
        """Index k of the terms runs along axis k."""
        name, indices = self.letters.of_role(role).text, self.letters.fresh(sizes)
        writer = _Writer(self)
        expression = writer.expression(terms, dict(enumerate(indices)))
        left = sympy.IndexedBase(name)[indices] if indices else sympy.Symbol(name)
        if expression == left:  # the quantity is one atom, whose definition then says more
            (atom,), writer = terms.atoms, _Writer(self)
            expression = writer.meaning(atom, dict(enumerate(indices)))
        ordered: dict[Atom, Line] = {}
        self._define(writer.used, ordered)
        reading = AllSizes(self, terms, sizes, (left, expression))
        return Formula(expression, [(left, expression)], dict(ordered.values()), reading)

    def _define(self, atoms: Iterable[Atom], ordered: dict[Atom, Line]) -> None:
        for atom in atoms:
            if atom not in ordered:
                if atom not in self._lines:
                    writer = _Writer(self)
                    self._lines[atom] = writer.definition(atom), [x for x in writer.used if x != atom]
                self._define(self._lines[atom][1], ordered)
                ordered[atom] = self._lines[atom][0]

    def slots(self, atom: Atom) -> list[int]:
        """In the order in which they are written."""
        slots = list(range(len(atom.sizes)))
        return (
            sorted(slots, key=lambda a: self.letters.rank(atom.sizes[a]))
            if isinstance(atom, Cumulant)
            else slots
        )


@dataclass(frozen=True)
class AllSizes:
    """How a formula for all sizes prints and evaluates, and the terms that it came from."""

    notation: Notation
    terms: Terms
    sizes: Sizes
    line: Line

    def latex(self, line: Line) -> str:
        return printing.latex(line, self.notation.letters.names)

    def text(self, line: Line) -> str:
        return printing.text(line, self.notation.letters.names)

    def lines(self, formula: Formula) -> list[tuple[Line, Sizes]]:
        """The definitions and then the result, each with the sizes of its left side's indices."""
        notation = self.notation
        sizes = {
            line[0]: tuple(x.sizes[a] for a in notation.slots(x)) for x, (line, _) in notation._lines.items()
        }
        return [*((line, sizes[line[0]]) for line in formula.definitions.items()), (self.line, self.sizes)]

    def function(self, formula: Formula, parameters: object) -> Callable[[object], np.ndarray]:
        return in_floats(self.lines(formula), self.notation.unknowns.given(parameters), self.notation.point)


def reading_of(formula: Formula) -> AllSizes:
    if not isinstance(formula._reading, AllSizes):
        raise GeomattnError("this formula has a fixed size. Take one from general_manifold.")
    return formula._reading


class _Writer:
    """Writes expressions, and notes the names in them that need a definition."""

    def __init__(self, notation: Notation) -> None:
        self.notation, self.letters, self.known = notation, notation.letters, notation.unknowns.value
        self.used: dict[Atom, None] = {}

    def expression(self, terms: Terms, indices: Mapping[int, sympy.Expr]) -> sympy.Expr:
        """Terms that differ only in scalars and values of functions are one, with a factored coefficient."""
        groups: dict[tuple[Product, tuple[tuple[int, sympy.Expr], ...]], dict[Product, Fraction]] = (
            defaultdict(dict)
        )
        soft: set[Atom] = {atom for atom in terms.atoms if isinstance(atom, Scalar | Applied)}
        soft |= {x.atom for atom in soft if isinstance(atom, Applied) and (x := single(atom.argument))}
        for factors, number in sorted(terms):
            own = tuple(factor for factor in factors if factor.atom in soft and factor.power in range(1, 33))
            sums = sorted((item for item in index_sizes(factors).items() if item[0] < 0), reverse=True)
            groups[tuple(f for f in factors if f not in own), tuple(sums)][own] = number
        pieces = []
        for (rest, sizes), polynomial in groups.items():
            summed = self.letters.fresh([size for _, size in sizes], indices.values())
            every = {**indices, **{index: letter for (index, _), letter in zip(sizes, summed)}}
            content, powers = _factored(polynomial, lambda f, every=every: self.factor(f, every))  # type: ignore[misc]
            for factor in rest:
                base = self.factor(factor, every)
                powers[base] = powers.get(base, 0) + factor.power
            limits = [self.limit(letter, size) for (_, size), letter in zip(sizes, summed)]
            pieces.append(_Piece(content, powers, tuple(sorted(limits, key=lambda limit: limit[0].name))))
        return _added(pieces)

    def limit(self, index: sympy.Symbol, size: sympy.Expr) -> Limit:
        return index, 0, self.known(size) - 1

    def factor(self, factor: Factor, indices: Mapping[int, sympy.Expr]) -> sympy.Expr:
        return self.atom(factor.atom, [indices[index] for index in factor.indices])

    def atom(self, atom: Atom, indices: Indices) -> sympy.Expr:
        if isinstance(atom, Scalar):
            symbols = self.notation.unknowns.scalars if atom.value.is_Symbol else {}  # π is no symbol "pi"
            return self.known(symbols.get(str(atom.value), atom.value))
        if isinstance(atom, Delta):
            return sympy.KroneckerDelta(*indices)
        if isinstance(atom, Centred):
            return self.expression(atom.definition, dict(enumerate(indices)))
        if isinstance(atom, Part):
            own, windows = dict(zip(atom.kept, indices)), atom.windows
            offsets = [
                self.known(windows[a].offset if a in windows else 0) for a in range(len(atom.source.sizes))
            ]
            return self.atom(atom.source, [own.get(a, 0) + offset for a, offset in enumerate(offsets)])
        if isinstance(atom, Inverse) and not quantity_role(atom):
            return self.inverse(atom, indices)
        name = self.letters.of(atom).text
        if atom.pieces or (isinstance(atom, Given) and atom.entries is not None):
            self.used[atom] = None
        ordered = [indices[slot] for slot in self.notation.slots(atom)]
        orders = atom.symmetries if len(atom.symmetries) > 1 else ()
        for order in orders:  # symmetric indices stand in alphabetical order
            ordered = min(
                ordered, [indices[order[slot]] for slot in self.notation.slots(atom)], key=_spelling
            )
        return sympy.IndexedBase(name)[ordered] if indices else sympy.Symbol(name)

    def inverse(self, atom: Inverse, indices: Indices) -> sympy.Expr:
        factor = single(atom.matrix)
        if factor is None or factor.power != 1 or not isinstance(factor.atom, Given | Named):
            factor = Factor(Named(atom.matrix), (0, 1))
        name = self.atom(factor.atom, self.letters.fresh(atom.sizes)).base.name
        matrix = sympy.MatrixSymbol(name, *map(self.known, atom.sizes))
        return MatrixElement(sympy.Inverse(matrix), *(indices[a] for a in factor.indices))

    def definition(self, atom: Atom) -> Line:
        slots = self.notation.slots(atom)
        letters = self.letters.fresh(atom.sizes[slot] for slot in slots)
        indices = dict(sorted(zip(slots, letters)))
        name = self.letters.of(atom).text
        if isinstance(atom, Given) and atom.entries is not None:
            return sympy.IndexedBase(name), sympy.ImmutableDenseNDimArray(atom.entries.exact.tolist())
        return sympy.IndexedBase(name)[letters] if letters else sympy.Symbol(name), self.meaning(
            atom, indices
        )

    def meaning(self, atom: Atom, indices: dict[int, sympy.Expr]) -> sympy.Expr:
        if isinstance(atom, Applied):
            return function(atom.name).symbolic(self.expression(atom.argument, indices))
        if isinstance(atom, Inverse):
            return self.inverse(atom, list(indices.values()))
        if isinstance(atom, Weight):
            return sympy.exp(self.expression(atom.logits, indices)) / self.normaliser(atom, indices)
        if isinstance(atom, LogSum):
            return sympy.log(self.normaliser(atom.weight, {a + 1: index for a, index in indices.items()}))
        if isinstance(atom, Joined):
            runs = [(self.known(window.offset), self.known(window.size)) for window in atom.windows]
            values = [
                self.expression(x, indices | {0: indices[0] - run[0]}) for x, run in zip(atom.pieces, runs)
            ]
            conditions = [sympy.Lt(indices[0], sum(run), evaluate=False) for run in runs[:-1]]
            return sympy.Piecewise(*zip(values, [*conditions, True]), evaluate=False)
        return self.expression(atom.definition or Terms(), indices)

    def normaliser(self, weight: Weight, indices: dict[int, sympy.Expr]) -> sympy.Expr:
        (key,) = self.letters.fresh(weight.sizes[:1], indices.values())
        return sympy.Sum(
            sympy.exp(self.expression(weight.logits, indices | {0: key})), self.limit(key, weight.sizes[0])
        )


def _spelling(indices: Indices) -> list[str]:
    return [getattr(index, "name", "") for index in indices]


def _factored(
    polynomial: Mapping[Product, Fraction], write: Callable[[Factor], sympy.Expr]
) -> tuple[sympy.Rational, dict[sympy.Expr, Power]]:
    """The number and the irreducible factors, each signed as 1 − s is."""
    bases = {factor[:2]: write(factor) for factors in polynomial for factor in factors}
    if not bases:
        return sympy.Rational(polynomial[()]), {}
    ring = flint.fmpq_mpoly_ctx.get([f"x{place}" for place in range(len(bases))], "lex")
    exponents = ({factor[:2]: int(factor.power) for factor in factors} for factors in polynomial)
    numbers = (flint.fmpq(number.numerator, number.denominator) for number in polynomial.values())
    content, factors = ring.from_dict(
        dict(zip((tuple(x.get(base, 0) for base in bases) for x in exponents), numbers))
    ).factor()
    powers: dict[sympy.Expr, Power] = {}
    for factor, count in factors:
        terms = sorted(factor.terms(), key=lambda term: sum(term[0]))
        sign = 1 if terms[0][1] > 0 else -1
        content *= sign**count
        base = sympy.Add(
            *(_rational(c * sign) * sympy.Mul(*map(pow, bases.values(), map(int, x))) for x, c in terms)
        )
        powers[base] = powers.get(base, 0) + int(count)
    return _rational(content), powers


def _rational(number: flint.fmpq) -> sympy.Rational:
    return sympy.Rational(int(number.p), int(number.q))


def _added(pieces: Sequence[_Piece]) -> sympy.Expr:
    """With common factors in front, and with one sign for sums over the same indices."""
    if len(pieces) < 2:
        return _multiplied(pieces[0]) if pieces else sympy.S.Zero
    summed = {limit[0] for piece in pieces for limit in piece.limits}
    common: dict[sympy.Expr, Power] = {}
    for base in pieces[0].powers:
        powers = [piece.powers.get(base, 0) for piece in pieces]
        if (min(powers) > 0 or len(set(powers)) == 1) and summed.isdisjoint(base.free_symbols):
            common[base] = min(powers)
    number = abs(pieces[0].number) if len({abs(piece.number) for piece in pieces}) == 1 else sympy.S.One
    by_limits: dict[object, list[_Piece]] = defaultdict(list)
    for place, (own, factors, limits) in enumerate(pieces):
        rest = {
            base: power - common.get(base, 0) for base, power in factors.items() if power != common.get(base)
        }
        by_limits[limits if limits and len(_sums(rest, limits)) == 1 else place].append(
            _Piece(own / number, rest, limits)
        )
    terms = []
    for first, *others in by_limits.values():
        if others:
            inner = _added([piece._replace(limits=()) for piece in (first, *others)])
            first = _Piece(sympy.S.One, dict.fromkeys(sympy.Mul.make_args(inner), 1), first.limits)
        terms.append(_multiplied(first))
    return sympy.Mul(number, *_raised(common), sympy.Add(*terms))


def _raised(powers: Mapping[sympy.Expr, Power]) -> list[sympy.Expr]:
    return [base ** sympy.Rational(power) for base, power in powers.items()]


def _sums(bases: Iterable[sympy.Expr], limits: Sequence[Limit]) -> list[set[sympy.Symbol]]:
    """The sets of indices that must be summed together."""
    groups = [{limit[0]} for limit in limits]
    for symbols in (base.free_symbols for base in bases):
        met = [group for group in groups if group & symbols]
        groups = [group for group in groups if not group & symbols] + [set().union(*met)] * bool(met)
    return groups


def _multiplied(piece: _Piece) -> sympy.Expr:
    factors = _raised(piece.powers)
    for indices in _sums(factors, piece.limits) if piece.limits else ():
        inside = [factor for factor in factors if indices & factor.free_symbols]
        limits = [limit for limit in piece.limits if limit[0] in indices]
        factors = [
            *(factor for factor in factors if factor not in inside),
            sympy.Sum(sympy.Mul(*inside), *limits),
        ]
    return sympy.Mul(piece.number, *factors)
