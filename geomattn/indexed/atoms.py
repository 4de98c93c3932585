"""The atoms that are not weights, each with its derivative, and the functions that make them.

Such a function takes terms with any free indices, and gives terms with the same ones.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import sympy

from geomattn.errors import GeomattnError
from geomattn.indexed.terms import (
    Atom,
    Delta,
    Factor,
    Order,
    Power,
    Product,
    Scalar,
    Sizes,
    Terms,
    product,
    total,
)
from geomattn.numeric.functions import function, is_elementary
from geomattn.program.constant import Constant

Change = Callable[[Terms], Terms]
ONE = Terms.number(1)

_MOST_INDICES_TO_PERMUTE = 4
_FUNCTION_NAMES = {"Sigmoid": "sigmoid", "Heaviside": "step", "Abs": "abs"}


class Given(Atom):
    """A symbolic array, the point, or an array of known ``entries``. With no name, it is given one."""

    def __init__(
        self, name: str, sizes: Sizes, *, is_symmetric: bool = False, entries: Constant | None = None
    ) -> None:
        content = None if entries is None else entries.entries.tolist()
        super().__init__((name, is_symmetric, content), sizes, swaps=[(1, 0)] * is_symmetric)
        self.name, self.entries = name, entries


class Named(Atom):
    """An abbreviation. ``role`` suggests its letter, and ``origin`` is what it is the derivative of."""

    definition: Terms

    def __init__(self, definition: Terms, role: str = "", origin: Atom | None = None) -> None:
        sizes = tuple(definition.free.values())
        super().__init__((role, origin and origin.key), sizes, [definition], swaps_of([definition], sizes))
        self.definition, self.role, self.origin = definition, role, origin

    def derivative(self, variable: Atom) -> Terms:
        change = with_selections(self.definition.derivative(variable, *self.added(variable)))
        # A cumulant sees through one product in the logits, and takes out what does not vary with the key.
        is_short = len(change) < 2 and (self.role == "z" or not _is_worth_a_name(change, variable))
        return change if is_short else named(change, origin=self)


class Applied(Atom):
    """A function from the table of numeric/functions.py."""

    def __init__(self, name: str, argument: Terms) -> None:
        sizes = tuple(argument.free.values())
        super().__init__(name, sizes, [argument], swaps_of([argument], sizes))
        self.name, self.argument = name, argument
        self.is_positive, self.is_idempotent = function(name).is_positive, name == "step"

    def derivative(self, variable: Atom) -> Terms:
        y, rule = self.whole, function(self.name).derivative
        # The table writes these two for floats, in which they must not cancel.
        slopes = {"sigmoid": y - y * y, "tanh": 1 - y * y}
        if rule is None:  # a step, which is constant off its kink
            return Terms()
        slope = slopes.get(self.name) or rule(_Value(self.argument), _Value(y)).terms
        change = with_selections(self.argument.derivative(variable, *self.added(variable)))
        return slope * (named(change) if _is_worth_a_name(change, variable) else change)

    def rebuilt(self, change: Change) -> Terms:
        return applied(self.name, change(self.argument))


class Inverse(Atom):
    """Of a matrix, whose indices are 0 and 1."""

    def __init__(self, matrix: Terms, size: sympy.Expr) -> None:
        super().__init__("", (size, size), [matrix], swaps_of([matrix], (size, size)))
        self.matrix = matrix

    def derivative(self, variable: Atom) -> Terms:
        added = self.added(variable)
        c, d = added.stop, added.stop + 1
        change = self.matrix.derivative(variable, *added).at(c, d)
        return -(Terms.of(self, 0, c) * change * Terms.of(self, d, 1)).summed(
            {c: self.sizes[0], d: self.sizes[0]}
        )

    def rebuilt(self, change: Change) -> Terms:
        return inverse(change(self.matrix), self.sizes[0])


class Window(NamedTuple):
    """A run of an axis. One of size 1 has no index."""

    offset: sympy.Expr
    size: sympy.Expr


class Joined(Atom):
    """Arrays end to end along slot 0. In each piece, index 0 runs over that piece."""

    def __init__(self, pieces: Sequence[Terms], lengths: Sizes, origin: Atom | None) -> None:
        others = {index: size for piece in pieces for index, size in piece.free.items() if index}
        sizes = (sympy.Add(*lengths), *(others[index] for index in sorted(others)))
        super().__init__((lengths, origin and origin.key), sizes, pieces, swaps_of(pieces, sizes, 1))
        self.lengths, self.origin = lengths, origin
        self.windows = [Window(sympy.Add(*lengths[:place]), size) for place, size in enumerate(lengths)]

    def derivative(self, variable: Atom) -> Terms:
        changes = [piece.derivative(variable, *self.added(variable)) for piece in self.pieces]
        return joined(changes, self.lengths, 0, self)

    def rebuilt(self, change: Change) -> Terms:
        return joined([change(piece) for piece in self.pieces], self.lengths, 0)


class Part(Atom):
    """An atom with some of its slots confined to windows. ``kept`` are those that still have an index."""

    def __init__(self, source: Atom, windows: Mapping[int, Window]) -> None:
        sizes = [windows[a].size if a in windows else size for a, size in enumerate(source.sizes)]
        self.kept = [slot for slot, size in enumerate(sizes) if size != 1]
        super().__init__(sorted(windows.items()), tuple(sizes[a] for a in self.kept), [source.whole])
        self.source, self.windows, self.is_positive = source, dict(windows), source.is_positive

    def _of(self, terms: Terms, count: int = 0) -> Terms:
        """The same part of terms in the source's slots, which ``count`` more indices follow."""
        slots = [*self.kept, *range(len(self.source.sizes), len(self.source.sizes) + count)]
        return restricted(terms, self.windows).renamed({slot: place for place, slot in enumerate(slots)})

    def derivative(self, variable: Atom) -> Terms:
        change = self.source.whole.derivative(variable, *self.source.added(variable))
        return self._of(change, len(variable.sizes))

    def rebuilt(self, change: Change) -> Terms:
        return self._of(change(self.source.whole))


def _is_worth_a_name(change: Terms, variable: Atom) -> bool:
    return change.has_sums and change.depends_on(variable)


def swaps_of(pieces: Sequence[Terms], sizes: Sizes, start: int = 0) -> list[Order]:
    """The exchanges of two indices, from ``start`` on, that leave each piece as it is."""
    pairs = [(a, b) for a, b in itertools.combinations(range(start, len(sizes)), 2) if sizes[a] == sizes[b]]
    swaps = (tuple({a: b, b: a}.get(slot, slot) for slot in range(len(sizes))) for a, b in pairs)
    return [swap for swap in swaps if all(piece.at(*swap) == piece for piece in pieces)]


def abstracted(terms: Terms, first: Sequence[int] = (), *, in_order: bool = False) -> tuple[Terms, Order]:
    """The terms in the indices 0, 1, …, and what those were. Their names matter only ``in_order``."""
    others = [index for index in terms.free if index not in first]
    is_fixed = in_order or len(others) > _MOST_INDICES_TO_PERMUTE
    orders = [(*first, *order) for order in ([tuple(others)] if is_fixed else itertools.permutations(others))]
    choices = [(terms.renamed({index: slot for slot, index in enumerate(x)}), x) for x in orders]
    return min(choices, key=lambda choice: choice[0].key) if choices[1:] else choices[0]


def single(terms: Terms) -> Factor | None:
    """The one factor that the terms are, if they are no more than that."""
    if len(terms) != 1 or terms.has_sums:
        return None
    ((factors, coefficient),) = terms
    return factors[0] if len(factors) == 1 and coefficient == 1 else None


def named(terms: Terms, role: str = "", origin: Atom | None = None) -> Terms:
    """One atom that stands for the terms, unless they are one already, or a number."""
    if not terms.atoms or ((factor := single(terms)) is not None and factor.power == 1):
        return terms
    definition, indices = abstracted(terms, in_order=True)
    return Terms.of(Named(definition, role, origin), *indices)


def scalar_part(terms: Terms) -> tuple[Terms, Terms]:
    """The number and the scalars that all terms share, and the rest."""
    if not terms:
        return ONE, terms
    shared = set.intersection(*({f for f in x if isinstance(f.atom, Scalar)} for x, _ in terms))
    number = min(terms)[1] if len({c for _, c in terms}) == 1 else Fraction(1)
    rest = Terms((tuple(f for f in x if f not in shared), c / number) for x, c in terms)
    return Terms.times(shared, number), rest


def power(terms: Terms, exponent: Power) -> Terms:
    if exponent.denominator == 1 and exponent >= 0 and (len(terms) != 1 or terms.has_sums):
        return product(itertools.repeat(terms, int(exponent)))
    if not terms:
        if exponent < 0:
            raise GeomattnError("the formula divides by zero. Give other values.")
        return terms
    (factors, coefficient), *others = terms
    if not others and not terms.has_sums and _distributes(factors, coefficient, exponent):
        raised = Terms.times(factor._replace(power=factor.power * exponent) for factor in factors)
        if exponent.denominator == 1:
            return raised * coefficient ** int(exponent)
        primes = sympy.factorrat(sympy.Rational(coefficient), limit=10**4).items()
        return raised * Terms.times(
            Factor(Scalar(sympy.Integer(p)), (), int(n) * exponent) for p, n in primes
        )
    definition, indices = abstracted(terms)
    return Terms.times([Factor(Named(definition, "r"), indices, exponent)])


def _distributes(factors: Product, coefficient: Fraction, exponent: Power) -> bool:
    """Whether the power of the product is the product of the powers, wherever the first is real."""
    if exponent.denominator == 1:
        return exponent >= 0 or not any(factor.atom.is_idempotent for factor in factors)
    signed = [factor for factor in factors if not factor.atom.is_positive]
    are_odd = all(f.power.numerator % 2 and not f.atom.is_idempotent for f in signed)
    return coefficient > 0 and len(signed) < 2 and are_odd


def applied(name: str, x: Terms) -> Terms:
    if name in ("sqrt", "reciprocal"):
        return power(x, Fraction(1, 2) if name == "sqrt" else -1)
    if name in ("relu", "abs"):
        return x * applied("step" if name == "relu" else "sign", x)
    if not x.atoms:
        value = function(name).symbolic(sympy.Rational(x.coefficients.get((), 0)))
        if not value.is_real:
            raise GeomattnError(f"the formula takes {name} where that has no real value. Give other values.")
        return from_sympy(value) if value.is_Rational else Terms.of(Scalar(value))
    argument, indices = abstracted(x)
    return Terms.of(Applied(name, argument), *indices)


def inverse(matrix: Terms, size: sympy.Expr) -> Terms:
    """Of a matrix with the indices 0 and 1."""
    if size == 1:
        return power(matrix, -1)
    if len(matrix.free) < 2:
        raise GeomattnError(
            "the formula inverts a matrix whose rows or columns are all alike, so it has no value."
        )
    if (factor := single(matrix)) is not None and factor.power == 1 and set(factor.indices) == {0, 1}:
        if isinstance(factor.atom, Inverse):
            return factor.atom.matrix.at(*factor.indices)
        if isinstance(factor.atom, Delta):
            return matrix
    turned = matrix.at(1, 0)
    return Terms.of(Inverse(turned, size), 1, 0) if turned.key < matrix.key else Inverse(matrix, size).whole


def joined(pieces: Sequence[Terms], lengths: Sizes, index: int, origin: Atom | None = None) -> Terms:
    """The pieces end to end along an index."""
    if len(pieces) == 1 or (len(set(pieces)) == 1 and index not in pieces[0].free):
        return pieces[0]
    place, *others = (place for place, piece in enumerate(pieces) if piece)
    if not others and lengths[place] == 1:
        entry = Window(sympy.Add(*lengths[:place]), lengths[place])
        return Terms.of(Part(Delta(sympy.Add(*lengths)), {1: entry}), index) * pieces[place]
    indices = [index, *sorted({i for piece in pieces for i in piece.free} - {index})]
    slots = {old: slot for slot, old in enumerate(indices)}
    return Terms.of(Joined([piece.renamed(slots) for piece in pieces], lengths, origin), *indices)


def restricted(terms: Terms, windows: Mapping[int, Window]) -> Terms:
    """With some free indices confined to windows, from whose start they then count."""

    def part(factor: Factor) -> Terms | None:
        own = {slot: windows[index] for slot, index in enumerate(factor.indices) if index in windows}
        return _part(factor.atom, own) if own else None

    return replaced(terms, part) if windows else terms


def with_selections(terms: Terms) -> Terms:
    """A sum against a part of δ is the same part of the other factors."""

    def selected(factors: Product, sums: dict[int, sympy.Expr]) -> Terms | None:
        for factor in factors:
            if (
                isinstance(atom := factor.atom, Part)
                and isinstance(atom.source, Delta)
                and len(atom.windows) == 1
            ):
                ((slot, window),), indices = atom.windows.items(), dict(zip(atom.kept, factor.indices))
                if (index := indices[1 - slot]) in sums and factor.power > 0:
                    del sums[index]
                    rest = restricted(Terms.times(f for f in factors if f is not factor), {index: window})
                    return rest.renamed({index: indices[slot]}) if slot in indices else rest
        return None

    if not any(isinstance(atom, Part) for atom in terms.atoms) or (new := terms.mapped(selected)) == terms:
        return terms
    return with_selections(new)


def _part(atom: Atom, windows: dict[int, Window]) -> Terms:
    """In the atom's own slots."""
    if isinstance(atom, Part):
        whole = dict(atom.windows)
        for slot, (offset, size) in windows.items():
            outer = whole.get(atom.kept[slot])
            whole[atom.kept[slot]] = Window(offset + (outer.offset if outer else 0), size)
        return _part(atom.source, whole).renamed({slot: place for place, slot in enumerate(atom.kept)})
    if isinstance(atom, Applied):
        return applied(atom.name, restricted(atom.argument, windows))
    if isinstance(atom, Joined) and windows.get(0) in atom.windows:
        piece = atom.pieces[atom.windows.index(windows[0])]
        return restricted(piece, {slot: window for slot, window in windows.items() if slot})
    if isinstance(atom, Delta) and len(windows) == 2:
        if windows[0] == windows[1]:
            return ONE if windows[0].size == 1 else Delta(windows[0].size).whole
        if any(
            is_never_negative(a.offset - b.offset - b.size)
            for a, b in itertools.permutations(windows.values())
        ):
            return Terms()
    made = Part(atom, windows)
    return Terms.of(made, *made.kept)


def is_never_negative(size: sympy.Expr) -> bool:
    """For sizes of 1 or more."""
    shifted = sympy.expand(size.xreplace({symbol: symbol + 1 for symbol in size.free_symbols}))
    return all(number >= 0 for number in shifted.as_coefficients_dict().values())


def inside(subjects: Iterable[Terms]) -> set[Atom]:
    """The atoms of these terms, and all that those are made of."""
    found: set[Atom] = set()
    waiting = list(subjects)
    while waiting:
        new = waiting.pop().atoms - found
        found |= new
        waiting += (piece for atom in new for piece in atom.pieces)
    return found


def replaced(
    terms: Terms, rule: Callable[[Factor], Terms | None], raised: Callable[[Terms, Power], Terms] = power
) -> Terms:
    """With what ``rule`` gives, in an atom's own slots, for the atom of each factor. None keeps it."""

    def in_product(factors: Product, sums: object) -> Terms | None:
        found = [(factor, rule(factor)) for factor in factors]
        changed = [raised(new, factor.power).at(*factor.indices) for factor, new in found if new is not None]
        if not changed:
            return None
        return math.prod(sorted(changed, key=len), start=Terms.times(f for f, new in found if new is None))

    return terms.mapped(in_product)


def substituted(terms: Terms, values: Mapping[Atom, Terms]) -> Terms:
    """With terms in place of scalars and given arrays, inside every other atom too."""
    done: dict[Atom, Terms] = dict(values)

    def rule(factor: Factor) -> Terms | None:
        if (atom := factor.atom).leaves.isdisjoint(values):
            return None
        if atom not in done:
            new = atom.rebuilt(lambda piece: replaced(piece, rule))
            done[atom] = named(new, atom.role) if isinstance(atom, Named) and len(new) > 1 else new
        return done[atom]

    return replaced(terms, rule)


def function_name(call: sympy.Expr) -> str | None:
    """The row of numeric/functions.py that a SymPy call stands for."""
    if isinstance(call, sympy.polygamma):
        return f"polygamma{call.args[0]}" if call.args[0].is_Integer else None
    name = _FUNCTION_NAMES.get(call.func.__name__, call.func.__name__)
    is_own = is_elementary(name) and function(name).symbolic(sympy.Symbol("x")).func is call.func
    return name if is_own and (name != "step" or call.args[1] == 0) else None


def from_sympy(value: sympy.Expr, other: Callable[[sympy.Expr], Terms | None] = lambda value: None) -> Terms:
    """A scalar expression. Symbols are told by name. ``other`` reads what else the expression may hold."""
    if (found := other(value)) is not None:
        return found
    if value.is_Rational:
        return Terms.number(Fraction(value.p, value.q))
    if value.is_Symbol:
        return Terms.of(Scalar(sympy.Symbol(value.name)))
    if value.is_Add or value.is_Mul:
        return (total if value.is_Add else product)(from_sympy(x, other) for x in value.args)
    if value.is_Pow and value.exp.is_Rational:
        return power(from_sympy(value.base, other), Fraction(value.exp.p, value.exp.q))
    if value.is_number:
        return Terms.of(Scalar(value))
    if value.is_Pow:
        return applied("exp", applied("log", from_sympy(value.base, other)) * from_sympy(value.exp, other))
    if isinstance(value, sympy.Function) and (name := function_name(value)):
        return applied(name, from_sympy(value.args[name.startswith("polygamma")], other))
    raise GeomattnError(f"index notation has no rule for {value!s:.60}. Put a symbol in its place.")


class _Value:
    """Terms, with the operations in which the table of functions writes derivatives."""

    def __init__(self, value: _Value | Terms | float | sympy.Expr) -> None:
        if isinstance(value, _Value | Terms):
            self.terms: Terms = value.terms if isinstance(value, _Value) else value
        else:
            self.terms = from_sympy(value if isinstance(value, sympy.Expr) else sympy.Rational(value))

    def apply(self, name: str) -> _Value:
        return _Value(applied(name, self.terms))

    def __add__(self, other: _Value | float) -> _Value:
        return _Value(self.terms + _Value(other).terms)

    def __mul__(self, other: _Value | float) -> _Value:
        return _Value(self.terms * _Value(other).terms)

    def __neg__(self) -> _Value:
        return self * -1

    def __sub__(self, other: float) -> _Value:
        return self + -other

    def __rsub__(self, other: float) -> _Value:
        return -self + other

    def __pow__(self, exponent: float) -> _Value:
        return _Value(power(self.terms, Fraction(exponent)))

    def __rtruediv__(self, other: float) -> _Value:
        return self**-1 * other

    __radd__ = __add__
