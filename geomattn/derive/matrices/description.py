"""What a derivation says of a map: the most of its program that reads well, and sentences on that."""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import sympy

from geomattn.derive.matrices import indices, terms
from geomattn.derive.matrices.lines import Lines
from geomattn.derive.matrices.roles import (
    core,
    essence,
    folded,
    gated,
    residual_stream,
    side_by_side,
)
from geomattn.derive.matrices.terms import Call, Letter, Name, Rearranged, Term, Transpose, Unreadable
from geomattn.derive.tex_widths import math_width
from geomattn.program.steps import Primitive, Program, Step

# Widths are in points. A line of an article has 345.
_WIDEST_LINE = 650
_SHORT_MAP = 1100
_LONGEST_MAP = 2400
_LONGEST_DERIVATIVE = 2800
_PER_CONSTANT = 78

_BY_ROWS = (Primitive.SOFTMAX, Primitive.LOGSUMEXP, Primitive.LARGEST)
_NOUNS = {
    Primitive.FORMULAS: ("list of formulas", "lists of formulas"),
    Primitive.SOFTMAX: ("softmax", "softmaxes"),
    Primitive.LOGSUMEXP: ("log-sum-exp", "log-sum-exps"),
    Primitive.MATMUL: ("matrix product", "matrix products"),
    **dict.fromkeys((Primitive.MAXIMUM, Primitive.LARGEST), ("maximum or minimum", "maxima or minima")),
    Primitive.WHERE: ("choice between cases", "choices between cases"),
    **dict.fromkeys(
        (Primitive.ADD, Primitive.MULTIPLY, Primitive.DIVIDE, Primitive.POWER, Primitive.SUM),
        ("step of arithmetic", "steps of arithmetic"),
    ),
}
# What to say of each sign that is not standard, if it is used.
_LEGEND = {
    r"; \,": "semicolons stack parts from top to bottom",
    r"\right]_": r"$[\cdot]_{i:j}$ picks the entries or rows $i$ to $j$ (and after a comma, columns)",
    r"\mathbf{1}_": r"$\mathbf{1}_n$ is a column of $n$ ones",
    r"\mathrm{mat}": r"$\mathrm{mat}$ fills a matrix row by row",
    r"\mathrm{vec}": r"$\mathrm{vec}$ stacks the columns of a matrix",
    r"\mathrm{where}": r"$\mathrm{where}$ takes its second argument where the first is 1, and else its third",
}
_IN_MATRICES = {r"\frac": "quotients are taken entry by entry"}
_IN_INDICES = {r"\delta_": r"$\delta$ is Kronecker's symbol"}


class Description:
    """A map in words, and in matrix or index notation. It is in the source's letters, for `Notation`.

    Attributes
    ----------
    lines
        None if the program is too long or too scalar to read.
    letter
        What the output is called. A distribution that is the only softmax is called as weights are.
    softmaxes
        The steps that give weights which depend on the input.
    """

    def __init__(
        self, program: Program, letter: str, *, is_distribution: bool = False, in_indices: bool = False
    ) -> None:
        self.program, self.letter, self.in_indices = program, letter, in_indices
        self.softmaxes = [
            x for x in program.steps if x.primitive is Primitive.SOFTMAX and x in program.varying
        ]
        if is_distribution and self.softmaxes == [essence(program.output)]:
            self.letter = "w"
        self._stream: list[Step] = []
        self._explained = False  # whether the lines hold the first layer of the stream
        self.lines = _readable(program, Letter(self.letter), _SHORT_MAP)
        if self.lines is None and (stream := residual_stream(program))[2:]:
            self._stream = stream
            self.lines = _readable(Program(stream[1]), Letter(r"\mathbf{r}", "1"), _LONGEST_MAP)
            self._explained = self.lines is not None
            self.lines = self.lines or _readable(Program(stream[0]), Letter(r"\mathbf{r}", "0"), _SHORT_MAP)
        elif self.lines is None:
            logits = [step.operands[0] for step in self.softmaxes]
            stated = [x for x in program.steps if x.primitive is Primitive.BOUNDED]
            attempts = itertools.chain(
                (_readable(x, Letter(self.letter), _LONGEST_MAP) for x in (folded(program), program)),
                (
                    _readable(program, Letter(self.letter), _SHORT_MAP, cuts)
                    for cuts in (logits, stated, side_by_side(program))
                ),
            )
            self.lines = next(filter(None, attempts), None)
        for name in (*self.lines.steps, *self.lines.constants) if self.lines and in_indices else ():
            indices.make_room(name)

    def set_apart(self, is_shared: Callable[[str, Step], bool]) -> None:
        """Put a plain letter in bold, unless its entries are what the letter names elsewhere."""
        for name, step in self.lines.steps.items() if self.lines else ():
            is_plain = name.letter.stem in ("w", "z", "s", "y") and name.letter.stem != self.letter
            if is_plain and not is_shared(name.letter.stem, step):
                name.letter.stem = rf"\mathbf{{{name.letter.stem}}}"

    def use_own_letters(self, letters: Mapping[sympy.Symbol, str]) -> None:
        """A factor that is one of these parameters stands as itself, and needs no definition."""
        constants = self.lines.constants if self.lines else {}
        for name, array in list(constants.items()):
            if name.letter.stem.startswith(r"\mathsf") and array.item() in letters:
                name.letter.stem, name.letter.subscript = letters[constants.pop(name).item()], ""

    def _layer(self, place: object) -> str:
        return rf"\mathbf{{r}}^{{({place})}}" if self.in_indices else rf"\mathbf{{r}}_{{{place}}}"

    @property
    def depth(self) -> int:
        """How many residual layers the formulas give as a recurrence."""
        return len(self._stream[1:])

    @property
    def formulas(self) -> list[str]:
        formulas = self._equations(self.lines.names) if self.lines else []
        if self.depth:
            starts_at_x = self._stream[0].primitive is Primitive.INPUT and not self._explained
            formulas += [f"{self._layer(0)} = x"] if starts_at_x else []
            before = self._layer("l-1")
            formulas.append(rf"{self._layer('l')} = {before} + \mathbf{{f}}_{{l}}\left({before}\right)")
            formulas.append(f"{self.letter} = {self._layer(self.depth)}")
        return formulas

    def derivatives(self, order: int) -> list[str]:
        """The first or second derivatives of the lines, by the chain rule; or nothing if they are long."""
        if self.lines is None or self.lines.unexplained or self.depth:
            return []
        slopes: Sequence[Term] = self.lines.names
        try:
            for by in "ab"[:order]:
                slopes = [terms.slope(slope, by) for slope in slopes]
        except Unreadable:
            return []
        names = [slope for slope in slopes if isinstance(slope, Name)]
        if not isinstance(last := slopes[-1], Name):
            names = [Name(last.size, Letter(self.letter), last, by="ab"[:order])]
        return self._equations(names) if _fits(_in_matrices(names), _LONGEST_DERIVATIVE) else []

    @property
    def sentences(self) -> str:
        """What the formulas are. Without formulas, what the program consists of."""
        if self._explained:
            return (
                rf"A stream $\mathbf{{r}}$ passes through {self.depth} residual layers. The first one gives "
                rf"${self._layer(1)}$ as follows, and each later layer $l$ adds $\mathbf{{f}}_l$. "
                f"In all, the map takes {_inventory(self.program.steps)}."
            )
        if self.depth:
            return (
                rf"A stream starts as ${self._layer(0)}$, a function of $x$, and passes "
                rf"through {self.depth} residual layers $\mathbf{{f}}_l$. "
                f"In all, the map takes {_inventory(self.program.steps)}."
            )
        if self.lines is None:
            return f"It takes {_inventory(self.program.steps)}."
        said = [*_attention(self.lines), *_unexplained(self.lines)]
        if gated(essence(self.program.output)):
            said.append("A sigmoid gate scales the result.")
        by_rows = (x for x in self.program.steps if x.primitive in _BY_ROWS and core(x.operands[0].shape)[1:])
        if not self.in_indices and any(by_rows):
            said.append("A softmax, log-sum-exp or largest entry of a matrix is that of each row.")
        return " ".join(said)

    def legend(self, formulas: Sequence[str], earlier: Sequence[str] = ()) -> str:
        """A sentence on the signs in these formulas that the earlier ones did not have, or nothing."""
        new, old = " ".join(formulas), " ".join(earlier)
        signs = _LEGEND | (_IN_INDICES if self.in_indices else _IN_MATRICES)
        meanings = [meaning for sign, meaning in signs.items() if sign in new and sign not in old]
        return f"Below, {'; '.join(meanings)}." if meanings else ""

    def _equations(self, names: Sequence[Name]) -> list[str]:
        if self.in_indices:
            return [indices.line(name, name.meaning) for name in names if name.meaning]
        return _in_matrices(names)


def _readable(program: Program, letter: Letter, longest: float, cuts: Collection[Step] = ()) -> Lines | None:
    with contextlib.suppress(Unreadable):
        lines = Lines(program, letter, cuts)
        is_short = (
            _fits(_in_matrices(lines.names), longest) and len(lines.constants) <= longest / _PER_CONSTANT
        )
        # Work on single numbers reads better entry by entry, unless it has results to name on the way.
        if is_short and lines.output not in lines.unexplained and (lines.names[2:] or not lines.is_scalar):
            return lines
    return None


def _in_matrices(names: Sequence[Name]) -> list[str]:
    return [f"{name.tex()} = {name.meaning.tex()}" for name in names if name.meaning]


def _fits(formulas: Sequence[str], longest: float) -> bool:
    widths = list(map(math_width, formulas))
    return max(widths, default=0) <= _WIDEST_LINE and sum(widths) <= longest


def _attention(lines: Lines) -> Iterator[str]:
    weights = lines.roles["w"]
    if weights[1:]:
        yield f"The map has {len(weights)} softmaxes, which give the weights {_names(weights)}."
    elif weights and isinstance(softmax := weights[0].meaning, Call):
        (logits,), w = softmax.arguments, weights[0]
        meaning = logits.meaning if isinstance(logits, Name) else None
        head = meaning and (_head(lines, meaning, w) or _self_attention(meaning))
        yield head or f"A softmax gives the {w.size[0] * w.size[1]} weights ${w.tex()}$."


def _is_fixed(term: Term) -> bool:
    with contextlib.suppress(Unreadable):
        return isinstance(terms.slope(term, "a"), terms.Zero)
    return False


def _scored(logits: Term) -> tuple[Term, Term] | None:
    """The fixed keys and the query that give these logits."""
    product = terms.as_product(logits)
    *matrices, query = product.chain or [logits]
    is_head = matrices and isinstance(matrices[0], Name) and isinstance(query, Name) and query.size[1] == 1
    return (matrices[0], query) if is_head and all(map(_is_fixed, (*product.scalars, *matrices))) else None


def _head(lines: Lines, logits: Term, weights: Name) -> str | None:
    if (scored := _scored(logits)) is None:
        return None
    keys, query = scored
    sentence = (
        rf"A head attends from a query ${query.tex()} \in \mathbb{{R}}^{{{query.size[0]}}}$ to "
        f"{keys.size[0]} keys, the rows of ${keys.tex()}$"
    )
    for name in lines.names:
        match name.meaning:
            case terms.Product(chain=(Transpose(matrix=values), mixed)) if mixed is weights and _is_fixed(
                values
            ):
                return (
                    f"{sentence}, and mixes the rows of ${values.tex()}$, which are values in "
                    rf"$\mathbb{{R}}^{{{values.size[1]}}}$."
                )
    return f"{sentence}."


def _self_attention(logits: Term) -> str | None:
    match logits:
        case Rearranged(parts=(others, terms.Product(chain=(Transpose(matrix=probe), Name() as token)))):
            if (scored := _scored(others)) and scored[1] is probe:
                keys = scored[0]
                return (
                    rf"A token ${token.tex()} \in \mathbb{{R}}^{{{token.size[0]}}}$ attends, by the query "
                    f"${probe.tex()}$, to {keys.size[0]} fixed tokens, the rows of ${keys.tex()}$, and last "
                    "to itself."
                )
    return None


def _unexplained(lines: Lines) -> Iterator[str]:
    if names := list(lines.unexplained):
        steps = dict.fromkeys(x for step in lines.unexplained.values() for x in Program(step).steps)
        yield f"To get {_names(names)} from $x$ takes {_inventory(steps)}."


def _inventory(steps: Collection[Step]) -> str:
    counts = Counter(_NOUNS[x.primitive] for x in steps if x.primitive in _NOUNS and essence(x) is x)
    functions = Counter(step.option for step in steps if step.primitive is Primitive.FUNCTION)
    items = [
        f"{count} {nouns[count > 1]}" for nouns in dict.fromkeys(_NOUNS.values()) if (count := counts[nouns])
    ]
    items += [
        rf"{count} call{'s' if count > 1 else ''} of $\mathrm{{{x}}}$" for x, count in functions.items()
    ]
    return _listed(items) or "no arithmetic"


def _names(names: Sequence[Name]) -> str:
    shown = [f"${name.tex()}$" for name in names]
    is_run = len(names) > 3 and len({name.letter.stem for name in names}) == 1
    return f"{shown[0]} to {shown[-1]}" if is_run else _listed(shown)


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
