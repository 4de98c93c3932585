"""The derivation of a proof over a region: the question, the method, and what is enclosed."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import sympy
from sympy.core.relational import Relational

from geomattn.derive.derivation import Derivation
from geomattn.derive.document_parts import Definition, Label, Step, Table, prose
from geomattn.geometry.quantity_table import QUANTITIES
from geomattn.geometry.regions.results import (
    Bounds,
    Decision,
    Enclosure,
    Integral,
    Place,
    Result,
    SingularPoints,
    outward_digits,
)
from geomattn.typeset import latex

_DIGITS = 10
_MOST_ROWS = 10
_F = Label("f")

_MARGIN = "Write $f$ for the side that should be greater, less the other. "
_MODELS = (
    "The box is halved into smaller boxes. On each, the program of the map and the formulas of curvature run "
    "on Taylor models: polynomials $P$ of degree {order} in variables $t$ that range over $[-1, 1]$, with a "
    "remainder $r$. It covers the terms that are dropped, the tail of each function's series, and every "
    "rounding. So, wherever $f$ is smooth on that box,"
)
_CLOSINGS = {
    Bounds: "The coefficients of $P$ bound $f$ on the box, and its value at one point shows what $f$ "
    "reaches. A box is dropped once it cannot improve on the best such value by more than the tolerance.",
    Decision: "A box is done once the range of $P$, widened by $r$, has the right sign. A point that seems "
    "to break the claim is rounded to a decimal, and evaluated in ball arithmetic.",
    Integral: "Here $f$ includes the volume element. Each $P$ is integrated exactly, and errs by at most $r$ "
    "times the volume of its box. The boxes with the largest errors are halved again.",
    SingularPoints: r"Here $f = 1 / \det g$, so a box with a finite remainder is regular. Around what is "
    "left, the rank drops where some minors of the Jacobian vanish. Let $F$ be $n$ of them; any others are "
    "checked at its zero. Let $c$ be the centre of a box $X$, "
    "and $Y$ an approximate inverse of $F'(c)$. The box holds exactly one zero of $F$ if it passes "
    "Krawczyk's test, in ball arithmetic:",
}
_KRAWCZYK = r"c - Y F(c) + \left(I - Y F'(X)\right) (X - c) \subset \operatorname{int} X"


def derive_region(result: Result, title: str | None = None) -> Derivation:
    titles = {
        Bounds: "Bounds",
        Decision: "An inequality",
        Integral: "An integral",
        SingularPoints: "Singular points",
    }
    steps = [*_question(result), *_method(result), *_answer(result)]
    return Derivation(f"{titles[type(result)]} on a region" if title is None else title, steps)


def _question(result: Result) -> Iterator[Step]:
    names = {
        x: _letter(x) for x in result.formula.free_symbols if x.name not in {*result.box, *result.parameters}
    }
    formula = result.formula
    if isinstance(result, Decision):
        links: Sequence[Relational] = formula if isinstance(formula, sympy.Tuple) else [formula]
        sentence = prose("The claim is that, at every point of the region,")
        # As mathematics and not as equations, since the claim may be false.
        shown = [
            _written(link.func(*(x.xreplace(names) for x in link.args), evaluate=False)) for link in links
        ]
    elif isinstance(result, SingularPoints):
        sentence, shown = prose("We look for the points of the region at which"), [r"\det g = 0"]
    else:
        what = r"\inf f, \quad \sup f" if isinstance(result, Bounds) else r"\int f \sqrt{|\det g|} \, dx"
        sentence, shown = (
            prose("On the region below we enclose"),
            [what, f"f = {_written(formula.xreplace(names))}"],
        )
    yield Step(sentence, formula=shown, heading="The question")
    meanings = [prose("{letter} is {name}. ", letter=names[x], name=x.name) for x in sorted(names, key=str)]
    values = [
        prose("{name} = {value}. ", name=sympy.Symbol(name), value=value)
        for name, value in result.parameters.items()
    ]
    rows = [[sympy.Symbol(name), *ends] for name, ends in result.box.items()]
    yield Step(
        [*meanings, *values, "The variables have these ranges."],
        table=Table(["Variable", "From", "To"], rows),
    )


def _letter(symbol: sympy.Symbol) -> Label:
    """A quantity's component, from a name such as ``christoffel[u, u, v]``."""
    name, _, indices = symbol.name.removesuffix("]").partition("[")
    if name not in QUANTITIES:
        return Label("T")
    quantity, labels = QUANTITIES[name], [latex(sympy.Symbol(x)) for x in indices.split(", ") if x]
    kinds = list(zip(labels, quantity.indices or "ll"))
    upper, lower = (
        " ".join(x for x, kind in kinds if (kind in "uo") == is_upper) for is_upper in (True, False)
    )
    return Label(quantity.letter + f"^{{{upper}}}" * bool(upper) + f"{{}}_{{{lower}}}" * bool(lower))


def _written(formula: sympy.Basic) -> str:
    """A long formula was the user's own, and a display of it would overrun the page."""
    text = latex(formula)
    return text if len(text) <= 300 else r"\text{the formula that was given}"


def _method(result: Result) -> Iterator[Step]:
    if isinstance(result, Decision) and result.closed_form is not None:
        yield Step(
            prose(_MARGIN + "Exact algebra gives"),
            equations=[Definition(_F, result.closed_form)],
            heading="The method",
        )
        yield Step(
            "Its sign is read from its factors. A polynomial in positive quantities has the sign of its "
            "coefficients, if they agree once it is multiplied by factors of one plus such a quantity."
        )
    elif result.boxes:
        yield Step(
            prose(_MARGIN * isinstance(result, Decision) + _MODELS, order=result.order),
            formula=r"|f(t) - P(t)| \leq r",
            heading="The method",
        )
        closing = prose(_CLOSINGS[type(result)])
        yield Step(closing, formula=_KRAWCZYK if isinstance(result, SingularPoints) else ())
        yield Step(f"The number of boxes examined is {result.boxes:,}.")
    else:
        yield Step(
            "The closed form is searched for a visible sign, and rational sample points for a "
            "counterexample, which ball arithmetic must confirm.",
            heading="The method",
        )


def _answer(result: Result) -> Iterator[Step]:
    table = None
    if isinstance(result, Bounds):
        rows = [[prose(r"$\inf f$"), *_ends(result.minimum)], [prose(r"$\sup f$"), *_ends(result.maximum)]]
        table = Table(["", "At least", "At most"], rows)
    elif isinstance(result, Integral):
        table = Table(["", "At least", "At most"], [["The integral", *_ends((result.low, result.high))]])
    elif isinstance(result, Decision) and result.enclosure is not None:
        where = prose("$f$ at that point" if result.point else "$f$ on the region")
        table = Table(["", "At least", "At most"], [[where, *_ends(result.enclosure)]])
    yield Step(f"The result is {result.status}. {result.reason}", table=table, heading="The result")
    if isinstance(result, SingularPoints):
        yield from _listed("Each of these boxes holds exactly one singular point.", result.points, 15)
    if isinstance(result, SingularPoints | Decision):
        yield from _listed("Nothing is proved in these boxes.", result.undecided, 6)


def _listed(sentence: str, boxes: Sequence[Place[Enclosure]], digits: int) -> Iterator[Step]:
    rows = [
        [number, sympy.Symbol(name), *_ends(ends, digits)]
        for number, box in enumerate(boxes[: max(1, _MOST_ROWS // len(boxes[0]))] if boxes else (), 1)
        for name, ends in zip(box.names, box)
    ]
    if rows:
        more = f" The table stops at {rows[-1][0]} of {len(boxes):,}." * (rows[-1][0] < len(boxes))
        yield Step(sentence + more, table=Table(["Box", "Variable", "From", "To"], rows))


def _ends(enclosure: Enclosure, digits: int = _DIGITS) -> list[Label]:
    """Rounded outward."""
    cells = []
    for end in map(float, outward_digits(enclosure, digits)):
        mantissa, _, exponent = f"{end:.{digits}g}".partition("e")
        text = mantissa + (rf" \cdot 10^{{{int(exponent)}}}" if exponent else "")
        cells.append(Label(text if math.isfinite(end) else text.replace("inf", r"\infty")))
    return cells
