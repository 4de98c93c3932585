"""A progress bar that appears only once a loop has proved slow."""

from __future__ import annotations

import time
from collections.abc import Generator, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")

_PATIENCE_SECONDS = 2.0


def progress(items: Sequence[Item], description: str) -> Generator[Item]:
    """The items, with a bar on a terminal or in a notebook after the first two seconds."""
    start = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - start > _PATIENCE_SECONDS:
            yield from _with_bar(items[done:], description)
            return
        yield item


def _with_bar(items: Sequence[Item], description: str) -> Iterator[Item]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    hidden = not (console.is_terminal or console.is_jupyter)
    yield from track(items, description, console=console, transient=True, disable=hidden)
