"""A program as named lines of matrix notation, with one rule for each primitive.

Axes of size 1 are ignored, so a step is a number, a column or a matrix. One with more axes has no line.
"""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from fractions import Fraction
from typing import ClassVar

import numpy as np
import sympy

from geomattn.derive.matrices import terms
from geomattn.derive.matrices.roles import core, essence, is_gate, roles_in, whole
from geomattn.derive.matrices.terms import SCALAR, Call, Letter, Name, Rearranged, Size, Term, Unreadable
from geomattn.derive.tex_widths import math_width
from geomattn.program.constant import Constant, object_array
from geomattn.program.moves import Shape, is_symbolic, places
from geomattn.program.steps import Primitive, Program, Step

_MOST_STEPS = 130
_MOST_PICKED = 6
_WIDEST_OPERAND = 130  # points

# Plain letters are those that the entries have too, where the map is written out.
_RESULTS = {"w": "w", "z": "z", "s": "s", "y": "y", "norm": r"\mathbf{\hat e}", "norms": r"\mathbf{\hat E}"}
_SCALARS = {"scale": r"\mathsf{c}", "gate_strength": r"\kappa", "eps": r"\varepsilon"}
_ARRAYS = {"keys": "K", "values": "V", "metric": "G", "context": "E", "directions": "B", "gate": "W"}
_ARRAYS |= {"gate_bias": "b", "bias": "b", "gain": "g", "pattern": "p", "origin": "0"}
_ARRAYS |= {f"W_{letter}": f"W{letter}" for letter in "QKVO"}
# For an array without a name, by the line that it is in: as a matrix that is applied, and as a shift.
_BY_LINE = {"z": "Kb", "s": "Wb", "q": "B0", "e": "B0"}
# These have a row for each entry of the vector that they are applied to.
_MIXED = ("V", "B", "WQ", "WV", "WO")


class Lines:
    """The lines that lead to a program's output, which is called ``letter``.

    Attributes
    ----------
    names
        The named results, each after those that it uses. The output is the last.
    roles
        The names of each role, such as "w" for the weights of a softmax.
    constants
        The entries of each named constant, as a number, a column or a matrix.
    unexplained
        The steps that have a name but no line: lists of formulas, and those in ``cuts``.
    steps
        The step that each name stands for.
    is_scalar
        Whether most of the work is on single numbers.
    """

    def __init__(self, program: Program, letter: Letter, cuts: Collection[Step] = ()) -> None:
        self.names: list[Name] = []
        self.roles: defaultdict[str, list[Name]] = defaultdict(list)
        self.constants: dict[Name, np.ndarray] = {}
        self.unexplained: dict[Name, Step] = {}
        self._varying, self._cuts = program.varying, set(map(essence, cuts))
        self._roles, self._uses = roles_in(program, self._varying), self._count_uses(program)
        self._divisors = {essence(x.operands[1]) for x in program.steps if x.primitive is Primitive.DIVIDE}
        self.steps: dict[Name, Step] = {}
        self._output, self._letter, self._line = essence(program.output), letter, ""
        self._terms: dict[Step, Term] = {}
        self._alike: defaultdict[str, list[Name]] = defaultdict(list)
        self.output = self._term(self._output)
        self._drop_unused()
        self._number_letters()
        text = " ".join(name.meaning.tex() for name in self.names if name.meaning)
        found = {
            x: match.start()
            for x in self.constants
            if (match := re.search(f"{re.escape(x.tex())}(?!_)", text))
        }
        self.constants = {x: self.constants[x] for x in sorted(found, key=found.__getitem__)}

    def _count_uses(self, program: Program) -> Counter[Step]:
        uses, read = Counter([essence(program.output)]), []
        for step in reversed(program.steps):
            if uses[step] and step not in self._cuts:
                is_square = step.primitive is Primitive.MULTIPLY and step.operands[0] is step.operands[1]
                uses.update(map(essence, step.operands[is_square:]))
                read += [step] if step.operands else []
        work = [step for step in read if step.primitive not in (Primitive.MOVE, Primitive.FORMULAS)]
        on_arrays = sum(any(core(x.shape) for x in (step, *step.operands)) for step in work)
        self.is_scalar = not on_arrays or len(work) > 2 * on_arrays
        if len(read) > _MOST_STEPS or any(is_symbolic(x.shape) for x in uses):
            raise Unreadable
        return uses

    def _drop_unused(self) -> None:
        """A name whose only use was multiplied by zero."""
        used = terms.names_in(self.output)
        for name in reversed(self.names):
            used |= terms.names_in(name.meaning) if name in used and name.meaning else set()
        for names in (self.names, *self.roles.values(), *self._alike.values()):
            names[:] = [name for name in names if name in used]
        self.unexplained = {name: step for name, step in self.unexplained.items() if name in used}
        self.constants = {name: array for name, array in self.constants.items() if name in used}

    def _number_letters(self) -> None:
        for names in self._alike.values():
            for count, letter in enumerate((name.letter for name in names if names[1:]), 1):
                letter.stem = rf"\mathbf{{{letter.stem}}}" if len(letter.stem) == 1 else letter.stem
                letter.subscript = f"{letter.subscript},{count}".lstrip(",")

    # Names

    def _term(self, step: Step) -> Term:
        step = essence(step)
        if step.primitive is Primitive.CONSTANT and step is not self._output:
            return self._constant(step.option, "A")
        if step not in self._terms:
            self._terms[step] = self._read(step)
        return self._terms[step]

    def _read(self, step: Step) -> Term:
        role, outer = self._roles.get(step, ""), self._line
        if step in self._cuts or step.primitive is Primitive.FORMULAS:
            self.unexplained[name := self._named(step, role or "t", None)] = step
            return name
        self._line = role or ("t" if self._uses[step] > 1 else outer)
        term = self._RULES[step.primitive](self, step)
        self._line = outer
        if step is self._output or (self._needs_name(step, term) and not _is_as_short_as_a_name(term, role)):
            return self._named(step, role or "t", term)
        return term

    def _needs_name(self, step: Step, term: Term) -> bool:
        if step in self._roles or self._uses[step] > 1:
            return True
        # In its derivatives, a quotient stands for itself and its divisor recurs.
        if step in self._varying and (isinstance(term, terms.Quotient) or step in self._divisors):
            return True
        if isinstance(term, Call) and term.function in ("max", "min") and term.arguments[1:]:
            # A minimum is traced as the negative of a maximum of negatives, which a name would hide.
            return terms.as_product(term.arguments[0]).fraction > 0
        return math_width(term.tex()) > _WIDEST_OPERAND

    def _named(self, step: Step, role: str, meaning: Term | None) -> Name:
        size = _size(step.shape)
        font = "sf" if size == SCALAR else "bf"
        stem = _RESULTS.get(role, rf"\math{font}{{{role.upper() if size[1] > 1 else role}}}")
        letter = self._letter if step is self._output else Letter(stem)
        name = Name(size, letter, meaning, math.inf if step in self._varying else 0)
        self.names += [name] if meaning else []
        self.roles[role].append(name)
        self.steps[name] = step
        self._alike["" if step is self._output else stem].append(name)
        return name

    def _input(self, step: Step) -> Term:
        return Name(_size(step.shape), Letter("x"), order=1)

    def _fixed(self, step: Step) -> Term:
        return self._constant(step.option, "A")

    def _constant(self, constant: Constant, role: str, *, is_turned: bool = False) -> Term:
        """``role`` is its letter unless it has a name. With ``is_turned`` the name is of its transpose."""
        entries = constant.entries.reshape(_size(constant.shape))
        if entries.shape == SCALAR:
            return self._scalar(constant.exact.item(), constant.name)
        if not entries.any():
            return terms.Zero(entries.shape)
        key = _ARRAYS.get(constant.name) or (constant.name if _is_word(constant.name) else role)
        key = "a" if key == "A" and entries.shape[1] == 1 else key
        if key == "0":
            letter = Letter(rf"\mathbf{{{'q' if self._line == 'q' else 'e'}}}", "0")
        elif key == constant.name:
            letter = Letter(rf"\mathrm{{{key}}}")
        else:
            letter = Letter(rf"\mathbf{{{key[0]}}}", key[1:] and rf"\mathrm{{{key[1:]}}}")
        if key == "W" and entries.shape[1] == 1 and is_turned:  # one gate for all outputs is a row
            return self._array(letter, entries.T)
        if is_turned and entries.shape[1] > 1:
            return terms.transposed(self._array(letter, entries.T))
        return self._array(letter, entries)

    def _array(self, letter: Letter, entries: np.ndarray) -> Term:
        key = letter.stem + letter.subscript
        for view in (np.asarray, np.transpose):
            for name in self._alike[key]:
                if np.array_equal(view(self.constants[name]), entries):
                    return name if view is np.asarray else terms.transposed(name)
        self.constants[name := Name(entries.shape, letter)] = entries
        self._alike[key].append(name)
        return name

    def _scalar(self, value: sympy.Expr, name: str = "") -> Term:
        for strength in self._alike[_SCALARS["gate_strength"]] if name not in _SCALARS else ():
            if value + self.constants[strength].item() == 1:
                return terms.total(SCALAR, terms.number(1), terms.negated(strength))
        if value in (0, 1) or (name not in _SCALARS and _is_short(value)):
            return terms.number(Fraction(value.p, value.q))
        stem = _SCALARS.get(name, r"\mathsf{k}")
        return self._array(Letter(stem), object_array([value], SCALAR))

    # Entry by entry

    def _spread(self, operand: Step, shape: Shape, role: str = "b") -> Term:
        """An operand as it is broadcast to a shape. A number stays one."""
        inner = essence(operand)
        is_constant = inner.primitive is Primitive.CONSTANT
        role = role if len(core(inner.shape)) < 2 else "A"
        term = self._constant(inner.option, role) if is_constant else self._term(inner)
        rows, columns = size = _size(shape)
        if term.size in (SCALAR, size):
            return term
        if _is_along_rows(operand.shape, shape):
            return terms.product(terms.ones(rows), terms.transposed(term))
        return terms.product(term, terms.transposed(terms.ones(columns)))

    def _operands(self, step: Step) -> list[Term]:
        return [self._spread(operand, step.shape) for operand in step.operands]

    def _add(self, step: Step) -> Term:
        role, size = _BY_LINE.get(self._line, "Ab")[1], _size(step.shape)
        parts = [self._spread(operand, step.shape, role) for operand in step.operands]
        parts = [
            terms.total(size, part) if x in self._varying else part for x, part in zip(step.operands, parts)
        ]
        parts.sort(key=lambda part: not (isinstance(part, Name) and part.letter.subscript == "0"))
        return terms.total(size, *parts)

    def _negate(self, step: Step) -> Term:
        return terms.negated(self._term(step.operands[0]))

    def _factor(self, operand: Step, exponent: int = 1) -> Term | None:
        """A power of an operand that is a constant number. In logits it is their scale."""
        if (inner := essence(operand)).primitive is not Primitive.CONSTANT or core(inner.shape):
            return None
        is_scale = self._line == "z" and inner.option.name not in _SCALARS
        return self._scalar(inner.option.exact.item() ** exponent, "scale" if is_scale else inner.option.name)

    def _multiply(self, step: Step) -> Term:
        if step.operands[0] is step.operands[1] and step in self._varying:
            return terms.power(self._term(step.operands[0]), terms.number(2))
        if len(core(step.shape)) == 2 and all(len(core(x.shape)) == 1 for x in step.operands):
            column, row = sorted(step.operands, key=lambda x: _is_along_rows(x.shape, step.shape))
            return terms.product(self._term(column), terms.transposed(self._term(row)))
        factors = {
            x: self._factor(x) or self._spread(x, step.shape, "g") for x in sorted(step.operands, key=is_gate)
        }
        return terms.entrywise(*(factors[x] for x in sorted(step.operands, key=lambda x: not is_gate(x))))

    def _divide(self, step: Step) -> Term:
        if factor := self._factor(step.operands[1], -1):
            return terms.product(factor, self._term(step.operands[0]))
        return terms.quotient(*self._operands(step))

    def _power(self, step: Step) -> Term:
        return terms.power(self._term(step.operands[0]), self._scalar(step.option))

    def _call(self, step: Step) -> Term:
        function = {Primitive.WHERE: "where", Primitive.MAXIMUM: "max"}.get(step.primitive, step.option)
        return Call(_size(step.shape), function, tuple(self._operands(step)))

    # Along an axis

    def _matmul(self, step: Step) -> Term:
        left, right = step.operands
        if core(left.shape[:-2] + right.shape[:-2]):
            raise Unreadable
        sizes = (1, *left.shape)[-2:], (*right.shape, 1)[:2] if len(right.shape) == 1 else right.shape[-2:]
        factors = []
        for side, (operand, size) in enumerate(zip(step.operands, sizes)):
            inner, other = essence(operand), step.operands[1 - side]
            if inner.primitive is Primitive.CONSTANT:
                term = self._matrix(inner.option, other, is_right=side == 1)
            else:
                term = self._term(inner)
            factors.append(term if term.size == size else terms.transposed(term))
        result = terms.product(*factors)
        if result.size == SCALAR and right not in self._varying:  # the constant goes first
            return terms.product(*map(terms.transposed, reversed(factors)))
        return result if result.size == _size(step.shape) else terms.transposed(result)

    def _matrix(self, matrix: Constant, other: Step, *, is_right: bool) -> Term:
        """A constant factor, named so that keys and values are rows however the map has turned them."""
        mixes = self._roles.get(whole(other)) == "w"
        role = "V" if mixes else _BY_LINE.get(self._line, "A")[0]
        if len(core(other.shape)) > 1:
            return self._constant(matrix, "V" if mixes else "A")
        is_mixed = mixes or other not in self._varying or _ARRAYS.get(matrix.name, role) in _MIXED
        if len(core(matrix.shape)) == 1:
            return self._constant(matrix, role, is_turned=core(matrix.shape) == core(other.shape))
        return self._constant(matrix, role, is_turned=is_mixed != is_right)

    def _along(self, step: Step) -> Term:
        (operand,), x = step.operands, self._term(step.operands[0])
        axis, mask = (step.option, None) if isinstance(step.option, int) else step.option
        if operand.shape[axis] == 1:
            if step.primitive is Primitive.SOFTMAX:
                raise Unreadable
            return x
        if mask is not None:
            scores = object_array((sympy.S.Zero if kept else -sympy.oo for kept in mask.flat), x.size)
            x = terms.total(x.size, x, self._array(Letter(r"\mathbf{M}"), scores))
        is_turned = bool(core(operand.shape[axis + 1 :]))
        x = terms.transposed(x) if is_turned else x
        if step.primitive is Primitive.SOFTMAX:
            return terms.transposed(terms.call("softmax", x)) if is_turned else terms.call("softmax", x)
        if step.primitive is Primitive.SUM:
            return terms.row_sums(x)
        return Call(_size(step.shape), "max" if step.primitive is Primitive.LARGEST else "logsumexp", (x,))

    # Moves

    def _move(self, step: Step) -> Term:
        if step.operands[1:]:
            return self._joined(step)
        (operand,), size = step.operands, _size(step.shape)
        if step.option.kind == "broadcast":
            return terms.total(size, self._spread(operand, step.shape))
        x, picks = self._term(operand), step.option(places(operand.shape)).reshape(size)
        if x.size == SCALAR:
            return terms.total(size, x)
        if size != x.size and np.array_equal(picks.ravel(), np.arange(math.prod(x.size))):
            if x.size[1] > 1:
                x = Rearranged((picks.size, 1), (terms.transposed(x),), r"\mathrm{vec}\left(")
            opening = rf"\mathrm{{mat}}_{{{size[0]} \times {size[1]}}}\left("
            return x if x.size == size else Rearranged(size, (x,), opening)
        block = _block(x, picks)
        if block is None and (block := _block(x, picks.T)) is not None:
            return terms.transposed(block)
        if block is None:
            raise Unreadable
        return block

    def _joined(self, step: Step) -> Term:
        size, axis = _size(step.shape), step.option.argument
        is_turned = bool(core(step.shape[:axis]))
        parts = [self._spread(operand, operand.shape) for operand in step.operands]
        if size[1] > 1:  # the parts are rows, or blocks of rows
            parts = [terms.transposed(part) if is_turned or part.size[1] == 1 else part for part in parts]
        stacked = Rearranged((size[1], size[0]) if is_turned else size, tuple(parts))
        return terms.transposed(stacked) if is_turned else stacked

    # BOUNDED changes no entry, so `essence` passes over it. FORMULAS get a name, and no line.
    _RULES: ClassVar[dict[Primitive, Callable[[Lines, Step], Term]]] = {
        Primitive.INPUT: _input,
        Primitive.CONSTANT: _fixed,
        Primitive.MOVE: _move,
        Primitive.ADD: _add,
        Primitive.NEGATE: _negate,
        Primitive.MULTIPLY: _multiply,
        Primitive.DIVIDE: _divide,
        Primitive.POWER: _power,
        Primitive.MATMUL: _matmul,
        **dict.fromkeys((Primitive.FUNCTION, Primitive.WHERE, Primitive.MAXIMUM), _call),
        **dict.fromkeys((Primitive.SUM, Primitive.SOFTMAX, Primitive.LOGSUMEXP, Primitive.LARGEST), _along),
    }


def _size(shape: Shape) -> Size:
    if len(sizes := core(shape)) > 2 or 0 in sizes:
        raise Unreadable
    rows, columns, *_ = (*sizes, 1, 1)
    return rows, columns


def _is_as_short_as_a_name(term: Term, role: str) -> bool:
    """Whether it is zero, a name, the transpose of one, or entries of one that play no role."""
    if isinstance(term, Rearranged) and term.opening == r"\left[" and not role:
        term = term.parts[0]
    return isinstance(term.matrix if isinstance(term, terms.Transpose) else term, Name | terms.Zero)


def _is_short(value: sympy.Expr) -> bool:
    return bool(value.is_Rational and value.q <= 12 and abs(value.p) < 1000)


def _is_word(name: str) -> bool:
    return name.isascii() and name.isalpha() and name[1:].islower()


def _is_along_rows(vector: Shape, matrix: Shape) -> bool:
    """Whether broadcasting makes the vector each row of the matrix, and not each column."""
    return next(own for own, size in zip((*vector[::-1], *matrix), matrix[::-1]) if size != 1) != 1


def _block(x: Term, picks: np.ndarray) -> Term | None:
    """Some rows and columns of x, if that is what the entries with these numbers are."""
    rows, columns = picks[:, 0] // x.size[1], picks[0] % x.size[1]
    if not np.array_equal(picks, rows[:, None] * x.size[1] + columns):
        return None
    runs = [_run(chosen.tolist(), count) for chosen, count in zip((rows, columns), x.size) if count > 1]
    if set(runs) == {":"}:
        return x
    if x.size[1] == 1 and picks.shape[1] > 1:
        raise Unreadable
    corner = None if "(" in "".join(runs) else (int(rows[0]), int(columns[0]))
    return Rearranged(picks.shape, (x,), r"\left[", rf"\right]_{{{', '.join(runs)}}}", corner)


def _run(chosen: Sequence[int], count: int) -> str:
    if chosen == list(range(chosen[0], chosen[-1] + 1)):
        first, last = chosen[0] + 1, chosen[-1] + 1
        return ":" if len(chosen) == count else str(first) if first == last else f"{first}:{last}"
    if len(chosen) > _MOST_PICKED:
        raise Unreadable
    return f"({', '.join(str(place + 1) for place in chosen)})"
