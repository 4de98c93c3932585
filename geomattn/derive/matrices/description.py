"""What a derivation says of a map: the most of its program that reads well, and sentences on that."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from geomattn.derive.matrices import terms
from geomattn.derive.matrices.lines import Lines
from geomattn.derive.matrices.roles import (
    core,
    essence,
    gated,
    residual_stream,
    side_by_side,
    varying_steps,
)
from geomattn.derive.matrices.terms import Call, Letter, Name, Rearranged, Term, Transpose, Unreadable
from geomattn.derive.tex_widths import math_width
from geomattn.program.steps import Primitive, Program, Step

# Widths are in points. A line of an article has 345.
_WIDEST_LINE = 325
_LONGEST_MAP = 1100
_LONGEST_DERIVATIVE = 1100
_MOST_CONSTANTS = 14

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
    r"\frac": "quotients are taken entry by entry",
    r"\mathrm{mat}": r"$\mathrm{mat}$ fills a matrix row by row",
    r"\mathrm{vec}": r"$\mathrm{vec}$ stacks the columns of a matrix",
    r"\mathrm{where}": r"$\mathrm{where}$ takes its second argument where the first is 1, and else its third",
}


class Description:
    """A map in words and in matrix notation. All of it is in the source's letters, as `Notation` takes them.

    Attributes
    ----------
    lines
        None if the program is too long or too scalar to read.
    letter
        What the output is called. A distribution that is the only softmax is called as weights are.
    softmaxes
        The steps that give weights which depend on the input.
    """

    def __init__(self, program: Program, letter: str, *, is_distribution: bool = False) -> None:
        self.program, self.letter = program, letter
        varying = varying_steps(program)
        self.softmaxes = [x for x in program.steps if x.primitive is Primitive.SOFTMAX and x in varying]
        if is_distribution and self.softmaxes == [essence(program.output)]:
            self.letter = "w"
        self._stream: list[Step] = []
        self.lines = _first_readable(program, Letter(self.letter), [()])
        if self.lines is None and (stream := residual_stream(program))[2:]:
            self._stream = stream
            self.lines = _first_readable(Program(stream[0]), Letter(r"\mathbf{r}", "0"), [()])
        elif self.lines is None:
            logits = [step.operands[0] for step in self.softmaxes]
            stated = [x for x in program.steps if x.primitive is Primitive.BOUNDED]
            self.lines = _first_readable(
                program, Letter(self.letter), [logits, stated, side_by_side(program)]
            )

    @property
    def depth(self) -> int:
        """How many residual layers the formulas leave unexplained."""
        return len(self._stream[1:])

    @property
    def names_weights(self) -> bool:
        """Whether a derivation will speak of the weights of a softmax."""
        return len(self.softmaxes) == 1 or bool(self.lines and self.lines.roles["w"])

    @property
    def formulas(self) -> list[str]:
        formulas = _equations(self.lines.names) if self.lines else []
        if self.depth:
            formulas += [r"\mathbf{r}_{0} = x"] if self._stream[0].primitive is Primitive.INPUT else []
            formulas.append(
                r"\mathbf{r}_{l} = \mathbf{r}_{l-1} + \mathbf{f}_{l}\left(\mathbf{r}_{l-1}\right)"
            )
            formulas.append(rf"{self.letter} = \mathbf{{r}}_{{{self.depth}}}")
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
        formulas = _equations([slope for slope in slopes if isinstance(slope, Name)])
        if not isinstance(slopes[-1], Name):
            formulas = [f"{self.letter}_{{,{'ab'[:order]}}} = {slopes[-1].tex()}"]
        return formulas if _fits(formulas, _LONGEST_DERIVATIVE) else []

    @property
    def sentences(self) -> str:
        """What the formulas are. Without formulas, what the program consists of."""
        if self.depth:
            return (
                rf"A stream starts as $\mathbf{{r}}_0$, a function of $x$, and passes "
                rf"through {self.depth} residual layers $\mathbf{{f}}_l$. "
                f"In all, the map takes {_inventory(self.program.steps)}."
            )
        if self.lines is None:
            return f"It takes {_inventory(self.program.steps)}."
        said = [*_attention(self.lines), *_unexplained(self.lines)]
        if gated(essence(self.program.output)):
            said.append("A sigmoid gate scales the result.")
        if any(x.primitive in _BY_ROWS and core(x.operands[0].shape)[1:] for x in self.program.steps):
            said.append("A softmax, log-sum-exp or largest entry of a matrix is that of each row.")
        return " ".join(said)


def legend(formulas: Sequence[str], earlier: Sequence[str] = ()) -> str:
    """A sentence on the signs in these formulas that the earlier ones did not have, or nothing."""
    new, old = " ".join(formulas), " ".join(earlier)
    meanings = [meaning for sign, meaning in _LEGEND.items() if sign in new and sign not in old]
    return f"Below, {'; '.join(meanings)}." if meanings else ""


def _first_readable(program: Program, letter: Letter, cuts: Sequence[Collection[Step]]) -> Lines | None:
    for steps in cuts:
        with contextlib.suppress(Unreadable):
            lines = Lines(program, letter, steps)
            is_short = (
                _fits(_equations(lines.names), _LONGEST_MAP) and len(lines.constants) <= _MOST_CONSTANTS
            )
            if is_short and lines.output not in lines.unexplained:
                return lines
    return None


def _equations(names: Sequence[Name]) -> list[str]:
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
