"""Terminal output that shows users' text as text."""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

import click

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape control characters, so that a title or a file name cannot drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text)


def console(*, stderr: bool = False, width: int | None = None) -> Console:
    """A rich console that never reads text as markup."""
    from rich.console import Console

    class PlainConsole(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError  # rich would exit with status 1, which here means that a claim failed.

    return PlainConsole(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], justify: Literal["left", "right"] = "left"
) -> Table:
    """Aligned columns. Printed on a `console`, a cell that does not fit is folded."""
    from rich.table import Column, Table

    columns = (Column(heading, overflow="fold", justify=justify) for heading in headings)
    result = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        result.add_row(*row)
    return result


def unwrapped(table: Table) -> list[str]:
    """Its lines at full width, since folding would garble a number."""
    lines = console(width=sys.maxsize).render_lines(table, pad=False)
    return ["".join(segment.text for segment in line).rstrip() for line in lines]


@contextmanager
def activity(description: str) -> Iterator[None]:
    """Show a spinner on standard error while the block runs, if that is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    with console(stderr=True).status(description, spinner="line"):  # in ASCII, for any terminal
        yield


def print_json(document: object) -> None:
    """Print strict JSON: a number that is not finite becomes null."""
    click.echo(json.dumps(with_nulls(document), indent=2, allow_nan=False))


def with_nulls(value: Any) -> Any:
    """The value with None for each number that is not finite."""
    if isinstance(value, dict):
        return {key: with_nulls(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [with_nulls(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
