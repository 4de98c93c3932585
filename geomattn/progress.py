"""A progress bar that appears only once a loop has proved slow."""

from __future__ import annotations

import time
from collections.abc import Generator, Iterable, Iterator
from itertools import chain
from operator import length_hint
from typing import TypeVar

Item = TypeVar("Item")

_PATIENCE_SECONDS = 2.0


def progress(items: Iterable[Item], description: str, total: int | None = None) -> Generator[Item]:
    """The items, with a bar on a terminal or in a notebook after the first two seconds.

    ``total`` is the number of items, for a stream that does not know it.
    """
    start, total, rest = time.monotonic(), total or length_hint(items), iter(items)
    for done, item in enumerate(rest):
        if time.monotonic() - start > _PATIENCE_SECONDS:
            yield from _with_bar(chain([item], rest), description, total - done if total else None)
            return
        yield item


def _with_bar(items: Iterable[Item], description: str, total: int | None) -> Iterator[Item]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    hidden = not (console.is_terminal or console.is_jupyter)
    yield from track(items, description, total, console=console, transient=True, disable=hidden)
