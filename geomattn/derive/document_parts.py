"""What a derivation is made of: sentences, equations, tables, and the steps that hold them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import mpmath
import numpy as np
import sympy
from sympy.core.symbol import Str

from geomattn.arrays import require_count
from geomattn.errors import GeomattnError, suggestion
from geomattn.exact.zero import vanishes
from geomattn.program.constant import as_array

if TYPE_CHECKING:
    from geomattn.geometry.manifold import Manifold

RELATIONS = {"=": "=", "≈": r"\approx", "<": "<", "<=": r"\leq", ">": ">", ">=": r"\geq", "!=": r"\neq"}
DIGITS = 6


class Label(sympy.Symbol):
    r"""A symbol whose name is LaTeX, printed as it is. It never equals an ordinary symbol.

    Examples
    --------
    >>> from geomattn.typeset import latex
    >>> print(latex(2 * Label(r"\Gamma^{u}_{uv}")))
    2 \Gamma^{u}_{uv}
    """

    __slots__ = ()

    def _latex(self, printer: object) -> str:
        return self.name


class Citation(sympy.Basic):
    """In a sentence, " in (3)": the displays that define some names, or those of some sections.

    It prints nothing where the document has none of them, so the sentence must read well without it.
    """

    def __new__(cls, *targets: str | sympy.Basic) -> Citation:
        return super().__new__(cls, *(Str(x) if isinstance(x, str) else x for x in targets))


class Component(NamedTuple):
    """Which of a manifold's quantities an equation gives. An index may hold slices, for a block."""

    manifold: Manifold
    name: str
    position: tuple[int | slice, ...] = ()


# Text and mathematics in reading order: a string is text, a SymPy object is mathematics.
Prose: TypeAlias = tuple[str | sympy.Basic, ...]


def as_expression(value: object, role: str) -> sympy.Basic:
    """``value`` as an immutable SymPy object. Text is refused, so it is never run."""
    if isinstance(value, list | tuple | np.ndarray):
        array = as_array(value, role).astype(object)
        if array.ndim in (1, 2):
            entries = [as_expression(entry, role) for entry in array.flat]
            return sympy.ImmutableMatrix(*((1, len(array)) if array.ndim == 1 else array.shape), entries)
    elif isinstance(value, sympy.MatrixBase):
        return value.as_immutable()
    elif not isinstance(value, str):
        try:
            return sympy.sympify(value, strict=True)
        except sympy.SympifyError:
            pass
    raise GeomattnError(
        f"{role} is {value!r:.60}; expected a number, a SymPy expression or a matrix. "
        "For a name in LaTeX use Label(...)."
    )


def as_prose(value: object) -> Prose:
    """A string, an expression, or a sequence of either, as a flat tuple of parts."""
    if isinstance(value, str):
        return (value,) if value else ()
    if isinstance(value, list | tuple):
        return tuple(part for item in value for part in as_prose(item))
    return (as_expression(value, "part of a sentence or table"),)


def prose(template: str, /, **values: object) -> Prose:
    """A sentence with mathematics in it.

    Parameters
    ----------
    template
        Text, with LaTeX between dollar signs and ``{name}`` outside them. Keep other people's text out of
        it: pass that as a value.
    **values
        Strings, which stay text; numbers and expressions, which are typeset; or other sentences.

    Examples
    --------
    >>> prose("The rank of $J$ in {name} is {rank}.", name="$5 head", rank=2)
    ('The rank of ', J, ' in ', '$5 head', ' is ', 2, '.')
    """
    checked([template], str, "template")
    parts: list[object] = []
    for piece in re.split(r"(\$[^$]+\$|\{\w+\})", template):
        if re.fullmatch(r"\$[^$]+\$", piece):
            parts.append(Label(piece[1:-1]))
        elif re.fullmatch(r"\{\w+\}", piece):
            if piece[1:-1] not in values:
                raise GeomattnError(
                    f"the sentence has no value for {piece}. {suggestion(piece[1:-1], values)}"
                )
            parts.append(values[piece[1:-1]])
        else:
            parts.append(piece)
    return as_prose(parts)


def rounded(
    value: sympy.Basic | float | Sequence[object] | np.ndarray, *, digits: int = DIGITS
) -> sympy.Basic:
    """A number, or a matrix of them, rounded to ``digits`` significant digits for a ``≈`` or a table.

    Examples
    --------
    >>> rounded(sympy.pi / 4, digits=3)
    0.785
    """
    value, digits = as_expression(value, "the value to round"), require_count("digits", digits)
    if isinstance(value, sympy.MatrixBase):
        return value.applyfunc(lambda entry: rounded(entry, digits=digits))
    if value.is_number and not value.is_Atom and vanishes(value):
        return sympy.S.Zero
    number = value.evalf(digits + 15, maxn=500) if isinstance(value, sympy.Expr) else value
    if not (number.is_Float or number.is_zero):
        raise GeomattnError(f"cannot round {value!s:.60}: expected a finite real number.")
    return (
        sympy.Float(mpmath.nstr(mpmath.mpf(number), digits), digits)
        if number.is_Float and number
        else sympy.S.Zero
    )


def residual_bound(residual: float, tolerance: float) -> Label:
    r"""A table cell that says whether a residual $r$ is below a tolerance $\epsilon$.

    It shows $< \epsilon$ or $\geq \epsilon$ and not $r$, so its text is the same on every platform.

    Examples
    --------
    >>> residual_bound(3.1e-15, 1e-9)
    < 10^{-9}
    """
    if residual < 0 or not 0 < tolerance < math.inf:
        raise GeomattnError(
            f"residual is {residual} and tolerance is {tolerance}; expected a size, and a positive number."
        )
    mantissa, exponent = f"{tolerance:.2e}".split("e")
    factor = "" if float(mantissa) == 1 else rf"{float(mantissa):g} \cdot "
    relation = "<" if residual < tolerance else r"\geq"
    return Label(f"{relation} {factor}10^{{{int(exponent)}}}")


@dataclass(frozen=True)
class Equation:
    """A displayed relation between two expressions or matrices.

    Parameters
    ----------
    left, right
        The two sides. They may use names that an earlier `Definition` gave.
    relation
        One of ``=``, ``≈``, ``<``, ``<=``, ``>``, ``>=`` and ``!=``. With ``≈``, pass the right side through
        `rounded`.
    at
        Values of symbols, where the relation holds only there. The step's sentence should name them.
    decimal
        Follow an exact right side with its decimal value.
    quantity
        ``(manifold, name, position)``, where the equation gives a component of a manifold's quantity.

    Examples
    --------
    >>> x = sympy.Symbol("x")
    >>> Equation(sympy.sin(x), x, relation="<").relation
    '<'
    """

    left: sympy.Basic
    right: sympy.Basic
    _: KW_ONLY
    relation: str = "="
    at: Mapping[sympy.Symbol, sympy.Expr] = field(default_factory=dict, hash=False)
    decimal: bool = False
    quantity: tuple[Manifold, str, tuple[int | slice, ...]] | None = field(
        default=None, compare=False, repr=False
    )

    def __post_init__(self) -> None:
        if self.relation not in list(RELATIONS):
            raise GeomattnError(f"unknown relation {self.relation!r}. {suggestion(self.relation, RELATIONS)}")
        checked([self.at], Mapping, "at")
        if not all(isinstance(symbol, sympy.Symbol) for symbol in self.at):
            raise GeomattnError(f"the keys of at are {list(self.at)}; expected SymPy symbols.")
        at = {symbol: as_expression(value, f"the value of {symbol}") for symbol, value in self.at.items()}
        _store(
            self,
            left=as_expression(self.left, "the left side of an equation"),
            right=as_expression(self.right, "the right side of an equation"),
            at=MappingProxyType(at),
            quantity=None if self.quantity is None else Component(*self.quantity),
        )


@dataclass(frozen=True)
class Definition(Equation):
    """An `Equation` that names its right side, for the equations after it.

    The left side is a `Label`, a symbol, a ``MatrixSymbol``, or an undefined function applied to symbols.
    If the name has a meaning already, as that of a derivative has, give that as ``stands_for``, and `recheck`
    compares the two. One that is ``implied``, say by the step's formula, is not printed.

    Examples
    --------
    >>> Definition(Label("r^{2}"), sympy.Symbol("x") ** 2 + 1).right
    x**2 + 1
    """

    stands_for: sympy.Expr | None = field(default=None, kw_only=True, compare=False, repr=False)
    implied: bool = field(default=False, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        applied = isinstance(self.left, sympy.core.function.AppliedUndef) and all(
            argument.is_Symbol for argument in self.left.args
        )
        if not (applied or isinstance(self.left, sympy.Symbol | sympy.MatrixSymbol)):
            raise GeomattnError(f"cannot define {self.left}: expected a name. For a claim, use Equation.")


@dataclass(frozen=True)
class Table:
    """Rows of cells under a header. A cell is text, a number, an expression or the result of `prose`.

    Examples
    --------
    >>> Table(["depth", prose("$K(0)$")], [[2, 1], [4, 4]]).rows[1]
    ((4,), (4,))
    """

    header: Sequence[Any]
    rows: Sequence[Sequence[Any]]

    def __post_init__(self) -> None:
        header = checked(self.header, object, "header")
        rows = [checked(row, object, "a row") for row in checked(self.rows, object, "rows")]
        if not header:
            raise GeomattnError("the table's header is empty; expected one cell for each column.")
        for number, row in enumerate(rows, 1):
            if len(row) != len(header):
                raise GeomattnError(
                    f"row {number} of the table has {len(row)} cells; the header has {len(header)}."
                )
        cells = tuple(tuple(map(as_prose, row)) for row in rows)
        _store(self, header=tuple(map(as_prose, header)), rows=cells)


@dataclass(frozen=True)
class Step:
    """One step: a sentence, the general formula, and its computed instances.

    Parameters
    ----------
    sentence
        A string, which stays text, or the result of `prose`.
    formula
        The general formula in LaTeX, or several. It is printed as it is.
    equations
        The instances, each an `Equation` or a `Definition`. Long ones are broken across lines.
    table
        A `Table` to follow the equations.
    heading
        Starts a numbered section. A step without one continues the section before it.
    link
        Words between the formula and its instances.
    name
        What its section is called in labels and in `Derivation.only`. By default, the heading's words.

    Examples
    --------
    >>> step = Step("The sphere is curved.", equations=[Equation(Label("K"), 1)], heading="Curvature")
    >>> step.equations[0].right
    1
    """

    sentence: Any
    _: KW_ONLY
    formula: str | Sequence[str] = ()
    equations: Sequence[Equation] = ()
    table: Table | None = None
    heading: str = ""
    link: Any = "Here"
    name: str = ""

    def __post_init__(self) -> None:
        _store(
            self,
            sentence=as_prose(self.sentence),
            link=as_prose(self.link),
            formula=tuple(filter(None, checked(self.formula, str, "formula"))),
            equations=checked(self.equations, Equation, "equations"),
        )
        checked([self.heading], str, "heading")
        checked([] if self.table is None else [self.table], Table, "table")
        if self.name != "":
            read_label(self.name, "name")

    @property
    def printed(self) -> tuple[Equation, ...]:
        """The equations without the implied definitions.

        >>> Step("", equations=[Definition(Label("K"), 1, implied=True)]).printed
        ()
        """
        return tuple(x for x in self.equations if not (isinstance(x, Definition) and x.implied))


def read_label(text: object, role: str) -> str:
    """Text that is safe in a LaTeX label and in Markdown."""
    if not (isinstance(text, str) and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9:._-]{0,60}", text)):
        raise GeomattnError(
            f"{role} is {text!r:.70}; expected a short word of ASCII letters and digits, "
            "which may hold '-', '_', '.' and ':'."
        )
    return text


def printed_expressions(step: Step) -> Iterator[sympy.Basic]:
    """Every SymPy object that the step prints."""
    cells = [cell for row in (step.table.header, *step.table.rows) for cell in row] if step.table else []
    for parts in (step.sentence, step.link, *cells):
        yield from (part for part in parts if not isinstance(part, str))
    for equation in step.printed:
        yield from (equation.left, equation.right)


def checked(items: Any, kind: type, role: str) -> tuple[Any, ...]:
    """``items`` as a tuple, each of them a ``kind``."""
    if isinstance(items, set | frozenset):
        raise GeomattnError(f"{role}: got a set, but order matters here. Give a list.")
    items = tuple(items) if np.iterable(items) and not isinstance(items, str) else (items,)
    for item in items:
        if not isinstance(item, kind):
            raise GeomattnError(f"{role}: got {item!r:.60}; expected a value of type {kind.__name__}.")
    return items


def _store(frozen: object, **fields: object) -> None:
    for name, value in fields.items():
        object.__setattr__(frozen, name, value)
