"""What a user writes to state an identity, as terms: text, SymPy objects, formulas and NumPy code."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import sympy
from sympy.matrices.expressions.matexpr import MatrixElement

from geomattn.errors import GeomattnError, suggestion
from geomattn.indexed import atoms, reading
from geomattn.indexed.atoms import Given, applied, from_sympy, power
from geomattn.indexed.formula import Formula
from geomattn.indexed.notation import Notation, reading_of
from geomattn.indexed.terms import Atom, Delta, Scalar, Sizes, Terms, product, total
from geomattn.indexed.unknowns import Unknowns, plain
from geomattn.indexed.weights import softmax, with_cumulants
from geomattn.numeric.functions import is_elementary
from geomattn.parsing.explicit_sums import CALL, INVERSE, PARTIAL, SOFTMAX, SUM, parse_with_sums
from geomattn.parsing.tokens import plain_name
from geomattn.program.constant import exact
from geomattn.program.steps import ArraySymbol, Program
from geomattn.program.symbolic import read_size, symbolic_array
from geomattn.program.traced import Traced

_SYNONYMS = {"sigma": "sigmoid", "ln": "log"}
_MOST_INDICES = 24


@dataclass(frozen=True)
class Expression:
    """An array for all sizes. Index k of the terms runs along axis k, and text calls it ``letters[k]``."""

    terms: Terms
    sizes: Sizes
    letters: tuple[str, ...] | None = None


class _Functions:
    def __contains__(self, name: str) -> bool:
        return is_elementary(_SYNONYMS.get(name, name))


class Scope:
    """The names that text may use. Reading a formula adds all of its manifold's."""

    def __init__(self) -> None:
        self.unknowns = Unknowns()
        self.point: Given | None = None
        # By name and number of indices. A manifold's quantity is derived when it is first used.
        self.names: dict[tuple[str, int], Expression | Callable[[], Formula]] = {}

    def read(self, value: object, like: Expression | None = None) -> Expression:
        """Where the value does not order its indices, they are those of ``like``, or else alphabetical."""
        if isinstance(value, str):
            return self._written(value, like)
        if isinstance(value, Expression):
            return value
        if isinstance(value, Formula):
            source = reading_of(value)
            self._adopt(source.notation)
            return Expression(
                source.terms, source.sizes, tuple(map(str, getattr(source.line[0], "indices", ())))
            )
        if isinstance(value, Traced):
            program = Program(value.step)
            self._declare(Unknowns.of(program))
            return Expression(reading.read(program), reading.sizes_of(value.shape))
        if isinstance(value, sympy.MatrixExpr):
            return Expression(self._matrix(value), reading.sizes_of(value.shape))
        return self._indexed(exact(value, "a side of the identity"), None, like)

    def name(self, name: str, value: object) -> None:
        """Text is the shape of a symbolic array."""
        expression = self.read(symbolic_array(name, value) if isinstance(value, str) else value)
        self.names[plain_name(name), len(expression.sizes)] = expression

    def parse(self, text: str) -> tuple[sympy.Expr | None, sympy.Expr]:
        known = {*(name for name, _ in self.names), *self.unknowns.names}
        return parse_with_sums(text, known, _Functions())  # type: ignore[arg-type]

    def define(self, text: str) -> None:
        left, right = self.parse(text)
        indices = getattr(left, "indices", ())
        if not isinstance(left, sympy.Symbol | sympy.Indexed) or len(set(indices)) < len(indices):
            raise GeomattnError(
                f"a definition is a name with distinct indices, '=', and its meaning, but got {text!r}."
            )
        name, meaning = (
            getattr(left, "base", left).name.rstrip("^"),
            self._indexed(right, [*map(str, indices)]),
        )
        if name in self.unknowns.names:
            raise GeomattnError(f"{name} is an unknown, so it cannot be defined. Give its value in at.")
        self.names[name, len(indices)] = replace(meaning, terms=atoms.named(meaning.terms))

    def _written(self, text: str, like: Expression | None) -> Expression:
        left, right = self.parse(text)
        if left is not None and not isinstance(left, sympy.Symbol | sympy.Indexed):
            raise GeomattnError(
                f"in {text!r:.60}: before '=' there may be only a name and the order of its indices."
            )
        letters = None if left is None else [*map(str, getattr(left, "indices", ()))]
        return self._indexed(right, letters, like)

    def equation(self, text: str) -> Expression:
        """Its left side less its right."""
        left, right = self.parse(text)
        if left is None:
            raise GeomattnError(f"an assumption is an equation, but {text!r:.60} has no '='.")
        return self._indexed(left - right, None)

    def leaf(self, name: str) -> Atom:
        if self.point is not None and name == self.point.name:
            return self.point
        name = self.unknowns.name_of(name)
        if name in self.unknowns.sizes:
            raise GeomattnError(f"{name} is a size. Write the number in the shapes, or give it to subs.")
        return (
            reading.given(self.unknowns.arrays[name])
            if name in self.unknowns.arrays
            else Scalar(sympy.Symbol(name))
        )

    def _declare(self, unknowns: Unknowns) -> None:
        self.unknowns |= unknowns
        for name, array in unknowns.arrays.items():
            atom = reading.given(array)
            self.names.setdefault((name, len(array.shape)), Expression(reading.on_axes(atom), atom.sizes))

    def _adopt(self, notation: Notation) -> None:
        """Where two manifolds use one letter, the first keeps it."""
        self._declare(notation.unknowns)
        if (point := notation.point) is not None:
            self._declare(Unknowns().including([ArraySymbol(point.name, point.sizes)]))
            self.point = self.point or point
        for atom, name in notation.letters.atoms.items():
            slots = notation.slots(atom)
            terms = atom.whole.renamed({slot: place for place, slot in enumerate(slots)})
            self.names.setdefault(
                (name.text, len(slots)), Expression(terms, tuple(atom.sizes[a] for a in slots))
            )
        for key, formula in notation.quantities.items():
            self.names.setdefault(key, formula)

    def _matrix(self, matrix: sympy.MatrixExpr) -> Terms:
        """With the indices 0 and 1."""
        rows, columns = reading.sizes_of(tuple(map(read_size, matrix.shape)))
        self.unknowns = self.unknowns.including(sizes=[rows, columns])
        if isinstance(matrix, sympy.MatrixSymbol):
            return self.read(symbolic_array(matrix.name, matrix.shape)).terms
        if isinstance(matrix, sympy.ZeroMatrix | sympy.OneMatrix):
            return Terms.number(isinstance(matrix, sympy.OneMatrix))
        if isinstance(matrix, sympy.Identity):
            return _delta(rows)
        if isinstance(matrix, sympy.Transpose):
            return self._matrix(matrix.arg).at(1, 0)
        if isinstance(matrix, sympy.MatAdd | sympy.HadamardProduct):
            return (total if matrix.is_MatAdd else product)(map(self._matrix, matrix.args))
        if isinstance(matrix, sympy.MatMul):
            scalar, factors = matrix.as_coeff_matrices()
            return self.read(scalar).terms * _chain([(self._matrix(x), plain(x.rows)) for x in factors])
        if isinstance(matrix, sympy.MatPow) and matrix.exp.is_Integer and abs(matrix.exp) <= _MOST_INDICES:
            base = self._matrix(matrix.base)
            factor = base if matrix.exp > 0 else atoms.inverse(base, rows)
            return _chain([(_delta(rows), rows), *[(factor, columns)] * abs(matrix.exp)])
        raise GeomattnError(
            f"index notation has no rule for {matrix!s:.60}. A matrix may be made of symbols, "
            "sums, products, transposes, inverses, whole powers and traces."
        )

    def _indexed(
        self, expression: sympy.Expr, letters: Sequence[str] | None, like: Expression | None = None
    ) -> Expression:
        implied, sizes = (None, ()) if like is None else (like.letters, like.sizes)
        return _Indexed(self, expression, dict(zip(letters or implied or (), sizes))).read(letters, implied)


def _delta(size: sympy.Expr) -> Terms:
    return Terms.number(1) if size == 1 else Delta(size).whole


def _chain(matrices: Sequence[tuple[Terms, sympy.Expr]]) -> Terms:
    """The product of matrices, each with its number of rows."""
    result = matrices[0][0]
    for terms, rows in matrices[1:]:
        result = (result.at(0, 2) * terms.at(2, 1)).summed({2: rows})
    return result


class _Indexed:
    """One SymPy expression with indices, in which a letter has one size throughout."""

    def __init__(self, scope: Scope, expression: sympy.Expr, sizes: dict[str, sympy.Expr]) -> None:
        self.scope, self.expression, self.sizes = scope, expression, sizes
        self.numbers: dict[str, int] = {}
        self.mentioned: set[str] = set()
        self.indices: set[sympy.Symbol] = set()
        parts = list(sympy.preorder_traversal(expression))
        deltas = [x.indices if isinstance(x, sympy.Indexed) else x.args for x in parts if _is_delta(x)]
        for part in parts:
            for index, size in self._slots(part):
                if not index.is_Symbol:
                    raise GeomattnError(f"an index must be a letter, but {part} has {index}.")
                self.indices.add(index)
                if self.sizes.setdefault(index.name, size) != size:
                    raise GeomattnError(
                        f"the index {index} runs over {self.sizes[index.name]} in one place, "
                        f"and over {size} in another. Check the order of the indices."
                    )
        scope.unknowns = scope.unknowns.including(sizes=self.sizes.values())
        for one, other in (
            pair for _ in deltas for both in deltas for pair in itertools.permutations(both, 2)
        ):
            if str(other) in self.sizes:
                self.sizes.setdefault(str(one), self.sizes[str(other)])

    def _slots(self, part: sympy.Basic) -> list[tuple[sympy.Expr, sympy.Expr]]:
        """The indices to which it gives a size."""
        if isinstance(part, sympy.Indexed) and not _is_delta(part):
            return list(zip(part.indices, self.array(part.base.name, part.rank, part.base.shape).sizes))
        if isinstance(part, MatrixElement | INVERSE):
            return list(zip(part.args[1:], self.matrix(part).sizes))
        if isinstance(part, PARTIAL) and self.scope.point and not self.is_parameter(part.args[1]):
            return [(part.args[1], self.scope.point.sizes[0])]
        if isinstance(part, sympy.Sum):
            if any(first not in (0, 1) for _, first, _ in part.limits):
                raise GeomattnError(f"a sum must run over a whole axis, but this is {part!s:.60}.")
            return [(index, plain(last + 1 - first)) for index, first, last in part.limits]
        return []

    def is_parameter(self, symbol: sympy.Symbol) -> bool:
        others = {x.name for x in self.expression.free_symbols if x.is_Symbol and not x.is_integer}
        arrays = {x.base.name for x in self.expression.atoms(sympy.Indexed)}
        return symbol.name in {
            *self.scope.unknowns.scalars,
            *(others - arrays - {*self.scope.unknowns.sizes}),
        }

    def array(self, name: str, count: int, shape: object = None) -> Expression:
        """A raised index asks for the inverse metric, or for the quantity with its first index raised."""
        names, stem = self.scope.names, name.rstrip("^")
        for key in (f"{stem}_inv", f"{stem}_up", stem) if name != stem else (name,):
            if (key, count) in names:
                found = names[key, count]
                return found if isinstance(found, Expression) else self.scope.read(found())
        if shape is not None:
            return self.scope.read(symbolic_array(name, tuple(shape)))  # type: ignore[arg-type]
        if counts := [str(n) for known, n in names if known == stem]:
            raise GeomattnError(f"{stem} has {' or '.join(counts)} indices, but is given {count}.")
        raise GeomattnError(
            f'there is no array {stem!r}. Give its shape, as in {stem}="N d". '
            f"{suggestion(stem, {x for x, _ in names})}"
        )

    def matrix(self, element: sympy.Expr) -> Expression:
        if isinstance(element, MatrixElement):
            return self.scope.read(element.parent)
        matrix = self.array(str(element.args[0]), 2)
        if len(element.args) != 3 or len(set(matrix.sizes)) > 1:
            raise GeomattnError(
                f"inverse needs a square matrix and two indices, "
                f"but {element.args[0]} has shape {matrix.sizes}."
            )
        return replace(matrix, terms=atoms.inverse(matrix.terms, matrix.sizes[0]))

    def size(self, index: object) -> sympy.Expr:
        if str(index) not in self.sizes:
            raise GeomattnError(f"no array has the index {index}, so its size is not known. Put it on one.")
        return self.sizes[str(index)]

    def number(self, index: object) -> int:
        if len(self.numbers) > _MOST_INDICES:
            raise GeomattnError(f"the expression has more than the limit of {_MOST_INDICES} indices.")
        return self.numbers.setdefault(str(index), len(self.numbers))

    def read(self, letters: Sequence[str] | None, implied: Sequence[str] | None) -> Expression:
        """Not all of a left side's ``letters`` need occur. Without one, all or none of ``implied`` must."""
        terms = with_cumulants(self.terms(self.expression))
        if implied and "d" in self.mentioned - {*implied}:  # a formula skips d where that is a number
            implied = ["d" if letter == "e" else letter for letter in implied]
        order = (implied or sorted(self.mentioned)) if letters is None else letters
        is_complete = letters is not None or len(self.mentioned) in (0, len(order))
        if not (is_complete and self.mentioned <= {*order} and len({*order}) == len(order)):
            raise GeomattnError(
                f"the free indices should be {', '.join(order) or 'none'}, each once, "
                f"but are {', '.join(sorted(self.mentioned))}. "
                "A repeated index is not summed: write the sum, as in sum_j a_j V_ji."
            )
        names = {self.number(letter): place for place, letter in enumerate(order)}
        return Expression(terms.renamed(names), tuple(map(self.size, order)), tuple(order))

    def terms(self, expression: sympy.Expr) -> Terms:
        return from_sympy(expression, self.special)

    def at(self, terms: Terms, indices: Sequence[sympy.Expr]) -> Terms:
        self.mentioned |= {*map(str, indices)}
        return terms.at(*map(self.number, indices))

    def summed(self, expression: sympy.Expr, indices: Sequence[sympy.Symbol]) -> Terms:
        outside = self.mentioned & {*map(str, indices)}
        terms = self.terms(expression).summed({self.number(index): self.size(index) for index in indices})
        self.mentioned = self.mentioned - {*map(str, indices)} | outside
        return terms

    def special(self, x: sympy.Expr) -> Terms | None:
        """What is no plain scalar."""
        if _is_delta(x):
            if isinstance(x, sympy.Indexed) and ("delta", 2) in self.scope.names:
                raise GeomattnError(
                    "in text, delta with two indices is the identity. Rename the matrix delta."
                )
            indices = x.indices if isinstance(x, sympy.Indexed) else x.args
            if len({*map(self.size, indices)}) > 1:
                raise GeomattnError(f"the indices of {x} run over different sizes.")
            return self.at(_delta(self.size(indices[0])), indices)
        if isinstance(x, sympy.Indexed):
            return self.at(self.array(x.base.name, x.rank, x.base.shape).terms, x.indices)
        if isinstance(x, MatrixElement | INVERSE):
            return self.at(self.matrix(x).terms, x.args[1:])
        if isinstance(x, sympy.Trace):
            return self.scope.read(x.arg).terms.at(0, 0).summed({0: plain(x.arg.rows)})
        if isinstance(x, sympy.Sum | SUM):
            return self.summed(x.args[0], x.variables if isinstance(x, sympy.Sum) else x.args[1:])
        if isinstance(x, SOFTMAX):
            logits, key = self.terms(x.args[0]), x.args[1]
            self.mentioned.add(key.name)
            return softmax(logits, self.number(key), self.size(key))
        if isinstance(x, PARTIAL):
            return self.derivative(self.terms(x.args[0]), x.args[1])
        if isinstance(x, CALL):
            return applied(_SYNONYMS.get(x.args[0].name, x.args[0].name), self.terms(x.args[1]))
        if x.is_Pow and x.exp.is_Integer and x.exp > _MOST_INDICES:
            return power(atoms.named(self.terms(x.base)), int(x.exp))
        return self.scalar(x) if x.is_Symbol else None

    def is_defined(self, symbol: sympy.Symbol) -> bool:
        scope = self.scope
        return symbol.name not in scope.unknowns.scalars and any(x == symbol.name for x, _ in scope.names)

    def scalar(self, symbol: sympy.Symbol) -> Terms | None:
        scope = self.scope
        is_known = self.is_defined(symbol) or symbol.name in scope.unknowns.names
        if symbol in self.indices or (symbol.name in self.sizes and not is_known):
            raise GeomattnError(
                f"{symbol} is both an index and a number. Give a scalar another letter, "
                "and use an array for a number that varies with the index."
            )
        if self.is_defined(symbol):
            return self.array(symbol.name, 0).terms
        if symbol.name in scope.unknowns.numbers:
            return from_sympy(scope.unknowns.numbers[symbol.name])
        if symbol.name not in scope.unknowns.names:
            scope.unknowns = scope.unknowns.including(scalars=[symbol])
        return None

    def derivative(self, terms: Terms, by: sympy.Symbol) -> Terms:
        if self.is_parameter(by):
            if self.is_defined(by) or by.name in self.scope.unknowns.numbers:
                raise GeomattnError(
                    f"∂_{by} needs a scalar that is open, but {by} has a value or a definition. "
                    "Leave it open, and give its value in at."
                )
            return terms.derivative(Scalar(sympy.Symbol(by.name)))
        if self.scope.point is None:
            raise GeomattnError(
                f"∂_{by} needs a scalar {by}, or the coordinates of a formula from general_manifold."
            )
        self.mentioned.add(by.name)
        return terms.derivative(self.scope.point, self.number(by))


def _is_delta(x: sympy.Basic) -> bool:
    is_named = isinstance(x, sympy.Indexed) and x.base.name.rstrip("^") == "delta" and x.rank == 2
    return is_named or isinstance(x, sympy.KroneckerDelta)


def substituted(scope: Scope, expression: Expression, values: Mapping[str, object]) -> Expression:
    """With other scalars and arrays in place of some. Text has its indices in alphabetical order."""
    new = {}
    for name, value in values.items():
        leaf = scope.leaf(name)
        meaning = scope.read(value)
        known = scope.unknowns.numbers.get(str(leaf.value)) if isinstance(leaf, Scalar) else None
        if known is not None and meaning.terms != from_sympy(known):
            raise GeomattnError(f"{name} is already {known}. Leave it out of subs, and give it in at alone.")
        if meaning.sizes not in (leaf.sizes, ()) or (
            len(leaf.symmetries) > 1 and meaning.terms != meaning.terms.at(1, 0)
        ):
            raise GeomattnError(
                f"the value of {name} must have its shape {leaf.sizes} and its symmetry, "
                f"but has shape {meaning.sizes}."
            )
        new[leaf] = meaning.terms
    return replace(expression, terms=atoms.substituted(expression.terms, new))
