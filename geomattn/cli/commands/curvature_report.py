"""The findings of ``geomattn curvature``, as text for a person or as JSON for a program."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Mapping, Sequence

import mpmath
import sympy
from rich.console import Console

from geomattn.cli import terminal
from geomattn.cli.commands.curvature_results import Findings, Formulas

VERSION = 1

_SHOWN_DIGITS = 12
_MAX_SHOWN_DIMENSION = 4
_MAX_WIDTH = 100
_HEADINGS = {"metric": "Metric", "scalar_curvature": "Scalar curvature", "riemann_lowered": "Riemann tensor"}
_COLOURS = {"flat": "cyan", "curved": "magenta", "undecided": "yellow"}


def as_json(found: Findings) -> dict[str, object]:
    """The object that ``--json`` prints; docs/command-line.md lists its keys."""
    manifold, verdict = found.spec.manifold, found.verdict
    witness = None
    if verdict.point is not None and verdict.enclosure is not None and verdict.component is not None:
        witness = {
            "at": list(map(str, verdict.point)),
            "parameters": _as_text(verdict.parameters),
            "component": list(verdict.component),
            "enclosure": _outward(*verdict.enclosure),
        }
    return {
        "version": VERSION,
        "title": found.spec.title,
        "verdict": verdict.status,
        "reason": verdict.reason,
        "witness": witness,
        "coordinates": list(map(str, manifold.coordinates)),
        "dimension": manifold.dimension,
        "rank": verdict.rank,
        "reduced": found.is_reduced,
        "frozen": _as_text(found.frozen),
        "parameters": _as_text(found.parameters),
        "formulas": {name: formulas.components for name, formulas in found.formulas.items()},
        "named_formulas": {
            name: {"components": formulas.named, "definitions": formulas.definitions}
            for name, formulas in found.formulas.items()
            if formulas.named
        },
        "points": [
            {
                "at": list(map(float, values.point)),
                "scalar_curvature": float(values.scalar_curvature),
                "metric": values.metric.astype(float).tolist(),
            }
            for values in found.values
        ],
    }


def _as_text(values: Mapping[sympy.Symbol, sympy.Expr] | Mapping[str, sympy.Expr]) -> dict[str, str]:
    return {str(name): str(value) for name, value in values.items()}


def _outward(low: mpmath.mpf, high: mpmath.mpf) -> list[str]:
    """Decimals that still enclose the ball. As text, because a float could round inward or underflow."""
    margin = abs(low) * mpmath.mpf("1e-14")
    return [mpmath.nstr(low - margin, 16), mpmath.nstr(high + margin, 16)]


def show(found: Findings) -> None:
    """Print the report."""
    console, manifold, verdict = terminal.console(), found.spec.manifold, found.verdict
    console.print(terminal.printable(found.spec.title), style="bold")
    summary = f"Coordinates: {_listed(manifold.coordinates)} (dimension {manifold.dimension}"
    console.print(summary + (f", reduced to rank {verdict.rank})" if found.is_reduced else ")"))
    if manifold.parameters:
        names = [symbol.name for symbol in manifold.parameters]
        shown = [f"{n} = {_exact(found.parameters[n])}" if n in found.parameters else n for n in names]
        console.print(f"Parameters: {_listed(shown)}")

    console.print(f"\nVerdict: {verdict.status}", style=f"bold {_COLOURS[verdict.status]}")
    _paragraph(console, verdict.reason, "  ")
    _show_formulas(console, found)
    if found.values:
        console.print("\nValues", style="bold")
        console.out("\n".join(f"  {line}" for line in _table(found)))


def _show_formulas(console: Console, found: Findings) -> None:
    if found.frozen:
        frozen = _listed(f"{name} = {_exact(value)}" for name, value in found.frozen.items())
        console.print()
        _paragraph(console, f"Formulas are for the image, in the chart with {frozen}.")
    known: dict[str, str] = {}
    for name, formulas in found.formulas.items():
        _show_quantity(console, _HEADINGS[name], formulas, known)
    if any(formulas.is_long and not formulas.named for formulas in found.formulas.values()):
        console.print("\n`geomattn derive` writes long formulas in named parts. --full prints them")
        console.print("expanded, up to a --work-limit that you can raise.")


def _show_quantity(console: Console, heading: str, formulas: Formulas, known: dict[str, str]) -> None:
    """``known`` holds the names that are on the screen already, and gains this quantity's."""
    console.print(f"\n{heading}", style="bold")
    if formulas.left_out:
        console.print(f"  Left out: {formulas.left_out}.")
    for label, formula in (formulas.components or formulas.named or {}).items():
        console.out(f"  {label} = {formula}")  # Unwrapped, so that it can be copied.
    if any(known.get(name, meaning) != meaning for name, meaning in formulas.definitions.items()):
        known.clear()
    new = [f"{name} = {meaning}" for name, meaning in formulas.definitions.items() if name not in known]
    if formulas.definitions:
        above = "the names above" if len(new) < len(formulas.definitions) else ""
        words = f"with {above}" + (", and" if new else "") if above else "where"
        console.out("\n".join(_packed(words, new, min(console.width, _MAX_WIDTH))))
    known |= formulas.definitions | (formulas.named or {})


def _packed(opening: str, items: Sequence[str], width: int) -> list[str]:
    """As many to a line as fit. None is broken."""
    lines = [f"  {opening}"]
    for item in [*(f"{item};" for item in items[:-1]), *items[-1:]]:
        if len(lines[-1]) + len(item) + 2 > width:
            lines.append(f"    {item}")
        else:
            lines[-1] += f"  {item}"
    return lines


def _table(found: Findings) -> list[str]:
    coordinates = found.spec.manifold.coordinates
    rows = [[f"({_listed(coordinates)})", "scalar R", "Gaussian K", "metric"]]
    for values in found.values:
        point, scalar = f"({_listed(map(_exact, values.point))})", values.scalar_curvature
        cells = [point, _number(scalar, _SHOWN_DIGITS), _number(scalar / 2, _SHOWN_DIGITS)]
        if len(coordinates) > _MAX_SHOWN_DIMENSION:
            rows.append([*cells, "in --json"])
            continue
        for metric_row in values.metric:
            rows.append([*cells, f"[{', '.join(_number(entry, 6) for entry in metric_row)}]"])
            cells = ["", "", ""]
    columns = [column for column in zip(*rows) if column[0] != "Gaussian K" or found.verdict.rank == 2]
    headings, *shown = zip(*columns)
    return terminal.unwrapped(terminal.table(headings, shown))


def _paragraph(console: Console, text: str, indent: str = "") -> None:
    width = min(console.width, _MAX_WIDTH)
    lines = textwrap.wrap(text, max(width - len(indent), 20), break_on_hyphens=False, break_long_words=False)
    console.out("\n".join(indent + line for line in lines))


def _number(value: mpmath.mpf, digits: int) -> str:
    return "undefined" if mpmath.isnan(value) else mpmath.nstr(value, digits, min_fixed=-5).removesuffix(".0")


def _exact(value: sympy.Expr) -> str:
    """A decimal where that is exact, as it most likely was typed."""
    if value.is_Rational and abs(value) < 1e300 and sympy.Rational(repr(float(value))) == value:
        return repr(float(value)).removesuffix(".0")
    return str(value)


def _listed(items: Iterable[object]) -> str:
    names: Sequence[str] = list(map(str, items))
    return ", ".join(names if len(names) <= 8 else [*names[:3], "...", names[-1]])
